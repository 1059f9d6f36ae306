//! The hash-chained log, snapshots and indexes of usher. docs/log-format.md gives the bytes.
//!
//! Records go in through [`Append`] and come out through [`History`]. The store never folds them: state reaches it,
//! and leaves it, as a stream of facts.

mod backup;
mod bundle;
mod carried;
mod chain;
mod data_dir;
mod disk;
mod error;
mod frame;
mod head_file;
mod header;
mod history;
mod index;
mod interest;
mod memory;
mod open_files;
mod operations;
mod point;
mod postgres;
mod prefix;
mod reader;
mod records;
mod recovery;
mod retention;
mod segment;
mod snapshot;
mod writer;

pub use backup::{BackedUp, backup, import};
pub use bundle::Bundle;
pub use carried::Carried;
pub use chain::{Append, Chain};
pub use data_dir::DataDir;
pub use disk::{Disk, DiskFile};
#[cfg(feature = "simulation")]
pub use disk::{Fault, SimulatedDisk};
pub use error::{Error, Result};
pub use history::{History, SaveSnapshot};
pub use index::{Batch, Index, Receipt};
pub use interest::{Interest, check_interest, with_same_interest};
pub use memory::{MemoryHistory, MemoryLog};
pub use operations::{Salvaged, copy, prune, salvage};
pub use point::{Head, Point, Target};
pub use postgres::{Lease, Postgres, PostgresHistory, PostgresWriter, cryptography};
pub use prefix::Prefix;
pub use reader::Reader;
pub use records::{Entry, Frames, Records};
pub use retention::snapshot_due;
pub use snapshot::{Snapshot, StateAt};
pub use writer::{Options, Writer};
