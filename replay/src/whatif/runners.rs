//! How long each workload really took to answer decisions, so that it can take as long after other ones.

use std::collections::BTreeSet;

use foldhash::HashMap;
use usher_engine::State;
use usher_engine::model::{CheckState, Key, Name, Seq, Signal, Span, Status, Timestamp, Workload};

use super::{Plan, Variant};
use crate::simulate::Runners;

/// A delay, and the record that showed it.
pub(super) type Delay = (Span, Seq);

#[derive(Default)]
pub(crate) struct RecordedTimings {
    /// For each workload that has borne the name.
    by_name: HashMap<Key, Vec<Timings>>,
    /// The median time from an eviction until the quota came back.
    pub(super) usual_wind_down: Option<Span>,
    /// For each admission check, the median time until it said Ready.
    pub(super) usual_checks: HashMap<Name, Span>,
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
    pub(super) answers: Vec<Answer>,
    /// The checks that had still not answered at the end.
    pub(super) unanswered: Vec<Name>,
}

/// What an admission check said, and how long after it was asked.
pub(super) struct Answer {
    pub(super) check: Name,
    pub(super) asked: Timestamp,
    pub(super) attempt: u32,
    pub(super) delay: Delay,
    pub(super) signal: Signal,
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
    timings: &'a RecordedTimings,
    dropped: &'a BTreeSet<Seq>,
    /// The engine takes no quota back by itself, so each runner must stop when its grace period ends.
    must_stop: bool,
    fork: &'a State,
}

impl<'a> Recorded<'a> {
    pub(super) fn of(Plan { script, fork, .. }: &'a Plan, variant: &'a Variant) -> Self {
        Recorded { timings: &script.timings, dropped: &variant.dropped, must_stop: script.waits_for_stop, fork }
    }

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
    /// Each check answers as on the same occasion, or else in the same attempt, or else as it last did. One that was
    /// never asked about this workload takes its usual time.
    fn answers(&self, workload: &Workload, status: &Status, now: Timestamp) -> Vec<(Span, Signal)> {
        let timings = self.timings(workload, status);
        let mut answers = Vec::new();
        for (check, state) in status.checks.iter() {
            let own = || timings.iter().flat_map(|timings| &timings.answers).filter(|answer| answer.check == *check);
            let same = own().find(|it| it.asked == now).or_else(|| own().find(|it| it.attempt == status.attempt));
            if same.is_none() && timings.is_some_and(|timings| timings.unanswered.contains(check)) {
                continue;
            }
            if let Some(like) = same.or_else(|| own().next_back()) {
                let said = own().filter(|it| (it.asked, it.attempt) == (like.asked, like.attempt));
                let said = said.filter(|it| !self.dropped.contains(&it.delay.1));
                answers.extend(said.map(|it| (it.delay.0, it.signal.clone())));
            } else if let Some(&usual) = self.timings.usual_checks.get(check).filter(|_| *state == CheckState::Pending)
            {
                answers
                    .push((usual, Signal::Check { check: check.clone(), state: CheckState::Ready, retry_after: None }));
            }
        }
        answers
    }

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
            .or_else(|| (self.must_stop || status.lease.is_some()).then(|| self.fork.grace_period(workload)))
    }
}
