//! A job that is not queued itself, but whose templates give its pods a queue or a group. Its pods are `NAME-0` and on.

use usher_engine::model::{Change, Name, OWNER_KIND_LABEL, Origin, Outcome};

use super::{JobKind, Plan, Role, count_copies, count_replicas, names_queue, replica_name};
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
    // The pods of a role differ only in their names, and in whether they are done.
    let mut made = Vec::new();
    for role in roles {
        let (template, pod) = (role.pod_set(context)?.template, source.inner(role.template, source.key.name.clone()));
        let size = template.size() + pod.metadata.get("labels").labels()?.size();
        count_copies(size, role.count.saturating_mul(replicas), source, context)?;
        let live = pod::queued(&pod, &template, plan.finished, context)?;
        let reported = context.notices.len();
        let done = pod::queued(&pod, &template, Some(Outcome::Succeeded), context)?;
        context.notices.truncate(reported);
        made.push((role, live.zip(done)));
    }
    let pods = made.iter().flat_map(|(role, made)| (0..role.count).map(move |rank| (role.is_done(rank), made)));
    let (mut changes, mut count) = (Vec::new(), 0);
    for (is_done, made) in pods.cycle().take((each * u64::from(replicas)) as usize) {
        let name = replica_name(source, count)?;
        let change = made.as_ref().map(|(live, done)| if is_done { done } else { live });
        changes.extend(change.map(|change| owned(change.clone(), name, job, source)));
        count += 1;
    }
    changes.push(delete_owned(job.name(), &source.key, count));
    Ok(changes)
}

fn is_queued(role: &Role<'_>) -> bool {
    names_queue(role.template) || role.template.get("metadata").get("annotations").get(VOLCANO_GROUP_NAME).has_content()
}

/// Names what was made of a pod, and marks it as the job's, so that it goes when the job does.
fn owned(mut change: Change, name: Name, job: &JobKind, source: &Source<'_>) -> Change {
    match change.stated_mut() {
        Change::Submit { workload, .. } => {
            (workload.key.name, workload.origin) = (name, Origin::Job(owner(job.name(), &source.key)));
        }
        Change::Apply(pod) => {
            pod.key.name = name;
            pod.labels.insert(OWNER_KIND_LABEL.into(), job.name().into());
        }
        _ => {}
    }
    change
}
