//! What to do in the cluster, and what to report, once usher knows all that there is to know of a name.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::Name;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::owner::{Member, Owner, OwnerKind};
use super::ranks::RankMatching;
use super::snapshot::{Flavors, Snapshot};
use super::status::{REFUSED, Status, UNMANAGED};
use super::{jobs, members, patch};
use crate::cluster::{Edit, Job, Object, Resource, Write, text};

/// Past this many pods, each is told only the code of why its gang waits.
const SMALL_GANG: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// These start and stop things.
    pub(super) writes: Vec<Write>,
    /// These only inform people.
    pub(super) status_writes: Vec<Write>,
    pub(super) report: Option<Report>,
    /// It waits for something that no event announces.
    pub(super) look_again: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Report {
    Ready(bool),
    Stopped,
    /// To so many pods.
    Shrunk(u64),
    Finished(Outcome),
}

/// `matching` is the holder's.
pub(super) fn plan(snapshot: &Snapshot, matching: &RankMatching, flavors: &Flavors) -> Plan {
    let mut plan = Plan::default();
    let holder = snapshot.holder();
    plan.look_again =
        holder.is_some_and(|owner| owner.pods.iter().any(|pod| snapshot.is_stranded(pod) && snapshot.runs(pod)));
    if !snapshot.is_controlled {
        return plan;
    }
    for owner in &snapshot.owners {
        match (&snapshot.view, holder.is_some_and(|holder| std::ptr::eq(holder, owner))) {
            (Some(view), true) => plan.carry_out(snapshot, owner, view, matching, flavors),
            (_, is_holder) => plan.do_without_workload(snapshot, owner, is_holder),
        }
    }
    plan.tend_bystanders(snapshot);
    plan
}

impl Plan {
    /// The jobs and the PodGroup of this name that have no workload of it.
    fn tend_bystanders(&mut self, snapshot: &Snapshot) {
        let named = |resource| {
            let is_parent = |object: &Object| {
                snapshot.owners.iter().any(|owner| owner.parent.is_some_and(|it| it.uid == object.uid))
            };
            snapshot.cluster.get(resource, snapshot.key).filter(|object| !is_parent(object))
        };
        for object in snapshot.cluster.job_kinds().map(Resource::Job).filter_map(named) {
            if let Some(status) = object.job.as_ref().and_then(|job| jobs::status(object, job)) {
                self.edit(snapshot, object, None, &status);
            }
        }
        self.writes.extend(named(Resource::PodGroup).filter(|group| !group.is_deleting).and_then(enqueue));
    }

    fn carry_out(
        &mut self,
        snapshot: &Snapshot,
        owner: &Owner,
        view: &WorkloadView,
        matching: &RankMatching,
        flavors: &Flavors,
    ) {
        let (is_admitted, is_running) = (view.state == WorkloadState::Admitted, snapshot.is_running(owner));
        let status = Status::of(view);
        let mut edits = BTreeMap::new();
        let has_ended = owner.kind == OwnerKind::Job && owner.outcome().is_some();
        if has_ended && !snapshot.is_out_of_time() {
            // What it leaves running is for its controller and its author to end.
        } else if is_admitted && !owner.is_withdrawn() {
            for startable in &matching.startable {
                let release = patch::release(snapshot, startable, flavors);
                self.look_again |= release.is_none();
                edits.extend(release.map(|release| (startable.member.name().clone(), release)));
            }
            let why = Status::new(WorkloadState::Evicting, "NodeReplaced", "its rank has moved to another node");
            matching.displaced.iter().for_each(|member| self.dismiss(member, &why));
            self.stop_surplus(snapshot, owner, view, matching);
        } else if !is_admitted {
            self.stop_pods(snapshot, owner, &status);
        }
        self.edit_parent(snapshot, owner, !is_admitted, &Status::of_parent(view));
        if owner.shows_on_pods() {
            self.edit_pods(snapshot, owner, view, &mut edits);
        }
        for member in &owner.pods {
            let release = edits.remove(member.name()).map(Edit::Merge);
            self.writes.extend(release.map(|edit| Write { target: member.object.clone(), edit, note: None }));
        }
        // A gang that lost its pods to an eviction has not ended.
        let outcome = owner.outcome().filter(|_| owner.kind != OwnerKind::Gang || is_admitted);
        self.report = match (view.state, outcome) {
            (WorkloadState::Finished, _) => None,
            (_, Some(outcome)) => {
                let is_stopping =
                    |member: &Member| snapshot.runs(member) && (member.object.is_deleting || snapshot.is_out_of_time());
                (!owner.pods.iter().any(is_stopping)).then_some(Report::Finished(outcome))
            }
            (WorkloadState::Evicting, _) => (!is_running && self.writes.is_empty()).then_some(Report::Stopped),
            (WorkloadState::Admitted, _) => {
                let shrunk = view.shrinking.as_ref().filter(|_| matching.surplus.is_empty());
                let ready = Some(matching.unready == 0).filter(|&is_ready| is_ready != view.pods_ready);
                shrunk.map(|shrinking| Report::Shrunk(shrinking.to)).or(ready.map(Report::Ready))
            }
            _ => None,
        };
    }

    fn do_without_workload(&mut self, snapshot: &Snapshot, owner: &Owner, is_holder: bool) {
        if snapshot.is_running(owner) && snapshot.was_deleted {
            let status = Status::new(WorkloadState::Evicting, "Deleted", "its workload was deleted in usher");
            self.stop_pods(snapshot, owner, &status);
            return self.edit_parent(snapshot, owner, true, &status);
        }
        // A log that was lost, or the wrong server, must not stop a cluster.
        if snapshot.is_running(owner) {
            let status =
                Status::new(UNMANAGED, "UnknownToUsher", "usher has no record of starting it, and lets its pods run");
            return shown(owner).for_each(|object| self.edit(snapshot, object, None, &status));
        }
        if !owner.wants_to_run() {
            return;
        }
        let otherwise = match is_holder {
            true => Status::new(WorkloadState::Pending, "Incomplete", "another object of its gang was refused"),
            false => Status::new(REFUSED, "NameTaken", "another object of this name has the workload"),
        };
        self.edit_parent(snapshot, owner, true, &otherwise);
        for member in owner.pods.iter().filter(|member| owner.shows_on_pods() && member.is_waiting()) {
            self.edit(
                snapshot,
                member.object,
                None,
                &refusal(snapshot, owner.parent.filter(|_| owner.is_group()).unwrap_or(member.object))
                    .unwrap_or_else(|| otherwise.clone()),
            );
        }
    }

    /// A job's controller deletes its pods once it is suspended, but not once it has ended.
    fn stop_pods(&mut self, snapshot: &Snapshot, owner: &Owner, why: &Status) {
        let has_controller = owner.job().and_then(Job::suspend).is_some() && owner.outcome().is_none();
        let running =
            owner.pods.iter().filter(|member| !has_controller && snapshot.runs(member) && !member.object.is_deleting);
        running.for_each(|member| self.delete(member, why));
    }

    /// A Job keeps its parallelism, since its controller would choose other pods. It makes these again, gated.
    fn stop_surplus(&mut self, snapshot: &Snapshot, owner: &Owner, view: &WorkloadView, matching: &RankMatching) {
        let why = Status::of_surplus(view);
        let dismissed = owner.pods.iter().filter(|member| member.pod.is_dismissed && snapshot.runs(member));
        let mut seen: BTreeSet<_> = matching.displaced.iter().map(|member| member.name()).collect();
        for member in matching.surplus.iter().chain(dismissed) {
            if !member.object.is_deleting && seen.insert(member.name()) {
                self.dismiss(member, &why);
            }
        }
    }

    /// Deletes a pod of a workload that runs on, in two steps if a Job would count that as a failure.
    fn dismiss(&mut self, member: &Member, why: &Status) {
        match patch::dismiss(member).map(Edit::Merge) {
            Some(edit) => self.writes.push(Write { target: member.object.clone(), edit, note: None }),
            None => self.delete(member, why),
        }
    }

    fn delete(&mut self, member: &Member, why: &Status) {
        self.writes.push(Write { target: member.object.clone(), edit: Edit::Delete, note: why.note(member.object) });
    }

    fn edit_parent(&mut self, snapshot: &Snapshot, owner: &Owner, suspend: bool, status: &Status) {
        let Some(parent) = owner.parent.filter(|_| owner.kind != OwnerKind::Pod && !owner.is_group()) else { return };
        let refusal = refusal(snapshot, parent).filter(|_| snapshot.view.is_none() && !snapshot.was_deleted);
        let status = refusal.as_ref().unwrap_or(status);
        if let Some(job) = owner.job() {
            let view = snapshot.view.as_ref().filter(|view| owner.made(view));
            let pod_sets: Vec<&str> = view.iter().flat_map(|view| &view.pod_sets).map(|it| it.name.as_str()).collect();
            let has_failed = view.is_some() && snapshot.is_out_of_time();
            let action = match job.kind.deadline {
                Some(deadline) if has_failed && (job.kind.fails_at_once || !snapshot.is_running(owner)) => {
                    patch::fail_job(job, deadline)
                }
                _ => patch::hold_job(job, &pod_sets, suspend),
            };
            return self.edit(snapshot, parent, action.filter(|_| parent.outcome.is_none()), status);
        }
        if let Some(write) = enqueue(parent).filter(|_| snapshot.view.is_some()) {
            return self.writes.push(write);
        }
        self.edit(snapshot, parent, None, status);
    }

    fn edit_pods(
        &mut self,
        snapshot: &Snapshot,
        owner: &Owner,
        view: &WorkloadView,
        releases: &mut BTreeMap<Name, Value>,
    ) {
        let whole = Status::of(view);
        let whole = if owner.pods.len() > SMALL_GANG { whole.without_numbers(view) } else { whole };
        let chosen: BTreeSet<_> = members::chosen(owner).iter().map(|member| &member.object.uid).collect();
        let deleted: BTreeSet<_> = self.writes.iter().map(|write| write.target.uid.clone()).collect();
        for member in owner.pods.iter().filter(|pod| !pod.object.is_deleting && !deleted.contains(&pod.object.uid)) {
            let release = releases.remove(member.name());
            let status = match refusal(snapshot, member.object) {
                _ if !member.is_waiting() || release.is_some() => whole.clone(),
                Some(refusal) => refusal,
                None if !owner.is_group() && !chosen.contains(&member.object.uid) => {
                    let why = "its group has all its pods; delete the ones that are done, or use another group name";
                    Status::new(WorkloadState::Pending, "GroupIsFull", why)
                }
                None if view.state == WorkloadState::Admitted => Status::waiting(view),
                None => whole.clone(),
            };
            self.edit(snapshot, member.object, release, &status);
        }
    }

    /// One patch for an object, since each names the version that it applies to.
    fn edit(&mut self, snapshot: &Snapshot, object: &Arc<Object>, action: Option<Value>, status: &Status) {
        let stale_edit = problem(snapshot, object).filter(|_| snapshot.view.is_some());
        let notices: Vec<&str> = object.notices().iter().map(String::as_str).chain(stale_edit).collect();
        let annotations = status.annotations(object, &notices);
        let list = match (&action, &annotations) {
            (Some(_), _) => &mut self.writes,
            (None, Some(_)) => &mut self.status_writes,
            (None, None) => return,
        };
        let mut patch = action.unwrap_or_else(|| json!({}));
        for (key, value) in annotations.iter().filter_map(Value::as_object).flatten() {
            patch["metadata"]["annotations"][key] = value.clone();
        }
        list.push(Write { target: object.clone(), edit: Edit::Merge(patch), note: status.note(object) });
    }
}

/// Volcano's Job controller, and others, create no pods until the PodGroup has been enqueued.
fn enqueue(group: &Arc<Object>) -> Option<Write> {
    let edit = Edit::MergeStatus(json!({"status": {"phase": "Inqueue"}}));
    matches!(text(&group.json["status"]["phase"]), "" | "Pending").then(|| Write {
        target: group.clone(),
        edit,
        note: None,
    })
}

/// The objects that show an owner's status.
fn shown<'c>(owner: &'c Owner) -> impl Iterator<Item = &'c Arc<Object>> {
    let pods =
        owner.pods.iter().filter(|pod| (owner.kind == OwnerKind::Gang || owner.is_group()) && !pod.object.is_deleting);
    owner.parent.into_iter().filter(|_| !owner.is_group()).chain(pods.map(|pod| pod.object))
}

fn problem<'s>(snapshot: &'s Snapshot, object: &'s Object) -> Option<&'s str> {
    object.fault().or(snapshot.refusals.get(object.uid.as_str()).map(String::as_str))
}

fn refusal(snapshot: &Snapshot, object: &Object) -> Option<Status> {
    problem(snapshot, object).map(|problem| Status::new(REFUSED, "Invalid", problem))
}
