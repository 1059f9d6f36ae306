use std::collections::BTreeSet;

use usher_engine::model::*;

use crate::{changes, kueue, noticed, objects, read, spec};

const EVERY_KIND: &str = include_str!("every-kind.yaml");

fn sample(kind: Kind) -> Spec {
    objects(&read(EVERY_KIND)).into_iter().find(|object| object.kind() == kind).unwrap().spec.clone()
}

#[test]
fn every_kind_is_read_and_renders_to_what_reads_back() {
    let batch = read(EVERY_KIND);
    let kinds: BTreeSet<_> = objects(&batch).iter().map(|object| object.kind()).chain([Kind::Workload]).collect();
    assert_eq!(kinds, Kind::ALL.iter().copied().collect());
    assert_eq!((batch.notices, batch.skipped), (vec![], vec![]));
}

#[test]
fn a_cluster_queue_has_all_its_policies() {
    let Spec::ClusterQueue(queue) = sample(Kind::ClusterQueue) else { unreachable!() };
    let quota = Quota { nominal: 9500, borrowing_limit: Some(2000), lending_limit: Some(500) };
    assert_eq!(queue.groups[0].flavors[0].quotas[0], quota);
    let all = Fungibility { try_next_before_borrowing: true, stop_when_preempting: false, prefer_preemption: true };
    assert_eq!((queue.fungibility, queue.strategy, queue.stop), (all, QueueingStrategy::StrictFifo, StopPolicy::Hold));
    assert_eq!(queue.preemption.while_borrowing, BorrowingPreemption::LowerPriority { max_priority: Some(-5) });
    assert_eq!(spec(&kueue("ClusterQueue", "{}")), Spec::ClusterQueue(ClusterQueue::default()));
}

#[test]
fn v1beta1_means_the_same_in_its_own_words() {
    let old = kueue("ClusterQueue", "{cohort: c, admissionChecks: [a], flavorFungibility: {whenCanPreempt: Preempt}}");
    let new = "{cohortName: c, admissionChecksStrategy: {admissionChecks: [{name: a}]}, \
        flavorFungibility: {whenCanPreempt: MayStopSearch}}";
    assert_eq!(changes(&read(old.replace("v1beta2", "v1beta1"))), changes(&read(kueue("ClusterQueue", new))));
}

#[test]
fn v1beta1_settings_have_switches_and_their_own_defaults() {
    let batch = read(
        "{apiVersion: config.kueue.x-k8s.io/v1beta1, kind: Configuration, waitForPodsReady: {enable: true},
          fairSharing: {preemptionStrategies: [LessThanInitialShare]}, featureGates: {PriorityBoost: true}}",
    );
    let Spec::Configuration(settings) = &objects(&batch)[0].spec else { unreachable!() };
    let wait = settings.pods_ready.unwrap();
    assert_eq!((wait.timeout, wait.block_admission, settings.fair_strategies.len()), (Span::seconds(300), true, 0));
    assert_eq!(noticed(&batch), ["featureGates.PriorityBoost"]);
}

#[test]
fn a_node_falls_back_to_capacity_and_is_unready_until_it_says_otherwise() {
    let batch =
        read("{apiVersion: v1, kind: Node, metadata: {name: n}, status: {capacity: {cpu: 0.0001, memory: 1500m}}}");
    let allocatable = [("cpu", 1), ("memory", 2)].into_iter().collect();
    assert_eq!(objects(&batch)[0].spec, Spec::Node(Node { allocatable, ..Node::default() }));
    assert_eq!(noticed(&batch), ["status.capacity.pods", "status.conditions"]);
}

#[test]
fn a_limit_range_gets_the_api_servers_defaults() {
    let Spec::LimitRange(range) = sample(Kind::LimitRange) else { unreachable!() };
    assert_eq!(range.default_limits, [("cpu", Quantity::whole(4))].into_iter().collect());
    assert_eq!(
        range.default_requests,
        [("cpu", Quantity::whole(4)), ("memory", Quantity::whole(1024))].into_iter().collect()
    );
}

#[test]
fn volcanos_queue_and_actions_are_translated() {
    let Spec::VolcanoQueue(queue) = sample(Kind::VolcanoQueue) else { unreachable!() };
    assert_eq!((queue.hierarchy, queue.closed), (vec![("lab".into(), 2), ("vision".into(), 8)], true));
    assert_eq!(sample(Kind::VolcanoActions), Spec::VolcanoActions(VolcanoActions { reclaim: true, preempt: false }));
}

#[test]
fn a_quota_or_limit_too_large_to_count_is_the_most() {
    let quota = "{name: cpu, nominalQuota: 1e30, borrowingLimit: 1000000000Ti, lendingLimit: 9E}";
    let group = format!("{{coveredResources: [cpu], flavors: [{{name: f, resources: [{quota}]}}]}}");
    let Spec::Cohort(cohort) = spec(&kueue("Cohort", &format!("{{parentName: p, resourceGroups: [{group}]}}"))) else {
        unreachable!()
    };
    let most = Some(Amount::MAX);
    assert_eq!(
        cohort.groups[0].flavors[0].quotas,
        [Quota { nominal: Amount::MAX, borrowing_limit: most, lending_limit: most }]
    );
    let range = "{apiVersion: v1, kind: LimitRange, metadata: {name: r}, spec: {limits: [{type: Container, max: {memory: 99Ei}}]}}";
    let Spec::LimitRange(range) = spec(range) else { unreachable!() };
    assert_eq!(range.container.max.get("memory").unwrap().amount("memory"), most);
}

#[test]
fn a_check_with_no_condition_is_inactive_only_in_a_cluster() {
    let check = kueue("AdmissionCheck", "{controllerName: c}");
    let is_active = |input: &str| matches!(spec(input), Spec::AdmissionCheck(AdmissionCheck { active: true, .. }));
    assert!(is_active(&check) && !is_active(&check.replace("name: x", "name: x, resourceVersion: '7'")));
}

#[test]
fn an_object_that_replaces_another_version_of_itself_is_reported() {
    let (first, second) = (kueue("Cohort", "{parentName: p}"), kueue("Cohort", "{}"));
    assert_eq!(read(format!("{first}---\n{first}")).notices, []);
    assert!(read(format!("{first}---\n{second}")).notices[0].message.contains("replaces the one at in.yaml:1"));
    assert_eq!(noticed(&read(kueue("ClusterQueue", "{queueingStrategy: StrictFIFO}"))), ["spec.namespaceSelector"]);
}
