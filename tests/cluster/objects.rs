//! The manifests that the tests create. None is suspended or gated by its author.

use serde_json::{Value, json};

use super::api::{api_version, plural, real_kind};

pub(super) const GPU: &str = "example.com/gpu";
pub(super) const RACK: &str = "example.com/rack";
pub(super) const HOST: &str = "kubernetes.io/hostname";
pub(super) const QUEUE: &str = "kueue.x-k8s.io/queue-name";
pub(super) const GROUP_INDEX: &str = "kueue.x-k8s.io/pod-group-index";
/// Every pod has it in its environment.
pub(super) const SECRET: &str = "hunter2-in-the-environment";
pub(super) const TWO_RACKS: &[(&str, u32)] = &[("r1-n1", 4), ("r1-n2", 4), ("r2-n1", 4), ("r2-n2", 4), ("r2-n3", 4)];

pub(super) fn object(name: &str, mut fields: Value) -> Value {
    let (kind, rest) = name.split_once('/').unwrap();
    let (namespace, name) = rest.split_once('/').unwrap_or(("", rest));
    (fields["apiVersion"], fields["kind"]) = (api_version(kind).into(), real_kind(kind).into());
    (fields["metadata"]["namespace"], fields["metadata"]["name"]) = (namespace.into(), name.into());
    fields
}

/// A CRD that takes any fields.
pub(super) fn definition(kind: &str) -> Value {
    let (group, version) = api_version(kind).split_once('/').unwrap();
    let is_global = matches!(kind, "Queue" | "ClusterTrainingRuntime")
        || (group == "kueue.x-k8s.io" && !matches!(kind, "LocalQueue" | "Workload"));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": if is_global { "Cluster" } else { "Namespaced" },
        "names": {"kind": real_kind(kind), "plural": plural(kind)},
        "versions": [{
            "name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}},
        }],
    });
    let metadata = json!({"annotations": {"api-approved.kubernetes.io": "unapproved, for tests"}});
    object(&format!("CustomResourceDefinition/{}.{group}", plural(kind)), json!({"metadata": metadata, "spec": spec}))
}

/// Tainted, so that only a pod with its flavor's toleration is bound to it.
pub(super) fn node(name: &str, gpus: u32) -> Value {
    let labels = json!({HOST: name, RACK: name.split('-').next(), "example.com/model": "h100"});
    let room = json!({GPU: gpus, "cpu": 64, "memory": "256Gi", "pods": 110});
    let fields = json!({
        "metadata": {"labels": labels},
        "spec": {"taints": [{"key": "reserved", "effect": "NoSchedule"}]},
        "status": {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]},
    });
    object(&format!("Node/{name}"), fields)
}

/// The ClusterQueue `gpus`, whose flavor has racks, and the priority class `urgent`.
pub(super) fn queues(quota: u32) -> [Value; 4] {
    [
        object("Topology/racks", json!({"spec": {"levels": [{"nodeLabel": RACK}, {"nodeLabel": HOST}]}})),
        flavor("h100", Some("racks")),
        cluster_queue("gpus", "h100", quota),
        object("WorkloadPriorityClass/urgent", json!({"value": 100})),
    ]
}

pub(super) fn flavor(name: &str, topology: Option<&str>) -> Value {
    let tolerations = json!([{"key": "reserved", "operator": "Exists"}]);
    let spec =
        json!({"nodeLabels": {"example.com/model": "h100"}, "tolerations": tolerations, "topologyName": topology});
    object(&format!("ResourceFlavor/{name}"), json!({"spec": spec}))
}

pub(super) fn cluster_queue(name: &str, flavor: &str, quota: u32) -> Value {
    let flavors = json!([{"name": flavor, "resources": [{"name": GPU, "nominalQuota": quota}]}]);
    let spec = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
    });
    object(&format!("ClusterQueue/{name}"), json!({"spec": spec}))
}

pub(super) fn local_queue(namespace: &str, name: &str) -> Value {
    object(&format!("LocalQueue/{namespace}/{name}"), json!({"spec": {"clusterQueue": name}}))
}

pub(super) fn pod_spec(gpus: u32) -> Value {
    let environment = json!([{"name": "PASSWORD", "value": SECRET}]);
    let container = json!({"name": "main", "image": "none", "env": environment, "resources": {"limits": {GPU: gpus}}});
    json!({"restartPolicy": "Never", "containers": [container]})
}

/// Indexed, and in one rack.
pub(super) fn job(name: &str, pods: u32, gpus: u32) -> Value {
    let annotations = json!({"kueue.x-k8s.io/podset-required-topology": RACK});
    let template = json!({"metadata": {"annotations": annotations}, "spec": pod_spec(gpus)});
    let spec = json!({"completionMode": "Indexed", "parallelism": pods, "completions": pods, "template": template});
    object(&format!("Job/{name}"), json!({"metadata": {"labels": {QUEUE: "gpus"}}, "spec": spec}))
}

pub(super) fn urgent(mut job: Value) -> Value {
    job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
    job
}

pub(super) fn lone_pod(name: &str, gpus: u32) -> Value {
    object(&format!("Pod/{name}"), json!({"metadata": {"labels": {QUEUE: "gpus"}}, "spec": pod_spec(gpus)}))
}

/// Of a Kueue Pod group. Its name starts with the group's and a dash.
pub(super) fn member(name: &str, index: u32, total: u32, gpus: u32) -> Value {
    let mut pod = lone_pod(name, gpus);
    let labels = &mut pod["metadata"]["labels"];
    labels["kueue.x-k8s.io/pod-group-name"] = name.split(['/', '-']).nth(1).into();
    labels[GROUP_INDEX] = index.to_string().into();
    pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": total.to_string()});
    pod
}

/// Named `namespace/group-role-number`.
pub(super) fn volcano_member(name: &str) -> Value {
    let parts: Vec<_> = name.split(['/', '-']).collect();
    let annotations = json!({"scheduling.k8s.io/group-name": parts[1], "volcano.sh/task-spec": parts[2]});
    let mut spec = pod_spec(1);
    (spec["schedulerName"], spec["tolerations"]) = ("volcano".into(), json!([{"operator": "Exists"}]));
    object(&format!("Pod/{name}"), json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

/// A pod that no queue knows of.
pub(super) fn outsider(name: &str, node: &str, gpus: u32) -> Value {
    let mut spec = pod_spec(gpus);
    spec["nodeName"] = node.into();
    object(&format!("Pod/{name}"), json!({"spec": spec}))
}

/// As Kueue makes one.
pub(super) fn workload(name: &str, pods: u32, gpus: u32) -> Value {
    let pod_set = json!({
        "name": "main", "count": pods, "template": {"spec": pod_spec(gpus)}, "topologyRequest": {"required": RACK},
    });
    object(&format!("Workload/{name}"), json!({"spec": {"queueName": "gpus", "priority": 0, "podSets": [pod_set]}}))
}
