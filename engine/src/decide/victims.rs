//! The search for workloads to preempt: candidates, the order in which they go, and the trim.

use std::cmp::Reverse;
use std::collections::{BTreeMap, btree_set};

use smallvec::SmallVec;

use super::account::Spared;
use super::heads::{Head, usage_score};
use super::workbench::{Lift, Workbench};
use crate::model::{BorrowingPreemption, Key, PreemptionCause, PreemptionPolicy};
use crate::placement::Gang;
use crate::quota::{CellId, MemberId};
use crate::state::{Holder, Queue, WorkloadId};

#[derive(Clone, Copy, Debug)]
pub(super) struct Victim {
    pub(super) id: WorkloadId,
    pub(super) cause: PreemptionCause,
}

pub(super) struct Need<'n> {
    pub(super) amounts: &'n [(CellId, i128)],
    pub(super) short: &'n [CellId],
    /// Pods that must also find nodes.
    pub(super) gang: Option<&'n Gang<'n>>,
}

/// The victims, and what `with_them_gone` made of the working copy without them. The copy is left as it was.
pub(super) fn find<'w, 'a, T>(
    bench: &mut Workbench<'w, 'a>,
    head: &Head,
    need: &Need,
    spared: Option<&mut Vec<(Key, Spared)>>,
    with_them_gone: impl FnOnce(&mut Workbench<'w, 'a>) -> T,
) -> Option<(Vec<Victim>, T)> {
    let policy = head.spec.preemption;
    if policy.within_queue == PreemptionPolicy::Never && policy.reclaim == PreemptionPolicy::Never && spared.is_none() {
        return None;
    }
    let short_slots = need.short.iter().map(|&cell| bench.ledger.tree.cells[cell].slot).collect();
    let what = if need.gang.is_some() { Lift::QuotaAndPods } else { Lift::Quota };
    let notes = spared.is_some().then(BTreeMap::new);
    let mut search = Search { bench, head, need, short_slots, what, removed: Vec::new(), pods_lifted: 0, notes };
    let borrowing = if head.fair { super::fair_victims::remove_until_it_fits(&mut search) } else { search.by_class() };
    let found = borrowing.map(|borrowing| {
        search.trim(borrowing);
        (search.removed.clone(), with_them_gone(search.bench))
    });
    search.put_all_back();
    if let Some(spared) = spared {
        *spared = search.account(found.as_ref().map(|(victims, _)| &victims[..]));
    }
    found
}

pub(super) struct Search<'s, 'w, 'a> {
    pub(super) bench: &'s mut Workbench<'w, 'a>,
    pub(super) head: &'s Head<'s>,
    pub(super) need: &'s Need<'s>,
    short_slots: SmallVec<[usize; 4]>,
    what: Lift,
    removed: Vec<Victim>,
    /// How many of those are off the nodes too. That is costly, so it waits until the quota fits.
    pods_lifted: usize,
    /// Why candidates were passed over, if an account is kept.
    notes: Option<BTreeMap<WorkloadId, Spared>>,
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

/// Another queue's candidates, or the preemptor's own.
#[derive(Clone)]
struct Source<'a> {
    candidates: Candidates<'a>,
    standing: Standing,
    /// The ancestor that it has in common with the preemptor.
    meets_at: MemberId,
}

/// In the order in which they go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It borrows what the preemptor is entitled to.
    Reclaimable,
    Borrower,
    OwnQueue,
}

impl<'a> Candidates<'a> {
    pub(super) fn listed(member: MemberId, holders: Vec<&'a Holder>) -> Self {
        let mut rest = holders.into_iter();
        Candidates { member, first: rest.next(), rest: Holders::Listed(rest) }
    }
}

impl<'a> Search<'_, '_, 'a> {
    /// `None` if the queue has none.
    pub(super) fn candidates(&self, member: MemberId) -> Option<Candidates<'a>> {
        let queue = self.queue_at(member).filter(|queue| queue.inactive.is_none())?;
        let mut candidates = Candidates { member, first: None, rest: Holders::Sorted(queue.holders.iter()) };
        self.advance(&mut candidates);
        if member == self.head.seat.member && self.bench.state.orders_by_usage(self.head.queue_id) {
            // Within a queue that orders by usage, the heaviest LocalQueue gives way first.
            let mut all: Vec<&Holder> = std::iter::from_fn(|| self.advance(&mut candidates)).collect();
            let usage =
                |holder: &Holder| usage_score(self.bench.state, &self.bench.state.workloads[holder.id].local_queue());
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
        self.bench.ledger.is_over_in(member, |cell| self.short_slots.contains(&cell.slot))
    }

    pub(super) fn remove(&mut self, holder: &Holder, cause: PreemptionCause) {
        self.bench.lift(holder.id, Lift::Quota);
        self.removed.push(Victim { id: holder.id, cause });
        self.note(holder.id, Spared::NotNeeded);
    }

    pub(super) fn fits(&mut self, borrowing: bool) -> bool {
        let ledger = &*self.bench.ledger;
        let within_nominal =
            |&(cell, amount): &(CellId, i128)| ledger.used(cell) + amount <= ledger.tree.cells[cell].nominal;
        if !((borrowing || self.need.amounts.iter().all(within_nominal)) && ledger.fits(self.need.amounts)) {
            return false;
        }
        let Some(gang) = self.need.gang else { return true };
        self.removed[self.pods_lifted..].iter().for_each(|victim| self.bench.lift_pods(victim.id));
        self.pods_lifted = self.removed.len();
        self.bench.sketch.can_place(gang)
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
        let state = self.bench.state;
        self.bench.ledger.tree.members[member].queue.map(|queue| &state.queues[queue])
    }

    fn policy_at(&self, member: MemberId) -> PreemptionPolicy {
        let policy = self.head.spec.preemption;
        if member == self.head.seat.member { policy.within_queue } else { policy.reclaim }
    }

    fn holds_what_is_short(&self, holder: &Holder) -> bool {
        let Some(held) = &self.bench.state.workloads[holder.id].links.held else { return false };
        let Some(seat) = self.bench.state.queues[held.queue].seat else { return false };
        let is_short =
            |slot: u32| self.short_slots.contains(&self.bench.ledger.tree.cells[seat.first_cell + slot as usize].slot);
        holder.id != self.head.id && held.charges.iter().any(|&(slot, _)| is_short(slot))
    }

    fn objection(&self, member: MemberId, holder: &Holder) -> Option<Spared> {
        let own = &self.head.entry.status;
        let is_newer = || self.bench.state.workloads[holder.id].status.queue_time > own.queue_time;
        let passes = match self.policy_at(member) {
            PreemptionPolicy::Never => return Some(Spared::PolicyIsNever),
            PreemptionPolicy::Any => true,
            PreemptionPolicy::LowerPriority => holder.priority < own.priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => {
                holder.priority < own.priority || (holder.priority == own.priority && is_newer())
            }
        };
        if passes {
            self.bench.gone.contains(&holder.id).then_some(Spared::AlreadyTaken)
        } else {
            Some(Spared::PriorityNotLower)
        }
    }

    /// The search without fair sharing. Returns whether the attempt that succeeded allowed borrowing.
    fn by_class(&mut self) -> Option<bool> {
        let sources = self.sources();
        let has = |standing| sources.iter().any(|source| source.standing == standing);
        let ledger = &*self.bench.ledger;
        let at_nominal = self.need.short.iter().any(|&cell| ledger.used(cell) >= ledger.tree.cells[cell].nominal);
        let guarded = self.head.spec.preemption.while_borrowing == BorrowingPreemption::Never;
        let attempts: &[bool] = match (has(Standing::Reclaimable), has(Standing::Borrower)) {
            _ if sources.is_empty() => &[],
            (false, false) => &[true],
            _ if guarded && at_nominal => &[true],
            (false, _) if guarded => &[false, true],
            _ => &[true, false],
        };
        let others_closed = !has(Standing::Reclaimable) && (guarded || !has(Standing::Borrower));
        attempts.iter().copied().find(|&borrowing| {
            // An account needs the attempt, for what it notes of each candidate.
            let hopeless = self.notes.is_none() && (!borrowing || others_closed) && !self.own_could_suffice(borrowing);
            !hopeless && self.attempt(sources.clone(), borrowing)
        })
    }

    /// A bound that spares a failing attempt its walk over every candidate. Only the queue's own victims bring it
    /// within its nominal quota.
    fn own_could_suffice(&self, borrowing: bool) -> bool {
        let (ledger, first_cell) = (&*self.bench.ledger, self.head.seat.first_cell);
        let preemptible = self.head.queue.preemptible_usage(self.head.entry.status.priority);
        self.need.amounts.iter().all(|&(cell, amount)| {
            let room = if borrowing { ledger.room(cell) } else { ledger.tree.cells[cell].nominal - ledger.used(cell) };
            let most = room + preemptible[cell - first_cell];
            amount <= if borrowing { most.max(0) } else { most }
        })
    }

    fn sources(&self) -> SmallVec<[Source<'a>; 4]> {
        let (ledger, own) = (&*self.bench.ledger, self.head.seat.member);
        let mut sources = SmallVec::new();
        sources.extend(self.candidates(own).map(|candidates| Source {
            candidates,
            standing: Standing::OwnQueue,
            meets_at: own,
        }));
        if self.head.spec.preemption.reclaim == PreemptionPolicy::Never {
            return sources;
        }
        let mut needed: SmallVec<[(CellId, i128); 4]> = self.need.amounts.into();
        let (mut below, mut entitled) = (own, false);
        while let Some(cohort) = ledger.tree.members[below].parent {
            entitled |=
                needed.iter().all(|&(cell, amount)| ledger.used(cell) + amount <= ledger.tree.cells[cell].total);
            for (cell, amount) in &mut needed {
                *amount = (*amount - ledger.kept_free(*cell)).max(0);
                *cell = ledger.tree.cells[*cell].parent.unwrap_or(*cell);
            }
            let standing = if entitled { Standing::Reclaimable } else { Standing::Borrower };
            for &child in ledger.tree.members[cohort].children.iter().filter(|&&child| child != below) {
                self.collect_borrowers(child, &mut |candidates| {
                    sources.push(Source { candidates, standing, meets_at: cohort })
                });
            }
            below = cohort;
        }
        sources
    }

    fn collect_borrowers(&self, member: MemberId, found: &mut impl FnMut(Candidates<'a>)) {
        if self.is_over_in_short(member) {
            self.candidates(member).into_iter().for_each(&mut *found);
            self.bench.ledger.tree.members[member]
                .children
                .iter()
                .for_each(|&child| self.collect_borrowers(child, found));
        }
    }

    /// On failure everything is put back.
    fn attempt(&mut self, mut sources: SmallVec<[Source<'a>; 4]>, borrowing: bool) -> bool {
        let order =
            |source: &Source<'a>| source.candidates.first.map(|holder| (holder.running, source.standing, holder));
        while let Some(next) = (0..sources.len()).min_by_key(|&index| order(&sources[index])) {
            let source = &mut sources[next];
            let mut path =
                self.bench.ledger.tree.path(source.candidates.member).take_while(|&member| member != source.meets_at);
            let all_guarded = self.head.spec.preemption.while_borrowing == BorrowingPreemption::Never;
            let closed = match path.all(|member| self.is_over_in_short(member)) {
                false => Some(Spared::NotBorrowing),
                true => (borrowing && all_guarded && source.standing == Standing::Borrower)
                    .then_some(Spared::PreemptorWouldBorrow),
            };
            let Some(holder) = closed.map_or_else(|| self.advance(&mut source.candidates), |_| None) else {
                let exhausted = sources.swap_remove(next);
                self.note_all(&exhausted.candidates, closed.unwrap_or(Spared::NotNeeded));
                continue;
            };
            match self.cause(source.standing, holder) {
                (_, true) if borrowing => self.note(holder.id, Spared::PreemptorWouldBorrow),
                (cause, _) => {
                    self.remove(holder, cause);
                    if self.fits(borrowing) {
                        sources.iter().for_each(|source| self.note_all(&source.candidates, Spared::NotNeeded));
                        return true;
                    }
                }
            }
        }
        self.put_all_back();
        false
    }

    /// Also whether it is guarded: not to be preempted by a workload that borrows.
    fn cause(&self, standing: Standing, holder: &Holder) -> (PreemptionCause, bool) {
        match (standing, self.head.spec.preemption.while_borrowing) {
            (Standing::OwnQueue, _) => (PreemptionCause::InClusterQueue, false),
            (Standing::Reclaimable, _) => (PreemptionCause::InCohortReclamation, false),
            (Standing::Borrower, BorrowingPreemption::LowerPriority { max_priority })
                if holder.priority < self.head.entry.status.priority
                    && max_priority.is_none_or(|most| holder.priority <= most) =>
            {
                (PreemptionCause::InCohortReclaimWhileBorrowing, false)
            }
            (Standing::Borrower, _) => (PreemptionCause::InCohortReclamation, true),
        }
    }

    /// Puts back each victim that later ones made needless.
    fn trim(&mut self, borrowing: bool) {
        for index in (0..self.removed.len().saturating_sub(1)).rev() {
            let id = self.removed[index].id;
            self.bench.put_back(id, self.what);
            if self.fits(borrowing) {
                self.removed.remove(index);
                self.pods_lifted = self.pods_lifted.min(self.removed.len());
            } else {
                self.bench.lift(id, self.what);
            }
        }
    }

    fn put_all_back(&mut self) {
        for (index, victim) in self.removed.drain(..).enumerate() {
            self.bench.put_back(victim.id, if index < self.pods_lifted { self.what } else { Lift::Quota });
        }
        self.pods_lifted = 0;
    }

    /// Every holder of a short slot that is no victim, by queue and then in candidate order.
    fn account(&self, victims: Option<&[Victim]>) -> Vec<(Key, Spared)> {
        let mut spared = Vec::new();
        for member in 0..self.bench.ledger.tree.members.len() {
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
                spared.push((self.bench.state.workloads[holder.id].key().clone(), why));
            }
        }
        spared
    }
}
