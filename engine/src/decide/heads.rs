//! Picks the workload that each queue puts forward.

use ethnum::U256;
use smallvec::SmallVec;

use crate::model::{Amount, BorrowingPreemption, ClusterQueue, Key, Preemption, PreemptionPolicy};
use crate::quota::{CellId, Ledger, UNLIMITED};
use crate::shape::Shape;
use crate::state::{Class, Entry, Grove, Lane, Queue, QueueId, Rank, Rest, Seat, State, WorkloadId};
use crate::wants::{self, Part};

/// In a crowded tree, how many classes of a queue are tried with preemption after each wake.
const PREEMPTING_CLASSES: usize = 16;

/// A workload to evaluate, with all that it is evaluated against.
#[derive(Clone, Copy)]
pub(super) struct Head<'a> {
    pub(super) id: WorkloadId,
    pub(super) entry: &'a Entry,
    pub(super) shape: &'a Shape,
    pub(super) parts: &'a [Part],
    pub(super) queue_id: QueueId,
    pub(super) queue: &'a Queue,
    pub(super) spec: &'a ClusterQueue,
    pub(super) seat: Seat,
    pub(super) grove: &'a Grove,
    pub(super) fair: bool,
}

impl<'a> Head<'a> {
    /// `None` if the queue does not exist.
    pub(super) fn new(
        state: &'a State,
        id: WorkloadId,
        queue_id: QueueId,
        (shape, parts): (&'a Shape, &'a [Part]),
    ) -> Option<Self> {
        let queue = &state.queues[queue_id];
        let (seat, spec) = (queue.seat?, queue.spec.as_deref()?);
        let grove = &state.forest.trees()[seat.tree];
        let fair = is_fair(state, grove);
        Some(Head { id, entry: &state.workloads[id], shape, parts, queue_id, queue, spec, seat, grove, fair })
    }

    pub(super) fn cell(&self, group: usize, flavor: usize, resource: usize) -> CellId {
        self.seat.first_cell + self.queue.layout[group][flavor][resource]
    }

    /// Whether it may preempt for more than it is entitled to.
    pub(super) fn may_preempt_to_borrow(&self) -> bool {
        may_preempt_to_borrow(self.spec, self.fair)
    }
}

/// One for each active queue of these trees that has an unparked workload.
pub(super) fn of<'a>(state: &'a State, trees: &[usize], rest: &mut Rest) -> Vec<Head<'a>> {
    let mut heads = Vec::new();
    for grove in trees.iter().map(|&tree| &state.forest.trees()[tree]).filter(|grove| !grove.status.asleep) {
        for member in grove.roused() {
            let Some(id) = grove.tree.members[member].queue else { continue };
            match head_of(state, grove, id) {
                Some((workload, class)) => heads.extend(Head::new(state, workload, id, (&class.shape, &class.parts))),
                None if grove.may_have_parked(member) && may_gain_a_head(grove, &state.queues[id]) => {}
                None => rest.headless.extend(state.queues[id].seat),
            }
        }
    }
    heads
}

pub(super) fn is_fair(state: &State, grove: &Grove) -> bool {
    !state.catalog.configuration().fair_strategies.is_empty() || (grove.is_volcano && state.volcano.is_proportional())
}

/// What orders the lanes of a queue: the recent usage of their LocalQueues.
pub(super) fn usage_score(state: &State, local_queue: &Key) -> U256 {
    let Some(sharing) = &state.catalog.configuration().usage_sharing else { return U256::ZERO };
    state.recent_usage.score(
        local_queue,
        state.catalog.local_queue(local_queue).and_then(|local| local.weight),
        sharing,
    )
}

pub(super) fn head_of<'a>(state: &'a State, grove: &'a Grove, id: QueueId) -> Option<(WorkloadId, &'a Class)> {
    let queue = &state.queues[id];
    if queue.inactive.is_some() || queue.lanes.is_empty() {
        return None;
    }
    let woken_at = grove.status.woken_at;
    let sticky = queue.sticky.and_then(|id| Some((id, &state.classes[state.workloads[id].links.class?])));
    if let Some(sticky) = sticky.filter(|(_, class)| !class.is_parked(woken_at)) {
        return Some(sticky);
    }
    let first_of = |lane: &'a Lane| {
        if grove.is_crowded() && !queue.is_strict() {
            Prospects::new(state, grove, queue)?.first_in(lane)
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
fn may_gain_a_head(grove: &Grove, queue: &Queue) -> bool {
    let preempts = queue.spec.as_ref().is_some_and(|spec| spec.preemption != Preemption::default());
    grove.is_crowded() && preempts && queue.classes > PREEMPTING_CLASSES
}

fn may_preempt_to_borrow(spec: &ClusterQueue, fair: bool) -> bool {
    spec.preemption.while_borrowing != BorrowingPreemption::Never
        || (fair && spec.preemption.reclaim != PreemptionPolicy::Never)
}

/// Bounds on what a queue's workloads could be given, so that a crowded tree passes over the hopeless unlogged.
struct Prospects<'a> {
    state: &'a State,
    grove: &'a Grove,
    queue: &'a Queue,
    spec: &'a ClusterQueue,
    first_cell: CellId,
    /// By slot of the queue.
    bounds: SmallVec<[i128; 8]>,
    /// The priority that `bounds` are for, and whether they count on preemption.
    bounded_for: Option<(i32, bool)>,
}

impl<'a> Prospects<'a> {
    fn new(state: &'a State, grove: &'a Grove, queue: &'a Queue) -> Option<Self> {
        let (spec, first_cell) = (queue.spec.as_deref()?, queue.seat?.first_cell);
        Some(Prospects { state, grove, queue, spec, first_cell, bounds: SmallVec::new(), bounded_for: None })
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
                if !class.is_parked(self.grove.status.woken_at) {
                    return Some(class);
                }
                tried += 1;
            }
        }
        None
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
        let ledger = Ledger::over(&self.grove.tree);
        let to_borrow = may_preempt_to_borrow(self.spec, is_fair(self.state, self.grove));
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
        let has_a_flavor = |group: &[wants::Want]| {
            let flavors = (0..u64::BITS).zip(&self.queue.layout[usize::from(group[0].group)]);
            let mut usable = flavors.filter(|(bit, _)| group[0].flavors >> bit & 1 == 1);
            usable.any(|(_, slots)| {
                wants::amounts(group, least).all(|(resource, amount)| amount <= self.bounds[slots[resource]])
            })
        };
        !class.is_hopeless() && class.parts.iter().all(|part| part.groups().all(has_a_flavor))
    }
}
