//! Jobs that Kueue started, and that run on after it has gone.
//!
//! Their pods lack usher's gate, so usher can neither stop nor move them. But it must not give their quota away, so each
//! admission is adopted under the name of Kueue's Workload for as long as its job runs.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use usher_api::ManifestFile;
use usher_api::wire::{ApplyOptions, Outcome};
use usher_engine::model::{Key, Kind, Name};
use usher_replay::view::WorkloadView;

use super::conditions::holding;
use super::leftovers::is_unfinished;
use crate::cluster::{Cluster, Object, Resource, Update, items, text};
use crate::error::Result;
use crate::link::Link;
use crate::manifest::Manifest;
use crate::mirror::refusal_in;
use crate::vocabulary::STARTED_BY;

#[derive(Default)]
pub(super) struct Inherited {
    /// Kueue's unfinished Workloads.
    left: BTreeSet<Key>,
    /// Those that usher has been sent, each with its UID.
    sent: BTreeMap<Key, Name>,
    /// Of those, the ones that it refused.
    refused: BTreeSet<Key>,
    pub(super) is_stale: bool,
}

impl Inherited {
    pub(super) fn cluster_changed(&mut self, Update { resource, key, new, .. }: &Update) {
        if *resource == Resource::Workload {
            self.is_stale |= self.left.remove(key);
            self.is_stale |= new.as_deref().is_some_and(is_unfinished) && self.left.insert(key.clone());
        } else if !self.left.is_empty() {
            self.is_stale |= new.as_ref().is_none_or(|new| new.outcome.is_some() || new.job.is_some());
        }
    }

    /// Before `found` is told of each of usher's workloads.
    pub(super) fn forget(&mut self) {
        *self = Inherited { left: std::mem::take(&mut self.left), is_stale: true, ..Inherited::default() };
    }

    pub(super) fn found(&mut self, key: &Key, view: &WorkloadView) {
        if view.labels.contains_key(STARTED_BY) {
            self.sent.insert(key.clone(), view.uid.as_str().into());
        }
    }

    /// Closes the gap with usher. Returns the Workloads whose jobs have ended, which Kueue would have marked.
    pub(super) fn settle(&mut self, link: &Link, namespaces: &BTreeSet<Name>) -> Result<Vec<(Key, Outcome)>> {
        if !std::mem::take(&mut self.is_stale) {
            return Ok(Vec::new());
        }
        let left = self.left.iter().filter(|key| namespaces.contains(&key.namespace));
        let left = left.filter_map(|key| link.cluster.get(Resource::Workload, key));
        let running: BTreeMap<_, _> =
            left.clone().filter(|it| runs(&link.cluster, it)).map(|it| (&it.key, it)).collect();
        for (key, _) in self.sent.extract_if(.., |key, uid| running.get(key).is_none_or(|it| it.uid != *uid)) {
            if !self.refused.remove(&key) {
                refusal_in(link.usher.delete(Kind::Workload, &key, false))?;
            }
        }
        for (&key, workload) in &running {
            if self.sent.insert(key.clone(), workload.uid.clone()).is_none()
                && let Some(cause) = adopt(link, workload)?
            {
                tracing::warn!(object = %workload, cause, "its job runs on, and does not count against its quota");
                self.refused.insert(key.clone());
            }
        }
        Ok(left.filter_map(|it| Some((it.key.clone(), outcome(&link.cluster, it)?))).collect())
    }
}

fn owners<'a>(cluster: &'a Cluster, workload: &'a Object) -> impl Iterator<Item = Option<&'a Object>> {
    items(&workload.json["metadata"]["ownerReferences"]).iter().map(|reference| {
        let key = Key::new(workload.key.namespace.clone(), text(&reference["name"]));
        cluster.with_uid(&key, text(&reference["uid"])).map(|owner| &**owner)
    })
}

fn outcome(cluster: &Cluster, workload: &Object) -> Option<Outcome> {
    let outcomes = owners(cluster, workload).map(|owner| owner?.outcome).collect::<Option<Vec<_>>>()?;
    outcomes.iter().find(|&&outcome| outcome == Outcome::Failed).or(outcomes.first()).copied()
}

/// An owner of a kind that the bridge does not follow is taken to run until the Workload is deleted.
fn runs(cluster: &Cluster, workload: &Object) -> bool {
    let is_stopped = |owner: &Object| owner.outcome.is_some() || owner.job.as_ref().is_some_and(|job| job.is_suspended);
    let is_admitted = holding(&workload.json["status"], "Admitted").is_some();
    is_admitted && !workload.is_deleting && owners(cluster, workload).any(|owner| !owner.is_some_and(is_stopped))
}

/// Returns why usher would not take it.
fn adopt(link: &Link, workload: &Object) -> Result<Option<String>> {
    let manifest = match Manifest::read(quota_only(workload)) {
        Ok(manifest) => manifest,
        Err(fault) => return Ok(Some(fault)),
    };
    let file = ManifestFile { name: "cluster".to_owned(), bytes: manifest.text.into() };
    let answer = link.usher.apply(&[file], &ApplyOptions { adopt: true, ..ApplyOptions::default() });
    Ok(refusal_in(answer)?.map(|problem| problem.detail.clone()))
}

/// Its pods already count as outside usage of their nodes. No priority is higher, so it is the last to be preempted.
fn quota_only(workload: &Object) -> Value {
    let (spec, status) = (&workload.json["spec"], &workload.json["status"]);
    let pod_set =
        |it: &Value| json!({"name": it["name"], "count": it["count"], "template": {"spec": it["template"]["spec"]}});
    let assignment = |it: &Value| json!({"name": it["name"], "count": it["count"], "flavors": it["flavors"], "resourceUsage": it["resourceUsage"]});
    let since = holding(status, "Admitted").map(|admitted| &admitted["lastTransitionTime"]);
    let condition = |name| json!({"type": name, "status": "True", "lastTransitionTime": since});
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {
            "namespace": workload.key.namespace, "name": workload.key.name, "uid": workload.uid,
            "labels": {STARTED_BY: "kueue"},
        },
        "spec": {
            "queueName": spec["queueName"],
            "priority": i32::MAX,
            "podSets": items(&spec["podSets"]).iter().map(pod_set).collect::<Value>(),
        },
        "status": {
            "conditions": (["QuotaReserved", "Admitted", "PodsReady"].map(condition)),
            "reclaimablePods": status["reclaimablePods"],
            "admission": {
                "clusterQueue": status["admission"]["clusterQueue"],
                "podSetAssignments": items(&status["admission"]["podSetAssignments"]).iter().map(assignment).collect::<Value>(),
            },
        },
    })
}
