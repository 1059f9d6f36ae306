//! A problem with the room that it is solved in. Units are put down and lifted again as the search goes.

use std::sync::MutexGuard;

use super::budget::Budget;
use super::fleet::cache::{Cache, TableId};
use super::fleet::nodes::{Demand, Slot};
use super::fleet::room::{Overlay, Room};
use super::fleet::table::Table;
use super::fleet::tree::{Domain, NodeCounts};
use super::problem::{Layout, Problem, Unit};
use super::separation::Marks;
use super::single::pack::{Leader, Packer, Packing};
use super::{Fleet, Gang, Unplaceable};

pub(super) struct SearchState<'a> {
    pub(super) problem: Problem<'a>,
    pub(super) room: Room<'a>,
    /// What is put down.
    pub(super) layout: Layout,
    cache: MutexGuard<'a, Cache>,
    /// By part.
    tables: Vec<TableId>,
}

/// The steps that putting pods on one node counts as, with the upkeep of the tables.
const STEPS_PER_SPOT: usize = 200;
const STEPS_PER_PACKING_STEP: usize = 8;

impl<'a> SearchState<'a> {
    /// With no `working`, the nodes are empty of other workloads.
    pub(super) fn new(
        fleet: &'a Fleet,
        working: Option<&'a Overlay>,
        gang: &Gang<'a>,
    ) -> Result<SearchState<'a>, Unplaceable> {
        Ok(SearchState::over(fleet, working, gang, Problem::new(fleet, gang)?))
    }

    pub(super) fn over(
        fleet: &'a Fleet,
        working: Option<&'a Overlay>,
        gang: &Gang<'a>,
        mut problem: Problem<'a>,
    ) -> SearchState<'a> {
        let nodes = &fleet.nodes;
        let mut room = Room::new(nodes, working);
        let marks = Marks::of(fleet, working.map(|working| &working.moves), gang);
        mark(&mut room, &mut problem, marks);
        for (member, ask) in gang.members.iter().zip(&problem.asks) {
            let Some(kept) = member.kept else { continue };
            kept.failed.iter().filter_map(|name| nodes.slot(name)).for_each(|slot| room.bar(slot));
            if working.is_none() {
                let demand = nodes.demand(&kept.placement.per_pod);
                for survivor in ask.survivors.iter().filter(|survivor| !survivor.run.done) {
                    if let Some(slot) = nodes.slot(&survivor.run.node) {
                        room.own.take(slot, &demand, survivor.ranks.len() as i64);
                    }
                }
            }
        }
        let mut cache = fleet.cache.lock();
        let tables = problem.parts.iter().map(|part| {
            let (flavor, filter) = (gang.members[part.member].flavor, problem.asks[part.member].filter);
            cache.open(&room, flavor, filter, &part.demand, &part.grains)
        });
        let tables = tables.collect();
        SearchState { layout: vec![NodeCounts::new(); problem.parts.len()], problem, room, cache, tables }
    }

    /// Shuts just these nodes to the members that are kept out of exclusive domains.
    pub(super) fn fence(&mut self, sorted: &[Slot]) {
        for (member, _) in self.problem.asks.iter().enumerate().filter(|(_, ask)| ask.is_kept_out) {
            let before = self.room.marks.fence(member, sorted.to_vec());
            before.iter().chain(sorted).for_each(|&slot| self.room.own.touch(slot));
        }
    }

    /// Brings these parts' tables up to date with what is put down.
    pub(super) fn catch_up(&mut self, parts: impl Iterator<Item = usize>) {
        parts.for_each(|part| self.cache.catch_up(self.tables[part], &self.room, self.problem.parts[part].tree));
    }

    /// As of the last [`SearchState::catch_up`].
    pub(super) fn table(&self, part: usize) -> &Table {
        self.cache.table(self.tables[part])
    }

    pub(super) fn packer(&mut self, unit: Unit) -> Packer<'_> {
        self.catch_up(unit.parts());
        let leader = |part: usize| Leader {
            demand: &self.problem.parts[part].demand,
            table: self.table(part),
            has_same_nodes: self.tables[part].has_same_nodes(self.tables[unit.main]),
        };
        let (part, table, leader) = (&self.problem.parts[unit.main], self.table(unit.main), unit.leader.map(leader));
        Packer::new(part, table, &self.room, leader, unit)
    }

    /// Packs a unit that is not down, with up to `effort` steps for making it tight.
    pub(super) fn pack(&mut self, unit: Unit, scope: Domain, effort: u64, budget: &mut Budget) -> Option<Packing> {
        let effort = effort.min(budget.left() / STEPS_PER_PACKING_STEP as u64);
        self.counted(unit, budget, |packer| packer.pack(scope, effort))
    }

    pub(super) fn best_fit(&mut self, unit: Unit, scope: Domain, budget: &mut Budget) -> Option<Packing> {
        let wanted = self.problem.asks[self.problem.parts[unit.main].member].wanted;
        self.counted(unit, budget, |packer| packer.best_fit(scope, wanted))
    }

    pub(super) fn put(&mut self, unit: Unit, packing: Packing) {
        if let Some((part, node)) = unit.leader.zip(packing.leader) {
            self.replace(part, vec![(node, 1)]);
        }
        self.replace(unit.main, packing.spots);
    }

    pub(super) fn lift(&mut self, unit: Unit) -> Packing {
        let leader = unit.leader.and_then(|part| self.replace(part, NodeCounts::new()).first().map(|(node, _)| *node));
        Packing { spots: self.replace(unit.main, NodeCounts::new()), leader }
    }

    pub(super) fn lift_all(&mut self) -> Layout {
        (0..self.layout.len()).map(|part| self.replace(part, NodeCounts::new())).collect()
    }

    pub(super) fn put_all(&mut self, layout: Layout) {
        for (part, spots) in layout.into_iter().enumerate() {
            self.replace(part, spots);
        }
    }

    fn counted(
        &mut self,
        unit: Unit,
        budget: &mut Budget,
        pack: impl FnOnce(&Packer) -> Option<Packing>,
    ) -> Option<Packing> {
        let packer = self.packer(unit);
        let packing = pack(&packer);
        let spots = packing.as_ref().map_or(0, |packing| packing.spots.len());
        budget.note(STEPS_PER_PACKING_STEP * packer.steps() + STEPS_PER_SPOT * (4 + spots));
        packing
    }

    /// Returns where the part was.
    fn replace(&mut self, at: usize, spots: NodeCounts) -> NodeCounts {
        let part = &self.problem.parts[at];
        for (spots, sign) in [(&self.layout[at], -1), (&spots, 1)] {
            for &(node, pods) in spots {
                self.room.own.take(part.tree.slot(node), &part.demand, sign * pods as i64);
            }
        }
        std::mem::replace(&mut self.layout[at], spots)
    }
}

/// Has the pods that are kept apart ask for their marks, which those that stay where they are hold already.
fn mark(room: &mut Room, problem: &mut Problem, mut marks: Marks) {
    problem.asks.iter().enumerate().filter(|(_, ask)| ask.is_kept_out).for_each(|(member, _)| marks.require(member));
    if marks.is_any_needed() {
        marks.barred().for_each(|slot| room.own.touch(slot));
        for part in &mut problem.parts {
            part.demand.extend(marks.resource(part.member).map(|mark| (mark, 1)));
        }
        for (member, ask) in problem.asks.iter().enumerate() {
            let Some(mark) = marks.resource(member) else { continue };
            for survivor in ask.survivors.iter().filter(|survivor| !survivor.run.done) {
                if let Some(slot) = room.nodes.slot(&survivor.run.node) {
                    room.own.take(slot, &Demand::from_slice(&[(mark, 1)]), survivor.ranks.len() as i64);
                }
            }
        }
    }
    room.marks = marks;
}
