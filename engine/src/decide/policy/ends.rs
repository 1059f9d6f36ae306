//! When the workloads that hold room should give it back.

use std::rc::Rc;

use super::Group;
use crate::decide::heads::Head;
use crate::decide::preemption::loss::protected_until;
use crate::model::{PreemptionPolicy, SchedulingPolicy, Seq, Timestamp};
use crate::state::{CohortTree, Holder, State, WorkloadId};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct End {
    /// The least time if it can be preempted now.
    pub(crate) time: Timestamp,
    submitted: Seq,
    pub(crate) id: WorkloadId,
    pub(crate) is_victim: bool,
}

/// In order of time, and without the services.
pub(super) fn natural(state: &State, group: Group) -> Rc<[End]> {
    let mut ends = Vec::new();
    for tree in group.trees(state) {
        let policy = tree.policy.as_deref().unwrap_or(&SchedulingPolicy::RECOMMENDED);
        ends.extend(holders(state, tree).filter_map(|&Holder { id, .. }| {
            let entry = &state.workloads[id];
            Some(End {
                time: state.expected_end(entry, policy)?,
                submitted: entry.status.submitted,
                id,
                is_victim: false,
            })
        }));
    }
    ends.sort_unstable();
    ends.into()
}

/// The same, but what the head may preempt in its own queue ends as soon as that is allowed. Otherwise it would seem
/// to wait for those, and others that it cannot preempt would be backfilled. `None` if there is no such workload.
pub(super) fn with_victims(state: &State, head: &Head, natural: &[End]) -> Option<Rc<[End]>> {
    let running = head.queue.holders.iter().filter(|holder| holder.running);
    let lower = running.take_while(|holder| holder.priority < head.entry.status.priority);
    let victim = |&Holder { id, .. }: &Holder| {
        let entry = &state.workloads[id];
        let stopped = protected_until(state, head, entry).map(|time| time + state.grace_period(&entry.workload));
        End { time: stopped.unwrap_or(Timestamp::MIN), submitted: entry.status.submitted, id, is_victim: true }
    };
    let mut ends: Vec<End> =
        (head.policy.within_queue != PreemptionPolicy::Never).then(|| lower.map(victim).collect())?;
    ends.first()?;
    ends.extend(natural);
    ends.sort_unstable_by_key(|end| (end.submitted, end.id, end.time, end.is_victim));
    ends.dedup_by_key(|end| end.id);
    ends.sort_unstable();
    Some(ends.into())
}

fn holders<'a>(state: &'a State, tree: &'a CohortTree) -> impl Iterator<Item = &'a Holder> {
    tree.queues().flat_map(|queue| &state.queues[queue].holders)
}
