//! What the handlers share, and where each kind of work runs.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{Semaphore, watch};
use usher_engine::State;
use usher_engine::model::{Seq, Timestamp};
use usher_replay::{At, Lookup, Past};
use usher_store::{History, Interest, Point};

use crate::access::{Access, Principal};
use crate::metrics::Metrics;
use crate::peers::Peers;
use crate::pool::Pool;
use crate::routes::{Follower, Underway};
use crate::writer::Handle;
use crate::{Limits, Problem, WallClock};

/// Reading manifests takes many times their size, so few are read at once.
const PARSERS: usize = 4;
/// How often a watcher looks at a log that another process writes.
const POLL: Duration = Duration::from_millis(100);

/// Answers cross threads boxed, so that tokio's tasks and channels are compiled once and not for every route.
type Erased = Box<dyn Any + Send>;
type Question = Box<dyn FnOnce(&State, &dyn Lookup) -> usher_replay::Result<Erased> + Send>;
type Replay = Box<dyn FnOnce(&Past) -> usher_replay::Result<Erased> + Send>;

pub(crate) struct App {
    source: Source,
    clock: WallClock,
    pub(crate) access: Access,
    pub(crate) limits: Limits,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) stopping: watch::Sender<bool>,
    pub(crate) bodies: Arc<Semaphore>,
    pub(crate) watchers: Pool,
    pub(crate) underway: Underway,
    pub(crate) follower: Follower,
    parsers: Pool,
    replays: Pool,
    /// Replays that run or wait.
    replay_slots: Pool,
    /// Reruns may take minutes, so they get only half of the replays.
    long_replays: Arc<Semaphore>,
}

pub(crate) enum Source {
    /// With the other servers, if its log is shared.
    Writer(Handle, Option<Box<Peers>>),
    ReadOnly(Arc<Past>),
}

impl Source {
    pub(crate) fn read_only(history: Arc<dyn History>) -> Source {
        Source::ReadOnly(Arc::new(Past::offline(history)))
    }
}

impl App {
    pub(crate) fn new(
        source: Source,
        access: Access,
        limits: Limits,
        metrics: Arc<Metrics>,
        clock: WallClock,
    ) -> Arc<App> {
        Arc::new(App {
            source,
            clock,
            access,
            limits,
            metrics,
            stopping: watch::Sender::new(false),
            bodies: Arc::new(Semaphore::new(limits.bytes_in_flight.min(Semaphore::MAX_PERMITS))),
            watchers: Pool::new(limits.watchers),
            underway: Underway::default(),
            follower: Follower::default(),
            parsers: Pool::new(PARSERS),
            replays: Pool::new(limits.replays),
            replay_slots: Pool::new(limits.replays.saturating_add(limits.waiting_replays)),
            long_replays: Arc::new(Semaphore::new(limits.replays.div_ceil(2).min(Semaphore::MAX_PERMITS))),
        })
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// The time that its log has reached, given that of the last record.
    pub(crate) fn present(&self, head: Timestamp) -> Timestamp {
        match &self.source {
            Source::Writer(..) => self.now().max(head),
            Source::ReadOnly(past) => past.present(head, self.now()),
        }
    }

    pub(crate) fn writer(&self) -> Result<&Handle, Problem> {
        match &self.source {
            Source::Writer(writer, _) => Ok(writer),
            Source::ReadOnly(_) => Err(Problem::forbidden("this log is open only for reading")
                .with_hint("send the change to a server that runs on a data directory")),
        }
    }

    /// The writer, if the present is to be asked of it and not of the log.
    pub(crate) fn live_writer(&self) -> Option<&Handle> {
        let Source::Writer(writer, _) = &self.source else { return None };
        Some(writer).filter(|writer| !writer.is_indexing())
    }

    /// `None` unless the writer holds a state.
    pub(crate) fn head(&self) -> Option<Point> {
        self.live_writer()?.head()
    }

    /// The other servers, if the log is shared and this one does not lead.
    pub(crate) fn peers_if_following(&self) -> Option<&Peers> {
        let Source::Writer(_, Some(peers)) = &self.source else { return None };
        (!peers.election.leads()).then_some(peers)
    }

    /// Fails while the writer is recovering.
    pub(crate) fn past(&self) -> Result<Arc<Past>, Problem> {
        match &self.source {
            Source::Writer(writer, _) => writer.past(),
            Source::ReadOnly(past) => Ok(past.clone()),
        }
    }

    /// Returns once the log may have grown past `seq`.
    pub(crate) async fn grows_past(&self, seq: Seq) {
        match self.live_writer() {
            Some(writer) => writer.passes(seq).await,
            None => tokio::time::sleep(POLL).await,
        }
    }

    /// Asks a bounded question of the state at a position, or of the present.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        caller: &Principal,
        at: Option<At>,
        ask: impl FnOnce(&State, &dyn Lookup) -> usher_replay::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.read_any(caller, at, Box::new(|state, lookup| ask(state, lookup).map(erase))).await.map(downcast)
    }

    /// Works on the log in the bounded pool, where admission does not feel it.
    pub(crate) async fn replay<T: Send + 'static>(
        &self,
        caller: &Principal,
        work: impl FnOnce(&Past) -> usher_replay::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.replay_any(caller, Box::new(|past| work(past).map(erase)), false).await.map(downcast)
    }

    pub(crate) async fn long_replay<T: Send + 'static>(
        &self,
        caller: &Principal,
        work: impl FnOnce(&Past) -> usher_replay::Result<T> + Send + 'static,
    ) -> Result<T, Problem> {
        self.replay_any(caller, Box::new(|past| work(past).map(erase)), true).await.map(downcast)
    }

    pub(crate) async fn parse<T: Send + 'static>(
        &self,
        caller: &Principal,
        work: impl FnOnce() -> Result<T, Problem> + Send + 'static,
    ) -> Result<T, Problem> {
        blocking(self.parsers.take(caller).await, work).await?
    }

    async fn read_any(&self, caller: &Principal, at: Option<At>, ask: Question) -> Result<Erased, Problem> {
        match (self.live_writer(), at) {
            (Some(writer), None) => Ok(writer.read(|core| ask(core.state(), &**core.catalogue())).await??),
            _ => {
                let now = self.now();
                let work = move |past: &Past| ask(&*past.state_at(past.resolve(at, now)?.seq())?, past.lookup());
                self.replay_any(caller, Box::new(work), false).await
            }
        }
    }

    async fn replay_any(&self, caller: &Principal, work: Replay, is_long: bool) -> Result<Erased, Problem> {
        let busy = || Problem::busy("replays", self.limits.replays, "reads of the past are running, and more wait");
        let slot = self.replay_slots.try_take(caller).ok_or_else(busy)?;
        let turn = if is_long { self.long_replays.clone().acquire_owned().await.ok() } else { None };
        let permit = self.replays.take(caller).await;
        let past = self.past()?;
        // A client that hangs up has this future dropped, and its interest with it.
        let interest = Interest::default();
        Ok(blocking((slot, turn, permit), interest.sustaining(move || work(&past))).await??)
    }
}

/// `held` lasts as long as the work does, even if the client goes away.
pub(crate) async fn blocking<T: Send + 'static>(
    held: impl Send + 'static,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Problem> {
    let done = tokio::task::spawn_blocking(move || (work(), held).0).await;
    done.map_err(|_| {
        Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "the request met a broken invariant")
            .with_hint("this is a bug in usher; please report it with the server's output")
    })
}

fn erase(answer: impl Any + Send) -> Erased {
    Box::new(answer)
}

fn downcast<T: Any>(answer: Erased) -> T {
    *answer.downcast().expect("an answer keeps its type")
}
