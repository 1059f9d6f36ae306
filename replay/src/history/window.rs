//! A stretch of a log that splits no request.

use usher_engine::State;
use usher_engine::model::{Body, Position, Record, Seq, Timestamp};
use usher_manifests::format_time;
use usher_store::{History, Point, Target};

use crate::view::view;
use crate::{At, Error, Past, Result, check_rules};

/// The most records that one question folds.
pub const WINDOW_LIMIT: u64 = 2_000_000;

view! {
    /// A resolved position: just after record `seq`.
    pub struct Moment {
        pub seq: u64,
        /// The number of cycles so far.
        pub cycle: u64,
        /// Absent before the first record.
        #[omit]
        pub time: Option<String>,
    }
}

impl Moment {
    pub(crate) fn of(Position { seq, cycle, time }: Position) -> Moment {
        Moment { seq, cycle, time: (seq > 0).then(|| format_time(time)) }
    }
}

/// The records after `start`, up to and including `end`.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub(crate) start: Point,
    pub(crate) end: Point,
}

impl Window {
    /// Includes the records at `from` and at `to`, and the rest of their requests.
    pub(crate) fn of(past: &Past, from: Option<&str>, to: Option<&str>, now: Timestamp) -> Result<Window> {
        let (history, end) = (past.history(), past.resolve(position(to)?, now)?.seq());
        let first = history.first()?.seq();
        let from = position(from)?.map(|from| past.target(from, now)).transpose()?;
        let start = from.map_or(Ok(first), |from| before(history, from))?.max(first);
        // Two times may have no record between them, but a numbered record must itself be in the window.
        let is_numbered = matches!(from, Some(Target::Seq(_) | Target::Cycle(_))) && start > first;
        if start + u64::from(is_numbered) > end {
            let problem = format!("it is record {}, which comes after the end, record {end}", start + 1);
            return Err(Error::invalid("from", problem, "give the earlier position first"));
        }
        Window::between(history, start, end)
    }

    /// As [`Window::of`], within [`WINDOW_LIMIT`]. Without `from` it reaches back as far as that allows.
    pub(crate) fn bounded(past: &Past, from: Option<&str>, to: Option<&str>, now: Timestamp) -> Result<Window> {
        let window = Window::of(past, from, to, now)?;
        match window.len() {
            0..=WINDOW_LIMIT => Ok(window),
            _ if from.is_none() => Window::between(past.history(), window.end.seq() - WINDOW_LIMIT, window.end.seq()),
            length => {
                let problem = format!("the window has {length} records, and the limit is {WINDOW_LIMIT}");
                Err(Error::invalid("from", problem, "ask for a shorter stretch"))
            }
        }
    }

    pub(crate) fn between(history: &dyn History, start: Seq, end: Seq) -> Result<Window> {
        let (start, end) = (request_start(history, start)?, request_end(history, end)?);
        Ok(Window { start: history.locate(Target::Seq(start))?, end: history.locate(Target::Seq(end))? })
    }

    pub(crate) fn len(&self) -> u64 {
        self.end.seq() - self.start.seq()
    }

    /// The instants that `from` and `to` name, or else the times of its first and last records. It does not reach
    /// into the future.
    pub(crate) fn period(
        &self,
        past: &Past,
        from: Option<&str>,
        to: Option<&str>,
        now: Timestamp,
    ) -> Result<(Timestamp, Timestamp)> {
        let time = |text| position(text)?.map(|at| past.time_of(at, now)).transpose();
        let last = self.end.position.time;
        let first = self.records(past)?.next().transpose()?.map_or(last, |record| record.time);
        let until = time(to)?.map_or(last, |to| to.min(now).max(last));
        let begins = if self.start.seq() == 0 { first } else { self.start.position.time };
        Ok((time(from)?.map_or(first, |from| from.max(begins)).min(until), until))
    }

    /// A copy of the state at its start, to fold the records into.
    pub(crate) fn state(&self, past: &Past) -> Result<State> {
        Ok(State::clone(&*past.state_at(self.start.seq())?))
    }

    pub(crate) fn records(&self, past: &Past) -> Result<impl Iterator<Item = Result<Record>> + use<>> {
        let entries = (0..self.len()).zip(past.history().records_after(self.start.seq())?);
        Ok(entries.map(|(_, entry)| {
            let record = entry?.record;
            check_rules(&record).map(|()| record)
        }))
    }

    pub(crate) fn moments(&self) -> (Moment, Moment) {
        (Moment::of(self.start.position), Moment::of(self.end.position))
    }

    /// Which of `count` equal parts of the window's time holds `time`.
    pub(super) fn slicer(&self, past: &Past, count: usize) -> Result<impl Fn(Timestamp) -> u64 + use<>> {
        // The state at the start may be much older than the first record, and before the genesis it has no time.
        let first = self.records(past)?.next().transpose()?.map_or(self.end.position.time, |record| record.time);
        let width = self.end.position.time.since(first).0 / count.max(1) as u64 + 1;
        Ok(move |time: Timestamp| time.since(first).0 / width)
    }
}

pub(crate) fn position(text: Option<&str>) -> Result<Option<At>> {
    text.map(str::parse).transpose()
}

pub(crate) fn ends_request(record: &Record) -> bool {
    !matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0)
}

/// The latest position at or before `seq` that lies between requests.
pub(crate) fn request_start(history: &dyn History, seq: Seq) -> Result<Seq> {
    let (first, mut until, mut reach) = (history.first()?.seq(), seq, 1);
    while until > first {
        let (from, mut found) = (until.saturating_sub(reach).max(first), None);
        for (_, entry) in (from..until).zip(history.records_after(from)?) {
            let record = entry?.record;
            found = ends_request(&record).then_some(record.seq).or(found);
        }
        if let Some(found) = found {
            return Ok(found);
        }
        (until, reach) = (from, reach * 16);
    }
    Ok(until)
}

pub(super) fn request_end(history: &dyn History, seq: Seq) -> Result<Seq> {
    if seq <= history.first()?.seq() {
        return Ok(seq);
    }
    let Body::Input { envelope, .. } = history.record(seq)?.record.body else { return Ok(seq) };
    Ok((seq + u64::from(envelope.remaining)).min(history.last()?.seq()))
}

/// The position before the first record that `target` names.
fn before(history: &dyn History, target: Target) -> Result<Seq> {
    let point = history.locate(target)?;
    Ok(match target {
        Target::Time(time) if point.position.time < time => point.seq(),
        Target::Time(time) if time <= history.first()?.position.time => 0,
        Target::Time(time) => history.locate(Target::Time(Timestamp(time.0 - 1)))?.seq(),
        Target::Seq(_) | Target::Cycle(_) => point.seq().saturating_sub(1),
    })
}
