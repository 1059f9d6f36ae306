//! Pods and the groups that make gangs of them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::format::Since;
use super::{Compactness, Name, NameMap, PodTemplate, Selector, Separation, Terms, TopologyRequest};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pod {
    pub template: Arc<PodTemplate>,
    pub phase: PodPhase,
    pub purpose: PodPurpose,
    /// With no labels, which its object has.
    #[serde(with = "Since::<2>")]
    pub separation: Option<Arc<Separation>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodPhase {
    /// Pending or running.
    Live,
    Succeeded,
    /// Failed, or for a gang's member also terminating or unknown.
    Lost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum PodPurpose {
    /// Bound to a node by someone else. It takes room there while it is live.
    Outside {
        node: Name,
    },
    Member(Box<Membership>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    /// The gang's name in the Pod's namespace, which is also its workload's.
    pub group: Name,
    /// Volcano's task or Kueue's role hash. May be empty.
    pub role: Name,
    pub topology: Option<Arc<TopologyRequest>>,
    /// The text of the Pod's index label, which may be no number.
    pub index: Option<Name>,
    /// Set for a Kueue Pod group, which has no object of its own. Otherwise the group is a [`PodGroup`].
    pub declared: Option<DeclaredGroup>,
    /// The rank that it leaves once it has succeeded, if its runner states one.
    #[serde(with = "Since::<2>")]
    pub done_rank: Option<u32>,
    /// As for a [`PodSet`](super::PodSet).
    #[serde(with = "Since::<2>")]
    pub protected: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeclaredGroup {
    pub terms: Terms,
    pub total: u32,
}

/// Volcano's PodGroup.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodGroup {
    pub terms: Terms,
    pub min_member: u32,
    pub min_per_role: NameMap<u32>,
    pub topology: Option<Compactness>,
    pub sub_groups: Vec<SubGroupPolicy>,
    /// Marks all its Pods, as for a [`PodSet`](super::PodSet).
    #[serde(with = "Since::<2>")]
    pub protected: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SubGroupPolicy {
    pub name: Name,
    pub selector: Selector,
    pub label_keys: Vec<Name>,
    pub size: u32,
    pub min_sub_groups: u32,
    pub topology: Option<Compactness>,
}

/// Why the Pods that have arrived are not yet a gang.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GangGap {
    MissingPodGroup,
    NotEnoughPodsOfRole {
        role: Name,
        has: u32,
        needs: u32,
    },
    NotEnoughSubGroups {
        policy: Name,
        has: u32,
        needs: u32,
    },
    NotEnoughPods {
        has: u32,
        needs: u32,
    },
    /// Two Pods of a Kueue Pod group name different queues or totals.
    PodsDisagree {
        one: Name,
        other: Name,
    },
    TooManyPodSets {
        has: u32,
        limit: u32,
    },
}
