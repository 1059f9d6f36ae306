//! Keeps pods apart: by host ports, required anti-affinity and exclusive topology.
//!
//! Other workloads' pods bar nodes to a member. Within a gang, a member that is concerned asks for one more resource,
//! its mark, of which a node has none left once it holds a pod that the member conflicts with.

mod labels;
mod marks;
mod pods;
mod residents;

pub use marks::KeptOff;
pub(super) use marks::{Marks, cost, inner_conflicts, kept_off};
pub use pods::Conflict;
pub(crate) use pods::Pods;
pub(super) use residents::{Moves, Residents};
