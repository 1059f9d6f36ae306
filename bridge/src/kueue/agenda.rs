//! What the publisher has to do. Each task is on it once, however often its object changes meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Instant;

use usher_engine::model::Key;

use crate::backoff::Backoff;
use crate::cluster::Resource;

/// A refusal, as for want of rights, does not pass by itself, so its pauses are this much longer.
const AFTER_REFUSAL: u32 = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Task {
    /// By the name of usher's workload.
    Workload(Key),
    Queue(Resource, Key),
    /// Take Kueue's finalizers off.
    Unblock(Resource, Key),
    /// Mark a Workload that Kueue left, with whether its job succeeded.
    Finish(Key, bool),
}

/// Most urgent first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// Pods may be waiting for it.
    Awaited,
    /// One of the few objects that tell of many.
    Summarises,
    Informs,
}

#[derive(Default)]
pub(super) struct Agenda {
    order: BTreeMap<(Urgency, u64), Task>,
    places: BTreeMap<Task, (Urgency, u64)>,
    added: u64,
    retries: BTreeSet<(Instant, Task)>,
    /// Those that have failed, each with its next try if that is yet to come.
    failed: BTreeMap<Task, (Backoff, Option<Instant>)>,
}

impl Agenda {
    pub(super) fn add(&mut self, task: Task, urgency: Urgency) {
        if self.places.get(&task).is_some_and(|place| place.0 <= urgency) {
            return;
        }
        self.added += 1;
        if let Some(old) = self.places.insert(task.clone(), (urgency, self.added)) {
            self.order.remove(&old);
        }
        self.order.insert((urgency, self.added), task);
    }

    /// For what is found by looking again, which is no reason to cut a pause short.
    pub(super) fn add_unless_waiting(&mut self, task: Task, urgency: Urgency) {
        if self.failed.get(&task).is_none_or(|(_, next)| next.is_none()) {
            self.add(task, urgency);
        }
    }

    /// Of the task that `pop` gives.
    pub(super) fn first(&mut self, now: Instant) -> Option<Urgency> {
        while self.next_retry().is_some_and(|time| time <= now)
            && let Some((_, task)) = self.retries.pop_first()
        {
            self.failed.entry(task.clone()).or_default().1 = None;
            self.add(task, Urgency::Informs);
        }
        self.order.keys().next().map(|place| place.0)
    }

    pub(super) fn pop(&mut self) -> Option<Task> {
        let (_, task) = self.order.pop_first()?;
        self.places.remove(&task);
        Some(task)
    }

    pub(super) fn next_retry(&self) -> Option<Instant> {
        self.retries.first().map(|(time, _)| *time)
    }

    pub(super) fn done(&mut self, task: &Task) {
        if let Some((_, Some(next))) = self.failed.remove(task) {
            self.retries.remove(&(next, task.clone()));
        }
    }

    /// Returns whether this is its first failure in a row.
    pub(super) fn retry(&mut self, task: Task, was_refused: bool) -> bool {
        let old = self.failed.get(&task).copied();
        self.done(&task);
        let mut backoff = old.unwrap_or_default().0;
        let next = Instant::now() + backoff.next() * if was_refused { AFTER_REFUSAL } else { 1 };
        self.failed.insert(task.clone(), (backoff, Some(next)));
        self.retries.insert((next, task));
        old.is_none()
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Task::Workload(key) | Task::Finish(key, _) => write!(f, "workloads {key}"),
            Task::Queue(resource, key) | Task::Unblock(resource, key) => write!(f, "{} {key}", resource.plural()),
        }
    }
}
