//! The merge patches that start and stop things.

use serde_json::{Map, Value, json};
use usher_engine::model::HOSTNAME_LABEL;

use super::owner::Member;
use super::ranks::Startable;
use super::snapshot::{Flavors, Snapshot};
use crate::cluster::{Job, PodOwner, Release, items, on_named_node, other_gates};
use crate::hold::{self, set_at};
use crate::kueue::{added_metadata, pod_set_updates};
use crate::vocabulary::{JOB_TRACKING, RELEASE};

/// What usher charges a Volcano Queue's quota to. There is no such ResourceFlavor.
pub(super) const VOLCANO_FLAVOR: &str = "Volcano";

/// Marks a job's templates, and suspends or resumes it. `None` if it is so already.
pub(super) fn hold_job(job: &Job, pod_sets: &[&str], suspend: bool) -> Option<Value> {
    let flag = job.suspend()?;
    let marks = job.spec.as_ref().and_then(|spec| {
        Some(hold::marked(job.kind, &json!({"spec": spec}), &job.outline, pod_sets, 0)).filter(|marked| marked != spec)
    });
    // Some controllers take an edit only while the job stays suspended.
    let suspend = suspend || (marks.is_some() && job.is_suspended);
    let mut patch = marks.map(|spec| json!({"spec": spec}));
    if job.is_suspended != suspend {
        set_at(patch.get_or_insert_default(), flag, suspend.into());
    }
    patch
}

/// Makes a job's controller mark it as failed. Its deadline does not run while it is suspended. `None` if it is so already.
pub(super) fn fail_job(job: &Job, deadline: &str) -> Option<Value> {
    let has_passed = job.deadline.is_some_and(|seconds| seconds <= 1);
    let mut patch = hold_job(job, &[], false).or_else(|| (!has_passed).then(|| json!({})))?;
    set_at(&mut patch, deadline, 1.into());
    Some(patch)
}

/// Keeps a Job from counting the deletion of a pod as a failure, as its controller does for those that it deletes.
/// `None` if the Job does not track the pod.
pub(super) fn dismiss(member: &Member) -> Option<Value> {
    let (tracking, others): (Vec<_>, Vec<_>) = member.object.finalizers.iter().partition(|&name| name == JOB_TRACKING);
    let release = Release { dismissed: true, ..serde_json::from_str(member.object.annotation(RELEASE)).ok()? };
    let metadata = json!({"finalizers": others, "annotations": {RELEASE: json!(release).to_string()}});
    (!tracking.is_empty()).then(|| json!({"metadata": metadata}))
}

/// Lifts a pod's gate and ties it to its place. Kubernetes allows both only at once.
/// `None` if a flavor or the node is missing, or if usher has yet to hear that it was deactivated.
pub(super) fn release(
    snapshot: &Snapshot,
    Startable { member, assignment, rank }: &Startable,
    flavors: &Flavors,
) -> Option<Value> {
    let asked = &member.object.json["spec"];
    let updates = pod_set_updates(snapshot.kueue_workload, snapshot.view.as_ref()?, &assignment.name)?;
    let names = assignment.flavors.values().filter(|name| *name != VOLCANO_FLAVOR);
    let flavors = names.map(|name| flavors.get(name)).collect::<Option<Vec<_>>>()?;
    let (mut selector, mut tolerations) = (Map::new(), items(&asked["tolerations"]).to_vec());
    for (source, labels) in
        updates.iter().map(|it| (it, "nodeSelector")).chain(flavors.iter().map(|it| (it, "nodeLabels")))
    {
        selector.extend(source[labels].as_object().cloned().unwrap_or_default());
        for toleration in items(&source["tolerations"]) {
            if !tolerations.contains(toleration) {
                tolerations.push(toleration.clone());
            }
        }
    }
    let mut spec = Map::new();
    if let Some((rank, placed)) = rank.zip(assignment.topology_assignment.as_ref()) {
        // usher fits pods on nodes even where the topology ends above them, and kube-scheduler would pack otherwise.
        let (_, labels) = snapshot.cluster.node(&rank.node)?;
        let levels = placed.levels.iter().map(String::as_str).chain([HOSTNAME_LABEL]);
        selector.extend(levels.filter_map(|level| Some((level.to_owned(), json!(labels.get(level)?)))));
        if !labels.contains(HOSTNAME_LABEL) {
            spec.insert("affinity".into(), on_named_node(&asked["affinity"], &rank.node));
        }
    }
    if !selector.is_empty() {
        spec.insert("nodeSelector".into(), selector.into());
    }
    if tolerations.len() > items(&asked["tolerations"]).len() {
        spec.insert("tolerations".into(), tolerations.into());
    }
    let is_sent_to_usher = !matches!(member.pod.owner, PodOwner::Job { .. });
    let changing = spec.keys().map(String::as_str).chain(["containers", "initContainers", "resources"]);
    let takes = member.pod.needs.asks.as_ref().and_then(|asks| asks.on_node()).unwrap_or_default();
    let release = Release {
        gang: if let PodOwner::Gang(name) = &member.pod.owner { Some(name.clone()) } else { None },
        job: snapshot.cluster.trace(member.object),
        pod_set: Some(assignment.name.as_str().into()),
        rank: rank.map(|rank| rank.rank),
        node: rank.map(|rank| rank.node.as_str().into()),
        asked: changing.filter(|_| is_sent_to_usher).map(|field| (field.to_owned(), asked[field].clone())).collect(),
        takes: takes.iter().map(|(resource, &amount)| (resource.clone(), amount)).collect(),
        at: Some(snapshot.now),
        dismissed: false,
    };
    spec.insert("schedulingGates".into(), other_gates(asked));
    let mut metadata = added_metadata(&updates);
    metadata["annotations"][RELEASE] = json!(release).to_string().into();
    Some(json!({"metadata": metadata, "spec": spec}))
}
