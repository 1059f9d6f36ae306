//! What a waiting workload asks for. Equivalent workloads of a queue share one shape.

use std::sync::Arc;

use super::{PodDefaults, Violation, size};
use crate::model::digest::{Hasher, Sort};
use crate::model::{
    ActualPod, Admission, Amount, Amounts, Compactness, Level, Name, NameMap, NodeRules, PODS, PodSet, PodTemplate,
    Separation, TopologyRequest, Workload,
};
use crate::rules::Rules;

#[derive(Clone, Debug)]
pub(crate) struct Shape {
    /// Equal for equivalent workloads.
    pub(crate) fingerprint: u128,
    pub(crate) pod_sets: Box<[PodShape]>,
    /// The fewest pods to admit, over all PodSets.
    pub(crate) min_total: u64,
    pub(crate) whole: Option<Box<Compactness>>,
    /// The resource whose total cannot be represented, if there is one.
    pub(crate) overflow: Option<Box<Name>>,
    pub(crate) restraints: Restraints,
}

/// What a workload's class or past denies it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Restraints {
    pub(crate) never_preempts: bool,
    /// It has had to leave nodes, so it avoids those whose taints it tolerates only for a time.
    pub(crate) needs_lasting_nodes: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct PodShape {
    pub(crate) name: Name,
    /// Pods to admit: those that are not done, or for a running workload those that it lacks.
    pub(crate) count: u32,
    pub(crate) min_count: u32,
    /// Partial admission removes this many pods at a time.
    pub(crate) step: u32,
    pub(crate) on_node: Amounts,
    /// Only where exclusions or transformations make it differ from `on_node`.
    transformed: Option<Box<Amounts>>,
    pub(crate) topology: Option<Arc<TopologyRequest>>,
    template: Arc<PodTemplate>,
    violation: Option<Box<Violation>>,
}

impl Shape {
    pub(crate) fn of(workload: &Workload, actual: Option<&NameMap<ActualPod>>, defaults: &PodDefaults) -> Shape {
        let mut hasher = Hasher::with_capacity(256);
        let spec = &workload.spec;

        let mut overflow = None;
        let min_total = size::total_floor(workload);
        let mut fingerprint = 0;
        let selects_pods = spec.selects_pods();
        let mut pod_sets = Vec::with_capacity(spec.pod_sets.len());
        for pod_set in &spec.pod_sets {
            let actual = actual.and_then(|actual| actual.get(&pod_set.name));
            let template = defaults.with_node_rules(&pod_set.template, actual);
            let pod = defaults.apply_to(&template, actual);

            let configuration = defaults.configuration;
            let is_plain = configuration.excluded_prefixes.is_empty() && configuration.transformations.is_empty();
            let transformed =
                if is_plain { Some(None) } else { pod.of_quota(configuration).map(|amounts| Some(Box::new(amounts))) };
            let amounts = transformed.zip(pod.on_node());
            if amounts.is_none() {
                overflow = Some(Box::new(Name::default()));
            }
            let mut shape = PodShape::new(pod_set, template.clone(), amounts.unwrap_or_default(), pod.violation());
            if defaults.rules.done_pods_free_nodes {
                let is_rigid = shape.min_count == shape.count;
                shape.count = in_whole_slices(pod_set, shape.count);
                shape.min_count = if is_rigid { shape.count } else { shape.min_count };
            }
            let amounts = (&shape.transformed, &shape.on_node);
            let own = (&shape.name, shape.count, pod_set.min_count, &pod_set.topology, amounts, pod.identity());
            fingerprint = hasher.hash(Sort::Shape, &(fingerprint, own, min_total, &spec.topology)).as_u128();
            let separation = pod_set.separation.as_deref().unwrap_or(Separation::NONE);
            // Labels alone tell no workloads apart, or every job would be a class. See `WaitMode::Shunned`.
            if selects_pods {
                let identity = (fingerprint, &workload.key.namespace, &workload.origin, separation);
                fingerprint = hasher.hash(Sort::Shape, &identity).as_u128();
            } else if separation.binds() {
                fingerprint = hasher.hash(Sort::Shape, &(fingerprint, &separation.host_ports)).as_u128();
            }
            pod_sets.push(shape);
        }
        let total = pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
        Shape {
            fingerprint,
            min_total: min_total.min(total),
            whole: spec.topology.clone().map(Box::new),
            overflow: overflow.or_else(|| overflowing_total(&pod_sets)),
            restraints: Restraints::default(),
            pod_sets: pod_sets.into(),
        }
    }

    /// The pods that a running workload lacks.
    pub(crate) fn less(mut self, workload: &Workload, admission: &Admission, rules: Rules) -> Shape {
        let mut held_total = 0;
        let lacking = size::lacking(workload, admission, rules);
        for (index, (shape, lacking)) in self.pod_sets.iter_mut().zip(lacking).enumerate() {
            let held = admission.pod_set(index, &shape.name).map_or(0, |held| held.count);
            held_total += u64::from(held);
            let is_rounded = rules.done_pods_free_nodes && lacking > 0;
            shape.count = if is_rounded {
                in_whole_slices(&workload.spec.pod_sets[index], held + lacking) - held
            } else {
                lacking
            };
            shape.min_count = shape.min_count.saturating_sub(held).min(shape.count);
            shape.violation.take_if(|_| lacking == 0);
        }
        self.min_total = self.min_total.saturating_sub(held_total).max(1);
        self
    }

    pub(crate) fn restrain(&mut self, restraints: Restraints) {
        self.restraints = restraints;
        self.fingerprint ^= u128::from(restraints.never_preempts) | u128::from(restraints.needs_lasting_nodes) << 1;
    }

    /// Keeps it from being equivalent to workloads that differ in `what`.
    pub(crate) fn tell_apart(&mut self, what: &impl serde::Serialize) {
        self.fingerprint = Hasher::default().hash(Sort::Shape, &(self.fingerprint, what)).as_u128();
    }

    /// With its PodSet.
    pub(crate) fn violation(&self) -> Option<(&Name, &Violation)> {
        self.pod_sets.iter().find_map(|pod_set| Some((&pod_set.name, pod_set.violation.as_deref()?)))
    }

    pub(crate) fn is_elastic(&self) -> bool {
        self.pod_sets.iter().any(|pod_set| pod_set.min_count < pod_set.count)
    }
}

impl PodShape {
    fn new(
        pod_set: &PodSet,
        template: Arc<PodTemplate>,
        (transformed, on_node): (Option<Box<Amounts>>, Amounts),
        violation: Option<Violation>,
    ) -> PodShape {
        PodShape {
            name: pod_set.name.clone(),
            count: pod_set.wanted(),
            min_count: size::floor(pod_set),
            step: pod_set.step(),
            on_node,
            transformed,
            topology: pod_set.topology.as_ref().map(placeable),
            template,
            violation: violation.map(Box::new),
        }
    }

    /// What each pod takes of quota, but for its slot in `pods`.
    pub(crate) fn of_quota(&self) -> impl Iterator<Item = (&Name, &Amount)> {
        self.transformed.as_deref().unwrap_or(&self.on_node).iter().filter(|&(resource, _)| resource != PODS)
    }

    /// `None` if it does not request the resource.
    pub(crate) fn per_pod(&self, resource: &str) -> Option<Amount> {
        if resource == PODS {
            Some(1)
        } else {
            self.transformed.as_deref().unwrap_or(&self.on_node).get(resource).copied()
        }
    }

    pub(crate) fn rules(&self) -> &NodeRules {
        &self.template.node_rules
    }

    pub(crate) fn group(&self) -> Option<&Name> {
        self.topology.as_ref()?.group.as_ref()
    }
}

/// A slice is placed whole, even if some of its pods are done.
fn in_whole_slices(pod_set: &PodSet, pods: u32) -> u32 {
    pods.checked_next_multiple_of(pod_set.step()).unwrap_or(pods).min(pod_set.count).max(pods)
}

/// The request without the slices that bind no level.
fn placeable(request: &Arc<TopologyRequest>) -> Arc<TopologyRequest> {
    let mut request = request.clone();
    if request.slices.iter().any(|slice| slice.level == Level::Anywhere) {
        Arc::make_mut(&mut request).slices.retain(|slice| slice.level != Level::Anywhere);
    }
    request
}

fn overflowing_total(pod_sets: &[PodShape]) -> Option<Box<Name>> {
    let mut totals = NameMap::<i128>::new();
    for pod_set in pod_sets {
        for (resource, &amount) in pod_set.of_quota() {
            let total = totals.entry(resource);
            *total += i128::from(amount) * i128::from(pod_set.count);
            if *total > i128::from(Amount::MAX) {
                return Some(Box::new(resource.clone()));
            }
        }
    }
    None
}
