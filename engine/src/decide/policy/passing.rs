//! Who may take room that is held for another workload.

use super::plan::Plan;
use crate::decide::evaluation::Evaluation;
use crate::decide::heads::{Head, usage_score};
use crate::decide::recorder::Passing;
use crate::decide::working_copy::WorkingCopy;
use crate::model::{PreemptionPolicy, SchedulingPolicy, Span, WaitReason};
use crate::state::{Basis, State};

/// How long a workload of a queue that does not reclaim leaves its own quota to a borrower's gang.
const OWNER_WAITS: Span = Span::hours(1);
/// With no runs to go by, a workload is let in only if the start is at least this far off.
const BLIND_BACKFILL: Span = Span::hours(24);

pub(super) fn passing(working: &mut WorkingCopy, head: &Head, evaluation: &Evaluation, plan: &Plan) -> Option<Passing> {
    let (state, other) = (working.state, &plan.head);
    if ends_in_time(state, head, evaluation, plan) {
        return Some(Passing::EndsInTime);
    }
    let is_neighbour = head.in_tree.tree == other.in_tree.tree && head.queue_id != other.queue_id;
    let borrows_more = is_neighbour && evaluation.flavors.level > plan.evaluation.flavors.level;
    let usage = |head: &Head| usage_score(state, &head.entry.local_queue());
    let orders_by_usage = head.queue_id == other.queue_id && state.orders_by_usage(head.queue_id);
    let has_victims = head.verdict(state).is_some_and(|verdict| verdict.reason == WaitReason::WaitingForVictims);
    let reasons = [
        (Passing::Preempts, head.entry.status.claim || has_victims),
        (Passing::OwnQuota, is_neighbour && has_better_claim(state, head, evaluation.flavors.level, plan)),
        (Passing::HigherPriority, head.importance().priority > other.importance().priority && !borrows_more),
        (Passing::LowerShare, is_neighbour && head.fair && has_lower_share(working, head, evaluation, plan)),
        (Passing::LessRecentUsage, orders_by_usage && usage(head) < usage(other)),
        (Passing::Overdue, long_waits(state, head) > 0 && head.importance() > other.importance().when_reserved()),
        (Passing::ShouldEndInTime, should_end_in_time(state, head, plan)),
    ];
    reasons.into_iter().find(|(_, holds)| *holds).map(|(passing, _)| passing)
}

/// Whether a head that borrows from this `level` has more right to the quota than a reservation of another queue.
fn has_better_claim(state: &State, head: &Head, level: u32, plan: &Plan) -> bool {
    let borrows_less = level < plan.evaluation.flavors.level && (level == 0 || !head.fair);
    if level == 0 && head.spec.preemption.reclaim != PreemptionPolicy::Never {
        return borrows_less || long_waits(state, &plan.head) == 0;
    }
    // A queue that does not reclaim agrees to wait for borrowers. Nodes that were gathered for a gang would be lost
    // to it again and again, so it gets those only after a wait of its own, and for a limited time.
    let has_limit = state.expected(head.entry, policy(head)).basis == Basis::Limit;
    let has_waited = state.now().since(head.entry.status.queue_time) >= OWNER_WAITS;
    borrows_less && (nodes_held(plan) < 2 || (has_limit && has_waited && long_waits(state, &plan.head) == 0))
}

/// How many times over it has waited the policy's `long_wait`.
fn long_waits(state: &State, head: &Head) -> u64 {
    state.now().since(head.entry.status.queue_time).0 / policy(head).long_wait.0.max(1)
}

/// Whether its side of the tree has the lower share with it than the other's has without the reserved workload.
fn has_lower_share(working: &mut WorkingCopy, head: &Head, evaluation: &Evaluation, plan: &Plan) -> bool {
    let (ours, theirs) = working.ledger.tree.fork(head.in_tree.member, plan.head.in_tree.member);
    working.ledger.charge_all(&evaluation.flavors.usage, 1);
    let is_lower = working.ledger.share(ours) < working.ledger.share(theirs);
    working.ledger.charge_all(&evaluation.flavors.usage, -1);
    is_lower
}

pub(super) fn ends_in_time(state: &State, head: &Head, evaluation: &Evaluation, plan: &Plan) -> bool {
    let limit = head.entry.links.timing.as_ref().and_then(|timing| timing.limit);
    limit.is_some() && limit <= longest_limit(state, head, evaluation, plan)
}

/// A limit counts from the admission. So it promises nothing while checks may delay that, and its pods get their grace
/// after it.
pub(super) fn longest_limit(state: &State, head: &Head, evaluation: &Evaluation, plan: &Plan) -> Option<Span> {
    let grace = |id| state.workloads[id].links.timing.as_ref().map_or(Span(0), |timing| timing.grace);
    let victims_stop = evaluation.victims.iter().map(|victim| grace(victim.id)).max().unwrap_or_default();
    let admitted_at = head.entry.status.reservation.as_ref().and_then(|held| held.admitted_at);
    let from = admitted_at.unwrap_or(state.now() + victims_stop) + grace(head.id);
    (from < plan.start && (head.spec.checks.is_empty() || admitted_at.is_some())).then(|| plan.start.since(from))
}

fn should_end_in_time(state: &State, head: &Head, plan: &Plan) -> bool {
    let expected = state.expected(head.entry, policy(head));
    let left = match head.entry.admission() {
        Some(_) => state.expected_end(head.entry, policy(head)).map(|end| end.since(state.now())),
        None => Some(expected.usual),
    };
    let is_a_guess = match expected.basis {
        Basis::Limit => !head.spec.checks.is_empty(),
        Basis::LikeRuns(_) | Basis::QueueRuns(_) => true,
        Basis::Default => state.now() + BLIND_BACKFILL <= plan.start,
    };
    is_a_guess && left.is_some_and(|left| state.now() + Span(left.0.saturating_mul(margin(state, plan))) <= plan.start)
}

/// An overrun on any one node delays the whole gang, so the more nodes are held the surer an estimate must be. It must
/// also be ever surer as the gang waits, so that wrong estimates cannot put it off for good.
pub(super) fn margin(state: &State, plan: &Plan) -> u64 {
    (nodes_held(plan) / 4).max(1).saturating_mul(1 + long_waits(state, &plan.head) / 4)
}

fn nodes_held(plan: &Plan) -> u64 {
    plan.evaluation.placed.iter().map(|placed| placed.placement.runs.len() as u64).sum()
}

/// A tree with no policy of its own still respects the nodes that are held for others.
pub(super) fn policy<'a>(head: &Head<'a>) -> &'a SchedulingPolicy {
    head.scheduling_policy().unwrap_or(&SchedulingPolicy::RECOMMENDED)
}
