//! The Jobs, Pods and gangs that would have a workload of one name.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name};
use usher_replay::view::WorkloadView;

use crate::cluster::{Cluster, Object, Pod, PodOwner, Resource, gates_its_pods};
use crate::kueue::Job;

/// What a view calls the source of a workload that usher assembled from Pods.
pub(super) const GANG_SOURCE: &str = "Pods";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OwnerKind {
    Job,
    Pod,
    Gang,
}

#[derive(Debug)]
pub(super) struct Owner<'a> {
    pub(super) kind: OwnerKind,
    /// Of the Job or the Pod. Empty for a gang.
    pub(super) uid: Name,
    /// The Job, the Pod or the PodGroup, unless it is gone or going. A Kueue Pod group has none.
    pub(super) parent: Option<&'a Arc<Object>>,
    pub(super) pods: Vec<Member<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member<'a> {
    pub(super) object: &'a Arc<Object>,
    pub(super) pod: &'a Pod,
}

/// Oldest first. A Job that was made again is a different owner from the one that made the old pods.
pub(super) fn owners<'a>(cluster: &'a Cluster, key: &Key, pods: impl Iterator<Item = &'a Name>) -> Vec<Owner<'a>> {
    let mut owners = BTreeMap::new();
    let mut add = |kind: OwnerKind, uid: &Name, parent: Option<&'a Arc<Object>>, member: Option<Member<'a>>| {
        let new = || Owner { kind, uid: uid.clone(), parent: None, pods: Vec::new() };
        let owner = owners.entry((kind, uid.clone())).or_insert_with(new);
        owner.parent = owner.parent.or(parent.filter(|parent| !parent.is_deleting));
        owner.pods.extend(member);
    };
    if let Some(job) = cluster.get(Resource::Job, key).filter(|job| can_be_held(job)) {
        add(OwnerKind::Job, &job.uid, Some(job), None);
    }
    if let Some(group) = cluster.get(Resource::PodGroup, key) {
        add(OwnerKind::Gang, &Name::default(), Some(group), None);
    }
    for object in pods.filter_map(|name| cluster.get(Resource::Pod, &Key::new(key.namespace.clone(), name.clone()))) {
        let Some(pod) = &object.pod else { continue };
        let member = Some(Member { object, pod });
        match &pod.owner {
            PodOwner::Job { uid, .. } => add(OwnerKind::Job, uid, None, member),
            PodOwner::Gang(_) => add(OwnerKind::Gang, &Name::default(), None, member),
            PodOwner::Standalone => add(OwnerKind::Pod, &object.uid, Some(object), member),
        }
    }
    let mut owners: Vec<Owner> = owners.into_values().collect();
    owners.sort_by_key(|owner| {
        owner.parent.into_iter().chain(owner.pods.iter().map(|pod| pod.object)).map(|object| object.created()).min()
    });
    owners
}

/// Kubernetes lets a gate be added only to a Job that is suspended and has not run.
pub(super) fn can_be_held(job: &Object) -> bool {
    gates_its_pods(&job.json) || (is_suspended(job) && job.json["status"]["startTime"].is_null())
}

pub(super) fn is_suspended(job: &Object) -> bool {
    job.json["spec"]["suspend"] == true
}

impl Owner<'_> {
    pub(super) fn made(&self, view: &WorkloadView) -> bool {
        match (self.kind, view.source.as_deref()) {
            (OwnerKind::Job, Some("Job")) | (OwnerKind::Pod, Some("Pod")) => self.uid == view.uid,
            (OwnerKind::Gang, Some(GANG_SOURCE)) => true,
            _ => false,
        }
    }

    /// It has been deleted, though its pods may still be stopping.
    pub(super) fn is_withdrawn(&self) -> bool {
        self.parent.is_none() && (self.kind != OwnerKind::Gang || self.pods.iter().all(|pod| pod.object.is_deleting))
    }

    /// A gang has ended once none of its pods is left to run. A pod that is deleted has no outcome.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        if self.kind != OwnerKind::Gang {
            return self.parent?.outcome;
        }
        let kept = self.pods.iter().filter(|pod| !pod.object.is_deleting);
        let outcomes = kept.map(|pod| pod.object.outcome).collect::<Option<Vec<_>>>()?;
        outcomes.iter().find(|&&outcome| outcome == Outcome::Failed).or(outcomes.first()).copied()
    }

    /// What owns its Workload in the cluster, if usher's has this name.
    pub(super) fn job(&self, key: &Key) -> Option<Job> {
        match self.parent {
            Some(parent) => Some(Job::of_object(key, parent)),
            None if self.is_withdrawn() => None,
            None => Job::of_pod_group(key, &self.pods.iter().map(|pod| &**pod.object).collect::<Vec<_>>()),
        }
    }

    pub(super) fn wants_to_run(&self) -> bool {
        !self.is_withdrawn() && self.outcome().is_none()
    }
}

impl Member<'_> {
    pub(super) fn name(&self) -> &Name {
        &self.object.key.name
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.object.is_deleting || self.pod.is_dismissed
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.pod.is_gated && !self.object.is_deleting && self.object.outcome.is_none()
    }
}
