//! A Workload's metadata and spec, within what Kueue's schema allows.

use serde_json::{Value, json};
use usher_replay::view::WorkloadView;

use super::job::short_hash;
use super::{Job, active};
use crate::cluster::{items, text};
use crate::vocabulary::POD_SETS_HASH;

/// Only a Volcano gang can have more.
const MOST_POD_SETS: usize = 18;
const LONGEST_LABEL: usize = 63;

/// `manifest` is usher's rendering of the workload. A null stands for a field that should be absent.
pub(super) fn workload(job: &Job, view: &WorkloadView, manifest: &Value, is_v1beta1: bool) -> Value {
    let asked = &manifest["spec"];
    let pod_sets: Value = items(&asked["podSets"]).iter().take(MOST_POD_SETS).map(pod_set).collect();
    let mut metadata = job.metadata.clone();
    metadata["annotations"][POD_SETS_HASH] = short_hash(&pod_sets.to_string(), 16).into();
    let seconds = asked["maximumExecutionTimeSeconds"].as_u64().map(|seconds| seconds.clamp(1, i32::MAX as u64));
    let mut spec = json!({
        "queueName": asked["queueName"],
        "priority": view.priority,
        "maximumExecutionTimeSeconds": seconds,
        "podSets": pod_sets,
    });
    let class = &asked["priorityClassRef"];
    if is_v1beta1 {
        let source = format!("{}/{}", text(&class["group"]), text(&class["kind"]).to_lowercase());
        spec["priorityClassName"] = class["name"].clone();
        spec["priorityClassSource"] = if class.is_null() { String::new() } else { source }.into();
    } else {
        spec["priorityClassRef"] = class.clone();
    }
    let mut workload = json!({"metadata": metadata, "spec": spec});
    active::show(view, &mut workload);
    workload
}

/// Kueue's must be DNS labels. One that has to be changed gets a hash, so that no two become the same.
pub(super) fn pod_set_name(name: &str) -> String {
    let is_allowed = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    let label: String =
        name.to_lowercase().chars().map(|letter| if is_allowed(letter) { letter } else { '-' }).collect();
    if label == name && label.trim_matches('-') == name && (1..=LONGEST_LABEL).contains(&name.len()) {
        return label;
    }
    let hash = short_hash(name, 8);
    let start: String = label.chars().take(LONGEST_LABEL - 1 - hash.len()).collect();
    format!("{start}-{hash}").trim_start_matches('-').to_owned()
}

fn pod_set(asked: &Value) -> Value {
    let mut spec = asked["template"]["spec"].clone();
    for list in ["containers", "initContainers"] {
        // The schema keys them by name, and those of a gang's Pods have none in usher.
        for (at, container) in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten().enumerate() {
            if text(&container["name"]).is_empty() {
                container["name"] = format!("{}-{at}", list.trim_end_matches('s').to_lowercase()).into();
            }
        }
    }
    let mut pod_set =
        json!({"name": pod_set_name(text(&asked["name"])), "count": asked["count"], "template": {"spec": spec}});
    if asked["minCount"].as_u64().is_some_and(|least| least > 0 && Some(least) <= asked["count"].as_u64()) {
        pod_set["minCount"] = asked["minCount"].clone();
    }
    if asked["topologyRequest"].as_object().is_some_and(|fields| !fields.is_empty()) {
        pod_set["topologyRequest"] = asked["topologyRequest"].clone();
    }
    pod_set
}
