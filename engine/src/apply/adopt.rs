//! Takes over the status that another scheduler gave a workload.

use std::sync::Arc;

use crate::model::{
    Admission, Amount, Assignment, EvictionReason, Key, Name, NameMap, Observed, PODS, Placing, Readiness, Reservation,
    Status,
};

use crate::state::{State, WorkloadId};

impl State {
    pub(super) fn adopt(&mut self, key: &Key, observed: &Observed) {
        let Some(id) = self.workloads.find(key) else { return };
        self.detach(id);
        self.note_room_freed(id);
        let reservation =
            observed.admission.as_ref().map(|admission| self.adopted_reservation(id, admission, observed));
        let status = self.workloads.status_mut(id);
        status.attempt += u32::from(reservation.is_some() && status.reservation.is_none());
        if let Some(eviction) = observed.eviction.as_ref().filter(|_| reservation.is_none()) {
            let requeued = ["PodsReadyTimeout", "AdmissionCheck"];
            if matches!(&eviction.reason, EvictionReason::Adopted { reason, .. } if requeued.contains(&reason.as_str()))
            {
                status.queue_time = eviction.at;
            }
            status.last_eviction = Some(Box::new(eviction.clone()));
        }
        status.not_before = observed.not_before.filter(|_| reservation.is_none());
        status.reservation = reservation.map(Box::new);
        (status.checks, status.requeues, status.ran_for) =
            (observed.checks.clone(), observed.requeues, observed.ran_for);
        if let Some(outcome) = observed.finished {
            self.complete_adopted(id);
            self.finish(id, outcome);
        }
    }

    /// Works out what the other scheduler left unsaid: amounts, and the nodes behind its domains.
    pub(super) fn complete_adopted(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        let Some(admission) = entry.admission().filter(|admission| admission.pod_sets.iter().any(is_incomplete)) else {
            return;
        };
        self.fleet.refresh();
        let shape = self.shape_of(entry);
        let mut admission = admission.clone();
        for held in &mut admission.pod_sets {
            let pod_set = shape.pod_sets.iter().find(|pod_set| pod_set.name == held.name);
            for charge in held.charges.iter_mut().filter(|charge| charge.amount < 0) {
                let per_pod = pod_set.and_then(|pod_set| pod_set.per_pod(&charge.resource)).unwrap_or(0);
                charge.amount = per_pod.saturating_mul(Amount::from(held.count));
            }
            let flavor = self.placing_flavor(&admission.cluster_queue, held).cloned().unwrap_or_default();
            if let Placing::Placed(placement) = &mut held.placement {
                placement.per_pod = pod_set.map(|pod_set| pod_set.on_node.clone()).unwrap_or_default();
                placement.per_pod.insert(Name::new_static(PODS), 1);
                self.fleet.bind(
                    &flavor,
                    &pod_set.map(|pod_set| pod_set.rules().clone()).unwrap_or_default(),
                    placement,
                );
            }
        }
        self.amend(id, Arc::new(admission));
    }

    fn adopted_reservation(&self, id: WorkloadId, admission: &Admission, observed: &Observed) -> Reservation {
        let entry = &self.workloads[id];
        let mut admission = admission.clone();
        for held in &mut admission.pod_sets {
            let asked = entry.workload.spec.pod_sets.iter().find(|pod_set| pod_set.name == held.name);
            held.forgone = asked.map_or(0, |pod_set| pod_set.count.saturating_sub(held.count));
        }
        let at = observed.reserved_at.unwrap_or(self.now());
        let mut eviction = observed.eviction.clone();
        if let Some(eviction) = &mut eviction {
            eviction.deadline = self.grace_deadline(&entry.workload, observed.admitted, eviction.at);
        }
        Reservation {
            admission: Arc::new(admission),
            cycle: None,
            at,
            admitted_at: observed.admitted.then(|| observed.admitted_at.unwrap_or(at)),
            retry_after: None,
            readiness: if observed.ready { Readiness::Ready } else { Readiness::Starting },
            failed_nodes: NameMap::new(),
            reported: None,
            eviction,
            resize: None,
        }
    }
}

/// Whether adopting `observed` again would change nothing that it states.
pub(crate) fn is_adopted(status: &Status, observed: &Observed) -> bool {
    let same_reservation = match (&status.reservation, &observed.admission) {
        (Some(held), Some(seen)) => {
            same_admission(&held.admission, seen)
                && (held.admitted_at.is_some() || !observed.admitted)
                && (held.readiness == Readiness::Ready) == observed.ready
                && held.eviction.is_some() == observed.eviction.is_some()
        }
        (None, None) => status.last_eviction.as_deref() == observed.eviction.as_ref() || observed.eviction.is_none(),
        _ => false,
    };
    let same_checks = observed.checks.iter().all(|(check, state)| status.checks.get(check) == Some(state));
    same_reservation && same_checks && observed.finished.is_none() && status.requeues == observed.requeues
}

fn same_admission(held: &Admission, seen: &Admission) -> bool {
    fn domains(assignment: &Assignment) -> Vec<(&[Name], u32)> {
        let runs = assignment.placement.placement().map_or(&[][..], |placement| &placement.runs);
        let merged = runs.chunk_by(|a, b| a.domain() == b.domain());
        merged.map(|runs| (runs[0].domain(), runs.iter().map(|run| run.pods).sum())).collect()
    }
    let same = |(held, seen): (&Assignment, &Assignment)| {
        let same_charge = |(a, b): (&crate::model::Charge, &crate::model::Charge)| {
            (&a.resource, &a.flavor) == (&b.resource, &b.flavor) && (b.amount < 0 || a.amount == b.amount)
        };
        (&held.name, held.count, held.charges.len(), domains(held))
            == (&seen.name, seen.count, seen.charges.len(), domains(seen))
            && held.charges.iter().zip(&seen.charges).all(same_charge)
    };
    held.cluster_queue == seen.cluster_queue
        && held.pod_sets.len() == seen.pod_sets.len()
        && held.pod_sets.iter().zip(&seen.pod_sets).all(same)
}

fn is_incomplete(held: &Assignment) -> bool {
    held.charges.iter().any(|charge| charge.amount < 0)
        || held.placement.placement().is_some_and(|placement| placement.per_pod.is_empty())
}
