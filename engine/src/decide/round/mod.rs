//! Handles a cycle's heads one by one, on a working copy of quota and nodes that is thrown away at its end.

mod waiting;

use std::sync::Arc;

use super::alike::AlikeGangs;
use super::evaluation::{Evaluation, FitMode, evaluate};
use super::flavors::Start;
use super::heads::Head;
use super::policy::backfill::Backfill;
use super::policy::select;
use super::recorder::{HeadAccount, HeadOutcome, OrderRule};
use super::upkeep;
use super::victim::Victim;

use super::working_copy::{Placed, Removal, WorkingCopy, fits_nodes, occupy_nodes};

use crate::model::{Amendment, Effect, EvictionReason, Preemption, PreemptionPolicy, Shrink, WaitMode, WaitReason};
use crate::placement::{Pods, WorkingNodes};
use crate::quota::{CellId, Ledger, Share};
use crate::state::{OwnClass, State, WorkloadId};

pub(super) struct Evaluated<'a> {
    pub(super) head: Head<'a>,
    pub(super) evaluation: Evaluation<'a>,
    /// What its evaluation cost.
    steps: u64,
}

/// How a head came to be next, for the account.
pub(super) struct Turn {
    pub(super) share: Option<Share>,
    pub(super) ahead_of: Option<(WorkloadId, OrderRule)>,
}

pub(super) struct Round<'a> {
    state: &'a State,
    recording: bool,
    /// In tree order.
    trees: Vec<TreeCopy<'a>>,
    /// Nodes are shared between trees.
    nodes: WorkingNodes<'a>,
    /// Until the first head is handled.
    alike: Option<AlikeGangs<'a>>,
    /// The nodes with only this cycle's admissions added, kept up once there are victims.
    granted_nodes: WorkingNodes<'a>,
    grants: Vec<(WorkloadId, usize)>,
    /// The tree of each head that has reserved nodes which it is not given.
    reserving: Vec<usize>,
    /// Victims so far, with their trees.
    claimed: Vec<(Victim, usize)>,
    /// The priority of a Volcano Queue that has more to put forward.
    serving: Option<i32>,
    /// `waitForPodsReady.blockAdmission`, and whether it now holds everyone back.
    blocking: Option<bool>,
    /// Heads that are evaluated and not yet handled.
    unhandled: usize,
    /// Whether any head has taken or reserved nodes.
    nodes_taken: bool,
    /// Only while there is a SchedulingPolicy.
    backfill: Option<Backfill<'a>>,
    effects: Vec<Effect>,
    accounts: Vec<HeadAccount>,
}

struct TreeCopy<'a> {
    index: usize,
    working: Ledger<'a>,
    /// What this cycle has admitted, kept only where a runner tracks the pods.
    granted: Vec<(CellId, i128)>,
    has_effects: bool,
    /// A head has been refused that should have a reservation before others are let in.
    awaits_reservation: bool,
}

impl<'a> Round<'a> {
    pub(super) fn new(state: &'a State, trees: &[usize], recording: bool) -> Self {
        let copy = |&index: &usize| {
            let tree = &state.cohort_trees.all()[index].quota;
            TreeCopy {
                index,
                working: Ledger::over(tree),
                granted: Vec::new(),
                has_effects: false,
                awaits_reservation: false,
            }
        };
        Round {
            state,
            recording,
            trees: trees.iter().map(copy).collect(),
            nodes: state.fleet.working_nodes(),
            alike: None,
            granted_nodes: state.fleet.working_nodes(),
            grants: Vec::new(),
            reserving: Vec::new(),
            claimed: Vec::new(),
            serving: None,
            blocking: state.blocks_on_pods_ready().then_some(state.unready > 0),
            unhandled: 0,
            nodes_taken: false,
            backfill: state.has_policy().then(Backfill::default),
            effects: Vec::new(),
            accounts: Vec::new(),
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        self.recording
    }

    pub(super) fn steps(&self) -> u64 {
        self.nodes.steps() + self.backfill.as_ref().map_or(0, Backfill::steps)
    }

    /// Whether a head must wait for a later cycle, since a Queue of higher priority is served in full first, or since
    /// the reservations must be settled again.
    pub(super) fn defers(&self, head: &Head) -> bool {
        let is_unsettled = |backfill: &Backfill| {
            backfill.is_stale(self.state, head) || self.trees[self.place_of(head.in_tree.tree)].awaits_reservation
        };
        (head.queue.is_volcano && self.serving > Some(head.queue.standing.priority))
            || self.backfill.as_ref().is_some_and(is_unsettled)
    }

    pub(super) fn ledger(&mut self, tree: usize) -> &mut Ledger<'a> {
        &mut self.copy_of(tree).working
    }

    /// To be called for every head before any is handled, so that all see the usage at the start of the cycle.
    pub(super) fn evaluate(&mut self, head: Head<'a>) -> Evaluated<'a> {
        let alone = head.entry.links.class.and_then(|class| self.state.classes[class].alone());
        let refusal = match alone {
            Some(OwnClass::NamespaceNotSelected) => Some(WaitReason::NamespaceNotSelected),
            Some(OwnClass::InvalidRequests) => Some(WaitReason::InvalidRequests),
            Some(OwnClass::Growing | OwnClass::Shunned) | None => {
                head.shape.overflow.as_ref().map(|_| WaitReason::TooLarge)
            }
        };
        let start = Start::Resume(self.scan_of(&head));
        let head = if self.is_resting(&head) { Head { policy: Preemption::default(), ..head } } else { head };
        let (before, has_most) = (self.nodes.steps(), self.nodes.begin_head(self.is_thorough(&head)));
        let mut evaluation = match refusal {
            Some(reason) => Evaluation::refused(reason, self.recording),
            None => evaluate(&mut self.working(&head, &[]), &head, start),
        };
        if !has_most
            && !evaluation.succeeds()
            && (self.nodes.is_spent() || evaluation.mode.is_out_of_steps())
            && !self.is_resting(&head)
        {
            evaluation.mode = FitMode::NoFit(WaitReason::LostToEarlierHead);
        }
        self.unhandled += 1;
        // From the second head on, so that a lone one pays nothing.
        self.alike.get_or_insert_default();
        Evaluated { head, evaluation, steps: self.nodes.steps() - before }
    }

    pub(super) fn handle(&mut self, entry: &mut Evaluated<'a>, turn: Turn) -> HeadOutcome {
        (self.unhandled, self.alike) = (self.unhandled - 1, None);
        let before = self.effects.len();
        let outcome = self.settle(entry);
        let Evaluated { head, evaluation, .. } = entry;
        self.copy_of(head.in_tree.tree).has_effects |= self.effects.len() > before;
        if head.queue.is_volcano
            && self.effects.len() > before
            && (head.queue.waiting > 1 || outcome == HeadOutcome::Admitted)
        {
            self.serving = self.serving.max(Some(head.queue.standing.priority));
        }
        if let Some(trial) = evaluation.trial.take() {
            self.accounts.push(HeadAccount {
                workload: head.entry.key().clone(),
                cluster_queue: head.queue.name.clone(),
                tree: head.cohort_tree.quota.root.clone(),
                priority: head.entry.status.priority,
                queue_time: head.entry.status.queue_time,
                share: turn.share,
                ahead_of: turn.ahead_of.map(|(other, rule)| (self.state.workloads[other].key().clone(), rule)),
                trial: *trial,
                outcome,
            });
        }
        outcome
    }

    /// The effects, the accounts, and the trees in which nothing is left to do.
    pub(super) fn close(mut self) -> (Vec<Effect>, Vec<HeadAccount>, Vec<usize>) {
        self.effects
            .extend(self.backfill.iter().flat_map(Backfill::failed).map(|head| select::give_up(self.state, head)));
        // Readiness in one tree unblocks all the others, so none may rest.
        let quiet = self.trees.iter().filter(|copy| !copy.has_effects && self.blocking.is_none());
        let quiet = quiet.map(|copy| copy.index).collect();
        (self.effects, self.accounts, quiet)
    }

    fn settle(&mut self, Evaluated { head, evaluation, steps }: &mut Evaluated<'a>) -> HeadOutcome {
        self.nodes.begin_head(self.is_thorough(head));
        let claimed = self.claimed_near(head, evaluation);
        let is_among =
            |victim: &Victim, evaluation: &Evaluation| evaluation.victims.iter().any(|own| own.id == victim.id);
        let overlaps = |evaluation: &Evaluation| claimed.iter().any(|victim| is_among(victim, evaluation));
        if claimed.iter().any(|victim| victim.cut.is_some() && is_among(victim, evaluation)) {
            // That victim may have more pods to spare, which a later cycle can tell.
        } else if overlaps(evaluation) {
            let choices = evaluation.flavors.choices.clone();
            let again = |working: &mut WorkingCopy<'_, 'a>| evaluate(working, head, Start::Keep(&choices));
            *evaluation = self.working(head, &claimed).without(&claimed, Removal::QuotaAndPods, again);
            if evaluation.mode == FitMode::Fit {
                self.occupy(head, evaluation, false);
                return self.await_victims(head);
            }
        } else if evaluation.succeeds()
            && !evaluation.placed.is_empty()
            && self.still_fits(head, evaluation, &claimed) == (true, false)
        {
            let choices = evaluation.flavors.choices.clone();
            let again = evaluate(&mut self.working(head, &[]), head, Start::Keep(&choices));
            // As in Kueue, a reservation can park a head of its own tree. It must not idle a tree that owes it nothing.
            if again.succeeds() || self.reserving.iter().all(|&tree| tree == head.in_tree.tree) {
                *evaluation = again;
            }
        }
        if self.backfill.is_some()
            && evaluation.succeeds()
            && self.still_fits(head, evaluation, &claimed) == (true, true)
        {
            let (mut backfill, start) = (self.backfill.take().unwrap_or_default(), Start::Resume(self.scan_of(head)));
            backfill.respect(&mut self.working(head, &[]), head, evaluation, start);
            self.backfill = Some(backfill);
        }
        match evaluation.mode {
            // Earlier heads spent the cycle's steps, so it has its turn in the next.
            FitMode::NoFit(reason @ WaitReason::LostToEarlierHead) => self.wait(head, reason, WaitMode::Competing),
            FitMode::NoFit(reason) => self.leave_waiting(head, evaluation, reason, *steps),
            FitMode::Short(reason) => {
                self.reserve(head, evaluation);
                self.leave_waiting(head, evaluation, reason, *steps)
            }
            _ if overlaps(evaluation) || self.still_fits(head, evaluation, &claimed) != (true, true) => {
                self.move_scan(head, &evaluation.flavors.scan);
                self.wait(head, WaitReason::LostToEarlierHead, WaitMode::Competing)
            }
            FitMode::Preempting => self.preempt(head, evaluation),
            FitMode::Fit if self.blocking == Some(true) => {
                self.wait(head, WaitReason::WaitingForPodsReady, WaitMode::Competing)
            }
            FitMode::Fit
                if !(claimed.is_empty()
                    || (self.has_quota_before_victims_stop(head, evaluation)
                        && self.fits_before_victims_stop(&evaluation.placed))) =>
            {
                self.occupy(head, evaluation, false);
                self.await_victims(head)
            }
            FitMode::Fit => self.admit(head, evaluation),
        }
    }

    /// The victims so far that matter to a head: those of its tree, and if it needs nodes those of any.
    fn claimed_near(&self, head: &Head, evaluation: &Evaluation) -> Vec<Victim> {
        let near = self.claimed.iter().filter(|&&(_, tree)| tree == head.in_tree.tree || !evaluation.placed.is_empty());
        near.map(|(victim, _)| victim.clone()).collect()
    }

    /// Whether its quota, and then whether its placement, fit with all victims so far and its own gone.
    fn still_fits(&mut self, head: &Head<'a>, evaluation: &Evaluation, claimed: &[Victim]) -> (bool, bool) {
        let own = evaluation.victims.iter().filter(|own| claimed.iter().all(|victim| victim.id != own.id));
        let gone: Vec<Victim> = claimed.iter().chain(own).cloned().collect();
        let placed = if self.nodes_taken { &evaluation.placed[..] } else { &[] };
        let what = if placed.is_empty() { Removal::Quota } else { Removal::QuotaAndPods };
        self.working(head, &[]).without(&gone, what, |working| {
            let has_quota = working.ledger.fits(&evaluation.flavors.usage);
            (has_quota, has_quota && fits_nodes(working.nodes, placed))
        })
    }

    /// As in Kueue, a head may count on the quota of this cycle's victims, so a tree can be over its quota by what its
    /// Evicting workloads hold. Where runners track pods or claim room, it waits until they are gone.
    fn has_quota_before_victims_stop(&mut self, head: &Head, evaluation: &Evaluation) -> bool {
        !self.state.waits_for_victims() || {
            let copy = self.copy_of(head.in_tree.tree);
            let mut ledger = Ledger::over(copy.working.tree);
            ledger.charge_all(&copy.granted, 1);
            ledger.fits(&evaluation.flavors.usage)
        }
    }

    /// Victims' pods run until they stop, so nobody may be placed into their room.
    fn fits_before_victims_stop(&mut self, placed: &[Placed]) -> bool {
        if placed.is_empty() {
            return true;
        }
        for (id, effect) in self.grants.drain(..) {
            let (Effect::Admit { admission, .. } | Effect::Amend { admission, .. }) = &self.effects[effect] else {
                continue;
            };
            let entry = &self.state.workloads[id];
            entry.placed_pods().for_each(|(pods, old)| self.granted_nodes.remove(pods, old));
            Pods::placed(&entry.workload, admission).for_each(|(pods, new)| self.granted_nodes.add(pods, new));
        }
        fits_nodes(&self.granted_nodes, placed)
    }

    fn admit(&mut self, head: &Head, evaluation: &mut Evaluation) -> HeadOutcome {
        self.occupy(head, evaluation, true);
        if self.state.waits_for_victims() {
            self.copy_of(head.in_tree.tree).granted.extend_from_slice(&evaluation.flavors.usage);
        }
        let placed: Vec<Placed> = std::mem::take(&mut evaluation.placed);
        if !placed.is_empty() {
            self.grants.push((head.id, self.effects.len()));
        }
        let (workload, admission) =
            (head.entry.key().clone(), Arc::new(evaluation.admission(self.state, head, placed)));
        if head.entry.admission().is_some() {
            let is_checked = self.state.rules.added_pods_pass_gates
                && head.spec.required_checks(|flavor| admission.uses(flavor)).next().is_some();
            let why = if is_checked { Amendment::ScaledUpOnceChecked } else { Amendment::ScaledUp };
            self.effects.push(Effect::Amend { workload, admission, why });
        } else {
            let checks = head.spec.required_checks(|flavor| admission.uses(flavor)).cloned().collect();
            self.blocking = self.blocking.map(|_| true);
            self.effects.push(Effect::Admit { workload, admission, checks });
        }
        HeadOutcome::Admitted
    }

    fn preempt(&mut self, head: &Head, evaluation: &Evaluation) -> HeadOutcome {
        self.occupy(head, evaluation, false);
        for victim in &evaluation.victims {
            self.claimed.push((victim.clone(), head.in_tree.tree));
            let entry = &self.state.workloads[victim.id];
            if victim.is_untold(entry) {
                let reason = EvictionReason::Preempted { cause: victim.cause, by: head.entry.key().clone() };
                let (workload, eviction) = (entry.key().clone(), upkeep::eviction(self.state, entry, reason));
                self.effects.push(match &victim.cut {
                    Some(cut) => Effect::Shrink(Box::new(Shrink { workload, running: cut.running.clone(), eviction })),
                    None => Effect::Evict { workload, eviction: Box::new(eviction) },
                });
            }
        }
        self.await_victims(head)
    }

    /// Keeps later heads from borrowing what this one could not get back.
    fn reserve(&mut self, head: &Head, evaluation: &Evaluation) {
        // A policy has reservations that last instead.
        if head.spec.preemption.reclaim == PreemptionPolicy::Any
            || head.entry.links.wants_surplus
            || head.scheduling_policy().is_some()
        {
            return;
        }
        let ledger = self.ledger(head.in_tree.tree);
        for &(id, amount) in &evaluation.flavors.usage {
            let cell = &ledger.tree.cells[id];
            let limit = cell.nominal + if evaluation.flavors.level > 0 { cell.borrowing_limit } else { 0 };
            ledger.charge(id, amount.min(limit - ledger.used(id)).max(0));
        }
        self.reserving.extend((!evaluation.placed.is_empty()).then_some(head.in_tree.tree));
        self.take_nodes(&evaluation.placed);
    }

    fn occupy(&mut self, head: &Head, evaluation: &Evaluation, is_admitted: bool) {
        if let Some(backfill) = &mut self.backfill {
            backfill.note_grant(self.state, head, evaluation, is_admitted);
        }
        self.ledger(head.in_tree.tree).charge_all(&evaluation.flavors.usage, 1);
        self.take_nodes(&evaluation.placed);
    }

    /// Nobody looks at the nodes after the last head.
    fn take_nodes(&mut self, placed: &[Placed]) {
        if self.unhandled > 0 && !placed.is_empty() {
            occupy_nodes(&mut self.nodes, placed);
            self.nodes_taken = true;
        }
    }

    fn working<'w>(&'w mut self, head: &Head, gone: &'w [Victim]) -> WorkingCopy<'w, 'a> {
        let (tree, at) = (head.in_tree.tree, self.place_of(head.in_tree.tree));
        let (ledger, nodes) = (&mut self.trees[at].working, &mut self.nodes);
        WorkingCopy {
            state: self.state,
            tree,
            ledger,
            nodes,
            gone,
            recording: self.recording,
            alike: self.alike.as_mut(),
        }
    }

    fn copy_of(&mut self, tree: usize) -> &mut TreeCopy<'a> {
        let at = self.place_of(tree);
        &mut self.trees[at]
    }

    fn place_of(&self, tree: usize) -> usize {
        self.trees.binary_search_by_key(&tree, |copy| copy.index).expect("heads come only from the round's trees")
    }
}
