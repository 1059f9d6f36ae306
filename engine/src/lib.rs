//! The model, `apply`, `decide`, and the driver that the server, the simulator and what-ifs share.
//!
//! There is no I/O, clock, thread, randomness, float or async here, and no YAML or JSON.

// Highest first. A module imports only those below it, which `tests/layers.rs` checks.
mod driver;

pub mod explain;

mod decide;

mod request;

mod apply;

mod state;

mod placement;

mod quota;

mod gangs;

mod demand;

pub mod rules;

pub mod model;

pub use driver::{Divergence, Driver, Journal, Receipt, Request};
pub use request::{Action, Applied, Archive, Forbidden, Problem, Refused, limits};
pub use state::{Live, Phase, QuotaHolder, SlotUsage, State};

/// Nodes, domains and ranks, as views need them.
pub mod nodes {
    pub use crate::model::HYPERNODE_TOPOLOGY;
    pub use crate::placement::{Domains, NodePath, NodeUsage, Rank, RankFallback, Ranks};
}
