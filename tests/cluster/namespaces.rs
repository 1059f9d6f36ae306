//! Where the bridge may act.

use serde_json::{Value, json};

use super::objects::*;
use super::process::until_equal;
use super::testbed::Testbed;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn a_namespace_is_left_alone_while_kueue_manages_it_or_nobody_has_handed_it_over() {
    let testbed = Testbed::new(TWO_RACKS, 100).without_webhook();
    let suspended = |name| {
        let mut job = job(name, 1, 1);
        job["spec"]["suspend"] = true.into();
        testbed.api.create(&job)
    };
    testbed.hand_over("shared");
    testbed.api.create(&kueue_webhook("shared"));
    let before = testbed.usher.head(None).unwrap().seq;
    for (arguments, account, words) in [
        ("control", "usher-control", "refusing to control namespace shared: Kueue's MutatingWebhookConfiguration"),
        ("control -n other", "usher-record", "may not read"),
    ] {
        let mut bridge = testbed.start_bridge(arguments, account);
        assert_eq!(bridge.exit().code(), Some(1));
        assert!(bridge.output().contains(words));
    }
    assert_eq!(testbed.usher.head(None).unwrap().seq, before);

    testbed.api.create(&workload("shared/of-kueue", 1, 1));
    testbed.api.delete("MutatingWebhookConfiguration/kueue");
    testbed.plane.add_namespace("unlabelled");
    testbed.let_bridge_write("unlabelled");
    testbed.add_labelled("ours");
    let untouched = [suspended("shared/job"), suspended("unlabelled/job")];
    suspended("ours/job");
    let mut bridge = testbed.bridge("control");
    bridge.wait_for("refusing to control namespace shared: Kueue has the unfinished Workload shared/of-kueue");

    // It tries again until it may write.
    until_equal(|| testbed.plane.kubectl("describe -n ours job/job").contains("CannotChange"), true);
    assert!(testbed.is_suspended("ours/job"));
    testbed.let_bridge_write("ours");
    testbed.wait_until_running("ours/job");
    for (name, created) in ["shared/job", "unlabelled/job"].into_iter().zip(untouched) {
        let now = testbed.api.get(&format!("Job/{name}"));
        assert_eq!((&now["spec"], &now["metadata"]["annotations"]), (&created["spec"], &Value::Null));
        assert!(testbed.workload(name).is_none());
    }

    testbed.api.delete("Workload/shared/of-kueue");
    until_equal(|| testbed.is_suspended("shared/job"), false);

    let mut recorder = testbed.start_bridge("record", "usher-record");
    assert_eq!(recorder.exit().code(), Some(1));
    assert!(recorder.output().contains("the server is scheduling workloads of its own"));
}

/// It has no rules, so the API server never calls it.
fn kueue_webhook(namespace: &str) -> Value {
    let webhook = json!({
        "name": "mjob.kb.io", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": "kueue-system", "name": "kueue-webhook-service"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
    });
    object("MutatingWebhookConfiguration/kueue", json!({"webhooks": [webhook]}))
}
