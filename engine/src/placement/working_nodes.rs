//! A working copy of the fleet, for one cycle or one search for victims.

use super::account::{Account, account};
use super::fleet::room::{Overlay, Room};
use super::merge::Merged;
use super::search_state::SearchState;
use super::{Fleet, Gang, Refusal, plan};
use crate::model::Placement;

#[derive(Clone)]
pub(crate) struct WorkingNodes<'a> {
    fleet: &'a Fleet,
    overlay: Overlay,
}

impl Fleet {
    pub(crate) fn working_nodes(&self) -> WorkingNodes<'_> {
        WorkingNodes { fleet: self, overlay: Overlay::default() }
    }
}

impl WorkingNodes<'_> {
    pub(crate) fn add(&mut self, placement: &Placement) {
        self.shift(placement, 1);
    }

    /// As if the placement's pods were gone.
    pub(crate) fn remove(&mut self, placement: &Placement) {
        self.shift(placement, -1);
    }

    /// Whether the nodes have room for all of these together.
    pub(crate) fn fits<'p>(&self, placements: impl Iterator<Item = &'p Placement>) -> bool {
        let nodes = &self.fleet.nodes;
        let mut room = Room::new(nodes, Some(&self.overlay));
        for placement in placements {
            let demand = nodes.demand(&placement.per_pod);
            for run in placement.runs.iter().filter(|run| run.takes_room() && run.pods > 0) {
                match nodes.slot(&run.node).filter(|&slot| nodes.node(slot).is_some()) {
                    Some(slot) if room.fit(slot, &demand) >= run.pods.into() => {
                        room.own.take(slot, &demand, run.pods.into());
                    }
                    _ => return false,
                }
            }
        }
        true
    }

    /// True exactly when [`WorkingNodes::place`] would succeed.
    pub(crate) fn can_place(&self, gang: &Gang) -> bool {
        let merged = self.merged(gang);
        SearchState::new(self.fleet, Some(&self.overlay), merged.as_ref().map_or(gang, |merged| &merged.gang))
            .is_ok_and(plan::is_feasible)
    }

    /// One placement for each member, in order.
    pub(crate) fn place(&self, gang: &Gang) -> Result<Vec<Placement>, Refusal> {
        self.place_over(Some(&self.overlay), gang)
    }

    /// As if no other admitted workload were on the nodes. Outside usage stays.
    pub(crate) fn place_on_empty(&self, gang: &Gang) -> Result<Vec<Placement>, Refusal> {
        self.place_over(None, gang)
    }

    pub(crate) fn account(&self, gang: &Gang) -> Account {
        account(self.fleet, &self.overlay, gang, self.place(gang))
    }

    fn place_over(&self, overlay: Option<&Overlay>, asked: &Gang) -> Result<Vec<Placement>, Refusal> {
        let merged = self.merged(asked);
        let gang = merged.as_ref().map_or(asked, |merged| &merged.gang);
        let mut search_state = SearchState::new(self.fleet, overlay, gang).map_err(|_| Refusal::DoesNotFit)?;
        let layout = plan::plan(&mut search_state)?;
        let placements = search_state.problem.placements(gang, layout);
        Ok(match &merged {
            Some(merged) => merged.split(asked, placements),
            None => placements,
        })
    }

    fn merged<'g>(&self, gang: &Gang<'g>) -> Option<Merged<'g>> {
        self.fleet.rules.alike_pod_sets_are_merged.then(|| Merged::of(gang))?
    }

    pub(crate) fn shift(&mut self, placement: &Placement, sign: i64) {
        let nodes = &self.fleet.nodes;
        let demand = nodes.demand(&placement.per_pod);
        for run in placement.runs.iter().filter(|run| run.takes_room()) {
            if let Some(slot) = nodes.slot(&run.node) {
                self.overlay.take(slot, &demand, sign * i64::from(run.pods));
            }
        }
    }
}
