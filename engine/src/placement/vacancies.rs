//! Counts what each domain could hold of a gang if other pods were gone, with no placement.

use super::fleet::room::{Overlay, amount_of};
use super::problem::Problem;
use super::search_state::SearchState;
use super::{Fleet, Gang};
use crate::model::Placement;

/// Counts are of the pods of the gang's largest PodSet, and ignore the others.
pub(crate) struct Vacancies {
    /// The pods that have no room now, if the gang may be anywhere. Otherwise it needs one of the domains.
    pub(crate) lacking: Option<u64>,
    /// In path order: the domains that could hold the gang, or if it may be anywhere the nodes that could hold more of it.
    pub(crate) domains: Vec<Vacancy>,
}

pub(crate) struct Vacancy {
    pub(crate) gain: u64,
    /// Whose pods are on the nodes that would gain. One may be listed twice.
    pub(crate) occupants: Vec<usize>,
}

/// `others` are the placements that could go, each with a number for its owner.
pub(super) fn count<'p>(
    fleet: &Fleet,
    overlay: &Overlay,
    gang: &Gang,
    others: impl Iterator<Item = (usize, &'p Placement)>,
) -> Option<Vacancies> {
    let problem = Problem::new(fleet, gang).ok()?;
    let (largest, part) = problem.parts.iter().enumerate().max_by_key(|(_, part)| part.count)?;
    let required = match &problem.units[..] {
        [only] => Some(only.required).filter(|&depth| depth > 0),
        _ => problem.ties.iter().find(|tie| tie.len() == problem.parts.len()).map(|tie| tie[largest].1),
    };
    let (tree, filter, demand) = (part.tree, problem.asks[part.member].filter, part.demand.clone());
    let (pods, scope) = (part.count, part.scope);
    let mut search_state = SearchState::over(fleet, Some(overlay), gang, problem);
    search_state.catch_up([largest].into_iter());
    let table = search_state.table(largest);

    // Each run, by its node, with its owner and what each of its pods would free.
    let (mut runs, mut amounts) = (Vec::new(), Vec::new());
    for (owner, placement) in others {
        let (theirs, at) = (fleet.nodes.demand(&placement.per_pod), amounts.len());
        amounts.extend(demand.iter().map(|&(resource, _)| amount_of(&theirs, resource)));
        for run in placement.runs.iter().filter(|run| run.takes_room()) {
            let node = fleet.nodes.slot(&run.node).and_then(|slot| tree.position(slot));
            runs.extend(node.filter(|node| tree.nodes(scope).contains(node)).map(|node| (node, owner, run.pods, at)));
        }
    }
    runs.sort_unstable();

    let depth = required.unwrap_or(tree.node_depth());
    let mut domains: Vec<(usize, Vacancy)> = Vec::new();
    for on_node in runs.chunk_by(|a, b| a.0 == b.0) {
        let (node, slot) = (on_node[0].0, tree.slot(on_node[0].0));
        let free = search_state.room.free(slot);
        let fits = demand.iter().enumerate().map(|(index, &(resource, amount))| {
            let freed = on_node.iter().map(|&(.., pods, at)| amounts[at + index].saturating_mul(pods.into()));
            freed.fold(free(resource), u64::saturating_add) / amount.unsigned_abs()
        });
        let gain = fits.fold(pods, u64::min).saturating_sub(table.row(tree.node_depth())[node]);
        if gain == 0 || filter.exclusion(&fleet.nodes, slot).is_some() {
            continue;
        }
        let (domain, owners) = (tree.around(node, depth).index, on_node.iter().map(|&(_, owner, ..)| owner));
        match domains.last_mut().filter(|(last, _)| *last == domain) {
            Some((_, vacancy)) => {
                vacancy.gain += gain;
                vacancy.occupants.extend(owners);
            }
            None => domains.push((domain, Vacancy { gain, occupants: owners.collect() })),
        }
    }
    domains.retain(|(domain, vacancy)| required.is_none() || table.row(depth)[*domain] + vacancy.gain >= pods);
    let lacking = required.is_none().then(|| pods.saturating_sub(table.room(scope)));
    Some(Vacancies { lacking, domains: domains.into_iter().map(|(_, vacancy)| vacancy).collect() })
}
