//! The codes that answers carry for programs. In JSON each is the name of its variant, which therefore never changes.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Declares an enum of codes, ordered as listed. The default exists only so that a view can have one.
macro_rules! codes {
    ($(#[doc = $doc:literal])* $name:ident { $($code:ident,)* }) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum $name {
            $($code,)*
            /// A code of another scheduler, or of a newer server.
            Other(Box<str>),
        }

        impl $name {
            pub const ALL: &[$name] = &[$($name::$code,)*];

            pub fn as_str(&self) -> &str {
                match self {
                    $($name::$code => stringify!($code),)*
                    $name::Other(code) => code,
                }
            }
        }

        impl From<String> for $name {
            fn from(code: String) -> $name {
                match code.as_str() {
                    $(stringify!($code) => $name::$code,)*
                    _ => $name::Other(code.into()),
                }
            }
        }

        impl From<$name> for String {
            fn from(code: $name) -> String {
                code.as_str().to_owned()
            }
        }

        impl Default for $name {
            fn default() -> $name {
                $name::Other(Box::default())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}

codes! {
    /// The action of a record, the effect of a cycle, or what a history calls one of them.
    EventKind {
        Genesis, Create, Update, Delete, Adopt, Finish, Stopped, Ready, Unready, Activate, Deactivate, Check, Tick,
        Settings, Rules, Cycle, Admit, ScaleUp, Place, ReplaceNodes, Evict, Release, Requeue, Wait, Park, Scan,
        Sample, Preempt, Fail, Shrink, Shrunk, Retry, Pods, Recharge, Reserve, Unreserve, Claim, Lapse, Exit,
    }
}

codes! {
    /// What holds quota.
    QueueKind {
        ClusterQueue, Cohort,
    }
}

codes! {
    /// How an object differs between two positions.
    ObjectChangeKind {
        Added, Removed, Changed,
    }
}

codes! {
    /// How an admission differs between two positions.
    AdmissionChangeKind {
        Gained, Lost, Moved,
    }
}

codes! {
    /// How a workload fares otherwise in a what-if. The gravest comes first.
    Difference {
        Evicted, Spared, NeverStarts, Starts, Later, Earlier, Smaller, Larger, Added, Removed, Moved, Same,
    }
}

codes! {
    /// What went wrong in an episode of a post-mortem.
    EpisodeKind {
        Evictions, LostCapacity, Starvation, Waiting, IdleCapacity,
    }
}

codes! {
    /// What a post-mortem suspects.
    CauseKind {
        Edit, NodeLoss, Rules, Submissions, Policy, Limit, Capacity,
    }
}

codes! {
    /// What a request would do to a workload. The gravest comes first.
    PreviewOutcome {
        Evicted, Shrunk, NeverFits, Admitted, Waiting, Spared,
    }
}

codes! {
    /// How usher would decide otherwise than the scheduler that it observes.
    DisagreementKind {
        WouldAdmit, WouldGrow, WouldEvict, WouldMove, WouldNotAdmit, OtherFlavor, OtherSize, Tighter, Looser,
    }
}

codes! {
    /// Why a workload waits, was admitted or was evicted, or why a part of an explanation came out as it did.
    ReasonCode {
        AdmissionCheck, AdmissionChecks, Admitted, Adopted, AlreadyTaken, BackingOff, BelowItsMinimum, BorrowingLimit,
        Borrows, BorrowsLess, Changed, CheckRejected, ClassNeverPreempts, ClusterChanged, ClusterQueueInactive,
        ClusterQueueStopped, Cordoned, Deactivated, Deleted, Diverged, EarlierReservation, EndsInTime, Evicted,
        ExceedsMaximumQuota, ExceedsNodes, ExclusiveTopology, ExpiringTaint, FewerDomains, Finished, Fits, FlavorLabels,
        FlavorRuledOut, FlavorsDisagree, Forgone, Grown, HigherPriority, HigherQueuePriority, HostPort, InClusterQueue,
        InCohortFairSharing, InCohortReclaimWhileBorrowing, InCohortReclamation, Inactive, IndexOutOfRange,
        InsufficientQuota, InvalidIndex, InvalidRequests, LessRecentUsage, LocalQueueStopped, LostToEarlierHead,
        LowerShare, MaximumExecutionTimeExceeded, MayNotPreempt, MissingClusterQueue, MissingIndex, MissingLevel,
        MissingPodGroup, MissingPriorityClass, MissingQueue, MissingRuntimeClass, MoreUrgent, NamespaceNotSelected,
        NoLevel, NoMatchingFlavor, NoNodes, NoPlacement, NoReservation, NoTopology, NoVictims, NodeAffinity,
        NodeFailures, NodeSelector, NodesFailed, NodesOutOfUse, NoneFound, NoneNeeded, NotAsked, NotBorrowing,
        NotEnoughPodsOfTask, NotEnoughTasks, NotNeeded, NotPreemptable, NotReady, Observing, OnlyFit, OnlyForAMinimum,
        OnlyWithTopology, OthersSetAside, OutsidePods, Overdue, OwnQuota, PlacementBudgetSpent, PodAntiAffinity,
        PodsDiffer, PodsDisagree, PodsDone, PodsGrown, PodsNotReady, PodsReadyTimeout, PolicyIsNever, PolicyWouldHelp, Preempted,
        PreemptionLoop, PreemptorWouldBorrow, Preempts, PriorityNotLower, Pruned, QueueDeleted, QueueInactive,
        QueueNotReclaimable, Queued, QueuedEarlier, RanksMoved, Reconstruction, Released, RepeatedIndex, Replaced,
        Requested, RequeuingLimitExceeded, Reservation, Reserved, ResourceNotCovered, Resting, RoomHeldForIt, RunnerLost, Running,
        RunsElsewhere, Selector, ShareTooLow, ShouldEndInTime, Shrinking, Shrunk, Skipped, SmallerUid, Spread, Stopping,
        StrictFIFO, Submitted, SubmittedEarlier, Taint, Tie, TightestFit, TimeLimitExceeded, Together, TooLarge,
        TooManyPodSets, TooYoung, TriedBefore, UnevenSubGroups, Unplaceable, UntoleratedTaint, WaitingForCheaperVictims,
        WaitingForPodsReady, WaitingForVictims, WithinQuota, WouldNotSuffice,
    }
}

impl EventKind {
    /// Whatever its case. `field` is what the error calls it, and `lacking` are those that the list in question never has.
    pub(crate) fn named(field: &'static str, name: &str, lacking: &[EventKind]) -> crate::Result<EventKind> {
        let known = || EventKind::ALL.iter().filter(|kind| !lacking.contains(kind));
        known().find(|kind| kind.as_str().eq_ignore_ascii_case(name.trim())).cloned().ok_or_else(|| {
            let hint = match usher_manifests::near_miss(name, known().map(EventKind::as_str)) {
                Some(near) => format!("did you mean {near}?"),
                None => format!("give one of {}", known().map(EventKind::as_str).collect::<Vec<_>>().join(", ")),
            };
            crate::Error::invalid(field, format!("there is no {field} {name:?}"), hint)
        })
    }
}

impl QueueKind {
    pub(crate) fn of(is_cohort: bool) -> QueueKind {
        if is_cohort { QueueKind::Cohort } else { QueueKind::ClusterQueue }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_code_is_its_name_in_json_even_if_this_build_does_not_know_it() {
        for (code, name) in [(ReasonCode::StrictFIFO, "StrictFIFO"), (ReasonCode::Other("Newer".into()), "Newer")] {
            assert_eq!(json!(code), name);
            assert_eq!(from_value::<ReasonCode>(json!(name)).unwrap(), code);
        }
    }
}
