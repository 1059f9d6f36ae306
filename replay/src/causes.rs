//! What a newcomer's workload most often waits for, with the names that would mend it.

use std::collections::BTreeSet;
use std::ops::Bound;

use usher_engine::State;
use usher_engine::explain::NotQueued;
use usher_engine::model::{Key, Kind, Name, PriorityRef, QueueRef, WaitReason, Workload};
use usher_manifests::near_miss;

use crate::words::{self, Words};

const NAMES_COMPARED: usize = 1000;

/// As [`words::not_queued`], with the name that a missing one may be a slip for.
pub(crate) fn not_queued(state: &State, workload: &Key, why: &NotQueued) -> Words {
    let (code, sentence) = words::not_queued(why);
    let (kind, name) = match why {
        NotQueued::MissingQueue(QueueRef::Local(name)) => (Kind::LocalQueue, name),
        NotQueued::MissingQueue(QueueRef::Volcano(name)) => (Kind::VolcanoQueue, name),
        NotQueued::MissingClusterQueue(name) => (Kind::ClusterQueue, name),
        NotQueued::MissingPriorityClass(PriorityRef::WorkloadPriorityClass(name)) => {
            (Kind::WorkloadPriorityClass, name)
        }
        NotQueued::MissingPriorityClass(PriorityRef::PriorityClass(name)) => (Kind::PriorityClass, name),
        NotQueued::MissingRuntimeClass(name) => (Kind::RuntimeClass, name),
        _ => return (code, sentence),
    };
    let start = if kind.is_namespaced() { Key::new(workload.namespace.clone(), "") } else { Key::global("") };
    let known = state.objects(kind, Bound::Included(&start)).take_while(|it| it.key.namespace == start.namespace);
    let known = known.take(NAMES_COMPARED).map(|object| object.key.name.as_str());
    match near_miss(name, known).filter(|near| *near != name.as_str()) {
        Some(near) => (code, format!("{sentence} (did you mean {near}?)")),
        None => (code, sentence),
    }
}

/// Why a workload can never fit, in more detail than its reason has.
pub(crate) fn never_fits(state: &State, workload: &Workload, queue: &str, reason: WaitReason) -> Option<String> {
    let lacking = || {
        let (covered, requests) = (covered(state, queue), state.pod_requests(workload));
        let mut asked = requests.iter().flat_map(|requests| requests.iter());
        let (resource, _) = asked.find(|&(resource, &amount)| amount > 0 && !covered.contains(resource))?;
        Some(match workload.spec.terms.queue {
            QueueRef::Local(_) => format!("ClusterQueue {queue} has no quota for {resource}{}", coverage(state, queue)),
            QueueRef::Volcano(_) => format!("no Node has {resource}"),
        })
    };
    volcano_without_nodes(state, workload).or_else(|| match reason {
        WaitReason::ResourceNotCovered => lacking(),
        WaitReason::NoPlacement if has_no_nodes(state) => Some("it needs nodes, and there are no Nodes".to_owned()),
        _ => None,
    })
}

pub(crate) fn volcano_without_nodes(state: &State, workload: &Workload) -> Option<String> {
    (matches!(workload.spec.terms.queue, QueueRef::Volcano(_)) && has_no_nodes(state))
        .then(|| "there are no Nodes, and Volcano's Queues draw their quota from the Nodes".to_owned())
}

pub(crate) fn has_no_nodes(state: &State) -> bool {
    state.objects(Kind::Node, Bound::Unbounded).next().is_none()
}

/// " (it covers cpu, memory)", or nothing if it covers nothing.
pub(crate) fn coverage(state: &State, queue: &str) -> String {
    let covered = Vec::from_iter(covered(state, queue));
    if covered.is_empty() { String::new() } else { format!(" (it covers {})", covered.join(", ")) }
}

fn covered(state: &State, queue: &str) -> BTreeSet<Name> {
    state.quota_path(queue).into_iter().take(1).flat_map(|holder| holder.slots).map(|slot| slot.resource).collect()
}
