use usher_engine::explain::HeldRoom;
use usher_manifests::{format_amount, format_time};

use super::{AdmissionView, Quantities};
use crate::Scope;
use crate::why::Listed;

view! {
    /// Room that a SchedulingPolicy holds for a waiting workload. Others run in it only if they should end in time.
    pub struct ReservationView {
        /// As `namespace/name`.
        pub workload: String,
        pub cluster_queue: String,
        pub since: String,
        /// It starts by then, if all that it waits for ends as expected. It starts sooner if they end sooner.
        pub start: String,
        /// Something that it waits for has no time limit, so `start` may move later too.
        pub is_estimate: bool,
        /// The quota that is held, for its fewest pods.
        pub resources: Quantities,
        /// Those that are held. Empty if its flavors have no topology.
        pub nodes: Vec<String>,
        /// It waits for quota, so its nodes may be given away as long as others will do.
        #[omit]
        pub nodes_may_change: bool,
        /// Absent if the reader may not see the workload.
        #[omit]
        pub admission: Option<AdmissionView>,
        /// Those that run in that room now, the last to end first.
        pub waits_for: Listed<ExpectedEnd>,
    }
}

view! {
    pub struct ExpectedEnd {
        pub workload: String,
        pub end: String,
        /// It has no time limit.
        pub is_estimate: bool,
    }
}

impl ReservationView {
    pub(crate) fn of(held: &HeldRoom, scope: &Scope) -> ReservationView {
        let runs = held.admission.placements().flat_map(|placement| &placement.runs);
        let nodes: std::collections::BTreeSet<String> = runs.map(|run| run.node.to_string()).collect();
        let totals = crate::why::totals(&held.admission).into_iter();
        let is_seen = scope.sees(usher_engine::model::Kind::Workload, &held.workload);
        ReservationView {
            workload: scope.name(&held.workload),
            cluster_queue: held.admission.cluster_queue.to_string(),
            since: format_time(held.since),
            start: format_time(held.start),
            is_estimate: held.waits_for.iter().any(|other| other.is_estimate),
            resources: totals.map(|(resource, sum)| (resource.to_string(), format_amount(resource, sum))).collect(),
            nodes: nodes.into_iter().collect(),
            nodes_may_change: held.may_move,
            admission: is_seen.then(|| AdmissionView::of(&held.admission)),
            waits_for: Listed::of(&held.waits_for, |other| ExpectedEnd {
                workload: scope.name(&other.workload),
                end: format_time(other.end),
                is_estimate: other.is_estimate,
            }),
        }
    }
}
