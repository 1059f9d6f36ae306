//! Keeps a head out of room that is held for another workload, unless it ends in time or has the better right.

use std::collections::BTreeMap;

use super::Group;
use super::passing::{ends_in_time, longest_limit, margin, passing, policy};
use super::plan::{Plan, Plans};
use crate::decide::evaluation::{Evaluation, FitMode, evaluate};
use crate::decide::flavors::Start;
use crate::decide::heads::Head;
use crate::decide::recorder::{Encounter, Passing};
use crate::decide::working_copy::WorkingCopy;
use crate::model::{Preemption, WaitReason};
use crate::state::State;

/// The reservations that one cycle has had to look at.
#[derive(Default)]
pub(crate) struct Backfill<'a> {
    groups: BTreeMap<Group, Reserved<'a>>,
}

struct Reserved<'a> {
    heads: Vec<Head<'a>>,
    plans: Option<Plans<'a>>,
    /// An admission has made the plans wrong.
    is_stale: bool,
}

impl<'a> Backfill<'a> {
    pub(crate) fn steps(&self) -> u64 {
        self.plans().map(|plans| plans.steps).sum()
    }

    /// Those that have a reservation for which there turned out to be no plan.
    pub(crate) fn failed(&self) -> impl Iterator<Item = &Head<'a>> {
        self.plans().flat_map(|plans| &plans.failed)
    }

    pub(crate) fn is_stale(&self, state: &State, head: &Head) -> bool {
        self.groups.get(&Group::of(state, head.in_tree.tree)).is_some_and(|reserved| reserved.is_stale)
    }

    pub(crate) fn has_reservation_in(&mut self, state: &'a State, tree: usize) -> bool {
        self.reserved(state, tree).heads.iter().any(|head| head.in_tree.tree == tree)
    }

    /// Takes an evaluation that succeeds, and leaves one that respects the reservations.
    pub(crate) fn respect(
        &mut self,
        working: &mut WorkingCopy<'_, 'a>,
        head: &Head<'a>,
        evaluation: &mut Evaluation<'a>,
        start: Start,
    ) {
        let state = working.state;
        let Reserved { heads, plans, .. } = self.reserved(state, head.in_tree.tree);
        let is_own = |other: &Head| other.entry.links.class == head.entry.links.class;
        if heads.first().is_none_or(is_own) {
            return;
        }
        let plans = plans.get_or_insert_with(|| Plans::of(state, Group::of(state, head.in_tree.tree), heads));
        let (mut others, mut is_later) = (Vec::new(), false);
        for plan in &mut plans.made {
            is_later |= is_own(&plan.head);
            if !is_own(&plan.head) {
                let passing =
                    passing(working, head, evaluation, plan).or(is_later.then_some(Passing::EarlierReservation));
                others.push((passing, plan));
            }
        }
        // It stays out of their way if it can, even where it need not.
        let mut met = encounters(working, head, evaluation, &mut others);
        if met.iter().any(|met| met.passing != Some(Passing::EndsInTime)) {
            others.retain(|(passing, _)| *passing != Some(Passing::EndsInTime));
            let is_barred = met.iter().any(|met| met.passing.is_none());
            let mut beside = beside(working, head, (evaluation.mode, start), &mut others);
            if is_barred && !beside.succeeds() && others.extract_if(.., |(passing, _)| passing.is_some()).count() > 0 {
                beside = self::beside(working, head, (evaluation.mode, start), &mut others);
            }
            if beside.succeeds() && (is_barred || beside.counts == evaluation.counts) {
                met.retain(|met| is_barred && met.passing.is_none() && beside.counts != evaluation.counts);
                *evaluation = beside;
            } else if is_barred {
                (evaluation.mode, evaluation.flavors.scan) =
                    (FitMode::NoFit(WaitReason::Reserved), beside.flavors.scan);
                evaluation
                    .trial
                    .iter_mut()
                    .for_each(|trial| (trial.victims, trial.shrunk, trial.spared) = Default::default());
            }
        }
        if let Some(trial) = &mut evaluation.trial {
            trial.reservations = met;
        }
    }

    /// To be called for each head that is given room, or that preempts for it.
    pub(crate) fn note_grant(&mut self, state: &State, head: &Head, evaluation: &Evaluation, is_admitted: bool) {
        let Some(reserved) = self.groups.get_mut(&Group::of(state, head.in_tree.tree)) else { return };
        if reserved.heads.iter().any(|other| other.entry.links.class == head.entry.links.class) {
            // Who has the reservation next must be settled before anyone else is let in.
            reserved.is_stale |= is_admitted;
            return;
        }
        for plan in reserved.plans.iter_mut().flat_map(|plans| &mut plans.made) {
            if !ends_in_time(state, head, evaluation, plan) {
                reserved.is_stale |= !plan.take_in(head, evaluation) && is_admitted;
            }
        }
    }

    fn reserved(&mut self, state: &'a State, tree: usize) -> &mut Reserved<'a> {
        let group = Group::of(state, tree);
        self.groups.entry(group).or_insert_with(|| Reserved {
            heads: group.reserved(state),
            plans: None,
            is_stale: false,
        })
    }

    fn plans(&self) -> impl Iterator<Item = &Plans<'a>> {
        self.groups.values().flat_map(|reserved| &reserved.plans)
    }
}

/// Other workloads' plans, each with why the head may pass it.
type Others<'p, 'a> = Vec<(Option<Passing>, &'p mut Plan<'a>)>;

/// The reservations whose room it would take. Those that it ends in time for are looked at only for an account.
fn encounters<'a>(
    working: &WorkingCopy<'_, 'a>,
    head: &Head,
    evaluation: &Evaluation<'a>,
    others: &mut Others<'_, 'a>,
) -> Vec<Encounter> {
    let (state, mut met) = (working.state, Vec::new());
    for (passing, plan) in others {
        if (*passing != Some(Passing::EndsInTime) || working.recording) && !plan.has_room_for(state, head, evaluation) {
            met.push(Encounter {
                held_for: plan.head.entry.key().clone(),
                start: plan.start,
                expected: state.expected(head.entry, policy(head)),
                margin: margin(state, plan),
                limit_to_pass: longest_limit(state, head, evaluation, plan),
                passing: *passing,
            });
        }
    }
    met
}

/// Evaluates it again with only the room that these plans leave.
fn beside<'a>(
    working: &mut WorkingCopy<'_, 'a>,
    head: &Head<'a>,
    (mode, start): (FitMode, Start),
    others: &mut Others<'_, 'a>,
) -> Evaluation<'a> {
    let (state, mut ledger, mut nodes) = (working.state, working.ledger.clone(), working.nodes.clone());
    for (_, plan) in others.iter() {
        let cells = head.cohort_tree.quota.members[head.in_tree.member].cells.clone();
        for cell in cells.filter(|_| plan.head.in_tree.tree == working.tree) {
            ledger.charge(cell, (ledger.free(cell) - plan.ledger.free(cell)).max(0));
        }
        plan.evaluation.placed.iter().for_each(|placed| nodes.limit_to(&plan.nodes, &placed.placement));
    }
    // Nobody is evicted to make up for a reservation.
    let head = &if mode == FitMode::Fit { Head { policy: Preemption::default(), ..*head } } else { *head };
    let mut narrowed =
        WorkingCopy { recording: working.recording, ..WorkingCopy::new(state, working.tree, &mut ledger, &mut nodes) };
    let mut evaluation = evaluate(&mut narrowed, head, start);
    working.nodes.spend((nodes.steps() - working.nodes.steps()) as usize);
    let level =
        evaluation.flavors.usage.iter().map(|&(cell, amount)| working.ledger.borrowing(cell, amount).level).max();
    evaluation
        .trial
        .iter_mut()
        .filter(|_| mode == FitMode::Fit)
        .for_each(|trial| trial.borrow_level = level.unwrap_or(0));
    if evaluation.succeeds() && !others.iter_mut().all(|(_, plan)| plan.has_room_for(state, head, &evaluation)) {
        evaluation.mode = FitMode::NoFit(WaitReason::Reserved);
    }
    evaluation
}
