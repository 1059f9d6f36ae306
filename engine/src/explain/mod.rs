//! The typed accounts that explanations are made from. The code that decides fills them in.

mod cycle;
mod diagnosis;

pub use cycle::CycleAccount;
pub use diagnosis::{Diagnosis, NeverFits, PlacementTrial, Queued, RoomHolder};

pub use crate::decide::recorder::*;
pub use crate::demand::{ViolatedRule, Violation};
pub use crate::placement::{Account, DomainRoom, Exclusion, MemberAccount, Refusal, RuledOut, Unplaceable};
pub use crate::quota::Share;
pub use crate::state::{Inactivity, Mismatch, NotQueued};
