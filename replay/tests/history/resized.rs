//! Shrinking and growing, as each reader of the past tells it.

use serde_json::{Value, json};
use usher_engine::model::Kind;
use usher_replay::history::{
    DiffQuery, HistoryQuery, IncidentQuery, MarksQuery, SpansQuery, diff, history, incident, marks, spans,
};
use usher_replay::shadow::shadow;
use usher_replay::simulate::Evictions;
use usher_replay::{Past, Scope, query};

use crate::exports::timeline;
use crate::scenario::*;
use crate::whatifs::{ask, dry_run};

fn elastic(name: &str, least: u32, pods: u32) -> Value {
    let mut workload = workload(name, pods);
    workload["spec"]["podSets"][0]["minCount"] = least.into();
    workload
}

fn borrowing() -> Scenario {
    let mut scenario = Scenario::with_queues(&[("vision", 4), ("speech", 4)]);
    scenario.evictions = Evictions::Grace;
    scenario.on_nodes(2).at(10).apply(elastic("vision/big", 2, 8));
    scenario
}

/// `vision/big` is told at 60 s to give 3 pods to `speech/urgent`, which runs for 100 s, and ends at 300 s.
fn reclaimed(reported_at: Option<i64>) -> Past {
    let mut scenario = borrowing();
    scenario.at(60).apply(lasting(workload("speech/urgent", 3), 100));
    if let Some(second) = reported_at {
        scenario.at(second).line("shrunk", "vision/big");
    }
    scenario.at(300).line("finish", "vision/big").run()
}

fn story(past: &Past, name: &str) -> Vec<String> {
    let history = history(past, (Kind::Workload, &key(name)), &HistoryQuery::default(), NOW, &all()).unwrap();
    history.events.into_iter().map(|event| event.message).collect()
}

#[test]
fn a_history_and_an_incident_tell_a_released_shrink_from_an_eviction() {
    let past = reclaimed(None);
    let own = story(&past, "vision/big");
    let told = [
        "shrinks main to 5 pods: speech/urgent preempted it to take back borrowed quota",
        "shrank at the end of its grace period, and runs on",
        "waits to grow: there is not enough unused quota",
        "grows to 8 pods in vision (flavor h100) on 2 nodes",
    ];
    assert_eq!(own[2..6], told, "{own:?}");
    assert!(story(&past, "speech/urgent").contains(&"preempted pods of vision/big".to_owned()));

    let incident = incident(&past, &IncidentQuery::default(), NOW, &all()).unwrap();
    assert_eq!((incident.counts.evictions, incident.counts.shrinks, incident.counts.scale_ups), (0, 1, 1));
    assert!(told.iter().all(|told| incident.events.iter().any(|event| event.message == *told)));
    let marks = marks(&past, &MarksQuery::default(), NOW, &all()).unwrap();
    assert_eq!(marks.items[0].message, "speech/urgent preempted pods of vision/big");
}

#[test]
fn each_size_has_its_interval() {
    let items = spans(&reclaimed(None), &SpansQuery::default(), NOW, &all()).unwrap().items;
    let sizes = items[0].intervals.iter().map(|it| (it.from.time.clone().unwrap(), it.pods, it.shrink.is_some()));
    let expected = [(10, 0, false), (10, 8, false), (60, 5, true), (90, 5, false), (190, 8, false)];
    assert_eq!(sizes.collect::<Vec<_>>(), expected.map(|(second, pods, shrinks)| (time(second), pods, shrinks)));
    assert_eq!(items[1].victims, ["vision/big"]);
}

#[test]
fn spans_do_not_confirm_the_name_of_a_hidden_preemptor() {
    let past = quota_cut();
    let around = |name: &str, scope: &Scope| {
        spans(&past, &SpansQuery { around: Some(name.into()), ..SpansQuery::default() }, NOW, scope).unwrap().total
    };
    let own = Scope::of(["vision"]);
    assert_eq!([around("speech/urgent", &own), around("speech/absent", &own), around("vision/big", &own)], [0, 0, 1]);
    assert_eq!(around("speech/urgent", &all()), 2);
}

#[test]
fn a_diff_tells_shrinking_from_growing() {
    let past = reclaimed(None);
    for (from, to, reason, words) in [(20, 70, "Shrunk", "1 admission shrank"), (100, 200, "Grown", "1 admission grew")]
    {
        let diff =
            diff(&past, &DiffQuery { from: Some(time(from)), to: Some(time(to)), limit: None }, NOW, &all()).unwrap();
        let change = diff.admissions.iter().find(|change| change.workload == "vision/big").unwrap();
        assert_eq!(change.reason.as_ref().unwrap().as_str(), reason);
        assert!(diff.summary.contains(words) && !diff.summary.contains("moved"), "{}", diff.summary);
    }
}

#[test]
fn ranks_that_are_to_stop_are_marked() {
    let past = reclaimed(None);
    let state = past.state_at(record(&past, "Create", "speech/urgent") + 1).unwrap();
    let ranks = query::ranks(&state, past.lookup(), &key("vision/big"), &all()).unwrap().pod_sets.remove(0).ranks;
    assert_eq!(ranks.iter().filter(|rank| rank.stopping).map(|rank| rank.rank).collect::<Vec<_>>(), [5, 6, 7]);
}

#[test]
fn a_what_if_compares_sizes() {
    let past = reclaimed(None);
    let report = ask(&past, json!({ "drop": [record(&past, "Create", "speech/urgent")] })).unwrap();
    let big = &report.workloads[0];
    assert_eq!((big.difference.as_str(), big.baseline.as_ref().unwrap().shrinks), ("Larger", 1));
    assert!(big.message.starts_with(&format!("runs 8 pods, not 5, from {}; otherwise speech/urgent", time(60))));
    let vision = report.queues.iter().find(|queue| queue.cluster_queue == "vision").unwrap();
    assert_eq!((vision.baseline.shrinks, vision.baseline.scale_ups, vision.what_if.shrinks), (1, 1, 0));
}

#[test]
fn a_what_if_does_not_call_a_workload_spared_that_shrinks() {
    let mut scenario = Scenario::with_queues(&[("vision", 4), ("speech", 4)]);
    scenario.on_nodes(2).at(10).submit("vision/big", 8).at(60).submit("speech/urgent", 3);
    let report = ask(&scenario.run(), json!({ "at": time(5), "apply": elastic("vision/big", 2, 8).to_string() }));
    let big = report.unwrap().workloads.into_iter().find(|found| found.workload == "vision/big").unwrap();
    assert!(big.message.starts_with("loses only some of its pods; otherwise speech/urgent"), "{}", big.message);
}

#[test]
fn in_a_what_if_a_shrink_takes_as_long_as_it_did() {
    let past = reclaimed(Some(67));
    let report = ask(&past, json!({ "drop": [record(&past, "Shrunk", "vision/big")] })).unwrap();
    let urgent = report.workloads.iter().find(|found| found.workload == "speech/urgent").unwrap();
    assert_eq!((urgent.baseline.as_ref().unwrap().started.clone(), urgent.shift_ms), (Some(time(67)), Some(23_000)));
    assert!(!timeline(&past, None).contains("shrunk"));
}

#[test]
fn a_dry_run_says_who_would_shrink_grow_or_wait_to() {
    let outcomes = |past: &Past, manifest| -> Vec<String> {
        dry_run(past, manifest)
            .workloads
            .iter()
            .map(|it| format!("{} {} {}", it.outcome, it.workload, it.message))
            .collect()
    };
    let past = borrowing().run();
    assert_eq!(
        outcomes(&past, workload("speech/urgent", 3))[0],
        "Shrunk vision/big would run only 5 pods, not 8: speech/urgent preempted it to take back borrowed quota"
    );
    assert!(outcomes(&past, elastic("vision/big", 2, 9))[0].starts_with("NeverFits vision/big could never have all"));

    let shrunk = borrowing().at(60).submit("speech/urgent", 3).at(61).line("shrunk", "vision/big").run();
    assert!(
        outcomes(&shrunk, workload("speech/urgent", 1))
            .contains(&"Admitted vision/big would run 7 pods, not 5".to_owned())
    );
}

#[test]
fn a_shadow_lets_its_own_victims_shrink() {
    let past = reclaimed(None);
    let state = past.state_at(record(&past, "Create", "speech/urgent")).unwrap();
    let found = shadow(&past, &state, None, &all()).unwrap().differences;
    let found: Vec<_> = found.iter().map(|it| (&*it.workload, it.reason.as_str(), it.evicts.join(","))).collect();
    assert_eq!(found, [("speech/urgent", "WouldAdmit", "vision/big".to_owned())]);
}

#[test]
fn a_timeline_that_starts_with_a_shrunk_workload_lets_it_grow_back() {
    let past = reclaimed(None);
    for start in [90, 190] {
        let again = simulated(&timeline(&past, Some(time(start))), Evictions::Instant);
        let own = story(&again, "vision/big");
        assert!(own.iter().any(|message| message.starts_with("grows to 8 pods")), "{start}: {own:?}");
    }
}
