//! Whose pods are on the nodes, and which of them a PodSet conflicts with.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::pods::{Namespaces, PodsId};
use super::{Conflict, Pods};
use crate::model::{Admission, Key, Name, Object, Placement, PodPurpose, Separation, Spec, Workload};
use crate::placement::Fleet;
use crate::placement::fleet::nodes::{Nodes, Slot};

#[derive(Clone, Default)]
pub(crate) struct Residents {
    /// By [`tier`], and then by address. The order must never reach a choice.
    tiers: [HashMap<usize, Resident>; 3],
    /// Workloads that select pods, whether they run or wait. With none, nobody asks where plain pods have moved.
    selecting: usize,
    pub(super) namespaces: Namespaces,
}

#[derive(Clone)]
enum Resident {
    Placed(Arc<Workload>, Arc<Admission>),
    Outside(Arc<Object>),
}

/// The pods that a working copy has put on nodes or taken off.
#[derive(Clone, Default)]
pub(crate) struct Moves {
    moved: BTreeMap<PodsId, Moved>,
    /// The fleet stands still for a cycle, so it is gone through once for each PodSet that asks.
    known: RefCell<BTreeMap<PodsId, Rc<[Obstacle]>>>,
}

#[derive(Clone)]
struct Moved {
    workload: Arc<Workload>,
    pods: BTreeMap<Slot, i64>,
}

/// Pods that are in the way of others.
pub(crate) struct Obstacle {
    id: PodsId,
    pub(super) owner: Key,
    pub(super) is_outside: bool,
    pub(crate) conflicts: Vec<Conflict>,
    pods: BTreeMap<Slot, i64>,
}

impl Fleet {
    /// Counts a workload in or out, whether it runs or waits.
    pub(crate) fn count_workload(&mut self, workload: &Workload, comes: bool) {
        if workload.spec.selects_pods() {
            let selecting = &mut self.residents.selecting;
            *selecting = if comes { *selecting + 1 } else { *selecting - 1 };
        }
    }

    pub(crate) fn list_placed(&mut self, workload: &Arc<Workload>, admission: &Arc<Admission>, comes: bool) {
        let separations = workload.spec.pod_sets.iter().filter_map(|pod_set| pod_set.separation.as_deref());
        let tier = separations.map(tier).min().unwrap_or(PLAIN);
        let resident = comes.then(|| Resident::Placed(workload.clone(), admission.clone()));
        self.residents.list(tier, Arc::as_ptr(workload).addr(), resident);
    }

    pub(crate) fn list_outside(&mut self, pod: &Arc<Object>, comes: bool) {
        let tier = tier(Pods::Outside(pod).separation());
        self.residents.list(tier, Arc::as_ptr(pod).addr(), comes.then(|| Resident::Outside(pod.clone())));
    }

    /// Returns whether any rule may read its labels.
    pub(crate) fn update_namespace(&mut self, name: &Name, object: Option<&Arc<Object>>) -> bool {
        match object {
            Some(object) => self.residents.namespaces.insert(name.clone(), object.labels.clone()),
            None => self.residents.namespaces.remove(name),
        };
        self.residents.selecting > 0 || !self.residents.tiers[SELECTING].is_empty()
    }
}

const SELECTING: usize = 0;
const WITH_PORTS: usize = 1;
const PLAIN: usize = 2;

fn tier(separation: &Separation) -> usize {
    match separation {
        _ if separation.selects_pods() => SELECTING,
        _ if separation.binds() => WITH_PORTS,
        _ => PLAIN,
    }
}

impl Residents {
    /// How many owners have pods that these could conflict with.
    pub(super) fn count_against(&self, pods: Pods) -> usize {
        self.against(pods).iter().map(HashMap::len).sum()
    }

    /// Whether only their own rules could keep pods off a node.
    pub(in crate::placement) fn is_quiet(&self) -> bool {
        self.selecting == 0 && self.tiers[SELECTING].is_empty()
    }

    pub(in crate::placement) fn conflict(&self, one: Pods, other: Pods) -> bool {
        !one.conflicts(other, &self.namespaces).is_empty()
    }

    /// Other workloads' pods that these conflict with, and the nodes that they are on. With no `moves`, only pods from
    /// outside.
    pub(in crate::placement) fn each_obstacle(
        &self,
        nodes: &Nodes,
        moves: Option<&Moves>,
        pods: Pods,
        mut visit: impl FnMut(&Obstacle, Slot),
    ) {
        let Some(Moves { moved, known }) = moves else {
            let outside = self.obstacles(nodes, pods, true);
            return outside.iter().for_each(|held| held.pods.keys().for_each(|&slot| visit(held, slot)));
        };
        let standing =
            known.borrow_mut().entry(pods.id()).or_insert_with(|| self.obstacles(nodes, pods, false)).clone();
        for obstacle in standing.iter() {
            let change = |slot| moved.get(&obstacle.id).and_then(|moved| moved.pods.get(slot)).unwrap_or(&0);
            let staying = obstacle.pods.iter().filter(|&(slot, pods)| pods + change(slot) > 0);
            staying.for_each(|(&slot, _)| visit(obstacle, slot));
        }
        for (&(_, index), Moved { workload, pods: changes }) in moved {
            let mut added = changes.iter().filter(|(_, pods)| **pods > 0).peekable();
            if let Some(obstacle) = added.peek().and_then(|_| self.obstacle(pods, Pods::Of(workload, index))) {
                added.for_each(|(&slot, _)| visit(&obstacle, slot));
            }
        }
    }

    /// Plain pods meet only those that select pods, and the other way round.
    fn against(&self, pods: Pods) -> &[HashMap<usize, Resident>] {
        &self.tiers[..=PLAIN - tier(pods.separation())]
    }

    fn obstacles(&self, nodes: &Nodes, pods: Pods, only_outside: bool) -> Rc<[Obstacle]> {
        let mut obstacles = Vec::new();
        for resident in self.against(pods).iter().flat_map(HashMap::values) {
            match resident {
                Resident::Outside(object) => {
                    let Spec::Pod(pod) = &object.spec else { continue };
                    let PodPurpose::Outside { node } = &pod.purpose else { continue };
                    let Some(mut obstacle) = self.obstacle(pods, Pods::Outside(object)) else { continue };
                    obstacle.pods.extend(nodes.slot(node).map(|slot| (slot, 1)));
                    obstacles.push(obstacle);
                }
                Resident::Placed(..) if only_outside => {}
                Resident::Placed(workload, admission) => {
                    for (other, placement) in Pods::placed(workload, admission) {
                        let Some(mut obstacle) = other.and_then(|other| self.obstacle(pods, other)) else { continue };
                        add_runs(&mut obstacle.pods, nodes, placement, 1);
                        obstacles.push(obstacle);
                    }
                }
            }
        }
        obstacles.into()
    }

    /// With no nodes yet.
    fn obstacle(&self, pods: Pods, other: Pods) -> Option<Obstacle> {
        let conflicts = pods.conflicts(other, &self.namespaces);
        (!conflicts.is_empty() && pods.id().0 != other.id().0).then(|| Obstacle {
            id: other.id(),
            owner: other.key().clone(),
            is_outside: matches!(other, Pods::Outside(_)),
            conflicts,
            pods: BTreeMap::new(),
        })
    }

    fn list(&mut self, tier: usize, address: usize, resident: Option<Resident>) {
        match resident {
            Some(resident) => self.tiers[tier].insert(address, resident),
            None => self.tiers[tier].remove(&address),
        };
    }
}

impl<'a> Pods<'a> {
    /// Each placement of an admission, with whose it is.
    pub(crate) fn placed<'p>(
        workload: &'a Arc<Workload>,
        admission: &'p Admission,
    ) -> impl Iterator<Item = (Option<Pods<'a>>, &'p Placement)> {
        let pod_sets = admission.pod_sets.iter().enumerate();
        pod_sets.filter_map(|(index, held)| {
            held.placement.placement().map(|placement| (Pods::named(workload, index, &held.name), placement))
        })
    }
}

impl Moves {
    pub(in crate::placement) fn shift(&mut self, fleet: &Fleet, pods: Pods, placement: &Placement, sign: i64) {
        let Pods::Of(workload, _) = pods else { return };
        if fleet.residents.selecting > 0 || pods.separation().binds() {
            let fresh = || Moved { workload: workload.clone(), pods: BTreeMap::new() };
            let moved = self.moved.entry(pods.id()).or_insert_with(fresh);
            add_runs(&mut moved.pods, &fleet.nodes, placement, sign);
            moved.pods.retain(|_, pods| *pods != 0);
            if moved.pods.is_empty() {
                self.moved.remove(&pods.id());
            }
        }
    }
}

fn add_runs(pods: &mut BTreeMap<Slot, i64>, nodes: &Nodes, placement: &Placement, sign: i64) {
    for run in placement.runs.iter().filter(|run| run.takes_room() && run.pods > 0) {
        if let Some(slot) = nodes.slot(&run.node) {
            *pods.entry(slot).or_default() += sign * i64::from(run.pods);
        }
    }
}
