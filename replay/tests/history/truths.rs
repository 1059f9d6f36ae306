//! What-ifs, logs and bundles that once gave a wrong answer, or none.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_manifests::{Batch, Names, Timeline};
use usher_replay::export::{ExportQuery, export};
use usher_replay::history::{IncidentQuery, incident};
use usher_replay::query::{self, LogQuery};
use usher_replay::simulate::{Options, simulate};
use usher_replay::whatif::{WhatIf, whatif};
use usher_replay::{Effort, Past};
use usher_store::{Bundle, Chain};

use crate::scenario::*;
use crate::whatifs::ask;

const KUEUE: &str = "kueue.x-k8s.io/v1beta2";

fn quota(queue: &str, nominal: &str) -> Value {
    json!([{ "queue": queue, "resource": GPU, "nominal": nominal }])
}

fn started(report: &WhatIf, workload: &str) -> Option<String> {
    report.workloads.iter().find(|it| it.workload == workload)?.what_if.as_ref()?.started.clone()
}

/// Twenty jobs of 4 GPUs and a minute, one a minute, in a queue that they just fit.
fn steady() -> Past {
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    (1..=20).for_each(|nth| _ = scenario.at(60 * nth).apply(lasting(workload(&format!("vision/job-{nth}"), 4), 60)));
    scenario.run()
}

#[test]
fn a_run_that_reaches_its_cycle_limit_is_compared_over_one_period() {
    // With no quota the changed run needs hardly any cycles, and so would go on to the end.
    let cut = ask(&steady(), json!({ "quotas": quota("vision", "0"), "cycles": 5 })).unwrap();
    let same_period = ask(&steady(), json!({ "quotas": quota("vision", "0"), "until": cut.until })).unwrap();
    assert!(cut.truncated && !same_period.truncated && cut.until < time(600), "{}", cut.until);
    assert_eq!(
        (&cut.queues, &cut.workloads, &cut.sizes),
        (&same_period.queues, &same_period.workloads, &same_period.sizes)
    );
    assert_eq!((cut.what_if.still_waiting, cut.baseline.waited_ms), (4, 0));
}

#[test]
fn only_a_server_limits_the_cycles() {
    let request = serde_json::from_value(json!({ "cycles": 10_000_000 })).unwrap();
    let run = |is_local| whatif(&steady(), &request, NOW, &all(), &Effort { is_local, ..Effort::default() });
    assert!(run(true).is_ok_and(|report| !report.truncated) && run(false).is_err());
}

#[test]
fn a_change_with_no_position_is_tried_on_the_whole_log() {
    let (past, zeroed) = (steady(), queue("vision", 0).to_string());
    assert_eq!(ask(&past, json!({ "apply": zeroed })).unwrap().counts.never_starts, 20);
    let at_the_head = ask(&past, json!({ "apply": zeroed, "at": time(9999) })).unwrap();
    assert!(at_the_head.summary.contains("no history after the fork"), "{}", at_the_head.summary);
    let submitted = ask(&past, json!({ "apply": workload("vision/new", 4).to_string() })).unwrap();
    assert_eq!(started(&submitted, "vision/new"), Some(time(21 * 60)));
}

#[test]
fn a_check_answers_as_long_after_the_new_reservation() {
    let mut checked = queue("vision", 8);
    checked["spec"]["admissionChecksStrategy"] = json!({ "admissionChecks": [{ "name": "budget" }] });
    let ready = |name: &str| json!({ "workload": name, "name": "budget", "state": "Ready" });
    let mut scenario = Scenario::with_queues(&[("vision", 8)]);
    scenario.apply(object(KUEUE, "AdmissionCheck", "budget", json!({ "controllerName": "x" }))).apply(checked);
    scenario
        .at(10)
        .apply(lasting(workload("vision/first", 4), 100))
        .at(20)
        .apply(lasting(workload("vision/second", 4), 100));
    scenario.at(25).apply(lasting(workload("vision/huge", 12), 100));
    let past = scenario.at(40).line("check", ready("vision/first")).at(50).line("check", ready("vision/second")).run();
    let finished = |nominal, workload: &str| {
        let report =
            ask(&past, json!({ "at": time(5), "quotas": quota("vision", nominal), "workloads": [workload] })).unwrap();
        report.workloads[0].what_if.clone().unwrap().finished
    };
    assert_eq!(finished("4", "vision/second"), Some(time(140 + 30 + 100)));
    assert_eq!(finished("20", "vision/huge"), Some(time(25 + 30 + 100)), "it takes the check's usual time");
    assert_eq!(finished("8", "vision/second"), Some(time(150)));
}

#[test]
fn a_sign_means_more_or_less() {
    let edit =
        |nominal| ask(&steady(), json!({ "quotas": quota("vision", nominal) })).map(|report| report.changes[0].clone());
    assert!(edit("+32").unwrap().ends_with("4 -> 36") && edit("-1").unwrap().ends_with("4 -> 3"));
    assert!(edit("-5").unwrap_err().to_string().contains("below zero") && edit("+-1").is_err());
}

#[test]
fn a_range_drops_its_inputs_and_passes_over_cycles_and_reports() {
    let past = steady();
    let [first, last] = ["job-3", "job-5"].map(|name| record(&past, "Create", name));
    let report = ask(&past, json!({ "drop": [format!("{first}-{last}")] })).unwrap();
    assert_eq!((report.counts.removed, report.total, report.what_if.unknown_runtimes), (3, 3, 0));
    assert!(
        ask(&past, json!({ "drop": [format!("{}-{}", first + 1, first + 2)] }))
            .unwrap_err()
            .to_string()
            .contains("no input")
    );
}

#[test]
fn an_undone_edit_stays_undone_when_a_later_update_restates_it() {
    let mut strict = queue("vision", 2);
    strict["spec"]["queueingStrategy"] = "StrictFIFO".into();
    let mut scenario = Scenario::with_queues(&[("vision", 4)]);
    scenario.at(10).apply(queue("vision", 2)).at(20).apply(strict);
    let past =
        scenario.at(30).submit("vision/big", 4).at(40).submit("vision/huge", 5).at(50).submit("vision/tiny", 0).run();
    let cut = record(&past, "Update", "vision");
    assert_eq!(ask(&past, json!({ "drop": [cut] })).unwrap().total, 0);
    for request in [json!({ "undo": [cut] }), json!({ "undo": [cut], "at": time(25) })] {
        let report = ask(&past, request).unwrap();
        assert_eq!((started(&report, "vision/big"), report.total), (Some(time(30)), 1), "tiny stays behind huge");
    }
}

#[test]
fn the_log_lists_evictions_and_refuses_an_unknown_action() {
    let list = |action: &str| {
        query::records(&quota_cut(), &LogQuery { action: Some(action.into()), ..LogQuery::default() }, NOW, &all())
    };
    let effects: Vec<_> = list("evict").unwrap().items.into_iter().flat_map(|it| it.cycle.unwrap().effects).collect();
    assert_eq!(Vec::from_iter(effects.iter().map(|it| it.workload.as_deref())), [Some("vision/big")]);
    assert_eq!(list("Evcit").unwrap_err().hint().unwrap(), "did you mean Evict?");
}

#[test]
fn a_replay_keeps_only_the_events_that_are_asked_for() {
    let told = |event: &str| {
        incident(&quota_cut(), &IncidentQuery { event: Some(event.into()), ..IncidentQuery::default() }, NOW, &all())
    };
    let kinds: Vec<_> = told("Update,Evict").unwrap().events.iter().map(|it| it.event.to_string()).collect();
    assert_eq!(kinds, ["Update", "Evict"]);
    assert!(told("Explode").is_err());
}

#[test]
fn a_bundle_refuses_a_time_after_its_window() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (query, now) =
        (ExportQuery { to: Some(time(50)), ..ExportQuery::default() }, time(999).parse::<usher_replay::At>().unwrap());
    let usher_replay::At::Time(now) = now else { panic!("not a time") };
    export(&quota_cut(), &query, now, file.path()).unwrap();
    let bundle = Past::offline(Arc::new(Bundle::open(file.path()).unwrap()));
    let at = |second| bundle.resolve(Some(time(second).parse().unwrap()), now);
    assert!(at(50).is_ok() && at(51).unwrap_err().to_string().contains("after this bundle's window"));
}

#[test]
fn a_stated_admission_is_followed_or_reported() {
    let mut admitted = workload("vision/train", 4);
    let condition = |name| json!({ "type": name, "status": "True", "lastTransitionTime": time(600) });
    let admission =
        json!({ "clusterQueue": "vision", "podSetAssignments": [{ "name": "main", "flavors": { GPU: "h100" } }] });
    admitted["status"] =
        json!({ "admission": admission, "conditions": [condition("QuotaReserved"), condition("Admitted")] });
    let run = |scenario: &Scenario| {
        let text = scenario.text();
        let timeline = Timeline::new("day", text.as_bytes(), Names::new(0));
        let run = simulate(&Options::default(), Batch::default(), vec![timeline], &mut Chain::default()).unwrap();
        let since = run.state().workload(&key("vision/train")).unwrap().status().reservation.as_ref().unwrap().at;
        (usher_manifests::format_time(since), Vec::from_iter(run.notices.iter().map(|it| it.message.clone())))
    };
    let start = || Scenario::with_queues(&[("vision", 4)]);
    let (since, notices) = run(start().submit("vision/train", 4).at(600).apply(admitted.clone()));
    assert!(since == time(0) && notices[0].contains("usher had already admitted"), "{notices:?}");
    assert!(run(start().apply(admitted.clone())).1[0].contains("a later line"));
    assert_eq!(
        run(start().line("observe", true).submit("vision/train", 4).at(600).apply(admitted)),
        (time(600), Vec::new())
    );
}

#[test]
fn a_quota_edit_goes_along_with_later_edits() {
    let spared = |nominal| {
        let report = ask(&quota_cut(), json!({ "quotas": quota("vision", nominal) })).unwrap();
        (report.counts.spared, report.what_if.masked_inputs)
    };
    assert_eq!(["+0", "+2", "+3", "8"].map(spared), [(0, 0), (0, 0), (1, 0), (1, 1)]);
}
