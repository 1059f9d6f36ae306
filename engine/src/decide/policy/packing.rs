//! Puts a lone pod beside others that should end when it does, so that nodes come free whole.

use super::urgency::{DOUBLE, log2};
use crate::decide::heads::Head;
use crate::decide::working_copy::WorkingCopy;
use crate::model::{Placement, Span};
use crate::placement::Gang;
use crate::state::SERVICE_AGE;

const NODES_COMPARED: usize = 32;

/// Moves the pod if there is a better node. Gangs of several pods stay where the topology put them.
pub(crate) fn repack(working: &WorkingCopy, head: &Head, gang: &Gang, placements: &mut [Placement]) -> Option<()> {
    let (state, policy) = (working.state, head.scheduling_policy()?);
    let [placement] = placements else { return None };
    let is_lone = gang.pods() == 1 && gang.members[0].kept.is_none();
    // The placer chose the fullest node, so if that is empty there is nobody to join.
    state.residents.get(&placement.runs.first().filter(|_| is_lone)?.node)?;

    let time = |span: Span| log2(span.max(Span::seconds(60)).0.into());
    let own = time(state.expected(head.entry, policy).long);
    let rated = working.nodes.openings(gang, NODES_COMPARED).into_iter().filter_map(|opening| {
        let ends =
            state.residents.get(&opening.run.node)?.iter().map(|&id| state.expected_end(&state.workloads[id], policy));
        let left = ends.map(|end| end.map_or(SERVICE_AGE, |end| end.since(state.now()))).max()?;
        // An eighth of a node that stays free weighs as much as ending about three times sooner or later.
        Some((opening.free as i64 * 12 * DOUBLE / 1000 + (own - time(left)).abs(), opening.run))
    });
    placement.runs = vec![rated.min_by_key(|(misfit, _)| *misfit)?.1];
    Some(())
}
