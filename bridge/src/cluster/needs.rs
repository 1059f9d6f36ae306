//! What a real pod needs of a node, and whether it has got one.

use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::{self, Amounts, Name, PodTemplate, Spec, Timestamp};
use usher_manifests::{parse_quantity, parse_time};

use super::pod::Release;
use super::trim::{items, pod_demand, text};
use crate::manifest::Manifest;
use crate::neighbours::Neighbour;

pub(crate) const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Footprint {
    pub(crate) node: Name,
    pub(crate) takes: Amounts,
    /// `None` if a placement stands for the pod itself.
    pub(crate) neighbour: Option<Arc<Neighbour>>,
}

#[derive(Debug)]
pub(crate) struct Needs {
    /// While it is gated: its size and its node rules, after all that the API server and webhooks have added.
    pub(crate) asks: Option<Arc<PodTemplate>>,
    /// What it took of a node as its gate was lifted. Empty if that is not known.
    pub(crate) started_with: Amounts,
    /// Since when kube-scheduler has found no node for it.
    pub(crate) unschedulable_since: Option<Timestamp>,
    /// Something would make it again if it were deleted.
    pub(crate) has_controller: bool,
}

impl Needs {
    pub(super) fn of(pod: &Value, is_gated: bool, release: &Release) -> Needs {
        let spec = &pod["spec"];
        let asks = || {
            let mut asks = pod_demand(spec);
            (asks["nodeSelector"], asks["tolerations"]) = (spec["nodeSelector"].clone(), spec["tolerations"].clone());
            asks["affinity"] = json!({"nodeAffinity": {REQUIRED: spec["affinity"]["nodeAffinity"][REQUIRED]}});
            template_of(asks)
        };
        // A pod's condition keeps the time at which it was gated.
        let since = unschedulable_since(pod).map(|since| since.max(release.at.unwrap_or(since)));
        Needs {
            asks: is_gated.then(asks).flatten(),
            started_with: release.takes.iter().map(|(resource, &amount)| (resource.clone(), amount)).collect(),
            unschedulable_since: since,
            has_controller: items(&pod["metadata"]["ownerReferences"]).iter().any(|owner| owner["controller"] == true),
        }
    }
}

impl Footprint {
    pub(super) fn of(node: Name, pod: &Value) -> Option<Footprint> {
        let mut spec = pod_demand(&pod["spec"]);
        // A resize that the node can never grant is not counted. Any other counts from when it is asked for.
        let is_infeasible = condition(pod, "PodResizePending")["reason"] == "Infeasible";
        for (list, statuses) in [("containers", "containerStatuses"), ("initContainers", "initContainerStatuses")] {
            for (at, container) in items(&pod["spec"][list]).iter().enumerate() {
                let status = items(&pod["status"][statuses]).iter().find(|status| status["name"] == container["name"]);
                let Some(status) = status.filter(|status| !status["resources"].is_null()) else { continue };
                let resources = &mut spec[list][at]["resources"];
                if is_infeasible {
                    *resources = json!({});
                }
                raise(&mut resources["requests"], &status["resources"]["requests"]);
                raise(&mut resources["requests"], &status["allocatedResources"]);
            }
        }
        Some(Footprint { node, takes: template_of(spec)?.on_node()?, neighbour: Some(Neighbour::of(pod).into()) })
    }

    /// The part of it that is more than `charged`.
    pub(crate) fn beyond(&self, charged: &Amounts) -> Option<Footprint> {
        let more = self.takes.iter().map(|(name, amount)| (name.clone(), amount - charged.get(name).unwrap_or(&0)));
        let takes: Amounts = more.filter(|&(_, amount)| amount > 0).collect();
        (!takes.is_empty()).then(|| Footprint { node: self.node.clone(), takes, neighbour: None })
    }
}

pub(crate) fn template_of(spec: Value) -> Option<Arc<PodTemplate>> {
    read_spec(spec, "a pod is not counted").map(|pod| pod.template)
}

/// Reads a pod's `spec` as usher would, or else logs the warning.
pub(crate) fn read_spec(mut spec: Value, warning: &str) -> Option<model::Pod> {
    spec["nodeName"] = "node".into();
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec});
    let manifest = Manifest::read(pod).inspect_err(|fault| tracing::warn!(fault, "{warning}")).ok()?;
    if let Spec::Pod(pod) = manifest.spec()? { Some(pod.clone()) } else { None }
}

/// The affinity with this added: one of the terms must match, so each gets the requirement.
pub(crate) fn on_named_node(affinity: &Value, node: &str) -> Value {
    let mut terms = items(&affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]).to_vec();
    terms.resize(terms.len().max(1), json!({}));
    for term in &mut terms {
        let named = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        term["matchFields"] = items(&term["matchFields"]).iter().cloned().chain([named]).collect();
    }
    let mut affinity = affinity.clone();
    affinity["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": terms});
    affinity
}

/// Whether any pod template in a job names its node.
pub(super) fn names_a_node(job: &Value) -> bool {
    match job {
        Value::Object(fields) if fields.contains_key("containers") => !text(&job["nodeName"]).is_empty(),
        Value::Object(fields) => fields.values().any(names_a_node),
        Value::Array(items) => items.iter().any(names_a_node),
        _ => false,
    }
}

/// Not while it waits for a claim or for its own victims, which another node would not help.
fn unschedulable_since(pod: &Value) -> Option<Timestamp> {
    let scheduled = condition(pod, "PodScheduled");
    let is_unbound = text(&pod["spec"]["nodeName"]).is_empty() && text(&pod["status"]["nominatedNodeName"]).is_empty();
    if !is_unbound || scheduled["reason"] != "Unschedulable" {
        return None;
    }
    let message = text(&scheduled["message"]).to_lowercase().replace(' ', "");
    let waits_for_claim = ["volumeclaim", "resourceclaim"].iter().any(|claim| message.contains(claim));
    (!waits_for_claim).then(|| parse_time(text(&scheduled["lastTransitionTime"])).unwrap_or_default())
}

fn condition<'a>(pod: &'a Value, kind: &str) -> &'a Value {
    items(&pod["status"]["conditions"]).iter().find(|condition| condition["type"] == kind).unwrap_or(&Value::Null)
}

fn raise(requests: &mut Value, to: &Value) {
    for (resource, amount) in to.as_object().into_iter().flatten() {
        let quantity = |value: &Value| parse_quantity(resource, text(value)).ok();
        if quantity(amount) > quantity(&requests[resource]) {
            requests[resource] = amount.clone();
        }
    }
}
