//! A log that began under rules 1 and moves to the newest.

use crate::harness::*;

#[test]
fn a_switch_works_out_again_what_waiting_workloads_ask_for() {
    let limits = json!([{"type": "Container", "defaultRequest": {"cpu": 1}}]);
    let range = object("v1", "LimitRange", "bounds").set("spec.limits", limits);
    let limited =
        |name| workload(name, "q", 4).set("spec.podSets.0.template.spec.containers.0.resources.limits.cpu", 6);
    let mut cluster =
        Scenario::under_rules(1, [queue("q", 4).covering("cpu", 4), range, limited("old"), limited("new")]);
    cluster.assert_running("old");

    cluster.upgrade();
    cluster.finish("old");
    cluster.assert_waiting("new", WaitReason::ExceedsMaximumQuota);
}
