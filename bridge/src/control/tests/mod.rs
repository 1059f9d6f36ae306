//! What a real control plane will not do on demand. tests/cluster.rs has the rest.

mod jobs;
mod random;
mod rig;
mod world;

use rig::*;
use serde_json::{Value, json};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::view::WorkloadState::{Admitted, Evicting, Finished, Pending};
use world::Mishap;

use crate::cluster::Resource;
use crate::vocabulary::*;

#[test]
fn a_write_that_is_throttled_or_unanswered_takes_effect_once() {
    for mishap in [Mishap::Throttled, Mishap::RequestLost, Mishap::AnswerLost] {
        let mut rig = Rig::new(1, 1);
        rig.world().mishaps.extend([mishap; 2]);
        rig.add([lone("p")]);
        let writes = rig.world().writes;
        assert_eq!((rig.node_of("p"), writes), ("n0".to_owned(), 1));
    }
}

#[test]
fn quota_does_not_return_while_the_watch_still_shows_a_started_pod_as_gated() {
    let mut rig = Rig::new(1, 1);
    rig.world().create(Resource::Pod, lone("p"));
    while rig.node_of("p").is_empty() {
        rig.step(1);
    }
    rig.usher.deactivate(&key("p"), &Default::default()).unwrap();
    (0..3).for_each(|_| rig.step(0));
    assert_eq!(rig.state("p"), Some(Evicting));

    rig.settle();
    assert!(rig.is_deleted("p"));
    assert_eq!(rig.state("p"), Some(Evicting));
}

#[test]
fn a_restart_changes_nothing_on_either_side() {
    let mut rig = Rig::new(3, 3);
    rig.add(group("runs", 2).into_iter().chain([lone("alone")]));
    rig.add(group("waits", 2));
    let before = (rig.usher.head(None).unwrap(), rig.world().writes);
    rig.restart();
    rig.settle();
    assert_eq!((rig.usher.head(None).unwrap(), rig.world().writes), before);
}

#[test]
fn a_replacement_takes_the_place_of_a_failed_pod_and_a_surplus_one_waits() {
    let mut rig = Rig::new(4, 3);
    rig.add(group("g", 3));
    rig.add([lone("rival")]);
    let place = rig.node_of("g-1");
    rig.edit("g-1", json!({"status": {"phase": "Failed"}}));
    assert_eq!(rig.state("rival"), Some(Pending));

    rig.add([member("g-1-again", 3)]);
    rig.add([member("g-2-surplus", 3)]);
    assert_eq!(rig.node_of("g-1-again"), place);
    assert_eq!((rig.node_of("g-2-surplus"), rig.reason("g-2-surplus")), (String::new(), "GroupIsFull".to_owned()));
    assert_eq!(rig.workload("g").unwrap().attempt, 1);
}

#[test]
fn a_volcano_gang_that_loses_a_middle_pod_keeps_the_nodes_of_the_others() {
    let mut rig = Rig::new(3, 0);
    rig.world().create(Resource::PodGroup, pod_group("v", 1));
    rig.add(["v-0", "v-1", "v-2"].map(volcano_member));
    let place = rig.node_of("v-1");
    assert_ne!(place, "");
    rig.remove("v-1");
    assert!(!rig.is_deleted("v-0") && !rig.is_deleted("v-2"));
    rig.add([volcano_member("v-3")]);
    assert_eq!(rig.node_of("v-3"), place);
}

#[test]
fn the_node_of_a_pod_that_a_resize_leaves_with_no_rank_is_not_given_away() {
    let mut rig = Rig::new(2, 2);
    rig.world().create(Resource::Job, jobs::job("j", 2));
    rig.settle();
    jobs::run_job_controller(&mut rig.world());
    rig.settle();
    rig.add([lone("rival")]);
    rig.world().patch(Resource::Job, &key("j"), &json!({"spec": {"parallelism": 1, "completions": 1}}));
    rig.settle();
    assert_eq!(rig.state("rival"), Some(Pending));

    let surplus = rig.world().all(Resource::Pod).map(|(key, _)| key.name.clone()).find(|name| name.starts_with("j-1"));
    rig.remove(&surplus.unwrap());
    assert_eq!(rig.state("rival"), Some(Admitted));
}

#[test]
fn a_pod_on_a_dead_node_holds_its_quota_until_its_grace_period_ends() {
    let mut rig = Rig::new(1, 1);
    rig.add([lone("p")]);
    rig.world().remove(Resource::Node, &Key::global("n0"));
    rig.settle();
    assert!(rig.is_deleted("p"));
    assert_eq!(rig.state("p"), Some(Evicting));
    rig.edit("p", json!({"metadata": {"deletionTimestamp": "2000-01-01T00:00:00Z"}}));
    assert_eq!(rig.state("p"), None);
}

#[test]
fn a_workload_that_was_submitted_over_rest_keeps_its_name() {
    let mut rig = Rig::new(2, 2);
    let submission = json!({"namespace": "a", "name": "w", "queue": "q", "podSets": [{"requests": {GPU: 1}}]});
    let theirs = rig.usher.submit(&serde_json::from_value(submission).unwrap()).unwrap();
    rig.add([lone("w"), member("w-0", 1)]);
    assert_eq!([rig.node_of("w"), rig.node_of("w-0")], ["", ""]);
    assert_eq!(rig.pod("w")["metadata"]["annotations"][STATE], "Refused");
    rig.remove("w");
    rig.remove("w-0");
    assert_eq!(rig.workload("w").map(|view| (view.uid, view.state)), Some((theirs.uid, Admitted)));
}

#[test]
fn a_group_that_has_finished_runs_again_under_its_name() {
    let mut rig = Rig::new(1, 1);
    rig.add([member("g-0", 1)]);
    rig.edit("g-0", json!({"status": {"phase": "Succeeded"}}));
    assert_eq!(rig.state("g"), Some(Finished));
    rig.remove("g-0");
    rig.add([member("g-0", 1)]);
    assert_eq!((rig.state("g"), rig.node_of("g-0")), (Some(Admitted), "n0".to_owned()));
}

#[test]
fn a_pod_keeps_its_other_gates_and_is_told_what_is_not_honoured() {
    let mut rig = Rig::new(1, 1);
    let mut pod = lone("p");
    pod["spec"]["schedulingGates"] = json!([{"name": GATE}, {"name": "example.com/data"}]);
    rig.add([pod]);
    let pod = rig.pod("p");
    assert_eq!(pod["spec"]["schedulingGates"], json!([{"name": "example.com/data"}]));
    assert!(pod["metadata"]["annotations"][NOTICES].as_str().unwrap().contains("does not hold back admission"));
}

#[test]
fn a_node_with_no_hostname_label_is_named_by_affinity() {
    let mut rig = Rig::new(1, 1);
    rig.world().patch(Resource::Topology, &Key::global("t"), &json!({"spec": {"levels": [{"nodeLabel": "pool"}]}}));
    rig.world().patch(Resource::Node, &Key::global("n0"), &json!({"metadata": {"labels": {HOSTNAME_LABEL: null}}}));
    rig.add([lone("p")]);
    let required: &Value =
        &rig.pod("p")["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(
        required["nodeSelectorTerms"],
        json!([{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n0"]}]}])
    );
    assert_eq!(rig.state("p"), Some(Admitted));
}
