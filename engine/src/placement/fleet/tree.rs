//! The domains of one topology, in path order, so that everything under a domain is a range.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::hypernodes::Hierarchy;
use super::nodes::{Nodes, Slot};
use crate::model::{HOSTNAME_LABEL, Level, Name, Run};

/// Depth 0 is the whole cluster, then come the topology's levels, and the last depth is always single nodes.
pub(crate) struct Tree {
    /// The levels' names, widest first.
    pub(crate) labels: Vec<Name>,
    hierarchy: Option<Arc<Hierarchy>>,
    slots: Vec<Slot>,
    names: Vec<Name>,
    /// Each node's value for each level.
    values: Vec<Name>,
    /// By slot.
    positions: Vec<Option<u32>>,
    layers: Vec<Layer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Domain {
    pub(crate) depth: usize,
    pub(crate) index: usize,
}

/// Pods on nodes, by the nodes' positions in a tree.
pub(crate) type NodeCounts = Vec<(usize, u64)>;
/// Domains used at each depth below the root. Smaller is tighter.
pub(crate) type Spread = SmallVec<[u64; 6]>;
/// By depth, the number that a domain's pods must be a multiple of.
pub(crate) type Grains = SmallVec<[u64; 6]>;

#[derive(Default)]
struct Layer {
    parents: Vec<u32>,
    /// These three end with one entry past the last domain or chunk.
    first_nodes: Vec<u32>,
    first_children: Vec<u32>,
    chunk_starts: Vec<u32>,
    chunks: Vec<u32>,
}

/// Siblings are summarised in chunks of at most this many, so that a flat topology is quick to search too.
const CHUNK: usize = 64;

impl Domain {
    pub(crate) const ROOT: Domain = Domain { depth: 0, index: 0 };
}

impl Tree {
    pub(crate) fn of_labels(labels: &[Name], nodes: &Nodes) -> Tree {
        Tree::build(labels.to_vec(), None, nodes, Vec::new(), nodes.present())
    }

    pub(crate) fn of_hierarchy(hierarchy: Hierarchy, nodes: &Nodes) -> Tree {
        Tree::build(hierarchy.labels(), Some(Arc::new(hierarchy)), nodes, Vec::new(), nodes.present())
    }

    /// The tree after these nodes came, went or were relabelled.
    pub(crate) fn with_moved(&self, moved: &[Slot], nodes: &Nodes) -> Tree {
        let mut moved = moved.to_vec();
        moved.sort_unstable();
        moved.dedup();
        let stayed = (0..self.len()).filter(|&node| moved.binary_search(&self.slots[node]).is_err());
        let rows = stayed.map(|node| (self.path(node), &self.names[node], self.slots[node])).collect();
        Tree::build(self.labels.clone(), self.hierarchy.clone(), nodes, rows, moved.into_iter())
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn node_depth(&self) -> usize {
        self.layers.len() - 1
    }

    pub(crate) fn width(&self, depth: usize) -> usize {
        self.layers[depth].parents.len()
    }

    pub(crate) fn depth_of(&self, level: &Level) -> Option<usize> {
        match level {
            Level::Label(label) => self.labels.iter().position(|held| held == label).map(|at| at + 1),
            tier => self.hierarchy.as_ref()?.depth_of(tier),
        }
    }

    /// The depth as a HyperNode tier that a node may be without; 0 for one that every node has.
    pub(crate) fn tier_depth(&self, depth: usize) -> usize {
        if self.hierarchy.is_some() && depth < self.node_depth() { depth } else { 0 }
    }

    pub(crate) fn has_tier(&self, node: usize, tier_depth: usize) -> bool {
        tier_depth == 0 || !self.path(node)[tier_depth - 1].is_empty()
    }

    #[inline]
    pub(crate) fn slot(&self, node: usize) -> Slot {
        self.slots[node]
    }

    pub(crate) fn slots(&self) -> &[Slot] {
        &self.slots
    }

    pub(crate) fn name(&self, node: usize) -> &Name {
        &self.names[node]
    }

    pub(crate) fn position(&self, slot: Slot) -> Option<usize> {
        self.positions.get(slot).copied().flatten().map(|node| node as usize)
    }

    pub(crate) fn path(&self, node: usize) -> &[Name] {
        &self.values[node * self.labels.len()..][..self.labels.len()]
    }

    pub(crate) fn domain_path(&self, domain: Domain) -> &[Name] {
        if domain.depth == 0 {
            return &[];
        }
        &self.path(self.nodes(domain).start)[..domain.depth.min(self.labels.len())]
    }

    /// The nodes whose paths start with these values.
    pub(crate) fn nodes_at(&self, prefix: &[Name]) -> Range<usize> {
        let (nodes, head) = (&self.layers[self.node_depth()].first_nodes[..self.len()], ..prefix.len());
        let start = nodes.partition_point(|&node| self.path(node as usize)[head] < *prefix);
        start..nodes.partition_point(|&node| self.path(node as usize)[head] <= *prefix)
    }

    #[inline]
    pub(crate) fn parent(&self, depth: usize, index: usize) -> usize {
        self.layers[depth].parents[index] as usize
    }

    pub(crate) fn above(&self, domain: Domain, depth: usize) -> Domain {
        let index = (depth + 1..=domain.depth).rev().fold(domain.index, |index, at| self.parent(at, index));
        Domain { depth, index }
    }

    pub(crate) fn around(&self, node: usize, depth: usize) -> Domain {
        self.above(Domain { depth: self.node_depth(), index: node }, depth)
    }

    pub(crate) fn below(&self, domain: Domain, depth: usize) -> Range<usize> {
        self.layers[domain.depth..depth].iter().fold(domain.index..domain.index + 1, |range, layer| {
            layer.first_children[range.start] as usize..layer.first_children[range.end] as usize
        })
    }

    pub(crate) fn children(&self, domain: Domain) -> Range<usize> {
        self.below(domain, domain.depth + 1)
    }

    pub(crate) fn nodes(&self, domain: Domain) -> Range<usize> {
        let firsts = &self.layers[domain.depth].first_nodes;
        firsts[domain.index] as usize..firsts[domain.index + 1] as usize
    }

    /// The narrower of two domains, if one holds the other.
    pub(crate) fn overlap(&self, one: Domain, other: Domain) -> Option<Domain> {
        let (wide, narrow) = if one.depth <= other.depth { (one, other) } else { (other, one) };
        (self.above(narrow, wide.depth) == wide).then_some(narrow)
    }

    pub(crate) fn chunk_count(&self, depth: usize) -> usize {
        self.layers[depth].chunk_starts.len() - 1
    }

    pub(crate) fn chunk_of(&self, depth: usize, index: usize) -> usize {
        self.layers[depth].chunks[index] as usize
    }

    #[inline]
    pub(crate) fn chunk(&self, depth: usize, chunk: usize) -> Range<usize> {
        let starts = &self.layers[depth].chunk_starts;
        starts[chunk] as usize..starts[chunk + 1] as usize
    }

    /// Takes nodes in path order.
    pub(crate) fn spread(&self, nodes: impl Iterator<Item = usize>) -> Spread {
        let mut spread = Spread::from_elem(0, self.node_depth());
        let mut last: SmallVec<[Option<usize>; 6]> = SmallVec::from_elem(None, self.node_depth());
        for mut index in nodes {
            for depth in (1..=self.node_depth()).rev() {
                if last[depth - 1].replace(index) == Some(index) {
                    break;
                }
                spread[depth - 1] += 1;
                index = self.parent(depth, index);
            }
        }
        spread
    }

    /// Cuts offers of room, which are in path order, down to `count` pods in whole slices.
    pub(crate) fn trim(&self, spots: &mut NodeCounts, grains: &Grains, count: u64) {
        let keep = |spots: &mut [(usize, u64)], mut left: u64| {
            for (_, pods) in spots {
                *pods = left.min(*pods);
                left -= *pods;
            }
        };
        for depth in (1..=self.node_depth()).rev().filter(|&depth| grains[depth] > 1) {
            for inside in spots.chunk_by_mut(|a, b| self.around(a.0, depth) == self.around(b.0, depth)) {
                let offered: u64 = inside.iter().map(|(_, pods)| pods).sum();
                keep(inside, offered - offered % grains[depth]);
            }
        }
        keep(spots, count);
        spots.retain(|(_, pods)| *pods > 0);
    }

    /// The levels that a placement lists.
    pub(crate) fn listed_levels(&self) -> &[Name] {
        &self.labels[self.first_listed()..]
    }

    pub(crate) fn run(&self, node: usize, pods: u32) -> Run {
        let (name, values) = (&self.names[node], &self.path(node)[self.first_listed()..]);
        let values = if values == std::slice::from_ref(name) { Vec::new() } else { values.to_vec() };
        Run::new(name.clone(), pods, values)
    }

    fn first_listed(&self) -> usize {
        if self.node_depth() == self.labels.len() { self.labels.len() - 1 } else { 0 }
    }

    /// `sorted` are rows that are known already; the paths of `fresh` nodes are looked up.
    fn build(
        labels: Vec<Name>,
        hierarchy: Option<Arc<Hierarchy>>,
        nodes: &Nodes,
        sorted: Vec<(&[Name], &Name, Slot)>,
        fresh: impl Iterator<Item = Slot>,
    ) -> Tree {
        let (mut paths, mut found) = (Vec::new(), Vec::new());
        for (slot, held) in fresh.filter_map(|slot| Some((slot, nodes.labels(slot)?))) {
            let start = paths.len();
            match &hierarchy {
                Some(hierarchy) => paths.extend(hierarchy.path(nodes.name(slot), held)),
                None => paths.extend(labels.iter().map_while(|label| held.get(label).cloned())),
            }
            if paths.len() - start == labels.len() {
                found.push((start, slot));
            }
        }
        let mut rows = sorted;
        rows.extend(found.iter().map(|&(start, slot)| (&paths[start..][..labels.len()], nodes.name(slot), slot)));
        // The stable sort takes linear time over rows that are nearly in order.
        rows.sort();

        let mut positions = vec![None; rows.iter().map(|row| row.2 + 1).max().unwrap_or(0)];
        let mut values = Vec::with_capacity(rows.len() * labels.len());
        for (node, (path, _, slot)) in rows.iter().enumerate() {
            positions[*slot] = Some(node as u32);
            values.extend_from_slice(path);
        }
        let (names, slots) = rows.iter().map(|(_, name, slot)| ((*name).clone(), *slot)).unzip();
        let mut tree = Tree { labels, hierarchy, slots, names, values, positions, layers: Vec::new() };
        tree.layers = tree.lay_out();
        tree
    }

    fn lay_out(&self) -> Vec<Layer> {
        let ends_in_hosts = self.labels.last().is_some_and(|label| label == HOSTNAME_LABEL);
        let node_depth = self.labels.len() + usize::from(!ends_in_hosts);
        let mut layers: Vec<Layer> = (0..=node_depth).map(|_| Layer::default()).collect();
        layers[0].open(0, 0, 0);
        for node in 0..self.len() {
            // A node with no HyperNode at some tier is alone there.
            let same = |(a, b): &(&Name, &Name)| a == b && !(self.hierarchy.is_some() && a.is_empty());
            let shared = |before| self.path(before).iter().zip(self.path(node)).take_while(same).count();
            for depth in node.checked_sub(1).map_or(0, shared).min(node_depth - 1) + 1..=node_depth {
                let parent = layers[depth - 1].parents.len() - 1;
                let first_child = layers.get(depth + 1).map_or(0, |layer| layer.parents.len());
                layers[depth].open(parent, node, first_child);
            }
        }
        let mut children = 0;
        for layer in layers.iter_mut().rev() {
            layer.first_nodes.push(self.len() as u32);
            layer.first_children.push(children);
            children = layer.parents.len() as u32;
            layer.chunk_starts.push(children);
        }
        layers
    }
}

impl Layer {
    fn open(&mut self, parent: usize, first_node: usize, first_child: usize) {
        let index = self.parents.len();
        let has_space = self.chunk_starts.last().is_some_and(|&start| index - (start as usize) < CHUNK);
        if !has_space || self.parents.last() != Some(&(parent as u32)) {
            self.chunk_starts.push(index as u32);
        }
        self.chunks.push(self.chunk_starts.len() as u32 - 1);
        self.parents.push(parent as u32);
        self.first_nodes.push(first_node as u32);
        self.first_children.push(first_child as u32);
    }
}
