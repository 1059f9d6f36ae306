//! Workloads that shrink and grow.

use serde_json::json;
use usher_engine::model::Key;
use usher_replay::view::WorkloadState::{Admitted, Pending};

use super::harness::*;
use super::jobs::{elastic, job, unindexed};
use crate::cluster::Resource;
use crate::vocabulary::REASON;

#[test]
fn a_job_loses_only_the_pod_whose_node_is_wanted_and_gets_it_back() {
    for job in [job("j", 3), unindexed(job("j", 3))] {
        let mut harness = Harness::new(3, 3);
        harness.create(batch_jobs(), elastic(job, 1));
        let pods = harness.running("j");
        harness.create(Resource::Pod, urgent(lone("p")));
        assert_eq!((harness.running("j"), harness.stopping("j")), (pods[..2].to_vec(), pods[2..].to_vec()));
        assert_eq!((harness.state("j"), harness.state("p")), (Some(Admitted), Some(Pending)));
        let reason = harness.job("j")["metadata"]["annotations"][REASON].to_string();
        assert!(reason.contains("Shrinking: from 3 pods to 2"), "{reason}");

        let node = harness.node_of(&pods[2]);
        harness.restart();
        harness.remove(&pods[2]);
        harness.run_jobs();
        assert_eq!((harness.node_of("p"), harness.running("j")), (node.clone(), pods[..2].to_vec()));

        harness.succeed("p");
        let added: Vec<_> = harness.running("j").into_iter().filter(|pod| !pods.contains(pod)).collect();
        assert_eq!(added.iter().map(|pod| harness.node_of(pod)).collect::<Vec<_>>(), [node]);
        assert_eq!((harness.workload("j").unwrap().attempt, &harness.job("j")["status"]["failed"]), (1, &json!(0)));
    }
}

#[test]
fn a_job_with_no_placement_loses_its_highest_indexes() {
    let mut harness = Harness::new(3, 3);
    harness.fake_cluster().patch(Resource::Flavor, &Key::global("f"), &json!({"spec": {"topologyName": null}}));
    harness.create(batch_jobs(), elastic(job("j", 3), 1));
    let pods = harness.running("j");
    harness.create(Resource::Pod, urgent(lone("p")));
    assert_eq!((harness.stopping("j"), harness.state("p")), (pods[2..].to_vec(), Some(Pending)));
    harness.remove(&pods[2]);
    assert_eq!((harness.running("j"), harness.state("p")), (pods[..2].to_vec(), Some(Admitted)));
}

#[test]
fn a_pod_that_its_job_no_longer_tracks_is_deleted_though_the_shrinking_has_ended() {
    let mut harness = Harness::new(2, 2);
    harness.create(batch_jobs(), elastic(job("j", 2), 1));
    let pods = harness.running("j");
    harness.fake_cluster().create(Resource::Pod, urgent(lone("p")));
    while harness.pod(&pods[1])["metadata"]["finalizers"] != json!([]) {
        harness.step(usize::MAX);
    }
    harness.fake_cluster().patch(Resource::Pod, &key(&pods[0]), &json!({"status": {"phase": "Succeeded"}}));
    super::jobs::run_job_controller(&mut harness.fake_cluster());
    harness.restart();
    harness.settle();
    assert_eq!((harness.stopping("j"), harness.node_of("p")), (pods[1..].to_vec(), harness.node_of(&pods[0])));
}

#[test]
fn a_volcano_gang_that_started_small_grows_and_shrinks_again() {
    let mut harness = Harness::new(3, 3);
    harness.add([lone("rival")]);
    harness.create(Resource::PodGroup, pod_group("v", 1));
    harness.add(["v-0", "v-1", "v-2"].map(volcano_member));
    assert_eq!(harness.running("v"), ["v-0", "v-1"]);
    harness.succeed("rival");
    assert_eq!(harness.node_of("v-2"), harness.node_of("rival"));

    harness.create(Resource::PodGroup, urgent_pod_group("u", 1));
    harness.add([volcano_member("u-0")]);
    assert_eq!((harness.stopping("v"), harness.state("u")), (vec!["v-2".to_owned()], Some(Pending)));
    harness.remove("v-2");
    harness.add([volcano_member("v-2")]);
    assert_eq!((harness.node_of("u-0"), harness.node_of("v-2")), (harness.node_of("rival"), String::new()));

    harness.succeed("u-0");
    assert_eq!(harness.running("v"), ["v-0", "v-1", "v-2"]);
    assert_eq!(harness.workload("v").unwrap().attempt, 1);
}

#[test]
fn added_pods_wait_for_the_admission_checks() {
    let mut harness = Harness::new(2, 2);
    harness.create(Resource::AdmissionCheck, json!({"metadata": {"name": "c"}, "spec": {"controllerName": "c"}}));
    let checks = json!({"spec": {"admissionChecksStrategy": {"admissionChecks": [{"name": "c"}]}}});
    harness.fake_cluster().patch(Resource::ClusterQueue, &Key::global("q"), &checks);
    harness.create(batch_jobs(), job("j", 1));
    for pods in [1, 2] {
        harness.fake_cluster().patch(
            batch_jobs(),
            &key("j"),
            &json!({"spec": {"parallelism": pods, "completions": pods}}),
        );
        harness.run_jobs();
        assert_eq!(harness.running("j").len(), pods - 1);
        harness.usher.check(&key("j"), "c", &Default::default()).unwrap();
        harness.run_jobs();
        assert_eq!(harness.running("j").len(), pods);
    }
}

#[test]
fn a_gang_holds_the_node_of_a_stopping_pod_that_had_taken_over_from_one_that_is_done() {
    let mut harness = Harness::new(2, 0);
    harness.create(Resource::PodGroup, pod_group("v", 1));
    harness.add(["v-0", "v-1", "v-2"].map(volcano_member));
    harness.succeed("v-1");
    harness.create(Resource::PodGroup, urgent_pod_group("u", 1));
    harness.add([volcano_member("u-0")]);
    assert_eq!(harness.workload("v").unwrap().shrinking.map(|shrinking| shrinking.to), Some(1));
    assert_eq!((harness.stopping("v"), harness.state("u")), (vec!["v-2".to_owned()], Some(Pending)));
    harness.remove("v-2");
    assert_eq!(harness.node_of("u-0"), harness.node_of("v-1"));
}
