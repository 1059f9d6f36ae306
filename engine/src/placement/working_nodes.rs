//! A working copy of the fleet, for one cycle. It counts the steps that are spent on it.

use std::cell::Cell;

use super::account::{Account, account};
use super::budget::{self, Budget, MOST_CELLS, MOST_COMPARISONS, MOST_SHAPES, STEPS_PER_RUN};
use super::fleet::nodes::Demand;
use super::fleet::room::{Overlay, Room};
use super::merge::Merged;
use super::openings::{self, Opening};
use super::plan::{self, Limits};
use super::problem::Problem;
use super::search_state::SearchState;
use super::separation::{self, Conflict, Marks, Pods};
use super::vacancies::{self, Vacancies};
use super::{Fleet, Gang, Member, Refusal};
use crate::model::{Amount, Placement};

const STEPS_PER_MEMBER: usize = 200;

#[derive(Clone)]
pub(crate) struct WorkingNodes<'a> {
    fleet: &'a Fleet,
    overlay: Overlay,
    steps: Cell<u64>,
    /// The count of steps at which the present head must stop.
    limit: u64,
    /// The most that one of its searches may take to find a placement.
    finding: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effort {
    /// One of many tries, of which the placement is not used.
    Probe,
    /// Any valid placement will do.
    Thorough,
    Tight,
}

impl Fleet {
    pub(crate) fn working_nodes(&self) -> WorkingNodes<'_> {
        let limit = if self.rules.searches_are_bounded { budget::CYCLE } else { u64::MAX };
        WorkingNodes { fleet: self, overlay: Overlay::default(), steps: Cell::new(0), limit, finding: budget::FINDING }
    }
}

impl WorkingNodes<'_> {
    /// Gives the next head what is left of the cycle's steps, and returns whether that is most of them. Unless it is
    /// `thorough`, each of its searches is only a probe.
    pub(crate) fn begin_head(&mut self, thorough: bool) -> bool {
        self.overlay.compact();
        if !self.fleet.rules.searches_are_bounded {
            return true;
        }
        self.limit = budget::CYCLE.max(self.steps() + budget::LEAST_FOR_A_HEAD);
        self.finding = if thorough { budget::FINDING } else { budget::PROBE };
        self.steps() < budget::CYCLE / 4
    }

    /// With few steps, since the writer waits for a view.
    pub(crate) fn for_a_view(self) -> Self {
        WorkingNodes { limit: budget::VIEW, ..self }
    }

    pub(crate) fn steps(&self) -> u64 {
        self.steps.get()
    }

    pub(crate) fn spend(&self, steps: usize) {
        self.steps.set(self.steps() + steps as u64);
    }

    pub(crate) fn is_spent(&self) -> bool {
        self.steps() >= self.limit
    }

    pub(crate) fn add(&mut self, pods: Option<Pods>, placement: &Placement) {
        self.shift(pods, placement, 1);
    }

    /// As if the placement's pods were gone.
    pub(crate) fn remove(&mut self, pods: Option<Pods>, placement: &Placement) {
        self.shift(pods, placement, -1);
    }

    pub(crate) fn shift(&mut self, pods: Option<Pods>, placement: &Placement, sign: i64) {
        let nodes = &self.fleet.nodes;
        let demand = nodes.demand(&placement.per_pod);
        for run in placement.runs.iter().filter(|run| run.takes_room()) {
            if let Some(slot) = nodes.slot(&run.node) {
                self.overlay.take(slot, &demand, sign * i64::from(run.pods));
            }
        }
        if let Some(pods) = pods {
            self.overlay.moves.shift(self.fleet, pods, placement, sign);
        }
        self.spend(STEPS_PER_RUN * placement.runs.len());
    }

    /// Leaves the nodes of a placement no more room for its resources than they have in `other`.
    pub(crate) fn limit_to(&mut self, other: &WorkingNodes, placement: &Placement) {
        let nodes = &self.fleet.nodes;
        let demand = nodes.demand(&placement.per_pod);
        for slot in placement.runs.iter().filter_map(|run| nodes.slot(&run.node)) {
            let excess = |&(resource, _): &(_, _)| {
                let [own, other] =
                    [&*self, other].map(|it| nodes.free(slot, resource) - it.overlay.taken(slot, resource));
                (own > other.max(0)).then(|| (resource, (own - other.max(0)).min(Amount::MAX.into()) as Amount))
            };
            let excess: Demand = demand.iter().filter_map(excess).collect();
            if !excess.is_empty() {
                self.overlay.take(slot, &excess, 1);
            }
        }
        self.spend(STEPS_PER_RUN * placement.runs.len());
    }

    /// For a gang of one pod, the `most` fullest nodes that could take it.
    pub(crate) fn openings(&self, gang: &Gang, most: usize) -> Vec<Opening> {
        self.spend(STEPS_PER_MEMBER + STEPS_PER_RUN * most);
        openings::find(self.fleet, &self.overlay, gang, most).unwrap_or_default()
    }

    /// Whether the nodes have room for all of these together.
    pub(crate) fn fits<'p>(&self, placements: impl Iterator<Item = (Option<Pods<'p>>, &'p Placement)>) -> bool {
        let nodes = &self.fleet.nodes;
        let mut room = Room::new(nodes, Some(&self.overlay));
        for (pods, placement) in placements {
            let slots = placement.runs.iter().filter(|run| run.takes_room()).filter_map(|run| nodes.slot(&run.node));
            if pods.is_some_and(|pods| Marks::bars_any(self.fleet, &self.overlay.moves, pods, slots)) {
                return false;
            }
            let demand = nodes.demand(&placement.per_pod);
            for run in placement.runs.iter().filter(|run| run.takes_room() && run.pods > 0) {
                match nodes.slot(&run.node).filter(|&slot| nodes.node(slot).is_some()) {
                    Some(slot) if room.fit(slot, &demand) >= run.pods.into() => {
                        room.own.take(slot, &demand, run.pods.into());
                    }
                    _ => return false,
                }
            }
        }
        true
    }

    /// Whether the rules of other pods on the nodes select these.
    pub(crate) fn is_shunned(&self, pods: Pods) -> bool {
        let mut is_shunned = false;
        if !self.fleet.residents.is_quiet() {
            self.fleet.residents.each_obstacle(&self.fleet.nodes, Some(&self.overlay.moves), pods, |obstacle, _| {
                is_shunned |= obstacle.conflicts.iter().any(|conflict| !matches!(conflict, Conflict::HostPort(_)));
            });
        }
        is_shunned
    }

    /// Whether anything but room and its node rules limits where the gang can be.
    pub(crate) fn is_kept_apart(&self, gang: &Gang) -> bool {
        gang.members
            .iter()
            .any(|member| member.separation().binds() || member.pods.is_some_and(|pods| self.is_shunned(pods)))
    }

    /// Whether any of these others would keep a pod of the gang away.
    pub(crate) fn conflict<'p>(&self, gang: &Gang, mut others: impl Iterator<Item = Pods<'p>>) -> bool {
        let own = gang.members.iter().filter_map(|member| member.pods);
        others.any(|other| own.clone().any(|pods| self.fleet.residents.conflict(pods, other)))
    }

    /// True exactly when a probe would place it.
    pub(crate) fn can_place(&self, gang: &Gang) -> bool {
        self.check(Some(&self.overlay), gang, Effort::Probe).is_ok()
    }

    /// One placement for each member, in order.
    pub(crate) fn place(&self, gang: &Gang, effort: Effort) -> Result<Vec<Placement>, Refusal> {
        self.place_over(Some(&self.overlay), gang, effort)
    }

    /// As if no other admitted workload were on the nodes. Outside usage stays.
    pub(crate) fn place_on_empty(&self, gang: &Gang, effort: Effort) -> Result<Vec<Placement>, Refusal> {
        self.place_over(None, gang, effort)
    }

    /// The same, where only the answer matters.
    pub(crate) fn check_on_empty(&self, gang: &Gang, effort: Effort) -> Result<(), Refusal> {
        self.check(None, gang, effort)
    }

    /// Where the gang could be if `others` were gone. Each has a number for its owner.
    pub(crate) fn vacancies<'p>(
        &self,
        gang: &Gang,
        others: impl Iterator<Item = (usize, &'p Placement)>,
    ) -> Option<Vacancies> {
        let others = others.inspect(|(_, placement)| self.spend(STEPS_PER_RUN / 2 * placement.runs.len()));
        vacancies::count(self.fleet, &self.overlay, gang, others)
    }

    /// It has a budget of its own, so that keeping an account changes no decision.
    pub(crate) fn account(&self, gang: &Gang) -> Account {
        let steps = self.steps();
        let outcome = self.place(gang, Effort::Tight);
        self.steps.set(steps);
        account(self.fleet, &self.overlay, gang, outcome)
    }

    fn check(&self, overlay: Option<&Overlay>, asked: &Gang, effort: Effort) -> Result<(), Refusal> {
        let merged = self.merged(asked);
        let gang = merged.as_ref().map_or(asked, |merged| &merged.gang);
        self.search(overlay, gang, effort, |search_state, limits| plan::check(search_state, &mut limits.finding))
    }

    fn place_over(&self, overlay: Option<&Overlay>, asked: &Gang, effort: Effort) -> Result<Vec<Placement>, Refusal> {
        let merged = self.merged(asked);
        let gang = merged.as_ref().map_or(asked, |merged| &merged.gang);
        let placements = self.search(overlay, gang, effort, |search_state, limits| {
            plan::plan(search_state, limits).map(|layout| search_state.problem.placements(gang, layout))
        })?;
        Ok(match &merged {
            Some(merged) => merged.split(asked, placements),
            None => placements,
        })
    }

    fn search<T>(
        &self,
        overlay: Option<&Overlay>,
        gang: &Gang,
        effort: Effort,
        run: impl FnOnce(&mut SearchState, &mut Limits) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let is_bounded = self.fleet.rules.searches_are_bounded;
        // Members that are bound together are set against each other.
        let is_bound = |member: &&Member| gang.whole.is_some() || member.group().is_some();
        self.spend(gang.members.len() * (STEPS_PER_MEMBER + gang.members.iter().filter(is_bound).count()));
        let problem = Problem::new(self.fleet, gang).map_err(|_| Refusal::DoesNotFit)?;
        let (shapes, nodes) =
            (problem.parts.len(), problem.parts.iter().map(|part| part.tree.len()).max().unwrap_or(0));
        if is_bounded
            && (shapes > MOST_SHAPES
                || shapes * nodes > MOST_CELLS
                || separation::cost(self.fleet, gang) > MOST_COMPARISONS)
        {
            return Err(Refusal::BudgetSpent);
        }
        // Tables may be cached, so what they cost is charged by the gang's size alone.
        let pods: u64 = problem.parts.iter().map(|part| part.count).sum();
        let tables = if shapes > 1 { shapes * (nodes + 8 * pods.min(nodes as u64) as usize) } else { 0 };
        self.spend(tables);

        let left = self.limit.saturating_sub(self.steps());
        let finding = if is_bounded && effort == Effort::Probe { 0 } else { self.finding.min(left) };
        let tightening = (!is_bounded || effort == Effort::Tight).then(|| Budget::new(budget::TIGHTENING));
        let mut limits = Limits { finding: Budget::new(finding.max(budget::PROBE)), tightening };
        let mut search_state = SearchState::over(self.fleet, overlay, gang, problem);
        self.spend(search_state.room.marks.steps);
        let outcome = run(&mut search_state, &mut limits);
        self.steps.set(self.steps() + limits.finding.used() + limits.tightening.map_or(0, |budget| budget.used()));
        outcome
    }

    fn merged<'g>(&self, gang: &Gang<'g>) -> Option<Merged<'g>> {
        let may_merge = self.fleet.rules.alike_pod_sets_are_merged
            && !gang.members.iter().any(|member| member.separation().selects_pods());
        may_merge.then(|| Merged::of(gang, |member| member.pods.is_some_and(|pods| self.is_shunned(pods))))?
    }
}
