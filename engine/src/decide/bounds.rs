//! Tells from quota alone which classes cannot be admitted, with no search.

use smallvec::SmallVec;

use super::heads::may_preempt_to_borrow;
use crate::model::{Amount, ClusterQueue, PreemptionPolicy};
use crate::quota::{CellId, Ledger, UNLIMITED};
use crate::state::{Class, CohortTree, Lane, Part, Queue, State, Want, amounts};

/// In a crowded tree, how many classes of a queue are tried with preemption after each wake.
pub(super) const PREEMPTING_CLASSES: usize = 16;

/// Bounds on what a queue's workloads could be given, so that a crowded tree passes over the hopeless unlogged.
pub(super) struct QuotaBounds<'a> {
    state: &'a State,
    cohort_tree: &'a CohortTree,
    queue: &'a Queue,
    spec: &'a ClusterQueue,
    first_cell: CellId,
    /// By slot of the queue.
    bounds: SmallVec<[i128; 8]>,
    /// The priority that `bounds` are for, and whether they count on preemption.
    bounded_for: Option<(i32, bool)>,
}

impl<'a> QuotaBounds<'a> {
    pub(super) fn new(state: &'a State, cohort_tree: &'a CohortTree, queue: &'a Queue) -> Option<Self> {
        let (spec, first_cell) = (queue.spec.as_deref()?, queue.in_tree?.first_cell);
        Some(QuotaBounds { state, cohort_tree, queue, spec, first_cell, bounds: SmallVec::new(), bounded_for: None })
    }

    /// The first few unparked classes that could be admitted.
    pub(super) fn first_in(&mut self, lane: &'a Lane, most: usize) -> SmallVec<[&'a Class; 1]> {
        let (mut found, mut tried) = (SmallVec::new(), 0);
        for chunk in lane.chunks() {
            self.bound(chunk.places[0].rank.priority.0, tried < PREEMPTING_CLASSES);
            if !self.covers(&chunk.floor) {
                continue;
            }
            for place in &chunk.places {
                self.bound(place.rank.priority.0, tried < PREEMPTING_CLASSES);
                if !self.covers(&place.floor) {
                    continue;
                }
                let class = &self.state.classes[place.class];
                if !self.could_admit(class) {
                    continue;
                }
                if !class.is_parked(self.cohort_tree.status.woken_at) {
                    if self.is_resting(class) && !self.could_now_admit(class) {
                        continue;
                    }
                    found.push(class);
                    if found.len() == most {
                        return found;
                    }
                    continue;
                }
                tried += 1;
            }
        }
        found
    }

    /// Whether it is unparked, and either has never been tried or has the quota for another try.
    pub(super) fn is_worth_trying(&mut self, class: &Class) -> bool {
        let is_new = !self.cohort_tree.is_crowded() && class.verdict.is_none_or(|verdict| verdict.parked_at.is_none());
        !class.is_parked(self.cohort_tree.status.woken_at) && (is_new || self.could_now_admit(class))
    }

    pub(super) fn could_now_admit(&mut self, class: &Class) -> bool {
        self.bound(class.key.priority, !self.is_resting(class));
        self.could_admit(class)
    }

    fn is_resting(&self, class: &Class) -> bool {
        !self.state.resting.is_empty() && self.state.workloads[class.first.id].status.rest.is_some()
    }

    fn bound(&mut self, priority: i32, preempting: bool) {
        if self.bounded_for.replace((priority, preempting)) == Some((priority, preempting)) {
            return;
        }
        let policy = self.spec.preemption;
        let lower = match preempting {
            true => self.queue.preemptible_usage(priority),
            false => SmallVec::from_elem(0, self.queue.slots.len()),
        };
        let ledger = Ledger::over(&self.cohort_tree.quota);
        let to_borrow = may_preempt_to_borrow(self.state, self.cohort_tree, policy);
        let reclaims = preempting && policy.reclaim != PreemptionPolicy::Never;
        let bound = |(slot, lower): (usize, i128)| {
            let id = self.first_cell + slot;
            let (cell, room, entitled) = (&ledger.tree.cells[id], ledger.room(id), ledger.entitlement(id));
            let (may_ask, may_take) = if to_borrow {
                (UNLIMITED, cell.ceiling - ledger.used(id))
            } else {
                (cell.nominal.max(entitled), entitled)
            };
            let reach = lower + if reclaims { room.max(may_take) } else { room };
            reach.min(may_ask).min(cell.ceiling).max(room).max(0)
        };
        self.bounds = lower.into_iter().enumerate().map(bound).collect();
    }

    fn covers(&self, floor: &[Amount]) -> bool {
        let mut rest = floor;
        self.queue.layout.iter().zip(&self.spec.groups).all(|(flavors, group)| {
            let floor;
            (floor, rest) = rest.split_at(group.resources.len());
            let within = |slots: &Vec<usize>| {
                slots.iter().zip(floor).all(|(&slot, &least)| i128::from(least) <= self.bounds[slot])
            };
            flavors.is_empty() || flavors.iter().any(within)
        })
    }

    fn could_admit(&self, class: &Class) -> bool {
        let least = |member: usize| class.shape.pod_sets[member].min_count;
        let has_a_flavor = |group: &[Want]| {
            let flavors = (0..u64::BITS).zip(&self.queue.layout[usize::from(group[0].group)]);
            let mut usable = flavors.filter(|(bit, _)| group[0].flavors >> bit & 1 == 1);
            usable.any(|(_, slots)| {
                amounts(group, least).all(|(resource, amount)| amount <= self.bounds[slots[resource]])
            })
        };
        let may_be_empty = |part: &Part| {
            self.state.rules.empty_pod_sets_have_no_flavor
                && part.members.iter().all(|&member| least(member.into()) == 0)
        };
        !class.is_hopeless() && class.parts.iter().all(|part| may_be_empty(part) || part.groups().all(has_a_flavor))
    }
}
