//! The state at any position of a log.

use std::any::Any;
use std::fmt::Debug;
use std::sync::{Arc, Mutex, PoisonError};

use usher_engine::State;
use usher_engine::model::{Seq, Span, Timestamp};
use usher_manifests::format_time;
use usher_store::{History, Point, Target};

use crate::lookup::LogScan;
use crate::restore::{fold, from_snapshot};
use crate::{At, Error, Lookup, Result};

/// People look at one moment many times, and then at the next.
const STATES_KEPT: usize = 2;
const ANSWERS_KEPT: usize = 16;
/// With no record for so long, a log is taken to be finished, and not that of a quiet cluster.
const QUIET_LIMIT: Span = Span::hours(24);

/// A log, and what is needed to answer questions about any moment of it.
pub struct Past {
    history: Arc<dyn History>,
    lookup: Arc<dyn Lookup>,
    /// States at the ends of requests, the latest used last.
    recent: Mutex<Vec<Arc<State>>>,
    /// By their questions, the latest last.
    answers: Mutex<Vec<(String, Arc<dyn Any + Send + Sync>)>>,
}

impl Past {
    pub fn new(history: Arc<dyn History>, lookup: Arc<dyn Lookup>) -> Past {
        Past { history, lookup, recent: Mutex::default(), answers: Mutex::default() }
    }

    /// With no index, for a directory beside a live server or a bundle.
    pub fn offline(history: Arc<dyn History>) -> Past {
        Past::new(history.clone(), Arc::new(LogScan::new(history)))
    }

    pub fn history(&self) -> &dyn History {
        &*self.history
    }

    pub fn lookup(&self) -> &dyn Lookup {
        &*self.lookup
    }

    /// The head if `at` is `None`. `now` is what `ago:` counts back from.
    pub fn locate(&self, at: Option<At>, now: Timestamp) -> Result<Point> {
        Ok(match at {
            Some(at) => self.history.locate(self.target(at, now)?)?,
            None => self.history.last()?,
        })
    }

    /// The time that a log which is only read has reached, given that of its last record.
    pub fn present(&self, head: Timestamp, now: Timestamp) -> Timestamp {
        self.history.window_end().unwrap_or(if now.since(head) < QUIET_LIMIT { now } else { head }).max(head)
    }

    /// `ago:` counts back from the head if the log's time is ahead of the clock.
    pub(crate) fn target(&self, at: At, now: Timestamp) -> Result<Target> {
        let target = at.target(if let At::Ago(_) = at { now.max(self.history.last()?.position.time) } else { now });
        match (target, self.history.window_end()) {
            (Target::Time(time), Some(end)) if time > end => {
                let problem =
                    format!("{} is after this bundle's window, which ends at {}", format_time(time), format_time(end));
                Err(Error::invalid("position", problem, "ask for an earlier position, or export a longer window"))
            }
            _ => Ok(target),
        }
    }

    /// The time that a position names, or else the time of its record.
    pub(crate) fn time_of(&self, at: At, now: Timestamp) -> Result<Timestamp> {
        match self.target(at, now)? {
            Target::Time(time) => Ok(time),
            target => Ok(self.history.locate(target)?.position.time),
        }
    }

    /// The state just after record `seq`.
    pub fn state_at(&self, seq: Seq) -> Result<Arc<State>> {
        let recent = || self.recent.lock().unwrap_or_else(PoisonError::into_inner);
        let nearest = recent()
            .iter()
            .filter(|state| state.position().seq <= seq)
            .max_by_key(|state| state.position().seq)
            .cloned();
        if let Some(state) = nearest.as_ref().filter(|state| state.position().seq == seq) {
            return Ok(state.clone());
        }
        let snapshot = self.history.snapshots()?.into_iter().rfind(|&at| at <= seq).unwrap_or(0);
        let mut state = match nearest.filter(|state| state.position().seq >= snapshot) {
            Some(state) => State::clone(&state),
            None => from_snapshot(&*self.history, seq)?,
        };
        let whole = fold(&mut state, &*self.history, seq)?;
        let state = Arc::new(state);
        if whole {
            let mut recent = recent();
            recent.push(state.clone());
            let surplus = recent.len().saturating_sub(STATES_KEPT);
            recent.drain(..surplus);
        }
        Ok(state)
    }

    /// For answers that read much of the log, and that every open console asks for. `question` must hold all that the
    /// answer depends on.
    pub(crate) fn remembered<T: Clone + Send + Sync + 'static>(
        &self,
        question: impl Debug,
        answer: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (question, answers) =
            (format!("{question:?}"), || self.answers.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(known) =
            answers().iter().filter(|(asked, _)| *asked == question).find_map(|(_, it)| it.downcast_ref::<T>())
        {
            return Ok(known.clone());
        }
        let (answer, mut answers) = (answer()?, answers());
        answers.push((question, Arc::new(answer.clone())));
        let surplus = answers.len().saturating_sub(ANSWERS_KEPT);
        answers.drain(..surplus);
        Ok(answer)
    }

    /// As [`Past::locate`], for a position to read at: a time before the first record is refused.
    pub fn resolve(&self, at: Option<At>, now: Timestamp) -> Result<Point> {
        let point = self.locate(at, now)?;
        let (Some(Target::Time(time)), 0) = (at.map(|at| self.target(at, now)).transpose()?, point.seq()) else {
            return Ok(point);
        };
        let (first, last) = (self.history().record(1)?.record.time, self.history().last()?.position.time);
        let [time, first, last] = [time, first, last].map(format_time);
        let problem = format!("{time} is before the log, which runs from {first} to {last}");
        Err(Error::invalid("position", problem, "ask for a later position"))
    }
}
