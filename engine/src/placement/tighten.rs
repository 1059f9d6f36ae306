//! Makes a valid layout of several units tighter, until it cannot be or the budget is spent.

use super::board::Board;
use super::budget::{self, Budget};
use super::problem::{Layout, Problem, Unit};
use super::search::Search;
use super::sequence::{Sequencer, as_written};
use super::tree::{Domain, Spread};

/// The tightest layout so far.
pub(super) struct Best {
    layout: Layout,
    /// Summed over the compact units.
    pub(super) spread: Spread,
}

/// How many smaller sets of domains a unit tries at one depth.
const SETS_TRIED: usize = 16;

/// Keeps each part within its scope.
pub(super) fn tighten(board: &mut Board, scopes: &[Domain], layout: Layout, budget: &mut Budget) -> Layout {
    let layout = repack(board, scopes, layout, budget);
    let mut best = Best { spread: total_spread(&board.problem, &layout), layout };
    // Staying near the pods that are kept matters more than the spread of the new ones.
    if board.problem.parts.iter().any(|part| !part.near.is_empty()) {
        return best.layout;
    }
    let floors: Vec<Spread> =
        board.problem.units.clone().into_iter().map(|unit| alone(board, scopes, unit, budget)).collect();
    let floor = floors.iter().fold(Spread::new(), |sum, floor| add(&sum, floor));
    if best.spread > floor
        && let Some(layout) = as_written(board, scopes, budget)
    {
        let layout = repack(board, scopes, layout, budget);
        best.offer(&board.problem, layout);
    }
    for alternatives in [0, 2, 8] {
        if best.spread > floor {
            let share = budget.left() / 3;
            budget.lend(share, |budget| Sequencer::improve(board, scopes, &mut best, alternatives, budget));
        }
    }
    if best.spread > floor {
        let layout = repack(board, scopes, best.layout.clone(), budget);
        best.offer(&board.problem, layout);
    }
    let mut search = Search::new(&board.problem, &[]);
    for depth in 1..=floor.len() {
        while best.spread[..depth] > floor[..depth] && vacate_one(board, scopes, &mut search, depth, &mut best, budget)
        {
        }
    }
    best.layout
}

pub(super) fn add(one: &Spread, other: &Spread) -> Spread {
    (0..one.len().max(other.len())).map(|at| one.get(at).unwrap_or(&0) + other.get(at).unwrap_or(&0)).collect()
}

impl Best {
    /// Returns whether the layout is tighter.
    pub(super) fn offer(&mut self, problem: &Problem, layout: Layout) -> bool {
        let spread = total_spread(problem, &layout);
        let is_tighter = spread < self.spread;
        if is_tighter {
            *self = Best { layout, spread };
        }
        is_tighter
    }
}

/// Packs each unit again with the others where they are, for as long as that helps.
fn repack(board: &mut Board, scopes: &[Domain], layout: Layout, budget: &mut Budget) -> Layout {
    board.put_all(layout);
    let mut units = board.problem.units.clone();
    units.sort_by_key(|unit| unit.compact);
    loop {
        let mut is_tighter = false;
        for &unit in &units {
            let (old, tree) = (board.lift(unit), board.problem.parts[unit.main].tree);
            let new = board.pack(unit, scopes[unit.main], budget::PACKING, budget);
            let is_free = !unit.compact || !board.problem.parts[unit.main].near.is_empty();
            let new = new.filter(|new| is_free || new.spread(tree) <= old.spread(tree));
            is_tighter |= !is_free && new.as_ref().is_some_and(|new| new.spread(tree) < old.spread(tree));
            board.put(unit, new.unwrap_or(old));
        }
        if !is_tighter || budget.left() == 0 {
            return board.lift_all();
        }
    }
}

/// The unit's spread if it had the nodes to itself.
fn alone(board: &mut Board, scopes: &[Domain], unit: Unit, budget: &mut Budget) -> Spread {
    let packing = unit.compact.then(|| board.pack(unit, scopes[unit.main], budget::PACKING, budget)).flatten();
    packing.map_or_else(Spread::new, |packing| packing.spread(board.problem.parts[unit.main].tree))
}

/// Searches for a layout in which one unit uses one domain less at this depth, and no other uses more.
fn vacate_one(
    board: &mut Board,
    scopes: &[Domain],
    search: &mut Search,
    depth: usize,
    best: &mut Best,
    budget: &mut Budget,
) -> bool {
    let units = board.problem.units.clone();
    let trees: Vec<_> = board.problem.parts.iter().map(|part| part.tree).collect();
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
        for domains in smaller_sets(board, scopes, unit, depth, &held, budget) {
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
            let found =
                budget.lend(budget::TIGHTENING / 8, |budget| search.solve(board, scopes.to_vec(), allows, budget));
            if let Ok(Some(layout)) = found {
                let layout = repack(board, scopes, layout, budget);
                if best.offer(&board.problem, layout) {
                    return true;
                }
            }
        }
    }
    false
}

/// A few sets of one domain less than `held` that would hold the unit alone: `held` without one, then the roomiest.
fn smaller_sets(
    board: &mut Board,
    scopes: &[Domain],
    unit: Unit,
    depth: usize,
    held: &[usize],
    budget: &mut Budget,
) -> Vec<Vec<usize>> {
    board.catch_up(unit.parts());
    let (part, room) = (&board.problem.parts[unit.main], board.table(unit.main).row(depth));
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

fn total_spread(problem: &Problem, layout: &Layout) -> Spread {
    problem.units.iter().filter(|unit| unit.compact).fold(Spread::new(), |sum, unit| {
        let mut nodes: Vec<usize> = unit.parts().flat_map(|part| &layout[part]).map(|(node, _)| *node).collect();
        nodes.sort_unstable();
        add(&sum, &problem.parts[unit.main].tree.spread(nodes.into_iter()))
    })
}
