//! The state as plain data: what a snapshot holds and what the digest sums.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::{Since, UnitSince, VariantSince};
use super::{
    ActualPod, Admission, AfterEviction, CheckState, ClusterQueue, Deactivation, Eviction, Exit, Fingerprints, Key,
    Lease, LogId, Name, NameMap, Object, Outcome, RecentRuns, Reported, Reserving, Resize, ScanPosition, Seq, Settings,
    Span, Timestamp, WaitReason, Workload,
};

/// A place in a log: just after record `seq`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub seq: Seq,
    /// The number of cycles so far.
    pub cycle: u64,
    pub time: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fact {
    /// Comes first.
    Header {
        log: LogId,
        rules: u32,
        settings: Settings,
        position: Position,
    },
    Object(Arc<Object>),
    Workload(Arc<Workload>, Status),
    /// The verdict on the class that this workload belongs to.
    Class(Key, Verdict),
    /// A ClusterQueue's sticky workload.
    Sticky(Name, Key),
    Tree(TreeRoot, TreeStatus),
    /// The recent usage of a LocalQueue.
    Usage(Key, DecayedUsage),
    /// The last spec of a deleted ClusterQueue, which counts in its cohort while anything runs in it.
    Terminating(Name, Arc<ClusterQueue>),
    /// There were Nodes and are none, so Volcano's Queues have nothing to give.
    #[serde(with = "UnitSince::<2>")]
    NodesAreGone,
    /// The files that a server last started with.
    #[serde(with = "VariantSince::<2>")]
    StartupFiles(Fingerprints),
    #[serde(with = "VariantSince::<2>")]
    Runs(RecentRuns),
}

/// Everything that has happened to a workload and still matters.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The record that created it.
    pub submitted: Seq,
    pub created: Timestamp,
    pub queue_time: Timestamp,
    /// As last resolved, so that it outlives its class.
    pub priority: i32,
    /// How often it has been given quota.
    pub attempt: u32,
    pub evictions: u32,
    /// Evictions for pods that were not ready in time.
    pub requeues: u32,
    /// Time spent admitted, in earlier attempts.
    pub ran_for: Span,
    pub inactive: Option<Box<Deactivation>>,
    pub not_before: Option<Timestamp>,
    pub checks: NameMap<CheckState>,
    pub reservation: Option<Box<Reservation>>,
    pub last_eviction: Option<Box<Eviction>>,
    pub scan: Option<Box<Scan>>,
    /// Preemptions that it has started with no outside change to its tree between them.
    pub preemptions: u32,
    /// The cycle record that started the last of them.
    pub preempted_at: Seq,
    /// A victim has stopped for it, so it goes first until it is admitted or gives up.
    pub claim: bool,
    #[serde(with = "Since::<2>")]
    pub rest: Option<Box<Rest>>,
    /// Other pods have kept it off nodes by its labels, so it is not parked with workloads that ask for the same.
    #[serde(with = "Since::<2>")]
    pub shunned: bool,
    /// By PodSet, where its pods were reported to need more than their template says.
    #[serde(with = "Since::<2>")]
    pub actual: Option<Box<NameMap<ActualPod>>>,
    #[serde(with = "Since::<2>")]
    pub reserving: Option<Box<Reserving>>,
    /// It is parked for a cause that time alone removes, and is tried again then.
    #[serde(with = "Since::<2>")]
    pub retry_at: Option<Box<Timestamp>>,
    #[serde(with = "Since::<2>")]
    pub lease: Option<Box<Lease>>,
}

impl Status {
    pub fn actual_pod(&self, pod_set: &str) -> Option<&ActualPod> {
        self.actual.as_ref()?.get(pod_set)
    }

    /// Its last eviction, or else its submission.
    pub fn waits_since(&self) -> Timestamp {
        self.last_eviction.as_ref().map_or(self.created, |eviction| eviction.at)
    }

    /// Since when room is held for it, if any is.
    pub fn reserved_since(&self) -> Option<Timestamp> {
        if let Reserving::Since(since) = **self.reserving.as_ref()? { Some(since) } else { None }
    }

    /// Until when it is not considered for a reservation.
    pub fn put_off_until(&self) -> Option<Timestamp> {
        if let Reserving::NotBefore(time) = **self.reserving.as_ref()? { Some(time) } else { None }
    }

    pub fn reported(&self) -> Option<&Reported> {
        self.reservation.as_ref()?.reported.as_deref()
    }

    pub fn eviction(&self) -> Option<&Eviction> {
        self.reservation.as_ref()?.eviction.as_ref()
    }

    /// It has been told to stop for good, and ends as Failed however it then exits.
    pub fn is_failing(&self) -> bool {
        self.eviction().is_some_and(|eviction| eviction.then == AfterEviction::Fail)
    }
}

/// Quota that a workload holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub admission: Arc<Admission>,
    /// `None` if it was adopted.
    pub cycle: Option<u64>,
    pub at: Timestamp,
    pub admitted_at: Option<Timestamp>,
    /// How long a check that asked for a retry wants it to wait.
    pub retry_after: Option<Span>,
    pub readiness: Readiness,
    /// Nodes that failed under its pods, each with the time from which the pods must move.
    pub failed_nodes: NameMap<Timestamp>,
    pub eviction: Option<Eviction>,
    #[serde(with = "Since::<2>")]
    pub resize: Option<Box<Resize>>,
    #[serde(with = "Since::<2>")]
    pub reported: Option<Box<Reported>>,
}

impl Reservation {
    pub(crate) fn edit_reported(&mut self, edit: impl FnOnce(&mut Reported)) {
        if let Some(reported) = &mut self.reported {
            edit(reported);
        }
        self.reported.take_if(|reported| **reported == Reported::default());
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Readiness {
    #[default]
    Starting,
    Ready,
    LostAt(Timestamp),
}

/// After a costly search has failed, a workload is admitted only into room that is plainly there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rest {
    /// The cycle record of that search. If its tree has woken since, it is owed another once the rest is over.
    pub since: Seq,
    pub until: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scan {
    pub positions: Vec<ScanPosition>,
    pub cycle: u64,
    /// That cycle's record.
    pub at: Seq,
    /// Its queue has admitted, evicted or released since.
    pub outdated: bool,
}

/// What a cycle last decided of a class of equivalent workloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub reason: WaitReason,
    pub cycle: u64,
    /// The class is parked until its tree is woken by a later record than this.
    pub parked_at: Option<Seq>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum TreeRoot {
    Cohort(Name),
    ClusterQueue(Name),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TreeStatus {
    /// The last record that could help a parked class.
    pub woken_at: Seq,
    /// The last outside change, as opposed to a decision or a runner's answer to one.
    pub disturbed_at: Seq,
    /// A hash of the scan positions after each cycle of the present run that has moved nothing else.
    pub idle_scans: Vec<u64>,
    pub asleep: bool,
    /// Since it last woke, a head has been refused for what may be a want of nodes.
    #[serde(with = "Since::<2>")]
    pub waits_for_nodes: bool,
}

/// Amounts here have 32 fractional bits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DecayedUsage {
    pub consumed: NameMap<u128>,
    pub sampled_at: Timestamp,
}

/// A workload that has ended and left the engine's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finished {
    pub workload: Arc<Workload>,
    /// As it was at the end, so with its last reservation.
    pub status: Status,
    pub outcome: Outcome,
    pub seq: Seq,
    pub time: Timestamp,
    #[serde(with = "Since::<2>")]
    pub exit: Option<Box<Exit>>,
}
