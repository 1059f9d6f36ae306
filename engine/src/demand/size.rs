//! How the size at which a workload runs compares with its minimum, and with what it asks for.

use crate::model::{Admission, Assignment, PodSet, QueueRef, Workload};
use crate::rules::Rules;

/// For each PodSet, how many more pods its workload waits for than `admission` gives it.
pub(crate) fn lacking<'a>(
    workload: &'a Workload,
    admission: &'a Admission,
    rules: Rules,
) -> impl Iterator<Item = u32> + 'a {
    let keeps_asking = rules.volcano_gangs_grow && matches!(workload.spec.terms.queue, QueueRef::Volcano(_));
    workload.spec.pod_sets.iter().enumerate().map(move |(index, pod_set)| {
        let Some(held) = admission.pod_set(index, &pod_set.name) else { return pod_set.wanted() };
        let forgone = if keeps_asking { 0 } else { held.forgone };
        let added = pod_set.count.saturating_sub(held.count).saturating_sub(forgone);
        let below_floor = pod_set.min_count.unwrap_or(0).saturating_sub(held.count);
        added.max(below_floor).min(pod_set.wanted().saturating_sub(held.count))
    })
}

/// Pods that are done give their room back.
pub(crate) fn live_pods(pod_set: Option<&PodSet>, held: &Assignment) -> u32 {
    pod_set.map_or(u32::MAX, PodSet::wanted).min(held.count)
}

/// The fewest pods of a PodSet with which its workload runs.
pub(crate) fn floor(pod_set: &PodSet) -> u32 {
    pod_set.min_count.unwrap_or(u32::MAX).min(pod_set.wanted())
}

/// The fewest pods, over all PodSets, with which a workload runs.
pub(crate) fn total_floor(workload: &Workload) -> u64 {
    let done: u64 = workload.spec.pod_sets.iter().map(|pod_set| u64::from(pod_set.reclaimable)).sum();
    u64::from(workload.spec.min_total.unwrap_or(0)).saturating_sub(done).max(1)
}

/// How many pods it runs above its minimum. `None` if it is below that.
pub(crate) fn surplus(workload: &Workload, admission: &Admission) -> Option<u64> {
    let (mut total, mut above_floors) = (0, 0);
    for (index, pod_set) in workload.spec.pod_sets.iter().enumerate() {
        let pods = admission.pod_set(index, &pod_set.name).map_or(0, |held| live_pods(Some(pod_set), held));
        total += u64::from(pods);
        above_floors += u64::from(pods.checked_sub(floor(pod_set))?);
    }
    Some(total.checked_sub(total_floor(workload))?.min(above_floors))
}
