//! Elastic workloads give up pods before anything is evicted whole, and get them back.

use crate::harness::*;

fn elastic(name: &str, queue: &str, count: u32, least: u32) -> Doc {
    gang(name, queue, [pods("main", count, 1).at_least(least)])
}

fn elastic_job(name: &str, queue: &str, count: u32) -> Doc {
    volcano_job(name, queue, count, 1).set("spec.tasks.0.minAvailable", 1)
}

fn pool() -> [Doc; 2] {
    ["a", "b"].map(|name| queue(name, 4).within("pool").reclaims("Any"))
}

#[test]
fn a_victim_loses_only_the_pods_that_are_needed_and_gets_them_back() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), elastic("low", "q", 8, 2)]);
    cluster.apply(workload("high", "q", 3).priority(1));
    assert_eq!((cluster.size("low"), cluster.used("q")), (5, 8));
    cluster.assert_waiting("high", WaitReason::WaitingForVictims);

    cluster.confirm_shrunk("low");
    assert_eq!((cluster.running(), cluster.counts("low")), (vec!["high", "low"], vec![("main", 5)]));
    cluster.finish("high");
    assert_eq!((cluster.size("low"), cluster.evictions(), cluster.live("low").status().attempt), (8, vec![], 1));
}

#[test]
fn pods_that_are_not_reported_stopped_lose_their_room_after_the_grace_period() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), elastic("low", "q", 8, 2).grace(10)]);
    cluster.apply(workload("high", "q", 3).priority(1));
    cluster.pass(9);
    assert_eq!(cluster.running(), ["low"]);
    cluster.pass(1);
    assert_eq!(cluster.running(), ["high", "low"]);
}

#[test]
fn a_report_of_more_pods_than_may_run_ends_no_shrink() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), elastic("low", "q", 8, 2)]);
    cluster.apply(workload("high", "q", 4).priority(1));
    let stale = Change::signal(key("low"), Signal::Shrunk(6));
    assert_eq!(cluster.request(vec![stale]), Err(Problem::TooManyPods(4)));
}

#[test]
fn spare_pods_go_before_a_whole_workload_of_lower_priority() {
    let running = [elastic("elastic", "q", 6, 2).priority(1), workload("x", "q", 2), workload("y", "q", 2)];
    let mut cluster = Scenario::with([queue("q", 10).preempts("LowerPriority")].into_iter().chain(running));
    cluster.apply(workload("high", "q", 5).priority(2));
    assert_eq!((cluster.size("elastic"), cluster.evictions().len()), (3, 1));
}

#[test]
fn a_victim_goes_whole_if_its_minimum_is_needed_too() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), elastic("low", "q", 8, 2)]);
    cluster.apply(workload("high", "q", 7).priority(1));
    cluster.assert_preempting("low", "high", PreemptionCause::InClusterQueue);
}

#[test]
fn a_lender_takes_back_only_what_was_borrowed() {
    let mut cluster = Scenario::with(pool().into_iter().chain([elastic("one", "a", 8, 1)]));
    cluster.apply(elastic("two", "b", 8, 1));
    cluster.pass(1000);
    assert_eq!((cluster.size("one"), cluster.size("two"), cluster.shrinks()), (4, 4, vec!["one"]));
}

#[test]
fn equal_claims_settle_on_equal_shares() {
    let mut cluster = Scenario::with(pool().into_iter().chain([fair_sharing(), elastic("one", "a", 8, 2)]));
    cluster.apply(elastic("two", "b", 8, 2));
    cluster.pass(1000);
    assert_eq!((cluster.size("one"), cluster.size("two"), cluster.shrinks()), (4, 4, vec!["one"]));
}

#[test]
fn volcano_jobs_share_by_weight() {
    let queues = [volcano_queue("a").set("spec.weight", 2), volcano_queue("b"), volcano_queue("c")];
    let mut cluster = Scenario::with(queues.into_iter().chain([node("n1", "r1", 12), volcano_actions("reclaim")]));
    for name in ["c", "b", "a"] {
        cluster.apply(elastic_job(name, name, 12));
        cluster.pass(1000);
    }
    assert_eq!((["a", "b", "c"].map(|name| cluster.size(name)), cluster.evictions()), ([6, 3, 3], vec![]));
}

#[test]
fn a_volcano_gang_gets_its_other_pods_but_after_a_gang_that_has_none() {
    let mut cluster = Scenario::with([node("n1", "r1", 6), volcano_job("first", "default", 4, 1)]);
    cluster.apply(elastic_job("sweep", "default", 6));
    cluster.apply(volcano_job("later", "default", 3, 1));
    cluster.finish("first");
    assert_eq!((cluster.size("sweep"), cluster.size("later")), (3, 3));
    cluster.finish("later");
    assert_eq!(cluster.size("sweep"), 6);
}

#[test]
fn the_highest_ranks_go_in_whole_slices_and_hold_their_nodes_until_they_stop() {
    let low = gang("low", "q", [pods("main", 6, 1).at_least(2).sliced(HOST, 2)]);
    let nodes = ["n1", "n2", "n3"].map(|name| node(name, "r1", 2));
    let mut cluster = Scenario::on_racks(nodes.into_iter().chain([queue("q", 9).preempts("LowerPriority"), low]));
    cluster.apply(workload("high", "q", 1).priority(1));
    cluster.assert_waiting("high", WaitReason::WaitingForVictims);
    cluster.confirm_shrunk("low");
    assert_eq!(cluster.nodes("low"), ["n1", "n1", "n2", "n2"]);
    assert_eq!(cluster.nodes("high"), ["n3"]);
}

#[test]
fn waiting_for_spare_pods_blocks_no_strict_queue() {
    let mut cluster = Scenario::with([queue("q", 9).strict().preempts("LowerPriority")]);
    cluster.apply(gang("low", "q", [pods("main", 4, 2).at_least(1)]).priority(1));
    cluster.apply(workload("high", "q", 4).priority(2));
    cluster.confirm_shrunk("low");
    cluster.apply(workload("small", "q", 1));
    assert_eq!(cluster.running(), ["high", "low", "small"]);
}

#[test]
fn an_elastic_lender_gets_the_room_of_a_victim_that_stops_at_once() {
    let mut cluster = Scenario::with(pool().into_iter().chain([workload("rigid", "a", 6).grace(0)]));
    cluster.apply(elastic("lender", "b", 8, 3));
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["lender"], vec!["rigid"; 9]));
}

#[test]
fn minimums_that_do_not_fit_together_do_not_take_turns() {
    for (first, evictions) in [(elastic("one", "a", 8, 5), 0), (workload("one", "a", 6), 1)] {
        let mut cluster = Scenario::with(pool().into_iter().chain([fair_sharing(), first]));
        cluster.apply(elastic("two", "b", 8, 5));
        cluster.pass(10_000);
        assert_eq!(cluster.evictions().len(), evictions);
    }
}

#[test]
fn a_volcano_gang_reclaims_all_that_its_queue_deserves() {
    let queues = ["a", "b"].map(|name| volcano_queue(name).set("spec.deserved", json!({GPU: 4})));
    let guests = (0..8).map(|index| volcano_job(&format!("guest{index}"), "a", 1, 1));
    let mut cluster =
        Scenario::with(queues.into_iter().chain([node("n1", "r1", 8), volcano_actions("reclaim")]).chain(guests));
    cluster.apply(elastic_job("owner", "b", 6));
    cluster.pass(1000);
    assert_eq!((cluster.size("owner"), cluster.evictions().len()), (4, 4));
}

#[test]
fn the_pods_that_go_are_those_that_help() {
    let pod_sets = [pods("large", 2, 2).at_least(1), pods("small", 4, 1).at_least(1)];
    let low = gang("low", "q", pod_sets).annotate("usher/min-total", "5");
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority"), low]);
    cluster.apply(workload("high", "q", 2).priority(1));
    cluster.confirm_shrunk("low");
    assert_eq!(cluster.counts("low"), [("large", 1), ("small", 4)]);
}

#[test]
fn two_shrinks_on_one_node_go_before_an_eviction() {
    let queues = [queue("a", 6).within("pool"), queue("b", 2).within("pool").reclaims("Any")];
    let mut cluster = Scenario::on_racks(queues.into_iter().chain([node("n1", "r1", 4), node("n2", "r1", 4)]));
    for (name, host) in [("w", "n1"), ("x", "n2"), ("y", "n1"), ("z", "n2")] {
        cluster.apply(gang(
            name,
            "a",
            [pods("main", 2, 1).at_least(1).set("template.spec.nodeSelector", json!({HOST: host}))],
        ));
        cluster.pass(1);
    }
    cluster.apply(workload("lender", "b", 2));
    assert_eq!((cluster.shrinks(), cluster.evictions()), (vec!["z", "x"], vec![]));
}

#[test]
fn a_slice_with_a_pod_that_is_done_is_placed_again() {
    let sliced = gang("w", "q", [pods("main", 4, 1).sliced(HOST, 2)]);
    let sliced = sliced.set("status.reclaimablePods", json!([{"name": "main", "count": 1}]));
    let cluster = Scenario::on_racks([node("n1", "r1", 2), node("n2", "r1", 2), queue("q", 4), sliced]);
    assert_eq!((cluster.nodes("w").len(), cluster.used("q")), (3, 3));
}
