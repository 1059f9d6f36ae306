//! A controller between a real usher server and a [`FakeCluster`], stepped by hand. All is in the namespace `a`.

use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use std::time::Instant;

use serde_json::{Value, json};
use usher_api::{Background, Client, ClientOptions, Config, Log, Server};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::codes::EventKind;
use usher_replay::query::LogQuery;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::fake_cluster::FakeCluster;
use super::jobs::run_job_controller;
use crate::cluster::{Mode, Resource, Sources, text};
use crate::control::Controller;
use crate::link::{Handler, Link};
use crate::options::{ControlOptions, Options};
use crate::session::workloads_in;
use crate::vocabulary::*;

pub(super) const GPU: &str = "example.com/gpu";

pub(super) struct Harness {
    pub(super) usher: Client,
    /// How often usher has told a workload to shrink.
    pub(super) shrinks: usize,
    fake_cluster: Rc<RefCell<FakeCluster>>,
    link: Link,
    controller: Controller,
    /// The last of usher's records that the controller was told of.
    seen: u64,
    _server: Background,
}

impl Harness {
    /// Nodes `n0`, `n1` and so on with one GPU each, and the queue `q`.
    pub(super) fn new(nodes: u32, quota: u32) -> Harness {
        let server = Server::start(Config::new(Log::memory())).unwrap().spawn();
        let (usher, fake_cluster) = (Client::new(server.url(), ClientOptions::default()).unwrap(), Rc::default());
        let link = Link::new(usher.clone(), Rc::<RefCell<FakeCluster>>::clone(&fake_cluster), Mode::Control);
        let mut harness = Harness {
            usher,
            shrinks: 0,
            fake_cluster,
            link,
            controller: Controller::new(&[]),
            seen: 0,
            _server: server,
        };
        let flavors = json!([{"name": "f", "resources": [{"name": GPU, "nominalQuota": quota}]}]);
        let queue = json!({
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": [GPU], "flavors": flavors}],
        });
        let named = |name: &str, spec: Value| json!({"metadata": {"name": name}, "spec": spec});
        let actions = json!({"volcano-scheduler.conf": "actions: enqueue, allocate, preempt"});
        let objects = [
            (Resource::VolcanoConfig, json!({"metadata": key("volcano-scheduler-configmap"), "data": actions})),
            (Resource::PriorityClass, json!({"metadata": {"name": "urgent"}, "value": 1})),
            (Resource::Namespace, json!({"metadata": {"name": "a", "labels": {CONTROLLED: "true"}}})),
            (Resource::Topology, named("t", json!({"levels": [{"nodeLabel": HOSTNAME_LABEL}]}))),
            (Resource::Flavor, named("f", json!({"nodeLabels": {"pool": "gpu"}, "topologyName": "t"}))),
            (Resource::ClusterQueue, named("q", queue)),
            (Resource::Queue, named("default", json!({}))),
            (Resource::LocalQueue, json!({"metadata": key("q"), "spec": {"clusterQueue": "q"}})),
            (Resource::WorkloadPriorityClass, json!({"metadata": {"name": "urgent"}, "value": 1})),
        ];
        let nodes = (0..nodes).map(|number| (Resource::Node, node(&format!("n{number}"))));
        objects.into_iter().chain(nodes).for_each(|(resource, object)| harness.fake_cluster().create(resource, object));
        harness.restart();
        harness.settle();
        harness
    }

    pub(super) fn fake_cluster(&self) -> RefMut<'_, FakeCluster> {
        self.fake_cluster.borrow_mut()
    }

    /// The bridge forgets everything.
    pub(super) fn restart(&mut self) {
        let options = Options { kubeconfig: None, context: None, kueue_config: Key::default() };
        let sources = Sources::to_control(
            &options,
            &ControlOptions { namespaces: Vec::new(), volcano_config: Key::default(), job_kinds: &[] },
        );
        (self.link, self.controller) =
            (Link::new(self.usher.clone(), self.fake_cluster.clone(), Mode::Control), Controller::new(&[]));
        self.fake_cluster().watched.clear();
        for resource in sources.resources() {
            let listed = self.fake_cluster().list(resource);
            self.link.take(listed, &mut self.controller);
        }
        self.link.compare_all(&sources, &mut self.controller).unwrap();
    }

    /// One step, after the watches have delivered at most this much.
    pub(super) fn step(&mut self, watched: usize) {
        for _ in 0..watched {
            let Some(watched) = self.fake_cluster().watched.pop_front() else { break };
            self.link.take(watched, &mut self.controller);
        }
        for record in self.usher.log(&LogQuery { after: Some(self.seen), ..LogQuery::default() }).unwrap().items {
            self.seen = record.seq;
            let effects = record.cycle.iter().flat_map(|cycle| &cycle.effects);
            self.shrinks += effects.filter(|effect| effect.effect == EventKind::Shrink).count();
            self.controller.decided(&self.link, workloads_in(record));
        }
        self.controller.step(&mut self.link).unwrap();
    }

    /// Steps until nothing is left to do, or to try again.
    pub(super) fn settle(&mut self) {
        for _ in 0..200 {
            self.step(usize::MAX);
            let is_current = self.fake_cluster().watched.is_empty() && self.usher.head(None).unwrap().seq == self.seen;
            match self.controller.next_step().filter(|_| self.controller.is_busy()) {
                None if is_current => return,
                Some(time) if is_current => std::thread::sleep(time.saturating_duration_since(Instant::now())),
                _ => {}
            }
        }
        panic!("the bridge never comes to rest");
    }

    pub(super) fn add(&mut self, pods: impl IntoIterator<Item = Value>) {
        pods.into_iter().for_each(|pod| self.fake_cluster().create(Resource::Pod, pod));
        self.settle();
    }

    pub(super) fn create(&mut self, resource: Resource, object: Value) {
        self.fake_cluster().create(resource, object);
        self.run_jobs();
    }

    /// Until neither the bridge nor the Job controller has anything left to do.
    pub(super) fn run_jobs(&mut self) {
        loop {
            self.settle();
            let before = self.fake_cluster().version();
            run_job_controller(&mut self.fake_cluster());
            if self.fake_cluster().version() == before {
                return;
            }
        }
    }

    pub(super) fn succeed(&mut self, pod: &str) {
        self.edit(pod, json!({"status": {"phase": "Succeeded"}}));
        self.run_jobs();
    }

    /// A workload's pods that were let through, and have neither ended nor been deleted.
    pub(super) fn running(&self, workload: &str) -> Vec<String> {
        let runs = |pod: &Value| pod["spec"]["schedulingGates"].is_null() && pod["status"].is_null();
        self.pods(workload, |pod| runs(pod) && pod["metadata"]["deletionTimestamp"].is_null())
    }

    pub(super) fn stopping(&self, workload: &str) -> Vec<String> {
        self.pods(workload, |pod| !pod["metadata"]["deletionTimestamp"].is_null())
    }

    fn pods(&self, workload: &str, is_wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        let fake_cluster = self.fake_cluster();
        let pods = fake_cluster
            .all(Resource::Pod)
            .filter(|(key, pod)| key.name.split('-').next() == Some(workload) && is_wanted(pod));
        pods.map(|(key, _)| key.name.to_string()).collect()
    }

    pub(super) fn job(&self, name: &str) -> Value {
        self.fake_cluster().objects[&(batch_jobs(), key(name))].clone()
    }

    pub(super) fn edit(&mut self, pod: &str, patch: Value) {
        self.fake_cluster().patch(Resource::Pod, &key(pod), &patch);
        self.settle();
    }

    pub(super) fn remove(&mut self, pod: &str) {
        self.fake_cluster().remove(Resource::Pod, &key(pod));
        self.settle();
    }

    pub(super) fn pod(&self, name: &str) -> Value {
        self.fake_cluster().objects[&(Resource::Pod, key(name))].clone()
    }

    /// Empty while it is gated.
    pub(super) fn node_of(&self, pod: &str) -> String {
        text(&self.pod(pod)["spec"]["nodeSelector"][HOSTNAME_LABEL]).to_owned()
    }

    pub(super) fn is_deleted(&self, pod: &str) -> bool {
        !self.pod(pod)["metadata"]["deletionTimestamp"].is_null()
    }

    pub(super) fn reason(&self, pod: &str) -> String {
        text(&self.pod(pod)["metadata"]["annotations"][REASON]).split(':').next().unwrap().to_owned()
    }

    pub(super) fn workload(&self, name: &str) -> Option<WorkloadView> {
        self.usher.workload(&key(name), None).ok()
    }

    pub(super) fn state(&self, name: &str) -> Option<WorkloadState> {
        self.workload(name).map(|view| view.state)
    }
}

impl Controller {
    /// Looking again at a stranded pod goes on for as long as its grace period, and does not count.
    fn is_busy(&self) -> bool {
        !self.to_reconcile.is_empty() || !self.status_pending.is_empty() || self.writes.is_backing_off()
    }
}

pub(super) fn key(name: &str) -> Key {
    Key::new("a", name)
}

pub(super) fn node(name: &str) -> Value {
    let status = json!({"allocatable": {GPU: 1, "pods": 10}, "conditions": [{"type": "Ready", "status": "True"}]});
    json!({"metadata": {"name": name, "labels": {HOSTNAME_LABEL: name, "pool": "gpu"}}, "status": status})
}

/// Gated, and of one GPU.
pub(super) fn lone(name: &str) -> Value {
    let containers = json!([{"name": "main", "resources": {"requests": {GPU: 1}}}]);
    let metadata = json!({"namespace": "a", "name": name, "labels": {QUEUE_NAME: "q"}});
    json!({"metadata": metadata, "spec": {"containers": containers, "schedulingGates": [{"name": GATE}]}})
}

pub(super) fn urgent(mut pod: Value) -> Value {
    pod["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
    pod
}

/// Named `group-index`, with anything after a further dash.
pub(super) fn member(name: &str, total: usize) -> Value {
    let (mut pod, parts) = (lone(name), name.split('-').collect::<Vec<_>>());
    pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = parts[0].into();
    pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-index"] = parts[1].into();
    pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": total.to_string()});
    pod
}

pub(super) fn group(name: &str, total: usize) -> Vec<Value> {
    (0..total).map(|index| member(&format!("{name}-{index}"), total)).collect()
}

pub(super) fn pod_group(name: &str, least: usize) -> Value {
    json!({"metadata": key(name), "spec": {"minMember": least}})
}

pub(super) fn urgent_pod_group(name: &str, least: usize) -> Value {
    let mut group = pod_group(name, least);
    group["spec"]["priorityClassName"] = "urgent".into();
    group
}

/// Its name starts with its PodGroup's and a dash.
pub(super) fn volcano_member(name: &str) -> Value {
    let (mut pod, annotations) = (lone(name), json!({VOLCANO_GROUP_NAME: name.split('-').next()}));
    (pod["metadata"]["labels"], pod["metadata"]["annotations"]) = (json!({}), annotations);
    pod
}

pub(super) fn batch_jobs() -> Resource {
    Resource::Job(&usher_manifests::JobKind::built_in()[0])
}
