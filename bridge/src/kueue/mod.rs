//! Shows usher's decisions where Kueue's tools look for them: in a Workload for each job, and in the statuses of queues.
//!
//! The controller only says what has changed. A thread of its own reads usher and writes, so that no admission waits
//! for it. Two things flow back from a Workload into usher: `spec.active`, and the answers of admission checks.

mod active;
mod agenda;
mod checks;
mod conditions;
mod inherited;
mod job;
mod leftovers;
mod publisher;
mod queues;
mod spec;
mod status;
#[cfg(test)]
mod tests;
mod workloads;
mod writer;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};

use serde_json::{Value, json};
use usher_api::Client;
use usher_engine::model::{Key, Name};
use usher_replay::view::WorkloadView;

use crate::cluster::{Cluster, Kubernetes, Object, Resource, Update};
use crate::error::Result;
use crate::link::Link;
use agenda::Urgency;
use inherited::Inherited;
pub(crate) use job::{Job, workload_key};
pub(crate) use leftovers::{is_kueue_installed, is_kueue_webhook, is_kueues_own};
use publisher::{Message, Publisher};

/// The controller's end. The default one writes nothing.
#[derive(Default)]
pub(crate) struct KueueObjects {
    publisher: Option<Sender<Message>>,
    /// The names of the Workloads that the bridge has written, by usher's workload.
    written: BTreeMap<Key, BTreeSet<Name>>,
    /// Those that the bridge controls.
    namespaces: BTreeSet<Name>,
    inherited: Inherited,
}

impl KueueObjects {
    pub(crate) fn start(usher: Client, kubernetes: Kubernetes) -> KueueObjects {
        let (sender, receiver) = channel();
        std::thread::spawn(move || Publisher::new(usher, kubernetes).run(&receiver));
        KueueObjects { publisher: Some(sender), ..KueueObjects::default() }
    }

    pub(crate) fn cluster_changed(&mut self, update: &Update) {
        let Update { resource, key, old, new } = update;
        self.inherited.cluster_changed(update);
        if *resource == Resource::Workload {
            if let Some(of) = old.as_deref().and_then(workload_key)
                && self.written.get_mut(&of).is_some_and(|names| names.remove(&key.name) && names.is_empty())
            {
                self.written.remove(&of);
            }
            if let Some(of) = new.as_deref().and_then(workload_key) {
                self.written.entry(of).or_default().insert(key.name.clone());
            }
        }
        if resource.is_kueues() || old.iter().chain(new).any(|version| leftovers::is_stuck(version)) {
            self.send(Message::Cluster(*resource, key.clone(), new.clone()));
        }
    }

    /// `namespaces` are those that the bridge controls.
    pub(crate) fn set_scope(&mut self, cluster: &Cluster, namespaces: BTreeSet<Name>) {
        self.inherited.is_stale |= self.namespaces != namespaces;
        self.namespaces.clone_from(&namespaces);
        self.send(Message::Scope { namespaces, is_kueue_installed: is_kueue_installed(cluster) });
    }

    /// Says whose usher's workload of this name is, each time that it may have changed.
    pub(crate) fn show(&self, key: &Key, shown: Option<(&Job, &WorkloadView)>) {
        let is_awaited = shown.is_some_and(|(_, view)| view.admission_checks.values().any(|state| state != "Ready"));
        let urgency = if is_awaited { Urgency::Awaited } else { Urgency::Informs };
        self.send(Message::Job(key.clone(), shown.map(|(job, view)| (job.clone(), job.fingerprint(view))), urgency));
    }

    /// Pods are being started or stopped, and the API server's time is better spent on that.
    pub(crate) fn make_way(&self) {
        self.send(Message::Busy);
    }

    /// Before `found` is told of each of usher's workloads.
    pub(crate) fn forget_usher(&mut self) {
        self.inherited.forget();
    }

    pub(crate) fn found(&mut self, key: &Key, view: &WorkloadView) {
        self.inherited.found(key, view);
    }

    /// Has usher count the quota of the jobs that Kueue started. It must hear of them before any job that waits.
    pub(crate) fn inherit(&mut self, link: &Link) -> Result {
        let ended = self.inherited.settle(link, &self.namespaces)?;
        ended.into_iter().for_each(|(key, outcome)| self.send(Message::LeftoverEnded(key, outcome)));
        Ok(())
    }

    pub(crate) fn workload_of<'a>(&self, cluster: &'a Cluster, job: &Job) -> Option<&'a Object> {
        let names = self.written.get(&job.key).into_iter().flatten().chain([&job.workload_name]);
        let named = |name: &Name| cluster.get(Resource::Workload, &Key::new(job.key.namespace.clone(), name.clone()));
        names.filter_map(named).map(Arc::as_ref).find(|workload| job.owns(workload))
    }

    fn send(&self, message: Message) {
        if let Some(publisher) = &self.publisher {
            publisher.send(message).expect("the thread that writes Kueue's objects outlives the controller");
        }
    }
}

/// What the admission checks add to the pods of a PodSet. `None` if no pod should start, since its Workload has been
/// deactivated and usher has yet to hear of that.
pub(crate) fn pod_set_updates<'a>(
    workload: Option<&'a Object>,
    view: &WorkloadView,
    pod_set: &str,
) -> Option<Vec<&'a Value>> {
    let Some(workload) = workload else { return Some(Vec::new()) };
    (active::asked(workload, view) != Some(false)).then(|| checks::pod_set_updates(workload, view, pod_set))
}

/// The labels and annotations of such updates, but for any in usher's own name.
pub(crate) fn added_metadata(updates: &[&Value]) -> Value {
    let mut metadata = json!({});
    for (update, field) in updates.iter().flat_map(|update| [(update, "labels"), (update, "annotations")]) {
        for (name, value) in
            update[field].as_object().into_iter().flatten().filter(|(name, _)| !name.starts_with("usher/"))
        {
            metadata[field][name] = value.clone();
        }
    }
    metadata
}
