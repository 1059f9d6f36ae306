//! What Volcano's objects say of preemption reaches usher.

use serde_json::{Value, json};
use usher_engine::model::{Key, Kind};

use super::harness::*;
use crate::cluster::Resource;

/// Whether an urgent gang takes the only node from `pod`.
fn is_preempted(pod: Value, policy: &str) -> bool {
    let mut harness = Harness::new(1, 0);
    harness.fake_cluster().patch(Resource::PriorityClass, &Key::global("urgent"), &json!({"preemptionPolicy": policy}));
    harness.create(Resource::PodGroup, pod_group("v", 1));
    harness.add([pod]);
    harness.create(Resource::PodGroup, urgent_pod_group("u", 1));
    harness.add([volcano_member("u-0")]);
    harness.is_deleted("v-0")
}

#[test]
fn a_pod_that_is_not_preemptable_stays_and_a_class_that_never_preempts_waits() {
    assert!(is_preempted(volcano_member("v-0"), "PreemptLowerPriority"));
    assert!(!is_preempted(volcano_member("v-0"), "Never"));
    for section in ["labels", "annotations"] {
        let mut pod = volcano_member("v-0");
        pod["metadata"][section]["volcano.sh/preemptable"] = "false".into();
        assert!(!is_preempted(pod, "PreemptLowerPriority"));
    }
}

#[test]
fn a_queue_keeps_its_priority_and_that_it_is_not_reclaimable() {
    let mut harness = Harness::new(1, 0);
    harness.create(Resource::Queue, json!({"metadata": {"name": "v"}, "spec": {"priority": 7, "reclaimable": false}}));
    let spec = &harness.usher.object(Kind::VolcanoQueue, &Key::global("v"), None).unwrap()["spec"];
    assert_eq!((&spec["priority"], &spec["reclaimable"]), (&json!(7), &json!(false)));
}
