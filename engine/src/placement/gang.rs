//! What is asked of the placer, and how it says no.

use super::Pods;
use crate::model::{Amounts, Compactness, Level, Name, NodeRules, Placement, Separation, TopologyRequest};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is proved that no placement exists.
    DoesNotFit,
    /// The search stopped with neither a placement nor a proof.
    BudgetSpent,
}

/// PodSets that are placed together or not at all.
#[derive(Clone, Debug)]
pub(crate) struct Gang<'a> {
    pub(crate) members: Vec<Member<'a>>,
    /// A level that is required or preferred of all members together.
    pub(crate) whole: Option<&'a Compactness>,
    /// Whether to avoid nodes with a taint that is tolerated only for a time.
    pub(crate) lasting: bool,
}

impl Gang<'_> {
    pub(crate) fn pods(&self) -> usize {
        self.members.iter().map(|member| member.count as usize).sum()
    }

    pub(crate) fn requires_a_level(&self) -> bool {
        let own = self.members.iter().filter_map(|member| member.request?.compactness.as_ref());
        own.chain(self.whole).any(|compactness| matches!(compactness, Compactness::Required(_)))
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member<'a> {
    pub(crate) flavor: &'a Name,
    pub(crate) count: u32,
    /// Includes the pod's slot in `pods`.
    pub(crate) per_pod: &'a Amounts,
    pub(crate) rules: &'a NodeRules,
    pub(crate) request: Option<&'a TopologyRequest>,
    /// `None` for pods that no rule keeps apart from others.
    pub(crate) pods: Option<Pods<'a>>,
    pub(crate) kept: Option<Kept<'a>>,
}

/// A placement that is already charged. Its ranks stay where they are, except those on failed nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept<'a> {
    pub(crate) placement: &'a Placement,
    pub(crate) failed: &'a [Name],
}

/// Why a gang cannot be placed however much room there is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unplaceable {
    NoTopology {
        flavor: Name,
    },
    NoSuchLevel {
        flavor: Name,
        level: Level,
    },
    /// A size is 0 or does not divide the count or the slice around it, or the levels widen.
    UnevenSlices,
    /// The pods that stay are not in one known domain of a level that binds the others.
    Unpinnable,
    /// A PodSet has more Jobs that each need a domain of their own.
    TooManyExclusiveJobs {
        limit: usize,
    },
}

impl<'a> Member<'a> {
    pub(super) fn separation(&self) -> &'a Separation {
        self.pods.map_or(Separation::NONE, Pods::separation)
    }

    pub(super) fn group(&self) -> Option<&'a Name> {
        self.request?.group.as_ref()
    }
}
