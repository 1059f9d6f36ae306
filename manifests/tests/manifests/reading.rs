use std::collections::BTreeSet;
use std::fs;

use usher_engine::model::{Key, Kind, Owner};
use usher_manifests::limits;

use crate::*;

const QUEUE: &str =
    "apiVersion: kueue.x-k8s.io/v1beta2\nkind: LocalQueue\nmetadata:\n  name: q\nspec:\n  clusterQueue: cq\n";

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let json = r#"{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"LocalQueue","metadata":{"name":"q","labels":null},
        "spec":{"clusterQueue":"cq","stopPolicy":null},"status":{"anything":[1]}}"#;
    let utf16: Vec<u8> = format!("\u{feff}{QUEUE}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("\u{feff}{}", QUEUE.replace('\n', "\r\n")),
        format!("---\n# nothing\n---\n{QUEUE}---\n"),
        format!("{QUEUE}---\n\u{feff}{QUEUE}"),
        format!("\u{feff}{json}\n{json}"),
        format!("{json}\n---\n{json}"),
        format!("[{json}]"),
        format!(r#"{{"apiVersion":"v1","items":[{json}],"kind":"List"}}"#),
    ];
    for input in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(changes(&read(&input)), changes(&read(QUEUE)), "{}", String::from_utf8_lossy(&input));
    }
}

#[test]
fn items_of_a_typed_list_need_no_kind_wherever_the_list_states_its_own() {
    let (header, items) =
        ("apiVersion: v1\nkind: NamespaceList\n", "items:\n- metadata: {name: a}\n- metadata: {name: no}\n");
    for input in [format!("{header}{items}"), format!("{items}{header}")] {
        let batch = read(input);
        assert_eq!(objects(&batch).iter().map(|object| object.key.name.as_str()).collect::<Vec<_>>(), ["a", "no"]);
    }
}

#[test]
fn anchors_and_merge_keys_reach_across_the_items_of_a_list() {
    let batch = read(
        "apiVersion: v1\nkind: List\nitems:
- &base {apiVersion: v1, kind: Namespace, metadata: {name: a, labels: &labels {team: x, tier: 1}}}
- {<<: *base, metadata: {name: b, labels: {tier: 2, <<: [*labels]}}}",
    );
    assert_eq!(objects(&batch)[1].labels, [("team", "x".into()), ("tier", "2".into())].into_iter().collect());
}

#[test]
fn a_json_number_keeps_digits_that_a_float_would_lose() {
    let input = r#"{"apiVersion":"usher/v1","kind":"NodeUsage","metadata":{"name":"n"},
        "spec":{"requests":{"memory" : 9007199254740993.0,"cpu":1e-3}}}"#;
    assert_eq!(spec(input), Spec::NodeUsage([("memory", 9007199254740993), ("cpu", 1)].into_iter().collect()));
}

#[test]
fn the_later_of_two_versions_wins_in_the_place_of_the_first() {
    let batch = read(format!("{QUEUE}---\n{}---\n{}", kueue("Cohort", "{}"), QUEUE.replace("cq", "other")));
    let [queue, cohort] = objects(&batch)[..] else { panic!("{batch:?}") };
    assert!(matches!(&queue.spec, Spec::LocalQueue(queue) if queue.cluster_queue == "other"));
    assert_eq!(cohort.kind(), Kind::Cohort);
}

#[test]
fn other_kinds_and_jobs_without_a_queue_are_listed() {
    let batch = read(
        "{apiVersion: v1, kind: Service, metadata: {name: web}}\n---\n\
         {apiVersion: batch/v1, kind: Job, metadata: {name: j, labels: {kueue.x-k8s.io/queuename: q}}}",
    );
    assert!(batch.items.is_empty());
    assert_eq!(batch.skipped[0].to_string(), "in.yaml:1: Service web: usher does not read this kind");
    assert!(batch.skipped[1].why.contains("metadata.labels[kueue.x-k8s.io/queuename] does not count"));
}

#[test]
fn generated_names_follow_the_seed_and_never_repeat() {
    let input = "---\n{apiVersion: v1, kind: Namespace, metadata: {generateName: n-}}\n".repeat(3000);
    let batch = try_read(&input).unwrap();
    let names: BTreeSet<_> = objects(&batch).iter().map(|object| object.key.name.clone()).collect();
    assert_eq!(names.len(), 3000);
    assert!(names.iter().all(|name| name.len() == 10 && !name.contains(['a', 'e', '0', '1'])));
    assert_eq!(try_read(&input), Ok(batch));
}

#[test]
fn a_directory_gives_its_manifests_in_name_order() {
    let directory = tempfile::tempdir().unwrap();
    for (file, text) in [("b.yml", QUEUE), ("a.YAML", &kueue("Cohort", "{}")), ("notes.md", "["), ("._b.yml", "[")] {
        fs::write(directory.path().join(file), text).unwrap();
    }
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names).in_namespace("team").unwrap();
    reader.read_path(directory.path()).unwrap();
    let batch = reader.finish().unwrap();
    assert_eq!(objects(&batch).iter().map(|object| object.key.to_string()).collect::<Vec<_>>(), ["x", "team/q"]);
}

#[test]
fn one_bad_file_spoils_the_batch() {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    let error = reader.read("bad.yaml", "kind: [".as_bytes()).unwrap_err();
    reader.read("good.yaml", QUEUE.as_bytes()).unwrap();
    assert_eq!(reader.finish(), Err(error));
}

#[test]
fn deleting_needs_only_kinds_and_names() {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names).deleting();
    let input =
        format!("{}---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: d}}}}", kueue("Workload", ""));
    reader.read("in.yaml", input.as_bytes()).unwrap();
    let owner = Owner { kind: "Deployment".into(), name: "d".into() };
    let expected = [
        Change::Delete { kind: Kind::Workload, key: Key::new("default", "x") },
        Change::DeleteOwned { namespace: "default".into(), owner, keep: 0 },
    ];
    assert_eq!(changes(&reader.finish().unwrap()), expected);
}

#[test]
fn one_object_takes_what_it_leaves_out_from_its_address() {
    let put = |body: &str, name| {
        Reader::new(&mut Names::new(0)).read_one("body", body.as_bytes(), Kind::LocalQueue, &Key::new("default", name))
    };
    assert_eq!(changes(&put(r#"{"spec":{"clusterQueue":"cq"}}"#, "q").unwrap()), changes(&read(QUEUE)));
    assert_eq!(put(QUEUE, "r").unwrap_err().message(), "expected LocalQueue default/r, found LocalQueue default/q");
    assert!(put("", "q").is_err());
}

#[test]
fn input_past_a_limit_is_told_from_malformed_input() {
    let bomb =
        (0..40).fold("a0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}a{m}: &a{m} [*a{n}, *a{n}]\n", m = n + 1));
    let values = format!("[{}]", vec!["v".repeat(250); 9000].join(","));
    let selector = format!("{{namespaceSelector: {{matchExpressions: [{{key: k, operator: In, values: {values}}}]}}}}");
    let inputs = [
        bomb,
        "[".repeat(10_000),
        r#"{"a":"#.repeat(10_000),
        workload(&format!("count: {}", limits::PODS + 1), "{}"),
        QUEUE.replace("cq", &"q".repeat(limits::NAME_LENGTH + 1)),
        kueue("Workload", &format!("{{podSets: [{}]}}", "{},".repeat(limits::POD_SETS + 1))),
        kueue("ClusterQueue", &selector),
    ];
    for input in inputs {
        assert!(refusal(&input).is_limit(), "{}", refusal(&input));
    }
    assert!(!refusal("kind: [").is_limit());
}

#[test]
fn damaged_files_never_panic() {
    let yaml = workload("count: 4, topologyRequest: {required: rack}", "{containers: [&c {name: \u{e9}}, {<<: *c}]}");
    let json = render_workload(&submitted(&yaml).0).to_string();
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for sample in [yaml, json].iter().cycle().take(2000) {
        let mut bytes = sample.clone().into_bytes();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..bytes.len());
            bytes.splice(at..at + random.usize(..2), random.choice(*b"{}[]:,\"&*-\n 09e.\\\xff"));
        }
        refused += usize::from(try_read(&bytes).is_err());
    }
    assert!((1000..2000).contains(&refused), "{refused}");
}
