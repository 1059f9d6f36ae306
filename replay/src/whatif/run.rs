//! Runs a script on a fork, unchanged and changed.

use std::collections::BTreeSet;
use std::ops::Bound;

use usher_engine::model::{
    Change, Digest, Input, Key, Kind, Object, Record, Seq, Settings, Signal, Timestamp, Workload,
};
use usher_engine::{Phase, State};
use usher_manifests::Item;
use usher_migrations::{Decoder, Format};
use usher_store::{Append, Chain, Point};

use super::request::written;
use super::runners::Recorded;
use super::script::{Line, Script};
use crate::Result;
use crate::history::{Lifecycle, Lifecycles};
use crate::simulate::{QueueSummary, Runners, Simulator};

/// How a run departs from the log. The default does not.
#[derive(Default)]
pub(super) struct Variant {
    pub(super) dropped: BTreeSet<Seq>,
    pub(super) overrides: Vec<Item>,
    /// They hold from the fork on, whatever the log switches to.
    pub(super) rules: Option<u32>,
}

pub(super) struct Run {
    pub(super) lifecycles: Vec<Lifecycle>,
    pub(super) queues: Vec<QueueSummary>,
    pub(super) ended: Timestamp,
    pub(super) cycles: u64,
    pub(super) out_of_cycles: bool,
    /// Workloads that were left running for want of a runtime.
    pub(super) endless: Vec<Key>,
    pub(super) refused: Vec<(Seq, usher_engine::Refused)>,
    /// The records that an override masked.
    pub(super) masked: Vec<Seq>,
}

/// The unchanged run and the changed one, taken to the same time.
pub(super) fn both(fork: &State, script: &Script, changed: &Variant, cycles: u64) -> Result<[Run; 2]> {
    let unchanged = Variant::default();
    let runners = [&unchanged, changed].map(|variant| Recorded {
        timings: &script.timings,
        dropped: &variant.dropped,
        must_stop: script.waits_for_stop,
        fork,
    });
    let mut logs = [ForkLog::after(fork), ForkLog::after(fork)];
    let [first_log, second_log] = &mut logs;
    // The changed one starts first, so that a refused override costs no run.
    let mut second = ScriptRunner::start(fork, changed, second_log, &runners[1], cycles)?;
    let mut first = ScriptRunner::start(fork, &unchanged, first_log, &runners[0], cycles)?;
    let end = first.play(script)?.max(second.play(script)?);
    let mut runs = [first.close(end)?, second.close(end)?];
    for (run, log) in runs.iter_mut().zip(logs) {
        run.cycles = log.end().position.cycle - fork.position().cycle;
        run.lifecycles = log.lifecycles.all;
    }
    Ok(runs)
}

struct ScriptRunner<'a> {
    simulator: Simulator<'a>,
    runners: &'a dyn Runners,
    dropped: &'a BTreeSet<Seq>,
    overridden: BTreeSet<(Kind, Key)>,
    keeps_rules: bool,
    refused: Vec<(Seq, usher_engine::Refused)>,
    masked: Vec<Seq>,
}

impl<'a> ScriptRunner<'a> {
    fn start(
        fork: &State,
        variant: &'a Variant,
        log: &'a mut ForkLog,
        runners: &'a dyn Runners,
        cycles: u64,
    ) -> Result<ScriptRunner<'a>> {
        let mut simulator = Simulator::resume(fork.clone(), log, runners);
        simulator.limit_cycles(Some(cycles));
        simulator.request(vec![Change::Settings(Settings { observe: false, ..fork.settings() })])?;
        variant.rules.into_iter().for_each(|rules| simulator.switch_rules(rules));
        simulator.apply(variant.overrides.clone())?;
        let overridden = variant.overrides.iter().filter_map(|item| written(&item.change));
        let overridden = overridden.map(|(kind, key)| (kind, key.clone())).collect();
        Ok(ScriptRunner {
            simulator,
            runners,
            dropped: &variant.dropped,
            overridden,
            keeps_rules: variant.rules.is_some(),
            refused: Vec::new(),
            masked: Vec::new(),
        })
    }

    /// Returns the time at which nothing is left to happen.
    fn play(&mut self, script: &Script) -> Result<Timestamp> {
        for request in &script.requests {
            self.simulator.advance_to(request.time)?;
            if request.follows_cycle {
                self.simulator.run_out(Some(request.time))?;
            }
            if self.simulator.is_out_of_cycles() {
                break;
            }
            request
                .rules
                .filter(|_| !self.keeps_rules)
                .into_iter()
                .for_each(|rules| self.simulator.switch_rules(rules));
            let changes = request.lines.iter().filter_map(|line| Some((line.seq, self.change(line)?))).collect();
            self.submit(changes);
        }
        self.simulator.run_out(Some(script.end))?;
        self.simulator.run_out(None)?;
        Ok(self.simulator.now())
    }

    fn change(&mut self, line: &Line) -> Option<Change> {
        if self.dropped.contains(&line.seq) {
            return None;
        }
        let change = match &line.input {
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
        self.masked.extend(is_masked.then_some(line.seq));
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
        let out_of_cycles = self.simulator.is_out_of_cycles();
        let end = self.simulator.close()?;
        let running = end.state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
        let endless = running.filter(|live| self.runners.runtime(live.workload(), live.status()).is_none());
        Ok(Run {
            lifecycles: Vec::new(),
            queues: end.tally.summaries(),
            ended: end.time,
            cycles: 0,
            out_of_cycles,
            endless: endless.map(|live| live.workload().key.clone()).collect(),
            refused: self.refused,
            masked: self.masked,
        })
    }
}

fn is_finish(line: &Line) -> bool {
    matches!(line.input, Input::Signal { signal: Signal::Finish(_), .. })
}

/// A fork's log, which stores nothing but what became of each workload.
pub(super) struct ForkLog {
    chain: Chain,
    decoder: Decoder,
    pub(super) lifecycles: Lifecycles,
}

impl ForkLog {
    pub(super) fn after(fork: &State) -> ForkLog {
        let end = Point { position: fork.position(), hash: Digest::default() };
        ForkLog {
            chain: Chain::after(fork.log(), end),
            decoder: Decoder::default(),
            lifecycles: Lifecycles::new(fork.clone()),
        }
    }
}

impl Append for ForkLog {
    fn end(&self) -> Point {
        self.chain.end()
    }

    fn append(&mut self, record: &Record) -> usher_store::Result<Digest> {
        self.lifecycles.apply(record);
        self.chain.append(record)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> usher_store::Result<Digest> {
        let record = self.decoder.record(format, self.end().seq() + 1, record)?;
        self.append(&record)
    }

    fn commit(&mut self) -> usher_store::Result<()> {
        Ok(())
    }

    fn appended_bytes(&self) -> u64 {
        self.chain.appended_bytes()
    }
}
