//! Lets usher admit: tells it of jobs and gated Pods, and carries out what it decides.
//!
//! The unit of work is one name in one namespace. Reconciling it reads usher's workload of that name, and then either
//! tells usher what has changed (`change`) or, if nothing has, acts on the cluster (`plan`).

mod change;
mod done;
mod jobs;
mod members;
mod namespaces;
mod owner;
mod patch;
mod plan;
mod pod_report;
mod rank_table;
mod ranks;
mod reconcile;
mod snapshot;
mod status;
#[cfg(test)]
mod tests;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Instant;

use usher_engine::model::Key;

use crate::cluster::{Cluster, Object, PodOwner, Resource, Update};
use crate::error::Result;
use crate::kueue::KueueObjects;
use crate::link::{Handler, Link, UNFINISHED};
use crate::vocabulary::SOURCE_UID;
use namespaces::ManagedNamespaces;
use reconcile::Reconciler;
use writes::Writes;

/// How many writes that only inform people one step makes, so that a long queue does not delay admissions.
const STATUS_WRITES_PER_STEP: usize = 200;

pub(crate) struct Controller {
    reconciler: Reconciler,
    to_reconcile: BTreeSet<Key>,
    /// Those that only have status left to write.
    status_pending: BTreeSet<Key>,
    /// The name that each pod is listed under.
    names: BTreeMap<Key, Key>,
    /// Jobs' pods whose owners the watches have yet to show, and whether any object has come since they were traced.
    untraced: BTreeSet<Key>,
    may_trace: bool,
    /// A hash of each unfinished workload at the last sweep.
    swept: BTreeMap<Key, u64>,
    writes: Writes,
}

impl Controller {
    pub(crate) fn new(namespaces: &[String]) -> Controller {
        let (pods, known, kueue, to_reconcile, status_pending, swept, writes) = Default::default();
        let reconciler = Reconciler { namespaces: ManagedNamespaces::new(namespaces), pods, known, kueue };
        let (names, untraced, may_trace) = Default::default();
        Controller { reconciler, to_reconcile, status_pending, names, untraced, may_trace, swept, writes }
    }

    pub(crate) fn showing_in(mut self, kueue: KueueObjects) -> Controller {
        self.reconciler.kueue = kueue;
        self
    }

    fn reconcile_all(&mut self, cluster: &Cluster) {
        let jobs = cluster.job_kinds().flat_map(|kind| cluster.all(Resource::Job(kind)));
        self.to_reconcile.extend(jobs.flat_map(|job| jobs::names(job)));
        let groups = cluster.all(Resource::PodGroup).map(|group| &group.key);
        self.to_reconcile.extend(groups.chain(self.reconciler.pods.keys()).chain(&self.reconciler.known).cloned());
    }

    fn pod_changed(&mut self, link: &mut Link, key: &Key) {
        if let Some(name) = self.names.remove(key) {
            if self.reconciler.pods.get_mut(&name).is_some_and(|pods| pods.remove(&key.name) && pods.is_empty()) {
                self.reconciler.pods.remove(&name);
            }
            self.to_reconcile.insert(name);
        }
        self.untraced.remove(key);
        let pod = link.cluster.get(Resource::Pod, key);
        match pod.and_then(|pod| workload_of(&link.cluster, pod)) {
            // Reconciling finds out whether a placement accounts for it.
            Some(name) => {
                self.reconciler.pods.entry(name.clone()).or_default().insert(key.name.clone());
                self.names.insert(key.clone(), name.clone());
                self.to_reconcile.insert(name);
            }
            None => {
                self.untraced.extend(pod.filter(|object| object.pod.is_some()).map(|_| key.clone()));
                link.usage.set(key, pod.and_then(|pod| pod.footprint.as_ref()));
            }
        }
    }

    fn job_changed(&mut self, cluster: &Cluster, Update { key, old, new, .. }: &Update) {
        let (old, new) =
            (old.as_deref().filter(|old| old.job.is_some()), new.as_deref().filter(|new| new.job.is_some()));
        let Some(either) = new.or(old) else { return };
        self.to_reconcile.insert(key.clone());
        // The status of a job with many groups changes with each of their pods.
        if old.zip(new).is_some_and(|(old, new)| jobs::asks_the_same(old, new)) {
            return;
        }
        self.to_reconcile.extend(old.into_iter().chain(new).flat_map(jobs::names));
        let prefix = Key::new(key.namespace.clone(), format!("{}-", key.name));
        let is_its = |name: &&Key| name.namespace == key.namespace && name.name.starts_with(&*prefix.name);
        if jobs::has_groups(either) {
            self.to_reconcile.extend(self.reconciler.known.range(&prefix..).take_while(is_its).cloned());
        }
        let is_below = |group: &&Arc<Object>| cluster.ancestors(group).any(|owner| owner.uid == either.uid);
        let groups = cluster.in_namespace(Resource::PodGroup, &key.namespace).filter(is_below);
        self.to_reconcile.extend(groups.map(|group| group.key.clone()));
    }
}

impl Handler for Controller {
    fn cluster_changed(&mut self, link: &mut Link, update: &Update) {
        self.reconciler.kueue.cluster_changed(update);
        self.may_trace |= update.old.as_ref().map(|old| &old.uid) != update.new.as_ref().map(|new| &new.uid);
        match update.resource {
            Resource::Pod => self.pod_changed(link, &update.key),
            Resource::Job(_) => self.job_changed(&link.cluster, update),
            Resource::PodGroup => drop(self.to_reconcile.insert(update.key.clone())),
            _ => self.reconciler.namespaces.cluster_changed(update),
        }
    }

    fn decided(&mut self, link: &Link, workloads: Vec<Key>) {
        let has_parent = |key: &Key| {
            link.cluster.get(Resource::PodGroup, key).is_some() || !jobs::candidates(&link.cluster, key).is_empty()
        };
        let matters = |key: &Key| {
            self.reconciler.known.contains(key) || self.reconciler.pods.contains_key(key) || has_parent(key)
        };
        self.to_reconcile.extend(workloads.into_iter().filter(matters));
    }

    fn check_cluster(&mut self, link: &Link) -> Result {
        self.reconciler.namespaces.refresh(link, &mut self.reconciler.kueue).map(drop)
    }

    fn compare_all(&mut self, link: &mut Link) -> Result {
        self.reconciler.known.clear();
        self.reconciler.kueue.forget_usher();
        link.each_workload(None, |_, key, view| {
            self.reconciler.kueue.found(&key, &view);
            if view.labels.contains_key(SOURCE_UID) || view.source.as_deref() == Some(owner::GANG_SOURCE) {
                self.reconciler.known.insert(key);
            }
        })?;
        self.reconcile_all(&link.cluster);
        Ok(())
    }

    /// A cycle names only the first of equivalent workloads, so no record says that the others' reasons have changed.
    fn sweep(&mut self, link: &mut Link) -> Result {
        let mut before = std::mem::take(&mut self.swept);
        link.each_workload(Some(UNFINISHED), |_, key, view| {
            if self.reconciler.known.contains(&key) {
                let mut hasher = DefaultHasher::new();
                let reason = view.waiting.map(|waiting| waiting.message);
                serde_json::json!([view.state, view.admission, reason]).to_string().hash(&mut hasher);
                if before.remove(&key) != Some(hasher.finish()) {
                    self.to_reconcile.insert(key.clone());
                }
                self.swept.insert(key, hasher.finish());
            }
        })?;
        self.to_reconcile.extend(before.into_keys().chain(link.mirror.refused_workloads()));
        Ok(())
    }

    fn step(&mut self, link: &mut Link) -> Result {
        if self.reconciler.namespaces.refresh(link, &mut self.reconciler.kueue)? {
            self.reconcile_all(&link.cluster);
        }
        self.reconciler.kueue.inherit(link)?;
        if std::mem::take(&mut self.may_trace) {
            std::mem::take(&mut self.untraced).iter().for_each(|pod| self.pod_changed(link, pod));
        }
        let mut names = std::mem::take(&mut self.to_reconcile);
        names.extend(self.writes.due(link));
        names.extend(std::iter::from_fn(|| self.status_pending.pop_first()).take(STATUS_WRITES_PER_STEP));
        let (mut flavors, mut urgent, mut status_writes) = (BTreeMap::new(), Vec::new(), Vec::new());
        for name in names {
            if self.writes.is_unseen(&link.cluster, &name) {
                continue;
            }
            let Some(plan) = self.reconciler.reconcile(link, &name, &mut flavors)? else {
                self.to_reconcile.insert(name);
                continue;
            };
            if plan.look_again {
                self.writes.look_again(name.clone());
            }
            urgent.extend(plan.writes.into_iter().map(|write| (name.clone(), write)));
            let room = STATUS_WRITES_PER_STEP - status_writes.len();
            self.status_pending.extend((plan.status_writes.len() > room).then(|| name.clone()));
            status_writes.extend(plan.status_writes.into_iter().take(room).map(|write| (name.clone(), write)));
        }
        link.send()?;
        if !urgent.is_empty() {
            self.reconciler.kueue.make_way();
        }
        urgent.append(&mut status_writes);
        self.writes.make(&*link.api_server, urgent);
        Ok(())
    }

    fn next_step(&self) -> Option<Instant> {
        if self.to_reconcile.is_empty() && self.status_pending.is_empty() {
            self.writes.next_due()
        } else {
            Some(Instant::now())
        }
    }
}

/// The name of a pod's workload, if it is for the bridge.
fn workload_of(cluster: &Cluster, pod: &Object) -> Option<Key> {
    let name = match &pod.pod.as_ref()?.owner {
        PodOwner::Job { .. } => cluster.trace(pod)?.workload,
        PodOwner::Gang(name) => name.clone(),
        PodOwner::Standalone => pod.key.name.clone(),
    };
    Some(Key::new(pod.key.namespace.clone(), name))
}
