//! The domains of which a gang needs one, and how near each would come to holding it with other pods gone.

use super::fleet::nodes::Demand;
use super::fleet::room::{Overlay, amount_of};
use super::fleet::tree::Tree;
use super::problem::Problem;
use super::search_state::SearchState;
use super::{Fleet, Gang};
use crate::model::Placement;

/// Counts here are in thousandths of a pod of the gang's largest PodSet.
pub(crate) struct RequiredDomains<'a> {
    fleet: &'a Fleet,
    tree: &'a Tree,
    depth: usize,
    demand: Demand,
    pub(crate) needs: u64,
    /// By domain.
    pub(crate) room: Vec<u64>,
}

impl<'a> RequiredDomains<'a> {
    pub(super) fn of(fleet: &'a Fleet, overlay: &Overlay, gang: &Gang<'a>) -> Option<RequiredDomains<'a>> {
        let problem = Problem::new(fleet, gang).ok()?;
        let (largest, part) = problem.parts.iter().enumerate().max_by_key(|(_, part)| part.count)?;
        let depth = match &problem.units[..] {
            [only] => Some(only.required).filter(|&depth| depth > 0),
            _ => problem.ties.iter().find(|tie| tie.len() == problem.parts.len()).map(|tie| tie[largest].1),
        }?;
        let (tree, demand, needs) = (part.tree, part.demand.clone(), 1000 * part.count);
        let mut search_state = SearchState::over(fleet, Some(overlay), gang, problem);
        search_state.catch_up([largest].into_iter());
        let room = search_state.table(largest).row(depth).iter().map(|pods| 1000 * pods).collect();
        Some(RequiredDomains { fleet, tree, depth, demand, needs, room })
    }

    /// The domain of each run, with about the room that its pods would leave.
    pub(crate) fn freed_by<'p>(&'p self, placement: &'p Placement) -> impl Iterator<Item = (usize, u64)> + 'p {
        let theirs = self.fleet.nodes.demand(&placement.per_pod);
        let parts = self
            .demand
            .iter()
            .map(|&(resource, ours)| amount_of(&theirs, resource).saturating_mul(1000) / ours.unsigned_abs());
        let each = parts.min().unwrap_or(0);
        placement.runs.iter().filter(|run| run.takes_room()).filter_map(move |run| {
            let node = self.tree.position(self.fleet.nodes.slot(&run.node)?)?;
            Some((self.tree.around(node, self.depth).index, each.saturating_mul(run.pods.into())))
        })
    }
}
