//! A workload's present status, and the one sentence that leads an answer.

use usher_engine::model::{AfterEviction, CheckState, Eviction, EvictionReason, Outcome, Reservation, Status};
use usher_engine::{Phase, State};
use usher_manifests::format_time;

use super::{Why, admitted, phrases, waiting};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::query::Found;
use crate::view::{Reason, WorkloadState};
use crate::words::{self, Words, counted};

/// The first note, if it is not Pending, is about its state.
pub(super) fn notes(state: &State, found: &Found, status: &Status, scope: &Scope) -> Vec<Reason> {
    let held = status.reservation.as_deref();
    let mut notes: Vec<Words> = Vec::new();
    match (found, status.phase(), held) {
        (Found::Finished(end), ..) => {
            let how = if end.outcome == Outcome::Succeeded { "succeeded" } else { "failed" };
            let never_ran = if status.attempt == 0 && held.is_none() { ", without ever being admitted" } else { "" };
            let cause = words::failure(end, scope).map(|(_, why)| format!(": {why}")).unwrap_or_default();
            notes.push((ReasonCode::Finished, format!("it {how} at {}{never_ran}{cause}", format_time(end.time))));
        }
        (_, Phase::QuotaReserved, _) => notes.push((ReasonCode::AdmissionChecks, checks(status))),
        (_, Phase::Evicting, Some(Reservation { eviction: Some(eviction), .. })) => {
            notes.push((ReasonCode::Stopping, stopping(eviction)))
        }
        (_, Phase::Admitted, Some(held)) => {
            notes.push((
                ReasonCode::Running,
                format!("it has been admitted since {}", format_time(held.admitted_at.unwrap_or(held.at))),
            ));
        }
        _ => {}
    }
    if let Found::Live(_) = found {
        notes.extend(status.inactive.as_deref().map(|why| {
            (
                ReasonCode::Inactive,
                format!("{}, and it is not queued until it is activated", words::deactivation(why).1),
            )
        }));
        notes.extend(held.filter(|held| !held.failed_nodes.is_empty() && held.eviction.is_none()).map(|held| {
            let nodes = phrases::joined(held.failed_nodes.names().map(ToString::to_string));
            (ReasonCode::NodesFailed, format!("it has lost {nodes}, and is evicted unless its pods can move"))
        }));
    }
    notes.extend(held.filter(|held| held.cycle.is_none()).map(|held| {
        (
            ReasonCode::Adopted,
            format!(
                "another scheduler gave it {}; usher adopted that and did not decide it",
                admitted::grant(&held.admission)
            ),
        )
    }));
    notes.extend(last_eviction(status).map(|eviction| {
        (
            ReasonCode::Evicted,
            format!("at {}, {}", format_time(eviction.at), words::eviction(&eviction.reason, scope).1),
        )
    }));
    if state.settings().observe {
        notes.push((
            ReasonCode::Observing,
            "usher only observes this cluster, and another scheduler decides".to_owned(),
        ));
    }
    let is_adopted = |eviction: &Eviction| matches!(eviction.reason, EvictionReason::Adopted { .. });
    if state.settings().observe
        || held.is_some_and(|held| held.cycle.is_none())
        || (held.is_none() && last_eviction(status).is_some_and(is_adopted))
    {
        let message = "this is a reconstruction by usher's rules from what was recorded, \
            and not the other scheduler's own reasoning";
        notes.push((ReasonCode::Reconstruction, message.to_owned()));
    }
    notes.into_iter().map(Reason::from).collect()
}

pub(super) fn last_eviction(status: &Status) -> Option<&Eviction> {
    status.reservation.as_ref().and_then(|held| held.eviction.as_ref()).or(status.last_eviction.as_deref())
}

pub(super) fn summary(why: &Why, status: &Status, scope: &Scope) -> String {
    let name = format!("{}/{}", why.namespace, why.name);
    let note =
        |code: ReasonCode| why.current.notes.iter().find(|note| note.reason == code).map_or("", |note| &note.message);
    let evicted = last_eviction(status).map(|eviction| words::eviction(&eviction.reason, scope).1);
    let earlier = evicted.as_ref().map(|how| format!("; earlier, {how}")).unwrap_or_default();
    let waits = !why.current.blockers.is_empty();
    let sentence = match why.state {
        WorkloadState::Pending if !waits && !note(ReasonCode::Observing).is_empty() => {
            format!("{name} is waiting for the other scheduler, and usher finds nothing that blocks it{earlier}.")
        }
        WorkloadState::Pending => format!("{name} {}{earlier}.", blocked(why, "is waiting", "can never fit")),
        WorkloadState::Admitted if waits => {
            format!("{name} is running, but {}.", blocked(why, "is waiting to grow", "its added pods can never fit"))
        }
        WorkloadState::Admitted => {
            format!("{name} is running: {}{earlier}.", given(why).as_deref().unwrap_or(note(ReasonCode::Adopted)))
        }
        WorkloadState::QuotaReserved => {
            format!("{name} has its quota, but {}{earlier}.", note(ReasonCode::AdmissionChecks))
        }
        WorkloadState::Evicting => format!("{name} is being evicted: {}.", evicted.unwrap_or_default()),
        WorkloadState::Inactive => format!("{name} is inactive: {}.", note(ReasonCode::Inactive)),
        WorkloadState::Finished => format!("{name} has finished: {}.", note(ReasonCode::Finished)),
    };
    if note(ReasonCode::Reconstruction).is_empty() {
        return sentence;
    }
    format!("{} (a reconstruction).", sentence.trim_end_matches('.'))
}

fn blocked(why: &Why, waits: &str, never: &str) -> String {
    let Some((first, rest)) = why.current.blockers.split_first() else {
        return format!("{waits} only for the next cycle: nothing blocks it");
    };
    if !(why.current.never_fits && waiting::is_permanent(first)) {
        return format!("{waits}: {}", first.message);
    }
    let other_flavors =
        rest.iter().filter(|other| other.flavor != first.flavor && waiting::is_permanent(other)).count();
    let more = if other_flavors > 0 && first.flavor.is_some() { "; no other flavor can take it" } else { "" };
    format!("{never}: {}{more}", first.message)
}

fn given(why: &Why) -> Option<String> {
    let admission = why.recorded.as_ref()?.admission.as_ref()?;
    let borrowing = admission.borrowed.first().map(|loan| format!(", borrowing from cohort {}", loan.cohort));
    let after = match (&admission.trigger, admission.preempted.total) {
        (_, victims @ 1..) => format!(", after it preempted {}", counted(victims, "workload")),
        (Some(trigger), _) if trigger.reason == ReasonCode::Submitted => ", as soon as it was submitted".to_owned(),
        (Some(trigger), _) => format!(", after {}", trigger.message),
        (None, _) => String::new(),
    };
    Some(format!("{}{}{after}", admission.message, borrowing.unwrap_or_default()))
}

fn checks(status: &Status) -> String {
    let open: Vec<_> = status.checks.iter().filter(|(_, state)| **state != CheckState::Ready).collect();
    let described = open.iter().map(|(check, state)| format!("{check} ({})", crate::view::check_state(**state)));
    match open.len() {
        0 => "its pods have yet to be placed on nodes".to_owned(),
        1 => format!("it waits for admission check {}", phrases::joined(described)),
        _ => format!("it waits for admission checks {}", phrases::joined(described)),
    }
}

fn stopping(eviction: &Eviction) -> String {
    let latest = eviction.deadline.map(|time| format!(", or at the latest {}", format_time(time))).unwrap_or_default();
    let then = match &eviction.then {
        AfterEviction::Requeue => "is then queued again".to_owned(),
        AfterEviction::BackOff(until) => format!("is queued again at {}", format_time(*until)),
        AfterEviction::Deactivate(_) => "is then inactive".to_owned(),
        AfterEviction::Fail => "then ends as Failed".to_owned(),
    };
    format!("it keeps its quota until it is reported stopped{latest}, and {then}")
}
