//! Queues, cohorts and their quotas.

use serde::{Deserialize, Serialize};

use super::format::Since;
use super::{Amount, Amounts, Labels, Name, Quantity, Selector, Taint, Toleration};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceFlavor {
    pub node_labels: Labels,
    pub node_taints: Vec<Taint>,
    pub tolerations: Vec<Toleration>,
    pub topology: Option<Name>,
}

impl ResourceFlavor {
    /// A node label that the two set to different values.
    pub(crate) fn disagreement(&self, other: &ResourceFlavor) -> Option<&Name> {
        let differs = |(key, value): &(&Name, &Name)| other.node_labels.get(key).is_some_and(|theirs| theirs != *value);
        self.node_labels.iter().find(differs).map(|(key, _)| key)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterQueue {
    pub cohort: Option<Name>,
    pub groups: Vec<ResourceGroup>,
    /// `None` matches no namespace.
    pub namespaces: Option<Selector>,
    pub strategy: QueueingStrategy,
    pub fungibility: Fungibility,
    pub preemption: Preemption,
    pub checks: Vec<CheckRule>,
    pub stop: StopPolicy,
    /// The fair-sharing weight; 1 if unset.
    pub weight: Option<Quantity>,
    /// Whether LocalQueues that used less of late go first (`admissionScope`).
    pub usage_based: bool,
}

impl ClusterQueue {
    /// The checks that apply when the flavors that pass `uses` are used.
    pub(crate) fn required_checks(&self, uses: impl Fn(&Name) -> bool) -> impl Iterator<Item = &Name> {
        let applying = self.checks.iter().filter(move |rule| rule.flavors.is_empty() || rule.flavors.iter().any(&uses));
        applying.map(|rule| &rule.check)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cohort {
    pub parent: Option<Name>,
    pub groups: Vec<ResourceGroup>,
    pub weight: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LocalQueue {
    pub cluster_queue: Name,
    pub stop: StopPolicy,
    pub weight: Option<Quantity>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ResourceGroup {
    pub resources: Vec<Name>,
    pub flavors: Vec<FlavorQuotas>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlavorQuotas {
    pub flavor: Name,
    /// One for each of the group's resources, in that order.
    pub quotas: Vec<Quota>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub nominal: Amount,
    pub borrowing_limit: Option<Amount>,
    pub lending_limit: Option<Amount>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueueingStrategy {
    #[default]
    BestEffortFifo,
    StrictFifo,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopPolicy {
    #[default]
    None,
    Hold,
    HoldAndDrain,
}

/// `flavorFungibility`. The default of each field is Kueue's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fungibility {
    /// `whenCanBorrow: TryNextFlavor`.
    pub try_next_before_borrowing: bool,
    /// `whenCanPreempt: MayStopSearch`.
    pub stop_when_preempting: bool,
    /// `preference: PreemptionOverBorrowing`.
    pub prefer_preemption: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Preemption {
    pub within_queue: PreemptionPolicy,
    pub reclaim: PreemptionPolicy,
    pub while_borrowing: BorrowingPreemption,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum PreemptionPolicy {
    #[default]
    Never,
    LowerPriority,
    LowerOrNewerEqualPriority,
    Any,
}

/// `borrowWithinCohort`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum BorrowingPreemption {
    #[default]
    Never,
    LowerPriority {
        max_priority: Option<i32>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckRule {
    pub check: Name,
    /// Empty for every flavor.
    pub flavors: Vec<Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AdmissionCheck {
    pub controller: Name,
    /// False only if its status says so.
    pub active: bool,
}

/// Volcano's Queue. The engine derives a ClusterQueue or a Cohort from it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoQueue {
    pub parent: Option<Name>,
    pub weight: u32,
    pub guarantee: Amounts,
    pub deserved: Amounts,
    pub capability: Amounts,
    /// The `volcano.sh/hierarchy` path with its weights, from below `root` down to the queue itself.
    pub hierarchy: Vec<(Name, u32)>,
    pub closed: bool,
    /// The billionths to add to each weight of `hierarchy`. Empty if all are whole.
    #[serde(with = "Since::<2>")]
    pub hierarchy_fractions: Vec<u32>,
    /// Queues of higher priority are served first.
    #[serde(with = "Since::<2>")]
    pub priority: i32,
    /// `reclaimable: false`.
    #[serde(with = "Since::<2>")]
    pub unreclaimable: bool,
}

/// The actions of Volcano's scheduler configuration that choose a preemption policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoActions {
    pub reclaim: bool,
    pub preempt: bool,
}
