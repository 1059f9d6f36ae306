//! What Kueue's tools and admission check controllers see, and what they can say.

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::{Finished, Inactive, QuotaReserved};

use super::api::{items, path, text};
use super::objects::*;
use super::process::{Process, until, until_equal};
use super::testbed::{Testbed, name_of};

const IN_USE: &str = "kueue.x-k8s.io/resource-in-use";

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn kueues_objects_show_what_usher_decides_and_carry_answers_back() {
    let mut testbed = Testbed::new(TWO_RACKS, 8).with_webhook();
    testbed.plane.define(&["AdmissionCheck", "Cohort"]);
    let mut bridge = testbed.bridge("control");
    workloads_and_queues_follow_a_preemption(&testbed);
    spec_active_works_both_ways(&testbed, &mut bridge);
    checks_answer_through_the_status(&mut testbed, &mut bridge);
    a_pod_group_has_one_workload(&testbed);
    what_kueue_left_is_taken_over(&testbed, &mut bridge);
    testbed.assert_log_verifies();
}

fn workloads_and_queues_follow_a_preemption(testbed: &Testbed) {
    testbed.hand_over("a");
    let low = testbed.api.create(&job("a/low", 2, 4));
    let shown = shows(testbed, "a/low", "PodsReady True Started");
    let (metadata, uid) = (&shown["metadata"], &low["metadata"]["uid"]);
    assert!(text(&metadata["name"]).starts_with("job-low-") && !shown.to_string().contains(SECRET), "{shown}");
    assert_eq!((&metadata["ownerReferences"][0]["uid"], &metadata["labels"]["kueue.x-k8s.io/job-uid"]), (uid, uid));
    assert_eq!((&shown["spec"]["queueName"], &shown["spec"]["podSets"][0]["count"]), (&json!("gpus"), &json!(2)));
    let nodes: Vec<_> = testbed.bindings("a/low").into_values().collect();
    let slice = json!({"domainCount": 2, "valuesPerLevel": [{"individual": {"roots": nodes}}], "podCounts": {"individual": [1, 1]}});
    let assignment = json!({
        "name": "main", "count": 2, "flavors": {GPU: "h100"}, "resourceUsage": {GPU: "8"},
        "topologyAssignment": {"levels": [HOST], "slices": [slice]},
    });
    assert_eq!(shown["status"]["admission"], json!({"clusterQueue": "gpus", "podSetAssignments": [assignment]}));

    testbed.api.create(&job("a/huge", 3, 4));
    let shown = shows(testbed, "a/huge", "QuotaReserved False ExceedsMaximumQuota");
    assert_eq!(
        condition(&shown, "QuotaReserved")["message"],
        testbed.workload("a/huge").unwrap().waiting.unwrap().message
    );
    assert_eq!(shown["status"]["resourceRequests"], json!([{"name": "main", "resources": {GPU: "12"}}]));
    for queue in ["ClusterQueue/gpus", "LocalQueue/a/gpus"] {
        until_equal(|| queue_status(testbed, queue), json!(["True", 1, 1, 1, "8", "8"]));
    }

    testbed.kubelet.slow_to_stop(true);
    testbed.api.create(&urgent(job("a/high", 1, 4)));
    let shown = shows(testbed, "a/low", "Preempted True InClusterQueue");
    assert!(text(&condition(&shown, "Evicted")["message"]).contains("a/high"), "{shown}");
    assert_eq!(shown["status"]["admission"]["clusterQueue"], "gpus");
    testbed.kubelet.slow_to_stop(false);
    assert_eq!(shows(testbed, "a/low", "Requeued True Preempted")["status"]["admission"], Value::Null);
    assert_eq!(shows(testbed, "a/high", "PodsReady True Started")["spec"]["priority"], 100);
    until_equal(|| queue_status(testbed, "ClusterQueue/gpus"), json!(["True", 2, 1, 1, "4", "4"]));
    testbed.end_pods("a/high", "Succeeded");
    shows(testbed, "a/high", "Finished True Succeeded");
    shows(testbed, "a/low", "Evicted False QuotaReserved");

    // The log is the truth, so a Workload that is deleted or edited comes back, and nothing else happens.
    let before = shows(testbed, "a/low", "PodsReady True Started");
    testbed.api.delete(&name(&before));
    let again = until("a new Workload", || {
        shown_for(testbed, "a/low")
            .filter(|it| it["metadata"]["uid"] != before["metadata"]["uid"] && !it["status"].is_null())
    });
    assert_eq!(again["status"]["admission"], before["status"]["admission"]);
    testbed.api.patch(&name(&again), json!({"spec": {"priority": 7}}));
    until_equal(|| testbed.api.get(&name(&again))["spec"]["priority"].take(), 0);
    assert_eq!(testbed.workload("a/low").unwrap().attempt, 2);

    testbed.api.patch("ClusterQueue/gpus", json!({"spec": {"stopPolicy": "Hold"}}));
    until_equal(|| queue_status(testbed, "LocalQueue/a/gpus")[0].take(), "False");
    testbed.api.patch("ClusterQueue/gpus", json!({"spec": {"stopPolicy": "None"}}));
    ["low", "high", "huge"].iter().for_each(|job| testbed.api.delete(&format!("Job/a/{job}")));
    until_equal(|| testbed.api.list("Workload", "a").unwrap().len(), 0);
    until_equal(|| queue_status(testbed, "ClusterQueue/gpus"), json!(["True", 0, 0, 0, "0", "0"]));
}

fn spec_active_works_both_ways(testbed: &Testbed, bridge: &mut Process) {
    testbed.hand_over("b");
    testbed.api.create(&job("b/job", 1, 1));
    let workload = name(&shows(testbed, "b/job", "PodsReady True Started"));
    let set_active = |is_active: bool| testbed.api.patch(&workload, json!({"spec": {"active": is_active}}));
    set_active(false);
    testbed.wait_for_state("b/job", Inactive);
    shows(testbed, "b/job", "Admitted False NoReservation");
    assert!(testbed.is_suspended("b/job"));

    // Whichever side changes while the bridge is away wins.
    bridge.kill();
    testbed.run("activate b/job");
    bridge.start_again();
    assert_eq!(shows(testbed, "b/job", "PodsReady True Started")["spec"]["active"], true);
    testbed.run("deactivate b/job");
    assert_eq!(shows(testbed, "b/job", "Admitted False NoReservation")["spec"]["active"], false);
    bridge.kill();
    set_active(true);
    bridge.start_again();
    shows(testbed, "b/job", "PodsReady True Started");
    assert_eq!(testbed.kubelet.pods_started("b"), 3);
    testbed.api.delete("Job/b/job");
}

fn checks_answer_through_the_status(testbed: &mut Testbed, bridge: &mut Process) {
    for check in ["budget", "nodes"] {
        let check = format!("AdmissionCheck/{check}");
        testbed.api.create(&object(&check, json!({"spec": {"controllerName": "example.com/checks"}})));
        testbed.api.set_status(&check, json!({"conditions": [stated("Active", "True")]}));
    }
    testbed.api.create(&object("Cohort/all", json!({"spec": {}})));
    let mut queue = cluster_queue("checked", "h100", 8);
    queue["spec"]["cohortName"] = "all".into();
    queue["spec"]["admissionChecksStrategy"] = json!({"admissionChecks": [{"name": "budget"}, {"name": "nodes"}]});
    testbed.api.create(&queue);
    testbed.hand_over("c");
    testbed.api.create(&local_queue("c", "checked"));
    let checked = |name| {
        let mut job = job(name, 2, 1);
        job["metadata"]["labels"][QUEUE] = "checked".into();
        job
    };
    testbed.api.create(&checked("c/job"));
    until_equal(|| check_states(testbed, "c/job"), "1: Pending Pending");
    until_equal(|| queue_status(testbed, "LocalQueue/c/checked"), json!(["True", 0, 1, 0, "2", "0"]));
    until_equal(|| testbed.api.get("Cohort/all")["status"].take(), json!({"fairSharing": {"weightedShare": 0}}));

    // An answer to one reservation does not pass the next.
    let update = |value: &str| {
        let toleration = json!({"key": "provisioned", "operator": "Exists"});
        json!([{
            "name": "main", "labels": {"grant": value}, "annotations": {"example.com/request": value},
            "nodeSelector": {"example.com/model": "h100"}, "tolerations": [toleration],
        }])
    };
    answer(testbed, "c/job", "nodes", json!({"state": "Ready", "podSetUpdates": update("first")}));
    until_equal(|| testbed.workload("c/job").unwrap().admission_checks["nodes"].clone(), "Ready");
    answer(testbed, "c/job", "budget", json!({"state": "Retry", "requeueAfterSeconds": 1}));
    until_equal(|| check_states(testbed, "c/job"), "2: Pending Pending");
    assert_eq!(shown_for(testbed, "c/job").unwrap()["status"]["admissionChecks"][0]["retryCount"], 1);

    // Neither a bridge nor a server that is away loses an answer.
    bridge.kill();
    answer(testbed, "c/job", "budget", json!({"state": "Ready", "message": "paid"}));
    bridge.start_again();
    until_equal(|| testbed.workload("c/job").unwrap().admission_checks["budget"].clone(), "Ready");
    assert!(testbed.workload("c/job").unwrap().state == QuotaReserved && testbed.pods("c/job").is_empty());
    testbed.server.kill();
    answer(testbed, "c/job", "nodes", json!({"state": "Ready", "podSetUpdates": update("second")}));
    testbed.server.start_again();
    let shown = shows(testbed, "c/job", "PodsReady True Started");
    assert_eq!(shown["status"]["admissionChecks"][0]["message"], "paid");
    assert_eq!((testbed.kubelet.pods_started("c"), testbed.pods("c/job").len()), (2, 2));
    for pod in testbed.pods("c/job") {
        assert_eq!(pod["metadata"]["labels"]["grant"], "second");
        assert_eq!(pod["metadata"]["annotations"]["example.com/request"], "second");
        assert!(items(&pod["spec"]["tolerations"]).iter().any(|toleration| toleration["key"] == "provisioned"));
    }

    answer(testbed, "c/job", "budget", json!({"state": "Rejected"}));
    assert_eq!(shows(testbed, "c/job", "QuotaReserved False CheckRejected")["spec"]["active"], false);
    assert!(testbed.workload("c/job").unwrap().state == Inactive && testbed.is_suspended("c/job"));
    testbed.api.delete("Job/c/job");
}

fn a_pod_group_has_one_workload(testbed: &Testbed) {
    testbed.hand_over("d");
    let pods =
        [(0, 1), (1, 2)].map(|(index, gpus)| testbed.api.create(&member(&format!("d/group-{index}"), index, 2, gpus)));
    testbed.api.create(&lone_pod("d/lone", 1));
    assert!(name(&shows(testbed, "d/lone", "PodsReady True Started")).starts_with("Workload/d/pod-lone-"));
    let shown = shows(testbed, "d/group", "PodsReady True Started");
    let owners: Vec<_> = items(&shown["metadata"]["ownerReferences"]).iter().map(|owner| &owner["uid"]).collect();
    assert_eq!(
        (&*name(&shown), owners),
        ("Workload/d/group", pods.iter().map(|pod| &pod["metadata"]["uid"]).collect())
    );
    assert_eq!(items(&shown["status"]["admission"]["podSetAssignments"]).len(), 2);
    testbed.end_pods("d/group", "Failed");
    shows(testbed, "d/group", "Finished True Failed");
    testbed.api.delete("Pod/d/lone");
}

fn what_kueue_left_is_taken_over(testbed: &Testbed, bridge: &mut Process) {
    testbed.plane.add_namespace("e");
    testbed.api.create(&local_queue("e", "gpus"));
    testbed.let_bridge_write("e");
    let webhook = json!({
        "name": "mworkload.kb.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "kueue-system", "name": "kueue-webhook-service"}},
    });
    // It has no rules, so the API server never calls it.
    testbed.api.create(&object("MutatingWebhookConfiguration/kueue", json!({"webhooks": [webhook]})));
    // Kueue would admit the bridge's Workloads too, so there are none beside it.
    until_equal(|| testbed.api.list("Workload", "d").unwrap().len(), 0);
    assert_eq!(testbed.workload("d/group").unwrap().state, Finished);

    let left = |name: &str, is_active: bool| {
        let mut job = job(&format!("e/{name}"), 1, 1);
        job["spec"]["suspend"] = (name != "running").into();
        job["spec"]["template"]["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        let uid = testbed.api.create(&job)["metadata"]["uid"].take();
        let mut left = workload(&format!("e/of-{name}"), 1, 1);
        left["metadata"]["ownerReferences"] =
            json!([{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid, "controller": true}]);
        (left["metadata"]["finalizers"], left["spec"]["active"]) = (json!([IN_USE]), is_active.into());
        testbed.api.create(&left)
    };
    let [waiting, stopped, _] = [("waiting", true), ("stopped", false), ("deleted", true)].map(|it| left(it.0, it.1));
    testbed.api.delete("Job/e/deleted");
    let running = name(&left("running", true));
    let assignment = json!({"name": "main", "count": 1, "flavors": {GPU: "h100"}, "resourceUsage": {GPU: "8"}});
    let conditions = ["QuotaReserved", "Admitted"].map(|name| stated(name, "True"));
    let admission = json!({"clusterQueue": "gpus", "podSetAssignments": [assignment]});
    testbed.api.set_status(&running, json!({"conditions": conditions, "admission": admission}));
    until_equal(|| testbed.kubelet.pods_started("e"), 1);
    let mut pod = outsider("e/pod", "r1-n1", 0);
    pod["metadata"]["finalizers"] = json!(["kueue.x-k8s.io/managed"]);
    let mut unused = flavor("unused", None);
    unused["metadata"]["finalizers"] = json!([IN_USE]);
    let stuck = [
        name_of(&testbed.api.create(&pod)),
        format!("ResourceFlavor/{}", text(&testbed.api.create(&unused)["metadata"]["name"])),
    ];
    stuck.iter().for_each(|name| testbed.api.delete(name));
    testbed.api.patch("Namespace/e", json!({"metadata": {"labels": {"usher/control": "true"}}}));
    until("the refusal", || {
        testbed.api.list("Event", "default").unwrap().into_iter().find(|it| it["reason"] == "Refused")
    });
    assert!(testbed.workload("e/waiting").is_none());

    // What Kueue started keeps its quota until it ends, through a restart too.
    testbed.api.delete("MutatingWebhookConfiguration/kueue");
    shows(testbed, "e/waiting", "QuotaReserved False InsufficientQuota");
    until_equal(|| queue_status(testbed, "LocalQueue/e/gpus"), json!(["True", 1, 1, 1, "8", "8"]));
    assert!(testbed.workload("e/running").is_none() && testbed.workload("e/waiting").unwrap().attempt == 0);
    bridge.kill();
    testbed.end_pods("e/running", "Succeeded");
    bridge.start_again();
    until_equal(|| condition(&testbed.api.get(&running), "Finished")["reason"].clone(), "Succeeded");
    let shown = shows(testbed, "e/waiting", "PodsReady True Started");
    assert_eq!(
        (&shown["metadata"]["uid"], &shown["metadata"]["finalizers"]),
        (&waiting["metadata"]["uid"], &Value::Null)
    );
    testbed.wait_for_state("e/stopped", Inactive);
    assert_eq!(
        shows(testbed, "e/stopped", "Admitted False NoReservation")["metadata"]["uid"],
        stopped["metadata"]["uid"]
    );
    assert_eq!(testbed.workload("e/stopped").unwrap().attempt, 0);
    until_equal(|| testbed.api.list("Workload", "e").unwrap().len(), 3);
    until_equal(|| stuck.iter().filter(|name| testbed.api.call("GET", &path(name), &Value::Null).is_ok()).count(), 0);
    // Kueue's gates: on a later pod of a job that it started, and on a Pod that it had yet to admit.
    let (mut later, mut unadmitted) = (lone_pod("e/later", 0), lone_pod("e/unadmitted", 0));
    later["metadata"]["labels"] = json!({});
    later["spec"]["schedulingGates"] = json!([{"name": "kueue.x-k8s.io/topology"}]);
    unadmitted["spec"]["schedulingGates"] =
        json!([{"name": "kueue.x-k8s.io/admission"}, {"name": "kueue.x-k8s.io/topology"}]);
    for pod in [later, unadmitted] {
        let name = name_of(&testbed.api.create(&pod));
        until_equal(|| items(&testbed.api.get(&name)["spec"]["schedulingGates"]).len(), 0);
    }
    let listed: Value = serde_json::from_str(&testbed.run("get workloads -n e -o json")).unwrap();
    let names: Vec<_> = items(&listed["items"]).iter().map(|it| text(&it["name"])).collect();
    assert_eq!(names, ["stopped", "unadmitted", "waiting"]);
}

/// The Workload that stands for usher's of this name.
pub(super) fn shown_for(testbed: &Testbed, workload: &str) -> Option<Value> {
    let (namespace, name) = workload.split_once('/').unwrap();
    let all = testbed.api.list("Workload", namespace).unwrap();
    let mut its = all.into_iter().filter(|it| it["metadata"]["annotations"]["usher/workload"] == name);
    its.next().filter(|_| its.next().is_none())
}

/// Until it has a condition, given as `type status reason`.
#[track_caller]
pub(super) fn shows(testbed: &Testbed, workload: &str, wanted: &str) -> Value {
    let mut last = Value::Null;
    let look = || {
        last = shown_for(testbed, workload).unwrap_or_default();
        let found = condition(&last, wanted.split(' ').next().unwrap());
        ["type", "status", "reason"].map(|field| text(&found[field])).join(" ")
    };
    until_equal(look, wanted);
    last
}

fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|it| it["type"] == name).unwrap_or(&Value::Null)
}

fn stated(name: &str, status: &str) -> Value {
    json!({"type": name, "status": status, "reason": name, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"})
}

fn name(workload: &Value) -> String {
    format!("Workload/{}/{}", text(&workload["metadata"]["namespace"]), text(&workload["metadata"]["name"]))
}

/// Whether it is active; how many workloads wait, reserve and run; the GPUs that are reserved and used.
fn queue_status(testbed: &Testbed, name: &str) -> Value {
    let queue = testbed.api.get(name);
    let (status, total) = (&queue["status"], |list: &str| &queue["status"][list][0]["resources"][0]["total"]);
    json!([
        condition(&queue, "Active")["status"],
        status["pendingWorkloads"],
        status["reservingWorkloads"],
        status["admittedWorkloads"],
        total("flavorsReservation"),
        total("flavorsUsage"),
    ])
}

/// The attempt that holds quota, and the state of each check.
fn check_states(testbed: &Testbed, workload: &str) -> String {
    let shown = shown_for(testbed, workload).unwrap_or_default();
    let attempt = text(&condition(&shown, "QuotaReserved")["message"]).split("on attempt ").nth(1).unwrap_or("0");
    let states: Vec<_> = items(&shown["status"]["admissionChecks"]).iter().map(|it| text(&it["state"])).collect();
    format!("{}: {}", &attempt[..1], states.join(" "))
}

/// As a check's controller does, it changes only its own entry.
fn answer(testbed: &Testbed, workload: &str, check: &str, fields: Value) {
    until("an answer to be taken", || {
        let mut shown = shown_for(testbed, workload)?;
        let entries = shown["status"]["admissionChecks"].as_array_mut()?;
        let entry = entries.iter_mut().find(|entry| entry["name"] == check)?;
        entry.as_object_mut()?.extend(fields.as_object()?.clone());
        testbed.api.call("PUT", &format!("{}/status", path(&name(&shown))), &shown).ok()
    });
}
