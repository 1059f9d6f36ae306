//! Plans a gang: first some valid placement, then a tighter one.

use super::Refusal;
use super::budget::{self, Budget, STEPS_PER_RUN, Spent};
use super::fleet::tree::Domain;
use super::multi::exclusive;
use super::multi::search::Search;
use super::multi::sequence::any_order;
use super::multi::ties::{Choices, lacks_resources};
use super::multi::tighten::tighten;
use super::problem::{Layout, Problem, Tie};
use super::search_state::SearchState;
use crate::model::Level;

/// How far a search goes, and what it has cost.
pub(super) struct Limits {
    pub(super) finding: Budget,
    /// `None` takes the first placement that is found.
    pub(super) tightening: Option<Budget>,
}

pub(super) fn check(search_state: &mut SearchState, finding: &mut Budget) -> Result<(), Refusal> {
    if search_state.problem.is_simple() {
        each_fits_alone(search_state).then_some(()).ok_or(Refusal::DoesNotFit)
    } else {
        find(search_state, finding).map(drop)
    }
}

pub(super) fn plan(search_state: &mut SearchState, limits: &mut Limits) -> Result<Layout, Refusal> {
    if search_state.problem.is_simple() {
        let effort = if limits.tightening.is_some() { budget::PACKING } else { 0 };
        return pack_alone(search_state, effort, &mut limits.finding).ok_or(Refusal::DoesNotFit);
    }
    let (mut layout, mut ties) = (find(search_state, &mut limits.finding)?, search_state.problem.ties.clone());
    let Some(budget) = &mut limits.tightening else { return Ok(layout) };
    if search_state.problem.together {
        budget.lend(budget::TIGHTENING / 2, |budget| gather(search_state, &mut layout, &mut ties, budget));
    }
    let scopes = chosen_scopes(&search_state.problem, &ties, &layout);
    exclusive::fence(search_state, &scopes, budget);
    Ok(tighten(search_state, &scopes, layout, budget))
}

fn pack_alone(search_state: &mut SearchState, effort: u64, budget: &mut Budget) -> Option<Layout> {
    let mut layout = std::mem::take(&mut search_state.layout);
    if let Some(&unit) = search_state.problem.units.first() {
        let scope = search_state.problem.parts[unit.main].scope;
        let packer = search_state.packer(unit);
        let packing = packer.pack(scope, effort)?;
        budget.note(packer.steps() + STEPS_PER_RUN * packing.spots.len());
        layout[unit.main] = packing.spots;
        unit.leader.zip(packing.leader).into_iter().for_each(|(part, node)| layout[part].push((node, 1)));
    }
    Some(layout)
}

fn each_fits_alone(search_state: &mut SearchState) -> bool {
    (0..search_state.problem.units.len()).all(|at| {
        let unit = search_state.problem.units[at];
        let scope = search_state.problem.parts[unit.main].scope;
        search_state.packer(unit).fits(scope)
    })
}

fn find(search_state: &mut SearchState, budget: &mut Budget) -> Result<Layout, Refusal> {
    if !each_fits_alone(search_state) {
        return Err(Refusal::DoesNotFit);
    }
    let ties = search_state.problem.ties.clone();
    let found = find_within(search_state, &ties, budget);
    found.map_err(|Spent| Refusal::BudgetSpent)?.ok_or(Refusal::DoesNotFit)
}

/// Tries the units one after another in each choice of shared domains, and then searches.
fn find_within(search_state: &mut SearchState, ties: &[Tie], budget: &mut Budget) -> Result<Option<Layout>, Spent> {
    if search_state.problem.exclusive_level.is_some() {
        return exclusive::find(search_state, ties, budget);
    }
    let mut choices = Choices::new(ties, search_state.problem.scopes());
    let reserve = budget.left() / 4 * 3;
    while budget.left() >= reserve {
        let Some(scopes) = choices.next(search_state, budget, |_, _, _| Ok(false))? else { break };
        if let Some(layout) = budget.lend(budget::SEQUENCING, |budget| any_order(search_state, &scopes, budget)) {
            return Ok(Some(layout));
        }
    }
    let scopes = search_state.problem.scopes();
    if lacks_resources(search_state, (0, 0), &scopes, budget)? {
        return Ok(None);
    }
    Search::new(search_state, ties).solve(search_state, scopes, |_, _| true, budget)
}

/// Moves all units into one domain of ever narrower levels, for as long as they fit.
fn gather(search_state: &mut SearchState, layout: &mut Layout, ties: &mut Vec<Tie>, budget: &mut Budget) {
    let (first, others) = (search_state.problem.parts[0].tree, ties.clone());
    for label in &first.labels {
        let level = Level::Label(label.clone());
        let depths =
            search_state.problem.parts.iter().enumerate().map(|(at, part)| Some((at, part.tree.depth_of(&level)?)));
        let Some(tie) = depths.collect::<Option<Tie>>() else { continue };
        if others.iter().any(|held| held.len() == tie.len() && held[0].1 >= tie[0].1) {
            continue;
        }
        let narrower: Vec<Tie> = [tie].into_iter().chain(others.iter().cloned()).collect();
        let Ok(Some(found)) = find_within(search_state, &narrower, budget) else { return };
        (*layout, *ties) = (found, narrower);
    }
}

/// Each part's scope, narrowed to the domains that its ties and its exclusive Job have in this layout.
fn chosen_scopes(problem: &Problem, ties: &[Tie], layout: &Layout) -> Vec<Domain> {
    let mut scopes = problem.scopes();
    let jobs = problem.parts.iter().enumerate().filter_map(|(at, part)| Some((at, part.job_depth?)));
    for (part, depth) in ties.iter().flatten().copied().chain(jobs) {
        if depth > scopes[part].depth {
            scopes[part] = problem.parts[part].tree.around(layout[part][0].0, depth);
        }
    }
    scopes
}
