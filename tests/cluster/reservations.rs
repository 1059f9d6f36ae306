//! Under a SchedulingPolicy, the bridge starts nothing in room that is held for a gang.

use serde_json::{Value, json};

use super::objects::*;
use super::testbed::Testbed;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn only_a_job_that_ends_in_time_starts_on_nodes_that_are_held() {
    let testbed = Testbed::new(&[("r1-n1", 4), ("r1-n2", 4)], 100).with_webhook();
    testbed.hand_over("a");
    testbed.run(concat!("apply -f ", env!("CARGO_MANIFEST_DIR"), "/examples/policy.yaml"));
    let _bridge = testbed.bridge("control");
    let create = |mut job: Value, limit: &str| {
        job["metadata"]["annotations"] = json!({"usher/time-limit": limit});
        testbed.api.create(&job);
    };
    create(job("a/old", 1, 4), "2h");
    testbed.wait_until_running("a/old");
    create(job("a/big", 2, 4), "9h");
    testbed.wait_for_standing("Job/a/big", "Pending NoPlacement");
    create(job("a/long", 1, 1), "3h");
    testbed.wait_for_standing("Job/a/long", "Pending Reserved");
    create(job("a/short", 1, 1), "1h");
    testbed.wait_until_running("a/short");

    ["a/short", "a/old"].iter().for_each(|name| testbed.end_pods(name, "Succeeded"));
    testbed.wait_until_running("a/big");
    assert!(testbed.is_suspended("a/long"));
    testbed.assert_log_verifies();
}
