//! Pod groups and PodGroups become workloads, and Volcano's Queues become ClusterQueues.

mod assembly;
pub(crate) mod volcano;

pub(crate) use assembly::{Assembly, Previous, assemble, of, pods_of};
