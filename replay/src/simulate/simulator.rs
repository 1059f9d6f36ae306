//! A driver on a virtual clock, with runners that start, finish and stop its workloads.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{
    Amendment, Body, Change, Configuration, Effect, Finished, Input, Key, Kind, LogId, Name, Readiness, Record, Signal,
    Span, Spec, Status, Timestamp, Workload,
};
use usher_engine::{Applied, Archive, Driver, Journal, Phase, Refused, Request, State};
use usher_manifests::Item;
use usher_store::{Append, DataDir, Point, Reader, SaveSnapshot, StateAt, snapshot_due};

use super::tally::Tally;
use crate::history::gang_of;
use crate::lookup::subject;
use crate::{Rejection, Result, changes};
use usher_engine::rules::RULES;

/// How long workloads take to answer decisions. `None` is never.
pub(crate) trait Runners {
    /// From its latest admission to its finish.
    fn runtime(&self, workload: &Workload, status: &Status) -> Option<Span>;
    /// From its latest admission until its pods are ready.
    fn start_up(&self, workload: &Workload, status: &Status) -> Option<Span>;
    /// From an eviction or a shrink until it reports that the pods have stopped.
    fn wind_down(&self, workload: &Workload, status: &Status) -> Option<Span>;
    /// What its admission checks say, and how long after `now`, when they are asked.
    fn answers(&self, _: &Workload, _: &Status, _now: Timestamp) -> Vec<(Span, Signal)> {
        Vec::new()
    }
}

pub(crate) struct Simulator<'a> {
    driver: Driver,
    journal: LogJournal<'a>,
    runners: &'a dyn Runners,
    now: Timestamp,
    /// When a runner may have something to say, in order of submission. An entry is checked when it comes up.
    agenda: BinaryHeap<Reverse<(Timestamp, u64, Key)>>,
    /// What admission checks will say.
    answers: BTreeMap<Timestamp, Vec<Change>>,
    cycles_left: u64,
    tally: Tally,
    snapshots: Option<Snapshots>,
}

pub(crate) struct End {
    pub(crate) state: State,
    pub(crate) time: Timestamp,
    pub(crate) head: Point,
    pub(crate) finished: HashMap<Key, Arc<Finished>>,
    pub(crate) tally: Tally,
}

/// The simulator's journal.
struct LogJournal<'a> {
    log: &'a mut dyn Append,
    failure: Option<usher_store::Error>,
    finished: HashMap<Key, Arc<Finished>>,
    /// Workloads that may have been admitted, evicted, released or ended since they were last looked at.
    touched: Vec<Key>,
    /// Those of them whose admission checks have been asked.
    asked: Vec<Key>,
    queues_changed: bool,
}

struct Snapshots {
    dir: DataDir,
    /// The record, the log's bytes, and the size, of the last one.
    last: (u64, u64, u64),
}

impl<'a> Simulator<'a> {
    pub(crate) fn start(
        id: LogId,
        now: Timestamp,
        log: &'a mut dyn Append,
        runners: &'a dyn Runners,
        data: Option<DataDir>,
    ) -> Self {
        let mut journal = LogJournal::new(log);
        let driver = Driver::start(id, RULES, now, &mut journal);
        Simulator {
            snapshots: data.map(|dir| Snapshots { dir, last: (0, 0, 0) }),
            ..Simulator::over(driver, journal, runners)
        }
    }

    /// Goes on from a state. `log` must end where the state does.
    pub(crate) fn resume(state: State, log: &'a mut dyn Append, runners: &'a dyn Runners) -> Self {
        let mut journal = LogJournal::new(log);
        journal.touched = state.workloads(std::ops::Bound::Unbounded).map(|live| live.workload().key.clone()).collect();
        journal.asked = journal.touched.clone();
        journal.queues_changed = true;
        let mut simulator = Simulator::over(Driver::resume(state), journal, runners);
        simulator.tally.inherit(simulator.driver.state());
        simulator.look_at_touched();
        simulator
    }

    pub(crate) fn state(&self) -> &State {
        self.driver.state()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.now
    }

    pub(crate) fn limit_cycles(&mut self, cycles: Option<u64>) {
        self.cycles_left = cycles.unwrap_or(u64::MAX);
    }

    pub(crate) fn is_out_of_cycles(&self) -> bool {
        self.cycles_left == 0
    }

    /// Logs one request at the present time. Cycles run when the clock is next moved.
    pub(crate) fn request(&mut self, changes: Vec<Change>) -> Result<(), Box<Rejection>> {
        self.submit(Name::default(), changes).map(drop).map_err(|refused| Rejection::new(refused, &[]))
    }

    pub(crate) fn switch_rules(&mut self, rules: u32) {
        self.driver.switch_rules(rules, self.now, &mut self.journal);
        self.journal.queues_changed = true;
        self.look_at_touched();
    }

    pub(crate) fn apply(&mut self, sender: Name, items: Vec<Item>) -> Result<Vec<Applied>, Box<Rejection>> {
        let (changes, locations) = changes(items);
        self.submit(sender, changes).map_err(|refused| Rejection::new(refused, &locations))
    }

    /// Plays out all that happens before `time`, and what runners say at it.
    pub(crate) fn advance_to(&mut self, time: Timestamp) -> Result<()> {
        while self.now < time {
            self.run_cycles()?;
            if self.is_out_of_cycles() {
                break;
            }
            let next = [self.next_report(), self.state().next_deadline(), Some(time)].into_iter().flatten().min();
            self.now = next.unwrap_or(time).max(self.now + Span(1));
            self.report()?;
        }
        Ok(())
    }

    /// Goes on to `until`, or else while a runner has something left to say or a release is under way.
    pub(crate) fn run_out(&mut self, until: Option<Timestamp>) -> Result<()> {
        self.run_cycles()?;
        while let Some(next) =
            until.or_else(|| self.next_event()).filter(|&next| next > self.now && self.cycles_left > 0)
        {
            self.advance_to(next)?;
            self.run_cycles()?;
        }
        Ok(())
    }

    /// As [`Simulator::run_out`] with no end, but stops at the first instant that leaves a state that is `done`.
    pub(crate) fn run_until(&mut self, done: impl Fn(&State) -> bool) -> Result<()> {
        self.run_cycles()?;
        while !done(self.state())
            && let Some(next) = self.next_event().filter(|&next| next > self.now && self.cycles_left > 0)
        {
            self.advance_to(next)?;
            self.run_cycles()?;
        }
        Ok(())
    }

    pub(crate) fn close(mut self) -> Result<End> {
        self.commit()?;
        self.journal.log.sync()?;
        self.tally.close(self.now);
        let LogJournal { log, finished, .. } = self.journal;
        Ok(End { state: self.driver.into_state(), time: self.now, head: log.end(), finished, tally: self.tally })
    }

    fn over(driver: Driver, journal: LogJournal<'a>, runners: &'a dyn Runners) -> Self {
        let (now, agenda, tally) = (driver.state().position().time, BinaryHeap::new(), Tally::default());
        Simulator {
            driver,
            journal,
            runners,
            now,
            agenda,
            answers: BTreeMap::new(),
            cycles_left: u64::MAX,
            tally,
            snapshots: None,
        }
    }

    fn submit(&mut self, sender: Name, changes: Vec<Change>) -> Result<Vec<Applied>, Refused> {
        let receipt =
            self.driver.submit(Request { time: self.now, sender, changes, ..Request::default() }, &mut self.journal)?;
        self.look_at_touched();
        Ok(receipt.applied)
    }

    fn run_cycles(&mut self) -> Result<()> {
        self.driver.tick(self.now, &mut self.journal);
        // As with Kueue, the first cycle sees an eviction that was under way in the input still holding its quota.
        while self.cycles_left > 0 {
            usher_store::check_interest()?;
            let ran = self.driver.cycle(&mut self.journal);
            self.cycles_left -= u64::from(ran);
            self.look_at_touched();
            if self.cycles_left > 0 && !self.report()? && !ran {
                break;
            }
        }
        self.commit()
    }

    /// Logs what runners have to say by now. Returns whether there was anything.
    fn report(&mut self) -> Result<bool> {
        let mut reports = Vec::new();
        while self.agenda.peek().is_some_and(|Reverse((time, ..))| *time <= self.now) {
            let Some(Reverse((.., key))) = self.agenda.pop() else { break };
            let due = self.next_signal(&key).filter(|(time, _)| *time <= self.now);
            reports.extend(due.map(|(_, signal)| Change::signal(key, signal)));
        }
        reports.dedup();
        let mut any = !reports.is_empty();
        if any {
            self.request(reports)?;
        }
        while let Some(due) = self.answers.first_entry().filter(|due| *due.key() <= self.now) {
            // An answer comes too late if that reservation has ended.
            due.remove().into_iter().for_each(|answer| any |= self.submit(Name::default(), vec![answer]).is_ok());
        }
        Ok(any)
    }

    /// Drops the entries that no longer stand, so that they do not move the clock.
    fn next_report(&mut self) -> Option<Timestamp> {
        while let Some(Reverse((time, _, key))) = self.agenda.peek()
            && self.next_moment(key).is_none_or(|due| due > *time)
        {
            self.agenda.pop();
        }
        self.agenda.peek().map(|Reverse((time, ..))| *time).into_iter().chain(self.answers.keys().next().copied()).min()
    }

    /// A runner's next report, or else the end of a grace period or a back-off after which one may follow. Or, if
    /// it is sooner, when a waiting workload is tried again.
    fn next_event(&mut self) -> Option<Timestamp> {
        let report = self.next_report().or_else(|| {
            let state = self.state();
            let will_end = |live: usher_engine::Live| {
                live.workload().spec.terms.time_limit.or(self.runners.runtime(live.workload(), live.status())).is_some()
            };
            let all = || state.workloads(std::ops::Bound::Unbounded);
            let ends = all().filter_map(|live| {
                live.status()
                    .reservation
                    .as_ref()
                    .map_or(live.status().not_before, |held| held.eviction.as_ref().or(held.shrinking())?.deadline)
            });
            ends.min().filter(|_| all().any(will_end))
        });
        report.into_iter().chain(self.state().next_retry()).min()
    }

    /// When its runner next reports, or its time limit is up.
    fn next_moment(&self, key: &Key) -> Option<Timestamp> {
        let live = self.state().workload(key)?;
        let since =
            live.status().reservation.as_ref()?.admitted_at.filter(|_| live.status().phase() == Phase::Admitted);
        let limit = since.zip(live.workload().spec.terms.time_limit).map(|(since, limit)| since + limit);
        self.next_signal(key)
            .map(|(time, _)| time)
            .into_iter()
            .chain(limit.filter(|_| !self.state().settings().observe))
            .min()
    }

    fn next_signal(&self, key: &Key) -> Option<(Timestamp, Signal)> {
        let live = self.state().workload(key)?;
        let (workload, status) = (&**live.workload(), live.status());
        let held = status.reservation.as_ref()?;
        if let Some(eviction) = &held.eviction {
            return Some((eviction.at + self.runners.wind_down(workload, status)?, Signal::Stopped));
        }
        let since = held.admitted_at.filter(|_| status.phase() == Phase::Admitted)?;
        let finish =
            self.runners.runtime(workload, status).map(|runtime| (since + runtime, Signal::Finish(Default::default())));
        let start_up = (held.readiness == Readiness::Starting && (self.waits_for_pods() || status.lacks_a_runner()))
            .then(|| self.runners.start_up(workload, status));
        let ready = start_up.flatten().map(|start_up| (since + start_up, Signal::Ready(true)));
        let shrunk = held
            .shrinking()
            .and_then(|eviction| Some((eviction.at + self.runners.wind_down(workload, status)?, Signal::Shrunk(0))));
        ready.into_iter().chain(finish).chain(shrunk).min_by_key(|(time, _)| *time)
    }

    fn waits_for_pods(&self) -> bool {
        let configuration = self.state().object(Kind::Configuration, &Key::global(Configuration::NAME));
        self.state().settings().track_pods
            || configuration.is_some_and(
                |object| matches!(&object.spec, Spec::Configuration(stated) if stated.pods_ready.is_some()),
            )
    }

    fn look_at_touched(&mut self) {
        if std::mem::take(&mut self.journal.queues_changed) {
            self.tally.note_quotas(self.driver.state(), self.now);
        }
        let mut touched = std::mem::take(&mut self.journal.touched);
        for key in touched.drain(..) {
            let live = self.driver.state().workload(&key);
            self.tally.note(&key, live, self.now);
            let next = live
                .filter(|live| live.status().reservation.is_some())
                .and_then(|live| Some((self.next_moment(&key)?, live)));
            self.agenda.extend(next.map(|(time, live)| Reverse((time, live.status().submitted, key))));
        }
        self.journal.touched = touched;
        for workload in std::mem::take(&mut self.journal.asked) {
            let Some(live) = self.driver.state().workload(&workload).filter(|live| live.status().reservation.is_some())
            else {
                continue;
            };
            for (delay, signal) in self.runners.answers(live.workload(), live.status(), self.now) {
                let answer = Change::Signal {
                    workload: workload.clone(),
                    signal,
                    uid: None,
                    attempt: Some(live.status().attempt),
                    reporter: None,
                };
                self.answers.entry(self.now + delay).or_default().push(answer);
            }
        }
    }

    fn commit(&mut self) -> Result<()> {
        let log = &mut *self.journal.log;
        self.journal.failure.take().map_or_else(|| log.commit(), Err)?;
        let Some(Snapshots { dir, last }) = &mut self.snapshots else { return Ok(()) };
        let (end, bytes) = (log.end(), log.appended_bytes());
        if snapshot_due(end.seq() - last.0, bytes - last.1, last.2) {
            log.sync()?;
            let digest = self.driver.digest();
            *last = (
                end.seq(),
                bytes,
                Reader::open(dir)?.save_snapshot(StateAt::new(end, digest, self.driver.state().facts()))?,
            );
        }
        Ok(())
    }
}

pub(crate) fn asks_checks(effect: &Effect) -> bool {
    matches!(effect, Effect::Admit { checks, .. } if !checks.is_empty())
        || matches!(effect, Effect::Amend { why: Amendment::ScaledUpOnceChecked, .. })
}

impl<'a> LogJournal<'a> {
    fn new(log: &'a mut dyn Append) -> Self {
        LogJournal {
            log,
            failure: None,
            finished: HashMap::default(),
            touched: Vec::new(),
            asked: Vec::new(),
            queues_changed: false,
        }
    }
}

impl Archive for LogJournal<'_> {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>> {
        self.finished.get(key).cloned()
    }
}

impl Journal for LogJournal<'_> {
    fn append(&mut self, record: Record, finished: Vec<Finished>) {
        if self.failure.is_none() {
            self.failure = self.log.append(&record).err();
        }
        match &record.body {
            Body::Cycle(cycle) => {
                let moving =
                    cycle.effects.iter().filter(|effect| !matches!(effect, Effect::Wait { .. } | Effect::Scan { .. }));
                self.touched.extend(moving.filter_map(Effect::workload).cloned());
                self.asked.extend(
                    cycle.effects.iter().filter(|effect| asks_checks(effect)).filter_map(Effect::workload).cloned(),
                );
            }
            Body::Input { input, envelope } => match (input, subject(input)) {
                (Input::Submit(_), _) if envelope.creates => {}
                (Input::Delete { .. }, Some((Kind::Workload, key))) => {
                    self.finished.remove(key);
                    self.touched.push(key.clone());
                }
                (Input::Signal { signal: Signal::Finish(_), .. }, _) => {}
                (_, Some((Kind::Workload | Kind::PodGroup, key))) => self.touched.push(key.clone()),
                (_, Some((Kind::ClusterQueue | Kind::VolcanoQueue, _))) => self.queues_changed = true,
                (Input::Apply(object), _) if !envelope.creates => {
                    self.touched.extend(gang_of(object).filter(|gang| self.touched.last() != Some(gang)));
                }
                _ => {}
            },
            Body::Genesis { .. } => {}
        }
        for ended in finished {
            self.touched.push(ended.workload.key.clone());
            self.finished.insert(ended.workload.key.clone(), Arc::new(ended));
        }
    }
}
