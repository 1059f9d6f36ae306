//! What `kubectl describe` shows of a workload: annotations, and an Event for each change.

use serde_json::{Value, json};
use usher_replay::view::{Shrinking, WorkloadState, WorkloadView};

use crate::cluster::{Note, Object};
use crate::vocabulary::{NOTICES, REASON, STATE};

/// It has several workloads.
pub(super) const QUEUED: &str = "Queued";
/// usher will not take it.
pub(super) const REFUSED: &str = "Refused";
/// usher neither counts it against a quota nor stops it.
pub(super) const UNMANAGED: &str = "Unmanaged";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Status {
    state: String,
    code: String,
    message: String,
}

impl Status {
    pub(super) fn new(state: impl ToString, code: &str, message: impl ToString) -> Status {
        Status { state: state.to_string(), code: code.to_owned(), message: message.to_string() }
    }

    pub(super) fn of(view: &WorkloadView) -> Status {
        let said = |code: &str, message: &str| Status::new(view.state, code, message);
        let queue = view.cluster_queue.as_deref().unwrap_or_default();
        match (&view.finished, &view.eviction, &view.inactive, view.state) {
            (Some(ending), ..) => said(
                ending.reason.as_ref().map_or(&ending.outcome, |reason| reason.as_str()),
                "its quota is free again",
            ),
            (_, Some(eviction), ..) => said(eviction.reason.as_str(), &eviction.message),
            (_, _, Some(why), _) => said(why.reason.as_str(), &why.message),
            (.., WorkloadState::Admitted) => {
                said("Admitted", &format!("it holds quota in ClusterQueue {queue}, on attempt {}", view.attempt))
            }
            (.., WorkloadState::QuotaReserved) => Status::reserved(view),
            _ => Status::waiting(view),
        }
    }

    /// Of the Job or the PodGroup, which also tells of a change in size.
    pub(super) fn of_parent(view: &WorkloadView) -> Status {
        let Some(Shrinking { from, to, eviction }) = &view.shrinking else { return Status::of(view) };
        Status::new(view.state, "Shrinking", format!("from {from} pods to {to}: {}", eviction.message))
    }

    /// Of a pod that stops while the others run on.
    pub(super) fn of_surplus(view: &WorkloadView) -> Status {
        match &view.shrinking {
            Some(Shrinking { eviction, .. }) => {
                Status::new(WorkloadState::Evicting, eviction.reason.as_str(), &eviction.message)
            }
            None => Status::new(WorkloadState::Evicting, "Shrinking", "its workload was told to run fewer pods"),
        }
    }

    /// Of a workload, or of one of its pods, that has no place yet.
    pub(super) fn waiting(view: &WorkloadView) -> Status {
        match &view.waiting {
            _ if view.unchecked_pods > 0 => Status::reserved(view),
            Some(waiting) => Status::new(WorkloadState::Pending, waiting.reason.as_str(), &waiting.message),
            None => Status::new(WorkloadState::Pending, "NoPlace", "the gang's admission has no place left for it"),
        }
    }

    fn reserved(view: &WorkloadView) -> Status {
        let open = view.admission_checks.iter().filter(|(_, state)| *state != "Ready");
        let (code, message) = match open.map(|(check, _)| check.as_str()).collect::<Vec<_>>().join(", ") {
            checks if checks.is_empty() => ("Unplaced", "its pods have yet to be placed on nodes".to_owned()),
            checks => ("AdmissionChecks", format!("it waits for {checks}")),
        };
        Status::new(WorkloadState::QuotaReserved, code, message)
    }

    /// The numbers in a message change with each pod that arrives, too often to tell every pod of a large gang.
    pub(super) fn without_numbers(self, view: &WorkloadView) -> Status {
        match view.state {
            WorkloadState::Pending => {
                Status { message: format!("see `usher why {}/{}`", view.namespace, view.name), ..self }
            }
            _ => self,
        }
    }

    /// The annotations to merge, or `None` if the object has them.
    pub(super) fn annotations(&self, object: &Object, notices: &[&str]) -> Option<Value> {
        let (reason, notices) = (format!("{}: {}", self.code, self.message), notices.join("\n"));
        let wanted = [(STATE, &self.state), (REASON, &reason), (NOTICES, &notices)];
        let differs = wanted.iter().any(|(key, value)| object.annotation(key) != *value);
        differs
            .then(|| json!({STATE: self.state, REASON: reason, NOTICES: Some(notices).filter(|text| !text.is_empty())}))
    }

    /// `None` unless the state or the code is new to the object.
    pub(super) fn note(&self, object: &Object) -> Option<Note> {
        let code = object.annotation(REASON).split(':').next().unwrap_or_default();
        (object.annotation(STATE) != self.state || code != self.code).then(|| Note {
            reason: self.state.clone(),
            message: format!("{}: {}", self.code, self.message),
            is_warning: [REFUSED, UNMANAGED].contains(&self.state.as_str()),
        })
    }
}
