//! Nodes, their free capacity, and where pods go.
//!
//! A [`Fleet`] holds the nodes and what is charged to them, and a [`Sketch`] is a working copy that places gangs.
//! Nothing here knows of queues or quotas. Every answer is a function of the current objects and charges alone.

mod account;
mod beam;
mod bind;
mod board;
mod budget;
mod cache;
mod cover;
mod eligibility;
mod fleet;
mod fronts;
mod hypernodes;
mod kept;
mod nodes;
mod pack;
mod plan;
mod problem;
mod ranks;
mod room;
mod search;
mod sequence;
mod sites;
mod sketch;
mod table;
mod ties;
mod tighten;
mod tree;
mod weights;

#[cfg(test)]
mod tests;

pub use account::{Account, DomainRoom, MemberAccount, RuledOut};
pub use eligibility::Exclusion;
pub(crate) use fleet::Fleet;
pub use fleet::{Domains, NodePath};
pub use nodes::NodeUsage;
pub use problem::Unplaceable;
pub(crate) use ranks::{KnownPod, ranks};
pub use ranks::{Rank, RankFallback, Ranks};
pub(crate) use sketch::Sketch;

use crate::model::{Amounts, Compactness, Name, NodeRules, Placement, TopologyRequest};

/// A flavor that names this topology gets the one that the HyperNodes make.
pub const HYPERNODE_TOPOLOGY: &str = "volcano.sh/hypernodes";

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
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member<'a> {
    pub(crate) flavor: &'a Name,
    pub(crate) count: u32,
    /// Includes the pod's slot in `pods`.
    pub(crate) per_pod: &'a Amounts,
    pub(crate) rules: &'a NodeRules,
    pub(crate) request: Option<&'a TopologyRequest>,
    pub(crate) kept: Option<Kept<'a>>,
}

/// A placement that is already charged. Its ranks stay where they are, except those on failed nodes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept<'a> {
    pub(crate) placement: &'a Placement,
    pub(crate) failed: &'a [Name],
}
