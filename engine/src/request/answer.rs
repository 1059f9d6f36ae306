//! What a request did to each object, or why it was refused.

use crate::model::{Key, Kind, Name};
use crate::state::Phase;

/// The flavors that one resource group may have.
pub(super) const FLAVOR_LIMIT: usize = 64;
/// The pods that one PodSet may have.
pub(super) const POD_LIMIT: u32 = 1_000_000;

/// What a request does to one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applied {
    pub kind: Kind,
    pub key: Key,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Created,
    Configured,
    Deleted,
    Unchanged,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {key}: {problem}")]
pub struct Refused {
    /// Which of the request's changes is at fault.
    pub index: usize,
    pub kind: Kind,
    pub key: Key,
    pub problem: Problem,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Problem {
    #[error("it does not exist")]
    NotFound,
    #[error("it has finished, and its name stays taken")]
    AlreadyFinished,
    #[error("its name is taken by {0}")]
    NameTaken(Name),
    #[error("its UID is {0}")]
    OtherUid(Name),
    #[error("it is on attempt {0}")]
    OtherAttempt(u32),
    #[error("{0} cannot change while it holds quota")]
    FrozenWhileRunning(Name),
    #[error("it is {is:?}, not {needs:?}")]
    WrongPhase { is: Phase, needs: Phase },
    #[error("a runner has claimed it")]
    Claimed,
    #[error("that claim has ended")]
    NoSuchClaim,
    #[error("it has no pod on {0}")]
    NotOnNode(Name),
    #[error("it needs {needs} devices, and only {free} of those offered are free of other claims")]
    TooFewDevices { free: usize, needs: usize },
    #[error("it has been deleted, and its runner has yet to stop")]
    BeingDeleted,
    #[error("it is a gang of Pods, which come and go singly")]
    GangOfPods,
    #[error("it may run only {0} pods")]
    TooManyPods(u64),
    #[error("it waits on no admission check named {0}")]
    UnknownCheck(Name),
    #[error("Queue {0} is closed")]
    QueueClosed(Name),
    #[error("Queue {0} has children, and only a leaf takes workloads")]
    QueueNotLeaf(Name),
    #[error("it would be its own ancestor: {}", .0.join(" > "))]
    Loop(Vec<Name>),
    #[error("its tree would be more than {0} levels deep")]
    TooDeep(usize),
    #[error("{child} already has the parent {parent}")]
    SecondParent { child: Name, parent: Name },
    #[error("SchedulingPolicy {0} already governs the same queues")]
    SecondPolicy(Name),
    #[error(
        "a resource group has more than {FLAVOR_LIMIT} flavors, or a flavor lacks a quota for one of its resources"
    )]
    MalformedGroup,
    #[error("its {0} {1} does not exist")]
    MissingRuntime(Kind, Name),
    #[error("its runtime has no replicated job named {0} to patch")]
    UnknownReplicatedJob(Name),
    #[error("{pod_set} would have {pods} pods; the limit is {POD_LIMIT}")]
    PodSetTooLarge { pod_set: Name, pods: u64 },
    #[error("the {pods} pods of {pod_set} do not divide into slices of {size}")]
    IncompleteSlice { pod_set: Name, pods: u32, size: u32 },
    #[error("there would be {has} {what}; the limit is {limit}")]
    PastLimit { what: &'static str, has: usize, limit: usize },
    #[error(transparent)]
    Forbidden(#[from] Forbidden),
}

/// What only an admin may write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Forbidden {
    #[error("its priority {asked} is above {most}, the highest that a submitter may state")]
    Priority { asked: i32, most: i32 },
    #[error("only an admin may use the PriorityClass {0}")]
    SystemClass(Name),
    #[error("its overhead of {0} is below that of its RuntimeClass")]
    Overhead(Name),
    #[error("its pods ask for less {0} than their containers do")]
    PodResources(Name),
    #[error("only an admin may say that a Pod has succeeded while its gang goes on")]
    SucceededPod,
    #[error("only an admin may write the workload that a gang's Pods make")]
    AssembledWorkload,
    #[error("its pods cannot be replaced while others of them are still stopping")]
    RolloutWhileStopping,
    #[error("no admin has applied the Volcano Queue default, so no quota would bind it")]
    ImplicitQueue,
    #[error("only an admin may give pods an anti-affinity that reaches other namespaces")]
    AntiAffinityAcrossNamespaces,
    #[error("it is bound to a node, and only an admin may change what runs outside usher")]
    OutsidePod,
    #[error("only a runner or an admin may claim a job, or use a claim that one of them made")]
    RunnersClaim,
}
