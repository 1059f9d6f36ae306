//! Workloads that shrink, grow and give back nodes, under the real Job controller.

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::Pending;

use super::objects::*;
use super::process::{until, until_equal};
use super::testbed::{Testbed, is_gated, is_terminating, name_of};

const NODES: &[(&str, u32)] = &[("r1-n1", 1), ("r1-n2", 1), ("r1-n3", 1)];

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn a_job_that_allows_no_failure_shrinks_and_grows_again() {
    let testbed = Testbed::new(NODES, 3).with_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    let mut low = job("a/low", 3, 1);
    low["metadata"]["annotations"] = json!({"kueue.x-k8s.io/job-min-parallelism": "1"});
    low["spec"]["backoffLimit"] = 0.into();
    testbed.api.create(&low);
    testbed.wait_until_running("a/low");
    let before = testbed.bindings("a/low");

    testbed.kubelet.slow_to_stop(true);
    testbed.api.create(&urgent(job("a/urgent", 1, 1)));
    testbed.wait_for_standing("Job/a/low", "Admitted Shrinking: from 3 pods to 2");
    until_equal(|| testbed.bindings("a/low").into_keys().collect::<Vec<_>>(), [0, 1]);
    testbed.let_bridge_catch_up("a");
    assert_eq!(testbed.workload("a/urgent").unwrap().state, Pending);

    testbed.kubelet.slow_to_stop(false);
    testbed.wait_until_running("a/urgent");
    assert_eq!(testbed.bindings("a/urgent")[&0], before[&2]);
    testbed.end_pods("a/urgent", "Succeeded");
    until_equal(|| testbed.bindings("a/low"), before);
    assert_eq!(testbed.api.get("Job/a/low")["status"]["failed"], Value::Null);
    assert_eq!(testbed.workload("a/low").unwrap().attempt, 1);
    testbed.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn a_volcano_gang_gets_the_nodes_of_a_jobs_pods_as_they_finish() {
    let testbed = Testbed::new(NODES, 3).with_webhook();
    testbed.hand_over("a");
    testbed.plane.define(&["Queue", "PodGroup"]);
    let _bridge = testbed.bridge("control");
    let mut sweep = job("a/sweep", 3, 1);
    sweep["spec"]["completionMode"] = "NonIndexed".into();
    testbed.api.create(&sweep);
    testbed.wait_until_running("a/sweep");
    testbed.api.create(&object("Queue/default", json!({"spec": {}})));
    testbed.api.create(&object("PodGroup/a/gang", json!({"spec": {"minMember": 1}})));
    (0..2).for_each(|index| drop(testbed.api.create(&volcano_member(&format!("a/gang-worker-{index}")))));
    testbed.wait_for_standing("Pod/a/gang-worker-1", "Pending NoPlacement");

    for (index, node) in [(0, "r1-n1"), (1, "r1-n2")] {
        let name = format!("Pod/a/gang-worker-{index}");
        assert!(is_gated(&testbed.api.get(&name)));
        let done = testbed.pods("a/sweep").into_iter().find(|pod| pod["spec"]["nodeName"] == node).unwrap();
        testbed.api.set_status(&name_of(&done), json!({"phase": "Succeeded"}));
        let pod = until("its start", || Some(testbed.api.get(&name)).filter(|pod| pod["status"]["phase"] == "Running"));
        assert_eq!(pod["spec"]["nodeSelector"][HOST], node);
    }
    assert!(!testbed.pods("a/sweep").iter().any(is_terminating));
    testbed.assert_log_verifies();
}
