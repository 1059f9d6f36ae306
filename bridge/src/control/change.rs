//! What usher should be told of a name.

use std::collections::BTreeSet;
use std::sync::Arc;

use usher_engine::model::{Change, PodPhase};
use usher_replay::view::{WorkloadState, WorkloadView};

use super::owner::{Owner, OwnerKind};
use super::snapshot::Snapshot;
use super::{jobs, members};
use crate::manifest::{Id, Manifest};
use crate::vocabulary::SOURCE_UID;

#[derive(Debug)]
pub(super) enum WorkloadChange {
    Keep,
    /// Delete the workload. If something still wants it, the next reconciliation makes it afresh.
    Discard,
    Send {
        put: Vec<Arc<Manifest>>,
        remove: Vec<Id>,
    },
}

impl WorkloadChange {
    /// If it changes the number of pods, the most that this PodSet then has.
    pub(super) fn resizes_to(&self, snapshot: &Snapshot, pod_set: &str) -> Option<usize> {
        let (WorkloadChange::Send { put, .. }, Some(view)) = (self, &snapshot.view) else { return None };
        let stored: BTreeSet<_> = snapshot.stored.iter().map(|stored| stored.uid()).collect();
        put.iter().find_map(|manifest| match &manifest.change {
            Change::Submit { workload, .. } => {
                let new = workload.spec.pod_sets.iter().find(|new| new.name == pod_set)?;
                let old = view.pod_sets.iter().find(|old| old.name == pod_set)?;
                (new.count != old.count || new.reclaimable < old.reclaimable).then_some(new.count as usize)
            }
            _ => {
                let (pod, _) = manifest.member()?;
                (pod.phase == PodPhase::Lost || !stored.contains(&manifest.uid())).then_some(usize::MAX)
            }
        })
    }
}

pub(super) fn workload_change(snapshot: &Snapshot) -> WorkloadChange {
    let holder = snapshot.holder();
    let is_running = holder.is_some_and(|owner| snapshot.is_running(owner));
    match (&snapshot.view, holder) {
        // Pods that usher did not start are outside usage of their nodes until they end.
        (None, Some(owner)) if snapshot.is_controlled && !is_running => send_objects(snapshot, owner),
        (None, _) => WorkloadChange::Keep,
        (Some(_), None) if snapshot.is_bridged() => WorkloadChange::Discard,
        (Some(_), None) => WorkloadChange::Keep,
        (Some(view), Some(owner)) if !is_running && is_obsolete(snapshot, owner, view) => WorkloadChange::Discard,
        (Some(view), Some(owner)) => match view.state {
            _ if owner.is_withdrawn() || !snapshot.is_controlled => WorkloadChange::Keep,
            WorkloadState::Finished => WorkloadChange::Keep,
            _ if snapshot.is_out_of_time() || jobs::awaits_rollout(owner, view) => WorkloadChange::Keep,
            // A gang that shrank would give its quota back before its pods were gone.
            WorkloadState::Evicting if is_running => WorkloadChange::Keep,
            WorkloadState::Admitted if owner.outcome().is_some() => WorkloadChange::Keep,
            _ if owner.kind != OwnerKind::Gang && owner.outcome().is_some() => WorkloadChange::Keep,
            _ => send_objects(snapshot, owner),
        },
    }
}

/// Whether the workload stands for something that is no longer there. None of its pods runs.
fn is_obsolete(snapshot: &Snapshot, owner: &Owner, view: &WorkloadView) -> bool {
    if owner.is_withdrawn() || !snapshot.is_controlled {
        return true;
    }
    let is_finished = view.state == WorkloadState::Finished;
    if is_finished && snapshot.owners.iter().any(|other| !other.made(view) && other.wants_to_run()) {
        return true;
    }
    if owner.kind != OwnerKind::Gang {
        // It was edited between its admission and its start, in a way that needs another admission.
        let is_refused = owner.parent.is_some_and(|parent| snapshot.refusals.contains_key(parent.uid.as_str()));
        return is_refused && !is_finished && owner.outcome().is_none();
    }
    let group_was_remade = owner.parent.zip(view.labels.get(SOURCE_UID)).is_some_and(|(group, uid)| group.uid != *uid);
    let is_stored = |uid: &str| snapshot.stored.iter().any(|stored| stored.uid() == Some(uid));
    let has_survivor = owner.pods.iter().any(|pod| !pod.object.is_deleting && is_stored(&pod.object.uid));
    // A PodGroup's controller makes its pods again, which must not start a run that has failed afresh.
    let has_failed = owner.parent.is_some() && snapshot.is_out_of_time();
    group_was_remade
        || (view.state == WorkloadState::Admitted && !has_survivor)
        || (is_finished && !has_failed && members::chosen(owner).iter().any(|member| member.is_waiting()))
}

fn send_objects(snapshot: &Snapshot, owner: &Owner) -> WorkloadChange {
    let (put, remove) = match owner.kind {
        OwnerKind::Gang => members::changes(snapshot, owner),
        OwnerKind::Job | OwnerKind::Pod => (Vec::from_iter(owner.manifest.clone()), Vec::new()),
    };
    WorkloadChange::Send { put, remove }
}
