//! The one owner of the state. [`Core`] has no thread or clock of its own, so that a simulation can drive it.

mod catalogue;
mod clock;
mod core;
mod election;
mod following;
mod handle;
mod journal;
mod leases;
mod recovery;
mod setup;
mod startup_files;
mod storage;
mod thread;
mod workers;

use std::thread::{Builder, JoinHandle};

pub use self::core::{Commit, Core, Outcome, Precondition, Snapshot, Write};
pub use catalogue::Catalogue;
pub(crate) use election::Election;
pub(crate) use handle::{Handle, WriterThread};
pub use recovery::Stops;
pub(crate) use setup::Setup;
pub(crate) use startup_files::StartupFiles;
pub(crate) use storage::OpenLog;
pub use storage::Storage;
pub(crate) use thread::start;

fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> JoinHandle<T> {
    Builder::new().name(format!("usher-{name}")).spawn(work).expect("the system has room for a thread")
}
