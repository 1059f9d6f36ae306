//! Which nodes a pod may use at all.

use super::nodes::{Nodes, Slot};
use super::tree::Tree;
use crate::model::{NodeRules, ResourceFlavor, has_labels};

/// The first thing that keeps a pod off a node, in the order in which they are checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exclusion {
    FlavorLabels,
    /// It lacks a label of the topology, or a HyperNode at a tier that the pod is bound by.
    MissingLevel,
    NotReady,
    Cordoned,
    /// The node selector or the required node affinity.
    Selector,
    Taint,
    /// It has had to leave nodes before, and tolerates a taint of this one only for a time.
    ExpiringTaint,
}

#[derive(Clone, Copy)]
pub(crate) struct Filter<'a> {
    pub(crate) tree: &'a Tree,
    pub(crate) flavor: &'a ResourceFlavor,
    pub(crate) rules: &'a NodeRules,
    /// The narrowest HyperNode tier that the pod is bound by, or 0.
    pub(crate) tier_depth: usize,
    /// As for a [`Gang`](crate::placement::Gang).
    pub(crate) lasting: bool,
}

impl Filter<'_> {
    pub(crate) fn exclusion(&self, nodes: &Nodes, slot: Slot) -> Option<Exclusion> {
        let Some((node, labels)) = nodes.node(slot) else { return Some(Exclusion::NotReady) };
        if !has_labels(labels, &self.flavor.node_labels) {
            Some(Exclusion::FlavorLabels)
        } else if !self.tree.position(slot).is_some_and(|at| self.tree.has_tier(at, self.tier_depth)) {
            Some(Exclusion::MissingLevel)
        } else if !node.ready {
            Some(Exclusion::NotReady)
        } else if node.cordoned {
            Some(Exclusion::Cordoned)
        } else if !self.rules.selects(nodes.name(slot), labels) {
            Some(Exclusion::Selector)
        } else if self.rules.untolerated(&node.taints, &self.flavor.tolerations).is_some() {
            Some(Exclusion::Taint)
        } else {
            let tolerations = || self.rules.tolerations.iter().chain(&self.flavor.tolerations);
            (self.lasting && node.tolerated_for(tolerations()).is_some()).then_some(Exclusion::ExpiringTaint)
        }
    }
}
