//! Pod groups and PodGroups become workloads, and Volcano's Queues become ClusterQueues.

mod assembly;
pub(crate) mod volcano;
mod volcano_quotas;

pub(crate) use assembly::{Assembly, Previous, assemble, of, pods_of};
