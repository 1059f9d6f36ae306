//! A workload's life: submission, edits, signals, release and its end.

use std::sync::Arc;

use crate::model::{
    AfterEviction, CheckState, Deactivation, Eviction, EvictionReason, Finished, Key, NameMap, Origin, Outcome,
    Readiness, Separation, Seq, Signal, Span, Status, Workload,
};
use crate::rules::PREEMPTION_LOOP_LIMIT;
use crate::state::{Entry, Phase, State, WorkloadId};

impl State {
    pub(super) fn submit(&mut self, workload: Arc<Workload>, seq: Seq) {
        if let Some(id) = self.workloads.find(&workload.key) {
            return self.edit(id, workload);
        }
        let created = workload.created.unwrap_or(self.now());
        let inactive = (!workload.spec.active).then(|| Box::new(Deactivation::Requested));
        self.add_workload(
            workload,
            Status { submitted: seq, created, queue_time: created, inactive, ..Status::default() },
        );
    }

    pub(super) fn add_workload(&mut self, workload: Arc<Workload>, status: Status) {
        self.unsettled.volcano |= self.volcano.count_workload(None, Some(&workload));
        let id = self.workloads.insert(workload, status);
        self.unsettled.detached.push(id);
    }

    pub(super) fn delete_workload(&mut self, key: &Key) {
        let Some(id) = self.workloads.find(key) else { return };
        if self.workloads[id].status.has_claimed_room() {
            self.detach(id);
            self.workloads.status_mut(id).inactive = Some(Box::new(Deactivation::Deleted));
        } else {
            self.remove_workload(id);
        }
    }

    pub(super) fn finish(&mut self, id: WorkloadId, outcome: Outcome) {
        self.detach(id);
        // One that finishes in the request that submits it has not been attached. A missing class leaves it at 0.
        self.resolve_priority(id).ok();
        self.learn_run_time(id);
        let Entry { workload, status, .. } = self.remove_workload(id);
        let exit = self.unsettled.exit.take();
        if status.is_deleted() {
            return;
        }
        let outcome = if status.is_failing() { Outcome::Failed } else { outcome };
        self.unsettled.finished.push(Finished {
            workload,
            status,
            outcome,
            seq: self.position.seq,
            time: self.position.time,
            exit,
        });
    }

    pub(super) fn signal(&mut self, key: &Key, signal: &Signal) {
        let Some(id) = self.workloads.find(key) else { return };
        let now = self.now();
        self.detach(id);
        let status = self.workloads.status_mut(id);
        match signal {
            Signal::Finish(outcome) => self.finish(id, *outcome),
            Signal::Stopped if status.phase() == Phase::Evicting => self.release(id),
            Signal::Shrunk(_) if status.reservation.as_ref().is_some_and(|held| held.shrinking().is_some()) => {
                self.end_resize(id)
            }
            Signal::Stopped | Signal::Shrunk(_) => {}
            Signal::Pods(reports) => self.take_report(id, reports),
            Signal::Claim(lease) => status.lease = Some(lease.clone()),
            Signal::Lapsed => self.lapse(id),
            Signal::Exited(exit) => self.unsettled.exit = Some(exit.clone()),
            Signal::Activate => activate(status),
            Signal::Deactivate => deactivate(status),
            Signal::Ready(ready) => {
                let Some(reservation) = &mut status.reservation else { return };
                reservation.readiness = match (ready, reservation.readiness) {
                    (true, _) => Readiness::Ready,
                    (false, Readiness::Ready) => Readiness::LostAt(now),
                    (false, unready) => unready,
                };
                if *ready {
                    // A rank whose pod is ready has no cause to move.
                    reservation.edit_reported(|it| (it.avoided, it.blocked) = Default::default());
                }
            }
            Signal::Check { check, state, retry_after } => {
                let Some(reservation) = &mut status.reservation else { return };
                status.checks.insert(check.clone(), *state);
                if *state == CheckState::Retry {
                    reservation.retry_after = reservation.retry_after.max(*retry_after);
                }
            }
        }
    }

    /// Takes back a workload's quota, and queues it again unless its eviction ends it.
    pub(super) fn release(&mut self, id: WorkloadId) {
        if self.workloads[id].status.is_failing() || self.workloads[id].status.is_deleted() {
            return self.finish(id, Outcome::Failed);
        }
        self.detach(id);
        self.note_room_freed(id);
        let now = self.now();
        let keep_queue_time = self.catalog.configuration().pods_ready.is_some_and(|waiting| waiting.keep_queue_time);
        let status = self.workloads.status_mut(id);
        let Some(reservation) = status.reservation.take() else { return };
        let stopped_at = reservation.eviction.as_ref().map_or(now, |eviction| eviction.at);
        let then = reservation.eviction.as_ref().map(|eviction| &eviction.then);
        let activated_since = matches!(then, Some(AfterEviction::Deactivate(_))) && status.inactive.is_none();
        if let Some(admitted_at) = reservation.admitted_at.filter(|_| !activated_since) {
            status.ran_for = status.ran_for + stopped_at.since(admitted_at);
        }
        status.checks = NameMap::new();
        status.lease.take_if(|lease| !lease.attached);
        status.lease.iter_mut().for_each(|lease| lease.devices.clear());
        let Some(eviction) = reservation.eviction else { return };
        match eviction.reason {
            EvictionReason::PodsReadyTimeout if !keep_queue_time => status.queue_time = eviction.at,
            EvictionReason::AdmissionCheck { .. } => status.queue_time = eviction.at,
            _ => {}
        }
        if let AfterEviction::BackOff(until) = eviction.then {
            status.not_before = Some(until).filter(|&until| until > now);
        }
        self.hold_room_for_preemptor(&eviction, now > eviction.at);
        self.workloads.status_mut(id).last_eviction = Some(Box::new(eviction));
    }

    /// Wakes those who could use what this workload holds.
    pub(super) fn note_room_freed(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        self.unsettled.wake_placing |= entry.placements().next().is_some();
        let Some(queue) = entry.admission().and_then(|held| self.queues.find(&held.cluster_queue)) else { return };
        self.unsettled.wake_queues.push(queue);
        self.unsettled.moved.push(queue);
    }

    /// A victim leaves its room to the preemptor, if that is `owed`. As in Kueue, one that stops at once otherwise leaves
    /// an open race, until the preemptor keeps losing it. Volcano has none.
    pub(super) fn hold_room_for_preemptor(&mut self, eviction: &Eviction, owed: bool) -> Option<()> {
        let EvictionReason::Preempted { by, .. } = &eviction.reason else { return None };
        let preemptor = self.workloads.find(by)?;
        let entry = &self.workloads[preemptor];
        let queue = self.classes[entry.links.class?].key.queue;
        let tree = self.queues[queue].in_tree.map(|in_tree| &self.cohort_trees.all()[in_tree.tree]);
        let has_lost = tree.is_some_and(|tree| tree.preemptions_by(&entry.status) > PREEMPTION_LOOP_LIMIT / 2);
        let races = !(self.rules.losing_preemptors_go_first && (has_lost || self.queues[queue].is_volcano));
        if owed || !races {
            self.workloads.status_mut(preemptor).claim = true;
            self.queues.set_sticky(queue, Some(preemptor));
            self.unsettled.changed_queues.push(queue);
        }
        Some(())
    }

    fn edit(&mut self, id: WorkloadId, new: Arc<Workload>) {
        self.detach(id);
        let held_before: Vec<u32> = self.workloads[id].live_pods().collect();
        let old = self.workloads.replace(id, new.clone());
        self.unsettled.volcano |= self.volcano.count_workload(Some(&old), Some(&new));
        match (old.spec.active, new.spec.active) {
            (true, false) => deactivate(self.workloads.status_mut(id)),
            (false, true) => activate(self.workloads.status_mut(id)),
            _ => {}
        }
        self.forget_replaced_pods(id, &old, &new);
        // Its pods may no longer be in the way of others.
        self.unsettled.wake_placing |=
            self.workloads[id].placements().next().is_some() && !separations(&old).eq(separations(&new));
        self.fit_to_edit(id, &old, &held_before);
    }

    fn remove_workload(&mut self, id: WorkloadId) -> Entry {
        self.detach(id);
        self.note_room_freed(id);
        let entry = self.workloads.remove(id);
        self.unsettled.volcano |= self.volcano.count_workload(Some(&entry.workload), None);
        if matches!(entry.workload.origin, Origin::Pods { .. }) {
            self.disband(entry.key());
        }
        entry
    }
}

fn separations(workload: &Workload) -> impl Iterator<Item = &Arc<Separation>> {
    workload.spec.pod_sets.iter().flat_map(|pod_set| &pod_set.separation)
}

fn deactivate(status: &mut Status) {
    status.inactive.get_or_insert_with(|| Box::new(Deactivation::Requested));
}

/// It starts afresh, or the limit that deactivated it would do so again at once.
fn activate(status: &mut Status) {
    if status.inactive.take().is_some() {
        (status.requeues, status.ran_for, status.not_before) = (0, Span(0), None);
        status.actual.take_if(|_| status.reservation.is_none());
    }
}
