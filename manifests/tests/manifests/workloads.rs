use std::sync::Arc;

use serde_json::json;
use usher_engine::model::*;
use usher_manifests::{Names, Submission, parse_time, render_workload};

use crate::{kueue, noticed, read, submitted, workload, workloads};

fn observed(status: &str) -> Option<Box<Observed>> {
    submitted(&format!("{}status: {status}", workload("count: 3", "{}"))).1
}

fn admitted(assignment: &str) -> Assignment {
    let status = format!("{{admission: {{clusterQueue: cq, podSetAssignments: [{{{assignment}}}]}}}}");
    observed(&status).unwrap().admission.unwrap().pod_sets.remove(0)
}

#[test]
fn only_what_scheduling_reads_is_kept() {
    let pod = "{containers: [{name: c, env: [{name: TOKEN, value: hunter2}], command: [hunter2]}],
        initContainers: [{name: proxy, restartPolicy: Always, resources: {limits: {cpu: 1}}}],
        resources: {requests: {cpu: 2}}, overhead: {cpu: 1m}, runtimeClassName: kata, terminationGracePeriodSeconds: 5,
        affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
            {matchExpressions: [{key: gen, operator: Gt, values: [3]}]},
            {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}}";
    let (workload, _) = submitted(&workload("", pod).replace("name: x", "name: x, annotations: {note: hunter2}"));
    let template = &workload.spec.pod_sets[0].template;
    assert!(template.init_containers[0].sidecar && template.node_rules.selects("n1", &Labels::new()));
    assert_eq!(template.grace, Some(Span::seconds(5)));
    assert!(!format!("{workload:?}").contains("hunter2"));
}

#[test]
fn what_is_not_honoured_is_reported_and_keeps_workloads_apart() {
    let pod = |port| format!("{{containers: [{{ports: [{port}]}}], topologySpreadConstraints: [{{maxSkew: 1}}]}}");
    let distinction = |port| submitted(&workload("", &pod(port))).0.spec.pod_sets[0].template.distinction;
    assert_eq!(distinction("{hostPort: 80, name: a}"), distinction("{name: a, hostPort: 80}"));
    assert_ne!(distinction("{hostPort: 80}"), distinction("{hostPort: 81}"));
    let batch = read(workload("", &pod("{hostPort: 80}")));
    let fields: Vec<_> =
        noticed(&batch).iter().map(|path| path.replace("spec.podSets[0].template.spec.", "")).collect();
    assert_eq!(fields, ["topologySpreadConstraints"]);
}

#[test]
fn equal_templates_are_one_allocation() {
    let batch = read(format!("{}---\n{}", workload("", "{}"), workload("", "{}").replace("name: x", "name: y")));
    let [one, other] = workloads(&batch)[..] else { panic!("{batch:?}") };
    assert!(Arc::ptr_eq(&one.spec.pod_sets[0].template, &other.spec.pod_sets[0].template));
}

#[test]
fn a_gang_that_is_still_arriving_renders_and_reads_back() {
    let (mut gang, _) = submitted(&workload("", "{}"));
    gang.origin = Origin::Pods { gap: Some(Box::new(GangGap::NotEnoughPods { has: 0, needs: 2 })) };
    (gang.spec.pod_sets, gang.spec.min_total, gang.spec.terms.max_execution) = (vec![], Some(2), Some(Span(1500)));
    assert_eq!(submitted(&render_workload(&gang).to_string()).0, gang);
}

#[test]
fn both_versions_name_a_priority_class() {
    let class = |text: String| submitted(&text).0.spec.terms.priority_class;
    let with = |fields| kueue("Workload", &format!("{{podSets: [{{template: {{}}}}], {fields}}}"));
    let expected = Some(PriorityRef::WorkloadPriorityClass("high".into()));
    assert_eq!(
        class(with("priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: high}")),
        expected
    );
    let old = with("priorityClassName: high, priorityClassSource: kueue.x-k8s.io/workloadpriorityclass");
    assert_eq!(class(old.replace("v1beta2", "v1beta1")), expected);
}

#[test]
fn a_waiting_workloads_status_says_nothing_to_adopt() {
    assert_eq!(
        observed("{conditions: [{type: QuotaReserved, status: 'False'}], reclaimablePods: [{count: 1}], new: 1}"),
        None
    );
}

#[test]
fn both_encodings_of_a_placement_give_the_same_runs() {
    let old = "domains: [{values: [b1, rack-1-x], count: 2}, {values: [b1, rack-2-x], count: 1}]";
    let new = "slices: [{domainCount: 2, podCounts: {individual: [2, 1]},
        valuesPerLevel: [{universal: b1}, {individual: {prefix: rack-, suffix: -x, roots: ['1', '2']}}]}]";
    let placing = |domains| admitted(&format!("topologyAssignment: {{levels: [block, rack], {domains}}}")).placement;
    assert_eq!(placing(new), placing(old));
    let run = Run::new("".into(), 1, vec!["b1".into(), "rack-2-x".into()]);
    assert_eq!(placing(new).placement().unwrap().runs[1], run);
}

#[test]
fn an_admission_leaves_unstated_amounts_to_the_engine() {
    let assignment = admitted("flavors: {memory: f, cpu: f}, resourceUsage: {cpu: 3}, delayedTopologyRequest: Pending");
    assert_eq!(assignment.charges.iter().map(|charge| charge.amount).collect::<Vec<_>>(), [3000, -1]);
    assert_eq!((assignment.count, assignment.placement), (3, Placing::Delayed));
}

#[test]
fn an_eviction_is_adopted_with_its_cause_and_back_off() {
    let status = observed(
        "{conditions: [{type: Evicted, status: 'True', reason: Preempted, lastTransitionTime: '2026-01-01T00:00:00Z'},
                       {type: Preempted, status: 'True', reason: InCohortFairSharing}],
          requeueState: {count: 2, requeueAt: '2026-01-01T00:01:00Z'}, accumulatedPastExexcutionTimeSeconds: 9}",
    )
    .unwrap();
    let at = parse_time("2026-01-01T00:00:00Z").unwrap();
    let reason =
        EvictionReason::Adopted { reason: "Preempted".into(), cause: Some(PreemptionCause::InCohortFairSharing) };
    let then = AfterEviction::BackOff(at + Span::seconds(60));
    assert_eq!(status.eviction, Some(Eviction { reason, at, deadline: None, then }));
    assert_eq!((status.requeues, status.ran_for), (2, Span::seconds(9)));
}

#[test]
fn a_submission_is_the_workload_that_its_manifest_would_be() {
    let body = json!({"name": "x", "queue": "q", "podSets": [{"count": 4, "minCount": 0, "requests": {"cpu": 0.5},
        "tolerations": [{"operator": "Exists"}], "topologyRequest": {"required": "rack"}}]});
    let pod = "{containers: [{name: main, resources: {requests: {cpu: 500m}}}], tolerations: [{operator: Exists}]}";
    let (workload, _) = submitted(&workload("count: 4, minCount: 0, topologyRequest: {required: rack}", pod));
    let submission: Submission = serde_json::from_value(body).unwrap();
    assert_eq!(submission.into_change(&mut Names::new(0)), Ok(Change::Submit { workload, observed: None }));
}

#[test]
fn a_bad_submission_names_its_own_field() {
    let parse = serde_json::from_value::<Submission>;
    assert!(parse(json!({"name": "x", "queue": "q", "podSets": [], "prio": 1})).is_err());
    let submission =
        parse(json!({"generateName": "x-", "queue": "q", "podSets": [{"requests": {"cpu": "-5"}}]})).unwrap();
    let error = submission.into_change(&mut Names::new(0)).unwrap_err();
    assert_eq!(error.to_string(), "submission: podSets[0].requests.cpu: \"-5\" is negative");
}

#[test]
fn a_workload_on_hold_is_inactive() {
    let is_active = |reason: &str| {
        let status = format!("status: {{conditions: [{{type: QuotaReserved, status: 'False', reason: {reason}}}]}}");
        submitted(&(workload("", "{}") + &status)).0.spec.active
    };
    assert!(is_active("Pending") && !is_active("OnHold"));
}

#[test]
fn a_time_limit_on_a_pod_is_honoured_or_reported() {
    const LIMIT: &str = "metadata.annotations[usher/time-limit]";
    let template = |metadata: &str| {
        format!("metadata: {{name: p, {metadata}}}, spec: {{activeDeadlineSeconds: 60, containers: [{{name: c}}]}}")
    };
    let (queued, limited) = ("labels: {kueue.x-k8s.io/queue-name: q}", "annotations: {usher/time-limit: 1h}");
    let pod = |metadata: &str| format!("{{apiVersion: v1, kind: Pod, {}}}", template(metadata));
    let alone = pod(&format!("{queued}, {limited}"));
    assert_eq!(submitted(&alone).0.spec.terms.time_limit, Some(Span::seconds(60)));
    assert!(read(&alone).notices.is_empty());
    let member = pod("annotations: {usher/time-limit: 1h, scheduling.k8s.io/group-name: g}");
    assert_eq!(noticed(&read(member)), [LIMIT, "spec.activeDeadlineSeconds"]);

    let template = template(limited);
    for (api, spec, path) in [
        ("batch/v1", format!("template: {{{template}}}"), "spec.template"),
        (
            "batch.volcano.sh/v1alpha1",
            format!("tasks: [{{replicas: 1, template: {{{template}}}}}]"),
            "spec.tasks[0].template",
        ),
    ] {
        let job = format!("{{apiVersion: {api}, kind: Job, metadata: {{name: j, {queued}}}, spec: {{{spec}}}}}");
        assert_eq!(noticed(&read(job)), [format!("{path}.{LIMIT}"), format!("{path}.spec.activeDeadlineSeconds")]);
    }
}

#[test]
fn a_pods_bare_priority_is_reported() {
    let batch = read(workload("", "{priority: 5, containers: [{name: c}]}"));
    assert_eq!(noticed(&batch), ["spec.podSets[0].template.spec.priority"]);
}
