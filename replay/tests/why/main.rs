//! Explanations of logs that the simulator wrote.

mod admitted;
mod evicted;
mod fixes;
mod limits;
mod nodes;
mod policy;
mod properties;
mod resized;
mod root_causes;
mod scenario;
mod waiting;
