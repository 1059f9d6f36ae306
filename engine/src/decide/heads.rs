//! Picks the workload that each queue puts forward.

use ethnum::U256;
use smallvec::SmallVec;

use crate::demand::Shape;
use crate::model::{Amount, BorrowingPreemption, ClusterQueue, Key, Name, Preemption, PreemptionPolicy};
use crate::quota::{CellId, Ledger, UNLIMITED};
use crate::state::{
    Class, CohortTree, Entry, Idle, Lane, Part, Queue, QueueId, Rank, State, TreePosition, Want, WorkloadId, amounts,
};

/// In a crowded tree, how many classes of a queue are tried with preemption after each wake.
const PREEMPTING_CLASSES: usize = 16;

/// A workload to evaluate, with all that it is evaluated against.
#[derive(Clone, Copy)]
pub(crate) struct Head<'a> {
    pub(crate) id: WorkloadId,
    pub(crate) entry: &'a Entry,
    pub(crate) shape: &'a Shape,
    pub(crate) parts: &'a [Part],
    pub(crate) queue_id: QueueId,
    pub(crate) queue: &'a Queue,
    pub(crate) spec: &'a ClusterQueue,
    pub(crate) in_tree: TreePosition,
    pub(crate) cohort_tree: &'a CohortTree,
    pub(crate) fair: bool,
    /// Its queue's, unless its class forbids it to preempt.
    pub(crate) policy: Preemption,
    pub(crate) reach: Reach,
    pub(crate) is_bounded: bool,
}

/// Which workloads a head may evict whole. From any that it may preempt, it can take the pods above their minimum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Any,
    /// None that could shrink instead.
    SparesElastic,
    /// Of those, only other queues', and only for what its own is entitled to.
    Entitled,
}

impl<'a> Head<'a> {
    /// `None` if the queue does not exist.
    pub(crate) fn new(
        state: &'a State,
        id: WorkloadId,
        queue_id: QueueId,
        (shape, parts): (&'a Shape, &'a [Part]),
    ) -> Option<Self> {
        let queue = &state.queues[queue_id];
        let (in_tree, spec) = (queue.in_tree?, queue.spec.as_deref()?);
        let cohort_tree = &state.cohort_trees.all()[in_tree.tree];
        let fair = is_fair(state, cohort_tree);
        let entry = &state.workloads[id];
        let policy = if shape.restraints.never_preempts { Preemption::default() } else { spec.preemption };
        let reach = if entry.links.wants_surplus { Reach::Entitled } else { Reach::Any };
        Some(Head {
            id,
            entry,
            shape,
            parts,
            queue_id,
            queue,
            spec,
            in_tree,
            cohort_tree,
            fair,
            policy,
            reach,
            is_bounded: state.rules.searches_are_bounded,
        })
    }

    pub(crate) fn cell(&self, group: usize, flavor: usize, resource: usize) -> CellId {
        self.in_tree.first_cell + self.queue.layout[group][flavor][resource]
    }

    /// A node label that keeps two flavors, each given with its group, from going to the same pods.
    pub(crate) fn disagreement(&self, state: &State, one: (usize, usize), other: (usize, usize)) -> Option<Name> {
        let flavor =
            |(group, flavor): (usize, usize)| state.catalog.flavor(&self.spec.groups[group].flavors[flavor].flavor);
        flavor(one).filter(|_| state.rules.flavors_must_agree)?.disagreement(flavor(other)?).cloned()
    }

    /// Whether it may preempt for more than it is entitled to.
    pub(crate) fn may_preempt_to_borrow(&self, state: &State) -> bool {
        may_preempt_to_borrow(state, self.cohort_tree, self.policy)
    }

    pub(crate) fn may_preempt(&self) -> bool {
        self.policy.within_queue != PreemptionPolicy::Never || self.policy.reclaim != PreemptionPolicy::Never
    }
}

/// One for each active queue of these trees that has an unparked workload.
pub(crate) fn of<'a>(state: &'a State, trees: &[usize], idle: &mut Idle) -> Vec<Head<'a>> {
    let mut heads = Vec::new();
    for &tree in trees {
        let (cohort_tree, before) = (&state.cohort_trees.all()[tree], heads.len());
        for member in cohort_tree.marked_members().filter(|_| !cohort_tree.status.asleep) {
            let Some(id) = cohort_tree.quota.members[member].queue else { continue };
            match head_of(state, cohort_tree, id) {
                Some((workload, class)) => heads.extend(Head::new(state, workload, id, (&class.shape, &class.parts))),
                None if cohort_tree.may_have_parked(member) && may_gain_a_head(cohort_tree, &state.queues[id]) => {}
                None => idle.headless.extend(state.queues[id].in_tree),
            }
        }
        idle.have_heads.extend(cohort_tree.places.then_some((tree, heads.len() > before)));
    }
    heads
}

pub(crate) fn is_fair(state: &State, cohort_tree: &CohortTree) -> bool {
    !state.catalog.configuration().fair_strategies.is_empty()
        || (cohort_tree.is_volcano && state.volcano.is_proportional())
}

/// What orders the lanes of a queue: the recent usage of their LocalQueues.
pub(crate) fn usage_score(state: &State, local_queue: &Key) -> U256 {
    let Some(sharing) = &state.catalog.configuration().usage_sharing else { return U256::ZERO };
    state.recent_usage.score(
        local_queue,
        state.catalog.local_queue(local_queue).and_then(|local| local.weight),
        sharing,
    )
}

pub(crate) fn head_of<'a>(
    state: &'a State,
    cohort_tree: &'a CohortTree,
    id: QueueId,
) -> Option<(WorkloadId, &'a Class)> {
    let queue = &state.queues[id];
    if queue.inactive.is_some() || queue.lanes.is_empty() {
        return None;
    }
    let woken_at = cohort_tree.status.woken_at;
    let sticky = queue.sticky.and_then(|id| Some((id, &state.classes[state.workloads[id].links.class?])));
    if let Some(sticky) = sticky.filter(|(_, class)| !class.is_parked(woken_at)) {
        return Some(sticky);
    }
    let first_of = |lane: &'a Lane| {
        if cohort_tree.is_crowded() && !queue.is_strict() {
            QuotaBounds::new(state, cohort_tree, queue)?.first_in(lane)
        } else if state.rules.searches_are_bounded && cohort_tree.has_many_classes() && !queue.is_strict() {
            let mut bounds = QuotaBounds::new(state, cohort_tree, queue)?;
            let mut awake =
                lane.places().map(|place| &state.classes[place.class]).filter(|class| !class.is_parked(woken_at));
            awake.find(|class| {
                class.verdict.is_none_or(|verdict| verdict.parked_at.is_none()) || bounds.could_now_admit(class)
            })
        } else {
            lane.places().map(|place| &state.classes[place.class]).find(|class| !class.is_parked(woken_at))
        }
    };
    let firsts = queue.lanes.iter().filter_map(|(local_queue, lane)| Some((local_queue, first_of(lane)?)));
    let order = |(local_queue, class): &(&Key, &'a Class)| -> (U256, &'a Rank) {
        (if queue.lanes.len() > 1 { usage_score(state, local_queue) } else { U256::ZERO }, &class.first)
    };
    firsts.min_by_key(order).map(|(_, class)| (class.first.id, class))
}

/// Another queue's admission can make parked classes hopeless, and so bring a later one among those that are tried.
fn may_gain_a_head(cohort_tree: &CohortTree, queue: &Queue) -> bool {
    let preempts = queue.spec.as_ref().is_some_and(|spec| spec.preemption != Preemption::default());
    cohort_tree.is_crowded() && preempts && queue.classes > PREEMPTING_CLASSES
}

fn may_preempt_to_borrow(state: &State, cohort_tree: &CohortTree, policy: Preemption) -> bool {
    let in_volcano = cohort_tree.is_volcano && state.rules.volcano_preempts_while_borrowing;
    policy.while_borrowing != BorrowingPreemption::Never
        || (is_fair(state, cohort_tree) && policy.reclaim != PreemptionPolicy::Never)
        || (in_volcano && policy.within_queue != PreemptionPolicy::Never)
}

/// Bounds on what a queue's workloads could be given, so that a crowded tree passes over the hopeless unlogged.
struct QuotaBounds<'a> {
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
    fn new(state: &'a State, cohort_tree: &'a CohortTree, queue: &'a Queue) -> Option<Self> {
        let (spec, first_cell) = (queue.spec.as_deref()?, queue.in_tree?.first_cell);
        Some(QuotaBounds { state, cohort_tree, queue, spec, first_cell, bounds: SmallVec::new(), bounded_for: None })
    }

    fn first_in(mut self, lane: &'a Lane) -> Option<&'a Class> {
        let mut tried = 0;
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
                    return Some(class);
                }
                tried += 1;
            }
        }
        None
    }

    fn could_now_admit(&mut self, class: &Class) -> bool {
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
