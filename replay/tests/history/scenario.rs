//! Timelines built line by line, and simulated into a log in memory.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::{Change, Finished, Key, Record, Timestamp};
use usher_engine::rules::RULES;
use usher_engine::{Archive, Driver, Journal, Request};
use usher_manifests::{Batch, Names, Reader, Step, Timeline, format_time, parse_time};
use usher_replay::query::{self, LogQuery};
use usher_replay::simulate::{Evictions, Options, simulate};
use usher_replay::{Past, Scope};
use usher_store::{Append, MemoryLog};

pub(crate) const NOW: Timestamp = Timestamp(0);
pub(crate) const GPU: &str = "nvidia.com/gpu";
const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

#[derive(Default)]
pub(crate) struct Scenario {
    lines: Vec<String>,
    second: i64,
    pub(crate) evictions: Evictions,
}

impl Scenario {
    /// Queues of one cohort, each with a namespace of its name.
    pub(crate) fn with_queues(queues: &[(&str, u32)]) -> Scenario {
        let mut scenario = Scenario::default();
        scenario.apply(object(KUEUE, "ResourceFlavor", "h100", json!({})));
        for &(name, gpus) in queues {
            let local = object(KUEUE, "LocalQueue", &format!("{name}/main"), json!({ "clusterQueue": name }));
            scenario.apply(queue(name, gpus)).apply(local);
        }
        scenario
    }

    /// Gives the flavor a topology of nodes with 4 GPUs each.
    pub(crate) fn on_nodes(&mut self, count: u32) -> &mut Scenario {
        let flavor = json!({ "nodeLabels": { "gpu": "h100" }, "topologyName": "flat" });
        self.apply(object(KUEUE, "Topology", "flat", json!({ "levels": [{ "nodeLabel": "kubernetes.io/hostname" }] })));
        self.apply(object(KUEUE, "ResourceFlavor", "h100", flavor));
        (1..=count).fold(self, |scenario, index| scenario.apply(node(&format!("n{index}"), true)))
    }

    pub(crate) fn at(&mut self, second: i64) -> &mut Scenario {
        self.second = second;
        self
    }

    pub(crate) fn line(&mut self, action: &str, value: impl Into<Value>) -> &mut Scenario {
        self.lines.push(json!({ "at": time(self.second), action: value.into() }).to_string());
        self
    }

    pub(crate) fn apply(&mut self, manifest: Value) -> &mut Scenario {
        self.line("apply", manifest)
    }

    pub(crate) fn submit(&mut self, name: &str, gpus: u32) -> &mut Scenario {
        self.apply(workload(name, gpus))
    }

    pub(crate) fn text(&self) -> String {
        self.lines.join("\n")
    }

    pub(crate) fn run(&self) -> Past {
        simulated(&self.text(), self.evictions)
    }

    /// As a server would log it, with no runner to finish or stop anything.
    pub(crate) fn served(&self) -> Past {
        let mut journal = Served(MemoryLog::default());
        let mut driver = Driver::start(Default::default(), RULES, parse_time(&time(0)).unwrap(), &mut journal);
        for step in Timeline::new("scene", self.lines.join("\n").as_bytes(), Names::new(0)) {
            let Step { at, batch, .. } = step.unwrap();
            while let Some(due) = driver.state().next_deadline().filter(|&due| due <= at) {
                driver.tick(due, &mut journal);
                while driver.cycle(&mut journal) {}
            }
            let changes = usher_replay::changes(batch.items).0;
            driver.submit(Request { time: at, changes, ..Request::default() }, &mut journal).unwrap();
            while driver.cycle(&mut journal) {}
        }
        journal.0.commit().unwrap();
        Past::offline(Arc::new(journal.0.history()))
    }
}

struct Served(MemoryLog);

impl Archive for Served {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for Served {
    fn append(&mut self, record: Record, _: Vec<Finished>) {
        self.0.append(&record).unwrap();
    }
}

/// `speech/urgent` takes back, at 60 s, what `vision/big` borrowed after a cut of vision's quota at 30 s.
pub(crate) fn quota_cut() -> Past {
    let mut scenario = Scenario::with_queues(&[("vision", 8), ("speech", 4)]);
    scenario.at(10).submit("vision/big", 8);
    scenario.at(30).apply(queue("vision", 5));
    scenario.at(60).submit("speech/urgent", 4);
    scenario.at(100).line("finish", "speech/urgent");
    scenario.at(300).line("finish", "vision/big");
    scenario.run()
}

pub(crate) fn simulated(lines: &str, evictions: Evictions) -> Past {
    let (mut log, options) = (MemoryLog::default(), Options { evictions, ..Options::default() });
    let timeline = Timeline::new("scene", lines.as_bytes(), Names::new(0));
    simulate(&options, Batch::default(), vec![timeline], &mut log).unwrap_or_else(|error| panic!("{error}\n{lines}"));
    Past::offline(Arc::new(log.history()))
}

pub(crate) fn object(api: &str, kind: &str, name: &str, spec: Value) -> Value {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => json!({ "namespace": namespace, "name": name }),
        None => json!({ "name": name }),
    };
    json!({ "apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec })
}

pub(crate) fn queue(name: &str, gpus: u32) -> Value {
    let flavors = json!([{ "name": "h100", "resources": [{ "name": GPU, "nominalQuota": gpus }] }]);
    let spec = json!({
        "cohortName": "lab",
        "namespaceSelector": {},
        "preemption": { "reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority" },
        "resourceGroups": [{ "coveredResources": [GPU], "flavors": flavors }],
    });
    object(KUEUE, "ClusterQueue", name, spec)
}

pub(crate) fn node(name: &str, ready: bool) -> Value {
    let mut node = object("v1", "Node", name, json!({}));
    node["metadata"]["labels"] = json!({ "gpu": "h100", "kubernetes.io/hostname": name });
    let conditions = json!([{ "type": "Ready", "status": if ready { "True" } else { "False" } }]);
    node["status"] = json!({ "allocatable": { GPU: 4, "pods": 110 }, "conditions": conditions });
    node
}

pub(crate) fn pod_spec() -> Value {
    json!({ "containers": [{ "name": "main", "resources": { "limits": { GPU: 1 } } }] })
}

/// One GPU for each pod.
pub(crate) fn workload(name: &str, gpus: u32) -> Value {
    let pod_sets = json!([{ "name": "main", "count": gpus, "template": { "spec": pod_spec() } }]);
    object(KUEUE, "Workload", name, json!({ "queueName": "main", "podSets": pod_sets }))
}

pub(crate) fn lasting(mut workload: Value, seconds: u32) -> Value {
    workload["metadata"]["annotations"] = json!({ "usher/runtime": format!("{seconds}s") });
    workload
}

/// A member of the Kueue Pod group `vision/gang`, which has two.
pub(crate) fn member(name: &str, phase: &str) -> Value {
    let mut pod = object("v1", "Pod", &format!("vision/{name}"), pod_spec());
    pod["metadata"]["labels"] = json!({ "kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/pod-group-name": "gang" });
    pod["metadata"]["annotations"] = json!({ "kueue.x-k8s.io/pod-group-total-count": "2" });
    pod["status"] = json!({ "phase": phase });
    pod
}

pub(crate) fn changes(manifest: &Value) -> Vec<Change> {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("change", manifest.to_string().as_bytes()).unwrap();
    usher_replay::changes(reader.finish().unwrap().items).0
}

pub(crate) fn time(second: i64) -> String {
    format_time(Timestamp(1_767_225_600_000 + second * 1000))
}

pub(crate) fn key(name: &str) -> Key {
    name.split_once('/').map_or_else(|| Key::global(name), |(namespace, name)| Key::new(namespace, name))
}

pub(crate) fn all() -> Scope {
    Scope::default()
}

/// The first record with this action on this object.
pub(crate) fn record(past: &Past, action: &str, object: &str) -> u64 {
    let query = LogQuery { action: Some(action.into()), object: Some(object.into()), ..LogQuery::default() };
    query::records(past, &query, NOW, &all()).unwrap().items[0].seq
}
