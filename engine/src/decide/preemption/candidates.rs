//! Who may be preempted, in which order, and why the others may not.

use std::cmp::Reverse;
use std::collections::{BTreeSet, btree_set};

use super::loss;
use super::search::Search;
use crate::decide::heads::{Reach, usage_score};
use crate::decide::recorder::Spared;
use crate::decide::victim::Victim;
use crate::demand;
use crate::model::{Key, PreemptionPolicy};
use crate::quota::MemberId;
use crate::state::{Holder, Inactivity, Queue, WorkloadId};

const STEPS_PER_LOSS: usize = 30;

#[derive(Clone, Copy)]
pub(super) struct Candidate<'a> {
    pub(super) holder: &'a Holder,
    pub(super) portion: Portion,
    /// 0 unless a policy has the search lose the least work.
    loss: u128,
}

/// What is taken of a workload, in the order in which a queue gives it up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Portion {
    /// All of it, which has been told to stop already.
    Evicting,
    /// Its pods that are not to run.
    Stopping,
    /// Pods above its minimum.
    Surplus,
    Whole,
}

/// The candidates of one queue that are left, in candidate order.
#[derive(Clone)]
pub(super) struct Candidates<'a> {
    pub(super) member: MemberId,
    pub(super) first: Option<Candidate<'a>>,
    rest: Rest<'a>,
}

#[derive(Clone)]
enum Rest<'a> {
    /// The holders still to be looked at for this portion, and then those for the later ones.
    Unfiltered(&'a Queue, Portion, btree_set::Iter<'a, Holder>),
    Listed(std::vec::IntoIter<Candidate<'a>>),
}

impl<'a> Candidate<'a> {
    /// Among candidates of which the same portion is taken, the smallest goes first.
    pub(super) fn order(&self) -> (bool, i32, u128, &'a Holder) {
        (self.holder.running, self.holder.priority, self.loss, self.holder)
    }

    /// Whether taking it stops pods that would otherwise run on.
    pub(super) fn costs(&self) -> bool {
        self.portion >= Portion::Surplus
    }
}

impl<'a> Candidates<'a> {
    pub(super) fn listed(member: MemberId, candidates: Vec<Candidate<'a>>) -> Self {
        let mut rest = candidates.into_iter();
        Candidates { member, first: rest.next(), rest: Rest::Listed(rest) }
    }
}

impl<'a> Search<'_, '_, 'a> {
    /// `None` if the queue has none.
    pub(super) fn candidates(&self, member: MemberId) -> Option<Candidates<'a>> {
        let queue = self.queue_at(member).filter(|queue| self.shield(member, queue).is_none())?;
        let rest = match &self.only {
            Some((only, _)) => Rest::Listed(self.among(only, member, queue).into_iter()),
            None => Rest::Unfiltered(queue, Portion::Evicting, queue.holders.iter()),
        };
        let mut candidates = Candidates { member, first: None, rest };
        self.advance(&mut candidates);
        let state = self.working.state;
        if self.need.is_final && self.head.scheduling_policy().is_some() {
            let (head, size) = (self.head, loss::size_of_head(self.head));
            let mut all: Vec<Candidate> = std::iter::from_fn(|| self.advance(&mut candidates)).collect();
            all.iter_mut()
                .for_each(|one| one.loss = loss::for_its_use(state, head, size, &state.workloads[one.holder.id]));
            all.sort_by_key(|candidate| (candidate.portion, candidate.order()));
            self.working.nodes.spend(STEPS_PER_LOSS * all.len());
            candidates = Candidates::listed(member, all);
        }
        if member == self.head.in_tree.member && state.orders_by_usage(self.head.queue_id) {
            // Within a queue that orders by usage, the heaviest LocalQueue gives way first.
            let mut all: Vec<Candidate> = std::iter::from_fn(|| self.advance(&mut candidates)).collect();
            let usage = |holder: &Holder| usage_score(state, &state.workloads[holder.id].local_queue());
            all.sort_by_cached_key(|candidate| (candidate.portion, Reverse(usage(candidate.holder))));
            candidates = Candidates::listed(member, all);
        }
        candidates.first.map(|_| candidates)
    }

    /// Takes the first candidate off the list.
    pub(super) fn advance(&self, candidates: &mut Candidates<'a>) -> Option<Candidate<'a>> {
        let member = candidates.member;
        let priority = i64::from(self.head.entry.status.priority);
        let highest = match self.policy_at(member) {
            PreemptionPolicy::LowerPriority => priority - 1,
            PreemptionPolicy::LowerOrNewerEqualPriority => priority,
            PreemptionPolicy::Any | PreemptionPolicy::Never => i64::MAX,
        };
        let next = match &mut candidates.rest {
            Rest::Listed(rest) => rest.next(),
            Rest::Unfiltered(queue, portion, holders) => loop {
                let within = |holder: &&Holder| {
                    !holder.running || (*portion != Portion::Evicting && i64::from(holder.priority) <= highest)
                };
                let mut all = holders.take_while(within).map(|holder| Candidate { holder, portion: *portion, loss: 0 });
                if let Some(found) = all.find(|candidate| self.is_candidate(member, candidate)) {
                    break Some(found);
                }
                (*portion, *holders) = match portion {
                    Portion::Evicting => (Portion::Stopping, queue.elastic.iter()),
                    Portion::Stopping if self.surplus_first => (Portion::Surplus, queue.elastic.iter()),
                    Portion::Stopping | Portion::Surplus
                        if self.head.reach != Reach::Entitled || member != self.head.in_tree.member =>
                    {
                        (Portion::Whole, queue.holders.iter())
                    }
                    _ => break None,
                };
            },
        };
        std::mem::replace(&mut candidates.first, next)
    }

    /// Notes all that are left on a list. It costs nothing when no account is kept.
    pub(super) fn note_all(&mut self, candidates: &Candidates<'a>, why: Spared) {
        if self.notes.is_some() {
            let mut candidates = candidates.clone();
            while let Some(candidate) = self.advance(&mut candidates) {
                self.note(candidate.holder.id, why);
            }
        }
    }

    /// Every holder of what is short that is no victim, by queue and then in candidate order.
    pub(super) fn account(&self, victims: Option<&[Victim]>) -> Vec<(Key, Spared)> {
        let mut spared = Vec::new();
        for member in 0..self.working.ledger.tree.members.len() {
            let Some(queue) = self.queue_at(member) else { continue };
            let is_victim =
                |holder: &Holder| victims.is_some_and(|victims| victims.iter().any(|victim| victim.id == holder.id));
            for holder in queue.holders.iter().filter(|holder| self.is_in_the_way(holder) && !is_victim(holder)) {
                let noted = self.notes.as_ref().and_then(|notes| notes.get(&holder.id)).copied();
                let objection = || self.objection(member, holder).or(self.shield(member, queue));
                let why = match noted.or_else(objection).or_else(|| self.objection_to_all_of(holder)) {
                    Some(Spared::NotNeeded) if victims.is_none() => {
                        self.objection_to_all_of(holder).unwrap_or(Spared::WouldNotSuffice)
                    }
                    Some(why) => why,
                    None => Spared::NotBorrowing,
                };
                spared.push((self.working.state.workloads[holder.id].key().clone(), why));
            }
        }
        spared
    }

    pub(super) fn queue_at(&self, member: MemberId) -> Option<&'a Queue> {
        let state = self.working.state;
        self.working.ledger.tree.members[member].queue.map(|queue| &state.queues[queue])
    }

    /// Those of a few workloads that are a queue's candidates, in order.
    fn among(&self, few: &BTreeSet<WorkloadId>, member: MemberId, queue: &'a Queue) -> Vec<Candidate<'a>> {
        let costly = if self.only_surplus { Portion::Surplus } else { Portion::Whole };
        let entries = few.iter().map(|&id| (id, &self.working.state.workloads[id]));
        let own = entries.filter(|(_, entry)| entry.admission().is_some_and(|held| held.cluster_queue == queue.name));
        let holders = own.filter_map(|(id, entry)| queue.holders.get(&entry.holder(id)?));
        let mut all: Vec<_> = holders
            .map(|holder| Candidate {
                holder,
                portion: if holder.running { costly } else { Portion::Evicting },
                loss: 0,
            })
            .collect();
        all.retain(|candidate| self.is_candidate(member, candidate));
        all.sort_by_key(|candidate| candidate.holder);
        all
    }

    fn is_candidate(&self, member: MemberId, &Candidate { holder, portion, .. }: &Candidate) -> bool {
        let suits = match portion {
            Portion::Evicting | Portion::Surplus => true,
            Portion::Stopping => self.working.state.workloads[holder.id].resize().is_some(),
            Portion::Whole => holder.running && self.objection_to_all_of(holder).is_none(),
        };
        suits && self.is_in_the_way(holder) && self.objection(member, holder).is_none()
    }

    fn policy_at(&self, member: MemberId) -> PreemptionPolicy {
        if member == self.head.in_tree.member { self.head.policy.within_queue } else { self.head.policy.reclaim }
    }

    fn is_in_the_way(&self, holder: &Holder) -> bool {
        let entry = &self.working.state.workloads[holder.id];
        let Some((held, admission)) = entry.links.held.as_ref().zip(entry.admission()) else { return false };
        holder.id != self.head.id
            && (held.charges.iter().any(|&(slot, _)| self.is_short(held.queue, slot))
                || admission.pod_sets.iter().any(|assignment| self.shares_nodes(admission, assignment))
                || self.need.gang.filter(|_| self.is_kept_apart).is_some_and(|gang| {
                    self.working.nodes.conflict(gang, entry.placed_pods().filter_map(|(pods, _)| pods))
                }))
    }

    /// What protects all of a queue's workloads.
    fn shield(&self, member: MemberId, queue: &Queue) -> Option<Spared> {
        // An admin who stops a queue lets its workloads run to completion.
        let is_deliberate = |why: &Inactivity| {
            matches!(why, Inactivity::Stopped(_)) || !self.working.state.rules.inactive_borrowers_are_victims
        };
        if self.policy_at(member) == PreemptionPolicy::Never {
            Some(Spared::PolicyIsNever)
        } else if queue.inactive.as_ref().is_some_and(is_deliberate) {
            Some(Spared::QueueInactive)
        } else {
            (queue.standing.unreclaimable && member != self.head.in_tree.member).then_some(Spared::QueueNotReclaimable)
        }
    }

    fn objection(&self, member: MemberId, holder: &Holder) -> Option<Spared> {
        let own = &self.head.entry.status;
        let is_newer = || self.working.state.workloads[holder.id].status.queue_time > own.queue_time;
        let passes = match self.policy_at(member) {
            PreemptionPolicy::Never if self.head.shape.restraints.never_preempts => {
                return Some(Spared::ClassNeverPreempts);
            }
            PreemptionPolicy::Never => return Some(Spared::PolicyIsNever),
            PreemptionPolicy::Any => true,
            PreemptionPolicy::LowerPriority => holder.priority < own.priority,
            PreemptionPolicy::LowerOrNewerEqualPriority => {
                holder.priority < own.priority || (holder.priority == own.priority && is_newer())
            }
        };
        if passes
            && loss::protected_until(self.working.state, self.head, &self.working.state.workloads[holder.id]).is_some()
        {
            Some(Spared::TooYoung)
        } else if passes {
            self.working.gone.iter().any(|gone| gone.id == holder.id).then_some(Spared::AlreadyTaken)
        } else {
            Some(Spared::PriorityNotLower)
        }
    }

    fn objection_to_all_of(&self, holder: &Holder) -> Option<Spared> {
        let pod_sets = || self.working.state.workloads[holder.id].workload.spec.pod_sets.iter();
        if !holder.running {
            None
        } else if self.head.cohort_tree.is_volcano
            && pod_sets().any(|pod_set| pod_set.protected && pod_set.wanted() > 0)
        {
            Some(Spared::NotPreemptable)
        } else {
            let held = self.working.state.workloads[holder.id].links.held.as_ref()?;
            let spares = match (self.head.reach, held.queue == self.head.queue_id) {
                (Reach::Any, _) => false,
                (Reach::Entitled, true) => true,
                (Reach::SparesElastic, true) => pod_sets().any(|pod_set| demand::floor(pod_set) < pod_set.wanted()),
                (_, false) => held.is_elastic,
            };
            spares.then_some(Spared::OnlyForAMinimum)
        }
    }
}
