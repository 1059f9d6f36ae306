//! What a workload asks for.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::{Hasher, Sort};
use super::format::Since;
use super::{GangGap, Key, Labels, LogId, Name, PodTemplate, Separation, Span, Status, Timestamp};

/// A workload as it was submitted. Two equal values are the same submission.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub key: Key,
    /// Only if the sender supplied one.
    pub uid: Option<Name>,
    /// Only if the sender supplied one.
    pub created: Option<Timestamp>,
    pub labels: Labels,
    pub origin: Origin,
    pub spec: WorkloadSpec,
}

impl Workload {
    /// The LocalQueue that it was submitted to; for a Volcano Queue, one of that name in its namespace.
    pub fn local_queue(&self) -> Key {
        Key::new(self.key.namespace.clone(), self.spec.terms.queue.name().clone())
    }

    /// The supplied UID, or else a UUID that follows from the log's id and the record that created the workload.
    pub fn uid_in(&self, log: LogId, status: &Status) -> Name {
        self.uid.clone().unwrap_or_else(|| {
            let seed = Hasher::default().hash(Sort::Uid, &(log, &self.key, status.submitted, status.created));
            let uuid = uuid::Builder::from_custom_bytes(seed.as_u128().to_le_bytes()).into_uuid();
            Name::new(uuid.hyphenated().encode_lower(&mut uuid::Uuid::encode_buffer()))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    #[default]
    Direct,
    /// Made from a job of some kind, in the same namespace.
    Job(Owner),
    /// Assembled by the engine from Pods, and from their PodGroup if they have one. It waits while there is a gap.
    Pods { gap: Option<Box<GangGap>> },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Such as `Job`, `JobSet` or `VolcanoJob`.
    pub kind: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WorkloadSpec {
    pub terms: Terms,
    pub active: bool,
    pub pod_sets: Vec<PodSet>,
    /// The fewest pods, over all PodSets, that it may start with.
    pub min_total: Option<u32>,
    /// A level that all PodSets together require or prefer.
    pub topology: Option<Compactness>,
}

impl WorkloadSpec {
    /// Whether any of its pods keeps others away by their labels.
    pub(crate) fn selects_pods(&self) -> bool {
        self.pod_sets.iter().flat_map(|pod_set| &pod_set.separation).any(|separation| separation.selects_pods())
    }

    /// The PodSet of this name, which is likely to be at this index.
    pub(crate) fn pod_set(&self, index: usize, name: &Name) -> Option<&PodSet> {
        let is_named = |pod_set: &&PodSet| pod_set.name == *name;
        self.pod_sets.get(index).filter(is_named).or_else(|| self.pod_sets.iter().find(is_named))
    }
}

/// Where a workload queues, how urgently and for how long.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub queue: QueueRef,
    /// Wins over the class.
    pub priority: Option<i32>,
    pub priority_class: Option<PriorityRef>,
    /// Counted over all its admissions.
    pub max_execution: Option<Span>,
    /// How long it expects to run once admitted.
    pub runtime: Option<Span>,
    /// How long each run may last.
    #[serde(with = "Since::<2>")]
    pub time_limit: Option<Span>,
}

impl Terms {
    /// Priority 0, and no times.
    pub fn of(queue: QueueRef) -> Terms {
        Terms { queue, priority: None, priority_class: None, max_execution: None, runtime: None, time_limit: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueRef {
    /// A LocalQueue of the workload's namespace.
    Local(Name),
    /// A Volcano Queue, which is open to every namespace.
    Volcano(Name),
}

impl QueueRef {
    pub fn name(&self) -> &Name {
        let (QueueRef::Local(name) | QueueRef::Volcano(name)) = self;
        name
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PriorityRef {
    WorkloadPriorityClass(Name),
    PriorityClass(Name),
    /// The PriorityClass marked `globalDefault`, if there is one.
    GlobalDefault,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodSet {
    pub name: Name,
    pub count: u32,
    pub min_count: Option<u32>,
    /// Pods that are done and will not be replaced.
    pub reclaimable: u32,
    pub template: Arc<PodTemplate>,
    pub topology: Option<Arc<TopologyRequest>>,
    /// Which of the `reclaimable` pods' ranks are known, ascending and apart. The others count as the highest.
    #[serde(with = "Since::<2>")]
    pub done_ranks: Box<[Range<u32>]>,
    /// `volcano.sh/preemptable: "false"`: its pods are never victims.
    #[serde(with = "Since::<2>")]
    pub protected: bool,
    #[serde(with = "Since::<2>")]
    pub separation: Option<Arc<Separation>>,
}

impl PodSet {
    /// The pods that are not done.
    pub fn wanted(&self) -> u32 {
        self.count.saturating_sub(self.reclaimable)
    }

    /// Pods are left out, or taken away, this many at a time.
    pub(crate) fn step(&self) -> u32 {
        self.topology.as_ref().and_then(|request| request.slices.first()).map_or(1, |slice| slice.size.max(1))
    }

    /// All its pods are needed, and none is done.
    pub fn new(name: impl Into<Name>, count: u32, template: Arc<PodTemplate>) -> PodSet {
        let (name, done_ranks) = (name.into(), Box::default());
        PodSet {
            name,
            count,
            min_count: None,
            reclaimable: 0,
            template,
            topology: None,
            done_ranks,
            protected: false,
            separation: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TopologyRequest {
    pub compactness: Option<Compactness>,
    /// Outermost first.
    pub slices: Vec<Slice>,
    /// PodSets that share this name get one flavor, and one domain if a level is required.
    pub group: Option<Name>,
    pub ranks: RankLabels,
}

impl TopologyRequest {
    /// Rank labels and a group name alone ask for no placement.
    pub fn asks_for_placement(&self) -> bool {
        self.compactness.is_some() || self.slices.iter().any(|slice| slice.level != Level::Anywhere)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Compactness {
    Required(Level),
    Preferred(Level),
    Unconstrained,
}

impl Compactness {
    pub fn level(&self) -> Option<&Level> {
        match self {
            Compactness::Required(level) | Compactness::Preferred(level) => Some(level),
            Compactness::Unconstrained => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Level {
    /// A node label that a Topology lists.
    Label(Name),
    /// The widest HyperNode tier that is at most this.
    Tier(u32),
    TierName(Name),
    /// The narrowest HyperNode tier.
    LowestTier,
    /// No level. Slices of it only make partial admission go in steps of their size.
    Anywhere,
}

/// Every `size` consecutive ranks share one domain of `level`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slice {
    pub level: Level,
    pub size: u32,
}

/// How a pod's labels give its rank.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RankLabels {
    pub index: Option<Name>,
    /// Subtracted from the index.
    pub offset: u32,
    pub sub_group_index: Option<Name>,
    pub sub_group_count: Option<u32>,
}
