//! What a pod and a workload ask for, after LimitRanges, overhead and transformations.

mod defaults;
mod pod;
mod shape;
mod size;

pub(crate) use defaults::PodDefaults;
pub use pod::{ViolatedRule, Violation};
pub(crate) use shape::{PodShape, Restraints, Shape};
pub(crate) use size::{floor, lacking, live_pods, surplus, total_floor};
