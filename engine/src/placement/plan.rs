//! Plans a gang: first some valid placement, then a tighter one.

use super::Refusal;
use super::board::Board;
use super::budget::{self, Budget, Spent};
use super::problem::{Layout, Tie};
use super::ties::Choices;
use super::tree::Domain;

pub(super) fn is_feasible(mut board: Board) -> bool {
    each_fits_alone(&mut board) && (board.problem.units.len() < 2 || find(&mut board).is_ok())
}

pub(super) fn plan(board: &mut Board) -> Result<Layout, Refusal> {
    if let [unit] = board.problem.units[..] {
        let scope = board.problem.parts[unit.main].scope;
        let packing = board.packer(unit).pack(scope, budget::PACKING).ok_or(Refusal::DoesNotFit)?;
        let mut layout = std::mem::take(&mut board.layout);
        layout[unit.main] = packing.spots;
        unit.leader.zip(packing.leader).into_iter().for_each(|(part, node)| layout[part].push((node, 1)));
        return Ok(layout);
    }
    find(board)
}

fn each_fits_alone(board: &mut Board) -> bool {
    (0..board.problem.units.len()).all(|at| {
        let unit = board.problem.units[at];
        let scope = board.problem.parts[unit.main].scope;
        board.packer(unit).fits(scope)
    })
}

fn find(board: &mut Board) -> Result<Layout, Refusal> {
    let ties = board.problem.ties.clone();
    let found = greedy(board, &ties, &mut Budget::new(budget::FINDING));
    found.map_err(|Spent| Refusal::BudgetSpent)?.ok_or(Refusal::DoesNotFit)
}

fn greedy(board: &mut Board, ties: &[Tie], budget: &mut Budget) -> Result<Option<Layout>, Spent> {
    let mut choices = Choices::new(ties, board.problem.scopes());
    while let Some(scopes) = choices.next(board, budget, |_, _| Ok(false))? {
        let scopes: Vec<Domain> = scopes;
        let fits = board.problem.units.clone().into_iter().all(|unit| {
            let packing = board.pack(unit, scopes[unit.main], budget::PACKING, budget);
            packing.map(|packing| board.put(unit, packing)).is_some()
        });
        let layout = board.lift_all();
        if fits {
            return Ok(Some(layout));
        }
    }
    Ok(None)
}
