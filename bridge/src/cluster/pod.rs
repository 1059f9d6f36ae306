//! What the bridge knows of a pod.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::{Amounts, Name, Spec, Timestamp};
use usher_manifests::parse_time;

use super::object::{has_gate, holds};
use super::trim::{items, pod_demand, text, trimmed};
use super::{Mode, Object, Resource};
use crate::manifest::Manifest;
use crate::vocabulary::*;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub(crate) node: Name,
    pub(crate) takes: Amounts,
}

#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) tie: Tie,
    pub(crate) is_gated: bool,
    pub(crate) is_ready: bool,

    /// The node that it is bound to, or else was sent to.
    pub(crate) node: Option<Name>,
    /// The PodSet and the rank that it was given when its gate was lifted.
    pub(crate) pod_set: Option<Name>,
    pub(crate) rank: Option<u32>,
    /// The number in its index label.
    pub(crate) index: Option<u64>,
    /// When its grace period ends, if it is being deleted.
    pub(crate) deadline: Option<Timestamp>,
}

/// The workload that a pod belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Tie {
    Job { name: Name, uid: Name },
    Gang(Name),
    Alone,
}

/// The annotation that is written as a gate is lifted. It is all that a restarted bridge needs to know of that.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Release {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gang: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pod_set: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<Name>,
    /// The fields of `spec` that the bridge then changed, as they were, so that the pod keeps its shape in usher.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub(crate) asked: serde_json::Map<String, Value>,
}

impl Object {
    pub(super) fn read_pod(&mut self, raw: &Value, mode: Mode) {
        let (metadata, spec) = (&raw["metadata"], &raw["spec"]);

        let is_gated = has_gate(spec);
        let release =
            serde_json::from_str::<Release>(text(&metadata["annotations"][RELEASE])).ok().filter(|_| !is_gated);
        let sent_to = release.as_ref().and_then(|release| release.node.clone());
        let node = spec["nodeName"].as_str().map(Name::new).or(sent_to);
        if self.outcome.is_none() && !(mode == Mode::Record && is_placed_by_kueue(metadata)) {
            self.footprint = node.clone().and_then(|node| footprint(node, spec));
        }
        let job = owning_job(metadata);
        if mode == Mode::Record || !(is_gated || release.is_some()) || job == Some(None) {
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
        let index = match membership {
            Some(member) => member.index.as_deref(),
            None => {
                metadata["labels"][COMPLETION_INDEX].as_str().or(metadata["annotations"][COMPLETION_INDEX].as_str())
            }
        };
        let (index, has_moved) =
            (index.and_then(|index| index.parse().ok()), membership.map(|member| &member.group) != gang.as_ref());
        if has_moved && self.manifest().is_some() {
            self.reading = Some(Err("its group cannot change once it has started".to_owned()));
        }
        let release = release.unwrap_or_default();
        self.pod = Some(Pod {
            tie: job.flatten().or(gang.map(Tie::Gang)).unwrap_or(Tie::Alone),
            is_gated,
            is_ready: holds(&raw["status"], "Ready"),
            node,
            pod_set: release.pod_set,
            rank: release.rank,
            index,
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

/// `None` unless it was made from a Job's gated template, and `Some(None)` if the Job has since orphaned it.
fn owning_job(metadata: &Value) -> Option<Option<Tie>> {
    let mut owners = items(&metadata["ownerReferences"]).iter();
    let job = owners.find(|owner| owner["apiVersion"] == "batch/v1" && owner["kind"] == "Job");
    let tie = job.map(|job| Tie::Job { name: text(&job["name"]).into(), uid: text(&job["uid"]).into() });
    (!metadata["annotations"][OF_JOB].is_null()).then_some(tie)
}

/// Then its Workload's placement accounts for it. Kueue annotates all such pods, and older versions labelled them.
fn is_placed_by_kueue(metadata: &Value) -> bool {
    let mut annotations = metadata["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys());
    !metadata["labels"]["kueue.x-k8s.io/tas"].is_null()
        || annotations.any(|key| key.starts_with("kueue.x-k8s.io/podset-") && key.contains("-topology"))
}

fn footprint(node: Name, spec: &Value) -> Option<Footprint> {
    let mut spec = pod_demand(spec);
    spec["nodeName"] = node.as_str().into();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
    let manifest =
        Manifest::read(pod).inspect_err(|fault| tracing::warn!(%node, fault, "a pod is not counted")).ok()?;
    let Spec::Pod(pod) = manifest.spec()? else { return None };
    Some(Footprint { node, takes: pod.template.on_node()? })
}
