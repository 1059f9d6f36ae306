//! Partial admission, and workloads that grow or shrink while they run.

use crate::harness::*;

fn sized(count: u32) -> Doc {
    gang("w", "q", [pods("main", count, 1)])
}

#[test]
fn an_elastic_workload_starts_with_what_there_is_and_stays_so() {
    let mut cluster = Scenario::with([queue("q", 8), workload("other", "q", 3)]);
    cluster.apply(gang("w", "q", [pods("main", 8, 1).at_least(2)]));
    assert_eq!(cluster.counts("w"), [("main", 5)]);
    cluster.finish("other");
    assert_eq!(cluster.counts("w"), [("main", 5)]);
}

#[test]
fn preempting_at_full_size_beats_shrinking() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), workload("low", "q", 3)]);
    cluster.apply(gang("w", "q", [pods("main", 8, 1).at_least(2)]).priority(1));
    cluster.assert_preempting("low", "w", PreemptionCause::InClusterQueue);
}

#[test]
fn several_pod_sets_shrink_in_proportion() {
    let cluster =
        Scenario::with([queue("q", 9), gang("w", "q", [pods("a", 10, 1).at_least(2), pods("b", 5, 1).at_least(1)])]);
    assert_eq!(cluster.counts("w"), [("a", 6), ("b", 3)]);
}

#[test]
fn a_total_is_reached_with_the_cheaper_pods() {
    let pod_sets = [pods("dear", 4, 4).at_least(1), pods("cheap", 4, 1).at_least(1)];
    let mut cluster = Scenario::with([queue("q", 7), gang("w", "q", pod_sets).annotate("usher/min-total", "5")]);
    cluster.assert_waiting("w", WaitReason::ExceedsMaximumQuota);
    cluster.apply(queue("q", 8));
    assert_eq!(cluster.counts("w"), [("dear", 1), ("cheap", 4)]);
}

#[test]
fn workloads_that_differ_in_the_total_still_to_reach_are_not_parked_together() {
    let elastic = |name, count| gang(name, "q", [pods("main", count, 1).at_least(1)]).annotate("usher/min-total", "4");
    let half_done = elastic("half-done", 6).set("status.reclaimablePods", json!([{"name": "main", "count": 2}]));
    let cluster = Scenario::with([queue("q", 2), elastic("fresh", 4), half_done]);
    assert_eq!(cluster.running(), ["half-done"]);
}

#[test]
fn sliced_pods_shrink_by_whole_slices() {
    let sliced = gang("w", "q", [pods("main", 8, 1).at_least(2).sliced(HOST, 2)]);
    let cluster = Scenario::on_racks([node("n1", "r1", 3), node("n2", "r1", 3), queue("q", 8), sliced]);
    assert_eq!(cluster.nodes("w"), ["n1", "n1", "n2", "n2"]);
}

#[test]
fn scaling_up_admits_only_the_difference() {
    let mut cluster = Scenario::with([queue("q", 6), sized(3), workload("other", "q", 2)]);
    cluster.apply(sized(5));
    cluster.assert_running("w");
    cluster.assert_waiting("w", WaitReason::InsufficientQuota);

    cluster.finish("other");
    assert_eq!((cluster.counts("w"), cluster.live("w").status().attempt), (vec![("main", 5)], 1));
}

#[test]
fn scaling_down_wakes_whoever_waits() {
    let mut cluster = Scenario::with([queue("q", 4), sized(4), workload("next", "q", 2)]);
    cluster.apply(sized(2));
    assert_eq!(cluster.running(), ["next", "w"]);
}

#[test]
fn a_job_is_charged_for_the_pods_that_it_still_runs() {
    let job =
        |parallelism, done: u32| job("j", "q", parallelism).set("spec.completions", 10).set("status.succeeded", done);
    let mut cluster = Scenario::with([queue("q", 10), job(10, 0)]);
    cluster.apply(job(10, 4));
    assert_eq!(cluster.used("q"), 6);
    cluster.apply(job(5, 4));
    assert_eq!(cluster.used("q"), 5);
}

#[test]
fn pods_that_are_done_give_back_their_quota_and_their_own_nodes() {
    let job = |done: &str| {
        let job = job("j", "q", 4).set("spec.completions", 4).set("spec.completionMode", "Indexed");
        job.set("status", json!({"succeeded": done.split_terminator(',').count(), "completedIndexes": done}))
    };
    let nodes = [node("n1", "r1", 2), node("n2", "r1", 2)];
    let mut cluster =
        Scenario::on_racks(nodes.into_iter().chain([queue("q", 4), job(""), workload("next", "q", 2).priority(-1)]));
    cluster.apply(job("0,1"));
    assert_eq!((cluster.nodes("j"), cluster.nodes("next")), (vec!["n2".to_owned(); 2], vec!["n1".to_owned()]));

    cluster.apply(node("n1", "r1", 2).ready(false));
    assert_eq!(cluster.evictions(), ["next"]);
}

#[test]
fn added_pods_leave_the_others_where_they_are() {
    let mut cluster = Scenario::on_racks([node("n2", "r1", 2), queue("q", 8), sized(2)]);
    cluster.apply_all([node("n1", "r1", 8), sized(3)]);
    assert_eq!(cluster.nodes("w"), ["n2", "n2", "n1"]);
    cluster.apply(sized(1));
    assert_eq!(cluster.nodes("w"), ["n2"]);
}

#[test]
fn a_workload_grows_although_its_first_node_has_shrunk() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 2), queue("q", 8), sized(2)]);
    cluster.apply_all([node("n1", "r1", 1), node("n2", "r1", 1), sized(3)]);
    assert_eq!(cluster.nodes("w"), ["n1", "n1", "n2"]);
}

#[test]
fn placed_pods_are_not_joined_by_unplaced_ones() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 8), queue("q", 8), sized(2)]);
    cluster.apply_all([flavor("default"), sized(3)]);
    cluster.assert_waiting("w", WaitReason::NoMatchingFlavor);
}
