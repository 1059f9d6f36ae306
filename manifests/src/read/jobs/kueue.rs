//! A job as Kueue queues it: in the LocalQueue that its label names, or else in its namespace's default one.

use usher_engine::model::{Change, PriorityRef, QueueRef, References, Terms};

use super::{JobKind, Plan, role};
use crate::Result;
use crate::entry::Reading;
use crate::read::{Context, Source, workload};
use crate::text::{near_miss, syntax};
use crate::tree::Field;
use crate::vocabulary::*;

pub(super) fn changes<'a>(
    job: &JobKind,
    plan: &Plan<'a>,
    source: &Source<'a>,
    context: &mut Context,
) -> Result<Vec<Change>> {
    report_misplaced(source, plan, context);
    plan.gang.iter().flat_map(|gang| &gang.settings).for_each(|&setting| {
        context.unsupported(setting, "the queue label and the replicas decide, as in Kueue");
    });
    let pod_sets = role::pod_sets(plan, source, context)?;
    let spec = plan.spec(source, terms(source, plan.pod_class(source))?, pod_sets)?;
    let references = References { train_job: plan.train_job.clone(), ..references(source) };
    let refer = |change| match change {
        Change::Submit { .. } => change.referring_to(references.clone()),
        _ => change,
    };
    Ok(plan.submit(job, spec, source, context)?.into_iter().map(refer).collect())
}

/// The defaults that Kueue's webhooks would give it. One that was read from a cluster has had them.
pub(in crate::read) fn references(source: &Source<'_>) -> References {
    References {
        default_queue: !names_queue(source.root),
        default_priority: !source.is_dumped() && !source.label(PRIORITY_CLASS).has_content(),
        ..References::default()
    }
}

/// The reading of what names no queue, and is skipped for the reason `why` unless a default LocalQueue takes it.
pub(in crate::read) fn unless_defaulted(
    source: &Source<'_>,
    why: String,
    changes: impl FnOnce() -> Result<Vec<Change>>,
) -> Reading {
    if source.is_dumped() || source.metadata.get("ownerReferences").has_content() {
        return Reading::Skipped(why);
    }
    match changes() {
        Ok(changes) => Reading::Unlabelled { changes, why },
        Err(error) => {
            let fault = format!("{}: {}", error.field().unwrap_or_default(), error.message());
            Reading::Skipped(format!("{why}, and no default LocalQueue could take it: {fault}"))
        }
    }
}

pub(in crate::read) fn names_queue(root: Field<'_>) -> bool {
    root.get("metadata").get("labels").get(QUEUE_NAME).has_content()
}

pub(in crate::read) fn why_unmanaged(source: &Source<'_>) -> String {
    let why = format!("it has no {QUEUE_NAME} label");
    let slip = source.metadata.get("labels").contents().find(|label| near_miss(label.key(), [QUEUE_NAME]).is_some());

    match slip.into_iter().chain([source.annotation(QUEUE_NAME)]).find(|field| field.has_content()) {
        Some(meant) => format!("{why}; {} does not count as one", meant.path()),
        None => why,
    }
}

/// The terms that Kueue's labels give, where `pod_class` names the pods' PriorityClass.
pub(in crate::read) fn terms<'a>(source: &Source<'a>, pod_class: Field<'a>) -> Result<Terms> {
    let queue = QueueRef::Local(source.label(QUEUE_NAME).parse(syntax::name)?.unwrap_or(References::DEFAULT.into()));
    let class = match source.label(PRIORITY_CLASS).parse(syntax::name)? {
        Some(name) => PriorityRef::WorkloadPriorityClass(name),
        None => pod_class.parse(syntax::name)?.map_or(PriorityRef::GlobalDefault, PriorityRef::PriorityClass),
    };
    workload::timed_terms(source, queue, Some(class), source.label(MAX_EXEC_SECONDS))
}

/// Reports settings that are in the wrong metadata, or that hand the job to another cluster.
fn report_misplaced(source: &Source<'_>, plan: &Plan<'_>, context: &mut Context) {
    for key in PLACEMENT_ANNOTATIONS {
        context.unsupported(source.annotation(key), "has no effect on the job; move it to the pod template");
    }
    for role in &plan.roles {
        for key in [PRIORITY_CLASS, MAX_EXEC_SECONDS] {
            if !source.label(key).is_present() {
                let misplaced = role.template.get("metadata").get("labels").get(key);
                context.unsupported(misplaced, "has no effect on the pod template; move it to the job");
            }
        }
    }
    let manager = manager(source);
    if manager.lenient() == "kueue.x-k8s.io/multikueue" {
        context.notice(manager, "MultiKueue is not supported; the job counts as local");
    }
}

pub(super) fn manager<'a>(source: &Source<'a>) -> Field<'a> {
    source.root.at("spec.managedBy").or(source.root.at("spec.runPolicy.managedBy"))
}
