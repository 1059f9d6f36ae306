//! Lays out the answer to a what-if.

use usher_engine::model::Span;
use usher_replay::resources::scarcity;
use usher_replay::simulate::QueueSummary;
use usher_replay::whatif::{
    self, CheckedCondition, QueueOutcomes, RunOutcome, SizeOutcomes, WhatIfRequest, WorkloadDifference,
};

use crate::document::Document;
use crate::error::Result;
use crate::narrative::shift;
use crate::output::{brief_span, counted, hours};

/// A comment on a pull request stays short.
const WORKLOADS_IN_MARKDOWN: usize = 10;

pub(super) fn show(out: &mut Document, report: &whatif::WhatIf, request: &WhatIfRequest) -> Result {
    out.title("What if", &report.summary)?;
    if !report.conditions.is_empty() {
        let is_undecided = report.failed && report.conditions.iter().all(|it| !it.holds);
        out.label(if is_undecided && report.truncated {
            "FAILED: the runs were cut short"
        } else if is_undecided {
            "FAILED: there is no history after the fork to test the change on"
        } else if report.failed {
            "FAILED"
        } else {
            "Passed"
        })?;
        let row = |it: &CheckedCondition| {
            [it.condition.clone(), if it.holds { "yes" } else { "no" }.to_owned(), it.message.clone()]
        };
        out.table(["FAIL IF", "HOLDS", "WITH THE CHANGE"], report.conditions.iter().map(row))?;
    }
    let forked = report.at.time.as_deref().unwrap_or_default();
    out.label(&format!("Forked at record {} ({forked}) and run until {}", report.at.seq, report.until))?;
    report.changes.iter().try_for_each(|change| out.item(change, None))?;
    if request.since.is_some() || !request.queues.is_empty() {
        focus(out, report, request)?;
    }
    if !request.workloads.is_empty() {
        report.workloads.iter().try_for_each(|workload| fate(out, workload))?;
    } else if !report.workloads.is_empty() {
        out.label("Workloads")?;
        let shown = if out.is_markdown && request.limit.is_none() { WORKLOADS_IN_MARKDOWN } else { usize::MAX };
        let rows = report.workloads.iter().take(shown).map(|it| [it.workload.clone(), it.message.clone()]);
        let more = report.total - rows.len() as u64;
        out.table(["NAME", "WITH THE CHANGE"], rows)?;
        if more > 0 {
            out.item(&format!("and {more} more; raise --limit to see them"), None)?;
        }
    }
    let (differing, same): (Vec<_>, Vec<_>) = report.queues.iter().partition(|queue| queue.differs);
    if !differing.is_empty() {
        let whole = if request.since.is_some() { " since the fork" } else { "" };
        out.label(&format!("Queues{whole} (without the change -> with it)"))?;
        let header = ["NAME", "ADMISSIONS", "EVICTIONS", "WAIT P50", "WAIT MAX", "UTILISATION"];
        out.table(header, differing.iter().copied().map(queue))?;
        differing.into_iter().filter_map(resizes).try_for_each(|line| out.item(&line, None))?;
        if !same.is_empty() {
            out.item(&format!("No difference in {}.", counted(same.len() as u64, "other queue")), None)?;
        }
    }
    if report.sizes.iter().any(|size| size.baseline != size.what_if || size.recorded.is_some())
        && request.workloads.is_empty()
    {
        out.label("Waits by size (without the change -> with it)")?;
        out.table(["GPUS", "WORKLOADS", "MEAN", "LONGEST"], report.sizes.iter().map(size))?;
    }
    if report.sizes.iter().any(|size| size.recorded.is_some()) && request.workloads.is_empty() {
        out.label("Waits by size as they were recorded, under the other scheduler")?;
        let recorded = report.sizes.iter().filter_map(|it| Some((it, it.recorded.clone()?)));
        let rows =
            recorded.map(|(it, waits)| size(&SizeOutcomes { baseline: waits.clone(), what_if: waits, ..it.clone() }));
        out.table(["GPUS", "WORKLOADS", "MEAN", "LONGEST"], rows)?;
    }
    lost_work(report).iter().chain(&report.notes).try_for_each(|line| out.paragraph(line))
}

fn focus(out: &mut Document, report: &whatif::WhatIf, request: &WhatIfRequest) -> Result {
    let since = request.since.as_ref().map_or("the fork".to_owned(), |since| since.clone());
    let named = [&request.queues[..], &request.workloads].concat();
    let whose = if named.is_empty() { "all workloads".to_owned() } else { named.join(", ") };
    out.label(&format!("Since {since}, for {whose} (without the change -> with it)"))?;
    let runs = [&report.baseline, &report.what_if];
    let waited = shift(runs.map(|run| usher_manifests::format_span(Span::seconds(run.waited_ms / 1000))));
    out.table(["EVICTIONS", "TIME WAITED"], [[shift(runs.map(|run| run.evictions)), waited]])
}

fn fate(
    out: &mut Document,
    WorkloadDifference { workload, message, baseline, what_if, .. }: &WorkloadDifference,
) -> Result {
    out.label(&format!("{workload} {message}"))?;
    let row = |(name, run): (&str, &Option<RunOutcome>)| {
        let run = run.as_ref()?;
        let started = run.started.clone().or(run.running_at_fork.then(|| "before the fork".to_owned()));
        let [started, finished] = [started, run.finished.clone()].map(|time| time.unwrap_or("-".to_owned()));
        Some([
            name.to_owned(),
            run.state.to_string(),
            started,
            brief_span(Span(run.waited_ms)),
            run.evictions.to_string(),
            finished,
        ])
    };
    let rows = [("without the change", baseline), ("with it", what_if)].into_iter().filter_map(row);
    out.table(["RUN", "ENDS AS", "STARTED", "WAITED", "EVICTIONS", "FINISHED"], rows)
}

fn size(SizeOutcomes { size, baseline, what_if, .. }: &SizeOutcomes) -> [String; 4] {
    let spans = |millis: [u64; 2]| shift(millis.map(|millis| brief_span(Span(millis))));
    [
        size.clone(),
        shift([baseline.workloads, what_if.workloads]),
        spans([baseline.mean_ms, what_if.mean_ms]),
        spans([baseline.max_ms, what_if.max_ms]),
    ]
}

fn lost_work(report: &whatif::WhatIf) -> Option<String> {
    let lost = [&report.baseline, &report.what_if].map(|run| &run.lost_resource_hours);
    let resource = lost.iter().flat_map(|lost| lost.keys()).min_by_key(|resource| scarcity(resource))?;
    let lost = lost.map(|lost| hours(lost.get(resource).copied().unwrap_or(0.0)));
    Some(format!("Work lost to evictions: {} hours of {resource}", shift(lost)))
}

fn resizes(QueueOutcomes { cluster_queue, baseline, what_if, .. }: &QueueOutcomes) -> Option<String> {
    let (shrinks, scale_ups) = ([baseline.shrinks, what_if.shrinks], [baseline.scale_ups, what_if.scale_ups]);
    ([shrinks, scale_ups] != [[0; 2]; 2])
        .then(|| format!("Shrinks in {cluster_queue}: {}. Scale-ups: {}.", shift(shrinks), shift(scale_ups)))
}

/// With the utilisation of its fullest resource.
fn queue(QueueOutcomes { cluster_queue, baseline, what_if, .. }: &QueueOutcomes) -> [String; 6] {
    let both = |of: &dyn Fn(&QueueSummary) -> Option<String>| {
        shift([baseline, what_if].map(|run| of(run).unwrap_or("-".into())))
    };
    let fullest = baseline.utilisation.iter().chain(&what_if.utilisation).max_by_key(|(_, used)| **used);
    let utilisation = fullest.map_or("-".to_owned(), |(resource, _)| {
        let percent = both(&|run| Some(format!("{}%", run.utilisation.get(resource)?.saturating_add(5) / 10)));
        format!("{percent} of {}", resource.rsplit('/').next().unwrap_or(resource))
    });
    [
        cluster_queue.clone(),
        shift([baseline.admissions, what_if.admissions]),
        shift([baseline.evictions, what_if.evictions]),
        both(&|run| Some(brief_span(Span(run.wait.as_ref()?.p50)))),
        both(&|run| Some(brief_span(Span(run.wait.as_ref()?.max)))),
        utilisation,
    ]
}
