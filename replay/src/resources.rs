//! Which resources are accelerators, and which resource to name first.

use usher_engine::model::{CPU, MEMORY, nanos_per_amount};

/// Words in the names of extended resources that do no computing: network devices, host devices, and resold capacity.
const OTHER_DEVICES: &str = "rdma roce ib infiniband hca efa eni nic nics net netdevice network networks networking \
    sriov vf mlnx mellanox ip ipv4 privateipv4address bandwidth kvm tun fuse vhost sgx cpu memory storage disk license";

/// Kubernetes does not mark accelerators, and each vendor names its own. So every extended resource counts, unless its
/// name shows it to be something else.
pub fn is_accelerator(resource: &str) -> bool {
    let resource = resource.to_ascii_lowercase();
    let is_other = |word| OTHER_DEVICES.split(' ').any(|other| other == word);
    let is_extended = resource.split_once('/').is_some_and(|(domain, _)| !domain.ends_with("kubernetes.io"));
    resource.contains("gpu")
        || unit(&resource).is_some()
        || (is_extended && !resource.split(['/', '.', '-', '_']).any(is_other))
}

/// Sorts what is scarce first: whole GPUs and TPUs, other accelerators, other devices, cpu, memory, and then the rest.
pub fn scarcity(resource: &str) -> u8 {
    match resource {
        _ if unit(resource).is_some() => 0,
        _ if is_accelerator(resource) => 1,
        _ if resource.contains('/') => 2,
        CPU => 3,
        MEMORY => 4,
        _ => 5,
    }
}

/// What people call one of an accelerator, if they have a word for it.
pub(crate) fn unit(resource: &str) -> Option<&'static str> {
    match resource.rsplit('/').next() {
        Some("gpu") => Some("GPU"),
        Some("tpu") => Some("TPU"),
        _ => None,
    }
}

pub(crate) fn is_in_bytes(resource: &str) -> bool {
    resource == MEMORY || resource.ends_with("storage") || resource.starts_with("hugepages-")
}

/// Amounts times milliseconds, as hours of one core, byte or device.
pub(crate) fn hours(resource: &str, area: i128) -> f64 {
    area as f64 / (3.6e15 / nanos_per_amount(resource) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_vendors_accelerator_counts_and_other_devices_do_not() {
        let accelerators = "gpu amd.com/gpu nvidia.com/mig-1g.5gb gpu.intel.com/i915 google.com/tpu \
            aws.amazon.com/neuron aws.amazon.com/neuroncore habana.ai/gaudi huawei.com/Ascend910 example.com/new-chip";
        let others = "cpu memory pods hugepages-2Mi rdma/hca_shared_devices_a vpc.amazonaws.com/efa \
            vpc.amazonaws.com/pod-eni intel.com/sriov_netdevice devices.kubevirt.io/kvm kubernetes.io/batch-cpu";
        accelerators.split(' ').for_each(|name| assert!(is_accelerator(name), "{name}"));
        others.split(' ').for_each(|name| assert!(!is_accelerator(name), "{name}"));
    }

    #[test]
    fn an_accelerator_is_named_before_a_network_card() {
        let mut names = ["memory", "cpu", "example.com/rdma", "habana.ai/gaudi", "nvidia.com/gpu"];
        names.sort_by_key(|name| scarcity(name));
        assert_eq!(names, ["nvidia.com/gpu", "habana.ai/gaudi", "example.com/rdma", "cpu", "memory"]);
    }
}
