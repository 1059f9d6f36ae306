//! What a SchedulingPolicy adds to a cycle.
//!
//! The log says only who has a reservation. When it starts and what it holds are worked out again whenever another
//! workload wants room, so a reservation follows every early finish, failed node and edited quota by itself.

pub(crate) mod backfill;
mod ends;
pub(crate) mod packing;
mod passing;
pub(crate) mod plan;
pub(crate) mod select;
pub(crate) mod urgency;

use super::heads::Head;
use crate::model::{Span, Timestamp};
use crate::state::{CohortTree, Entry, State};

/// Trees whose reservations bear on one another.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Group {
    /// All that place pods, since they may share nodes.
    Placing,
    QuotaOnly(usize),
}

impl Group {
    pub(crate) fn of(state: &State, tree: usize) -> Group {
        if state.cohort_trees.all()[tree].places { Group::Placing } else { Group::QuotaOnly(tree) }
    }

    pub(crate) fn trees(self, state: &State) -> impl Iterator<Item = &CohortTree> {
        let (placing, alone) = match self {
            Group::Placing => (state.cohort_trees.placing(), None),
            Group::QuotaOnly(tree) => (&[][..], Some(tree)),
        };
        placing.iter().copied().chain(alone).map(|tree| &state.cohort_trees.all()[tree])
    }

    /// The workloads that have a reservation, the one that comes first first.
    pub(crate) fn reserved(self, state: &State) -> Vec<Head<'_>> {
        let queues = self.trees(state).filter(|tree| tree.has_waiting()).flat_map(CohortTree::queues);
        let head = |&id| {
            let class = &state.classes[state.workloads[id].links.class?];
            Head::new(state, id, class.key.queue, (&class.shape, &class.parts))
        };
        let mut heads: Vec<Head> = queues.flat_map(|queue| &state.queues[queue].reserved).filter_map(head).collect();
        sort(&mut heads);
        heads
    }
}

/// When to look again at something that time alone may change. Ever more rarely, so that a quiet log stays short.
pub(crate) fn look_again_at(state: &State, entry: &Entry) -> Timestamp {
    let waited = state.now().since(entry.status.queue_time);
    state.now() + Span::seconds(waited.0 / 1000 / 2).clamp(Span::seconds(600), Span::hours(24))
}

fn sort(heads: &mut [Head]) {
    heads.sort_by_key(|head| (std::cmp::Reverse(head.importance()), head.entry.status.submitted));
}
