//! Job kinds from manifest to admission, and the ranks of their pods.

use serde_json::Value;
use usher_engine::nodes::RankFallback;

use crate::harness::*;

const POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";

fn of_kind(api: &str, kind: &str, spec: Value) -> Doc {
    object(api, kind, "j").label(QUEUE_LABEL, "q").set("spec", spec)
}

fn replicas(count: u32) -> Value {
    json!({"replicas": count, "template": template(1)})
}

fn two_nodes(docs: impl IntoIterator<Item = Doc>) -> Scenario {
    Scenario::on_racks([node("n1", "r1", 2), node("n2", "r1", 2), queue("q", 4)].into_iter().chain(docs))
}

/// A Pod group of four that arrives in the order a, b, c, d with these indexes.
fn indexed_group(label: &str, indexes: [&str; 4]) -> (Vec<String>, Option<RankFallback>) {
    let mut cluster = two_nodes([]);
    for (name, index) in ["a", "b", "c", "d"].into_iter().zip(indexes) {
        let pod = grouped_pod(name, "q", "g", 4);
        cluster.apply(if index.is_empty() { pod } else { pod.label(label, index) });
    }
    let (_, ranks) = cluster.live("g").ranks().remove(0);
    (ranks.ranks.iter().map(|rank| format!("{} {}", rank.pod.as_ref().unwrap(), rank.node)).collect(), ranks.fallback)
}

#[test]
fn each_kind_is_admitted_as_its_pod_sets() {
    let ray = json!({
        "headGroupSpec": {"template": template(1)},
        "workerGroupSpecs": [{"groupName": "gpu", "replicas": 2, "numOfHosts": 2, "template": template(1)}],
    });
    let torch = json!({"pytorchReplicaSpecs": {"Master": replicas(1), "Worker": replicas(3)}});
    let tensorflow = json!({"tfReplicaSpecs": {"PS": replicas(1), "Worker": replicas(2)}});
    let mpi = json!({"mpiReplicaSpecs": {"Launcher": replicas(1), "Worker": replicas(2)}});
    let ray_job = json!({"submissionMode": "HTTPMode", "shutdownAfterJobFinishes": true, "rayClusterSpec": ray});
    for (doc, counts) in [
        (job("j", "q", 3), vec![("main", 3)]),
        (of_kind("kubeflow.org/v1", "PyTorchJob", torch), vec![("master", 1), ("worker", 3)]),
        (of_kind("kubeflow.org/v1", "TFJob", tensorflow), vec![("ps", 1), ("worker", 2)]),
        (of_kind("kubeflow.org/v2beta1", "MPIJob", mpi), vec![("launcher", 1), ("worker", 2)]),
        (of_kind("ray.io/v1", "RayCluster", ray), vec![("head", 1), ("gpu", 4)]),
        (of_kind("ray.io/v1", "RayJob", ray_job), vec![("head", 1), ("gpu", 4)]),
        (of_kind("apps/v1", "StatefulSet", replicas(3)), vec![("main", 3)]),
        (pod("j", 1).label(QUEUE_LABEL, "q"), vec![("main", 1)]),
    ] {
        let cluster = Scenario::with([queue("q", 8), doc]);
        assert_eq!(cluster.counts("j"), counts);
        assert_eq!(cluster.used("q"), counts.iter().map(|&(_, count)| i128::from(count)).sum::<i128>());
    }
}

#[test]
fn a_deployment_is_admitted_and_scaled_replica_by_replica() {
    let deployment = |count| of_kind("apps/v1", "Deployment", replicas(count));
    let mut cluster = Scenario::with([queue("q", 2), deployment(3)]);
    assert_eq!(cluster.running(), ["j-0", "j-1"]);
    cluster.assert_waiting("j-2", WaitReason::InsufficientQuota);
    cluster.apply(deployment(1));
    assert_eq!((cluster.running(), cluster.state().workload_count()), (vec!["j-0"], 1));
}

#[test]
fn a_job_that_reports_itself_complete_gives_its_quota_back() {
    let mut cluster = Scenario::with([queue("q", 2), job("j", "q", 2), job("next", "q", 2)]);
    cluster.apply(job("j", "q", 2).set("status.conditions", json!([{"type": "Complete", "status": "True"}])));
    assert_eq!((cluster.phase("j"), cluster.running()), (Phase::Finished, vec!["next"]));
}

#[test]
fn a_job_is_ranked_by_completion_index() {
    let cluster = two_nodes([job("j", "q", 4).set("spec.completionMode", "Indexed").set("spec.completions", 4)]);
    let ranks = cluster.ranks("j", "main").ranks;
    let placed: Vec<_> = ranks.iter().map(|rank| (rank.index.unwrap(), &*rank.node)).collect();
    assert_eq!(placed, [(0, "n1"), (1, "n1"), (2, "n2"), (3, "n2")]);
}

#[test]
fn a_job_set_is_ranked_by_job_and_then_by_completion_index() {
    let spec = json!({"parallelism": 2, "completions": 2, "template": template(1)});
    let jobs = json!({"replicatedJobs": [{"name": "shard", "replicas": 2, "template": {"spec": spec}}]});
    let ranks = two_nodes([of_kind("jobset.x-k8s.io/v1alpha2", "JobSet", jobs)]).ranks("j", "shard").ranks;
    let placed: Vec<_> =
        ranks.iter().map(|rank| (rank.sub_group_index.unwrap(), rank.index.unwrap(), &*rank.node)).collect();
    assert_eq!(placed, [(0, 0, "n1"), (0, 1, "n1"), (1, 0, "n2"), (1, 1, "n2")]);
}

#[test]
fn workers_are_numbered_after_their_leader() {
    let mut grouped = template(1);
    grouped["metadata"]["annotations"] =
        json!({"kueue.x-k8s.io/podset-group-name": "all", "kueue.x-k8s.io/podset-required-topology": "rack"});
    let spec = json!({"replicas": 1, "leaderWorkerTemplate": {"size": 4, "leaderTemplate": grouped, "workerTemplate": grouped}});
    let cluster = two_nodes([of_kind("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", spec)]);
    assert_eq!(cluster.counts("j-0"), [("leader", 1), ("worker", 3)]);
    let indexes: Vec<_> = cluster.ranks("j-0", "worker").ranks.iter().map(|rank| rank.index.unwrap()).collect();
    assert_eq!(indexes, [1, 2, 3]);
}

#[test]
fn pods_that_arrive_in_any_order_fill_the_placement_by_index() {
    for label in [POD_INDEX, "kueue.x-k8s.io/pod-group-index"] {
        let (placed, fallback) = indexed_group(label, ["2", "0", "3", "1"]);
        assert_eq!(placed, ["b n1", "d n1", "a n2", "c n2"]);
        assert_eq!(fallback, None);
    }
}

#[test]
fn indexes_that_make_no_ranks_fall_back_to_names_and_say_so() {
    for (indexes, why) in [
        (["2", "", "3", "1"], RankFallback::MissingIndex { pod: "b".into() }),
        (["2", "0", "2", "1"], RankFallback::RepeatedIndex { pod: "c".into(), other: "a".into() }),
        (["2", "0", "4", "1"], RankFallback::OutOfRange { pod: "c".into(), index: 4, first: 0, end: 4 }),
    ] {
        let (placed, fallback) = indexed_group(POD_INDEX, indexes);
        assert_eq!(placed, ["a n1", "b n1", "c n2", "d n2"]);
        assert_eq!(fallback, Some(why));
    }
}
