//! The complete search for several shapes: every choice of required domains, and within each, every mix on every node.

use super::beam::{Beam, Outcome, solo_room};
use super::sites::{Counts, MixTable, Site};
use super::ties::Choices;
use super::weights::{outweighs_whole_slices, pruning_weights};
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::tree::Domain;
use crate::placement::problem::{Layout, Tie};
use crate::placement::search_state::SearchState;

/// More parts than this are only ever placed one after another.
pub(crate) const MOST_PARTS: usize = 32;

const NARROW_BEAMS: &[usize] = &[2, 8];
const WIDE_BEAMS: &[usize] = &[32, 256, 2048, usize::MAX];

pub(crate) struct Search {
    mix_table: MixTable,
    ties: Vec<Tie>,
}

impl Search {
    pub(crate) fn new(search_state: &SearchState, ties: &[Tie]) -> Search {
        let problem = &search_state.problem;
        let mut grains: Vec<_> = problem.parts.iter().map(|part| part.grains.clone()).collect();
        let mut own: Vec<Tie> = Vec::new();
        for unit in problem.units.iter().filter(|unit| unit.required > 0) {
            let part = &problem.parts[unit.main];
            if unit.leader.is_none() && (unit.required == part.tree.node_depth() || part.count == 1) {
                grains[unit.main][part.tree.node_depth()] = part.count;
            } else {
                own.push(unit.parts().map(|part| (part, unit.required)).collect());
            }
        }
        own.sort_by_key(|tie| tie[0].1);
        Search { mix_table: MixTable::new(search_state, grains), ties: ties.iter().cloned().chain(own).collect() }
    }

    /// `Ok(None)` is a proof that nothing fits. `allows` says whether a part may use a node.
    /// No unit may be put down yet.
    pub(crate) fn solve(
        &mut self,
        search_state: &mut SearchState,
        scopes: Vec<Domain>,
        allows: impl Fn(usize, usize) -> bool,
        budget: &mut Budget,
    ) -> Result<Option<Layout>, Spent> {
        if scopes.len() > MOST_PARTS {
            return Err(Spent);
        }
        let (mix_table, mut choices) = (&mut self.mix_table, Choices::new(&self.ties, scopes));
        let (mut undecided, mut is_complete) = (Vec::new(), true);
        let mut narrow = true;
        // Every choice gets a narrow beam before any gets a wide one, since an easy choice often follows a hard one.
        loop {
            let is_hopeless = |search_state: &SearchState, scopes: &[Domain], budget: &mut Budget| {
                let sites = mix_table.sites(search_state, scopes, &allows, budget)?;
                Ok(sites.is_complete && bounds(mix_table, &sites.sites, budget)?.is_none())
            };
            let fresh = choices.next(search_state, budget, is_hopeless)?;
            narrow &= fresh.is_some();
            let Some(scopes) = fresh.or_else(|| undecided.pop()) else { break };
            let sites = mix_table.sites(search_state, &scopes, &allows, budget)?;
            is_complete &= sites.is_complete;
            match widen(mix_table, &sites.sites, narrow, budget)? {
                Outcome::Found(chosen) => {
                    return Ok(Some(mix_table.layout(&search_state.problem.parts, &sites.sites, &chosen)));
                }
                Outcome::Impossible => {}
                Outcome::TooNarrow if narrow => undecided.push(scopes),
                Outcome::TooNarrow => return Err(Spent),
            }
        }
        if is_complete { Ok(None) } else { Err(Spent) }
    }
}

/// `None` if the sites are proved too small.
fn bounds(mix_table: &MixTable, sites: &[Site], budget: &mut Budget) -> Result<Option<Vec<Counts>>, Spent> {
    if mix_table.counts.iter().enumerate().any(|(part, &count)| solo_room(sites, part) < count) {
        return Ok(None);
    }
    pruning_weights(mix_table, sites, budget)
}

fn widen(mix_table: &MixTable, sites: &[Site], narrow: bool, budget: &mut Budget) -> Result<Outcome, Spent> {
    let Some(weights) = bounds(mix_table, sites, budget)? else { return Ok(Outcome::Impossible) };
    if let Some(best) = weights.last().filter(|_| !narrow) {
        let share = budget.left() / 8;
        if budget.lend(share, |budget| outweighs_whole_slices(mix_table, sites, best, budget)).unwrap_or(false) {
            return Ok(Outcome::Impossible);
        }
    }
    let beam = Beam::new(mix_table, sites, weights, budget)?;
    for &width in if narrow { NARROW_BEAMS } else { WIDE_BEAMS } {
        match beam.pass(width, budget)? {
            Outcome::TooNarrow => {}
            outcome => return Ok(outcome),
        }
    }
    Ok(Outcome::TooNarrow)
}
