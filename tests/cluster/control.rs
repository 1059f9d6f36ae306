//! What usher decides is what kube-scheduler and the Job controller do.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::{Admitted, Evicting, Finished, Inactive, Pending};

use super::api::text;
use super::objects::*;
use super::process::{until, until_equal};
use super::testbed::{Testbed, is_gated, is_terminating, name_of};

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn pods_are_bound_to_the_nodes_of_their_ranks() {
    let testbed = Testbed::new(&[TWO_RACKS, &[("r3-n1", 7), ("r3-n2", 7)]].concat(), 100).with_webhook();
    testbed.hand_over("a");
    testbed.api.create(&outsider("a/outsider", "r2-n1", 4));
    let _bridge = testbed.bridge("control");

    // Each node of 7 must take 3 + 2 + 2, which kube-scheduler would not find by itself.
    for (index, gpus) in [3, 3, 2, 2, 2, 2].into_iter().enumerate() {
        let mut pod = member(&format!("a/mixed-{index}"), index as u32, 6, gpus);
        pod["spec"]["nodeSelector"] = json!({RACK: "r3"});
        testbed.api.create(&pod);
    }
    testbed.wait_until_running("a/mixed");
    assert_eq!((testbed.bindings("a/mixed").len(), testbed.bindings("a/mixed")), (6, testbed.ranks("a/mixed")));

    testbed.api.create(&job("a/indexed", 4, 2));
    testbed.wait_until_running("a/indexed");
    assert_eq!((testbed.bindings("a/indexed").len(), testbed.bindings("a/indexed")), (4, testbed.ranks("a/indexed")));

    // Neither the names nor the order of arrival follow the indexes.
    for (name, index) in [("b", 2), ("d", 0), ("a", 3)] {
        testbed.api.create(&member(&format!("a/shuffled-{name}"), index, 4, 2));
    }
    testbed.wait_for_standing("Pod/a/shuffled-a", "Pending");
    assert!(testbed.pods("a/shuffled").iter().all(is_gated));
    testbed.api.create(&member("a/shuffled-c", 1, 4, 2));
    testbed.wait_until_running("a/shuffled");
    let bound = testbed.bindings("a/shuffled");
    assert_eq!(bound, testbed.ranks("a/shuffled"));
    assert!(bound[&0] == bound[&1] && bound[&1] < bound[&2] && bound[&2] == bound[&3], "{bound:?}");

    let events = testbed.api.list("Event", "a").unwrap();
    assert!(events.iter().any(|event| event["reason"] == "Scheduled"));
    assert_eq!(events.iter().find(|event| event["reason"] == "FailedScheduling"), None);

    // There is quota for it, and only the outsider's node is left.
    testbed.api.create(&job("a/late", 1, 4));
    testbed.wait_for_standing("Job/a/late", "Pending NoPlacement");
    let described = || testbed.plane.kubectl("describe -n a job/late").split_whitespace().collect::<Vec<_>>().join(" ");
    let described = until("its Event", || Some(described()).filter(|text| text.contains(" usher NoPlacement: ")));
    assert!(
        described.contains("usher/reason: NoPlacement: ") && described.contains("usher/state: Pending"),
        "{described}"
    );
    testbed.api.delete("Pod/a/outsider");
    testbed.wait_until_running("a/late");
    assert_eq!(testbed.bindings("a/late")[&0], "r2-n1");

    for (name, phase) in [("a/indexed", "Succeeded"), ("a/shuffled", "Succeeded"), ("a/mixed", "Failed")] {
        testbed.end_pods(name, phase);
        assert_eq!(testbed.wait_for_state(name, Finished).finished.unwrap().outcome, phase);
    }
    testbed.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_urgent_job_starts_once_its_victims_pods_are_gone_and_the_victim_resumes() {
    let testbed = Testbed::new(TWO_RACKS, 10).with_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    testbed.api.create(&job("a/low", 4, 2));
    (0..2).for_each(|index| drop(testbed.api.create(&member(&format!("a/group-{index}"), index, 2, 1))));
    testbed.wait_until_running("a/low");
    testbed.wait_until_running("a/group");

    testbed.kubelet.slow_to_stop(true);
    testbed.api.create(&urgent(job("a/urgent", 5, 2)));
    testbed.wait_for_standing("Job/a/low", "Evicting Preempted");
    until_equal(|| testbed.api.list("Pod", "a").unwrap().iter().filter(|pod| is_terminating(pod)).count(), 6);
    testbed.let_bridge_catch_up("a");
    let states = ["a/low", "a/group", "a/urgent"].map(|name| testbed.workload(name).unwrap().state);
    assert_eq!(states, [Evicting, Evicting, Pending]);
    assert!(testbed.is_suspended("a/low") && testbed.is_suspended("a/urgent"));

    testbed.kubelet.slow_to_stop(false);
    testbed.wait_until_running("a/urgent");
    assert_eq!(testbed.workload("a/low").unwrap().state, Pending);
    // Nothing makes bare pods again.
    until_equal(|| testbed.workload("a/group").is_some(), false);

    testbed.end_pods("a/urgent", "Succeeded");
    assert_eq!(testbed.wait_until_running("a/low").attempt, 2);
    assert_eq!(testbed.bindings("a/low"), testbed.ranks("a/low"));
    assert_eq!(testbed.api.get("Job/a/low")["status"]["failed"], Value::Null);

    testbed.run("deactivate a/low");
    testbed.wait_for_state("a/low", Inactive);
    assert!(testbed.is_suspended("a/low"));
    testbed.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn only_the_ranks_of_a_failed_node_move() {
    let testbed =
        Testbed::new(&[("r1-n1", 4), ("r1-n2", 4), ("r1-n3", 4), ("r1-n4", 4), ("r1-n5", 4), ("r1-n6", 4)], 100);
    let testbed = testbed.with_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    testbed.api.create(&job("a/train", 4, 2));
    testbed.wait_until_running("a/train");
    (0..2).for_each(|index| drop(testbed.api.create(&member(&format!("a/group-{index}"), index, 2, 4))));
    testbed.wait_until_running("a/group");

    for name in ["a/train", "a/group"] {
        let before = testbed.bindings(name);
        let failed = &before[&0];
        let spared = |pod: &Value| pod["spec"]["nodeName"] != **failed;
        let survivors: Vec<_> = testbed.pods(name).iter().filter(|pod| spared(pod)).map(name_of).collect();
        testbed.kubelet.abandon(failed);
        testbed.api.delete(&format!("Node/{failed}"));
        if name == "a/group" {
            // Its owner would do this.
            until("the stranded pod's deletion", || is_terminating(&testbed.api.get("Pod/a/group-0")).then_some(()));
            testbed.api.create(&member("a/group-again", 0, 2, 4));
        }

        let has_moved = |after: &std::collections::BTreeMap<_, _>| after.values().all(|node| node != failed);
        let after =
            until("the move", || Some(testbed.bindings(name)).filter(|at| at.len() == before.len() && has_moved(at)));
        assert_eq!(after, testbed.ranks(name));
        assert!(before.iter().all(|(index, node)| node == failed || after[index] == *node), "{before:?} {after:?}");
        assert!(survivors.iter().all(|pod| !is_terminating(&testbed.api.get(pod))));
        let view = testbed.wait_until_running(name);
        assert_eq!((view.attempt, view.evictions), (1, 0));
    }
    testbed.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_edited_pod_group_starts_with_its_new_roles() {
    let testbed = Testbed::new(TWO_RACKS, 100).with_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    // Volcano's CRDs come after the bridge has started.
    testbed.plane.define(&["Queue", "PodGroup"]);
    testbed.api.create(&object("Queue/ranking", json!({"spec": {"capability": {GPU: 4}}})));
    let spec = json!({"queue": "ranking", "minMember": 3, "minTaskMember": {"ps": 1, "worker": 2}});
    testbed.api.create(&object("PodGroup/a/rank", json!({"spec": spec})));
    until_equal(|| testbed.api.get("PodGroup/a/rank")["status"]["phase"].clone(), "Inqueue");
    ["chief-0", "worker-0", "worker-1"]
        .iter()
        .for_each(|pod| drop(testbed.api.create(&volcano_member(&format!("a/rank-{pod}")))));
    testbed.let_bridge_catch_up("a");
    assert!(testbed.workload("a/rank").unwrap().waiting.unwrap().message.contains("ps"));
    assert!(testbed.pods("a/rank").iter().all(is_gated));

    testbed.api.patch("PodGroup/a/rank", json!({"spec": {"minTaskMember": {"ps": null, "chief": 1}}}));
    let roles = testbed.wait_until_running("a/rank").admission.unwrap().pod_set_assignments;
    assert_eq!(roles.iter().map(|role| (&*role.name, role.count)).collect::<Vec<_>>(), [("chief", 1), ("worker", 2)]);
    assert!(testbed.pods("a/rank").iter().all(|pod| pod["status"]["phase"] == "Running"));

    // The queue has room for one more.
    testbed.api.create(&volcano_member("a/rank-worker-2"));
    until_equal(|| testbed.api.get("Pod/a/rank-worker-2")["status"]["phase"].clone(), "Running");
    testbed.api.create(&volcano_member("a/rank-worker-3"));
    testbed.wait_for_standing("Pod/a/rank-worker-3", "Pending");
    assert!(is_gated(&testbed.api.get("Pod/a/rank-worker-3")));

    testbed.api.delete("PodGroup/a/rank");
    testbed.pods("a/rank").iter().for_each(|pod| testbed.api.delete(&name_of(pod)));
    until_equal(|| testbed.workload("a/rank").is_some(), false);
    testbed.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn with_no_webhook_a_job_must_come_suspended_and_what_cannot_be_run_says_so() {
    let testbed = Testbed::new(TWO_RACKS, 100).without_webhook();
    testbed.hand_over("a");
    let _bridge = testbed.bridge("control");
    let suspended = |mut job: Value| {
        job["spec"]["suspend"] = true.into();
        job
    };
    testbed.api.create(&job("a/eager", 1, 1));
    testbed.wait_for_standing("Job/a/eager", "Unmanaged NotCreatedSuspended");

    let mut pinned = suspended(job("a/pinned", 1, 1));
    pinned["spec"]["template"]["spec"]["nodeName"] = "r1-n1".into();
    testbed.api.create(&pinned);
    testbed.wait_for_standing("Job/a/pinned", "Refused Invalid: a pod template has nodeName");
    assert!(testbed.workload("a/pinned").is_none());

    let mut invalid = suspended(job("a/invalid", 1, 1));
    invalid["metadata"]["annotations"] = json!({"usher/runtime": "soon"});
    testbed.api.create(&invalid);
    testbed.wait_for_standing("Job/a/invalid", "Refused Invalid: metadata.annotations[usher/runtime]");
    assert!(testbed.workload("a/invalid").is_none() && testbed.workload("a/eager").is_none());
    testbed.api.patch("Job/a/invalid", json!({"metadata": {"annotations": {"usher/runtime": "1h"}}}));
    testbed.wait_until_running("a/invalid");

    // A flavor with no topology, and a Job that starts small and has more completions than pods.
    let plain = [flavor("anywhere", None), cluster_queue("plain", "anywhere", 2), local_queue("a", "plain")];
    plain.iter().for_each(|object| drop(testbed.api.create(object)));
    let spec = json!({"suspend": true, "parallelism": 3, "completions": 4, "template": {"spec": pod_spec(1)}});
    let metadata = json!({"labels": {QUEUE: "plain"}, "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}});
    testbed.api.create(&object("Job/a/sweep", json!({"metadata": metadata, "spec": spec})));
    let mut done = BTreeSet::new();
    until("the sweep to end", || {
        let pods = testbed.pods("a/sweep");
        let started = || pods.iter().filter(|pod| !is_gated(pod) && pod["status"]["phase"] != "Succeeded");
        assert!(started().count() <= 2);
        if let Some(pod) = started().find(|pod| pod["status"]["phase"] == "Running") {
            assert_eq!(pod["spec"]["nodeSelector"], json!({"example.com/model": "h100"}));
            testbed.api.set_status(&name_of(pod), json!({"phase": "Succeeded"}));
            done.insert(text(&pod["metadata"]["uid"]).to_owned());
        }
        testbed.workload("a/sweep").filter(|view| view.state == Finished)
    });
    assert_eq!(done.len(), 4);

    // A running Job grows and shrinks.
    testbed.api.create(&suspended(job("a/elastic", 1, 2)));
    testbed.wait_until_running("a/elastic");
    for pods in [3, 2] {
        testbed.api.patch("Job/a/elastic", json!({"spec": {"parallelism": pods, "completions": pods}}));
        until_equal(|| (testbed.bindings("a/elastic").len(), testbed.ranks("a/elastic").len()), (pods, pods));
        assert_eq!(testbed.bindings("a/elastic"), testbed.ranks("a/elastic"));
    }
    assert_eq!(testbed.wait_for_state("a/elastic", Admitted).attempt, 1);
    testbed.assert_log_verifies();
}
