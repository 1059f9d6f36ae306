use super::*;
use crate::model::HYPERNODE_TOPOLOGY;
use crate::model::HyperNodeMember::{HyperNode as Child, Node as Named, NodesLabelled, NodesMatching};

fn hypernode(name: &str, tier: u32, members: Vec<HyperNodeMember>) -> Object {
    object(name, Spec::HyperNode(HyperNode { tier, tier_name: (tier == 3).then(|| "spine".into()), members }))
}

/// Two leaves under a spine, which also holds `direct`. `stray` is under nothing.
fn network() -> Fleet {
    let mut fleet = racks(&[("gpu-1", 1), ("gpu-2", 1), ("r/c", 1), ("direct", 1), ("stray", 5)]);
    let in_rack = Selector { labels: [("rack", "r".into())].into_iter().collect(), expressions: vec![] };
    fleet.apply(flavor(FLAVOR, HYPERNODE_TOPOLOGY));
    fleet.apply(hypernode("s0", 1, vec![NodesMatching("^gpux?-[12]$".into()), NodesMatching("(".into())]));
    fleet.apply(hypernode("s1", 1, vec![NodesLabelled(in_rack)]));
    fleet.apply(hypernode("top", 3, vec![Child("s0".into()), Child("s1".into()), Named("direct".into())]));
    fleet
}

fn within(count: u32, level: Level) -> Pods {
    let mut set = pods(count, 1);
    set.request.compactness = Some(Compactness::Required(level));
    set
}

#[test]
fn tiers_become_levels_highest_first() {
    let domains = network().domains(HYPERNODE_TOPOLOGY).unwrap();
    assert_eq!(domains.levels, ["spine", "tier-1", HOST]);
    let paths: Vec<String> = domains.nodes.iter().map(|node| node.path.join("/")).collect();
    assert_eq!(paths, ["//stray", "top//direct", "top/s0/gpu-1", "top/s0/gpu-2", "top/s1/c"]);
}

#[test]
fn a_node_serves_only_the_tiers_that_it_is_under() {
    let fleet = network();
    assert_eq!(fleet.show(&[within(2, Level::Tier(2))]), "gpu-1:1 gpu-2:1");
    assert_eq!(fleet.show(&[within(3, Level::LowestTier)]), "DoesNotFit");
    assert_eq!(fleet.show(&[within(4, Level::TierName("spine".into()))]), "direct:1 gpu-1:1 gpu-2:1 c:1");
    assert_eq!(fleet.show(&[within(5, Level::Tier(9))]), "DoesNotFit");
    assert_eq!(fleet.show(&[pods(5, 1).required(HOST)]), "stray:5");
    assert!(!fleet.has_level(&FLAVOR.into(), &Level::Tier(0)));
}

#[test]
fn a_new_node_joins_the_hypernode_that_matches_it() {
    let mut fleet = network();
    assert_eq!(fleet.show(&[within(3, Level::Tier(1))]), "DoesNotFit");
    fleet.apply(node("r/d", 2));
    assert_eq!(fleet.show(&[within(3, Level::Tier(1))]), "c:1 d:2");
}

#[test]
fn a_loop_does_not_hang() {
    let mut fleet = network();
    fleet.apply(hypernode("s1", 1, vec![Named("c".into()), Child("top".into())]));
    assert_eq!(fleet.domains(HYPERNODE_TOPOLOGY).unwrap().nodes.len(), 5);
}
