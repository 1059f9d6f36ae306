//! The working copy of quota and nodes on which one head is tried out.

use std::borrow::Cow;

use smallvec::SmallVec;

use crate::model::Placement;
use crate::placement::Sketch;
use crate::quota::{CellId, Ledger};
use crate::state::{State, WorkloadId};

pub(super) type Usage = SmallVec<[(CellId, i128); 4]>;

pub(super) struct Workbench<'w, 'a> {
    pub(super) state: &'a State,
    pub(super) tree: usize,
    pub(super) ledger: &'w mut Ledger<'a>,
    pub(super) sketch: &'w mut Sketch<'a>,
    /// Victims of earlier heads that are already lifted, and so are nobody's candidates.
    pub(super) gone: &'w [WorkloadId],
    pub(super) recording: bool,
}

/// What lifting a workload takes off the working copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lift {
    Quota,
    QuotaAndPods,
}

impl Workbench<'_, '_> {
    /// Takes a running workload off, as if it had stopped.
    pub(super) fn lift(&mut self, id: WorkloadId, what: Lift) {
        self.shift_quota(id, -1);
        if what == Lift::QuotaAndPods {
            self.lift_pods(id);
        }
    }

    pub(super) fn lift_pods(&mut self, id: WorkloadId) {
        self.state.workloads[id].placements().for_each(|placement| self.sketch.remove(placement));
    }

    pub(super) fn put_back(&mut self, id: WorkloadId, what: Lift) {
        self.shift_quota(id, 1);
        if what == Lift::QuotaAndPods {
            self.state.workloads[id].placements().for_each(|placement| self.sketch.add(placement));
        }
    }

    /// Runs `work` with these workloads lifted.
    pub(super) fn without<T>(&mut self, ids: &[WorkloadId], what: Lift, work: impl FnOnce(&mut Self) -> T) -> T {
        ids.iter().for_each(|&id| self.lift(id, what));
        let result = work(self);
        ids.iter().for_each(|&id| self.put_back(id, what));
        result
    }

    fn shift_quota(&mut self, id: WorkloadId, sign: i128) {
        let Some(held) = &self.state.workloads[id].links.held else { return };
        if let Some(seat) = self.state.queues[held.queue].seat.filter(|seat| seat.tree == self.tree) {
            for &(slot, amount) in &held.charges {
                self.ledger.charge(seat.first_cell + slot as usize, i128::from(amount) * sign);
            }
        }
    }
}

/// A PodSet's whole placement, and the part of it that is charged already if the workload runs.
pub(super) struct Placed<'a> {
    pub(super) pod_set: usize,
    pub(super) placement: Placement,
    pub(super) replaces: Option<&'a Placement>,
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

pub(super) fn occupy_nodes(sketch: &mut Sketch, placed: &[Placed]) {
    placed.iter().for_each(|placed| sketch.add(&placed.added()));
}

/// Pods that already run are not asked about: their node may have shrunk, or be unknown.
pub(super) fn fits_nodes(sketch: &Sketch, placed: &[Placed]) -> bool {
    let added: SmallVec<[_; 2]> = placed.iter().map(Placed::added).collect();
    added.is_empty() || sketch.fits(added.iter().map(|added| &**added))
}
