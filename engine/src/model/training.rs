//! Kubeflow Trainer's runtimes, and what a TrainJob changes in one.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    Compactness, Key, Kind, Labels, Name, NameMap, NodeTerm, PodTemplate, Requirements, Separation, Span, Toleration,
    TopologyRequest,
};

/// A TrainingRuntime or a ClusterTrainingRuntime: the JobSet that TrainJobs are made from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrainingRuntime {
    pub policy: Option<MlPolicy>,
    pub jobs: Vec<ReplicatedJob>,
    /// Set if Volcano schedules its pods, as one gang.
    pub volcano: Option<VolcanoPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MlPolicy {
    pub nodes: u32,
    pub mpi: Option<MpiPolicy>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MpiPolicy {
    /// The launcher trains too, and so is one of the nodes.
    pub launcher_is_node: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VolcanoPolicy {
    pub queue: Name,
    pub topology: Option<Compactness>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReplicatedJob {
    pub name: Name,
    pub replicas: u32,
    pub parallelism: u32,
    /// It is labelled as the step that trains.
    pub is_trainer: bool,
    pub template: Arc<PodTemplate>,
    pub topology: TopologyRequest,
    pub priority_class: Option<Name>,
    pub separation: Option<Arc<Separation>>,
}

/// What a TrainJob states of its pods. It is never stored: a request makes PodSets of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct TrainJob {
    pub runtime: (Kind, Key),
    pub nodes: Option<u32>,
    pub resources_per_node: Requirements,
    /// A later one wins.
    pub patches: Vec<PodPatch>,
    /// Wins over that of the runtime's [`VolcanoPolicy`].
    pub volcano_queue: Option<Name>,
    /// For each replicated job, how many of its Jobs have succeeded.
    pub succeeded: NameMap<u32>,
}

/// A change to the pods of one replicated job. The selector is merged, and any other part replaces what was there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PodPatch {
    pub job: Name,
    pub selector: Labels,
    pub affinity: Vec<NodeTerm>,
    pub tolerations: Vec<Toleration>,
    pub grace: Option<Span>,
    pub topology: Option<TopologyRequest>,
}
