//! What `history`, `diff`, `replay --from`, `whatif`, dry runs and bundles print of the example incident.

use insta::assert_snapshot;

use crate::usher::Usher;

const BEFORE_THE_CUT: &str = "2026-03-02T09:39:00Z";

/// A transcript of commands on the morning that succeed and fit 100 columns.
#[track_caller]
fn read(lines: &[&str]) -> String {
    let morning = Usher::after_the_morning();
    let outputs = lines.iter().map(|line| (line, morning.ok(&format!("{line} --data log"))));
    let told = outputs.inspect(|(_, text)| assert!(text.lines().all(|line| line.len() <= 100), "{text}"));
    told.map(|(line, text)| format!("$ usher {line}\n{text}\n")).collect()
}

#[test]
fn histories() {
    let lines =
        ["history research/sweep-4", "history lm-70b -n pretrain", "history cq research", "history node a-r2-n2"];
    assert_snapshot!(read(&lines));
}

#[test]
fn diff() {
    assert_snapshot!(read(&[&format!("diff {BEFORE_THE_CUT} 2026-03-02T10:05:00Z"), "diff 40 40"]));
}

#[test]
fn incident() {
    assert_snapshot!(read(&["replay --from 2026-03-02T09:40:00Z", "replay --from 14 --to cycle:3 --limit 3"]));
}

#[test]
fn what_ifs() {
    let lines = [
        "whatif --drop 55,56",
        "whatif --drop 57",
        &format!("whatif --at {BEFORE_THE_CUT} --borrowing-limit pretrain:h100:nvidia.com/gpu=0"),
        &format!("whatif --at {BEFORE_THE_CUT}"),
        "whatif --at 54 --quota research:h100:nvidia.com/gpu=64",
    ];
    assert_snapshot!(read(&lines));
}

#[test]
fn applying_the_first_queues_again_is_as_good_as_dropping_the_cut() {
    let morning = Usher::after_the_morning();
    let workloads = |change: &str| {
        let report = morning.ok(&format!("whatif --at {BEFORE_THE_CUT} {change} --data log -o json"));
        serde_json::from_str::<serde_json::Value>(&report).unwrap()["workloads"].take()
    };
    assert_ne!(workloads("-f incident/queues.yaml"), serde_json::json!([]));
    assert_eq!(workloads("-f incident/queues.yaml"), workloads("--drop 55,56"));
}

#[test]
fn mistakes() {
    let morning = Usher::after_the_morning();
    let lines = [
        "history research/swep-4",
        "history clusterque research",
        "diff 1 9999",
        "replay --from 56 --to 55",
        "whatif --drop 36",
        "whatif --quota reserch:cpu=1",
        "whatif --quota research:nvidia.com/gpu=1",
        "whatif --quota research:h100:cpu=lots",
        "import queues.yaml",
    ];
    let told = lines.map(|line| {
        let (status, _, text) = morning.run(&format!("{line} --data log"));
        format!("$ usher {line}\n{text}(exit {status})\n\n")
    });
    assert_snapshot!(told.concat());
}

#[test]
fn dry_runs() {
    let mut morning = Usher::new();
    morning.start("serve");
    let usher = |line: &str| morning.ok(line);
    let job = |name: &str, queue: &str, pods: u32| {
        let pod = r#"{"containers": [{"name": "main", "resources": {"limits": {"nvidia.com/gpu": 8}}}]}"#;
        let metadata = format!(
            r#"{{"name": "{name}", "namespace": "{queue}", "labels": {{"kueue.x-k8s.io/queue-name": "gpu"}}}}"#
        );
        let spec = format!(r#"{{"parallelism": {pods}, "template": {{"spec": {pod}}}}}"#);
        morning.write(
            &format!("{name}.json"),
            &format!(r#"{{"apiVersion": "batch/v1", "kind": "Job", "metadata": {metadata}, "spec": {spec}}}"#),
        );
    };
    job("borrower", "research", 12);
    job("lender", "pretrain", 6);
    job("huge", "pretrain", 100);
    usher("apply -f incident borrower.json");
    let mut queue: serde_json::Value = serde_json::from_str(&usher("get clusterqueue research -o json")).unwrap();
    queue["spec"]["cohortName"].take();
    morning.write("alone.json", &serde_json::json!({"apiVersion": queue["apiVersion"], "kind": queue["kind"], "metadata": queue["metadata"], "spec": queue["spec"]}).to_string());

    let log = usher("log");
    let lines = ["lender", "huge", "alone"].map(|name| format!("apply --dry-run -f {name}.json"));
    assert_snapshot!(lines.map(|line| format!("$ usher {line}\n{}\n", usher(&line))).concat());
    assert_eq!(usher("log"), log);
}

#[test]
fn a_bundle_from_a_server_verifies_imports_and_answers_as_its_source() {
    let mut morning = Usher::after_the_morning();
    let window = format!("--from {BEFORE_THE_CUT} --to 2026-03-02T10:05:00Z");
    let expected = morning.ok(&format!("replay {window} --data log"));
    morning.ok(&format!("export {window} local.usher --data log"));
    morning.start("serve --data log");
    let wrote = morning.ok(&format!("export {window} cut.usher"));
    assert!(wrote.starts_with("Wrote records 55 to "), "{wrote}");
    let bytes = |file: &str| std::fs::read(morning.path(file)).unwrap();
    assert!(bytes("cut.usher") == bytes("local.usher"));

    morning.ok("verify --bundle cut.usher");
    morning.ok("import cut.usher --data copy");
    assert_eq!(morning.ok("replay --from 55 --bundle cut.usher"), expected);
    assert_eq!(morning.ok("replay --from 55 --data copy"), expected);
}

#[test]
fn a_timeline_of_a_window_repeats_its_evictions() {
    let morning = Usher::after_the_morning();
    morning.ok(&format!("export --from {BEFORE_THE_CUT} --timeline cut.jsonl --data log"));
    morning.ok("simulate -f cut.jsonl --until 2026-03-02T10:30:00Z --evictions grace --data again");
    let evictions = |data: &str| {
        let incident = morning.ok(&format!("replay --from {BEFORE_THE_CUT} --data {data} -o json"));
        let events = serde_json::from_str::<usher_replay::history::Incident>(&incident).unwrap().events.into_iter();
        events
            .filter(|event| event.event.as_str() == "Evict")
            .map(|event| (event.time, event.object))
            .collect::<Vec<_>>()
    };
    assert!(!evictions("log").is_empty());
    assert_eq!(evictions("again"), evictions("log"));
}
