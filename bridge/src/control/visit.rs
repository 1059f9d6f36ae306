//! Gathers a scene from usher and the cluster, and tells usher what follows from it.

use usher_api::wire::{Finish, Guard, Ready};
use usher_api::{Client, ClientError};
use usher_engine::model::{Key, Kind};
use usher_replay::history::HistoryQuery;
use usher_replay::view::{RanksView, WorkloadState, WorkloadView};

use super::Controller;
use super::claim::{Sort, claims};
use super::intake::{Intake, intake};
use super::patch::VOLCANO_FLAVOR;
use super::plan::{Plan, Report, plan};
use super::scene::{Flavors, Scene};
use super::seats::{Seating, seating};
use crate::Result;
use crate::link::Link;
use crate::mirror::{Mirror, refusal_in};

impl Controller {
    /// `None` if usher has yet to hear of something. What it then decides is acted on at the next visit.
    pub(super) fn visit(&mut self, link: &mut Link, key: &Key, flavors: &mut Flavors) -> Result<Option<Plan>> {
        let Link { usher, cluster, mirror, usage, .. } = link;
        let view = if self.known.contains(key) { found(usher.workload(key, None))? } else { None };
        if view.as_ref().is_none_or(|view| view.state == WorkloadState::Finished) {
            mirror.forget(key);
        }
        let claims = claims(cluster, key, self.pods.get(key).into_iter().flatten());
        let objects =
            claims.iter().flat_map(|claim| claim.head.into_iter().chain(claim.pods.iter().map(|pod| pod.object)));
        let refusals = objects
            .filter_map(|object| Some((object.uid.as_str(), mirror.refusal(object.manifest()?)?.detail.clone())));
        let mut scene = Scene {
            key,
            cluster,
            now: usher_api::now(),
            is_controlled: self.territory.controls(&key.namespace),
            refusals: refusals.collect(),
            claims,
            view,
            ranks: RanksView::default(),
            stored: mirror.members(key),
            was_deleted: false,
        };
        ask_further(usher, &mut scene)?;
        let seating = scene.holder().map(|holder| seating(&scene, holder)).unwrap_or_default();
        let intake = intake(&scene);
        let resized = intake.resizes_to(&scene);
        let has_news = stage(mirror, key, intake);
        // In the same request as a resize, so that no cycle gives away the room of a pod that it leaves with no rank.
        for member in scene.claims.iter().flat_map(|claim| &claim.pods) {
            let is_outside = !seating.accounts_for(member.name(), resized.filter(|_| has_news));
            usage.set(&member.object.key, member.object.footprint.as_ref().filter(|_| is_outside));
        }
        if has_news {
            self.known.insert(key.clone());
            return Ok(None);
        }
        if scene.view.is_none() && !(scene.is_controlled && scene.claims.iter().any(|claim| claim.wants_to_run())) {
            self.known.remove(key);
            mirror.forget_refusals(key);
        }
        load_flavors(usher, &seating, flavors)?;
        let mut plan = plan(&scene, &seating, flavors);
        if let Some((report, view)) = plan.report.zip(scene.view.as_ref()) {
            plan.look_again |= !send(usher, key, view, report)?;
        }
        Ok(Some(plan))
    }
}

fn ask_further(usher: &Client, scene: &mut Scene) -> Result {
    let Some(holder) = scene.holder() else { return Ok(()) };
    match scene.view.as_ref().map(|view| view.admission.as_ref()) {
        Some(Some(admission)) => {
            let is_placed = admission.pod_set_assignments.iter().any(|held| held.topology_assignment.is_some());
            if is_placed || holder.sort == Sort::Gang {
                scene.ranks = found(usher.ranks(scene.key, None))?.unwrap_or_default();
            }
        }
        None if scene.is_controlled && scene.is_running(holder) => {
            let latest = HistoryQuery { limit: Some(1), ..HistoryQuery::default() };
            scene.was_deleted = found(usher.history(Kind::Workload, scene.key, &latest))?.is_some();
        }
        _ => {}
    }
    Ok(())
}

/// Returns whether there is something to send.
fn stage(mirror: &mut Mirror, key: &Key, intake: Intake) -> bool {
    match intake {
        Intake::Keep => false,
        Intake::Discard => {
            mirror.discard(key);
            true
        }
        Intake::Send { put, remove } => {
            let puts = put.iter().filter(|manifest| mirror.put(manifest)).count();
            puts + remove.into_iter().filter(|id| mirror.remove(id.clone())).count() > 0
        }
    }
}

/// From usher, which has them whether they came from the cluster or from `usher apply`.
fn load_flavors(usher: &Client, seating: &Seating, flavors: &mut Flavors) -> Result {
    for name in seating.entrants.iter().flat_map(|entrant| entrant.assignment.flavors.values()) {
        if name != VOLCANO_FLAVOR && !flavors.contains_key(name) {
            let flavor = found(usher.object(Kind::ResourceFlavor, &Key::global(name), None))?;
            flavors.extend(flavor.map(|flavor| (name.clone(), flavor["spec"].clone())));
        }
    }
    Ok(())
}

/// Returns whether usher took it. It does not if the workload has moved on since it was read.
fn send(usher: &Client, key: &Key, view: &WorkloadView, report: Report) -> Result<bool> {
    let (uid, attempt) = (Some(view.uid.clone()), Some(view.attempt));
    let answer = match report {
        Report::Ready(ready) => usher.ready(key, &Ready { uid, attempt, ready: Some(ready) }),
        Report::Stopped => usher.stopped(key, &Guard { uid, attempt }),
        Report::Finished(outcome) => usher.finish(key, &Finish { uid, attempt, outcome: Some(outcome) }),
    };
    tracing::debug!(workload = %key, ?report, "reported");
    Ok(refusal_in(answer)?.is_none())
}

/// Only usher's own 404 means that something is absent. A proxy in between may give one too.
fn found<T>(answer: Result<T, ClientError>) -> Result<Option<T>> {
    match answer {
        Err(ClientError::Refused(problem)) if problem.status == 404 && problem.object.is_some() => Ok(None),
        answer => Ok(Some(answer?)),
    }
}
