//! One version of one of the cluster's objects, reduced to what the bridge needs.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name};
use usher_manifests::parse_time;

use super::lineage::Reference;
use super::needs::{Footprint, Needs};
use super::pod::{Pod, PodOwner, Release, is_placed_by_kueue};
use super::trim::{items, text, trimmed, workload_outline};
use super::{Job, Mode, Resource, Served};
use crate::hold;
use crate::manifest::Manifest;
use crate::vocabulary::*;

#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) served: Arc<Served>,
    pub(crate) key: Key,
    pub(crate) uid: Name,
    pub(crate) version: Name,
    pub(crate) is_deleting: bool,
    pub(crate) finalizers: Vec<String>,
    /// How it ended, for a job, a Pod or a Workload.
    pub(crate) outcome: Option<Outcome>,
    /// Trimmed. Null unless the bridge has more to do with it than to copy it.
    pub(crate) json: Value,
    /// What usher is sent, or why it cannot be. `None` if it is not for usher.
    pub(crate) reading: Option<Result<Arc<Manifest>, String>>,
    /// Set for a pod that takes room on a node.
    pub(crate) footprint: Option<Footprint>,
    /// Set for a pod that has or had the bridge's gate.
    pub(crate) pod: Option<Pod>,
    /// Set for a job that asks for a queue, and is no part of another.
    pub(crate) job: Option<Job>,
    pub(super) controller: Option<Reference>,
}

impl Object {
    pub(crate) fn new(served: &Arc<Served>, mode: Mode, raw: &Value) -> Object {
        let metadata = &raw["metadata"];
        let mut object = Object {
            served: served.clone(),
            key: Key::new(text(&metadata["namespace"]), text(&metadata["name"])),
            uid: text(&metadata["uid"]).into(),
            version: text(&metadata["resourceVersion"]).into(),
            is_deleting: !metadata["deletionTimestamp"].is_null(),
            finalizers: items(&metadata["finalizers"]).iter().map(|finalizer| text(finalizer).to_owned()).collect(),
            outcome: outcome(served.resource, &raw["status"]),
            json: Value::Null,
            reading: None,
            footprint: None,
            pod: None,
            job: None,
            controller: hold::controller(raw).filter(|_| mode == Mode::Control).map(Reference::of),
        };
        let kept = || {
            let mut kept = trimmed(served.resource, raw);
            // This tells usher that Kueue has seen it, and so that nothing is left for usher to default.
            if mode == Mode::Record {
                kept["metadata"]["resourceVersion"] = metadata["resourceVersion"].clone();
            }
            kept
        };
        match (served.resource, mode) {
            (Resource::Pod, _) => object.read_pod(raw, mode),
            (Resource::Job(kind), _) => {
                let kept = kept();
                if let Some((job, reading)) = Job::read(kind, raw, &kept) {
                    (object.json, object.outcome) = (kept, Job::outcome(kind, raw));
                    (object.job, object.reading) = (Some(job), Some(reading));
                }
            }
            (Resource::Runtime | Resource::ClusterRuntime, _) => {
                let rewritten =
                    |read: Arc<Manifest>| Manifest::of_change(read.change.clone()).reporting(read.notices.clone(), &[]);
                object.reading = Some(object.read(kept()).map(rewritten).map(Arc::new));
            }
            (Resource::Workload, Mode::Control) => object.json = workload_outline(raw),
            (Resource::ClusterQueue | Resource::LocalQueue | Resource::Cohort, Mode::Control) => {
                object.json = json!({"status": raw["status"]});
                object.reading = Some(object.read(kept()));
            }
            (Resource::Webhooks, _) => object.json = kept(),
            (Resource::PodGroup | Resource::Namespace, _) => {
                object.json = kept();
                object.reading = Some(object.read(object.json.clone()));
            }
            _ => object.reading = Some(object.read(kept())),
        }
        object
    }

    pub(crate) fn resource(&self) -> Resource {
        self.served.resource
    }

    pub(crate) fn manifest(&self) -> Option<&Arc<Manifest>> {
        self.reading.as_ref()?.as_ref().ok()
    }

    pub(crate) fn fault(&self) -> Option<&str> {
        self.reading.as_ref()?.as_ref().err().map(String::as_str)
    }

    pub(crate) fn notices(&self) -> &[String] {
        self.manifest().map_or(&[], |manifest| &manifest.notices)
    }

    pub(crate) fn annotation(&self, name: &str) -> &str {
        text(&self.json["metadata"]["annotations"][name])
    }

    /// In RFC 3339 and UTC, so it sorts as text.
    pub(crate) fn created(&self) -> &str {
        text(&self.json["metadata"]["creationTimestamp"])
    }

    fn read(&self, mut json: Value) -> Result<Arc<Manifest>, String> {
        json["apiVersion"] = json!(self.served.api.api_version);
        json["kind"] = json!(self.served.api.kind);
        json["metadata"]["labels"][SOURCE_UID] = json!(self.uid);
        Manifest::read(json).map(Arc::new)
    }

    fn read_pod(&mut self, raw: &Value, mode: Mode) {
        let (metadata, spec) = (&raw["metadata"], &raw["spec"]);

        let is_gated = has_gate(spec, GATE) || has_gate(spec, KUEUE_GATE);
        let release =
            serde_json::from_str::<Release>(text(&metadata["annotations"][RELEASE])).ok().filter(|_| !is_gated);
        let sent_to = release.as_ref().and_then(|release| release.node.clone());
        let node = spec["nodeName"].as_str().map(Name::new).or(sent_to);
        if self.outcome.is_none() && !(mode == Mode::Record && is_placed_by_kueue(metadata)) {
            self.footprint = node.clone().and_then(|node| Footprint::of(node, raw));
        }
        if !is_gated && has_gate(spec, KUEUE_TOPOLOGY_GATE) {
            self.json["spec"] = json!({"schedulingGates": spec["schedulingGates"]});
        }
        let job = hold::mark_of(raw);
        let is_orphan = job.is_some() && self.controller.is_none();
        if mode == Mode::Record || !(is_gated || release.is_some()) || is_orphan {
            return;
        }
        self.json = trimmed(Resource::Pod, raw);
        if job.is_none() {
            self.reading = Some(self.read(self.as_asked(release.as_ref())));
        }
        let membership = self.manifest().and_then(|manifest| manifest.member()).map(|(_, membership)| membership);
        // Its labels may be edited while it runs, but it stays with the workload that started it.
        let gang =
            release.as_ref().map_or(membership.map(|member| member.group.clone()), |release| release.gang.clone());
        let index = membership.and_then(|member| member.index.as_ref()?.parse().ok());
        let has_moved = membership.map(|member| &member.group) != gang.as_ref();
        if has_moved && self.manifest().is_some() {
            self.reading = Some(Err("its group cannot change once it has started".to_owned()));
        }
        let release = release.unwrap_or_default();
        let job = job.map(|kind| PodOwner::Job { kind: kind.into(), traced: release.job.clone() });
        self.pod = Some(Pod {
            needs: Needs::of(raw, is_gated, &release),
            owner: job.or(gang.map(PodOwner::Gang)).unwrap_or(PodOwner::Standalone),
            is_gated,
            is_ready: holds(&raw["status"], "Ready"),
            is_dismissed: release.dismissed,
            node,
            pod_set: release.pod_set,
            rank: release.rank,
            index,
            role: metadata["annotations"][ROLE].as_str().unwrap_or(MAIN).into(),
            revision: hold::revision_of(raw).unwrap_or(0),
            deadline: parse_time(text(&metadata["deletionTimestamp"])).ok(),
        });
    }

    /// The pod as it was before it was sent anywhere.
    fn as_asked(&self, release: Option<&Release>) -> Value {
        let mut pod = self.json.clone();
        for (field, value) in release.into_iter().flat_map(|release| &release.asked) {
            pod["spec"][field] = value.clone();
        }
        pod["spec"]["nodeName"] = Value::Null;
        // Pods that differ only in the names of their containers are of one PodSet.
        for list in ["containers", "initContainers"] {
            let containers = pod["spec"][list].as_array_mut().into_iter().flatten();
            containers.filter_map(Value::as_object_mut).for_each(|container| drop(container.shift_remove("name")));
        }
        if !self.annotation(VOLCANO_QUEUE_NAME).is_empty() {
            pod["spec"]["schedulerName"] = VOLCANO_SCHEDULER.into();
        }
        if self.outcome == Some(Outcome::Succeeded) && !self.is_deleting {
            pod["status"] = json!({"phase": "Succeeded"});
        }
        pod
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.served.api.kind, self.key)
    }
}

pub(crate) fn has_gate(pod_spec: &Value, name: &str) -> bool {
    items(&pod_spec["schedulingGates"]).iter().any(|gate| gate["name"] == name)
}

/// For a merge patch: its gates but for usher's and Kueue's.
pub(crate) fn other_gates(pod_spec: &Value) -> Value {
    let is_other = |gate: &&Value| ![GATE, KUEUE_GATE, KUEUE_TOPOLOGY_GATE].contains(&text(&gate["name"]));
    let others: Vec<_> = items(&pod_spec["schedulingGates"]).iter().filter(is_other).collect();
    json!(Some(others).filter(|others| !others.is_empty()))
}

fn holds(status: &Value, condition: &str) -> bool {
    items(&status["conditions"]).iter().any(|stated| stated["type"] == condition && stated["status"] == "True")
}

fn outcome(resource: Resource, status: &Value) -> Option<Outcome> {
    let (succeeded, failed) = match resource {
        Resource::Pod => (status["phase"] == "Succeeded", status["phase"] == "Failed"),

        Resource::Workload => (holds(status, "Finished"), false),
        _ => return None,
    };
    succeeded.then_some(Outcome::Succeeded).or(failed.then_some(Outcome::Failed))
}
