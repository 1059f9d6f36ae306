//! The loop that both modes share: take in what has happened, and then take a step.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::sync::mpsc::{Receiver, Sender, channel};
use usher_api::Client;
use usher_engine::model::{Key, Kind};
use usher_manifests::parse_key;
use usher_replay::view::RecordView;

use crate::backoff::Backoff;
use crate::cluster::{Kubernetes, Sources, WatchEvent};
use crate::error::{Error, Result};
use crate::link::{Handler, Link};
use crate::options::Options;

/// Past this many events the watches wait, and one that falls too far behind lists again.
const BACKLOG: usize = 4096;
const SWEEP: Duration = Duration::from_secs(15);
const FULL_COMPARISON: Duration = Duration::from_secs(600);

enum Event {
    Cluster(WatchEvent),
    /// A record of usher's concerns these workloads.
    Decided(Vec<Key>),
    /// The stream of usher's records has begun afresh, so some may have been missed.
    Reconnected,
    Failed(Error),
    Stop,
}

impl From<Result<WatchEvent>> for Event {
    fn from(watched: Result<WatchEvent>) -> Event {
        watched.map_or_else(Event::Failed, Event::Cluster)
    }
}

pub(crate) struct Session {
    kubernetes: Rc<Kubernetes>,
    link: Link,
    sources: Sources,
    events: (Sender<Event>, Receiver<Event>),
    /// Left over for after the next step.
    deferred: Option<Event>,
    /// Unless it is in step, the mirror cannot be trusted.
    is_synced: bool,
    next_comparison: Instant,
    next_sweep: Instant,
}

impl Session {
    pub(crate) fn open(usher: Client, options: &Options, sources: Sources) -> Result<Session> {
        let (kubernetes, events) = (Rc::new(Kubernetes::connect(options)?), channel(BACKLOG));
        kubernetes.watch(&sources, &events.0);
        let (sender, signal) = (events.0.clone(), kubernetes.runtime.block_on(async { usher_api::stop_signal() })?);
        kubernetes.runtime.spawn(async move {
            signal.await;
            drop(sender.send(Event::Stop).await);
        });
        let link = Link::new(usher, kubernetes.clone(), sources.mode);
        let now = Instant::now();
        Ok(Session {
            kubernetes,
            link,
            sources,
            events,
            deferred: None,
            is_synced: false,
            next_comparison: now,
            next_sweep: now,
        })
    }

    pub(crate) fn kubernetes(&self) -> &Kubernetes {
        &self.kubernetes
    }

    pub(crate) fn follow_decisions(&self) {
        let (usher, events) = (self.link.usher.clone(), self.events.0.clone());
        std::thread::spawn(move || {
            while !events.is_closed() {
                if let Ok(records) = usher.watch(None) {
                    let decided = records.map_while(Result::ok).map(workloads_in).filter(|keys| !keys.is_empty());
                    let mut all = std::iter::once(Event::Reconnected).chain(decided.map(Event::Decided));
                    _ = all.try_for_each(|event| events.blocking_send(event).map_err(drop));
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        });
    }

    pub(crate) fn run(mut self, mut handler: impl Handler) -> Result {
        let (mut backoff, mut has_started) = (Backoff::default(), false);
        while self.take_events(&mut handler)? {
            if !self.has_listed_all() || (!self.is_synced && Instant::now() < self.next_comparison) {
                continue;
            }
            let was_synced = self.is_synced;
            match self.step(&mut handler) {
                Ok(()) if was_synced => backoff = Backoff::default(),
                Ok(()) => {
                    has_started = true;
                    tracing::info!("in step with the cluster");
                }
                Err(Error::Usher(error)) if has_started || may_pass(&error) => {
                    tracing::warn!(cause = error.to_string(), "waiting for usher");
                    (self.is_synced, self.next_comparison) = (false, Instant::now() + backoff.next());
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn has_listed_all(&self) -> bool {
        self.sources.resources().all(|resource| self.link.cluster.has_listed(resource))
    }

    /// Waits until there is something to do. Returns `false` to stop.
    fn take_events(&mut self, handler: &mut impl Handler) -> Result<bool> {
        let until = match self.is_synced {
            true => handler.next_step().map_or(self.next_sweep, |next| next.min(self.next_sweep)),
            false if self.has_listed_all() => self.next_comparison,
            false => Instant::now() + SWEEP,
        };
        let receive = async { tokio::time::timeout_at(until.into(), self.events.1.recv()).await.ok().flatten() };
        let mut first = self.deferred.take().or_else(|| self.kubernetes.runtime.block_on(receive));
        for _ in 0..BACKLOG {
            match first.take().or_else(|| self.events.1.try_recv().ok()) {
                None => break,
                Some(Event::Stop) => return Ok(false),
                Some(Event::Failed(error)) => return Err(error),
                Some(Event::Reconnected) => (self.is_synced, self.next_comparison) = (false, Instant::now()),
                Some(Event::Decided(workloads)) => handler.decided(&self.link, workloads),
                Some(Event::Cluster(watched)) if self.is_synced && handler.would_overwrite(&watched) => {
                    self.deferred = Some(Event::Cluster(watched));
                    break;
                }
                Some(Event::Cluster(watched)) => self.link.take(watched, handler),
            }
        }
        Ok(true)
    }

    fn step(&mut self, handler: &mut impl Handler) -> Result {
        let (now, link) = (Instant::now(), &mut self.link);
        if self.is_synced && now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            link.mirror.retry_refused();
            self.is_synced = link.has_its_settings()?;
            handler.sweep(link)?;
        }
        if !self.is_synced || now >= self.next_comparison {
            link.compare_all(&self.sources, handler)?;
            (self.is_synced, self.next_comparison, self.next_sweep) = (true, now + FULL_COMPARISON, now + SWEEP);
        }
        handler.step(link)?;
        if link.mirror.has_unsent() {
            self.is_synced = false;
            self.next_comparison = now;
        }
        Ok(())
    }
}

/// At the start, a wrong token or URL should stop the bridge, but a server that is not up yet should not.
fn may_pass(error: &usher_api::ClientError) -> bool {
    let is_busy = error.problem().is_some_and(|problem| problem.status == 429 || problem.status >= 500);
    is_busy || matches!(error, usher_api::ClientError::Unreachable { .. })
}

pub(crate) fn workloads_in(record: RecordView) -> Vec<Key> {
    let effects = record.cycle.into_iter().flat_map(|cycle| cycle.effects);
    let is_workload = matches!(record.kind, Some(Kind::Workload | Kind::PodGroup));
    let subject =
        record.namespace.zip(record.name).filter(|_| is_workload).map(|(namespace, name)| Key::new(namespace, name));
    effects.filter_map(|effect| parse_key(&effect.workload?).ok()).chain(subject).collect()
}
