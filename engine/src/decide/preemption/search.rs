//! What every search for victims shares: taking them off, the test of whether the head fits, and the trim.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::candidates::{Candidate, Portion};
use crate::decide::heads::Head;
use crate::decide::recorder::Spared;
use crate::decide::victim::{Cut, Victim, staying};
use crate::decide::working_copy::WorkingCopy;
use crate::model::{Admission, Assignment, PreemptionCause};
use crate::placement::Gang;
use crate::quota::{CellId, MemberId};
use crate::state::{QueueId, WorkloadId};

pub(crate) struct Need<'n> {
    pub(crate) amounts: &'n [(CellId, i128)],
    pub(crate) short: &'n [CellId],
    /// Pods that must also find nodes.
    pub(crate) gang: Option<&'n Gang<'n>>,
}

pub(super) struct Search<'s, 'w, 'a> {
    pub(super) working: &'s mut WorkingCopy<'w, 'a>,
    pub(super) head: &'s Head<'s>,
    pub(super) need: &'s Need<'s>,
    short_slots: SmallVec<[usize; 4]>,
    pub(super) removed: Vec<Removed>,
    /// Whether pods above a minimum are tried before whole workloads.
    pub(super) surplus_first: bool,
    pub(super) has_cut: bool,
    /// At some point the quota fitted and the pods did not.
    pub(super) lacked_only_nodes: bool,
    /// The only workloads that are candidates, and those of them that have been taken.
    pub(super) only: Option<(BTreeSet<WorkloadId>, BTreeSet<WorkloadId>)>,
    /// Why candidates were passed over, if an account is kept.
    pub(super) notes: Option<BTreeMap<WorkloadId, Spared>>,
}

pub(super) struct Removed {
    pub(super) victim: Victim,
    /// Taking pods off the nodes is costly, so it waits until the quota fits.
    off_nodes: bool,
}

impl<'s, 'w, 'a> Search<'s, 'w, 'a> {
    pub(super) fn new(
        working: &'s mut WorkingCopy<'w, 'a>,
        head: &'s Head<'s>,
        need: &'s Need<'s>,
        recording: bool,
    ) -> Self {
        Search {
            short_slots: need.short.iter().map(|&cell| working.ledger.tree.cells[cell].slot).collect(),
            working,
            head,
            need,
            removed: Vec::new(),
            surplus_first: true,
            has_cut: false,
            lacked_only_nodes: false,
            only: None,
            notes: recording.then(BTreeMap::new),
        }
    }

    pub(super) fn victims(&self) -> Vec<Victim> {
        self.removed.iter().map(|removed| removed.victim.clone()).collect()
    }

    pub(super) fn is_over_in_short(&self, member: MemberId) -> bool {
        self.working.ledger.is_over_in(member, |cell| self.short_slots.contains(&cell.slot))
    }

    /// Whether it is the head's own queue, or borrows what is short at each level up to where the two meet.
    pub(super) fn may_lose(&self, member: MemberId) -> bool {
        let tree = self.working.ledger.tree;
        let is_shared = |member: MemberId| tree.path(self.head.in_tree.member).any(|above| above == member);
        tree.path(member).take_while(|&member| !is_shared(member)).all(|member| self.is_over_in_short(member))
    }

    pub(super) fn is_short(&self, queue: QueueId, slot: u32) -> bool {
        let cell = self.working.state.queues[queue].in_tree.map(|in_tree| in_tree.first_cell + slot as usize);
        cell.is_some_and(|cell| self.short_slots.contains(&self.working.ledger.tree.cells[cell].slot))
    }

    /// Whether a PodSet is on nodes that the head could use. It takes pod slots there, whatever it requests.
    pub(super) fn shares_nodes(&self, admission: &Admission, held: &Assignment) -> bool {
        let state = self.working.state;
        let gang =
            self.need.gang.filter(|_| state.rules.victims_are_sought_by_place && held.placement.placement().is_some());
        gang.is_some_and(|gang| {
            let flavor = state.placing_flavor(&admission.cluster_queue, held);
            gang.members.iter().any(|member| Some(member.flavor) == flavor)
        })
    }

    /// Returns whether there was anything to take.
    pub(super) fn take(&mut self, Candidate { holder, portion }: Candidate, cause: PreemptionCause) -> bool {
        let (id, entry) = (holder.id, &self.working.state.workloads[holder.id]);
        self.note(id, Spared::NotNeeded);
        let cut = match portion {
            Portion::Evicting | Portion::Whole => None,
            Portion::Stopping => Some(Cut::to(entry, staying(entry))),
            Portion::Surplus => match self.largest_cut(id, cause) {
                None => return false,
                cut => cut,
            },
        };
        self.has_cut |= portion == Portion::Surplus;
        self.withdraw(id);
        self.insert(self.removed.len(), Victim { id, cause, cut });
        if let Some((_, taken)) = &mut self.only {
            taken.insert(id);
        }
        true
    }

    /// Puts back the part of an elastic workload that is removed, if one is.
    pub(super) fn withdraw(&mut self, id: WorkloadId) -> Option<(usize, Victim)> {
        self.working.state.workloads[id].links.held.as_ref().filter(|held| held.is_elastic)?;
        let at = self.removed.iter().rposition(|removed| removed.victim.id == id)?;
        Some((at, self.put_back(at)))
    }

    pub(super) fn insert(&mut self, at: usize, victim: Victim) {
        self.working.shift_quota(&victim, -1);
        self.removed.insert(at, Removed { victim, off_nodes: false });
    }

    pub(super) fn put_back(&mut self, at: usize) -> Victim {
        let Removed { victim, off_nodes } = self.removed.remove(at);
        self.working.shift_quota(&victim, 1);
        if off_nodes {
            self.working.shift_pods(&victim, 1);
        }
        victim
    }

    pub(super) fn put_all_back(&mut self) {
        (0..self.removed.len()).rev().for_each(|at| drop(self.put_back(at)));
    }

    pub(super) fn fits(&mut self, borrowing: bool) -> bool {
        let ledger = &*self.working.ledger;
        let within_nominal =
            |&(cell, amount): &(CellId, i128)| ledger.used(cell) + amount <= ledger.tree.cells[cell].nominal;
        if !((borrowing || self.need.amounts.iter().all(within_nominal)) && ledger.fits(self.need.amounts)) {
            return false;
        }
        let Some(gang) = self.need.gang else { return true };
        self.lift_pods();
        let fits = self.working.nodes.can_place(gang);
        self.lacked_only_nodes |= !fits && self.working.state.rules.victims_are_sought_by_place;
        fits
    }

    pub(super) fn lift_pods(&mut self) {
        for removed in self.removed.iter_mut().filter(|removed| self.need.gang.is_some() && !removed.off_nodes) {
            self.working.shift_pods(&removed.victim, -1);
            removed.off_nodes = true;
        }
    }

    pub(super) fn note(&mut self, id: WorkloadId, why: Spared) {
        if let Some(notes) = &mut self.notes {
            notes.insert(id, why);
        }
    }

    /// Of the victims before `end`, puts back each that later ones made needless. Most of a long list often are, so
    /// they go back in ever longer stretches.
    pub(super) fn trim(&mut self, mut end: usize, borrowing: bool) {
        let mut stretch = 1;
        while end > 0 {
            let start = end.saturating_sub(stretch);
            let back: Vec<Victim> = (start..end).rev().map(|at| self.put_back(at)).collect();
            if self.fits(borrowing) {
                end = start;
                stretch *= if self.working.state.rules.victims_are_sought_by_place { 2 } else { 1 };
            } else {
                (end, stretch) = (if back.len() == 1 { start } else { end }, 1);
                back.into_iter().for_each(|victim| self.insert(start, victim));
            }
        }
    }
}
