//! Idle room, and the limit that keeps a workload from it.

use serde_json::{Value, json};

use crate::scenario::*;

const QUOTA: &str = "/spec/resourceGroups/0/flavors/0/resources/0";

fn volcano_queue(name: &str, spec: Value) -> Value {
    object("Queue", name, spec).with("/apiVersion", "scheduling.volcano.sh/v1beta1")
}

/// 32 GPUs.
fn with_queues(queues: &[(&str, Value)]) -> Scenario {
    queues
        .iter()
        .fold(Scenario::new().racks(&[4]), |scenario, (name, spec)| scenario.now(volcano_queue(name, spec.clone())))
}

#[test]
fn a_parents_capability_is_named_and_raised() {
    let child = json!({"parent": "physics", "deserved": {GPU: 8}});
    let scenario =
        with_queues(&[("physics", json!({"capability": {GPU: 8}})), ("red", child.clone()), ("blue", child)]);
    let scenario = scenario.then(volcano_job("first", "blue", 2, 2)).then(volcano_job("second", "red", 1, 1));
    let why = scenario.why("v/second");
    assert_says(&why.summary, "4 GPUs short (needs 4, 0 free), and Queue physics has a capability of 8 GPUs");
    assert!(why.current.fixes.iter().any(|fix| fix.message == "raise the capability of physics by 4 GPUs (to 12)"));

    let admission = scenario.why("v/first").recorded.unwrap().admission.unwrap();
    assert_says(&admission.message, "gave it 8 GPUs in Queue blue");
    assert!(admission.quota.iter().all(|moved| !moved.nominal.starts_with('-')), "{:?}", admission.quota);
}

#[test]
fn a_gang_above_its_own_or_the_roots_capability_is_told_so() {
    for (owner, queue) in [("red", "red"), ("root", "default")] {
        let scenario = with_queues(&[(owner, json!({"capability": {GPU: 4}}))]);
        let why = scenario.then(volcano_job("big", queue, 2, 2)).why("v/big");
        assert_says(
            &why.summary,
            &format!("can never fit: it is 4 GPUs short (needs 8, 4 free), and Queue {owner} has a capability of 4"),
        );
    }
}

#[test]
fn anothers_guarantee_is_named() {
    let scenario = with_queues(&[("blue", json!({"guarantee": {"resource": {GPU: 28}}}))]);
    let why = scenario.then(volcano_job("big", "default", 2, 2)).why("v/big");
    assert_says(&why.summary, "the guarantee of Queue blue keeps 28 GPUs idle");
}

#[test]
fn a_gang_larger_than_the_cluster_does_not_blame_its_queue() {
    let why = with_queues(&[]).then(volcano_job("big", "default", 9, 9)).why("v/big");
    assert_says(&why.summary, "(needs 36, 32 free), and the Nodes have 32 GPUs in all.");
}

#[test]
fn a_lenders_limit_is_named_only_while_it_keeps_quota_idle() {
    let lender = queue("b", &[("h100", 8)]).with(&format!("{QUOTA}/lendingLimit"), 2);
    let scenario = Scenario::new().queue(queue("a", &[("h100", 2)])).queue(lender).then(job("a/first", 4, 1));
    let scenario = scenario.then(job("a/second", 1, 1));
    assert_says(&scenario.why("a/second").summary, "the lendingLimit of b keeps 6 GPUs idle");
    assert!(!scenario.then(job("b/own", 6, 1)).why("a/second").summary.contains("lendingLimit"));
}

#[test]
fn a_cohorts_borrowing_limit_is_named() {
    let groups = queue("", &[("h100", 0)]).with(&format!("{QUOTA}/borrowingLimit"), 2)["spec"]["resourceGroups"].take();
    let scenario =
        Scenario::new().now(object("Cohort", "team", json!({"parentName": "all", "resourceGroups": groups})));
    let scenario =
        scenario.queue(queue("a", &[("h100", 2)]).with("/spec/cohortName", "team")).queue(queue("b", &[("h100", 8)]));
    let why = scenario.then(job("a/first", 4, 1)).then(job("a/second", 1, 1)).why("a/second");
    assert_eq!(blockers(&why)[0], "BorrowingLimit");
    assert_says(&why.summary, "cohort team may borrow at most 2 GPUs");
}
