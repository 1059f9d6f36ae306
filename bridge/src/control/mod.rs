//! Lets usher admit: tells it of Jobs and gated Pods, and carries out what it decides.
//!
//! The unit of work is one name in one namespace. A visit to it reads usher's workload of that name, and then either
//! tells usher what has changed (`intake`) or, if nothing has, acts on the cluster (`plan`).

mod claim;
mod intake;
mod members;
mod patch;
mod plan;
mod scene;
mod seats;
mod standing;
mod territory;
#[cfg(test)]
mod tests;
mod visit;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use usher_engine::model::{Key, Name};

use crate::Result;
use crate::cluster::{Cluster, Object, Resource, Tie, Update};
use crate::link::{Follower, Link, UNFINISHED};
use crate::vocabulary::SOURCE_UID;
use territory::Territory;
use writes::Writes;

/// How many writes that only inform people one step makes, so that a long queue does not delay admissions.
const REMARKS_PER_STEP: usize = 200;

pub(crate) struct Controller {
    territory: Territory,
    /// The gated and released pods of each name.
    pods: BTreeMap<Key, BTreeSet<Name>>,
    /// The names that usher may hold a workload of. Asking after others would cost it a search for near misses.
    known: BTreeSet<Key>,
    to_visit: BTreeSet<Key>,
    /// Those that only have remarks left to write.
    to_remark: BTreeSet<Key>,
    /// A hash of each unfinished workload at the last sweep.
    swept: BTreeMap<Key, u64>,
    writes: Writes,
}

impl Controller {
    pub(crate) fn new(namespaces: &[String]) -> Controller {
        let (pods, known, to_visit, to_remark, swept, writes) = Default::default();
        Controller { territory: Territory::new(namespaces), pods, known, to_visit, to_remark, swept, writes }
    }

    fn visit_all(&mut self, cluster: &Cluster) {
        let heads =
            cluster.all(Resource::Job).chain(cluster.all(Resource::PodGroup)).filter(|head| head.reading.is_some());
        self.to_visit.extend(heads.map(|head| &head.key).chain(self.pods.keys()).chain(&self.known).cloned());
    }

    fn pod_changed(&mut self, link: &mut Link, Update { key, old, new, .. }: &Update) {
        if let Some(name) = old.as_deref().and_then(workload_of) {
            if self.pods.get_mut(&name).is_some_and(|pods| pods.remove(&key.name) && pods.is_empty()) {
                self.pods.remove(&name);
            }
            self.to_visit.insert(name);
        }
        match new.as_deref().and_then(workload_of) {
            // The visit finds out whether a placement accounts for it.
            Some(name) => {
                self.pods.entry(name.clone()).or_default().insert(key.name.clone());
                self.to_visit.insert(name);
            }
            None => link.usage.set(key, new.as_ref().and_then(|pod| pod.footprint.as_ref())),
        }
    }
}

impl Follower for Controller {
    fn cluster_changed(&mut self, link: &mut Link, update: &Update) {
        let is_queued = || update.old.iter().chain(&update.new).any(|version| version.reading.is_some());
        match update.resource {
            Resource::Pod => self.pod_changed(link, update),
            Resource::Job | Resource::PodGroup if is_queued() => drop(self.to_visit.insert(update.key.clone())),
            _ => self.territory.cluster_changed(update),
        }
    }

    fn decided(&mut self, link: &Link, workloads: Vec<Key>) {
        let has_head =
            |key: &Key| [Resource::Job, Resource::PodGroup].iter().any(|&kind| link.cluster.get(kind, key).is_some());
        let matters = |key: &Key| self.known.contains(key) || self.pods.contains_key(key) || has_head(key);
        self.to_visit.extend(workloads.into_iter().filter(matters));
    }

    fn check_cluster(&mut self, link: &Link) -> Result {
        self.territory.refresh(link).map(drop)
    }

    fn compare_all(&mut self, link: &mut Link) -> Result {
        self.known.clear();
        link.each_workload(None, |_, key, view| {
            if view.labels.contains_key(SOURCE_UID) || view.source.as_deref() == Some(claim::GANG_SOURCE) {
                self.known.insert(key);
            }
        })?;
        self.visit_all(&link.cluster);
        Ok(())
    }

    /// A cycle names only the first of equivalent workloads, so no record says that the others' reasons have changed.
    fn sweep(&mut self, link: &mut Link) -> Result {
        let mut before = std::mem::take(&mut self.swept);
        link.each_workload(Some(UNFINISHED), |_, key, view| {
            if self.known.contains(&key) {
                let mut hasher = DefaultHasher::new();
                let reason = view.waiting.map(|waiting| waiting.message);
                serde_json::json!([view.state, view.admission, reason]).to_string().hash(&mut hasher);
                if before.remove(&key) != Some(hasher.finish()) {
                    self.to_visit.insert(key.clone());
                }
                self.swept.insert(key, hasher.finish());
            }
        })?;
        self.to_visit.extend(before.into_keys().chain(link.mirror.refused_workloads()));
        Ok(())
    }

    fn step(&mut self, link: &mut Link) -> Result {
        if self.territory.refresh(link)? {
            self.visit_all(&link.cluster);
        }
        let mut names = std::mem::take(&mut self.to_visit);
        names.extend(self.writes.due(link));
        names.extend(std::iter::from_fn(|| self.to_remark.pop_first()).take(REMARKS_PER_STEP));
        let (mut flavors, mut urgent, mut remarks) = (BTreeMap::new(), Vec::new(), Vec::new());
        for name in names {
            if self.writes.is_unseen(&link.cluster, &name) {
                continue;
            }
            let Some(plan) = self.visit(link, &name, &mut flavors)? else {
                self.to_visit.insert(name);
                continue;
            };
            if plan.look_again {
                self.writes.look_again(name.clone());
            }
            urgent.extend(plan.writes.into_iter().map(|write| (name.clone(), write)));
            let room = REMARKS_PER_STEP - remarks.len();
            self.to_remark.extend((plan.remarks.len() > room).then(|| name.clone()));
            remarks.extend(plan.remarks.into_iter().take(room).map(|write| (name.clone(), write)));
        }
        link.send()?;
        urgent.append(&mut remarks);
        self.writes.make(&*link.api_server, urgent);
        Ok(())
    }

    fn next_step(&self) -> Option<Instant> {
        if self.to_visit.is_empty() && self.to_remark.is_empty() {
            self.writes.next_due()
        } else {
            Some(Instant::now())
        }
    }
}

/// The name of a pod's workload, if it is for the bridge.
fn workload_of(pod: &Object) -> Option<Key> {
    let name = match &pod.pod.as_ref()?.tie {
        Tie::Job { name, .. } | Tie::Gang(name) => name,
        Tie::Alone => &pod.key.name,
    };
    Some(Key::new(pod.key.namespace.clone(), name.clone()))
}
