//! The labels, annotations and gate that the bridge reads and writes.

/// Holds a pod until usher has admitted it.
pub(crate) const GATE: &str = "usher/admission";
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

pub(crate) const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";

/// The Job controller counts only the pods that have this finalizer as failed.
pub(crate) const JOB_TRACKING: &str = "batch.kubernetes.io/job-tracking";
pub(crate) const VOLCANO_SCHEDULER: &str = "volcano";
pub(crate) const VOLCANO_GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub(crate) const VOLCANO_QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";
