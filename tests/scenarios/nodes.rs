//! Nodes and topologies that change under running pods.

use crate::harness::*;
use WaitReason::NoPlacement;

/// The gang `w`, with a pod on each of n1, n2 and n3 in `rack-a`.
fn three_in_a_rack() -> Scenario {
    let nodes = ["n1", "n2", "n3"].map(|name| node(name, "rack-a", 4));
    let cluster = Scenario::on_racks(
        nodes.into_iter().chain([queue("q", 32), gang("w", "q", [pods("main", 3, 4).required("rack")])]),
    );
    assert_eq!(cluster.nodes("w"), ["n1", "n2", "n3"]);
    cluster
}

#[test]
fn each_repair_of_a_node_wakes_the_workload_that_it_helps() {
    let sound = || node("n1", "r1", 4);
    for broken in [
        node("n1", "r1", 2),
        sound().ready(false),
        sound().set("spec.unschedulable", true),
        sound().tainted("NoSchedule"),
        sound().label("pool", "other"),
    ] {
        let mut cluster = Scenario::on_racks([broken, queue("q", 4), workload("w", "q", 4)]);
        cluster.assert_waiting("w", NoPlacement);
        cluster.apply(sound());
        cluster.assert_running("w");
    }
}

#[test]
fn a_topology_that_is_made_again_knows_what_runs() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 8), queue("q", 16), workload("first", "q", 8)]);
    cluster.delete(Kind::Topology, "hall");
    cluster.apply_all([topology(&["pool", "rack", HOST]), workload("second", "q", 8)]);
    cluster.assert_waiting("second", NoPlacement);

    cluster.delete(Kind::Topology, "hall");
    cluster.finish("first");
    cluster.apply(topology(&["rack", HOST]));
    cluster.assert_running("second");
}

#[test]
fn a_relabelled_node_takes_its_pods_into_the_new_rack() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), queue("q", 32), workload("busy", "q", 2)]);
    cluster.apply_all([node("n2", "r1", 4), node("n3", "r2", 2), node("n1", "r2", 4)]);
    let in_rack = |name, rack, count| {
        gang(name, "q", [pods("main", count, 2).required("rack").set("template.spec.nodeSelector.rack", rack)])
    };
    cluster.apply_all([in_rack("old", "r1", 3), in_rack("too-large", "r2", 3), in_rack("new", "r2", 2)]);
    cluster.assert_waiting("old", NoPlacement);
    cluster.assert_waiting("too-large", NoPlacement);
    assert_eq!(cluster.running(), ["busy", "new"]);
}

#[test]
fn only_the_pods_of_a_failed_node_move() {
    let mut cluster = three_in_a_rack();
    cluster.apply(node("n4", "rack-a", 4));
    cluster.apply(node("n2", "rack-a", 4).ready(false));
    assert_eq!(cluster.nodes("w"), ["n1", "n4", "n3"]);
    cluster.assert_running("w");
}

#[test]
fn several_nodes_may_fail_at_once() {
    let mut cluster = three_in_a_rack();
    cluster.apply(node("n4", "rack-a", 8));
    let mut failures = changes([node("n1", "rack-a", 4).tainted("NoExecute")]);
    failures.push(deletion(Kind::Node, "n3"));
    cluster.request(failures).unwrap();
    assert_eq!(cluster.nodes("w"), ["n4", "n2", "n4"]);
}

#[test]
fn a_gang_is_evicted_rather_than_repaired_in_a_rack_of_similar_name() {
    let mut cluster = three_in_a_rack();
    cluster.apply(node("n4", "rack-ab", 4));
    cluster.delete(Kind::Node, "n2");
    cluster.assert_evicting("w", EvictionReason::NodeFailures { nodes: vec!["n2".into()] });
}

#[test]
fn an_adoption_that_names_a_deleted_queue_folds_alike_after_a_restart() {
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), queue("q", 4), queue("gone", 4)]);
    cluster.delete(Kind::ClusterQueue, "gone");
    let mut fleeting = changes([workload("w", "gone", 1).admitted_in("gone", &["n1"])]);
    fleeting.push(deletion(Kind::Workload, "w"));
    cluster.request(fleeting).unwrap();
    assert_eq!(cluster.state().node_usage("n1").placed.get(GPU).copied().unwrap_or(0), 0);
}

#[test]
fn a_cordon_or_a_no_schedule_taint_moves_nothing() {
    let mut cluster = three_in_a_rack();
    cluster.apply(node("n4", "rack-a", 8));
    cluster.apply_all([
        node("n1", "rack-a", 4).set("spec.unschedulable", true),
        node("n2", "rack-a", 4).tainted("NoSchedule"),
    ]);
    assert_eq!(cluster.nodes("w"), ["n1", "n2", "n3"]);
}

#[test]
fn pods_stay_on_a_tainted_node_for_as_long_as_they_tolerate_it() {
    let toleration = json!([{"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 60}]);
    let patient = gang("w", "q", [pods("main", 1, 4).set("template.spec.tolerations", toleration)]);
    let mut cluster = Scenario::on_racks([node("n1", "r1", 4), queue("q", 4), patient]);
    cluster.apply_all([node("n2", "r1", 4), node("n1", "r1", 4).tainted("NoExecute")]);
    cluster.pass(59);
    assert_eq!(cluster.nodes("w"), ["n1"]);
    cluster.pass(1);
    assert_eq!(cluster.nodes("w"), ["n2"]);
}

#[test]
fn an_admission_adopted_on_an_unknown_node_stands_and_counts_once_the_node_is_known() {
    let mut cluster =
        Scenario::on_racks([node("n1", "r1", 1), queue("q", 16), workload("theirs", "q", 4).admitted_in("q", &["n9"])]);
    cluster.delete(Kind::Node, "n1");
    cluster.assert_running("theirs");
    cluster.apply_all([node("n9", "r1", 4), workload("ours", "q", 4)]);
    cluster.assert_waiting("ours", NoPlacement);
}

#[test]
fn a_taint_that_was_there_first_is_tolerated_only_for_its_time() {
    let toleration = json!([{"key": "repair", "operator": "Exists", "tolerationSeconds": 60, "effect": "NoExecute"}]);
    let patient = gang("w", "q", [pods("main", 1, 1).set("template.spec.tolerations", toleration)]);
    let mut cluster = Scenario::on_racks([node("n1", "r1", 1).tainted("NoExecute"), queue("q", 4), patient]);
    cluster.pass(59);
    cluster.assert_running("w");
    cluster.pass(1000);
    assert_eq!((cluster.phase("w"), cluster.evictions()), (Phase::Pending, vec!["w"]));

    cluster.apply(node("n2", "r1", 1));
    assert_eq!(cluster.nodes("w"), ["n2"]);
}
