//! The nodes, the topologies over them, and the flavors that name those.

mod bind;
pub(super) mod cache;
pub(super) mod eligibility;
mod hypernodes;
pub(super) mod nodes;
pub(super) mod room;
pub(super) mod table;
pub(super) mod tree;

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use cache::SharedCache;
use hypernodes::Hierarchy;
use nodes::{NodeUsage, Nodes, Slot};
use tree::Tree;

use super::separation::Residents;
use crate::model::{Amounts, HYPERNODE_TOPOLOGY, Kind, Labels, Level, Name, Object, Placement, ResourceFlavor, Spec};
use crate::rules::Rules;

/// A topology as it stands.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Domains {
    /// Widest first. A HyperNode tier goes by its `tierName`, or as `tier-2`.
    pub levels: Vec<Name>,
    /// In path order: every node with a label for each level, usable or not.
    pub nodes: Vec<NodePath>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodePath {
    pub node: Name,
    /// A value for each level, which is empty where the node has no HyperNode.
    pub path: Vec<Name>,
}

#[derive(Clone, Default)]
pub(crate) struct Fleet {
    pub(crate) rules: Rules,
    pub(super) nodes: Nodes,
    pub(super) residents: Residents,
    pub(super) cache: SharedCache,
    flavors: BTreeMap<Name, ResourceFlavor>,
    topologies: BTreeMap<Name, (Vec<Name>, LazyTree)>,
    hypernodes: BTreeMap<Name, Arc<Object>>,
    hypernode_tree: LazyTree,
}

/// Built when it is first read, so that a stream of node changes with no placement in between costs nothing.
#[derive(Clone, Default)]
struct LazyTree {
    current: OnceLock<Arc<Tree>>,
    /// An earlier tree, and the nodes that have moved since.
    earlier: Option<(Arc<Tree>, Vec<Slot>)>,
}

impl Fleet {
    /// Takes Nodes, Topologies, ResourceFlavors and HyperNodes, and ignores other kinds. `None` deletes.
    pub(crate) fn update(&mut self, kind: Kind, name: &Name, object: Option<&Arc<Object>>) {
        match (kind, object.map(|object| (object, &object.spec))) {
            (Kind::Node, _) => return self.update_node(name, object),
            (Kind::Topology, Some((_, Spec::Topology(topology)))) => {
                self.topologies.insert(name.clone(), (topology.levels.clone(), LazyTree::default()));
            }
            (Kind::Topology, _) => drop(self.topologies.remove(name)),
            (Kind::ResourceFlavor, Some((_, Spec::ResourceFlavor(flavor)))) => {
                self.flavors.insert(name.clone(), ResourceFlavor::clone(flavor));
            }
            (Kind::ResourceFlavor, _) => drop(self.flavors.remove(name)),
            (Kind::HyperNode, object) => {
                match object {
                    Some((object, _)) => self.hypernodes.insert(name.clone(), object.clone()),
                    None => self.hypernodes.remove(name),
                };
                self.hypernode_tree = LazyTree::default();
            }
            _ => return,
        }
        self.cache = SharedCache::default();
    }

    /// Lets go of trees that have been replaced. Reads are right with or without it.
    pub(crate) fn refresh(&mut self) {
        let trees = self.topologies.values_mut().map(|(_, tree)| tree).chain([&mut self.hypernode_tree]);
        trees.filter(|tree| tree.current.get().is_some()).for_each(|tree| tree.earlier = None);
    }

    pub(crate) fn add_outside(&mut self, node: &Name, amounts: &Amounts) {
        self.nodes.shift_outside(node, amounts, 1);
    }

    pub(crate) fn remove_outside(&mut self, node: &Name, amounts: &Amounts) {
        self.nodes.shift_outside(node, amounts, -1);
    }

    pub(crate) fn charge(&mut self, placement: &Placement) {
        self.nodes.shift_placed(placement, 1);
    }

    pub(crate) fn release(&mut self, placement: &Placement) {
        self.nodes.shift_placed(placement, -1);
    }

    /// Whether the flavor names a topology that exists.
    pub(crate) fn has_topology(&self, flavor: &Name) -> bool {
        let topology = self.flavors.get(flavor).and_then(|flavor| flavor.topology.as_ref());
        topology.is_some_and(|name| name == HYPERNODE_TOPOLOGY || self.topologies.contains_key(name))
    }

    pub(crate) fn has_level(&self, flavor: &Name, level: &Level) -> bool {
        self.flavor(flavor).is_some_and(|(_, tree)| tree.depth_of(level).is_some())
    }

    /// The first of these nodes that has given out more than it has of something that such a pod takes.
    pub(crate) fn first_overdrawn<'a>(
        &self,
        mut nodes: impl Iterator<Item = &'a Name>,
        per_pod: &Amounts,
    ) -> Option<&'a Name> {
        let demand = self.nodes.demand(per_pod);
        let lacks = |slot| demand.iter().any(|&(resource, _)| self.nodes.free(slot, resource) < 0);
        nodes.find(|node| self.nodes.slot(node).is_none_or(lacks))
    }

    pub(crate) fn node_usage(&self, node: &str) -> NodeUsage {
        self.nodes.usage(node)
    }

    /// Steps spent on filling its cache since the last call. They vary with what was cached, so no decision may use them.
    pub(crate) fn take_cache_work(&self) -> u64 {
        self.cache.lock().take_work()
    }

    pub(crate) fn domains(&self, topology: &str) -> Option<Domains> {
        let tree = self.tree(topology)?;
        let path = |node| NodePath { node: tree.name(node).clone(), path: tree.path(node).to_vec() };
        Some(Domains { levels: tree.labels.clone(), nodes: (0..tree.len()).map(path).collect() })
    }

    pub(super) fn flavor(&self, name: &Name) -> Option<(&ResourceFlavor, &Tree)> {
        let flavor = self.flavors.get(name)?;
        Some((flavor, self.tree(flavor.topology.as_ref()?)?))
    }

    fn tree(&self, topology: &str) -> Option<&Tree> {
        let nodes = &self.nodes;
        if topology == HYPERNODE_TOPOLOGY {
            return Some(
                self.hypernode_tree.get(nodes, || Tree::of_hierarchy(Hierarchy::new(&self.hypernodes), nodes)),
            );
        }
        let (levels, tree) = self.topologies.get(topology)?;
        Some(tree.get(nodes, || Tree::of_labels(levels, nodes)))
    }

    fn update_node(&mut self, name: &Name, object: Option<&Arc<Object>>) {
        let old: Option<Labels> = self.nodes.slot(name).and_then(|slot| self.nodes.labels(slot)).cloned();
        let slot = self.nodes.set(name, object);
        let (old, new) = (old.as_ref(), self.nodes.labels(slot));
        if old == new {
            return;
        }
        let mut was_built = self.hypernode_tree.move_node(slot, self.nodes.len());
        for (levels, tree) in self.topologies.values_mut() {
            let same_path =
                |(old, new): (&Labels, &Labels)| levels.iter().all(|level| old.get(level) == new.get(level));
            if !old.zip(new).is_some_and(same_path) {
                was_built |= tree.move_node(slot, self.nodes.len());
            }
        }
        if was_built {
            self.cache = SharedCache::default();
        }
    }
}

impl LazyTree {
    fn get(&self, nodes: &Nodes, build: impl FnOnce() -> Tree) -> &Tree {
        self.current.get_or_init(|| {
            Arc::new(self.earlier.as_ref().map_or_else(build, |(tree, moved)| tree.with_moved(moved, nodes)))
        })
    }

    /// Returns whether the tree had been built, so that tables may refer to it.
    fn move_node(&mut self, slot: Slot, nodes: usize) -> bool {
        if let Some(tree) = self.current.take() {
            self.earlier = Some((tree, vec![slot]));
            return true;
        }
        match &mut self.earlier {
            Some((_, moved)) if moved.len() < nodes => moved.push(slot),
            _ => self.earlier = None,
        }
        false
    }
}
