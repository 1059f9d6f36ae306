//! Volcano's Queues, Jobs and HyperNodes.

use crate::harness::*;

fn ones(queue: &str, count: u32) -> impl Iterator<Item = Doc> {
    (0..count).map(move |index| volcano_job(&format!("{queue}{index}"), queue, 1, 1))
}

fn deserving(name: &str, gpus: u32) -> Doc {
    volcano_queue(name).set("spec.deserved", json!({GPU: gpus}))
}

/// Two leaves of two 2-GPU nodes each, under one spine.
fn fabric() -> Scenario {
    let leaves =
        [hyper_node("s1", 1, &["n1", "n2"]), hyper_node("s2", 1, &["n3", "n4"]), hyper_node("spine", 2, &["s1", "s2"])];
    Scenario::with(["n1", "n2", "n3", "n4"].map(|name| node(name, "r1", 2)).into_iter().chain(leaves))
}

#[test]
fn the_default_queue_offers_what_the_nodes_have() {
    let mut cluster = Scenario::with([node("n1", "r1", 4), volcano_job("j", "default", 6, 1)]);
    cluster.assert_waiting("j", WaitReason::ExceedsMaximumQuota);
    cluster.apply(node("n2", "r1", 4));
    cluster.assert_running("j");
}

#[test]
fn what_is_deserved_is_lent_and_comes_back_only_with_the_reclaim_action() {
    let mut cluster =
        Scenario::with([node("n1", "r1", 8), deserving("a", 4), deserving("b", 4), volcano_job("guest", "a", 8, 1)]);
    cluster.apply(volcano_job("owner", "b", 4, 1));
    cluster.assert_waiting("owner", WaitReason::InsufficientQuota);
    cluster.apply(volcano_actions("allocate, reclaim"));
    cluster.assert_preempting("guest", "owner", PreemptionCause::InCohortReclamation);
}

#[test]
fn a_guarantee_is_never_lent_and_a_capability_never_passed() {
    let guaranteed = deserving("b", 4).set("spec.guarantee.resource", json!({GPU: 3}));
    let mut cluster =
        Scenario::with([node("n1", "r1", 8), deserving("a", 2), guaranteed.set("spec.capability", json!({GPU: 4}))]);
    cluster.apply_all(ones("a", 8));
    assert_eq!(cluster.used("a"), 5);
    cluster.apply_all([node("n2", "r1", 8)].into_iter().chain(ones("b", 8)));
    assert_eq!((cluster.used("a"), cluster.used("b")), (8, 4));
}

#[test]
fn a_parent_bounds_its_children_and_takes_no_jobs_itself() {
    let mut cluster =
        Scenario::with([node("n1", "r1", 8), deserving("lab", 4).set("spec.capability", json!({GPU: 5}))]);
    cluster.apply_all(["a", "b"].map(|name| deserving(name, 2).set("spec.parent", "lab")));
    cluster.apply_all(ones("a", 4).chain(ones("b", 4)));
    assert_eq!(cluster.used("a") + cluster.used("b"), 5);
    assert_eq!(cluster.refusal_of(ones("lab", 1)), Problem::QueueNotLeaf("lab".into()));
}

#[test]
fn queues_that_state_only_weights_share_in_proportion() {
    let mut cluster =
        Scenario::with([node("n1", "r1", 8), volcano_queue("a").set("spec.weight", 3), volcano_queue("b")]);
    cluster.apply_all(ones("a", 8).chain(ones("b", 8)));
    assert_eq!((cluster.used("a"), cluster.used("b")), (6, 2));
}

#[test]
fn going_over_to_weights_wakes_a_queue_that_is_below_its_share() {
    let mut cluster =
        Scenario::with([node("n1", "r1", 4), volcano_actions("reclaim"), deserving("a", 0), volcano_queue("b")]);
    cluster.apply_all(ones("a", 4));
    cluster.apply_all(ones("b", 1));
    cluster.assert_waiting("b0", WaitReason::InsufficientQuota);
    cluster.apply(volcano_queue("a"));
    cluster.assert_preempting("a0", "b0", PreemptionCause::InCohortFairSharing);
}

#[test]
fn hierarchy_annotations_share_level_by_level() {
    let under = |name, path| {
        volcano_queue(name).annotate("volcano.sh/hierarchy", path).annotate("volcano.sh/hierarchy-weights", "1/1/1")
    };
    let queues = [under("a", "root/eng/a"), under("b", "root/eng/b"), under("c", "root/sci/c")];
    let mut cluster = Scenario::with(queues.into_iter().chain([node("n1", "r1", 8)]));
    cluster.apply_all(["a", "b", "c"].into_iter().flat_map(|name| ones(name, 6)));
    assert_eq!(["a", "b", "c"].map(|name| cluster.used(name)), [2, 2, 4]);
}

#[test]
fn a_closed_queue_refuses_new_jobs_and_keeps_the_old() {
    let mut cluster = Scenario::with([node("n1", "r1", 8), volcano_queue("a"), volcano_job("old", "a", 1, 1)]);
    cluster.apply(volcano_queue("a").set("status.state", "Closed"));
    assert_eq!(cluster.refusal_of(ones("a", 1)), Problem::QueueClosed("a".into()));
    cluster.assert_running("old");
}

#[test]
fn a_job_starts_between_its_minimum_and_its_replicas() {
    let job = volcano_job("j", "default", 6, 1).set("spec.tasks.0.minAvailable", 3);
    let mut cluster = Scenario::with([node("n1", "r1", 2), job]);
    cluster.assert_waiting("j", WaitReason::ExceedsMaximumQuota);
    cluster.apply(node("n2", "r1", 2));
    assert_eq!(cluster.counts("j"), [("main", 4)]);
}

#[test]
fn a_hard_tier_keeps_all_tasks_under_one_hyper_node() {
    let job = |name, tier: u32| {
        let tasks = ["a", "b"].map(|task| json!({"name": task, "replicas": 3, "template": template(1)}));
        let topology = json!({"mode": "hard", "highestTierAllowed": tier});
        volcano_job(name, "default", 1, 1).set("spec.tasks", tasks).set("spec.networkTopology", topology)
    };
    let mut cluster = fabric();
    cluster.apply_all([job("tight", 1), job("loose", 2)]);
    assert_eq!(cluster.running(), ["loose"]);
    assert_eq!(cluster.why("tight").never_fits, Some(NeverFits { reason: WaitReason::NoPlacement }));
}

#[test]
fn a_hyper_node_that_gains_a_node_wakes_the_job_that_needs_it() {
    let mut cluster = fabric();
    cluster.apply(volcano_job("j", "default", 3, 2).set("spec.networkTopology.highestTierAllowed", 1));
    cluster.assert_waiting("j", WaitReason::NoPlacement);
    cluster.apply_all([hyper_node("s1", 1, &["n1"]), hyper_node("s2", 1, &["n2", "n3", "n4"])]);
    assert_eq!(cluster.nodes("j"), ["n2", "n3", "n4"]);
}

fn class(name: &str, value: i32) -> Doc {
    object("scheduling.k8s.io/v1", "PriorityClass", name).set("value", value)
}

fn pinned(name: &str, queue: &str, node: &str) -> Doc {
    volcano_job(name, queue, 1, 2).set("spec.tasks.0.template.spec.nodeSelector", json!({HOST: node}))
}

/// `old` fills the one node, and `new` is of the class `high`.
fn contest(high: Doc, old: Doc) -> Scenario {
    let mut cluster = Scenario::with([node("n1", "r1", 2), volcano_actions("allocate, preempt"), high, old]);
    cluster.apply(volcano_job("new", "default", 1, 2).set("spec.priorityClassName", "high"));
    cluster
}

#[test]
fn pods_need_nodes_with_no_hyper_node_about() {
    let nodes = ["n1", "n2", "n3"].map(|name| node(name, "r1", 4));
    let cluster = Scenario::with(nodes.into_iter().chain([volcano_job("j", "default", 4, 3)]));
    cluster.assert_waiting("j", WaitReason::NoPlacement);
}

#[test]
fn what_is_deserved_runs_nothing_once_the_nodes_are_gone() {
    let mut cluster = Scenario::with([node("n1", "r1", 4), deserving("a", 4), volcano_job("j", "a", 1, 4)]);
    cluster.delete(Kind::Node, "n1");
    cluster.pass(100);
    assert_eq!(cluster.phase("j"), Phase::Pending);
}

#[test]
fn a_parents_capability_binds_whatever_its_children_are_promised() {
    let child = |name| deserving(name, 4).set("spec.parent", "lab").set("spec.guarantee.resource", json!({GPU: 4}));
    let lab = volcano_queue("lab").set("spec.capability", json!({GPU: 5, "cpu": 0}));
    let mut cluster = Scenario::with([node("n1", "r1", 16), lab, child("a"), child("b")]);
    cluster.apply_all(ones("a", 4).chain(ones("b", 4)));
    assert_eq!(cluster.used("a") + cluster.used("b"), 5);
}

#[test]
fn a_deleted_queue_counts_against_its_parent_until_its_pods_end() {
    let child = |name| deserving(name, 4).set("spec.parent", "lab");
    let lab = volcano_queue("lab").set("spec.capability", json!({GPU: 8}));
    let mut cluster =
        Scenario::with([node("n1", "r1", 16), lab, child("a"), child("b"), volcano_job("old", "a", 4, 1)]);
    cluster.delete(Kind::VolcanoQueue, "a");
    cluster.apply(volcano_job("new", "b", 8, 1));
    cluster.assert_waiting("new", WaitReason::InsufficientQuota);
    cluster.finish("old");
    cluster.assert_running("new");
}

#[test]
fn pods_on_a_cordoned_node_take_nothing_from_the_others() {
    let mut cluster = Scenario::with([node("n1", "r1", 2), node("n2", "r1", 2), pinned("old", "default", "n1")]);
    cluster.apply_all([node("n1", "r1", 2).set("spec.unschedulable", true), volcano_job("new", "default", 1, 2)]);
    assert_eq!(cluster.running(), ["new", "old"]);
}

#[test]
fn preempt_works_in_a_queue_that_deserves_nothing() {
    contest(class("high", 9), volcano_job("old", "default", 1, 2)).assert_preempting(
        "old",
        "new",
        PreemptionCause::InClusterQueue,
    );
}

#[test]
fn a_class_that_never_preempts_waits_until_it_may() {
    let mut cluster = contest(class("high", 9).set("preemptionPolicy", "Never"), volcano_job("old", "default", 1, 2));
    assert_eq!(cluster.running(), ["old"]);
    cluster.apply(class("high", 9));
    assert_eq!(cluster.evictions(), ["old"]);
}

#[test]
fn a_job_that_is_not_preemptable_is_spared() {
    let cluster =
        contest(class("high", 9), volcano_job("old", "default", 1, 2).annotate("volcano.sh/preemptable", "false"));
    assert_eq!(cluster.running(), ["old"]);
}

#[test]
fn nothing_is_reclaimed_from_a_queue_that_forbids_it() {
    let queues = [deserving("a", 2).set("spec.reclaimable", false), deserving("b", 2), volcano_actions("reclaim")];
    let mut cluster = Scenario::with(queues.into_iter().chain([node("n1", "r1", 4), volcano_job("guest", "a", 4, 1)]));
    cluster.apply(volcano_job("owner", "b", 2, 1));
    assert_eq!(cluster.running(), ["guest"]);
    cluster.apply(deserving("a", 2));
    assert_eq!(cluster.evictions(), ["guest"]);
}

#[test]
fn a_queue_of_higher_priority_is_served_in_full_first() {
    for high in [volcano_queue("b"), deserving("b", 0)] {
        let mut cluster = Scenario::with([node("n1", "r1", 4), volcano_queue("a"), high.set("spec.priority", 5)]);
        cluster.apply_all(ones("a", 4).chain(ones("b", 3)));
        assert_eq!((cluster.used("a"), cluster.used("b")), (1, 3));
    }
}

#[test]
fn a_gang_that_needs_one_leaf_reclaims_in_one_leaf() {
    let mut cluster = fabric();
    cluster.apply_all([deserving("a", 4), deserving("b", 4), volcano_actions("reclaim")]);
    for node in ["n1", "n3", "n2", "n4"] {
        cluster.apply(pinned(&format!("on-{node}"), "a", node));
        cluster.pass(1);
    }
    cluster.apply(volcano_job("gang", "b", 2, 2).set("spec.networkTopology.highestTierAllowed", 1));
    assert_eq!(cluster.in_phase(Phase::Evicting), ["on-n3", "on-n4"]);
}

#[test]
fn pods_that_request_nothing_give_up_their_slots() {
    let idle = |name, replicas| {
        volcano_job(name, "default", replicas, 0).set("spec.tasks.0.template.spec.containers.0.resources", json!({}))
    };
    let small = node("n1", "r1", 1).set("status.allocatable.pods", 2);
    let mut cluster = Scenario::with([small, volcano_actions("preempt"), idle("idle", 2)]);
    cluster.apply(idle("urgent", 1).set("spec.priorityClassName", "system-cluster-critical"));
    assert_eq!(cluster.evictions(), ["idle"]);
}

#[test]
fn many_tasks_of_two_shapes_fill_the_nodes_exactly() {
    let task =
        |index: u32| json!({"name": format!("t{index}"), "replicas": 1, "template": template(3 + index / 20 * 2)});
    let job = volcano_job("sweep", "default", 1, 1).set("spec.tasks", (0..40).map(task).collect::<Vec<_>>());
    Scenario::with((0..20).map(|index| node(&format!("n{index}"), "r1", 8)).chain([job])).assert_running("sweep");
}

#[test]
fn beside_cluster_queues_the_default_queue_has_to_be_applied() {
    let mut cluster = Scenario::with([node("n1", "r1", 8), queue("q", 1), volcano_job("big", "default", 1, 8)]);
    cluster.assert_not_queued("big", NotQueued::MissingQueue(QueueRef::Volcano("default".into())));
    cluster.apply(volcano_queue("default"));
    cluster.assert_running("big");
}

#[test]
fn the_default_queue_goes_with_the_first_cluster_queue_and_comes_back_with_the_last() {
    for rules in [1, RULES] {
        let mut cluster = Scenario::under_rules(rules, [node("n1", "r1", 8), volcano_job("early", "default", 1, 1)]);
        cluster.apply(queue("q", 1));
        cluster.upgrade();
        cluster.apply(volcano_job("late", "default", 1, 1));
        assert_eq!(cluster.running(), ["early"]);
        cluster.delete(Kind::ClusterQueue, "q");
        assert_eq!(cluster.running(), ["early", "late"]);
    }
}

#[test]
fn a_misspelt_parent_does_not_shield_a_borrower() {
    let setup = [node("n1", "r1", 4), volcano_actions("reclaim"), deserving("a", 0), deserving("b", 4)];
    let mut cluster = Scenario::with(setup.into_iter().chain([volcano_job("guest", "a", 4, 1)]));
    cluster.apply_all([deserving("a", 0).set("spec.parent", "typo"), volcano_job("owner", "b", 4, 1)]);
    assert_eq!(cluster.evictions(), ["guest"]);
}

#[test]
fn a_pod_that_goes_frees_its_own_node() {
    let nodes = ["n1", "n2", "n3"].map(|name| node(name, "r1", 1));
    let pods = (0..3).map(|index| member("g", "main", index));
    let mut cluster = Scenario::with(nodes.into_iter().chain([pod_group("g", &[("main", 1)])]).chain(pods));
    cluster.delete(Kind::Pod, "g-main-0");
    assert_eq!(cluster.nodes("g"), ["n2", "n3"]);
}
