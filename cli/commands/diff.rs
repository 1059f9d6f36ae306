use clap::Args;
use usher_replay::At;
use usher_replay::codes::{AdmissionChangeKind, QueueKind};
use usher_replay::history::{self, AdmissionChange, DiffQuery, QueueChange, UsageChange};
use usher_replay::volcano::on_flavor;

use crate::error::Result;
use crate::narrative::{self, shift};
use crate::output::{Output, Screen};
use crate::source::{Source, position};

const ADVICE: &str = "; raise --limit to see them";

#[derive(Args)]
pub(crate) struct Diff {
    /// A record number, cycle:N, an RFC 3339 time, or ago:10m
    #[arg(value_name = "A", value_parser = position)]
    from: At,
    /// Another position [default: the head]
    #[arg(value_name = "B", value_parser = position)]
    to: Option<At>,
    /// At most this many entries in each list [default: 200]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Diff {
    pub(crate) fn run(self) -> Result {
        let query =
            DiffQuery { from: Some(self.from.to_string()), to: self.to.map(|to| to.to_string()), limit: self.limit };
        self.output.print(&self.source.client()?.diff(&query)?, show)
    }
}

fn show(
    screen: &mut Screen,
    history::Diff { summary, totals, objects, queues, admissions, .. }: &history::Diff,
) -> Result {
    narrative::paragraph(screen, "", summary)?;
    if !objects.is_empty() {
        screen.section("Objects")?;
        let rows = objects.iter().map(|it| [it.kind.clone(), it.object.clone(), it.message.clone()]);
        narrative::table(screen, ["KIND", "NAME", "CHANGE"], rows)?;
        narrative::more(screen, totals.added + totals.removed + totals.changed, objects.len(), ADVICE)?;
    }
    if !queues.is_empty() {
        screen.section("Usage")?;
        let header = ["NAME", "RUNNING", "PENDING", "RESOURCE", "NOMINAL", "USED", "BORROWED"];
        narrative::table(screen, header, queues.iter().flat_map(usage))?;
        narrative::more(screen, totals.queues, queues.len(), ADVICE)?;
    }
    if !admissions.is_empty() {
        screen.section("Admissions")?;
        let change = |it: &AdmissionChange| match &it.reason {
            Some(resized) if it.change == AdmissionChangeKind::Moved => resized.to_string(),
            _ => it.change.to_string(),
        };
        let rows = admissions.iter().map(|it| [change(it), it.workload.clone(), it.message.clone()]);
        narrative::table(screen, ["CHANGE", "WORKLOAD", "DETAIL"], rows)?;
        narrative::more(screen, totals.gained + totals.lost + totals.moved, admissions.len(), ADVICE)?;
    }
    Ok(())
}

/// The queue is named on its first row.
fn usage(queue: &QueueChange) -> Vec<[String; 7]> {
    let row = |UsageChange { flavor, resource, nominal, used, borrowed }: &UsageChange| {
        let [nominal, used, borrowed] = [nominal, used, borrowed].map(|pair| shift(pair.each_ref()));
        [String::new(), String::new(), String::new(), on_flavor(resource, flavor), nominal, used, borrowed]
    };
    let mut rows: Vec<_> = queue.resources.iter().map(row).collect();
    rows.resize(rows.len().max(1), Default::default());
    let count = |pair| if queue.kind == QueueKind::Cohort { "-".to_owned() } else { shift(pair) };
    rows[0][..3].clone_from_slice(&[queue.name.clone(), count(queue.running), count(queue.pending)]);
    rows
}
