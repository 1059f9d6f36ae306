//! The most that input may hold. Past one of these, [`Error::is_limit`](crate::Error::is_limit) is true.

pub use usher_engine::limits::{COPIED_VALUES, EXPRESSIONS, RULE_VALUES};

/// Bytes of one manifest file. A timeline has no such limit.
pub const FILE_BYTES: usize = 1 << 31;
/// Bytes of one line of a timeline.
pub const LINE_BYTES: usize = 16 << 20;
/// Lists and mappings inside one another.
pub const NESTING: usize = 100;
/// Values in one document. The items of a List count one at a time.
pub const DOCUMENT_VALUES: usize = 10_000_000;
/// Values that the anchors and aliases of one YAML file copy.
pub const ALIASED_VALUES: usize = 2_000_000;
/// Objects in one batch of manifests.
pub const OBJECTS: usize = 1_000_000;
/// Workloads that one batch makes from the replicas of Deployments and LeaderWorkerSets.
pub const REPLICAS: usize = 20_000;
/// Encoded bytes of what is kept of one object.
pub const OBJECT_BYTES: usize = 2 << 20;

pub const NAME_LENGTH: usize = 253;
/// Of a namespace, a PodSet's name, a label's value, or a label's name after its prefix.
pub const LABEL_LENGTH: usize = 63;
/// Entries of one mapping of labels or resources.
pub const LABELS: usize = 512;
/// Entries of a list that has no limit of its own.
pub const LIST_ENTRIES: usize = 100_000;
/// Annotations of an object or a template, and again its labels and the fields of its metadata.
pub const ANNOTATIONS: usize = 4096;
/// Of one pod.
pub const TOLERATIONS: usize = 1024;
/// Required terms of one pod.
pub const ANTI_AFFINITY_TERMS: usize = 256;
/// Of one Node.
pub const TAINTS: usize = 64;
/// Of one label selector.
pub const SELECTOR_EXPRESSIONS: usize = 64;
/// The resources that one LimitRange names.
pub const RANGE_RESOURCES: usize = 64;
/// The members of one HyperNode that are patterns or selectors, and so are tried on every node.
pub const NODE_MATCHERS: usize = 256;
/// Bytes of one such pattern once it is compiled.
pub const PATTERN_BYTES: usize = 16 << 10;
/// Of one AppWrapper.
pub const COMPONENTS: usize = 1024;
/// Notices that are listed for one object.
pub const NOTICES: usize = 256;

pub const POD_SETS: usize = 18;
/// PodSets of a workload in a Volcano queue.
pub const VOLCANO_POD_SETS: usize = 4096;
/// Of one PodGroup.
pub const SUB_GROUP_POLICIES: usize = 64;
/// Pods of one PodSet.
pub const PODS: u32 = 1_000_000;
/// Containers of a pod, and again init containers.
pub const CONTAINERS: usize = 256;
pub const SLICE_LAYERS: usize = 3;
pub const TOPOLOGY_LEVELS: usize = 16;

pub const RESOURCE_GROUPS: usize = 16;
/// Flavors of one resource group, and again resources.
pub const GROUP_ENTRIES: usize = 64;
/// Flavors times resources of one resource group.
pub const GROUP_QUOTAS: usize = 512;
/// Flavors of all the resource groups of a queue or cohort, and again resources.
pub const QUEUE_ENTRIES: usize = 256;
pub const ADMISSION_CHECKS: usize = 64;
/// Node labels of a flavor, and again taints and tolerations.
pub const FLAVOR_RULES: usize = 8;

/// JobKinds in one input.
pub const JOB_KINDS: usize = 256;
