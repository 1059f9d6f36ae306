use super::*;
use crate::placement::{KnownPod, RankFallback, ranks};

/// Ranks 0 and 1 are on `a`, and rank 2 on `b`. Returns the pods in rank order.
fn order(indexes: &[(&str, Option<&str>)], leader_count: u32) -> (String, Option<RankFallback>) {
    let names: Vec<Name> = indexes.iter().map(|&(name, _)| name.into()).collect();
    let known = names.iter().zip(indexes).map(|(name, &(_, index))| KnownPod { name, index, sub_group_index: None });
    let placement = pods(3, 1).on(&[("a", 2), ("b", 1)]);
    let ranked = ranks(&placement, &RankLabels::default(), 3, leader_count, &known.collect::<Vec<_>>());
    let shown = ranked.ranks.iter().map(|rank| format!("{}@{}", rank.pod.as_deref().unwrap_or("-"), rank.node));
    (shown.collect::<Vec<_>>().join(" "), ranked.fallback)
}

#[test]
fn pods_fill_the_placement_by_index_whatever_their_order() {
    assert_eq!(order(&[("x", Some("2")), ("y", Some("0")), ("z", Some("1"))], 0), ("y@a z@a x@b".into(), None));
}

#[test]
fn workers_are_numbered_after_their_leader() {
    assert_eq!(order(&[("x", Some("3")), ("y", Some("1"))], 1), ("y@a -@a x@b".into(), None));
}

#[test]
fn one_bad_index_drops_all_ranks_and_says_why() {
    let pod = Name::from("y");
    let cases = [
        (None, RankFallback::MissingIndex { pod: pod.clone() }),
        (Some("-1"), RankFallback::NotANumber { pod: pod.clone(), text: "-1".into() }),
        (Some("3"), RankFallback::OutOfRange { pod: pod.clone(), index: 3, first: 0, end: 3 }),
        (Some("2"), RankFallback::RepeatedIndex { pod, other: "x".into() }),
    ];
    for (index, reason) in cases {
        assert_eq!(order(&[("x", Some("2")), ("y", index)], 0), ("x@a y@a -@b".into(), Some(reason)));
    }
}

#[test]
fn each_sub_group_counts_from_the_offset() {
    let (index, sub_group_index) = (Some("index".into()), Some("job".into()));
    let labels = RankLabels { index, offset: 1, sub_group_index, sub_group_count: Some(2) };
    let pod = KnownPod { name: &"x".into(), index: Some("1"), sub_group_index: Some("1") };
    let ranked = ranks(&pods(4, 1).on(&[("a", 4)]), &labels, 4, 0, &[pod]).ranks;
    let carried: Vec<_> = ranked.iter().filter_map(|rank| rank.sub_group_index.zip(rank.index)).collect();
    assert_eq!(carried, [(0, 1), (0, 2), (1, 1), (1, 2)]);
    assert_eq!(ranked[2].pod.as_deref(), Some("x"));
}
