use serde::{Deserialize, Serialize};

use super::format::{UnitSince, VariantSince};
use super::{
    AdmissionCheck, Amounts, ClusterQueue, Cohort, Configuration, HyperNode, Key, Labels, LimitRange, LocalQueue, Node,
    Pod, PodGroup, PriorityClass, ResourceFlavor, ResourceGroup, RuntimeClass, SchedulingPolicy, Topology,
    TrainingRuntime, VolcanoActions, VolcanoQueue,
};

/// Anything that can be applied, other than a workload.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    pub key: Key,
    pub labels: Labels,
    pub spec: Spec,
}

impl Object {
    pub fn kind(&self) -> Kind {
        self.spec.kind()
    }

    /// Empty unless it is a ClusterQueue or a Cohort.
    pub fn resource_groups(&self) -> &[ResourceGroup] {
        match &self.spec {
            Spec::ClusterQueue(queue) => &queue.groups,
            Spec::Cohort(cohort) => &cohort.groups,
            _ => &[],
        }
    }
}

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident $(($spec:ty))? $([$kind_since:literal, $spec_since:literal])?,)*) => {
        #[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
        pub enum Spec {
            $($(#[$doc])* $(#[serde(with = $spec_since)])? $kind $(($spec))?,)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind {
            Workload,
            $($(#[serde(with = $kind_since)])? $kind,)*
        }

        impl Spec {
            pub fn kind(&self) -> Kind {
                match self {
                    $(Spec::$kind { .. } => Kind::$kind,)*
                }
            }
        }

        impl Kind {
            pub const ALL: &[Kind] = &[Kind::Workload, $(Kind::$kind,)*];

            pub fn name(self) -> &'static str {
                match self {
                    Kind::Workload => "Workload",
                    $(Kind::$kind => stringify!($kind),)*
                }
            }
        }
    };
}

kinds! {
    Configuration(Configuration),
    Namespace,
    Node(Node),
    /// What pods outside usher's control take, in total, of the node with this name.
    NodeUsage(Amounts),
    Topology(Topology),
    ResourceFlavor(ResourceFlavor),
    Cohort(Cohort),
    ClusterQueue(ClusterQueue),
    LocalQueue(LocalQueue),
    AdmissionCheck(AdmissionCheck),
    WorkloadPriorityClass(i32),
    PriorityClass(PriorityClass),
    RuntimeClass(RuntimeClass),
    LimitRange(LimitRange),
    Pod(Pod),
    PodGroup(PodGroup),
    VolcanoQueue(VolcanoQueue),
    /// There is one, named as the [`Configuration`] is.
    VolcanoActions(VolcanoActions),
    HyperNode(HyperNode),
    TrainingRuntime(TrainingRuntime) ["UnitSince::<2>", "VariantSince::<2>"],
    ClusterTrainingRuntime(TrainingRuntime) ["UnitSince::<2>", "VariantSince::<2>"],
    SchedulingPolicy(SchedulingPolicy) ["UnitSince::<2>", "VariantSince::<2>"],
}

impl Kind {
    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Kind::Workload | Kind::LocalQueue | Kind::LimitRange | Kind::Pod | Kind::PodGroup | Kind::TrainingRuntime
        )
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
