//! A shape in the terms of one queue: which of its resources each PodSet wants, and from which flavors.

use smallvec::SmallVec;

use super::{Catalog, Queue};
use crate::demand::{PodShape, Shape};
use crate::model::{
    Admission, Amount, ClusterQueue, Compactness, Expression, Level, Name, NodeRules, PODS, ResourceFlavor,
    ResourceGroup, Taint,
};
use crate::placement::Fleet;
use crate::rules::Rules;

/// Why a PodSet cannot use a flavor, whatever its quota.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mismatch {
    UntoleratedTaint(Taint),
    NodeSelector {
        key: Name,
        wanted: Name,
        has: Name,
    },
    NodeAffinity,
    /// The PodSet asks for a placement and the flavor has no topology.
    NoTopology,
    /// The flavor has a topology and the PodSet asks for no placement.
    OnlyWithTopology,
    MissingLevel(Level),
    /// A running workload grows only in the flavor that it has.
    RunsElsewhere(Name),
    /// It sets a node label to another value than a flavor of the same pods does.
    Disagrees {
        flavor: Name,
        label: Name,
    },
}

/// The PodSets that get their flavors together: one, or those that share a group name.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) members: SmallVec<[u16; 4]>,
    /// By group, then resource.
    pub(crate) wants: Box<[Want]>,
    /// Some member wants a resource that the queue has no quota for.
    pub(crate) uncovered: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Want {
    pub(crate) group: u16,
    pub(crate) resource: u16,
    pub(crate) member: u16,
    /// Only there to pick a flavor, and so nodes, for pods that request nothing. It is not charged.
    pub(crate) nominal: bool,
    pub(crate) per_pod: Amount,
    /// A bit for each flavor of the group that the whole part can use.
    pub(crate) flavors: u64,
}

/// A shape set against a queue.
pub(crate) struct FlavorMatcher<'a> {
    pub(crate) shape: &'a Shape,
    pub(crate) queue: &'a Queue,
    /// Of a running workload that grows.
    pub(crate) held: Option<&'a Admission>,
    pub(crate) catalog: &'a Catalog,
    pub(crate) fleet: &'a Fleet,
    pub(crate) rules: Rules,
}

impl Part {
    pub(crate) fn groups(&self) -> impl Iterator<Item = &[Want]> {
        self.wants.chunk_by(|a, b| a.group == b.group)
    }
}

/// Each resource of a group's wants, with the amount for these pod counts.
pub(crate) fn amounts<'a>(
    group: &'a [Want],
    count: impl Fn(usize) -> u32 + 'a,
) -> impl Iterator<Item = (usize, i128)> + 'a {
    group.chunk_by(|a, b| a.resource == b.resource).map(move |wants| {
        let total = wants.iter().map(|want| i128::from(want.per_pod) * i128::from(count(want.member.into()))).sum();
        (usize::from(wants[0].resource), total)
    })
}

impl FlavorMatcher<'_> {
    pub(crate) fn parts(&self) -> Box<[Part]> {
        let Some(spec) = &self.queue.spec else { return Box::default() };
        let mut parts: Vec<SmallVec<[u16; 4]>> = Vec::new();
        for (index, pod_set) in (0..).zip(&self.shape.pod_sets) {
            if self.held.is_some() && pod_set.count == 0 {
                continue;
            }
            let group = pod_set.group();
            match group.and_then(|_| parts.iter_mut().find(|part| self.member(part[0]).group() == group)) {
                Some(part) => part.push(index),
                None => parts.push(SmallVec::from_elem(index, 1)),
            }
        }
        parts.into_iter().map(|members| self.part(spec, members)).collect()
    }

    /// The resources that a PodSet needs and its queue has no quota for.
    pub(crate) fn uncovered(&self, member: u16) -> impl Iterator<Item = &Name> {
        let pod_set = self.member(member);
        let groups = self.queue.groups();
        let needed = pod_set.of_quota().filter(move |&(_, &amount)| amount > 0 && pod_set.count > 0);
        needed.map(|(name, _)| name).filter(|name| !groups.iter().any(|group| group.resources.contains(name)))
    }

    pub(crate) fn mismatch(&self, member: u16, group: &ResourceGroup, name: &Name) -> Option<Mismatch> {
        let pod_set = self.member(member);
        let held = self.held.and_then(|held| held.pod_set(member.into(), &pod_set.name));
        let held = held.filter(|held| held.count > 0 || !self.rules.empty_pod_sets_have_no_flavor);
        let charge =
            held.and_then(|held| held.charges.iter().find(|charge| group.resources.contains(&charge.resource)));
        if let Some(charge) = charge.filter(|charge| charge.flavor != *name) {
            return Some(Mismatch::RunsElsewhere(charge.flavor.clone()));
        }
        let by_labels = self.catalog.flavor(name).and_then(|flavor| label_mismatch(pod_set.rules(), flavor));
        by_labels.or_else(|| self.topology_mismatch(pod_set, group, name))
    }

    pub(crate) fn wants_placement(&self, pod_set: &PodShape) -> bool {
        self.queue.always_places || self.asks_for_placement(pod_set)
    }

    fn member(&self, index: u16) -> &PodShape {
        &self.shape.pod_sets[usize::from(index)]
    }

    fn part(&self, spec: &ClusterQueue, members: SmallVec<[u16; 4]>) -> Part {
        let mut wants = Vec::new();
        for (group_index, group) in (0..).zip(&spec.groups) {
            let first = wants.len();
            for (resource, name) in (0..).zip(&group.resources) {
                for &member in &members {
                    let Some(per_pod) = self.member(member).per_pod(name) else { continue };
                    wants.push(Want { group: group_index, resource, member, nominal: false, per_pod, flavors: 0 });
                }
            }
            if wants.len() > first {
                let flavors = self.usable(&members, group);
                wants[first..].iter_mut().for_each(|want| want.flavors = flavors);
            }
        }
        if wants.is_empty() && self.wants_placement(self.member(members[0])) {
            let placing =
                |group: &ResourceGroup| group.flavors.iter().any(|quotas| self.fleet.has_topology(&quotas.flavor));
            let group = (0..).zip(&spec.groups).find(|(_, group)| placing(group) && !group.resources.is_empty());
            wants.extend(group.map(|(group, spec)| {
                let flavors = self.usable(&members, spec);
                Want { group, resource: 0, member: members[0], nominal: true, per_pod: 0, flavors }
            }));
        }
        let uncovered = members.iter().any(|&member| self.uncovered(member).next().is_some());
        Part { members, wants: wants.into(), uncovered }
    }

    fn usable(&self, members: &[u16], group: &ResourceGroup) -> u64 {
        let suits = |flavor: &Name| members.iter().all(|&member| self.mismatch(member, group, flavor).is_none());
        (0..u64::BITS).zip(&group.flavors).filter(|(_, quotas)| suits(&quotas.flavor)).map(|(bit, _)| 1 << bit).sum()
    }

    fn asks_for_placement(&self, pod_set: &PodShape) -> bool {
        self.shape.whole.is_some() || pod_set.topology.as_ref().is_some_and(|request| request.asks_for_placement())
    }

    fn topology_mismatch(&self, pod_set: &PodShape, group: &ResourceGroup, flavor: &Name) -> Option<Mismatch> {
        let has_topology = self.fleet.has_topology(flavor);
        if !self.asks_for_placement(pod_set) {
            return (has_topology && !self.queue.always_places).then_some(Mismatch::OnlyWithTopology);
        }
        let own = pod_set.topology.as_deref();
        let compactness =
            || self.shape.whole.as_deref().into_iter().chain(own.and_then(|own| own.compactness.as_ref()));
        let slices = || own.into_iter().flat_map(|own| &own.slices).map(|slice| &slice.level);
        if has_topology {
            let may_ignore = self.queue.is_volcano && self.rules.volcano_uses_nodes;
            let binds = |asked: &&Compactness| !(may_ignore && matches!(asked, Compactness::Preferred(_)));
            let mut levels = compactness().filter(binds).filter_map(Compactness::level).chain(slices());
            return levels.find(|level| !self.fleet.has_level(flavor, level)).cloned().map(Mismatch::MissingLevel);
        }
        // With no nodes to place it on, Volcano runs a gang whose topology is only a wish.
        let binding = slices().next().is_some() || compactness().any(|asked| matches!(asked, Compactness::Required(_)));
        // A flavor of made-up resources, such as credits, needs no nodes.
        let takes_nodes = group.resources.iter().any(|name| name != PODS && pod_set.on_node.contains(name));
        (takes_nodes && (binding || !self.queue.is_volcano)).then_some(Mismatch::NoTopology)
    }
}

/// Only the labels that the flavor sets can rule it out.
fn label_mismatch(rules: &NodeRules, flavor: &ResourceFlavor) -> Option<Mismatch> {
    if let Some(taint) = rules.untolerated(&flavor.node_taints, &flavor.tolerations) {
        return Some(Mismatch::UntoleratedTaint(taint.clone()));
    }
    let labels = &flavor.node_labels;
    for (key, wanted) in rules.selector.iter() {
        if let Some(has) = labels.get(key).filter(|&has| has != wanted) {
            return Some(Mismatch::NodeSelector { key: key.clone(), wanted: wanted.clone(), has: has.clone() });
        }
    }
    let allows = |expression: &Expression| !labels.contains(&expression.key) || expression.matches(labels);
    let accepted = rules.affinity.is_empty() || rules.affinity.iter().any(|term| term.labels.iter().all(allows));
    (!accepted).then_some(Mismatch::NodeAffinity)
}
