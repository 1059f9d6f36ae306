//! What every search for victims shares: taking them off, the test of whether the head fits, and the trim.

use std::collections::{BTreeMap, BTreeSet};

use smallvec::SmallVec;

use super::candidates::{Candidate, Portion};
use crate::decide::heads::Head;
use crate::decide::recorder::Spared;
use crate::decide::victim::{Cut, Victim, staying};
use crate::decide::working_copy::WorkingCopy;
use crate::model::{Admission, Amount, Assignment, PreemptionCause};
use crate::placement::Gang;
use crate::quota::{CellId, MemberId};
use crate::state::{QueueId, WorkloadId};

const STEPS_PER_CANDIDATE: usize = 50;
/// How often the nodes are tested after every single victim.
const TESTS_IN_A_ROW: usize = 8;
/// A brief search may take this many more victims than the gang has pods.
const BRIEF: usize = 64;

pub(crate) struct Need<'n> {
    pub(crate) amounts: &'n [(CellId, i128)],
    pub(crate) short: &'n [CellId],
    /// Pods that must also find nodes.
    pub(crate) gang: Option<&'n Gang<'n>>,
    /// Its victims are those that go, and not only proof that some could.
    pub(crate) is_final: bool,
}

pub(super) struct Search<'s, 'w, 'a> {
    pub(super) working: &'s mut WorkingCopy<'w, 'a>,
    pub(super) head: &'s Head<'s>,
    pub(super) need: &'s Need<'s>,
    short_slots: SmallVec<[usize; 4]>,
    /// By slot of the tree: what it needs of the quotas that it lacks, or if it lacks only nodes of all.
    lacking: SmallVec<[(usize, i128); 4]>,
    pub(super) removed: Vec<Removed>,
    /// Whether pods above a minimum are tried before whole workloads.
    pub(super) surplus_first: bool,
    /// In a search by place, whether it takes such pods and no whole workloads.
    pub(super) only_surplus: bool,
    pub(super) has_cut: bool,
    /// At some point the quota fitted and the pods did not.
    pub(super) lacked_only_nodes: bool,
    /// Ports, anti-affinity or exclusive topology limit where its pods can be.
    pub(super) is_kept_apart: bool,
    pace: Pace,
    pub(super) has_skipped_tests: bool,
    /// Victims in order are all over a large cluster. For a gang that needs one domain, no more than this are tried.
    brief_limit: usize,
    was_brief: bool,
    /// The only workloads that are candidates, and those of them that have been taken.
    pub(super) only: Option<(BTreeSet<WorkloadId>, BTreeSet<WorkloadId>)>,
    /// Why candidates were passed over, if an account is kept.
    pub(super) notes: Option<BTreeMap<WorkloadId, Spared>>,
}

/// How the tests of the nodes have gone, since victims were last all put back.
#[derive(Default)]
struct Pace {
    refusals: usize,
    /// The number of victims at which to test again.
    next_test: usize,
    is_untested: bool,
    /// A victim has been taken that would otherwise run on.
    has_cost: bool,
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
        let (ledger, has_quota) = (&*working.ledger, working.ledger.fits(need.amounts));
        let lacking =
            need.amounts.iter().filter(|&&(cell, amount)| amount > 0 && (has_quota || amount > ledger.free(cell)));
        Search {
            lacking: lacking.map(|&(cell, amount)| (ledger.tree.cells[cell].slot, amount)).collect(),
            short_slots: need.short.iter().map(|&cell| working.ledger.tree.cells[cell].slot).collect(),
            is_kept_apart: need.gang.is_some_and(|gang| working.nodes.is_kept_apart(gang)),
            working,
            head,
            need,
            removed: Vec::new(),
            surplus_first: true,
            only_surplus: false,
            has_cut: false,
            lacked_only_nodes: false,
            pace: Pace::default(),
            has_skipped_tests: false,
            was_brief: false,
            brief_limit: need
                .gang
                .filter(|gang| gang.requires_a_level())
                .map_or(usize::MAX, |gang| BRIEF + gang.pods()),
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
        self.slot_of_tree(queue, slot).is_some_and(|slot| self.short_slots.contains(&slot))
    }

    /// The part of what the head lacks that an amount of a queue's slot would give it, in millionths.
    pub(super) fn worth(&self, queue: QueueId, slot: u32, amount: Amount) -> i128 {
        let lacking = self.lacking.iter().find(|&&(lacking, _)| Some(lacking) == self.slot_of_tree(queue, slot));
        lacking.map_or(0, |&(_, needs)| needs.min(amount.into()) * 1_000_000 / needs)
    }

    fn slot_of_tree(&self, queue: QueueId, slot: u32) -> Option<usize> {
        Some(self.working.ledger.tree.cells[self.working.state.queues[queue].in_tree?.first_cell + slot as usize].slot)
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
    pub(super) fn take(&mut self, Candidate { holder, portion, .. }: Candidate, cause: PreemptionCause) -> bool {
        let (id, entry) = (holder.id, &self.working.state.workloads[holder.id]);
        self.note(id, Spared::NotNeeded);
        self.working.nodes.spend(if self.head.queue.places { STEPS_PER_CANDIDATE } else { 0 });
        let cut = match portion {
            Portion::Evicting | Portion::Whole => None,
            Portion::Stopping => Some(Cut::to(entry, staying(entry))),
            Portion::Surplus => match self.largest_cut(id, cause) {
                None => return false,
                cut => cut,
            },
        };
        self.has_cut |= portion == Portion::Surplus;
        self.pace.has_cost |= portion >= Portion::Surplus;
        self.replace(Victim { id, cause, cut });
        true
    }

    /// Removes it, in place of any part of it that was removed before.
    pub(super) fn replace(&mut self, victim: Victim) {
        if let Some((_, taken)) = &mut self.only {
            taken.insert(victim.id);
        }
        self.withdraw(victim.id);
        self.insert(self.removed.len(), victim);
    }

    /// Puts back the part of an elastic workload that is removed, if one is.
    pub(super) fn withdraw(&mut self, id: WorkloadId) -> Option<(usize, Victim)> {
        self.working.state.workloads[id].links.held.as_ref().filter(|held| held.is_elastic)?;
        let at = self.removed.iter().rposition(|removed| removed.victim.id == id)?;
        Some((at, self.put_back(at)))
    }

    pub(super) fn insert(&mut self, at: usize, victim: Victim) {
        let removed = self.lift(victim);
        self.removed.insert(at, removed);
    }

    pub(super) fn put_back(&mut self, at: usize) -> Victim {
        let removed = self.removed.remove(at);
        self.restore(removed)
    }

    pub(super) fn lift(&mut self, victim: Victim) -> Removed {
        self.working.shift_quota(&victim, -1);
        Removed { victim, off_nodes: false }
    }

    pub(super) fn restore(&mut self, Removed { victim, off_nodes }: Removed) -> Victim {
        self.working.shift_quota(&victim, 1);
        if off_nodes {
            self.working.shift_pods(&victim, 1);
        }
        victim
    }

    pub(super) fn put_all_back(&mut self) {
        (0..self.removed.len()).rev().for_each(|at| drop(self.put_back(at)));
        self.pace = Pace::default();
    }

    pub(super) fn quota_fits(&self, borrowing: bool) -> bool {
        let ledger = &*self.working.ledger;
        let within_nominal =
            |&(cell, amount): &(CellId, i128)| ledger.used(cell) + amount <= ledger.tree.cells[cell].nominal;
        (borrowing || self.need.amounts.iter().all(within_nominal)) && ledger.fits(self.need.amounts)
    }

    pub(super) fn fits(&mut self, borrowing: bool) -> bool {
        self.pace.is_untested = false;
        if !self.quota_fits(borrowing) {
            return false;
        }
        let Some(gang) = self.need.gang else { return true };
        self.lift_pods();
        let fits = self.working.nodes.can_place(gang);
        self.lacked_only_nodes |= !fits && self.working.state.rules.victims_are_sought_by_place;
        fits
    }

    /// As [`Search::fits`] after one more victim, but once the nodes have said no a few times they are asked ever less often.
    pub(super) fn is_enough(&mut self, borrowing: bool) -> bool {
        if !self.head.is_bounded || !self.quota_fits(borrowing) {
            return self.fits(borrowing);
        }
        let victims = self.removed.len();
        self.was_brief |= victims > self.brief_limit && self.pace.refusals > 0;
        if self.tests_are_costly() && self.pace.refusals >= TESTS_IN_A_ROW && victims < self.pace.next_test {
            (self.pace.is_untested, self.has_skipped_tests) = (true, true);
            return false;
        }
        (self.pace.refusals, self.pace.next_test) = (self.pace.refusals + 1, victims + victims / 2);
        self.fits(borrowing)
    }

    /// Whether a test that was put off must be made before `next` is taken, or before giving up.
    pub(super) fn owes_test(&self, next: Option<Candidate>) -> bool {
        self.pace.is_untested && next.is_none_or(|next| next.costs() && !self.pace.has_cost)
    }

    /// Whether one PodSet fits is looked up, but several take a search, and pods that are kept apart a look at all others.
    pub(super) fn tests_are_costly(&self) -> bool {
        self.head.is_bounded && (self.is_kept_apart || self.need.gang.is_some_and(|gang| gang.members.len() > 1))
    }

    pub(super) fn is_spent(&self) -> bool {
        self.need.gang.is_some() && self.working.nodes.is_spent()
    }

    /// Whether the search in order should go no further.
    pub(super) fn must_stop(&self) -> bool {
        self.was_brief || self.is_spent()
    }

    /// Lets later searches take any number of victims, and returns whether the last was stopped short.
    pub(super) fn stop_being_brief(&mut self) -> bool {
        self.brief_limit = usize::MAX;
        std::mem::take(&mut self.was_brief)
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
}
