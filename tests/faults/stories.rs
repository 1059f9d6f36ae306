//! The histories that golden logs are cut from. Changing one changes no log that has been cut.

use std::path::Path;

use serde_json::json;
use usher_api::writer::{self, Core, Write};
use usher_engine::model::{
    Body, Change, CheckState, Envelope, Exit, Input, Key, Kind, Lease, Reporter, Settings, Signal, Span, Timestamp,
};
use usher_store::DataDir;

use crate::build::*;
use crate::upgrades::{EARLIER_RULES, append, begin_under};
use crate::{changes, read};

pub(crate) const STORIES: [(&str, Tell); 7] = [
    ("objects", objects),
    ("lives", lives),
    ("placement", placement),
    ("sizes", sizes),
    ("rests", rests),
    ("reservations", reservations),
    ("claims", claims),
];

/// Writes a log in a new directory.
type Tell = fn(&Path);

/// A writer on a virtual clock.
struct Story {
    core: Option<Core>,
    now: Timestamp,
}

impl Story {
    fn at(dir: &Path) -> Story {
        let now = Timestamp(1_767_225_600_000);
        Story { core: Some(Core::open(&mut DataDir::new(dir), None, [7; 16], now).unwrap()), now }
    }

    fn apply(&mut self, docs: impl IntoIterator<Item = Doc>) {
        self.request(changes(docs));
    }

    fn snapshot(&mut self) {
        self.core.as_mut().unwrap().snapshot().unwrap().save().unwrap();
    }

    fn signal(&mut self, name: &str, signal: Signal) {
        self.request(vec![Change::signal(key(name), signal)]);
    }

    fn request(&mut self, changes: Vec<Change>) {
        let (core, id) = (self.core.take().unwrap(), i128::from(self.now.0).to_le_bytes());
        let idempotency = Some(usher_engine::model::Idempotency { key: id, request: id });
        let write = Write { sender: "operator".into(), is_submitter: false, idempotency, changes, precondition: None };
        let (core, commit) = core.commit(self.now, vec![write]).unwrap();
        assert!(matches!(commit.outcomes[..], [writer::Outcome::Done(_)]), "{commit:?}");
        self.core = Some(core);
        self.pass(1);
    }

    fn pass(&mut self, seconds: u64) {
        self.now = self.now + Span::seconds(seconds);
        self.core = Some(self.core.take().unwrap().commit(self.now, Vec::new()).unwrap().0);
    }
}

fn objects(dir: &Path) {
    begin_under(EARLIER_RULES, dir);
    let mut story = Story::at(dir);
    story.request(read(include_str!("../../manifests/tests/manifests/every-kind.yaml")));
    story.request(read(include_str!("../../examples/volcano.yaml")));
    story.request(vec![Change::Delete { kind: Kind::Node, key: Key::global("n1") }]);
    drop(story);
    append(dir, Body::Input { input: Input::StartupFiles([1, 2].into()), envelope: Envelope::default() });
}

fn lives(dir: &Path) {
    let mut story = Story::at(dir);
    let configuration = configuration()
        .set("waitForPodsReady", json!({"timeout": "60s", "requeuingStrategy": {"backoffBaseSeconds": 40}}))
        .set("admissionFairSharing", json!({"usageHalfLifeTime": "100s", "usageSamplingInterval": "50s"}));
    let member = |name| queue(name, 4).within("lab").preempts("LowerPriority").reclaims("Any");
    let first = member("a").flavors(&[("default", 4), ("spot", 2)]).usage_based();
    let first = first.set("spec.flavorFungibility.whenCanPreempt", "MayStopSearch");
    story.apply([configuration, flavor("default"), flavor("spot"), check("budget"), first]);
    story.apply([member("b").checked_by("budget"), local_queue("a", "a"), local_queue("b", "b")]);
    story.apply([workload("borrower", "a", 6), workload("small", "a", 2), workload("large", "a", 20)]);
    story.signal("borrower", Signal::Ready(true));
    story.apply([workload("lender", "b", 4)]);
    story.signal("borrower", Signal::Stopped);
    story.signal("lender", Signal::Check { check: "budget".into(), state: CheckState::Ready, retry_after: None });
    story.snapshot();
    story.apply([workload("low", "a", 2), workload("urgent", "a", 4).priority(5)]);
    [61, 31, 31].into_iter().for_each(|seconds| story.pass(seconds));
    story.signal("large", Signal::Deactivate);
    story.signal("large", Signal::Activate);
    story.request(vec![Change::finish(key("lender")), Change::Delete { kind: Kind::Workload, key: key("large") }]);
    story.request(vec![Change::Settings(Settings { observe: true, wait_for_stop: true, ..Settings::default() })]);
    story.apply([workload("adopted", "a", 1).admitted_in("a", &[])]);
}

fn placement(dir: &Path) {
    let mut story = Story::at(dir);
    let nodes = [node("n1", "r1", 4), node("n2", "r1", 4), node("n3", "r1", 4), node("n4", "r2", 8)];
    let setup = [fair_sharing(), topology(&["rack", HOST]), placing_flavor("default"), outside_usage("n4", 3)];
    story.apply(nodes.into_iter().chain(setup).chain([queue("q", 20), local_queue("q", "q")]));
    let sized = |count| gang("train", "q", [pods("main", count, 2).required("rack")]);
    story.apply([sized(3)]);
    story.apply([sized(4)]);
    story.apply([node("n1", "r1", 4).ready(false)]);
    story.pass(60);
    story.apply([gang("elastic", "q", [pods("main", 8, 1).at_least(2).required("rack")]), job("job", "q", 6)]);
    story.request(vec![Change::finish(key("train"))]);
}

fn sizes(dir: &Path) {
    let mut story = Story::at(dir);
    story.request(vec![Change::Settings(Settings { max_grace: Some(Span::seconds(20)), ..Settings::default() })]);
    let setup = [topology(&["rack", HOST]), placing_flavor("default"), node("n1", "r1", 4), node("n2", "r1", 4)];
    story.apply(setup.into_iter().chain([queue("q", 8).preempts("LowerPriority"), local_queue("q", "q")]));
    let elastic = gang("elastic", "q", [pods("main", 8, 1).at_least(2)]).annotate("usher/time-limit", "5m");
    story.apply([elastic.clone()]);
    story.apply([workload("urgent", "q", 2).priority(1)]);
    story.snapshot();
    story.signal("elastic", Signal::Shrunk(6));
    story.request(vec![Change::finish(key("urgent"))]);
    story.apply([elastic.set("status.reclaimablePods", json!([{"name": "main", "count": 3}]))]);

    let tolerations: Vec<_> = (0..20).map(|index| json!({"key": format!("k{index}"), "operator": "Exists"})).collect();
    let spec = json!({"replicas": 3, "template": Doc(template(1)).set("spec.tolerations", tolerations).0});
    story.apply([object("apps/v1", "Deployment", "web").label(QUEUE_LABEL, "q").set("spec", spec)]);
    [300, 20].into_iter().for_each(|seconds| story.pass(seconds));

    story.request(vec![Change::Settings(Settings { track_pods: true, ..Settings::default() })]);
    story.apply([job("real", "q", 1)]);
    let blocked = ["n1", "n2"].map(|node| json!({"rank": 0, "node": node}));
    for (field, said) in [
        ("requests", json!({GPU: 2})),
        ("excess", json!({GPU: 1})),
        ("blocked", json!(blocked)),
        ("requests", json!({GPU: 9})),
    ] {
        story.signal("real", usher_manifests::read_pod_reports(&json!([{"name": "main", field: said}])).unwrap());
    }
}

/// The gang needs every node, and one is held by a workload that it may not preempt.
fn rests(dir: &Path) {
    let mut story = Story::at(dir);
    let nodes = (0..300).map(|index| node(&format!("n{index}"), "r1", 1));
    let setup = [topology(&["rack", HOST]), placing_flavor("default"), queue("q", 600).preempts("LowerPriority")];
    story.apply(nodes.chain(setup).chain([local_queue("q", "q")]));
    story.apply([gang("low", "q", [pods("main", 298, 1)]), workload("small", "q", 1)]);
    story.apply([workload("high", "q", 1).priority(2)]);
    story.apply([gang("all", "q", [pods("main", 300, 1)]).priority(1)]);
    story.request(vec![Change::finish(key("small"))]);
    story.snapshot();
    story.request(vec![Change::finish(key("high"))]);
    [60, 30].into_iter().for_each(|seconds| story.pass(seconds));
}

fn reservations(dir: &Path) {
    let mut story = Story::at(dir);
    let setup =
        [topology(&["rack", HOST]), placing_flavor("default"), node("n1", "r1", 4), node("n2", "r1", 4), policy()];
    let queues = [queue("a", 0).within("lab"), queue("b", 8).within("lab").reclaims("Any")];
    story.apply(setup.into_iter().chain(queues).chain([local_queue("a", "a"), local_queue("b", "b")]));
    story.apply([workload("first", "a", 1)]);
    story.request(vec![Change::finish(key("first"))]);
    story.apply([workload("old", "a", 4).limited_to("9h"), workload("wide", "a", 5)]);
    story.apply([gang("big", "a", [pods("main", 2, 4)])]);
    story.apply([workload("long", "a", 2).limited_to("24h"), workload("quick", "a", 1), workload("quick-too", "a", 1)]);
    story.snapshot();
    story.pass(3600);
    story.apply([gang("owner", "b", [pods("main", 2, 4)])]);
    [3600, 3600, 7 * 3600, 60].into_iter().for_each(|seconds| story.pass(seconds));
}

fn key(name: &str) -> Key {
    Key::new("default", name)
}

fn claims(dir: &Path) {
    let mut story = Story::at(dir);
    story.apply([flavor("default"), queue("q", 4).preempts("LowerPriority"), local_queue("q", "q")]);
    story.apply([workload("lost", "q", 2), workload("deleted", "q", 2)]);
    for name in ["lost", "deleted"] {
        let devices = ["0", "1", "2", "3"].map(Into::into).into();
        let lease = Lease {
            id: name.into(),
            node: Some("n1".into()),
            trusted: true,
            resource: GPU.into(),
            devices,
            ..Lease::default()
        };
        story.signal(name, Signal::Claim(Box::new(lease)));
    }
    story.request(vec![Change::Delete { kind: Kind::Workload, key: key("deleted") }]);
    story.snapshot();
    story.signal("lost", Signal::Lapsed);
    [20, 60, 60].into_iter().for_each(|seconds| story.pass(seconds));
    story.signal("deleted", Signal::Stopped);
    let reporter = Some(Box::new(Reporter {
        exit: Some(Exit { code: Some(3), message: Some("no input".into()) }),
        ..Reporter::default()
    }));
    let signal = Signal::Finish(Default::default());
    story.request(vec![Change::Signal { workload: key("lost"), signal, uid: None, attempt: None, reporter }]);
}
