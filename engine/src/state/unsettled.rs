//! The work that a request or a cycle leaves for its end.

use std::collections::{BTreeMap, BTreeSet};

use super::{QueueId, WorkloadId};
use crate::model::{Finished, Key, Name, Seq};
use crate::placement::Ranks;

/// What the records since the last settling left to do.
#[derive(Clone, Default)]
pub(crate) struct Unsettled {
    /// Of the workload that the next record finishes.
    pub(crate) exit: Option<Box<crate::model::Exit>>,
    pub(crate) from_outside: bool,
    pub(crate) finished: Vec<Finished>,
    pub(crate) detached: Vec<WorkloadId>,
    pub(crate) claims: Vec<Claim>,
    /// Each with the first record that touched it.
    pub(crate) gangs: BTreeMap<Key, Seq>,
    /// For those that have lost a Pod, each PodSet's ranks before that.
    pub(crate) ranks_before: BTreeMap<Key, Vec<(Name, Ranks)>>,
    /// ClusterQueues whose spec may have changed.
    pub(crate) specs: BTreeSet<Name>,
    /// Known nodes that may have failed or recovered.
    pub(crate) nodes: BTreeSet<Name>,
    pub(crate) volcano: bool,
    /// A flavor, topology or check changed, which may concern any queue.
    pub(crate) references: bool,
    pub(crate) rebuild_trees: bool,

    /// Queues that admitted, evicted or released.
    pub(crate) moved: Vec<QueueId>,
    /// Queues that a cycle should look at again.
    pub(crate) changed_queues: Vec<QueueId>,
    /// Those whose trees unpark every class.
    pub(crate) wake_queues: Vec<QueueId>,
    pub(crate) wake_cohorts: BTreeSet<Name>,
    pub(crate) wake_placing: bool,
    pub(crate) wake_all: bool,
    /// Room is no longer held for a workload of a tree that places pods.
    pub(crate) nodes_unreserved: bool,
    /// Nodes or quotas have changed, so there may be a plan for a workload that had none.
    pub(crate) capacity: bool,
    pub(crate) fewer_unready: bool,
}

/// A preemptor's hold on freed room, while it is detached.
#[derive(Clone)]
pub(crate) struct Claim {
    pub(crate) id: WorkloadId,
    pub(crate) submitted: Seq,
    pub(crate) queue: QueueId,
    pub(crate) sticky: bool,
}
