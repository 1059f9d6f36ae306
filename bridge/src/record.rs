//! Copies Kueue's Workloads into usher, with what Kueue decided of them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use serde_json::json;
use usher_engine::model::{Key, Kind, Name};
use usher_manifests::format_time;

use crate::cluster::{Resource, Update, WatchEvent};
use crate::error::Result;
use crate::link::{Handler, Link};
use crate::manifest::Manifest;
use crate::vocabulary::SOURCE_UID;

#[derive(Default)]
pub(crate) struct Recorder {
    changed: BTreeSet<Key>,
    recorded: BTreeMap<Key, Recorded>,
}

/// A workload as usher has it.
struct Recorded {
    uid: Name,
    holds_quota: bool,
}

impl Handler for Recorder {
    fn cluster_changed(&mut self, link: &mut Link, Update { resource, key, new, .. }: &Update) {
        match resource {
            Resource::Pod => link.usage.set(key, new.as_ref().and_then(|pod| pod.footprint.as_ref())),
            Resource::Workload => drop(self.changed.insert(key.clone())),
            _ => {}
        }
    }

    /// History should show each state that a Workload went through, however briefly.
    fn would_overwrite(&self, watched: &WatchEvent) -> bool {
        match watched {
            WatchEvent::Put(object) => object.resource() == Resource::Workload && self.changed.contains(&object.key),
            WatchEvent::Gone(resource, key) => *resource == Resource::Workload && self.changed.contains(key),
            WatchEvent::Listed(..) => false,
        }
    }

    fn compare_all(&mut self, link: &mut Link) -> Result {
        self.recorded.clear();
        link.each_workload(None, |link, key, view| {
            if view.labels.contains_key(SOURCE_UID) {
                link.mirror.found_workload(key.clone());
                self.recorded.insert(key, Recorded { uid: view.uid.into(), holds_quota: view.admission.is_some() });
            }
        })?;
        let in_cluster = link.cluster.all(Resource::Workload).map(|workload| &workload.key);
        self.changed.extend(in_cluster.chain(self.recorded.keys()).cloned());
        Ok(())
    }

    fn sweep(&mut self, link: &mut Link) -> Result {
        self.changed.extend(link.mirror.refused_workloads());
        Ok(())
    }

    fn step(&mut self, link: &mut Link) -> Result {
        let changed = std::mem::take(&mut self.changed);
        let sent: Vec<_> = changed.into_iter().filter_map(|key| self.stage(link, key)).collect();
        link.send()?;
        for (key, manifest) in sent {
            match link.mirror.refusal(&manifest).map(|problem| problem.status) {
                None => {
                    let holds_quota = manifest.observed().is_some_and(|status| status.admission.is_some());
                    self.recorded.insert(key, Recorded { uid: manifest.uid().unwrap_or_default().into(), holds_quota });
                }
                // Kueue allowed an edit that usher does not, so usher gets it as a new workload.
                Some(409) if self.recorded.remove(&key).is_some() => {
                    link.mirror.discard(&key);
                    link.send()?;
                    self.changed.insert(key);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    fn next_step(&self) -> Option<Instant> {
        (!self.changed.is_empty()).then(Instant::now)
    }
}

impl Recorder {
    fn stage(&mut self, link: &mut Link, key: Key) -> Option<(Key, Arc<Manifest>)> {
        let workload = link.cluster.get(Resource::Workload, &key);
        if self.recorded.get(&key).map(|recorded| &recorded.uid) != workload.map(|workload| &workload.uid) {
            self.recorded.remove(&key);
            link.mirror.remove((Kind::Workload, key.clone()));
        }
        let mut manifest = workload?.manifest()?.clone();
        if manifest.observed().is_none() && self.recorded.get(&key).is_some_and(|recorded| recorded.holds_quota) {
            manifest = Arc::new(released(&manifest)?);
        }
        link.mirror.put(&manifest).then_some((key, manifest))
    }
}

/// A status that says nothing leaves usher's as it is, so an admission that vanished without a trace needs words.
fn released(manifest: &Arc<Manifest>) -> Option<Manifest> {
    let now = format_time(usher_api::now());
    let evicted = json!({"type": "Evicted", "status": "True", "reason": "QuotaReleased", "lastTransitionTime": now});
    manifest.amended(|workload| workload["status"]["conditions"] = json!([evicted]))
}
