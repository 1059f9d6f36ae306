//! The table of the kinds that are read.

use usher_engine::model::{Kind, Spec};

use super::api_version::{KUEUE_CONFIG, own_name, split};
use super::jobs::{self, JobKind};
use super::source::Layout;
use super::{Context, Source, cluster, config, queue, volcano};
use crate::Result;
use crate::text::{near_miss, quoted};
use crate::tree::Field;
use crate::vocabulary::TRAINER_VERSION;

#[derive(Clone, Copy)]
pub(super) struct Type<'k> {
    /// Each `apiVersion` that is read, all of one group. The first is the one that is written. A job has its own.
    versions: &'static [&'static str],
    kind: &'k str,
    /// Top-level fields besides `apiVersion`, `kind`, `metadata` and `status`.
    pub(super) fields: &'static str,
    pub(super) form: Form<'k>,
}

#[derive(Clone, Copy)]
pub(super) enum Form<'k> {
    Object(Kind, fn(&Source<'_>, &mut Context) -> Result<Spec>),
    Workload,
    Pod,
    ConfigMap,
    Job(&'k JobKind),
    JobKind,
}

const CORE: &[&str] = &["v1"];
const KUEUE: &[&str] = &["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"];
const KUEUE_SINCE_ALPHA: &[&str] = &["kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1", "kueue.x-k8s.io/v1alpha1"];
const VOLCANO: &[&str] = &["scheduling.volcano.sh/v1beta1"];

const TYPES: &[Type] = &[
    Type { versions: KUEUE, kind: "Workload", fields: "spec", form: Form::Workload },
    Type { versions: CORE, kind: "Pod", fields: "spec", form: Form::Pod },
    object(CORE, "Node", Kind::Node, cluster::node),
    object(CORE, "Namespace", Kind::Namespace, |_, _| Ok(Spec::Namespace)),
    object(CORE, "LimitRange", Kind::LimitRange, cluster::limit_range),
    object(KUEUE, "ResourceFlavor", Kind::ResourceFlavor, queue::flavor),
    object(KUEUE, "ClusterQueue", Kind::ClusterQueue, queue::cluster_queue),
    object(KUEUE, "LocalQueue", Kind::LocalQueue, queue::local_queue),
    object(KUEUE, "AdmissionCheck", Kind::AdmissionCheck, queue::admission_check),
    object(KUEUE_SINCE_ALPHA, "Cohort", Kind::Cohort, queue::cohort),
    object(KUEUE_SINCE_ALPHA, "Topology", Kind::Topology, cluster::topology),
    object(KUEUE, "WorkloadPriorityClass", Kind::WorkloadPriorityClass, cluster::workload_priority_class)
        .with_fields("value description"),
    object(KUEUE_CONFIG, "Configuration", Kind::Configuration, config::configuration).with_fields(config::FIELDS),
    object(&["scheduling.k8s.io/v1"], "PriorityClass", Kind::PriorityClass, cluster::priority_class)
        .with_fields("value description globalDefault preemptionPolicy"),
    object(&["node.k8s.io/v1"], "RuntimeClass", Kind::RuntimeClass, cluster::runtime_class)
        .with_fields("handler overhead scheduling"),
    object(&["usher/v1"], "NodeUsage", Kind::NodeUsage, cluster::node_usage),
    object(&["usher/v1"], "SchedulingPolicy", Kind::SchedulingPolicy, queue::scheduling_policy),
    object(VOLCANO, "Queue", Kind::VolcanoQueue, volcano::queue),
    object(VOLCANO, "PodGroup", Kind::PodGroup, volcano::pod_group),
    object(&["topology.volcano.sh/v1alpha1"], "HyperNode", Kind::HyperNode, volcano::hyper_node),
    object(&[TRAINER_VERSION], "TrainingRuntime", Kind::TrainingRuntime, |source, context| {
        jobs::runtime(source, context).map(Spec::TrainingRuntime)
    }),
    object(&[TRAINER_VERSION], "ClusterTrainingRuntime", Kind::ClusterTrainingRuntime, |source, context| {
        jobs::runtime(source, context).map(Spec::ClusterTrainingRuntime)
    }),
    Type { versions: &["usher/v1"], kind: "JobKind", fields: "spec", form: Form::JobKind },
    Type { versions: CORE, kind: "ConfigMap", fields: "data binaryData immutable", form: Form::ConfigMap },
];

/// The `apiVersion` and `kind` that an object of `kind` is written with.
pub(crate) fn type_of(kind: Kind) -> (&'static str, &'static str) {
    let carrier = if kind == Kind::VolcanoActions { "ConfigMap" } else { kind.name() };
    let of_type = TYPES.iter().find(|of_type| of_type.own_name() == carrier).expect("every kind is in the table");
    (of_type.versions[0], of_type.kind)
}

/// Whether `text` is a kind of job, which usher keeps as workloads, as kubectl's users type it.
pub fn is_job_kind(text: &str) -> bool {
    let word = text.split('.').next().unwrap_or_default().to_lowercase();
    let mut names = JobKind::built_in().iter().map(JobKind::name).chain(["vcjob", "vj", "deploy", "sts", "lws"]);
    names.any(|name| name.eq_ignore_ascii_case(&word) || format!("{name}s").eq_ignore_ascii_case(&word))
}

/// Whether a kind that is declared under this name would be mistaken for another.
pub(super) fn is_taken(name: &str) -> bool {
    all(&[]).any(|of_type| of_type.own_name() == name)
}

/// The type and the bare version, or `None` for a kind that is skipped. What looks like a slip is an error.
pub(super) fn find<'v, 'k>(
    root: Field<'_>,
    api_version: &'v str,
    kind: &str,
    declared: &'k [JobKind],
) -> Result<Option<(Type<'k>, &'v str)>> {
    if kind.is_empty() || api_version.is_empty() {
        return Err(untyped(root, if kind.is_empty() { "kind" } else { "apiVersion" }));
    }
    let (group, version) = split(api_version);
    let same_kind = || all(declared).filter(|of_type| of_type.kind == kind);
    let wrong_version = |of_type: Type| {
        let error = root.get("apiVersion").error(format!("{} is not supported", quoted(api_version)));
        error.with_hint(format!("use {}", of_type.versions().collect::<Vec<_>>().join(" or ")))
    };
    if let Some(of_type) = same_kind().find(|of_type| of_type.group() == group) {
        return match of_type.form {
            _ if of_type.versions().any(|read| read == api_version) => Ok(Some((of_type, version))),
            Form::Job(job) if job.needs_label() && !jobs::names_queue(root) => Ok(None),
            _ => Err(wrong_version(of_type)),
        };
    }
    let in_group = all(declared).filter(|of_type| of_type.group() == group).map(|of_type| of_type.kind);
    if let Some(meant) = near_miss(kind.trim(), in_group.chain((api_version == "v1").then_some("List"))) {
        let error = root.get("kind").error(format!("{} is not a kind of this API group", quoted(kind)));
        return Err(error.with_hint(format!("did you mean \"{meant}\"?")));
    }
    let is_slip = |known: &str| group.is_empty() || group.contains("kueue") || near_miss(group, [known]).is_some();
    same_kind().find(|of_type| is_slip(of_type.group())).map_or(Ok(None), |of_type| Err(wrong_version(of_type)))
}

impl<'k> Type<'k> {
    pub(super) fn own_name(self) -> &'k str {
        own_name(self.versions().next().unwrap_or_default(), self.kind)
    }

    pub(super) fn layout(self) -> Layout {
        Layout { fields: self.fields, kind: if let Form::Object(kind, _) = self.form { Some(kind) } else { None } }
    }

    fn versions(self) -> impl Iterator<Item = &'k str> {
        let of_job = if let Form::Job(job) = self.form { Some(job.api_version.as_str()) } else { None };
        of_job.into_iter().chain(self.versions.iter().copied())
    }

    fn group(self) -> &'k str {
        split(self.versions().next().unwrap_or_default()).0
    }

    const fn with_fields(self, fields: &'static str) -> Type<'k> {
        Type { fields, ..self }
    }
}

const fn object(
    versions: &'static [&'static str],
    name: &'static str,
    kind: Kind,
    read: fn(&Source<'_>, &mut Context) -> Result<Spec>,
) -> Type<'static> {
    Type { versions, kind: name, fields: "spec", form: Form::Object(kind, read) }
}

fn all<'k>(declared: &'k [JobKind]) -> impl Iterator<Item = Type<'k>> + Clone {
    let job = |job: &'k JobKind| Type { versions: &[], kind: &job.kind, fields: "spec", form: Form::Job(job) };
    let types: &[Type<'k>] = TYPES;
    types.iter().copied().chain(JobKind::built_in().iter().chain(declared).map(job))
}

fn untyped(root: Field<'_>, key: &'static str) -> crate::Error {
    if let Some(slip) = root.contents().find(|field| field.key() != key && near_miss(field.key(), [key]).is_some()) {
        return slip.error("unknown field").with_hint(format!("did you mean \"{key}\"?"));
    }
    let error = root.get(key).error("is required");
    if root.get("items").is_present() && root.get("at").is_present() || root.get("podSets").is_present() {
        error.with_hint("workloads and lists as usher get prints them are not manifests; apply the original files")
    } else if root.get("at").is_present() {
        error.with_hint("this looks like a timeline, which usher simulate reads, one JSON object to a line")
    } else {
        error
    }
}
