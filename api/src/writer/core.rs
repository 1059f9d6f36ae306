//! Groups of writes in, durable outcomes out.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Instant;

use usher_engine::model::{Change, Digest, Fact, Idempotency, Name, Seq, Timestamp};
use usher_engine::{Driver, Receipt, Refused, Request, State};
use usher_store::{Batch, Point, Prefix, SaveSnapshot, StateAt, snapshot_due};

use super::Catalogue;
use super::journal::LogJournal;
use super::leases::Leases;
use crate::metrics::{CommitCounts, Event, Tracker};
use crate::{Error, Problem};

/// The cycles of one commit, beyond two for each of its writes. Any that remain run in the next.
const CYCLES: usize = 256;
/// A commit starts no further cycle once its searches have taken this many steps.
const STEPS: u64 = 20_000_000;

/// A log's writer and the state that the log folds into.
pub struct Core {
    pub(super) driver: Driver,
    pub(super) journal: LogJournal,
    pub(super) history: Arc<Prefix>,
    /// Otherwise it follows what another server writes.
    pub(super) is_leading: bool,
    pub(super) cycles_remain: bool,
    /// `None` until its first commit as the leader.
    pub(super) tracker: Option<Tracker>,
    pub(super) leases: RefCell<Leases>,
    /// The last snapshot's position, and how many bytes had been appended by then.
    pub(super) snapshot_mark: (Seq, u64),
}

/// Changes that are logged whole or not at all.
#[derive(Clone, Default)]
pub struct Write {
    pub sender: Name,
    /// As for a [`Request`].
    pub is_submitter: bool,
    pub idempotency: Option<Idempotency>,
    pub changes: Vec<Change>,
    pub precondition: Option<Precondition>,
}

/// Checks the changes against the state just as they would find it, and may add to them.
pub type Precondition = fn(&State, &mut Vec<Change>) -> Result<(), Problem>;

#[derive(Debug)]
pub enum Outcome {
    Done(Receipt),
    Refused(Refused),
    Unmet(Problem),
    /// The same write was logged before. Its changes come back unused.
    Retried {
        receipt: usher_store::Receipt,
        changes: Vec<Change>,
    },
    /// Its idempotency key belongs to another write.
    KeyReused,
}

/// What has become durable.
#[derive(Debug)]
pub struct Commit {
    /// One for each write, in order.
    pub outcomes: Vec<Outcome>,
    pub counts: CommitCounts,
    pub(crate) events: Vec<Event>,
}

/// A state that any thread may save.
pub struct Snapshot {
    history: Arc<dyn SaveSnapshot>,
    point: Point,
    digest: Digest,
    facts: Vec<Fact>,
}

impl Core {
    /// Applies the writes, runs cycles and makes it all durable. A failure takes the core with it, because its state
    /// is then ahead of the log. Whether the writes were logged is unknown until [`Core::open`] has run again.
    pub fn commit(mut self, now: Timestamp, writes: Vec<Write>) -> Result<(Core, Commit), Error> {
        assert!(self.is_leading, "a follower's journal stores nothing");
        let cycles = CYCLES + 2 * writes.len();
        let mut tracker = self.tracker.take().unwrap_or_else(|| Tracker::after(self.state()));
        let take = |write| {
            let outcome = self.take(now, write);
            self.track(&mut tracker);
            outcome
        };
        let mut outcomes: Vec<Outcome> = writes.into_iter().map(take).collect();
        self.driver.tick(now, &mut self.journal);
        let enough = self.driver.steps() + STEPS;
        self.cycles_remain = (0..cycles).all(|_| self.driver.steps() >= enough || self.cycle(&mut tracker));
        let counts = self.journal.commit()?;
        self.history.extend_to(self.journal.log.end());
        for outcome in &mut outcomes {
            if let Outcome::Retried { receipt, .. } = outcome {
                // The first try may be of this same commit, whose end was still open.
                receipt.last = receipt.last.min(self.head().seq());
            }
        }
        let events = std::mem::take(&mut self.tracker.insert(tracker).events);
        Ok((self, Commit { outcomes, counts, events }))
    }

    /// When [`Core::commit`] next has work though nobody writes. It may be long past.
    pub fn next_work(&self) -> Option<Timestamp> {
        let state = self.state();
        let deadline = state.next_deadline().filter(|&deadline| deadline > state.position().time);
        if self.cycles_remain { Some(Timestamp::MIN) } else { deadline }.filter(|_| self.is_leading)
    }

    /// Never ahead of what is durable.
    pub fn state(&self) -> &State {
        self.driver.state()
    }

    pub fn head(&self) -> Point {
        self.history.end()
    }

    /// As far as [`Core::head`].
    pub fn history(&self) -> &Arc<Prefix> {
        &self.history
    }

    pub fn catalogue(&self) -> &Arc<Catalogue> {
        &self.journal.catalogue
    }

    /// The records not yet handed out for [`Catalogue::index`], if there are at least `least` of them.
    pub fn take_batch(&mut self, least: u64) -> Option<Batch> {
        let batch = self.journal.batch.as_mut().filter(|batch| batch.records() >= least.max(1))?;
        Some(std::mem::replace(batch, Batch::after(batch.end())))
    }

    /// `last_size` is what [`Snapshot::save`] last returned, or 0.
    pub fn is_snapshot_due(&self, last_size: u64) -> bool {
        let (seq, bytes) = self.snapshot_mark;
        snapshot_due(self.head().seq() - seq, self.journal.log.appended_bytes() - bytes, last_size)
    }

    /// `None` if nothing was logged since the last one.
    pub fn snapshot(&mut self) -> Option<Snapshot> {
        let point = Some(self.head()).filter(|head| head.seq() > self.snapshot_mark.0)?;
        self.snapshot_mark = (point.seq(), self.journal.log.appended_bytes());
        let digest = self.driver.digest();
        Some(Snapshot { history: self.history.whole().clone(), point, digest, facts: self.state().facts().collect() })
    }

    /// Makes the index durable, unless a reader still holds the catalogue, and then gives up the log.
    pub fn close(self) -> usher_store::Result<()> {
        Arc::into_inner(self.journal.catalogue).map_or(Ok(()), Catalogue::close)
    }

    fn cycle(&mut self, tracker: &mut Tracker) -> bool {
        let (started, is_logged) = (Instant::now(), self.driver.cycle(&mut self.journal));
        tracker.events.extend(self.journal.attempt.take().map(|admits| Event::Attempt(admits, started.elapsed())));
        self.track(tracker);
        is_logged
    }

    fn track(&mut self, tracker: &mut Tracker) {
        tracker.look(self.driver.state(), self.journal.touched.drain(..), self.journal.finished.drain(..));
    }

    fn take(&mut self, now: Timestamp, write: Write) -> Outcome {
        let Write { sender, is_submitter, idempotency, mut changes, precondition } = write;
        let time = now.max(self.state().position().time);
        if let Some(used) = &idempotency
            && let Some(receipt) = self.journal.receipt(&used.key, time)
        {
            return if receipt.request == used.request {
                Outcome::Retried { receipt, changes }
            } else {
                Outcome::KeyReused
            };
        }
        if let Some(Err(problem)) = precondition.map(|holds| holds(self.state(), &mut changes)) {
            return Outcome::Unmet(problem);
        }
        let request = Request { time, sender, is_submitter, idempotency, changes };
        self.driver.submit(request, &mut self.journal).map_or_else(Outcome::Refused, Outcome::Done)
    }
}

impl Snapshot {
    /// Returns its size in bytes.
    pub fn save(self) -> usher_store::Result<u64> {
        self.history.save_snapshot(StateAt::new(self.point, self.digest, self.facts))
    }
}
