//! A runner's claim on a workload, and what it says when the work ends.

use serde::{Deserialize, Serialize};

use super::{AfterEviction, Deactivation, EvictionReason, Name, Readiness, Span, Status, Timestamp};

/// While a workload has one, its room comes back only when the runner says so, or falls silent. Renewals are no
/// records, so it is the server that notices the silence.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// The runner's reports must name it.
    pub id: Name,
    /// How long the runner may be silent.
    pub term: Span,
    /// Where it runs the workload, if that is one node.
    pub node: Option<Name>,
    /// The runner submitted the workload, and no other can run it. The lease outlasts evictions, and its lapse ends
    /// the workload.
    pub attached: bool,
    /// A submitter cannot be trusted to stop, or it could keep a preemptor waiting for ever.
    pub trusted: bool,
    /// What `devices` are counted as.
    pub resource: Name,
    /// In a request, those that the node has. In the log, those of them that it was given.
    pub devices: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub message: Option<Name>,
}

/// Who sends a signal over the API. A simulated runner has none, and is always believed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Reporter {
    /// The id of its lease.
    pub claim: Option<Name>,
    pub node: Option<Name>,
    pub trusted: bool,
    /// A finish is only a stop if the workload was told to stop.
    pub requeues: bool,
    pub exit: Option<Exit>,
}

impl Status {
    /// It was deleted while a runner had claimed its room, and goes once that has stopped.
    pub fn is_deleted(&self) -> bool {
        self.inactive.as_deref() == Some(&Deactivation::Deleted)
    }

    /// A runner has claimed the room that it holds.
    pub fn has_claimed_room(&self) -> bool {
        self.lease.is_some() && self.reservation.is_some()
    }

    /// It backs off, or it would take its room back from those that have a runner.
    pub(crate) fn after_losing_its_runner(&self, now: Timestamp) -> AfterEviction {
        AfterEviction::BackOff(now + Span::seconds(10 << self.evictions.min(8)))
    }

    /// Its last runner fell silent, and none has taken up this admission.
    pub fn lacks_a_runner(&self) -> bool {
        self.lease.is_none()
            && self.last_eviction.as_ref().is_some_and(|last| last.reason == EvictionReason::RunnerLost)
            && self.reservation.as_ref().is_some_and(|held| held.readiness == Readiness::Starting)
    }
}
