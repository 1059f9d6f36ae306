//! The loop that both modes share: take in what has happened, and then take a step.

use std::time::{Duration, Instant};

use tokio::sync::mpsc::{Receiver, Sender, channel};
use usher_api::Client;
use usher_api::wire::Settings;
use usher_engine::model::{Key, Kind};
use usher_manifests::parse_key;
use usher_replay::query::WorkloadQuery;
use usher_replay::view::{RecordView, WorkloadView};

use crate::cluster::{Cluster, Kubernetes, Mode, News, Resource, Sources, Update};
use crate::mirror::Mirror;
use crate::usage::Usage;
use crate::{Error, Options, Result};

pub(crate) const UNFINISHED: &str = "Pending,QuotaReserved,Admitted,Evicting,Inactive";
/// Past this many events the watches wait, and one that falls too far behind lists again.
const BACKLOG: usize = 4096;
const SWEEP: Duration = Duration::from_secs(15);
const FULL_COMPARISON: Duration = Duration::from_secs(600);

pub(crate) enum Event {
    Cluster(News),
    /// A record of usher's concerns these workloads.
    Decided(Vec<Key>),
    /// The stream of usher's records has begun afresh, so some may have been missed.
    Reconnected,
    Failed(Error),
    Stop,
}

/// What one mode does with pods and workloads.
pub(crate) trait Follower {
    fn cluster_changed(&mut self, link: &mut Link, update: &Update);
    fn decided(&mut self, _link: &Link, _workloads: Vec<Key>) {}
    /// Whether a step must come first, so that this does not hide what came before.
    fn would_overwrite(&self, _news: &News) -> bool {
        false
    }
    /// Assumes nothing of what usher holds.
    fn compare_all(&mut self, link: &mut Link) -> Result;
    /// Looks for what no event announces.
    fn sweep(&mut self, link: &mut Link) -> Result;
    fn step(&mut self, link: &mut Link) -> Result;
    fn next_step(&self) -> Option<Instant>;
}

/// Both sides, as the bridge knows them.
pub(crate) struct Link {
    pub(crate) usher: Client,
    pub(crate) kubernetes: Kubernetes,
    pub(crate) cluster: Cluster,
    pub(crate) mirror: Mirror,
    pub(crate) usage: Usage,
    settings: Settings,
}

pub(crate) struct Session {
    link: Link,
    sources: Sources,
    events: (Sender<Event>, Receiver<Event>),
    /// Left over for after the next step.
    deferred: Option<Event>,
    /// Unless it is in step, the mirror cannot be trusted.
    is_in_step: bool,
    next_comparison: Instant,
    next_sweep: Instant,
}

/// Doubles from a tenth of a second to five seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff(u32);

impl Session {
    pub(crate) fn open(usher: Client, options: &Options, sources: Sources) -> Result<Session> {
        let (kubernetes, events, observe) =
            (Kubernetes::connect(options)?, channel(BACKLOG), sources.mode == Mode::Record);
        kubernetes.watch(&sources, &events.0);
        let (sender, signal) = (events.0.clone(), kubernetes.runtime.block_on(async { stop_signal() })?);
        kubernetes.runtime.spawn(async move {
            signal.await;
            drop(sender.send(Event::Stop).await);
        });
        let (mirror, settings) =
            (Mirror::new(usher.clone(), observe), Settings { observe, wait_for_stop: true, at: None });
        let link = Link { usher, kubernetes, cluster: Cluster::default(), mirror, usage: Usage::default(), settings };
        let now = Instant::now();
        Ok(Session { link, sources, events, deferred: None, is_in_step: false, next_comparison: now, next_sweep: now })
    }

    pub(crate) fn follow_decisions(&self) {
        let (usher, events) = (self.link.usher.clone(), self.events.0.clone());
        std::thread::spawn(move || {
            while !events.is_closed() {
                if let Ok(records) = usher.watch(None) {
                    let decided = records.map_while(Result::ok).map(workloads_in).filter(|keys| !keys.is_empty());
                    let mut all = std::iter::once(Event::Reconnected).chain(decided.map(Event::Decided));
                    drop(all.try_for_each(|event| events.blocking_send(event).map_err(drop)));
                }
                std::thread::sleep(Duration::from_secs(1));
            }
        });
    }

    pub(crate) fn run(mut self, mut follower: impl Follower) -> Result {
        let (mut backoff, mut has_started) = (Backoff::default(), false);
        while self.take_events(&mut follower)? {
            if !self.has_listed_all() || (!self.is_in_step && Instant::now() < self.next_comparison) {
                continue;
            }
            let was_in_step = self.is_in_step;
            match self.step(&mut follower) {
                Ok(()) if was_in_step => backoff = Backoff::default(),
                Ok(()) => {
                    has_started = true;
                    tracing::info!("in step with the cluster");
                }
                Err(Error::Usher(error)) if has_started || may_pass(&error) => {
                    tracing::warn!(cause = error.to_string(), "waiting for usher");
                    (self.is_in_step, self.next_comparison) = (false, Instant::now() + backoff.next());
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
    fn take_events(&mut self, follower: &mut impl Follower) -> Result<bool> {
        let until = match self.is_in_step {
            true => follower.next_step().map_or(self.next_sweep, |next| next.min(self.next_sweep)),
            false if self.has_listed_all() => self.next_comparison,
            false => Instant::now() + SWEEP,
        };
        let receive = async { tokio::time::timeout_at(until.into(), self.events.1.recv()).await.ok().flatten() };
        let mut first = self.deferred.take().or_else(|| self.link.kubernetes.runtime.block_on(receive));
        for _ in 0..BACKLOG {
            match first.take().or_else(|| self.events.1.try_recv().ok()) {
                None => break,
                Some(Event::Stop) => return Ok(false),
                Some(Event::Failed(error)) => return Err(error),
                Some(Event::Reconnected) => (self.is_in_step, self.next_comparison) = (false, Instant::now()),
                Some(Event::Decided(workloads)) => follower.decided(&self.link, workloads),
                Some(Event::Cluster(news)) if self.is_in_step && follower.would_overwrite(&news) => {
                    self.deferred = Some(Event::Cluster(news));
                    break;
                }
                Some(Event::Cluster(news)) => {
                    for update in self.link.cluster.take(news) {
                        self.link.copy(&update);
                        follower.cluster_changed(&mut self.link, &update);
                    }
                }
            }
        }
        Ok(true)
    }

    fn step(&mut self, follower: &mut impl Follower) -> Result {
        let (now, link) = (Instant::now(), &mut self.link);
        if self.is_in_step && now >= self.next_sweep {
            self.next_sweep = now + SWEEP;
            link.mirror.retry_refused();
            self.is_in_step = link.has_its_settings()?;
            follower.sweep(link)?;
        }
        if !self.is_in_step || now >= self.next_comparison {
            link.claim_server()?;
            link.copy_all(&self.sources)?;
            follower.compare_all(link)?;
            (self.is_in_step, self.next_comparison, self.next_sweep) = (true, now + FULL_COMPARISON, now + SWEEP);
        }
        follower.step(link)?;
        if link.mirror.has_unsent() {
            self.is_in_step = false;
            self.next_comparison = now;
        }
        Ok(())
    }
}

impl Link {
    /// Sends what has been staged, unless the server is no longer set as it was, as when its log was replaced.
    pub(crate) fn send(&mut self) -> Result {
        self.usage.stage(&mut self.mirror);
        if self.mirror.has_unsent() && self.has_its_settings()? { self.mirror.send() } else { Ok(()) }
    }

    pub(crate) fn each_workload(
        &mut self,
        states: Option<&str>,
        mut take: impl FnMut(&mut Link, Key, WorkloadView),
    ) -> Result {
        let mut query = WorkloadQuery { state: states.map(str::to_owned), ..WorkloadQuery::default() };
        loop {
            let page = self.usher.workloads(&query, None)?;
            page.items.into_iter().for_each(|view| take(self, Key::new(&view.namespace, &view.name), view));
            let Some(next) = page.next else { return Ok(()) };
            query.cursor = Some(next);
        }
    }

    fn has_its_settings(&self) -> Result<bool> {
        Ok(Settings { at: None, ..self.usher.settings(None)? } == self.settings)
    }

    /// Changing the mode under another's workloads would start or strand them.
    fn claim_server(&mut self) -> Result {
        if self.usher.settings(None)?.observe != self.settings.observe {
            let mut is_in_use = false;
            self.each_workload(Some(UNFINISHED), |_, _, _| is_in_use = true)?;
            if is_in_use {
                return Err(if self.settings.observe { Error::Scheduling } else { Error::Observing });
            }
        }
        Ok(self.usher.set_settings(&self.settings).map(drop)?)
    }

    /// An object that cannot be read stays in usher as it was.
    fn copy(&mut self, Update { resource, key, old, new }: &Update) {
        if let Some(new) = new.as_ref().filter(|_| *resource != Resource::Pod) {
            let said = |object: &crate::cluster::Object| (object.fault().map(str::to_owned), object.notices().to_vec());
            if old.as_deref().map(said) != Some(said(new)) {
                new.fault().inspect(|fault| tracing::warn!(object = %new, fault, "cannot be read"));
                new.notices().iter().for_each(|notice| tracing::warn!(object = %new, notice, "not honoured"));
            }
        }
        let Some(id) = resource.id_of(key) else { return };
        match new {
            Some(new) => drop(new.manifest().map(|manifest| self.mirror.put(manifest))),
            None => drop(self.mirror.remove(id)),
        }
    }

    fn copy_all(&mut self, sources: &Sources) -> Result {
        let copied = sources.resources().filter_map(Resource::stored_as);
        self.mirror.reload(copied.chain([Kind::NodeUsage, Kind::Pod, Kind::PodGroup]))?;
        self.usage.recheck(&self.mirror);
        for (resource, kind) in sources.resources().filter_map(|resource| Some((resource, resource.stored_as()?))) {
            let mut stale: std::collections::BTreeSet<_> =
                self.mirror.keys(kind).map(|key| (kind, key.clone())).collect();
            for object in self.cluster.all(resource) {
                resource.id_of(&object.key).map(|id| stale.remove(&id));
                object.manifest().map(|manifest| self.mirror.put(manifest));
            }
            stale.into_iter().for_each(|id| drop(self.mirror.remove(id)));
        }
        Ok(())
    }
}

impl Backoff {
    pub(crate) fn next(&mut self) -> Duration {
        self.0 = (self.0 + 1).min(7);
        Duration::from_millis(50 << self.0).min(Duration::from_secs(5))
    }
}

/// At the start, a wrong token or URL should stop the bridge, but a server that is not up yet should not.
fn may_pass(error: &usher_api::ClientError) -> bool {
    let is_busy = error.problem().is_some_and(|problem| problem.status == 429 || problem.status >= 500);
    is_busy || matches!(error, usher_api::ClientError::Unreachable { .. })
}

fn workloads_in(record: RecordView) -> Vec<Key> {
    let effects = record.cycle.into_iter().flat_map(|cycle| cycle.effects);
    let is_workload = matches!(record.kind.as_deref(), Some("Workload" | "PodGroup"));
    let subject =
        record.namespace.zip(record.name).filter(|_| is_workload).map(|(namespace, name)| Key::new(namespace, name));
    effects.filter_map(|effect| parse_key(&effect.workload?).ok()).chain(subject).collect()
}

/// The first process of a container ignores signals that it has no handler for.
#[cfg(unix)]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + use<>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub(crate) fn stop_signal() -> std::io::Result<impl Future<Output = ()> + use<>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
