//! What a large or awkward request may cost: it is refused by a stated limit, or stored in proportion to its size.

use std::collections::HashSet;
use std::ops::Bound::Unbounded;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use usher_api::writer::{Core, Outcome, Write};
use usher_engine::model::{Change, Key, Record, Timestamp};
use usher_engine::{Problem, State, limits};
use usher_manifests::{Names, Reader};
use usher_replay::Lookup;
use usher_store::{DataDir, History};

use crate::binary::list;
use crate::build::*;
use crate::{changes, seeds, try_each};

/// What each workload or Pod may add to the log, besides what its request states.
const BYTES_EACH: usize = 400;

struct Writer {
    core: Option<Core>,
    dir: TempDir,
}

impl Writer {
    fn new() -> Writer {
        let mut writer = Writer { core: None, dir: TempDir::new().unwrap() };
        writer.restart();
        writer.apply([flavor("default"), queue("q", 4), local_queue("q", "q")]).unwrap();
        writer
    }

    fn restart(&mut self) {
        self.core.take().into_iter().for_each(|core| core.close().unwrap());
        let dir = self.dir.path();
        self.core = Some(Core::open(&mut DataDir::new(dir), Some(dir), [7; 16], Timestamp(0)).unwrap());
    }

    fn core(&mut self) -> &mut Core {
        self.core.as_mut().unwrap()
    }

    /// Gives the bytes that were logged, or else the refusal, which must be by a limit.
    fn apply(&mut self, docs: impl IntoIterator<Item = Doc>) -> Result<usize, String> {
        let mut names = Names::new(0);
        let mut reader = Reader::new(&mut names);
        if let Err(error) = reader.read("in.json", list(docs).to_string().as_bytes()) {
            assert!(error.is_limit(), "{error}");
            return Err(error.to_string());
        }
        self.request(usher_replay::changes(reader.finish().unwrap().items).0)
    }

    fn request(&mut self, changes: Vec<Change>) -> Result<usize, String> {
        let log = self.dir.path().join("log");
        let (before, write) = (bytes_in(&log), Write { changes, ..Write::default() });
        let (core, mut commit) = self.core.take().unwrap().commit(Timestamp(0), vec![write]).unwrap();
        self.core = Some(core);
        let logged = bytes_in(&log) - before;
        let Outcome::Refused(refused) = commit.outcomes.remove(0) else { return Ok(logged) };
        assert!(matches!(refused.problem, Problem::PastLimit { .. }) && logged == 0, "{refused}");
        Err(refused.to_string())
    }

    #[track_caller]
    fn assert_refused(&mut self, docs: impl IntoIterator<Item = Doc>, words: &str) {
        let refusal = self.apply(docs).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

fn bytes_in(path: &Path) -> usize {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len() as usize,
    }
}

fn copies_of_templates(state: &State) -> usize {
    let pod_sets = state.workloads(Unbounded).flat_map(|live| &live.workload().spec.pod_sets);
    pod_sets.map(|pod_set| Arc::as_ptr(&pod_set.template)).collect::<HashSet<_>>().len()
}

fn many(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn named(count: usize, value: &str) -> Value {
    (0..count).map(|index| (format!("example.com/{}{index}", "k".repeat(40)), value)).collect()
}

fn tolerating(count: usize) -> Doc {
    let toleration = |index| json!({"key": format!("example.com/{}{index}", "k".repeat(50)), "operator": "Exists"});
    Doc(template(1)).set("spec.tolerations", many(count, toleration))
}

/// Each term has one expression.
fn with_affinity(template: Doc, terms: usize, values: usize) -> Doc {
    let values = |term| many(values, |value| json!(format!("v{term}-{value}")));
    let terms =
        many(terms, |term| json!({"matchExpressions": [{"key": "k", "operator": "NotIn", "values": values(term)}]}));
    template.set("spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", terms)
}

fn deployment(name: &str, replicas: usize, template: Doc) -> Doc {
    let spec = json!({"replicas": replicas, "template": template.0});
    object("apps/v1", "Deployment", name).label(QUEUE_LABEL, "q").set("spec", spec)
}

fn of_templates(name: &str, templates: impl IntoIterator<Item = Doc>) -> Doc {
    let pod_set = |(index, template): (u32, Doc)| pods(&format!("s{index}"), 1, 1).set("template", template.0);
    gang(name, "q", (0..).zip(templates).map(pod_set))
}

fn shaped_member(index: u32) -> Doc {
    member("g", "main", index).set("spec.containers.0.resources.requests.cpu", format!("{}m", index + 1))
}

#[test]
fn a_template_that_replicas_share_is_stored_and_held_once() {
    const REPLICAS: usize = 600;
    let mut writer = Writer::new();
    let doc = deployment("d", REPLICAS, tolerating(500));
    let most = doc.0.to_string().len() + REPLICAS * BYTES_EACH;
    let start = writer.core().head().seq();
    assert!(writer.apply([doc]).unwrap() < most);
    let digest = writer.core().state().clone().digest();

    let history = writer.core().history().clone();
    let records: Vec<Record> = history.records_after(start).unwrap().map(|entry| entry.unwrap().record).collect();
    for record in records.iter().step_by(97) {
        assert_eq!(history.record(record.seq).unwrap().record, *record);
    }
    drop(history);

    writer.restart();
    assert_eq!(copies_of_templates(writer.core().state()), 1, "from the log");
    assert!((writer.core().snapshot().unwrap().save().unwrap() as usize) < most);
    writer.restart();
    assert_eq!(copies_of_templates(writer.core().state()), 1, "from a snapshot");
    assert_eq!(writer.core().state().clone().digest(), digest);

    let keys = (0..REPLICAS).map(|index| Key::new("default", format!("d-{index}")));
    let template =
        writer.core().state().workloads(Unbounded).next().unwrap().workload().spec.pod_sets[0].template.clone();
    writer.request(keys.clone().map(Change::finish).collect()).unwrap();
    let batch = writer.core().take_batch(1).unwrap();
    writer.core().catalogue().index(batch).unwrap();
    writer.restart();
    for key in keys.step_by(97) {
        let finished = writer.core().catalogue().finished(&key, u64::MAX).unwrap().unwrap();
        assert_eq!(finished.workload.spec.pod_sets[0].template, template);
    }
    // With a copy for each replica it would take 20 MB.
    assert!(bytes_in(&writer.dir.path().join("index")) < 4 << 20);
}

#[test]
fn anti_affinity_that_replicas_share_is_stored_once() {
    let selector = json!({"matchExpressions": [{"key": "app", "operator": "In", "values": many(500, |at| format!("app{at}").into())}]});
    let terms = json!([{"topologyKey": HOST, "labelSelector": selector}]);
    let wary = deployment("d", 200, tolerating(0)).set(&format!("spec.{ANTI_AFFINITY}"), terms);
    let mut writer = Writer::new();
    let stated = wary.0.to_string().len();
    assert!(writer.apply([wary]).unwrap() < stated + 200 * BYTES_EACH);
    writer.restart();
    let last = writer.core().state().workload(&Key::new("default", "d-199")).unwrap().workload().clone();
    assert_eq!(
        last.spec.pod_sets[0].separation.as_ref().unwrap().anti_affinity[0].selector.expressions[0].values.len(),
        500
    );
}

#[test]
fn a_request_longer_than_a_run_reads_back_from_any_record() {
    let mut writer = Writer::new();
    let (start, made) = (writer.core().head().seq(), changes([deployment("d", 4200, tolerating(10))]));
    writer.request(made).unwrap();
    let history = writer.core().history().clone();
    let records: Vec<Record> = history.records_after(start).unwrap().map(|entry| entry.unwrap().record).collect();
    for from in [1, 4095, 4096, 4097, 4199, 4200] {
        let read = history.records_after(start + from as u64).unwrap().map(|entry| entry.unwrap().record);
        assert!(read.eq(records[from..].iter().cloned()), "from {from}");
    }
}

#[test]
fn each_list_has_its_limit() {
    let mut writer = Writer::new();
    let plain = || Doc(template(1));
    writer.assert_refused([deployment("d", 20_000, tolerating(500))], "copied values");
    writer.assert_refused(
        [deployment("d", 20_000, plain()).set("metadata.labels", named(200, "v")).label(QUEUE_LABEL, "q")],
        "copied values",
    );
    writer.assert_refused([of_templates("w", [tolerating(1025)])], "tolerations");
    writer
        .assert_refused([of_templates("w", [with_affinity(plain(), limits::EXPRESSIONS + 1, 1)])], "nodeSelectorTerms");
    writer
        .assert_refused([of_templates("w", [2000, 2001].map(|terms| with_affinity(plain(), terms, 1)))], "expressions");
    writer.assert_refused([of_templates("w", [with_affinity(plain(), 2, 9000)])], "values");
    writer.assert_refused([of_templates("w", [plain().set("spec.overhead", named(512, "1"))])], "resources");
    writer.assert_refused([workload("w", "q", 1).set("metadata.annotations", named(4097, "v"))], "annotations");
    let taints = many(65, |index| json!({"key": format!("t{index}"), "effect": "NoSchedule"}));
    writer.assert_refused([node("n", "r", 1).set("spec.taints", taints)], "taints");
    let patterns =
        many(257, |index| json!({"type": "Node", "selector": {"regexMatch": {"pattern": format!("n{index}")}}}));
    writer.assert_refused([hyper_node("h", 1, &[]).set("spec.members", patterns)], "patterns");
    let range = |index| object("v1", "LimitRange", &format!("r{index}"));
    writer.assert_refused(
        [range(0).set("spec.limits", json!([{"type": "Container", "max": named(65, "1")}]))],
        "resources",
    );
    writer.apply((0..limits::LIMIT_RANGES).map(range)).unwrap();
    writer.assert_refused([range(99)], "LimitRanges");

    writer.apply([of_templates("w", [(); 2].map(|()| with_affinity(plain(), limits::EXPRESSIONS, 8)))]).unwrap();
}

#[test]
fn a_gang_has_its_limits_however_its_pods_arrive() {
    let mut writer = Writer::new();
    writer.apply((0..4096).map(shaped_member)).unwrap();
    let gang = writer.core().state().workload(&Key::new("default", "g")).unwrap();
    let members = gang.members();
    assert!(members.len() == 4096 && members.iter().all(|(_, pods)| pods.len() == 1));
    writer.assert_refused([shaped_member(4096)], "roles and shapes");
    writer.apply([shaped_member(0).set("metadata.name", "alike")]).unwrap();

    let selective = |index| {
        let pod = member("h", "main", index);
        pod.set("spec", with_affinity(Doc(template(1)), 1000 + index as usize, 1).0["spec"].take())
    };
    writer.apply([selective(0), selective(1)]).unwrap();
    writer.assert_refused([selective(2)], "expressions");
}

#[test]
fn drawn_requests_are_refused_or_logged_in_proportion() {
    let (mut accepted, mut refused) = (0, 0);
    try_each(seeds("USHER_LARGE_SEEDS", 6), |seed| {
        let (mut rng, mut writer) = (fastrand::Rng::with_seed(seed), Writer::new());
        for turn in 0..6 {
            let (doc, made) = draw(&format!("j{turn}"), &mut rng);
            let most = 2 * doc.0.to_string().len() + made * BYTES_EACH + 1000;
            match writer.apply([doc]) {
                Ok(logged) => {
                    assert!(logged <= most, "turn {turn} logged {logged} bytes, of at most {most}");
                    accepted += 1;
                }
                Err(refusal) => {
                    assert!(refusal.contains("limit"), "{refusal}");
                    refused += 1;
                }
            }
        }
        let digest = writer.core().state().clone().digest();
        writer.restart();
        assert_eq!(writer.core().state().clone().digest(), digest);
    });
    assert!(accepted > 0 && refused > 0, "{accepted} were accepted, and {refused} refused");
}

/// A request, and how many workloads or Pods it makes.
fn draw(name: &str, rng: &mut fastrand::Rng) -> (Doc, usize) {
    let mut size = |usual: usize, awkward: usize| if rng.u8(..8) == 0 { awkward } else { rng.usize(1..=usual) };
    let template = with_affinity(tolerating(size(100, 1100)), size(20, 2100), size(10, 20));
    let template = template.set("spec.nodeSelector", named(size(10, 512), "v"));
    let (labels, replicas) = (named(size(30, 510), "v"), size(150, 20_000));
    let labelled = |doc: Doc| doc.set("metadata.labels", labels.clone());
    match rng.u8(..5) {
        0 => (labelled(deployment(name, replicas, template)).label(QUEUE_LABEL, "q"), replicas),
        1 => {
            let group = json!({"size": 2, "leaderTemplate": tolerating(50).0, "workerTemplate": template.0});
            let set = labelled(object("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", name)).label(QUEUE_LABEL, "q");
            (set.set("spec", json!({"replicas": replicas, "leaderWorkerTemplate": group})), replicas)
        }
        kind @ (2 | 3) => {
            let template = match kind {
                2 => labelled(template).label(QUEUE_LABEL, "q"),
                _ => labelled(template).annotate("scheduling.k8s.io/group-name", &format!("{name}-gang")),
            };
            let job = object("batch/v1", "Job", name);
            (job.set("spec", json!({"parallelism": replicas, "template": template.0})), replicas)
        }
        _ => (
            of_templates(
                name,
                (0..rng.u32(1..=4)).map(|index| Doc(template.0.clone()).set("spec.overhead.cpu", index)),
            ),
            1,
        ),
    }
}
