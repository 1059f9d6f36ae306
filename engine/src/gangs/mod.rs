//! Pod groups and PodGroups become workloads, and Volcano's Queues become ClusterQueues.

mod assembly;
pub(crate) mod volcano;
mod volcano_quotas;

pub(crate) use assembly::{Assembly, Member, POD_SET_LIMIT, Previous, assemble, member, of, pods_of};
