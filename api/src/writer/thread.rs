//! The thread around the core.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use tokio::sync::watch;
use usher_engine::model::Timestamp;
use usher_replay::Past;
use usher_store::Error::{Behind, Database};

use super::clock::Clock;
use super::election::POLL;
use super::handle::{Job, Reply, Status};
use super::setup::take_lead;
use super::workers::Workers;
use super::{Core, Election, Handle, Setup, Write, WriterThread, spawn};
use crate::metrics::Metrics;
use crate::{Error, Problem, WallClock};

/// The most jobs that are taken up at once.
const MAX_JOBS: usize = 1024;
/// An insert is what costs the index, and a large batch makes fewer of them.
const BATCH_RECORDS: u64 = 20_000;
/// A quiet spell this long sends the index what there is. It also bounds the delay after the clock jumps.
const IDLE: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(250);

/// Starts the writer's thread. Without a core, the thread opens one.
pub(crate) fn start(
    setup: Setup,
    core: Option<Core>,
    depth: usize,
    metrics: Arc<Metrics>,
    wall: WallClock,
) -> (Handle, WriterThread) {
    let (jobs, inbox) = mpsc::sync_channel(depth);
    let (publisher, status) = watch::channel(match (&core, &setup) {
        (Some(core), _) => ready(core),
        (None, Setup::Shared { history, .. }) => Status::Indexing(Arc::new(Past::offline(history.clone()))),
        (None, Setup::Own { .. }) => Status::Failed(Problem::unavailable("the server is starting")),
    });
    let election = setup.election();
    let (clock, is_told_to_stop) = (Clock::new(wall.now(), Instant::now()), Arc::<AtomicBool>::default());
    let writer = Writer {
        election: election.clone(),
        setup,
        metrics,
        wall,
        clock,
        inbox,
        status: publisher,
        is_told_to_stop: is_told_to_stop.clone(),
        stopping: false,
    };
    let (alive, life) = watch::channel(());
    let thread = Some(spawn("writer", move || {
        let _alive = alive;
        writer.run(core)
    }));
    (Handle { jobs: jobs.clone(), depth, status, life, election }, WriterThread { jobs, is_told_to_stop, thread })
}

struct Writer {
    setup: Setup,
    election: Option<Arc<Election>>,
    metrics: Arc<Metrics>,
    wall: WallClock,
    clock: Clock,
    inbox: Receiver<Job>,
    status: watch::Sender<Status>,
    /// For a recovery, which takes no jobs.
    is_told_to_stop: Arc<AtomicBool>,
    stopping: bool,
}

impl Writer {
    fn run(mut self, mut opened: Option<Core>) -> Result<(), Error> {
        loop {
            let mut workers = None;
            // A broken invariant leaves the state as little to be trusted as a failed commit does.
            let served = catch_unwind(AssertUnwindSafe(|| {
                let stops = || self.is_told_to_stop.load(Relaxed);
                let core = opened.take().map_or_else(|| self.setup.open(&stops), Ok)?;
                let workers = workers.insert(Workers::start(core.catalogue().clone()));
                self.serve(core, workers)
            }));
            self.metrics.writer_waits();
            let error = match (served.unwrap_or(Err(Error::Panicked)), workers.as_mut()) {
                (Ok(core), Some(workers)) => return self.close(core, workers),
                (Err(Error::Interrupted), _) => {
                    self.election.iter().for_each(|election| election.leave());
                    return Ok(());
                }
                (result, _) => result.err().unwrap_or(Error::Panicked),
            };
            self.fail(&error);
            self.election.iter().for_each(|election| election.give_up());
            drop(workers);
            self.stopping |= matches!(error.of_store(), Some(Behind { .. }));
            self.reject_jobs();
            if self.stopping {
                self.election.iter().for_each(|election| election.leave());
                return Err(error);
            }
        }
    }

    fn serve(&mut self, mut core: Core, workers: &mut Workers) -> Result<Core, Error> {
        self.publish_status(&core);
        let (mut grown, mut followed) = ((core.head(), Instant::now()), Instant::now());
        while !self.stopping {
            self.metrics.writer_waits();
            let mut jobs = self.next_jobs(&core);
            self.metrics.writer_works();
            core.catalogue().check_index()?;
            if let Some(election) = self.election.clone() {
                let is_asked = jobs.iter().any(|job| matches!(job, Job::CatchUp(_)));
                if is_asked || followed.elapsed() >= POLL || (core.is_leading() && !election.leads()) {
                    core = self.update_role(core, &election, is_asked)?;
                    followed = Instant::now();
                }
                if matches!(*self.status.borrow(), Status::Failed(_)) {
                    jobs.retain(|job| matches!(job, Job::Stop));
                }
            }
            core = self.work(core, jobs)?;
            if grown.0 != core.head() {
                grown = (core.head(), Instant::now());
            }
            workers.index(core.take_batch(if grown.1.elapsed() >= IDLE { 1 } else { BATCH_RECORDS }))?;
            workers.snapshot_if_due(&mut core);
        }
        Ok(core)
    }

    fn now(&mut self, core: &Core) -> Timestamp {
        let system = self.wall.now();
        let time = self.clock.read(system, Instant::now(), core.head().position.time);
        let offset = time.0.saturating_sub(system.0) / 1000;
        if self.metrics.clock_offset.set(offset) == 0 && offset.abs() > 1 {
            tracing::warn!(seconds = offset, "the log's time differs from the system clock; timers run on");
        }
        time
    }

    fn next_jobs(&mut self, core: &Core) -> Vec<Job> {
        let now = self.now(core);
        let longest = if self.election.is_some() { POLL } else { IDLE };
        let until_work = core.next_work().map(|time| Duration::from_millis(time.since(now).0));
        match self.inbox.recv_timeout(until_work.map_or(longest, |wait| wait.min(longest))) {
            Ok(first) => std::iter::once(first).chain(self.inbox.try_iter()).take(MAX_JOBS).collect(),
            Err(RecvTimeoutError::Timeout) => Vec::new(),
            Err(RecvTimeoutError::Disconnected) => vec![Job::Stop],
        }
    }

    fn work(&mut self, core: Core, jobs: Vec<Job>) -> Result<Core, Error> {
        let (mut writes, mut replies) = (Vec::new(), Vec::new());
        for job in jobs {
            match job {
                Job::Write(write, reply) if core.is_leading() => {
                    writes.push(write);
                    replies.push(reply);
                }
                // The lead was lost while it waited.
                Job::Write(..) => {}
                // A read changes nothing, so its failure is its own.
                Job::Read(read) => drop(catch_unwind(AssertUnwindSafe(|| read(&core)))),
                Job::CatchUp(reply) => _ = reply.send(()),
                Job::Stop => self.stopping = true,
            }
        }
        writes.extend(core.lapses(Instant::now()));
        let now = self.now(&core);
        let has_work = !writes.is_empty() || core.next_work().is_some_and(|time| time <= now);
        if has_work { self.commit(core, now, writes, replies) } else { Ok(core) }
    }

    fn commit(&self, core: Core, now: Timestamp, writes: Vec<Write>, replies: Vec<Reply>) -> Result<Core, Error> {
        let started = Instant::now();
        let (core, commit) = core.commit(now, writes)?;
        if commit.counts.records > 0 {
            self.metrics.committed(commit.counts, commit.events, started.elapsed());
            self.publish_status(&core);
        }
        replies.into_iter().zip(commit.outcomes).for_each(|(reply, outcome)| reply(outcome, &core));
        Ok(core)
    }

    /// Steps down, follows or takes the lead, as the lease has it. The core outlasts a database that does not answer.
    fn update_role(&mut self, mut core: Core, election: &Election, is_doubted: bool) -> Result<Core, Error> {
        if core.is_leading() {
            if (!is_doubted || election.renew().is_ok()) && election.leads() {
                return Ok(core);
            }
            tracing::info!(seq = core.head().seq(), "no longer leading");
            election.give_up();
            core.step_down();
        }
        match core.follow().and_then(|()| Ok(election.claim()?)) {
            Ok(Some(log)) => {
                let now = self.now(&core);
                core = take_lead(core, log, now)?;
            }
            Ok(None) => {}
            Err(error) if matches!(error.of_store(), Some(Database { .. })) => {
                self.fail(&error);
                return Ok(core);
            }
            Err(error) => return Err(error),
        }
        self.publish_status(&core);
        Ok(core)
    }

    fn publish_status(&self, core: &Core) {
        self.status.send_if_modified(|status| match status {
            Status::Ready { head, .. } => std::mem::replace(head, core.head()) != *head,
            _ => {
                let news = if matches!(status, Status::Failed(_)) { "the writer has recovered" } else { "following" };
                tracing::info!(seq = core.head().seq(), "{news}");
                *status = ready(core);
                true
            }
        });
    }

    fn fail(&self, error: &Error) {
        let problem = Problem::unavailable(format!("the writer is recovering: {error}")).with_hint(error.hint());
        if !matches!(self.status.send_replace(Status::Failed(problem.clone())), Status::Failed(old) if old == problem) {
            tracing::error!(%error, hint = error.hint(), "the writer failed");
        }
        self.metrics.failures.inc();
    }

    /// Drops the jobs that arrive for a while.
    fn reject_jobs(&mut self) {
        let until = Instant::now() + RETRY;
        while !self.stopping && Instant::now() < until {
            let job = self.inbox.recv_timeout(until.saturating_duration_since(Instant::now()));
            self.stopping = matches!(job, Ok(Job::Stop) | Err(RecvTimeoutError::Disconnected));
        }
    }

    fn close(&self, mut core: Core, workers: &mut Workers) -> Result<(), Error> {
        self.status.send_replace(Status::Failed(Problem::unavailable("the server is stopping")));
        self.election.iter().for_each(|election| election.leave());
        workers.index(core.take_batch(1))?;
        workers.await_snapshot();
        let led = self.election.as_ref().is_none_or(|election| election.retired_as_leader());
        let snapshot = if led { core.snapshot() } else { None };
        let saved = snapshot.map(super::Snapshot::save).transpose();
        workers.await_index()?;
        let deadline = Instant::now() + IDLE;
        while Arc::strong_count(core.catalogue()) > 1 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(5));
        }
        core.close()?;
        Ok(saved.map(drop)?)
    }
}

fn ready(core: &Core) -> Status {
    Status::Ready { past: Arc::new(Past::new(core.history().clone(), core.catalogue().clone())), head: core.head() }
}
