use usher_engine::model::*;

use crate::jobs::{QUEUED, job, membership, pod};
use crate::{noticed, read, refusal, spec, submitted};

fn queue(metadata: &str, fields: &str) -> String {
    format!(
        "{{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {{name: q, {metadata}}}, spec: {{{fields}}}}}"
    )
}

fn read_queue(metadata: &str, fields: &str) -> VolcanoQueue {
    let Spec::VolcanoQueue(queue) = spec(&queue(metadata, fields)) else { unreachable!() };
    queue
}

fn volcano_job(tasks: &str) -> String {
    job("batch.volcano.sh/v1alpha1", "Job", &format!("{{tasks: [{tasks}]}}"))
}

#[test]
fn a_queue_keeps_its_priority_and_whether_it_is_reclaimable() {
    let fields = "priority: 7, reclaimable: false";
    let (stated, plain) = (read_queue("", fields), read_queue("", "reclaimable: true"));
    assert_eq!(
        [(stated.priority, stated.unreclaimable), (plain.priority, plain.unreclaimable)],
        [(7, true), (0, false)]
    );
    assert_eq!(read(queue("", fields)).notices, []);
}

#[test]
fn hierarchy_weights_are_positive_decimals() {
    let weighted =
        |weights| format!("annotations: {{volcano.sh/hierarchy: root/a/q, volcano.sh/hierarchy-weights: {weights}}}");
    let halves = read_queue(&weighted("1/0.5/20"), "");
    assert_eq!(halves.hierarchy, [("a".into(), 0), ("q".into(), 20)]);
    assert_eq!(halves.hierarchy_fractions, [500_000_000, 0]);
    assert!(read_queue(&weighted("1.5/2.0/1e1"), "").hierarchy_fractions.is_empty());
    for weights in ["1/0/1", "1/-1/1", "1/2k/1"] {
        assert!(refusal(queue(&weighted(weights), "")).message().ends_with("is not a positive number"));
    }
}

#[test]
fn a_capability_of_no_cpu_or_memory_is_no_limit() {
    let queue = read_queue("", "capability: {cpu: 0, memory: 0, example.com/gpu: 0, example.com/disk: 1e40}");
    assert_eq!(queue.capability, [("example.com/gpu", 0), ("example.com/disk", Amount::MAX)].into_iter().collect());
}

#[test]
fn a_priority_class_may_never_preempt() {
    let class = "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: c}, preemptionPolicy: Never}";
    assert_eq!(
        spec(class),
        Spec::PriorityClass(PriorityClass { value: 0, global_default: false, never_preempts: true })
    );
}

#[test]
fn a_jobs_mark_on_preemption_wins_over_its_tasks_and_an_annotation_over_a_label() {
    let mark = |section, value| format!("{section}: {{volcano.sh/preemptable: '{value}'}}");
    let input = |of_job: &str, of_task: &str| {
        let marked =
            format!("{{replicas: 1, template: {{metadata: {{{of_task}}}, spec: {{containers: [{{name: c}}]}}}}}}");
        volcano_job(&format!("{marked}, {{replicas: 1, template: T}}")).replace(QUEUED, of_job)
    };
    let protected = |of_job: &str, of_task: &str| {
        submitted(&input(of_job, of_task)).0.spec.pod_sets.iter().map(|pod_set| pod_set.protected).collect::<Vec<_>>()
    };
    assert_eq!(protected("", &mark("labels", "false")), [true, false]);
    assert_eq!(protected(&mark("annotations", "false"), &mark("annotations", "true")), [true, true]);
    assert_eq!(protected(&mark("labels", "false"), &mark("annotations", "true")), [false, true]);
    assert_eq!(protected("", &mark("annotations", "yes")), [true, false]);
    assert_eq!(noticed(&read(input("", &mark("annotations", "yes")))).len(), 1);
}

#[test]
fn pods_and_pod_groups_may_be_marked_too() {
    let label = "labels: {volcano.sh/preemptable: 'false'}";
    let member =
        |more| membership(&pod(&format!("{label}, annotations: {{scheduling.k8s.io/group-name: g, {more}}}"), ""));
    assert!(member("").protected && !member("volcano.sh/preemptable: 'true'").protected);
    assert!(submitted(&pod(label, "schedulerName: volcano")).0.spec.pod_sets[0].protected);
    let group = queue("annotations: {volcano.sh/preemptable: 'false'}", "").replace("Queue", "PodGroup");
    assert!(matches!(spec(&group), Spec::PodGroup(PodGroup { protected: true, .. })));
}

#[test]
fn a_job_has_up_to_4096_tasks() {
    let with_tasks = |count| volcano_job(&vec!["{replicas: 1, template: T}"; count].join(", "));
    assert_eq!(submitted(&with_tasks(4096)).0.spec.pod_sets.len(), 4096);
    assert!(refusal(with_tasks(4097)).is_limit());
}

#[test]
fn tasks_that_have_ended_hold_nothing_and_an_aborted_job_may_resume() {
    let read_as = |phase: &str| {
        let counts = "{default0: {phase: {Succeeded: 1, Failed: 1, Running: 2}}}";
        let status = format!("status: {{state: {{phase: {phase}}}, taskStatusCount: {counts}}}");
        let (workload, observed) = submitted(&(volcano_job("{replicas: 4, template: T}") + &status));
        assert_eq!(observed, None);
        (workload.spec.pod_sets[0].reclaimable, workload.spec.active)
    };
    assert_eq!(
        ["Running", "Restarting", "Aborting", "Aborted"].map(read_as),
        [(2, true), (0, true), (2, false), (4, false)]
    );
}

#[test]
fn the_gang_actions_evict_as_the_others_do_and_unknown_keys_are_reported() {
    let config = |text: &str| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c}}, data: {{volcano-scheduler.conf: '{text}'}}}}"
        )
    };
    let actions = |reclaim, preempt| Spec::VolcanoActions(VolcanoActions { reclaim, preempt });
    assert_eq!(spec(&config("actions: allocate, gangpreempt")), actions(false, true));
    assert_eq!(spec(&config("{actions: gangreclaim, verbosity: 4}")), actions(true, false));
    assert!(read(config("action: reclaim")).notices[0].message.ends_with("did you mean \"actions\"?"));
}
