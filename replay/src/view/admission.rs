use std::collections::BTreeMap;

use usher_engine::model::{Admission, Assignment, Eviction, EvictionReason, Name, Placement, Placing, Reservation};
use usher_manifests::{format_amount, format_time};

use super::Quantities;
use crate::codes::ReasonCode;
use crate::{Scope, words};

view! {
    pub struct AdmissionView {
        pub cluster_queue: String,
        /// Absent if it was adopted from another scheduler.
        #[omit]
        pub cycle: Option<u64>,
        #[omit]
        pub reserved_at: Option<String>,
        /// Absent while admission checks are outstanding.
        #[omit]
        pub admitted_at: Option<String>,
        pub pod_set_assignments: Vec<AssignmentView>,
    }
}

view! {
    pub struct AssignmentView {
        pub name: String,
        pub count: u32,
        /// By resource.
        pub flavors: BTreeMap<String, String>,
        /// For all `count` pods.
        pub resource_usage: Quantities,
        #[omit]
        pub topology_assignment: Option<TopologyAssignment>,
        /// It is placed once its admission checks are ready.
        #[omit]
        pub placement_delayed: bool,
    }
}

view! {
    pub struct TopologyAssignment {
        pub levels: Vec<String>,
        /// In rank order.
        pub domains: Vec<DomainCount>,
    }
}

view! {
    pub struct DomainCount {
        pub values: Vec<String>,
        pub count: u32,
    }
}

view! {
    pub struct EvictionView {
        pub reason: ReasonCode as String,
        #[omit]
        pub cause: Option<ReasonCode> as Option<String>,
        /// The preemptor, as `namespace/name`.
        #[omit]
        pub by: Option<String>,
        pub message: String,
        pub time: String,
        /// When its quota is taken back unless it has been reported stopped.
        #[omit]
        pub deadline: Option<String>,
    }
}

impl AdmissionView {
    pub(crate) fn of(admission: &Admission) -> AdmissionView {
        AdmissionView {
            cluster_queue: admission.cluster_queue.to_string(),
            pod_set_assignments: admission.pod_sets.iter().map(AssignmentView::of).collect(),
            ..AdmissionView::default()
        }
    }

    pub(crate) fn held(reservation: &Reservation) -> AdmissionView {
        AdmissionView {
            cycle: reservation.cycle,
            reserved_at: Some(format_time(reservation.at)),
            admitted_at: reservation.admitted_at.map(format_time),
            ..AdmissionView::of(&reservation.running())
        }
    }
}

impl AssignmentView {
    fn of(assignment: &Assignment) -> AssignmentView {
        let charges = assignment.charges.iter();
        let stated = charges.clone().filter(|charge| charge.amount >= 0);
        AssignmentView {
            name: assignment.name.to_string(),
            count: assignment.count,
            flavors: charges.map(|charge| (charge.resource.to_string(), charge.flavor.to_string())).collect(),
            resource_usage: stated
                .map(|charge| (charge.resource.to_string(), format_amount(&charge.resource, charge.amount.into())))
                .collect(),
            topology_assignment: assignment
                .placement
                .placement()
                .filter(|placed| !placed.runs.is_empty())
                .map(TopologyAssignment::of),
            placement_delayed: assignment.placement == Placing::Delayed,
        }
    }
}

impl TopologyAssignment {
    fn of(placement: &Placement) -> TopologyAssignment {
        let domains = placement.runs.chunk_by(|a, b| a.domain() == b.domain()).map(|runs| DomainCount {
            values: strings(runs[0].domain()),
            count: runs.iter().map(|run| run.pods).sum(),
        });
        TopologyAssignment { levels: strings(&placement.levels), domains: domains.collect() }
    }
}

impl EvictionView {
    pub(crate) fn of(eviction: &Eviction, scope: &Scope) -> EvictionView {
        let (reason, message) = words::eviction(&eviction.reason, scope);
        let code = |cause| words::preemption_cause(cause).0.to_owned();
        let (cause, by) = match &eviction.reason {
            EvictionReason::Preempted { cause, by } => (Some(code(*cause)), Some(scope.name(by))),
            EvictionReason::Adopted { cause, .. } => (cause.map(code), None),
            EvictionReason::Deactivated(why) => (Some(words::deactivation(why).0.to_owned()), None),
            _ => (None, None),
        };
        let (time, deadline) = (format_time(eviction.at), eviction.deadline.map(format_time));
        EvictionView { reason, cause, by, message, time, deadline }
    }
}

pub(crate) fn strings(names: &[Name]) -> Vec<String> {
    names.iter().map(Name::to_string).collect()
}
