//! The working copy of quota and nodes on which one head is tried out.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::alike::AlikeGangs;
use super::victim::Victim;
use crate::model::Placement;
use crate::placement::{Pods, WorkingNodes};
use crate::quota::{CellId, Ledger};
use crate::state::State;

pub(crate) type Usage = SmallVec<[(CellId, i128); 4]>;

pub(crate) struct WorkingCopy<'w, 'a> {
    pub(crate) state: &'a State,
    pub(crate) tree: usize,
    pub(crate) ledger: &'w mut Ledger<'a>,
    pub(crate) nodes: &'w mut WorkingNodes<'a>,
    /// Victims of earlier heads that are already lifted, and so are nobody's candidates.
    pub(crate) gone: &'w [Victim],
    pub(crate) recording: bool,
    /// While several heads are tried on the nodes as the cycle found them.
    pub(crate) alike: Option<&'w mut AlikeGangs<'a>>,
}

/// What lifting a workload takes off the working copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    Quota,
    QuotaAndPods,
}

impl<'w, 'a> WorkingCopy<'w, 'a> {
    /// For a head with no others beside it. It keeps no account.
    pub(crate) fn new(
        state: &'a State,
        tree: usize,
        ledger: &'w mut Ledger<'a>,
        nodes: &'w mut WorkingNodes<'a>,
    ) -> Self {
        WorkingCopy { state, tree, ledger, nodes, gone: &[], recording: false, alike: None }
    }

    /// Takes a victim off, as if it had stopped, or with a `sign` of 1 puts it back.
    pub(crate) fn shift_quota(&mut self, victim: &Victim, sign: i128) {
        let Some(held) = &self.state.workloads[victim.id].links.held else { return };
        if let Some(in_tree) = self.state.queues[held.queue].in_tree.filter(|in_tree| in_tree.tree == self.tree) {
            for &(slot, amount) in victim.cut.as_ref().map_or(&held.charges, |cut| &cut.part.charges) {
                self.ledger.charge(in_tree.first_cell + slot as usize, i128::from(amount) * sign);
            }
        }
    }

    pub(crate) fn shift_pods(&mut self, victim: &Victim, sign: i64) {
        let entry = &self.state.workloads[victim.id];
        match &victim.cut {
            Some(cut) => cut
                .part
                .placements
                .iter()
                .for_each(|(held, placement)| self.nodes.shift(entry.pods(*held), placement, sign)),
            None => entry.placed_pods().for_each(|(pods, placement)| self.nodes.shift(pods, placement, sign)),
        }
    }

    /// Runs `work` with these victims off.
    pub(crate) fn without<T>(&mut self, victims: &[Victim], what: Removal, work: impl FnOnce(&mut Self) -> T) -> T {
        let shift = |working: &mut Self, sign: i64| {
            for victim in victims {
                working.shift_quota(victim, sign.into());
                if what == Removal::QuotaAndPods {
                    working.shift_pods(victim, sign);
                }
            }
        };
        shift(self, -1);
        let result = work(self);
        shift(self, 1);
        result
    }
}

/// A PodSet's whole placement, and the part of it that is charged already if the workload runs.
#[derive(Clone)]
pub(crate) struct Placed<'a> {
    pub(crate) pod_set: usize,
    pub(crate) pods: Option<Pods<'a>>,
    pub(crate) placement: Placement,
    pub(crate) replaces: Option<&'a Placement>,
}

impl Placed<'_> {
    /// The ranks past those that are charged already.
    fn added(&self) -> Cow<'_, Placement> {
        let Some(old) = self.replaces else { return Cow::Borrowed(&self.placement) };
        Cow::Owned(self.placement.beyond(old.runs.iter().map(|run| run.pods).sum(), |_| true))
    }
}

pub(crate) fn occupy_nodes(nodes: &mut WorkingNodes, placed: &[Placed]) {
    placed.iter().for_each(|placed| nodes.add(placed.pods, &placed.added()));
}

/// Pods that already run are not asked about: their node may have shrunk, or be unknown.
pub(crate) fn fits_nodes(nodes: &WorkingNodes, placed: &[Placed]) -> bool {
    let added: SmallVec<[_; 2]> = placed.iter().map(Placed::added).collect();
    added.is_empty() || nodes.fits(placed.iter().zip(&added).map(|(placed, added)| (placed.pods, &**added)))
}
