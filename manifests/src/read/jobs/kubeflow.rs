//! Kubeflow's training jobs.

use super::{Plan, Role, gang};
use crate::Result;
use crate::read::{Context, Source};
use crate::text::suggest;
use crate::tree::Field;

const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";

pub(super) fn pytorch_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("pytorchReplicaSpecs runPolicy elasticPolicy nprocPerNode")?;
    context.unsupported(spec.get("elasticPolicy").get("minReplicas"), "the job waits for all of its replicas");
    plan(source, spec.get("pytorchReplicaSpecs"), &["Master", "Worker"])
}

pub(super) fn tf_job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("tfReplicaSpecs runPolicy successPolicy enableDynamicWorker")?;
    plan(source, spec.get("tfReplicaSpecs"), &["Chief", "Master", "PS", "Worker", "Evaluator"])
}

pub(super) fn jax_job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    plan(source, source.spec("jaxReplicaSpecs runPolicy")?.get("jaxReplicaSpecs"), &["Worker"])
}

pub(super) fn xgboost_job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    plan(source, source.spec("xgbReplicaSpecs runPolicy")?.get("xgbReplicaSpecs"), &["Master", "Worker"])
}

pub(super) fn paddle_job<'a>(source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec("paddleReplicaSpecs runPolicy elasticPolicy")?;
    context.unsupported(spec.get("elasticPolicy").get("minReplicas"), "the job waits for all of its replicas");
    plan(source, spec.get("paddleReplicaSpecs"), &["Master", "Worker"])
}

pub(super) fn mpi_job<'a>(source: &Source<'a>, _: &mut Context) -> Result<Plan<'a>> {
    let spec = source.spec(
        "mpiReplicaSpecs runPolicy slotsPerWorker runLauncherAsWorker sshAuthMountPath launcherCreationPolicy \
         mpiImplementation",
    )?;
    let mut plan = plan(source, spec.get("mpiReplicaSpecs"), &["Launcher", "Worker"])?;
    // Unlike the other operators, this one makes no workers unless it is given their number.
    for role in plan.roles.iter_mut().filter(|role| role.name == "worker" && !role.field.get("replicas").is_present()) {
        (role.count, role.reclaimable) = (0, 0);
    }
    if let [launcher, workers] = &mut plan.roles[..]
        && spec.get("runLauncherAsWorker").is_true()?
    {
        workers.follow(launcher);
    }
    Ok(plan)
}

/// A role for each of `types` that `specs` has, in that order. The operators take them in any case.
fn plan<'a>(source: &Source<'a>, specs: Field<'a>, types: &[&str]) -> Result<Plan<'a>> {
    let mut ranked = Vec::new();
    for field in specs.entries()?.filter(|field| field.is_present()) {
        let unknown = || field.error("unknown replica type").with_hint(suggest(field.key(), types.iter().copied()));
        let rank = types.iter().position(|name| name.eq_ignore_ascii_case(field.key())).ok_or_else(unknown)?;
        let count = field.known("replicas template restartPolicy")?.get("replicas").pods(0)?.unwrap_or(1);
        let mut statuses = source.status().get("replicaStatuses").contents();
        let status = statuses.find(|status| status.key().eq_ignore_ascii_case(field.key()));
        let succeeded = status.map(|status| status.get("succeeded").count(0)).transpose()?.flatten().unwrap_or(0);
        let role = Role::new(field.key().to_lowercase(), count, field, field.get("template")).indexed_by(REPLICA_INDEX);
        ranked.push((rank, Role { reclaimable: succeeded.min(count), ..role }));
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
    let gang = gang::Request {
        is_chosen: policy.get("queue").has_content(),
        queue: Some(policy.get("queue")),
        priority_class: None,
        min_member: Some(policy.get("minAvailable")),
        settings: policy.contents().filter(|setting| setting.key() != "priorityClass").collect(),
    };
    Ok(Plan {
        roles: ranked.into_iter().map(|(_, role)| role).collect(),
        deadline: Some(run_policy.get("activeDeadlineSeconds")),
        gang: Some(gang),
        priority_class: Some(policy.get("priorityClass")),

        ..Plan::default()
    })
}
