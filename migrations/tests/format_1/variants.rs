//! One sample of each variant of each stored enum. A variant without a sample does not compile.

use std::sync::Arc;

use usher_engine::model::*;

use crate::samples::*;

macro_rules! variants {
    ($($type:ident: $($variant:ident $(($($values:tt)*))? $({$($fields:tt)*})?),+;)+) => {{
        $(let _exhaustive = |value: $type| match value { $($type::$variant { .. } => ()),+ };)+
        [$($(sample(
            concat!(stringify!($type), "::", stringify!($variant)),
            $type::$variant $(($($values)*))? $({$($fields)*})?,
        )),+),+].into_iter()
    }};
}

pub(crate) fn all() -> Vec<String> {
    records().chain(facts()).chain(admissions()).chain(objects()).chain(workloads()).collect()
}

pub(crate) fn line(name: &str, bytes: &[u8]) -> String {
    format!("{name} {}", bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>())
}

fn sample<T: serde::Serialize + serde::de::DeserializeOwned + PartialEq>(name: &str, value: T) -> String {
    let bytes = bincode::serde::encode_to_vec(&value, bincode::config::standard()).unwrap();
    let (decoded, _): (T, _) = bincode::serde::decode_from_slice(&bytes, bincode::config::standard()).unwrap();
    assert!(decoded == value, "{name} decodes as something else");
    line(name, &bytes)
}

fn name() -> Name {
    "x".into()
}

fn object() -> Arc<Object> {
    Arc::new(Object { key: key(), labels: map(name()), spec: Spec::Namespace })
}

fn records() -> impl Iterator<Item = String> {
    let idempotency = Some(Box::new(Idempotency { key: [1; 16], request: [2; 16] }));
    let envelope = Envelope { sender: name(), remaining: 2, creates: true, idempotency };
    variants! {
        Body: Genesis { log: [1; 16], rules: 2 }, Input { input: Input::Tick, envelope },
            Cycle(Cycle { number: 2, effects: vec![Effect::Sample], digest: [3; 32] });
        Input: Apply(object()), Submit(workload()), Adopt { workload: key(), observed: Box::new(observed()) },
            Delete { kind: Kind::Node, key: key() }, Signal { workload: key(), signal: Signal::Stopped }, Tick,
            Settings(Settings { observe: true, wait_for_stop: false }), Rules(2);
        Signal: Finish(Outcome::Failed), Stopped, Ready(true), Activate, Deactivate,
            Check { check: name(), state: CheckState::Retry, retry_after: Some(Span(3)) };
        Effect: Admit { workload: key(), admission: admission(1), checks: vec![name()] },
            Amend { workload: key(), admission: admission(1), why: Amendment::NodesReplaced },
            Evict { workload: key(), eviction: Box::new(eviction()) }, Release { workload: key() },
            Requeue { workload: key() }, Wait { workload: key(), reason: WaitReason::NoPlacement, wait_mode: WaitMode::Parked },
            Scan { workload: key(), positions: scan_positions() }, Sample;
        Amendment: ScaledUp, PlacedAfterChecks, NodesReplaced;
        WaitMode: Competing, Sticky, Parked;
        WaitReason: NamespaceNotSelected, InvalidRequests, TooLarge, ResourceNotCovered, NoMatchingFlavor,
            ExceedsMaximumQuota, InsufficientQuota, NoPlacement, PlacementBudgetSpent, LostToEarlierHead,
            WaitingForVictims, PreemptionLoop, WaitingForPodsReady;
    }
}

fn facts() -> impl Iterator<Item = String> {
    let position = Position { seq: 3, cycle: 4, time: Timestamp(5) };
    variants! {
        Fact: Header { log: [1; 16], rules: 2, settings: Settings::default(), position }, Object(object()),
            Workload(workload(), status()),
            Class(key(), Verdict { reason: WaitReason::TooLarge, cycle: 3, parked_at: Some(4) }), Sticky(name(), key()),
            Tree(TreeRoot::Cohort(name()), TreeStatus { woken_at: 2, disturbed_at: 4, idle_scans: vec![3], asleep: true }),
            Usage(key(), DecayedUsage { consumed: map(1 << 70), sampled_at: Timestamp(3) }),
            Terminating(name(), std::sync::Arc::default());
        Readiness: Starting, Ready, LostAt(Timestamp(1));
        TreeRoot: Cohort(name()), ClusterQueue(name());
    }
}

fn admissions() -> impl Iterator<Item = String> {
    variants! {
        Placing: None, Delayed, Placed(Placement::default());
        CheckState: Pending, Ready, Retry, Rejected;
        EvictionReason: Preempted { cause: PreemptionCause::InCohortReclamation, by: key() }, PodsReadyTimeout,
            AdmissionCheck { check: name() }, ClusterQueueStopped, LocalQueueStopped,
            Deactivated(Deactivation::Requested), NodeFailures { nodes: vec![name()] },
            Adopted { reason: name(), cause: Some(PreemptionCause::InClusterQueue) };
        PreemptionCause: InClusterQueue, InCohortReclamation, InCohortFairSharing, InCohortReclaimWhileBorrowing;
        AfterEviction: Requeue, BackOff(Timestamp(1)), Deactivate(Deactivation::Requested);
        Deactivation: Requested, CheckRejected { check: name() }, MaximumExecutionTimeExceeded, RequeuingLimitExceeded;
        Outcome: Succeeded, Failed;
    }
}

fn objects() -> impl Iterator<Item = String> {
    let flavor = ResourceFlavor {
        node_labels: map(name()),
        node_taints: vec![taint()],
        tolerations: vec![toleration()],
        topology: Some(name()),
    };
    variants! {
        Kind: Workload, Configuration, Namespace, Node, NodeUsage, Topology, ResourceFlavor, Cohort, ClusterQueue,
            LocalQueue, AdmissionCheck, WorkloadPriorityClass, PriorityClass, RuntimeClass, LimitRange, Pod, PodGroup,
            VolcanoQueue, VolcanoActions, HyperNode;
        Spec: Configuration(configuration()), Namespace,
            Node(Node { allocatable: map(1), ready: true, cordoned: false, taints: vec![taint()] }), NodeUsage(map(1)),
            Topology(Topology { levels: vec![name()] }), ResourceFlavor(flavor),
            Cohort(Cohort { parent: Some(name()), groups: groups(), weight: Some(Quantity::ONE) }),
            ClusterQueue(cluster_queue()),
            LocalQueue(LocalQueue { cluster_queue: name(), stop: StopPolicy::Hold, weight: None }),
            AdmissionCheck(AdmissionCheck { controller: name(), active: true }), WorkloadPriorityClass(-2),
            PriorityClass(PriorityClass { value: 2, global_default: true }), RuntimeClass(resources(1)),
            LimitRange(limit_range()),
            Pod(Pod { template: template(), phase: PodPhase::Lost, purpose: PodPurpose::Outside { node: name() } }),
            PodGroup(pod_group()), VolcanoQueue(volcano_queue()),
            VolcanoActions(VolcanoActions { reclaim: true, preempt: false }),
            HyperNode(HyperNode { tier: 2, tier_name: Some(name()), members: vec![HyperNodeMember::Node(name())] });
        HyperNodeMember: Node(name()), NodesMatching(name()), NodesLabelled(selector()), HyperNode(name());
        FairStrategy: LessThanOrEqualToFinalShare, LessThanInitialShare;
        QueueingStrategy: BestEffortFifo, StrictFifo;
        StopPolicy: None, Hold, HoldAndDrain;
        PreemptionPolicy: Never, LowerPriority, LowerOrNewerEqualPriority, Any;
        BorrowingPreemption: Never, LowerPriority { max_priority: Some(1) };
        PodPhase: Live, Succeeded, Lost;
        PodPurpose: Outside { node: name() }, Member(membership());
    }
}

fn workloads() -> impl Iterator<Item = String> {
    variants! {
        Origin: Direct, Job(Owner { kind: "Job".into(), name: name() }),
            Pods { gap: Some(Box::new(GangGap::MissingPodGroup)) };
        GangGap: MissingPodGroup, NotEnoughPodsOfRole { role: name(), has: 1, needs: 2 },
            NotEnoughSubGroups { policy: name(), has: 1, needs: 2 }, NotEnoughPods { has: 1, needs: 2 },
            PodsDisagree { one: name(), other: "y".into() }, TooManyPodSets { has: 2, limit: 1 };
        QueueRef: Local(name()), Volcano(name());
        PriorityRef: WorkloadPriorityClass(name()), PriorityClass(name()), GlobalDefault;
        Compactness: Required(Level::LowestTier), Preferred(Level::LowestTier), Unconstrained;
        Level: Label(name()), Tier(2), TierName(name()), LowestTier, Anywhere;
        Operator: In, NotIn, Exists, DoesNotExist, Gt, Lt;
        TaintEffect: NoSchedule, PreferNoSchedule, NoExecute;
    }
}
