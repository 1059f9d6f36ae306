//! Cohort trees compiled to flat tables, and the quota arithmetic on them.

mod build;
mod ledger;
mod share;
mod tree;

pub(crate) use build::{QueueQuota, build};
pub(crate) use ledger::Ledger;
pub use share::Share;
pub(crate) use tree::{Cell, CellId, Member, MemberId, QueueId, Slot, Tree, UNLIMITED};
