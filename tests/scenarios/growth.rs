//! Pods that are added to a running workload, or that replace its own.

use crate::harness::*;

fn sized(count: u32) -> Doc {
    gang("w", "q", [pods("main", count, 1)])
}

/// `w` runs 2 pods, and holds room for 2 more until the check answers.
fn growing_under_a_check() -> Scenario {
    let mut cluster = Scenario::with([check("budget"), queue("q", 4).checked_by("budget"), sized(2)]);
    cluster.answer("w", "budget", CheckState::Ready);
    cluster.apply(sized(4));
    assert_eq!((cluster.phase("w"), cluster.size("w"), cluster.used("q")), (Phase::Admitted, 2, 4));
    cluster
}

#[test]
fn added_pods_start_once_the_checks_are_ready_again() {
    let mut cluster = growing_under_a_check();
    cluster.answer("w", "budget", CheckState::Ready);
    assert_eq!(cluster.size("w"), 4);
}

#[test]
fn a_check_that_rejects_added_pods_leaves_the_others_running() {
    let mut cluster = growing_under_a_check();
    cluster.answer("w", "budget", CheckState::Rejected);
    assert_eq!((cluster.phase("w"), cluster.used("q"), cluster.live("w").is_queued()), (Phase::Admitted, 2, false));
}

#[test]
fn a_check_may_have_added_pods_try_again_later() {
    let mut cluster = growing_under_a_check();
    let retry_after = Some(Span::seconds(60));
    cluster.signal("w", Signal::Check { check: "budget".into(), state: CheckState::Retry, retry_after });
    assert_eq!(cluster.used("q"), 2);
    cluster.pass(60);
    assert_eq!((cluster.used("q"), cluster.size("w"), cluster.evictions()), (4, 2, vec![]));
}

#[test]
fn added_pods_wait_for_a_held_local_queue() {
    let mut cluster = Scenario::with([queue("q", 4), sized(2)]);
    cluster.apply_all([local_queue("q", "q").stop("Hold"), sized(4)]);
    cluster.assert_not_queued("w", NotQueued::LocalQueueStopped("q".into()));
    cluster.apply(local_queue("q", "q"));
    assert_eq!(cluster.size("w"), 4);
}

#[test]
fn added_pods_join_the_others_wherever_their_local_queue_points() {
    let mut cluster = Scenario::with([queue("q", 4), sized(2)]);
    cluster.apply_all([local_queue("q", "absent"), sized(4)]);
    assert_eq!(cluster.size("w"), 4);
}

#[test]
fn added_pods_are_held_to_the_limit_ranges_and_the_namespace_selector() {
    let limits = json!([{"type": "Container", "max": {GPU: 0}}]);
    let mut cluster = Scenario::with([queue("q", 4), sized(2)]);
    cluster.apply_all([object("v1", "LimitRange", "bounds").set("spec.limits", limits), sized(4)]);
    cluster.assert_waiting("w", WaitReason::InvalidRequests);

    cluster.apply(queue("q", 4).set("spec.namespaceSelector.matchLabels.team", "red"));
    cluster.delete(Kind::LimitRange, "bounds");
    cluster.assert_waiting("w", WaitReason::NamespaceNotSelected);
    assert_eq!(cluster.size("w"), 2);
}

#[test]
fn a_pod_set_of_no_pods_takes_its_flavor_when_it_grows() {
    let ray = |workers| gang("w", "q", [pods("head", 1, 0), pods("workers", workers, 1)]);
    let mut cluster = Scenario::with([flavor("fast"), queue("q", 0).flavors(&[("default", 0), ("fast", 4)]), ray(0)]);
    cluster.apply(ray(4));
    assert_eq!((cluster.size("w"), cluster.used("q")), (5, 4));
}

#[test]
fn a_pod_set_of_no_pods_needs_no_flavor_that_suits_it() {
    let picky = pods("workers", 0, 1).set("template.spec.nodeSelector.pool", "none");
    let labelled = flavor("default").set("spec.nodeLabels.pool", "gpu");
    Scenario::with([labelled, queue("q", 4), gang("w", "q", [pods("head", 1, 1), picky])]).assert_running("w");
}

#[test]
fn renamed_pods_keep_their_quota_until_they_have_stopped() {
    let mut cluster = Scenario::with([queue("q", 4), sized(4), workload("next", "q", 4).priority(-1)]);
    cluster.apply(gang("w", "q", [pods("new", 4, 1)]));
    cluster.assert_evicting("w", EvictionReason::Replaced);
    assert_eq!(cluster.used("q"), 4);
    cluster.confirm_stopped("w");
    assert_eq!(cluster.counts("w"), [("new", 4)]);
}

#[test]
fn renaming_one_pod_set_stops_only_its_pods() {
    let two = |second| gang("w", "q", [pods("head", 1, 1), pods(second, 3, 1)]);
    let mut cluster = Scenario::with([queue("q", 4), two("old"), workload("next", "q", 3).priority(-1)]);
    cluster.apply(two("new"));
    assert_eq!((cluster.running(), cluster.size("w"), cluster.used("q")), (vec!["w"], 1, 4));
    cluster.confirm_shrunk("w");
    assert_eq!(cluster.counts("w"), [("head", 1), ("new", 3)]);
}
