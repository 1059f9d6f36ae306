//! Builds a timeline, plays it, and asks why.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::State;
use usher_engine::model::{Key, Span, Timestamp};
use usher_manifests::{Batch, Names, Timeline, format_time};
use usher_replay::simulate::{Evictions, Options, simulate};
use usher_replay::why::{Fixes, Why, why};
use usher_replay::{Past, Scope};
use usher_store::MemoryLog;

pub(crate) const GPU: &str = "nvidia.com/gpu";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

#[derive(Clone, Default)]
pub(crate) struct Scenario {
    lines: Vec<Value>,
    now: Timestamp,
    pub(crate) evictions: Evictions,
}

pub(crate) struct Simulated {
    pub(crate) past: Past,
    pub(crate) state: Arc<State>,
}

/// A Workload, named `namespace/name`, in the queue that is named as its namespace.
pub(crate) fn job(name: &str, pods: u32, gpus: u32) -> Value {
    let (namespace, name) = name.split_once('/').unwrap();
    let containers = json!([{"name": "main", "resources": {"requests": {GPU: gpus}}}]);
    json!({"apiVersion": KUEUE, "kind": "Workload", "metadata": {"namespace": namespace, "name": name},
        "spec": {"queueName": namespace, "priority": 0,
            "podSets": [{"name": "main", "count": pods, "template": {"spec": {"containers": containers}}}]}})
}

/// A ClusterQueue in the cohort `all`, with GPUs by flavor.
pub(crate) fn queue(name: &str, quotas: &[(&str, u32)]) -> Value {
    let flavor =
        |(flavor, gpus): &(&str, u32)| json!({"name": flavor, "resources": [{"name": GPU, "nominalQuota": gpus}]});
    let groups = json!([{"coveredResources": [GPU], "flavors": quotas.iter().map(flavor).collect::<Vec<_>>()}]);
    object("ClusterQueue", name, json!({"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}))
}

/// A Job in a Volcano Queue, whose pods take 4 GPUs each.
pub(crate) fn volcano_job(name: &str, queue: &str, least: u32, pods: u32) -> Value {
    let containers = json!([{"name": "main", "resources": {"limits": {GPU: 4}}}]);
    let tasks = json!([{"name": "main", "replicas": pods, "template": {"spec": {"containers": containers}}}]);
    json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"namespace": "v", "name": name},
        "spec": {"schedulerName": "volcano", "queue": queue, "minAvailable": least, "tasks": tasks}})
}

pub(crate) fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": KUEUE, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) trait Manifest: Sized {
    /// Sets the field at a JSON pointer, whose parent must exist.
    fn with(self, pointer: &str, value: impl Into<Value>) -> Self;

    fn priority(self, priority: i32) -> Self {
        self.with("/spec/priority", priority)
    }

    fn within(self, level: &str) -> Self {
        self.with("/spec/podSets/0/topologyRequest", json!({"required": level}))
    }

    fn runtime(self, runtime: &str) -> Self {
        self.with("/metadata/annotations", json!({"usher/runtime": runtime}))
    }

    fn preempting(self) -> Self {
        self.with("/spec/preemption", json!({"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}))
    }
}

impl Manifest for Value {
    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Value {
        let (parent, field) = pointer.rsplit_once('/').unwrap();
        self.pointer_mut(parent).unwrap()[field] = value.into();
        self
    }
}

impl Scenario {
    /// With the flavors `h100` and `a100`, which have no topology.
    pub(crate) fn new() -> Scenario {
        let flavor = |name| object("ResourceFlavor", name, json!({"nodeLabels": {"model": name}}));
        Scenario::default().now(flavor("h100")).now(flavor("a100"))
    }

    /// Gives `h100` a rack for each entry, with that many nodes of 8 GPUs, all in one block.
    pub(crate) fn racks(mut self, racks: &[u32]) -> Scenario {
        let levels = ["block", "rack", "kubernetes.io/hostname"].map(|label| json!({"nodeLabel": label}));
        self = self.now(object("Topology", "hall", json!({"levels": levels})));
        self = self.now(object(
            "ResourceFlavor",
            "h100",
            json!({"nodeLabels": {"model": "h100"}, "topologyName": "hall"}),
        ));
        for (rack, &nodes) in (1..).zip(racks) {
            for node in 1..=nodes {
                let name = format!("r{rack}-n{node}");
                let labels =
                    json!({"model": "h100", "block": "b1", "rack": format!("r{rack}"), "kubernetes.io/hostname": name});
                let status =
                    json!({"allocatable": {GPU: 8, "pods": 110}, "conditions": [{"type": "Ready", "status": "True"}]});
                self = self.now(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "status": status}));
            }
        }
        self
    }

    /// Adds a ClusterQueue, and a LocalQueue for it in the namespace of its name.
    pub(crate) fn queue(self, queue: Value) -> Scenario {
        let name = queue["metadata"]["name"].as_str().unwrap();
        let local = object("LocalQueue", name, json!({"clusterQueue": name})).with("/metadata/namespace", name);
        self.now(queue).now(local)
    }

    /// In the same request as the last line.
    pub(crate) fn now(self, manifest: Value) -> Scenario {
        self.line("apply", manifest)
    }

    /// A minute after the last line.
    pub(crate) fn then(self, manifest: Value) -> Scenario {
        self.after(60).now(manifest)
    }

    pub(crate) fn after(mut self, seconds: u64) -> Scenario {
        self.now = self.now + Span::seconds(seconds);
        self
    }

    pub(crate) fn finish(self, workload: &str) -> Scenario {
        self.line("finish", workload.into())
    }

    pub(crate) fn line(mut self, verb: &str, what: Value) -> Scenario {
        self.lines.push(json!({"at": format_time(self.now), verb: what}));
        self
    }

    /// The manifest that was last applied under this name.
    pub(crate) fn manifest(&self, kind: &str, name: &str) -> Value {
        let mut manifests = self.lines.iter().map(|line| &line["apply"]);
        manifests.rfind(|manifest| manifest["kind"] == kind && manifest["metadata"]["name"] == name).unwrap().clone()
    }

    pub(crate) fn play(&self) -> Simulated {
        let text: String = self.lines.iter().map(|line| format!("{line}\n")).collect();
        let timeline = Timeline::new("story.jsonl", text.as_bytes(), Names::new(0));
        let options = Options { until: Some(self.now), evictions: self.evictions, ..Options::default() };
        let mut log = MemoryLog::default();
        let head = simulate(&options, Batch::default(), vec![timeline], &mut log).unwrap().head;
        let past = Past::offline(Arc::new(log.history()));
        Simulated { state: past.state_at(head.seq()).unwrap(), past }
    }

    pub(crate) fn why(&self, workload: &str) -> Why {
        self.play().why(workload, &Scope::default())
    }
}

impl Simulated {
    pub(crate) fn why(&self, workload: &str, scope: &Scope) -> Why {
        why(&self.past, &self.state, &key(workload), Fixes::Prove, scope).unwrap()
    }
}

pub(crate) fn key(workload: &str) -> Key {
    let (namespace, name) = workload.split_once('/').unwrap();
    Key::new(namespace, name)
}

pub(crate) fn blockers(why: &Why) -> Vec<&str> {
    why.current.blockers.iter().map(|blocker| blocker.reason.as_str()).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, words: &str) {
    assert!(text.contains(words), "{text}");
}
