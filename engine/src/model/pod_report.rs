//! What a runner has seen of a workload's real pods, which may differ from their templates.

use serde::{Deserialize, Serialize};

use super::{Name, NameMap, NodeRules, Resources};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodSetReport {
    pub name: Name,
    /// Of the pods that are about to start.
    pub actual: ActualPod,
    /// What the pods that run have grown by since they started, in all. It replaces what was last reported.
    pub excess: Resources,
    pub blocked: Vec<BlockedRank>,
}

/// What the pods of a PodSet turn out to need, once the API server and its webhooks have had their say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActualPod {
    /// Each takes at least this much.
    pub requests: Resources,
    pub node_rules: NodeRules,
}

/// A rank whose pod cannot start on its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockedRank {
    pub rank: u32,
    pub node: Name,
}

/// What reports have left to be done or counted for one admission.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reported {
    /// Its pods need more than the admission gives them, so the next cycle raises it or evicts the workload.
    pub undercharged: bool,
    /// By PodSet, in rising order: the ranks that the next cycle places again.
    pub blocked: NameMap<Vec<u32>>,
    /// In name order: nodes that ranks have had to leave since its pods were last all ready.
    pub avoided: Vec<Name>,
    /// By PodSet.
    pub excess: NameMap<Resources>,
}
