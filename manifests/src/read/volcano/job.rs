//! Volcano's Job, which becomes a workload with a PodSet for each task.

use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{Compactness, Level, Name, Origin, Outcome, PodSet, Slice, WorkloadSpec};

use super::{is_protected, network_topology, terms, whole_topology};
use crate::entry::{OwnedChanges, Reading};
use crate::read::{Context, Source, jobs, owner, separation, template, topology, workload};
use crate::text::{parse_span, syntax};
use crate::tree::Field;
use crate::vocabulary::{VOLCANO_JOB, VOLCANO_TASK_INDEX};
use crate::{Result, limits};

struct Task {
    pod_set: PodSet,
    floor: u32,
    /// The pods of `minPartitions`, which bind even when the floors do not.
    partition_floor: u32,
}

#[derive(Default)]
struct Partitions {
    slice: Option<Slice>,
    floor: u32,
}

pub(in crate::read) fn job(source: &Source<'_>, finished: Option<Outcome>, context: &mut Context) -> Result<Reading> {
    let spec = source.spec(
        "tasks minAvailable queue priorityClassName networkTopology schedulerName volumes policies plugins \
         runningEstimate maxRetry ttlSecondsAfterFinished minSuccess",
    )?;
    report_unsupported(spec, context);
    let mut position = 0..;
    let list = spec.get("tasks");
    let tasks =
        list.filled_list(limits::VOLCANO_POD_SETS, |field| task(field, position.next().unwrap_or(0), source, context))?;
    let (mut pod_sets, min_total) = with_floors(tasks, spec.get("minAvailable"))?;
    mark_done(source, &mut pod_sets)?;
    workload::check_pod_sets(&pod_sets, list.contents())?;

    let mut terms = terms(source, spec.get("queue"), spec.get("priorityClassName"))?;
    if terms.queue.name() == "root" {
        return Err(spec.get("queue").error("a job cannot be in the root queue"));
    }
    terms.runtime = terms.runtime.or(spec.get("runningEstimate").parse(parse_span)?);
    // It may be resumed, so it has not ended.
    let active = !matches!(phase(source), "Aborting" | "Aborted");
    let spec = WorkloadSpec { terms, active, pod_sets, min_total, topology: whole_topology(source, spec)? };
    let workload = source.workload(Origin::Job(owner(VOLCANO_JOB, &source.key)), spec)?;

    Ok(Reading::Job(OwnedChanges { changes: vec![jobs::submit(workload, finished)], outside: None }))
}

/// Volcano sets the tasks' floors aside when the job's own minimum is below their sum.
fn with_floors(tasks: Vec<Task>, min_available: Field<'_>) -> Result<(Vec<PodSet>, Option<u32>)> {
    let total: u32 = tasks.iter().map(|task| task.pod_set.count).sum();
    let floors: u32 = tasks.iter().map(|task| task.floor).sum();
    let least = workload::floor(min_available, total.into())?.filter(|&least| least > 0).unwrap_or(floors);
    let pod_set = |task: Task| {
        let floor = if least >= floors { task.floor } else { 0 }.max(task.partition_floor);
        PodSet { min_count: Some(floor).filter(|&floor| floor < task.pod_set.count), ..task.pod_set }
    };
    Ok((tasks.into_iter().map(pod_set).collect(), Some(least).filter(|&least| least < total)))
}

fn task(field: Field<'_>, position: u32, source: &Source<'_>, context: &mut Context) -> Result<Task> {
    field.known("name replicas minAvailable template partitionPolicy policies topologyPolicy maxRetry dependsOn")?;
    let count = field.get("replicas").pods(0)?.unwrap_or(0);
    let partitions =
        field.get("partitionPolicy").optional(|policy| partitions(policy, count, context))?.unwrap_or_default();
    let default_floor = if partitions.floor > 0 { partitions.floor } else { count };
    let template = jobs::pod_template(field.get("template"), context)?;
    template::report_times(field.get("template"), Some(source), context);
    let mut request = topology::annotated(field.get("template"))?.unwrap_or_default();
    if partitions.slice.is_some() && !request.slices.is_empty() {
        return Err(field.get("partitionPolicy").error("cannot be set with Kueue's slice annotations"));
    }
    request.slices.extend(partitions.slice);
    request.ranks.index.get_or_insert(VOLCANO_TASK_INDEX.into());
    let name = task_name(field, position)?;
    let protected = is_protected(&[source.root, field.get("template")], context);
    let separation = separation::of_template(field.get("template"), None)?;
    let pod_set = PodSet {
        topology: Some(Arc::new(request)),
        protected,
        separation,
        ..PodSet::new(name, count, context.share(template))
    };
    let floor = workload::floor(field.get("minAvailable"), count.into())?.unwrap_or(default_floor);
    Ok(Task { pod_set, floor, partition_floor: partitions.floor })
}

pub(in crate::read) fn task_name(task: Field<'_>, position: u32) -> Result<Name> {
    Ok(task.get("name").parse(syntax::short_name)?.unwrap_or_else(|| format!("default{position}").into()))
}

fn partitions(field: Field<'_>, replicas: u32, context: &mut Context) -> Result<Partitions> {
    field.known("totalPartitions partitionSize minPartitions networkTopology")?;
    let required = |key| field.get(key).pods(1)?.ok_or_else(|| field.get(key).error("is required"));
    let (total, size) = (required("totalPartitions")?, required("partitionSize")?);
    if total.checked_mul(size) != Some(replicas) {
        return Err(field.error(format!("{total} partitions of {size} are not the task's {replicas} replicas")));
    }
    let least = field.get("minPartitions").integer(0..=total)?.unwrap_or(0);
    let slice = match network_topology(field.get("networkTopology"))? {
        Some(Compactness::Required(level)) => Some(Slice { level, size }),
        _ => {
            context.notice(field, "without a hard networkTopology, partitions are not placed together");
            Some(Slice { level: Level::Anywhere, size })
        }
    };
    Ok(Partitions { slice, floor: least * size })
}

fn report_unsupported(spec: Field<'_>, context: &mut Context) {
    const POLICIES: &str = "lifecycle policies are left to the runner";
    context.unsupported(spec.get("policies"), POLICIES);
    context.unsupported(spec.get("plugins"), "plugins are left to the runner");
    let job_class = spec.get("priorityClassName").lenient();
    for task in spec.get("tasks").contents() {
        context.unsupported(task.get("policies"), POLICIES);
        context.unsupported(task.get("dependsOn"), "all tasks are admitted together");
        if !["", "none"].contains(&task.get("topologyPolicy").lenient()) {
            context.notice(task.get("topologyPolicy"), "NUMA nodes are not considered");
        }
        let class = task.get("template").get("spec").get("priorityClassName");
        if !["", job_class].contains(&class.lenient()) {
            context.notice(class, "all pods of a gang have the job's priority");
        }
    }
}

/// Volcano counts only pods that have not ended. An aborted job has none, and one that restarts needs all of them.
fn mark_done(source: &Source<'_>, pod_sets: &mut [PodSet]) -> Result<()> {
    let counts = source.status().get("taskStatusCount").contents().filter(|_| phase(source) != "Restarting");
    let counts: HashMap<_, _> = counts.map(|task| (task.key(), task.get("phase"))).collect();
    for pod_set in pod_sets {
        let pods_in = |phase| counts.get(pod_set.name.as_str()).map_or(Ok(None), |counts| counts.get(phase).count(0));
        let (succeeded, failed) = (pods_in("Succeeded")?.unwrap_or(0), pods_in("Failed")?.unwrap_or(0));
        pod_set.min_count = pod_set.min_count.map(|floor| floor.saturating_sub(succeeded));
        pod_set.reclaimable =
            if phase(source) == "Aborted" { pod_set.count } else { pod_set.count.min(succeeded + failed) };
    }
    Ok(())
}

fn phase<'a>(source: &Source<'a>) -> &'a str {
    source.status().get("state").get("phase").lenient()
}
