//! A code and a sentence for each of the engine's typed reasons. No match has a catch-all arm, so none can be missed.

use usher_engine::explain::{Inactivity, NotQueued};
use usher_engine::model::{
    ActualPod, Deactivation, EvictionReason, Exit, Finished, GangGap, Key, Lease, PodSetReport, PreemptionCause,
    PriorityRef, QueueRef, StopPolicy, WaitReason,
};
use usher_engine::rules::PREEMPTION_LOOP_LIMIT;
use usher_manifests::format_time;

use crate::Scope;
use crate::codes::ReasonCode;

/// The code is part of the API and never changes. The sentence may.
pub(crate) type Words = (ReasonCode, String);

pub(crate) fn wait_reason(reason: WaitReason) -> Words {
    let (code, sentence) = match reason {
        WaitReason::NamespaceNotSelected => {
            (ReasonCode::NamespaceNotSelected, "its ClusterQueue's namespaceSelector does not match its namespace")
        }
        WaitReason::InvalidRequests => {
            (ReasonCode::InvalidRequests, "a request is above its limit or outside a LimitRange")
        }
        WaitReason::TooLarge => (ReasonCode::TooLarge, "its total request is too large to count"),
        WaitReason::ResourceNotCovered => {
            (ReasonCode::ResourceNotCovered, "its queue has no quota for a resource that it requests")
        }
        WaitReason::NoMatchingFlavor => {
            (ReasonCode::NoMatchingFlavor, "no flavor matches its selectors, tolerations or topology request")
        }
        WaitReason::ExceedsMaximumQuota => {
            (ReasonCode::ExceedsMaximumQuota, "it asks for more than its queue could ever have")
        }
        WaitReason::InsufficientQuota => (ReasonCode::InsufficientQuota, "there is not enough unused quota"),
        WaitReason::NoPlacement => (ReasonCode::NoPlacement, "its pods do not fit the nodes"),
        WaitReason::PlacementBudgetSpent => {
            (ReasonCode::PlacementBudgetSpent, "the search for a placement ran out of steps, though one may exist")
        }
        WaitReason::LostToEarlierHead => {
            (ReasonCode::LostToEarlierHead, "a workload ahead of it in the cycle took or reserved the room")
        }
        WaitReason::WaitingForVictims => (ReasonCode::WaitingForVictims, "it waits for preempted workloads to stop"),
        WaitReason::WaitingForPodsReady => {
            (ReasonCode::WaitingForPodsReady, "admissions are blocked until every admitted workload is ready")
        }
        WaitReason::Reserved => (ReasonCode::Reserved, "the room that it fits in is held for another workload"),
        WaitReason::WaitingForCheaperVictims => {
            (ReasonCode::WaitingForCheaperVictims, "it waits for victims that would lose less work")
        }
        WaitReason::PreemptionLoop => {
            return (
                ReasonCode::PreemptionLoop,
                format!("it has preempted {PREEMPTION_LOOP_LIMIT} times in a loop, and waits for an outside change"),
            );
        }
    };
    (code, sentence.to_owned())
}

pub(crate) fn not_queued(why: &NotQueued) -> Words {
    match why {
        NotQueued::MissingQueue(QueueRef::Local(name)) if name.is_empty() => {
            (ReasonCode::MissingQueue, "it names no queue".to_owned())
        }
        NotQueued::MissingQueue(QueueRef::Local(name)) => {
            (ReasonCode::MissingQueue, format!("its namespace has no LocalQueue {name}"))
        }
        NotQueued::MissingQueue(QueueRef::Volcano(name)) => {
            (ReasonCode::MissingQueue, format!("there is no leaf Volcano Queue {name}"))
        }
        NotQueued::LocalQueueStopped(name) => (ReasonCode::LocalQueueStopped, format!("LocalQueue {name} is stopped")),
        NotQueued::MissingClusterQueue(name) => {
            (ReasonCode::MissingClusterQueue, format!("there is no ClusterQueue {name}"))
        }
        NotQueued::MissingPriorityClass(class) => {
            let named = match class {
                PriorityRef::WorkloadPriorityClass(name) => format!("WorkloadPriorityClass {name}"),
                PriorityRef::PriorityClass(name) => format!("PriorityClass {name}"),
                PriorityRef::GlobalDefault => "default PriorityClass".to_owned(),
            };
            (ReasonCode::MissingPriorityClass, format!("there is no {named}"))
        }
        NotQueued::MissingRuntimeClass(name) => {
            (ReasonCode::MissingRuntimeClass, format!("there is no RuntimeClass {name}"))
        }
        NotQueued::IncompleteGang(gap) => gang_gap(gap),
        NotQueued::BackingOff(until) => (ReasonCode::BackingOff, format!("it backs off until {}", format_time(*until))),
    }
}

/// The two codes for too few Pods are Volcano's.
fn gang_gap(gap: &GangGap) -> Words {
    match gap {
        GangGap::MissingPodGroup => {
            (ReasonCode::MissingPodGroup, "its Pods name a PodGroup that does not exist".to_owned())
        }
        GangGap::NotEnoughPodsOfRole { role, has, needs } => {
            (ReasonCode::NotEnoughPodsOfTask, format!("role {role} has {has} of the {needs} Pods that it needs"))
        }
        GangGap::NotEnoughSubGroups { policy, has, needs } => (
            ReasonCode::NotEnoughPodsOfTask,
            format!("policy {policy} has {has} of the {needs} full subgroups that it needs"),
        ),
        GangGap::NotEnoughPods { has, needs } => {
            (ReasonCode::NotEnoughTasks, format!("the gang has {has} of the {needs} Pods that it needs"))
        }
        GangGap::PodsDisagree { one, other } => {
            (ReasonCode::PodsDisagree, format!("Pods {one} and {other} name different queues or totals"))
        }
        GangGap::TooManyPodSets { has, limit } => {
            (ReasonCode::TooManyPodSets, format!("its Pods have {has} roles and shapes; the limit is {limit}"))
        }
    }
}

pub(crate) fn inactivity(queue: &str, why: &Inactivity) -> Words {
    let because = match why {
        Inactivity::Stopped(StopPolicy::HoldAndDrain) => "is stopped (HoldAndDrain)".to_owned(),
        Inactivity::Stopped(StopPolicy::Hold | StopPolicy::None) => "is stopped (Hold)".to_owned(),
        // The only one that can be true of a Volcano Queue.
        Inactivity::Terminating => {
            let message = format!("queue {queue} has been deleted, and only lets its workloads finish");
            return (ReasonCode::ClusterQueueInactive, message);
        }
        Inactivity::MissingFlavor(flavor) => format!("names ResourceFlavor {flavor}, which does not exist"),
        Inactivity::MissingTopology { flavor, topology } => {
            format!("has flavor {flavor}, whose Topology {topology} does not exist")
        }
        Inactivity::MissingCheck(check) => format!("names AdmissionCheck {check}, which does not exist"),
        Inactivity::InactiveCheck(check) => format!("names AdmissionCheck {check}, which is not active"),
    };
    (ReasonCode::ClusterQueueInactive, format!("ClusterQueue {queue} {because}"))
}

pub(crate) fn deactivation(why: &Deactivation) -> Words {
    match why {
        Deactivation::Deleted => (ReasonCode::Deleted, "it was deleted".to_owned()),
        Deactivation::Requested => (ReasonCode::Requested, "it was deactivated".to_owned()),
        Deactivation::CheckRejected { check } => {
            (ReasonCode::CheckRejected, format!("admission check {check} rejected it"))
        }
        Deactivation::MaximumExecutionTimeExceeded => {
            (ReasonCode::MaximumExecutionTimeExceeded, "it ran for its maximum execution time".to_owned())
        }
        Deactivation::RequeuingLimitExceeded => {
            (ReasonCode::RequeuingLimitExceeded, "its pods were not ready in time too often".to_owned())
        }
    }
}

/// The codes are Kueue's, or for an adopted eviction whatever the other scheduler said.
pub(crate) fn eviction(reason: &EvictionReason, scope: &Scope) -> Words {
    let (code, sentence) = match reason {
        EvictionReason::Preempted { cause, by } => {
            (ReasonCode::Preempted, format!("{} preempted it {}", scope.name(by), preemption_cause(*cause).1))
        }
        EvictionReason::PodsReadyTimeout => {
            (ReasonCode::PodsReadyTimeout, "its pods were not ready in time".to_owned())
        }
        EvictionReason::AdmissionCheck { check } => {
            (ReasonCode::AdmissionCheck, format!("admission check {check} asked for a retry"))
        }
        EvictionReason::ClusterQueueStopped => {
            (ReasonCode::ClusterQueueStopped, "its ClusterQueue was stopped".to_owned())
        }
        EvictionReason::LocalQueueStopped => (ReasonCode::LocalQueueStopped, "its LocalQueue was stopped".to_owned()),
        EvictionReason::Deactivated(why) => (ReasonCode::Deactivated, deactivation(why).1),
        EvictionReason::TimeLimitExceeded => (ReasonCode::TimeLimitExceeded, "it ran past its time limit".to_owned()),
        EvictionReason::RunnerLost => {
            (ReasonCode::RunnerLost, "its runner fell silent, and no other took it up".to_owned())
        }
        EvictionReason::Replaced => (ReasonCode::Replaced, "an edit replaced its pods".to_owned()),
        EvictionReason::PodsDiffer => {
            (ReasonCode::PodsDiffer, "its pods needed more than their template says, and did not fit".to_owned())
        }
        EvictionReason::QueueDeleted => {
            (ReasonCode::QueueDeleted, "its queue was deleted before it had started".to_owned())
        }
        EvictionReason::NodeFailures { nodes } => {
            (ReasonCode::NodeFailures, format!("it lost {}, and no other node could take its pods", nodes.join(", ")))
        }
        EvictionReason::Adopted { reason, cause } => {
            let why = cause.map_or_else(|| format!("({reason})"), |cause| preemption_cause(cause).1);
            return (reason.to_string().into(), format!("another scheduler evicted it {why}"));
        }
    };
    (code, sentence)
}

/// An eviction's `reason` and `underlying_cause` in Kueue's metrics, for a workload whose pods have been ready or not.
pub fn eviction_codes(reason: &EvictionReason, was_ready: bool) -> (ReasonCode, &'static str) {
    let cause = match reason {
        EvictionReason::PodsReadyTimeout if was_ready => "WaitForRecovery",
        EvictionReason::PodsReadyTimeout => "WaitForStart",
        EvictionReason::Deactivated(Deactivation::CheckRejected { .. }) => "AdmissionCheck",
        EvictionReason::Deactivated(Deactivation::MaximumExecutionTimeExceeded) => "MaximumExecutionTimeExceeded",
        EvictionReason::Deactivated(Deactivation::RequeuingLimitExceeded) => "RequeuingLimitExceeded",
        _ => "",
    };
    (eviction(reason, &Scope::default()).0, cause)
}

pub(crate) fn pod_reports(reports: &[PodSetReport]) -> String {
    let mut nodes: Vec<&str> = reports.iter().flat_map(|set| &set.blocked).map(|rank| rank.node.as_str()).collect();
    let pods = counted(nodes.len() as u64, "pod");
    nodes.sort_unstable();
    nodes.dedup();
    match nodes[..] {
        [] if reports.iter().all(|report| report.actual == ActualPod::default()) => "has pods that were resized".into(),
        [] => "has pods that need more than their template says".to_owned(),
        [only] => format!("has {pods} that cannot start on {only}"),
        _ => format!("has {pods} that cannot start on {} nodes", nodes.len()),
    }
}

pub(crate) fn claim(lease: &Lease) -> String {
    let node = lease.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let devices =
        if lease.devices.is_empty() { String::new() } else { format!(", with devices {}", lease.devices.join(",")) };
    format!("claimed by a runner{node}{devices}")
}

pub(crate) fn exit(Exit { code, message }: &Exit) -> String {
    let ended = code.map_or("ended".to_owned(), |code| format!("exited with {code}"));
    message.iter().fold(ended, |ended, message| format!("{ended}: {message}"))
}

/// "a/big", or "pods of a/big" if it only shrinks.
pub(crate) fn victim(key: &Key, shrinks: bool, scope: &Scope) -> String {
    format!("{}{}", if shrinks { "pods of " } else { "" }, scope.name(key))
}

/// "2 of its 4 pods", or "4 pods" if that is all.
pub(crate) fn part(pods: u64, all: u64) -> String {
    if pods < all { format!("{pods} of its {all} pods") } else { counted(pods, "pod") }
}

/// Why usher itself ended a workload, if it did.
pub(crate) fn failure(end: &Finished, scope: &Scope) -> Option<Words> {
    end.status.eviction().filter(|_| end.status.is_failing()).map(|last| eviction(&last.reason, scope))
}

pub(crate) fn preemption_cause(cause: PreemptionCause) -> Words {
    let (code, clause) = match cause {
        PreemptionCause::InClusterQueue => (ReasonCode::InClusterQueue, "within their queue"),
        PreemptionCause::InCohortReclamation => (ReasonCode::InCohortReclamation, "to take back borrowed quota"),
        PreemptionCause::InCohortFairSharing => (ReasonCode::InCohortFairSharing, "to even out the queues' shares"),
        PreemptionCause::InCohortReclaimWhileBorrowing => {
            (ReasonCode::InCohortReclaimWhileBorrowing, "to borrow at a higher priority")
        }
    };
    (code, clause.to_owned())
}

/// "1 pod", "2 pods".
pub(crate) fn counted(count: impl Into<u64>, noun: &str) -> String {
    let count = count.into();
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
