//! The words that both reading and rendering use: API groups, labels, annotations and enumerated values.

use usher_engine::model::{
    CheckState, FairStrategy, Operator, Outcome, PreemptionPolicy, Protocol, QueueingStrategy, StopPolicy, TaintEffect,
};

pub(crate) const DEFAULT: &str = "default";
pub(crate) const MAIN: &str = "main";
pub(crate) const VOLCANO_JOB: &str = "VolcanoJob";
pub(crate) const VOLCANO_SCHEDULER: &str = "volcano";
pub(crate) const VOLCANO_CONFIG_KEY: &str = "volcano-scheduler.conf";

pub(crate) const KUEUE_GROUP: &str = "kueue.x-k8s.io";
pub(crate) const SCHEDULING_GROUP: &str = "scheduling.k8s.io";

pub(crate) const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
pub(crate) const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
pub(crate) const MAX_EXEC_SECONDS: &str = "kueue.x-k8s.io/max-exec-time-seconds";
pub(crate) const MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
pub(crate) const POD_GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
pub(crate) const POD_GROUP_TOTAL: &str = "kueue.x-k8s.io/pod-group-total-count";
pub(crate) const POD_GROUP_POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
pub(crate) const POD_GROUP_INDEX: &str = "kueue.x-k8s.io/pod-group-index";
pub(crate) const POD_GROUP_INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
pub(crate) const ROLE_HASH: &str = "kueue.x-k8s.io/role-hash";
pub(crate) const REPLACED_SLICE: &str = "kueue.x-k8s.io/workload-slice-replacement-for";
pub(crate) const PODSET_REQUIRED: &str = "kueue.x-k8s.io/podset-required-topology";
pub(crate) const PODSET_PREFERRED: &str = "kueue.x-k8s.io/podset-preferred-topology";
pub(crate) const PODSET_UNCONSTRAINED: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
pub(crate) const SLICE_LEVEL: &str = "kueue.x-k8s.io/podset-slice-required-topology";
pub(crate) const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
pub(crate) const SLICE_LAYERS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
pub(crate) const PODSET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";
pub(crate) const INDEX_OFFSET: &str = "kueue.x-k8s.io/pod-index-offset";
/// A pod with one of these was placed by topology.
pub(crate) const PLACEMENT_ANNOTATIONS: &[&str] =
    &[PODSET_REQUIRED, PODSET_PREFERRED, PODSET_UNCONSTRAINED, SLICE_LEVEL, SLICE_LAYERS];

pub(crate) const VOLCANO_GROUP_NAME: &str = "scheduling.k8s.io/group-name";
pub(crate) const VOLCANO_QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";
pub(crate) const VOLCANO_TASK: &str = "volcano.sh/task-spec";
pub(crate) const VOLCANO_TASK_INDEX: &str = "volcano.sh/task-index";
pub(crate) const HIERARCHY: &str = "volcano.sh/hierarchy";
pub(crate) const HIERARCHY_WEIGHTS: &str = "volcano.sh/hierarchy-weights";
pub(crate) const PREEMPTABLE: &str = "volcano.sh/preemptable";
pub(crate) const GROUP_MIN_MEMBER: &str = "scheduling.volcano.sh/group-min-member";
pub(crate) const NETWORK_MODE: &str = "volcano.sh/network-topology-mode";
pub(crate) const NETWORK_TIER: &str = "volcano.sh/network-topology-highest-tier";

pub(crate) const TRAINER_VERSION: &str = "trainer.kubeflow.org/v1alpha1";
pub(crate) const TRAINER_STEP: &str = "trainer.kubeflow.org/trainjob-ancestor-step";

pub(crate) const RUNTIME: &str = "usher/runtime";
pub(crate) const MAX_EXECUTION: &str = "usher/max-execution-time";
pub(crate) const TIME_LIMIT: &str = "usher/time-limit";
pub(crate) const MIN_TOTAL: &str = "usher/min-total";
pub(crate) const REQUIRED_TOPOLOGY: &str = "usher/required-topology";
pub(crate) const PREFERRED_TOPOLOGY: &str = "usher/preferred-topology";
pub(crate) const UNCONSTRAINED_TOPOLOGY: &str = "usher/unconstrained-topology";
pub(crate) const TOPOLOGY_REQUEST: &str = "usher/topology-request";
pub(crate) const VOLCANO_QUEUE: &str = "usher/volcano-queue";
pub(crate) const GLOBAL_DEFAULT: &str = "usher/global-default-priority";
pub(crate) const OWNER: &str = "usher/owner";
pub(crate) const ASSEMBLED: &str = "usher/assembled";
pub(crate) const POD_INDEX: &str = "usher/pod-index";
pub(crate) const OUTSIDE: &str = "usher/outside";
pub(crate) const DISTINCTION: &str = "usher/distinction";
pub(crate) const VARYING_LABELS: &str = "usher/varying-labels";
pub(crate) const EXCLUSIVE_TOPOLOGY: &str = "usher/exclusive-topology";
pub(crate) const EXCLUSIVE_JOB_SIZE: &str = "usher/exclusive-job-size";
/// Kueue's feature gate that turns `waitForPodsReady` off.
pub(crate) const NO_PODS_READY: &str = "DisableWaitForPodsReady";
pub(crate) const DONE_RANKS: &str = "usher/done-ranks";
pub(crate) const DEFAULT_QUEUE: &str = "usher/default-queue";
pub(crate) const DEFAULT_PRIORITY: &str = "usher/default-priority";
/// What the bridge writes on a cluster's objects. They mean nothing in a manifest.
pub(crate) const BRIDGE_ANNOTATIONS: &[&str] = &[
    "usher/state",
    "usher/reason",
    "usher/notices",
    "usher/release",
    "usher/job",
    "usher/role",
    "usher/revision",
    "usher/workload",
    "usher/pod-sets",
    "usher/inactive",
];
pub(crate) const BRIDGE_GATE: &str = "usher/admission";

pub(crate) const TIER_PREFIX: &str = "tier:";
pub(crate) const TIER_NAME_PREFIX: &str = "tier-name:";
pub(crate) const LOWEST_TIER: &str = "tier:lowest";
pub(crate) const ANYWHERE: &str = "level:none";

/// The spellings of an enumerated field. A value is written with its first.
pub(crate) type Words<T> = &'static [(&'static str, T)];

pub(crate) const OPERATORS: Words<Operator> = &[
    ("In", Operator::In),
    ("NotIn", Operator::NotIn),
    ("Exists", Operator::Exists),
    ("DoesNotExist", Operator::DoesNotExist),
    ("Gt", Operator::Gt),
    ("Lt", Operator::Lt),
];
pub(crate) const PROTOCOLS: Words<Protocol> =
    &[("TCP", Protocol::Tcp), ("UDP", Protocol::Udp), ("SCTP", Protocol::Sctp)];
pub(crate) const ANY_ADDRESS: &str = "0.0.0.0";
pub(crate) const EFFECTS: Words<TaintEffect> = &[
    ("NoSchedule", TaintEffect::NoSchedule),
    ("PreferNoSchedule", TaintEffect::PreferNoSchedule),
    ("NoExecute", TaintEffect::NoExecute),
];
pub(crate) const STRATEGIES: Words<QueueingStrategy> =
    &[("BestEffortFIFO", QueueingStrategy::BestEffortFifo), ("StrictFIFO", QueueingStrategy::StrictFifo)];
pub(crate) const STOP_POLICIES: Words<StopPolicy> =
    &[("None", StopPolicy::None), ("Hold", StopPolicy::Hold), ("HoldAndDrain", StopPolicy::HoldAndDrain)];
pub(crate) const WITHIN_QUEUE: Words<PreemptionPolicy> = &[
    ("Never", PreemptionPolicy::Never),
    ("LowerPriority", PreemptionPolicy::LowerPriority),
    ("LowerOrNewerEqualPriority", PreemptionPolicy::LowerOrNewerEqualPriority),
];
pub(crate) const RECLAIM: Words<PreemptionPolicy> = &[
    ("Never", PreemptionPolicy::Never),
    ("LowerPriority", PreemptionPolicy::LowerPriority),
    ("Any", PreemptionPolicy::Any),
];
pub(crate) const NEVER_PREEMPTS: Words<bool> = &[("PreemptLowerPriority", false), ("Never", true)];
pub(crate) const TRY_NEXT: Words<bool> = &[("MayStopSearch", false), ("TryNextFlavor", true)];
pub(crate) const PREFER_PREEMPTION: Words<bool> =
    &[("BorrowingOverPreemption", false), ("PreemptionOverBorrowing", true)];
pub(crate) const USAGE_BASED: Words<bool> =
    &[("NoAdmissionFairSharing", false), ("UsageBasedAdmissionFairSharing", true)];
pub(crate) const REPLACE: Words<bool> = &[("Retain", false), ("Replace", true)];
pub(crate) const KEEP_QUEUE_TIME: Words<bool> = &[("Eviction", false), ("Creation", true)];
pub(crate) const FAIR_STRATEGIES: Words<FairStrategy> = &[
    ("LessThanOrEqualToFinalShare", FairStrategy::LessThanOrEqualToFinalShare),
    ("LessThanInitialShare", FairStrategy::LessThanInitialShare),
];
pub(crate) const CHECK_STATES: Words<CheckState> = &[
    ("Pending", CheckState::Pending),
    ("Ready", CheckState::Ready),
    ("Retry", CheckState::Retry),
    ("Rejected", CheckState::Rejected),
];
pub(crate) const OUTCOMES: Words<Outcome> = &[("Succeeded", Outcome::Succeeded), ("Failed", Outcome::Failed)];

pub(crate) fn word<T: PartialEq>(words: Words<T>, value: T) -> Option<&'static str> {
    words.iter().find(|(_, meaning)| *meaning == value).map(|(word, _)| *word)
}
