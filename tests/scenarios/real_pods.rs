//! Under a runner that reports on the real pods.

use crate::harness::*;

const TRACKING: Settings = Settings { observe: false, wait_for_stop: true, max_grace: None, track_pods: true };

fn tracked(docs: impl IntoIterator<Item = Doc>) -> Scenario {
    let mut cluster = Scenario::on_racks([]);
    cluster.switch_to(TRACKING);
    cluster.apply_all(docs);
    cluster
}

fn job_of(name: &str, pods: u32, gpus: u32) -> Doc {
    job(name, "q", pods).set("spec.template", template(gpus))
}

/// The Job `w`, which is ready, with two pods on n1 and two on n2.
fn two_full_nodes() -> Scenario {
    let mut cluster = tracked([node("n1", "r1", 2), node("n2", "r1", 2), queue("q", 8), job_of("w", 4, 1)]);
    cluster.signal("w", Signal::Ready(true));
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n1", "n1", "n2", "n2"]);
    cluster
}

fn nodes_of_ranks(cluster: &Scenario, name: &str) -> Vec<String> {
    cluster.ranks(name, "main").ranks.into_iter().map(|rank| rank.node.to_string()).collect()
}

fn report(cluster: &mut Scenario, name: &str, mut report: serde_json::Value) {
    report["name"] = "main".into();
    cluster.signal(name, usher_manifests::read_pod_reports(&json!([report])).unwrap());
}

fn block(cluster: &mut Scenario, rank: u32, node: &str) {
    report(cluster, "w", json!({"blocked": [{"rank": rank, "node": node}]}));
}

#[test]
fn a_blocked_rank_moves_alone_and_never_back() {
    let mut cluster = two_full_nodes();
    cluster.apply_all([node("n1", "r1", 4), node("n3", "r1", 1)]);
    block(&mut cluster, 1, "n1");
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n1", "n3", "n2", "n2"]);

    let before = cluster.state().position();
    block(&mut cluster, 1, "n1");
    assert_eq!(cluster.state().position(), before, "a report that comes twice was logged twice");

    block(&mut cluster, 1, "n3");
    cluster.assert_evicting("w", EvictionReason::NodeFailures { nodes: vec!["n1".into(), "n3".into()] });
}

#[test]
fn a_node_is_avoided_only_until_the_pods_are_ready_again() {
    let mut cluster = two_full_nodes();
    cluster.apply(node("n3", "r1", 1));
    cluster.signal("w", Signal::Ready(false));
    block(&mut cluster, 0, "n1");
    cluster.signal("w", Signal::Ready(true));
    block(&mut cluster, 0, "n3");
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n1", "n1", "n2", "n2"]);
}

#[test]
fn a_rank_whose_pod_is_ready_before_the_next_cycle_stays() {
    let mut cluster = two_full_nodes();
    cluster.apply(node("n3", "r1", 1));
    cluster.signal("w", Signal::Ready(false));
    let blocked = json!([{"name": "main", "blocked": [{"rank": 0, "node": "n1"}]}]);
    let signals = [usher_manifests::read_pod_reports(&blocked).unwrap(), Signal::Ready(true)];
    cluster.request(signals.map(|signal| Change::signal(key("w"), signal)).into()).unwrap();
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n1", "n1", "n2", "n2"]);
}

#[test]
fn a_workload_that_is_blocked_each_time_backs_off() {
    let mut cluster = tracked([node("n1", "r1", 1), queue("q", 1), job_of("w", 1, 1)]);
    for _ in 0..2 {
        cluster.assert_running("w");
        block(&mut cluster, 0, "n1");
        cluster.confirm_stopped("w");
    }
    assert_eq!(cluster.phase("w"), Phase::Pending);
    cluster.pass(2);
    cluster.assert_running("w");
}

#[test]
fn an_outage_moves_nothing_but_a_toleration_that_is_stated_still_ends() {
    let down = |name| {
        let taints = json!([{"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"}]);
        node(name, "r1", 2).ready(false).set("spec.taints", taints)
    };
    let mut cluster = two_full_nodes();
    let toleration = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20}]);
    cluster.apply_all([node("n3", "r1", 2), job_of("brief", 1, 2).set("spec.template.spec.tolerations", toleration)]);
    cluster.apply_all([down("n1"), down("n3"), node("n4", "r1", 4)]);
    cluster.pass(19);
    assert_eq!(nodes_of_ranks(&cluster, "brief"), ["n3"]);
    cluster.pass(600);
    assert_eq!(nodes_of_ranks(&cluster, "brief"), ["n4"]);
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n1", "n1", "n2", "n2"]);

    cluster.delete(Kind::Node, "n1");
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n4", "n4", "n2", "n2"]);
}

#[test]
fn larger_pods_are_charged_where_they_are_if_there_is_room() {
    let mut cluster = tracked([node("n1", "r1", 8), queue("q", 6), job_of("w", 2, 1)]);
    let before = cluster.state().position();
    report(&mut cluster, "w", json!({"requests": {GPU: 1}}));
    assert_eq!(cluster.state().position(), before);

    report(&mut cluster, "w", json!({"requests": {GPU: 3}}));
    assert_eq!((cluster.used("q"), cluster.state().node_usage("n1").placed.get(GPU)), (6, Some(&6)));
    assert!(cluster.evictions().is_empty());
}

#[test]
fn larger_pods_that_lack_quota_or_nodes_queue_again_at_their_real_size() {
    for (quota, on_node, waits) in [(3, 8, WaitReason::ExceedsMaximumQuota), (8, 3, WaitReason::NoPlacement)] {
        let mut cluster = tracked([node("n1", "r1", on_node), queue("q", quota), job_of("w", 2, 1)]);
        report(&mut cluster, "w", json!({"requests": {GPU: 2}}));
        cluster.assert_evicting("w", EvictionReason::PodsDiffer);
        cluster.confirm_stopped("w");
        cluster.assert_waiting("w", waits);
        cluster.apply_all([node("n1", "r1", 8), queue("q", 8)]);
        assert_eq!(cluster.used("q"), 4);
    }
}

#[test]
fn what_made_the_pods_larger_may_have_gone_with_an_edit() {
    let range = object("v1", "LimitRange", "limits").set("spec.limits", json!([]));
    for edit in [range, job_of("w", 2, 1).set("spec.template.spec.terminationGracePeriodSeconds", 5)] {
        let mut cluster = tracked([node("n1", "r1", 8), queue("q", 3), job_of("w", 2, 1)]);
        report(&mut cluster, "w", json!({"requests": {GPU: 2}}));
        cluster.confirm_stopped("w");
        cluster.apply(edit);
        assert_eq!(cluster.used("q"), 2);
    }
}

#[test]
fn two_workloads_are_not_both_given_the_last_of_the_quota() {
    let mut cluster = tracked([node("n1", "r1", 8), queue("q", 3), job_of("a", 1, 1), job_of("b", 1, 1)]);
    let larger = usher_manifests::read_pod_reports(&json!([{"name": "main", "requests": {GPU: 2}}])).unwrap();
    cluster.request(["a", "b"].map(|name| Change::signal(key(name), larger.clone())).into()).unwrap();
    assert_eq!((cluster.used("q"), cluster.evictions()), (3, vec!["b"]));
}

#[test]
fn what_running_pods_grow_by_is_charged_until_they_shrink() {
    let mut cluster = tracked([node("n1", "r1", 8), queue("q", 4), job_of("w", 2, 1)]);
    report(&mut cluster, "w", json!({"excess": {GPU: 3}}));
    cluster.apply(job_of("next", 1, 1));
    assert_eq!((cluster.used("q"), cluster.running()), (5, vec!["w"]));
    report(&mut cluster, "w", json!({}));
    assert_eq!((cluster.used("q"), cluster.running()), (3, vec!["next", "w"]));
}

#[test]
fn a_rank_is_placed_again_by_the_selector_of_its_real_pod() {
    let nodes = [node("n1", "r1", 1), node("n2", "r1", 1), node("n3", "r2", 2)];
    let mut cluster = tracked(nodes.into_iter().chain([queue("q", 4), job_of("w", 1, 1)]));
    report(&mut cluster, "w", json!({"nodeSelector": {"rack": "r2"}, "blocked": [{"rank": 0, "node": "n1"}]}));
    assert_eq!(nodes_of_ranks(&cluster, "w"), ["n3"]);
}

#[test]
fn a_runtime_class_and_a_node_name_say_where_pods_go() {
    let scheduling = json!({"nodeSelector": {"rack": "r2"}, "tolerations": [{"operator": "Exists"}]});
    let class = object("node.k8s.io/v1", "RuntimeClass", "vm").set("scheduling", scheduling);
    let in_class = |name| job_of(name, 1, 1).set("spec.template.spec.runtimeClassName", "vm");
    let nodes = [node("n1", "r1", 1), node("n2", "r1", 4), node("n3", "r2", 4).tainted("NoSchedule")];
    let mut cluster = Scenario::on_racks(nodes.into_iter().chain([queue("q", 8), class, in_class("w")]));
    cluster.apply(job_of("named", 1, 1).set("spec.template.spec.nodeName", "n2"));
    assert_eq!([nodes_of_ranks(&cluster, "w"), nodes_of_ranks(&cluster, "named")], [["n3"], ["n2"]]);

    cluster.apply(in_class("torn").set("spec.template.spec.nodeSelector.rack", "r1"));
    cluster.assert_waiting("torn", WaitReason::NoPlacement);
}

#[test]
fn pods_must_be_ready_within_half_an_hour_only_where_they_are_tracked() {
    let off = configuration().set("featureGates.DisableWaitForPodsReady", true);
    for (settings, configuration, evicted) in
        [(TRACKING, None, vec!["w"]), (TRACKING, Some(off), vec![]), (Settings::default(), None, vec![])]
    {
        let mut cluster = Scenario::with(configuration);
        cluster.switch_to(settings);
        cluster.apply_all([queue("q", 8), job_of("w", 1, 1), job_of("ready", 1, 1), workload("bare", "q", 1)]);
        cluster.signal("ready", Signal::Ready(true));
        cluster.pass(1799);
        assert!(cluster.evictions().is_empty());
        cluster.pass(1);
        assert_eq!(cluster.evictions(), evicted);
    }
}

/// `urgent` needs half of what its victim holds. In the same cycle, `owner` takes the one GPU that is free.
#[test]
fn nobody_is_given_a_victims_quota_before_it_has_stopped() {
    for (settings, before_it_stops) in [(TRACKING, Phase::Pending), (Settings::default(), Phase::Admitted)] {
        let queues = [queue("q", 4).preempts("LowerPriority"), queue("owns", 1), queue("borrows", 0)];
        let mut cluster = Scenario::with(queues.map(|queue| queue.within("all")));
        cluster.switch_to(settings);
        cluster.apply(workload("low", "q", 4));
        let urgent = workload("urgent", "q", 2).priority(1);
        cluster.apply_all([urgent, workload("owner", "owns", 1), workload("borrower", "borrows", 1)]);
        assert_eq!([cluster.phase("owner"), cluster.phase("borrower")], [Phase::Admitted, before_it_stops]);
        cluster.confirm_stopped("low");
        assert_eq!(cluster.running(), ["borrower", "owner", "urgent"]);
    }
}
