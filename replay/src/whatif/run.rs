//! Runs a script on a fork, unchanged and changed.

use std::collections::BTreeSet;
use std::ops::Bound;

use usher_engine::model::{Change, Input, Key, Kind, Object, Seq, Settings, Signal, Timestamp, Workload};
use usher_engine::{Phase, State};

use super::fork_log::ForkLog;
use super::quota_edit::remade;
use super::runners::Recorded;
use super::variant::{Variant, written};
use super::{CYCLE_LIMIT, Line, Plan};
use crate::Result;
use crate::history::Lifecycle;
use crate::simulate::{QueueSummary, Runners, Simulator};

/// What a run with no limit may spend on each workload that is left after the last input.
const CYCLES_PER_WORKLOAD: u64 = 256;

pub(crate) struct Run {
    pub(crate) lifecycles: Vec<Lifecycle>,
    pub(super) queues: Vec<QueueSummary>,
    pub(crate) ended: Timestamp,
    pub(super) cycles: u64,
    /// The cycles after which its limit stopped it, if it did.
    pub(crate) cut_after: Option<u64>,
    /// Workloads that were left running for want of a runtime.
    pub(super) endless: Vec<Key>,
    pub(super) refused: Vec<(Seq, usher_engine::Refused)>,
    /// The records that an override masked.
    pub(super) masked: Vec<Seq>,
}

/// How far a run goes.
#[derive(Clone, Copy)]
pub(super) struct Reach {
    pub(super) until: Option<Timestamp>,
    /// Without a limit, only what follows the last input is bounded, since a workload may be evicted for ever.
    pub(super) cycles: Option<u64>,
}

impl Plan {
    /// The unchanged run and the changed one, over one period.
    pub(super) fn both(&self) -> Result<[Run; 2]> {
        let first_try = self.pair(self.reach)?;
        let Some(cut) = first_try.iter().filter(|run| run.cut_after.is_some()).map(|run| run.ended).min() else {
            return Ok(first_try);
        };
        // The instant in which it ran out is unfinished.
        let cuts = first_try.map(|run| run.cut_after);
        let mut runs = self.pair(Reach { until: Some(Timestamp(cut.0.saturating_sub(1))), cycles: None })?;
        runs.iter_mut().zip(cuts).for_each(|(run, cut_after)| run.cut_after = cut_after);
        Ok(runs)
    }

    /// One run by itself.
    pub(crate) fn run(&self, variant: &Variant) -> Result<Run> {
        self.run_onto(variant, ForkLog::after(&self.fork))
    }

    pub(super) fn run_onto(&self, variant: &Variant, mut log: ForkLog) -> Result<Run> {
        let runners = Recorded::of(self, variant);
        let mut runner = ScriptRunner::start(self, variant, &mut log, &runners)?;
        let end = runner.play(self.reach)?;
        let run = runner.close(end)?;
        Ok(run.with(log))
    }

    fn pair(&self, reach: Reach) -> Result<[Run; 2]> {
        let unchanged = Variant::default();
        let runners = [&unchanged, &self.changed].map(|variant| Recorded::of(self, variant));
        let [mut first_log, mut second_log] = [(); 2].map(|()| ForkLog::after(&self.fork));
        // The changed one starts first, so that a refused override costs no run.
        let mut second = ScriptRunner::start(self, &self.changed, &mut second_log, &runners[1])?;
        let mut first = ScriptRunner::start(self, &unchanged, &mut first_log, &runners[0])?;
        self.effort.progress.begin("rerunning", 2 * self.requests());
        let end = first.play(reach)?.max(second.play(reach)?);
        let [first, second] = [first.close(end)?, second.close(end)?];
        Ok([first.with(first_log), second.with(second_log)])
    }
}

impl Run {
    fn with(self, log: ForkLog) -> Run {
        Run { lifecycles: log.lifecycles.all, ..self }
    }
}

struct ScriptRunner<'a> {
    simulator: Simulator<'a>,
    runners: &'a dyn Runners,
    plan: &'a Plan,
    variant: &'a Variant,
    /// The objects whose later edits are masked.
    overridden: BTreeSet<(Kind, Key)>,
    refused: Vec<(Seq, usher_engine::Refused)>,
    masked: Vec<Seq>,
}

impl<'a> ScriptRunner<'a> {
    fn start(
        plan: &'a Plan,
        variant: &'a Variant,
        log: &'a mut ForkLog,
        runners: &'a dyn Runners,
    ) -> Result<ScriptRunner<'a>> {
        let mut simulator = Simulator::resume(State::clone(&plan.fork), log, runners);
        simulator.request(vec![Change::Settings(Settings { observe: false, ..plan.fork.settings() })])?;
        variant.rules.into_iter().for_each(|rules| simulator.switch_rules(rules));
        simulator.request(variant.opening.clone())?;
        simulator.apply(Default::default(), variant.overrides.clone())?;
        let overridden = variant.overrides.iter().filter_map(|item| written(&item.change));
        let overridden = overridden.map(|(kind, key)| (kind, key.clone())).collect();
        Ok(ScriptRunner { simulator, runners, plan, variant, overridden, refused: Vec::new(), masked: Vec::new() })
    }

    /// Returns the time at which nothing is left to happen.
    fn play(&mut self, Reach { until, cycles }: Reach) -> Result<Timestamp> {
        let script = &self.plan.script;
        if until.is_some_and(|until| until < self.simulator.now()) {
            self.simulator.limit_cycles(Some(0));
            return Ok(self.simulator.now());
        }
        self.simulator.limit_cycles(cycles);
        for request in script.requests.iter().take_while(|request| until.is_none_or(|until| request.time <= until)) {
            self.plan.effort.progress.advance();
            self.simulator.advance_to(request.time)?;
            if request.follows_cycle {
                self.simulator.run_out(Some(request.time))?;
            }
            if self.simulator.is_out_of_cycles() {
                break;
            }
            request
                .rules
                .filter(|_| self.variant.rules.is_none())
                .into_iter()
                .for_each(|rules| self.simulator.switch_rules(rules));
            let changes = request.lines.iter().filter_map(|line| Some((line.seq, self.change(line)?))).collect();
            self.submit(changes);
        }
        self.simulator.run_out(Some(until.map_or(script.end, |until| until.min(script.end))))?;
        if cycles.is_none() {
            let left = self.simulator.state().workload_count() as u64;
            self.simulator.limit_cycles(Some(CYCLE_LIMIT as u64 + CYCLES_PER_WORKLOAD * left));
        }
        self.simulator.run_out(until)?;
        Ok(self.simulator.now())
    }

    fn change(&mut self, line: &Line) -> Option<Change> {
        if self.variant.dropped.contains(&line.seq) {
            return None;
        }
        let change = match &line.input {
            _ if self.variant.replaced.contains_key(&line.seq) => self.variant.replaced[&line.seq].clone(),
            Input::Signal { workload, signal } => {
                // A victim that finished before it stopped does so again, if it is a victim again.
                let phase = self.simulator.state().workload(workload).map(|live| live.status().phase());
                let stands = !line.is_answer || (is_finish(line) && phase == Some(Phase::Evicting));
                stands.then(|| Change::signal(workload.clone(), signal.clone()))?
            }
            _ if line.is_answer => return None,
            Input::Apply(object) => Change::Apply(Object::clone(object)),
            Input::Submit(workload) => Change::Submit { workload: Workload::clone(workload), observed: None },
            Input::Delete { kind, key } => {
                self.overridden.remove(&(*kind, key.clone()));
                Change::Delete { kind: *kind, key: key.clone() }
            }
            Input::Adopt { .. } | Input::Tick | Input::Settings(_) | Input::Rules(_) | Input::StartupFiles(_) => {
                return None;
            }
        };
        let is_masked = written(&change).is_some_and(|(kind, key)| self.overridden.contains(&(kind, key.clone())));

        if is_masked
            && !line.creates
            && let Change::Apply(object) = &change
            && let Some(quotas) = self.variant.quotas.get(&(object.kind(), object.key.clone()))
        {
            let (object, is_overruled) = remade(object, quotas);
            self.masked.extend(is_overruled.then_some(line.seq));
            return Some(Change::Apply(object));
        }
        // Its creation is no edit to tell of.
        self.masked.extend((is_masked && !line.creates).then_some(line.seq));
        (!is_masked).then_some(change)
    }

    /// Whole if the fork takes it so, and otherwise change by change.
    fn submit(&mut self, changes: Vec<(Seq, Change)>) {
        if self.simulator.request(changes.iter().map(|(_, change)| change.clone()).collect()).is_ok() {
            return;
        }
        for (seq, change) in changes {
            self.refused.extend(self.simulator.request(vec![change]).err().map(|rejection| (seq, rejection.refused)));
        }
    }

    fn close(mut self, time: Timestamp) -> Result<Run> {
        self.simulator.run_out(Some(time))?;
        let cycles = self.simulator.state().position().cycle - self.plan.fork.position().cycle;
        let cut_after = self.simulator.is_out_of_cycles().then_some(cycles);
        let end = self.simulator.close()?;
        let running = end.state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
        let endless = running.filter(|live| self.runners.runtime(live.workload(), live.status()).is_none());
        Ok(Run {
            lifecycles: Vec::new(),
            queues: end.tally.summaries(),
            ended: end.time,
            cycles,
            cut_after,
            endless: endless.map(|live| live.workload().key.clone()).collect(),
            refused: self.refused,
            masked: self.masked,
        })
    }
}

fn is_finish(line: &Line) -> bool {
    matches!(line.input, Input::Signal { signal: Signal::Finish(_), .. })
}
