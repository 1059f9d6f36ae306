//! What a workload was given, and how it loses it.

use serde::{Deserialize, Serialize};

use super::format::{Since, UnitSince};
use super::{Amount, Amounts, Key, Name, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Admission {
    pub cluster_queue: Name,
    pub pod_sets: Vec<Assignment>,
}

impl Admission {
    /// The part of the PodSet of this name, which is likely to be at this index.
    pub(crate) fn pod_set(&self, index: usize, name: &Name) -> Option<&Assignment> {
        let is_named = |held: &&Assignment| held.name == *name;
        self.pod_sets.get(index).filter(is_named).or_else(|| self.pod_sets.iter().find(is_named))
    }

    pub(crate) fn uses(&self, flavor: &Name) -> bool {
        self.pod_sets.iter().flat_map(|held| &held.charges).any(|charge| charge.flavor == *flavor)
    }

    pub fn placements(&self) -> impl Iterator<Item = &Placement> {
        self.pod_sets.iter().filter_map(|held| held.placement.placement())
    }

    pub(crate) fn is_delayed(&self) -> bool {
        self.pod_sets.iter().any(|held| held.placement == Placing::Delayed)
    }
}

/// One PodSet's part of an admission.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignment {
    pub name: Name,
    pub count: u32,
    /// Pods that it asked for and did without, through partial admission or because they were done.
    pub forgone: u32,
    /// For all `count` pods, in resource order.
    pub charges: Vec<Charge>,
    pub placement: Placing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Charge {
    pub resource: Name,
    pub flavor: Name,
    /// In an observed admission, negative if it was not stated.
    pub amount: Amount,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Placing {
    /// The flavor has no topology.
    #[default]
    None,
    /// To be placed once the admission checks are ready.
    Delayed,
    Placed(Placement),
}

impl Placing {
    pub fn placement(&self) -> Option<&Placement> {
        match self {
            Placing::Placed(placement) => Some(placement),
            Placing::None | Placing::Delayed => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    /// Just the hostname label if that is the topology's last level, and otherwise every level.
    pub levels: Vec<Name>,
    /// What each pod takes of its node, its slot in `pods` included.
    pub per_pod: Amounts,
    /// In rank order.
    pub runs: Vec<Run>,
}

impl Placement {
    /// Of the runs that `count`, the pods after the first so many.
    pub(crate) fn beyond(&self, mut first: u32, count: impl Fn(&Run) -> bool) -> Placement {
        let rest = self.runs.iter().filter(|run| count(run)).filter_map(|run| {
            let skipped = run.pods.min(first);
            first -= skipped;
            (skipped < run.pods).then(|| Run { pods: run.pods - skipped, ..run.clone() })
        });
        Placement { levels: self.levels.clone(), per_pod: self.per_pod.clone(), runs: rest.collect() }
    }
}

/// Consecutive ranks on one node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// Empty while another scheduler's placement is not yet tied to a node.
    pub node: Name,
    pub pods: u32,
    /// The node's value for each level. Left empty when that is just the node's name.
    pub values: Vec<Name>,
    /// Its pods have finished, and take no room.
    #[serde(with = "Since::<2>")]
    pub done: bool,
}

impl Run {
    pub fn new(node: Name, pods: u32, values: Vec<Name>) -> Run {
        Run { node, pods, values, done: false }
    }

    /// Whether its pods are charged to a node.
    pub fn takes_room(&self) -> bool {
        !self.done && !self.node.is_empty()
    }

    pub fn domain(&self) -> &[Name] {
        if self.values.is_empty() { std::slice::from_ref(&self.node) } else { &self.values }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CheckState {
    #[default]
    Pending,
    Ready,
    Retry,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Eviction {
    pub reason: EvictionReason,
    pub at: Timestamp,
    /// When its quota is taken back unless it has stopped before. `None` waits for the report.
    pub deadline: Option<Timestamp>,
    pub then: AfterEviction,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EvictionReason {
    Preempted {
        cause: PreemptionCause,
        by: Key,
    },
    PodsReadyTimeout,
    AdmissionCheck {
        check: Name,
    },
    ClusterQueueStopped,
    LocalQueueStopped,
    Deactivated(Deactivation),
    NodeFailures {
        nodes: Vec<Name>,
    },
    /// Another scheduler's eviction, in that scheduler's words.
    Adopted {
        reason: Name,
        cause: Option<PreemptionCause>,
    },
    #[serde(with = "UnitSince::<2>")]
    TimeLimitExceeded,
    /// An edit renamed its pods or changed their template.
    #[serde(with = "UnitSince::<2>")]
    Replaced,
    #[serde(with = "UnitSince::<2>")]
    QueueDeleted,
    /// Its pods turned out to need more than it was given, or other nodes.
    #[serde(with = "UnitSince::<2>")]
    PodsDiffer,
    /// Its runner fell silent, or none came after that.
    #[serde(with = "UnitSince::<2>")]
    RunnerLost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptionCause {
    InClusterQueue,
    InCohortReclamation,
    InCohortFairSharing,
    InCohortReclaimWhileBorrowing,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum AfterEviction {
    Requeue,
    /// Not to be queued before this time.
    BackOff(Timestamp),
    Deactivate(Deactivation),
    /// The workload ends as Failed.
    #[serde(with = "UnitSince::<2>")]
    Fail,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Deactivation {
    Requested,
    CheckRejected {
        check: Name,
    },
    MaximumExecutionTimeExceeded,
    RequeuingLimitExceeded,
    #[serde(with = "UnitSince::<2>")]
    Deleted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Outcome {
    #[default]
    Succeeded,
    Failed,
}
