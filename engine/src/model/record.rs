//! The entries of the log.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::{Since, UnitSince, VariantSince};
use super::{
    Admission, CheckState, Eviction, Exit, Key, Kind, Lease, Name, NameMap, Object, Outcome, PodSetReport, Reserve,
    Span, Timestamp, Unreserve, Workload,
};

/// A record's number. The genesis record is 1.
pub type Seq = u64;
pub type Digest = [u8; 32];
pub type LogId = [u8; 16];
/// A hash of what some files say of each of their objects, in rising order.
pub type Fingerprints = Arc<[u64]>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub seq: Seq,
    /// Never before the time of the record ahead of it.
    pub time: Timestamp,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    Genesis { log: LogId, rules: u32 },
    Input { input: Input, envelope: Envelope },
    Cycle(Cycle),
}

/// Ties an input to the request that brought it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    /// Empty if nobody signed in.
    pub sender: Name,
    /// How many more records the request has. No cycle comes between them.
    pub remaining: u32,
    /// Whether the object or workload did not exist before.
    pub creates: bool,
    /// On the request's first record.
    pub idempotency: Option<Box<Idempotency>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Idempotency {
    /// A hash of the sender and the key.
    pub key: [u8; 16],
    /// A hash of the request, which tells a retry from another use of the key.
    pub request: [u8; 16],
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Input {
    Apply(Arc<Object>),
    Submit(Arc<Workload>),
    /// Takes over what another scheduler did with a workload.
    Adopt {
        workload: Key,
        observed: Box<Observed>,
    },
    Delete {
        kind: Kind,
        key: Key,
    },
    Signal {
        workload: Key,
        signal: Signal,
    },
    /// Only moves the time.
    Tick,
    Settings(Settings),
    /// Later records are under this rules revision.
    Rules(u32),
    /// A server has started with files that differ from the last ones.
    #[serde(with = "VariantSince::<2>")]
    StartupFiles(Fingerprints),
}

/// What a runner, a check controller or an operator says of a workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Signal {
    Finish(Outcome),
    Stopped,
    Ready(bool),
    Activate,
    Deactivate,
    Check {
        check: Name,
        state: CheckState,
        retry_after: Option<Span>,
    },
    /// The pods that it was told to stop have stopped. It is known to run at least this many.
    #[serde(with = "VariantSince::<2>")]
    Shrunk(u64),
    /// How its real pods differ from what was admitted.
    #[serde(with = "VariantSince::<2>")]
    Pods(Vec<PodSetReport>),
    #[serde(with = "VariantSince::<2>")]
    Claim(Box<Lease>),
    /// Its runner has fallen silent.
    #[serde(with = "UnitSince::<2>")]
    Lapsed,
    /// How its process ended. A `Finish` or a `Stopped` follows in the same request.
    #[serde(with = "VariantSince::<2>")]
    Exited(Box<Exit>),
}

/// A workload's status, as another scheduler left it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// Its runs name no node yet, and `per_pod` and `forgone` are unset; the engine fills them in.
    pub admission: Option<Admission>,
    pub reserved_at: Option<Timestamp>,
    pub admitted: bool,
    pub admitted_at: Option<Timestamp>,
    pub checks: NameMap<CheckState>,
    pub ready: bool,
    /// Under way if there is an admission, and otherwise the last one.
    pub eviction: Option<Eviction>,
    pub requeues: u32,
    pub not_before: Option<Timestamp>,
    pub ran_for: Span,
    pub finished: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// No cycles run, and another scheduler's decisions arrive as inputs.
    pub observe: bool,
    /// An evicted workload keeps its quota past its grace period, until it is reported stopped.
    pub wait_for_stop: bool,
    /// The longest grace period that is honoured; ten minutes if unset.
    #[serde(with = "Since::<2>")]
    pub max_grace: Option<Span>,
    /// A runner reports on the pods of each job and gang, so the engine need not guess at them.
    #[serde(with = "Since::<2>")]
    pub track_pods: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cycle {
    /// Counts from 1.
    pub number: u64,
    /// In the order in which they were decided.
    pub effects: Vec<Effect>,
    /// Of the state after the cycle.
    pub digest: Digest,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Reserves quota. The workload is admitted once `checks` are all ready.
    Admit {
        workload: Key,
        admission: Arc<Admission>,
        checks: Vec<Name>,
    },
    /// Replaces the admission of a workload that keeps running.
    Amend {
        workload: Key,
        admission: Arc<Admission>,
        why: Amendment,
    },
    Evict {
        workload: Key,
        eviction: Box<Eviction>,
    },
    /// Takes back the quota of an evicted workload, or of a running one's pods that are not to run.
    Release {
        workload: Key,
    },
    /// Ends a back-off.
    Requeue {
        workload: Key,
    },
    /// Leaves a head waiting. The reason is also that of every equivalent workload in its queue.
    Wait {
        workload: Key,
        reason: WaitReason,
        wait_mode: WaitMode,
    },
    /// Sets where a head's next flavor search starts.
    Scan {
        workload: Key,
        positions: Vec<ScanPosition>,
    },
    /// Folds each LocalQueue's present usage into its decaying average.
    Sample,
    /// Tells some pods of a workload to stop. They hold their room until they have.
    #[serde(with = "VariantSince::<2>")]
    Shrink(Box<Shrink>),
    /// Has a workload tried again, since its rest is over or the time that it waited for has come.
    #[serde(with = "VariantSince::<2>")]
    Retry(Key),
    /// Holds room for a waiting workload from now on.
    #[serde(with = "VariantSince::<2>")]
    Reserve(Box<Reserve>),
    #[serde(with = "VariantSince::<2>")]
    Unreserve(Box<Unreserve>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shrink {
    pub workload: Key,
    /// The pods that stay, for each PodSet that loses some.
    pub running: NameMap<u32>,
    pub eviction: Eviction,
}

impl Effect {
    pub fn workload(&self) -> Option<&Key> {
        match self {
            Effect::Admit { workload, .. }
            | Effect::Amend { workload, .. }
            | Effect::Evict { workload, .. }
            | Effect::Release { workload }
            | Effect::Requeue { workload }
            | Effect::Wait { workload, .. }
            | Effect::Scan { workload, .. }
            | Effect::Retry(workload) => Some(workload),
            Effect::Shrink(shrink) => Some(&shrink.workload),
            Effect::Reserve(reserve) => Some(&reserve.workload),
            Effect::Unreserve(unreserve) => Some(&unreserve.workload),
            Effect::Sample => None,
        }
    }

    /// Why all of its workload's pods, or some, are told to stop.
    pub fn eviction(&self) -> Option<&Eviction> {
        match self {
            Effect::Evict { eviction, .. } => Some(eviction),
            Effect::Shrink(shrink) => Some(&shrink.eviction),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Amendment {
    ScaledUp,
    PlacedAfterChecks,
    NodesReplaced,
    /// The added pods hold room, and start once the admission checks are ready again.
    #[serde(with = "UnitSince::<2>")]
    ScaledUpOnceChecked,
    /// The same pods are charged as large as they have turned out to be.
    #[serde(with = "UnitSince::<2>")]
    Recharged,
}

/// What becomes of a head that was not admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitMode {
    /// It competes again in the next cycle.
    Competing,
    /// It stays its queue's head until it is admitted.
    Sticky,
    /// It and its equivalents wait for a change that could help.
    Parked,
    /// Its search was costly, and is not repeated for so long. It is parked, unless its queue is strict.
    #[serde(with = "VariantSince::<2>")]
    Resting(Span),
    /// Other pods keep it off nodes by its labels, which its equivalents need not have. It leaves them, and competes again.
    #[serde(with = "UnitSince::<2>")]
    Shunned,
    /// As `Parked`, but at most until this time.
    #[serde(with = "VariantSince::<2>")]
    ParkedUntil(Timestamp),
}

/// The code that a cycle logs for a waiting head. Evaluating it again gives the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum WaitReason {
    NamespaceNotSelected,
    InvalidRequests,
    TooLarge,
    ResourceNotCovered,
    NoMatchingFlavor,
    /// More than the queue could have even with its cohort idle.
    ExceedsMaximumQuota,
    InsufficientQuota,
    /// Proved not to fit the nodes.
    NoPlacement,
    /// The placement search spent its steps, so a placement may exist.
    PlacementBudgetSpent,
    /// A head that came earlier in the cycle took or reserved the room.
    LostToEarlierHead,
    WaitingForVictims,
    PreemptionLoop,
    /// `waitForPodsReady.blockAdmission` holds it until every admitted workload is ready.
    WaitingForPodsReady,
    /// The room that it fits in is held for another workload, and it is not expected to end in time.
    #[serde(with = "UnitSince::<2>")]
    Reserved,
    /// It has victims, but they would lose more work than its wait so far is worth.
    #[serde(with = "UnitSince::<2>")]
    WaitingForCheaperVictims,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanPosition {
    pub pod_set: u16,
    pub group: u16,
    /// An index into the group's flavors.
    pub flavor: u16,
}

impl WaitMode {
    /// Whether it is left alone until something changes. A strict queue keeps a resting head in front of it.
    pub fn parks(self) -> bool {
        matches!(self, WaitMode::Parked | WaitMode::Resting(_) | WaitMode::ParkedUntil(_))
    }
}

impl WaitReason {
    /// Whether a preemptor that waits for this reason keeps the room that its victims freed.
    pub(crate) fn keeps_claim(self) -> bool {
        matches!(self, WaitReason::WaitingForVictims | WaitReason::LostToEarlierHead | WaitReason::WaitingForPodsReady)
    }
}
