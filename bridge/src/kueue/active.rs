//! `spec.active`, which both usher and a Workload's users may change.
//!
//! An annotation names the workload of usher's that was last shown as inactive. Where `spec.active` disagrees with it,
//! a user has spoken since. So no memory is needed, and a deactivation outlives the loss of usher's workload.

use serde_json::{Value, json};
use usher_replay::view::WorkloadView;

use crate::cluster::Object;
use crate::vocabulary::SHOWN_INACTIVE;

/// What a user has asked for, if usher has it otherwise.
pub(super) fn asked(workload: &Object, view: &WorkloadView) -> Option<bool> {
    let is_active = workload.json["spec"]["active"] != false;
    let was_active = workload.annotation(SHOWN_INACTIVE) != view.submitted.to_string();
    (view.finished.is_none() && is_active != was_active && is_active != view.inactive.is_none()).then_some(is_active)
}

pub(super) fn show(view: &WorkloadView, workload: &mut Value) {
    workload["spec"]["active"] = view.inactive.is_none().into();
    workload["metadata"]["annotations"][SHOWN_INACTIVE] =
        json!(view.inactive.as_ref().map(|_| view.submitted.to_string()));
}
