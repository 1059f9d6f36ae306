use std::path::PathBuf;

use clap::Args;
use usher_engine::model::Span;
use usher_manifests::{Names, Reader, render_change};
use usher_replay::At;
use usher_replay::resources::scarcity;
use usher_replay::simulate::QueueSummary;
use usher_replay::whatif::{self, QueueOutcomes, QuotaEdit, SizeOutcomes, WhatIfRequest};

use crate::error::{Error, Result};
use crate::input::manifest_files;
use crate::narrative::{self, shift};
use crate::output::{Output, Screen, brief_span, counted, note_some};
use crate::source::{Namespace, Source, position};

const QUOTA: &str = "QUEUE:[FLAVOR:]RESOURCE=AMOUNT";

#[derive(Args)]
pub(crate) struct WhatIf {
    /// Fork here [default: just before the first dropped record, or else the head]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    at: Option<At>,
    /// Rerun the inputs only up to this position [default: the head]
    #[arg(long, value_name = "POSITION", value_parser = position)]
    to: Option<At>,
    /// Leave out these input records
    #[arg(long, value_name = "RECORD", value_delimiter = ',', num_args = 1..)]
    drop: Vec<u64>,
    /// Apply these manifests at the fork. They mask later edits of the same objects
    #[arg(short, long = "filename", value_name = "FILE", num_args = 1..)]
    files: Vec<PathBuf>,
    /// Set a nominal quota at the fork, such as research:nvidia.com/gpu=64. QUEUE may be cohort/NAME
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    quota: Vec<(QuotaEdit, String)>,
    /// Set a borrowing limit, or remove it with `none`
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    borrowing_limit: Vec<(QuotaEdit, String)>,
    /// Set a lending limit, or remove it with `none`
    #[arg(long, value_name = QUOTA, value_parser = quota)]
    lending_limit: Vec<(QuotaEdit, String)>,
    /// Decide by this revision of the rules, to see what an upgrade changes. The fork is then early in the log
    #[arg(long, value_name = "N")]
    rules: Option<u32>,
    /// Stop each of the two runs after this many cycles
    #[arg(long, value_name = "N")]
    cycles: Option<usize>,
    /// List at most this many workloads [default: 100]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl WhatIf {
    pub(crate) fn run(self) -> Result {
        let apply = (!self.files.is_empty()).then(|| self.manifests()).transpose()?;
        let nominal = self.quota.into_iter().map(|(edit, to)| QuotaEdit { nominal: Some(to), ..edit });
        let borrowing =
            self.borrowing_limit.into_iter().map(|(edit, to)| QuotaEdit { borrowing_limit: Some(to), ..edit });
        let lending = self.lending_limit.into_iter().map(|(edit, to)| QuotaEdit { lending_limit: Some(to), ..edit });
        let [at, to] = [self.at, self.to].map(|at| at.map(|at| at.to_string()));
        let quotas = nominal.chain(borrowing).chain(lending).collect();
        let WhatIf { drop, rules, cycles, limit, .. } = self;
        let request = WhatIfRequest { at, to, drop, apply, quotas, rules, cycles, limit };
        self.output.print(&self.source.client()?.whatif(&request)?, show)
    }

    /// Read here, so that a mistake is told with its file and line, and sent as one List.
    fn manifests(&self) -> Result<String> {
        let mut names = Names::new(0);
        let reader = Reader::new(&mut names).in_namespace(self.namespace.namespace.as_deref().unwrap_or("default"));
        let mut reader = reader.map_err(|error| Error::usage(error, "give -n the name of a namespace"))?;
        manifest_files(&self.files)?.iter().try_for_each(|file| reader.read(&file.name, &*file.bytes))?;
        let mut batch = reader.finish()?;
        batch.notices.extend(batch.unlabelled.drain(..).flat_map(|job| job.notices));
        note_some(
            "warning",
            batch.notices.iter().map(|it| format!("{}: {}: {}: {}", it.location, it.object, it.field, it.message)),
        );
        note_some(
            "skipped",
            batch.skipped.iter().map(|it| format!("{}: {} {}: {}", it.location, it.kind, it.name, it.why)),
        );
        let items = batch.items.iter().filter_map(|item| render_change(&item.change));
        Ok(serde_json::json!({ "apiVersion": "v1", "kind": "List", "items": items.collect::<Vec<_>>() }).to_string())
    }
}

/// Which quota, and its new value.
fn quota(text: &str) -> Result<(QuotaEdit, String), String> {
    let malformed = || format!("write {QUOTA}, such as research:nvidia.com/gpu=64");
    let (place, value) = text.split_once('=').ok_or_else(malformed)?;
    let (holder, flavor, resource) = match place.split(':').collect::<Vec<_>>()[..] {
        [holder, resource] => (holder, None, resource),
        [holder, flavor, resource] => (holder, Some(flavor.to_owned()), resource),
        _ => return Err(malformed()),
    };
    let cohort = holder.strip_prefix("cohort/").map(str::to_owned);
    let queue = cohort.is_none().then(|| holder.to_owned());
    Ok((QuotaEdit { queue, cohort, flavor, resource: resource.to_owned(), ..QuotaEdit::default() }, value.to_owned()))
}

fn show(screen: &mut Screen, report: &whatif::WhatIf) -> Result {
    narrative::paragraph(screen, "", &report.summary)?;
    let forked = report.at.time.as_deref().unwrap_or_default();
    screen.section(format!("Forked at record {} ({forked}) and run until {}", report.at.seq, report.until))?;
    report.changes.iter().try_for_each(|change| narrative::paragraph(screen, "  ", change))?;
    if !report.workloads.is_empty() {
        screen.section("Workloads")?;
        let rows = report.workloads.iter().map(|it| [it.workload.clone(), it.message.clone()]);
        narrative::table(screen, ["NAME", "WITH THE CHANGE"], rows)?;
        narrative::more(screen, report.total, report.workloads.len(), "; raise --limit to see them")?;
    }
    let (differing, same): (Vec<_>, Vec<_>) = report.queues.iter().partition(|queue| queue.differs);
    if !differing.is_empty() {
        screen.section("Queues (without the change -> with it)")?;
        let header = ["NAME", "ADMISSIONS", "EVICTIONS", "WAIT P50", "WAIT MAX", "UTILISATION"];
        narrative::table(screen, header, differing.iter().copied().map(queue))?;
        differing.into_iter().filter_map(resizes).try_for_each(|line| narrative::paragraph(screen, "  ", &line))?;
        if !same.is_empty() {
            screen.line(format!("  No difference in {}.", counted(same.len() as u64, "other queue")))?;
        }
    }
    if report.sizes.iter().any(|size| size.baseline != size.what_if) {
        screen.section("Waits by size (without the change -> with it)")?;
        narrative::table(screen, ["GPUS", "WORKLOADS", "MEAN", "LONGEST"], report.sizes.iter().map(size))?;
    }
    lost_work(report).into_iter().try_for_each(|line| screen.section(line))?;
    if !report.notes.is_empty() {
        screen.blank()?;
    }
    report.notes.iter().try_for_each(|note| narrative::paragraph(screen, "", note))
}

fn size(SizeOutcomes { size, baseline, what_if }: &SizeOutcomes) -> [String; 4] {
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
    let hours = lost.map(|lost| format!("{:.1}", lost.get(resource).copied().unwrap_or(0.0)));
    Some(format!("Work lost to evictions: {} hours of {resource}", shift(hours)))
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
