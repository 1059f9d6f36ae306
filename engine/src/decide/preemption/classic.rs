//! The search for victims without fair sharing: borrowers go first, then the preemptor's own queue.

use smallvec::SmallVec;

use super::candidates::Candidates;
use super::search::Search;
use crate::decide::recorder::Spared;
use crate::model::{BorrowingPreemption, PreemptionCause, PreemptionPolicy};
use crate::quota::{CellId, MemberId};
use crate::state::Holder;

/// Another queue's candidates, or the preemptor's own.
#[derive(Clone)]
struct Source<'a> {
    candidates: Candidates<'a>,
    standing: Standing,
    /// The ancestor that it has in common with the preemptor.
    meets_at: MemberId,
    queue_priority: i32,
}

/// In the order in which they go.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It borrows what the preemptor is entitled to.
    Reclaimable,
    Borrower,
    OwnQueue,
}

impl<'a> Search<'_, '_, 'a> {
    /// Returns whether the attempt that succeeded allowed borrowing.
    pub(super) fn by_class(&mut self) -> Option<bool> {
        let sources = self.sources();
        let has = |standing| sources.iter().any(|source| source.standing == standing);
        let ledger = &*self.working.ledger;
        let at_nominal = self.need.short.iter().any(|&cell| ledger.used(cell) >= ledger.tree.cells[cell].nominal);
        let guarded = self.head.policy.while_borrowing == BorrowingPreemption::Never;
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
        let (ledger, first_cell) = (&*self.working.ledger, self.head.in_tree.first_cell);
        let preemptible = self.head.queue.preemptible_usage(self.head.entry.status.priority);
        self.need.amounts.iter().all(|&(cell, amount)| {
            let room = if borrowing { ledger.room(cell) } else { ledger.tree.cells[cell].nominal - ledger.used(cell) };
            let most = room + preemptible[cell - first_cell];
            amount <= if borrowing { most.max(0) } else { most }
        })
    }

    fn sources(&self) -> SmallVec<[Source<'a>; 4]> {
        let (ledger, own) = (&*self.working.ledger, self.head.in_tree.member);
        let mut sources = SmallVec::new();
        sources.extend(self.candidates(own).map(|candidates| Source {
            candidates,
            standing: Standing::OwnQueue,
            meets_at: own,
            queue_priority: 0,
        }));
        if self.head.policy.reclaim == PreemptionPolicy::Never {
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
                    let queue_priority = self.queue_at(candidates.member).map_or(0, |queue| queue.standing.priority);
                    sources.push(Source { candidates, standing, meets_at: cohort, queue_priority })
                });
            }
            below = cohort;
        }
        sources
    }

    fn collect_borrowers(&self, member: MemberId, found: &mut impl FnMut(Candidates<'a>)) {
        if self.is_over_in_short(member) {
            self.candidates(member).into_iter().for_each(&mut *found);
            self.working.ledger.tree.members[member]
                .children
                .iter()
                .for_each(|&child| self.collect_borrowers(child, found));
        }
    }

    /// On failure everything is put back.
    fn attempt(&mut self, mut sources: SmallVec<[Source<'a>; 4]>, borrowing: bool) -> bool {
        let order = |source: &Source<'a>| {
            source
                .candidates
                .first
                .map(|first| (first.costs(), source.standing, first.portion, source.queue_priority, first.order()))
        };
        while let Some(next) =
            (0..sources.len()).min_by_key(|&index| order(&sources[index])).filter(|_| !self.must_stop())
        {
            if self.owes_test(sources[next].candidates.first) && self.fits(borrowing) {
                return true;
            }
            let source = &mut sources[next];
            let mut path =
                self.working.ledger.tree.path(source.candidates.member).take_while(|&member| member != source.meets_at);
            let all_guarded = self.head.policy.while_borrowing == BorrowingPreemption::Never;
            let closed = match path.all(|member| self.is_over_in_short(member)) {
                false => Some(Spared::NotBorrowing),
                true => (borrowing && all_guarded && source.standing == Standing::Borrower)
                    .then_some(Spared::PreemptorWouldBorrow),
            };
            let Some(candidate) = closed.map_or_else(|| self.advance(&mut source.candidates), |_| None) else {
                let exhausted = sources.swap_remove(next);
                self.note_all(&exhausted.candidates, closed.unwrap_or(Spared::NotNeeded));
                continue;
            };
            match self.cause(source.standing, candidate.holder) {
                (_, true) if borrowing => self.note(candidate.holder.id, Spared::PreemptorWouldBorrow),
                (cause, _) => {
                    if self.take(candidate, cause) && self.is_enough(borrowing) {
                        sources.iter().for_each(|source| self.note_all(&source.candidates, Spared::NotNeeded));
                        return true;
                    }
                }
            }
        }
        if self.owes_test(None) && self.fits(borrowing) {
            return true;
        }
        self.put_all_back();
        false
    }

    /// Also whether it is guarded: not to be preempted by a workload that borrows.
    fn cause(&self, standing: Standing, holder: &Holder) -> (PreemptionCause, bool) {
        match (standing, self.head.policy.while_borrowing) {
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
}
