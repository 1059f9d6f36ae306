//! kube-scheduler binds every pod that usher has kept apart, and refuses none.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::objects::*;
use super::process::until_equal;
use super::testbed::Testbed;

fn avoiding(app: &str) -> Value {
    let term = json!({"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}});
    json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}})
}

fn on_host_network(mut job: Value) -> Value {
    let spec = &mut job["spec"]["template"]["spec"];
    (spec["hostNetwork"], spec["containers"][0]["ports"]) = (true.into(), json!([{"containerPort": 29500}]));
    job
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn ports_and_anti_affinity_are_honoured_against_every_pod() {
    let nodes = [("r1-n1", 4), ("r1-n2", 5), ("r1-n3", 6), ("r1-n4", 7)];
    let testbed = Testbed::new(&nodes, 100).with_webhook();
    testbed.hand_over("a");
    let mut listener = outsider("a/listener", "r1-n1", 0);
    listener["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 29500}]);
    let mut guard = outsider("a/guard", "r1-n2", 0);
    guard["spec"]["affinity"] = avoiding("train");
    let mut store = outsider("a/store", "r1-n1", 0);
    store["metadata"]["labels"] = json!({"app": "store"});
    [listener, guard, store].iter().for_each(|pod| drop(testbed.api.create(pod)));
    let bridge = testbed.bridge("control");
    let nodes_of = |name: &str| {
        testbed.wait_until_running(name);
        assert_eq!(testbed.bindings(name), testbed.ranks(name));
        Vec::from_iter(BTreeSet::from_iter(testbed.bindings(name).into_values()))
    };

    // Each would fit the smallest node.
    testbed.api.create(&on_host_network(job("a/ring", 3, 1)));
    assert_eq!(nodes_of("a/ring"), ["r1-n2", "r1-n3", "r1-n4"]);
    let mut train = job("a/train", 2, 1);
    train["spec"]["template"]["metadata"]["labels"] = json!({"app": "train"});
    train["spec"]["template"]["spec"]["affinity"] = avoiding("store");
    testbed.api.create(&train);
    assert_eq!(nodes_of("a/train"), ["r1-n3"]);

    // A pod that goes while the bridge is down gives its port back.
    testbed.api.create(&on_host_network(job("a/late", 1, 1)));
    testbed.wait_for_standing("Job/a/late", "Pending NoPlacement");
    assert!(testbed.run("why a/late").contains("host port 29500"));
    drop(bridge);
    testbed.api.delete("Pod/a/listener");
    let _bridge = testbed.bridge("control");
    assert_eq!(nodes_of("a/late"), ["r1-n1"]);

    testbed.api.create(&urgent(on_host_network(job("a/urgent", 3, 1))));
    assert_eq!(nodes_of("a/urgent").len(), 3);
    until_equal(|| testbed.is_suspended("a/ring"), true);
    assert!(!testbed.is_suspended("a/train"));

    let events = testbed.api.list("Event", "a").unwrap();
    assert_eq!(events.iter().find(|event| event["reason"] == "FailedScheduling"), None);
    testbed.assert_log_verifies();
}
