//! Why a workload was admitted, waits or was evicted, and what would admit it.
//!
//! No rule of the engine is repeated here. Facts come from the accounts of the deciding code, and fixes from forks.

mod admitted;
mod answer;
mod cycle;
mod elastic;
mod estimate;
mod evicted;
mod fixes;
mod fork;
mod limits;
mod mentions;
mod nodes;
mod phrases;
mod pods;
mod policy;
mod proposal;
mod quota_fix;
mod resized;
mod root_cause;
mod separation;
mod shortage;
mod status;
mod trial;
mod trigger;
mod waited;
mod waiting;

use usher_engine::model::{Key, Kind, Status};
use usher_engine::{Live, State};

pub(crate) use admitted::grant;
pub use answer::*;
pub use cycle::cycle_account;
pub(crate) use phrases::{amount, domain, duration, joined};
pub(crate) use trial::totals;

use crate::codes::ReasonCode;
use crate::query::{Found, find};
use crate::size::Size;
use crate::view::WorkloadState;
use crate::{Error, Past, Result, Scope, words};
use fork::Forks;
use mentions::Mentions;

/// Whether to look for fixes and a start time, which takes most of the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fixes {
    Prove,
    Skip,
}

/// `state` is a state of `past`.
pub fn why(past: &Past, state: &State, key: &Key, fixes: Fixes, scope: &Scope) -> Result<Why> {
    let found = find(state, past.lookup(), key, scope).map_err(|error| with_its_past(error, past, scope))?;
    let (live, status) = match &found {
        Found::Live(live) => (Some(*live), live.status()),
        Found::Finished(finished) => (None, &finished.status),
    };
    let at = state.position().seq;
    let mut current = live.map(|live| current(past, state, live, fixes, scope)).transpose()?.unwrap_or_default();
    current.notes.splice(..0, status::notes(state, &found, status, scope));
    let mut why = Why {
        namespace: key.namespace.to_string(),
        name: key.name.to_string(),
        state: live.map_or(WorkloadState::Finished, |live| live.status().phase().into()),
        at,
        summary: String::new(),
        recorded: recorded(&Mentions::new(past, key, status.submitted), live, status, at, scope)?,
        current,
    };
    why.summary = status::summary(&why, status, live.map(Size::of).unwrap_or_default(), scope);
    Ok(why)
}

/// Points to the last record before a missing workload was deleted, if it ever existed.
fn with_its_past(mut error: Error, past: &Past, scope: &Scope) -> Error {
    if let Error::NotFound { key, at, existed_at, .. } = &mut error
        && scope.sees(Kind::Workload, key)
    {
        let mentions = past.lookup().mentions(Kind::Workload, key).unwrap_or_default();
        *existed_at = mentions.into_iter().rfind(|seq| *seq <= *at).map(|deletion| deletion - 1);
    }
    error
}

fn recorded(
    mentions: &Mentions,
    live: Option<Live>,
    status: &Status,
    at: u64,
    scope: &Scope,
) -> Result<Option<WhyRecorded>> {
    // Oldest first, so that each state is rebuilt from the one before.
    let eviction = status::last_eviction(status).map(|eviction| evicted::evicted(mentions, eviction, at, scope));
    let eviction = eviction.transpose()?.flatten();
    let admission = status.reservation.as_ref().map(|held| admitted::admitted(mentions, held, scope));
    let admission = admission.transpose()?.flatten();
    let wait = live.and_then(|live| live.verdict()).map(|verdict| {
        let (reason, message) = words::wait_reason(verdict.reason);
        RecordedWait { cycle: verdict.cycle, reason, message }
    });
    let (shrink, growth) = match &status.reservation {
        Some(held) => resized::latest(mentions, held, at, scope)?,
        None => (None, None),
    };
    let cycles = [
        admission.as_ref().map(|a| a.cycle),
        eviction.as_ref().map(|e| e.cycle),
        shrink.as_ref().map(|s| s.cycle),
        growth.as_ref().map(|g| g.cycle),
        wait.as_ref().map(|w| w.cycle),
    ];
    Ok(cycles.into_iter().flatten().max().map(|cycle| WhyRecorded { cycle, admission, eviction, shrink, growth, wait }))
}

fn current(past: &Past, state: &State, live: Live, fixes: Fixes, scope: &Scope) -> Result<WhyCurrent> {
    let key = &live.workload().key;
    let Some(diagnosis) = state.diagnose(key) else { return Ok(WhyCurrent::default()) };
    let mut current = waiting::current(state, live, &diagnosis, scope);
    policy::add_reservation(&mut current, state, live, scope);
    current.waited = live.status().reservation.is_none().then(|| waited::waited(past, state, live)).transpose()?;
    let Some(queued) = diagnosis.queued.as_ref().filter(|_| diagnosis.not_queued.is_none()) else { return Ok(current) };
    if fixes == Fixes::Skip {
        current.fixes_note = Some((ReasonCode::NotAsked, "fixes were not asked for".to_owned()).into());
        return Ok(current);
    }
    let mut forks = Forks::new(state, key);
    if !current.never_fits {
        current.estimate = estimate::estimate(forks.base(), key)?;
    }
    forks.with_share(2, |forks| waited::doubt_estimate(&mut current, forks));
    (current.fixes, current.fixes_note) = fixes::fixes(&mut forks, &proposal::WaitingWorkload { live, queued, scope });
    Ok(current)
}
