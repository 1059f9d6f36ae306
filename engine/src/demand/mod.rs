//! What a pod and a workload ask for, after LimitRanges, overhead and transformations.

mod defaults;
mod pod;
mod shape;

pub(crate) use defaults::PodDefaults;
pub use pod::{ViolatedRule, Violation};
pub(crate) use shape::{PodShape, Shape, lacking};
