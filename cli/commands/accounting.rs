use clap::{Args, ValueEnum};
use usher_engine::model::Span;
use usher_replay::accounting::{self, AccountingQuery, AccountingRow, shown_hours};

use crate::error::Result;
use crate::narrative::day;
use crate::output::{Format, Output, Screen, brief_span, hours, note_some};
use crate::progress;
use crate::source::{Period, Source};

#[derive(Args)]
#[command(
    after_help = "Example: usher accounting --from 2026-11 --to 2026-12 --by namespace --price nvidia.com/gpu=2.5"
)]
pub(crate) struct Accounting {
    #[command(flatten)]
    period: Period,
    /// What each row sums: clusterqueue, queue, namespace, flavor, sender or label:KEY [default: clusterqueue]
    #[arg(long, value_name = "WHAT")]
    by: Option<String>,
    /// Give a row for each calendar period, in UTC
    #[arg(long, value_name = "PERIOD", value_parser = ["day", "week", "month"])]
    every: Option<String>,
    /// What an hour costs: of one device or core, or of a GiB
    #[arg(long, value_name = "RESOURCE[:FLAVOR]=N")]
    price: Vec<String>,
    #[arg(short, long = "output", value_enum, default_value_t)]
    output: Layout,
    #[command(flatten)]
    source: Source,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Layout {
    #[default]
    #[value(alias = "wide")]
    Table,
    Csv,
    Json,
    Yaml,
}

impl Accounting {
    pub(crate) fn run(self) -> Result {
        let ([from, to], price) = (self.period.ends(), Some(self.price.join(",")).filter(|prices| !prices.is_empty()));
        let query = AccountingQuery { from, to, by: self.by, every: self.every, price };
        let report = progress::following(&self.source.client()?, |client| client.accounting(&query))?;
        note_some("warning", report.notes.iter());
        let output = match self.output {
            Layout::Table => Format::Table,
            Layout::Json => Format::Json,
            Layout::Yaml => Format::Yaml,
            Layout::Csv => {
                let mut screen = Screen::new();
                return screen.raw(&report.to_csv()).and_then(|()| screen.flush());
            }
        };
        Output { output }.print(&report, show)
    }
}

/// A row has a line for each resource, and its other figures on the first.
fn show(screen: &mut Screen, report: &accounting::Accounting) -> Result {
    let (from, to, Some(first)) = (&report.from, &report.to, report.rows.first()) else {
        return screen.line(format!("No workload held quota from {} to {}.", report.from, report.to));
    };
    screen.line(format!(
        "From {from} to {to}. HELD includes the hours that were borrowed, and those that evictions lost."
    ))?;
    screen.blank()?;
    let (resources, by) = (report.resources(), report.by.to_uppercase());
    let columns =
        [by.as_str(), "RESOURCE", "HELD", "BORROWED", "LOST", "ADMISSIONS", "EVICTIONS", "WAIT P50", "P95", "MAX"];
    let header = first.from.as_ref().map(|_| "FROM").into_iter().chain(columns).chain(first.cost.map(|_| "COST"));
    let lines = |row: &AccountingRow| {
        let waits = [row.wait_seconds.p50, row.wait_seconds.p95, row.wait_seconds.max];
        let waits =
            waits.map(|seconds| if row.admissions > 0 { brief_span(Span::seconds(seconds)) } else { String::new() });
        let counts = [row.admissions, row.evictions].map(|count| count.to_string());
        let mut once: Vec<String> =
            counts.into_iter().chain(waits).chain(row.cost.map(|cost| format!("{cost:.2}"))).collect();
        let mut names: Vec<String> =
            row.from.iter().map(|from| day(from).to_owned()).chain([row.key.clone()]).collect();
        let held = resources.iter().copied().filter(|it| row.resource_hours.contains_key(*it));
        let line = |resource: &str| {
            let sums = [&row.resource_hours, &row.borrowed_resource_hours, &row.lost_resource_hours];
            let sums =
                sums.map(|sum| sum.get(resource).map(|&sum| hours(shown_hours(resource, sum).0)).unwrap_or_default());
            let unit = if shown_hours(resource, 0.0).1 == "hours" { "" } else { " (GiB)" };
            let blank = |cells: &mut Vec<String>| {
                cells.iter_mut().map(|cell| std::mem::replace(cell, " ".to_owned())).collect()
            };
            [blank(&mut names), vec![format!("{resource}{unit}")], sums.into(), blank(&mut once)].concat()
        };
        held.chain(row.resource_hours.is_empty().then_some("")).map(line).collect::<Vec<_>>()
    };
    screen.table(header, report.rows.iter().flat_map(lines))
}
