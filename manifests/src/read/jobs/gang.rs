//! A job whose pods Volcano schedules, as the gang that its PodGroup would be.

use usher_engine::model::{Change, PodSet};

use super::{JobKind, Plan, Role, role};
use crate::Result;
use crate::read::{Context, Source, volcano};
use crate::tree::Field;
use crate::vocabulary::*;

/// What a job says of the PodGroup that its own controller makes. All its pods are needed unless it says otherwise.
#[derive(Default)]
pub(super) struct Request<'a> {
    /// The job itself asks for Volcano, whatever its templates say.
    pub(super) is_chosen: bool,
    pub(super) queue: Option<Field<'a>>,
    pub(super) priority_class: Option<Field<'a>>,
    pub(super) min_member: Option<Field<'a>>,
    /// Those that mean nothing to Kueue.
    pub(super) settings: Vec<Field<'a>>,
}

pub(super) fn applies(plan: &Plan<'_>) -> bool {
    let names_volcano = |role: &Role| role.template.get("spec").get("schedulerName").lenient() == VOLCANO_SCHEDULER;
    plan.gang.as_ref().is_some_and(|gang| gang.is_chosen) || plan.roles.iter().any(names_volcano)
}

pub(super) fn changes<'a>(
    job: &JobKind,
    mut plan: Plan<'a>,
    source: &Source<'a>,
    context: &mut Context,
) -> Result<Vec<Change>> {
    report_misplaced(&plan, source, context);
    // Volcano makes one PodGroup for all the pods of an owner that makes none itself.
    if plan.gang.is_none()
        && let Some(replicas) = plan.replicas.take()
    {
        for role in &mut plan.roles {
            role.count = role.field.pods_within_limit(u64::from(role.count) * u64::from(replicas))?;
        }
    }
    let annotated = |key| plan.roles.iter().map(move |role| role.annotations.get(key));
    let stated = plan.gang.as_ref().and_then(|gang| gang.queue);
    let queue = stated.into_iter().chain(annotated(VOLCANO_QUEUE_NAME)).reduce(Field::or);
    let class = plan.gang.as_ref().and_then(|gang| gang.priority_class).filter(|class| class.has_content());
    let terms = volcano::terms(
        source,
        queue.unwrap_or(source.annotation(VOLCANO_QUEUE_NAME)),
        class.unwrap_or(plan.pod_class(source)),
    )?;

    let mut pod_sets = role::pod_sets(&plan, source, context)?;
    for (pod_set, role) in pod_sets.iter_mut().zip(&plan.roles) {
        pod_set.protected = volcano::is_protected(&[role.template, source.root], context);
    }
    let mut spec = plan.spec(source, terms, pod_sets)?;
    for role in &plan.roles {
        spec.topology = spec.topology.or(volcano::annotated_topology(role.annotations)?);
    }
    let (field, default) = match &plan.gang {
        Some(gang) => (gang.min_member, None),
        None => (Some(source.annotation(GROUP_MIN_MEMBER)), Some(1)),
    };
    let pods: u32 = spec.pod_sets.iter().map(|pod_set| pod_set.count).sum();
    match field.map(|field| field.count(0)).transpose()?.flatten().or(spec.min_total).or(default) {
        Some(least) if least < pods => {
            spec.min_total = Some(least.max(1));
            spec.pod_sets.iter_mut().for_each(|pod_set: &mut PodSet| pod_set.min_count = Some(0));
        }
        Some(least) if least > pods && pods > 0 => {
            spec.active = false;
            let message = format!("is more than the job's {pods} pods, so it does not start");
            field.into_iter().for_each(|field| context.notice(field, &message));
        }
        _ => {}
    }
    plan.submit(job, spec, source, context)
}

fn report_misplaced(plan: &Plan<'_>, source: &Source<'_>, context: &mut Context) {
    let of_job = plan.gang.iter().filter_map(|gang| gang.queue);
    if !of_job.chain(plan.roles.iter().map(|role| role.annotations.get(VOLCANO_QUEUE_NAME))).any(Field::has_content) {
        context.unsupported(
            source.annotation(VOLCANO_QUEUE_NAME),
            "has no effect on the job; move it to the pod template",
        );
    }
    for role in plan.roles.iter().filter(|_| !source.annotation(GROUP_MIN_MEMBER).has_content()) {
        context.unsupported(
            role.annotations.get(GROUP_MIN_MEMBER),
            "has no effect on the pod template; move it to the job",
        );
    }
}
