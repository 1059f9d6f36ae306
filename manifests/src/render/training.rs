//! Kubeflow Trainer's runtimes and jobs.

use serde_json::{Value, json};
use usher_engine::model::{
    Kind, NodeRules, PodPatch, PodTemplate, ReplicatedJob, Separation, TopologyRequest, TrainJob, TrainingRuntime,
    Workload,
};

use super::{Manifest, annotate, list, pod, separation, terms, volcano};
use crate::text::format_time;
use crate::vocabulary::{MIN_TOTAL, TRAINER_STEP, TRAINER_VERSION, VOLCANO_QUEUE_NAME};

pub(super) fn runtime(runtime: &TrainingRuntime) -> Value {
    let policy = runtime.policy.map(|policy| {
        json!({ "numNodes": policy.nodes, "mpi": policy.mpi.map(|mpi| json!({ "runLauncherAsNode": mpi.launcher_is_node })) })
    });
    let group_policy = runtime.volcano.as_ref().map(|policy| {
        json!({ "volcano": { "networkTopology": policy.topology.as_ref().and_then(volcano::network_topology) } })
    });
    let mut job_set = json!({ "metadata": null, "spec": { "replicatedJobs": list(&runtime.jobs, replicated_job) } });
    annotate(&mut job_set["metadata"], VOLCANO_QUEUE_NAME, runtime.volcano.as_ref().map(|policy| &policy.queue));
    json!({ "spec": { "mlPolicy": policy, "podGroupPolicy": group_policy, "template": job_set } })
}

/// `workload` has what the TrainJob's metadata says.
pub(super) fn train_job(workload: &Workload, job: &TrainJob) -> Value {
    let mut manifest = Manifest::new(Kind::Workload, &workload.key, &workload.labels);
    let metadata = manifest.metadata();
    metadata["uid"] = json!(workload.uid);
    metadata["creationTimestamp"] = json!(workload.created.map(format_time));
    terms::annotate_times(metadata, &workload.spec.terms);
    terms::annotate_whole(metadata, workload.spec.topology.as_ref());
    annotate(metadata, MIN_TOTAL, workload.spec.min_total);

    let patches = job.patches.iter().map(|own| json!({ "spec": { "replicatedJobs": [patch(own)] } }));
    let queue =
        job.volcano_queue.iter().map(|queue| json!({ "metadata": { "annotations": { VOLCANO_QUEUE_NAME: queue } } }));
    let patches = patches.chain(queue).map(|job_set| json!({ "trainingRuntimeSpec": { "template": job_set } }));
    let statuses = job.succeeded.iter().map(|(name, succeeded)| json!({ "name": name, "succeeded": succeeded }));
    manifest.with(json!({
        "apiVersion": TRAINER_VERSION,
        "kind": "TrainJob",
        "spec": {
            "runtimeRef": { "kind": job.runtime.0.name(), "name": job.runtime.1.name },
            "trainer": { "numNodes": job.nodes, "resourcesPerNode": pod::requirements(&job.resources_per_node) },
            "runtimePatches": patches.collect::<Value>(),
        },
        "status": { "jobsStatus": statuses.collect::<Value>() },
    }))
}

fn replicated_job(job: &ReplicatedJob) -> Value {
    let mut pod = template(&job.template, job.separation.as_deref(), Some(&job.topology));
    pod["spec"]["priorityClassName"] = json!(job.priority_class);
    json!({
        "name": job.name,
        "replicas": job.replicas,
        "template": {
            "metadata": job.is_trainer.then(|| json!({ "labels": { TRAINER_STEP: "trainer" } })),
            "spec": { "parallelism": job.parallelism, "template": pod },
        },
    })
}

fn patch(patch: &PodPatch) -> Value {
    let PodPatch { job, selector, affinity, tolerations, grace, topology } = patch.clone();
    let stated =
        PodTemplate { node_rules: NodeRules { selector, affinity, tolerations }, grace, ..PodTemplate::default() };
    json!({ "name": job, "template": { "spec": { "template": template(&stated, None, topology.as_ref()) } } })
}

fn template(template: &PodTemplate, separation: Option<&Separation>, request: Option<&TopologyRequest>) -> Value {
    let mut metadata = Value::Null;
    let mut spec = pod::spec(template, &mut metadata);
    separation::add(separation, &mut metadata, &mut spec);
    request.into_iter().for_each(|request| terms::annotate_request(&mut metadata, request));
    json!({ "metadata": metadata, "spec": spec })
}
