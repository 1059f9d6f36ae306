//! What a SchedulingPolicy has to do with a workload: room held for it, room held against it, and room that it passed
//! into.

use usher_engine::explain::{Basis, Encounter, HeldRoom, Passing, TooCostly, Trial};
use usher_engine::model::Span;
use usher_engine::{Live, State};
use usher_manifests::{format_span, format_time};

use super::fork::{BudgetSpent, Forks};
use super::proposal::{Proposal, WaitingWorkload, edited, fix};
use super::{Blocker, Fix, Listed, Precedence, WhyCurrent, admitted, phrases};
use crate::Scope;
use crate::codes::ReasonCode;
use crate::view::ReservationView;
use crate::words::counted;

pub(super) fn add_reservation(current: &mut WhyCurrent, state: &State, live: Live, scope: &Scope) {
    if let Some(held) = state.reservation_of(&live.workload().key) {
        let view = ReservationView::of(&held, scope);
        current.notes.push((ReasonCode::Reservation, held_for_it(&held, &view, scope)).into());
        current.reservation = Some(view);
    } else if live.status().put_off_until().is_some() && !current.never_fits {
        let message = "no room is held for it: when that was last tried, nothing that was expected to end would have \
            freed enough";
        current.notes.push((ReasonCode::NoReservation, message.to_owned()).into());
    }
}

/// "it should start by 09:41", for a summary.
pub(super) fn start(held: &ReservationView) -> String {
    format!("it should start {} {}", if held.is_estimate { "at about" } else { "by" }, held.start)
}

/// One for each reservation that keeps it from the room that it fits in.
pub(super) fn blockers(trial: &Trial, scope: &Scope) -> Vec<Blocker> {
    let blocker = |met: &Encounter| {
        let (held_for, start, usual) =
            (scope.name(&met.held_for), format_time(met.start), phrases::duration(met.expected.usual));
        let why = match met.expected.basis {
            Basis::Limit if met.limit_to_pass.is_some() => {
                format!("its time limit of {usual}, with its grace period, runs past that")
            }
            Basis::Limit => format!("its time limit of {usual} does not assure that it ends before that"),
            Basis::Default => "it has no time limit, and nothing of its queue has finished to estimate one from".into(),
            basis => {
                let times = if met.margin > 1 { format!(" {} times over", met.margin) } else { String::new() };
                let estimate = format!("the {usual} that it is expected to run ({})", source(basis));
                format!("it has no time limit, and {estimate} does not fit{times} before that")
            }
        };
        let message =
            format!("the room that it fits in is held for {held_for}, which is expected to start at {start}; {why}");
        Blocker { reason: ReasonCode::Reserved, message, held_for: Some(held_for), ..Blocker::default() }
    };
    trial.reservations.iter().filter(|met| met.passing.is_none()).map(blocker).collect()
}

pub(super) fn put_off(TooCostly { victims, loss, allowed, deadline }: &TooCostly, scope: &Scope) -> Blocker {
    let names = phrases::some_of(&Listed::of(victims, |key| scope.name(key)));
    let message = format!(
        "it could preempt {names}, but that would lose as much work as it does itself in {}, and its wait so far allows \
         {}; it waits for cheaper victims, at the latest until {}",
        phrases::duration(*loss),
        phrases::duration(*allowed),
        format_time(*deadline)
    );
    Blocker { reason: ReasonCode::WaitingForCheaperVictims, message, ..Blocker::default() }
}

/// Why an admitted workload could have room that was held for others.
pub(super) fn passed<'a>(trial: &'a Trial, scope: &'a Scope) -> impl Iterator<Item = Precedence> + 'a {
    trial.reservations.iter().filter_map(|met| {
        let (usual, before) = (phrases::duration(met.expected.usual), scope.name(&met.held_for));
        let (reason, why) = match met.passing? {
            Passing::EndsInTime => (ReasonCode::EndsInTime, format!("its time limit of {usual} ends it before that")),
            Passing::ShouldEndInTime => (
                ReasonCode::ShouldEndInTime,
                format!(
                    "it was expected to run for {usual} ({}), and so to end before that",
                    source(met.expected.basis)
                ),
            ),
            Passing::EarlierReservation => (ReasonCode::EarlierReservation, "its own reservation came first".into()),
            Passing::Preempts => (ReasonCode::RoomHeldForIt, "its victims had stopped to make room for it".into()),
            Passing::OwnQuota => (ReasonCode::OwnQuota, "its queue had the better claim to that quota".into()),
            Passing::LowerShare => (ReasonCode::LowerShare, "its queue had the lower fair share".into()),
            Passing::LessRecentUsage => (ReasonCode::LessRecentUsage, "its LocalQueue had used less of late".into()),
            Passing::HigherPriority => (ReasonCode::HigherPriority, "it had the higher priority".into()),
            Passing::Overdue => (ReasonCode::Overdue, "it had waited long, and was far more urgent".into()),
        };
        let message = format!("it took room that was held for {before} to start at {}: {why}", format_time(met.start));
        Some(Precedence { reason, message, before })
    })
}

/// The longest limit, in whole minutes if it has any, with which it is backfilled now.
pub(super) fn set_time_limit(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let barring = case.queued.trial.reservations.iter().filter(|met| met.passing.is_none());
    let Some(Span(longest)) = barring.map(|met| met.limit_to_pass).min().flatten() else { return Ok(Vec::new()) };
    let limit = Span(longest - longest % if longest < 60_000 { 1000 } else { 60_000 });
    let changes = edited(case.live.workload(), |workload| workload.spec.terms.time_limit = Some(limit));
    if limit == Span(0) || !forks.admits(changes.clone())? {
        return Ok(Vec::new());
    }
    let (limit, at) = (format_span(limit), format_time(forks.state.position().time));
    let message = format!("give it a usher/time-limit of {limit} or less (as of {at}); it fails if it runs longer");
    Ok(vec![(Fix { time_limit: Some(limit), ..fix("SetTimeLimit", message) }, changes)])
}

fn held_for_it(held: &HeldRoom, view: &ReservationView, scope: &Scope) -> String {
    let nodes = match phrases::some_of(&Listed::of(&view.nodes, String::clone)) {
        names if names.is_empty() || held.may_move => String::new(),
        names => format!(", on {names},"),
    };
    let last = held.waits_for.first().map(|last| {
        let how = if last.is_estimate { "is expected to end" } else { "must have stopped" };
        let others = match held.waits_for.len() as u64 - 1 {
            0 => String::new(),
            others => format!(", after {}", counted(others, "other workload")),
        };
        format!(", when {} {how}{others}", scope.name(&last.workload))
    });
    let what = admitted::grant(&held.admission);
    format!("room for {what}{nodes} is held for it since {}; {}{}", view.since, start(view), last.unwrap_or_default())
}

fn source(basis: Basis) -> String {
    match basis {
        Basis::Limit => "its time limit".to_owned(),
        Basis::LikeRuns(runs) => format!("from {} of like workloads", counted(runs as u64, "run")),
        Basis::QueueRuns(runs) => format!("from {} in its queue", counted(runs as u64, "run")),
        Basis::Default => "the policy's defaultRunTime".to_owned(),
    }
}
