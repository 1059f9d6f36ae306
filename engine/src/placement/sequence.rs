//! Places units one after another, trying other orders and other domains when that fails or could be tighter.

use std::collections::BTreeSet;

use super::board::Board;
use super::budget::{self, Budget, Spent};
use super::pack::Packing;
use super::problem::{Layout, Unit};
use super::search::MOST_PARTS;
use super::tighten::{Best, add};
use super::tree::{Domain, Spread};

/// Some valid layout, from packing each unit quickly. The first order is tried in full whatever the budget.
pub(super) fn any_order(board: &mut Board, scopes: &[Domain], budget: &mut Budget) -> Option<Layout> {
    let mut order = board.problem.units.clone();
    order.sort_by_key(|unit| (std::cmp::Reverse(unit.required.max(scopes[unit.main].depth)), !unit.compact));
    for attempt in 0..2 * order.len() + 1 {
        let stuck = order.iter().position(|&unit| {
            let packing = board.pack(unit, scopes[unit.main], 0, budget);
            packing.map(|packing| board.put(unit, packing)).is_none()
        });
        let layout = board.lift_all();
        match stuck {
            None => return Some(layout),
            Some(stuck) if stuck == 0 || budget.left() == 0 => break,
            Some(_) if attempt == 0 => {
                // The largest pods and those with the fewest places go first.
                board.catch_up(0..scopes.len());
                order.sort_by_key(|unit| board.table(unit.main).room(scopes[unit.main]));
            }
            Some(stuck) => order[..=stuck].rotate_right(1),
        }
    }
    None
}

/// Plain best fit of each unit in the order written. Starting from this too, a gang is never looser than that.
pub(super) fn as_written(board: &mut Board, scopes: &[Domain], budget: &mut Budget) -> Option<Layout> {
    let fits = board.problem.units.clone().into_iter().all(|unit| {
        let packing = board.best_fit(unit, scopes[unit.main], budget);
        packing.map(|packing| board.put(unit, packing)).is_some()
    });
    Some(board.lift_all()).filter(|_| fits)
}

/// A branch-and-bound search over which unit goes next, and where.
pub(super) struct Sequencer<'s, 'a> {
    board: &'s mut Board<'a>,
    scopes: &'s [Domain],
    best: &'s mut Best,
    /// How many domains of each depth a unit tries besides its tightest.
    alternatives: usize,
    seen: BTreeSet<Layout>,
}

impl<'s, 'a> Sequencer<'s, 'a> {
    pub(super) fn improve(
        board: &'s mut Board<'a>,
        scopes: &'s [Domain],
        best: &'s mut Best,
        alternatives: usize,
        budget: &mut Budget,
    ) {
        let mut waiting = board.problem.units.clone();
        if waiting.len() <= MOST_PARTS {
            waiting.sort_by_key(|unit| !unit.compact);
            let mut sequencer = Sequencer { board, scopes, best, alternatives, seen: BTreeSet::new() };
            if sequencer.extend(&waiting, &Spread::new(), budget).is_err() {
                sequencer.board.lift_all();
            }
        }
    }

    /// `spread` is that of the units that are down.
    fn extend(&mut self, waiting: &[Unit], spread: &Spread, budget: &mut Budget) -> Result<(), Spent> {
        budget.spend(100 + 10 * self.board.layout.iter().map(Vec::len).sum::<usize>())?;
        if !self.seen.insert(self.board.layout.clone()) {
            return Ok(());
        }
        // Each unit at its tightest as things stand. Putting others down can only make that worse.
        let (mut tightest, mut bound) = (Vec::new(), spread.clone());
        for &unit in waiting {
            let Some(packing) = self.board.pack(unit, self.scopes[unit.main], budget::PACKING, budget) else {
                return Ok(());
            };
            bound = add(&bound, &self.cost(unit, &packing));
            tightest.push(packing);
        }
        if waiting.is_empty() {
            self.best.offer(&self.board.problem, self.board.layout.clone());
        }
        for (at, (&unit, tightest)) in waiting.iter().zip(tightest).enumerate() {
            let rest = [&waiting[..at], &waiting[at + 1..]].concat();
            let mut packings = vec![tightest];
            if !rest.is_empty() && bound < self.best.spread {
                self.add_alternatives(unit, &mut packings, budget);
            }
            for packing in packings {
                if bound >= self.best.spread {
                    return Ok(());
                }
                let spread = add(spread, &self.cost(unit, &packing));
                self.board.put(unit, packing);
                self.extend(&rest, &spread, budget)?;
                self.board.lift(unit);
            }
        }
        Ok(())
    }

    fn add_alternatives(&mut self, unit: Unit, packings: &mut Vec<Packing>, budget: &mut Budget) {
        let (scope, part) = (self.scopes[unit.main], &self.board.problem.parts[unit.main]);
        let (tree, count) = (part.tree, part.count);
        packings.extend(self.board.best_fit(unit, scope, budget).filter(|packing| !packings.contains(packing)));
        for depth in (scope.depth + 1..=tree.node_depth()).rev().filter(|_| self.alternatives > 0) {
            self.board.catch_up(unit.parts());
            let table = self.board.table(unit.main);
            let mut domains: Vec<Domain> = table.holding(tree, scope, depth, count).collect();
            budget.note(tree.below(scope, depth).len() + 50 * domains.len());
            domains.sort_by_cached_key(|&domain| table.snugness(tree, domain));
            for domain in domains.into_iter().take(self.alternatives) {
                let packing = self.board.pack(unit, domain, budget::PACKING, budget);
                packings.extend(packing.filter(|packing| !packings.contains(packing)));
            }
        }
    }

    fn cost(&self, unit: Unit, packing: &Packing) -> Spread {
        if unit.compact { packing.spread(self.board.problem.parts[unit.main].tree) } else { Spread::new() }
    }
}
