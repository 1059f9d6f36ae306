//! A fresh evaluation of a waiting workload by the code that decides, carried on past the first blocker.

use std::cmp::Reverse;

use ethnum::U256;

use crate::decide::evaluation::{FitMode, evaluate, to_place};
use crate::decide::flavors::{Choice, FlavorSearch, Start};
use crate::decide::heads::{Head, Place, head_of, usage_score};
use crate::decide::policy::backfill::Backfill;
use crate::decide::recorder::{OrderRule, Trial};
use crate::decide::victim::Counts;
use crate::decide::working_copy::WorkingCopy;
use crate::decide::{order, partial};
use crate::demand::Violation;

use crate::model::{Amount, Key, Name, Timestamp, WaitReason};
use crate::placement::{Account, Effort, Member, Refusal};
use crate::quota::Ledger;

use crate::state::{Inactivity, NotQueued, Phase, Rank, State};

/// Past this many ways to choose flavors, nothing is said of whether a workload could ever fit.
const FLAVOR_COMBINATIONS: usize = 256;
const PLACEMENTS_SHOWN: usize = 4;
const NAMED_AHEAD: usize = 5;

#[derive(Clone, Debug)]
pub struct Diagnosis {
    pub not_queued: Option<NotQueued>,
    /// `None` if its queue does not lead to a ClusterQueue.
    pub queued: Option<Queued>,
}

/// How a workload stands in its ClusterQueue.
#[derive(Clone, Debug)]
pub struct Queued {
    pub cluster_queue: Name,
    pub inactive: Option<Inactivity>,
    pub strict: bool,
    pub namespace_selected: bool,
    /// With its PodSet.
    pub violation: Option<(Name, Violation)>,
    /// The resource whose total is too large to count; empty if even one pod's is.
    pub overflow: Option<Name>,
    /// Admitted workloads that must be ready before any other is admitted.
    pub unready: usize,
    pub ahead: usize,
    pub first_ahead: Vec<Key>,
    /// The next in its queue, and the rule that puts this one first.
    pub behind: Option<(Key, OrderRule)>,
    /// The workload that its queue puts forward instead of it.
    pub head: Option<Key>,
    /// What it would be told as the head now. `None` if it would be admitted.
    pub reason: Option<WaitReason>,
    /// Until then it seeks no victims, and takes only room that a short search finds.
    pub rests_until: Option<Timestamp>,
    pub trial: Trial,
    pub placements: Vec<PlacementTrial>,
    pub never_fits: Option<NeverFits>,
    /// Those that hold quota of a flavor and resource that it is short of, largest first.
    pub holders: Vec<RoomHolder>,
}

/// The nodes of a flavor that the workload could use, whatever its quota.
#[derive(Clone, Debug)]
pub struct PlacementTrial {
    /// For each member of the account, its PodSet, its flavor and the pods that need a place.
    pub members: Vec<(Name, Name, u32)>,
    pub account: Account,
}

/// It would wait even at its smallest, with no other workload in its cohort or on the nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NeverFits {
    pub reason: WaitReason,
}

#[derive(Clone, Debug)]
pub struct RoomHolder {
    pub workload: Key,
    pub flavor: Name,
    pub resource: Name,
    pub amount: Amount,
}

impl State {
    /// `None` unless the workload waits, for all its pods or for added ones.
    pub fn diagnose(&self, key: &Key) -> Option<Diagnosis> {
        let id = self.workloads.find(key)?;
        let entry = &self.workloads[id];
        let not_queued = entry.links.not_queued.as_deref().cloned();
        if entry.status.phase() != Phase::Pending && entry.links.class.is_none() && not_queued.is_none() {
            return None;
        }
        let queue = entry.links.held.as_ref().map(|held| held.queue).or(self.route(entry).ok());
        let queued = queue.and_then(|queue| {
            let shape = self.wanted_shape(entry);
            let parts = self.flavor_matcher(&shape, queue, entry).parts();
            Some(queued(self, &Head::new(self, id, queue, (&shape, &parts))?))
        });
        Some(Diagnosis { not_queued, queued })
    }

    /// The cheap part of [`State::diagnose`].
    pub fn never_fits(&self, key: &Key) -> Option<NeverFits> {
        let id = self.workloads.find(key)?;
        let class = &self.classes[self.workloads[id].links.class?];
        never_fits(self, &Head::new(self, id, class.key.queue, (&class.shape, &class.parts))?)
    }
}

fn queued<'a>(state: &'a State, head: &Head<'a>) -> Queued {
    let (mut ledger, mut nodes) = (Ledger::over(&head.cohort_tree.quota), state.fleet.working_nodes());
    let mut working =
        WorkingCopy { recording: true, ..WorkingCopy::new(state, head.in_tree.tree, &mut ledger, &mut nodes) };
    let mut evaluation = evaluate(&mut working, head, Start::Resume(&[]));
    if evaluation.succeeds() {
        Backfill::default().respect(&mut working, head, &mut evaluation, Start::Resume(&[]));
    }
    let reason = match evaluation.mode {
        FitMode::Fit => None,
        FitMode::Preempting => Some(WaitReason::WaitingForVictims),
        FitMode::Short(reason) | FitMode::NoFit(reason) => Some(reason),
    };
    let trial = evaluation.trial.map(|trial| *trial).unwrap_or_default();
    let ahead = ahead_of(state, head);
    let put_forward = head_of(state, head.cohort_tree, head.queue_id).map(|(id, _)| id).filter(|&id| id != head.id);
    Queued {
        cluster_queue: head.queue.name.clone(),
        inactive: head.queue.inactive.clone(),
        strict: head.queue.is_strict(),
        namespace_selected: state.selects_namespace(head.queue, &head.entry.key().namespace),
        violation: head.shape.violation().map(|(pod_set, violation)| (pod_set.clone(), violation.clone())),
        overflow: head.shape.overflow.as_deref().cloned(),
        unready: if state.blocks_on_pods_ready() { state.unready } else { 0 },
        ahead: ahead.len(),
        first_ahead: ahead.iter().take(NAMED_AHEAD).map(|rank| state.workloads[rank.id].key().clone()).collect(),
        behind: behind(state, head),
        head: put_forward.map(|id| state.workloads[id].key().clone()),
        reason,
        rests_until: head.entry.status.rest.as_ref().map(|rest| rest.until),
        placements: placements(state, head),
        never_fits: never_fits(state, head),
        holders: holders(state, head, &trial),
        trial,
    }
}

/// In queue order.
fn ahead_of<'a>(state: &'a State, head: &Head<'a>) -> Vec<&'a Rank> {
    let rank = head.entry.rank(head.id);
    let own = (lane_score(state, head, &head.entry.local_queue()), Place::with(head.queue, head.urgency, &rank));
    let mut ahead: Vec<_> = in_queue(state, head).filter(|other| *other < own).collect();
    ahead.sort_unstable();
    ahead.into_iter().map(|(_, place)| place.rank).collect()
}

fn behind(state: &State, head: &Head) -> Option<(Key, OrderRule)> {
    let rank = head.entry.rank(head.id);
    let own = (lane_score(state, head, &head.entry.local_queue()), Place::with(head.queue, head.urgency, &rank));
    let (score, next) = in_queue(state, head).filter(|other| *other > own).min()?;
    let rule = if score == own.0 { order::rule_between(own.1, next) } else { OrderRule::LessRecentUsage };
    Some((state.workloads[next.rank.id].key().clone(), rule))
}

/// All that wait in its queue, each with its lane's score.
fn in_queue<'a>(state: &'a State, head: &Head<'a>) -> impl Iterator<Item = (U256, Place<'a>)> {
    head.queue.lanes.iter().flat_map(move |(local_queue, lane)| {
        let (score, classes) =
            (lane_score(state, head, local_queue), lane.places().map(|place| &state.classes[place.class]));
        classes.flat_map(move |class| class.members().map(move |rank| (score, Place::of(state, class, rank))))
    })
}

fn lane_score(state: &State, head: &Head, local_queue: &Key) -> U256 {
    if state.orders_by_usage(head.queue_id) { usage_score(state, local_queue) } else { U256::ZERO }
}

/// Every way to give each part a usable flavor in each of its groups. `None` if there are too many.
fn combinations(state: &State, head: &Head) -> Option<Vec<Vec<Choice>>> {
    let mut combinations = vec![Vec::new()];
    for (part, wants) in
        head.parts.iter().enumerate().flat_map(|(index, part)| part.groups().map(move |wants| (index, wants)))
    {
        let usable = (0..u64::BITS as usize).filter(|flavor| wants[0].flavors >> flavor & 1 == 1);
        let choices = usable.map(|flavor| Choice { part, group: wants[0].group.into(), flavor });
        let may_be_empty = state.rules.empty_pod_sets_have_no_flavor
            && head.parts[part].members.iter().all(|&member| head.shape.pod_sets[usize::from(member)].min_count == 0);
        let extend = |so_far: Vec<Choice>| {
            let agrees = |new: &Choice| {
                let mut own = so_far.iter().rev().take_while(|old| old.part == part);
                own.all(|old| head.disagreement(state, (old.group, old.flavor), (new.group, new.flavor)).is_none())
            };
            let agreeing: Vec<Choice> = choices.clone().filter(agrees).collect();
            let mut longer = vec![so_far; agreeing.len().max(may_be_empty.into())];
            longer.iter_mut().zip(agreeing).for_each(|(combination, choice)| combination.push(choice));
            longer
        };
        combinations = combinations.into_iter().flat_map(extend).collect();
        if combinations.len() > FLAVOR_COMBINATIONS {
            return None;
        }
    }
    Some(combinations)
}

fn placements<'a>(state: &'a State, head: &Head<'a>) -> Vec<PlacementTrial> {
    let counts: Counts = head.shape.pod_sets.iter().map(|pod_set| pod_set.count).collect();
    let mut trials: Vec<PlacementTrial> = Vec::new();
    for choices in combinations(state, head).unwrap_or_default() {
        let Ok(Some(to_place)) = to_place(state, head, &counts, &choices) else { continue };
        let members = to_place.names(head).into_iter().zip(&to_place.gang.members);
        let unplaced = |member: &Member| {
            let kept = member.kept.iter().flat_map(|kept| &kept.placement.runs);
            member.count.saturating_sub(kept.map(|run| run.pods).sum())
        };
        let members: Vec<_> = members.map(|(name, member)| (name, member.flavor.clone(), unplaced(member))).collect();
        if trials.len() < PLACEMENTS_SHOWN && trials.iter().all(|trial| trial.members != members) {
            trials.push(PlacementTrial { members, account: state.fleet.working_nodes().account(&to_place.gang) });
        }
    }
    trials
}

fn never_fits<'a>(state: &'a State, head: &Head<'a>) -> Option<NeverFits> {
    let never = |reason| Some(NeverFits { reason });
    let combinations = combinations(state, head)?;
    if head.shape.overflow.is_some() {
        return never(WaitReason::TooLarge);
    } else if head.parts.iter().any(|part| part.uncovered) {
        return never(WaitReason::ResourceNotCovered);
    } else if combinations.is_empty() {
        return never(WaitReason::NoMatchingFlavor);
    }
    let (mut ledger, mut nodes) = (Ledger::idle(&head.cohort_tree.quota), state.fleet.working_nodes().for_a_view());
    // Added pods must fit beside those that it runs.
    for &(slot, amount) in head.entry.links.held.iter().flat_map(|held| &held.charges) {
        ledger.charge(head.in_tree.first_cell + slot as usize, amount.into());
    }
    let mut working = WorkingCopy::new(state, head.in_tree.tree, &mut ledger, &mut nodes);
    let mut reason = WaitReason::ExceedsMaximumQuota;
    let mut attempt = |working: &mut WorkingCopy<'_, 'a>, counts: Counts| {
        let fits = |choices: &&Vec<Choice>| {
            if working.nodes.is_spent() {
                return true;
            }
            let flavors =
                FlavorSearch { working, head, counts: &counts, start: Start::Keep(choices), trial: None }.run();
            if flavors.refusal.is_some() || !flavors.short.is_empty() {
                return false;
            }
            reason = WaitReason::NoPlacement;
            to_place(state, head, &counts, choices).is_ok_and(|to_place| {
                to_place.is_none_or(|to_place| {
                    working.nodes.check_on_empty(&to_place.gang, Effort::Probe) != Err(Refusal::DoesNotFit)
                })
            })
        };
        combinations.iter().find(fits).map(drop)
    };
    let fits = attempt(&mut working, head.shape.pod_sets.iter().map(|pod_set| pod_set.count).collect()).is_some()
        || (head.shape.is_elastic() && partial::largest(&mut working, head.shape, &mut attempt).is_some());
    never(reason).filter(|_| !fits && !working.nodes.is_spent())
}

fn holders(state: &State, head: &Head, trial: &Trial) -> Vec<RoomHolder> {
    let is_short = |flavor: &Name, resource: &Name| {
        let tried = trial.flavors.iter().filter(|tried| tried.flavor == *flavor).flat_map(|tried| &tried.resources);
        tried
            .filter(|tried| tried.resource == *resource)
            .any(|tried| tried.needs > tried.free || trial.unplaced.is_some())
    };
    let mut holders = Vec::new();
    for queue in
        head.cohort_tree.quota.members.iter().filter_map(|member| member.queue).map(|queue| &state.queues[queue])
    {
        let short: Vec<bool> = queue.slots.iter().map(|slot| is_short(&slot.flavor, &slot.resource)).collect();
        for entry in
            queue.holders.iter().filter(|holder| holder.id != head.id).map(|holder| &state.workloads[holder.id])
        {
            let first = holders.len();
            let charges = entry.links.held.iter().flat_map(|held| &held.charges);
            for &(slot, amount) in charges.filter(|&&(slot, amount)| amount > 0 && short[slot as usize]) {
                let (flavor, resource) = (&queue.slots[slot as usize].flavor, &queue.slots[slot as usize].resource);
                match holders[first..]
                    .iter_mut()
                    .find(|held: &&mut RoomHolder| (&held.flavor, &held.resource) == (flavor, resource))
                {
                    Some(held) => held.amount = held.amount.saturating_add(amount),
                    None => holders.push(RoomHolder {
                        workload: entry.key().clone(),
                        flavor: flavor.clone(),
                        resource: resource.clone(),
                        amount,
                    }),
                }
            }
        }
    }
    holders.sort_by_key(|held| Reverse(held.amount));
    holders
}
