//! A job that is not queued itself, but whose templates give its pods a queue or a group. Its pods are `NAME-0` and on.

use usher_engine::model::{Change, OWNER_KIND_LABEL, Origin, Outcome};

use super::{JobKind, Plan, Role, count_replicas, names_queue, replica_name};
use crate::Result;
use crate::read::{Context, Source, delete_owned, owner, pod};
use crate::vocabulary::VOLCANO_GROUP_NAME;

pub(super) fn applies(plan: &Plan<'_>) -> bool {
    plan.roles.iter().any(is_queued)
}

pub(super) fn changes<'a>(
    job: &JobKind,
    plan: &Plan<'a>,
    source: &Source<'a>,
    context: &mut Context,
) -> Result<Vec<Change>> {
    let (roles, replicas) = (plan.roles.iter().filter(|role| is_queued(role)), plan.replicas.unwrap_or(1));
    let each: u64 = roles.clone().map(|role| u64::from(role.count)).sum();
    count_replicas(each.saturating_mul(replicas.into()), source, context)?;
    let templates = roles.clone().map(|role| Ok(role.pod_set(context)?.template)).collect::<Result<Vec<_>>>()?;
    let pods =
        roles.zip(&templates).flat_map(|(role, template)| (0..role.count).map(move |rank| (role, template, rank)));

    let (mut changes, mut count) = (Vec::new(), 0);
    for (role, template, rank) in pods.cycle().take((each * u64::from(replicas)) as usize) {
        let pod = source.inner(role.template, replica_name(source, count)?);
        let ended = role.is_done(rank).then_some(Outcome::Succeeded).or(plan.finished);
        let reported = context.notices.len();
        changes.extend(pod::queued(&pod, template, ended, context)?.map(|change| owned(change, job, source)));
        if count > 0 {
            context.notices.truncate(reported);
        }
        count += 1;
    }
    changes.push(delete_owned(job.kind, &source.key, count));
    Ok(changes)
}

fn is_queued(role: &Role<'_>) -> bool {
    names_queue(role.template) || role.template.get("metadata").get("annotations").get(VOLCANO_GROUP_NAME).has_content()
}

/// Marks what was made of a pod as the job's, so that it goes when the job does.
fn owned(mut change: Change, job: &JobKind, source: &Source<'_>) -> Change {
    match change.stated_mut() {
        Change::Submit { workload, .. } => workload.origin = Origin::Job(owner(job.kind, &source.key)),
        Change::Apply(pod) => pod.labels.insert(OWNER_KIND_LABEL.into(), job.kind.into()),
        _ => {}
    }
    change
}
