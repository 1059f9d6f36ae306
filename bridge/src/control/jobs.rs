//! What a job of any kind means for the workload of one name.

use std::sync::Arc;

use usher_engine::model::{Change, Key, PodSet};
use usher_manifests::Unit;
use usher_replay::view::WorkloadView;

use super::owner::{Member, Owner};
use super::status::{QUEUED, REFUSED, Status, UNMANAGED};
use crate::cluster::{Cluster, Job, Object, Resource, Standing};
use crate::manifest::Manifest;
use crate::vocabulary::REVISION;

/// The jobs that would have a workload of this name, each with whether its `spec` asks for one. A group past the
/// replicas, as in a rollout, has one for as long as it has pods.
pub(super) fn candidates<'a>(cluster: &'a Cluster, key: &Key) -> Vec<(&'a Arc<Object>, bool)> {
    let group = key.name.rsplit_once('-').and_then(|(stem, index)| {
        let number = index.parse::<u32>().ok().filter(|number| number.to_string() == index)?;
        Some((Key::new(key.namespace.clone(), stem), number))
    });
    let candidate = |kind: &'static usher_manifests::JobKind| {
        let (key, index) = match kind.unit {
            Unit::Whole => (key, 0),
            Unit::Group(_) => group.as_ref().map(|(key, index)| (key, *index))?,
            Unit::Pod => return None,
        };
        let object = cluster.get(Resource::Job(kind), key)?;
        let job = object.job.as_ref().filter(|job| job.standing != Standing::Misplaced)?;
        Some((object, job.can_be_held() && index < job.outline.replicas.unwrap_or(1)))
    };
    cluster.job_kinds().filter_map(candidate).collect()
}

/// The names that a job concerns: its own, and those of the groups that it asks for.
pub(super) fn names(object: &Object) -> impl Iterator<Item = Key> {
    let groups = object.job.as_ref().filter(|_| has_groups(object));
    let group = |index| Key::new(object.key.namespace.clone(), format!("{}-{index}", object.key.name));
    let groups = (0..groups.and_then(|job| job.outline.replicas).unwrap_or(0)).map(group);
    object.job.iter().map(|_| object.key.clone()).chain(groups)
}

pub(super) fn has_groups(object: &Object) -> bool {
    object.job.as_ref().is_some_and(|job| matches!(job.kind.unit, Unit::Group(_)))
}

/// Whether two versions of a job differ in nothing that concerns another name.
pub(super) fn asks_the_same(old: &Object, new: &Object) -> bool {
    let outline = |it: &Object| (it.is_deleting, it.job.as_ref().map(|job| (job.can_be_held(), job.outline.replicas)));
    let is_same =
        old.manifest().zip(new.manifest()).map_or(old.fault() == new.fault(), |(old, new)| old.means_the_same(new));
    old.uid == new.uid && outline(old) == outline(new) && is_same
}

/// What usher is sent of a job under this name.
pub(super) fn manifest(key: &Key, parent: &Object, pods: &[Member]) -> Option<Arc<Manifest>> {
    let (job, mut manifest) = (parent.job.as_ref()?, parent.manifest()?.clone());
    if *key != parent.key {
        manifest = Arc::new(Manifest { original: None, ..manifest.edited(|workload| workload.key = key.clone()) });
    }
    let Change::Submit { workload, .. } = &manifest.change else { return None };
    let made = |pod_set: &PodSet| {
        let is_live = |member: &&Member| !member.object.is_deleting && member.object.outcome.is_none();
        let live = pods.iter().filter(|member| member.pod_set == Some(&pod_set.name)).filter(is_live).count() as u32;
        (job.is_elastic(&pod_set.name) && live > pod_set.count).then_some(live)
    };
    if workload.spec.pod_sets.iter().all(|pod_set| made(pod_set).is_none()) {
        return Some(manifest);
    }
    Some(Arc::new(manifest.edited(|workload| {
        for pod_set in &mut workload.spec.pod_sets {
            made(pod_set).into_iter().for_each(|pods| grow(pod_set, pods));
        }
    })))
}

/// To at least so many pods, in whole slices and sub-groups.
fn grow(pod_set: &mut PodSet, pods: u32) {
    let stated = std::mem::replace(&mut pod_set.count, pods);
    let Some(request) = pod_set.topology.as_mut().map(Arc::make_mut) else { return };
    let each = request.ranks.sub_group_count.and_then(|groups| stated.checked_div(groups)).filter(|&each| each > 0);
    let slice = request.slices.first().map_or(1, |slice| slice.size);
    pod_set.count = pods.next_multiple_of(each.unwrap_or(1)).next_multiple_of(slice);
    request.ranks.sub_group_count = each.map(|each| pod_set.count / each);
}

/// Of the templates that the workload was made from.
pub(super) fn revision(view: &WorkloadView) -> u64 {
    view.labels.get(REVISION).and_then(|revision| revision.parse().ok()).unwrap_or(0)
}

/// A rollout takes the groups in turn, and each keeps its workload as it is until its first new pod has come.
pub(super) fn awaits_rollout(owner: &Owner, view: &WorkloadView) -> bool {
    let own = revision(view);
    owner.job().is_some_and(|job| job.revision > own) && owner.pods.iter().all(|member| member.pod.revision <= own)
}

/// What a job shows if no workload has its name. `None` if it has nothing to say.
pub(super) fn status(object: &Object, job: &Job) -> Option<Status> {
    let is_each = job.kind.unit != Unit::Whole;
    Some(match (job.standing, object.fault()) {
        _ if object.outcome.is_some() || object.is_deleting => return None,
        (Standing::Misplaced, why) => Status::new(REFUSED, "MisplacedLabel", why?),
        (_, why) if job.outline.skipped.is_some() => Status::new(UNMANAGED, "NoPodsOfItsOwn", why?),
        (Standing::Unmarked, _) if job.kind.suspend.is_some() => {
            let why = "it had started before usher saw it, so its pods count only as outside usage of their nodes";
            Status::new(UNMANAGED, "NotCreatedSuspended", why)
        }
        (Standing::Unmarked, _) => {
            let why = "usher's webhook has not seen it, so its pods count only as outside usage of their nodes; \
                       they queue once a pod template is edited, as by adding an annotation to it";
            Status::new(UNMANAGED, "NotCreatedGated", why)
        }
        (_, Some(fault)) if is_each => Status::new(REFUSED, "Invalid", fault),
        (_, None) if is_each => {
            Status::new(QUEUED, "EachReplica", "each replica is a workload, whose pods show its state")
        }
        _ => return None,
    })
}

/// Whether a PodGroup was made for a job that is queued itself.
pub(super) fn is_part(cluster: &Cluster, group: &Object) -> bool {
    cluster.ancestors(group).any(|owner| owner.job.as_ref().is_some_and(Job::can_be_held))
}
