//! A running workload's changes of size: through an edit, a preemption, or checks on its added pods.
//!
//! What an edit adds is admitted by a cycle.

use std::sync::Arc;

use crate::model::{
    Admission, Assignment, CheckState, EvictionReason, NameMap, Origin, OtherPods, Resize, Shrink, Workload,
};
use crate::state::{State, WorkloadId};

impl State {
    /// Cuts the admission of a detached workload down to its new spec. `live` are the pods that held room under `old`.
    pub(super) fn fit_to_edit(&mut self, id: WorkloadId, old: &Workload, live: &[u32]) {
        let entry = &self.workloads[id];
        let (new, Some(reservation)) = (entry.workload.clone(), &entry.status.reservation) else { return };
        // A gang's Pods are each known, so those that the spec drops are gone.
        let stops_first = self.rules.replaced_pods_stop_first
            && reservation.admitted_at.is_some()
            && !self.settings.observe
            && !matches!(new.origin, Origin::Pods { .. });
        let gains_a_name = stops_first
            && new.spec.pod_sets.iter().enumerate().any(|(index, set)| old.spec.pod_set(index, &set.name).is_none());

        let (mut resize, mut pod_sets, mut frees_room) = (reservation.resize.clone(), Vec::new(), false);
        for ((index, held), &live) in reservation.admission.pod_sets.iter().enumerate().zip(live) {
            let (before, after) = (old.spec.pod_set(index, &held.name), new.spec.pod_set(index, &held.name));
            let same = after.filter(|after| before.is_none_or(|before| before.template == after.template));
            let is_stopping = entry.resize().is_some_and(|resize| {
                resize.running.get(&held.name) == Some(&0) && resize.others != OtherPods::Unchecked
            });
            match same {
                _ if is_stopping => pod_sets.push(held.clone()),
                Some(after) => {
                    // Pods that were done gave their quota back, so to want them again is to grow.
                    let count = if after.wanted() > live { live } else { held.count.min(after.count) };
                    frees_room |= after.wanted() < live || count < held.count;
                    pod_sets.push(Assignment { forgone: held.forgone.min(after.count - count), ..held.cut(count) });
                }
                None if stops_first && live > 0 && (after.is_some() || gains_a_name) => {
                    let resize = resize.get_or_insert_with(|| {
                        Box::new(Resize { running: NameMap::new(), others: OtherPods::Replaced })
                    });
                    resize.running.insert(held.name.clone(), 0);
                    resize.others = OtherPods::Replaced;
                    pod_sets.push(held.cut(live));
                }
                None => frees_room |= held.count > 0,
            }
        }
        let admission = Admission { cluster_queue: reservation.admission.cluster_queue.clone(), pod_sets };
        if frees_room {
            self.note_room_freed(id);
        }
        if admission.pods() == 0 && new.spec.pod_sets != old.spec.pod_sets {
            return self.release(id);
        }
        let status = self.workloads.status_mut(id);
        if let Some(reservation) = &mut status.reservation {
            if reservation.has_unchecked_pods()
                && resize.as_ref().is_some_and(|resize| resize.others == OtherPods::Replaced)
            {
                status.checks.values_mut().for_each(|state| *state = CheckState::Ready);
            }
            reservation.resize = resize;
        }
        self.amend(id, Arc::new(admission));
        // An edit that drops the very pods that were not to run leaves nothing to wait for.
        let entry = &self.workloads[id];
        let is_reached = |resize: &Resize| {
            let mut held =
                entry.admission().into_iter().flat_map(|admission| &admission.pod_sets).zip(entry.live_pods());
            held.all(|(held, live)| resize.running.get(&held.name).is_none_or(|&running| live <= running))
        };
        if !entry.is_evicting() && entry.resize().is_some_and(is_reached) {
            self.end_resize(id);
        }
    }

    /// Asks the checks again, about the pods that `grown` adds. The workload must be detached.
    pub(super) fn check_added_pods(&mut self, id: WorkloadId, grown: &Admission) {
        let status = self.workloads.status_mut(id);
        let Some(reservation) = &mut status.reservation else { return };
        let added = grown.pod_sets.iter().enumerate().filter_map(|(index, now)| {
            let running = reservation.admission.pod_set(index, &now.name).map_or(0, |held| held.count);
            (running < now.count).then(|| (now.name.clone(), running))
        });
        reservation.resize = Some(Box::new(Resize { running: added.collect(), others: OtherPods::Unchecked }));
        reservation.retry_after = None;
        let spec = self.queues.find(&grown.cluster_queue).and_then(|queue| self.queues[queue].spec.as_ref());
        for check in spec.into_iter().flat_map(|spec| spec.required_checks(|flavor| grown.uses(flavor))) {
            status.checks.insert(check.clone(), CheckState::Pending);
        }
    }

    pub(super) fn shrink(&mut self, id: WorkloadId, Shrink { running, eviction, .. }: &Shrink) {
        self.unsettled.moved.extend(self.workloads[id].links.held.as_ref().map(|held| held.queue));
        self.detach(id);
        // A PodSet that goes altogether is charged as it stands, so it must first lose its ranks that are done.
        let entry = &self.workloads[id];
        let Some(admission) = entry.admission() else { return };
        let going =
            admission.pod_sets.iter().zip(entry.live_pods()).filter(|(held, _)| running.get(&held.name) == Some(&0));
        let admission = admission.cut(&going.map(|(held, live)| (held.name.clone(), live)).collect());
        self.amend(id, Arc::new(admission));
        let status = self.workloads.status_mut(id);
        let Some(reservation) = &mut status.reservation else { return };
        if reservation.has_unchecked_pods() {
            status.checks.values_mut().for_each(|state| *state = CheckState::Ready);
        }
        reservation.resize =
            Some(Box::new(Resize { running: running.clone(), others: OtherPods::Stopping(eviction.clone()) }));
        if let EvictionReason::Preempted { by, .. } = &eviction.reason {
            self.count_preemption(by);
        }
    }

    /// Takes back the room of the pods that are not to run.
    pub(super) fn end_resize(&mut self, id: WorkloadId) {
        self.detach(id);
        // If an edit has just said that a pod is done, that one's rank goes, and not the highest.
        self.mark_done_ranks(id);
        self.note_room_freed(id);
        let now = self.now();
        let status = self.workloads.status_mut(id);
        let Some(reservation) = &mut status.reservation else { return };
        let Some(resize) = reservation.resize.take() else { return };
        let mut admission = reservation.admission.cut(&resize.running);
        if resize.others == OtherPods::Unchecked {
            // A check that rejects added pods is not asked about them again.
            if status.checks.values().any(|&state| state == CheckState::Rejected) {
                let before = reservation.admission.pod_sets.iter();
                admission
                    .pod_sets
                    .iter_mut()
                    .zip(before)
                    .for_each(|(held, before)| held.forgone += before.count - held.count);
            }
            status.not_before = reservation.retry_after.take().map(|wait| now + wait).filter(|&until| until > now);
            status.checks.values_mut().for_each(|state| *state = CheckState::Ready);
        } else {
            admission.pod_sets.retain(|held| resize.running.get(&held.name) != Some(&0));
        }
        self.amend(id, Arc::new(admission));
        if let OtherPods::Stopping(eviction) = &resize.others {
            // The victim asks for its pods again at once, so an open race would never end.
            self.hold_room_for_preemptor(eviction, true);
        }
    }
}
