//! What keeps a pod apart from others.

use serde_json::{Value, json};
use usher_engine::model::{AntiAffinity, HostPort, Separation};

use super::{annotate, labels, list, pod, text};
use crate::vocabulary::*;

/// Adds it to a pod's `metadata` and `spec`. The ports go to the first container that runs throughout.
pub(super) fn add(separation: Option<&Separation>, metadata: &mut Value, spec: &mut Value) {
    let Some(separation) = separation else { return };
    if !separation.labels.is_empty() {
        metadata["labels"] = labels(&separation.labels);
    }
    annotate(metadata, VARYING_LABELS, text(&separation.varying_labels.join(",")));
    if let Some(exclusive) = &separation.exclusive {
        annotate(metadata, EXCLUSIVE_TOPOLOGY, Some(&exclusive.level));
        annotate(metadata, EXCLUSIVE_JOB_SIZE, exclusive.job_size);
    }
    if !separation.anti_affinity.is_empty() {
        spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            list(&separation.anti_affinity, term);
    }
    let has_containers = spec["containers"].get(0).is_some();
    let containers = spec[if has_containers { "containers" } else { "initContainers" }].as_array_mut();
    if let Some(container) =
        containers.into_iter().flatten().find(|it| has_containers || !it["restartPolicy"].is_null())
    {
        container["ports"] = list(&separation.host_ports, port);
    }
}

fn port(HostPort { port, protocol, address }: &HostPort) -> Value {
    json!({ "containerPort": port, "hostPort": port, "protocol": word(PROTOCOLS, *protocol), "hostIP": address })
}

fn term(term: &AntiAffinity) -> Value {
    json!({
        "topologyKey": term.topology_key,
        "labelSelector": pod::selector(&term.selector),
        "namespaces": list(&term.namespaces, |name| json!(name)),
        "namespaceSelector": term.namespace_selector.as_ref().map(pod::selector),
        "matchLabelKeys": list(&term.match_label_keys, |key| json!(key)),
        "mismatchLabelKeys": list(&term.mismatch_label_keys, |key| json!(key)),
    })
}
