//! Each node's capacity and what is charged to it, whatever flavors and topologies select it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;
use smallvec::SmallVec;

use crate::model::{Amount, Amounts, HOSTNAME_LABEL, Labels, Name, Node, Object, Placement, Spec};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeUsage {
    /// By admitted workloads.
    pub placed: Amounts,
    /// By pods that something else put there.
    pub outside: Amounts,
}

/// Where a node is stored. Slots follow the order of arrival, so they must never order a choice.
pub(crate) type Slot = usize;
/// An interned resource name, which must never order a choice either.
pub(crate) type Resource = u32;
/// The positive amounts of one pod, in name order.
pub(crate) type Demand = SmallVec<[(Resource, Amount); 4]>;

#[derive(Clone, Default)]
pub(crate) struct Nodes {
    hosts: Slab<Host>,
    slots: HashMap<Name, Slot>,
    /// Nodes by hostname label, where that is not their name.
    aliases: BTreeSet<(Name, Name)>,
    resources: HashMap<Name, Resource>,
    resource_names: Vec<Name>,
    /// Free amounts by resource and slot, which a scan reads far faster than the cells that they copy.
    columns: Vec<Vec<Amount>>,
    /// Nodes whose object or outside usage changed.
    pub(crate) edits: Journal,
    /// Those, and nodes whose charges changed.
    pub(crate) changes: Journal,
}

/// The slots that changed lately, for caches to catch up with.
#[derive(Clone, Default)]
pub(crate) struct Journal {
    forgotten: u64,
    slots: Vec<Slot>,
}

/// A node that exists or has something charged to its name.
#[derive(Clone)]
struct Host {
    name: Name,
    object: Option<Arc<Object>>,
    cells: Vec<(Resource, Cell)>,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    allocatable: Amount,
    placed: i128,
    outside: i128,
}

/// Stands for any resource that no node lists and nothing was charged.
const UNKNOWN: Resource = Resource::MAX;
/// Later resources get no column, or nodes that each list a name of their own would take quadratic memory.
const COLUMNS: usize = 64;
/// In a column, for an overdraft that only the cell can hold.
const SEE_CELL: Amount = Amount::MIN;

impl Nodes {
    pub(crate) fn slot(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).copied()
    }

    pub(crate) fn name(&self, slot: Slot) -> &Name {
        &self.hosts[slot].name
    }

    pub(crate) fn node(&self, slot: Slot) -> Option<(&Node, &Labels)> {
        let object = self.hosts.get(slot)?.object.as_deref()?;
        let Spec::Node(node) = &object.spec else { return None };
        Some((node, &object.labels))
    }

    pub(crate) fn labels(&self, slot: Slot) -> Option<&Labels> {
        self.node(slot).map(|(_, labels)| labels)
    }

    pub(crate) fn label(&self, slot: Slot, key: &str) -> Option<&Name> {
        self.labels(slot)?.get(key)
    }

    /// The nodes that exist, in no meaningful order.
    pub(crate) fn present(&self) -> impl Iterator<Item = Slot> {
        self.hosts.iter().filter(|(_, host)| host.object.is_some()).map(|(slot, _)| slot)
    }

    pub(crate) fn len(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn with_hostname(&self, hostname: &Name) -> Option<&Name> {
        let namesake = self.slot(hostname).filter(|&slot| self.node(slot).is_some() && self.alias(slot).is_none());
        let aliased = self.aliases.range((hostname.clone(), Name::default())..).next();
        namesake.map(|slot| self.name(slot)).or(aliased.filter(|(label, _)| label == hostname).map(|(_, name)| name))
    }

    pub(crate) fn demand(&self, per_pod: &Amounts) -> Demand {
        let resource = |name| self.resources.get(name).copied().unwrap_or(UNKNOWN);
        let mut demand: Demand = per_pod.iter().map(|(name, amount)| (resource(name), *amount)).collect();
        demand.retain(|(_, amount)| *amount > 0);
        demand
    }

    /// Negative if the node is overdrawn.
    #[inline]
    pub(crate) fn free(&self, slot: Slot, resource: Resource) -> i128 {
        match self.columns.get(resource as usize).map(|column| column.get(slot).copied().unwrap_or(0)) {
            Some(SEE_CELL) | None => self.cell(slot, resource).free(),
            Some(free) => free.into(),
        }
    }

    /// Free amounts by slot, if the resource has a column. Only those that are not negative are sure to be exact.
    pub(crate) fn column(&self, resource: Resource) -> Option<&[Amount]> {
        self.columns.get(resource as usize).map(Vec::as_slice)
    }

    /// What would be free with no admitted workload on the node.
    pub(crate) fn free_when_empty(&self, slot: Slot, resource: Resource) -> i128 {
        let cell = self.cell(slot, resource);
        i128::from(cell.allocatable) - cell.outside
    }

    pub(crate) fn usage(&self, name: &str) -> NodeUsage {
        let cells = self.slot(name).map_or(&[][..], |slot| &self.hosts[slot].cells);
        let amounts = |of: fn(&Cell) -> i128| {
            let used = cells.iter().filter(|(_, cell)| of(cell) > 0);
            used.map(|(resource, cell)| {
                (self.resource_names[*resource as usize].clone(), Amount::try_from(of(cell)).unwrap_or(Amount::MAX))
            })
            .collect()
        };
        NodeUsage { placed: amounts(|cell| cell.placed), outside: amounts(|cell| cell.outside) }
    }

    pub(crate) fn set(&mut self, name: &Name, object: Option<&Arc<Object>>) -> Slot {
        let slot = self.claim(name);
        if let Some(alias) = self.alias(slot) {
            self.aliases.remove(&alias);
        }
        self.hosts[slot].object = object.cloned();
        self.aliases.extend(self.alias(slot));
        for at in 0..self.hosts[slot].cells.len() {
            self.edit(slot, self.hosts[slot].cells[at].0, |cell| cell.allocatable = 0);
        }
        if let Some(Spec::Node(node)) = object.map(|object| &object.spec) {
            for (resource, amount) in self.intern(&node.allocatable) {
                self.edit(slot, resource, |cell| cell.allocatable = amount);
            }
        }
        self.edits.push(slot, self.hosts.len());
        self.settle(slot);
        slot
    }

    pub(crate) fn shift_outside(&mut self, name: &Name, amounts: &Amounts, sign: i128) {
        let slot = self.claim(name);
        for (resource, amount) in self.intern(amounts) {
            self.edit(slot, resource, |cell| cell.outside += sign * i128::from(amount));
        }
        self.edits.push(slot, self.hosts.len());
        self.settle(slot);
    }

    pub(crate) fn shift_placed(&mut self, placement: &Placement, sign: i128) {
        let demand = self.intern(&placement.per_pod);
        for run in placement.runs.iter().filter(|run| run.takes_room()) {
            let (slot, pods) = (self.claim(&run.node), sign * i128::from(run.pods));
            for &(resource, amount) in &demand {
                self.edit(slot, resource, |cell| cell.placed += pods * i128::from(amount));
            }
            self.settle(slot);
        }
    }

    fn alias(&self, slot: Slot) -> Option<(Name, Name)> {
        let (hostname, name) = (self.labels(slot)?.get(HOSTNAME_LABEL)?, self.name(slot));
        (hostname != name).then(|| (hostname.clone(), name.clone()))
    }

    fn cell(&self, slot: Slot, resource: Resource) -> Cell {
        let cells = &self.hosts[slot].cells;
        locate(cells, resource).map_or_else(|_| Cell::default(), |at| cells[at].1)
    }

    fn claim(&mut self, name: &Name) -> Slot {
        self.slot(name).unwrap_or_else(|| {
            let slot = self.hosts.insert(Host { name: name.clone(), object: None, cells: Vec::new() });
            self.slots.insert(name.clone(), slot);
            slot
        })
    }

    fn intern(&mut self, amounts: &Amounts) -> Demand {
        let mut demand = Demand::new();
        for (name, &amount) in amounts.iter().filter(|(_, amount)| **amount > 0) {
            let resource = self.resources.get(name).copied().unwrap_or_else(|| {
                let resource = self.resource_names.len() as Resource;
                self.resources.insert(name.clone(), resource);
                self.resource_names.push(name.clone());
                self.columns.resize(self.resource_names.len().min(COLUMNS), Vec::new());
                resource
            });
            demand.push((resource, amount));
        }
        demand
    }

    fn edit(&mut self, slot: Slot, resource: Resource, change: impl FnOnce(&mut Cell)) {
        let cell = entry(&mut self.hosts[slot].cells, resource);
        change(cell);
        if let Some(column) = self.columns.get_mut(resource as usize) {
            if column.len() <= slot {
                column.resize(slot + 1, 0);
            }
            column[slot] = cell.free().clamp(SEE_CELL.into(), Amount::MAX.into()) as Amount;
        }
    }

    /// Notes the change, and forgets a name that has neither a node nor a charge.
    fn settle(&mut self, slot: Slot) {
        self.changes.push(slot, self.hosts.len());
        let host = &self.hosts[slot];
        if host.object.is_none() && host.cells.iter().all(|(_, cell)| cell.placed == 0 && cell.outside == 0) {
            self.slots.remove(&self.hosts.remove(slot).name);
        }
    }
}

impl Cell {
    fn free(&self) -> i128 {
        i128::from(self.allocatable) - self.placed - self.outside
    }
}

impl Journal {
    pub(crate) fn end(&self) -> u64 {
        self.forgotten + self.slots.len() as u64
    }

    /// `None` if that was so long ago that starting afresh is cheaper.
    pub(crate) fn since(&self, position: u64) -> Option<&[Slot]> {
        self.slots.get(position.checked_sub(self.forgotten)? as usize..)
    }

    fn push(&mut self, slot: Slot, nodes: usize) {
        if self.slots.len() > 64 + nodes / 2 {
            let half = self.slots.len() / 2;
            self.slots.drain(..half);
            self.forgotten += half as u64;
        }
        self.slots.push(slot);
    }
}

/// Searches a row that is sorted by resource. Most nodes list the same resources, so the first guess is usually right.
#[inline]
pub(crate) fn locate<T>(row: &[(Resource, T)], resource: Resource) -> Result<usize, usize> {
    match row.get(resource as usize) {
        Some((held, _)) if *held == resource => Ok(resource as usize),
        _ => row.binary_search_by_key(&resource, |(held, _)| *held),
    }
}

#[inline]
pub(crate) fn entry<T: Default>(row: &mut Vec<(Resource, T)>, resource: Resource) -> &mut T {
    let at = locate(row, resource).unwrap_or_else(|at| {
        row.insert(at, (resource, T::default()));
        at
    });
    &mut row[at].1
}
