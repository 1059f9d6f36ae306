use clap::Args;
use usher_engine::model::Kind;
use usher_manifests::format_amount;
use usher_replay::At;
use usher_replay::codes::QueueKind;
use usher_replay::history::{HistoryQuery, Moment as Point, ObjectHistory, QueueSeries, ResourceSeries, Usage};
use usher_replay::volcano::on_flavor;

use crate::error::{Error, Result};
use crate::narrative::{self, clock, day};
use crate::output::{Format, Output, Screen};
use crate::source::{Moment, Namespace, Source, named_kind, position};

/// Few enough rows for one screen.
const POINTS_IN_A_TABLE: usize = 24;

#[derive(Args)]
#[command(allow_missing_positional = true)]
pub(crate) struct History {
    /// Such as clusterqueue, cohort or node [default: workload]
    kind: Option<String>,
    /// NAME or NAMESPACE/NAME
    name: String,
    /// From this position on
    #[arg(long, visible_alias = "since", value_name = "POSITION", value_parser = position)]
    from: Option<At>,
    /// At most this many of the latest events [default: 200]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// At most this many points of a queue's usage
    #[arg(long, value_name = "N")]
    points: Option<usize>,
    /// Show the usage of every flavor and resource, and not only of the fullest
    #[arg(long)]
    all_quotas: bool,
    #[command(flatten)]
    moment: Moment,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl History {
    pub(crate) fn run(self) -> Result {
        let kind = self.kind.as_deref().map_or(Ok(Kind::Workload), named_kind);
        let kind = kind.map_err(|error| Error::usage(error, "write `usher history [KIND] NAME`"))?;
        let query = HistoryQuery {
            at: self.moment.at.map(|at| at.to_string()),
            from: self.from.map(|from| from.to_string()),
            limit: self.limit,
            points: self.points.or((self.output.output == Format::Table).then_some(POINTS_IN_A_TABLE)),
        };
        let history = self.source.client()?.history(kind, &self.namespace.key(kind, &self.name)?, &query)?;
        self.output.print(&history, |screen, history| self.show(screen, history))
    }

    fn show(&self, screen: &mut Screen, history: &ObjectHistory) -> Result {
        narrative::paragraph(screen, "", &history.summary)?;
        narrative::events(screen, &history.events, Some(&history.object))?;
        if let Some(earlier) = history.earlier {
            screen.line(format!("  For earlier events, add --at {earlier}."))?;
        }
        let Some(Usage { points, queues, .. }) = &history.usage else { return Ok(()) };
        for queue in queues {
            let fullest = queue.resources.iter().max_by_key(|resource| fullness(resource));
            let shown = queue.resources.iter().filter(|&it| self.all_quotas || fullest == Some(it));
            shown.clone().try_for_each(|resource| usage(screen, points, queue, resource))?;
            if shown.count() < queue.resources.len() {
                screen.section("For its other flavors and resources, add --all-quotas.")?;
            }
        }
        Ok(())
    }
}

/// The peak of usage over the peak of quota, in thousandths.
fn fullness(series: &ResourceSeries) -> u128 {
    let peak = |values: &[u64]| u128::from(values.iter().copied().max().unwrap_or(0));
    peak(&series.used) * 1000 / peak(&series.nominal).max(1)
}

/// A row for each point at which anything had changed.
fn usage(screen: &mut Screen, points: &[Point], queue: &QueueSeries, series: &ResourceSeries) -> Result {
    let times: Vec<&str> = points.iter().map(|point| point.time.as_deref().unwrap_or_default()).collect();
    let is_one_day = times.first().map(|time| day(time)) == times.last().map(|time| day(time));
    let row = |at: usize| {
        let amount = |values: &[u64]| format_amount(&series.resource, values[at].into());
        let share =
            queue.share[at].map_or("infinite".to_owned(), |share| format!("{}.{:03}", share / 1000, share % 1000));
        let time =
            if is_one_day { clock(times[at]).to_owned() } else { format!("{} {}", day(times[at]), clock(times[at])) };
        let [running, pending] = [queue.running[at], queue.pending[at]].map(|count| count.to_string());
        let [nominal, used, borrowed] = [&series.nominal, &series.used, &series.borrowed].map(|values| amount(values));
        vec![time, points[at].seq.to_string(), nominal, used, borrowed, share, running, pending]
    };
    let mut rows: Vec<_> = (0..points.len()).map(row).collect();
    rows.dedup_by(|row, before| row[2..] == before[2..]);
    let header = ["TIME", "RECORD", "NOMINAL", "USED", "BORROWED", "SHARE", "RUNNING", "PENDING"];
    // A cohort has no workloads of its own.
    let columns = if queue.kind == QueueKind::Cohort { header.len() - 2 } else { header.len() };
    screen.section(on_flavor(&series.resource, &series.flavor))?;
    screen.indented_table(
        "  ",
        header.into_iter().take(columns),
        rows.into_iter().map(|row| row.into_iter().take(columns)),
    )
}
