//! What usher should be told of a name.

use std::collections::BTreeSet;
use std::sync::Arc;

use usher_engine::model::Change;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::claim::{Claim, Sort};
use super::members;
use super::scene::Scene;
use crate::manifest::{Id, Manifest};
use crate::vocabulary::SOURCE_UID;

#[derive(Debug)]
pub(super) enum Intake {
    Keep,
    /// Delete the workload. If something still wants it, the next visit makes it afresh.
    Discard,
    Send {
        put: Vec<Arc<Manifest>>,
        remove: Vec<Id>,
    },
}

impl Intake {
    /// If it changes the number of pods, the most that a PodSet then has.
    pub(super) fn resizes_to(&self, scene: &Scene) -> Option<usize> {
        let (Intake::Send { put, .. }, Some(view)) = (self, &scene.view) else { return None };
        let stored: BTreeSet<_> = scene.stored.iter().map(|stored| stored.uid()).collect();
        put.iter().find_map(|manifest| match &manifest.change {
            Change::Submit { workload, .. } => {
                let (new, old) = (workload.spec.pod_sets.first()?, view.pod_sets.first()?);
                (new.count != old.count || new.reclaimable < old.reclaimable).then_some(new.count as usize)
            }
            _ => (manifest.member().is_some() && !stored.contains(&manifest.uid())).then_some(usize::MAX),
        })
    }
}

pub(super) fn intake(scene: &Scene) -> Intake {
    let holder = scene.holder();
    let is_running = holder.is_some_and(|claim| scene.is_running(claim));
    match (&scene.view, holder) {
        // Pods that usher did not start are outside usage of their nodes until they end.
        (None, Some(claim)) if scene.is_controlled && !is_running => describe(scene, claim),
        (None, _) => Intake::Keep,
        (Some(_), None) if scene.is_bridged() => Intake::Discard,
        (Some(_), None) => Intake::Keep,
        (Some(view), Some(claim)) if !is_running && is_obsolete(scene, claim, view) => Intake::Discard,
        (Some(view), Some(claim)) => match view.state {
            _ if claim.is_withdrawn() || !scene.is_controlled => Intake::Keep,
            WorkloadState::Finished => Intake::Keep,
            // A gang that shrank would give its quota back before its pods were gone.
            WorkloadState::Evicting if is_running => Intake::Keep,
            WorkloadState::Admitted if claim.outcome().is_some() => Intake::Keep,
            _ if claim.sort != Sort::Gang && claim.outcome().is_some() => Intake::Keep,
            _ => describe(scene, claim),
        },
    }
}

/// Whether the workload stands for something that is no longer there. None of its pods runs.
fn is_obsolete(scene: &Scene, claim: &Claim, view: &WorkloadView) -> bool {
    if claim.is_withdrawn() || !scene.is_controlled {
        return true;
    }
    let is_finished = view.state == WorkloadState::Finished;
    if is_finished && scene.claims.iter().any(|other| !other.made(view) && other.wants_to_run()) {
        return true;
    }
    if claim.sort != Sort::Gang {
        // It was edited between its admission and its start, in a way that needs another admission.
        let is_refused = claim.head.is_some_and(|head| scene.refusals.contains_key(head.uid.as_str()));
        return is_refused && !is_finished && claim.outcome().is_none();
    }
    let group_was_remade = claim.head.zip(view.labels.get(SOURCE_UID)).is_some_and(|(group, uid)| group.uid != *uid);
    let is_stored = |uid: &str| scene.stored.iter().any(|stored| stored.uid() == Some(uid));
    let has_survivor = claim.pods.iter().any(|pod| !pod.object.is_deleting && is_stored(&pod.object.uid));
    group_was_remade
        || (view.state == WorkloadState::Admitted && !has_survivor)
        || (is_finished && members::chosen(claim).iter().any(|member| member.is_waiting()))
}

fn describe(scene: &Scene, claim: &Claim) -> Intake {
    match claim.sort {
        Sort::Gang => members::describe(scene, claim),
        Sort::Job | Sort::Pod => Intake::Send {
            put: claim.head.and_then(|head| head.manifest()).into_iter().cloned().collect(),
            remove: Vec::new(),
        },
    }
}
