//! The model, `apply`, `decide`, and the driver that the server, the simulator and what-ifs share.
//!
//! There is no I/O, clock, thread, randomness, float or async here, and no YAML or JSON.

pub mod model;

mod apply;
mod decide;
mod digest;
mod driver;
mod effective;
mod gang;
mod hierarchy;
mod placement;
mod quota;
mod request;
mod shape;
mod state;
mod volcano;
mod wants;

pub use driver::{Divergence, Driver, Journal, Receipt, Request};
pub use request::{Action, Applied, Archive, Problem, Refused};
pub use state::{Live, Phase, QuotaHolder, SlotUsage, State};

/// The typed accounts that explanations are made from.
pub mod explain {
    pub use crate::decide::{
        CycleAccount, Diagnosis, FlavorTrial, Grade, HeadAccount, HeadOutcome, NeverFits, OrderRule, PassedOver,
        PlacementTrial, Queued, ResourceTrial, RoomHolder, Spared, Trial,
    };
    pub use crate::effective::{ViolatedRule, Violation};
    pub use crate::placement::{Account, DomainRoom, Exclusion, MemberAccount, Refusal, RuledOut, Unplaceable};
    pub use crate::quota::Share;
    pub use crate::state::{Inactivity, Sidelined};
    pub use crate::wants::Mismatch;
}

/// Nodes, domains and ranks, as views need them.
pub mod nodes {
    pub use crate::placement::{Domains, HYPERNODE_TOPOLOGY, NodePath, NodeUsage, Rank, RankFallback, Ranks};
}

/// Numbers that are part of the rules.
pub mod rules {
    pub use crate::decide::PREEMPTION_LOOP_LIMIT;
    pub use crate::hierarchy::DEPTH_LIMIT;
    pub use crate::state::CROWD;
}
