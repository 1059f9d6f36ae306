//! The kinds that the bridge follows, and where a cluster serves them.

use kube::core::{ApiResource, GroupVersionKind};
use usher_engine::model::{Configuration, Key, Kind};
use usher_manifests::JobKind;

use crate::manifest::Id;
use crate::options::{ControlOptions, Options};

const V1: &[&str] = &["v1"];
const KUEUE: &[&str] = &["v1beta2", "v1beta1", "v1alpha1"];

macro_rules! resources {
    ($($name:ident: $group:literal, $versions:expr, $kind:literal, $plural:literal, $stored:expr;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum Resource { $($name,)* Job(&'static JobKind) }

        impl Resource {
            /// But for the jobs.
            const ALL: &[Resource] = &[$(Resource::$name,)*];

            /// Best first.
            pub(crate) fn versions(self) -> Vec<&'static str> {
                match self {
                    $(Resource::$name => $versions.to_vec(),)*
                    Resource::Job(kind) => vec![kind.group_and_version().1],
                }
            }

            /// What usher calls it, if it is copied there as it is.
            pub(crate) fn stored_as(self) -> Option<Kind> {
                match self { $(Resource::$name => $stored,)* Resource::Job(_) => None }
            }

            fn names(self) -> [&'static str; 3] {
                match self {
                    $(Resource::$name => [$group, $kind, $plural],)*
                    Resource::Job(kind) => [kind.group_and_version().0, &kind.kind, &kind.plural],
                }
            }
        }
    };
}

resources! {
    Namespace: "", V1, "Namespace", "namespaces", Some(Kind::Namespace);
    Node: "", V1, "Node", "nodes", Some(Kind::Node);
    LimitRange: "", V1, "LimitRange", "limitranges", Some(Kind::LimitRange);
    PriorityClass: "scheduling.k8s.io", V1, "PriorityClass", "priorityclasses", Some(Kind::PriorityClass);
    RuntimeClass: "node.k8s.io", V1, "RuntimeClass", "runtimeclasses", Some(Kind::RuntimeClass);
    Pod: "", V1, "Pod", "pods", None;
    KueueConfig: "", V1, "ConfigMap", "configmaps", Some(Kind::Configuration);
    Topology: "kueue.x-k8s.io", KUEUE, "Topology", "topologies", Some(Kind::Topology);
    Flavor: "kueue.x-k8s.io", KUEUE, "ResourceFlavor", "resourceflavors", Some(Kind::ResourceFlavor);
    Cohort: "kueue.x-k8s.io", KUEUE, "Cohort", "cohorts", Some(Kind::Cohort);
    ClusterQueue: "kueue.x-k8s.io", KUEUE, "ClusterQueue", "clusterqueues", Some(Kind::ClusterQueue);
    LocalQueue: "kueue.x-k8s.io", KUEUE, "LocalQueue", "localqueues", Some(Kind::LocalQueue);
    AdmissionCheck: "kueue.x-k8s.io", KUEUE, "AdmissionCheck", "admissionchecks", Some(Kind::AdmissionCheck);
    WorkloadPriorityClass:
        "kueue.x-k8s.io", KUEUE, "WorkloadPriorityClass", "workloadpriorityclasses", Some(Kind::WorkloadPriorityClass);
    Workload: "kueue.x-k8s.io", KUEUE, "Workload", "workloads", None;
    Runtime: "trainer.kubeflow.org", ["v1alpha1"], "TrainingRuntime", "trainingruntimes", Some(Kind::TrainingRuntime);
    ClusterRuntime:
        "trainer.kubeflow.org", ["v1alpha1"], "ClusterTrainingRuntime", "clustertrainingruntimes",
        Some(Kind::ClusterTrainingRuntime);
    Webhooks: "admissionregistration.k8s.io", V1, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", None;
    VolcanoConfig: "", V1, "ConfigMap", "configmaps", Some(Kind::VolcanoActions);
    Queue: "scheduling.volcano.sh", ["v1beta1"], "Queue", "queues", Some(Kind::VolcanoQueue);
    PodGroup: "scheduling.volcano.sh", ["v1beta1"], "PodGroup", "podgroups", None;
    HyperNode: "topology.volcano.sh", ["v1alpha1"], "HyperNode", "hypernodes", Some(Kind::HyperNode);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Record,
    Control,
}

/// What one bridge watches.
pub(crate) struct Sources {
    pub(crate) mode: Mode,
    /// Each with the one object that matters, if only one does.
    pub(super) watched: Vec<(Resource, Option<Key>)>,
}

/// A kind in the version that this cluster has.
#[derive(Clone, Debug)]
pub(crate) struct Served {
    pub(crate) resource: Resource,
    pub(crate) api: ApiResource,
    pub(super) has_status_route: bool,
}

impl Resource {
    pub(crate) fn plural(self) -> &'static str {
        self.names()[2]
    }

    pub(crate) fn job_kind(self) -> Option<&'static JobKind> {
        if let Resource::Job(kind) = self { Some(kind) } else { None }
    }

    pub(crate) fn in_version(self, version: &str) -> Served {
        let [group, kind, plural] = self.names();
        let api = ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, kind), plural);
        Served { resource: self, api, has_status_route: true }
    }

    pub(crate) fn id_of(self, key: &Key) -> Option<Id> {
        let is_config = matches!(self, Resource::KueueConfig | Resource::VolcanoConfig);
        Some((self.stored_as()?, if is_config { Key::global(Configuration::NAME) } else { key.clone() }))
    }

    pub(crate) fn is_kueues(self) -> bool {
        self.names()[0] == "kueue.x-k8s.io"
    }

    /// Its CRD may be missing.
    pub(super) fn is_custom(self) -> bool {
        // The suffix does not tell: Spark's group ends in k8s.io too.
        !["", "apps", "batch", "scheduling.k8s.io", "node.k8s.io", "admissionregistration.k8s.io"]
            .contains(&self.names()[0])
    }

    /// The bridge is of use without it, so being forbidden to read it is only a warning.
    pub(super) fn is_optional(self) -> bool {
        use Resource::*;
        matches!(self, KueueConfig | VolcanoConfig | LimitRange | RuntimeClass | Runtime | ClusterRuntime | Job(_))
    }
}

impl Sources {
    pub(crate) fn to_record(options: &Options) -> Sources {
        use Resource::*;
        let only_for_control = [Runtime, ClusterRuntime, Webhooks, VolcanoConfig, Queue, PodGroup, HyperNode];
        let followed = Resource::ALL.iter().filter(|resource| !only_for_control.contains(resource));
        let watched =
            followed.map(|&resource| (resource, (resource == KueueConfig).then(|| options.kueue_config.clone())));
        Sources { mode: Mode::Record, watched: watched.collect() }
    }

    pub(crate) fn to_control(options: &Options, control: &ControlOptions) -> Sources {
        let only = |resource| match resource {
            Resource::KueueConfig => Some(options.kueue_config.clone()),
            Resource::VolcanoConfig => Some(control.volcano_config.clone()),
            _ => None,
        };
        let jobs = JobKind::built_in().iter().chain(control.job_kinds).map(Resource::Job);
        let followed = Resource::ALL.iter().copied().chain(jobs);
        Sources { mode: Mode::Control, watched: followed.map(|resource| (resource, only(resource))).collect() }
    }

    pub(crate) fn resources(&self) -> impl Iterator<Item = Resource> {
        self.watched.iter().map(|(resource, _)| *resource)
    }
}
