//! The typed accounts that explanations are made from. The code that decides fills them in.

mod cycle;
mod diagnosis;
mod holding;
mod limits;
mod reservations;

pub use cycle::CycleAccount;
pub use diagnosis::{Diagnosis, NeverFits, PlacementTrial, Queued, RoomHolder};
pub use limits::{Limit, Limits};
pub use reservations::{HeldRoom, Occupant};

pub use crate::decide::recorder::*;
pub use crate::demand::{ViolatedRule, Violation};
pub use crate::placement::{
    Account, Conflict, DomainRoom, Exclusion, KeptOff, MemberAccount, Refusal, ResourceRoom, RuledOut, Shortage, Spare,
    Unplaceable,
};
pub use crate::quota::Share;
pub use crate::state::{Basis, Expected, Inactivity, Mismatch, NotQueued, SERVICE_AGE};

/// The flavor of every Volcano Queue. A Queue that has children is a cohort, named as this, a dot and the Queue.
pub const VOLCANO_FLAVOR: &str = crate::gangs::volcano::FLAVOR;
