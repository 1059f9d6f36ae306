//! Jobs, and as much of the Job controller as they need.

use serde_json::{Value, json};
use usher_engine::model::Key;

use super::fake_cluster::FakeCluster;
use super::harness::{batch_jobs, key, lone};
use crate::cluster::{Resource, items, text};
use crate::vocabulary::{JOB_TRACKING, OF_JOB};

pub(super) const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Indexed, and as the webhook leaves it.
pub(super) fn job(name: &str, pods: usize) -> Value {
    let mut job = lone(name);
    let template = json!({"metadata": {"annotations": {OF_JOB: "true"}}, "spec": job["spec"].take()});
    job["spec"] = json!({
        "suspend": true, "completionMode": "Indexed", "parallelism": pods, "completions": pods, "template": template,
    });
    job
}

pub(super) fn elastic(mut job: Value, least: usize) -> Value {
    job["metadata"]["annotations"]["kueue.x-k8s.io/job-min-parallelism"] = least.to_string().into();
    job
}

pub(super) fn unindexed(mut job: Value) -> Value {
    job["spec"]["completionMode"] = "NonIndexed".into();
    job
}

/// A deadline of one second has always passed, and a longer one never does.
pub(super) fn run_job_controller(fake_cluster: &mut FakeCluster) {
    let jobs = fake_cluster.all(batch_jobs()).filter(|(_, job)| job["status"]["conditions"].is_null());
    let jobs: Vec<(Key, Value)> = jobs.map(|(key, job)| (key.clone(), job.clone())).collect();
    jobs.iter().for_each(|(name, job)| tend(fake_cluster, name, job));
}

fn tend(fake_cluster: &mut FakeCluster, name: &Key, job: &Value) {
    let (spec, is_indexed) = (&job["spec"], job["spec"]["completionMode"] == "Indexed");
    let is_its = |pod: &Value| pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"];
    let pods = fake_cluster.all(Resource::Pod).filter(|(_, pod)| is_its(pod));
    let (deleted, pods): (Vec<(Key, Value)>, Vec<_>) = pods
        .map(|(key, pod)| (key.clone(), pod.clone()))
        .partition(|(_, pod)| !pod["metadata"]["deletionTimestamp"].is_null());
    let index = |pod: &Value| text(&pod["metadata"]["labels"][COMPLETION_INDEX]).to_owned();
    let done: Vec<String> =
        pods.iter().filter(|(_, pod)| pod["status"]["phase"] == "Succeeded").map(|(_, pod)| index(pod)).collect();
    let active: Vec<&(Key, Value)> = pods.iter().filter(|(_, pod)| pod["status"].is_null()).collect();
    let untrack = json!({"metadata": {"finalizers": null}});
    let failed: Vec<_> = deleted.iter().filter(|(_, pod)| !items(&pod["metadata"]["finalizers"]).is_empty()).collect();
    failed.iter().for_each(|(pod, _)| fake_cluster.patch(Resource::Pod, pod, &untrack));

    let [parallelism, completions] = ["parallelism", "completions"].map(|field| spec[field].as_u64().unwrap() as usize);
    let mut status = json!({
        "succeeded": done.len(),
        "failed": job["status"]["failed"].as_u64().unwrap_or(0) + failed.len() as u64,
        "completedIndexes": if is_indexed { done.join(",") } else { String::new() },
    });
    let is_late = spec["activeDeadlineSeconds"] == 1 && spec["suspend"] != true;
    if active.is_empty() && (is_late || done.len() >= completions) {
        status["conditions"] = json!([{"type": if is_late { "Failed" } else { "Complete" }, "status": "True"}]);
    } else if is_late || spec["suspend"] == true {
        for (pod, _) in active {
            fake_cluster.patch(Resource::Pod, pod, &untrack);
            fake_cluster.delete(Resource::Pod, pod);
        }
    } else {
        let has_pod = |wanted: &String| done.contains(wanted) || active.iter().any(|(_, pod)| index(pod) == *wanted);
        let indexes = (0..completions).map(|index| index.to_string()).filter(|index| !has_pod(index));
        for index in indexes.take(parallelism.min(completions.saturating_sub(done.len())).saturating_sub(active.len()))
        {
            fake_cluster.create(Resource::Pod, pod_of(job, name, &index, fake_cluster.version()));
        }
    }
    if status != job["status"] {
        fake_cluster.patch(batch_jobs(), name, &json!({"status": status}));
    }
}

fn pod_of(job: &Value, name: &Key, index: &str, suffix: u64) -> Value {
    let mut pod = job["spec"]["template"].clone();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name.name, "uid": job["metadata"]["uid"]});
    let labels = json!({COMPLETION_INDEX: Some(index).filter(|_| job["spec"]["completionMode"] == "Indexed")});
    let metadata = json!({"labels": labels, "ownerReferences": [owner], "finalizers": [JOB_TRACKING]});
    json_patch::merge(&mut pod["metadata"], &json!(key(&format!("{}-{index}-{suffix}", name.name))));
    json_patch::merge(&mut pod["metadata"], &metadata);
    pod
}
