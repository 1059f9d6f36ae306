//! The cause behind the immediate one.

use serde_json::{Value, json};
use usher_replay::why::{RootCause, Why};

use crate::scenario::{GPU, Manifest, Scenario, assert_says, job, queue};

fn root_causes(why: Why) -> Vec<RootCause> {
    why.recorded.unwrap().eviction.unwrap().root_causes
}

fn not_ready(scenario: &Scenario, node: &str) -> Value {
    scenario.manifest("Node", node).with("/status/conditions/0/status", "False")
}

#[test]
fn a_victim_is_told_of_the_cut_that_made_it_a_borrower() {
    let (a, b) = (|gpus| queue("a", &[("h100", gpus)]), |gpus| queue("b", &[("h100", gpus)]).preempting());
    let scenario = Scenario::new().queue(a(8)).queue(b(8)).then(job("a/victim", 1, 8)).then(a(2));
    let cut = scenario.play().state.position().seq;
    let causes = root_causes(scenario.then(job("b/owner", 1, 8)).why("a/victim"));
    assert_eq!((&causes[0].records[..], causes[0].decisive, causes.len()), (&[cut][..], true, 1));
    assert_says(
        &causes[0].message,
        &format!("8 -> 2) at 1970-01-01T00:02:00Z in record {cut}; without that, it would have been spared"),
    );
}

#[test]
fn an_edit_that_played_no_part_is_not_blamed() {
    let b = || queue("b", &[("h100", 8)]).preempting();
    let scenario = Scenario::new().queue(queue("a", &[("h100", 0)])).queue(b()).then(job("a/victim", 1, 8));
    let scenario = scenario.then(b().with("/spec/queueingStrategy", "StrictFIFO")).then(job("b/owner", 1, 8));
    assert_eq!(root_causes(scenario.why("a/victim")), []);
}

#[test]
fn a_victim_is_told_of_the_edit_that_gave_its_preemptor_the_right() {
    let scenario = Scenario::new().queue(queue("a", &[("h100", 8)]).preempting()).then(job("a/victim", 1, 8));
    let causes =
        root_causes(scenario.then(job("a/other", 1, 8)).then(job("a/other", 1, 8).priority(9)).why("a/victim"));
    assert_says(&causes[0].message, "a/other, priority: 0 -> 9");
}

#[test]
fn a_victim_of_a_restart_is_told_of_the_failure() {
    let scenario = Scenario::new().racks(&[3]).queue(queue("a", &[("h100", 24)]).preempting());
    let scenario =
        scenario.then(job("a/top", 1, 8).priority(9)).then(job("a/mid", 1, 8).priority(5)).then(job("a/low", 1, 8));
    let failure = scenario.play().state.position().seq + 1;
    let scenario = scenario.clone().then(not_ready(&scenario, "r1-n1"));
    assert_says(&root_causes(scenario.why("a/top"))[0].message, "Node r1-n1 failed");
    let causes = root_causes(scenario.why("a/low"));
    assert_eq!((&causes[0].records[..], causes.len()), (&[failure][..], 1));
    assert_says(&causes[0].message, "a/top was restarting because Node r1-n1 failed");
}

#[test]
fn a_waiting_gang_is_told_who_passed_it_and_that_its_estimate_keeps_being_beaten() {
    let start = Scenario::new().queue(queue("a", &[("h100", 8)])).now(job("a/first", 1, 1).runtime("3m"));
    let waiting = start.then(job("a/big", 1, 8));
    assert!(!waiting.why("a/big").current.estimate.unwrap().optimistic);
    let passed =
        (0..5).fold(waiting, |scenario, nth| scenario.then(job(&format!("a/small-{nth}"), 1, 1).runtime("3m")));
    let current = passed.why("a/big").current;
    assert_eq!(
        current.waited.unwrap().message,
        "it has waited 5m since its submission, and 5 newer workloads have passed it"
    );
    assert_says(&current.estimate.unwrap().message, "newer arrivals keep beating it");
    assert!(current.notes.iter().any(|note| note.reason.as_str() == "PolicyWouldHelp"), "{:?}", current.notes);
}

#[test]
fn a_requeued_workload_is_not_said_to_have_waited_longer() {
    let scenario =
        Scenario::new().queue(queue("a", &[("h100", 8)]).preempting()).now(job("a/old", 1, 8)).then(job("a/new", 1, 8));
    let scenario = scenario.after(3000).now(job("a/urgent", 1, 8).priority(9)).after(30).finish("a/urgent");
    let order = scenario.why("a/old").recorded.unwrap().admission.unwrap().order;
    assert_eq!(order[0].message, "in its queue it went before a/new: it was submitted earlier");
}

#[test]
fn what_a_node_lacks_is_named() {
    let scenario = Scenario::new().racks(&[1]).queue(queue("a", &[("h100", 8)]));
    let told = |node: Value| scenario.clone().now(node).now(job("a/train", 1, 8)).why("a/train").summary;
    let node = || scenario.manifest("Node", "r1-n1");
    assert_says(&told(node().with("/status/allocatable", json!({GPU: 8}))), "`pods` in its status.allocatable");
    let labels = json!({"model": "h100", "block": "b1", "rack": "r1"});
    assert_says(&told(node().with("/metadata/labels", labels)), "r1-n1 has no label kubernetes.io/hostname");
}
