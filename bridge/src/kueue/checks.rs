//! `status.admissionChecks`, which the bridge shares with the checks' controllers.
//!
//! An answer counts only for the reservation that it was given to. The `QuotaReserved` condition names that, and the
//! write that changes the condition also resets the entries, so the two never disagree.

use serde_json::{Value, json};
use usher_api::wire::{Check, CheckState};
use usher_engine::model::Timestamp;
use usher_replay::view::{WorkloadState, WorkloadView};

use super::conditions::{holding, in_seconds};
use super::spec::pod_set_name;
use super::status::{attempt_message, reservation_message};
use crate::cluster::{Object, items, text};

/// The answers that usher has yet to hear. Objections come first, so that no pod starts in between.
pub(super) fn answers(status: &Value, view: &WorkloadView) -> Vec<(String, Check)> {
    let is_asked = view.state == WorkloadState::QuotaReserved || view.unchecked_pods > 0;
    let answer = |entry: &Value| {
        let (name, state) = (text(&entry["name"]), serde_json::from_value(entry["state"].clone()).ok()?);
        let is_news = entry["state"] != **view.admission_checks.get(name)? && !is_own(entry);
        let counts = is_asked || (view.state == WorkloadState::Admitted && objects(state));
        let seconds = entry["requeueAfterSeconds"].as_u64().filter(|&it| it > 0 && state == CheckState::Retry);
        let check = Check {
            uid: Some(view.uid.clone()),
            attempt: Some(view.attempt),
            state: Some(state),
            retry_after: seconds.map(|seconds| format!("{seconds}s")),
            ..Check::default()
        };
        (is_news && counts).then(|| (name.to_owned(), check))
    };
    let current = items(&status["admissionChecks"]).iter().filter(|_| are_current(status, view));
    let mut answers: Vec<_> = current.filter_map(answer).collect();
    answers.sort_by_key(|(_, check)| match check.state {
        Some(CheckState::Rejected) => 0,
        Some(CheckState::Retry) => 1,
        Some(CheckState::Pending) => 2,
        Some(CheckState::Ready) | None => 3,
    });
    answers
}

/// What the list should be. `spent` names the checks whose objections usher has just acted on.
pub(super) fn entries(status: &Value, view: &WorkloadView, spent: &[String], now: Timestamp) -> Vec<Value> {
    let stated = items(&status["admissionChecks"]);
    if view.finished.is_some() {
        return stated.to_vec();
    }
    let (are_current, is_reserved) = (are_current(status, view), view.admission.is_some());
    let kept = |entry: &Value| {
        let name = text(&entry["name"]);
        let known = view.admission_checks.get(name).map(String::as_str);
        let is_outdated = !are_current || (view.eviction.is_none() && spent.iter().any(|check| check == name));
        match known {
            None if is_reserved && is_own(entry) => None,
            // usher does not ask this check, so the entry is another writer's business.
            None if is_reserved => Some(entry.clone()),
            _ if is_outdated || is_own(entry) => {
                let mut new = turned(entry, known.unwrap_or("Pending"), now);
                // While the checks are asked about added pods, the others still need what they were given.
                if view.state == WorkloadState::Admitted
                    && is_of_attempt(status, view)
                    && entry["podSetUpdates"].is_array()
                {
                    new["podSetUpdates"] = entry["podSetUpdates"].clone();
                }
                Some(new)
            }
            _ => Some(entry.clone()),
        }
    };
    let added = view.admission_checks.iter().filter(|(name, _)| stated.iter().all(|entry| entry["name"] != **name));
    stated
        .iter()
        .filter_map(kept)
        .chain(added.map(|(name, state)| turned(&json!({"name": name}), state, now)))
        .collect()
}

/// Those of the checks that have passed this very reservation.
pub(super) fn pod_set_updates<'a>(workload: &'a Object, view: &WorkloadView, pod_set: &str) -> Vec<&'a Value> {
    let status = &workload.json["status"];
    let is_of_attempt = is_of_attempt(status, view);
    let asked = |entry: &&Value| is_of_attempt && view.admission_checks.contains_key(text(&entry["name"]));
    let updates =
        items(&status["admissionChecks"]).iter().filter(asked).flat_map(|entry| items(&entry["podSetUpdates"]));
    let name = pod_set_name(pod_set);
    updates.filter(|update| update["name"] == name).collect()
}

pub(super) fn objects(state: CheckState) -> bool {
    matches!(state, CheckState::Retry | CheckState::Rejected)
}

/// Entries were reset when the last reservation ended, so those of a Workload that shows none count for the next.
fn are_current(status: &Value, view: &WorkloadView) -> bool {
    holding(status, "QuotaReserved").is_none_or(|shown| shown["message"] == reservation_message(view))
}

fn is_of_attempt(status: &Value, view: &WorkloadView) -> bool {
    holding(status, "QuotaReserved").is_none_or(|shown| text(&shown["message"]).starts_with(&attempt_message(view)))
}

/// No controller has changed it since the bridge wrote it, so it only follows usher.
fn is_own(entry: &Value) -> bool {
    text(&entry["message"]).starts_with(&own_message(text(&entry["state"])))
}

fn own_message(state: &str) -> String {
    format!("usher has it as {state}")
}

fn turned(entry: &Value, state: &str, now: Timestamp) -> Value {
    let (was, said) = (text(&entry["state"]), text(&entry["message"]));
    if was == state {
        return entry.clone();
    }
    let mut message = own_message(state);
    if !was.is_empty() && !is_own(entry) {
        message += &format!("; it was {was}");
        message.extend(": ".chars().filter(|_| !said.is_empty()).chain(said.chars().take(1000)));
    }
    let mut new =
        json!({"name": entry["name"], "state": state, "message": message, "lastTransitionTime": in_seconds(now)});
    let retries = entry["retryCount"].as_u64().unwrap_or(0) + u64::from(was == "Retry");
    // As in Kueue, it counts the retries in a row.
    if retries > 0 && was != "Ready" {
        new["retryCount"] = retries.into();
    }
    new
}
