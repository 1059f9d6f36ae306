//! Gangs that are assembled from Pods: Volcano's PodGroups and Kueue's Pod groups.

use crate::harness::*;
use GangGap::*;

type Roles<'a> = &'a [(&'a str, u32)];

fn members(roles: Roles) -> Vec<Doc> {
    roles.iter().flat_map(|&(role, count)| (0..count).map(move |index| member("g", role, index))).collect()
}

fn lacks(role: &str, has: u32, needs: u32) -> NotQueued {
    NotQueued::IncompleteGang(NotEnoughPodsOfRole { role: role.into(), has, needs })
}

/// Edits a group and swaps its Pods one at a time, once while it waits for room and once while it runs.
fn assert_starts_after_edit(before: Roles, edited: &Doc, after: Roles) {
    for (gpus, phase) in [(1, Phase::Pending), (16, Phase::Admitted)] {
        let mut cluster = Scenario::with([node("n1", "r1", gpus), pod_group("g", before)]);
        cluster.apply_all(members(before));
        assert_eq!(cluster.phase("g"), phase);

        cluster.apply(edited.clone());
        for &(role, count) in before {
            let kept = after.iter().find(|(name, _)| *name == role).map_or(0, |&(_, kept)| kept);
            (kept..count).for_each(|index| cluster.delete(Kind::Pod, &format!("g-{role}-{index}")));
        }
        members(after).into_iter().for_each(|pod| cluster.apply(pod));
        cluster.apply(node("n1", "r1", 16));
        assert_eq!(cluster.counts("g"), after);
        assert!(cluster.evictions().is_empty());
    }
}

fn assert_starts_with_floors(before: Roles, after: Roles) {
    assert_starts_after_edit(before, &pod_group("g", after), after);
}

#[test]
fn a_dropped_role_never_blocks_its_group() {
    assert_starts_with_floors(&[("a", 2), ("b", 2)], &[("b", 2), ("c", 2)]);
}

#[test]
fn roles_can_be_added() {
    assert_starts_with_floors(&[("worker", 3)], &[("gpu", 1), ("master", 1), ("worker", 2)]);
}

#[test]
fn floors_can_be_lowered_and_one_removed() {
    assert_starts_with_floors(&[("gpu", 3), ("master", 2), ("worker", 5)], &[("master", 1), ("worker", 2)]);
}

#[test]
fn floors_can_be_raised() {
    assert_starts_with_floors(&[("worker", 2)], &[("gpu", 3), ("master", 2), ("worker", 5)]);
}

#[test]
fn every_role_can_be_replaced() {
    assert_starts_with_floors(&[("old-master", 1), ("old-worker", 3)], &[("new-master", 1), ("new-worker", 3)]);
}

#[test]
fn with_every_floor_removed_only_the_total_binds() {
    let edited = pod_group("g", &[]).set("spec.minMember", 2);
    assert_starts_after_edit(&[("master", 1), ("worker", 3)], &edited, &[("worker", 2)]);
}

#[test]
fn one_role_does_not_stand_in_for_another_unless_the_floors_exceed_the_total() {
    let group = || pod_group("g", &[("master", 1), ("worker", 3)]);
    let mut cluster = Scenario::with([node("n1", "r1", 8), group()]);
    cluster.apply_all(members(&[("worker", 4)]));
    cluster.assert_not_queued("g", lacks("master", 0, 1));
    cluster.apply(group().set("spec.minMember", 2));
    assert_eq!(cluster.counts("g"), [("worker", 4)]);
}

#[test]
fn pods_may_come_before_their_group() {
    let mut cluster = Scenario::with([node("n1", "r1", 8), member("g", "worker", 0)]);
    cluster.assert_not_queued("g", NotQueued::IncompleteGang(MissingPodGroup));
    cluster.apply(pod_group("g", &[("worker", 2)]));
    cluster.assert_not_queued("g", lacks("worker", 1, 2));
    cluster.apply(member("g", "worker", 1));
    cluster.assert_running("g");
}

#[test]
fn a_group_starts_with_as_many_pods_above_its_floors_as_fit() {
    let mut cluster = Scenario::with([node("n1", "r1", 4), pod_group("g", &[("master", 1), ("worker", 2)])]);
    cluster.apply_all(members(&[("master", 1), ("worker", 6)]));
    assert_eq!(cluster.counts("g"), [("master", 1), ("worker", 3)]);
}

#[test]
fn only_full_subgroups_count_and_each_stays_under_one_hyper_node() {
    let policy = json!({
        "name": "shard", "labelSelector": {"matchLabels": {"role": "w"}}, "matchLabelKeys": ["shard"],
        "subGroupSize": 2, "minSubGroups": 2, "networkTopology": {"mode": "hard", "highestTierAllowed": 1},
    });
    let shard = |index: u32| member("g", "w", index).label("role", "w").label("shard", &(index % 2).to_string());
    let mut cluster = Scenario::with([node("n1", "r1", 3), node("n2", "r1", 3), hyper_node("s1", 1, &["n1"])]);
    cluster.apply_all([hyper_node("s2", 1, &["n2"]), pod_group("g", &[]).set("spec.subGroupPolicy", [policy])]);
    cluster.apply_all((0..3).map(shard));
    cluster.assert_not_queued(
        "g",
        NotQueued::IncompleteGang(NotEnoughSubGroups { policy: "shard".into(), has: 1, needs: 2 }),
    );

    cluster.apply(shard(3));
    let ranks = cluster.ranks("g", "w").ranks;
    let placed: Vec<_> = ranks.iter().map(|rank| (rank.pod.as_deref().unwrap(), &*rank.node)).collect();
    assert_eq!(placed, [("g-w-0", "n1"), ("g-w-2", "n1"), ("g-w-1", "n2"), ("g-w-3", "n2")]);
}

#[test]
fn a_pod_group_starts_when_whole_keeps_its_quota_for_a_replacement_and_ends_with_its_pods() {
    let pod = |name| grouped_pod(name, "q", "g", 2);
    let mut cluster = Scenario::with([queue("q", 2), pod("a")]);
    cluster.assert_not_queued("g", NotQueued::IncompleteGang(NotEnoughPods { has: 1, needs: 2 }));
    cluster.apply(pod("b"));
    cluster.apply_all([workload("next", "q", 1), pod("b").set("status.phase", "Failed")]);
    cluster.apply(pod("c"));
    assert_eq!(cluster.running(), ["g"]);

    cluster.apply_all(["a", "c"].map(|name| pod(name).set("status.phase", "Succeeded")));
    assert_eq!((cluster.phase("g"), cluster.running()), (Phase::Finished, vec!["next"]));
}

#[test]
fn pods_that_disagree_on_the_total_wait() {
    let cluster = Scenario::with([queue("q", 4), grouped_pod("a", "q", "g", 2), grouped_pod("b", "q", "g", 3)]);
    cluster.assert_not_queued("g", NotQueued::IncompleteGang(PodsDisagree { one: "a".into(), other: "b".into() }));
}
