//! Workloads that shrink and grow.

use serde_json::{Value, json};
use usher_replay::Scope;
use usher_replay::simulate::Evictions;

use crate::scenario::*;

fn elastic(name: &str, least: u32, pods: u32) -> Value {
    job(name, pods, 1).with("/spec/podSets/0/minCount", least)
}

/// `a/big` runs 8 pods on two quotas of 4, and after an hour `b/urgent` wants 3 back.
fn reclaimed(evictions: Evictions) -> Scenario {
    let mut scenario = Scenario::new().queue(queue("a", &[("h100", 4)])).queue(queue("b", &[("h100", 4)]).preempting());
    scenario.evictions = evictions;
    scenario.now(elastic("a/big", 2, 8).runtime("9h")).after(3600).now(job("b/urgent", 3, 1).runtime("10m"))
}

#[test]
fn a_shrunk_workload_learns_who_took_its_pods_and_what_they_wait_for() {
    let played = reclaimed(Evictions::Instant).play();
    let why = played.why("a/big", &Scope::default());
    assert_eq!(
        why.summary,
        "a/big is running with 5 of its 8 pods, and is waiting to grow: it is 3 GPUs short of quota in flavor h100 \
         (needs 3, 0 free); at 1970-01-01T01:00:00Z, b/urgent preempted 3 of its 8 pods to take back borrowed quota."
    );
    assert_eq!(why.current.estimate.unwrap().after, "10m");
    let recorded = why.recorded.unwrap();
    assert_eq!((recorded.eviction, recorded.shrink.unwrap().lost.unwrap().resource_seconds[GPU]), (None, 3 * 3600));

    let victims = played.why("b/urgent", &Scope::default()).recorded.unwrap().admission.unwrap().preempted;
    assert_eq!((&*victims.items[0].workload, victims.items[0].keeps_pods), ("a/big", Some(5)));
    assert!(!serde_json::to_string(&played.why("a/big", &Scope::of(["a"]))).unwrap().contains("urgent"));
}

#[test]
fn while_pods_stop_both_sides_have_the_deadline() {
    let scenario = reclaimed(Evictions::Grace);
    let (victim, preemptor) = (scenario.why("a/big"), scenario.why("b/urgent"));
    assert_says(&victim.summary, "shrinking from 8 to 5 pods, since b/urgent preempted it");
    assert_says(&victim.summary, "at the latest 1970-01-01T01:00:30Z");
    assert_says(&preemptor.summary, "it preempts pods of a/big, which must stop first, by 1970-01-01T01:00:30Z");
    assert_eq!(preemptor.current.fixes_note.unwrap().reason.as_str(), "NoneNeeded");
    assert_eq!(preemptor.current.estimate.unwrap().after, "30s");
}

#[test]
fn a_workload_that_has_grown_back_says_so() {
    let why = reclaimed(Evictions::Instant).after(700).why("a/big");
    assert_says(&why.summary, "is running with 8 pods");
    let recorded = why.recorded.unwrap();
    assert_says(&why.summary, &format!("to take back borrowed quota; cycle {} grew it to 8 pods.", recorded.cycle));
}

#[test]
fn a_fix_that_shrinks_another_says_so() {
    let scenario = Scenario::new().queue(queue("a", &[("h100", 4)]).preempting()).then(elastic("a/big", 1, 4));
    let fixes = scenario.then(job("a/next", 2, 1)).why("a/next").current.fixes;
    let fix = fixes.iter().find(|fix| fix.action == "RaisePriority").unwrap();
    assert_eq!((fix.evicts.total, &fix.shrinks.items[..]), (0, &["a/big".to_owned()][..]));
}

#[test]
fn a_gang_that_may_start_small_needs_no_more_than_that_from_a_fix() {
    let scenario = Scenario::new().racks(&[1]).then(volcano_job("first", "default", 2, 2));
    let fixes = scenario.then(volcano_job("big", "default", 1, 6)).why("v/big").current.fixes;
    assert!(fixes.iter().any(|fix| fix.wait_for == ["v/first"]), "{fixes:?}");
}

#[test]
fn added_pods_are_counted_beside_those_that_run() {
    let scenario = Scenario::new().racks(&[2]).queue(queue("a", &[("h100", 64)]));
    let scenario = scenario.then(job("a/other", 1, 8)).then(job("a/big", 2, 4));
    let why = scenario.then(job("a/big", 3, 4)).why("a/big");
    assert_eq!((blockers(&why)[0], why.current.never_fits), ("NoPlacement", false));

    let full = Scenario::new().queue(queue("a", &[("h100", 4)])).then(job("a/big", 4, 1));
    let why = full.then(job("a/big", 5, 1)).why("a/big");
    assert_eq!((blockers(&why)[0], why.current.never_fits), ("ExceedsMaximumQuota", true));
}

#[test]
fn added_pods_that_a_check_holds_or_rejects_are_told_of() {
    let active = json!({"conditions": [{"type": "Active", "status": "True"}]});
    let check =
        object("AdmissionCheck", "budget", json!({"controllerName": "example.com/budget"})).with("/status", active);
    let checked = queue("a", &[("h100", 8)])
        .with("/spec/admissionChecksStrategy", json!({"admissionChecks": [{"name": "budget"}]}));
    let answer = |state| json!({"workload": "a/big", "name": "budget", "state": state});
    let scenario = Scenario::new().now(check).queue(checked).then(job("a/big", 2, 1));
    let scenario = scenario.after(1).line("check", answer("Ready")).then(job("a/big", 3, 1));
    assert_eq!(
        scenario.why("a/big").summary,
        "a/big is running with 2 of its 3 pods; to add 1 pod, it waits for admission check budget (Pending)."
    );

    let why = scenario.after(1).line("check", answer("Rejected")).why("a/big");
    assert_says(&why.summary, "dropped the added ones");
    assert_eq!(why.current.notes[1].reason.as_str(), "Forgone");
}
