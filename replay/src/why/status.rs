//! A workload's present status, and the one sentence that leads an answer.

use usher_engine::model::{
    AfterEviction, CheckState, Eviction, EvictionReason, Name, Outcome, Reservation, Status, Timestamp,
};
use usher_engine::{Live, Phase, State};
use usher_manifests::format_time;

use super::{Listed, Why, admitted, phrases, pods, policy, waiting};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::query::Found;
use crate::size::Size;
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
    if let Found::Live(live) = found {
        notes.extend(size_notes(*live, scope));
        notes.extend(pods::notes(state, *live));
        notes.extend(status.inactive.as_deref().filter(|_| !status.is_deleted()).map(|why| {
            (
                ReasonCode::Inactive,
                format!("{}, and it is not queued until it is activated", words::deactivation(why).1),
            )
        }));
        notes.extend(
            held.filter(|held| held.eviction.is_none())
                .into_iter()
                .flat_map(|held| node_notes(held, state.position().time)),
        );
    }
    notes.extend(held.filter(|held| held.cycle.is_none()).map(|held| {
        (
            ReasonCode::Adopted,
            format!(
                "another scheduler gave it {}; usher adopted that and did not decide it",
                admitted::grant(&held.running())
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

fn size_notes(live: Live, scope: &Scope) -> Vec<Words> {
    let (status, size) = (live.status(), Size::of(live));
    let Some(held) = status.reservation.as_deref().filter(|held| held.eviction.is_none()) else { return Vec::new() };
    let (others, done) = (counted(size.holding - size.running, "pod"), held.admission.pods() - size.holding);
    let is_settled =
        held.resize.is_none() && held.admitted_at.is_some() && !live.is_queued() && live.not_queued().is_none();
    let notes = [
        held.shrinking().map(|eviction| {
            let (why, latest) = (words::eviction(&eviction.reason, scope).1, phrases::at_the_latest(eviction.deadline));
            let (from, to) = (size.holding, counted(size.running, "pod"));
            let until = format!("it keeps the room of {others} until it is reported shrunk{latest}");
            (ReasonCode::Shrinking, format!("it is shrinking from {from} to {to}, since {why}; {until}"))
        }),
        held.has_unchecked_pods()
            .then(|| (ReasonCode::AdmissionChecks, format!("to add {others}, {}", checks(status)))),
        (is_settled && size.running < size.wanted).then(|| {
            let (runs, why) =
                (words::part(size.running, size.wanted), "it started without them, or a check rejected them");
            (ReasonCode::Forgone, format!("it runs {runs}, and does not wait for the others: {why}"))
        }),
        (done > 0).then(|| {
            (ReasonCode::PodsDone, format!("it has given back the room of {}", counted(done, "finished pod")))
        }),
    ];
    notes.into_iter().flatten().collect()
}

/// A node that it must leave only later has a taint that its pods tolerate until then.
fn node_notes(held: &Reservation, now: Timestamp) -> impl Iterator<Item = Words> {
    let (lost, tainted): (Vec<_>, Vec<_>) = held.failed_nodes.iter().partition(|&(_, &from)| from <= now);
    let names = |nodes: &[(&Name, _)]| phrases::some_of(&Listed::of(nodes, |(node, _)| node.to_string()));
    let lost = (!lost.is_empty()).then(|| {
        (ReasonCode::NodesFailed, format!("it has lost {}, and is evicted unless its pods can move", names(&lost)))
    });
    let tainted = tainted.iter().map(|&(_, &until)| until).min().map(|until| {
        let (nodes, until) = (names(&tainted), format_time(until));
        let then = "if the taint is still there, they then move or it is evicted";
        (ReasonCode::ExpiringTaint, format!("its pods tolerate a NoExecute taint on {nodes} until {until}; {then}"))
    });
    lost.into_iter().chain(tainted)
}

pub(super) fn last_eviction(status: &Status) -> Option<&Eviction> {
    status.reservation.as_ref().and_then(|held| held.eviction.as_ref()).or(status.last_eviction.as_deref())
}

pub(super) fn summary(why: &Why, status: &Status, size: Size, scope: &Scope) -> String {
    let name = format!("{}/{}", why.namespace, why.name);
    let note =
        |code: ReasonCode| why.current.notes.iter().find(|note| note.reason == code).map_or("", |note| &note.message);
    let evicted = last_eviction(status).map(|eviction| words::eviction(&eviction.reason, scope).1);
    let earlier = evicted.as_ref().map(|how| format!("; earlier, {how}")).unwrap_or_default();
    let (waits, runs) = (!why.current.blockers.is_empty(), words::part(size.running, size.wanted));
    let sentence = match why.state {
        WorkloadState::Pending if !waits && !note(ReasonCode::Observing).is_empty() => {
            format!("{name} is waiting for the other scheduler, and usher finds nothing that blocks it{earlier}.")
        }
        WorkloadState::Pending => {
            // The start of its reservation leaves out the borrowers that it may yet preempt.
            let may_preempt = why.current.blockers.iter().any(|it| it.reason == ReasonCode::WaitingForCheaperVictims);
            let held = why
                .current
                .reservation
                .iter()
                .filter(|_| !may_preempt)
                .map(|held| format!("; room is held for it, and {}", policy::start(held)));
            format!("{name} {}{}{earlier}.", blocked(why, "is waiting", "can never fit"), held.collect::<String>())
        }
        WorkloadState::Admitted if !note(ReasonCode::Shrinking).is_empty() => {
            format!("{name} is running, but {}.", note(ReasonCode::Shrinking))
        }
        WorkloadState::Admitted if !note(ReasonCode::AdmissionChecks).is_empty() => {
            format!("{name} is running with {runs}; {}.", note(ReasonCode::AdmissionChecks))
        }
        WorkloadState::Admitted if waits => {
            let others = blocked(why, "is waiting to grow", "can never have them all");
            format!("{name} is running with {runs}, and {others}{}.", resized(why, false))
        }
        WorkloadState::Admitted if !note(ReasonCode::PodsNotReady).is_empty() => {
            format!("{name} is admitted, but {}{earlier}.", note(ReasonCode::PodsNotReady))
        }
        WorkloadState::Admitted => {
            let (given, since) = (given(why), resized(why, true));
            let with = if since.is_empty() { String::new() } else { format!(" with {runs}") };
            format!(
                "{name} is running{with}: {}{since}{earlier}.",
                given.as_deref().unwrap_or(note(ReasonCode::Adopted))
            )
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
    // Nodes come back into use, and outside pods end, with no change to the workload or its queue.

    let may_pass = first.reason == ReasonCode::OutsidePods
        || why.current.notes.iter().any(|note| note.reason == ReasonCode::NodesOutOfUse);
    if may_pass || !(why.current.never_fits && waiting::is_permanent(first)) {
        return format!("{waits}: {}", first.message);
    }
    let other_flavors =
        rest.iter().filter(|other| other.flavor != first.flavor && waiting::is_permanent(other)).count();
    let more = if other_flavors > 0 && first.flavor.is_some() { "; no other flavor can take it" } else { "" };
    format!("{never}: {}{more}", first.message)
}

/// Its last shrink, and if wanted its last growth, as further clauses in their order.
fn resized(why: &Why, with_growth: bool) -> String {
    let Some(recorded) = &why.recorded else { return String::new() };
    let shrink =
        recorded.shrink.iter().map(|shrink| (shrink.cycle, format!("; at {}, {}", shrink.time, shrink.message)));
    let growth =
        recorded.growth.iter().filter(|_| with_growth).map(|growth| (growth.cycle, format!("; {}", growth.message)));
    let mut clauses: Vec<_> = shrink.chain(growth).collect();
    clauses.sort();
    clauses.into_iter().map(|(_, clause)| clause).collect()
}

fn given(why: &Why) -> Option<String> {
    let admission = why.recorded.as_ref()?.admission.as_ref()?;
    let borrowing = admission
        .borrowed
        .first()
        .map(|loan| format!(", borrowing from {}", phrases::lender(&loan.cohort, &loan.flavor)));
    let after = match (&admission.trigger, admission.preempted.total) {
        (_, victims @ 1..) if admission.preempted.items.iter().any(|victim| victim.keeps_pods.is_some()) => {
            format!(", after it preempted pods of {}", counted(victims, "workload"))
        }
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
    let latest = phrases::at_the_latest(eviction.deadline);
    let then = match &eviction.then {
        AfterEviction::Requeue => "is then queued again".to_owned(),
        AfterEviction::BackOff(until) => format!("is queued again at {}", format_time(*until)),
        AfterEviction::Deactivate(usher_engine::model::Deactivation::Deleted) => "is then gone".to_owned(),
        AfterEviction::Deactivate(_) => "is then inactive".to_owned(),
        AfterEviction::Fail => "then ends as Failed".to_owned(),
    };
    format!("it keeps its quota until it is reported stopped{latest}, and {then}")
}
