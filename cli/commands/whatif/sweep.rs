//! Lays out a sweep as a table with a small chart.

use usher_engine::model::Span;
use usher_replay::whatif::{RunSummary, Sweep, SweepPoint};

use crate::document::Document;
use crate::error::Result;
use crate::output::brief_span;

const BAR: u64 = 20;

pub(super) fn show(out: &mut Document, sweep: &Sweep) -> Result {
    out.title("What if", &sweep.summary)?;
    let whose = if sweep.queues.is_empty() {
        String::new()
    } else {
        format!(", counting the workloads of {}", sweep.queues.join(", "))
    };
    out.label(&format!("Forked at record {} ({}){whose}", sweep.at.seq, sweep.at.time.as_deref().unwrap_or_default()))?;
    // The chart shows the first figure of the goal.
    let charted = |point: &SweepPoint| {
        point.goal.first().map_or(point.what_if.wait.as_ref().map_or(0, |it| it.p95), |it| it.value)
    };
    let most = sweep.points.iter().map(charted).max().unwrap_or(0).max(1);
    let goal = sweep.points.first().and_then(|point| point.goal.first());
    let title = goal.and_then(|goal| goal.message.split(' ').next()).unwrap_or("wait.p95").to_uppercase();
    let row = |value: &str, run: &RunSummary, never: String, chart: String| {
        let wait = run.wait.clone().unwrap_or_default();
        let [p50, p95, max] = [wait.p50, wait.p95, wait.max].map(|millis| brief_span(Span(millis)));
        [value.to_owned(), p50, p95, max, run.evictions.to_string(), never, chart]
    };
    let points = sweep.points.iter().map(|point| {
        let bar = "█".repeat((u128::from(charted(point)) * u128::from(BAR)).div_ceil(most.into()) as usize);
        let mark = match point.meets_goal {
            true if sweep.least.as_ref() == Some(&point.value) => " ← the least",
            true => " ✓",
            false if point.what_if.out_of_cycles => " (cut short)",
            false => "",
        };
        row(
            &point.value,
            &point.what_if,
            point.counts.never_starts.to_string(),
            format!("{bar}{mark}").trim().to_owned(),
        )
    });
    let unchanged = row("as it is", &sweep.baseline, "-".to_owned(), String::new());
    out.table(
        ["VALUE", "WAIT P50", "P95", "MAX", "EVICTIONS", "NEVER START", &title],
        [unchanged].into_iter().chain(points),
    )?;
    sweep.notes.iter().try_for_each(|note| out.paragraph(note))
}
