//! Takes in what a runner has seen of real pods, and forgets it when it may no longer be so.

use crate::model::{Name, PodSetReport, Reported, Workload};
use crate::state::{Entry, State, WorkloadId};

impl State {
    /// The workload must be detached.
    pub(super) fn take_report(&mut self, id: WorkloadId, reports: &[PodSetReport]) {
        let entry = &self.workloads[id];
        let Some(facts) = self.after_report(entry, reports) else { return };
        if entry.status.reported().is_some_and(|before| before.excess != facts.reported.excess) {
            self.note_room_freed(id);
        }
        let status = self.workloads.status_mut(id);
        status.actual = (!facts.actual.is_empty()).then(|| Box::new(facts.actual));
        if let Some(reservation) = &mut status.reservation {
            reservation.reported = (facts.reported != Reported::default()).then(|| Box::new(facts.reported));
        }
    }

    /// A waiting workload has no pods to look at, so one of these is tried again by its templates.
    pub(super) fn forget_actual_pods(&mut self, concerned: impl Fn(&Entry) -> bool) {
        let knowing = self.workloads.all().filter(|(_, entry)| entry.status.actual.is_some());
        let waiting = knowing.filter(|(_, entry)| entry.admission().is_none() && concerned(entry));
        for id in waiting.map(|(id, _)| id).collect::<Vec<_>>() {
            self.detach(id);
            self.workloads.status_mut(id).actual = None;
        }
    }

    /// The workload must be detached.
    pub(super) fn forget_replaced_pods(&mut self, id: WorkloadId, old: &Workload, new: &Workload) {
        if self.workloads[id].status.actual.is_none() {
            return;
        }
        let template = |of: &Workload, name: &Name| of.spec.pod_set(0, name).map(|pod_set| pod_set.template.clone());
        let known = &mut self.workloads.status_mut(id).actual;
        known.iter_mut().for_each(|actual| actual.retain(|name, _| template(old, name) == template(new, name)));
        known.take_if(|actual| actual.is_empty());
    }
}
