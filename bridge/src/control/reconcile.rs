//! Gathers a snapshot from usher and the cluster, and tells usher what follows from it.

use std::collections::{BTreeMap, BTreeSet};

use usher_api::wire::{Finish, Guard, Pods, Ready, Shrunk};
use usher_api::{Client, ClientError};
use usher_engine::model::{Key, Kind, Name, PodSetReport};
use usher_manifests::render_pod_reports;
use usher_replay::history::HistoryQuery;
use usher_replay::view::{RanksView, WorkloadState, WorkloadView};

use super::change::{WorkloadChange, workload_change};
use super::done;
use super::namespaces::ManagedNamespaces;
use super::owner::{OwnerKind, owners};
use super::patch::VOLCANO_FLAVOR;
use super::plan::{Plan, Report, plan};
use super::pod_report;
use super::ranks::{RankMatching, match_ranks};
use super::snapshot::{Flavors, Snapshot};
use crate::error::Result;
use crate::kueue::KueueObjects;
use crate::link::Link;
use crate::mirror::{Mirror, refusal_in};

pub(super) struct Reconciler {
    pub(super) namespaces: ManagedNamespaces,
    /// The gated and released pods of each name.
    pub(super) pods: BTreeMap<Key, BTreeSet<Name>>,
    /// The names that usher may hold a workload of. Asking after others would cost it a search for near misses.
    pub(super) known: BTreeSet<Key>,
    pub(super) kueue: KueueObjects,
}

impl Reconciler {
    /// `None` if usher has yet to hear of something. What it then decides is acted on the next time.
    pub(super) fn reconcile(&mut self, link: &mut Link, key: &Key, flavors: &mut Flavors) -> Result<Option<Plan>> {
        let Link { usher, cluster, mirror, usage, .. } = link;
        let view = if self.known.contains(key) { found(usher.workload(key, None))? } else { None };
        if view.as_ref().is_none_or(|view| view.state == WorkloadState::Finished) {
            mirror.forget(key);
        }
        let owners = owners(cluster, key, self.pods.get(key).into_iter().flatten());
        let parents = owners.iter().filter_map(|owner| owner.parent.zip(owner.manifest.as_ref()));
        let pods =
            owners.iter().flat_map(|owner| &owner.pods).filter_map(|pod| Some((pod.object, pod.object.manifest()?)));
        let refusals = parents.chain(pods).filter_map(|(object, manifest)| {
            Some((object.uid.as_str(), mirror.refusal_of_original(manifest)?.detail.clone()))
        });
        let mut snapshot = Snapshot {
            key,
            cluster,
            now: usher_api::now(),
            is_controlled: self.namespaces.controls(&key.namespace),
            refusals: refusals.collect(),
            owners,
            view,
            ranks: RanksView::default(),
            stored: mirror.members(key),
            was_deleted: false,
            kueue_workload: None,
        };
        ask_further(usher, &mut snapshot)?;
        let job = snapshot.holder().filter(|_| snapshot.is_controlled).and_then(|holder| holder.workload_owners(key));
        snapshot.kueue_workload = job.as_ref().and_then(|job| self.kueue.workload_of(cluster, job));
        let mut matching = snapshot.holder().map(|holder| match_ranks(&snapshot, holder)).unwrap_or_default();
        let mut change = workload_change(&snapshot);
        let done = done::state_ranks(&snapshot, &matching, &mut change);
        let resized = matching.tables.keys().filter_map(|&name| Some((name, change.resizes_to(&snapshot, name)?)));
        let mut resized: BTreeMap<_, _> = resized.collect();
        let mut has_changes = stage(mirror, key, change);
        resized.retain(|_, _| has_changes);
        // In the same request as the change, so that no cycle gives away the room of a pod that it leaves with no rank.
        let accounted_for = matching.accounted_for(&done, &resized);
        // A job that has ended may leave pods running, whose nodes must be known as taken before its quota returns.
        let has_ended = snapshot.view.is_some() && snapshot.holder().is_some_and(|holder| holder.outcome().is_some());
        for member in snapshot.owners.iter().flat_map(|owner| &owner.pods) {
            has_changes |= has_ended && member.object.footprint.is_some() && !usage.counts(&member.object.key);
            match !has_ended && accounted_for.contains(member.name()) {
                true => usage.set(&member.object.key, pod_report::growth(member).as_ref()),
                false => usage.set(&member.object.key, member.object.footprint.as_ref()),
            }
        }
        if has_changes {
            self.known.insert(key.clone());
            return Ok(None);
        }
        if snapshot.view.is_none()
            && !(snapshot.is_controlled && snapshot.owners.iter().any(|owner| owner.wants_to_run()))
        {
            self.known.remove(key);
            mirror.forget_refusals(key);
        }
        self.kueue.show(key, job.as_ref().zip(snapshot.view.as_ref()));
        load_flavors(usher, &matching, flavors)?;
        let mut review = pod_report::review(&snapshot, &mut matching, flavors);
        if let Some(view) = snapshot.view.as_ref().filter(|_| !review.reports.is_empty()) {
            match send_pods(usher, key, view, &review.reports)? {
                Some(true) => {}
                Some(false) => return Ok(None),
                None => (matching.startable, review.look_again) = (Vec::new(), true),
            }
        }
        let mut plan = plan(&snapshot, &matching, flavors);
        plan.look_again |= review.look_again;
        if let Some((report, view)) = plan.report.zip(snapshot.view.as_ref()) {
            plan.look_again |= !send(usher, key, view, report)?;
        }
        Ok(Some(plan))
    }
}

fn ask_further(usher: &Client, snapshot: &mut Snapshot) -> Result {
    let Some(holder) = snapshot.holder() else { return Ok(()) };
    match snapshot.view.as_ref().map(|view| view.admission.as_ref()) {
        Some(Some(admission)) => {
            let is_placed = admission.pod_set_assignments.iter().any(|held| held.topology_assignment.is_some());
            // The admission shows no placement for a PodSet that is losing all its pods.
            let is_shrinking = snapshot.view.as_ref().is_some_and(|view| view.shrinking.is_some());
            if is_placed || is_shrinking || holder.kind == OwnerKind::Gang {
                snapshot.ranks = found(usher.ranks(snapshot.key, None))?.unwrap_or_default();
            }
        }
        None if snapshot.is_controlled && snapshot.is_running(holder) => {
            let latest = HistoryQuery { limit: Some(1), ..HistoryQuery::default() };
            snapshot.was_deleted = found(usher.history(Kind::Workload, snapshot.key, &latest))?.is_some();
        }
        _ => {}
    }
    Ok(())
}

/// Returns whether there is something to send.
fn stage(mirror: &mut Mirror, key: &Key, change: WorkloadChange) -> bool {
    match change {
        WorkloadChange::Keep => false,
        WorkloadChange::Discard => {
            mirror.discard(key);
            true
        }
        WorkloadChange::Send { put, remove } => {
            let puts = put.iter().filter(|manifest| mirror.put(manifest)).count();
            puts + remove.into_iter().filter(|id| mirror.remove(id.clone())).count() > 0
        }
    }
}

/// From usher, which has them whether they came from the cluster or from `usher apply`.
fn load_flavors(usher: &Client, matching: &RankMatching, flavors: &mut Flavors) -> Result {
    for name in matching.startable.iter().flat_map(|startable| startable.assignment.flavors.values()) {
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
        Report::Ready(ready) => usher.ready(key, &Ready { uid, attempt, ready: Some(ready), ..Ready::default() }),
        Report::Stopped => usher.stopped(key, &Guard { uid, attempt, ..Guard::default() }),
        Report::Shrunk(pods) => usher.shrunk(key, &Shrunk { uid, attempt, pods: Some(pods), ..Shrunk::default() }),
        Report::Finished(outcome) => {
            usher.finish(key, &Finish { uid, attempt, outcome: Some(outcome), ..Finish::default() })
        }
    };
    tracing::debug!(workload = %key, ?report, "reported");
    Ok(refusal_in(answer)?.is_none())
}

/// Returns whether its admission stands as it was, or `None` if usher did not take the report.
fn send_pods(usher: &Client, key: &Key, view: &WorkloadView, reports: &[PodSetReport]) -> Result<Option<bool>> {
    let pods = Pods {
        uid: Some(view.uid.clone()),
        attempt: Some(view.attempt),
        pod_sets: render_pod_reports(reports),
        ..Pods::default()
    };
    let answer = usher.pods(key, &pods);
    let stands = |now: &WorkloadView| !now.undercharged && (now.state, &now.admission) == (view.state, &view.admission);
    let stands = answer.as_ref().ok().map(stands);
    if let Some(problem) = refusal_in(answer)? {
        tracing::warn!(workload = %key, cause = problem.detail, "usher refused a report on its pods");
    }
    Ok(stands)
}

/// Only usher's own 404 means that something is absent. A proxy in between may give one too.
fn found<T>(answer: Result<T, ClientError>) -> Result<Option<T>> {
    match answer {
        Err(ClientError::Refused(problem)) if problem.status == 404 && problem.object.is_some() => Ok(None),
        answer => Ok(Some(answer?)),
    }
}
