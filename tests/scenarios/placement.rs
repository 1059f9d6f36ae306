//! Where placement joins in with quota, preemption and checks.

use crate::harness::*;
use WaitReason::*;

fn in_one_rack(name: &str, queue: &str, count: u32, gpus: u32) -> Doc {
    gang(name, queue, [pods("main", count, gpus).required("rack")])
}

fn pinned(name: &str, queue: &str, gpus: u32, node: &str) -> Doc {
    gang(name, queue, [pods("main", 1, gpus).set("template.spec.nodeSelector", json!({HOST: node}))])
}

#[test]
fn two_pod_sets_never_book_the_same_room() {
    let pair = gang("w", "q", [pods("a", 1, 4), pods("b", 1, 4)]);
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), queue("q", 16), pair]);
    cluster.assert_waiting("w", NoPlacement);
    assert_eq!(cluster.used("q"), 0);

    cluster.apply(node("n2", "r1", 4));
    let mut nodes = cluster.nodes("w");
    nodes.sort();
    assert_eq!(nodes, ["n1", "n2"]);
}

#[test]
fn a_leader_does_not_crowd_out_a_worker() {
    let grouped = |pod_set: Doc| pod_set.required("rack").set("topologyRequest.podSetGroupName", "all");
    let mut cluster =
        Scenario::on_racks([node("n1", "r1", 2), node("n2", "r1", 4), node("n3", "r1", 3), queue("q", 9)]);
    cluster.apply(gang("w", "q", [pods("leader", 1, 1), pods("workers", 4, 2)].map(grouped)));
    let mut nodes = cluster.nodes("w");
    nodes[1..].sort();
    assert_eq!(nodes, ["n3", "n1", "n2", "n2", "n3"]);
}

#[test]
fn a_workload_without_the_rack_rule_is_not_parked_with_its_twin() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), node("n2", "r2", 4), queue("q", 16)]);
    cluster.apply_all([in_one_rack("x", "q", 2, 4), gang("y", "q", [pods("main", 2, 4)])]);
    cluster.assert_waiting("x", NoPlacement);
    cluster.assert_running("y");
}

#[test]
fn a_level_can_be_required_of_all_pod_sets_together() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), node("n2", "r2", 4), queue("q", 16)]);
    cluster.apply(gang("w", "q", [pods("a", 1, 4), pods("b", 1, 3)]).annotate("usher/required-topology", "rack"));
    cluster.assert_waiting("w", NoPlacement);
    cluster.apply(node("n3", "r2", 3));
    assert_eq!(cluster.nodes("w"), ["n2", "n3"]);
}

#[test]
fn a_level_that_the_topology_lacks_matches_no_flavor() {
    let cluster =
        Scenario::on_racks([node("n1", "r1", 4), queue("q", 4), gang("w", "q", [pods("main", 1, 1).required("row")])]);
    cluster.assert_waiting("w", NoMatchingFlavor);
}

#[test]
fn a_flavor_whose_nodes_are_full_gives_way_to_the_next() {
    let spot = placing_flavor("spot").set("spec.nodeLabels.pool", "spot");
    let mut cluster = Scenario::on_racks([spot, node("n1", "r1", 2), node("n2", "r1", 4).label("pool", "spot")]);
    cluster.apply_all([queue("q", 0).flavors(&[("default", 8), ("spot", 8)]), workload("w", "q", 4)]);
    assert_eq!(cluster.flavor_of("w"), "spot");
}

#[test]
fn victims_are_those_that_free_a_rack() {
    let mut cluster =
        Scenario::on_racks([node("n1", "r1", 4), node("n2", "r2", 4), queue("q", 16).preempts("LowerPriority")]);
    cluster.apply_all([
        pinned("lowest", "q", 1, "n1"),
        pinned("top", "q", 1, "n1").priority(9),
        pinned("low", "q", 1, "n2").priority(1),
    ]);
    cluster.apply(in_one_rack("w", "q", 4, 1).priority(5));
    cluster.assert_preempting("low", "w", PreemptionCause::InClusterQueue);
    cluster.pass(30);
    assert_eq!(cluster.running(), ["lowest", "top", "w"]);
}

#[test]
fn nobody_is_preempted_for_a_gang_that_no_rack_could_hold() {
    let mut cluster =
        Scenario::on_racks([node("n1", "r1", 4), node("n2", "r2", 4), queue("q", 8).preempts("LowerPriority")]);
    cluster.apply(workload("low", "q", 4));
    cluster.apply(in_one_rack("w", "q", 6, 1).priority(5));
    cluster.assert_waiting("w", NoPlacement);
    cluster.assert_running("low");
}

#[test]
fn fair_sharing_takes_the_victim_that_is_in_the_way() {
    let mut cluster = Scenario::on_racks([fair_sharing(), node("n1", "r1", 2), node("n2", "r2", 4), cohort("all", 16)]);
    cluster.apply_all(["a", "b"].map(|name| queue(name, 0).within("all").reclaims("Any")));
    cluster.apply_all([pinned("aside", "b", 2, "n1").priority(1), pinned("in-the-way", "b", 4, "n2")]);
    cluster.apply(in_one_rack("w", "a", 3, 1));
    cluster.assert_preempting("in-the-way", "w", PreemptionCause::InCohortFairSharing);
    cluster.assert_running("aside");
}

#[test]
fn an_elastic_gang_shrinks_to_the_largest_rack() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 2), node("n2", "r2", 3), queue("q", 16)]);
    cluster.apply(gang("w", "q", [pods("main", 8, 1).at_least(2).required("rack")]));
    assert_eq!(cluster.nodes("w"), ["n2"; 3]);
}

#[test]
fn pods_are_placed_after_the_check_that_makes_their_nodes() {
    let mut cluster =
        Scenario::on_racks([provisioning_check("nodes"), queue("q", 4).checked_by("nodes"), workload("w", "q", 4)]);
    assert_eq!(cluster.reservation("w").admission.pod_sets[0].placement, Placing::Delayed);
    cluster.answer("w", "nodes", CheckState::Ready);
    assert_eq!(cluster.phase("w"), Phase::QuotaReserved);

    cluster.apply(node("n1", "r1", 4));
    cluster.assert_running("w");
    assert_eq!(cluster.nodes("w"), ["n1"]);
}

#[test]
fn flavors_and_trees_that_select_one_node_share_its_room() {
    let mut cluster = Scenario::on_racks([
        placing_flavor("spot"),
        node("n1", "r1", 4),
        queue("a", 4),
        queue("b", 0).flavors(&[("spot", 4)]),
    ]);
    cluster.apply_all([workload("first", "a", 3), workload("second", "b", 3)]);
    cluster.assert_waiting("second", NoPlacement);
    cluster.finish("first");
    cluster.assert_running("second");
}

#[test]
fn nodes_that_victims_free_are_held_against_other_trees() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 8), queue("a", 8).preempts("LowerPriority"), queue("b", 8)]);
    cluster.apply_all([workload("quick", "a", 4).grace(1), workload("slow", "a", 4)]);
    cluster.apply_all([workload("large", "a", 8).priority(1), workload("stranger", "b", 4).priority(9)]);
    cluster.pass(30);
    assert_eq!(cluster.running(), ["large"]);
}

#[test]
fn nodes_that_a_parked_head_reserved_are_offered_to_other_trees_again() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), queue("a", 8), queue("b", 8), workload("runs", "a", 2)]);
    cluster.apply_all([workload("large", "a", 4).priority(1), workload("small", "b", 2)]);
    cluster.assert_waiting("large", NoPlacement);
    cluster.assert_running("small");
}

#[test]
fn outside_pods_take_room_until_they_end() {
    let agent = || pod("agent", 1).set("spec.nodeName", "n1");
    let mut cluster = Scenario::on_racks([
        node("n1", "r1", 4),
        outside_usage("n1", 1),
        agent(),
        queue("q", 4),
        workload("w", "q", 4),
    ]);
    cluster.apply(agent().set("status.phase", "Succeeded"));
    cluster.assert_waiting("w", NoPlacement);
    cluster.delete(Kind::NodeUsage, "n1");
    cluster.assert_running("w");
}
