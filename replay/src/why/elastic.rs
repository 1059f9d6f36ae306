//! A workload that may start small waits for whatever stops it at its smallest.

use usher_engine::explain::Queued;
use usher_engine::model::{Change, PodSet, WaitReason, Workload};
use usher_engine::{Live, Phase, State};

use super::fork;

/// How it would stand if it asked for only its minimum. `None` unless it is elastic and blocked at that size too.
pub(super) fn at_its_minimum(state: &State, live: Live, queued: &Queued) -> Option<Queued> {
    let is_blocked = |queued: &Queued| queued.reason.is_some_and(|reason| reason != WaitReason::WaitingForVictims);
    if live.status().phase() != Phase::Pending || !is_blocked(queued) {
        return None;
    }
    let workload = smallest(live.workload())?;
    let fork = fork::after(state, vec![Change::Submit { workload, observed: None }])?;
    fork.diagnose(&live.workload().key)?.queued.filter(is_blocked)
}

/// Each PodSet at its floor, and the first ones above it as far as `min_total` demands.
fn smallest(full: &Workload) -> Option<Workload> {
    let floor = |pod_set: &PodSet| pod_set.min_count.unwrap_or(pod_set.count).saturating_add(pod_set.reclaimable);
    let floors =
        full.spec.pod_sets.iter().map(|pod_set| floor(pod_set).min(pod_set.count)).fold(0, u32::saturating_add);
    let mut missing = full.spec.min_total.unwrap_or(1).saturating_sub(floors);
    let mut workload = full.clone();
    for pod_set in &mut workload.spec.pod_sets {
        let least = floor(pod_set).min(pod_set.count);
        let slice =
            pod_set.topology.as_ref().and_then(|asked| asked.slices.first()).map_or(1, |slice| slice.size.max(1));
        pod_set.count -= (pod_set.count - least).saturating_sub(missing) / slice * slice;
        missing = missing.saturating_sub(pod_set.count - least);
    }
    (workload != *full).then(|| {
        workload.spec.pod_sets.iter_mut().for_each(|pod_set| pod_set.min_count = None);
        workload
    })
}
