//! Ties the engine's refusals back to the file and line that caused them.

use std::fmt;

use usher_engine::model::Change;
use usher_engine::{Forbidden, Phase, Problem, Refused};
use usher_manifests::{Item, Location};

/// A request that the state does not allow.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Rejection {
    pub refused: Refused,
    pub location: Option<Location>,
}

/// Splits items into the changes of a request and, for [`Rejection::new`], where each came from.
pub fn changes(items: Vec<Item>) -> (Vec<Change>, Vec<Location>) {
    items.into_iter().map(|item| (item.change, item.location)).unzip()
}

impl Rejection {
    pub fn new(refused: Refused, locations: &[Location]) -> Box<Rejection> {
        Box::new(Rejection { location: locations.get(refused.index).cloned(), refused })
    }

    pub fn hint(&self) -> &'static str {
        match self.refused.problem {
            Problem::NotFound => "check the name and the namespace",
            Problem::AlreadyFinished => "to run it again, delete it first or use another name",
            Problem::NameTaken(_) => "delete the other one first, or use another name",
            Problem::OtherUid(_) => "this is another workload of the same name; to replace it, delete it first",
            Problem::OtherAttempt(_) => "the attempt that was named is not its present one; read it afresh",
            Problem::FrozenWhileRunning(_) => {
                "change only counts and priority, or deactivate it and wait until it has stopped"
            }
            Problem::WrongPhase { is: Phase::Evicting, .. } => "it has been told to stop; report it stopped",
            Problem::WrongPhase { .. } => "read its state afresh",
            Problem::Claimed => "its runner must send its `claim`; anyone else may deactivate or delete it",
            Problem::NoSuchClaim | Problem::NotOnNode(_) => "stop the work, since it is no longer this runner's",
            Problem::TooFewDevices { .. } => "claim it again later, and check the node's number of devices",
            Problem::BeingDeleted => "try again once it is gone, or use another name",
            Problem::GangOfPods => "report its Pods instead",
            Problem::Forbidden(Forbidden::RunnersClaim) => "use a runner's token",
            Problem::UnknownCheck(_) => "name one of the workload's admissionChecks",
            Problem::TooManyPods(_) => "stop the pods that its admission no longer has, and report again",
            Problem::QueueClosed(_) => "open the queue, or use another",
            Problem::QueueNotLeaf(_) => "name a queue that has no children",
            Problem::Loop(_) | Problem::SecondParent { .. } => "give each member one parent, with a root at the top",
            Problem::SecondPolicy(_) => "edit or delete that policy, or give this one a cohortName of its own",
            Problem::TooDeep(_) => "flatten the hierarchy",
            Problem::MalformedGroup => "give each flavor one quota for each covered resource",
            Problem::MissingRuntime(..) => "apply the runtime first, or with it",
            Problem::UnknownReplicatedJob(_) => "name one of the runtime's replicatedJobs",
            Problem::PodSetTooLarge { .. } => "lower numNodes",
            Problem::IncompleteSlice { .. } => "make numNodes a multiple of the slice size",
            Problem::PastLimit { .. } => "split it, or leave out what it does not need",
            Problem::Forbidden(Forbidden::Priority { .. } | Forbidden::SystemClass(_)) => {
                "name a priority class that an admin has defined"
            }
            Problem::Forbidden(Forbidden::Overhead(_)) => "leave overhead out, and the RuntimeClass's applies",
            Problem::Forbidden(Forbidden::PodResources(_)) => "raise the pod's own resources, or leave them out",
            Problem::Forbidden(Forbidden::SucceededPod) => "finish the workload, or report all of its Pods at once",
            Problem::Forbidden(Forbidden::AssembledWorkload) => "apply the Pods and their PodGroup instead",
            Problem::Forbidden(Forbidden::RolloutWhileStopping) => "apply it again once they have stopped",
            Problem::Forbidden(Forbidden::ImplicitQueue) => "name another queue, or ask an admin to apply that one",
            Problem::Forbidden(Forbidden::AntiAffinityAcrossNamespaces) => {
                "leave namespaces and namespaceSelector out of its terms"
            }
            Problem::Forbidden(Forbidden::OutsidePod) => "use another name, or ask an admin",
        }
    }
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.location {
            Some(location) => write!(f, "{location}: {}", self.refused),
            None => self.refused.fmt(f),
        }
    }
}
