//! Makes a TrainJob's PodSets from its runtime, as Kubeflow Trainer makes its JobSet.

use std::sync::Arc;

use super::answer::{POD_LIMIT, Problem};
use crate::model::{
    PodPatch, PodSet, PodTemplate, PriorityRef, QueueRef, References, ReplicatedJob, Resources, TopologyRequest,
    TrainJob, TrainingRuntime, Workload, WorkloadSpec,
};

/// The name of the container that trains, and of the replicated job that holds MPI's workers.
const NODE: &str = "node";

/// One that names no LocalQueue is Volcano's if its runtime says so.
pub(super) fn choose_queue(
    spec: &mut WorkloadSpec,
    runtime: Option<&TrainingRuntime>,
    job: &TrainJob,
    old: Option<&Workload>,
    references: &References,
) {
    let of_runtime = || Some(&runtime?.volcano.as_ref()?.queue);
    let queue = match old.map(|old| &old.spec.terms.queue) {
        Some(QueueRef::Volcano(queue)) => Some(queue),
        Some(QueueRef::Local(_)) => None,
        None => of_runtime(),
    };
    if let Some(queue) = queue.filter(|_| references.default_queue) {
        spec.terms.queue = QueueRef::Volcano(job.volcano_queue.as_ref().unwrap_or(queue).clone());
    }
}

pub(super) fn expand(spec: &mut WorkloadSpec, runtime: &TrainingRuntime, job: &TrainJob) -> Result<(), Problem> {
    if let Some(patch) = job.patches.iter().find(|patch| runtime.jobs.iter().all(|own| own.name != patch.job)) {
        return Err(Problem::UnknownReplicatedJob(patch.job.clone()));
    }
    spec.pod_sets = runtime
        .jobs
        .iter()
        .map(|own| {
            let nodes = runtime.policy.filter(|_| own.is_trainer).map(|policy| policy.nodes);
            pod_set(own, nodes.unwrap_or(own.parallelism), runtime, job)
        })
        .collect::<Result<_, _>>()?;
    if let Some(class) = runtime.jobs.iter().find_map(|own| own.priority_class.clone()) {
        default_class(spec, PriorityRef::PriorityClass(class));
    }
    if let (QueueRef::Volcano(_), Some(policy)) = (&spec.terms.queue, &runtime.volcano) {
        spec.topology = spec.topology.take().or_else(|| policy.topology.clone());
    }
    complete(spec, job);
    Ok(())
}

/// Starts from the pods that it has already, so that they differ only where the TrainJob itself has been edited.
pub(super) fn keep(
    spec: &mut WorkloadSpec,
    old: &WorkloadSpec,
    runtime: Option<&TrainingRuntime>,
    job: &TrainJob,
) -> Result<(), Problem> {
    let edited = |started: &PodSet| {
        let own = runtime.and_then(|runtime| runtime.jobs.iter().find(|own| own.name == started.name));
        let Some((runtime, own)) = runtime.zip(own) else { return Ok(started.clone()) };
        let topology = started.topology.as_deref().cloned().unwrap_or_default();
        let replicas = topology.ranks.sub_group_count.unwrap_or(1);
        let own = ReplicatedJob {
            replicas,
            template: started.template.clone(),
            topology,
            separation: started.separation.clone(),
            ..own.clone()
        };
        pod_set(&own, started.count / replicas.max(1), runtime, job)
    };
    spec.pod_sets = old.pod_sets.iter().map(edited).collect::<Result<_, _>>()?;
    spec.topology = spec.topology.take().or_else(|| old.topology.clone());
    if let Some(class @ PriorityRef::PriorityClass(_)) = &old.terms.priority_class {
        default_class(spec, class.clone());
    }
    complete(spec, job);
    Ok(())
}

fn default_class(spec: &mut WorkloadSpec, class: PriorityRef) {
    if spec.terms.priority_class == Some(PriorityRef::GlobalDefault) {
        spec.terms.priority_class = Some(class);
    }
}

/// Sets what follows from the counts.
fn complete(spec: &mut WorkloadSpec, job: &TrainJob) {
    for pod_set in &mut spec.pod_sets {
        let jobs = pod_set.topology.as_ref().and_then(|request| request.ranks.sub_group_count).unwrap_or(1).max(1);
        let succeeded = job.succeeded.get(&pod_set.name).filter(|&&succeeded| succeeded <= jobs);
        pod_set.reclaimable = succeeded.map_or(0, |succeeded| pod_set.count / jobs * succeeded);
    }
    let pods = spec.pod_sets.iter().map(|pod_set| pod_set.count).fold(0, u32::saturating_add);
    spec.min_total = spec.min_total.map(|least| least.min(pods));
}

/// Each of its Jobs has `parallelism` pods, unless the TrainJob says otherwise.
fn pod_set(
    own: &ReplicatedJob,
    parallelism: u32,
    runtime: &TrainingRuntime,
    job: &TrainJob,
) -> Result<PodSet, Problem> {
    let replicas = if own.is_trainer { 1 } else { own.replicas };
    let pods = u64::from(replicas) * u64::from(asked_parallelism(own, runtime, job).unwrap_or(parallelism));
    let count = u32::try_from(pods).ok().filter(|&count| count <= POD_LIMIT);
    let count = count.ok_or_else(|| Problem::PodSetTooLarge { pod_set: own.name.clone(), pods })?;

    let (mut template, mut request) = (PodTemplate::clone(&own.template), own.topology.clone());
    for patch in job.patches.iter().filter(|patch| patch.job == own.name) {
        apply_patch(patch, &mut template, &mut request);
    }
    let is_mpi_worker = |launcher_is_node| launcher_is_node && own.name == NODE;
    let trains = runtime
        .policy
        .is_some_and(|policy| own.is_trainer || policy.mpi.is_some_and(|mpi| is_mpi_worker(mpi.launcher_is_node)));
    if let Some(node) = template.containers.iter_mut().find(|container| trains && container.name == NODE) {
        merge(&mut node.resources.requests, &job.resources_per_node.requests);
        merge(&mut node.resources.limits, &job.resources_per_node.limits);
    }
    if let Some(slice) = request.slices.first().filter(|slice| !count.is_multiple_of(slice.size)) {
        return Err(Problem::IncompleteSlice { pod_set: own.name.clone(), pods: count, size: slice.size });
    }
    request.ranks.sub_group_count = Some(replicas);
    let mut separation = own.separation.clone();
    let of_jobs = separation.as_mut().filter(|own| own.exclusive.is_some());
    if let Some(exclusive) = of_jobs.and_then(|own| Arc::make_mut(own).exclusive.as_mut()) {
        exclusive.job_size = Some((count / replicas.max(1)).max(1));
    }
    Ok(PodSet {
        topology: Some(Arc::new(request)),
        separation,
        ..PodSet::new(own.name.clone(), count, Arc::new(template))
    })
}

fn asked_parallelism(own: &ReplicatedJob, runtime: &TrainingRuntime, job: &TrainJob) -> Option<u32> {
    match runtime.policy.and_then(|policy| policy.mpi) {
        None => job.nodes.filter(|_| own.is_trainer),
        Some(_) if own.name != NODE => None,
        Some(mpi) if mpi.launcher_is_node => job.nodes.map(|nodes| nodes.saturating_sub(1).max(1)),
        Some(_) => job.nodes,
    }
}

fn apply_patch(patch: &PodPatch, template: &mut PodTemplate, request: &mut TopologyRequest) {
    let rules = &mut template.node_rules;
    for (key, value) in patch.selector.iter() {
        rules.selector.insert(key.clone(), value.clone());
    }
    if !patch.affinity.is_empty() {
        rules.affinity.clone_from(&patch.affinity);
    }
    if !patch.tolerations.is_empty() {
        rules.tolerations.clone_from(&patch.tolerations);
    }
    template.grace = patch.grace.or(template.grace);
    if let Some(asked) = &patch.topology {
        *request = TopologyRequest { ranks: request.ranks.clone(), ..asked.clone() };
    }
}

fn merge(resources: &mut Resources, over: &Resources) {
    over.iter().for_each(|(resource, &quantity)| resources.insert(resource.clone(), quantity));
}
