//! Picks the workload that each queue puts forward.

use std::cmp::Reverse;

use ethnum::U256;

use super::bounds::{PREEMPTING_CLASSES, QuotaBounds};
use super::policy::urgency::{self, Importance};
use crate::demand::Shape;
use crate::model::{
    BorrowingPreemption, ClusterQueue, Key, Name, Preemption, PreemptionPolicy, SchedulingPolicy, Verdict,
};
use crate::quota::CellId;
use crate::state::{Class, CohortTree, Entry, Idle, Lane, Part, Queue, QueueId, Rank, State, TreePosition, WorkloadId};

/// In a crowded tree under a policy, the most urgent class of a queue is sought among this many of the oldest.
pub(super) const CLASSES_COMPARED: usize = 16;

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
    /// The least, if its tree has no policy.
    pub(crate) urgency: i64,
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
            urgency: urgency::of(state, entry, queue, (shape, parts)),
        })
    }

    /// For the first workload of a class.
    pub(crate) fn of_class(state: &'a State, class: &'a Class) -> Option<Self> {
        Head::new(state, class.first.id, class.key.queue, (&class.shape, &class.parts))
    }

    pub(crate) fn scheduling_policy(&self) -> Option<&'a SchedulingPolicy> {
        self.cohort_tree.policy.as_deref()
    }

    pub(crate) fn verdict(&self, state: &State) -> Option<Verdict> {
        state.classes[self.entry.links.class?].verdict
    }

    /// Whether it was last found to fit, and waits only for its victims or its turn.
    pub(crate) fn keeps_claim(&self, state: &State) -> bool {
        self.entry.status.claim || self.verdict(state).is_some_and(|verdict| verdict.reason.keeps_claim())
    }

    pub(crate) fn importance(&self) -> Importance {
        Importance { priority: (self.queue.standing.priority, self.entry.status.priority), urgency: self.urgency }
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
    first_of(state, cohort_tree, queue).filter(|class| !class.is_parked(woken_at)).map(|class| (class.first.id, class))
}

/// The class that is next in a queue. Only that of a strict queue under a policy may be parked.
pub(super) fn first_of<'a>(state: &'a State, cohort_tree: &'a CohortTree, queue: &'a Queue) -> Option<&'a Class> {
    let (woken_at, has_policy) = (cohort_tree.status.woken_at, cohort_tree.policy.is_some());
    let first_of = |lane: &'a Lane| {
        let mut classes = lane.places().map(|place| &state.classes[place.class]);
        if queue.is_strict() {
            // Under a policy the head of a strict queue is parked like any other, and blocks all the same.
            classes.find(|class| !class.is_parked(woken_at) || (has_policy && !class.first.wants_surplus))
        } else if has_policy {
            most_urgent_in(state, cohort_tree, queue, lane)
        } else if cohort_tree.is_crowded() {
            QuotaBounds::new(state, cohort_tree, queue)?.first_in(lane, 1).pop()
        } else if state.rules.searches_are_bounded && cohort_tree.has_many_classes() {
            let mut bounds = QuotaBounds::new(state, cohort_tree, queue)?;
            classes.find(|class| bounds.is_worth_trying(class))
        } else {
            classes.find(|class| !class.is_parked(woken_at))
        }
    };
    let firsts = queue.lanes.iter().filter_map(|(local_queue, lane)| Some((local_queue, first_of(lane)?)));
    let order = |&(local_queue, class): &(&Key, &'a Class)| {
        (queue.lanes.len() > 1).then(|| (usage_score(state, local_queue), Place::of(state, class, &class.first)))
    };
    firsts.min_by_key(order).map(|(_, class)| class)
}

fn most_urgent_in<'a>(
    state: &'a State,
    cohort_tree: &'a CohortTree,
    queue: &'a Queue,
    lane: &'a Lane,
) -> Option<&'a Class> {
    let mut bounds = QuotaBounds::new(state, cohort_tree, queue)?;
    let place = |class: &&'a Class| Place::of(state, class, &class.first);
    if !cohort_tree.is_crowded() {
        let classes = lane.places().map(|place| &state.classes[place.class]);
        return classes.filter(|class| bounds.is_worth_trying(class)).min_by_key(place);
    }
    let oldest = bounds.first_in(lane, CLASSES_COMPARED);
    let reserved = queue.reserved.iter().filter_map(|&id| Some(&state.classes[state.workloads[id].links.class?]));
    let in_lane = reserved.filter(|class| std::ptr::eq(&queue.lanes[&class.lane()], lane));
    in_lane.filter(|class| bounds.is_worth_trying(class)).chain(oldest).min_by_key(place)
}

/// A waiting workload's place in its lane. The smallest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place<'a> {
    pub(crate) priority: Reverse<i32>,
    pub(crate) wants_surplus: bool,
    pub(crate) urgency: Reverse<i64>,
    pub(crate) rank: &'a Rank,
}

impl<'a> Place<'a> {
    pub(crate) fn of(state: &State, class: &Class, rank: &'a Rank) -> Self {
        let queue = &state.queues[class.key.queue];
        let urgency = urgency::of(state, &state.workloads[rank.id], queue, (&class.shape, &class.parts));
        Place::with(queue, urgency, rank)
    }

    /// A strict queue keeps its order under a policy too.
    pub(crate) fn with(queue: &Queue, urgency: i64, rank: &'a Rank) -> Self {
        let urgency = Reverse(if queue.is_strict() { 0 } else { urgency });
        Place { priority: rank.priority, wants_surplus: rank.wants_surplus, urgency, rank }
    }
}

/// Another queue's admission can make parked classes hopeless, and so bring a later one among those that are tried.
fn may_gain_a_head(cohort_tree: &CohortTree, queue: &Queue) -> bool {
    let preempts = queue.spec.as_ref().is_some_and(|spec| spec.preemption != Preemption::default());
    cohort_tree.is_crowded() && preempts && queue.classes > PREEMPTING_CLASSES
}

pub(super) fn may_preempt_to_borrow(state: &State, cohort_tree: &CohortTree, policy: Preemption) -> bool {
    let in_volcano = cohort_tree.is_volcano && state.rules.volcano_preempts_while_borrowing;
    policy.while_borrowing != BorrowingPreemption::Never
        || (is_fair(state, cohort_tree) && policy.reclaim != PreemptionPolicy::Never)
        || (in_volcano && policy.within_queue != PreemptionPolicy::Never)
}
