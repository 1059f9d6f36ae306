use std::sync::Arc;

use serde_json::json;
use usher_engine::model::{Body, Cycle, Kind};
use usher_replay::history::*;
use usher_replay::view::WorkloadState::{Admitted, Evicting, Pending};
use usher_replay::{Past, Scope};
use usher_store::{Append, MemoryLog};

use crate::scenario::*;

fn story(past: &Past, kind: Kind, name: &str) -> ObjectHistory {
    history(past, (kind, &key(name)), &HistoryQuery::default(), NOW, &all()).unwrap()
}

fn codes(events: &[Event]) -> Vec<&str> {
    events.iter().map(|event| event.event.as_str()).collect()
}

#[test]
fn a_victim_and_its_preemptor_name_each_other() {
    let past = quota_cut();
    let victim = story(&past, Kind::Workload, "vision/big");
    assert_eq!(codes(&victim.events), ["Create", "Admit", "Evict", "Stopped", "Wait", "Admit", "Finish"]);
    assert_eq!(victim.events[4].reason.as_ref().map(|code| code.as_str()), Some("InsufficientQuota"));
    assert_eq!(victim.events[2].related, ["speech/urgent"]);

    let preemptor = story(&past, Kind::Workload, "speech/urgent");
    assert_eq!(preemptor.events[1].event.as_str(), "Preempt");
    assert_eq!(preemptor.events[1].related, ["vision/big"]);
}

#[test]
fn waits_for_one_reason_are_one_event() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.submit("vision/a", 1).submit("vision/b", 1).submit("vision/c", 1).submit("vision/whole", 4);
    scenario.at(10).line("finish", "vision/a").at(20).line("finish", "vision/b").at(30).line("finish", "vision/c");
    let events = story(&scenario.run(), Kind::Workload, "vision/whole").events;
    assert_eq!(codes(&events), ["Create", "Wait", "Admit"]);
    assert_eq!((events[1].count, events[1].until.clone()), (Some(3), Some(time(20))));
}

#[test]
fn a_long_history_is_read_backwards_without_gaps() {
    let past = quota_cut();
    let (mut events, mut at) = (Vec::new(), None);
    loop {
        let query = HistoryQuery { at, limit: Some(2), ..HistoryQuery::default() };
        let page = history(&past, (Kind::Workload, &key("vision/big")), &query, NOW, &all()).unwrap();
        events.splice(..0, page.events);
        let Some(earlier) = page.earlier else { break };
        at = Some(earlier.to_string());
    }
    assert_eq!(codes(&events), codes(&story(&past, Kind::Workload, "vision/big").events));
}

#[test]
fn a_queue_tells_its_edits_and_its_borrowing() {
    let queue = story(&quota_cut(), Kind::ClusterQueue, "vision");
    assert_eq!(queue.events[1].message, "nominalQuota of nvidia.com/gpu on h100: 8 -> 5");
    let gpus = &queue.usage.unwrap().queues[0].resources[0];
    assert_eq!(gpus.used, [0, 8, 8, 0, 8, 0]);
    assert_eq!(gpus.borrowed, [0, 0, 3, 0, 3, 0]);
}

#[test]
fn usage_has_no_more_points_than_asked_for() {
    let usage = usage(&quota_cut(), &UsageQuery { points: Some(3), ..UsageQuery::default() }, NOW).unwrap();
    assert_eq!(usage.queues.iter().map(|queue| &*queue.name).collect::<Vec<_>>(), ["lab", "speech", "vision"]);
    assert!(usage.points.len() <= 3 && usage.queues.iter().all(|queue| queue.pending.len() == usage.points.len()));
}

#[test]
fn a_node_tells_whom_its_failure_moved_and_evicted() {
    let mut scenario = Scenario::with_queues(&[("vision", 12)]);
    scenario.on_nodes(2).submit("vision/train", 4);
    scenario.at(10).apply(node("n1", false)).at(100).apply(node("n2", false)).at(200).apply(node("n1", true));
    let past = scenario.run();
    let (first, second) = (story(&past, Kind::Node, "n1").events, story(&past, Kind::Node, "n2").events);
    assert_eq!(codes(&first), ["Create", "Fail", "ReplaceNodes", "Update"]);
    assert_eq!(first[1].message, "failed (Ready: True -> False) while running vision/train");
    assert_eq!(codes(&second), ["Create", "Fail", "Evict"]);
}

#[test]
fn a_gang_has_the_edits_of_its_pod_group() {
    let group =
        |least| object("scheduling.volcano.sh/v1beta1", "PodGroup", "vision/gang", json!({ "minMember": least }));
    let mut scenario = Scenario::default();
    scenario.apply(group(4)).at(10).apply(group(2));
    let events = story(&scenario.run(), Kind::Workload, "vision/gang").events;
    assert_eq!(events[1].message, "its PodGroup changed: minMember: 4 -> 2");
}

#[test]
fn a_deleted_workload_keeps_its_history_and_a_misspelt_one_gets_a_hint() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.submit("vision/gone", 1).submit("vision/train", 1);
    let past =
        scenario.at(5).line("delete", json!({ "kind": "Workload", "namespace": "vision", "name": "gone" })).run();
    assert_eq!(codes(&story(&past, Kind::Workload, "vision/gone").events), ["Create", "Admit", "Delete"]);
    let error = history(&past, (Kind::Workload, &key("vision/trian")), &HistoryQuery::default(), NOW, &all());
    assert_eq!(error.unwrap_err().hint().unwrap(), "did you mean vision/train?");
}

#[test]
fn a_diff_gives_edits_usage_and_admissions() {
    let query = DiffQuery { from: Some(time(20)), to: Some(time(70)), limit: None };
    let diff = diff(&quota_cut(), &query, NOW, &all()).unwrap();
    assert_eq!(diff.objects[0].fields[0].to.as_deref(), Some("5"));
    let admissions: Vec<_> = diff
        .admissions
        .iter()
        .map(|a| (a.change.as_str(), &*a.workload, a.reason.as_ref().map(|code| code.as_str())))
        .collect();
    assert_eq!(admissions, [("Lost", "vision/big", Some("Preempted")), ("Gained", "speech/urgent", None)]);
    assert_eq!(diff.queues.iter().find(|queue| queue.name == "vision").unwrap().resources[0].used, ["8", "0"]);
}

#[test]
fn an_incident_is_decided_again_and_told_without_noise() {
    let query = IncidentQuery { from: Some(time(30)), to: Some(time(60)), ..IncidentQuery::default() };
    let incident = incident(&quota_cut(), &query, NOW, &all()).unwrap();
    assert_eq!(codes(&incident.events), ["Update", "Create", "Evict", "Stopped", "Admit", "Wait"]);
    assert!(incident.identical && incident.cycles > 0);
}

#[test]
fn an_incident_names_the_first_cycle_that_comes_out_differently() {
    let mut forged = MemoryLog::default();
    for entry in quota_cut().history().records_after(0).unwrap() {
        let mut record = entry.unwrap().record;
        if let Body::Cycle(cycle @ Cycle { number: 2, .. }) = &mut record.body {
            cycle.digest[0] ^= 1;
        }
        forged.append(&record).unwrap();
    }
    forged.commit().unwrap();
    let past = Past::offline(Arc::new(forged.history()));
    let incident = incident(&past, &IncidentQuery::default(), NOW, &all()).unwrap();
    assert_eq!((incident.identical, incident.diverged_at), (false, Some(2)));
}

#[test]
fn a_request_of_many_nodes_is_one_event() {
    let past = Scenario::with_queues(&[]).on_nodes(40).run();
    let events = incident(&past, &IncidentQuery::default(), NOW, &all()).unwrap().events;
    assert_eq!(events.last().unwrap().message, "created: n1, n2, n3 and 37 more");
}

#[test]
fn marks_and_spans_show_the_preemption() {
    let past = quota_cut();
    let marks = marks(&past, &MarksQuery::default(), NOW, &all()).unwrap().items;
    assert_eq!(marks.iter().map(|mark| &*mark.mark).collect::<Vec<_>>(), ["QuotaChange", "Preemption"]);

    let spans = spans(&past, &SpansQuery::default(), NOW, &all()).unwrap().items;
    let states: Vec<_> = spans[0].intervals.iter().map(|interval| interval.state).collect();
    assert_eq!(states, [Pending, Admitted, Evicting, Pending, Admitted]);
    assert_eq!(spans[1].victims, ["vision/big"]);
}

#[test]
fn too_many_marks_are_merged_and_still_counted() {
    let mut scenario = Scenario::with_queues(&[("vision", 100)]);
    for step in 1..=50 {
        scenario.at(step.into()).apply(queue("vision", step));
    }
    let marks = marks(&scenario.run(), &MarksQuery { limit: Some(5), ..MarksQuery::default() }, NOW, &all()).unwrap();
    assert_eq!((marks.items.len(), marks.total), (5, 50));
}

#[test]
fn no_answer_names_a_workload_of_another_namespace() {
    let (past, scope) = (quota_cut(), Scope::of(["vision"]));
    let during = DiffQuery { from: Some(time(20)), to: Some(time(70)), limit: None };
    let request = serde_json::from_value(json!({ "drop": [record(&past, "Update", "vision")] })).unwrap();
    let answers = json!([
        history(&past, (Kind::Workload, &key("vision/big")), &HistoryQuery::default(), NOW, &scope).unwrap(),
        diff(&past, &during, NOW, &scope).unwrap(),
        incident(&past, &IncidentQuery::default(), NOW, &scope).unwrap(),
        marks(&past, &MarksQuery::default(), NOW, &scope).unwrap(),
        spans(&past, &SpansQuery::default(), NOW, &scope).unwrap(),
        usher_replay::whatif::whatif(&past, &request, NOW, &scope, &Default::default()).unwrap(),
    ]);
    for answer in answers.as_array().unwrap().iter().map(ToString::to_string) {
        assert!(answer.contains("big") && !answer.contains("urgent"), "{answer}");
    }
    assert!(history(&past, (Kind::Workload, &key("speech/urgent")), &HistoryQuery::default(), NOW, &scope).is_err());
}
