//! What the deciding code notes down when it is asked to: typed values with their numbers, and no prose.

use crate::model::{Key, Name, PreemptionCause, Span, Timestamp, TreeRoot, WaitReason};
use crate::placement::{Account, Refusal};
use crate::quota::Share;
use crate::state::{Expected, Mismatch};

#[derive(Clone, Debug)]
pub struct HeadAccount {
    pub workload: Key,
    pub cluster_queue: Name,
    pub tree: TreeRoot,
    pub priority: i32,
    pub queue_time: Timestamp,
    /// Its queue's share with it admitted, under fair sharing.
    pub share: Option<Share>,
    /// The head of its tree that would have gone in its place, and the rule that decided between them.
    pub ahead_of: Option<(Key, OrderRule)>,
    pub trial: Trial,
    pub outcome: HeadOutcome,
}

/// In the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OrderRule {
    /// Victims have stopped for it.
    RoomHeldForIt,
    /// Between Volcano's Queues.
    HigherQueuePriority,
    BorrowsLess,
    WithinQuota,
    LowerShare,
    /// Between LocalQueues of one ClusterQueue.
    LessRecentUsage,
    HigherPriority,
    /// The other runs already, and waits only for pods above its minimum.
    BelowItsMinimum,
    /// Under a policy, by its wait, its size and its expected run time.
    MoreUrgent,
    QueuedEarlier,
    SmallerUid,
    SubmittedEarlier,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HeadOutcome {
    Admitted,
    Waiting(WaitReason),
}

/// One evaluation of a workload.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// Each PodSet with the pods that were tried.
    pub counts: Vec<(Name, u32)>,
    /// Each PodSet and resource for which the queue has no quota.
    pub uncovered: Vec<(Name, Name)>,
    pub flavors: Vec<FlavorTrial>,
    /// 0 if it borrows nothing; otherwise the height of the highest cohort that it borrows from.
    pub borrow_level: u32,
    /// Why its pods do not fit the nodes as they are.
    pub unplaced: Option<Refusal>,
    /// Of the nodes as they are, with the PodSets that its members stand for.
    pub nodes: Option<(Vec<Name>, Account)>,
    pub victims: Vec<(Key, PreemptionCause)>,
    /// The victims that only shrink, each with the pods that it keeps.
    pub shrunk: Vec<(Key, u64)>,
    /// Every other workload that holds what it is short of, if it looked for victims.
    pub spared: Vec<(Key, Spared)>,
    /// The reservations whose room it would take.
    pub reservations: Vec<Encounter>,
    /// Set if it leaves its victims alone for now.
    pub too_costly: Option<TooCostly>,
}

/// A workload that fits only in room that is held for another.
#[derive(Clone, Debug)]
pub struct Encounter {
    pub held_for: Key,
    pub start: Timestamp,
    pub expected: Expected,
    /// How many times over an estimate must fit in the time that is left.
    pub margin: u64,
    /// The longest time limit with which it would end in time, if one would do.
    pub limit_to_pass: Option<Span>,
    /// `None` if it may not have the room.
    pub passing: Option<Passing>,
}

/// Why a workload may take room that is held for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passing {
    /// Its time limit ends it before the other is to start.
    EndsInTime,
    ShouldEndInTime,
    /// It has a reservation of its own that comes first.
    EarlierReservation,
    /// Victims stop, or have stopped, for it.
    Preempts,
    /// It is within its queue's quota, or borrows less than the other would.
    OwnQuota,
    LowerShare,
    LessRecentUsage,
    HigherPriority,
    /// It has waited long, and is far more urgent.
    Overdue,
}

#[derive(Clone, Debug)]
pub struct TooCostly {
    pub victims: Vec<Key>,
    /// What they would lose, as a time for which the preemptor could run instead.
    pub loss: Span,
    /// What its wait so far allows, in the same terms.
    pub allowed: Span,
    /// From then on it preempts whatever that costs.
    pub deadline: Timestamp,
}

#[derive(Clone, Debug)]
pub struct FlavorTrial {
    pub pod_sets: Vec<Name>,
    /// Which of the queue's resource groups the flavor is in.
    pub group: usize,
    pub flavor: Name,
    /// Set if its quota was not looked at.
    pub passed_over: Option<PassedOver>,
    pub resources: Vec<ResourceTrial>,
    pub chosen: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PassedOver {
    Mismatch(Mismatch),
    /// The search resumed after it, or kept to the flavor chosen earlier in the cycle.
    TriedBefore,
}

#[derive(Clone, Debug)]
pub struct ResourceTrial {
    pub resource: Name,
    /// With what earlier PodSets take of the same flavor.
    pub needs: i128,
    pub free: i128,
    pub nominal: i128,
    pub used: i128,
    /// The most that the queue could have with its cohort idle.
    pub ceiling: i128,
    pub grade: Grade,
    /// The cohort that it would borrow from.
    pub borrows_from: Option<Name>,
}

/// How a request stands with a flavor's quota, worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// It is short, and may not preempt for so much.
    NoFit,
    /// It may preempt, but that would not free enough.
    NoVictims,
    /// It fits if workloads of its own queue go.
    Preempt,
    /// It fits if borrowers go.
    Reclaim,
    Fit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Spared {
    /// The preemptor's queue never preempts there.
    PolicyIsNever,
    PriorityNotLower,
    /// Its queue does not borrow what is short, or stopped borrowing once other victims were gone.
    NotBorrowing,
    QueueInactive,
    /// The preemptor would itself have to borrow.
    PreemptorWouldBorrow,
    /// Taking it would not make the shares fairer.
    ShareTooLow,
    /// The victims ahead of it in the order free enough.
    NotNeeded,
    /// It could go, but all the candidates together do not free enough.
    WouldNotSuffice,
    /// An earlier head of the cycle has it as a victim.
    AlreadyTaken,
    /// The preemptor's PriorityClass has `preemptionPolicy: Never`.
    ClassNeverPreempts,
    /// Its Queue has `reclaimable: false`.
    QueueNotReclaimable,
    /// It is marked `volcano.sh/preemptable: "false"`.
    NotPreemptable,
    /// It would be evicted whole only for the preemptor's minimum, and not for pods above that.
    OnlyForAMinimum,
    /// It has run for less than the policy's `min_run_time`.
    TooYoung,
}
