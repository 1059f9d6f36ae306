//! Pods that are done give back their own nodes.

use serde_json::json;
use usher_engine::model::Key;
use usher_replay::view::WorkloadState::Pending;

use super::harness::*;
use super::jobs::{job, unindexed};
use crate::cluster::Resource;

/// Ends a workload's pods in this order, and each time a waiting pod must get that very node.
#[track_caller]
fn assert_nodes_are_handed_on(harness: &mut Harness, pods: &[&String]) {
    for (turn, pod) in pods.iter().enumerate() {
        let next = format!("next{turn}");
        harness.add([lone(&next)]);
        assert_eq!(harness.state(&next), Some(Pending));
        harness.succeed(pod);
        assert_eq!(harness.node_of(&next), harness.node_of(pod));
        let head = harness.usher.head(None).unwrap();
        harness.restart();
        harness.settle();
        assert_eq!(harness.usher.head(None).unwrap(), head);
    }
}

#[test]
fn a_job_frees_the_node_of_the_pod_that_is_done_with_or_without_indexes() {
    for job in [job("j", 4), unindexed(job("j", 4))] {
        let mut harness = Harness::new(4, 9);
        harness.create(batch_jobs(), job);
        let pods = harness.running("j");
        assert_nodes_are_handed_on(&mut harness, &[&pods[1], &pods[0], &pods[3]]);
    }
}

#[test]
fn a_job_that_was_admitted_again_has_its_pods_on_other_ranks_than_their_indexes() {
    let mut harness = Harness::new(3, 9);
    harness.create(batch_jobs(), job("j", 4));
    harness.create(Resource::Node, node("n3"));
    harness.succeed(&harness.running("j")[0]);
    harness.usher.deactivate(&key("j"), &Default::default()).unwrap();
    harness.run_jobs();
    harness.stopping("j").iter().for_each(|pod| harness.remove(pod));
    harness.fake_cluster().remove(Resource::Node, &Key::global("n3"));
    harness.settle();
    harness.usher.activate(&key("j"), &Default::default()).unwrap();
    harness.run_jobs();
    let pods = harness.running("j");
    assert_nodes_are_handed_on(&mut harness, &[&pods[0], &pods[1]]);
}

#[test]
fn a_gang_frees_the_node_of_a_replacement_that_sorts_elsewhere_than_its_rank() {
    let mut harness = Harness::new(3, 9);
    harness.create(Resource::PodGroup, pod_group("v", 3));
    harness.add(["v-a", "v-b", "v-c"].map(volcano_member));
    harness.remove("v-a");
    harness.add([volcano_member("v-d")]);
    let pods = harness.running("v");
    assert_nodes_are_handed_on(&mut harness, &[&pods[2], &pods[0]]);
}

#[test]
fn no_node_is_given_away_while_a_job_counts_a_pod_as_done_that_still_seems_to_run() {
    let mut harness = Harness::new(2, 9);
    harness.create(batch_jobs(), unindexed(job("j", 2)));
    harness.add([lone("next")]);
    harness.fake_cluster().patch(batch_jobs(), &key("j"), &json!({"status": {"succeeded": 1}}));
    harness.settle();
    assert_eq!(harness.state("next"), Some(Pending));
    let first = &harness.running("j")[0];
    harness.succeed(first);
    assert_eq!(harness.node_of("next"), harness.node_of(first));
}

#[test]
fn pods_with_no_placement_fill_the_nodes_that_they_are_bound_to() {
    let mut harness = Harness::new(2, 9);
    let set_topology = |harness: &Harness, name: Option<&str>| {
        harness.fake_cluster().patch(Resource::Flavor, &Key::global("f"), &json!({"spec": {"topologyName": name}}))
    };
    set_topology(&harness, None);
    harness.add([lone("p")]);
    harness.edit("p", json!({"spec": {"nodeName": "n0"}}));
    harness.create(Resource::PodGroup, pod_group("v", 1));
    harness.add(["v-0", "v-1"].map(volcano_member));
    assert_eq!([harness.node_of("v-0"), harness.node_of("v-1")], ["n1", ""]);

    set_topology(&harness, Some("t"));
    harness.restart();
    harness.add([lone("placed")]);
    assert_eq!((harness.state("placed"), harness.stopping("p")), (Some(Pending), Vec::new()));
}
