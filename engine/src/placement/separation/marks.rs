//! A gang's conflicts, restated as what each node has of each member's mark.

use std::collections::{BTreeMap, BTreeSet};

use super::{Conflict, Moves, Pods};
use crate::model::{Key, Name};
use crate::placement::fleet::nodes::{Resource, Slot};
use crate::placement::fleet::room::MOST_PODS;
use crate::placement::{Fleet, Gang, Member};

/// By member. Empty for a gang that nothing keeps apart.
#[derive(Default)]
pub(crate) struct Marks {
    marks: Vec<Mark>,
    /// What working them out counts as.
    pub(crate) steps: usize,
}

#[derive(Default)]
struct Mark {
    /// No two of its own pods may share a node.
    is_single: bool,
    /// The other members that it may not share a node with.
    rivals: Vec<usize>,
    /// Sorted: the nodes that other workloads' pods keep it off, and those that its own gang's exclusive Jobs do.
    barred: Vec<Slot>,
    fenced: Vec<Slot>,
    is_needed: bool,
}

/// Nodes that other pods keep a member off, for one cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeptOff {
    pub conflict: Conflict,
    /// In name order.
    pub nodes: Vec<Name>,
    /// In order, each with whether it is a Pod from outside and not a workload.
    pub by: Vec<(bool, Key)>,
}

/// Marks are numbered from here, two for each member: the odd one is for a single pod on each node.
const FIRST: Resource = 1 << 31;
const STEPS_PER_NODE: usize = 20;

impl Marks {
    /// With no `moves`, the nodes are empty of other workloads.
    pub(crate) fn of(fleet: &Fleet, moves: Option<&Moves>, gang: &Gang) -> Marks {
        let binds = gang.members.iter().any(|member| member.separation().binds());
        if !binds && fleet.residents.is_quiet() {
            return Marks::default();
        }
        let mut steps = 0;
        let mark = |(at, member): (usize, &Member)| {
            let Some(pods) = member.pods else { return Mark::default() };
            let barred = barred(fleet, moves, pods, &mut steps);
            let mut mark = Mark { barred, ..Mark::default() };
            if binds {
                steps += gang.members.len() * (1 + pods.separation().size_of_rules());
                let mut conflicting: Vec<_> = inner_conflicts(fleet, gang, at).map(|(other, _)| other).collect();
                conflicting.dedup();
                mark.is_single = conflicting.contains(&at);
                mark.rivals = conflicting.into_iter().filter(|&other| other != at).collect();
            }
            mark.is_needed = mark.is_single || !mark.rivals.is_empty() || !mark.barred.is_empty();
            mark
        };
        let marks = gang.members.iter().enumerate().map(mark).collect();
        Marks { marks, steps }
    }

    /// Makes sure that the member has a mark, so that it can be fenced.
    pub(crate) fn require(&mut self, member: usize) {
        self.marks[member].is_needed = true;
    }

    /// What the member's pods must ask for, if anything.
    pub(crate) fn resource(&self, member: usize) -> Option<Resource> {
        let mark = self.marks.get(member).filter(|mark| mark.is_needed)?;
        Some(FIRST + 2 * member as Resource + Resource::from(mark.is_single))
    }

    pub(crate) fn is_any_needed(&self) -> bool {
        self.marks.iter().any(|mark| mark.is_needed)
    }

    /// What a node that nothing bars has of a mark. `None` for any other resource.
    #[inline]
    pub(crate) fn capacity(&self, resource: Resource) -> Option<u64> {
        self.mark(resource).map(|mark| if mark.is_single { 1 } else { MOST_PODS })
    }

    /// What the node has left of a mark, where `held` gives what the gang's pods there have taken of any.
    pub(crate) fn free(&self, resource: Resource, slot: Slot, held: impl Fn(Resource) -> u64) -> u64 {
        let Some(mark) = self.mark(resource) else { return 0 };
        let is_shut = mark.barred.binary_search(&slot).is_ok()
            || mark.fenced.binary_search(&slot).is_ok()
            || mark.rivals.iter().filter_map(|&rival| self.resource(rival)).any(|rival| held(rival) > 0);
        self.capacity(resource).filter(|_| !is_shut).map_or(0, |capacity| capacity.saturating_sub(held(resource)))
    }

    pub(crate) fn are_rivals(&self, member: usize, other: usize) -> bool {
        self.marks.get(member).is_some_and(|mark| mark.rivals.binary_search(&other).is_ok())
    }

    /// The nodes that are barred to any member.
    pub(crate) fn barred(&self) -> impl Iterator<Item = Slot> {
        self.marks.iter().flat_map(|mark| mark.barred.iter().copied())
    }

    pub(crate) fn lift_bars(&mut self) {
        self.marks.iter_mut().for_each(|mark| mark.barred.clear());
    }

    /// Returns the nodes that it was fenced off before.
    pub(crate) fn fence(&mut self, member: usize, sorted: Vec<Slot>) -> Vec<Slot> {
        std::mem::replace(&mut self.marks[member].fenced, sorted)
    }

    /// Whether other workloads' pods keep these off any node of the placement.
    pub(crate) fn bars_any(fleet: &Fleet, moves: &Moves, pods: Pods, mut slots: impl Iterator<Item = Slot>) -> bool {
        if !pods.separation().binds() && fleet.residents.is_quiet() {
            return false;
        }
        let barred = barred(fleet, Some(moves), pods, &mut 0);
        !barred.is_empty() && slots.any(|slot| barred.binary_search(&slot).is_ok())
    }

    #[inline]
    fn mark(&self, resource: Resource) -> Option<&Mark> {
        self.marks.get((resource ^ FIRST) as usize / 2)
    }
}

/// Roughly the comparisons that it takes to set the gang's rules against its own members and all pods on the nodes.
pub(crate) fn cost(fleet: &Fleet, gang: &Gang) -> usize {
    let cost = |pods: Pods| {
        let others = gang.members.len() + fleet.residents.count_against(pods);
        pods.separation().size_of_rules().saturating_mul(others)
    };
    gang.members.iter().filter_map(|member| member.pods).map(cost).fold(0, usize::saturating_add)
}

/// What keeps a member's pods off the nodes of the gang's members, its own included, in their order.
pub(crate) fn inner_conflicts(fleet: &Fleet, gang: &Gang, at: usize) -> impl Iterator<Item = (usize, Conflict)> {
    let pairs = gang.members.iter().enumerate();
    let pairs = pairs.filter_map(move |(other, member)| Some((other, gang.members[at].pods?, member.pods?)));
    pairs
        .flat_map(|(other, own, theirs)| {
            own.conflicts(theirs, &fleet.residents.namespaces).into_iter().map(move |conflict| (other, conflict))
        })
        // The choice of domains sees to exclusive ones.
        .filter(|(_, conflict)| conflict.level().is_none() && !matches!(conflict, Conflict::Exclusive { .. }))
}

/// What other pods keep these off, of the nodes that `counts`.
pub(crate) fn kept_off(fleet: &Fleet, moves: &Moves, pods: Pods, counts: impl Fn(Slot) -> bool) -> Vec<KeptOff> {
    let nodes = &fleet.nodes;
    let mut by_conflict: BTreeMap<Conflict, Vec<_>> = BTreeMap::new();
    fleet.residents.each_obstacle(nodes, Some(moves), pods, |obstacle, slot| {
        for conflict in &obstacle.conflicts {
            by_conflict
                .entry(conflict.clone())
                .or_default()
                .push((slot, (obstacle.is_outside, obstacle.owner.clone())));
        }
    });
    let summary = |(conflict, mut occupied): (Conflict, Vec<(Slot, _)>)| {
        let place = |slot: Slot| conflict.level().map_or(Some(nodes.name(slot)), |level| nodes.label(slot, level));
        let places: BTreeSet<_> = occupied.iter().filter_map(|&(slot, _)| place(slot)).collect();
        let shut: Vec<_> = nodes.present().filter(|&at| place(at).is_some_and(|it| places.contains(it))).collect();
        let shut: Vec<_> = shut.into_iter().filter(|&slot| counts(slot)).collect();
        let places: BTreeSet<_> = shut.iter().filter_map(|&slot| place(slot)).collect();
        occupied.retain(|&(slot, _)| place(slot).is_some_and(|it| places.contains(it)));
        let names: BTreeSet<_> = shut.iter().map(|&slot| nodes.name(slot).clone()).collect();
        let by: BTreeSet<_> = occupied.into_iter().map(|(_, owner)| owner).collect();
        (!names.is_empty()).then(|| KeptOff { conflict, nodes: Vec::from_iter(names), by: Vec::from_iter(by) })
    };
    by_conflict.into_iter().filter_map(summary).collect()
}

/// Sorted. As in Kubernetes, a domain is all the nodes with one value of a label, and a node without it is in none.
fn barred(fleet: &Fleet, moves: Option<&Moves>, pods: Pods, steps: &mut usize) -> Vec<Slot> {
    let nodes = &fleet.nodes;
    let (mut slots, mut domains) = (Vec::new(), BTreeMap::<Name, BTreeSet<&Name>>::new());
    fleet.residents.each_obstacle(nodes, moves, pods, |obstacle, slot| {
        for conflict in &obstacle.conflicts {
            *steps += STEPS_PER_NODE;
            match conflict.level() {
                None => slots.push(slot),
                Some(level) => domains.entry(level.clone()).or_default().extend(nodes.label(slot, level)),
            }
        }
    });
    for (level, values) in &domains {
        *steps += STEPS_PER_NODE * nodes.len();
        slots.extend(nodes.present().filter(|&slot| nodes.label(slot, level).is_some_and(|it| values.contains(it))));
    }
    slots.sort_unstable();
    slots.dedup();
    slots
}
