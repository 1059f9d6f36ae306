//! The nodes as a tree of domains, and who runs on one.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use usher_engine::model::{
    Amounts, HOSTNAME_LABEL, Key, Kind, Name, Node, Object, Quantity, ResourceFlavor, Spec, TaintEffect, has_labels,
    nanos_per_amount,
};
use usher_engine::nodes::HYPERNODE_TOPOLOGY;
use usher_engine::{Live, State};

use crate::resources::{is_accelerator, scarcity};
use crate::view::{DomainOccupancy, NodeOccupancy, OccupancyView, Tenant, TenantsView};
use crate::{Error, Result, Scope};

const NODES_LISTED: usize = 10_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OccupancyQuery {
    /// The first if absent.
    pub topology: Option<String>,
    /// If absent, an accelerator where there is one, and otherwise cpu.
    pub resource: Option<String>,
    /// The path of one domain, with slashes between its values.
    pub within: Option<String>,
    /// Keeps only the nodes that have the labels of this ResourceFlavor.
    pub flavor: Option<String>,
}

pub fn occupancy(state: &State, query: &OccupancyQuery) -> Result<OccupancyView> {
    let (topologies, resources) = (topologies(state), resources(state));
    let topology = choose("topology", query.topology.as_ref(), &topologies, topologies.first())?;
    let resource = choose("resource", query.resource.as_ref(), &resources, scarcest(&resources))?.unwrap_or_default();
    let (levels, mut paths) = layout(state, topology.as_deref());
    let unlabelled_nodes = (nodes(state).count() - paths.len()) as u64;
    let within: Vec<Name> = query.within.iter().flat_map(|path| path.split('/')).map(Name::from).collect();
    paths.retain(|(_, path)| path.starts_with(&within));
    if let Some(path) = query.within.as_ref().filter(|_| paths.is_empty()) {
        return Err(Error::invalid("within", format!("no node is in {path:?}"), "give a path such as `block/rack`"));
    }
    let flavor_names = Vec::from_iter(flavors(state).map(|(name, _)| name.to_string()));
    let chosen = choose("flavor", query.flavor.as_ref(), &flavor_names, None)?;
    if let Some((_, flavor)) = flavors(state).find(|(name, _)| chosen.as_deref() == Some(name.as_str())) {
        let is_of_flavor = |node: &Arc<Object>| has_labels(&node.labels, &flavor.node_labels);
        paths.retain(|(name, _)| state.object(Kind::Node, &Key::global(name.clone())).is_some_and(is_of_flavor));
    }
    let nodes_omitted = paths.len() > NODES_LISTED;
    let mut tree = Rollup::of(&within);
    for (name, path) in &paths {
        tree.add(&path[..levels.len()], node_occupancy(state, name, &resource), !nodes_omitted);
    }
    Ok(OccupancyView {
        per_unit: (Quantity::NANOS_PER_UNIT / nanos_per_amount(&resource)) as u64,
        levels: levels.iter().map(Name::to_string).collect(),
        domains: tree.domains,
        at: state.position().seq,
        topology,
        topologies,
        resource,
        resources,
        flavors: flavor_names,
        nodes_omitted,
        unlabelled_nodes,
    })
}

pub fn tenants(state: &State, node: &Key, scope: &Scope) -> Result<TenantsView> {
    let at = state.position().seq;
    if state.object(Kind::Node, node).is_none() {
        return Err(Error::not_found(Kind::Node, node, at, nodes(state).map(|(key, _)| key.clone())));
    }
    let tenant = |live: Live| {
        let ranks = live.ranks().into_iter().flat_map(|(_, pod_set)| pod_set.ranks);
        let pods = ranks.filter(|rank| rank.node == node.name && !rank.done).count() as u64;
        (pods > 0).then(|| Tenant { workload: scope.name(&live.workload().key), pods })
    };
    let holders = state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
    Ok(TenantsView { items: holders.filter_map(tenant).collect(), at })
}

/// Sums nodes that come in path order into their domains.
struct Rollup {
    domains: Vec<DomainOccupancy>,
    /// The domains that hold the last node, widest first.
    open: Vec<usize>,
}

impl Rollup {
    fn of(root: &[Name]) -> Rollup {
        Rollup { domains: vec![empty_domain(root)], open: vec![0] }
    }

    fn add(&mut self, path: &[Name], node: NodeOccupancy, is_listed: bool) {
        let holds = |domain: &DomainOccupancy| domain.path.iter().zip(path).all(|(own, value)| value == own);
        self.open.retain(|&at| holds(&self.domains[at]));
        for depth in self.domains[0].path.len() + self.open.len()..=path.len() {
            self.open.push(self.domains.len());
            self.domains.push(empty_domain(&path[..depth]));
        }
        self.open.iter().for_each(|&at| count(&mut self.domains[at], &node));
        if let Some(narrowest) = self.domains.last_mut().filter(|_| is_listed) {
            narrowest.nodes.push(node);
        }
    }
}

fn empty_domain(path: &[Name]) -> DomainOccupancy {
    DomainOccupancy { path: path.iter().map(Name::to_string).collect(), ..DomainOccupancy::default() }
}

fn count(domain: &mut DomainOccupancy, node: &NodeOccupancy) {
    let free = if node.failed || node.cordoned { 0 } else { node.capacity.saturating_sub(node.used) };
    domain.capacity = domain.capacity.saturating_add(node.capacity);
    domain.used = domain.used.saturating_add(node.used);
    domain.free = domain.free.saturating_add(free);
    domain.fragmented = domain.fragmented.saturating_add(if node.used > 0 { free } else { 0 });
    domain.node_count += 1;
    domain.free_nodes += u64::from(free > 0 && node.used == 0);
    domain.failed_nodes += u64::from(node.failed);
    domain.cordoned_nodes += u64::from(node.cordoned);
}

fn node_occupancy(state: &State, name: &Name, resource: &str) -> NodeOccupancy {
    let amount = |amounts: &Amounts| amounts.get(resource).map_or(0, |&amount| amount.max(0) as u64);
    let node = state.object(Kind::Node, &Key::global(name.clone())).and_then(|object| as_node(&object.spec));
    let usage = state.node_usage(name);
    // A taint that a flavor provides for sets nodes aside for that flavor, and is no fault.
    let is_expected = |taint| {
        flavors(state).any(|(_, it)| {
            it.node_taints.contains(taint) || it.tolerations.iter().any(|it| it.limit.is_none() && it.tolerates(taint))
        })
    };
    let evicting =
        node.iter().flat_map(|node| &node.taints).find(|it| it.effect == TaintEffect::NoExecute && !is_expected(it));
    NodeOccupancy {
        name: name.to_string(),
        capacity: node.map_or(0, |node| amount(&node.allocatable)),
        used: amount(&usage.placed) + amount(&usage.outside),
        failed: node.is_none_or(|node| !node.ready) || evicting.is_some(),
        taint: evicting.map(|taint| taint.key.to_string()),
        cordoned: node.is_some_and(|node| node.cordoned),
    }
}

/// The levels above the node, and each node with its path.
fn layout(state: &State, topology: Option<&str>) -> (Vec<Name>, Vec<(Name, Vec<Name>)>) {
    let Some(mut domains) = topology.and_then(|topology| state.domains(topology)) else {
        return (Vec::new(), nodes(state).map(|(key, _)| (key.name.clone(), Vec::new())).collect());
    };
    domains.levels.pop_if(|level| *level == HOSTNAME_LABEL);
    (domains.levels, domains.nodes.into_iter().map(|node| (node.node, node.path)).collect())
}

fn topologies(state: &State) -> Vec<String> {
    let named = state.objects(Kind::Topology, Bound::Unbounded).map(|topology| topology.key.name.to_string());
    let hypernodes = state.objects(Kind::HyperNode, Bound::Unbounded).next().map(|_| HYPERNODE_TOPOLOGY.to_owned());
    named.chain(hypernodes).collect()
}

fn resources(state: &State) -> Vec<String> {
    let offered = nodes(state).flat_map(|(_, node)| node.allocatable.iter()).filter(|(_, amount)| **amount > 0);
    let mut names = BTreeSet::new();
    names.extend(offered.map(|(name, _)| name));
    names.into_iter().map(Name::to_string).collect()
}

fn scarcest(resources: &[String]) -> Option<&String> {
    resources.iter().min_by_key(|name| (!is_accelerator(name), *name != "cpu", scarcity(name)))
}

fn choose(
    field: &'static str,
    asked: Option<&String>,
    known: &[String],
    otherwise: Option<&String>,
) -> Result<Option<String>> {
    match asked {
        Some(name) if !known.contains(name) => {
            let hint = format!("leave it out, or give one of [{}]", known.join(", "));
            Err(Error::invalid(field, format!("the cluster has no {field} {name:?} at this position"), hint))
        }
        _ => Ok(asked.or(otherwise).cloned()),
    }
}

fn nodes(state: &State) -> impl Iterator<Item = (&Key, &Node)> {
    state.objects(Kind::Node, Bound::Unbounded).filter_map(|object| Some((&object.key, as_node(&object.spec)?)))
}

fn flavors(state: &State) -> impl Iterator<Item = (&Name, &ResourceFlavor)> {
    state.objects(Kind::ResourceFlavor, Bound::Unbounded).filter_map(|object| match &object.spec {
        Spec::ResourceFlavor(flavor) => Some((&object.key.name, flavor)),
        _ => None,
    })
}

fn as_node(spec: &Spec) -> Option<&Node> {
    if let Spec::Node(node) = spec { Some(node) } else { None }
}
