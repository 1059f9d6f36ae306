//! Runs the real engine on copies of a state, within a budget that is counted in steps.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use usher_engine::model::{Body, Change, Effect, Finished, Key, Kind, Record, Settings};
use usher_engine::{Archive, Driver, Journal, Phase, Request, State};

use crate::size::stop_report;

/// A step is about what it takes to copy one workload.
const STEPS: u64 = 1_000_000;
const STEPS_PER_EFFECT: u64 = 40;
const STEPS_PER_NODE: u64 = 2;

/// The budget ran out before there was an answer.
pub(super) struct BudgetSpent;

/// What a waiting workload waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// At any size that it may run at.
    Start,
    FullSize,
}

pub(super) struct Forks<'a> {
    pub(super) state: &'a State,
    pub(super) key: &'a Key,
    goal: Goal,
    base: Driver,
    stopping: Vec<Key>,
    nodes: u64,
    steps_left: u64,
    known: Vec<(Vec<Change>, Outcome)>,
    /// Whether it is enough that the workload could fit one day.
    lenient: bool,
}

#[derive(Clone, Default)]
pub(super) struct Outcome {
    /// It has reached its [`Goal`], once the engine has nothing left to do.
    pub(super) admitted: bool,
    /// The engine took the changes.
    pub(super) accepted: bool,
    pub(super) evicted: Vec<Key>,
    /// Those that lost only some pods.
    pub(super) shrunk: Vec<Key>,
}

/// Keeps nothing but what a fork must answer and pay for.
#[derive(Default)]
struct ForkJournal {
    evicted: Vec<Key>,
    shrunk: Vec<Key>,
    effects: u64,
}

impl<'a> Forks<'a> {
    pub(super) fn new(state: &'a State, key: &'a Key) -> Self {
        let mut base = Driver::resume(state.clone());
        if state.settings().observe {
            let deciding = Settings { observe: false, ..state.settings() };
            request(&mut base, vec![Change::Settings(deciding)], &mut ForkJournal::default());
        }
        // Once here, and not again in each fork.
        base.digest();
        let holders = state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
        let stopping = holders.map(|live| &live.workload().key).filter(|key| stop_report(state, key).is_some());
        Forks {
            state,
            key,
            goal: Goal::of(state, key),
            base,
            stopping: stopping.cloned().collect(),
            nodes: state.objects(Kind::Node, Bound::Unbounded).count() as u64,
            steps_left: STEPS,
            known: Vec::new(),
            lenient: false,
        }
    }

    pub(super) fn base(&self) -> &State {
        self.base.state()
    }

    /// From here on, a change counts as admitting the workload if it lets it fit an idle cluster.
    pub(super) fn settle_for_could_fit(&mut self) {
        self.known.clear();
        self.lenient = true;
    }

    pub(super) fn admits(&mut self, changes: Vec<Change>) -> Result<bool, BudgetSpent> {
        Ok(self.outcome(changes)?.admitted)
    }

    pub(super) fn outcome(&mut self, changes: Vec<Change>) -> Result<Outcome, BudgetSpent> {
        match self.known.iter().find(|(known, _)| *known == changes) {
            Some((_, outcome)) => Ok(outcome.clone()),
            None => Ok(self.run(changes)?.0),
        }
    }

    /// Applies the changes and runs cycles until there are none, with victims stopping at once.
    pub(super) fn run(&mut self, changes: Vec<Change>) -> Result<(Outcome, State), BudgetSpent> {
        self.spend(self.state.workload_count() as u64 + self.nodes * STEPS_PER_NODE + STEPS_PER_EFFECT)?;
        let (mut driver, mut watcher) = (self.base.clone(), ForkJournal::default());
        let accepted = request(&mut driver, changes.clone(), &mut watcher);
        let mut stopping = BTreeSet::from_iter(self.stopping.iter().cloned());
        let (mut evicted, mut shrunk) = (BTreeSet::new(), BTreeSet::new());
        while accepted && !self.lenient && (driver.cycle(&mut watcher) || !stopping.is_empty()) {
            // A head that is placed costs more in a larger cluster.
            self.spend(std::mem::take(&mut watcher.effects) * (STEPS_PER_EFFECT + self.nodes / 8))?;
            stopping.extend(watcher.evicted.iter().chain(&watcher.shrunk).cloned());
            evicted.extend(watcher.evicted.drain(..));
            shrunk.extend(watcher.shrunk.drain(..));
            let reports = std::mem::take(&mut stopping).into_iter().filter_map(|key| stop_report(driver.state(), &key));
            let reports = reports.collect();
            request(&mut driver, reports, &mut watcher);
        }
        let shrunk = shrunk.difference(&evicted).cloned().collect();
        let state = driver.state();
        let passes =
            if self.lenient { state.never_fits(self.key).is_none() } else { self.goal.is_reached(state, self.key) };
        let outcome =
            Outcome { admitted: accepted && passes, accepted, evicted: evicted.into_iter().collect(), shrunk };
        self.known.push((changes, outcome.clone()));
        Ok((outcome, driver.into_state()))
    }

    /// Lets `work` spend at most one of `parts` shares of what is left, so that a costly search starves no other.
    pub(super) fn with_share<T>(&mut self, parts: u64, work: impl FnOnce(&mut Self) -> T) -> T {
        let held_back = self.steps_left - self.steps_left / parts;
        self.steps_left -= held_back;
        let result = work(self);
        self.steps_left += held_back;
        result
    }

    fn spend(&mut self, steps: u64) -> Result<(), BudgetSpent> {
        usher_store::check_interest().map_err(|_| BudgetSpent)?;
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(BudgetSpent)?;
        Ok(())
    }
}

impl Goal {
    pub(super) fn of(state: &State, key: &Key) -> Goal {
        let holds = state.workload(key).is_some_and(|live| live.status().reservation.is_some());
        if holds { Goal::FullSize } else { Goal::Start }
    }

    pub(super) fn is_reached(self, state: &State, key: &Key) -> bool {
        state.workload(key).is_some_and(|live| {
            let is_shrinking = live.status().reservation.as_ref().is_some_and(|held| held.shrinking().is_some());
            let lacks_pods = live.is_queued() || live.not_queued().is_some() || is_shrinking;
            matches!(live.status().phase(), Phase::Admitted | Phase::QuotaReserved)
                && (self == Goal::Start || !lacks_pods)
        })
    }
}

/// The state just after a request, before any cycle. `None` if the engine refuses it.
pub(super) fn after(state: &State, changes: Vec<Change>) -> Option<State> {
    let mut driver = Driver::resume(state.clone());
    request(&mut driver, changes, &mut ForkJournal::default()).then(|| driver.into_state())
}

/// Given that `fails` does not pass and `passes` does, a value that passes next to one that does not.
pub(super) fn boundary(
    (mut fails, mut passes): (i64, i64),
    mut probe: impl FnMut(i64) -> Result<bool, BudgetSpent>,
) -> Result<i64, BudgetSpent> {
    while fails.abs_diff(passes) > 1 {
        let middle = fails.midpoint(passes);
        if probe(middle)? { passes = middle } else { fails = middle }
    }
    Ok(passes)
}

/// Returns whether the engine took it.
fn request(driver: &mut Driver, changes: Vec<Change>, watcher: &mut ForkJournal) -> bool {
    let time = driver.state().position().time;
    driver.submit(Request { time, changes, ..Request::default() }, watcher).is_ok()
}

impl Archive for ForkJournal {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for ForkJournal {
    fn append(&mut self, record: Record, _: Vec<Finished>) {
        let Body::Cycle(cycle) = record.body else { return };
        self.effects += cycle.effects.len() as u64;
        for effect in cycle.effects {
            match effect {
                Effect::Evict { workload, .. } => self.evicted.push(workload),
                Effect::Shrink(shrink) => self.shrunk.push(shrink.workload),
                _ => {}
            }
        }
    }
}
