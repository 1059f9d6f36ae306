//! The jobs, Pods and gangs that would have a workload of one name.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name};
use usher_manifests::Unit;
use usher_replay::view::WorkloadView;

use super::jobs;
use crate::cluster::{Cluster, Job, Object, Pod, PodOwner, Resource};
use crate::kueue;
use crate::manifest::Manifest;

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
    /// Of the job or the Pod. Empty for a gang.
    pub(super) uid: Name,
    /// The job, the Pod or the PodGroup, unless it is gone or going. A Kueue Pod group has none.
    pub(super) parent: Option<&'a Arc<Object>>,
    /// What usher is sent of the parent.
    pub(super) manifest: Option<Arc<Manifest>>,
    pub(super) pods: Vec<Member<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member<'a> {
    pub(super) object: &'a Arc<Object>,
    pub(super) pod: &'a Pod,
    /// Known for a job's pod, and for one that has started.
    pub(super) pod_set: Option<&'a Name>,
    /// The numbers in its labels: of its sub-group, or else 0, and of itself.
    pub(super) index: Option<(u32, u64)>,
}

/// Oldest first. A job that was made again is a different owner from the one that made the old pods.
pub(super) fn owners<'a>(cluster: &'a Cluster, key: &Key, pods: impl Iterator<Item = &'a Name>) -> Vec<Owner<'a>> {
    let mut owners = BTreeMap::new();
    let mut add = |kind: OwnerKind, uid: &Name, parent: Option<&'a Arc<Object>>, member: Option<Member<'a>>| {
        let new = || Owner { kind, uid: uid.clone(), parent: None, manifest: None, pods: Vec::new() };
        let owner = owners.entry((kind, uid.clone())).or_insert_with(new);
        owner.parent = owner.parent.or(parent.filter(|parent| !parent.is_deleting));
        owner.pods.extend(member);
    };
    let jobs = jobs::candidates(cluster, key);
    for (job, _) in jobs.iter().filter(|(_, is_asked_for)| *is_asked_for) {
        add(OwnerKind::Job, &job.uid, Some(job), None);
    }
    if let Some(group) = cluster.get(Resource::PodGroup, key).filter(|group| !jobs::is_part(cluster, group)) {
        add(OwnerKind::Gang, &Name::default(), Some(group), None);
    }
    for object in pods.filter_map(|name| cluster.get(Resource::Pod, &Key::new(key.namespace.clone(), name.clone()))) {
        let Some(pod) = &object.pod else { continue };
        let member =
            Some(Member { object, pod, pod_set: pod.pod_set.as_ref(), index: pod.index.map(|index| (0, index)) });
        match &pod.owner {
            PodOwner::Job { .. } => {
                let Some(traced) = cluster.trace(object).filter(|traced| traced.workload == key.name) else { continue };
                let parent = jobs.iter().map(|&(job, _)| job).find(|job| job.uid == traced.uid);
                let member = member.map(|member| member.in_job(parent.and_then(|parent| parent.job.as_ref())));
                add(OwnerKind::Job, &traced.uid, parent.filter(|job| job.key == *key || !object.is_deleting), member);
            }
            PodOwner::Gang(_) => add(OwnerKind::Gang, &Name::default(), None, member),
            PodOwner::Standalone => add(OwnerKind::Pod, &object.uid, Some(object), member),
        }
    }
    let mut owners: Vec<Owner> = owners.into_values().collect();
    for owner in &mut owners {
        owner.manifest = owner.parent.and_then(|parent| match owner.kind {
            OwnerKind::Job => jobs::manifest(key, parent, &owner.pods),
            OwnerKind::Pod | OwnerKind::Gang => parent.manifest().cloned(),
        });
    }
    owners.sort_by_key(|owner| {
        owner.parent.into_iter().chain(owner.pods.iter().map(|pod| pod.object)).map(|object| object.created()).min()
    });
    owners
}

impl<'a> Owner<'a> {
    pub(super) fn job(&self) -> Option<&'a Job> {
        self.parent?.job.as_ref()
    }

    /// It is one of several groups of its job, which so cannot show its state.
    pub(super) fn is_group(&self) -> bool {
        self.job().is_some_and(|job| job.kind.unit != Unit::Whole)
    }

    /// Whether its pods show its state.
    pub(super) fn shows_on_pods(&self) -> bool {
        self.kind != OwnerKind::Job || self.is_group()
    }

    pub(super) fn made(&self, view: &WorkloadView) -> bool {
        match (self.kind, view.source.as_deref()) {
            (OwnerKind::Job, Some(_)) | (OwnerKind::Pod, Some("Pod")) => self.uid == view.uid,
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
    pub(super) fn workload_owners(&self, key: &Key) -> Option<kueue::Job> {
        match self.parent {
            Some(parent) => Some(kueue::Job::of_object(key, parent)),
            None if self.is_withdrawn() => None,
            None => kueue::Job::of_pod_group(key, &self.pods.iter().map(|pod| &**pod.object).collect::<Vec<_>>()),
        }
    }

    pub(super) fn wants_to_run(&self) -> bool {
        !self.is_withdrawn() && self.outcome().is_none()
    }
}

impl<'a> Member<'a> {
    fn in_job(self, job: Option<&'a Job>) -> Member<'a> {
        let Some((pod_set, labels)) = job.map(|job| job.role(&self.pod.role)) else {
            return Member { pod_set: self.pod_set.or(Some(&self.pod.role)), ..self };
        };
        let metadata = &self.object.json["metadata"];
        let number =
            |key: &Name| metadata["labels"][&**key].as_str().or(metadata["annotations"][&**key].as_str())?.parse().ok();
        let sub_group = labels.sub_group_index.as_ref().map_or(Some(0), number).and_then(|it| u32::try_from(it).ok());
        let index: Option<u64> = labels.index.as_ref().and_then(number);
        Member { pod_set: self.pod_set.or(Some(pod_set)), index: sub_group.zip(index), ..self }
    }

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
