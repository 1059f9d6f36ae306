//! Quotas, cohorts, queueing strategies and flavors.

use crate::harness::*;
use WaitReason::*;

#[test]
fn a_workload_waits_until_its_quota_is_raised() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 6)]);
    cluster.assert_waiting("w", ExceedsMaximumQuota);
    assert_eq!(cluster.why("w").never_fits, Some(NeverFits { reason: ExceedsMaximumQuota }));

    cluster.apply(queue("q", 6));
    cluster.assert_running("w");
}

#[test]
fn pod_sets_are_admitted_together_or_not_at_all() {
    let mut cluster = Scenario::with([queue("q", 4), workload("first", "q", 1)]);
    cluster.apply(gang("pair", "q", [pods("a", 2, 1), pods("b", 2, 1)]));
    cluster.assert_waiting("pair", InsufficientQuota);
    assert_eq!(cluster.used("q"), 1);

    cluster.finish("first");
    assert_eq!(cluster.counts("pair"), [("a", 2), ("b", 2)]);
}

#[test]
fn a_gang_that_is_not_yet_ready_is_charged_once() {
    let mut cluster = Scenario::with([queue("q", 4), gang("three", "q", [pods("main", 3, 1)])]);
    assert_eq!((cluster.reservation("three").readiness, cluster.used("q")), (Readiness::Starting, 3));
    cluster.apply(workload("one", "q", 1));
    cluster.assert_running("one");
}

#[test]
fn a_quota_cut_evicts_nothing_and_admits_nothing() {
    let mut cluster = Scenario::with([queue("q", 4), workload("old", "q", 4)]);
    cluster.apply_all([queue("q", 2), workload("new", "q", 1)]);
    cluster.assert_running("old");
    cluster.assert_waiting("new", InsufficientQuota);
}

#[test]
fn a_queue_borrows_up_to_its_limit() {
    let mut cluster = Scenario::with([queue("a", 2).within("all").borrowing_limit(3), queue("b", 8).within("all")]);
    cluster.apply_all([workload("five", "a", 5), workload("one", "a", 1)]);
    cluster.assert_running("five");
    cluster.assert_waiting("one", InsufficientQuota);
}

#[test]
fn a_lender_keeps_what_is_past_its_lending_limit() {
    let mut cluster = Scenario::with([queue("a", 2).within("all"), queue("b", 8).within("all").lending_limit(3)]);
    cluster.apply_all([workload("six", "a", 6), workload("five", "a", 5), workload("kept", "b", 5)]);
    cluster.assert_waiting("six", ExceedsMaximumQuota);
    assert_eq!(cluster.running(), ["five", "kept"]);
}

#[test]
fn a_cohort_bounds_what_its_queues_borrow_from_above() {
    let cohorts = [cohort("top", 10), cohort("lab", 2).within("top").borrowing_limit(3)];
    let mut cluster = Scenario::with(cohorts.into_iter().chain([queue("a", 1).within("lab")]));
    cluster.apply_all([workload("seven", "a", 7), workload("six", "a", 6)]);
    cluster.assert_waiting("seven", ExceedsMaximumQuota);
    cluster.assert_running("six");
}

#[test]
fn of_two_queues_that_race_for_the_only_slack_the_same_one_wins() {
    let queues = || [cohort("all", 2), queue("a", 0).within("all"), queue("b", 0).within("all")];
    let mut cluster = Scenario::with(queues());
    cluster.apply_all([workload("y", "b", 2), workload("x", "a", 2)]);
    assert_eq!(cluster.running(), ["y"]);
    assert_eq!(cluster.rule_between("y", "x"), Some(OrderRule::SubmittedEarlier));
    cluster.assert_waiting("x", InsufficientQuota);

    let mut cluster = Scenario::with(queues());
    cluster.apply_all([workload("y", "b", 2).set("metadata.uid", "2"), workload("x", "a", 2).set("metadata.uid", "1")]);
    assert_eq!(cluster.running(), ["x"]);
    assert_eq!(cluster.rule_between("x", "y"), Some(OrderRule::SmallerUid));
}

#[test]
fn a_head_within_its_quota_goes_before_a_more_urgent_borrower() {
    let mut cluster = Scenario::with([queue("a", 0).within("all"), queue("b", 4).within("all")]);
    cluster.apply_all([workload("borrower", "a", 4).priority(9), workload("owner", "b", 4)]);
    assert_eq!(cluster.running(), ["owner"]);
    assert_eq!(cluster.rule_between("owner", "borrower"), Some(OrderRule::BorrowsLess));
}

#[test]
fn borrowers_go_by_priority_and_then_by_age() {
    let mut cluster = Scenario::with(["a", "b", "c"].map(|name| queue(name, 0).within("all")));
    for doc in [workload("old", "a", 1), workload("new", "b", 1), workload("urgent", "c", 1).priority(1)] {
        cluster.apply(doc);
        cluster.pass(1);
    }
    cluster.apply(cohort("all", 2));
    assert_eq!(cluster.admissions(), ["urgent", "old"]);
    assert_eq!(cluster.rule_between("urgent", "old"), Some(OrderRule::HigherPriority));
    assert_eq!(cluster.rule_between("old", "new"), Some(OrderRule::QueuedEarlier));
}

#[test]
fn only_a_strict_queue_holds_small_workloads_behind_a_large_one() {
    let mut cluster = Scenario::with([queue("q", 4).strict(), workload("first", "q", 2)]);
    cluster.apply_all([workload("large", "q", 4), workload("small", "q", 1)]);
    cluster.assert_waiting("large", InsufficientQuota);
    assert_eq!((cluster.phase("small"), cluster.why("small").head), (Phase::Pending, Some(key("large"))));

    cluster.apply(queue("q", 4));
    assert_eq!(cluster.running(), ["first", "small"]);
}

#[test]
fn equivalent_workloads_are_parked_by_one_effect() {
    let mut cluster = Scenario::with([queue("q", 1), workload("first", "q", 1)]);
    cluster.apply_all((0..20).map(|index| workload(&format!("w{index}"), "q", 1)));
    cluster.assert_waiting("w19", InsufficientQuota);
    assert_eq!(cluster.effects().filter(|effect| matches!(effect, Effect::Wait { .. })).count(), 1);
}

#[test]
fn fungibility_chooses_between_borrowing_and_the_next_flavor() {
    for (policy, chosen) in [("MayStopSearch", "default"), ("TryNextFlavor", "spot")] {
        let own = queue("q", 0).within("all").flavors(&[("default", 1), ("spot", 4)]);
        let own = own.set("spec.flavorFungibility.whenCanBorrow", policy);
        let cluster = Scenario::with([flavor("spot"), cohort("all", 4), own, workload("w", "q", 3)]);
        assert_eq!(cluster.flavor_of("w"), chosen);
    }
}

#[test]
fn fungibility_chooses_between_preempting_and_the_next_flavor() {
    for (policy, chosen, victims) in [("TryNextFlavor", "spot", 0), ("MayStopSearch", "default", 1)] {
        let own = queue("q", 0).flavors(&[("default", 4), ("spot", 4)]).preempts("LowerPriority");
        let own = own.set("spec.flavorFungibility.whenCanPreempt", policy);
        let mut cluster = Scenario::with([flavor("spot"), own, workload("low", "q", 4).grace(0)]);
        cluster.apply(workload("high", "q", 4).priority(1));
        assert_eq!((cluster.flavor_of("high"), cluster.evictions().len()), (chosen, victims));
    }
}

#[test]
fn a_tainted_flavor_takes_only_pods_that_tolerate_it() {
    let spot = flavor("default").set("spec.nodeTaints", json!([{"key": "spot", "effect": "NoSchedule"}]));
    let tolerant = pods("main", 1, 1).set("template.spec.tolerations", json!([{"key": "spot", "operator": "Exists"}]));
    let cluster = Scenario::with([spot, queue("q", 4), workload("plain", "q", 1), gang("tolerant", "q", [tolerant])]);
    cluster.assert_waiting("plain", NoMatchingFlavor);
    cluster.assert_running("tolerant");
}

#[test]
fn a_resource_without_quota_waits_until_it_is_transformed() {
    let sliced = pods("main", 4, 0).requesting(json!({"vendor.io/pair": 1}));
    let mut cluster = Scenario::with([queue("q", 8), gang("w", "q", [sliced])]);
    cluster.assert_waiting("w", ResourceNotCovered);

    let rule = json!({"input": "vendor.io/pair", "strategy": "Replace", "outputs": {GPU: 2}});
    cluster.apply(configuration().set("resources.transformations", [rule]));
    assert_eq!(cluster.used("q"), 8);
}

#[test]
fn a_limit_range_fills_in_requests_and_bounds_them() {
    let limits = json!([{"type": "Container", "defaultRequest": {GPU: 2}, "max": {GPU: 3}}]);
    let mut cluster = Scenario::with([queue("q", 8), object("v1", "LimitRange", "bounds").set("spec.limits", limits)]);
    cluster.apply_all([gang("bare", "q", [pods("main", 1, 0).requesting(json!({}))]), workload("large", "q", 4)]);
    assert_eq!(cluster.used("q"), 2);
    cluster.assert_waiting("large", InvalidRequests);

    cluster.delete(Kind::LimitRange, "bounds");
    assert_eq!(cluster.used("q"), 6);
}

#[test]
fn a_workload_of_another_namespace_follows_its_queue_until_it_is_selected() {
    let guarded = || queue("q", 4).set("spec.namespaceSelector.matchLabels.team", "red");
    let two_flavors = guarded().flavors(&[("spot", 4), ("default", 4)]);
    let mut cluster = Scenario::with([flavor("spot"), two_flavors, workload("w", "q", 1)]);
    cluster.apply(guarded());
    cluster.assert_waiting("w", NamespaceNotSelected);

    cluster.apply(object("v1", "Namespace", "default").label("team", "red"));
    assert_eq!(cluster.flavor_of("w"), "default");
}

#[test]
fn whatever_a_workload_names_may_arrive_after_it() {
    let class = json!({"group": "kueue.x-k8s.io", "kind": "WorkloadPriorityClass", "name": "high"});
    let mut cluster = Scenario::with([workload("w", "q", 1).set("spec.priorityClassRef", class)]);
    cluster.assert_not_queued("w", NotQueued::MissingQueue(QueueRef::Local("q".into())));
    cluster.apply(local_queue("q", "q"));
    cluster.assert_not_queued("w", NotQueued::MissingClusterQueue("q".into()));
    cluster.apply(queue("q", 0).flavors(&[("spot", 1)]));
    cluster.assert_not_queued("w", NotQueued::MissingPriorityClass(PriorityRef::WorkloadPriorityClass("high".into())));
    cluster.apply(priority_class("high", 5));
    assert_eq!(cluster.why("w").inactive, Some(Inactivity::MissingFlavor("spot".into())));
    cluster.apply(flavor("spot"));
    cluster.assert_running("w");
}

#[test]
fn the_flavors_of_one_pod_set_agree_on_their_labels() {
    let in_zone = |name: &str| flavor(name).set("spec.nodeLabels.zone", &name[4..]);
    let group = |resource: &str, flavors: &[&str]| {
        let quota = |name| json!({"name": name, "resources": [{"name": resource, "nominalQuota": 4}]});
        json!({"coveredResources": [resource], "flavors": flavors.iter().map(quota).collect::<Vec<_>>()})
    };
    let offering =
        |cpus: &[&str]| queue("q", 0).set("spec.resourceGroups", [group("cpu", cpus), group(GPU, &["gpu-west"])]);
    let both = gang("w", "q", [pods("main", 1, 1).requesting(json!({"cpu": 1, GPU: 1}))]);
    let mut cluster = Scenario::with(
        ["cpu-east", "cpu-west", "gpu-west"].map(in_zone).into_iter().chain([offering(&["cpu-east"]), both]),
    );
    cluster.assert_waiting("w", WaitReason::NoMatchingFlavor);

    cluster.apply(offering(&["cpu-east", "cpu-west"]));
    assert_eq!(cluster.flavor_of("w"), "cpu-west");
}
