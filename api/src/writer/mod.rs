//! The one owner of the state. [`Core`] has no thread or clock of its own, so that a simulation can drive it.

mod catalogue;
mod core;
mod journal;
mod recovery;
mod storage;
pub(crate) mod thread;

pub use self::core::{Commit, Core, Outcome, Precondition, Snapshot, Tally, Write};
pub use catalogue::Catalogue;
pub(crate) use storage::Opened;
pub use storage::Storage;
