//! The table of job kinds, for the reader and the bridge alike.

use std::cmp::Ordering;
use std::sync::LazyLock;

use serde_json::Value;
use usher_engine::model::{Name, Outcome};

use super::declared::DeclaredRole;
use super::ending::{Ending, Sign};
use super::{Plan, app_wrapper, batch, declared, kubeflow, ray, serving, spark, trainer, volcano_job};
use crate::Result;
use crate::entry::Reading;
use crate::read::api_version::own_name;
use crate::read::{Context, Source, volcano};
use crate::vocabulary::TRAINER_VERSION;

/// To run one more kind, add a row here and a function that lists its roles.
static KINDS: LazyLock<Vec<JobKind>> = LazyLock::new(|| {
    let kubeflow = |kind, roles| {
        JobKind::new("kubeflow.org/v1", kind, Roles::Read(roles))
            .suspended_by("spec.runPolicy.suspend", "kubeflow.org/training-operator")
            .ended_by(Ending::conditions("Succeeded", "Failed"))
            .failed_by("spec.runPolicy.activeDeadlineSeconds")
    };
    let ray = |kind, roles, suspend| JobKind {
        children: Children::InheritLabels,
        ..JobKind::new("ray.io/v1", kind, Roles::Read(roles)).suspended_by(suspend, "ray.io/kuberay-operator")
    };
    vec![
        JobKind {
            started: Some("status.startTime"),
            successes: Some("status.succeeded"),
            fails_at_once: true,
            ..JobKind::new("batch/v1", "Job", Roles::Read(batch::job))
                .suspended_by("spec.suspend", "kubernetes.io/job-controller")
                .ended_by(Ending::conditions("Complete", "Failed"))
                .failed_by("spec.activeDeadlineSeconds")
        },
        JobKind {
            children: Children::FollowSuspension,
            ..JobKind::new("jobset.x-k8s.io/v1alpha2", "JobSet", Roles::Read(batch::job_set))
                .suspended_by("spec.suspend", "jobset.sigs.k8s.io/jobset-controller")
                .ended_by(Ending::conditions("Completed", "Failed"))
        },
        JobKind {
            unit: Unit::Group("leaderworkerset.sigs.k8s.io/group-index"),
            children: Children::InheritLabels,
            job_label: Some("leaderworkerset.sigs.k8s.io/name".into()),
            ..JobKind::new("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", Roles::Read(serving::leader_worker_set))
        },
        JobKind {
            children: Children::FollowSuspension,
            patched_template: Some(trainer::patched_template),
            ..JobKind::new(TRAINER_VERSION, "TrainJob", Roles::Read(trainer::train_job))
                .suspended_by("spec.suspend", "trainer.kubeflow.org/trainjob-controller")
                .ended_by(Ending::conditions("Complete", "Failed"))
        },
        kubeflow("PyTorchJob", kubeflow::pytorch_job),
        kubeflow("TFJob", kubeflow::tf_job),
        kubeflow("JAXJob", kubeflow::jax_job),
        kubeflow("XGBoostJob", kubeflow::xgboost_job),
        kubeflow("PaddleJob", kubeflow::paddle_job),
        JobKind {
            api_version: "kubeflow.org/v2beta1".into(),
            controller: "kubeflow.org/mpi-operator",
            children: Children::FollowSuspension,
            ..kubeflow("MPIJob", kubeflow::mpi_job)
        },
        ray("RayJob", ray::job, "spec.suspend")
            .ended_by(Ending::Read(ray::outcome))
            .failed_by("spec.activeDeadlineSeconds"),
        ray("RayCluster", ray::cluster, "spec.suspend"),
        ray("RayService", ray::service, "spec.rayClusterConfig.suspend"),
        JobKind {
            job_label: Some("workload.codeflare.dev/appwrapper".into()),
            ..JobKind::new("workload.codeflare.dev/v1beta2", "AppWrapper", Roles::Read(app_wrapper::app_wrapper))
                .suspended_by("spec.suspend", "workload.codeflare.dev/appwrapper-controller")
                .ended_by(Ending::Read(app_wrapper::outcome))
        },
        JobKind::new("sparkoperator.k8s.io/v1beta2", "SparkApplication", Roles::Read(spark::application))
            .suspended_by("spec.suspend", "")
            .ended_by(Ending::states("status.applicationState.state", "COMPLETED", "FAILED SUBMISSION_FAILED")),
        JobKind { unit: Unit::Pod, ..JobKind::new("apps/v1", "Deployment", Roles::Read(serving::deployment)) },
        JobKind::new("apps/v1", "StatefulSet", Roles::Read(serving::stateful_set)),
        JobKind {
            own_reading: Some(volcano::job),
            ..JobKind::new("batch.volcano.sh/v1alpha1", "Job", Roles::Read(volcano_job::job)).ended_by(Ending::states(
                "status.state.phase",
                "Completed",
                "Failed Terminated",
            ))
        },
    ]
});

/// A kind of job: what it asks for, how it is held, and how it ends. Paths are keys with dots between them.
#[derive(Debug)]
pub struct JobKind {
    pub api_version: Name,
    pub kind: Name,
    pub plural: Name,
    pub unit: Unit,
    /// The flag that makes its controller remove its pods. Without one, they are deleted and come back gated.
    pub suspend: Option<Name>,
    /// A field that is set once its pod templates can no longer be edited.
    pub started: Option<&'static str>,
    /// The seconds after which its controller fails it.
    pub deadline: Option<&'static str>,
    /// Whether shortening that is sure to stop its pods.
    pub fails_at_once: bool,
    /// How many of its pods have succeeded, whether or not they are still there.
    pub successes: Option<&'static str>,
    pub children: Children,
    /// The label that names it on its pods, for those whose owners are of kinds that usher does not follow.
    pub job_label: Option<Name>,
    /// For a kind whose pod templates are elsewhere: finds or makes the patch for a role's.
    pub patched_template: Option<for<'v> fn(&'v mut Value, &str) -> Option<&'v mut Value>>,
    /// What `managedBy` says if its pods are made in this cluster.
    pub(super) controller: &'static str,
    pub(super) roles: Roles,
    pub(super) ending: Ending,
    /// For a kind that names its queue in a field of its own, and so needs no label.
    pub(super) own_reading: Option<OwnReading>,
}

type OwnReading = fn(&Source<'_>, Option<Outcome>, &mut Context) -> Result<Reading>;

/// What is admitted at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Whole,
    /// Each group of pods, which this label numbers.
    Group(&'static str),
    Pod,
}

/// What a kind's controller does to the jobs that it makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Children {
    Independent,
    /// It sets their `suspend` to its own, so they cannot be queued apart from it.
    FollowSuspension,
    /// It copies its labels to them, so their queue label is only an echo.
    InheritLabels,
}

#[derive(Debug)]
pub(super) enum Roles {
    Read(for<'a> fn(&Source<'a>, &mut Context) -> Result<Plan<'a>>),
    Declared(Vec<DeclaredRole>),
}

impl JobKind {
    pub fn built_in() -> &'static [JobKind] {
        &KINDS
    }

    /// What usher calls it, which tells Volcano's Job from the other.
    pub fn name(&self) -> &str {
        own_name(&self.api_version, &self.kind)
    }

    pub fn group_and_version(&self) -> (&str, &str) {
        crate::read::api_version::split(&self.api_version)
    }

    /// In any version.
    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.kind == kind && self.group_and_version().0 == crate::read::api_version::split(api_version).0
    }

    pub fn needs_label(&self) -> bool {
        self.own_reading.is_none()
    }

    pub(super) fn new(api_version: &str, kind: &str, roles: Roles) -> JobKind {
        JobKind {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_ascii_lowercase()).into(),
            unit: Unit::Whole,
            suspend: None,
            started: None,
            deadline: None,
            fails_at_once: false,
            successes: None,
            children: Children::Independent,
            job_label: None,
            patched_template: None,
            controller: "",
            roles,
            ending: Ending::Signs { succeeded: Sign::Never, failed: Sign::Never },
            own_reading: None,
        }
    }

    pub(super) fn plan<'a>(&'a self, source: &Source<'a>, context: &mut Context) -> Result<Plan<'a>> {
        let plan = match &self.roles {
            Roles::Read(read) => read(source, context)?,
            Roles::Declared(roles) => declared::plan(roles, source, context)?,
        };
        Ok(Plan { finished: self.ending.outcome(source.root), ..plan })
    }

    fn suspended_by(self, path: &str, controller: &'static str) -> JobKind {
        JobKind { suspend: Some(path.into()), controller, ..self }
    }

    fn ended_by(self, ending: Ending) -> JobKind {
        JobKind { ending, ..self }
    }

    fn failed_by(self, deadline: &'static str) -> JobKind {
        JobKind { deadline: Some(deadline), ..self }
    }
}

/// No two kinds have one name.
impl Ord for JobKind {
    fn cmp(&self, other: &JobKind) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for JobKind {
    fn partial_cmp(&self, other: &JobKind) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for JobKind {
    fn eq(&self, other: &JobKind) -> bool {
        self.name() == other.name()
    }
}

impl Eq for JobKind {}
