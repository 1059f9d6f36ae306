use usher_engine::model::*;

use crate::{POD, changes, noticed, objects, read, refusal, spec, submitted, workload, workloads};

pub(crate) const QUEUED: &str = "labels: {kueue.x-k8s.io/queue-name: q}";

/// `T` in `spec` stands for a pod template.
pub(crate) fn job(api_version: &str, kind: &str, spec: &str) -> String {
    let spec = spec.replace(": T", &format!(": {{{POD}}}"));
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: j, uid: u1, {QUEUED}}}\nspec: {spec}\n")
}

pub(crate) fn pod(metadata: &str, spec: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: p, {metadata}}}\nspec: {{containers: [{{name: c}}], {spec}}}\n"
    )
}

pub(crate) fn roles(input: &str) -> String {
    let roles =
        submitted(input).0.spec.pod_sets.into_iter().map(|pod_set| format!("{}:{}", pod_set.name, pod_set.count));
    roles.collect::<Vec<_>>().join(" ")
}

pub(crate) fn membership(input: &str) -> Membership {
    match spec(input) {
        Spec::Pod(Pod { purpose: PodPurpose::Member(member), .. }) => *member,
        other => panic!("not a member: {other:?}"),
    }
}

#[test]
fn each_kind_has_kueues_pod_sets() {
    let ray =
        "{headGroupSpec: {template: T}, workerGroupSpecs: [{groupName: GPU, replicas: 2, numOfHosts: 4, template: T}]}";
    let job_set = "{replicatedJobs: [{name: a, replicas: 3, template: {spec: {parallelism: 2, template: T}}}]}";
    let lws = "{leaderWorkerTemplate: {size: 4, leaderTemplate: T, workerTemplate: T}}";
    let two = |field, first| format!("{{{field}: {{Worker: {{replicas: 2, template: T}}, {first}: {{template: T}}}}}}");
    let cases = [
        (job("batch/v1", "Job", "{parallelism: 5, completions: 3, template: T}"), "main:3"),
        (job("jobset.x-k8s.io/v1alpha2", "JobSet", job_set), "a:6"),
        (job("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", lws), "leader:1 worker:3"),
        (job("kubeflow.org/v1", "PyTorchJob", &two("pytorchReplicaSpecs", "Master")), "master:1 worker:2"),
        (job("kubeflow.org/v1", "TFJob", &two("tfReplicaSpecs", "PS")), "ps:1 worker:2"),
        (job("kubeflow.org/v2beta1", "MPIJob", &two("mpiReplicaSpecs", "Launcher")), "launcher:1 worker:2"),
        (job("ray.io/v1", "RayCluster", ray), "head:1 gpu:8"),
        (job("ray.io/v1", "RayJob", &format!("{{rayClusterSpec: {ray}}}")), "head:1 gpu:8 submitter:1"),
        (job("apps/v1", "StatefulSet", "{replicas: 3, template: T}"), "main:3"),
        (pod(QUEUED, ""), "main:1"),
    ];
    for (input, expected) in cases {
        assert_eq!(roles(&input), expected);
    }
}

#[test]
fn a_deployment_is_a_workload_for_each_replica_and_no_more() {
    let batch = read(job("apps/v1", "Deployment", "{replicas: 2, template: T}"));
    let names: Vec<_> =
        workloads(&batch).iter().map(|workload| (workload.key.name.as_str(), workload.uid.is_some())).collect();
    assert_eq!(names, [("j-0", false), ("j-1", false)]);
    let owner = Owner { kind: "Deployment".into(), name: "j".into() };
    assert_eq!(changes(&batch)[2], Change::DeleteOwned { namespace: "default".into(), owner, keep: 2 });
    assert!(refusal(job("apps/v1", "Deployment", "{replicas: 2000000000, template: T}")).is_limit());
}

#[test]
fn a_jobs_label_wins_over_its_pods_priority_class() {
    let class = |input: &str| submitted(input).0.spec.terms.priority_class.unwrap();
    let plain = job("batch/v1", "Job", "{template: T}");
    let of_pods = plain.replace("containers:", "priorityClassName: low, containers:");
    assert_eq!(class(&plain), PriorityRef::GlobalDefault);
    assert_eq!(class(&of_pods), PriorityRef::PriorityClass("low".into()));
    let labelled = of_pods.replace("labels: {", "labels: {kueue.x-k8s.io/priority-class: high, ");
    assert_eq!(class(&labelled), PriorityRef::WorkloadPriorityClass("high".into()));
}

#[test]
fn a_job_is_charged_for_the_pods_that_it_still_needs() {
    let charged = |fields: &str, status: &str| {
        let input = job("batch/v1", "Job", &format!("{{completions: 10, {fields}, template: T}}"));
        let pod_set = submitted(&format!("{input}status: {{{status}}}")).0.spec.pod_sets.remove(0);
        pod_set.count - pod_set.reclaimable
    };
    assert_eq!(charged("parallelism: 10", "succeeded: 4"), 6);
    assert_eq!(charged("parallelism: 5", "succeeded: 4"), 5);
    assert_eq!(charged("parallelism: 20", "succeeded: 4"), 6);
    assert_eq!(
        charged("parallelism: 10, completionMode: Indexed", "completedIndexes: '0,8-12', failedIndexes: '3'"),
        6
    );
    let failed = job("batch/v1", "Job", "{template: T}") + "status: {conditions: [{type: Failed, status: 'True'}]}";
    assert_eq!(submitted(&failed).1.unwrap().finished, Some(Outcome::Failed));
}

#[test]
fn a_templates_annotations_ask_for_topology() {
    let annotated = |annotations: &str| {
        job(
            "batch/v1",
            "Job",
            &format!("{{parallelism: 8, template: {{metadata: {{annotations: {{{annotations}}}}}, {POD}}}}}"),
        )
    };
    let layers = r#"kueue.x-k8s.io/podset-required-topology: block, kueue.x-k8s.io/podset-slice-required-topology-constraints:
        '[{"topology": "rack", "size": 4}, {"topology": "host", "size": 2}]'"#;
    let request = submitted(&annotated(layers)).0.spec.pod_sets.remove(0).topology.unwrap();
    assert_eq!(request.compactness, Some(Compactness::Required(Level::Label("block".into()))));
    assert_eq!(request.slices[1], Slice { level: Level::Label("host".into()), size: 2 });
    assert_eq!(request.ranks.index.as_deref(), Some("batch.kubernetes.io/job-completion-index"));

    let alone = annotated("kueue.x-k8s.io/podset-required-topology: rack, kueue.x-k8s.io/podset-group-name: g");
    assert_eq!(refusal(alone).message(), "a group needs 2 PodSets, and this one has 1");
    let misspelt = read(annotated("kueue.x-k8s.io/podset-requried-topology: rack"));
    assert!(misspelt.notices[0].message.contains("podset-required-topology"));
}

#[test]
fn a_pod_groups_index_comes_from_either_label_or_the_one_named() {
    let index = |labels: &str, annotations: &str| {
        let labels = format!("labels: {{kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/pod-group-name: g, {labels}}}");
        let annotations = format!("annotations: {{kueue.x-k8s.io/pod-group-total-count: '2', {annotations}}}");
        membership(&pod(&format!("{labels}, {annotations}"), "")).index.unwrap()
    };
    assert_eq!(index("kueue.x-k8s.io/pod-group-index: '1'", ""), "1");
    assert_eq!(index("kueue.x-k8s.io/pod-group-index: '1', kueue.x-k8s.io/pod-group-pod-index: '0'", ""), "0");
    assert_eq!(index("rank: first", "kueue.x-k8s.io/pod-group-pod-index-label: rank"), "first");
}

#[test]
fn pods_without_a_queue_label_are_volcanos_or_outside() {
    let member = membership(&pod("annotations: {scheduling.k8s.io/group-name: g, volcano.sh/task-spec: ps}", ""));
    assert_eq!((member.group.as_str(), member.role.as_str(), member.declared), ("g", "ps", None));
    assert_eq!(submitted(&pod("", "schedulerName: volcano")).0.spec.terms.queue, QueueRef::Volcano("default".into()));
    assert!(matches!(spec(&pod("", "nodeName: n1")), Spec::Pod(Pod { purpose: PodPurpose::Outside { .. }, .. })));
    let placed = pod("annotations: {kueue.x-k8s.io/podset-unconstrained-topology: 'true'}", "nodeName: n1");
    assert_eq!((read(placed).skipped.len(), read(pod("", "")).unlabelled.len()), (1, 1));
}

#[test]
fn a_dump_counts_a_job_its_pods_and_its_workload_once() {
    let owned = "ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j}]";
    let job_and_pod = format!(
        "{}---\n{}",
        job("batch/v1", "Job", "{template: T}"),
        pod(&format!("{QUEUED}, {owned}"), "nodeName: n1")
    );
    let batch = read(&job_and_pod);
    assert_eq!((batch.items.len(), batch.skipped[0].why.as_str()), (1, "it is part of Job default/j"));

    let batch =
        read(format!("{job_and_pod}---\n{}", workload("", "{}").replace("name: x", &format!("name: x, {owned}"))));
    assert_eq!((workloads(&batch).len(), batch.skipped[0].why.as_str()), (1, "Workload default/x stands for it"));
    assert!(matches!(objects(&batch)[0].spec, Spec::Pod(Pod { purpose: PodPurpose::Outside { .. }, .. })));
}

#[test]
fn a_volcano_jobs_floors_bind_only_if_its_minimum_covers_them() {
    let floors = |minimum: u32| {
        let tasks = "[{replicas: 1, template: T}, {name: w, replicas: 6, minAvailable: 2, template: T}]";
        let spec = submitted(&job(
            "batch.volcano.sh/v1alpha1",
            "Job",
            &format!("{{minAvailable: {minimum}, tasks: {tasks}}}"),
        ))
        .0
        .spec;
        (spec.pod_sets[0].min_count, spec.pod_sets[1].min_count, spec.min_total)
    };
    assert_eq!(floors(0), (None, Some(2), Some(3)));
    assert_eq!(floors(2), (Some(0), Some(0), Some(2)));
    assert_eq!(floors(7), (None, Some(2), None));
}

#[test]
fn a_volcano_jobs_partitions_are_slices() {
    let policy = "{totalPartitions: 3, partitionSize: 2, minPartitions: 2, networkTopology: {highestTierAllowed: 1}}";
    let spec = format!(
        "{{networkTopology: {{mode: soft}}, tasks: [{{replicas: 6, partitionPolicy: {policy}, template: T, dependsOn: {{name: [a]}}}}]}}"
    );
    let batch = read(job("batch.volcano.sh/v1alpha1", "Job", &spec));
    let (workload, pod_set) = (workloads(&batch)[0], &workloads(&batch)[0].spec.pod_sets[0]);
    assert_eq!(workload.spec.topology, Some(Compactness::Preferred(Level::LowestTier)));
    assert_eq!((pod_set.name.as_str(), pod_set.min_count), ("default0", Some(4)));
    assert_eq!(pod_set.topology.as_ref().unwrap().slices, [Slice { level: Level::Tier(1), size: 2 }]);
    assert_eq!(noticed(&batch), ["spec.tasks[0].dependsOn"]);
}

#[test]
fn an_index_is_done_once_and_names_a_rank_if_each_has_a_pod() {
    let done = |parallelism: u32| {
        let spec = format!("{{completions: 8, parallelism: {parallelism}, completionMode: Indexed, template: T}}");
        let input = job("batch/v1", "Job", &spec) + "status: {completedIndexes: '0-2,6', failedIndexes: '1-3,9'}";
        let pod_set = submitted(&input).0.spec.pod_sets.remove(0);
        (pod_set.reclaimable, pod_set.done_ranks.into_vec())
    };
    assert_eq!(done(8), (5, vec![0..4, 6..7]));
    assert_eq!(done(4), (1, vec![]));
}

#[test]
fn a_workloads_done_ranks_are_reclaimable() {
    let marked = |ranks: &str| {
        let metadata = format!("{{metadata: {{annotations: {{usher/done-ranks: '{ranks}'}}}}, spec:");
        workload("count: 4", "{}").replace("{spec:", &metadata)
    };
    let pod_set = submitted(&marked("3,0")).0.spec.pod_sets.remove(0);
    assert_eq!((pod_set.reclaimable, &*pod_set.done_ranks), (2, &[0..1, 3..4][..]));
    assert_eq!(refusal(marked("2-4")).message(), "rank 4 is not among the 4 pods");
    assert_eq!(refusal(marked("3-1")).message(), "\"3-1\" is not a range of indexes");
}
