//! Whether Kueue is still there, and what it leaves behind when it is not.

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::Timestamp;

use super::conditions::Conditions;
use super::job::workload_key;
use crate::cluster::{Cluster, Object, Resource, has_gate, items, other_gates, text};
use crate::vocabulary::KUEUE_TOPOLOGY_GATE;

/// On Kueue's own objects, and on the pods that it manages. Only its controller would take them off.
const FINALIZERS: [&str; 2] = ["kueue.x-k8s.io/resource-in-use", "kueue.x-k8s.io/managed"];
/// These are for Kueue's own kinds, so no choice of namespaces or integrations turns them off.
const OWN_WEBHOOKS: [&str; 3] = ["mworkload.kb.io", "mclusterqueue.kb.io", "mresourceflavor.kb.io"];

/// Then Kueue would admit any Workload that it found, in any namespace, and it writes the queues' statuses.
pub(crate) fn is_kueue_installed(cluster: &Cluster) -> bool {
    cluster.all(Resource::Webhooks).any(|configuration| {
        items(&configuration.json["webhooks"]).iter().any(|it| is_kueue_webhook(configuration, it, &OWN_WEBHOOKS))
    })
}

/// Other projects name their webhooks by the same convention.
pub(crate) fn is_kueue_webhook(configuration: &Object, webhook: &Value, names: &[&str]) -> bool {
    let is_kueue = configuration.key.name.contains("kueue") || text(&webhook["service"]).contains("kueue");
    is_kueue && names.contains(&text(&webhook["name"]))
}

/// Whether the bridge cannot take this Workload over: Kueue is there to admit it, or it stands for no job.
pub(crate) fn is_kueues_own(workload: &Object, is_kueue_installed: bool) -> bool {
    let has_job = !items(&workload.json["metadata"]["ownerReferences"]).is_empty();
    is_unfinished(workload) && (is_kueue_installed || !(has_job || workload.is_deleting))
}

/// It waits for Kueue to let it go.
pub(super) fn is_stuck(object: &Object) -> bool {
    unblocked(object).is_some()
}

/// The patch that lets a deleted object go, or lets a new pod of a job that Kueue started be bound.
pub(super) fn unblocked(object: &Object) -> Option<Value> {
    let spec = &object.json["spec"];
    match object.is_deleting {
        true => without_finalizers(object),
        false => (object.pod.is_none() && has_gate(spec, KUEUE_TOPOLOGY_GATE))
            .then(|| json!({"spec": {"schedulingGates": other_gates(spec)}})),
    }
}

/// The patch that takes Kueue's finalizers off, if it has any.
pub(super) fn without_finalizers(object: &Object) -> Option<Value> {
    let others: Vec<_> = object.finalizers.iter().filter(|name| !FINALIZERS.contains(&name.as_str())).collect();
    (others.len() < object.finalizers.len()).then(|| json!({"metadata": {"finalizers": others}}))
}

pub(super) fn finished(workload: &Object, outcome: Outcome, now: Timestamp) -> Value {
    let mut conditions = Conditions::of(&workload.json["status"], now);
    conditions.set("Finished", true, text(&json!(outcome)), "its job has ended", None);
    json!({"status": {"conditions": conditions.into_json()}})
}

/// And not the bridge's.
pub(super) fn is_unfinished(workload: &Object) -> bool {
    workload.outcome.is_none() && workload_key(workload).is_none()
}
