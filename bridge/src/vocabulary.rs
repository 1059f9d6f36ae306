//! The labels, annotations and gate that the bridge reads and writes.

/// Holds a pod until usher has admitted it.
pub(crate) const GATE: &str = "usher/admission";
/// A pod that Kueue leaves behind with this gate waits for usher instead.
pub(crate) const KUEUE_GATE: &str = "kueue.x-k8s.io/admission";
pub(crate) const KUEUE_TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";
/// On a Namespace, `true` hands it to the bridge.
pub(crate) const CONTROLLED: &str = "usher/control";
/// In usher, on all that the bridge has put there. It deletes nothing else.
pub(crate) const SOURCE_UID: &str = "usher/source-uid";

pub(crate) const STATE: &str = "usher/state";
pub(crate) const REASON: &str = "usher/reason";
pub(crate) const NOTICES: &str = "usher/notices";
/// On a pod whose gate was lifted: where it was sent, and what it asked for before.
pub(crate) const RELEASE: &str = "usher/release";
/// On a job's pod templates: its kind. The pods belong to their owner of that kind.
pub(crate) const OF_JOB: &str = "usher/job";
/// Beside it: the role, unless that is [`MAIN`].
pub(crate) const ROLE: &str = "usher/role";
pub(crate) const MAIN: &str = "main";
/// Beside it, and as a label in usher: counts the edits that changed what a group needs.
pub(crate) const REVISION: &str = "usher/revision";
/// In what usher is sent of a gang's Pod: the rank that is done.
pub(crate) const DONE_RANKS: &str = "usher/done-ranks";

/// In usher, on a workload that only holds the quota of a job that Kueue started.
pub(crate) const STARTED_BY: &str = "usher/started-by";
/// On a Kueue Workload that the bridge keeps: the name of usher's workload.
pub(crate) const OF_WORKLOAD: &str = "usher/workload";
/// On such a Workload: a hash of the PodSets that were written.
pub(crate) const POD_SETS_HASH: &str = "usher/pod-sets";
/// On such a Workload, while it shows usher's as inactive: the record that created that.
pub(crate) const SHOWN_INACTIVE: &str = "usher/inactive";

pub(crate) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
pub(crate) const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
pub(crate) const GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";
pub(crate) const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";

/// The Job controller counts only the pods that have this finalizer as failed.
pub(crate) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub(crate) const VOLCANO_SCHEDULER: &str = "volcano";
pub(crate) const VOLCANO_GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub(crate) const VOLCANO_QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";
