//! The state that a log folds into: its facts, and the indexes that follow from them.

mod catalog;
mod classes;
mod facts;
mod forest;
mod lane;
mod queues;
mod ranks;
mod read;
mod recent_usage;
mod row_index;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use ethnum::U256;

pub(crate) use catalog::{Catalog, spec, specs};
pub(crate) use classes::{Alone, Class, ClassId, ClassKey, Classes};
pub use forest::CROWD;
pub(crate) use forest::{Forest, Grove, Rest};
pub(crate) use lane::{Floor, Lane, Place};
pub use queues::Inactivity;
pub(crate) use queues::{Queue, QueueId, Queues, Seat};
pub use read::{Live, Phase, QuotaHolder, SlotUsage};
pub(crate) use recent_usage::RecentUsage;
pub use workloads::Sidelined;
pub(crate) use workloads::{Entry, Held, Holder, Links, Rank, WorkloadId, Workloads};

use crate::apply::Unsettled;
use crate::digest::Hasher;
use crate::model::{Key, LogId, Name, Object, Position, Seq, Settings, Timestamp};
use crate::placement::Fleet;
use crate::volcano::Volcano;

/// Everything that the records up to some position add up to. The default is the state before the genesis record.
#[derive(Clone, Default)]
pub struct State {
    pub(crate) log: LogId,
    pub(crate) rules: u32,
    pub(crate) settings: Settings,
    pub(crate) position: Position,

    pub(crate) catalog: Catalog,
    pub(crate) workloads: Workloads,
    pub(crate) classes: Classes,
    pub(crate) queues: Queues,
    pub(crate) forest: Forest,
    pub(crate) fleet: Fleet,
    pub(crate) recent_usage: RecentUsage,
    pub(crate) volcano: Volcano,

    /// The Pods of each gang, by name.
    pub(crate) gangs: BTreeMap<Key, BTreeMap<Name, Arc<Object>>>,
    /// Workloads by the time from which they need upkeep, then in order of submission.
    pub(crate) due: BTreeSet<(Timestamp, Seq, WorkloadId)>,
    /// Workloads whose checks have passed and whose pods wait for nodes.
    pub(crate) awaiting_nodes: BTreeSet<(Seq, WorkloadId)>,
    pub(crate) sidelined: BTreeSet<WorkloadId>,
    pub(crate) terminating: BTreeSet<QueueId>,
    /// Admitted workloads whose pods are not ready.
    pub(crate) unready: usize,

    pub(crate) unsettled: Unsettled,
    pub(crate) objects_digest: U256,
    pub(crate) hasher: Hasher,
}

impl State {
    pub(crate) fn now(&self) -> Timestamp {
        self.position.time
    }

    pub(crate) fn blocks_on_pods_ready(&self) -> bool {
        self.catalog.configuration().pods_ready.is_some_and(|waiting| waiting.block_admission)
    }
}
