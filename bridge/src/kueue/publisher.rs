//! The thread that writes Kueue's objects: what is due, in which order, and how fast.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use serde_json::json;
use usher_api::Client;
use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name, Seq, Spec};

use super::agenda::{Agenda, Task, Urgency};
use super::job::{owner_uids, workload_key};
use super::queues::Queues;
use super::workloads::{Sync, Workloads};
use super::writer::{Setback, Writer, is_merged};
use super::{Job, leftovers};
use crate::cluster::{Edit, Failure, Kubernetes, Object, Resource, Served};

/// One request at a time, and at most 50 a second.
const PACE: Duration = Duration::from_millis(20);
/// While pods are being started or stopped, what only informs people gets five a second.
const BUSY_PACE: Duration = Duration::from_millis(200);
const BUSY_FOR: Duration = Duration::from_millis(250);
const COUNT_EVERY: Duration = Duration::from_secs(1);
/// Counting a long backlog takes at most this part of usher's time.
const COUNT_SHARE: u32 = 20;
const LOOK_AGAIN: Duration = Duration::from_secs(10);

pub(super) enum Message {
    /// With a fingerprint of what it should show.
    Job(Key, Option<(Job, u64)>, Urgency),
    Cluster(Resource, Key, Option<Arc<Object>>),
    Scope {
        namespaces: BTreeSet<Name>,
        is_kueue_installed: bool,
    },
    LeftoverEnded(Key, Outcome),
    Busy,
}

pub(super) struct Publisher {
    usher: Client,
    writer: Writer,
    agenda: Agenda,
    /// Empty while Kueue is installed.
    namespaces: BTreeSet<Name>,
    is_kueue_gone: bool,
    jobs: BTreeMap<Key, (Job, u64)>,
    /// The names of usher's workloads, by the UID of an owner.
    owned: BTreeSet<(Name, Key)>,
    workloads: Workloads,
    /// Where the cluster serves Workloads, or else when to look again.
    served: Result<Arc<Served>, Instant>,
    /// Kueue's objects but for Workloads, and whatever waits for its finalizers.
    objects: BTreeMap<(Resource, Key), Arc<Object>>,
    /// With usher's last record at the time.
    queues: Option<(Seq, Queues)>,
    /// The last write of a queue's status and the version that it met, if it changed nothing.
    fruitless: BTreeMap<Task, (Name, Edit)>,
    next_count: Instant,
    busy_until: Instant,
}

impl Publisher {
    pub(super) fn new(usher: Client, kubernetes: Kubernetes) -> Publisher {
        let now = Instant::now();
        Publisher {
            usher,
            writer: Writer { kubernetes, requests: 0 },
            agenda: Agenda::default(),
            namespaces: BTreeSet::new(),
            is_kueue_gone: false,
            jobs: BTreeMap::new(),
            owned: BTreeSet::new(),
            workloads: Workloads::default(),
            served: Err(now),
            objects: BTreeMap::new(),
            queues: None,
            fruitless: BTreeMap::new(),
            next_count: now,
            busy_until: now,
        }
    }

    /// Until the controller has gone.
    pub(super) fn run(mut self, messages: &Receiver<Message>) {
        let (mut last_began, mut last_cost) = (Instant::now(), 0);
        loop {
            let now = Instant::now();
            let start = self.agenda.first(now).map(|urgency| {
                let makes_way = urgency == Urgency::Informs && now < self.busy_until;
                let start = last_began + if makes_way { BUSY_PACE } else { PACE } * last_cost;
                (start, if makes_way { start.min(self.busy_until) } else { start })
            });
            let wakes = [start.map(|(_, wake)| wake), self.agenda.next_retry(), self.served.as_ref().err().copied()];
            let wake = wakes.into_iter().flatten().fold(self.next_count, Instant::min);
            match messages.recv_timeout(wake.saturating_duration_since(now)) {
                Ok(message) => std::iter::once(message).chain(messages.try_iter()).for_each(|it| self.take(it)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            self.discover();
            self.count();
            if start.is_some_and(|(start, _)| start <= Instant::now())
                && let Some(task) = self.agenda.pop()
            {
                last_began = Instant::now();
                let result = self.carry_out(&task);
                self.conclude(task, result);
                last_cost = std::mem::take(&mut self.writer.requests);
            }
        }
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Job(key, job, urgency) => self.job_changed(key, job, urgency),
            Message::Cluster(Resource::Workload, key, new) => self.workload_changed(&key, new),
            Message::Cluster(resource, key, new) => {
                match new.filter(|new| resource.is_kueues() || leftovers::is_stuck(new)) {
                    Some(new) => drop(self.objects.insert((resource, key.clone()), new)),
                    None => return drop(self.objects.remove(&(resource, key))),
                }
                self.agenda.add(Task::Unblock(resource, key), Urgency::Informs);
            }
            Message::Scope { namespaces, is_kueue_installed } => self.set_scope(namespaces, is_kueue_installed),
            Message::LeftoverEnded(key, outcome) => {
                self.agenda.add(Task::Finish(key, outcome == Outcome::Succeeded), Urgency::Informs);
            }
            Message::Busy => self.busy_until = Instant::now() + BUSY_FOR,
        }
    }

    fn job_changed(&mut self, key: Key, job: Option<(Job, u64)>, urgency: Urgency) {
        if job.is_some() && self.jobs.get(&key) == job.as_ref() {
            return;
        }
        for uid in self.jobs.remove(&key).iter().flat_map(|(old, _)| old.owner_uids()) {
            self.owned.remove(&(uid.into(), key.clone()));
        }
        self.owned.extend(job.iter().flat_map(|(job, _)| job.owner_uids()).map(|uid| (uid.into(), key.clone())));
        self.jobs.extend(job.map(|job| (key.clone(), job)));
        self.agenda.add(Task::Workload(key), urgency);
    }

    fn workload_changed(&mut self, key: &Key, new: Option<Arc<Object>>) {
        let old = self.workloads.get(key).cloned();
        if !self.workloads.take(key, new.clone()) {
            return;
        }
        // Another writer's change may be an answer that pods wait for.
        let urgency = if old.is_some() && new.is_some() { Urgency::Awaited } else { Urgency::Informs };
        for version in old.iter().chain(&new) {
            let of_owner = owner_uids(&version.json["metadata"]).flat_map(|uid| {
                self.owned.range((uid.into(), Key::default())..).take_while(move |(owner, _)| owner == uid)
            });
            let names = match workload_key(version) {
                Some(name) => Vec::from_iter(self.jobs.contains_key(&name).then_some(name)),
                None => of_owner.map(|(_, name)| name.clone()).collect(),
            };
            names.into_iter().for_each(|name| self.agenda.add(Task::Workload(name), urgency));
        }
        self.agenda.add(Task::Unblock(Resource::Workload, key.clone()), Urgency::Informs);
    }

    fn set_scope(&mut self, mut namespaces: BTreeSet<Name>, is_kueue_installed: bool) {
        if is_kueue_installed {
            namespaces.clear();
        }
        if (&self.namespaces, self.is_kueue_gone) != (&namespaces, !is_kueue_installed) {
            (self.namespaces, self.is_kueue_gone) = (namespaces, !is_kueue_installed);
            self.review_all();
        }
    }

    fn review_all(&mut self) {
        let workloads = self.workloads.all().map(|workload| (Resource::Workload, workload.key.clone()));
        let objects = self.objects.keys().cloned().chain(workloads).map(|(resource, key)| Task::Unblock(resource, key));
        let tasks = self.jobs.keys().cloned().map(Task::Workload).chain(objects);
        tasks.for_each(|task| self.agenda.add(task, Urgency::Informs));
    }

    fn discover(&mut self) {
        if self.served.as_ref().is_err_and(|&next| next <= Instant::now()) {
            let served = self.writer.kubernetes.discover(Resource::Workload);
            self.served = served.map(Arc::new).ok_or_else(|| Instant::now() + LOOK_AGAIN);
            if self.served.is_ok() {
                self.review_all();
            }
        }
    }

    /// Reads the queues again if usher has moved on, and notes those whose statuses differ.
    fn count(&mut self) {
        let began = Instant::now();
        if began < self.next_count {
            return;
        }
        let shown = self.shown_queues();
        if !shown.is_empty() {
            let read = self.usher.head(None).and_then(|head| match self.queues.take() {
                Some(queues) if queues.0 == head.seq => Ok(queues),
                _ => Ok((head.seq, Queues::read(&self.usher)?)),
            });
            // The controller tells of a server that is away.
            self.queues = read.ok();
        }
        for (resource, key) in shown {
            if self.status_patch(resource, &key).is_some() {
                self.agenda.add_unless_waiting(Task::Queue(resource, key), Urgency::Summarises);
            }
        }
        self.next_count = Instant::now() + COUNT_EVERY.max(began.elapsed() * COUNT_SHARE);
    }

    /// A ClusterQueue that only other namespaces use may be another bridge's.
    fn shown_queues(&self) -> Vec<(Resource, Key)> {
        let mut is_used_here = BTreeMap::new();
        for queue in self.objects.values() {
            if let Some(Spec::LocalQueue(local)) = queue.manifest().and_then(|manifest| manifest.spec()) {
                *is_used_here.entry(&local.cluster_queue).or_default() |=
                    self.namespaces.contains(&queue.key.namespace);
            }
        }
        let is_shown = |(resource, key): &&(Resource, Key)| match resource {
            Resource::LocalQueue => self.namespaces.contains(&key.namespace),
            Resource::ClusterQueue => is_used_here.get(&key.name) != Some(&false),
            _ => *resource == Resource::Cohort,
        };
        self.objects.keys().filter(|_| !self.namespaces.is_empty()).filter(is_shown).cloned().collect()
    }

    fn status_patch(&self, resource: Resource, key: &Key) -> Option<(Arc<Object>, Edit)> {
        let queue = self.objects.get(&(resource, key.clone())).filter(|_| self.is_kueue_gone)?;
        let patch = json!({"status": self.queues.as_ref()?.1.status(queue, usher_api::now())?});
        (!is_merged(&patch, &queue.json)).then(|| (queue.clone(), Edit::MergeStatus(patch)))
    }

    fn carry_out(&mut self, task: &Task) -> Result<(), Setback> {
        let is_ours = |key: &Key| self.namespaces.contains(&key.namespace);
        let sync =
            |usher, writer, workloads| Some(Sync { usher, writer, workloads, served: self.served.as_ref().ok()? });
        match task {
            Task::Workload(key) => {
                let Some(mut sync) = sync(&self.usher, &mut self.writer, &mut self.workloads) else { return Ok(()) };
                match self.jobs.get(key).filter(|_| is_ours(key)) {
                    Some((job, _)) => sync.show(job),
                    None => sync.withdraw(key),
                }
            }
            Task::Finish(key, has_succeeded) => {
                let leftover =
                    self.workloads.get(key).filter(|it| is_ours(key) && leftovers::is_unfinished(it)).cloned();
                let outcome = if *has_succeeded { Outcome::Succeeded } else { Outcome::Failed };
                let both = leftover.zip(sync(&self.usher, &mut self.writer, &mut self.workloads));
                both.map_or(Ok(()), |(leftover, mut sync)| sync.finish(&leftover, outcome))
            }
            Task::Queue(resource, key) => {
                let Some((queue, edit)) = self.status_patch(*resource, key) else { return Ok(()) };
                // An older schema drops the fields that it lacks, and the same write would then be made for ever.
                let written = (queue.version.clone(), edit.clone());
                if self.fruitless.get(task) != Some(&written) {
                    self.fruitless.remove(task);
                    if self.writer.edit(&queue, edit)?.version == queue.version {
                        self.fruitless.insert(task.clone(), written);
                    }
                }
                Ok(())
            }
            Task::Unblock(resource, key) => {
                let object = match resource {
                    Resource::Workload => self.workloads.get(key),
                    _ => self.objects.get(&(*resource, key.clone())),
                };
                let may_change = if key.namespace.is_empty() { !self.namespaces.is_empty() } else { is_ours(key) };
                let patch =
                    if *resource == Resource::Workload { leftovers::without_finalizers } else { leftovers::unblocked };
                let Some((object, patch)) = object.filter(|_| may_change).and_then(|it| Some((it, patch(it)?))) else {
                    return Ok(());
                };
                self.writer.edit(object, Edit::Merge(patch)).map(drop)
            }
        }
    }

    fn conclude(&mut self, task: Task, result: Result<(), Setback>) {
        match result {
            Ok(()) => self.agenda.done(&task),
            Err(Setback::Cluster(Failure::Refused(cause))) => {
                if self.agenda.retry(task.clone(), true) {
                    tracing::warn!(object = %task, cause, "cannot show it in Kueue's objects, and will try again");
                }
            }
            Err(Setback::Cluster(Failure::Outdated)) => {
                // The CRD may have gone, or lost this version.
                if !self.agenda.retry(task, false) {
                    self.served =
                        self.writer.kubernetes.discover(Resource::Workload).map(Arc::new).ok_or_else(Instant::now);
                }
            }
            Err(Setback::Cluster(Failure::Unanswered(cause))) => {
                tracing::debug!(object = %task, cause, "will write it again");
                self.agenda.retry(task, false);
            }
            Err(Setback::Usher(error)) => {
                tracing::debug!(object = %task, cause = error.to_string(), "will ask usher again");
                self.agenda.retry(task, false);
            }
        }
    }
}
