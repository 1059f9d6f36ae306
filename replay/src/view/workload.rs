use std::collections::BTreeMap;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use usher_engine::model::{CheckState, Finished, Origin, Outcome, Readiness, Status, Workload};
use usher_engine::{Live, Phase, State};
use usher_manifests::{format_span, format_time};
use utoipa::ToSchema;

use super::{AdmissionView, EvictionView, Quantities, Reason, quantities};
use crate::codes::ReasonCode;
use crate::size::Size;
use crate::{Error, Scope, words};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum WorkloadState {
    #[default]
    Pending,
    /// It holds quota, and admission checks are outstanding.
    QuotaReserved,
    Admitted,
    /// It has been told to stop, and still holds its quota.
    Evicting,
    Finished,
    Inactive,
}

view! {
    pub struct WorkloadView {
        pub namespace: String,
        pub name: String,
        pub uid: String,
        pub state: WorkloadState,
        pub queue: String,
        #[omit]
        pub cluster_queue: Option<String>,
        pub priority: i32,
        pub created: String,
        /// The record that created it.
        pub submitted: u64,
        /// How often it has been given quota.
        pub attempt: u32,
        pub evictions: u32,
        #[omit]
        pub labels: BTreeMap<String, String>,
        /// The kind of job that it was made from, or `Pods` for a gang.
        #[omit]
        pub source: Option<String>,
        /// How long it expects to run.
        #[omit]
        pub runtime: Option<String>,
        /// How long each run may last.
        #[omit]
        pub time_limit: Option<String>,
        pub pod_sets: Vec<PodSetView>,
        /// Set while it waits, for all its pods or for added ones.
        #[omit]
        pub waiting: Option<Waiting>,
        /// Set while it holds quota. It has only the pods that are to run.
        #[omit]
        pub admission: Option<AdmissionView>,
        /// `Pending`, `Ready`, `Retry` or `Rejected`, by check.
        #[omit]
        pub admission_checks: BTreeMap<String, String>,
        #[omit]
        pub pods_ready: bool,
        /// Set while a runner has claimed it.
        #[omit]
        pub claim: Option<ClaimView>,
        /// Set while it is Evicting.
        #[omit]
        pub eviction: Option<EvictionView>,
        /// Set while some of its pods have been told to stop, and the others run on.
        #[omit]
        pub shrinking: Option<Shrinking>,
        /// Added pods that hold quota, and start once `admissionChecks` are all ready.
        #[omit]
        pub unchecked_pods: u64,
        /// Its pods were reported to need more than it was given. None should start until a cycle has dealt with that.
        #[omit]
        pub undercharged: bool,
        #[omit]
        pub last_eviction: Option<EvictionView>,
        #[omit]
        pub inactive: Option<Reason>,
        #[omit]
        pub finished: Option<Ending>,
        /// The record at which this was read, unless it is in a list.
        #[omit]
        pub at: Option<u64>,
    }
}

view! {
    pub struct Shrinking {
        /// The pods that hold quota.
        pub from: u64,
        /// Those that stay. `admission` lists them, and any ranks that are done and not yet dropped.
        pub to: u64,
        pub eviction: EvictionView,
    }
}

view! {
    pub struct PodSetView {
        pub name: String,
        pub count: u32,
        #[omit]
        pub min_count: Option<u32>,
        /// Pods that are done.
        #[omit]
        pub reclaimable: u32,
        /// What each pod takes of quota.
        pub requests: Quantities,
        /// What its running pods have grown by, in all. That is charged too.
        #[omit]
        pub excess: Quantities,
    }
}

view! {
    pub struct Waiting {
        pub reason: ReasonCode as String,
        pub message: String,
        /// The cycle that found this, of it or of an equivalent workload.
        #[omit]
        pub cycle: Option<u64>,
        /// It would wait even with no other workload in its cohort or on the nodes. Not worked out for lists.
        #[omit]
        pub never_fits: bool,
    }
}

view! {
    pub struct Ending {
        /// `Succeeded` or `Failed`.
        pub outcome: String,
        /// Set if usher ended it: `TimeLimitExceeded`.
        #[omit]
        pub reason: Option<ReasonCode> as Option<String>,
        pub time: String,
        pub seq: u64,
        /// As its runner reported them.
        #[omit]
        pub exit_code: Option<i32>,
        #[omit]
        pub message: Option<String>,
        /// What it held at the end.
        #[omit]
        pub admission: Option<AdmissionView>,
    }
}

view! {
    pub struct ClaimView {
        /// The runner sends it as `claim` with each report and renewal.
        pub id: String,
        /// How long the runner may be silent.
        pub lease_seconds: u64,
        #[omit]
        pub node: Option<String>,
        /// No other claim on the node has any of them.
        #[omit]
        pub devices: Vec<String>,
        /// It was made with the submission. It outlasts evictions, and if it lapses the workload fails.
        #[omit]
        pub attached: bool,
    }
}

impl WorkloadView {
    pub fn live(state: &State, live: Live, scope: &Scope) -> WorkloadView {
        let status = live.status();
        let reservation = status.reservation.as_deref();
        WorkloadView {
            state: status.phase().into(),
            cluster_queue: live.cluster_queue().map(ToString::to_string),
            waiting: Waiting::of(live),
            claim: status.lease.as_ref().map(|lease| ClaimView {
                id: lease.id.to_string(),
                lease_seconds: lease.term.0 / 1000,
                node: lease.node.as_ref().map(ToString::to_string),
                devices: super::strings(&lease.devices),
                attached: lease.attached,
            }),
            admission: reservation.map(AdmissionView::held),
            shrinking: reservation.and_then(|held| {
                let eviction = EvictionView::of(held.shrinking()?, scope);
                Some(Shrinking { from: live.pods_holding_room(), to: Size::of(live).running, eviction })
            }),
            unchecked_pods: reservation
                .filter(|held| held.has_unchecked_pods())
                .map_or(0, |held| held.admission.pods() - held.running().pods()),
            admission_checks: status
                .checks
                .iter()
                .map(|(check, &state)| (check.to_string(), check_state(state).to_owned()))
                .collect(),
            undercharged: status.phase() == Phase::Admitted
                && status.reported().is_some_and(|reported| reported.undercharged),
            pods_ready: reservation.is_some_and(|held| held.readiness == Readiness::Ready),
            eviction: reservation
                .and_then(|held| held.eviction.as_ref())
                .map(|eviction| EvictionView::of(eviction, scope)),
            inactive: status.inactive.as_deref().map(|why| words::deactivation(why).into()),
            ..WorkloadView::common(state, live.workload(), status, scope)
        }
    }

    pub fn finished(state: &State, finished: &Finished, scope: &Scope) -> WorkloadView {
        let admission = finished.status.reservation.as_deref().map(AdmissionView::held);
        WorkloadView {
            state: WorkloadState::Finished,
            cluster_queue: admission.as_ref().map(|admission| admission.cluster_queue.clone()),
            finished: Some(Ending {
                outcome: outcome(finished.outcome).to_owned(),
                reason: words::failure(finished, scope).map(|(code, _)| code),
                time: format_time(finished.time),
                seq: finished.seq,
                exit_code: finished.exit.as_ref().and_then(|exit| exit.code),
                message: finished.exit.as_ref().and_then(|exit| Some(exit.message.as_ref()?.to_string())),
                admission,
            }),
            ..WorkloadView::common(state, &finished.workload, &finished.status, scope)
        }
    }

    fn common(state: &State, workload: &Workload, status: &Status, scope: &Scope) -> WorkloadView {
        let pod_sets =
            workload.spec.pod_sets.iter().zip(state.pod_requests(workload)).map(|(pod_set, requests)| PodSetView {
                name: pod_set.name.to_string(),
                count: pod_set.count,
                min_count: pod_set.min_count.filter(|&least| least < pod_set.count),
                reclaimable: pod_set.reclaimable,
                requests: quantities(&requests),
                excess: excess(status, &pod_set.name),
            });
        WorkloadView {
            namespace: workload.key.namespace.to_string(),
            name: workload.key.name.to_string(),
            uid: workload.uid_in(state.log(), status).to_string(),
            queue: workload.spec.terms.queue.name().to_string(),
            priority: status.priority,
            created: format_time(status.created),
            submitted: status.submitted,
            attempt: status.attempt,
            evictions: status.evictions,
            labels: workload.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect(),
            source: match &workload.origin {
                Origin::Direct => None,
                Origin::Job(owner) => Some(owner.kind.to_string()),
                Origin::Pods { .. } => Some("Pods".to_owned()),
            },
            runtime: workload.spec.terms.runtime.map(format_span),
            time_limit: workload.spec.terms.time_limit.map(format_span),
            pod_sets: pod_sets.collect(),
            last_eviction: status.last_eviction.as_deref().map(|eviction| EvictionView::of(eviction, scope)),
            ..WorkloadView::default()
        }
    }
}

impl Waiting {
    pub(crate) fn of(live: Live) -> Option<Waiting> {
        let inactive = || Some(words::inactivity(live.cluster_queue()?, live.queue_inactivity()?));
        let (words, cycle) = match (live.not_queued().map(words::not_queued).or_else(inactive), live.verdict()) {
            (Some(words), _) => (words, None),
            (None, Some(verdict)) => (words::wait_reason(verdict.reason), Some(verdict.cycle)),
            (None, None) if live.is_queued() => ((ReasonCode::Queued, "its turn has not come".to_owned()), None),
            (None, None) => return None,
        };
        Some(Waiting { reason: words.0.to_owned(), message: words.1, cycle, never_fits: false })
    }
}

impl WorkloadState {
    pub const ALL: [WorkloadState; 6] = {
        use WorkloadState::*;
        [Pending, QuotaReserved, Admitted, Evicting, Finished, Inactive]
    };
}

impl From<Phase> for WorkloadState {
    fn from(phase: Phase) -> WorkloadState {
        match phase {
            Phase::Pending => WorkloadState::Pending,
            Phase::QuotaReserved => WorkloadState::QuotaReserved,
            Phase::Admitted => WorkloadState::Admitted,
            Phase::Evicting => WorkloadState::Evicting,
            Phase::Finished => WorkloadState::Finished,
            Phase::Inactive => WorkloadState::Inactive,
        }
    }
}

impl std::fmt::Display for WorkloadState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Debug::fmt(self, f)
    }
}

/// In any case.
impl FromStr for WorkloadState {
    type Err = Error;

    fn from_str(text: &str) -> Result<WorkloadState, Error> {
        let names = WorkloadState::ALL.map(|state| state.to_string());
        let found =
            names.iter().position(|name| name.eq_ignore_ascii_case(text.trim())).map(|at| WorkloadState::ALL[at]);
        found.ok_or_else(|| {
            Error::invalid("state", format!("{text:?} is not a state"), format!("use one of {}", names.join(", ")))
        })
    }
}

fn excess(status: &Status, pod_set: &str) -> Quantities {
    let excess = status.reported().and_then(|reported| reported.excess.get(pod_set));
    let amounts = excess.into_iter().flat_map(|excess| excess.iter());
    quantities(&amounts.filter_map(|(resource, grown)| Some((resource.clone(), grown.amount(resource)?))).collect())
}

pub(crate) fn check_state(state: CheckState) -> &'static str {
    match state {
        CheckState::Pending => "Pending",
        CheckState::Ready => "Ready",
        CheckState::Retry => "Retry",
        CheckState::Rejected => "Rejected",
    }
}

pub(crate) fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "Succeeded",
        Outcome::Failed => "Failed",
    }
}
