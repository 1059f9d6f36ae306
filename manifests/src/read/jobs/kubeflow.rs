//! Kubeflow's training jobs.

use super::{Plan, Role, finished};
use crate::Result;
use crate::read::{Context, Source};
use crate::text::suggest;
use crate::tree::Field;
use crate::vocabulary::PODSET_GROUP;

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";

pub(super) fn pytorch_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("pytorchReplicaSpecs runPolicy elasticPolicy nprocPerNode")?;
    context.unsupported(spec.get("elasticPolicy").get("minReplicas"), "the job waits for all of its replicas");
    plan(source, spec.get("pytorchReplicaSpecs"), &["Master", "Worker"], context)
}

pub(super) fn tf_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("tfReplicaSpecs runPolicy successPolicy enableDynamicWorker")?;
    plan(source, spec.get("tfReplicaSpecs"), &["Chief", "Master", "PS", "Worker", "Evaluator"], context)
}

pub(super) fn mpi_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "mpiReplicaSpecs runPolicy slotsPerWorker runLauncherAsWorker sshAuthMountPath launcherCreationPolicy \
         mpiImplementation",
    )?;
    let mut plan = plan(source, spec.get("mpiReplicaSpecs"), &["Launcher", "Worker"], context)?;
    // A launcher that works takes index 0. In a PodSet group, the group accounts for that.
    if let [launcher, workers] = &mut plan.roles[..]
        && spec.get("runLauncherAsWorker").is_true()?
        && !launcher.template.get("metadata").get("annotations").get(PODSET_GROUP).is_present()
    {
        workers.ranks.offset = 1;
    }
    Ok(plan)
}

/// A role for each of `types` that `specs` has, in that order. The operators take them in any case.
fn plan<'a>(source: &Source<'a>, specs: Field<'a>, types: &[&str], context: &mut Context) -> Result<Plan<'a>> {
    let mut ranked = Vec::new();
    for field in specs.entries()?.filter(|field| field.is_present()) {
        let unknown = || field.error("unknown replica type").with_hint(suggest(field.key(), types.iter().copied()));
        let rank = types.iter().position(|name| name.eq_ignore_ascii_case(field.key())).ok_or_else(unknown)?;
        let count = field.known("replicas template restartPolicy")?.get("replicas").pods(0)?.unwrap_or(1);
        ranked.push((
            rank,
            Role::new(field.key().to_lowercase(), count, field, field.get("template")).indexed_by(REPLICA_INDEX),
        ));
    }
    if ranked.is_empty() {
        return Err(specs.error("needs at least one entry"));
    }
    ranked.sort_by_key(|(rank, _)| *rank);

    let run_policy = source.root.get("spec").get("runPolicy").known(
        "schedulingPolicy suspend cleanPodPolicy ttlSecondsAfterFinished activeDeadlineSeconds backoffLimit managedBy",
    )?;
    let policy = run_policy
        .get("schedulingPolicy")
        .known("priorityClass minAvailable queue minResources scheduleTimeoutSeconds")?;
    for setting in policy.contents().filter(|setting| setting.key() != "priorityClass") {
        context.unsupported(setting, "the queue label and the replicas decide, as in Kueue");
    }
    Ok(Plan {
        roles: ranked.into_iter().map(|(_, role)| role).collect(),
        deadline: Some(run_policy.get("activeDeadlineSeconds")),
        replicas: None,
        priority_class: Some(policy.get("priorityClass")),
        finished: finished(source, "Succeeded"),
    })
}
