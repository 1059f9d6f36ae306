//! Nodes, their free capacity, and where pods go.
//!
//! A [`Fleet`] holds the nodes and what is charged to them, and [`WorkingNodes`] is a copy that places gangs.
//! Nothing here knows of queues or quotas. Every answer is a function of the current objects and charges alone.

mod account;
mod budget;
mod fleet;
mod gang;
mod kept;
mod merge;
mod multi;
mod openings;
mod plan;
mod problem;
mod ranks;
mod search_state;
mod separation;
mod single;
mod vacancies;
mod working_nodes;

#[cfg(test)]
mod tests;

pub use account::{Account, DomainRoom, MemberAccount, ResourceRoom, RuledOut, Shortage, Spare};
pub(crate) use fleet::Fleet;
pub use fleet::eligibility::Exclusion;
pub use fleet::nodes::NodeUsage;
pub use fleet::{Domains, NodePath};
pub(crate) use gang::{Gang, Kept, Member};
pub use gang::{Refusal, Unplaceable};
pub(crate) use ranks::{KnownPod, ranks};
pub use ranks::{Rank, RankFallback, Ranks};
pub(crate) use separation::Pods;
pub use separation::{Conflict, KeptOff};
pub(crate) use vacancies::{Vacancies, Vacancy};
pub(crate) use working_nodes::{Effort, WorkingNodes};
