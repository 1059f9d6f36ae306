//! The working copy of quota and nodes on which one head is tried out.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::model::Placement;
use crate::placement::WorkingNodes;
use crate::quota::{CellId, Ledger};
use crate::state::{State, WorkloadId};

pub(crate) type Usage = SmallVec<[(CellId, i128); 4]>;

pub(crate) struct WorkingCopy<'w, 'a> {
    pub(crate) state: &'a State,
    pub(crate) tree: usize,
    pub(crate) ledger: &'w mut Ledger<'a>,
    pub(crate) nodes: &'w mut WorkingNodes<'a>,
    /// Victims of earlier heads that are already lifted, and so are nobody's candidates.
    pub(crate) gone: &'w [WorkloadId],
    pub(crate) recording: bool,
}

/// What lifting a workload takes off the working copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    Quota,
    QuotaAndPods,
}

impl WorkingCopy<'_, '_> {
    /// Takes a running workload off, as if it had stopped.
    pub(crate) fn lift(&mut self, id: WorkloadId, what: Removal) {
        self.shift_quota(id, -1);
        if what == Removal::QuotaAndPods {
            self.lift_pods(id);
        }
    }

    pub(crate) fn lift_pods(&mut self, id: WorkloadId) {
        self.state.workloads[id].placements().for_each(|placement| self.nodes.remove(placement));
    }

    pub(crate) fn put_back(&mut self, id: WorkloadId, what: Removal) {
        self.shift_quota(id, 1);
        if what == Removal::QuotaAndPods {
            self.state.workloads[id].placements().for_each(|placement| self.nodes.add(placement));
        }
    }

    /// Runs `work` with these workloads lifted.
    pub(crate) fn without<T>(&mut self, ids: &[WorkloadId], what: Removal, work: impl FnOnce(&mut Self) -> T) -> T {
        ids.iter().for_each(|&id| self.lift(id, what));
        let result = work(self);
        ids.iter().for_each(|&id| self.put_back(id, what));
        result
    }

    fn shift_quota(&mut self, id: WorkloadId, sign: i128) {
        let Some(held) = &self.state.workloads[id].links.held else { return };
        if let Some(in_tree) = self.state.queues[held.queue].in_tree.filter(|in_tree| in_tree.tree == self.tree) {
            for &(slot, amount) in &held.charges {
                self.ledger.charge(in_tree.first_cell + slot as usize, i128::from(amount) * sign);
            }
        }
    }
}

/// A PodSet's whole placement, and the part of it that is charged already if the workload runs.
pub(crate) struct Placed<'a> {
    pub(crate) pod_set: usize,
    pub(crate) placement: Placement,
    pub(crate) replaces: Option<&'a Placement>,
}

impl Placed<'_> {
    /// The ranks past those that are charged already.
    fn added(&self) -> Cow<'_, Placement> {
        let Some(old) = self.replaces else { return Cow::Borrowed(&self.placement) };
        let mut to_skip: u32 = old.runs.iter().map(|run| run.pods).sum();
        let mut added = self.placement.clone();
        added.runs.retain_mut(|run| {
            let skipped = run.pods.min(to_skip);
            to_skip -= skipped;
            run.pods -= skipped;
            run.pods > 0
        });
        Cow::Owned(added)
    }
}

pub(crate) fn occupy_nodes(nodes: &mut WorkingNodes, placed: &[Placed]) {
    placed.iter().for_each(|placed| nodes.add(&placed.added()));
}

/// Pods that already run are not asked about: their node may have shrunk, or be unknown.
pub(crate) fn fits_nodes(nodes: &WorkingNodes, placed: &[Placed]) -> bool {
    let added: SmallVec<[_; 2]> = placed.iter().map(Placed::added).collect();
    added.is_empty() || nodes.fits(added.iter().map(|added| &**added))
}
