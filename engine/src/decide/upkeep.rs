//! What a cycle owes to workloads that are not competing: timers, evictions that an input calls for, and nodes.

use std::sync::Arc;

use crate::model::{
    Admission, AfterEviction, Amendment, Deactivation, Effect, Eviction, EvictionReason, Name, Placing, Shrink, Span,
    Timestamp, WaitForPodsReady,
};
use crate::placement::{Effort, Gang, Kept, Member, Pods, WorkingNodes};

use crate::state::{Entry, State, Upkeep};

pub(super) fn effects(state: &State, nodes: &mut WorkingNodes) -> Vec<Effect> {
    let now = state.now();
    let mut effects = Vec::new();
    for &(_, _, id) in state.due.iter().take_while(|(time, ..)| *time <= now) {
        let entry = &state.workloads[id];
        effects.extend(state.next_upkeep(entry).map(|(_, upkeep)| carry_out(state, entry, upkeep, nodes)));
    }
    // Unless a tree that places pods has changed, the nodes are as they were when these last failed.
    if state.cohort_trees.have_nodes_changed() {
        let awaiting = state.awaiting_nodes.iter().map(|&(_, id)| &state.workloads[id]);
        for entry in awaiting.filter(|entry| entry.links.due.is_none_or(|due| due > now)) {
            let admission = place_again(state, entry, &[], nodes);
            let why = Amendment::PlacedAfterChecks;
            effects.extend(admission.map(|admission| Effect::Amend { workload: entry.key().clone(), admission, why }));
        }
    }
    let rested = state.owed_searches().take_while(|&(until, _)| until <= now).map(|(_, id)| &state.workloads[id]);
    let rested = rested.filter(|entry| entry.links.due.is_none_or(|due| due > now));
    effects.extend(rested.map(|entry| Effect::Retry(entry.key().clone())));
    let sharing = state.catalog.configuration().usage_sharing.as_ref();
    if sharing.and_then(|sharing| state.recent_usage.next_sample(sharing)).is_some_and(|time| time <= now) {
        effects.push(Effect::Sample);
    }
    effects
}

fn carry_out(state: &State, entry: &Entry, upkeep: Upkeep, nodes: &mut WorkingNodes) -> Effect {
    let workload = entry.key().clone();
    match upkeep {
        Upkeep::Release => Effect::Release { workload },
        Upkeep::Requeue => Effect::Requeue { workload },
        Upkeep::Evict(reason) => evict(state, entry, reason),
        Upkeep::Shrink => {
            let running = entry.resize().map(|resize| resize.running.clone()).unwrap_or_default();
            Effect::Shrink(Box::new(Shrink {
                workload,
                running,
                eviction: eviction(state, entry, EvictionReason::Replaced),
            }))
        }
        Upkeep::ReplaceNodes => {
            let failed = entry.status.reservation.iter().flat_map(|reservation| reservation.failed_nodes.iter());
            let failed: Vec<Name> =
                failed.filter(|&(_, &from)| from <= state.now()).map(|(node, _)| node.clone()).collect();
            match place_again(state, entry, &failed, nodes) {
                Some(admission) => Effect::Amend { workload, admission, why: Amendment::NodesReplaced },
                None => evict(state, entry, EvictionReason::NodeFailures { nodes: failed }),
            }
        }
    }
}

fn evict(state: &State, entry: &Entry, reason: EvictionReason) -> Effect {
    Effect::Evict { workload: entry.key().clone(), eviction: Box::new(eviction(state, entry, reason)) }
}

pub(super) fn eviction(state: &State, entry: &Entry, reason: EvictionReason) -> Eviction {
    let (at, status) = (state.now(), &entry.status);
    let reservation = status.reservation.as_deref();
    let then = match (&reason, &state.catalog.configuration().pods_ready) {
        (EvictionReason::Deactivated(why), _) => AfterEviction::Deactivate(why.clone()),
        (EvictionReason::TimeLimitExceeded, _) => AfterEviction::Fail,
        (EvictionReason::PodsReadyTimeout, Some(waiting)) => back_off(waiting, status.requeues, at),
        (EvictionReason::AdmissionCheck { .. }, _) => reservation
            .and_then(|held| held.retry_after)
            .map_or(AfterEviction::Requeue, |wait| AfterEviction::BackOff(at + wait)),
        _ => AfterEviction::Requeue,
    };
    let deadline =
        state.grace_deadline(&entry.workload, reservation.is_some_and(|held| held.admitted_at.is_some()), at);
    Eviction { reason, at, deadline, then }
}

/// Doubles with each timeout. Unlike Kueue's it has no jitter.
fn back_off(waiting: &WaitForPodsReady, earlier_timeouts: u32, now: Timestamp) -> AfterEviction {
    if waiting.backoff_limit.is_some_and(|limit| earlier_timeouts >= limit) {
        return AfterEviction::Deactivate(Deactivation::RequeuingLimitExceeded);
    }
    let doubled = Span(waiting.backoff_base.0.saturating_mul(2u64.saturating_pow(earlier_timeouts)));
    AfterEviction::BackOff(now + doubled.min(waiting.backoff_max))
}

/// Places the pods that are delayed or on `failed` nodes, leaves the rest where they are, and charges the nodes.
fn place_again(state: &State, entry: &Entry, failed: &[Name], nodes: &mut WorkingNodes) -> Option<Arc<Admission>> {
    let old = entry.admission()?;
    let shape = state.shape_of(&entry.workload);
    let lasting = state.rules.earlier_taints_expire && !failed.is_empty();
    let mut gang = Gang { members: Vec::new(), whole: shape.whole.as_deref(), lasting };
    for held in old.pod_sets.iter().filter(|held| held.placement != Placing::None) {
        let pod_set = shape.pod_sets.iter().find(|pod_set| pod_set.name == held.name)?;
        let kept = held.placement.placement().map(|placement| Kept { placement, failed });
        gang.members.push(Member {
            flavor: state.placing_flavor(&old.cluster_queue, held)?,
            count: held.count,
            per_pod: kept.map_or(&pod_set.on_node, |kept| &kept.placement.per_pod),
            rules: pod_set.rules(),
            request: pod_set.topology.as_deref(),
            pods: Pods::named(&entry.workload, gang.members.len(), &held.name),
            kept,
        });
    }
    let placements = nodes.place(&gang, Effort::Tight).ok()?;
    let mut new = old.clone();
    for (held, placement) in new.pod_sets.iter_mut().filter(|held| held.placement != Placing::None).zip(placements) {
        let pods = Pods::named(&entry.workload, 0, &held.name);
        held.placement.placement().into_iter().for_each(|old| nodes.remove(pods, old));
        nodes.add(pods, &placement);
        held.placement = Placing::Placed(placement);
    }
    Some(Arc::new(new))
}
