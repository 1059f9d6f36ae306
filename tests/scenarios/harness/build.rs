//! Manifests in a line each. Quotas, nodes and requests are in GPUs unless a test says otherwise.

use serde_json::{Value, json};

pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const HOST: &str = "kubernetes.io/hostname";
pub(crate) const QUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";
pub(crate) const ANTI_AFFINITY: &str =
    "template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";
const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";

/// An object, or a part of one.
#[derive(Clone, Debug)]
pub(crate) struct Doc(pub(crate) Value);

pub(crate) fn object(api: &str, kind: &str, name: &str) -> Doc {
    Doc(json!({"apiVersion": api, "kind": kind, "metadata": {"name": name}}))
}

pub(crate) fn configuration() -> Doc {
    Doc(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration"}))
}

pub(crate) fn policy() -> Doc {
    object("usher/v1", "SchedulingPolicy", "default")
}

pub(crate) fn fair_sharing() -> Doc {
    configuration().set("fairSharing.preemptionStrategies", ["LessThanOrEqualToFinalShare", "LessThanInitialShare"])
}

pub(crate) fn flavor(name: &str) -> Doc {
    object(KUEUE, "ResourceFlavor", name)
}

/// A ClusterQueue. Applying it also applies a LocalQueue of the same name.
pub(crate) fn queue(name: &str, gpus: u32) -> Doc {
    object(KUEUE, "ClusterQueue", name).set("spec.namespaceSelector", json!({})).flavors(&[("default", gpus)])
}

pub(crate) fn local_queue(name: &str, cluster_queue: &str) -> Doc {
    object(KUEUE, "LocalQueue", name).set("spec.clusterQueue", cluster_queue)
}

pub(crate) fn cohort(name: &str, gpus: u32) -> Doc {
    object(KUEUE, "Cohort", name).flavors(&[("default", gpus)])
}

pub(crate) fn check(name: &str) -> Doc {
    object(KUEUE, "AdmissionCheck", name).set("spec.controllerName", "example.com/check")
}

pub(crate) fn provisioning_check(name: &str) -> Doc {
    check(name).set("spec.controllerName", "kueue.x-k8s.io/provisioning-request")
}

pub(crate) fn priority_class(name: &str, value: i32) -> Doc {
    object(KUEUE, "WorkloadPriorityClass", name).set("value", value)
}

/// The Topology `hall`.
pub(crate) fn topology(levels: &[&str]) -> Doc {
    let levels: Vec<_> = levels.iter().map(|level| json!({"nodeLabel": level})).collect();
    object(KUEUE, "Topology", "hall").set("spec.levels", levels)
}

pub(crate) fn placing_flavor(name: &str) -> Doc {
    flavor(name).set("spec", json!({"topologyName": "hall", "nodeLabels": {"pool": "gpu"}}))
}

pub(crate) fn node(name: &str, rack: &str, gpus: u32) -> Doc {
    let node = object("v1", "Node", name).label("pool", "gpu").label("rack", rack).label(HOST, name);
    node.set("status.allocatable", json!({GPU: gpus, "pods": 110})).ready(true)
}

pub(crate) fn outside_usage(node: &str, gpus: u32) -> Doc {
    object("usher/v1", "NodeUsage", node).set("spec.requests", json!({GPU: gpus}))
}

/// Members whose names start with `n` are Nodes, and the others HyperNodes.
pub(crate) fn hyper_node(name: &str, tier: u32, members: &[&str]) -> Doc {
    let member = |name: &&str| {
        let kind = if name.starts_with('n') { "Node" } else { "HyperNode" };
        json!({"type": kind, "selector": {"exactMatch": {"name": name}}})
    };
    let members: Vec<_> = members.iter().map(member).collect();
    object("topology.volcano.sh/v1alpha1", "HyperNode", name).set("spec", json!({"tier": tier, "members": members}))
}

/// A workload of one pod.
pub(crate) fn workload(name: &str, queue: &str, gpus: u32) -> Doc {
    gang(name, queue, [pods("main", 1, gpus)])
}

pub(crate) fn gang(name: &str, queue: &str, pod_sets: impl IntoIterator<Item = Doc>) -> Doc {
    let pod_sets: Vec<_> = pod_sets.into_iter().map(|pod_set| pod_set.0).collect();
    object(KUEUE, "Workload", name).set("spec", json!({"queueName": queue, "podSets": pod_sets}))
}

pub(crate) fn pods(name: &str, count: u32, gpus: u32) -> Doc {
    Doc(json!({"name": name, "count": count, "template": template(gpus)}))
}

pub(crate) fn template(gpus: u32) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {GPU: gpus}}}]}})
}

pub(crate) fn job(name: &str, queue: &str, parallelism: u32) -> Doc {
    let spec = json!({"parallelism": parallelism, "template": template(1)});
    object("batch/v1", "Job", name).label(QUEUE_LABEL, queue).set("spec", spec)
}

pub(crate) fn pod(name: &str, gpus: u32) -> Doc {
    object("v1", "Pod", name).set("spec", template(gpus)["spec"].take())
}

/// A member of a Kueue Pod group.
pub(crate) fn grouped_pod(name: &str, queue: &str, group: &str, total: u32) -> Doc {
    let pod = pod(name, 1).label(QUEUE_LABEL, queue).label("kueue.x-k8s.io/pod-group-name", group);
    pod.annotate("kueue.x-k8s.io/pod-group-total-count", &total.to_string())
}

pub(crate) fn volcano_queue(name: &str) -> Doc {
    object(VOLCANO, "Queue", name).set("spec", json!({}))
}

pub(crate) fn volcano_actions(actions: &str) -> Doc {
    let data = json!({"volcano-scheduler.conf": format!("actions: {actions}")});
    object("v1", "ConfigMap", "volcano-scheduler-configmap").set("data", data)
}

pub(crate) fn volcano_job(name: &str, queue: &str, replicas: u32, gpus: u32) -> Doc {
    let task = json!({"name": "main", "replicas": replicas, "template": template(gpus)});
    object("batch.volcano.sh/v1alpha1", "Job", name).set("spec", json!({"queue": queue, "tasks": [task]}))
}

/// Its `minMember` is the sum of the floors.
pub(crate) fn pod_group(name: &str, floors: &[(&str, u32)]) -> Doc {
    let total: u32 = floors.iter().map(|(_, floor)| floor).sum();
    let floors: Value = floors.iter().copied().collect();
    object(VOLCANO, "PodGroup", name).set("spec", json!({"minMember": total, "minTaskMember": floors}))
}

/// A Pod of a Volcano PodGroup, named `GROUP-ROLE-INDEX`.
pub(crate) fn member(group: &str, role: &str, index: u32) -> Doc {
    let pod = pod(&format!("{group}-{role}-{index}"), 1);
    pod.annotate("scheduling.k8s.io/group-name", group).annotate("volcano.sh/task-spec", role)
}

impl Doc {
    /// Steps of the path are parted by dots, and a number indexes a list.
    pub(crate) fn set(mut self, path: &str, value: impl Into<Value>) -> Doc {
        let place = path.split('.').fold(&mut self.0, |place, step| match step.parse::<usize>() {
            Ok(index) => &mut place[index],
            Err(_) => &mut place[step],
        });
        *place = value.into();
        self
    }

    pub(crate) fn label(mut self, key: &str, value: &str) -> Doc {
        self.0["metadata"]["labels"][key] = value.into();
        self
    }

    pub(crate) fn annotate(mut self, key: &str, value: &str) -> Doc {
        self.0["metadata"]["annotations"][key] = value.into();
        self
    }

    pub(crate) fn flavors(self, quotas: &[(&str, u32)]) -> Doc {
        let flavor =
            |&(name, gpus): &(&str, u32)| json!({"name": name, "resources": [{"name": GPU, "nominalQuota": gpus}]});
        let flavors: Vec<_> = quotas.iter().map(flavor).collect();
        self.set("spec.resourceGroups", json!([{"coveredResources": [GPU], "flavors": flavors}]))
    }

    /// Adds a resource to the first group, with this quota in each flavor.
    pub(crate) fn covering(mut self, resource: &str, quota: impl Into<Value>) -> Doc {
        let (group, quota) = (&mut self.0["spec"]["resourceGroups"][0], quota.into());
        group["coveredResources"].as_array_mut().unwrap().push(resource.into());
        for flavor in group["flavors"].as_array_mut().unwrap() {
            flavor["resources"].as_array_mut().unwrap().push(json!({"name": resource, "nominalQuota": quota}));
        }
        self
    }

    pub(crate) fn borrowing_limit(self, gpus: u32) -> Doc {
        self.set("spec.resourceGroups.0.flavors.0.resources.0.borrowingLimit", gpus)
    }

    pub(crate) fn lending_limit(self, gpus: u32) -> Doc {
        self.set("spec.resourceGroups.0.flavors.0.resources.0.lendingLimit", gpus)
    }

    pub(crate) fn within(self, cohort: &str) -> Doc {
        let field = if self.0["kind"] == "Cohort" { "spec.parentName" } else { "spec.cohortName" };
        self.set(field, cohort)
    }

    pub(crate) fn strict(self) -> Doc {
        self.set("spec.queueingStrategy", "StrictFIFO")
    }

    pub(crate) fn preempts(self, policy: &str) -> Doc {
        self.set("spec.preemption.withinClusterQueue", policy)
    }

    pub(crate) fn reclaims(self, policy: &str) -> Doc {
        self.set("spec.preemption.reclaimWithinCohort", policy)
    }

    pub(crate) fn preempts_to_borrow(self) -> Doc {
        self.reclaims("LowerPriority").set("spec.preemption.borrowWithinCohort.policy", "LowerPriority")
    }

    pub(crate) fn checked_by(self, check: &str) -> Doc {
        self.set("spec.admissionChecksStrategy.admissionChecks", json!([{"name": check}]))
    }

    pub(crate) fn usage_based(self) -> Doc {
        self.set("spec.admissionScope.admissionMode", "UsageBasedAdmissionFairSharing")
    }

    pub(crate) fn stop(self, policy: &str) -> Doc {
        self.set("spec.stopPolicy", policy)
    }

    pub(crate) fn weight(self, weight: u32) -> Doc {
        self.set("spec.fairSharing.weight", weight)
    }

    pub(crate) fn ready(self, ready: bool) -> Doc {
        self.set("status.conditions", json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]))
    }

    pub(crate) fn tainted(self, effect: &str) -> Doc {
        self.set("spec.taints", json!([{"key": "repair", "effect": effect}]))
    }

    pub(crate) fn priority(self, priority: i32) -> Doc {
        self.set("spec.priority", priority)
    }

    pub(crate) fn limited_to(self, limit: &str) -> Doc {
        self.annotate("usher/time-limit", limit)
    }

    pub(crate) fn grace(self, seconds: u32) -> Doc {
        self.set("spec.podSets.0.template.spec.terminationGracePeriodSeconds", seconds)
    }

    /// The status of a one-PodSet workload that another scheduler admitted, with its pods on these hosts.
    pub(crate) fn admitted_in(self, queue: &str, hosts: &[&str]) -> Doc {
        let pod_set = &self.0["spec"]["podSets"][0];
        let mut held = json!({"name": pod_set["name"], "count": pod_set["count"], "flavors": {GPU: "default"}});
        if !hosts.is_empty() {
            let domains: Vec<_> = hosts.iter().map(|host| json!({"values": [host], "count": 1})).collect();
            held["topologyAssignment"] = json!({"levels": [HOST], "domains": domains});
        }
        let condition = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": "1970-01-01T00:00:00Z"});
        self.set("apiVersion", "kueue.x-k8s.io/v1beta1")
            .set("status.admission", json!({"clusterQueue": queue, "podSetAssignments": [held]}))
            .set("status.conditions", ["QuotaReserved", "Admitted"].map(condition))
    }

    pub(crate) fn at_least(self, pods: u32) -> Doc {
        self.set("minCount", pods)
    }

    pub(crate) fn requesting(self, requests: Value) -> Doc {
        self.set("template.spec.containers.0.resources.requests", requests)
    }

    pub(crate) fn app(self, app: &str) -> Doc {
        self.set("template.metadata.labels.app", app)
    }

    pub(crate) fn avoiding(self, app: &str, level: &str) -> Doc {
        self.set(ANTI_AFFINITY, json!([{"topologyKey": level, "labelSelector": {"matchLabels": {"app": app}}}]))
    }

    pub(crate) fn on_port(self, port: Value) -> Doc {
        self.set("template.spec.containers.0.ports", [port])
    }

    pub(crate) fn required(self, level: &str) -> Doc {
        self.set("topologyRequest.required", level)
    }

    pub(crate) fn sliced(self, level: &str, size: u32) -> Doc {
        self.set("topologyRequest.podSetSliceRequiredTopology", level).set("topologyRequest.podSetSliceSize", size)
    }
}
