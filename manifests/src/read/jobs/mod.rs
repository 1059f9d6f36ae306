//! Jobs that name a LocalQueue in a label, as workloads.

mod batch;
mod kubeflow;
mod ray;
mod serving;

use std::ops::Range;
use std::sync::Arc;

use usher_engine::model::{
    Change, Container, Key, Name, Observed, Origin, Outcome, PodSet, PodTemplate, PriorityRef, QueueRef, RankLabels,
    Span, Terms, Workload, WorkloadSpec,
};

use super::{Context, Source, delete_owned, owner, template, topology, workload};
use crate::entry::{OwnedChanges, Reading};
use crate::text::{near_miss, syntax};
use crate::tree::Field;
use crate::vocabulary::*;
use crate::{Result, limits};

/// To read one more kind, add a row here and a function that lists its roles.
pub(super) const KINDS: &[JobKind] = &[
    JobKind { kind: "Job", versions: &["batch/v1"], plan: batch::job },
    JobKind { kind: "JobSet", versions: &["jobset.x-k8s.io/v1alpha2"], plan: batch::job_set },
    JobKind { kind: "LeaderWorkerSet", versions: &["leaderworkerset.x-k8s.io/v1"], plan: serving::leader_worker_set },
    JobKind { kind: "PyTorchJob", versions: &["kubeflow.org/v1"], plan: kubeflow::pytorch_job },
    JobKind { kind: "TFJob", versions: &["kubeflow.org/v1"], plan: kubeflow::tf_job },
    JobKind { kind: "MPIJob", versions: &["kubeflow.org/v2beta1"], plan: kubeflow::mpi_job },
    JobKind { kind: "RayJob", versions: &["ray.io/v1"], plan: ray::job },
    JobKind { kind: "RayCluster", versions: &["ray.io/v1"], plan: ray::cluster },
    JobKind { kind: "Deployment", versions: &["apps/v1"], plan: serving::deployment },
    JobKind { kind: "StatefulSet", versions: &["apps/v1"], plan: serving::stateful_set },
];

pub(super) struct JobKind {
    pub(super) kind: &'static str,
    pub(super) versions: &'static [&'static str],
    plan: for<'a> fn(&Source<'a>, &mut Context) -> Result<Plan<'a>>,
}

/// What a job asks for, in the terms that all kinds share.
#[derive(Default)]
struct Plan<'a> {
    roles: Vec<Role<'a>>,
    /// Set for kinds that have a workload for each replica.
    replicas: Option<u32>,
    /// A PriorityClass that wins over those of the templates.
    priority_class: Option<Field<'a>>,
    /// `activeDeadlineSeconds`.
    deadline: Option<Field<'a>>,
    finished: Option<Outcome>,
}

/// A PodSet to be.
struct Role<'a> {
    name: Name,
    count: u32,
    min_count: Option<u32>,
    reclaimable: u32,
    done_ranks: Vec<Range<u32>>,
    /// Where it is written.
    field: Field<'a>,
    template: Field<'a>,
    /// Containers that the job's controller adds to the template.
    added: Vec<Container>,
    ranks: RankLabels,
}

pub(super) fn read(job: &JobKind, source: &Source<'_>, context: &mut Context) -> Result<Reading> {
    if !names_queue(source.root) {
        return Ok(Reading::Skipped(why_unmanaged(source)));
    }
    let plan = (job.plan)(source, context)?;
    report_misplaced(source, &plan, context);
    let pod_sets = pod_sets(&plan, source, context)?;
    let of_templates = plan.roles.iter().map(|role| role.template.get("spec").get("priorityClassName"));
    let class =
        plan.priority_class.into_iter().chain(of_templates).reduce(Field::or).unwrap_or(source.label(PRIORITY_CLASS));
    let mut terms = terms(source, class)?;
    let deadline = plan.deadline.map(|seconds| seconds.seconds(0)).transpose()?.flatten();
    terms.time_limit = terms.time_limit.into_iter().chain(deadline.map(|span| span.max(Span(1)))).min();
    let spec = WorkloadSpec {
        terms,
        active: true,
        min_total: workload::min_total(source.annotation(MIN_TOTAL), &pod_sets)?,
        topology: topology::of_whole(source)?,
        pod_sets,
    };
    let workload = source.workload(Origin::Job(owner(job.kind, &source.key)), spec)?;
    let changes = match plan.replicas {
        Some(replicas) => {
            let mut changes = replicate(&workload, replicas, source, context)?;
            changes.push(delete_owned(job.kind, &source.key, replicas));
            changes
        }
        None => {
            let observed = plan.finished.map(|_| Box::new(Observed { finished: plan.finished, ..Observed::default() }));
            vec![Change::Submit { workload, observed }]
        }
    };
    Ok(Reading::Job(OwnedChanges { changes, outside: None }))
}

pub(super) fn names_queue(root: Field<'_>) -> bool {
    root.get("metadata").get("labels").get(QUEUE_NAME).has_content()
}

pub(super) fn why_unmanaged(source: &Source<'_>) -> String {
    let why = format!("it has no {QUEUE_NAME} label");
    let slip = source.metadata.get("labels").contents().find(|label| near_miss(label.key(), [QUEUE_NAME]).is_some());
    let in_template = source.root.get("spec").get("template").get("metadata").get("labels").get(QUEUE_NAME);
    match slip.into_iter().chain([source.annotation(QUEUE_NAME), in_template]).find(|field| field.has_content()) {
        Some(meant) => format!("{why}; {} does not count as one", meant.path()),
        None => why,
    }
}

/// The terms that Kueue's labels give, where `pod_class` names the pods' PriorityClass.
pub(super) fn terms<'a>(source: &Source<'a>, pod_class: Field<'a>) -> Result<Terms> {
    let queue = QueueRef::Local(source.label(QUEUE_NAME).require(syntax::name)?);
    let class = match source.label(PRIORITY_CLASS).parse(syntax::name)? {
        Some(name) => PriorityRef::WorkloadPriorityClass(name),
        None => pod_class.parse(syntax::name)?.map_or(PriorityRef::GlobalDefault, PriorityRef::PriorityClass),
    };
    workload::timed_terms(source, queue, Some(class), source.label(MAX_EXEC_SECONDS))
}

/// Reads a template that pods will be made from, and which so needs a container.
pub(super) fn pod_template(field: Field<'_>, context: &mut Context) -> Result<PodTemplate> {
    let template = template::read(field, context)?;
    if template.containers.is_empty() {
        Err(field.get("spec").get("containers").error("is required"))
    } else {
        Ok(template)
    }
}

impl<'a> Role<'a> {
    fn new(name: impl Into<Name>, count: u32, field: Field<'a>, template: Field<'a>) -> Self {
        let (done_ranks, added, ranks) = Default::default();
        Role { name: name.into(), count, min_count: None, reclaimable: 0, done_ranks, field, template, added, ranks }
    }

    fn indexed_by(mut self, label: &str) -> Self {
        self.ranks.index = Some(label.into());
        self
    }

    fn pod_set(&self, context: &mut Context) -> Result<PodSet> {
        let is_implied = !self.template.is_present() && !self.added.is_empty();
        let mut template = if is_implied { PodTemplate::default() } else { pod_template(self.template, context)? };
        template.containers.extend_from_slice(&self.added);
        let mut request = topology::annotated(self.template)?;
        if self.ranks != RankLabels::default() {
            let ranks = &mut request.get_or_insert_default().ranks;
            *ranks = RankLabels { offset: ranks.offset.max(self.ranks.offset), ..self.ranks.clone() };
        }
        Ok(PodSet {
            min_count: self.min_count,
            reclaimable: self.reclaimable,
            done_ranks: self.done_ranks.as_slice().into(),
            topology: request.map(Arc::new),
            ..PodSet::new(self.name.clone(), self.count, context.share(template))
        })
    }
}

/// Kueue lower-cases the names of roles.
fn role_name(field: Field<'_>) -> Result<Name> {
    field.require(|name| syntax::short_name(&name.to_ascii_lowercase()))
}

/// How the job ended, where `success` is the condition that its kind sets when it succeeds.
fn finished(source: &Source<'_>, success: &str) -> Option<Outcome> {
    source.holding(success).map(|_| Outcome::Succeeded).or(source.holding("Failed").map(|_| Outcome::Failed))
}

fn pod_sets(plan: &Plan<'_>, source: &Source<'_>, context: &mut Context) -> Result<Vec<PodSet>> {
    if plan.roles.len() > limits::POD_SETS {
        let message = format!("gives {} PodSets; the limit is {}", plan.roles.len(), limits::POD_SETS);
        return Err(source.root.get("spec").error(message).past_limit());
    }
    let pod_sets = plan.roles.iter().map(|role| role.pod_set(context)).collect::<Result<Vec<_>>>()?;
    workload::check_pod_sets(&pod_sets, plan.roles.iter().map(|role| role.field))?;
    for (pod_set, role) in pod_sets.iter().zip(&plan.roles) {
        check_group(pod_set, &pod_sets, role.template.get("metadata").get("annotations").get(PODSET_GROUP))?;
    }
    Ok(pod_sets)
}

/// A job's PodSet group is a leader and its workers, who ask for the same level.
fn check_group(pod_set: &PodSet, all: &[PodSet], field: Field<'_>) -> Result<()> {
    let Some(request) = pod_set.topology.as_deref().filter(|request| request.group.is_some()) else { return Ok(()) };
    let members = all.iter().filter_map(|other| Some((other.count, other.topology.as_deref()?)));
    match members.filter(|(_, other)| other.group == request.group).collect::<Vec<_>>()[..] {
        [(one, _), (other, _)] if one != 1 && other != 1 => {
            Err(field.error("one PodSet of a group must have a single pod"))
        }
        [(_, one), (_, other)] if one.compactness != other.compactness => {
            Err(field.error("both PodSets of a group must ask for the same level"))
        }
        [_, _] => Ok(()),
        ref members => Err(field.error(format!("a group needs 2 PodSets, and this one has {}", members.len()))),
    }
}

fn replicate(workload: &Workload, replicas: u32, source: &Source<'_>, context: &mut Context) -> Result<Vec<Change>> {
    context.replicas += replicas as usize;
    if context.replicas > limits::REPLICAS {
        let message = format!("takes the input past the limit of {} replicas", limits::REPLICAS);
        return Err(source.root.get("spec").get("replicas").error(message).past_limit());
    }
    let replica = |index| {
        let name = syntax::name(&format!("{}-{index}", workload.key.name));
        let key =
            Key::new(workload.key.namespace.clone(), name.map_err(|cause| source.metadata.get("name").invalid(cause))?);
        Ok(Change::Submit { workload: Workload { key, uid: None, ..workload.clone() }, observed: None })
    };
    (0..replicas).map(replica).collect()
}

/// Reports settings that are in the wrong metadata, or that hand the job to another cluster.
fn report_misplaced(source: &Source<'_>, plan: &Plan<'_>, context: &mut Context) {
    for key in PLACEMENT_ANNOTATIONS {
        context.unsupported(source.annotation(key), "has no effect on the job; move it to the pod template");
    }
    for role in &plan.roles {
        for (section, key) in [("labels", PRIORITY_CLASS), ("labels", MAX_EXEC_SECONDS), ("annotations", RUNTIME)] {
            if !source.metadata.get(section).get(key).is_present() {
                let misplaced = role.template.get("metadata").get(section).get(key);
                context.unsupported(misplaced, "has no effect on the pod template; move it to the job");
            }
        }
    }
    let spec = source.root.get("spec");
    let manager = spec.get("managedBy").or(spec.get("runPolicy").get("managedBy"));
    if manager.lenient() == "kueue.x-k8s.io/multikueue" {
        context.notice(manager, "MultiKueue is not supported; the job counts as local");
    }
}
