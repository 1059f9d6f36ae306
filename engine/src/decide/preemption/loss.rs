//! Under a policy: the work that victims would lose, and whether a preemptor's wait is yet worth that.

use crate::decide::heads::Head;
use crate::decide::policy::{look_again_at, urgency};
use crate::decide::recorder::TooCostly;
use crate::decide::victim::Victim;
use crate::model::{Span, Timestamp};
use crate::state::{Entry, State};

/// What any preemptor may cost at once, as a time for which it could run itself.
const ALLOWED_AT_ONCE: Span = Span::seconds(300);

/// Orders candidates by the work that they would lose for each part of the head's need that they would meet.
pub(super) fn for_its_use(state: &State, head: &Head, head_size: u128, entry: &Entry) -> u128 {
    u128::from(run_time(state, entry).0) * size(state, head, entry).max(head_size)
}

pub(super) fn size_of_head(head: &Head) -> u128 {
    urgency::size(head.cohort_tree, head.queue, (head.shape, head.parts))
}

/// Until when a workload may not be preempted, if that is still to come.
pub(crate) fn protected_until(state: &State, head: &Head, entry: &Entry) -> Option<Timestamp> {
    let stretch = head.scheduling_policy().map(|policy| policy.min_run_time).filter(|&stretch| stretch > Span(0))?;
    let until = entry.status.reservation.as_ref()?.admitted_at? + stretch;
    (until > state.now() && !entry.is_evicting()).then_some(until)
}

/// When the first workload of its tree loses its protection.
pub(crate) fn first_unprotected_at(state: &State, head: &Head) -> Option<Timestamp> {
    head.scheduling_policy().filter(|policy| policy.min_run_time > Span(0) && head.may_preempt())?;
    let holders = head.cohort_tree.queues().flat_map(|queue| &state.queues[queue].holders);
    holders.filter_map(|holder| protected_until(state, head, &state.workloads[holder.id])).min()
}

/// `None` if the victims may go. Work of a lower priority never holds a preemptor up, and nor do pods above a minimum.
pub(crate) fn too_costly(state: &State, head: &Head, victims: &[Victim]) -> Option<TooCostly> {
    let deadline = deadline(head).filter(|&deadline| deadline > state.now())?;
    let entries = victims.iter().filter(|victim| victim.cut.is_none()).map(|victim| &state.workloads[victim.id]);
    // Once it has begun to preempt, to stop would waste what the first victims lost.
    let has_begun = head.entry.status.claim || entries.clone().any(|entry| entry.is_evicting());
    let counted = entries.filter(|entry| entry.status.priority >= head.entry.status.priority);
    let lost: u128 = counted.clone().map(|entry| u128::from(run_time(state, entry).0) * size(state, head, entry)).sum();
    let loss = Span(u64::try_from(lost / size_of_head(head)).unwrap_or(u64::MAX));
    let allowed = ALLOWED_AT_ONCE + Span(state.now().since(waits_since(head)).0 / 10);
    (loss > allowed && !has_begun).then(|| {
        let victims = counted.map(|entry| entry.key().clone()).collect();
        TooCostly { victims, loss, allowed, deadline }
    })
}

/// When a head that has put its preemption off is tried again.
pub(crate) fn retry_at(state: &State, head: &Head) -> Timestamp {
    deadline(head).into_iter().filter(|&time| time > state.now()).fold(look_again_at(state, head.entry), Timestamp::min)
}

fn deadline(head: &Head) -> Option<Timestamp> {
    Some(waits_since(head) + head.scheduling_policy()?.max_preemption_delay)
}

/// The time that it ran before an eviction is no wait.
fn waits_since(head: &Head) -> Timestamp {
    let status = &head.entry.status;
    let left_at = status.last_eviction.iter().map(|eviction| eviction.at);
    left_at.fold(status.queue_time, Timestamp::max)
}

fn run_time(state: &State, entry: &Entry) -> Span {
    let start = entry.status.reservation.as_ref().and_then(|held| held.admitted_at).filter(|_| !entry.is_evicting());
    start.map_or(Span(0), |start| state.now().since(start))
}

fn size(state: &State, head: &Head, entry: &Entry) -> u128 {
    entry.links.held.as_ref().map_or(0, |held| {
        let charges = held.charges.iter().map(|&(slot, amount)| (slot as usize, amount.into()));
        urgency::largest_part(head.cohort_tree, &state.queues[held.queue], charges)
    })
}
