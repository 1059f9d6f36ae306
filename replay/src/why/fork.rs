//! Runs the real engine on copies of a state, within a budget that is counted in steps.

use std::ops::Bound;
use std::sync::Arc;

use usher_engine::model::{Body, Change, Effect, Finished, Key, Kind, Record, Settings, Signal};
use usher_engine::{Archive, Driver, Journal, Phase, Request, State};

/// A step is about what it takes to copy one workload.
const STEPS: u64 = 1_000_000;
const STEPS_PER_EFFECT: u64 = 40;
const STEPS_PER_NODE: u64 = 2;

/// The budget ran out before there was an answer.
pub(super) struct BudgetSpent;

pub(super) struct Forks<'a> {
    pub(super) state: &'a State,
    pub(super) key: &'a Key,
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
    /// It holds all the quota that it waited for, once the engine has nothing left to do.
    pub(super) admitted: bool,
    pub(super) evicted: Vec<Key>,
}

/// Keeps nothing but what a fork must answer and pay for.
#[derive(Default)]
struct ForkJournal {
    evicted: Vec<Key>,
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
        let evicting = state.workloads(Bound::Unbounded).filter(|live| live.status().phase() == Phase::Evicting);
        Forks {
            state,
            key,
            base,
            stopping: evicting.map(|live| live.workload().key.clone()).collect(),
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
        let (mut stopping, mut evicted) = (self.stopping.clone(), Vec::new());
        while accepted && !self.lenient && (driver.cycle(&mut watcher) || !stopping.is_empty()) {
            // A head that is placed costs more in a larger cluster.
            self.spend(std::mem::take(&mut watcher.effects) * (STEPS_PER_EFFECT + self.nodes / 8))?;
            evicted.extend_from_slice(&watcher.evicted);
            stopping.append(&mut watcher.evicted);
            stopping.retain(|key| {
                driver.state().workload(key).is_some_and(|live| live.status().phase() == Phase::Evicting)
            });
            request(
                &mut driver,
                stopping.drain(..).map(|key| Change::signal(key, Signal::Stopped)).collect(),
                &mut watcher,
            );
        }
        evicted.sort();
        evicted.dedup();
        let state = driver.state();
        let passes = if self.lenient { state.never_fits(self.key).is_none() } else { has_its_quota(state, self.key) };
        let outcome = Outcome { admitted: accepted && passes, evicted };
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
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(BudgetSpent)?;
        Ok(())
    }
}

pub(super) fn has_its_quota(state: &State, key: &Key) -> bool {
    state.workload(key).is_some_and(|live| {
        matches!(live.status().phase(), Phase::Admitted | Phase::QuotaReserved)
            && !live.is_queued()
            && live.not_queued().is_none()
    })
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
        let evictions = cycle.effects.iter().filter(|effect| matches!(effect, Effect::Evict { .. }));
        self.evicted.extend(evictions.filter_map(Effect::workload).cloned());
    }
}
