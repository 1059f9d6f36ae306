//! A window's inputs, parted into what the world did and how runners answered decisions.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use usher_engine::model::{
    Body, CheckState, Effect, EvictionReason, Finished, Input, Key, Kind, Name, PodPhase, Readiness, Record, Seq,
    Settings, Signal, Span, Spec, Timestamp,
};
use usher_engine::{Phase, State};

use super::Drops;
use super::runners::{Answer, RecordedTimings};
use crate::history::{Window, describe_input, ends_request, gang_of, median};
use crate::lookup::subject;
use crate::simulate::asks_checks;
use crate::{Error, Past, Result, Scope};

#[derive(Default)]
pub(crate) struct Script {
    /// The inputs that keep their time.
    pub(crate) requests: Vec<Request>,
    pub(crate) timings: RecordedTimings,
    pub(crate) adoptions: u64,
    /// The time of the window's last record.
    pub(super) end: Timestamp,
    /// Evictions lasted until they were reported over, at some time in the window.
    pub(super) waits_for_stop: bool,
    /// Another scheduler decided, at some time in the window.
    pub(super) observed: bool,
    /// The records to drop, and what each said.
    pub(super) dropped: BTreeMap<Seq, String>,
}

pub(crate) struct Request {
    pub(crate) time: Timestamp,
    /// A cycle ran at this same time, since the request before.
    pub(super) follows_cycle: bool,
    pub(crate) lines: Vec<Line>,
    /// The revision that the log switches to here.
    pub(super) rules: Option<u32>,
}

pub(crate) struct Line {
    pub(super) seq: Seq,
    pub(crate) input: Input,
    pub(super) creates: bool,
    /// When its workload or gang was created.
    pub(crate) created: Option<Timestamp>,
    /// It answers a decision, and its delay is among the habits.
    pub(crate) is_answer: bool,
}

impl Script {
    /// Fails if a record that `drops` names singly is not an input that the reader may see.
    pub(crate) fn read(past: &Past, window: Window, drops: &Drops, scope: &Scope) -> Result<Script> {
        let state = window.state(past)?;
        let script = Script { end: window.end.position.time, ..Script::default() };
        let mut reader =
            Reader { state, script, start: window.start.seq(), fork: window.start.position.time, ..Reader::default() };
        reader.note_settings(reader.state.settings());
        for record in window.records(past)? {
            let record = record?;
            let (seq, is_named) = (record.seq, drops.names(record.seq));
            let described =
                (is_named || drops.covers(&record, &reader.state)).then(|| tell_dropped(&record, &reader.state, scope));
            let is_answer = reader.take(record);
            match described {
                Some(described) if is_named => _ = reader.script.dropped.insert(seq, described?),
                Some(Ok(described)) if !is_answer => _ = reader.script.dropped.insert(seq, described),
                _ => {}
            }
        }
        Ok(reader.finish())
    }
}

#[derive(Default)]
struct Reader {
    state: State,
    script: Script,
    /// The end of the last request.
    start: Seq,
    /// Of the request under way.
    lines: Vec<Line>,
    last_cycle: Option<Timestamp>,
    /// Workloads that finished in the window. A fork knows nothing of those that finished before it.
    finished: BTreeSet<Key>,
    wind_downs: Vec<Span>,
    fork: Timestamp,
    /// When each workload's admission checks were last asked, if that was in the window.
    asked: BTreeMap<Key, Timestamp>,
    /// How long each check took to say Ready.
    checks: BTreeMap<Name, Vec<Span>>,
}

impl Reader {
    /// Returns whether it answers a decision.
    fn take(&mut self, record: Record) -> bool {
        match &record.body {
            Body::Cycle(cycle) => {
                self.last_cycle = Some(record.time);
                for effect in &cycle.effects {
                    self.effect(effect, record.time);
                }
            }
            Body::Input { input, .. } => self.input(input, &record),
            Body::Genesis { .. } => {}
        }
        let is_answer = self.lines.last().is_some_and(|line| line.seq == record.seq && line.is_answer);
        let ended = self.state.apply(&record);
        if ends_request(&record) {
            self.date_lines();
        }
        ended.iter().for_each(|ended| self.ended(ended));
        let rules = if let Body::Input { input: Input::Rules(rules), .. } = record.body { Some(rules) } else { None };
        if ends_request(&record) && (!self.lines.is_empty() || rules.is_some()) {
            let (follows_cycle, lines) = (self.last_cycle.take() == Some(record.time), std::mem::take(&mut self.lines));
            self.script.requests.push(Request { time: record.time, follows_cycle, lines, rules });
            self.start = record.seq;
        }
        is_answer
    }

    fn input(&mut self, input: &Input, record: &Record) {
        let is_answer = match input {
            Input::Tick | Input::Rules(_) | Input::StartupFiles(_) => return,
            Input::Signal { signal: Signal::Claim(_) | Signal::Exited(_), .. } => return,
            Input::Settings(settings) => return self.note_settings(*settings),
            Input::Delete { kind: Kind::Workload, key } if self.state.workload(key).is_none() => {
                if !self.finished.remove(key) {
                    return;
                }
                false
            }
            Input::Adopt { workload, observed } => {
                self.script.adoptions += u64::from(observed.admission.is_some() && observed.finished.is_none());
                if observed.admission.is_none() {
                    self.answer(workload, &Signal::Stopped, record);
                }
                let Some(outcome) = observed.finished else { return };
                return self
                    .input(&Input::Signal { workload: workload.clone(), signal: Signal::Finish(outcome) }, record);
            }
            Input::Signal { workload, signal } => self.answer(workload, signal, record).is_some(),
            Input::Apply(object) => {
                let succeeds = matches!(&object.spec, Spec::Pod(pod) if pod.phase == PodPhase::Succeeded);
                let gang = gang_of(object).filter(|_| succeeds).and_then(|gang| self.state.workload(&gang));
                gang.is_some_and(|gang| gang.status().phase() == Phase::Admitted)
            }
            Input::Submit(_) | Input::Delete { .. } => false,
        };
        let creates = matches!(&record.body, Body::Input { envelope, .. } if envelope.creates);
        self.lines.push(Line {
            seq: record.seq,
            creates,
            created: self.created(input),
            input: input.clone(),
            is_answer,
        });
    }

    /// Notes the delay of a signal that answers a decision. `None` if it answers none.
    fn answer(&mut self, key: &Key, signal: &Signal, record: &Record) -> Option<()> {
        let status = self.state.workload(key)?.status();
        let held = status.reservation.as_ref()?;
        match signal {
            Signal::Stopped => {
                let delay = record.time.since(held.eviction.as_ref()?.at);
                self.wind_downs.push(delay);
                self.script.timings.entry(key, status).wind_downs.push((status.attempt, Some((delay, record.seq))));
            }
            Signal::Shrunk(_) => {
                let told = held.shrinking()?.at;
                let delay = record.time.since(told);
                self.wind_downs.push(delay);
                self.script.timings.entry(key, status).shrinks.push((told, Some((delay, record.seq))));
            }
            Signal::Ready(true) if held.readiness == Readiness::Starting => {
                let delay = record.time.since(held.admitted_at?);
                self.script.timings.entry(key, status).start_ups.push((status.attempt, Some((delay, record.seq))));
            }
            Signal::Check { check, state, .. } => {
                let asked = self.asked.get(key).copied().unwrap_or(self.fork);
                let delay = record.time.since(asked);
                self.checks.entry(check.clone()).or_default().extend((*state == CheckState::Ready).then_some(delay));
                let answer = Answer {
                    check: check.clone(),
                    asked,
                    attempt: status.attempt,
                    delay: (delay, record.seq),
                    signal: signal.clone(),
                };
                self.script.timings.entry(key, status).answers.push(answer);
            }
            // The runtime is noted when the workload has ended, which is the same for a gang.
            Signal::Finish(_) => {
                let is_answer = held.admitted_at.is_some() && status.submitted <= self.start;
                // Past its time limit, its end is its stop.
                if status.is_failing() {
                    self.answer(key, &Signal::Stopped, record);
                }
                return is_answer.then_some(());
            }
            _ => return None,
        }
        Some(())
    }

    fn effect(&mut self, effect: &Effect, time: Timestamp) -> Option<()> {
        let key = effect.workload()?;
        if asks_checks(effect) {
            self.asked.insert(key.clone(), time);
        }
        let status = self.state.workload(key)?.status();
        let held = status.reservation.as_ref()?;
        match effect {
            Effect::Release { .. } => {
                let told = held.eviction.as_ref().or(held.shrinking())?.at;
                self.wind_downs.push(time.since(told));
                let timings = self.script.timings.entry(key, status);
                if held.eviction.is_some() {
                    timings.wind_downs.push((status.attempt, None))
                } else {
                    timings.shrinks.push((told, None))
                }
            }
            Effect::Evict { eviction, .. } => {
                if eviction.reason == EvictionReason::PodsReadyTimeout {
                    self.script.timings.entry(key, status).start_ups.push((status.attempt, None));
                }
                self.script.timings.note_unfinished(key, status, time + Span(1));
            }
            _ => {}
        }
        Some(())
    }

    fn ended(&mut self, Finished { workload, status, seq, time, .. }: &Finished) {
        self.finished.insert(workload.key.clone());
        // A run that its time limit cut short would have taken longer than it did, and that is all that is known.
        if status.is_failing() {
            return self.script.timings.note_unfinished(&workload.key, status, *time + Span(1));
        }
        let since = status.reservation.as_ref().and_then(|held| held.admitted_at);
        self.script.timings.entry(&workload.key, status).runtime = since.map(|since| (time.since(since), *seq));
    }

    fn created(&self, input: &Input) -> Option<Timestamp> {
        let key = match input {
            Input::Apply(object) => &gang_of(object)?,
            _ => subject(input).filter(|(kind, _)| *kind == Kind::Workload)?.1,
        };
        Some(self.state.workload(key)?.status().created)
    }

    /// A workload has its creation time only once its request has been applied.
    fn date_lines(&mut self) {
        let mut lines = std::mem::take(&mut self.lines);
        lines.iter_mut().for_each(|line| line.created = line.created.or_else(|| self.created(&line.input)));
        self.lines = lines;
    }

    fn note_settings(&mut self, settings: Settings) {
        self.script.waits_for_stop |= settings.wait_for_stop;
        self.script.observed |= settings.observe;
    }

    fn finish(mut self) -> Script {
        for live in self.state.workloads(Bound::Unbounded) {
            let end = self.script.end + Span(live.status().is_failing().into());
            self.script.timings.note_unfinished(&live.workload().key, live.status(), end);
            let open = live.status().checks.iter().filter(|(_, state)| **state == CheckState::Pending);
            let open = open.filter(|_| live.status().reservation.is_some()).map(|(check, _)| check.clone());
            self.script.timings.entry(&live.workload().key, live.status()).unanswered = open.collect();
        }
        let usual = self.checks.into_iter().filter_map(|(check, delays)| Some((check, median(delays)?)));
        self.script.timings.usual_checks = usual.collect();
        self.script.timings.usual_wind_down = median(self.wind_downs);
        self.script
    }
}

fn tell_dropped(record: &Record, before: &State, scope: &Scope) -> Result<String> {
    let what = match &record.body {
        Body::Cycle(cycle) => format!("is cycle {}, and a what-if decides every cycle afresh", cycle.number),
        Body::Input { input, .. } => match subject(input) {
            Some((kind, key)) if !scope.sees(kind, key) => "is of a namespace that you may not see".to_owned(),
            Some(_) if matches!(input, Input::Adopt { .. }) => {
                "is an adoption, and a what-if drops them all".to_owned()
            }
            Some(_) => {
                return Ok(describe_input(record, before).unwrap_or_default());
            }
            None => "changes no object or workload".to_owned(),
        },
        Body::Genesis { .. } => "begins the log".to_owned(),
    };
    Err(Error::invalid("drop", format!("record {} {what}", record.seq), "drop an input; `usher log` lists them"))
}
