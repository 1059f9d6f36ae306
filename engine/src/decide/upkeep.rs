//! What a cycle owes to workloads that are not competing: timers, evictions that an input calls for, and nodes.

use std::sync::Arc;

use super::recharge;
use crate::model::{
    Admission, AfterEviction, Amendment, Deactivation, Effect, Eviction, EvictionReason, Name, Operator, Placement,
    Placing, Readiness, Run, Shrink, Span, Status, Timestamp, WaitForPodsReady,
};
use crate::placement::{Effort, Gang, Kept, Member, Pods, WorkingNodes};

use crate::state::{Entry, State, Upkeep};

/// Counts as a failed node, so that single ranks can leave one that others stay on.
const NO_NODE: Name = Name::new_static("");
const LONGEST_BLOCKED_BACK_OFF: Span = Span::seconds(300);
/// How long after its grace period a submitter's claim still holds room.
const UNTRUSTED_OVERSTAY: Span = Span::seconds(600);

pub(super) fn effects(state: &State, nodes: &mut WorkingNodes) -> Vec<Effect> {
    let now = state.now();
    let (mut effects, mut has_recharged) = (Vec::new(), false);
    for &(_, _, id) in state.due.iter().take_while(|(time, ..)| *time <= now) {
        let entry = &state.workloads[id];
        let Some((_, upkeep)) = state.next_upkeep(entry) else { continue };
        // Each is held against the quota as the cycle found it, so the others wait for the next.
        if !(matches!(upkeep, Upkeep::Recharge) && std::mem::replace(&mut has_recharged, true)) {
            effects.push(carry_out(state, entry, upkeep, nodes));
        }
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
    let rested = state.owed_searches().take_while(|&(until, _)| until <= now).map(|(_, id)| id);
    let parked = state.retries.iter().take_while(|(time, ..)| *time <= now).map(|&(.., id)| id);
    let rested = rested.chain(parked).map(|id| &state.workloads[id]);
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
            // A runner on one node cannot follow its pods to another.
            let may_move = entry.status.lease.as_ref().is_none_or(|lease| lease.node.is_none());
            match may_move.then(|| place_again(state, entry, &failed, nodes)).flatten() {
                Some(admission) => Effect::Amend { workload, admission, why: Amendment::NodesReplaced },
                None => {
                    let avoided = entry.status.reported().into_iter().flat_map(|reported| &reported.avoided);
                    let avoided: Vec<Name> = avoided.filter(|node| !failed.contains(node)).cloned().collect();
                    evict(state, entry, EvictionReason::NodeFailures { nodes: [failed, avoided].concat() })
                }
            }
        }
        Upkeep::Recharge => match recharge::raised(state, entry, nodes) {
            Some(admission) => Effect::Amend { workload, admission, why: Amendment::Recharged },
            None => evict(state, entry, EvictionReason::PodsDiffer),
        },
    }
}

fn evict(state: &State, entry: &Entry, reason: EvictionReason) -> Effect {
    Effect::Evict { workload: entry.key().clone(), eviction: Box::new(eviction(state, entry, reason)) }
}

pub(super) fn eviction(state: &State, entry: &Entry, reason: EvictionReason) -> Eviction {
    let (at, status) = (state.now(), &entry.status);
    let reservation = status.reservation.as_deref();
    let then = match (&reason, &state.wait_for_pods_ready(entry)) {
        (EvictionReason::Deactivated(why), _) => AfterEviction::Deactivate(why.clone()),
        (EvictionReason::TimeLimitExceeded, _) => AfterEviction::Fail,
        (EvictionReason::PodsReadyTimeout, Some(waiting)) => back_off(waiting, status.requeues, at),
        (EvictionReason::AdmissionCheck { .. }, _) => reservation
            .and_then(|held| held.retry_after)
            .map_or(AfterEviction::Requeue, |wait| AfterEviction::BackOff(at + wait)),
        (EvictionReason::NodeFailures { .. }, _) if is_blocked_again(status) => AfterEviction::BackOff(
            at + Span::seconds(2u64.saturating_pow(status.evictions)).min(LONGEST_BLOCKED_BACK_OFF),
        ),
        (EvictionReason::RunnerLost, _) => status.after_losing_its_runner(at),
        _ => AfterEviction::Requeue,
    };
    let has_started =
        reservation.is_some_and(|held| held.admitted_at.is_some()) && reason != EvictionReason::RunnerLost;
    let deadline = state.grace_deadline(&entry.workload, has_started, at);
    let deadline = match status.lease.as_ref().filter(|_| has_started) {
        Some(lease) => deadline.filter(|_| !lease.trusted).map(|deadline| deadline + UNTRUSTED_OVERSTAY),
        None => deadline,
    };
    Eviction { reason, at, deadline, then }
}

/// Something that usher cannot see may keep its pods off the very nodes that it is given each time.
fn is_blocked_again(status: &Status) -> bool {
    let last = status.last_eviction.as_ref().map(|eviction| &eviction.reason);
    let never_ran = status.reservation.as_ref().is_some_and(|held| held.readiness == Readiness::Starting);
    never_ran
        && matches!(last, Some(EvictionReason::NodeFailures { .. }))
        && status.reported().is_some_and(|reported| !reported.blocked.is_empty())
}

/// Doubles with each timeout. Unlike Kueue's it has no jitter.
fn back_off(waiting: &WaitForPodsReady, earlier_timeouts: u32, now: Timestamp) -> AfterEviction {
    if waiting.backoff_limit.is_some_and(|limit| earlier_timeouts >= limit) {
        return AfterEviction::Deactivate(Deactivation::RequeuingLimitExceeded);
    }
    let doubled = Span(waiting.backoff_base.0.saturating_mul(2u64.saturating_pow(earlier_timeouts)));
    AfterEviction::BackOff(now + doubled.min(waiting.backoff_max))
}

/// Places the pods that are delayed, blocked or on `failed` nodes, leaves the rest where they are, and charges the nodes.
fn place_again(state: &State, entry: &Entry, failed: &[Name], nodes: &mut WorkingNodes) -> Option<Arc<Admission>> {
    let (old, shape, reported) = (entry.admission()?, state.shape_of(entry), entry.status.reported());
    let lasting = state.rules.earlier_taints_expire && !failed.is_empty();
    let avoided = reported.map(|reported| &reported.avoided[..]).filter(|avoided| !avoided.is_empty());
    let failed: Vec<Name> = failed.iter().cloned().chain(avoided.map(|_| NO_NODE)).collect();
    let mut pod_sets = Vec::new();
    for held in old.pod_sets.iter().filter(|held| held.placement != Placing::None) {
        let pod_set = shape.pod_sets.iter().find(|pod_set| pod_set.name == held.name)?;
        let rules = avoided.map(|avoided| pod_set.rules().clone().by_name(Operator::NotIn, avoided));
        let blocked = reported.and_then(|reported| reported.blocked.get(&held.name));
        let vacated = held.placement.placement().zip(blocked).map(|(placement, ranks)| vacate(placement, ranks));
        pod_sets.push((held, pod_set, rules, vacated));
    }
    let mut gang = Gang { members: Vec::new(), whole: shape.whole.as_deref(), lasting };
    for (held, pod_set, rules, vacated) in &pod_sets {
        let kept = vacated.as_ref().or(held.placement.placement()).map(|placement| Kept { placement, failed: &failed });
        gang.members.push(Member {
            flavor: state.placing_flavor(&old.cluster_queue, held)?,
            count: held.count,
            per_pod: kept.map_or(&pod_set.on_node, |kept| &kept.placement.per_pod),
            rules: rules.as_ref().unwrap_or(pod_set.rules()),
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

/// With these ranks, which are in rising order, on no node.
fn vacate(placement: &Placement, ranks: &[u32]) -> Placement {
    let (mut runs, mut ranks, mut next) = (Vec::new(), ranks.iter().copied().peekable(), 0);
    for run in &placement.runs {
        let end = next + run.pods;
        while let Some(rank) = ranks.next_if(|&rank| rank < end) {
            runs.extend([Run { pods: rank - next, ..run.clone() }, Run::new(NO_NODE, 1, Vec::new())]);
            next = rank + 1;
        }
        runs.push(Run { pods: end - next, ..run.clone() });
        next = end;
    }
    runs.retain(|run| run.pods > 0);
    Placement { runs, ..placement.clone() }
}
