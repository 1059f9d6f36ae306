//! What usher decides is what kube-scheduler and the Job controller do.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::{Admitted, Evicting, Finished, Inactive, Pending};

use super::api::text;
use super::objects::*;
use super::process::{until, until_equal};
use super::site::{Site, is_gated, is_terminating, name_of};

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn pods_are_bound_to_the_nodes_of_their_ranks() {
    let site = Site::new(&[TWO_RACKS, &[("r3-n1", 7), ("r3-n2", 7)]].concat(), 100).with_webhook();
    site.hand_over("a");
    site.api.create(&outsider("a/outsider", "r2-n1", 4));
    let _bridge = site.bridge("control");

    // Each node of 7 must take 3 + 2 + 2, which kube-scheduler would not find by itself.
    for (index, gpus) in [3, 3, 2, 2, 2, 2].into_iter().enumerate() {
        let mut pod = member(&format!("a/mixed-{index}"), index as u32, 6, gpus);
        pod["spec"]["nodeSelector"] = json!({RACK: "r3"});
        site.api.create(&pod);
    }
    site.wait_until_running("a/mixed");
    assert_eq!((site.bindings("a/mixed").len(), site.bindings("a/mixed")), (6, site.ranks("a/mixed")));

    site.api.create(&job("a/indexed", 4, 2));
    site.wait_until_running("a/indexed");
    assert_eq!((site.bindings("a/indexed").len(), site.bindings("a/indexed")), (4, site.ranks("a/indexed")));

    // Neither the names nor the order of arrival follow the indexes.
    for (name, index) in [("b", 2), ("d", 0), ("a", 3)] {
        site.api.create(&member(&format!("a/shuffled-{name}"), index, 4, 2));
    }
    site.wait_for_standing("Pod/a/shuffled-a", "Pending");
    assert!(site.pods("a/shuffled").iter().all(is_gated));
    site.api.create(&member("a/shuffled-c", 1, 4, 2));
    site.wait_until_running("a/shuffled");
    let bound = site.bindings("a/shuffled");
    assert_eq!(bound, site.ranks("a/shuffled"));
    assert!(bound[&0] == bound[&1] && bound[&1] < bound[&2] && bound[&2] == bound[&3], "{bound:?}");

    let events = site.api.list("Event", "a").unwrap();
    assert!(events.iter().any(|event| event["reason"] == "Scheduled"));
    assert_eq!(events.iter().find(|event| event["reason"] == "FailedScheduling"), None);

    // There is quota for it, and only the outsider's node is left.
    site.api.create(&job("a/late", 1, 4));
    site.wait_for_standing("Job/a/late", "Pending NoPlacement");
    let described = || site.plane.kubectl("describe -n a job/late").split_whitespace().collect::<Vec<_>>().join(" ");
    let described = until("its Event", || Some(described()).filter(|text| text.contains(" usher NoPlacement: ")));
    assert!(
        described.contains("usher/reason: NoPlacement: ") && described.contains("usher/state: Pending"),
        "{described}"
    );
    site.api.delete("Pod/a/outsider");
    site.wait_until_running("a/late");
    assert_eq!(site.bindings("a/late")[&0], "r2-n1");

    for (name, phase) in [("a/indexed", "Succeeded"), ("a/shuffled", "Succeeded"), ("a/mixed", "Failed")] {
        site.end_pods(name, phase);
        assert_eq!(site.wait_for_state(name, Finished).finished.unwrap().outcome, phase);
    }
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_urgent_job_starts_once_its_victims_pods_are_gone_and_the_victim_resumes() {
    let site = Site::new(TWO_RACKS, 10).with_webhook();
    site.hand_over("a");
    let _bridge = site.bridge("control");
    site.api.create(&job("a/low", 4, 2));
    (0..2).for_each(|index| drop(site.api.create(&member(&format!("a/group-{index}"), index, 2, 1))));
    site.wait_until_running("a/low");
    site.wait_until_running("a/group");

    site.kubelet.slow_to_stop(true);
    site.api.create(&urgent(job("a/urgent", 5, 2)));
    site.wait_for_standing("Job/a/low", "Evicting Preempted");
    until_equal(|| site.api.list("Pod", "a").unwrap().iter().filter(|pod| is_terminating(pod)).count(), 6);
    site.let_bridge_catch_up("a");
    let states = ["a/low", "a/group", "a/urgent"].map(|name| site.workload(name).unwrap().state);
    assert_eq!(states, [Evicting, Evicting, Pending]);
    assert!(site.is_suspended("a/low") && site.is_suspended("a/urgent"));

    site.kubelet.slow_to_stop(false);
    site.wait_until_running("a/urgent");
    assert_eq!(site.workload("a/low").unwrap().state, Pending);
    // Nothing makes bare pods again.
    until_equal(|| site.workload("a/group").is_some(), false);

    site.end_pods("a/urgent", "Succeeded");
    assert_eq!(site.wait_until_running("a/low").attempt, 2);
    assert_eq!(site.bindings("a/low"), site.ranks("a/low"));
    assert_eq!(site.api.get("Job/a/low")["status"]["failed"], Value::Null);

    site.run("deactivate a/low");
    site.wait_for_state("a/low", Inactive);
    assert!(site.is_suspended("a/low"));
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn only_the_ranks_of_a_failed_node_move() {
    let site = Site::new(&[("r1-n1", 4), ("r1-n2", 4), ("r1-n3", 4), ("r1-n4", 4), ("r1-n5", 4), ("r1-n6", 4)], 100);
    let site = site.with_webhook();
    site.hand_over("a");
    let _bridge = site.bridge("control");
    site.api.create(&job("a/train", 4, 2));
    site.wait_until_running("a/train");
    (0..2).for_each(|index| drop(site.api.create(&member(&format!("a/group-{index}"), index, 2, 4))));
    site.wait_until_running("a/group");

    for name in ["a/train", "a/group"] {
        let before = site.bindings(name);
        let failed = &before[&0];
        let spared = |pod: &Value| pod["spec"]["nodeName"] != **failed;
        let survivors: Vec<_> = site.pods(name).iter().filter(|pod| spared(pod)).map(name_of).collect();
        site.kubelet.abandon(failed);
        site.api.set_status(&format!("Node/{failed}"), json!({"conditions": [{"type": "Ready", "status": "Unknown"}]}));
        if name == "a/group" {
            // Its owner would do this.
            until("the stranded pod's deletion", || is_terminating(&site.api.get("Pod/a/group-0")).then_some(()));
            site.api.create(&member("a/group-again", 0, 2, 4));
        }

        let has_moved = |after: &std::collections::BTreeMap<_, _>| after.values().all(|node| node != failed);
        let after =
            until("the move", || Some(site.bindings(name)).filter(|at| at.len() == before.len() && has_moved(at)));
        assert_eq!(after, site.ranks(name));
        assert!(before.iter().all(|(index, node)| node == failed || after[index] == *node), "{before:?} {after:?}");
        assert!(survivors.iter().all(|pod| !is_terminating(&site.api.get(pod))));
        let view = site.wait_until_running(name);
        assert_eq!((view.attempt, view.evictions), (1, 0));
    }
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_edited_pod_group_starts_with_its_new_roles() {
    let site = Site::new(TWO_RACKS, 100).with_webhook();
    site.hand_over("a");
    let _bridge = site.bridge("control");
    // Volcano's CRDs come after the bridge has started.
    site.plane.define(&["Queue", "PodGroup"]);
    site.api.create(&object("Queue/ranking", json!({"spec": {"capability": {GPU: 4}}})));
    let spec = json!({"queue": "ranking", "minMember": 3, "minTaskMember": {"ps": 1, "worker": 2}});
    site.api.create(&object("PodGroup/a/rank", json!({"spec": spec})));
    until_equal(|| site.api.get("PodGroup/a/rank")["status"]["phase"].clone(), "Inqueue");
    ["chief-0", "worker-0", "worker-1"]
        .iter()
        .for_each(|pod| drop(site.api.create(&volcano_member(&format!("a/rank-{pod}")))));
    site.let_bridge_catch_up("a");
    assert!(site.workload("a/rank").unwrap().waiting.unwrap().message.contains("ps"));
    assert!(site.pods("a/rank").iter().all(is_gated));

    site.api.patch("PodGroup/a/rank", json!({"spec": {"minTaskMember": {"ps": null, "chief": 1}}}));
    let roles = site.wait_until_running("a/rank").admission.unwrap().pod_set_assignments;
    assert_eq!(roles.iter().map(|role| (&*role.name, role.count)).collect::<Vec<_>>(), [("chief", 1), ("worker", 2)]);
    assert!(site.pods("a/rank").iter().all(|pod| pod["status"]["phase"] == "Running"));

    // The queue has room for one more.
    site.api.create(&volcano_member("a/rank-worker-2"));
    until_equal(|| site.api.get("Pod/a/rank-worker-2")["status"]["phase"].clone(), "Running");
    site.api.create(&volcano_member("a/rank-worker-3"));
    site.wait_for_standing("Pod/a/rank-worker-3", "Pending");
    assert!(is_gated(&site.api.get("Pod/a/rank-worker-3")));

    site.api.delete("PodGroup/a/rank");
    site.pods("a/rank").iter().for_each(|pod| site.api.delete(&name_of(pod)));
    until_equal(|| site.workload("a/rank").is_some(), false);
    site.assert_log_verifies();
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn with_no_webhook_a_job_must_come_suspended_and_what_cannot_be_run_says_so() {
    let site = Site::new(TWO_RACKS, 100).without_webhook();
    site.hand_over("a");
    let _bridge = site.bridge("control");
    let suspended = |mut job: Value| {
        job["spec"]["suspend"] = true.into();
        job
    };
    site.api.create(&job("a/eager", 1, 1));
    site.wait_for_standing("Job/a/eager", "Unmanaged NotCreatedSuspended");

    let mut invalid = suspended(job("a/invalid", 1, 1));
    invalid["metadata"]["annotations"] = json!({"usher/runtime": "soon"});
    site.api.create(&invalid);
    site.wait_for_standing("Job/a/invalid", "Refused Invalid: metadata.annotations[usher/runtime]");
    assert!(site.workload("a/invalid").is_none() && site.workload("a/eager").is_none());
    site.api.patch("Job/a/invalid", json!({"metadata": {"annotations": {"usher/runtime": "1h"}}}));
    site.wait_until_running("a/invalid");

    // A flavor with no topology, and a Job that starts small and has more completions than pods.
    let plain = [flavor("anywhere", None), cluster_queue("plain", "anywhere", 2), local_queue("a", "plain")];
    plain.iter().for_each(|object| drop(site.api.create(object)));
    let spec = json!({"suspend": true, "parallelism": 3, "completions": 4, "template": {"spec": pod_spec(1)}});
    let metadata = json!({"labels": {QUEUE: "plain"}, "annotations": {"kueue.x-k8s.io/job-min-parallelism": "1"}});
    site.api.create(&object("Job/a/sweep", json!({"metadata": metadata, "spec": spec})));
    let mut done = BTreeSet::new();
    until("the sweep to end", || {
        let pods = site.pods("a/sweep");
        let started = || pods.iter().filter(|pod| !is_gated(pod) && pod["status"]["phase"] != "Succeeded");
        assert!(started().count() <= 2);
        if let Some(pod) = started().find(|pod| pod["status"]["phase"] == "Running") {
            assert_eq!(pod["spec"]["nodeSelector"], json!({"example.com/model": "h100"}));
            site.api.set_status(&name_of(pod), json!({"phase": "Succeeded"}));
            done.insert(text(&pod["metadata"]["uid"]).to_owned());
        }
        site.workload("a/sweep").filter(|view| view.state == Finished)
    });
    assert_eq!(done.len(), 4);

    // A running Job grows and shrinks.
    site.api.create(&suspended(job("a/elastic", 1, 2)));
    site.wait_until_running("a/elastic");
    for pods in [3, 2] {
        site.api.patch("Job/a/elastic", json!({"spec": {"parallelism": pods, "completions": pods}}));
        until_equal(|| (site.bindings("a/elastic").len(), site.ranks("a/elastic").len()), (pods, pods));
        assert_eq!(site.bindings("a/elastic"), site.ranks("a/elastic"));
    }
    assert_eq!(site.wait_for_state("a/elastic", Admitted).attempt, 1);
    site.assert_log_verifies();
}
