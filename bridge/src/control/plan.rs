//! What to do in the cluster, and what to report, once usher knows all that there is to know of a name.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};
use usher_api::wire::Outcome;
use usher_engine::model::Name;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::claim::{Claim, Member, Sort, can_be_held};
use super::scene::{Flavors, Scene};
use super::seats::Seating;
use super::standing::{REFUSED, Standing, UNMANAGED};
use super::{members, patch};
use crate::cluster::{Edit, Object, Resource, Write, text};

/// Past this many pods, each is told only the code of why its gang waits.
const SMALL_GANG: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Plan {
    /// These start and stop things.
    pub(super) writes: Vec<Write>,
    /// These only inform people.
    pub(super) remarks: Vec<Write>,
    pub(super) report: Option<Report>,
    /// It waits for something that no event announces.
    pub(super) look_again: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Report {
    Ready(bool),
    Stopped,
    Finished(Outcome),
}

/// `seating` is the holder's.
pub(super) fn plan(scene: &Scene, seating: &Seating, flavors: &Flavors) -> Plan {
    let mut plan = Plan::default();
    let holder = scene.holder();
    plan.look_again =
        holder.is_some_and(|claim| claim.pods.iter().any(|pod| scene.is_stranded(pod) && scene.runs(pod)));
    if !scene.is_controlled {
        return plan;
    }
    for claim in &scene.claims {
        match (&scene.view, holder.is_some_and(|holder| std::ptr::eq(holder, claim))) {
            (Some(view), true) => plan.carry_out(scene, claim, view, seating, flavors),
            (_, is_holder) => plan.do_without_workload(scene, claim, is_holder),
        }
    }
    let job = scene.cluster.get(Resource::Job, scene.key);
    if let Some(job) = job.filter(|job| job.reading.is_some() && job.outcome.is_none() && !can_be_held(job)) {
        let why = "it had started before usher saw it, so its pods count only as outside usage of their nodes";
        plan.edit(scene, job, None, &Standing::new(UNMANAGED, "NotCreatedSuspended", why));
    }
    plan
}

impl Plan {
    fn carry_out(&mut self, scene: &Scene, claim: &Claim, view: &WorkloadView, seating: &Seating, flavors: &Flavors) {
        let (is_admitted, is_running) = (view.state == WorkloadState::Admitted, scene.is_running(claim));
        let standing = Standing::of(view);
        let mut edits = BTreeMap::new();
        if is_admitted && !claim.is_withdrawn() {
            for entrant in &seating.entrants {
                let release = patch::release(scene, entrant, flavors);
                self.look_again |= release.is_none();
                edits.extend(release.map(|release| (entrant.member.name().clone(), release)));
            }
            let why = Standing::new(WorkloadState::Evicting, "NodeReplaced", "its rank has moved to another node");
            seating.displaced.iter().for_each(|member| self.delete(member, &why));
        } else if !is_admitted {
            self.stop_pods(scene, claim, &standing);
        }
        self.edit_head(scene, claim, !is_admitted, &standing);
        if claim.sort != Sort::Job {
            self.edit_pods(scene, claim, view, &mut edits);
        }
        for member in &claim.pods {
            let release = edits.remove(member.name()).map(Edit::Merge);
            self.writes.extend(release.map(|edit| Write { target: member.object.clone(), edit, note: None }));
        }
        // A gang that lost its pods to an eviction has not ended.
        let outcome = claim.outcome().filter(|_| claim.sort != Sort::Gang || is_admitted);
        self.report = match (view.state, outcome) {
            (WorkloadState::Finished, _) => None,
            (_, Some(outcome)) => (!is_running).then_some(Report::Finished(outcome)),
            (WorkloadState::Evicting, _) => (!is_running && self.writes.is_empty()).then_some(Report::Stopped),
            (WorkloadState::Admitted, _) => {
                Some(seating.unready == 0).filter(|&is_ready| is_ready != view.pods_ready).map(Report::Ready)
            }
            _ => None,
        };
    }

    fn do_without_workload(&mut self, scene: &Scene, claim: &Claim, is_holder: bool) {
        if scene.is_running(claim) && scene.was_deleted {
            let standing = Standing::new(WorkloadState::Evicting, "Deleted", "its workload was deleted in usher");
            self.stop_pods(scene, claim, &standing);
            return self.edit_head(scene, claim, true, &standing);
        }
        // A log that was lost, or the wrong server, must not stop a cluster.
        if scene.is_running(claim) {
            let standing =
                Standing::new(UNMANAGED, "UnknownToUsher", "usher has no record of starting it, and lets its pods run");
            return shown(claim).for_each(|object| self.edit(scene, object, None, &standing));
        }
        if !claim.wants_to_run() {
            return;
        }
        let otherwise = match is_holder {
            true => Standing::new(WorkloadState::Pending, "Incomplete", "another object of its gang was refused"),
            false => Standing::new(REFUSED, "NameTaken", "another object of this name has the workload"),
        };
        self.edit_head(scene, claim, true, &otherwise);
        for member in claim.pods.iter().filter(|member| claim.sort != Sort::Job && member.is_waiting()) {
            self.edit(scene, member.object, None, &refusal(scene, member.object).unwrap_or_else(|| otherwise.clone()));
        }
    }

    /// The Job controller deletes the pods of a suspended Job.
    fn stop_pods(&mut self, scene: &Scene, claim: &Claim, why: &Standing) {
        let has_controller = claim.sort == Sort::Job && claim.head.is_some();
        let running =
            claim.pods.iter().filter(|member| !has_controller && scene.runs(member) && !member.object.is_deleting);
        running.for_each(|member| self.delete(member, why));
    }

    fn delete(&mut self, member: &Member, why: &Standing) {
        self.writes.push(Write { target: member.object.clone(), edit: Edit::Delete, note: why.note(member.object) });
    }

    fn edit_head(&mut self, scene: &Scene, claim: &Claim, suspend: bool, standing: &Standing) {
        let Some(head) = claim.head.filter(|_| claim.sort != Sort::Pod) else { return };
        let refusal = refusal(scene, head).filter(|_| scene.view.is_none() && !scene.was_deleted);
        let standing = refusal.as_ref().unwrap_or(standing);
        if claim.sort == Sort::Job {
            return self.edit(scene, head, patch::hold_job(head, suspend).filter(|_| head.outcome.is_none()), standing);
        }
        // Volcano's Job controller, and others, create no pods until the PodGroup has been enqueued.
        if scene.view.is_some() && matches!(text(&head.json["status"]["phase"]), "" | "Pending") {
            let edit = Edit::MergeStatus(json!({"status": {"phase": "Inqueue"}}));
            return self.writes.push(Write { target: head.clone(), edit, note: None });
        }
        self.edit(scene, head, None, standing);
    }

    fn edit_pods(&mut self, scene: &Scene, claim: &Claim, view: &WorkloadView, releases: &mut BTreeMap<Name, Value>) {
        let whole = Standing::of(view);
        let whole = if claim.pods.len() > SMALL_GANG { whole.without_numbers(view) } else { whole };
        let chosen: std::collections::BTreeSet<_> =
            members::chosen(claim).iter().map(|member| &member.object.uid).collect();
        let deleted: std::collections::BTreeSet<_> = self.writes.iter().map(|write| write.target.uid.clone()).collect();
        for member in claim.pods.iter().filter(|pod| !pod.object.is_deleting && !deleted.contains(&pod.object.uid)) {
            let release = releases.remove(member.name());
            let standing = match refusal(scene, member.object) {
                _ if !member.is_waiting() || release.is_some() => whole.clone(),
                Some(refusal) => refusal,
                None if !chosen.contains(&member.object.uid) => {
                    let why = "its group has all its pods; delete the ones that are done, or use another group name";
                    Standing::new(WorkloadState::Pending, "GroupIsFull", why)
                }
                None if view.state == WorkloadState::Admitted => Standing::waiting(view),
                None => whole.clone(),
            };
            self.edit(scene, member.object, release, &standing);
        }
    }

    /// One patch for an object, since each names the version that it applies to.
    fn edit(&mut self, scene: &Scene, object: &Arc<Object>, action: Option<Value>, standing: &Standing) {
        let stale_edit = problem(scene, object).filter(|_| scene.view.is_some());
        let notices: Vec<&str> = object.notices().iter().map(String::as_str).chain(stale_edit).collect();
        let annotations = standing.annotations(object, &notices);
        let list = match (&action, &annotations) {
            (Some(_), _) => &mut self.writes,
            (None, Some(_)) => &mut self.remarks,
            (None, None) => return,
        };
        let mut patch = action.unwrap_or_else(|| json!({}));
        for (key, value) in annotations.iter().filter_map(Value::as_object).flatten() {
            patch["metadata"]["annotations"][key] = value.clone();
        }
        list.push(Write { target: object.clone(), edit: Edit::Merge(patch), note: standing.note(object) });
    }
}

/// The objects that show a claim's standing.
fn shown<'c>(claim: &'c Claim) -> impl Iterator<Item = &'c Arc<Object>> {
    let pods = claim.pods.iter().filter(|pod| claim.sort == Sort::Gang && !pod.object.is_deleting);
    claim.head.into_iter().chain(pods.map(|pod| pod.object))
}

fn problem<'s>(scene: &'s Scene, object: &'s Object) -> Option<&'s str> {
    object.fault().or(scene.refusals.get(object.uid.as_str()).map(String::as_str))
}

fn refusal(scene: &Scene, object: &Object) -> Option<Standing> {
    problem(scene, object).map(|problem| Standing::new(REFUSED, "Invalid", problem))
}
