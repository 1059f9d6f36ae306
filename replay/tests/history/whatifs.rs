use serde_json::{Value, json};
use usher_replay::whatif::{Preview, WhatIf, WhatIfRequest, preview, whatif};
use usher_replay::{Past, Result};

use crate::scenario::*;

pub(crate) fn ask(past: &Past, request: Value) -> Result<WhatIf> {
    whatif(past, &serde_json::from_value(request).unwrap(), NOW, &all(), &Default::default())
}

fn fates(report: &WhatIf) -> Vec<(&str, &str, Option<i64>)> {
    report.workloads.iter().map(|found| (&*found.workload, found.difference.as_str(), found.shift_ms)).collect()
}

pub(crate) fn dry_run(past: &Past, manifest: Value) -> Preview {
    let state = past.state_at(past.history().last().unwrap().seq()).unwrap();
    preview(&state, past.lookup(), changes(&manifest), &all()).unwrap()
}

/// `first` runs from 10 s to 110 s, and `second` waits for it and runs for 50 s.
fn one_after_another() -> Scenario {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.at(10).submit("vision/first", 4).at(20).submit("vision/second", 4);
    scenario.at(110).line("finish", "vision/first").at(160).line("finish", "vision/second");
    scenario
}

#[test]
fn without_the_quota_cut_the_victim_is_spared() {
    let past = quota_cut();
    let (head, cut) = (past.history().head().unwrap(), record(&past, "Update", "vision"));
    let report = ask(&past, json!({ "drop": [cut] })).unwrap();
    assert_eq!((report.at.seq, fates(&report)), (cut - 1, vec![("vision/big", "Spared", None)]));
    let vision = report.queues.iter().find(|queue| queue.cluster_queue == "vision").unwrap();
    assert_eq!((vision.baseline.evictions, vision.what_if.evictions), (1, 0));
    assert_eq!(past.history().head().unwrap(), head);
}

#[test]
fn a_finish_follows_the_new_admission() {
    let quotas = json!([{ "queue": "vision", "resource": GPU, "nominal": 8 }]);
    let report = ask(&one_after_another().run(), json!({ "at": time(0), "quotas": quotas })).unwrap();
    assert_eq!(fates(&report), [("vision/second", "Earlier", Some(-90_000))]);
    assert_eq!(report.workloads[0].what_if.as_ref().unwrap().finished, Some(time(70)));
}

#[test]
fn a_gang_that_ends_with_its_pods_finishes_after_its_new_admission() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.at(10).submit("vision/first", 4).at(20).apply(member("a", "Pending")).apply(member("b", "Pending"));
    scenario
        .at(110)
        .line("finish", "vision/first")
        .at(160)
        .apply(member("a", "Succeeded"))
        .apply(member("b", "Succeeded"));
    let report = ask(&scenario.run(), json!({ "at": time(0), "apply": queue("vision", 8).to_string() })).unwrap();
    assert_eq!(report.workloads[0].what_if.as_ref().unwrap().finished, Some(time(70)));
}

#[test]
fn a_workload_whose_finish_is_dropped_never_finishes() {
    let past = one_after_another().run();
    let report = ask(&past, json!({ "drop": [record(&past, "Finish", "first")] })).unwrap();
    assert!(fates(&report).contains(&("vision/second", "NeverStarts", None)));
    assert_eq!((report.baseline.unknown_runtimes, report.what_if.unknown_runtimes), (0, 1));
}

#[test]
fn an_override_masks_later_edits() {
    let report = ask(&quota_cut(), json!({ "at": time(20), "apply": queue("vision", 8).to_string() })).unwrap();
    assert_eq!((report.counts.spared, report.what_if.masked_inputs), (1, 1));
}

#[test]
fn inputs_about_a_dropped_submission_are_skipped_and_counted() {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    let past = scenario.at(10).submit("vision/train", 4).at(20).line("deactivate", "vision/train").run();
    let report = ask(&past, json!({ "drop": [record(&past, "Create", "train")] })).unwrap();
    assert_eq!(fates(&report), [("vision/train", "Removed", None)]);
    assert_eq!((report.baseline.skipped_inputs, report.what_if.skipped_inputs), (0, 1));
}

#[test]
fn a_later_adoption_is_dropped() {
    let mut adopted = workload("vision/huge", 16);
    let assignments = json!([{ "name": "main", "flavors": { GPU: "h100" } }]);
    adopted["status"] = json!({ "admission": { "clusterQueue": "vision", "podSetAssignments": assignments } });
    let report =
        ask(&Scenario::with_queues(&[("vision", 4)]).at(10).apply(adopted).run(), json!({ "at": time(0) })).unwrap();
    assert_eq!((report.baseline.still_waiting, &*report.notes[0]), (1, "Both runs leave out 1 adoption."));
}

#[test]
fn a_run_that_hits_its_bound_says_so() {
    let report = ask(&quota_cut(), json!({ "at": 1, "cycles": 2 })).unwrap();
    assert!(report.truncated && report.notes.iter().any(|note| note.contains("limit of 2 cycles")));
}

#[test]
fn a_senseless_question_is_refused_with_the_cause() {
    let past = quota_cut();
    let refusal = |request| ask(&past, request).unwrap_err().to_string();
    let (cycle, cut) = (record(&past, "Cycle", "big"), record(&past, "Update", "vision"));
    assert!(refusal(json!({ "drop": [cycle] })).contains("is cycle 1"));
    assert!(refusal(json!({ "drop": [cut], "at": time(90) })).contains("is not rerun"));
    assert!(refusal(json!({ "drop": [9999] })).contains("the log ends at record"));
    assert!(
        refusal(json!({ "quotas": [{ "queue": "vision", "resource": "cpu", "nominal": 1 }] }))
            .contains("no quota of cpu")
    );
    assert!(
        refusal(json!({ "quotas": [{ "queue": "vision", "resource": GPU, "lendingLimit": 99 }] }))
            .contains("lendingLimit")
    );
    assert!(serde_json::from_value::<WhatIfRequest>(json!({ "dorp": [3] })).is_err());
}

#[test]
fn a_dry_run_tells_who_is_admitted_and_who_is_evicted() {
    let past = Scenario::with_queues(&[("vision", 4), ("speech", 4)]).submit("vision/big", 8).run();
    let preview = dry_run(&past, workload("speech/urgent", 4));
    let outcomes: Vec<_> = preview.workloads.iter().map(|found| (&*found.workload, found.outcome.as_str())).collect();
    assert_eq!(outcomes, [("vision/big", "Evicted"), ("speech/urgent", "Admitted")]);
    assert_eq!(dry_run(&past, workload("vision/next", 2)).workloads[0].outcome.as_str(), "Waiting");
    assert_eq!(dry_run(&past, workload("vision/huge", 9)).workloads[0].outcome.as_str(), "NeverFits");
}

#[test]
fn a_dry_run_of_a_cut_tells_the_overdraft_and_who_could_no_longer_fit() {
    let past = Scenario::with_queues(&[("vision", 8)]).submit("vision/big", 8).submit("vision/next", 6).run();
    let preview = dry_run(&past, queue("vision", 5));
    assert_eq!((&*preview.overdrafts[0].used, &*preview.overdrafts[0].maximum), ("8", "5"));
    assert_eq!((&*preview.workloads[0].workload, preview.workloads[0].outcome.as_str()), ("vision/next", "NeverFits"));
}

#[test]
fn a_dry_run_does_not_revive_a_finished_workload() {
    assert_eq!(dry_run(&one_after_another().run(), workload("vision/first", 4)).total, 0);
}

#[test]
fn other_rules_decide_from_the_start_of_the_log() {
    let limits = json!({ "limits": [{ "type": "Container", "defaultRequest": { GPU: 1 } }] });
    let mut range = object("v1", "LimitRange", "bounds", limits);
    range["metadata"]["namespace"] = "vision".into();
    let mut large = workload("vision/large", 1);
    large["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"] = json!({ "limits": { GPU: 8 } });
    let past = Scenario::with_queues(&[("vision", 4)]).apply(range).at(10).apply(large).run();

    assert_eq!(fates(&ask(&past, json!({ "rules": 1 })).unwrap()), [("vision/large", "Starts", None)]);
    assert_eq!(fates(&ask(&past, json!({ "rules": 2 })).unwrap()), []);
    assert!(ask(&past, json!({ "rules": 99 })).unwrap_err().to_string().contains("no rules 99"));
}

#[test]
fn work_that_nobody_waits_for_stops() {
    let past = quota_cut();
    let state = past.state_at(past.history().last().unwrap().seq()).unwrap();
    let work = || [ask(&past, json!({"at": "1"})).err(), preview(&state, past.lookup(), Vec::new(), &all()).err()];
    let interest = usher_store::Interest::default();
    assert!(matches!(interest.sustaining(work)(), [None, None]));

    let abandoned = interest.sustaining(work);
    drop(interest);
    for error in abandoned() {
        assert!(matches!(error, Some(usher_replay::Error::Store(usher_store::Error::Abandoned))), "{error:?}");
    }
}

#[test]
fn a_policy_is_compared_by_the_waits_of_each_size() {
    let mut scenario = Scenario::with_queues(&[("vision", 16)]);
    scenario.at(10).submit("vision/first", 8).at(20).submit("vision/big", 16).at(30).submit("vision/second", 8);
    scenario.at(110).line("finish", "vision/first").at(1030).line("finish", "vision/second");
    scenario.at(1040).line("finish", "vision/big");
    let policy = include_str!("../../../examples/policy.yaml");
    let report = ask(&scenario.run(), json!({"at": "1", "apply": policy})).unwrap();
    let waits = report.sizes.iter().map(|it| (&*it.size, it.baseline.max_ms / 1000, it.what_if.max_ms / 1000));
    assert_eq!(waits.collect::<Vec<_>>(), [("2-8", 0, 90), ("9-63", 1010, 90)]);
}
