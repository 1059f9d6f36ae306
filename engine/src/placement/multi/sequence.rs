//! Places units one after another, trying other orders and other domains when that fails or could be tighter.

use std::collections::BTreeSet;

use super::best::{Best, add};
use super::search::MOST_PARTS;
use crate::placement::budget::{self, Budget, Spent};
use crate::placement::fleet::tree::{Domain, Spread};
use crate::placement::problem::{Layout, Unit};
use crate::placement::search_state::SearchState;
use crate::placement::single::pack::Packing;

/// Some valid layout, from packing each unit quickly. The first order is tried in full whatever the budget.
pub(crate) fn any_order(search_state: &mut SearchState, scopes: &[Domain], budget: &mut Budget) -> Option<Layout> {
    let mut order = search_state.problem.units.clone();
    order.sort_by_key(|unit| (std::cmp::Reverse(unit.required.max(scopes[unit.main].depth)), !unit.compact));
    for attempt in 0..2 * order.len() + 1 {
        let stuck = order.iter().position(|&unit| {
            let packing = search_state.pack(unit, scopes[unit.main], 0, budget);
            packing.map(|packing| search_state.put(unit, packing)).is_none()
        });
        let layout = search_state.lift_all();
        match stuck {
            None => return Some(layout),
            Some(stuck) if stuck == 0 || budget.left() == 0 => break,
            Some(_) if attempt == 0 => {
                // The largest pods and those with the fewest places go first.
                search_state.catch_up(0..scopes.len());
                order.sort_by_key(|unit| search_state.table(unit.main).room(scopes[unit.main]));
            }
            Some(stuck) => order[..=stuck].rotate_right(1),
        }
    }
    None
}

/// Plain best fit of each unit in the order written. Starting from this too, a gang is never looser than that.
pub(crate) fn as_written(search_state: &mut SearchState, scopes: &[Domain], budget: &mut Budget) -> Option<Layout> {
    let fits = search_state.problem.units.clone().into_iter().all(|unit| {
        let packing = search_state.best_fit(unit, scopes[unit.main], budget);
        packing.map(|packing| search_state.put(unit, packing)).is_some()
    });
    Some(search_state.lift_all()).filter(|_| fits)
}

/// A branch-and-bound search over which unit goes next, and where.
pub(crate) struct Sequencer<'s, 'a> {
    search_state: &'s mut SearchState<'a>,
    scopes: &'s [Domain],
    best: &'s mut Best,
    /// How many domains of each depth a unit tries besides its tightest.
    alternatives: usize,
    seen: BTreeSet<Layout>,
}

impl<'s, 'a> Sequencer<'s, 'a> {
    pub(crate) fn improve(
        search_state: &'s mut SearchState<'a>,
        scopes: &'s [Domain],
        best: &'s mut Best,
        alternatives: usize,
        budget: &mut Budget,
    ) {
        let mut waiting = search_state.problem.units.clone();
        if waiting.len() <= MOST_PARTS {
            waiting.sort_by_key(|unit| !unit.compact);
            let mut sequencer = Sequencer { search_state, scopes, best, alternatives, seen: BTreeSet::new() };
            if sequencer.extend(&waiting, &Spread::new(), budget).is_err() {
                sequencer.search_state.lift_all();
            }
        }
    }

    /// `spread` is that of the units that are down.
    fn extend(&mut self, waiting: &[Unit], spread: &Spread, budget: &mut Budget) -> Result<(), Spent> {
        budget.spend(100 + 10 * self.search_state.layout.iter().map(Vec::len).sum::<usize>())?;
        if !self.seen.insert(self.search_state.layout.clone()) {
            return Ok(());
        }
        // Each unit at its tightest as things stand. Putting others down can only make that worse.
        let (mut tightest, mut bound) = (Vec::new(), spread.clone());
        for &unit in waiting {
            let Some(packing) = self.search_state.pack(unit, self.scopes[unit.main], budget::PACKING, budget) else {
                return Ok(());
            };
            bound = add(&bound, &self.cost(unit, &packing));
            tightest.push(packing);
        }
        if waiting.is_empty() {
            self.best.offer(&self.search_state.problem, self.search_state.layout.clone());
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
                self.search_state.put(unit, packing);
                self.extend(&rest, &spread, budget)?;
                self.search_state.lift(unit);
            }
        }
        Ok(())
    }

    fn add_alternatives(&mut self, unit: Unit, packings: &mut Vec<Packing>, budget: &mut Budget) {
        let (scope, part) = (self.scopes[unit.main], &self.search_state.problem.parts[unit.main]);
        let (tree, count) = (part.tree, part.count);
        packings.extend(self.search_state.best_fit(unit, scope, budget).filter(|packing| !packings.contains(packing)));
        for depth in (scope.depth + 1..=tree.node_depth()).rev().filter(|_| self.alternatives > 0) {
            self.search_state.catch_up(unit.parts());
            let table = self.search_state.table(unit.main);
            let mut domains: Vec<Domain> = table.holding(tree, scope, depth, count).collect();
            budget.note(tree.below(scope, depth).len() + 50 * domains.len());
            domains.sort_by_cached_key(|&domain| table.fit_order(tree, domain));
            for domain in domains.into_iter().take(self.alternatives) {
                let packing = self.search_state.pack(unit, domain, budget::PACKING, budget);
                packings.extend(packing.filter(|packing| !packings.contains(packing)));
            }
        }
    }

    fn cost(&self, unit: Unit, packing: &Packing) -> Spread {
        if unit.compact { packing.spread(self.search_state.problem.parts[unit.main].tree) } else { Spread::new() }
    }
}
