//! Keeps what a SchedulingPolicy needs: run times, who is on each node, reservations, and when to try again.

use crate::model::{Reserving, Status, Timestamp};
use crate::state::{QueueId, RunTimes, State, WorkloadId};

impl State {
    pub(super) fn policy_changed(&mut self) {
        self.detach_where(|_| true);
        self.residents.clear();
        if !self.has_policy() {
            self.run_times = RunTimes::default();
        }
        (self.unsettled.rebuild_trees, self.unsettled.wake_all) = (true, true);
    }

    /// To be called as a workload finishes. A run that a preemption cut short says nothing of its length.
    pub(super) fn learn_run_time(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        let held = entry.status.reservation.as_ref().filter(|_| !entry.is_evicting() || entry.status.is_failing());
        if let Some(start) = held.and_then(|held| held.admitted_at).filter(|_| self.has_policy()) {
            for likeness in self.timing_of(entry).likenesses {
                self.run_times.add(likeness, self.now().since(start), self.position.seq, &mut self.hasher);
            }
        }
    }

    pub(super) fn list_resident(&mut self, id: WorkloadId, comes: bool) {
        let runs = self.workloads[id].placements().flat_map(|placement| &placement.runs);
        for run in runs.filter(|run| run.takes_room()) {
            let residents = self.residents.entry(run.node.clone()).or_default();
            residents.retain(|other| *other != id);
            residents.extend(comes.then_some(id));
            if residents.is_empty() {
                self.residents.remove(&run.node);
            }
        }
    }

    pub(super) fn set_reserving(&mut self, id: WorkloadId, reserving: Option<Reserving>) {
        let Some(queue) = self.workloads[id].links.class.map(|class| self.classes[class].key.queue) else { return };
        self.unlist_reserved(id, queue);
        self.workloads.status_mut(id).reserving = reserving.map(Box::new);
        self.list_reserved(id, queue);
        self.unsettled.changed_queues.push(queue);
    }

    pub(super) fn reconsider_reservations(&mut self) {
        let firsts = self.classes.all().map(|class| class.first.id);
        let put_off: Vec<_> = firsts.filter(|&id| self.workloads[id].status.put_off_until().is_some()).collect();
        put_off.into_iter().for_each(|id| self.set_reserving(id, None));
    }

    pub(super) fn list_reserved(&mut self, id: WorkloadId, queue: QueueId) {
        self.queues[queue].reserved.extend(self.workloads[id].status.reserved_since().map(|_| id));
    }

    /// Wakes those that its reservation may have kept waiting.
    pub(super) fn unlist_reserved(&mut self, id: WorkloadId, queue: QueueId) {
        if self.workloads[id].status.reserved_since().is_some() {
            self.queues[queue].reserved.retain(|&other| other != id);
            self.unsettled.wake_queues.push(queue);
            self.unsettled.nodes_unreserved |= self.queues[queue].places;
        }
    }

    /// Returns whether it had a time.
    pub(super) fn set_retry(&mut self, id: WorkloadId, time: Option<Timestamp>) -> bool {
        let Status { submitted, retry_at, .. } = &self.workloads[id].status;
        let old = retry_at.as_deref().copied();
        if old != time {
            old.into_iter().for_each(|old| _ = self.retries.remove(&(old, *submitted, id)));
            self.retries.extend(time.map(|time| (time, *submitted, id)));
            self.workloads.status_mut(id).retry_at = time.map(Box::new);
        }
        old.is_some()
    }
}
