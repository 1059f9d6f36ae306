//! Jobs of every kind, as the workloads or Pods that Kueue or Volcano would queue for them.

mod app_wrapper;
mod batch;
mod declared;
mod each_pod;
mod ending;
mod gang;
mod kubeflow;
mod kueue;
mod outline;
mod ray;
mod role;
mod serving;
mod spark;
mod table;
mod trainer;
mod volcano_job;

pub(super) use declared::declaration;
pub(super) use kueue::{names_queue, references, terms, unless_defaulted, why_unmanaged};
pub use outline::{JobRole, Outline};
pub(super) use role::pod_template;
use role::{Role, role_name};
pub use table::{Children, JobKind, Unit};
pub(super) use trainer::runtime;
use usher_engine::model::{
    Change, Key, Name, Observed, Origin, Outcome, PodSet, Terms, TrainJob, Workload, WorkloadSpec,
};

use super::{Context, Source, delete_owned, owner, topology, workload};
use crate::entry::{OwnedChanges, Reading};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

/// What a job asks for, in the terms that all kinds share.
#[derive(Default)]
struct Plan<'a> {
    roles: Vec<Role<'a>>,
    /// Stands for the roles, which its runtime has.
    train_job: Option<Box<TrainJob>>,
    /// Set for kinds that have a workload for each replica.
    replicas: Option<u32>,
    /// A PriorityClass that wins over those of the templates.
    priority_class: Option<Field<'a>>,
    /// `activeDeadlineSeconds`.
    deadline: Option<Field<'a>>,
    finished: Option<Outcome>,
    /// Set if its controller makes a PodGroup for it whenever Volcano is the scheduler.
    gang: Option<gang::Request<'a>>,
    /// Why it has no pods to queue.
    skipped: Option<&'static str>,
    /// Why its controller would reject it if it were suspended.
    unsuspendable: Option<&'static str>,
}

pub(super) fn read(job: &JobKind, source: &Source<'_>, context: &mut Context) -> Result<Reading> {
    if let Some(read) = job.own_reading {
        return read(source, job.ending.outcome(source.root), context);
    }
    let is_labelled = names_queue(source.root);
    let plan = match job.plan(source, context) {
        Ok(Plan { skipped: Some(why), .. }) => return Ok(Reading::Skipped(why.into())),
        Ok(plan) => plan,
        Err(error) if is_labelled || asks_for_a_queue(source.root) => return Err(error),
        Err(error) => return Ok(unless_defaulted(source, why_unmanaged(source), || Err(error))),
    };
    let whole = |changes| Reading::Job(OwnedChanges { changes, outside: None });
    if is_labelled {
        kueue::changes(job, &plan, source, context).map(whole)
    } else if each_pod::applies(&plan) {
        each_pod::changes(job, &plan, source, context).map(Reading::EachPod)
    } else if gang::applies(&plan) {
        gang::changes(job, plan, source, context).map(whole)
    } else {
        Ok(unless_defaulted(source, why_unmanaged(source), || kueue::changes(job, &plan, source, context)))
    }
}

pub(super) fn submit(workload: Workload, finished: Option<Outcome>) -> Change {
    Change::Submit { workload, observed: finished.map(|_| Box::new(Observed { finished, ..Observed::default() })) }
}

impl<'a> Plan<'a> {
    fn pod_class(&self, source: &Source<'a>) -> Field<'a> {
        let of_templates = self.roles.iter().map(|role| role.template.get("spec").get("priorityClassName"));
        let class = self.priority_class.into_iter().chain(of_templates).reduce(Field::or);
        class.unwrap_or(source.root.get("spec").get("priorityClassName"))
    }

    fn spec(&self, source: &Source<'_>, mut terms: Terms, pod_sets: Vec<PodSet>) -> Result<WorkloadSpec> {
        self.deadline.map_or(Ok(()), |seconds| workload::end_by(seconds, &mut terms))?;
        let least = source.annotation(MIN_TOTAL);
        let min_total = if self.train_job.is_some() { least.count(0)? } else { workload::min_total(least, &pod_sets)? };
        Ok(WorkloadSpec { terms, active: true, min_total, topology: topology::of_whole(source)?, pod_sets })
    }

    /// Submits the job, or each of its replicas.
    fn submit(
        &self,
        job: &JobKind,
        spec: WorkloadSpec,
        source: &Source<'_>,
        context: &mut Context,
    ) -> Result<Vec<Change>> {
        let workload = source.workload(Origin::Job(owner(job.name(), &source.key)), spec)?;
        let Some(replicas) = self.replicas else { return Ok(vec![submit(workload, self.finished)]) };
        count_replicas(replicas.into(), source, context)?;
        let templates = workload.spec.pod_sets.iter().map(|pod_set| {
            pod_set.template.size() + pod_set.separation.as_ref().map_or(0, |separation| separation.size())
        });
        count_copies(workload.labels.size() + templates.sum::<usize>(), replicas, source, context)?;
        let replica = |index| {
            let key = Key::new(source.key.namespace.clone(), replica_name(source, index)?);
            Ok(submit(Workload { key, uid: None, ..workload.clone() }, None))
        };
        (0..replicas).map(replica).chain([Ok(delete_owned(job.name(), &source.key, replicas))]).collect()
    }
}

/// Whether anything in `field` hands pods to Kueue or Volcano, so that a fault in it must not pass for a skip.
fn asks_for_a_queue(field: Field<'_>) -> bool {
    match field.key() {
        QUEUE_NAME | VOLCANO_GROUP_NAME => field.has_content(),
        "schedulerName" | "batchScheduler" | ray::SCHEDULER => field.lenient() == VOLCANO_SCHEDULER,
        _ => field.contents().any(asks_for_a_queue),
    }
}

fn count_replicas(replicas: u64, source: &Source<'_>, context: &mut Context) -> Result<()> {
    let total = usize::try_from(replicas).ok().and_then(|replicas| replicas.checked_add(context.replicas));
    let message = || format!("takes the input past the limit of {} replicas", limits::REPLICAS);
    let too_many = || source.root.get("spec").get("replicas").error(message()).past_limit();
    context.replicas = total.filter(|&total| total <= limits::REPLICAS).ok_or_else(too_many)?;
    Ok(())
}

/// Counts all but the first of `pods` copies of labels and templates of this size.
fn count_copies(size: usize, pods: u32, source: &Source<'_>, context: &mut Context) -> Result<()> {
    let total = context.copied.saturating_add(size.saturating_mul(pods.saturating_sub(1) as usize));
    if total > limits::COPIED_VALUES {
        let limit = limits::COPIED_VALUES;
        let message = format!("{pods} copies of {size} values take the input past the limit of {limit} copied values");
        let error = source.root.get("spec").get("replicas").error(message);
        return Err(error
            .with_hint("use fewer replicas, or fewer labels, tolerations and affinity terms")
            .past_limit());
    }
    context.copied = total;
    Ok(())
}

fn replica_name(source: &Source<'_>, index: u32) -> Result<Name> {
    syntax::name(&format!("{}-{index}", source.key.name)).map_err(|cause| source.metadata.get("name").invalid(cause))
}
