//! Indexed Jobs, and as much of the Job controller as they need.

use serde_json::{Value, json};
use usher_engine::model::Key;

use super::fake_cluster::FakeCluster;
use super::harness::{key, lone};
use crate::cluster::Resource;
use crate::vocabulary::{COMPLETION_INDEX, OF_JOB};

/// As the webhook leaves it.
pub(super) fn job(name: &str, pods: usize) -> Value {
    let mut job = lone(name);
    let template = json!({"metadata": {"annotations": {OF_JOB: "true"}}, "spec": job["spec"].take()});
    job["spec"] = json!({
        "suspend": true, "completionMode": "Indexed", "parallelism": pods, "completions": pods, "template": template,
    });
    job
}

pub(super) fn run_job_controller(fake_cluster: &mut FakeCluster) {
    let jobs: Vec<(Key, Value)> =
        fake_cluster.all(Resource::Job).map(|(key, job)| (key.clone(), job.clone())).collect();
    for (name, job) in jobs.into_iter().filter(|(_, job)| job["status"].is_null()) {
        let is_its = |pod: &Value| pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"];
        let counts = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null() && pod["status"]["phase"] != "Failed";
        let pods = fake_cluster.all(Resource::Pod).filter(|(_, pod)| is_its(pod) && counts(pod));
        let pods: Vec<(Key, Value)> = pods.map(|(key, pod)| (key.clone(), pod.clone())).collect();
        let active: Vec<&Key> = pods.iter().filter(|(_, pod)| pod["status"].is_null()).map(|(key, _)| key).collect();
        let has_pod =
            |index: &String| pods.iter().any(|(_, pod)| pod["metadata"]["labels"][COMPLETION_INDEX] == *index);
        let indexes = (0..job["spec"]["completions"].as_u64().unwrap()).map(|index| index.to_string());
        let missing: Vec<String> = indexes.filter(|index| !has_pod(index)).collect();
        if active.is_empty() && missing.is_empty() {
            let status = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
            fake_cluster.patch(Resource::Job, &name, &status);
        } else if job["spec"]["suspend"] == true {
            active.into_iter().for_each(|pod| fake_cluster.delete(Resource::Pod, pod));
        } else {
            missing.iter().for_each(|index| {
                fake_cluster.create(Resource::Pod, pod_of(&job, &name, index, fake_cluster.version()))
            });
        }
    }
}

fn pod_of(job: &Value, name: &Key, index: &str, suffix: u64) -> Value {
    let mut pod = job["spec"]["template"].clone();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": name.name, "uid": job["metadata"]["uid"]});
    json_patch::merge(&mut pod["metadata"], &json!(key(&format!("{}-{index}-{suffix}", name.name))));
    json_patch::merge(&mut pod["metadata"], &json!({"labels": {COMPLETION_INDEX: index}, "ownerReferences": [owner]}));
    pod
}
