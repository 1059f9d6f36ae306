//! The state that a log folds into: its facts, and the indexes that follow from them.

mod catalog;
mod classes;
mod cohort_trees;
mod expected;
mod facts;
mod flavor_match;
mod lane;
mod part;
mod queues;
mod ranks;
mod read;
mod recent_usage;
mod reports;
mod routing;
mod row_index;
mod run_times;
mod startup_files;
mod unsettled;
mod upkeep;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ethnum::U256;
use foldhash::HashMap;
use smallvec::SmallVec;

pub(crate) use catalog::{Catalog, spec, specs};
pub(crate) use classes::{Class, ClassId, ClassKey, Classes, OwnClass};
pub(crate) use cohort_trees::{CohortTree, CohortTrees, Idle};
pub(crate) use expected::Timing;
pub use expected::{Basis, Expected, SERVICE_AGE};
pub use flavor_match::Mismatch;
pub(crate) use flavor_match::{FlavorMatcher, Part, Want, amounts};
pub(crate) use lane::{Floor, Lane, ListedClass};
pub(crate) use part::HeldPart;
pub use queues::Inactivity;
pub(crate) use queues::{Queue, Queues, TreePosition};
pub use read::{Live, Phase, QuotaHolder, SlotUsage};
pub(crate) use recent_usage::RecentUsage;
pub(crate) use run_times::RunTimes;
pub(crate) use startup_files::StartupFiles;
pub(crate) use unsettled::{Claim, Unsettled};
pub(crate) use upkeep::Upkeep;
pub use workloads::NotQueued;
pub(crate) use workloads::{Entry, Held, Holder, Links, Rank, WorkloadId, Workloads};

use crate::gangs::volcano::Volcano;
use crate::model::digest::Hasher;
use crate::model::{Key, Kind, LogId, Name, Object, Position, Seq, Settings, Timestamp};
use crate::placement::Fleet;
pub(crate) use crate::quota::QueueId;
use crate::rules::Rules;

/// Everything that the records up to some position add up to. The default is the state before the genesis record.
#[derive(Clone, Default)]
pub struct State {
    pub(crate) log: LogId,
    pub(crate) revision: u32,
    pub(crate) rules: Rules,
    pub(crate) settings: Settings,
    pub(crate) position: Position,

    pub(crate) catalog: Catalog,
    pub(crate) workloads: Workloads,
    pub(crate) classes: Classes,
    pub(crate) queues: Queues,
    pub(crate) cohort_trees: CohortTrees,
    pub(crate) fleet: Fleet,
    pub(crate) recent_usage: RecentUsage,
    pub(crate) run_times: RunTimes,
    pub(crate) volcano: Volcano,
    pub(crate) startup_files: StartupFiles,

    /// The Pods of each gang, by name.
    pub(crate) gangs: BTreeMap<Key, BTreeMap<Name, Arc<Object>>>,
    /// Workloads by the time from which they need upkeep, then in order of submission.
    pub(crate) due: BTreeSet<(Timestamp, Seq, WorkloadId)>,
    /// Workloads whose checks have passed and whose pods wait for nodes.
    pub(crate) awaiting_nodes: BTreeSet<(Seq, WorkloadId)>,
    pub(crate) not_queued: BTreeSet<WorkloadId>,
    /// Waiting workloads by the end of their rest, then in order of submission.
    pub(crate) resting: BTreeSet<(Timestamp, Seq, WorkloadId)>,
    /// Parked workloads by when they are tried again, then in order of submission.
    pub(crate) retries: BTreeSet<(Timestamp, Seq, WorkloadId)>,
    /// The workloads that have a lease, by its node.
    pub(crate) leased: BTreeMap<Name, BTreeSet<WorkloadId>>,
    /// While there is a SchedulingPolicy, the workloads on each node, in no meaningful order.
    pub(crate) residents: HashMap<Name, SmallVec<[WorkloadId; 4]>>,
    pub(crate) terminating: BTreeSet<QueueId>,
    /// Workloads that hold quota, have not been told to stop, and whose pods are not ready.
    pub(crate) unready: usize,
    /// Nodes with a `NoExecute` taint.
    pub(crate) evicting_nodes: usize,

    pub(crate) unsettled: Unsettled,
    pub(crate) objects_digest: U256,
    pub(crate) hasher: Hasher,
}

impl State {
    pub(crate) fn now(&self) -> Timestamp {
        self.position.time
    }

    /// Whether any tree may have a SchedulingPolicy.
    pub fn has_policy(&self) -> bool {
        self.catalog.all(Kind::SchedulingPolicy).len() > 0
    }

    pub(crate) fn blocks_on_pods_ready(&self) -> bool {
        self.catalog.configuration().pods_ready.is_some_and(|waiting| waiting.block_admission)
    }
}
