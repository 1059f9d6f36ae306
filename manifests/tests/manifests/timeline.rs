use std::sync::Arc;

use usher_engine::model::*;
use usher_manifests::{Error, Names, Step, Timeline, is_timeline, timeline_line};

use crate::{changes, kueue, objects, read, submitted, workload};

fn steps(text: &str) -> Vec<Result<Step, Error>> {
    Timeline::new("t.jsonl", text.as_bytes(), Names::new(0)).collect()
}

fn line(second: u32, rest: &str) -> String {
    format!("{{\"at\":\"1970-01-01T00:00:0{second}Z\",{rest}}}\r\n")
}

#[test]
fn lines_of_one_instant_are_one_step() {
    let text = format!(
        "\u{feff}{}\n{}{}",
        line(1, r#""ready":"a/w""#),
        line(1, r#""ready":"a/w""#),
        line(2, r#""finish":"w""#)
    );
    let steps: Vec<_> = steps(&text).into_iter().map(Result::unwrap).collect();
    assert_eq!(
        steps.iter().map(|step| (step.at.0, step.batch.items.len())).collect::<Vec<_>>(),
        [(1000, 2), (2000, 1)]
    );
    assert_eq!(steps[1].batch.items[0].location.to_string(), "t.jsonl:4");
    assert_eq!(changes(&steps[1].batch), [Change::finish(Key::new("default", "w"))]);
}

#[test]
fn a_bad_line_is_located_and_ends_the_timeline() {
    let cases = [
        (line(1, r#""finish":"w""#), "t.jsonl:2: at: 1970-01-01T00:00:01Z is before"),
        (line(2, r#""finsh":"w""#), "t.jsonl:2: finsh: unknown field; did you mean \"finish\"?"),
        (line(2, r#""finish":"w","ready":"w""#), "t.jsonl:2: ready: cannot be set with finish"),
        (line(2, r#""apply":{"apiVersion":"v1","kind":"Node"}"#), "t.jsonl:2: Node: metadata: is required"),
        ("{\"at\":\n".to_owned(), "t.jsonl:2: invalid JSON"),
    ];
    for (bad, expected) in cases {
        let steps = steps(&[line(2, r#""ready":"w""#), bad, line(3, r#""ready":"w""#)].concat());
        assert!(matches!(&steps[..], [Err(error)] if error.to_string().starts_with(expected)), "{steps:?}");
    }
}

#[test]
fn a_written_line_brings_its_input_about() {
    let key = Key::new("a", "w");
    let object = objects(&read(kueue("Cohort", "{}")))[0].clone();
    let (workload, _) = submitted(&workload("", "{}"));
    let mut cases = vec![
        (Input::Apply(Arc::new(object.clone())), Change::Apply(object)),
        (Input::Submit(Arc::new(workload.clone())), Change::Submit { workload, observed: None }),
    ];
    for (kind, key) in [(Kind::Workload, key.clone()), (Kind::VolcanoQueue, Key::global("q"))] {
        cases.push((Input::Delete { kind, key: key.clone() }, Change::Delete { kind, key }));
    }
    let check = Signal::Check { check: "c".into(), state: CheckState::Retry, retry_after: Some(Span(1500)) };
    let failed = Signal::Finish(Outcome::Failed);
    let term = serde_json::json!({"matchExpressions": [{"key": "zone", "operator": "Exists"}]});
    let pods = usher_manifests::read_pod_reports(&serde_json::json!([{
        "name": "main", "requests": {"cpu": "1500m"}, "excess": {"memory": "1Gi"}, "nodeSelector": {"rack": "r1"},
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
        "blocked": [{"rank": 3, "node": "n1"}],
    }]))
    .unwrap();
    for signal in [pods, failed, Signal::Stopped, Signal::Ready(false), Signal::Activate, Signal::Deactivate, check] {
        cases.push((
            Input::Signal { workload: key.clone(), signal: signal.clone() },
            Change::signal(key.clone(), signal),
        ));
    }
    for (input, change) in cases {
        let step = steps(&timeline_line(Timestamp(1), &input).unwrap().to_string()).remove(0).unwrap();
        assert_eq!((step.at, changes(&step.batch)), (Timestamp(1), vec![change]));
    }
    assert_eq!(timeline_line(Timestamp(1), &Input::Tick), None);
}

#[test]
fn a_timeline_is_told_from_manifests_by_its_first_bytes() {
    assert!(is_timeline("\u{feff}\n{ \"at\": \"20".as_bytes()) && is_timeline(br#"{"apply":{"apiVersion"#));
    assert!(!is_timeline(br#"{"apiVersion":"v1","at":1}"#) && !is_timeline(b"at: 1") && !is_timeline(b""));
}
