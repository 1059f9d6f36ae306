//! The plain data that is logged, and that snapshots hold.
//!
//! Stored bytes and state digests follow the order of these fields and variants. So append a variant, and mark what
//! is new with its format, as `format.rs` shows.

mod admission;
mod change;
mod cluster;
pub(crate) mod digest;
mod fact;
mod format;
mod gang;
mod lease;
mod names;
mod object;
mod pod;
mod pod_report;
mod policy;
mod quantity;
mod queue;
mod record;
mod resize;
mod separation;
mod size;
mod time;
mod training;
mod workload;

pub use admission::*;
pub use change::*;
pub use cluster::*;
pub use fact::*;
pub use format::{FORMAT, in_format};
pub use gang::*;
pub use lease::*;
pub use names::*;
pub use object::*;
pub use pod::*;
pub use pod_report::*;
pub use policy::*;
pub use quantity::*;
pub use queue::*;
pub use record::*;
pub use resize::*;
pub use separation::*;
pub use time::*;
pub use training::*;
pub use workload::*;
