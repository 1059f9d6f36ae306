//! Plans a gang: first some valid placement, then a tighter one.

use super::Refusal;
use super::board::Board;
use super::budget::{self, Budget, Spent};
use super::problem::{Layout, Problem, Tie};
use super::search::Search;
use super::sequence::any_order;
use super::ties::{Choices, lacks_resources};
use super::tighten::tighten;
use super::tree::Domain;
use crate::model::Level;

pub(super) fn is_feasible(mut board: Board) -> bool {
    if board.problem.units.len() < 2 { each_fits_alone(&mut board) } else { find(&mut board).is_ok() }
}

pub(super) fn plan(board: &mut Board) -> Result<Layout, Refusal> {
    if board.problem.units.len() < 2 {
        return pack_alone(board).ok_or(Refusal::DoesNotFit);
    }
    let (mut layout, mut ties) = (find(board)?, board.problem.ties.clone());
    let mut budget = Budget::new(budget::TIGHTENING);
    if board.problem.together {
        budget.lend(budget::TIGHTENING / 2, |budget| gather(board, &mut layout, &mut ties, budget));
    }
    let scopes = chosen_scopes(&board.problem, &ties, &layout);
    Ok(tighten(board, &scopes, layout, &mut budget))
}

fn pack_alone(board: &mut Board) -> Option<Layout> {
    let mut layout = std::mem::take(&mut board.layout);
    if let Some(&unit) = board.problem.units.first() {
        let scope = board.problem.parts[unit.main].scope;
        let packing = board.packer(unit).pack(scope, budget::PACKING)?;
        layout[unit.main] = packing.spots;
        unit.leader.zip(packing.leader).into_iter().for_each(|(part, node)| layout[part].push((node, 1)));
    }
    Some(layout)
}

fn each_fits_alone(board: &mut Board) -> bool {
    (0..board.problem.units.len()).all(|at| {
        let unit = board.problem.units[at];
        let scope = board.problem.parts[unit.main].scope;
        board.packer(unit).fits(scope)
    })
}

fn find(board: &mut Board) -> Result<Layout, Refusal> {
    if !each_fits_alone(board) {
        return Err(Refusal::DoesNotFit);
    }
    let ties = board.problem.ties.clone();
    let found = find_within(board, &ties, &mut Budget::new(budget::FINDING));
    found.map_err(|Spent| Refusal::BudgetSpent)?.ok_or(Refusal::DoesNotFit)
}

/// Tries the units one after another in each choice of shared domains, and then searches.
fn find_within(board: &mut Board, ties: &[Tie], budget: &mut Budget) -> Result<Option<Layout>, Spent> {
    let mut choices = Choices::new(ties, board.problem.scopes());
    let reserve = budget.left() / 4 * 3;
    while budget.left() >= reserve {
        let Some(scopes) = choices.next(board, budget, |_, _, _| Ok(false))? else { break };
        if let Some(layout) = budget.lend(budget::SEQUENCING, |budget| any_order(board, &scopes, budget)) {
            return Ok(Some(layout));
        }
    }
    let scopes = board.problem.scopes();
    if lacks_resources(board, (0, 0), &scopes, budget)? {
        return Ok(None);
    }
    Search::new(&board.problem, ties).solve(board, scopes, |_, _| true, budget)
}

/// Moves all units into one domain of ever narrower levels, for as long as they fit.
fn gather(board: &mut Board, layout: &mut Layout, ties: &mut Vec<Tie>, budget: &mut Budget) {
    let (first, others) = (board.problem.parts[0].tree, ties.clone());
    for label in &first.labels {
        let level = Level::Label(label.clone());
        let depths = board.problem.parts.iter().enumerate().map(|(at, part)| Some((at, part.tree.depth_of(&level)?)));
        let Some(tie) = depths.collect::<Option<Tie>>() else { continue };
        if others.iter().any(|held| held.len() == tie.len() && held[0].1 >= tie[0].1) {
            continue;
        }
        let narrower: Vec<Tie> = [tie].into_iter().chain(others.iter().cloned()).collect();
        let Ok(Some(found)) = find_within(board, &narrower, budget) else { return };
        (*layout, *ties) = (found, narrower);
    }
}

/// Each part's scope, narrowed to the domains that its ties have in this layout.
fn chosen_scopes(problem: &Problem, ties: &[Tie], layout: &Layout) -> Vec<Domain> {
    let mut scopes = problem.scopes();
    for &(part, depth) in ties.iter().flatten() {
        if depth > scopes[part].depth {
            scopes[part] = problem.parts[part].tree.around(layout[part][0].0, depth);
        }
    }
    scopes
}
