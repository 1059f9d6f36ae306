//! What a submitter may not write, because it would override what an admin has set. docs/access.md states it.

use super::answer::{Forbidden, Problem};
use super::draft::Draft;
use crate::gangs;
use crate::gangs::volcano::DEFAULT_QUEUE;
use crate::model::{
    Key, Kind, Name, Object, Origin, Pod, PodPurpose, PodTemplate, PriorityRef, QueueRef, Requirements, Separation,
    Spec, Terms, Workload,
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
        let granted = old.filter(|old| adds_no_pods(old, new)).map(|old| &old.spec.terms);
        self.permit_terms(&new.spec.terms, granted)?;
        if granted.is_none() {
            new.spec.pod_sets.iter().try_for_each(|pod_set| self.permit_template(&pod_set.template))?;
        }
        for (index, pod_set) in new.spec.pod_sets.iter().enumerate() {
            let before = old.filter(|_| granted.is_some()).and_then(|old| old.spec.pod_set(index, &pod_set.name));
            if before.is_none_or(|before| before.separation != pod_set.separation) {
                permit_separation(pod_set.separation.as_deref(), &new.key.namespace)?;
            }
        }
        // An earlier change of this request leaves the workload holding what it held.
        let Some((old, live)) = old.zip(self.state.workload(&new.key)) else { return Ok(()) };
        super::workloads::check_edit(old, new, live.status())?;
        let is_shrinking = live.status().reservation.as_ref().is_some_and(|held| held.shrinking().is_some());
        if is_shrinking && replaces_pods(old, new) {
            return Err(Forbidden::RolloutWhileStopping.into());
        }
        Ok(())
    }

    pub(super) fn permit_object(&self, new: &Object) -> Result<(), Problem> {
        self.permit_removal(new.kind(), &new.key)?;
        if let Spec::Pod(pod) = &new.spec {
            self.permit_template(&pod.template)?;
            permit_separation(pod.separation.as_deref(), &new.key.namespace)?;
        }
        let (old, gang) = (self.get(new.kind(), &new.key).filter(|old| is_same_work(old, new)), gangs::of(new));
        if let Some(gang) = gang.as_ref().filter(|_| old.is_none()) {
            // It would run on its gang's terms.
            let assembled = self.state.workload(gang).map(|live| &live.workload().spec.terms);
            let mut of_gang =
                self.get(Kind::PodGroup, gang).and_then(|group| terms_of(group)).into_iter().chain(assembled);
            of_gang.try_for_each(|terms| self.permit_terms(terms, None))?;
        }
        let Some(terms) = terms_of(new) else { return Ok(()) };
        self.permit_terms(terms, old.and_then(|old| terms_of(old)))?;
        let gang = self.state.workload(gang.as_ref().unwrap_or(&new.key));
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

    fn permit_terms(&self, terms: &Terms, granted: Option<&Terms>) -> Result<(), Forbidden> {
        // Nobody has limited a Queue that nobody applied, so it would take the nodes from under the ClusterQueues.
        if matches!(&terms.queue, QueueRef::Volcano(name) if name == DEFAULT_QUEUE)
            && granted.is_none_or(|old| old.queue != terms.queue)
            && self.state.catalog.all(Kind::ClusterQueue).len() > 0
            && self.get(Kind::VolcanoQueue, &Key::global(DEFAULT_QUEUE)).is_none()
        {
            return Err(Forbidden::ImplicitQueue);
        }
        self.permit_priority(terms, granted)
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

/// One small pod with such a term could keep other teams off a whole zone, whatever their quota.
fn permit_separation(separation: Option<&Separation>, own: &Name) -> Result<(), Forbidden> {
    let mut terms = separation.into_iter().flat_map(|separation| &separation.anti_affinity);
    let reaches_out =
        terms.any(|term| term.namespace_selector.is_some() || term.namespaces.iter().any(|named| named != own));
    if reaches_out { Err(Forbidden::AntiAffinityAcrossNamespaces) } else { Ok(()) }
}

fn adds_no_pods(old: &Workload, new: &Workload) -> bool {
    new.spec.pod_sets.iter().enumerate().all(|(index, after)| {
        let before = old.spec.pod_set(index, &after.name);
        before.is_some_and(|before| before.template == after.template && before.count >= after.count)
    })
}

fn is_same_work(old: &Object, new: &Object) -> bool {
    match (&old.spec, &new.spec) {
        (Spec::Pod(before), Spec::Pod(after)) => before.template == after.template && gangs::of(old) == gangs::of(new),
        _ => true,
    }
}

fn terms_of(object: &Object) -> Option<&Terms> {
    match &object.spec {
        Spec::PodGroup(group) => Some(&group.terms),
        _ => Some(&gangs::member(object)?.membership.declared.as_ref()?.terms),
    }
}

/// Telling more pods to stop starts the grace period again, for those that were told before too.
fn replaces_pods(old: &Workload, new: &Workload) -> bool {
    let mut pod_sets = old.spec.pod_sets.iter().enumerate();
    pod_sets.any(|(index, before)| {
        new.spec.pod_set(index, &before.name).is_none_or(|after| after.template != before.template)
    })
}
