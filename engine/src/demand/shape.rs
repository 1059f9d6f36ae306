//! What a waiting workload asks for. Equivalent workloads of a queue share one shape.

use std::sync::Arc;

use super::{PodDefaults, Violation};
use crate::model::digest::{Hasher, Sort};
use crate::model::{
    Admission, Amount, Amounts, Compactness, Level, Name, NameMap, NodeRules, PODS, PodSet, PodTemplate,
    TopologyRequest, Workload,
};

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
    pub(crate) violation: Option<Box<(Name, Violation)>>,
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
}

impl Shape {
    pub(crate) fn of(workload: &Workload, defaults: &PodDefaults) -> Shape {
        let mut hasher = Hasher::with_capacity(256);
        let spec = &workload.spec;

        let (mut overflow, mut violation) = (None, None);
        let done: u64 = spec.pod_sets.iter().map(|pod_set| u64::from(pod_set.reclaimable)).sum();
        let min_total = u64::from(spec.min_total.unwrap_or(0)).saturating_sub(done).max(1);
        let mut fingerprint = 0;
        let mut pod_sets = Vec::with_capacity(spec.pod_sets.len());
        for pod_set in &spec.pod_sets {
            let pod = defaults.apply_to(&pod_set.template);
            violation = violation.or_else(|| pod.violation().map(|found| Box::new((pod_set.name.clone(), found))));
            let configuration = defaults.configuration;
            let is_plain = configuration.excluded_prefixes.is_empty() && configuration.transformations.is_empty();
            let transformed =
                if is_plain { Some(None) } else { pod.of_quota(configuration).map(|amounts| Some(Box::new(amounts))) };
            let amounts = transformed.zip(pod.on_node());
            if amounts.is_none() {
                overflow = Some(Box::new(Name::default()));
            }
            let shape = PodShape::new(pod_set, amounts.unwrap_or_default());
            let amounts = (&shape.transformed, &shape.on_node);
            let own = (&shape.name, shape.count, pod_set.min_count, &pod_set.topology, amounts, pod.identity());
            fingerprint = hasher.hash(Sort::Shape, &(fingerprint, own, min_total, &spec.topology)).as_u128();
            pod_sets.push(shape);
        }
        let total = pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
        Shape {
            fingerprint,
            min_total: min_total.min(total),
            whole: spec.topology.clone().map(Box::new),
            overflow: overflow.or_else(|| overflowing_total(&pod_sets)),
            violation,
            pod_sets: pod_sets.into(),
        }
    }

    /// The pods that a running workload lacks.
    pub(crate) fn less(mut self, workload: &Workload, admission: &Admission) -> Shape {
        let mut held_total = 0;
        for (shape, pod_set) in self.pod_sets.iter_mut().zip(&workload.spec.pod_sets) {
            let held = admission.pod_sets.iter().find(|held| held.name == pod_set.name).map_or(0, |held| held.count);
            held_total += u64::from(held);
            shape.count = lacking(pod_set, admission);
            shape.min_count = shape.min_count.saturating_sub(held).min(shape.count);
        }
        self.min_total = self.min_total.saturating_sub(held_total).max(1);
        self
    }

    pub(crate) fn is_elastic(&self) -> bool {
        self.pod_sets.iter().any(|pod_set| pod_set.min_count < pod_set.count)
    }
}

impl PodShape {
    fn new(pod_set: &PodSet, (transformed, on_node): (Option<Box<Amounts>>, Amounts)) -> PodShape {
        let count = pod_set.count.saturating_sub(pod_set.reclaimable);
        let outermost = pod_set.topology.as_ref().and_then(|request| request.slices.first());
        PodShape {
            name: pod_set.name.clone(),
            count,
            min_count: pod_set.min_count.unwrap_or(count).min(count),
            step: outermost.map_or(1, |slice| slice.size.max(1)),
            on_node,
            transformed,
            topology: pod_set.topology.as_ref().map(placeable),
            template: pod_set.template.clone(),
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

/// How many more pods of this PodSet its workload wants than it was asked about when it got `admission`.
pub(crate) fn lacking(pod_set: &PodSet, admission: &Admission) -> u32 {
    let wanted = pod_set.count.saturating_sub(pod_set.reclaimable);
    let Some(held) = admission.pod_sets.iter().find(|held| held.name == pod_set.name) else { return wanted };
    let added = pod_set.count.saturating_sub(held.count).saturating_sub(held.forgone);
    let below_floor = pod_set.min_count.unwrap_or(0).saturating_sub(held.count);
    added.max(below_floor).min(wanted.saturating_sub(held.count))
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
