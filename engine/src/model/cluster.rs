//! Nodes, their topology, and the settings that hold across a cluster.

use serde::{Deserialize, Serialize};

use super::format::Since;
use super::{Amounts, Name, NodeRules, Resources, Selector, Span, Taint, TaintEffect, Toleration};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub(crate) const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The keys of the taints that Kubernetes puts on a node that is not ready, or is silent.
pub const OUTAGE_TAINTS: [&str; 2] = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// A flavor that names this topology gets the one that the HyperNodes make.
pub const HYPERNODE_TOPOLOGY: &str = "volcano.sh/hypernodes";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub allocatable: Amounts,
    pub ready: bool,
    pub cordoned: bool,
    pub taints: Vec<Taint>,
}

impl Node {
    /// Ready, not cordoned, and with no `NoExecute` taint.
    pub fn is_usable(&self) -> bool {
        self.ready && !self.cordoned && self.evicting_taints().next().is_none()
    }

    pub(crate) fn evicting_taints(&self) -> impl Iterator<Item = &Taint> {
        self.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute)
    }

    /// How long its taints let a pod stay. `None` is for ever.
    pub fn tolerated_for<'a>(&self, tolerations: impl Iterator<Item = &'a Toleration> + Clone) -> Option<Span> {
        let limit = |taint| {
            tolerations
                .clone()
                .find(|toleration| toleration.tolerates(taint))
                .map_or(Some(Span(0)), |toleration| toleration.limit)
        };
        self.evicting_taints().filter_map(limit).min()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Topology {
    /// Node labels, widest first.
    pub levels: Vec<Name>,
}

/// Volcano's HyperNode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HyperNode {
    pub tier: u32,
    pub tier_name: Option<Name>,
    pub members: Vec<HyperNodeMember>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HyperNodeMember {
    Node(Name),
    /// A regular expression, found anywhere in a node's name.
    NodesMatching(Name),
    NodesLabelled(Selector),
    HyperNode(Name),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorityClass {
    pub value: i32,
    pub global_default: bool,
    /// `preemptionPolicy: Never`, which only Volcano heeds.
    #[serde(with = "Since::<2>")]
    pub never_preempts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RuntimeClass {
    /// Of each pod.
    pub overhead: Resources,
    /// Its `scheduling`, which the API server adds to each pod.
    #[serde(with = "Since::<2>")]
    pub node_rules: NodeRules,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitRange {
    pub default_limits: Resources,
    pub default_requests: Resources,
    pub container: Bounds,
    pub pod: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub min: Resources,
    pub max: Resources,
}

/// What scheduling reads of Kueue's Configuration. There is one, named [`Configuration::NAME`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Configuration {
    /// Fair sharing is on when there is a strategy.
    pub fair_strategies: Vec<FairStrategy>,
    pub excluded_prefixes: Vec<Name>,
    pub transformations: Vec<Transformation>,
    pub pods_ready: Option<WaitForPodsReady>,
    pub usage_sharing: Option<UsageSharing>,
    /// `waitForPodsReady` is turned off in so many words, and so is not on by default either.
    #[serde(with = "Since::<2>")]
    pub pods_ready_disabled: bool,
}

impl Configuration {
    pub const NAME: &str = "default";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FairStrategy {
    LessThanOrEqualToFinalShare,
    LessThanInitialShare,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transformation {
    pub input: Name,
    pub replace: bool,
    pub multiply_by: Option<Name>,
    pub outputs: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitForPodsReady {
    pub timeout: Span,
    /// How long pods that were ready may be unready again; `None` for no limit.
    pub recovery_timeout: Option<Span>,
    pub block_admission: bool,
    /// `requeuingStrategy.timestamp: Creation`.
    pub keep_queue_time: bool,
    pub backoff_limit: Option<u32>,
    pub backoff_base: Span,
    pub backoff_max: Span,
}

impl WaitForPodsReady {
    /// Kueue's.
    pub const DEFAULT: WaitForPodsReady = WaitForPodsReady {
        timeout: Span::seconds(30 * 60),
        recovery_timeout: Some(Span::seconds(30 * 60)),
        block_admission: false,
        keep_queue_time: false,
        backoff_limit: None,
        backoff_base: Span::seconds(60),
        backoff_max: Span::seconds(3600),
    };
}

/// `admissionFairSharing`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UsageSharing {
    pub half_life: Span,
    pub sampling_interval: Span,
    /// 1 for a resource that is not listed.
    pub weights: Resources,
}
