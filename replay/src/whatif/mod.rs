//! Other pasts and other presents: the engine run on a fork, beside a run with nothing changed.

mod compare;
mod conditions;
mod drops;
mod focus;
mod fork_log;
mod nodes;
mod plan;
mod preview;
mod quota_edit;
mod report;
mod request;
mod run;
mod runners;
mod script;
mod sizes;
mod sweep;
mod variant;

use usher_engine::model::Timestamp;
use usher_manifests::format_time;
use usher_store::Append;

pub use compare::{DifferenceCounts, RunOutcome, WorkloadDifference};
pub use conditions::CheckedCondition;
pub use preview::{Overdraft, Preview, PreviewedWorkload, preview};
pub use report::{QueueOutcomes, RunSummary, WhatIf};
pub use request::{AddedNodes, QuotaEdit, Records, WhatIfRequest};
pub use sizes::{SizeOutcomes, SizeWaits};
pub use sweep::{Sweep, SweepPoint, sweep};

pub(crate) use drops::Drops;
pub(crate) use focus::{Focus, Harm};
pub(crate) use plan::Plan;
pub(crate) use script::{Line, Script};
pub(crate) use variant::Variant;

use crate::codes::Difference;
use crate::history::{Lifecycle, Lifecycles, Moment, bounded};
use crate::query::PAGE_LIMIT;
use crate::{Effort, Error, Past, Result, Scope};
use conditions::Condition;
use fork_log::ForkLog;

/// The most records after the fork that a server reruns.
pub const RECORD_LIMIT: u64 = 500_000;
/// The most cycles in each of a server's two runs.
pub const CYCLE_LIMIT: usize = 200_000;
const DEFAULT_WORKLOADS: usize = 100;

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn whatif(past: &Past, request: &WhatIfRequest, now: Timestamp, scope: &Scope, effort: &Effort) -> Result<WhatIf> {
    let limit = bounded("limit", request.limit, DEFAULT_WORKLOADS, PAGE_LIMIT)?;
    if request.sweep.is_some() || request.goal.is_some() {
        return Err(Error::invalid("sweep", "a what-if has one outcome", "send a sweep and its goal to /v1/sweep"));
    }
    let conditions = Condition::list("failIf", request.fail_if.as_deref())?;
    let plan = Plan::of(past, request, now, scope, effort)?;
    let (runs, focus) = (plan.both()?, &plan.focus);
    focus.check(&runs, plan.window.start.seq())?;
    let until = runs[0].ended.min(runs[1].ended);
    let mut differences = compare::differences(runs.each_ref(), until, focus);
    let counts = DifferenceCounts::of(&differences);
    let total = differences.iter().filter(|found| found.difference != Difference::Same).count() as u64;
    differences.truncate(limit);
    let [baseline, what_if] = runs.each_ref().map(|run| RunSummary::of(run, focus));
    let mut report = WhatIf {
        at: Moment::of(plan.window.start.position),
        to: Moment::of(plan.window.end.position),
        until: format_time(until),
        changes: plan.changed.changes.clone(),
        counts,
        workloads: differences,
        total,
        queues: QueueOutcomes::of(&runs),
        sizes: sizes::waits_by_size(&runs, recorded(past, &plan)?.as_deref(), focus),
        truncated: plan.is_cut || baseline.out_of_cycles || what_if.out_of_cycles,
        baseline,
        what_if,
        notes: plan.changed.notes.clone(),
        ..WhatIf::default()
    };
    report.explain(&plan, &runs);
    report.conditions = conditions.iter().map(|condition| condition.check(&report.counts, &report.what_if)).collect();
    // What was not run to its end, or was run on nothing, has not passed.
    let is_untested = report.truncated || (plan.script.requests.is_empty() && report.counts.added == 0);
    report.failed = report.conditions.iter().any(|condition| condition.holds || is_untested);
    Ok(report)
}

/// Writes the run with the change to `log`, which must end at the fork, up to the time that `report` reached.
pub fn save(
    past: &Past,
    (request, report): (&WhatIfRequest, &WhatIf),
    log: Box<dyn Append>,
    now: Timestamp,
) -> Result<()> {
    let [at, to] = [&report.at, &report.to].map(|moment| Some(moment.seq.to_string()));
    let request = WhatIfRequest { at, to, since: None, until: None, cycles: None, ..request.clone() };
    let mut plan = Plan::of(past, &request, now, &Scope::default(), &Effort { is_local: true, ..Effort::default() })?;
    plan.reach.until = usher_manifests::parse_time(&report.until).ok();
    plan.run_onto(&plan.changed, ForkLog::onto(log, &plan.fork)).map(drop)
}

/// What really became of the workloads, if another scheduler decided that.
fn recorded(past: &Past, plan: &Plan) -> Result<Option<Vec<Lifecycle>>> {
    if !plan.script.observed {
        return Ok(None);
    }
    let mut lifecycles = Lifecycles::new(plan.window.state(past)?);
    plan.window.records(past)?.try_for_each(|record| record.map(|record| lifecycles.apply(&record)))?;
    Ok(Some(lifecycles.all))
}
