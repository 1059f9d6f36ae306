//! How other threads reach the writer, and what they know of it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{SyncSender, TrySendError};
use std::thread::JoinHandle;

use tokio::sync::{oneshot, watch};
use usher_engine::model::Seq;
use usher_replay::Past;
use usher_store::Point;

use super::{Core, Election, Outcome, Write};
use crate::{Error, Problem};

#[derive(Clone)]
pub(super) enum Status {
    /// A server that joins a shared log answers from its snapshots until it has an index of its own.
    Indexing(Arc<Past>),
    Ready {
        past: Arc<Past>,
        head: Point,
    },
    Failed(Problem),
}

pub(crate) struct Handle {
    pub(super) jobs: SyncSender<Job>,
    pub(super) depth: usize,
    pub(super) status: watch::Receiver<Status>,
    /// Closes with the writer. Waiting on `status` for that would wake a thread at every commit.
    pub(super) life: watch::Receiver<()>,
    /// `None` unless the log is shared.
    pub(crate) election: Option<Arc<Election>>,
}

/// Stops the writer cleanly when it is dropped.
pub(crate) struct WriterThread {
    pub(super) jobs: SyncSender<Job>,
    pub(super) is_told_to_stop: Arc<AtomicBool>,
    pub(super) thread: Option<JoinHandle<Result<(), Error>>>,
}

/// Dropping one answers it with 503.
pub(super) enum Job {
    Write(Write, Reply),
    Read(Box<dyn FnOnce(&Core) + Send>),
    CatchUp(oneshot::Sender<()>),
    Stop,
}

pub(super) type Reply = Box<dyn FnOnce(Outcome, &Core) + Send>;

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

    /// Returns once all that any server has committed is folded. `doubt` makes a leader check that it still is one.
    pub(crate) async fn catch_up(&self, doubt: bool) -> Result<(), Problem> {
        if self.head().is_none() || self.election.as_ref().is_none_or(|election| election.leads() && !doubt) {
            return Ok(());
        }
        let (reply, answer) = oneshot::channel();
        self.ask(Job::CatchUp(reply), answer).await
    }

    pub(crate) fn past(&self) -> Result<Arc<Past>, Problem> {
        self.election.as_deref().map_or(Ok(()), Election::check_contact)?;
        match &*self.status.borrow() {
            Status::Indexing(past) | Status::Ready { past, .. } => Ok(past.clone()),
            Status::Failed(problem) => Err(problem.clone()),
        }
    }

    /// `None` unless the writer holds a state.
    pub(crate) fn head(&self) -> Option<Point> {
        if let Status::Ready { head, .. } = &*self.status.borrow() { Some(*head) } else { None }
    }

    pub(crate) fn is_indexing(&self) -> bool {
        matches!(*self.status.borrow(), Status::Indexing(_))
    }

    /// Returns once the log may have grown past `seq`, or the writer has failed.
    pub(crate) async fn passes(&self, seq: Seq) {
        let mut status = self.status.clone();
        drop(status.wait_for(|status| !matches!(status, Status::Ready { head, .. } if head.seq() <= seq)).await);
    }

    /// Returns once the writer has stopped for good.
    pub(crate) async fn ends(&self) {
        drop(self.life.clone().changed().await);
    }

    async fn ask<T>(&self, job: Job, answer: oneshot::Receiver<T>) -> Result<T, Problem> {
        if let Status::Failed(problem) = &*self.status.borrow() {
            return Err(problem.clone());
        }
        if let Err(TrySendError::Full(_)) = self.jobs.try_send(job) {
            return Err(Problem::busy("queueDepth", self.depth, "requests are waiting for the writer"));
        }
        let answer =
            async { answer.await.map_err(|_| Problem::outcome_unknown("the writer failed, stopped or lost the lead")) };
        let Some(election) = &self.election else { return answer.await };
        tokio::select! {
            biased;
            answer = answer => answer,
            () = election.loses_contact() => Err(Problem::outcome_unknown("the database does not answer")),
        }
    }
}

impl WriterThread {
    pub(crate) fn stop(&mut self) -> Result<(), Error> {
        let Some(thread) = self.thread.take() else { return Ok(()) };
        self.is_told_to_stop.store(true, Relaxed);
        drop(self.jobs.send(Job::Stop));
        thread.join().unwrap_or(Err(Error::Panicked))
    }
}

impl Drop for WriterThread {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            tracing::warn!(%error, "the writer did not stop cleanly");
        }
    }
}
