//! Works out when a waiting workload can start at the latest, and on what, as running ones end.

use std::rc::Rc;

use super::Group;
use super::ends::{self, End};
use crate::decide::evaluation::{Evaluation, FitMode, ToPlace, to_place};
use crate::decide::flavors::{FlavorSearch, Flavors, Start};
use crate::decide::heads::Head;
use crate::decide::partial;
use crate::decide::victim::{Counts, Victim};
use crate::decide::working_copy::{Placed, Removal, WorkingCopy, fits_nodes, occupy_nodes};
use crate::model::{Name, Placement, Preemption, PreemptionCause, Timestamp};
use crate::placement::{Effort, Gang, WorkingNodes};
use crate::quota::Ledger;
use crate::state::{State, WorkloadId};

const CHOICES_OF_FLAVORS: usize = 8;
const STEPS_PER_END: usize = 100;

/// A reservation as it stands now.
pub(crate) struct Plan<'a> {
    pub(crate) head: Head<'a>,
    pub(crate) start: Timestamp,
    /// What it is then given, at its smallest size.
    pub(crate) evaluation: Evaluation<'a>,
    /// Set if it could have nodes before it has the quota. Any nodes will then do.
    pub(crate) movable: Option<Gang<'a>>,
    /// In order of time. It counts on those up to its start.
    ends: Rc<[End]>,
    /// The quota and the nodes just after it has started.
    pub(super) ledger: Ledger<'a>,
    pub(super) nodes: WorkingNodes<'a>,
}

/// The plans of a group's reservations. Each leaves alone what those before it hold.
pub(crate) struct Plans<'a> {
    pub(crate) made: Vec<Plan<'a>>,
    /// Those for whom nothing that is expected to end would make room.
    pub(crate) failed: Vec<Head<'a>>,
    pub(crate) steps: u64,
}

impl<'a> Plans<'a> {
    pub(crate) fn of(state: &'a State, group: Group, heads: &[Head<'a>]) -> Self {
        let natural = if heads.is_empty() { Rc::default() } else { ends::natural(state, group) };
        let mut plans = Plans { made: Vec::new(), failed: Vec::new(), steps: (STEPS_PER_END * natural.len()) as u64 };
        for &head in heads {
            // If it has just been refused room that a plan finds, to hold that room would help nobody.
            let is_parked = |class| state.classes[class].is_parked(head.cohort_tree.status.woken_at);
            let is_refused = head.entry.links.class.is_some_and(is_parked);
            let mut by = |ends: Rc<[End]>| {
                let all = choices(state, &head).into_iter().filter_map(|choice| plans.plan(state, head, choice, &ends));
                all.min_by_key(|plan| plan.start).filter(|plan| !(is_refused && plan.start == Timestamp::MIN))
            };
            match ends::with_victims(state, &head, &natural).and_then(&mut by).or_else(|| by(natural.clone())) {
                Some(plan) => plans.made.push(Plan { start: plan.start.max(state.now()), ..plan }),
                None => plans.failed.push(head),
            }
        }
        plans
    }

    /// Its start is the least time if it need not wait.
    fn plan(
        &mut self,
        state: &'a State,
        head: Head<'a>,
        (counts, flavors): (Counts, Flavors),
        ends: &Rc<[End]>,
    ) -> Option<Plan<'a>> {
        let (tree, mut ledger) = (head.in_tree.tree, Ledger::over(&head.cohort_tree.quota));
        let mut nodes = state.fleet.working_nodes();
        for earlier in &self.made {
            if earlier.head.in_tree.tree == tree {
                ledger.charge_all(&earlier.evaluation.flavors.usage, 1);
            }
            occupy_nodes(&mut nodes, &earlier.evaluation.placed);
        }
        let to_place = to_place(state, &head, &counts, &flavors.choices).ok()?;
        let working = WorkingCopy::new(state, tree, &mut ledger, &mut nodes);
        let mut future = Future { working, ends, quota_back: 0, nodes_back: 0 };
        let found = future.earliest(&flavors, to_place.as_ref());
        self.steps += nodes.steps();
        let (start, placed, is_movable) = found?;

        let level = flavors.usage.iter().map(|&(cell, amount)| ledger.borrowing(cell, amount).level).max();
        ledger.charge_all(&flavors.usage, 1);
        occupy_nodes(&mut nodes, &placed);
        // What earlier ones hold on other nodes is for their own plans to guard.
        for earlier in self.made.iter().flat_map(|earlier| &earlier.evaluation.placed) {
            let is_shared =
                |node: &Name| placed.iter().flat_map(|own| &own.placement.runs).any(|run| run.node == *node);
            let runs = earlier.placement.runs.iter().filter(|run| !is_shared(&run.node)).cloned().collect();
            nodes.remove(earlier.pods, &Placement { runs, ..earlier.placement.clone() });
        }
        let flavors = Flavors { level: level.unwrap_or(0), ..flavors };
        let evaluation = Evaluation { mode: FitMode::Fit, counts, flavors, victims: Vec::new(), placed, trial: None };
        let movable = to_place.filter(|_| is_movable).map(|to_place| to_place.gang);
        Some(Plan { head, start, evaluation, movable, ends: ends.clone(), ledger, nodes })
    }
}

impl<'a> Plan<'a> {
    pub(crate) fn ended(&self) -> &[End] {
        &self.ends[..self.ends.partition_point(|end| end.time <= self.start)]
    }

    /// Whether it could still start in time if this other workload were admitted now and ran past that.
    pub(super) fn has_room_for(&mut self, state: &'a State, head: &Head, other: &Evaluation<'a>) -> bool {
        let stays = |victim: &&Victim| !self.ended().iter().any(|end| end.id == victim.id);
        let victims: Vec<Victim> = other.victims.iter().filter(stays).cloned().collect();
        let (tree, own) = (self.head.in_tree.tree, &self.evaluation);
        let mut working = WorkingCopy::new(state, tree, &mut self.ledger, &mut self.nodes);
        working.without(&victims, Removal::QuotaAndPods, |working| {
            let has_quota = head.in_tree.tree != tree || {
                working.ledger.charge_all(&own.flavors.usage, -1);
                working.ledger.charge_all(&other.flavors.usage, 1);
                let fits = working.ledger.fits(&own.flavors.usage);
                working.ledger.charge_all(&other.flavors.usage, -1);
                working.ledger.charge_all(&own.flavors.usage, 1);
                fits
            };
            let can_move = |gang: &Gang| {
                let mut nodes = working.nodes.clone();
                own.placed.iter().for_each(|placed| nodes.remove(placed.pods, &placed.placement));
                occupy_nodes(&mut nodes, &other.placed);
                nodes.can_place(gang)
            };
            has_quota && (fits_nodes(working.nodes, &other.placed) || self.movable.as_ref().is_some_and(can_move))
        })
    }

    /// Counts in an admission that runs past its start. Returns whether the plan still stands as it is.
    pub(super) fn take_in(&mut self, head: &Head, other: &Evaluation) -> bool {
        let had_nodes = fits_nodes(&self.nodes, &other.placed);
        occupy_nodes(&mut self.nodes, &other.placed);
        if head.in_tree.tree != self.head.in_tree.tree {
            return had_nodes;
        }
        let had_quota = self.ledger.fits(&other.flavors.usage);
        self.ledger.charge_all(&other.flavors.usage, 1);
        had_nodes && had_quota
    }
}

/// The quota and the nodes, as the first so many workloads end.
struct Future<'w, 'a> {
    working: WorkingCopy<'w, 'a>,
    ends: &'w [End],
    quota_back: usize,
    nodes_back: usize,
}

impl<'a> Future<'_, 'a> {
    /// The start, the nodes, and whether it is the quota that comes last.
    fn earliest(
        &mut self,
        flavors: &Flavors,
        to_place: Option<&ToPlace<'a>>,
    ) -> Option<(Timestamp, Vec<Placed<'a>>, bool)> {
        while !self.working.ledger.fits(&flavors.usage) {
            self.give_back_quota()?;
        }
        let for_quota = self.time_of(self.quota_back);
        let (mut start, mut placed, mut is_movable) = (for_quota, Vec::new(), false);
        if let Some(to_place @ ToPlace { gang, .. }) = to_place {
            self.working.nodes.check_on_empty(gang, Effort::Probe).ok()?;
            self.give_back_nodes_for(gang)?;
            is_movable = self.time_of(self.nodes_back) < for_quota;
            start = start.max(self.time_of(self.nodes_back));
            if is_movable {
                self.give_back_nodes(self.ends.partition_point(|end| end.time <= start));
            } else {
                self.keep_needless_pods(gang);
            }
            placed = to_place.placed(self.working.nodes.place(gang, Effort::Probe).ok()?);
        }
        while self.ends.get(self.quota_back).is_some_and(|end| end.time <= start) {
            self.give_back_quota();
        }
        Some((start, placed, is_movable))
    }

    fn time_of(&self, ended: usize) -> Timestamp {
        self.ends[..ended].last().map_or(Timestamp::MIN, |end| end.time)
    }

    fn give_back_quota(&mut self) -> Option<()> {
        self.working.shift_quota(&whole(self.ends.get(self.quota_back)?.id), -1);
        self.quota_back += 1;
        Some(())
    }

    fn give_back_nodes(&mut self, ended: usize) {
        let (from, to) = (self.nodes_back.min(ended), self.nodes_back.max(ended));
        let sign = if ended > self.nodes_back { -1 } else { 1 };
        self.ends[from..to].iter().for_each(|end| self.working.shift_pods(&whole(end.id), sign));
        self.nodes_back = ended;
    }

    /// Ends the fewest workloads after which the gang can be placed.
    fn give_back_nodes_for(&mut self, gang: &Gang) -> Option<()> {
        let (mut too_few, mut enough) = (0, 0);
        while !self.working.nodes.can_place(gang) {
            if enough == self.ends.len() || self.working.nodes.is_spent() {
                return None;
            }
            (too_few, enough) = (enough, (enough + 8 + enough / 2).min(self.ends.len()));
            self.give_back_nodes(enough);
        }
        while too_few + 1 < enough && !self.working.nodes.is_spent() {
            let middle = too_few.midpoint(enough);
            self.give_back_nodes(middle);
            *(if self.working.nodes.can_place(gang) { &mut enough } else { &mut too_few }) = middle;
        }
        self.give_back_nodes(enough);
        Some(())
    }

    /// The last to end may free more nodes than are needed. Without those, the gang keeps the ones that are free
    /// sooner, and so gains from every workload that ends before its time.
    fn keep_needless_pods(&mut self, gang: &Gang) {
        let Some(last) = self.ends[..self.nodes_back].last() else { return };
        let nodes = &mut *self.working.nodes;
        for (pods, placement) in self.working.state.workloads[last.id].placed_pods() {
            let kept = |needed: u32| placement.beyond(needed, |run| run.takes_room());
            let (mut too_few, mut enough) = (0, placement.runs.iter().map(|run| run.pods).sum::<u32>());
            while too_few + 1 < enough && !nodes.is_spent() {
                let (middle, part) = (too_few.midpoint(enough), kept(too_few.midpoint(enough)));
                nodes.add(pods, &part);
                *(if nodes.can_place(gang) { &mut enough } else { &mut too_few }) = middle;
                nodes.remove(pods, &part);
            }
            nodes.add(pods, &kept(enough));
        }
    }
}

/// Its fewest pods with each choice of flavors that cycles would come to, were its tree idle.
fn choices<'a>(state: &'a State, head: &Head<'a>) -> Vec<(Counts, Flavors)> {
    let head = &Head { policy: Preemption::default(), ..*head };
    let (mut ledger, mut nodes) = (Ledger::idle(&head.cohort_tree.quota), state.fleet.working_nodes());
    let mut working = WorkingCopy::new(state, head.in_tree.tree, &mut ledger, &mut nodes);
    let mut found: Vec<(Counts, Flavors)> = Vec::new();
    while found.len() < CHOICES_OF_FLAVORS && found.last().is_none_or(|(_, last)| !last.scan.is_empty()) {
        let start = Start::Resume(found.last().map_or(&[], |(_, last)| &last.scan));
        let next = partial::smallest(&mut working, head.shape, |working, counts| {
            let flavors = FlavorSearch { working, head, counts: &counts, start, trial: None }.run();
            (flavors.refusal.is_none() && flavors.short.is_empty()).then_some((counts, flavors))
        });
        let Some(next) = next else { break };
        found.push(next);
    }
    found
}

fn whole(id: WorkloadId) -> Victim {
    Victim { id, cause: PreemptionCause::InClusterQueue, cut: None }
}
