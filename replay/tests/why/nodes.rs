//! What the nodes lack, and who else is on them.

use serde_json::{Value, json};

use crate::scenario::*;

const CONTAINERS: &str = "/spec/podSets/0/template/spec/containers";

fn cluster(nodes: u32) -> Scenario {
    let mut main = queue("a", &[("h100", 64)]).with("/spec/resourceGroups/0/coveredResources", json!([GPU, "memory"]));
    let quotas = main["spec"]["resourceGroups"][0]["flavors"][0]["resources"].as_array_mut().unwrap();
    quotas.push(json!({"name": "memory", "nominalQuota": "1Ti"}));
    Scenario::new().racks(&[nodes]).queue(main)
}

fn edit_node(scenario: Scenario, name: &str, pointer: &str, value: Value) -> Scenario {
    let node = scenario.manifest("Node", name).with(pointer, value);
    scenario.then(node)
}

fn with_memory(job: Value, memory: &str) -> Value {
    job.with(&format!("{CONTAINERS}/0/resources/requests/memory"), memory)
}

fn outside_pod(node: &str, gpus: u32) -> Value {
    let containers = job("a/web", 1, gpus).pointer_mut(CONTAINERS).unwrap().take();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a", "name": "web"},
        "spec": {"nodeName": node, "containers": containers}, "status": {"phase": "Running"}})
}

#[test]
fn room_that_outside_pods_take_is_not_called_empty() {
    let scenario = cluster(2).then(outside_pod("r1-n1", 3));
    for big in [job("a/big", 2, 8), job("a/big", 2, 8).within("rack"), job("a/big", 14, 1)] {
        let why = scenario.clone().then(big).why("a/big");
        assert_eq!(blockers(&why), ["OutsidePods"]);
        assert_says(&why.summary, "is waiting");
        assert_says(&why.summary, "pods from outside the queues take room on r1-n1");
        assert!(!why.summary.contains("empty"), "{}", why.summary);
    }
    assert_says(&scenario.then(job("a/big", 3, 8)).why("a/big").summary, "room for 1, and for only 2 when empty");
}

#[test]
fn the_resource_that_nodes_lack_is_named() {
    let scenario = edit_node(cluster(2), "r1-n1", "/status/allocatable/memory", json!("8Gi"));
    let summary = |scenario: &Scenario, job| scenario.clone().then(job).why("a/big").summary;
    assert_says(
        &summary(&scenario, with_memory(job("a/big", 1, 1), "16Gi")),
        "each needs 16Gi of memory, and no node has more than 8Gi",
    );
    assert_says(&summary(&scenario, job("a/big", 1, 9)), "each needs 9 of nvidia.com/gpu, and no node has more than 8");
    assert_says(&summary(&scenario, with_memory(job("a/big", 3, 1), "4Gi")), "each pod needs 4Gi of memory");

    let apart = edit_node(scenario, "r1-n1", "/status/allocatable", json!({"memory": "8Gi", "pods": 9}));
    assert_says(
        &summary(&apart, with_memory(job("a/big", 1, 1), "1Gi")),
        "no one node has all of 1Gi of memory and 1 of nvidia.com/gpu",
    );
}

#[test]
fn a_volcano_gang_hears_of_nodes_that_are_out_of_use() {
    let ways = [
        ("/spec", json!({"unschedulable": true}), "is waiting: it needs 3 pods", "(1 node cordoned)"),
        ("/status/conditions/0/status", json!("False"), "is waiting: it needs 3 pods", "(1 node not ready)"),
        ("/spec", json!({"taints": [{"key": "repair", "effect": "NoSchedule"}]}), "the nodes", "(1 node tainted"),
    ];
    for (pointer, value, lead, cause) in ways {
        let queue =
            json!({"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", "metadata": {"name": "default"}});
        let why = edit_node(cluster(2).now(queue), "r1-n2", pointer, value)
            .then(volcano_job("gang", "default", 3, 3))
            .why("v/gang");
        assert_says(&why.summary, lead);
        assert_says(&why.summary, cause);
        assert!(!why.summary.contains("Volcano") && !why.summary.contains("Queue"), "{}", why.summary);
    }
}

#[test]
fn a_node_whose_taint_is_tolerated_is_not_lost() {
    let toleration = json!([{"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 3600}]);
    let scenario = cluster(1).then(job("a/train", 1, 8).with("/spec/podSets/0/template/spec/tolerations", toleration));
    let scenario = edit_node(scenario, "r1-n1", "/spec", json!({"taints": [{"key": "repair", "effect": "NoExecute"}]}));
    let notes = scenario.why("a/train").current.notes;
    assert_eq!(notes.iter().map(|note| note.reason.as_str()).collect::<Vec<_>>(), ["Running", "ExpiringTaint"]);
    assert_says(&notes[1].message, "on r1-n1 until 1970-01-01T01:02:00Z");
}

#[test]
fn a_cordon_that_makes_no_difference_leaves_it_hopeless() {
    let scenario = edit_node(cluster(2), "r1-n2", "/spec", json!({"unschedulable": true}));
    assert_says(&scenario.clone().then(job("a/big", 2, 8)).why("a/big").summary, "is waiting");
    assert_says(&scenario.then(job("a/big", 3, 8)).why("a/big").summary, "can never fit");
}

#[test]
fn a_port_that_is_taken_is_named_with_its_holder_unless_the_reader_may_not_see_that() {
    let on_port = |job: Value| job.with(&format!("{CONTAINERS}/0/ports"), json!([{"hostPort": 29500}]));
    let scenario = cluster(2).then(on_port(job("a/first", 1, 1))).then(on_port(job("a/second", 2, 1)));
    let why = scenario.why("a/second");
    assert_eq!(blockers(&why), ["NoPlacement", "NoVictims"]);
    assert_says(&why.summary, "host port 29500 allows only one of its pods on a node");
    assert_says(&why.summary, "host port 29500 keeps it off 1 node, because of a/first");

    let outsider = outside_pod("r1-n1", 0)
        .with("/metadata/namespace", "b")
        .with("/spec/containers/0/ports", json!([{"hostPort": 29500}]));
    let scenario = cluster(1).then(outsider).then(on_port(job("a/job", 1, 1)));
    assert_eq!(blockers(&scenario.why("a/job")), ["OutsidePods"]);
    assert_says(&scenario.why("a/job").summary, "because of Pod b/web");
    assert_says(
        &scenario.play().why("a/job", &usher_replay::Scope::of(["a"])).summary,
        "because of Pod (another namespace)",
    );
}

#[test]
fn anti_affinity_and_exclusive_topology_are_named() {
    let template = "/spec/podSets/0/template";
    let term = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}]);
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": term}});
    let why = cluster(2).then(job("a/job", 3, 1).with(&format!("{template}/spec/affinity"), affinity)).why("a/job");
    assert_eq!(blockers(&why), ["ExceedsNodes"]);
    assert_says(&why.summary, "pod anti-affinity by node allows only one of its pods on a node");

    let exclusive = json!({"annotations": {"usher/exclusive-topology": "rack", "usher/exclusive-job-size": "2"}});
    let why = cluster(2).then(job("a/job", 4, 1).with(&format!("{template}/metadata"), exclusive)).why("a/job");
    assert_eq!(blockers(&why), ["ExceedsNodes"]);
    assert_says(&why.summary, "for only 2, even when empty; each of its Jobs needs a rack of its own");
}
