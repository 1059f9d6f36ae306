//! Chooses who has a reservation: for each flavor of a tree, the most important workload that lacks room.

use std::cmp::Reverse;

use super::plan::Plans;
use super::{Group, look_again_at, sort, urgency};
use crate::decide::bounds::QuotaBounds;
use crate::decide::heads::{CLASSES_COMPARED, Head, first_of};
use crate::model::{Effect, Name, Reserve, Unreserve, WaitReason};
use crate::quota::{Ledger, MemberId};
use crate::state::{Class, CohortTree, Lane, Part, Queue, State, Want, amounts};

/// In one group, since each takes a plan in every cycle that admits anything.
const MOST_RESERVATIONS: usize = 8;

/// A workload with what it competes for.
struct Contender<'a> {
    head: Head<'a>,
    /// The queue or cohort whose limit keeps it waiting, or else the root.
    scope: MemberId,
    flavors: Vec<&'a Name>,
}

/// What makes the reservations of these trees as they should be. If heads must go before that can be told, it leaves
/// only those of their trees in `heads`.
pub(crate) fn effects<'a>(
    state: &'a State,
    trees: &[usize],
    heads: &mut Vec<Head<'a>>,
    steps: &mut u64,
) -> Vec<Effect> {
    let mut busy: Vec<Group> = heads.iter().map(|head| Group::of(state, head.in_tree.tree)).collect();
    let mut groups: Vec<Group> = trees.iter().map(|&tree| Group::of(state, tree)).collect();
    for groups in [&mut busy, &mut groups] {
        groups.sort_unstable();
        groups.dedup();
    }
    let mut effects = Vec::new();
    for group in groups {
        let reserved = group.reserved(state);
        let mut chosen = choose(state, group, &reserved, busy.binary_search(&group).is_ok());
        let is_among = |head: &Head, others: &[Head]| others.iter().any(|other| other.id == head.id);
        let dropped: Vec<&Head> = reserved.iter().filter(|head| !is_among(head, &chosen)).collect();
        let first_new = chosen.iter().find(|head| !is_among(head, &reserved));
        if dropped.is_empty() && first_new.is_none_or(|new| make_way(state, new, heads)) {
            continue;
        }
        sort(&mut chosen);
        let plans = Plans::of(state, group, &chosen);
        *steps += plans.steps;
        if !plans.failed.is_empty() {
            effects.extend(plans.failed.iter().map(|head| give_up(state, head)));
            continue;
        }
        let key = |head: &Head| head.entry.key().clone();
        let unreserve = |head| Effect::Unreserve(Box::new(Unreserve { workload: key(head), not_before: None }));
        effects.extend(dropped.into_iter().map(unreserve));
        let new = plans.made.iter().filter(|plan| !is_among(&plan.head, &reserved));
        effects.extend(
            new.map(|plan| Effect::Reserve(Box::new(Reserve { workload: key(&plan.head), start: plan.start }))),
        );
    }
    effects
}

pub(crate) fn give_up(state: &State, head: &Head) -> Effect {
    let not_before = Some(look_again_at(state, head.entry));
    Effect::Unreserve(Box::new(Unreserve { workload: head.entry.key().clone(), not_before }))
}

/// Whether a workload that is refused for this reason could use a reservation.
pub(crate) fn lacks_room(reason: WaitReason) -> bool {
    use WaitReason::*;
    matches!(reason, InsufficientQuota | NoPlacement | PlacementBudgetSpent | WaitingForCheaperVictims | PreemptionLoop)
}

/// A more important head that has yet to be tried may start at once, or need the reservation itself.
fn make_way(state: &State, new: &Head, heads: &mut Vec<Head>) -> bool {
    let is_rival = |head: &Head| head.in_tree.tree == new.in_tree.tree && !head.keeps_claim(state);
    let is_ahead = |head: &Head| head.importance() > new.importance();
    let must_wait = heads.iter().any(|head| is_rival(head) && is_ahead(head));
    heads.retain(|head| !must_wait || !is_rival(head) || is_ahead(head));
    must_wait
}

/// Unless the group `is_busy` with heads, whether anything changes must not depend on the time, since an idle tree is
/// not looked at as time passes. So only a higher priority then takes over a reservation, and nobody who was put
/// off is considered again.
fn choose<'a>(state: &'a State, group: Group, reserved: &[Head<'a>], is_busy: bool) -> Vec<Head<'a>> {
    let is_reserved = |class: &Class| {
        reserved.iter().any(|head| head.entry.links.class == state.workloads[class.first.id].links.class)
    };
    let mut all: Vec<(bool, Head)> = Vec::new();
    for tree in group.trees(state).filter(|tree| tree.policy.is_some() && tree.has_waiting()) {
        for queue in tree.queues().map(|queue| &state.queues[queue]) {
            let classes = waiting_for_room(state, tree, queue, is_busy).into_iter();
            all.extend(classes.filter_map(|class| Some((is_reserved(class), Head::of_class(state, class)?))));
        }
    }
    all.sort_by_cached_key(|(is_reserved, head)| {
        let importance = if *is_reserved { head.importance().when_reserved() } else { head.importance() };
        (Reverse((importance.priority, *is_reserved && !is_busy, importance.urgency)), head.entry.status.submitted)
    });
    let mut chosen: Vec<Contender> = Vec::new();
    for (is_reserved, head) in all {
        let may_displace =
            |earlier: &Head| is_busy || !is_reserved || earlier.importance().priority > head.importance().priority;
        if chosen.len() < MOST_RESERVATIONS
            && !chosen.iter().any(|earlier| may_displace(&earlier.head) && earlier.covers(&head))
        {
            chosen.push(Contender { scope: scope(&head), flavors: flavors(&head).collect(), head });
        }
    }
    chosen.into_iter().map(|contender| contender.head).collect()
}

/// The classes of a queue that have a reservation, or that cannot be admitted as things stand.
fn waiting_for_room<'a>(state: &'a State, tree: &'a CohortTree, queue: &'a Queue, is_busy: bool) -> Vec<&'a Class> {
    let is_open = queue.inactive.is_none() && !queue.lanes.is_empty();
    let Some(mut bounds) = QuotaBounds::new(state, tree, queue).filter(|_| is_open) else { return Vec::new() };
    let entry = |class: &Class| &state.workloads[class.first.id];
    let is_considered = |class: &&Class| {
        let is_put_off = entry(class).status.put_off_until().is_some_and(|time| !is_busy || time > state.now());
        let could_fit =
            |reason: WaitReason| lacks_room(reason) || reason == WaitReason::Reserved || reason.keeps_claim();
        !is_put_off
            && !class.is_hopeless()
            && entry(class).admission().is_none()
            && class.verdict.is_none_or(|verdict| could_fit(verdict.reason))
    };
    let is_reserved =
        |class: &Class| queue.reserved.iter().any(|&id| state.workloads[id].links.class == entry(class).links.class);
    let mut is_blocked = |class: &Class| match class.is_parked(tree.status.woken_at) {
        true => class.verdict.is_some_and(|verdict| lacks_room(verdict.reason)),
        false => !queue.is_strict() && !bounds.is_worth_trying(class),
    };
    let of_lane = |lane: &'a Lane| lane.places().map(|place| &state.classes[place.class]);
    let classes: Vec<&Class> = if queue.is_strict() {
        first_of(state, tree, queue).into_iter().filter(is_considered).collect()
    } else {
        let most = if tree.is_crowded() { CLASSES_COMPARED } else { usize::MAX };
        let oldest = queue.lanes.values().flat_map(|lane| of_lane(lane).filter(is_considered).take(most));
        let reserved = queue.reserved.iter().filter_map(|&id| Some(&state.classes[state.workloads[id].links.class?]));
        oldest.filter(|class| !is_reserved(class)).chain(reserved.filter(is_considered)).collect()
    };
    classes.into_iter().filter(|class| is_reserved(class) || is_blocked(class)).collect()
}

impl Contender<'_> {
    /// Whether the other waits for the same room.
    fn covers(&self, other: &Head) -> bool {
        other.in_tree.tree == self.head.in_tree.tree
            && other.cohort_tree.quota.path(other.in_tree.member).any(|member| member == self.scope)
            && flavors(other).any(|flavor| self.flavors.contains(&flavor))
    }
}

fn usable(head: &Head, wants: &[Want]) -> impl Iterator<Item = usize> + use<> {
    let (flavors, bits) = (head.queue.layout[usize::from(wants[0].group)].len(), wants[0].flavors);
    (0..flavors).filter(move |flavor| bits >> flavor & 1 == 1)
}

/// Those that it can use in the resource group of which it wants the largest part.
fn flavors<'a>(head: &Head<'a>) -> impl Iterator<Item = &'a Name> {
    let size = |wants: &&[Want]| urgency::size_of(head.cohort_tree, head.queue, head.shape, std::iter::once(*wants));
    let (wants, spec) = (head.parts.iter().flat_map(Part::groups).max_by_key(size), head.spec);
    let usable = wants.map(|wants| {
        usable(head, wants).map(|flavor| &spec.groups[usize::from(wants[0].group)].flavors[flavor].flavor)
    });
    usable.into_iter().flatten()
}

fn scope(head: &Head) -> MemberId {
    let (tree, ledger) = (&head.cohort_tree.quota, Ledger::over(&head.cohort_tree.quota));
    let in_flavor = |wants: &[Want], flavor: usize| {
        let limited =
            amounts(wants, |member| head.shape.pod_sets[member].min_count).filter_map(|(resource, amount)| {
                let cells = std::iter::successors(Some(head.cell(wants[0].group.into(), flavor, resource)), |&cell| {
                    tree.cells[cell].parent
                });
                let mut cells = cells.map(|cell| (&tree.cells[cell], ledger.used(cell)));
                cells
                    .find(|(cell, used)| used + amount > cell.total + cell.borrowing_limit)
                    .map(|(cell, _)| cell.member)
            });
        limited.max().unwrap_or(0)
    };
    // Parents come before their children, so the greater member is the narrower.
    let in_group = |wants: &[Want]| usable(head, wants).map(|flavor| in_flavor(wants, flavor)).min();
    head.parts.iter().flat_map(Part::groups).filter_map(in_group).max().unwrap_or(0)
}
