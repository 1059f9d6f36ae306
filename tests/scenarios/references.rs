//! What a request looks up for a job, and what it deletes of one.

use serde_json::Value;

use crate::harness::*;

const TRAINER: &str = "trainer.kubeflow.org/v1alpha1";
const GPU: &str = "nvidia.com/gpu";

fn unlabelled_job(name: &str) -> Doc {
    object("batch/v1", "Job", name).set("spec", json!({"template": template(1)}))
}

fn deployment(replicas: u32, gpus: u32) -> Doc {
    let spec = json!({"replicas": replicas, "template": template(gpus)});
    object("apps/v1", "Deployment", "web").label(QUEUE_LABEL, "q").set("spec", spec)
}

fn replicated(name: &str, step: &str, gpus: u32) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "node", "resources": {"requests": {GPU: gpus}}}]}});
    let labels = json!({"trainer.kubeflow.org/trainjob-ancestor-step": step});
    json!({"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pod}}})
}

fn runtime(policy: Value, jobs: &[Value]) -> Doc {
    let spec = json!({"mlPolicy": policy, "template": {"spec": {"replicatedJobs": jobs}}});
    object(TRAINER, "ClusterTrainingRuntime", "r").set("spec", spec)
}

fn torch() -> Doc {
    runtime(json!({"numNodes": 2}), &[replicated("data", "dataset-initializer", 1), replicated("node", "trainer", 1)])
}

fn train_job(trainer: Value) -> Doc {
    object(TRAINER, "TrainJob", "t").set("spec", json!({"runtimeRef": {"name": "r"}, "trainer": trainer}))
}

fn sized(nodes: u32, gpus: u32) -> Doc {
    train_job(json!({"numNodes": nodes, "resourcesPerNode": {"requests": {GPU: gpus}}})).label(QUEUE_LABEL, "q")
}

#[test]
fn the_default_local_queue_takes_what_names_no_queue_from_when_it_exists() {
    let mut cluster = Scenario::with([queue("q", 4), unlabelled_job("early")]);
    assert_eq!(cluster.state().workload_count(), 0);

    let in_group = |name| {
        pod(name, 1).label("kueue.x-k8s.io/pod-group-name", "g").annotate("kueue.x-k8s.io/pod-group-total-count", "2")
    };
    cluster.apply_all([unlabelled_job("j"), pod("p", 1), in_group("a"), in_group("b"), local_queue("default", "q")]);
    assert_eq!((cluster.running(), cluster.used("q")), (vec!["g", "j", "p"], 4));

    cluster.delete(Kind::LocalQueue, "default");
    cluster.apply(unlabelled_job("j").set("status", json!({"conditions": [{"type": "Complete", "status": "True"}]})));
    assert_eq!(cluster.outcome("j"), Some(Outcome::Succeeded));
}

#[test]
fn the_default_priority_class_is_for_jobs_that_are_created_while_it_exists() {
    let mut cluster = Scenario::with([queue("q", 0), job("early", "q", 1)]);
    let minor = job("minor", "q", 1).label("kueue.x-k8s.io/priority-class", "low");
    cluster.apply_all([priority_class("default", 100), priority_class("low", 50), minor]);
    cluster.apply_all([job("early", "q", 1), job("plain", "q", 1), workload("direct", "q", 1)]);
    let priorities = ["early", "minor", "plain", "direct"].map(|name| cluster.live(name).status().priority);
    assert_eq!(priorities, [0, 50, 100, 0]);
}

#[test]
fn a_train_job_sizes_the_trainer_of_its_runtime() {
    let mut cluster = Scenario::with([queue("q", 16), sized(3, 2), torch()]);
    assert_eq!((cluster.counts("t"), cluster.used("q")), (vec![("data", 1), ("node", 3)], 7));

    cluster.delete(Kind::ClusterTrainingRuntime, "r");
    cluster.apply(sized(3, 2).set("status", json!({"jobsStatus": [{"name": "data", "succeeded": 1}]})));
    assert_eq!(cluster.used("q"), 6);
    cluster.delete(Kind::Workload, "t");
    assert_eq!(cluster.refusal_of([sized(3, 2)]), Problem::MissingRuntime(Kind::ClusterTrainingRuntime, "r".into()));
}

#[test]
fn a_running_train_job_follows_its_own_edits_and_not_its_runtimes() {
    let mut cluster = Scenario::with([queue("q", 16), sized(3, 2), torch()]);
    let edited = runtime(json!({}), &[replicated("data", "dataset-initializer", 5), replicated("node", "trainer", 1)]);
    cluster.apply_all([edited, sized(2, 2)]);
    assert_eq!(cluster.used("q"), 5);
    assert!(matches!(cluster.refusal_of([sized(2, 4)]), Problem::FrozenWhileRunning(_)));
}

#[test]
fn an_mpi_launcher_that_trains_is_one_of_the_nodes() {
    let jobs = [replicated("launcher", "trainer", 0), replicated("node", "", 0)];
    let cluster =
        Scenario::with([queue("q", 16), runtime(json!({"mpi": {"runLauncherAsNode": true}}), &jobs), sized(4, 2)]);
    assert_eq!((cluster.counts("t"), cluster.used("q")), (vec![("launcher", 1), ("node", 3)], 8));
}

#[test]
fn a_train_jobs_patches_reach_its_pods() {
    let patched = |name: &str, nodes| {
        let annotations = json!({
            "kueue.x-k8s.io/podset-slice-required-topology": "rack", "kueue.x-k8s.io/podset-slice-size": "2",
        });
        let pod = json!({"metadata": {"annotations": annotations}, "spec": {"nodeSelector": {"pool": "fast"}}});
        let jobs = json!({"replicatedJobs": [{"name": name, "template": {"spec": {"template": pod}}}]});
        sized(nodes, 1).set("spec.runtimePatches", json!([{"trainingRuntimeSpec": {"template": {"spec": jobs}}}]))
    };
    let mut cluster = Scenario::with([queue("q", 0), torch()]);
    assert_eq!(cluster.refusal_of([patched("nodes", 2)]), Problem::UnknownReplicatedJob("nodes".into()));
    assert!(matches!(cluster.refusal_of([patched("node", 3)]), Problem::IncompleteSlice { pods: 3, size: 2, .. }));
    cluster.apply(patched("node", 2));
    let pod_sets = &cluster.live("t").workload().spec.pod_sets;
    assert_eq!(pod_sets.iter().map(|pod_set| pod_set.template.node_rules.selector.len()).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn a_runtime_may_hand_its_jobs_to_volcano() {
    let runtime = torch().set("spec.podGroupPolicy", json!({"volcano": {}}));
    let cluster = Scenario::with([node("n", "r", 4), runtime, train_job(Value::Null)]);
    assert_eq!((cluster.counts("t"), cluster.used("default")), (vec![("data", 1), ("node", 2)], 3));
}

#[test]
fn a_slice_resizes_the_workload_that_it_replaces() {
    let slice = |name, count| gang(name, "q", [pods("main", count, 1)]);
    let larger = slice("a", 3).annotate("kueue.x-k8s.io/workload-slice-replacement-for", "default/b");
    let mut cluster = Scenario::with([queue("q", 3), larger.clone(), slice("b", 2)]);
    assert_eq!((cluster.running(), cluster.used("q")), (vec!["b"], 3));
    cluster.apply(larger.set("spec.podSets", json!([pods("main", 1, 1).0])));
    assert_eq!((cluster.running(), cluster.used("q")), (vec!["b"], 1));
}

#[test]
fn scaling_down_deletes_replicas_beyond_any_gap() {
    let mut cluster = Scenario::with([queue("q", 200), deployment(100, 1), workload("web-100", "q", 1)]);
    let gap = (1..90).map(|index| deletion(Kind::Workload, &format!("web-{index}")));
    cluster.request(gap.chain([deletion(Kind::Workload, "web-98")]).collect()).unwrap();
    cluster.finish("web-99");
    cluster.apply(deployment(1, 1));
    assert_eq!((cluster.running(), cluster.outcome("web-99")), (vec!["web-0", "web-100"], None));
}

#[test]
fn the_pods_of_a_template_join_its_pod_group_and_go_with_their_job() {
    let members = |replicas: u32| {
        let mut pod = template(1);
        pod["metadata"] = json!({"annotations": {"scheduling.k8s.io/group-name": "g"}});
        object("apps/v1", "StatefulSet", "db").set("spec", json!({"replicas": replicas, "template": pod}))
    };
    let mut cluster = Scenario::with([node("n", "r", 4), pod_group("g", &[]).set("spec.minMember", 2), members(3)]);
    assert_eq!(cluster.counts("g"), [("main", 3)]);
    cluster.apply(members(2));
    assert_eq!(cluster.counts("g"), [("main", 2)]);
}

#[test]
fn a_deployments_template_may_change_while_it_runs() {
    let mut cluster = Scenario::with([queue("q", 8), deployment(2, 1)]);
    cluster.apply(deployment(2, 3));
    cluster.pass(60);
    assert_eq!(cluster.used("q"), 6);
}

#[test]
fn a_job_that_was_stored_without_its_deadline_or_done_ranks_may_be_applied_again() {
    let indexed =
        job("j", "q", 4).set("spec.completionMode", "Indexed").set("status", json!({"completedIndexes": "0"}));
    let mut as_released = changes([indexed.clone()]);
    let Change::Submit { workload, .. } = as_released[0].stated_mut() else { unreachable!() };
    assert_eq!(std::mem::take(&mut workload.spec.pod_sets[0].done_ranks).len(), 1);
    let mut cluster = Scenario::with([queue("q", 4)]);
    cluster.request(as_released).unwrap();

    let records = cluster.records().len();
    cluster.apply(indexed.clone());
    assert_eq!(cluster.records().len(), records);
    cluster.finish("j");
    cluster.apply(indexed.set("spec.activeDeadlineSeconds", 60));
    assert_eq!(cluster.outcome("j"), Some(Outcome::Succeeded));
}
