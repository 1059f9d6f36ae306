//! The thread around the core, and the two that index and save snapshots for it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio::sync::{oneshot, watch};
use usher_engine::model::Seq;
use usher_replay::Past;
use usher_store::{Batch, Point};

use super::{Catalogue, Core, Outcome, Storage, Write};
use crate::metrics::Metrics;
use crate::{Error, Problem, now, random};

/// The most jobs that are taken up at once.
const GROUP: usize = 1024;
/// An insert is what costs the index, and a large batch makes fewer of them.
const BATCH_RECORDS: u64 = 20_000;
/// A quiet spell this long sends the index what there is. It also bounds the delay after the clock jumps.
const QUIET: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);

/// What other threads know of the writer.
#[derive(Clone)]
pub(crate) enum Status {
    Ready { past: Arc<Past>, head: Point },
    Failed(Problem),
}

/// How other threads reach the writer.
pub(crate) struct Handle {
    jobs: SyncSender<Job>,
    depth: usize,
    pub(crate) status: watch::Receiver<Status>,
}

/// Stops the writer cleanly when it is dropped.
pub(crate) struct Running {
    jobs: SyncSender<Job>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

pub(crate) struct Setup {
    pub(crate) storage: Box<dyn Storage>,
    pub(crate) index: Option<PathBuf>,
    pub(crate) metrics: Arc<Metrics>,
}

impl Setup {
    pub(crate) fn open(&mut self) -> Result<Core, Error> {
        Core::open(&mut *self.storage, self.index.as_deref(), random(), now())
    }

    pub(crate) fn spawn(self, core: Core, depth: usize) -> (Handle, Running) {
        let (jobs, inbox) = mpsc::sync_channel(depth);
        let (publisher, status) = watch::channel(ready(&core));
        let writer = Writer { setup: self, inbox, status: publisher, stopping: false };
        let thread = Some(spawn("writer", move || writer.run(core)));
        (Handle { jobs: jobs.clone(), depth, status }, Running { jobs, thread })
    }
}

impl Handle {
    /// `then` runs on the writer once the commit is durable, and before any other.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        write: Write,
        then: impl FnOnce(Outcome, &Core) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        self.ask(Job::Write(write, Box::new(move |outcome, core| drop(reply.send(then(outcome, core))))), answer).await
    }

    /// `read` holds admission up, so it must be short.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Core) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let (reply, answer) = oneshot::channel();
        let job = move |core: &Core| {
            if !reply.is_closed() {
                drop(reply.send(read(core)));
            }
        };
        self.ask(Job::Read(Box::new(job)), answer).await
    }

    pub(crate) fn ready(&self) -> Result<(Arc<Past>, Point), Problem> {
        match &*self.status.borrow() {
            Status::Ready { past, head } => Ok((past.clone(), *head)),
            Status::Failed(problem) => Err(problem.clone()),
        }
    }

    /// Returns once the log may have grown past `seq`, or the writer has failed.
    pub(crate) async fn passes(&self, seq: Seq) {
        let mut status = self.status.clone();
        drop(status.wait_for(|status| !matches!(status, Status::Ready { head, .. } if head.seq() <= seq)).await);
    }

    async fn ask<T>(&self, job: Job, answer: oneshot::Receiver<T>) -> Result<T, Problem> {
        if let Status::Failed(problem) = &*self.status.borrow() {
            return Err(problem.clone());
        }
        if let Err(TrySendError::Full(_)) = self.jobs.try_send(job) {
            return Err(Problem::busy("queueDepth", self.depth, "requests are waiting for the writer"));
        }
        answer.await.map_err(|_| {
            Problem::unavailable("the writer failed or stopped, so a write may or may not have been logged")
                .with_hint("send the request again with the same Idempotency-Key; /readyz gives the cause")
        })
    }
}

impl Running {
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        drop(self.jobs.send(Job::Stop));
        thread.join().unwrap_or(Err(Error::Panicked))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!(%error, "the writer did not stop cleanly");
        }
    }
}

type Reply = Box<dyn FnOnce(Outcome, &Core) + Send>;

enum Job {
    Write(Write, Reply),
    Read(Box<dyn FnOnce(&Core) + Send>),
    Stop,
}

struct Writer {
    setup: Setup,
    inbox: Receiver<Job>,
    status: watch::Sender<Status>,
    stopping: bool,
}

impl Writer {
    fn run(mut self, core: Core) -> Result<(), Error> {
        let mut opened = Some(core);
        loop {
            let mut helpers = None;
            // A broken invariant leaves the state as little to be trusted as a failed commit does.
            let served = catch_unwind(AssertUnwindSafe(|| {
                let core = opened.take().map_or_else(|| self.setup.open(), Ok)?;
                let helpers = helpers.insert(Helpers::start(core.catalogue().clone()));
                self.serve(core, helpers)
            }));
            let error = match (served.unwrap_or(Err(Error::Panicked)), helpers.as_mut()) {
                (Ok(core), Some(helpers)) => return self.close(core, helpers),
                (result, _) => result.err().unwrap_or(Error::Panicked),
            };
            self.fail(&error);
            drop(helpers);
            self.turn_away();
            if self.stopping {
                return Err(error);
            }
        }
    }

    fn serve(&mut self, mut core: Core, helpers: &mut Helpers) -> Result<Core, Error> {
        if matches!(self.status.send_replace(ready(&core)), Status::Failed(_)) {
            tracing::info!(seq = core.head().seq(), "the writer has recovered");
        }
        while !self.stopping {
            let until_work = core.next_work().map(|time| Duration::from_millis(time.since(now()).0));
            let first = self.inbox.recv_timeout(until_work.map_or(QUIET, |wait| wait.min(QUIET)));
            self.stopping = matches!(first, Err(RecvTimeoutError::Disconnected));
            let is_quiet = first.is_err() && until_work.is_none_or(|wait| wait >= QUIET);
            let (mut writes, mut replies) = (Vec::new(), Vec::new());
            for job in first.into_iter().chain(self.inbox.try_iter()).take(GROUP) {
                match job {
                    Job::Write(write, reply) => {
                        writes.push(write);
                        replies.push(reply);
                    }
                    // A read changes nothing, so its failure is its own.
                    Job::Read(read) => drop(catch_unwind(AssertUnwindSafe(|| read(&core)))),
                    Job::Stop => self.stopping = true,
                }
            }
            if !writes.is_empty() || core.next_work().is_some_and(|time| time <= now()) {
                core = self.commit(core, writes, replies)?;
            }
            helpers.index(core.take_batch(if is_quiet { 1 } else { BATCH_RECORDS }))?;
            helpers.snapshot_if_due(&mut core);
        }
        Ok(core)
    }

    fn commit(&self, core: Core, writes: Vec<Write>, replies: Vec<Reply>) -> Result<Core, Error> {
        let started = Instant::now();
        let (core, commit) = core.commit(now(), writes)?;
        if commit.tally.records > 0 {
            self.setup.metrics.committed(commit.tally, started.elapsed());
            self.status.send_modify(|status| {
                if let Status::Ready { head, .. } = status {
                    *head = core.head();
                }
            });
        }
        replies.into_iter().zip(commit.outcomes).for_each(|(reply, outcome)| reply(outcome, &core));
        Ok(core)
    }

    fn fail(&self, error: &Error) {
        let problem = Problem::unavailable(format!("the writer is recovering: {error}")).with_hint(error.hint());
        if !matches!(self.status.send_replace(Status::Failed(problem.clone())), Status::Failed(old) if old == problem) {
            tracing::error!(%error, hint = error.hint(), "the writer failed, and will recover from the log");
        }
        self.setup.metrics.failures.inc();
    }

    /// Drops the jobs that arrive for a while, which answers them with 503.
    fn turn_away(&mut self) {
        let until = Instant::now() + RETRY;
        while !self.stopping && Instant::now() < until {
            let job = self.inbox.recv_timeout(until.saturating_duration_since(Instant::now()));
            self.stopping = matches!(job, Ok(Job::Stop) | Err(RecvTimeoutError::Disconnected));
        }
    }

    fn close(&self, mut core: Core, helpers: &mut Helpers) -> Result<(), Error> {
        self.status.send_replace(Status::Failed(Problem::unavailable("the server is stopping")));
        helpers.index(core.take_batch(1))?;
        helpers.await_snapshot();
        let saved = core.snapshot().map(super::Snapshot::save).transpose();
        helpers.await_index()?;
        let deadline = Instant::now() + QUIET;
        while Arc::strong_count(core.catalogue()) > 1 && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
        }
        core.close()?;
        Ok(saved.map(drop)?)
    }
}

/// Dropping them waits for the work in hand, so that none overlaps a recovery.
struct Helpers {
    indexer: Option<(SyncSender<Batch>, JoinHandle<usher_store::Result<()>>)>,
    saver: Option<JoinHandle<usher_store::Result<u64>>>,
    snapshot_size: u64,
}

impl Helpers {
    fn start(catalogue: Arc<Catalogue>) -> Helpers {
        let (batches, inbox) = mpsc::sync_channel(4);
        let indexer = spawn("indexer", move || inbox.iter().try_for_each(|batch| catalogue.index(batch)));
        Helpers { indexer: Some((batches, indexer)), saver: None, snapshot_size: 0 }
    }

    /// Waits if the index is far behind, which bounds the memory that unindexed records take.
    fn index(&mut self, batch: Option<Batch>) -> Result<(), Error> {
        let Some((batches, indexer)) = &self.indexer else { return Ok(()) };
        let has_failed = indexer.is_finished() || batch.is_some_and(|batch| batches.send(batch).is_err());
        if has_failed { self.await_index() } else { Ok(()) }
    }

    fn await_index(&mut self) -> Result<(), Error> {
        let Some((batches, indexer)) = self.indexer.take() else { return Ok(()) };
        drop(batches);
        Ok(indexer.join().map_err(|_| Error::Panicked)??)
    }

    fn snapshot_if_due(&mut self, core: &mut Core) {
        if self.saver.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_snapshot();
        }
        if self.saver.is_none() && core.is_snapshot_due(self.snapshot_size) {
            self.saver = core.snapshot().map(|snapshot| spawn("snapshot", move || snapshot.save()));
        }
    }

    fn await_snapshot(&mut self) {
        match self.saver.take().and_then(|saver| saver.join().ok()) {
            Some(Ok(size)) => self.snapshot_size = size,
            Some(Err(error)) => tracing::warn!(%error, "cannot save a snapshot; restarts will take longer"),
            None => {}
        }
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.await_snapshot();
        drop(self.await_index());
    }
}

fn ready(core: &Core) -> Status {
    Status::Ready { past: Arc::new(Past::new(core.history().clone(), core.catalogue().clone())), head: core.head() }
}

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    thread::Builder::new().name(format!("usher-{name}")).spawn(work).expect("the system has room for a thread")
}
