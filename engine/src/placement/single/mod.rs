//! One PodSet, or a group of a leader and its workers. Whether it fits is exact.

mod cover;
mod least_spread;
pub(super) mod pack;
