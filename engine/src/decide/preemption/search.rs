//! What both searches for victims share: the candidates, the test of whether the head fits, and the trim.

use std::cmp::Reverse;
use std::collections::{BTreeMap, btree_set};

use smallvec::SmallVec;

use crate::decide::heads::{Head, usage_score};
use crate::decide::recorder::Spared;
use crate::decide::working_copy::{Removal, WorkingCopy};
use crate::model::{Key, PreemptionCause, PreemptionPolicy};
use crate::placement::Gang;
use crate::quota::{CellId, MemberId};
use crate::state::{Holder, Queue, WorkloadId};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Victim {
    pub(crate) id: WorkloadId,
    pub(crate) cause: PreemptionCause,
}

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
    what: Removal,
    pub(super) removed: Vec<Victim>,
    /// How many of those are off the nodes too. That is costly, so it waits until the quota fits.
    pods_lifted: usize,
    /// Why candidates were passed over, if an account is kept.
    pub(super) notes: Option<BTreeMap<WorkloadId, Spared>>,
}

/// The candidates of one queue that are left, in candidate order.
#[derive(Clone)]
pub(super) struct Candidates<'a> {
    pub(super) member: MemberId,
    pub(super) first: Option<&'a Holder>,
    rest: Holders<'a>,
}

#[derive(Clone)]
enum Holders<'a> {
    /// Of the whole queue, not yet filtered.
    Sorted(btree_set::Iter<'a, Holder>),
    Listed(std::vec::IntoIter<&'a Holder>),
}

impl<'a> Candidates<'a> {
    pub(super) fn listed(member: MemberId, holders: Vec<&'a Holder>) -> Self {
        let mut rest = holders.into_iter();
        Candidates { member, first: rest.next(), rest: Holders::Listed(rest) }
    }
}

impl<'s, 'w, 'a> Search<'s, 'w, 'a> {
    pub(super) fn new(
        working: &'s mut WorkingCopy<'w, 'a>,
        head: &'s Head<'s>,
        need: &'s Need<'s>,
        recording: bool,
    ) -> Self {
        let short_slots = need.short.iter().map(|&cell| working.ledger.tree.cells[cell].slot).collect();
        let what = if need.gang.is_some() { Removal::QuotaAndPods } else { Removal::Quota };
        let notes = recording.then(BTreeMap::new);
        Search { working, head, need, short_slots, what, removed: Vec::new(), pods_lifted: 0, notes }
    }

    /// `None` if the queue has none.
    pub(super) fn candidates(&self, member: MemberId) -> Option<Candidates<'a>> {
        let queue = self.queue_at(member).filter(|queue| queue.inactive.is_none())?;
        let mut candidates = Candidates { member, first: None, rest: Holders::Sorted(queue.holders.iter()) };
        self.advance(&mut candidates);
        if member == self.head.in_tree.member && self.working.state.orders_by_usage(self.head.queue_id) {
            // Within a queue that orders by usage, the heaviest LocalQueue gives way first.
            let mut all: Vec<&Holder> = std::iter::from_fn(|| self.advance(&mut candidates)).collect();
            let usage = |holder: &Holder| {
                usage_score(self.working.state, &self.working.state.workloads[holder.id].local_queue())
            };
            all.sort_by_cached_key(|holder| (holder.running, Reverse(usage(holder))));
            candidates = Candidates::listed(member, all);
        }
        candidates.first.map(|_| candidates)
    }

    /// Takes the first candidate off the list.
    pub(super) fn advance(&self, candidates: &mut Candidates<'a>) -> Option<&'a Holder> {
        let member = candidates.member;
        let next = match &mut candidates.rest {
            Holders::Listed(holders) => holders.next(),
            Holders::Sorted(_) if self.policy_at(member) == PreemptionPolicy::Never => None,
            Holders::Sorted(holders) => {
                let priority = i64::from(self.head.entry.status.priority);
                let highest = match self.policy_at(member) {
                    PreemptionPolicy::LowerPriority => priority - 1,
                    PreemptionPolicy::LowerOrNewerEqualPriority => priority,
                    PreemptionPolicy::Any | PreemptionPolicy::Never => i64::MAX,
                };
                let within = |holder: &&Holder| !holder.running || i64::from(holder.priority) <= highest;
                holders
                    .take_while(within)
                    .find(|holder| self.holds_what_is_short(holder) && self.objection(member, holder).is_none())
            }
        };
        std::mem::replace(&mut candidates.first, next)
    }

    pub(super) fn is_over_in_short(&self, member: MemberId) -> bool {
        self.working.ledger.is_over_in(member, |cell| self.short_slots.contains(&cell.slot))
    }

    pub(super) fn remove(&mut self, holder: &Holder, cause: PreemptionCause) {
        self.working.lift(holder.id, Removal::Quota);
        self.removed.push(Victim { id: holder.id, cause });
        self.note(holder.id, Spared::NotNeeded);
    }

    pub(super) fn fits(&mut self, borrowing: bool) -> bool {
        let ledger = &*self.working.ledger;
        let within_nominal =
            |&(cell, amount): &(CellId, i128)| ledger.used(cell) + amount <= ledger.tree.cells[cell].nominal;
        if !((borrowing || self.need.amounts.iter().all(within_nominal)) && ledger.fits(self.need.amounts)) {
            return false;
        }
        let Some(gang) = self.need.gang else { return true };
        self.removed[self.pods_lifted..].iter().for_each(|victim| self.working.lift_pods(victim.id));
        self.pods_lifted = self.removed.len();
        self.working.nodes.can_place(gang)
    }

    pub(super) fn note(&mut self, id: WorkloadId, why: Spared) {
        if let Some(notes) = &mut self.notes {
            notes.insert(id, why);
        }
    }

    /// Notes all that are left on a list. It costs nothing when no account is kept.
    pub(super) fn note_all(&mut self, candidates: &Candidates<'a>, why: Spared) {
        if self.notes.is_some() {
            let mut candidates = candidates.clone();
            while let Some(holder) = self.advance(&mut candidates) {
                self.note(holder.id, why);
            }
        }
    }

    fn queue_at(&self, member: MemberId) -> Option<&'a Queue> {
        let state = self.working.state;
        self.working.ledger.tree.members[member].queue.map(|queue| &state.queues[queue])
    }

    fn policy_at(&self, member: MemberId) -> PreemptionPolicy {
        let policy = self.head.spec.preemption;
        if member == self.head.in_tree.member { policy.within_queue } else { policy.reclaim }
    }

    fn holds_what_is_short(&self, holder: &Holder) -> bool {
        let Some(held) = &self.working.state.workloads[holder.id].links.held else { return false };
        let Some(in_tree) = self.working.state.queues[held.queue].in_tree else { return false };
        let is_short = |slot: u32| {
            self.short_slots.contains(&self.working.ledger.tree.cells[in_tree.first_cell + slot as usize].slot)
        };
        holder.id != self.head.id && held.charges.iter().any(|&(slot, _)| is_short(slot))
    }

    fn objection(&self, member: MemberId, holder: &Holder) -> Option<Spared> {
        let own = &self.head.entry.status;
        let is_newer = || self.working.state.workloads[holder.id].status.queue_time > own.queue_time;
        let passes = match self.policy_at(member) {
            PreemptionPolicy::Never => return Some(Spared::PolicyIsNever),
            PreemptionPolicy::Any => true,
            PreemptionPolicy::LowerPriority => holder.priority < own.priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => {
                holder.priority < own.priority || (holder.priority == own.priority && is_newer())
            }
        };
        if passes {
            self.working.gone.contains(&holder.id).then_some(Spared::AlreadyTaken)
        } else {
            Some(Spared::PriorityNotLower)
        }
    }

    /// Puts back each victim that later ones made needless.
    pub(super) fn trim(&mut self, borrowing: bool) {
        for index in (0..self.removed.len().saturating_sub(1)).rev() {
            let id = self.removed[index].id;
            self.working.put_back(id, self.what);
            if self.fits(borrowing) {
                self.removed.remove(index);
                self.pods_lifted = self.pods_lifted.min(self.removed.len());
            } else {
                self.working.lift(id, self.what);
            }
        }
    }

    pub(super) fn put_all_back(&mut self) {
        for (index, victim) in self.removed.drain(..).enumerate() {
            self.working.put_back(victim.id, if index < self.pods_lifted { self.what } else { Removal::Quota });
        }
        self.pods_lifted = 0;
    }

    /// Every holder of a short slot that is no victim, by queue and then in candidate order.
    pub(super) fn account(&self, victims: Option<&[Victim]>) -> Vec<(Key, Spared)> {
        let mut spared = Vec::new();
        for member in 0..self.working.ledger.tree.members.len() {
            let Some(queue) = self.queue_at(member) else { continue };
            let is_victim =
                |holder: &Holder| victims.is_some_and(|victims| victims.iter().any(|victim| victim.id == holder.id));
            for holder in queue.holders.iter().filter(|holder| self.holds_what_is_short(holder) && !is_victim(holder)) {
                let noted = self.notes.as_ref().and_then(|notes| notes.get(&holder.id)).copied();
                let why = match noted.or_else(|| self.objection(member, holder)) {
                    Some(Spared::NotNeeded) if victims.is_none() => Spared::WouldNotSuffice,
                    Some(why) => why,
                    None if queue.inactive.is_some() => Spared::QueueInactive,
                    None => Spared::NotBorrowing,
                };
                spared.push((self.working.state.workloads[holder.id].key().clone(), why));
            }
        }
        spared
    }
}
