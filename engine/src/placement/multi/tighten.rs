//! Makes a valid layout of several units tighter, until it cannot be or the budget is spent.

use super::best::{Best, add, total_spread};
use super::search::Search;
use super::sequence::{Sequencer, as_written};
use crate::placement::budget::{self, Budget};
use crate::placement::fleet::tree::{Domain, Spread};
use crate::placement::problem::{Layout, Unit};
use crate::placement::search_state::SearchState;

/// How many smaller sets of domains a unit tries at one depth.
const SETS_TRIED: usize = 16;

/// Keeps each part within its scope.
pub(crate) fn tighten(
    search_state: &mut SearchState,
    scopes: &[Domain],
    layout: Layout,
    budget: &mut Budget,
) -> Layout {
    let layout = repack(search_state, scopes, layout, budget);
    let mut best = Best { spread: total_spread(&search_state.problem, &layout), layout };
    // Staying near the pods that are kept matters more than the spread of the new ones.
    if search_state.problem.parts.iter().any(|part| !part.near.is_empty()) {
        return best.layout;
    }
    let floors: Vec<Spread> =
        search_state.problem.units.clone().into_iter().map(|unit| alone(search_state, scopes, unit, budget)).collect();
    let floor = floors.iter().fold(Spread::new(), |sum, floor| add(&sum, floor));
    if best.spread > floor
        && let Some(layout) = as_written(search_state, scopes, budget)
    {
        let layout = repack(search_state, scopes, layout, budget);
        best.offer(&search_state.problem, layout);
    }
    for alternatives in [0, 2, 8] {
        if best.spread > floor {
            let share = budget.left() / 3;
            budget.lend(share, |budget| Sequencer::improve(search_state, scopes, &mut best, alternatives, budget));
        }
    }
    if best.spread > floor {
        let layout = repack(search_state, scopes, best.layout.clone(), budget);
        best.offer(&search_state.problem, layout);
    }
    let mut search = Search::new(search_state, &[]);
    for depth in 1..=floor.len() {
        while best.spread[..depth] > floor[..depth]
            && vacate_one(search_state, scopes, &mut search, depth, &mut best, budget)
        {}
    }
    best.layout
}

/// Packs each unit again with the others where they are, for as long as that helps.
fn repack(search_state: &mut SearchState, scopes: &[Domain], layout: Layout, budget: &mut Budget) -> Layout {
    search_state.put_all(layout);
    let mut units = search_state.problem.units.clone();
    units.sort_by_key(|unit| unit.compact);
    loop {
        let mut is_tighter = false;
        for &unit in &units {
            let (old, tree) = (search_state.lift(unit), search_state.problem.parts[unit.main].tree);
            let new = search_state.pack(unit, scopes[unit.main], budget::PACKING, budget);
            let is_free = !unit.compact || !search_state.problem.parts[unit.main].near.is_empty();
            let new = new.filter(|new| is_free || new.spread(tree) <= old.spread(tree));
            is_tighter |= !is_free && new.as_ref().is_some_and(|new| new.spread(tree) < old.spread(tree));
            search_state.put(unit, new.unwrap_or(old));
        }
        if !is_tighter || budget.left() == 0 {
            return search_state.lift_all();
        }
    }
}

/// The unit's spread if it had the nodes to itself.
fn alone(search_state: &mut SearchState, scopes: &[Domain], unit: Unit, budget: &mut Budget) -> Spread {
    let packing = unit.compact.then(|| search_state.pack(unit, scopes[unit.main], budget::PACKING, budget)).flatten();
    packing.map_or_else(Spread::new, |packing| packing.spread(search_state.problem.parts[unit.main].tree))
}

/// Searches for a layout in which one unit uses one domain less at this depth, and no other uses more.
fn vacate_one(
    search_state: &mut SearchState,
    scopes: &[Domain],
    search: &mut Search,
    depth: usize,
    best: &mut Best,
    budget: &mut Budget,
) -> bool {
    let units = search_state.problem.units.clone();
    let trees: Vec<_> = search_state.problem.parts.iter().map(|part| part.tree).collect();
    let counts = |unit: &Unit| unit.compact && unit.required < depth && depth <= trees[unit.main].node_depth();
    let mut used: Vec<Option<Vec<usize>>> = vec![None; trees.len()];
    for unit in units.iter().filter(|unit| counts(unit)) {
        let spots = unit.parts().flat_map(|part| &best.layout[part]);
        let mut domains: Vec<usize> = spots.map(|&(node, _)| trees[unit.main].around(node, depth).index).collect();
        domains.sort_unstable();
        domains.dedup();
        unit.parts().for_each(|part| used[part] = Some(domains.clone()));
    }
    for unit in units.into_iter().filter(counts) {
        let held = used[unit.main].clone().unwrap_or_default();
        for domains in smaller_sets(search_state, scopes, unit, depth, &held, budget) {
            if budget.left() == 0 {
                return false;
            }
            let mut allowed = used.clone();
            unit.parts().for_each(|part| allowed[part] = Some(domains.clone()));
            let allows = |part: usize, node: usize| {
                allowed[part]
                    .as_ref()
                    .is_none_or(|domains| domains.binary_search(&trees[part].around(node, depth).index).is_ok())
            };
            let found = budget
                .lend(budget::TIGHTENING / 8, |budget| search.solve(search_state, scopes.to_vec(), allows, budget));
            if let Ok(Some(layout)) = found {
                let layout = repack(search_state, scopes, layout, budget);
                if best.offer(&search_state.problem, layout) {
                    return true;
                }
            }
        }
    }
    false
}

/// A few sets of one domain less than `held` that would hold the unit alone: `held` without one, then the roomiest.
fn smaller_sets(
    search_state: &mut SearchState,
    scopes: &[Domain],
    unit: Unit,
    depth: usize,
    held: &[usize],
    budget: &mut Budget,
) -> Vec<Vec<usize>> {
    search_state.catch_up(unit.parts());
    let (part, room) = (&search_state.problem.parts[unit.main], search_state.table(unit.main).row(depth));
    if held.len() < 2 {
        return Vec::new();
    }
    let mut parents: Vec<usize> = held.iter().map(|&index| part.tree.parent(depth, index)).collect();
    parents.dedup();
    let siblings = parents.iter().flat_map(|&index| part.tree.children(Domain { depth: depth - 1, index }));
    let mut roomiest: Vec<usize> =
        siblings.filter(|&index| part.tree.overlap(scopes[unit.main], Domain { depth, index }).is_some()).collect();
    budget.note(50 * roomiest.len());
    roomiest.sort_by_key(|&index| std::cmp::Reverse(room[index]));

    let mut least = held.to_vec();
    least.sort_by_key(|&index| room[index]);
    let without = |gone: usize| held.iter().copied().filter(|&index| index != gone).collect();
    let mut sets: Vec<Vec<usize>> = least.into_iter().take(SETS_TRIED / 2).map(without).collect();
    let holds = |set: &Vec<usize>| set.iter().map(|&index| room[index]).sum::<u64>() >= part.count;
    sets.retain(holds);
    for picks in subsets(roomiest.len(), held.len() - 1).take(4 * SETS_TRIED) {
        budget.note(20 + 10 * picks.len());
        let mut set: Vec<usize> = picks.into_iter().map(|pick| roomiest[pick]).collect();
        set.sort_unstable();
        if sets.len() < SETS_TRIED && holds(&set) && !sets.contains(&set) {
            sets.push(set);
        }
    }
    sets
}

/// The ways to pick `size` of the numbers below `of`, those with the lowest numbers first.
fn subsets(of: usize, size: usize) -> impl Iterator<Item = Vec<usize>> {
    std::iter::successors(Some((0..size).collect()), move |picks: &Vec<usize>| {
        let raised = (0..size).find(|&at| picks[at] + 1 < picks.get(at + 1).copied().unwrap_or(of))?;
        Some((0..raised).chain([picks[raised] + 1]).chain(picks[raised + 1..].iter().copied()).collect())
    })
}
