//! How long each workload really took to answer decisions, so that it can take as long after other ones.

use std::collections::BTreeSet;

use foldhash::HashMap;
use usher_engine::State;
use usher_engine::model::{Key, Seq, Span, Status, Timestamp, Workload};

use crate::simulate::Runners;

/// A delay, and the record that showed it.
pub(super) type Delay = (Span, Seq);

#[derive(Default)]
pub(crate) struct RecordedTimings {
    /// For each workload that has borne the name.
    by_name: HashMap<Key, Vec<Timings>>,
    /// The median time from an eviction until the quota came back.
    pub(super) usual_wind_down: Option<Span>,
}

#[derive(Default)]
pub(super) struct Timings {
    created: Timestamp,
    pub(super) runtime: Option<Delay>,
    /// What its runtime must be at least, going by the runs that did not finish.
    pub(super) least_runtime: Span,
    /// By attempt. `None` if its pods were not ready in time.
    pub(super) start_ups: Vec<(u32, Option<Delay>)>,
    /// By attempt. `None` if it used up its grace period.
    pub(super) wind_downs: Vec<(u32, Option<Delay>)>,
    /// The same for its shrinks, by when it was told.
    pub(super) shrinks: Vec<(Timestamp, Option<Delay>)>,
}

impl RecordedTimings {
    /// The observed runtime, or else the stated one.
    pub(crate) fn runtime(&self, key: &Key, created: Timestamp, stated: Option<Span>) -> Option<Span> {
        let Some(timings) = self.of(key, created) else { return stated };
        timings.runtime.map(|(span, _)| span).or(stated.map(|stated| stated.max(timings.least_runtime)))
    }

    /// Its present run, if it has one, would not have finished before `time`.
    pub(super) fn note_unfinished(&mut self, key: &Key, status: &Status, time: Timestamp) {
        let since = status.reservation.as_ref().and_then(|held| held.admitted_at);
        let timings = self.entry(key, status);
        timings.least_runtime = timings.least_runtime.max(since.map_or(Span(0), |since| time.since(since)));
    }

    pub(super) fn entry(&mut self, key: &Key, status: &Status) -> &mut Timings {
        let all = self.by_name.entry(key.clone()).or_default();
        let at = all.iter().position(|timings| timings.created == status.created).unwrap_or_else(|| {
            all.push(Timings { created: status.created, ..Timings::default() });
            all.len() - 1
        });
        &mut all[at]
    }

    /// A workload that a fork submits at another time is taken for the next one of its name.
    fn of(&self, key: &Key, created: Timestamp) -> Option<&Timings> {
        let all = self.by_name.get(key)?;
        let same = all.iter().find(|timings| timings.created == created);
        same.or_else(|| all.iter().find(|timings| timings.created > created))
    }
}

/// Runners that do as the real ones did, but never say what a dropped record said.
pub(super) struct Recorded<'a> {
    pub(super) timings: &'a RecordedTimings,
    pub(super) dropped: &'a BTreeSet<Seq>,
    /// The engine takes no quota back by itself, so each runner must stop when its grace period ends.
    pub(super) must_stop: bool,
    pub(super) fork: &'a State,
}

impl Recorded<'_> {
    fn timings(&self, workload: &Workload, status: &Status) -> Option<&Timings> {
        self.timings.of(&workload.key, status.created)
    }

    /// As on the same occasion, or else as on the last. The outer `None` if it was never seen.
    fn recall<T: PartialEq>(&self, delays: &[(T, Option<Delay>)], occasion: T) -> Option<Option<Span>> {
        let (_, delay) = delays.iter().find(|(seen, _)| *seen == occasion).or(delays.last())?;
        Some(delay.filter(|(_, seq)| !self.dropped.contains(seq)).map(|(span, _)| span))
    }
}

impl Runners for Recorded<'_> {
    fn runtime(&self, workload: &Workload, status: &Status) -> Option<Span> {
        let finish = self.timings(workload, status).and_then(|timings| timings.runtime);
        let runtime = self.timings.runtime(&workload.key, status.created, workload.spec.terms.runtime);
        runtime.filter(|_| finish.is_none_or(|(_, seq)| !self.dropped.contains(&seq)))
    }

    fn start_up(&self, workload: &Workload, status: &Status) -> Option<Span> {
        let seen = self.timings(workload, status).and_then(|timings| self.recall(&timings.start_ups, status.attempt));
        seen.unwrap_or(Some(Span(0)))
    }

    fn wind_down(&self, workload: &Workload, status: &Status) -> Option<Span> {
        let shrink = status.reservation.as_ref().and_then(|held| held.shrinking());
        let seen = self.timings(workload, status).and_then(|timings| {
            let of_shrinks = shrink.and_then(|shrink| self.recall(&timings.shrinks, shrink.at));
            of_shrinks.or_else(|| self.recall(&timings.wind_downs, status.attempt))
        });
        seen.unwrap_or(self.timings.usual_wind_down)
            .or_else(|| self.must_stop.then(|| self.fork.grace_period(workload)))
    }
}
