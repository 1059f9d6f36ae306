//! Other pasts and other presents: the engine run on a fork, beside a run with nothing changed.

mod compare;
mod preview;
mod report;
mod request;
mod run;
mod runners;
mod script;
mod sizes;

use std::collections::BTreeSet;

use usher_engine::model::{Seq, Timestamp};
use usher_manifests::format_time;

pub use compare::{DifferenceCounts, RunOutcome, WorkloadDifference};
pub use preview::{Overdraft, Preview, PreviewedWorkload, preview};
pub use report::{QueueOutcomes, RunSummary, WhatIf};
pub use request::{QuotaEdit, WhatIfRequest};
pub use sizes::{SizeOutcomes, SizeWaits};

pub(crate) use script::{Line, Script};

use crate::history::{Moment, Window, bounded, position, request_start};
use crate::query::PAGE_LIMIT;
use crate::{Error, Past, Result, Scope};
use request::Overrides;
use run::Variant;
use usher_engine::rules::RULES;

/// The most records after the fork that are rerun.
pub const RECORD_LIMIT: u64 = 500_000;
/// The most cycles in each of the two runs.
pub const CYCLE_LIMIT: usize = 200_000;
const DEFAULT_WORKLOADS: usize = 100;

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn whatif(past: &Past, request: &WhatIfRequest, now: Timestamp, scope: &Scope) -> Result<WhatIf> {
    let limit = bounded("limit", request.limit, DEFAULT_WORKLOADS, PAGE_LIMIT)?;
    let cycles = bounded("cycles", request.cycles, CYCLE_LIMIT, CYCLE_LIMIT)? as u64;
    if let Some(rules) = request.rules.filter(|rules| !(1..=RULES).contains(rules)) {
        return Err(Error::invalid("rules", format!("this build has no rules {rules}"), format!("give 1 to {RULES}")));
    }
    let dropped: BTreeSet<Seq> = request.drop.iter().copied().collect();
    let (window, is_cut) = window(past, request, &dropped, now)?;
    let fork = past.state_at(window.start.seq())?;
    let overrides = Overrides::of(request, &fork, scope)?;
    let script = Script::read(past, window, &dropped, scope)?;

    let mut described = overrides.describe(&fork, &script, &dropped);
    if let Some(rules) = request.rules {
        described.push(format!("rules {rules} decide every cycle; the log has rules {} at the fork", fork.rules()));
    }
    let changed = Variant { dropped, overrides: overrides.items, rules: request.rules };
    let runs = run::both(&fork, &script, &changed, cycles)?;
    let mut differences = compare::differences(&runs, scope);
    let (counts, total) = (DifferenceCounts::of(&differences), differences.len() as u64);
    differences.truncate(limit);
    let until = compare::horizon(&runs);
    let [baseline, what_if] = runs.each_ref().map(|run| RunSummary::of(run, until, scope));
    let mut report = WhatIf {
        at: Moment::of(window.start.position),
        to: Moment::of(window.end.position),
        until: format_time(until),
        changes: script.dropped.iter().cloned().chain(described).collect(),
        counts,
        workloads: differences,
        total,
        queues: QueueOutcomes::of(&runs),
        sizes: sizes::waits_by_size(&runs, until, scope),
        truncated: is_cut || baseline.out_of_cycles || what_if.out_of_cycles,
        baseline,
        what_if,
        notes: overrides.notices,
        ..WhatIf::default()
    };
    report.explain(&script, is_cut);
    Ok(report)
}

/// The records to rerun, and whether [`RECORD_LIMIT`] cut them short.
fn window(past: &Past, request: &WhatIfRequest, dropped: &BTreeSet<Seq>, now: Timestamp) -> Result<(Window, bool)> {
    let history = past.history();
    let end = past.resolve(position(request.to.as_deref())?, now)?.seq();
    for &seq in dropped.first().into_iter().chain(dropped.last()) {
        history.record(seq)?;
    }
    let fork = match position(request.at.as_deref())? {
        Some(at) => past.resolve(Some(at), now)?.seq(),
        None if request.rules.is_some() && dropped.is_empty() => {
            history.first()?.seq().max(end.saturating_sub(RECORD_LIMIT / 2))
        }
        None => dropped.first().map_or(end, |first| first - 1),
    };
    if fork > end {
        let problem = format!("record {end} is before the fork, at record {fork}");
        return Err(Error::invalid("to", problem, "give a later position, or none for the head"));
    }
    // A fork needs the genesis record behind it.
    let start = request_start(history, fork.max(1))?;
    let window = Window::between(history, start, end.clamp(start, start + RECORD_LIMIT))?;
    match dropped.iter().find(|&&seq| seq <= start || seq > window.end.seq()) {
        None => Ok((window, window.end.seq() < end)),
        Some(seq) => {
            let problem = format!("record {seq} is not rerun: the fork is at {start} and ends at {}", window.end.seq());
            Err(Error::invalid("drop", problem, "drop an input that comes after the fork, or leave `at` out"))
        }
    }
}
