//! What a cycle owes to workloads that are not competing: timers, evictions that an input calls for, and nodes.

use std::sync::Arc;

use crate::digest::Hasher;
use crate::model::{
    Admission, AfterEviction, Amendment, Assignment, CheckState, Deactivation, Effect, Eviction, EvictionReason, Name,
    Placing, QueueRef, Readiness, Reservation, Span, StopPolicy, Timestamp, WaitForPodsReady, Workload,
};
use crate::placement::{Gang, Kept, Member, Sketch};
use crate::shape::Shape;
use crate::state::{Entry, State};

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: Span = Span::seconds(30);

pub(crate) enum Upkeep {
    Release,
    Requeue,
    Evict(EvictionReason),
    ReplaceNodes,
}

/// The next thing that a workload needs, and from when. [`Timestamp::MIN`] is at once.
pub(crate) fn next_upkeep(state: &State, entry: &Entry) -> Option<(Timestamp, Upkeep)> {
    let Some(reservation) = &entry.status.reservation else {
        return entry.status.not_before.map(|time| (time, Upkeep::Requeue));
    };
    if let Some(eviction) = &reservation.eviction {
        return eviction.deadline.map(|time| (time, Upkeep::Release));
    }
    if let Some(reason) = reason_to_evict(state, entry, reservation) {
        return Some((Timestamp::MIN, Upkeep::Evict(reason)));
    }
    let replace = reservation.failed_nodes.values().min().map(|&time| (time, Upkeep::ReplaceNodes));
    let out_of_time = reservation.admitted_at.zip(entry.workload.spec.terms.max_execution).map(|(since, most)| {
        let reason = EvictionReason::Deactivated(Deactivation::MaximumExecutionTimeExceeded);
        (since + most.saturating_sub(entry.status.ran_for), Upkeep::Evict(reason))
    });
    let unready = state.catalog.configuration().pods_ready.and_then(|waiting| match reservation.readiness {
        Readiness::Starting => reservation.admitted_at.map(|since| since + waiting.timeout),
        Readiness::LostAt(since) => waiting.recovery_timeout.map(|timeout| since + timeout),
        Readiness::Ready => None,
    });
    let unready = unready.map(|time| (time, Upkeep::Evict(EvictionReason::PodsReadyTimeout)));
    [out_of_time, unready, replace].into_iter().flatten().min_by_key(|(time, _)| *time)
}

/// When a workload evicted `at` loses its quota. One that never started has nothing to stop.
pub(crate) fn grace_deadline(state: &State, workload: &Workload, started: bool, at: Timestamp) -> Option<Timestamp> {
    let longest = workload.spec.pod_sets.iter().map(|pod_set| pod_set.template.grace.unwrap_or(DEFAULT_GRACE)).max();
    (!state.settings.wait_for_stop).then(|| at + longest.filter(|_| started).unwrap_or_default())
}

/// The flavor whose nodes a PodSet is on. Pods that request nothing are charged to none, and take their queue's first.
pub(crate) fn placing_flavor<'a>(state: &'a State, queue: &Name, held: &'a Assignment) -> Option<&'a Name> {
    let groups = state
        .queues
        .find(queue)
        .filter(|_| held.charges.is_empty())
        .map_or(&[][..], |queue| state.queues[queue].groups());
    let offered = groups.iter().flat_map(|group| &group.flavors).map(|quotas| &quotas.flavor);
    held.charges.iter().map(|charge| &charge.flavor).chain(offered).find(|flavor| state.fleet.has_topology(flavor))
}

pub(super) fn effects(state: &State, restless: &[usize]) -> Vec<Effect> {
    let now = state.now();
    let mut sketch = state.fleet.sketch();
    let mut effects = Vec::new();
    for &(_, _, id) in state.due.iter().take_while(|(time, ..)| *time <= now) {
        let entry = &state.workloads[id];
        effects.extend(next_upkeep(state, entry).map(|(_, upkeep)| carry_out(state, entry, upkeep, &mut sketch)));
    }
    // Unless a tree that places pods is restless, the nodes are as they were when these last failed.
    if restless.iter().any(|&tree| state.forest.trees()[tree].places) {
        let awaiting = state.awaiting_nodes.iter().map(|&(_, id)| &state.workloads[id]);
        for entry in awaiting.filter(|entry| entry.links.due.is_none_or(|due| due > now)) {
            let admission = place_again(state, entry, &[], &mut sketch);
            let why = Amendment::PlacedAfterChecks;
            effects.extend(admission.map(|admission| Effect::Amend { workload: entry.key().clone(), admission, why }));
        }
    }
    let sharing = state.catalog.configuration().usage_sharing.as_ref();
    if sharing.and_then(|sharing| state.recent_usage.next_sample(sharing)).is_some_and(|time| time <= now) {
        effects.push(Effect::Sample);
    }
    effects
}

fn reason_to_evict(state: &State, entry: &Entry, reservation: &Reservation) -> Option<EvictionReason> {
    if let Some(why) = &entry.status.inactive {
        return Some(EvictionReason::Deactivated((**why).clone()));
    }
    let check_in =
        |wanted| entry.status.checks.iter().find(|&(_, &state)| state == wanted).map(|(check, _)| check.clone());
    if let Some(check) = check_in(CheckState::Rejected) {
        return Some(EvictionReason::Deactivated(Deactivation::CheckRejected { check }));
    }
    if let Some(check) = check_in(CheckState::Retry) {
        return Some(EvictionReason::AdmissionCheck { check });
    }
    // A hold lets what runs go on, but cancels a reservation that has not started.
    let evicts =
        |stop| stop == StopPolicy::HoldAndDrain || (stop == StopPolicy::Hold && reservation.admitted_at.is_none());
    let queue =
        state.queues.find(&reservation.admission.cluster_queue).and_then(|queue| state.queues[queue].live_spec());
    if queue.is_some_and(|queue| evicts(queue.stop)) {
        return Some(EvictionReason::ClusterQueueStopped);
    }
    let is_local = matches!(entry.workload.spec.terms.queue, QueueRef::Local(_));
    let stopped = is_local && state.catalog.local_queue(&entry.local_queue()).is_some_and(|local| evicts(local.stop));
    stopped.then_some(EvictionReason::LocalQueueStopped)
}

fn carry_out(state: &State, entry: &Entry, upkeep: Upkeep, sketch: &mut Sketch) -> Effect {
    let workload = entry.key().clone();
    match upkeep {
        Upkeep::Release => Effect::Release { workload },
        Upkeep::Requeue => Effect::Requeue { workload },
        Upkeep::Evict(reason) => evict(state, entry, reason),
        Upkeep::ReplaceNodes => {
            let failed = entry.status.reservation.iter().flat_map(|reservation| reservation.failed_nodes.iter());
            let nodes: Vec<Name> =
                failed.filter(|&(_, &from)| from <= state.now()).map(|(node, _)| node.clone()).collect();
            match place_again(state, entry, &nodes, sketch) {
                Some(admission) => Effect::Amend { workload, admission, why: Amendment::NodesReplaced },
                None => evict(state, entry, EvictionReason::NodeFailures { nodes }),
            }
        }
    }
}

fn evict(state: &State, entry: &Entry, reason: EvictionReason) -> Effect {
    let (at, status) = (state.now(), &entry.status);
    let reservation = status.reservation.as_deref();
    let then = match (&reason, &state.catalog.configuration().pods_ready) {
        (EvictionReason::Deactivated(why), _) => AfterEviction::Deactivate(why.clone()),
        (EvictionReason::PodsReadyTimeout, Some(waiting)) => back_off(waiting, status.requeues, at),
        (EvictionReason::AdmissionCheck { .. }, _) => reservation
            .and_then(|held| held.retry_after)
            .map_or(AfterEviction::Requeue, |wait| AfterEviction::BackOff(at + wait)),
        _ => AfterEviction::Requeue,
    };
    let deadline =
        grace_deadline(state, &entry.workload, reservation.is_some_and(|held| held.admitted_at.is_some()), at);
    Effect::Evict { workload: entry.key().clone(), eviction: Box::new(Eviction { reason, at, deadline, then }) }
}

/// Doubles with each timeout. Unlike Kueue's it has no jitter.
fn back_off(waiting: &WaitForPodsReady, earlier_timeouts: u32, now: Timestamp) -> AfterEviction {
    if waiting.backoff_limit.is_some_and(|limit| earlier_timeouts >= limit) {
        return AfterEviction::Deactivate(Deactivation::RequeuingLimitExceeded);
    }
    let doubled = Span(waiting.backoff_base.0.saturating_mul(2u64.saturating_pow(earlier_timeouts)));
    AfterEviction::BackOff(now + doubled.min(waiting.backoff_max))
}

/// Places the pods that are delayed or on `failed` nodes, leaves the rest where they are, and charges the sketch.
fn place_again(state: &State, entry: &Entry, failed: &[Name], sketch: &mut Sketch) -> Option<Arc<Admission>> {
    let old = entry.admission()?;
    let shape = Shape::of(&entry.workload, &state.catalog, &mut Hasher::default());
    let mut gang = Gang { members: Vec::new(), whole: shape.whole.as_deref() };
    for held in old.pod_sets.iter().filter(|held| held.placement != Placing::None) {
        let pod_set = shape.pod_sets.iter().find(|pod_set| pod_set.name == held.name)?;
        let kept = held.placement.placement().map(|placement| Kept { placement, failed });
        gang.members.push(Member {
            flavor: placing_flavor(state, &old.cluster_queue, held)?,
            count: held.count,
            per_pod: kept.map_or(&pod_set.on_node, |kept| &kept.placement.per_pod),
            rules: pod_set.rules(),
            request: pod_set.topology.as_deref(),
            kept,
        });
    }
    let placements = sketch.place(&gang).ok()?;
    let mut new = old.clone();
    for (held, placement) in new.pod_sets.iter_mut().filter(|held| held.placement != Placing::None).zip(placements) {
        held.placement.placement().into_iter().for_each(|old| sketch.remove(old));
        sketch.add(&placement);
        held.placement = Placing::Placed(placement);
    }
    Some(Arc::new(new))
}
