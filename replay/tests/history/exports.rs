use std::sync::Arc;

use serde_json::json;
use usher_engine::model::Kind;
use usher_replay::export::{ExportQuery, export};
use usher_replay::history::{HistoryQuery, history};
use usher_replay::simulate::Evictions;
use usher_replay::{Past, query};
use usher_store::{Bundle, History};

use crate::scenario::*;

pub(crate) fn timeline(past: &Past, from: Option<String>) -> String {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("window.jsonl");
    export(past, &ExportQuery { from, to: None, timeline: Some(true) }, NOW, &path).unwrap();
    std::fs::read_to_string(path).unwrap()
}

fn finish_time(past: &Past, name: &str) -> String {
    let state = past.state_at(past.history().last().unwrap().seq()).unwrap();
    query::workload(&state, past.lookup(), &key(name), &all()).unwrap().finished.unwrap().time
}

#[test]
fn a_bundle_answers_for_what_finished_inside_it() {
    let (past, dir) = (quota_cut(), tempfile::tempdir().unwrap());
    let path = dir.path().join("incident.usher");
    export(&past, &ExportQuery { from: Some(time(30)), ..ExportQuery::default() }, NOW, &path).unwrap();
    let bundle = Past::offline(Arc::new(Bundle::open(&path).unwrap()));
    assert_eq!(finish_time(&bundle, "vision/big"), time(300));
    let queue = history(&bundle, (Kind::ClusterQueue, &key("vision")), &HistoryQuery::default(), NOW, &all()).unwrap();
    assert_eq!(queue.events[0].message, "nominalQuota of nvidia.com/gpu on h100: 8 -> 5");
}

#[test]
fn a_bundle_splits_no_request() {
    let (past, dir) = (Scenario::with_queues(&[("vision", 4)]).at(5).on_nodes(40).run(), tempfile::tempdir().unwrap());
    let (path, middle) = (dir.path().join("nodes.usher"), Some(record(&past, "Create", "n20").to_string()));
    export(&past, &ExportQuery { from: middle.clone(), to: middle, timeline: None }, NOW, &path).unwrap();
    let bundle = Bundle::open(&path).unwrap();
    let expected = (record(&past, "Create", "flat") - 1, record(&past, "Create", "n40"));
    assert_eq!((bundle.first().unwrap().seq(), bundle.last().unwrap().seq()), expected);
}

#[test]
fn in_a_timeline_finishes_follow_the_new_admissions() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.on_nodes(2).at(10).submit("vision/first", 4).at(20).submit("vision/second", 4);
    scenario.at(110).line("finish", "vision/first").at(160).line("finish", "vision/second");
    let lines = timeline(&scenario.run(), Some(time(20)));
    let same = simulated(&lines, Evictions::Instant);
    assert_eq!([finish_time(&same, "vision/first"), finish_time(&same, "vision/second")], [time(110), time(160)]);

    let roomier = simulated(&lines.replace(r#""nominalQuota":"4""#, r#""nominalQuota":"8""#), Evictions::Instant);
    assert_eq!(finish_time(&roomier, "vision/second"), time(70));
}

#[test]
fn a_timeline_starts_with_a_running_gang() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.at(10).apply(member("a", "Pending")).apply(member("b", "Pending")).at(20).submit("vision/other", 1);
    scenario.at(30).apply(queue("vision", 5)).at(60).apply(member("a", "Succeeded")).apply(member("b", "Succeeded"));
    let again = simulated(&timeline(&scenario.run(), Some(time(30))), Evictions::Instant);
    assert_eq!(finish_time(&again, "vision/gang"), time(60));
}

#[test]
fn a_timeline_starts_with_a_running_volcano_gang() {
    const VOLCANO: &str = "scheduling.volcano.sh/v1beta1";
    let queue = |gpus: u32| object(VOLCANO, "Queue", "ml", json!({ "deserved": { GPU: gpus } }));
    let mut pod = object("v1", "Pod", "vision/a", pod_spec());
    pod["metadata"]["annotations"] = json!({ "scheduling.k8s.io/group-name": "gang" });
    let mut scenario = Scenario::default();
    scenario.apply(queue(4)).apply(object(
        VOLCANO,
        "PodGroup",
        "vision/gang",
        json!({ "queue": "ml", "minMember": 1 }),
    ));
    scenario.apply(pod).at(30).apply(queue(5)).at(60).line("finish", "vision/gang");
    let again = simulated(&timeline(&scenario.run(), Some(time(30))), Evictions::Instant);
    assert_eq!(finish_time(&again, "vision/gang"), time(60));
}

/// `vision/long` says that it takes 10 s. On a server, which heeds no runtime, it then runs into its limit of 60 s.
fn cut_short(until: i64) -> Past {
    let mut long = lasting(workload("vision/long", 4), 10);
    long["metadata"]["annotations"]["usher/time-limit"] = "60s".into();
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.apply(long).at(until).submit("vision/other", 1).served()
}

#[test]
fn in_a_what_if_a_run_past_its_time_limit_stops_when_it_was_reported_finished() {
    let mut long = workload("vision/long", 4);
    long["metadata"]["annotations"]["usher/time-limit"] = "60s".into();
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.apply(long).at(61).submit("vision/other", 1).at(70).line("finish", "vision/long");
    let past = scenario.at(200).submit("vision/last", 1).served();
    let report = crate::whatifs::ask(&past, json!({ "at": time(1), "apply": queue("vision", 5).to_string() })).unwrap();
    let other = report.workloads.into_iter().find(|found| found.workload == "vision/other").unwrap();
    assert_eq!(other.baseline.unwrap().started, Some(time(70)));
}

#[test]
fn a_run_that_its_time_limit_cut_short_fails_again() {
    // At 60 s it has only been told to stop.
    for until in [60, 200] {
        let again = simulated(&timeline(&cut_short(until), None), Evictions::Instant);
        let state = again.state_at(again.history().last().unwrap().seq()).unwrap();
        let end = query::workload(&state, again.lookup(), &key("vision/long"), &all()).unwrap().finished.unwrap();
        assert_eq!((&*end.outcome, end.time), ("Failed", time(60)), "{until}");

        let report = crate::whatifs::ask(&cut_short(until), json!({ "at": "1" })).unwrap();
        assert_eq!(report.queues[0].baseline.evictions, 1, "{until}");
    }
}
