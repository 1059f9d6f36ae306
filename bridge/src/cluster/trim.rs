//! Cuts objects down to what scheduling reads. Commands and environments go no further than this.

use serde_json::{Map, Value, json};

use super::Resource;
use crate::vocabulary::OF_WORKLOAD;

const POD_SPEC: &[&str] = &[
    "resources",
    "overhead",
    "runtimeClassName",
    "nodeSelector",
    "affinity",
    "tolerations",
    "terminationGracePeriodSeconds",
    "priorityClassName",
    "schedulerName",
    "nodeName",
    "schedulingGates",
    "topologySpreadConstraints",
    "hostNetwork",
    "resourceClaims",
    "schedulingGroup",
    "workloadRef",
];
const CONTAINER: &[&str] = &["name", "resources", "ports", "restartPolicy"];
const METADATA: &[&str] = &["name", "namespace", "uid", "creationTimestamp", "labels"];

/// Everything but the type.
pub(super) fn trimmed(resource: Resource, object: &Value) -> Value {
    let (spec, status) = (&object["spec"], &object["status"]);
    let mut kept = match resource {
        Resource::Namespace | Resource::Job(_) => json!({}),
        Resource::Node => {
            let mut kept = json!({"spec": pick(spec, &["taints", "unschedulable"])});
            kept["status"] = pick(status, &["allocatable", "capacity"]);
            kept["status"]["conditions"] = conditions(status);
            kept
        }
        Resource::Pod => json!({"spec": pod_spec(spec)}),
        Resource::Workload => {
            let mut kept = pick(object, &["spec", "status"]);
            for pod_set in kept["spec"].get_mut("podSets").and_then(Value::as_array_mut).into_iter().flatten() {
                pod_set["template"] = template(&pod_set["template"]);
            }
            kept
        }
        Resource::AdmissionCheck => json!({"spec": spec, "status": {"conditions": conditions(status)}}),
        Resource::Webhooks => json!({"webhooks": each(&object["webhooks"], webhook)}),
        Resource::Queue | Resource::PodGroup => json!({"spec": spec, "status": pick(status, &["state", "phase"])}),
        Resource::KueueConfig | Resource::VolcanoConfig => pick(object, &["data"]),
        _ => pick(object, &["spec", "value", "globalDefault", "preemptionPolicy", "overhead", "scheduling"]),
    };
    kept["metadata"] = metadata(&object["metadata"], METADATA);
    kept
}

/// For comparing with what it should show. Only one that is not the bridge's keeps its templates.
pub(super) fn workload_outline(workload: &Value) -> Value {
    let mut kept = trimmed(Resource::Workload, workload);
    if !workload["metadata"]["annotations"][OF_WORKLOAD].is_null() {
        kept["spec"]["podSets"] = each(&workload["spec"]["podSets"], |pod_set| pick(pod_set, &["name", "count"]));
    }
    kept["metadata"]["ownerReferences"] = workload["metadata"]["ownerReferences"].clone();
    kept
}

/// Only what gives the room that a pod takes.
pub(super) fn pod_demand(spec: &Value) -> Value {
    with_containers(pick(spec, &["resources", "overhead"]), spec, &["resources", "restartPolicy"])
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn template(template: &Value) -> Value {
    json!({"metadata": metadata(&template["metadata"], &["labels"]), "spec": pod_spec(&template["spec"])})
}

fn pod_spec(spec: &Value) -> Value {
    with_containers(pick(spec, POD_SPEC), spec, CONTAINER)
}

fn with_containers(mut kept: Value, spec: &Value, fields: &[&str]) -> Value {
    for list in ["containers", "initContainers"] {
        kept[list] = each(&spec[list], |container| pick(container, fields));
    }
    kept
}

fn metadata(metadata: &Value, fields: &[&str]) -> Value {
    let is_read = |key: &str| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        matches!(domain, "usher" | "scheduling.k8s.io" | "batch.kubernetes.io")
            || ["x-k8s.io", "sigs.k8s.io", "volcano.sh"].iter().any(|project| domain.ends_with(project))
    };
    let annotations = metadata["annotations"].as_object().into_iter().flatten().filter(|(key, _)| is_read(key));
    let mut kept = pick(metadata, fields);
    kept["annotations"] = annotations.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>().into();
    kept
}

fn conditions(status: &Value) -> Value {
    each(&status["conditions"], |condition| pick(condition, &["type", "status"]))
}

fn webhook(webhook: &Value) -> Value {
    let mut kept = pick(webhook, &["name", "namespaceSelector"]);
    kept["service"] = webhook["clientConfig"]["service"]["name"].clone();
    kept
}

fn pick(object: &Value, fields: &[&str]) -> Value {
    let present = fields.iter().filter_map(|&field| Some((field.to_owned(), object.get(field)?.clone())));
    present.collect::<Map<_, _>>().into()
}

fn each(list: &Value, keep: impl Fn(&Value) -> Value) -> Value {
    items(list).iter().map(keep).collect()
}
