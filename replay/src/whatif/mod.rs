//! Other pasts and other presents: the engine run on a fork, beside a run with nothing changed.

mod compare;
mod drops;
mod focus;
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
mod variant;

use usher_engine::model::Timestamp;
use usher_manifests::format_time;

pub use compare::{DifferenceCounts, RunOutcome, WorkloadDifference};
pub use preview::{Overdraft, Preview, PreviewedWorkload, preview};
pub use report::{QueueOutcomes, RunSummary, WhatIf};
pub use request::{AddedNodes, QuotaEdit, Records, WhatIfRequest};
pub use sizes::{SizeOutcomes, SizeWaits};

pub(crate) use drops::Drops;
pub(crate) use focus::{Focus, Harm};
pub(crate) use plan::Plan;
pub(crate) use script::{Line, Script};
pub(crate) use variant::Variant;

use crate::codes::Difference;
use crate::history::{Moment, bounded};
use crate::query::PAGE_LIMIT;
use crate::{Effort, Past, Result, Scope};

/// The most records after the fork that a server reruns.
pub const RECORD_LIMIT: u64 = 500_000;
/// The most cycles in each of a server's two runs.
pub const CYCLE_LIMIT: usize = 200_000;
const DEFAULT_WORKLOADS: usize = 100;

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn whatif(past: &Past, request: &WhatIfRequest, now: Timestamp, scope: &Scope, effort: &Effort) -> Result<WhatIf> {
    let limit = bounded("limit", request.limit, DEFAULT_WORKLOADS, PAGE_LIMIT)?;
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
        sizes: sizes::waits_by_size(&runs, focus),
        truncated: plan.is_cut || baseline.out_of_cycles || what_if.out_of_cycles,
        baseline,
        what_if,
        notes: plan.changed.notes.clone(),
        ..WhatIf::default()
    };
    report.explain(&plan, &runs);
    Ok(report)
}
