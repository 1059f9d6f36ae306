//! What the bridge knows of a pod.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use usher_engine::model::{Amount, Name, Timestamp};

use super::Traced;
use super::needs::Needs;

#[derive(Debug)]
pub(crate) struct Pod {
    pub(crate) owner: PodOwner,
    pub(crate) is_gated: bool,
    pub(crate) is_ready: bool,
    /// The bridge has begun to delete it.
    pub(crate) is_dismissed: bool,

    /// The node that it is bound to, or else was sent to.
    pub(crate) node: Option<Name>,
    /// The PodSet and the rank that it was given when its gate was lifted.
    pub(crate) pod_set: Option<Name>,
    pub(crate) rank: Option<u32>,
    /// The number in its index label, if it is of a gang.
    pub(crate) index: Option<u64>,
    /// What its job's template was marked with.
    pub(crate) role: Name,
    pub(crate) revision: u64,
    /// When its grace period ends, if it is being deleted.
    pub(crate) deadline: Option<Timestamp>,
    pub(crate) needs: Needs,
}

/// The workload that a pod belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum PodOwner {
    /// Of a job of this kind. [`Cluster::trace`](super::Cluster::trace) says which.
    Job {
        kind: Name,
        traced: Option<Traced>,
    },
    Gang(Name),
    Standalone,
}

/// The annotation that is written as a gate is lifted. It is all that a restarted bridge needs to know of that.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Release {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) gang: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<Traced>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pod_set: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) rank: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<Name>,
    /// The fields of `spec` that the bridge then changed or a resize may, as they were, so that the pod keeps its shape in usher.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub(crate) asked: serde_json::Map<String, Value>,
    /// What it then took of a node, which tells if it is resized later.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) takes: BTreeMap<Name, Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) at: Option<Timestamp>,
    /// Set as a Job stops tracking the pod, which must then be deleted whatever happens next.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) dismissed: bool,
}

/// Then its Workload's placement accounts for it. Kueue annotates all such pods, and older versions labelled them.
pub(super) fn is_placed_by_kueue(metadata: &Value) -> bool {
    let mut annotations = metadata["annotations"].as_object().into_iter().flat_map(|annotations| annotations.keys());
    !metadata["labels"]["kueue.x-k8s.io/tas"].is_null()
        || annotations.any(|key| key.starts_with("kueue.x-k8s.io/podset-") && key.contains("-topology"))
}
