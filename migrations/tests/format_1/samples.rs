//! Values of the stored structs. Neighbouring fields differ, so that swapping two changes the bytes.

use std::sync::Arc;

use usher_engine::model::*;

pub(crate) fn key() -> Key {
    Key::new("ns", "w")
}

pub(crate) fn map<V>(value: V) -> NameMap<V> {
    [("k", value)].into_iter().collect()
}

pub(crate) fn resources(units: u64) -> Resources {
    map(Quantity::from_nanos(u128::from(units) * Quantity::NANOS_PER_UNIT + 5).unwrap())
}

pub(crate) fn selector() -> Selector {
    Selector { labels: map("v".into()), expressions: vec![expression("e")] }
}

pub(crate) fn taint() -> Taint {
    Taint { key: "t".into(), value: "v".into(), effect: TaintEffect::NoExecute }
}

pub(crate) fn toleration() -> Toleration {
    Toleration { key: "t".into(), value: Some("v".into()), effect: Some(TaintEffect::NoExecute), limit: Some(Span(4)) }
}

pub(crate) fn template() -> Arc<PodTemplate> {
    let requirements = |units| Requirements { requests: resources(units), limits: resources(units + 1) };
    let term = NodeTerm { labels: vec![expression("l")], fields: vec![expression("f")] };
    Arc::new(PodTemplate {
        containers: vec![Container { name: "c".into(), resources: requirements(1), sidecar: false }],
        init_containers: vec![Container { name: "i".into(), resources: requirements(3), sidecar: true }],
        resources: requirements(5),
        overhead: resources(7),
        runtime_class: Some("r".into()),
        node_rules: NodeRules { selector: map("s".into()), affinity: vec![term], tolerations: vec![toleration()] },
        grace: Some(Span(8)),
        distinction: 9,
    })
}

pub(crate) fn terms() -> Terms {
    Terms {
        queue: QueueRef::Local("q".into()),
        priority: Some(-1),
        priority_class: Some(PriorityRef::GlobalDefault),
        max_execution: Some(Span(2)),
        runtime: Some(Span(3)),
    }
}

pub(crate) fn workload() -> Arc<Workload> {
    let ranks =
        RankLabels { index: Some("i".into()), offset: 1, sub_group_index: Some("s".into()), sub_group_count: Some(2) };
    let topology = TopologyRequest {
        compactness: Some(Compactness::Unconstrained),
        slices: vec![Slice { level: Level::LowestTier, size: 4 }],
        group: Some("g".into()),
        ranks,
    };
    let pod_set = PodSet {
        name: "main".into(),
        count: 4,
        min_count: Some(3),
        reclaimable: 2,
        template: template(),
        topology: Some(Arc::new(topology)),
    };
    let spec =
        WorkloadSpec { terms: terms(), active: true, pod_sets: vec![pod_set], min_total: Some(5), topology: None };
    let (uid, created) = (Some("u".into()), Some(Timestamp(6)));
    Arc::new(Workload { key: key(), uid, created, labels: map("l".into()), origin: Origin::Direct, spec })
}

pub(crate) fn admission(runs: usize) -> Arc<Admission> {
    let runs = vec![Run { node: "n".into(), pods: 2, values: vec!["v".into()] }; runs];
    let assignment = Assignment {
        name: "main".into(),
        count: 4,
        forgone: 1,
        charges: vec![Charge { resource: "cpu".into(), flavor: "f".into(), amount: 4000 }],
        placement: Placing::Placed(Placement { levels: vec!["l".into()], per_pod: map(3), runs }),
    };
    Arc::new(Admission { cluster_queue: "cq".into(), pod_sets: vec![assignment] })
}

pub(crate) fn eviction() -> Eviction {
    let (at, deadline) = (Timestamp(1), Some(Timestamp(2)));
    Eviction { reason: EvictionReason::LocalQueueStopped, at, deadline, then: AfterEviction::Requeue }
}

pub(crate) fn scan_positions() -> Vec<ScanPosition> {
    vec![ScanPosition { pod_set: 1, group: 2, flavor: 3 }]
}

pub(crate) fn status() -> Status {
    let reservation = Reservation {
        admission: admission(1),
        cycle: Some(1),
        at: Timestamp(2),
        admitted_at: Some(Timestamp(3)),
        retry_after: Some(Span(4)),
        readiness: Readiness::Ready,
        failed_nodes: map(Timestamp(5)),
        eviction: Some(eviction()),
    };
    Status {
        submitted: 1,
        created: Timestamp(2),
        queue_time: Timestamp(3),
        priority: 11,
        attempt: 4,
        evictions: 5,
        requeues: 6,
        ran_for: Span(7),
        inactive: Some(Box::new(Deactivation::Requested)),
        not_before: Some(Timestamp(8)),
        checks: map(CheckState::Retry),
        reservation: Some(Box::new(reservation)),
        last_eviction: Some(Box::new(eviction())),
        scan: Some(Box::new(Scan { positions: scan_positions(), cycle: 9, at: 12, outdated: false })),
        preemptions: 10,
        preempted_at: 13,
        claim: true,
    }
}

pub(crate) fn finished() -> Finished {
    let (workload, status) = (workload(), status());
    Finished { workload, status, outcome: Outcome::Failed, seq: 8, time: Timestamp(9) }
}

pub(crate) fn observed() -> Observed {
    Observed {
        admission: Some(Admission::clone(&admission(1))),
        reserved_at: Some(Timestamp(1)),
        admitted: true,
        admitted_at: Some(Timestamp(2)),
        checks: map(CheckState::Ready),
        ready: false,
        eviction: Some(eviction()),
        requeues: 3,
        not_before: Some(Timestamp(4)),
        ran_for: Span(5),
        finished: Some(Outcome::Failed),
    }
}

pub(crate) fn groups() -> Vec<ResourceGroup> {
    let quotas = vec![Quota { nominal: 1, borrowing_limit: Some(2), lending_limit: Some(3) }];
    vec![ResourceGroup { resources: vec!["cpu".into()], flavors: vec![FlavorQuotas { flavor: "f".into(), quotas }] }]
}

pub(crate) fn cluster_queue() -> ClusterQueue {
    ClusterQueue {
        cohort: Some("c".into()),
        groups: groups(),
        namespaces: Some(selector()),
        strategy: QueueingStrategy::StrictFifo,
        fungibility: Fungibility {
            try_next_before_borrowing: false,
            stop_when_preempting: true,
            prefer_preemption: false,
        },
        preemption: Preemption {
            within_queue: PreemptionPolicy::LowerPriority,
            reclaim: PreemptionPolicy::Any,
            while_borrowing: BorrowingPreemption::Never,
        },
        checks: vec![CheckRule { check: "k".into(), flavors: vec!["f".into()] }],
        stop: StopPolicy::HoldAndDrain,
        weight: Some(Quantity::ONE),
        usage_based: true,
    }
}

pub(crate) fn configuration() -> Configuration {
    let transformation =
        Transformation { input: "i".into(), replace: true, multiply_by: Some("m".into()), outputs: resources(1) };
    let pods_ready = WaitForPodsReady {
        timeout: Span(1),
        recovery_timeout: Some(Span(2)),
        block_admission: true,
        keep_queue_time: false,
        backoff_limit: Some(3),
        backoff_base: Span(4),
        backoff_max: Span(5),
    };
    Configuration {
        fair_strategies: vec![FairStrategy::LessThanInitialShare],
        excluded_prefixes: vec!["p".into()],
        transformations: vec![transformation],
        pods_ready: Some(pods_ready),
        usage_sharing: Some(UsageSharing { half_life: Span(6), sampling_interval: Span(7), weights: resources(8) }),
    }
}

pub(crate) fn limit_range() -> LimitRange {
    let bounds = |units| Bounds { min: resources(units), max: resources(units + 1) };
    LimitRange { default_limits: resources(1), default_requests: resources(2), container: bounds(3), pod: bounds(5) }
}

pub(crate) fn membership() -> Box<Membership> {
    let declared = Some(DeclaredGroup { terms: terms(), total: 4 });
    Box::new(Membership { group: "g".into(), role: "r".into(), topology: None, index: Some("0".into()), declared })
}

pub(crate) fn pod_group() -> PodGroup {
    let policy = SubGroupPolicy {
        name: "s".into(),
        selector: selector(),
        label_keys: vec!["l".into()],
        size: 3,
        min_sub_groups: 4,
        topology: Some(Compactness::Unconstrained),
    };
    PodGroup { terms: terms(), min_member: 1, min_per_role: map(2), topology: None, sub_groups: vec![policy] }
}

pub(crate) fn volcano_queue() -> VolcanoQueue {
    VolcanoQueue {
        parent: Some("p".into()),
        weight: 1,
        guarantee: map(2),
        deserved: map(3),
        capability: map(4),
        hierarchy: vec![("root".into(), 5)],
        closed: true,
    }
}

fn expression(key: &str) -> Expression {
    Expression { key: key.into(), operator: Operator::NotIn, values: vec!["v".into()] }
}
