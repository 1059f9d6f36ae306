//! One version of one of the cluster's objects, reduced to what the bridge needs.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name};

use super::pod::{Footprint, Pod};
use super::trim::{items, text, trimmed};
use super::{Mode, Resource, Served};
use crate::manifest::Manifest;
use crate::vocabulary::{GATE, OF_JOB, QUEUE_NAME, SOURCE_UID};

#[derive(Debug)]
pub(crate) struct Object {
    pub(crate) served: Arc<Served>,
    pub(crate) key: Key,
    pub(crate) uid: Name,
    pub(crate) version: Name,
    pub(crate) is_deleting: bool,
    /// How it ended, for a Job, a Pod or a Workload.
    pub(crate) outcome: Option<Outcome>,
    /// Trimmed. Null unless the bridge has more to do with it than to copy it.
    pub(crate) json: Value,
    /// What usher is sent, or why it cannot be. `None` if it is not for usher.
    pub(crate) reading: Option<Result<Arc<Manifest>, String>>,
    /// Set for a pod that takes room on a node.
    pub(crate) footprint: Option<Footprint>,
    /// Set for a pod that has or had the bridge's gate.
    pub(crate) pod: Option<Pod>,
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
            outcome: outcome(served.resource, &raw["status"]),
            json: Value::Null,
            reading: None,
            footprint: None,
            pod: None,
        };
        let kept = || trimmed(served.resource, raw);
        match (served.resource, mode) {
            (Resource::Pod, _) => object.read_pod(raw, mode),
            (Resource::Job, _) if metadata["labels"][QUEUE_NAME].is_null() && !gates_its_pods(raw) => {}
            (Resource::Workload, Mode::Control) => {}
            (Resource::Webhooks, _) => object.json = kept(),
            (Resource::Job | Resource::PodGroup | Resource::Namespace, _) => {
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

    pub(super) fn read(&self, mut json: Value) -> Result<Arc<Manifest>, String> {
        json["apiVersion"] = json!(self.served.api.api_version);
        json["kind"] = json!(self.served.api.kind);
        json["metadata"]["labels"][SOURCE_UID] = json!(self.uid);
        Manifest::read(json).map(Arc::new)
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.served.api.kind, self.key)
    }
}

pub(crate) fn has_gate(pod_spec: &Value) -> bool {
    items(&pod_spec["schedulingGates"]).iter().any(|gate| gate["name"] == GATE)
}

/// Whether a Job's pods wait for the bridge.
pub(crate) fn gates_its_pods(job: &Value) -> bool {
    let template = &job["spec"]["template"];
    has_gate(&template["spec"]) && !template["metadata"]["annotations"][OF_JOB].is_null()
}

pub(super) fn holds(status: &Value, condition: &str) -> bool {
    items(&status["conditions"]).iter().any(|stated| stated["type"] == condition && stated["status"] == "True")
}

fn outcome(resource: Resource, status: &Value) -> Option<Outcome> {
    let (succeeded, failed) = match resource {
        Resource::Pod => (status["phase"] == "Succeeded", status["phase"] == "Failed"),
        Resource::Job => (holds(status, "Complete"), holds(status, "Failed")),
        Resource::Workload => (holds(status, "Finished"), false),
        _ => return None,
    };
    succeeded.then_some(Outcome::Succeeded).or(failed.then_some(Outcome::Failed))
}
