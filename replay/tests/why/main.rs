//! Explanations of logs that the simulator wrote.

mod admitted;
mod evicted;
mod fixes;
mod properties;
mod scenario;
mod waiting;
