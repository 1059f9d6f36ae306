//! Explanations of logs that the simulator wrote.

mod admitted;
mod evicted;
mod fixes;
mod properties;
mod story;
mod waiting;
