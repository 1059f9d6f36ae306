//! Lists the nodes that could take a lone pod, for a caller that has its own way to choose.

use super::fleet::room::Overlay;
use super::search_state::SearchState;
use super::{Fleet, Gang};
use crate::model::Run;

pub(crate) struct Opening {
    pub(crate) run: Run,
    /// In thousandths of the node, what is free of the resource of which the pod takes the largest part.
    pub(crate) free: u64,
}

/// The fullest first.
pub(super) fn find(fleet: &Fleet, overlay: &Overlay, gang: &Gang, most: usize) -> Option<Vec<Opening>> {
    let mut search_state = SearchState::new(fleet, Some(overlay), gang).ok()?;
    let [part] = &search_state.problem.parts[..] else { return None };
    let (tree, scope, demand) = (part.tree, part.scope, fleet.nodes.demand(gang.members[0].per_pod));
    search_state.catch_up(0..1);
    let opening = |node: usize| {
        let slot = tree.slot(node);
        let thousandths = |resource, amount: i128| 1000 * amount / fleet.nodes.free_when_empty(slot, resource).max(1);
        let &(scarcest, _) = demand.iter().max_by_key(|&&(resource, amount)| thousandths(resource, amount.into()))?;
        let free = thousandths(scarcest, search_state.room.free(slot)(scarcest).into());
        Some(Opening { run: tree.run(node, 1), free: free.min(1000) as u64 })
    };
    search_state.table(0).fullest(tree, scope, tree.node_depth()).take(most).map(opening).collect()
}
