//! What a submitter may not write, because it would override what an admin has set. docs/access.md states it.

use super::answer::{Forbidden, Problem};
use super::draft::Draft;
use crate::gangs;
use crate::model::{
    EvictionReason, Key, Kind, Object, Origin, Pod, PodPurpose, PodTemplate, PriorityRef, Requirements, Spec, Status,
    Terms, Workload,
};
use crate::state::{spec, specs};

/// Kubernetes keeps these names, and the values above `HIGHEST_USER_PRIORITY`, for itself.
const SYSTEM_PREFIX: &str = "system-";
const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

impl Draft<'_> {
    /// `old` is the live workload that `new` edits.
    pub(super) fn permit_workload(&self, new: &Workload, old: Option<&Workload>) -> Result<(), Problem> {
        if matches!(new.origin, Origin::Pods { .. }) {
            return Err(Forbidden::AssembledWorkload.into());
        }
        // A priority that an admin gave holds for the pods that it was given to.
        let granted = old.filter(|old| old.spec.pod_sets == new.spec.pod_sets).map(|old| &old.spec.terms);
        self.permit_priority(&new.spec.terms, granted)?;
        if granted.is_none() {
            new.spec.pod_sets.iter().try_for_each(|pod_set| self.permit_template(&pod_set.template))?;
        }
        // An earlier change of this request leaves the workload holding what it held.
        let Some((old, live)) = old.zip(self.state.workload(&new.key)) else { return Ok(()) };
        super::workloads::check_edit(old, new, live.status())?;
        if is_being_shrunk(live.status()) && replaces_pods(old, new) {
            return Err(Forbidden::RolloutWhilePreempted.into());
        }
        Ok(())
    }

    pub(super) fn permit_object(&self, new: &Object) -> Result<(), Problem> {
        self.permit_removal(new.kind(), &new.key)?;
        if let Spec::Pod(pod) = &new.spec {
            self.permit_template(&pod.template)?;
        }
        let Some(terms) = terms_of(new) else { return Ok(()) };
        self.permit_priority(terms, self.get(new.kind(), &new.key).and_then(|old| terms_of(old)))?;
        let gang = self.state.workload(&gangs::of(new).unwrap_or_else(|| new.key.clone()));
        match gang.filter(|gang| gang.status().reservation.is_some()) {
            Some(gang) if gang.workload().spec.terms.queue != terms.queue => {
                Err(Problem::FrozenWhileRunning("its gang's queue".into()))
            }
            _ => Ok(()),
        }
    }

    /// Replacing or deleting a Pod that runs outside usher would free room that is in use.
    pub(super) fn permit_removal(&self, kind: Kind, key: &Key) -> Result<(), Problem> {
        match self.get(kind, key).map(|old| &old.spec) {
            Some(Spec::Pod(Pod { purpose: PodPurpose::Outside { .. }, .. })) => Err(Forbidden::OutsidePod.into()),
            _ => Ok(()),
        }
    }

    fn permit_priority(&self, terms: &Terms, granted: Option<&Terms>) -> Result<(), Forbidden> {
        if granted.is_some_and(|old| (old.priority, &old.priority_class) == (terms.priority, &terms.priority_class)) {
            return Ok(());
        }
        if let Some(PriorityRef::PriorityClass(name)) = &terms.priority_class
            && name.starts_with(SYSTEM_PREFIX)
        {
            return Err(Forbidden::SystemClass(name.clone()));
        }
        let Some(asked) = terms.priority else { return Ok(()) };
        let most = *self.highest_priority.get_or_init(|| self.highest_class());
        if asked > most { Err(Forbidden::Priority { asked, most }) } else { Ok(()) }
    }

    /// Stating no priority gives 0, so that is always allowed.
    fn highest_class(&self) -> i32 {
        let of_pods = specs!(self.state.catalog, PriorityClass).filter(|(name, _)| !name.starts_with(SYSTEM_PREFIX));
        let of_workloads = specs!(self.state.catalog, WorkloadPriorityClass).map(|(_, &value)| value);
        of_pods
            .map(|(_, class)| class.value)
            .chain(of_workloads)
            .max()
            .map_or(HIGHEST_USER_PRIORITY, |most| most.max(0))
    }

    /// Kubernetes refuses both of these, and each would have a pod charged less than it takes.
    fn permit_template(&self, template: &PodTemplate) -> Result<(), Forbidden> {
        let class = template.runtime_class.as_ref().filter(|_| !template.overhead.is_empty());
        let of_class = class.and_then(|class| spec!(self, RuntimeClass, &Key::global(class.clone())));
        let mut overhead = of_class.into_iter().flat_map(|class| class.overhead.iter());
        if let Some((resource, _)) =
            overhead.find(|&(name, &least)| template.overhead.get(name).copied().unwrap_or_default() < least)
        {
            return Err(Forbidden::Overhead(resource.clone()));
        }
        if template.resources == Requirements::default() {
            return Ok(());
        }
        let of_containers = PodTemplate { resources: Requirements::default(), ..template.clone() }.on_node();
        let Some((charged, needed)) = template.on_node().zip(of_containers) else { return Ok(()) };
        let short = needed.iter().find(|&(name, needed)| charged.get(name) < Some(needed));
        short.map_or(Ok(()), |(resource, _)| Err(Forbidden::PodResources(resource.clone())))
    }
}

/// Pods that are done give their quota back while the workload runs on, so a submitter's word does not count.
pub(super) fn keep_done_pods(new: &mut Workload, old: Option<&Workload>) {
    for (index, pod_set) in new.spec.pod_sets.iter_mut().enumerate() {
        let before = old.and_then(|old| old.spec.pod_set(index, &pod_set.name));
        pod_set.reclaimable = before.map_or(0, |before| before.reclaimable.min(pod_set.count));
        let ranks = before.into_iter().flat_map(|before| &before.done_ranks);
        let kept = ranks.map(|ranks| ranks.start..ranks.end.min(pod_set.count));
        pod_set.done_ranks = kept.filter(|ranks| !ranks.is_empty()).collect();
    }
}

fn terms_of(object: &Object) -> Option<&Terms> {
    match &object.spec {
        Spec::PodGroup(group) => Some(&group.terms),
        _ => Some(&gangs::member(object)?.membership.declared.as_ref()?.terms),
    }
}

fn is_being_shrunk(status: &Status) -> bool {
    let shrinking = status.reservation.as_ref().and_then(|held| held.shrinking());
    shrinking.is_some_and(|eviction| matches!(eviction.reason, EvictionReason::Preempted { .. }))
}

/// Telling more pods to stop starts the grace period again, for those that were told before too.
fn replaces_pods(old: &Workload, new: &Workload) -> bool {
    let mut pod_sets = old.spec.pod_sets.iter().enumerate();
    pod_sets.any(|(index, before)| {
        new.spec.pod_set(index, &before.name).is_none_or(|after| after.template != before.template)
    })
}
