//! Names a set of nodes as people do: by the rack or the block that they make up.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Kind, Name};
use usher_engine::nodes::{Domains, HYPERNODE_TOPOLOGY};

use super::some_of;
use crate::why::domain;

/// Each Topology, and the one that HyperNodes make.
pub(crate) fn topologies(state: &State) -> impl Iterator<Item = Domains> {
    let named = state.objects(Kind::Topology, Bound::Unbounded).map(|topology| topology.key.name.as_str());
    named.chain([HYPERNODE_TOPOLOGY]).filter_map(|name| state.domains(name))
}

/// "rack r3 (8 nodes)", "3 of the 8 nodes of rack r3", or "Node n1". Also says whether a verb after it is singular.
pub(crate) fn name_nodes(state: &State, nodes: &BTreeSet<Name>) -> (String, bool) {
    let (mut left, mut parts) = (nodes.clone(), Vec::new());
    let mut groups = groups(state, nodes);
    // Of two that have the same nodes, the narrower level comes first already.
    groups.sort_by_key(|(_, members)| std::cmp::Reverse(members.len()));
    for (name, members) in &groups {
        if members.len() > 1 && members.is_subset(&left) {
            parts.push(format!("{name} ({} nodes)", members.len()));
            left.retain(|node| !members.contains(node));
        }
    }
    let around = groups.iter().filter(|(_, members)| left.len() > 1 && left.is_subset(members));
    let names = some_of(&Vec::from_iter(left.iter().map(Name::to_string)));
    parts.extend(match (left.len(), around.min_by_key(|(_, members)| members.len())) {
        (0, _) => None,
        (1, _) => Some(format!("Node {names}")),
        (count, Some((name, members))) => Some(format!("{count} of the {} nodes of {name} ({names})", members.len())),
        (count, None) => Some(format!("{count} nodes ({names})")),
    });
    (some_of(&parts), parts.len() == 1 && left.len() < 2)
}

/// The domains that have any of `nodes`, narrowest first. Without a topology, the labels that they all share.
fn groups(state: &State, nodes: &BTreeSet<Name>) -> Vec<(String, BTreeSet<Name>)> {
    let mut groups = Vec::new();
    for Domains { levels, nodes: paths } in topologies(state) {
        for (depth, level) in levels.iter().enumerate().rev() {
            let domains = paths.chunk_by(|a, b| a.path[..=depth] == b.path[..=depth]);
            for members in domains.filter(|members| members.iter().any(|member| nodes.contains(&member.node))) {
                let (value, members) = (&members[0].path[depth], members.iter().map(|member| member.node.clone()));
                groups.extend((!value.is_empty()).then(|| (format!("{} {value}", domain(level)), members.collect())));
            }
        }
    }
    if groups.iter().any(|(_, members): &(_, BTreeSet<Name>)| members.len() > 1) {
        return groups;
    }
    let mut labelled: BTreeMap<_, BTreeSet<Name>> = BTreeMap::new();
    for node in state.objects(Kind::Node, Bound::Unbounded) {
        node.labels.iter().for_each(|label| _ = labelled.entry(label).or_default().insert(node.key.name.clone()));
    }
    labelled.retain(|_, members| members.is_subset(nodes));
    labelled.into_iter().map(|((label, value), members)| (format!("{} {value}", domain(label)), members)).collect()
}
