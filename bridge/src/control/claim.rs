//! The Jobs, Pods and gangs that would have a workload of one name.

use std::collections::BTreeMap;
use std::sync::Arc;

use usher_api::wire::Outcome;
use usher_engine::model::{Key, Name};
use usher_replay::view::WorkloadView;

use crate::cluster::{Cluster, Object, Pod, Resource, Tie, gates_its_pods};

/// What a view calls the source of a workload that usher assembled from Pods.
pub(super) const GANG_SOURCE: &str = "Pods";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Job,
    Pod,
    Gang,
}

#[derive(Debug)]
pub(super) struct Claim<'a> {
    pub(super) sort: Sort,
    /// Of the Job or the Pod. Empty for a gang.
    pub(super) uid: Name,
    /// The Job, the Pod or the PodGroup, unless it is gone or going. A Kueue Pod group has none.
    pub(super) head: Option<&'a Arc<Object>>,
    pub(super) pods: Vec<Member<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member<'a> {
    pub(super) object: &'a Arc<Object>,
    pub(super) pod: &'a Pod,
}

/// Oldest first. A Job that was made again has a claim apart from the pods of the old one.
pub(super) fn claims<'a>(cluster: &'a Cluster, key: &Key, pods: impl Iterator<Item = &'a Name>) -> Vec<Claim<'a>> {
    let mut claims = BTreeMap::new();
    let mut add = |sort: Sort, uid: &Name, head: Option<&'a Arc<Object>>, member: Option<Member<'a>>| {
        let new = || Claim { sort, uid: uid.clone(), head: None, pods: Vec::new() };
        let claim = claims.entry((sort, uid.clone())).or_insert_with(new);
        claim.head = claim.head.or(head.filter(|head| !head.is_deleting));
        claim.pods.extend(member);
    };
    if let Some(job) = cluster.get(Resource::Job, key).filter(|job| can_be_held(job)) {
        add(Sort::Job, &job.uid, Some(job), None);
    }
    if let Some(group) = cluster.get(Resource::PodGroup, key) {
        add(Sort::Gang, &Name::default(), Some(group), None);
    }
    for object in pods.filter_map(|name| cluster.get(Resource::Pod, &Key::new(key.namespace.clone(), name.clone()))) {
        let Some(pod) = &object.pod else { continue };
        let member = Some(Member { object, pod });
        match &pod.tie {
            Tie::Job { uid, .. } => add(Sort::Job, uid, None, member),
            Tie::Gang(_) => add(Sort::Gang, &Name::default(), None, member),
            Tie::Alone => add(Sort::Pod, &object.uid, Some(object), member),
        }
    }
    let mut claims: Vec<Claim> = claims.into_values().collect();
    claims.sort_by_key(|claim| {
        claim.head.into_iter().chain(claim.pods.iter().map(|pod| pod.object)).map(|object| object.created()).min()
    });
    claims
}

/// Kubernetes lets a gate be added only to a Job that is suspended and has not run.
pub(super) fn can_be_held(job: &Object) -> bool {
    gates_its_pods(&job.json) || (is_suspended(job) && job.json["status"]["startTime"].is_null())
}

pub(super) fn is_suspended(job: &Object) -> bool {
    job.json["spec"]["suspend"] == true
}

impl Claim<'_> {
    pub(super) fn made(&self, view: &WorkloadView) -> bool {
        match (self.sort, view.source.as_deref()) {
            (Sort::Job, Some("Job")) | (Sort::Pod, Some("Pod")) => self.uid == view.uid,
            (Sort::Gang, Some(GANG_SOURCE)) => true,
            _ => false,
        }
    }

    /// It has been deleted, though its pods may still be stopping.
    pub(super) fn is_withdrawn(&self) -> bool {
        self.head.is_none() && (self.sort != Sort::Gang || self.pods.iter().all(|pod| pod.object.is_deleting))
    }

    /// A gang has ended once none of its pods is left to run. A pod that is deleted has no outcome.
    pub(super) fn outcome(&self) -> Option<Outcome> {
        if self.sort != Sort::Gang {
            return self.head?.outcome;
        }
        let kept = self.pods.iter().filter(|pod| !pod.object.is_deleting);
        let outcomes = kept.map(|pod| pod.object.outcome).collect::<Option<Vec<_>>>()?;
        outcomes.iter().find(|&&outcome| outcome == Outcome::Failed).or(outcomes.first()).copied()
    }

    pub(super) fn wants_to_run(&self) -> bool {
        !self.is_withdrawn() && self.outcome().is_none()
    }
}

impl Member<'_> {
    pub(super) fn name(&self) -> &Name {
        &self.object.key.name
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.pod.is_gated && !self.object.is_deleting && self.object.outcome.is_none()
    }
}
