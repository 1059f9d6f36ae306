//! What is particular to each kind of job, and to jobs that have no queue label.

use usher_engine::model::*;
use usher_engine::{Action, Applied};

use crate::jobs::{QUEUED, job, pod, roles};
use crate::{POD, noticed, objects, read, refusal, submitted, workloads};

const WRAPPER: &str = "workload.codeflare.dev/v1beta2";
const VOLCANO_POD: &str = "spec: {schedulerName: volcano, containers: [{name: c}]}";

fn unlabelled(api_version: &str, kind: &str, metadata: &str, spec: &str) -> String {
    job(api_version, kind, spec).replacen(QUEUED, metadata, 1)
}

fn ray_cluster(group: &str) -> String {
    format!("{{headGroupSpec: {{template: T}}, workerGroupSpecs: [{{groupName: w, template: T, {group}}}]}}")
}

fn spark(fields: &str) -> String {
    job("sparkoperator.k8s.io/v1beta2", "SparkApplication", &format!("{{{fields}}}"))
}

fn outcome(input: &str, status: &str) -> Option<Outcome> {
    submitted(&format!("{input}status: {{{status}}}")).1.and_then(|observed| observed.finished)
}

#[test]
fn kubeflows_kinds_have_their_own_roles_and_defaults() {
    let both = |field| format!("{{{field}: {{Worker: {{replicas: 2, template: T}}, Master: {{template: T}}}}}}");
    assert_eq!(roles(&job("kubeflow.org/v1", "XGBoostJob", &both("xgbReplicaSpecs"))), "master:1 worker:2");
    assert_eq!(roles(&job("kubeflow.org/v1", "PaddleJob", &both("paddleReplicaSpecs"))), "master:1 worker:2");
    assert_eq!(roles(&job("kubeflow.org/v1", "JAXJob", "{jaxReplicaSpecs: {Worker: {template: T}}}")), "worker:1");
    let mpi = "{mpiReplicaSpecs: {Launcher: {template: T}, Worker: {template: T}}}";
    assert_eq!(roles(&job("kubeflow.org/v2beta1", "MPIJob", mpi)), "launcher:1 worker:0");

    let input = job("kubeflow.org/v1", "TFJob", &both("tfReplicaSpecs"));
    let pod_sets =
        submitted(&(input + "status: {replicaStatuses: {Worker: {succeeded: 1, failed: 1}}}")).0.spec.pod_sets;
    assert_eq!((pod_sets[0].reclaimable, pod_sets[1].reclaimable), (0, 1));
}

#[test]
fn a_ray_group_has_the_workers_that_kuberay_gives_it() {
    for (group, workers) in [
        ("", 0),
        ("minReplicas: 2", 2),
        ("replicas: 9, maxReplicas: 3, numOfHosts: 2", 6),
        ("replicas: 2, suspend: true", 0),
    ] {
        let service = job("ray.io/v1", "RayService", &format!("{{rayClusterConfig: {}}}", ray_cluster(group)));
        assert_eq!(roles(&service), format!("head:1 w:{workers}"));
    }
}

#[test]
fn a_ray_job_holds_nothing_on_another_cluster_or_once_it_fails_validation() {
    let guest = read(job("ray.io/v1", "RayJob", "{clusterSelector: {ray.io/cluster: c}}"));
    assert_eq!((guest.items.len(), guest.skipped.len()), (0, 1));
    let own = job("ray.io/v1", "RayJob", &format!("{{rayClusterSpec: {}}}", ray_cluster("")));
    assert_eq!(outcome(&own, "jobDeploymentStatus: ValidationFailed"), Some(Outcome::Failed));
}

#[test]
fn a_leaders_workers_start_at_one() {
    let offsets = |templates| {
        let spec = format!("{{leaderWorkerTemplate: {{size: 3, {templates}}}}}");
        let pod_sets = submitted(&job("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", &spec)).0.spec.pod_sets;
        pod_sets.last().unwrap().topology.as_ref().unwrap().ranks.offset
    };
    assert_eq!((offsets("leaderTemplate: T, workerTemplate: T"), offsets("workerTemplate: T")), (1, 0));
}

#[test]
fn an_app_wrapper_has_its_components_pods() {
    let components = [
        "{template: {apiVersion: apps/v1, kind: Deployment, spec: {replicas: 3, template: T}}}",
        "{template: {apiVersion: v1, kind: Service, spec: {ports: []}}}",
        &format!("{{template: {{apiVersion: v1, kind: Pod, {POD}}}}}"),
        "{podSets: [{path: 'template.spec.parts[1].pod', replicas: 5}], template: {spec: {parts: [{}, {pod: T}]}}}",
    ];
    let input = job(WRAPPER, "AppWrapper", &format!("{{components: [{}]}}", components.join(", ")));
    assert_eq!(roles(&input), "j-0:3 j-1:1 j-2:5");
    assert_eq!(refusal(input.replace("parts[1]", "parts[2]")).field(), Some("spec.components[3].podSets[0].path"));
    assert_eq!(outcome(&input, "phase: Failed, conditions: [{type: ResourcesDeployed, status: 'True'}]"), None);
    assert_eq!(outcome(&input, "phase: Failed"), Some(Outcome::Failed));
}

#[test]
fn sparks_pods_request_their_memory_and_its_overhead() {
    let requests = |fields: &str| {
        let template = submitted(&spark(&format!("driver: {{}}, {fields}"))).0.spec.pod_sets.remove(1).template;
        let amount =
            |resource| template.containers[0].resources.requests.get(resource).unwrap().amount(resource).unwrap();
        (amount(CPU), amount(MEMORY) >> 20)
    };
    assert_eq!(requests("type: Scala, executor: {}"), (1000, 1024 + 384));
    assert_eq!(requests("type: Scala, executor: {cores: 4, memory: 10g}"), (4000, 10240 + 1024));
    assert_eq!(requests("type: Python, executor: {cores: 4, coreRequest: 500m, memory: 10g}"), (500, 10240 + 4096));
    assert_eq!(requests("memoryOverheadFactor: '0.5', executor: {memory: 2048m}"), (1000, 3072));
    assert_eq!(requests("sparkConf: {spark.executor.memory: 2gb}, executor: {memoryOverhead: '100'}"), (1000, 2148));
    assert_eq!(refusal(spark("driver: {memory: 2Gi}, executor: {}")).field(), Some("spec.driver.memory"));
}

#[test]
fn sparks_executors_have_their_gpus_sidecars_and_selectors() {
    let executor =
        "instances: 3, gpu: {name: example.com/gpu, quantity: 2}, sidecars: [{name: s}], nodeSelector: {b: y}";
    let input = spark(&format!("nodeSelector: {{a: x}}, driver: {{}}, executor: {{{executor}}}"));
    assert_eq!(roles(&input), "driver:1 executor:3");
    let template = submitted(&input).0.spec.pod_sets.remove(1).template;
    assert_eq!(template.containers[0].resources.limits.get("example.com/gpu"), Some(&Quantity::whole(2)));
    assert_eq!((template.containers.len(), template.node_rules.selector.len()), (2, 2));
    assert_eq!(outcome(&input, "applicationState: {state: SUBMISSION_FAILED}"), Some(Outcome::Failed));
    let dynamic = spark("dynamicAllocation: {enabled: true, minExecutors: 4}, driver: {}, executor: {instances: 2}");
    assert_eq!((roles(&dynamic).as_str(), noticed(&read(&dynamic)).len()), ("driver:1 executor:4", 1));
}

#[test]
fn a_train_job_is_left_for_its_request_to_size() {
    let overrides = "podTemplateOverrides: [{targetJobs: [{name: a}, {name: b}], spec: {nodeSelector: {k: v}}}]";
    let spec = format!("{{runtimeRef: {{name: r, kind: 'TrainingRuntime'}}, trainer: {{numNodes: 3}}, {overrides}}}");
    let batch = read(job("trainer.kubeflow.org/v1alpha1", "TrainJob", &spec));
    let Change::Unresolved(_, References { train_job: Some(job), .. }) = &batch.items[0].change else { unreachable!() };
    assert_eq!((&job.runtime, job.nodes), (&(Kind::TrainingRuntime, Key::new("default", "r")), Some(3)));
    assert_eq!(job.patches.iter().map(|patch| patch.job.as_str()).collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn pods_that_volcano_schedules_are_one_gang_with_the_owners_minimum() {
    let gang = |api_version, kind, size, metadata: &str| {
        let template = format!("{{metadata: {{annotations: {{scheduling.volcano.sh/queue-name: v}}}}, {VOLCANO_POD}}}");
        let spec =
            submitted(&unlabelled(api_version, kind, metadata, &format!("{{{size}: 3, template: {template}}}"))).0.spec;
        assert_eq!((spec.terms.queue, spec.pod_sets[0].count), (QueueRef::Volcano("v".into()), 3));
        (spec.min_total, spec.pod_sets[0].min_count, spec.active)
    };
    let least = |pods| format!("annotations: {{scheduling.volcano.sh/group-min-member: '{pods}'}}");
    assert_eq!(gang("apps/v1", "Deployment", "replicas", ""), (Some(1), Some(0), true));
    assert_eq!(gang("apps/v1", "StatefulSet", "replicas", &least(2)), (Some(2), Some(0), true));
    assert_eq!(gang("batch/v1", "Job", "parallelism", &least(3)), (None, None, true));
    assert_eq!(gang("batch/v1", "Job", "parallelism", &least(4)), (None, None, false));
}

#[test]
fn an_operators_own_fields_name_its_volcano_queue() {
    let policy = "runPolicy: {schedulingPolicy: {queue: v, minAvailable: 2}}";
    let torch = format!("{{{policy}, pytorchReplicaSpecs: {{Worker: {{replicas: 4, template: T}}}}}}");
    let ray_labels = "labels: {ray.io/scheduler-name: volcano, volcano.sh/queue-name: v}";
    let application = spark("batchScheduler: volcano, batchSchedulerOptions: {queue: v}, driver: {}, executor: {}");
    for (input, least) in [
        (unlabelled("kubeflow.org/v1", "PyTorchJob", "", &torch), Some(2)),
        (unlabelled("ray.io/v1", "RayCluster", ray_labels, &ray_cluster("replicas: 2")), None),
        (application.replace(QUEUED, ""), None),
    ] {
        let spec = submitted(&input).0.spec;
        assert_eq!((spec.terms.queue, spec.min_total), (QueueRef::Volcano("v".into()), least));
    }
}

#[test]
fn pods_whose_template_has_the_label_are_queued_each_alone_unless_the_input_has_them() {
    let spec = format!("{{parallelism: 3, template: {{metadata: {{{QUEUED}}}, {POD}}}}}");
    let input = unlabelled("batch/v1", "Job", "", &spec);
    let batch = read(&input);
    assert_eq!(
        workloads(&batch).iter().map(|workload| workload.key.name.as_str()).collect::<Vec<_>>(),
        ["j-0", "j-1", "j-2"]
    );
    assert_eq!(objects(&read(input.replace(QUEUED, "annotations: {scheduling.k8s.io/group-name: g}"))).len(), 3);

    let its_pod = pod(&format!("{QUEUED}, ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: j}}]"), "");
    let batch = read(format!("{input}---\n{its_pod}"));
    assert_eq!((workloads(&batch).len(), batch.skipped[0].why.as_str()), (1, "its Pods stand for it"));
}

#[test]
fn a_fault_in_a_job_is_a_refusal_only_if_the_job_asks_for_a_queue() {
    let faulty = |pod| unlabelled("batch/v1", "Job", "", &format!("{{paralelism: 2, template: {{{pod}}}}}"));
    assert!(read(faulty(POD)).skipped[0].why.ends_with("spec.paralelism: unknown field"));
    assert_eq!(refusal(faulty(VOLCANO_POD)).field(), Some("spec.paralelism"));
}

#[test]
fn a_job_from_a_cluster_has_had_its_defaults() {
    let dumped = read(unlabelled("batch/v1", "Job", "resourceVersion: '7'", "{template: T}"));
    assert_eq!((dumped.items.len(), dumped.skipped.len()), (0, 1));
}

#[test]
fn an_unlabelled_job_has_its_notices_if_it_is_queued_and_is_listed_if_not() {
    let concluded = |applied: &[Applied]| {
        let job = unlabelled("batch/v1", "Job", "", "{template: T}");
        let mut batch = read(job.replace("containers:", "priority: 1, containers:"));
        batch.conclude(applied);
        (batch.notices.len(), batch.skipped.len())
    };
    let created = Applied { kind: Kind::Workload, key: Key::new("default", "j"), action: Action::Created };
    assert_eq!((concluded(&[created]), concluded(&[])), ((1, 0), (0, 1)));
}
