//! What a real control plane will not do on demand. tests/cluster.rs has the rest.

mod done;
mod fake_cluster;
mod harness;
mod jobs;
mod random;
mod resize;
mod time_limits;
mod volcano;

use fake_cluster::Fault;
use harness::*;
use serde_json::{Value, json};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::view::WorkloadState::{Admitted, Evicting, Finished, Pending};

use crate::cluster::Resource;
use crate::vocabulary::*;

#[test]
fn a_write_that_is_throttled_or_unanswered_takes_effect_once() {
    for fault in [Fault::Throttled, Fault::RequestLost, Fault::AnswerLost] {
        let mut harness = Harness::new(1, 1);
        harness.fake_cluster().faults.extend([fault; 2]);
        harness.add([lone("p")]);
        let writes = harness.fake_cluster().writes;
        assert_eq!((harness.node_of("p"), writes), ("n0".to_owned(), 1));
    }
}

#[test]
fn quota_does_not_return_while_the_watch_still_shows_a_started_pod_as_gated() {
    let mut harness = Harness::new(1, 1);
    harness.fake_cluster().create(Resource::Pod, lone("p"));
    while harness.node_of("p").is_empty() {
        harness.step(1);
    }
    harness.usher.deactivate(&key("p"), &Default::default()).unwrap();
    (0..3).for_each(|_| harness.step(0));
    assert_eq!(harness.state("p"), Some(Evicting));

    harness.settle();
    assert!(harness.is_deleted("p"));
    assert_eq!(harness.state("p"), Some(Evicting));
}

#[test]
fn a_restart_changes_nothing_on_either_side() {
    let mut harness = Harness::new(3, 3);
    harness.add(group("runs", 2).into_iter().chain([lone("alone")]));
    harness.add(group("waits", 2));
    let before = (harness.usher.head(None).unwrap(), harness.fake_cluster().writes);
    harness.restart();
    harness.settle();
    assert_eq!((harness.usher.head(None).unwrap(), harness.fake_cluster().writes), before);
}

#[test]
fn a_replacement_takes_the_place_of_a_failed_pod_and_a_surplus_one_waits() {
    let mut harness = Harness::new(4, 3);
    harness.add(group("g", 3));
    harness.add([lone("rival")]);
    let place = harness.node_of("g-1");
    harness.edit("g-1", json!({"status": {"phase": "Failed"}}));
    assert_eq!(harness.state("rival"), Some(Pending));

    harness.add([member("g-1-again", 3)]);
    harness.add([member("g-2-surplus", 3)]);
    assert_eq!(harness.node_of("g-1-again"), place);
    assert_eq!(
        (harness.node_of("g-2-surplus"), harness.reason("g-2-surplus")),
        (String::new(), "GroupIsFull".to_owned())
    );
    assert_eq!(harness.workload("g").unwrap().attempt, 1);
}

#[test]
fn a_volcano_gang_that_loses_a_middle_pod_keeps_the_nodes_of_the_others() {
    let mut harness = Harness::new(3, 0);
    harness.fake_cluster().create(Resource::PodGroup, pod_group("v", 1));
    harness.add(["v-0", "v-1", "v-2"].map(volcano_member));
    let place = harness.node_of("v-1");
    assert_ne!(place, "");
    harness.remove("v-1");
    assert!(!harness.is_deleted("v-0") && !harness.is_deleted("v-2"));
    harness.add([volcano_member("v-3")]);
    assert_eq!(harness.node_of("v-3"), place);
}

#[test]
fn the_node_of_a_pod_that_a_resize_leaves_with_no_rank_is_not_given_away() {
    let mut harness = Harness::new(2, 2);
    harness.fake_cluster().create(batch_jobs(), jobs::job("j", 2));
    harness.settle();
    jobs::run_job_controller(&mut harness.fake_cluster());
    harness.settle();
    harness.add([lone("rival")]);
    harness.fake_cluster().patch(batch_jobs(), &key("j"), &json!({"spec": {"parallelism": 1, "completions": 1}}));
    harness.settle();
    assert_eq!(harness.state("rival"), Some(Pending));

    let surplus =
        harness.fake_cluster().all(Resource::Pod).map(|(key, _)| key.name.clone()).find(|name| name.starts_with("j-1"));
    harness.remove(&surplus.unwrap());
    assert_eq!(harness.state("rival"), Some(Admitted));
}

#[test]
fn a_pod_on_a_dead_node_holds_its_quota_until_its_grace_period_ends() {
    let mut harness = Harness::new(1, 1);
    harness.add([lone("p")]);
    harness.fake_cluster().remove(Resource::Node, &Key::global("n0"));
    harness.settle();
    assert!(harness.is_deleted("p"));
    assert_eq!(harness.state("p"), Some(Evicting));
    harness.edit("p", json!({"metadata": {"deletionTimestamp": "2000-01-01T00:00:00Z"}}));
    assert_eq!(harness.state("p"), None);
}

#[test]
fn a_workload_that_was_submitted_over_rest_keeps_its_name() {
    let mut harness = Harness::new(2, 2);
    let submission = json!({"namespace": "a", "name": "w", "queue": "q", "podSets": [{"requests": {GPU: 1}}]});
    let theirs = harness.usher.submit(&serde_json::from_value(submission).unwrap()).unwrap();
    harness.add([lone("w"), member("w-0", 1)]);
    assert_eq!([harness.node_of("w"), harness.node_of("w-0")], ["", ""]);
    assert_eq!(harness.pod("w")["metadata"]["annotations"][STATE], "Refused");
    harness.remove("w");
    harness.remove("w-0");
    assert_eq!(harness.workload("w").map(|view| (view.uid, view.state)), Some((theirs.uid, Admitted)));
}

#[test]
fn a_group_that_has_finished_runs_again_under_its_name() {
    let mut harness = Harness::new(1, 1);
    harness.add([member("g-0", 1)]);
    harness.edit("g-0", json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(harness.state("g"), Some(Finished));
    harness.remove("g-0");
    harness.add([member("g-0", 1)]);
    assert_eq!((harness.state("g"), harness.node_of("g-0")), (Some(Admitted), "n0".to_owned()));
}

#[test]
fn a_pod_keeps_its_other_gates_and_is_told_what_is_not_honoured() {
    let mut harness = Harness::new(1, 1);
    let mut pod = lone("p");
    pod["spec"]["schedulingGates"] = json!([{"name": GATE}, {"name": "example.com/data"}]);
    harness.add([pod]);
    let pod = harness.pod("p");
    assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": "example.com/data"}]));
    assert!(pod["metadata"]["annotations"][NOTICES].as_str().unwrap().contains("does not hold back admission"));
}

#[test]
fn a_node_with_no_hostname_label_is_named_by_affinity() {
    let mut harness = Harness::new(1, 1);
    harness.fake_cluster().patch(
        Resource::Topology,
        &Key::global("t"),
        &json!({"spec": {"levels": [{"nodeLabel": "pool"}]}}),
    );
    harness.fake_cluster().patch(
        Resource::Node,
        &Key::global("n0"),
        &json!({"metadata": {"labels": {HOSTNAME_LABEL: null}}}),
    );
    harness.add([lone("p")]);
    let required: &Value =
        &harness.pod("p")["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        required["nodeSelectorTerms"],
        json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}])
    );
    assert_eq!(harness.state("p"), Some(Admitted));
}

#[test]
fn an_admission_check_that_is_not_active_admits_nothing() {
    let mut harness = Harness::new(1, 1);
    let status = json!({"conditions": [{"type": "Active", "status": "False"}]});
    let check = json!({"metadata": {"name": "c"}, "spec": {"controllerName": "c"}, "status": status});
    harness.create(Resource::AdmissionCheck, check);
    let checks = json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "c"}]}}});
    harness.fake_cluster().patch(Resource::ClusterQueue, &Key::global("q"), &checks);
    harness.add([lone("p")]);
    assert_eq!(harness.state("p"), Some(Pending));
}
