use serde_json::json;
use usher_replay::Scope;
use usher_replay::view::WorkloadState;
use usher_replay::why::{WhyAdmitted, cycle_account};

use crate::scenario::{GPU, Manifest, Scenario, job, object, queue};

fn admission(scenario: &Scenario, workload: &str) -> WhyAdmitted {
    scenario.why(workload).recorded.unwrap().admission.unwrap()
}

#[test]
fn a_borrower_is_told_what_it_borrowed_and_which_flavor_lost() {
    let scenario = Scenario::new()
        .queue(queue("a", &[("a100", 2), ("h100", 4)]))
        .queue(queue("b", &[("h100", 8)]))
        .then(job("a/train", 6, 1));

    let why = admission(&scenario, "a/train");
    assert_eq!(why.trigger.unwrap().reason.as_str(), "Submitted");
    let flavors: Vec<_> = why.flavors.iter().map(|f| (&*f.flavor, f.reason.as_str(), f.chosen)).collect();
    assert_eq!(flavors, [("a100", "ExceedsMaximumQuota", false), ("h100", "Borrows", true)]);
    assert_eq!(why.borrowed[0].message, "it borrowed 2 GPUs (h100) from cohort all");
    let quota: Vec<_> = why.quota.iter().map(|q| (&*q.name, &*q.used_before, &*q.used_after, &*q.nominal)).collect();
    assert_eq!(quota, [("a", "0", "6", "4"), ("all", "0", "6", "12")]);
}

#[test]
fn the_release_in_its_own_cohort_is_what_let_it_in() {
    let scenario = Scenario::new()
        .queue(queue("a", &[("h100", 4)]))
        .queue(queue("far", &[("a100", 4)]).with("/spec/cohortName", "elsewhere"))
        .then(job("a/first", 4, 1))
        .then(job("far/other", 4, 1))
        .then(job("a/second", 4, 1))
        .then(job("a/third", 4, 1))
        .after(60)
        .finish("a/first")
        .finish("far/other");

    let why = admission(&scenario, "a/second");
    assert_eq!(why.trigger.unwrap().message, "a/first finished");
    assert_eq!((why.order[0].reason.as_str(), &*why.order[0].before), ("QueuedEarlier", "a/third"));
}

#[test]
fn deleting_the_head_of_a_strict_queue_is_what_let_the_next_in() {
    let scenario = Scenario::new()
        .queue(queue("a", &[("h100", 4)]).with("/spec/queueingStrategy", "StrictFIFO"))
        .then(job("a/huge", 9, 1))
        .then(job("a/small", 1, 1))
        .after(60)
        .line("delete", json!({"kind": "Workload", "namespace": "a", "name": "huge"}));

    assert_eq!(admission(&scenario, "a/small").trigger.unwrap().message, "a/huge was deleted");
}

#[test]
fn a_cycle_names_the_rule_that_ordered_its_heads() {
    let scenario = Scenario::new()
        .queue(queue("a", &[("h100", 4)]))
        .queue(queue("b", &[("h100", 4)]))
        .then(job("a/borrower", 8, 1).priority(9))
        .now(job("b/owner", 4, 1));

    let heads = cycle_account(&scenario.play().past, 1, &Scope::default()).unwrap().heads.items;
    let got: Vec<_> = heads.iter().map(|head| (&*head.workload, head.reason.as_str())).collect();
    assert_eq!(got, [("b/owner", "Admitted"), ("a/borrower", "LostToEarlierHead")]);
    assert_eq!(admission(&scenario, "b/owner").order[0].reason.as_str(), "BorrowsLess");
}

#[test]
fn the_tightest_rack_wins_and_the_runner_up_is_named() {
    let scenario =
        Scenario::new().racks(&[4, 2, 3]).queue(queue("a", &[("h100", 72)])).then(job("a/gang", 2, 8).within("rack"));

    assert_eq!(
        admission(&scenario, "a/gang").placement[0].message,
        "rack b1/r2 was the tightest fit, with room for 2 pods; the runner-up, b1/r3, had room for 3"
    );
}

#[test]
fn an_adopted_admission_is_not_claimed_as_a_decision() {
    let assignment = json!({"name": "main", "count": 2, "flavors": {GPU: "h100"}, "resourceUsage": {GPU: 2}});
    let reserved = |kind| json!({"type": kind, "status": "True", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let status = json!({"admission": {"clusterQueue": "a", "podSetAssignments": [assignment]},
        "conditions": [reserved("QuotaReserved"), reserved("Admitted")]});
    let why =
        Scenario::new().queue(queue("a", &[("h100", 4)])).then(job("a/old", 2, 1).with("/status", status)).why("a/old");

    assert_eq!(why.recorded, None);
    assert!(why.summary.contains("did not decide"), "{}", why.summary);
}

#[test]
fn reserved_quota_names_the_check_that_is_outstanding() {
    let checked = json!({"admissionChecks": [{"name": "budget"}]});
    let why = Scenario::new()
        .now(object("AdmissionCheck", "budget", json!({"controllerName": "example.com/budget"})))
        .queue(queue("a", &[("h100", 4)]).with("/spec/admissionChecksStrategy", checked))
        .then(job("a/train", 2, 1))
        .why("a/train");

    assert_eq!(why.state, WorkloadState::QuotaReserved);
    assert_eq!(why.summary, "a/train has its quota, but it waits for admission check budget (Pending).");
}

#[test]
fn a_finished_workload_still_says_why_it_ran() {
    let why = Scenario::new()
        .queue(queue("a", &[("h100", 4)]))
        .then(job("a/done", 2, 1))
        .after(60)
        .finish("a/done")
        .why("a/done");

    assert_eq!(why.summary, "a/done has finished: it succeeded at 1970-01-01T00:02:00Z.");
    assert_eq!(why.recorded.unwrap().admission.unwrap().flavors[0].reason.as_str(), "Fits");
}
