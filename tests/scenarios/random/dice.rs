//! Draws a cluster, and what happens to it.

use fastrand::Rng;
use usher_engine::rules::CROWD;

use crate::harness::*;

const QUEUES: [&str; 4] = ["a", "b", "c", "d"];
const NODES: [&str; 5] = ["n1", "n2", "n3", "n4", "n5"];
const WORKLOADS: [&str; 12] = ["w0", "w1", "w2", "w3", "w4", "w5", "w6", "w7", "w8", "w9", "g", "h"];

#[derive(Clone, Copy, Default)]
pub(super) struct Features {
    pub(super) topology: bool,
    pub(super) fair: bool,
    pub(super) timers: bool,
    pub(super) gangs: bool,
    pub(super) crowd: bool,
    pub(super) separation: bool,
    pub(super) policy: bool,
}

pub(super) struct Dice {
    rng: Rng,
    with: Features,
}

impl Dice {
    pub(super) fn history(seed: u64, features: impl Fn(&mut Rng) -> Features, steps: usize) -> Scenario {
        let mut rng = Rng::with_seed(seed);
        let mut dice = Dice { with: features(&mut rng), rng };
        // Some histories begin under the first rules, and are upgraded on the way.
        let upgrade_at = (seed % 4 == 3).then_some(steps / 3);
        let mut cluster = Scenario::under_rules(upgrade_at.map_or(RULES, |_| 1), dice.cluster());
        for step in 0..steps {
            if upgrade_at == Some(step) {
                cluster.upgrade();
            }
            dice.step(&mut cluster);
        }
        cluster
    }

    fn cluster(&mut self) -> Vec<Doc> {
        let mut docs = vec![self.configuration(), self.flavor("default"), self.flavor("spot"), self.cohort()];
        docs.extend([check("budget"), provisioning_check("nodes"), priority_class("high", 2), self.topology()]);
        docs.extend(QUEUES.map(|name| self.queue(name)));
        docs.extend(NODES.map(|name| self.node(name)));
        docs.extend(["v", "u", "lab"].map(volcano_queue).into_iter().filter(|_| self.with.gangs));
        docs.extend([local_queue("extra", "a"), volcano_actions("allocate, reclaim, preempt")]);
        docs.extend(self.with.policy.then(|| self.policy()));
        for index in (0..CROWD + 4).filter(|_| self.with.crowd) {
            let shape = pods(&format!("shape{index}"), 1, self.rng.u32(3..12));
            docs.push(gang(&format!("crowd{index}"), QUEUES[index % 2], [shape]).priority(self.rng.i32(0..3)));
        }
        docs
    }

    fn step(&mut self, cluster: &mut Scenario) {
        if self.one_in(6) {
            return cluster.pass(self.pick(&[1, 5, 30, 100]));
        }
        let size = self.pick(&[1, 1, 1, 2, 4]);
        let changes = (0..size).flat_map(|_| self.changes(cluster)).collect();
        // Some requests make no sense where they fall. The harness checks that those change nothing.
        cluster.request(changes).ok();
    }

    fn changes(&mut self, cluster: &Scenario) -> Vec<Change> {
        if self.with.policy && self.one_in(40) {
            return if self.one_in(4) {
                vec![deletion(Kind::SchedulingPolicy, "default")]
            } else {
                changes([self.policy()])
            };
        }
        match self.rng.u32(..20) {
            0..8 => changes([self.workload()]),
            8..10 => self.resize(cluster).into_iter().collect(),
            10..15 => self.signal(cluster).into_iter().collect(),
            15 => vec![self.deletion()],
            16 if self.one_in(4) => {
                vec![Change::Settings(Settings {
                    observe: self.one_in(5),
                    wait_for_stop: self.one_in(3),
                    max_grace: None,
                    track_pods: self.one_in(3),
                })]
            }
            _ if self.with.gangs && self.rng.bool() => changes(self.gang_objects()),
            _ => changes([self.object()]),
        }
    }

    fn object(&mut self) -> Doc {
        if self.with.separation && self.one_in(4) {
            return self.outside_pod();
        }
        let (name, host, flavor) = (self.pick(&QUEUES), self.pick(&NODES), self.pick(&["default", "spot"]));
        match self.rng.u32(..if self.with.topology || self.with.gangs { 20 } else { 10 }) {
            0..4 => self.queue(name),
            4 => self.cohort(),
            5 => self.flavor(flavor),
            6 => self.configuration(),
            7 => priority_class("high", self.rng.i32(0..4)),
            8 => local_queue("extra", name).stop(self.pick(&["None", "None", "Hold", "HoldAndDrain"])),
            9 => object("v1", "Namespace", "default").label("team", self.pick(&["red", "blue"])),
            10 => self.topology(),
            11..13 => outside_usage(host, self.rng.u32(..4)),
            _ => self.node(host),
        }
    }

    fn deletion(&mut self) -> Change {
        match self.rng.u32(..12) {
            0..2 => deletion(Kind::ClusterQueue, self.pick(&QUEUES)),
            2 => deletion(Kind::ResourceFlavor, "spot"),
            3 => {
                let objects = [(Kind::Cohort, "inner"), (Kind::Topology, "hall"), (Kind::PodGroup, "g")];
                let more = [(Kind::WorkloadPriorityClass, "high"), (Kind::VolcanoQueue, "v"), (Kind::HyperNode, "s1")];
                let (kind, name) = self.pick(&[objects, more].concat());
                deletion(kind, name)
            }
            4..6 => deletion(Kind::Node, self.pick(&NODES)),
            6..8 if self.with.gangs => deletion(Kind::Pod, self.pick(&["g-x-0", "g-y-0", "g-y-1", "h-0", "h-1"])),
            _ => deletion(Kind::Workload, self.pick(&WORKLOADS)),
        }
    }

    fn configuration(&mut self) -> Doc {
        let mut doc = if self.with.fair && !self.one_in(8) { fair_sharing() } else { configuration() };
        if self.with.timers && self.rng.bool() {
            let requeuing = json!({"backoffBaseSeconds": 10, "backoffLimitCount": 2});
            let waiting = json!({"timeout": "60s", "blockAdmission": self.rng.bool(), "requeuingStrategy": requeuing});
            doc = doc.set("waitForPodsReady", waiting);
        }
        let sharing = json!({"usageHalfLifeTime": "100s", "usageSamplingInterval": "50s"});
        self.maybe(3, doc, |doc, _| doc.set("admissionFairSharing", sharing))
    }

    fn policy(&mut self) -> Doc {
        let mut doc = policy().set("spec.longWait", self.pick(&["1m", "12h"])).set("spec.defaultRunTime", "1m");
        doc = doc.set("spec.maxPreemptionDelay", self.pick(&["0s", "2m"]));
        doc = self.maybe(3, doc, |doc, _| doc.set("spec.minRunTime", "20s"));
        self.maybe(4, doc, |doc, _| doc.set("spec.cohortName", "inner"))
    }

    fn topology(&mut self) -> Doc {
        topology(if self.one_in(5) { &["rack"] } else { &["rack", HOST] })
    }

    fn flavor(&mut self, name: &str) -> Doc {
        if self.with.topology && !self.one_in(6) { placing_flavor(name) } else { flavor(name) }
    }

    fn cohort(&mut self) -> Doc {
        let doc = cohort("inner", self.rng.u32(..4));
        self.maybe(2, doc, |doc, rng| doc.within("top").borrowing_limit(rng.u32(..8)))
    }

    fn queue(&mut self, name: &str) -> Doc {
        let mut quotas = [("default", self.rng.u32(2..9)), ("spot", self.rng.u32(..6))];
        self.rng.shuffle(&mut quotas);
        let mut doc = queue(name, 0).flavors(&quotas[..self.rng.usize(1..3)]).weight(self.rng.u32(..3));
        if !self.one_in(5) {
            doc = doc.within(self.pick(&["top", "inner", "inner"]));
            doc = self.maybe(4, doc, |doc, rng| doc.borrowing_limit(rng.u32(..4)));
            doc = self.maybe(4, doc, |doc, rng| doc.lending_limit(rng.u32(..=quotas[0].1)));
        }
        doc = doc.preempts(self.pick(&["Never", "LowerPriority", "LowerOrNewerEqualPriority"]));
        doc = doc.reclaims(self.pick(&["Never", "LowerPriority", "Any"]));
        for field in ["whenCanBorrow", "whenCanPreempt"] {
            doc = doc.set(&format!("spec.flavorFungibility.{field}"), self.pick(&["TryNextFlavor", "MayStopSearch"]));
        }
        doc = self.maybe(5, doc, |doc, _| doc.preempts_to_borrow());
        doc = self.maybe(5, doc, |doc, _| doc.strict());
        doc = self.maybe(3, doc, |doc, _| doc.usage_based());
        doc = self.maybe(5, doc, |doc, rng| doc.covering("pods", rng.u32(2..8)));
        doc = self.maybe(10, doc, |doc, _| doc.set("spec.namespaceSelector.matchLabels.team", "red"));
        doc = self.maybe(12, doc, |doc, rng| doc.stop(if rng.bool() { "Hold" } else { "HoldAndDrain" }));
        if self.with.timers && self.rng.bool() { doc.checked_by(self.pick(&["budget", "nodes"])) } else { doc }
    }

    fn node(&mut self, name: &str) -> Doc {
        let doc = node(name, self.pick(&["r1", "r2"]), self.rng.u32(2..7)).ready(!self.one_in(8));
        let doc = self.maybe(10, doc, |doc, _| doc.set("spec.unschedulable", true));
        self.maybe(6, doc, |doc, rng| doc.tainted(if rng.bool() { "NoSchedule" } else { "NoExecute" }))
    }

    fn workload(&mut self) -> Doc {
        let (name, queue) = (self.pick(&WORKLOADS[..10]), self.pick(&["a", "a", "b", "b", "c", "d", "extra"]));
        if self.one_in(25) {
            let hosts = [self.pick(&NODES)];
            return workload(name, queue, 2).admitted_in(queue, &hosts[..usize::from(self.with.topology)]);
        }
        if self.with.gangs && self.one_in(3) {
            let job = volcano_job(name, self.pick(&["default", "v", "u"]), self.rng.u32(1..6), self.rng.u32(1..3));
            let job = self.maybe(2, job, |job, _| job.set("spec.tasks.0.minAvailable", 1));
            let job = self.maybe(3, job, |job, _| job.set("spec.priorityClassName", "system-node-critical"));
            return self.maybe(8, job, |job, _| job.annotate("volcano.sh/preemptable", "false"));
        }
        let names = &["main", "aux"][..self.pick(&[1, 1, 2])];
        let pod_sets = names.iter().map(|name| self.pod_set(name)).collect();
        let mut doc = gang(name, queue, if self.with.separation { self.kept_apart(pod_sets) } else { pod_sets });
        doc = match self.one_in(5) {
            true => doc.set(
                "spec.priorityClassRef",
                json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"}),
            ),
            false => doc.priority(self.rng.i32(0..3)),
        };
        doc = doc.grace(self.pick(&[0, 0, 5, 30]));
        if self.with.policy && self.rng.bool() {
            doc = doc.limited_to(self.pick(&["20s", "70s", "2h"]));
        } else if self.with.timers && self.one_in(5) {
            doc = doc.limited_to("70s");
        }
        if self.with.timers && self.one_in(4) { doc.set("spec.maximumExecutionTimeSeconds", 50) } else { doc }
    }

    fn pod_set(&mut self, name: &str) -> Doc {
        let count = self.pick(&[1, 1, 2, 2, 4]);
        let mut doc = pods(name, count, self.pick(&[0, 1, 1, 1, 2, 2, 3]));
        doc = self.maybe(2, doc, |doc, rng| doc.at_least(rng.u32(1..=count)));
        if self.with.topology {
            let toleration =
                json!([{"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20}]);
            doc = self.maybe(2, doc, |doc, _| doc.required("rack"));
            doc = self.maybe(5, doc, |doc, _| doc.sliced(HOST, count.min(2)));
            doc = self.maybe(5, doc, |doc, _| doc.set("template.spec.tolerations", toleration));
        }
        doc
    }

    fn kept_apart(&mut self, pod_sets: Vec<Doc>) -> Vec<Doc> {
        let (level, kind) = (self.pick(&["rack", "rack", HOST]), self.rng.u32(..6));
        let pod_set = |doc| {
            let doc = self.with_rules(doc);
            let job_size = self.pick(&["1", "2", "2"]);
            match kind {
                0 => doc.set("template.metadata.annotations", json!({"usher/exclusive-topology": level})),
                1 => doc.set(
                    "template.metadata.annotations",
                    json!({"usher/exclusive-topology": level, "usher/exclusive-job-size": job_size}),
                ),
                _ => doc,
            }
        };
        pod_sets.into_iter().map(pod_set).collect()
    }

    fn with_rules(&mut self, mut doc: Doc) -> Doc {
        let (own, other, level) = (self.pick(&["x", "y"]), self.pick(&["x", "y"]), self.pick(&[HOST, HOST, "rack"]));
        let port = json!({"hostPort": self.pick(&[80, 81]), "hostIP": self.pick(&["", "10.0.0.1", "10.0.0.2"])});
        doc = self.maybe(2, doc, |doc, _| doc.app(own));
        doc = self.maybe(4, doc, |doc, _| doc.avoiding(other, level));
        self.maybe(4, doc, |doc, _| doc.on_port(port))
    }

    fn outside_pod(&mut self) -> Doc {
        let mut template = self.with_rules(pods("main", 1, 0)).0["template"].take();
        let doc = pod(self.pick(&["o1", "o2"]), 0).set("spec", template["spec"].take());
        let doc =
            doc.set("metadata.labels", template["metadata"]["labels"].take()).set("spec.nodeName", self.pick(&NODES));
        doc.set("status.phase", self.pick(&["Running", "Running", "Succeeded"]))
    }

    fn gang_objects(&mut self) -> Vec<Doc> {
        let phase = self.pick(&["Pending", "Pending", "Running", "Running", "Succeeded", "Failed"]);
        match self.rng.u32(..11) {
            0..2 => {
                let group = pod_group("g", &[("x", self.rng.u32(..2)), ("y", self.rng.u32(..3))]);
                vec![group, member("g", "x", 0), member("g", "y", 0), member("g", "y", 1)]
            }
            2..4 => vec![member("g", self.pick(&["x", "y"]), self.rng.u32(..3)).set("status.phase", phase)],
            4 => (0..2).map(|index| grouped_pod(&format!("h-{index}"), "a", "h", 2)).collect(),
            5 => vec![grouped_pod(self.pick(&["h-0", "h-1", "h-2"]), "a", "h", 2).set("status.phase", phase)],
            6..10 => vec![self.volcano_queue()],
            _ => vec![hyper_node("s1", 1, &NODES[..self.rng.usize(2..6)])],
        }
    }

    fn volcano_queue(&mut self) -> Doc {
        let (name, deserved) = (self.pick(&["v", "u", "lab"]), self.rng.u32(..8));
        let mut doc = volcano_queue(name).set("spec.priority", self.pick(&[0, 0, 1]));
        doc = self.maybe(2, doc, |doc, _| doc.set("spec.deserved", json!({GPU: deserved})));
        doc = self.maybe(2, doc, |doc, rng| doc.set("spec.capability", json!({GPU: deserved + rng.u32(..3)})));
        doc = self.maybe(6, doc, |doc, _| doc.set("spec.reclaimable", false));
        if name != "lab" && self.rng.bool() { doc.set("spec.parent", "lab") } else { doc }
    }

    /// Changes the count, the pods that are done, a PodSet's name or the priority of a live workload.
    fn resize(&mut self, cluster: &Scenario) -> Option<Change> {
        let mut workload = Workload::clone(self.live(cluster)?.workload());
        let pod_set = workload.spec.pod_sets.first_mut().filter(|_| workload.origin == Origin::Direct)?;
        let step = pod_set.topology.iter().flat_map(|request| &request.slices).map(|slice| slice.size).max();
        match self.rng.u32(..6) {
            5 => pod_set.name = self.pick(&["main", "new"]).into(),
            0 => workload.spec.terms.priority = Some(self.rng.i32(0..3)),
            1 => pod_set.reclaimable = self.rng.u32(..=pod_set.count),
            _ => pod_set.count = self.rng.u32(1..4) * step.unwrap_or(1),
        }
        pod_set.reclaimable = pod_set.reclaimable.min(pod_set.count);
        pod_set.min_count = pod_set.min_count.min(Some(pod_set.count));
        Some(Change::Submit { workload, observed: None })
    }

    fn signal(&mut self, cluster: &Scenario) -> Option<Change> {
        let live = self.live(cluster)?;
        let states = [CheckState::Ready, CheckState::Ready, CheckState::Ready, CheckState::Retry, CheckState::Rejected];
        let held = live.status().reservation.as_ref();
        let signal = match (live.status().phase(), live.status().checks.names().next()) {
            _ if self.one_in(12) => Signal::Deactivate,
            _ if self.one_in(12) => Signal::Finish(Outcome::Failed),
            (Phase::Inactive, _) => Signal::Activate,
            (Phase::Evicting, _) => Signal::Stopped,
            (Phase::Admitted, _) if held.is_some_and(|held| held.shrinking().is_some()) => Signal::Shrunk(0),
            (phase, Some(check))
                if phase == Phase::QuotaReserved || held.is_some_and(|held| held.has_unchecked_pods()) =>
            {
                let retry_after = self.rng.bool().then_some(Span::seconds(10));
                Signal::Check { check: check.clone(), state: self.pick(&states), retry_after }
            }
            (Phase::Admitted, _) if self.one_in(3) => self.pod_report(live)?,
            (Phase::Admitted, _) if self.with.timers => Signal::Ready(!self.one_in(4)),
            _ => return Some(deletion(Kind::Workload, &live.workload().key.name)),
        };
        Some(Change::signal(live.workload().key.clone(), signal))
    }

    fn pod_report(&mut self, live: usher_engine::Live) -> Option<Signal> {
        let name = self.rng.choice(&live.status().reservation.as_ref()?.admission.pod_sets)?.name.clone();
        let ranks = live.ranks().into_iter().filter(|(of, _)| *of == name).flat_map(|(_, ranks)| ranks.ranks);
        let blocked = ranks.filter(|_| self.one_in(3)).map(|rank| json!({"rank": rank.rank, "node": rank.node}));
        let mut report = json!({"name": name, "blocked": blocked.collect::<Vec<_>>()});
        report[self.pick(&["requests", "excess"])] = json!({GPU: self.rng.u32(..4)});
        usher_manifests::read_pod_reports(&json!([report])).ok()
    }

    fn live<'a>(&mut self, cluster: &'a Scenario) -> Option<usher_engine::Live<'a>> {
        self.rng.choice(WORKLOADS.iter().filter_map(|name| cluster.state().workload(&key(name))).collect::<Vec<_>>())
    }

    fn maybe(&mut self, one_in: u32, doc: Doc, change: impl FnOnce(Doc, &mut Rng) -> Doc) -> Doc {
        if self.one_in(one_in) { change(doc, &mut self.rng) } else { doc }
    }

    fn one_in(&mut self, chances: u32) -> bool {
        self.rng.u32(..chances) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }
}
