use std::collections::BTreeMap;
use std::ops::Bound;
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use serde::{Serialize, Serializer};
use usher_engine::model::{Span, Timestamp};
use usher_manifests::{Names, Reader, Timeline, format_time, parse_time};
use usher_replay::simulate::{Evictions, Options, QueueSummary, Simulation, simulate};
use usher_replay::view::{HeadView, WorkloadState};
use usher_store::{Append, Chain, DataDir, Postgres};

use crate::error::Result;
use crate::input::{self, Input};
use crate::output::{Output, Screen, brief_span, counted, note_some};
use crate::progress;
use crate::source::{deferred_writer, in_new_directory, open_directory};

#[derive(Args)]
pub(crate) struct Simulate {
    /// Manifests, timelines, a directory of them, or - for standard input
    #[arg(short, long = "filename", value_name = "FILE", required = true, num_args = 1..)]
    files: Vec<PathBuf>,
    /// When the clock starts [default: the first line, or the manifests' newest timestamp]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    now: Option<Timestamp>,
    /// When the clock stops [default: once no line or runtime is left]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<Timestamp>,
    /// Stop after this many cycles
    #[arg(long, value_name = "N")]
    cycles: Option<u64>,
    /// When a victim gives its quota back
    #[arg(long, value_enum, default_value_t)]
    evictions: Release,
    /// Leave an ordinary log in this new directory
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Leave it in this PostgreSQL database, which must hold none yet
    #[arg(long, value_name = "URL", conflicts_with = "data")]
    store: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Release {
    /// Before the next cycle
    #[default]
    Instant,
    /// When its grace period ends
    Grace,
    /// Never, unless a line reports it stopped
    Hold,
}

#[derive(Serialize)]
struct Report<'a> {
    cycles: u64,
    head: HeadView,
    queues: &'a [QueueSummary],
    /// Made one at a time as they are written, since there may be millions.
    #[serde(rename = "workloads", serialize_with = "each_workload")]
    simulation: &'a Simulation,
}

impl Simulate {
    pub(crate) fn run(self) -> Result {
        let simulation = match (&self.data, &self.store) {
            (Some(dir), _) => self.to_directory(dir)?,
            (_, Some(url)) => self.to_database(url)?,
            _ => self.simulate(&mut Chain::default(), None)?,
        };
        note_some("warning", simulation.notices.iter());
        note_some("skipped", simulation.skipped.iter());
        let head = HeadView::of(simulation.head);
        self.output.print(
            &Report { cycles: head.cycle, head, queues: &simulation.queues, simulation: &simulation },
            summary,
        )?;
        // Freeing a large state piece by piece would take a good part of the run.
        std::mem::forget(simulation);
        Ok(())
    }

    fn to_database(&self, url: &str) -> Result<Simulation> {
        let (store, scratch) = (Postgres::to_write(url)?, tempfile::tempdir()?);
        let simulation = self.to_directory(scratch.path())?;
        store.import(&*open_directory(scratch.path())?)?;
        Ok(simulation)
    }

    fn to_directory(&self, dir: &Path) -> Result<Simulation> {
        in_new_directory(dir, |dir| self.simulate(&mut deferred_writer(&dir)?, Some(dir)))
    }

    fn simulate(&self, log: &mut dyn Append, data: Option<DataDir>) -> Result<Simulation> {
        let mut names = Names::new(0);
        let (mut manifests, mut timelines) = (Reader::new(&mut names), Vec::new());
        for path in input::paths_with_timelines(&self.files)? {
            let mut input = Input::open(&path)?;
            if input.is_timeline()? {
                timelines.push(input);
            } else {
                manifests.read(&input.name, input.reader)?;
            }
        }
        let manifests = manifests.finish()?;
        let bar = progress::bar("simulating", timelines.iter().map(|input| input.size).sum());
        let timeline = |(input, index): (Input, u64)| {
            Timeline::new(&input.name, bar.wrap_read(input.reader), Names::new(index << 32))
        };
        let evictions = match self.evictions {
            Release::Instant => Evictions::Instant,
            Release::Grace => Evictions::Grace,
            Release::Hold => Evictions::Hold,
        };
        let options = Options {
            sender: Default::default(),
            now: self.now,
            until: self.until,
            cycles: self.cycles,
            evictions,
            data,
        };
        Ok(simulate(&options, manifests, timelines.into_iter().zip(1..).map(timeline).collect(), log)?)
    }
}

fn each_workload<S: Serializer>(simulation: &&Simulation, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(simulation.workloads())
}

fn summary(screen: &mut Screen, Report { head, queues, simulation, .. }: &Report) -> Result {
    let mut states = BTreeMap::from([(WorkloadState::Finished, simulation.finished_count())]);
    for live in simulation.state().workloads(Bound::Unbounded) {
        *states.entry(live.status().phase().into()).or_default() += 1;
    }
    let total = counted(states.values().sum::<usize>() as u64, "workload");
    let states: Vec<String> =
        states.iter().filter(|&(_, &count)| count > 0).map(|(state, count)| format!("{count} {state}")).collect();
    screen.line(if states.is_empty() { format!("{total}.") } else { format!("{total}: {}.", states.join(", ")) })?;
    let (took, from) = (brief_span(simulation.ended.since(simulation.started)), format_time(simulation.started));
    screen.line(format!(
        "{} over {took} from {from}. Head {}:{}",
        counted(head.cycle, "cycle"),
        head.seq,
        head.hash
    ))?;
    let (shrinks, scale_ups) =
        queues.iter().fold((0, 0), |sum, queue| (sum.0 + queue.shrinks, sum.1 + queue.scale_ups));
    if shrinks + scale_ups > 0 {
        screen.line(format!(
            "Running workloads had {} and {}.",
            counted(shrinks, "shrink"),
            counted(scale_ups, "scale-up")
        ))?;
    }
    if queues.is_empty() {
        return Ok(());
    }
    screen.blank()?;
    let row = |queue: &QueueSummary| {
        let waits = queue
            .wait
            .as_ref()
            .map(|wait| [wait.p50, wait.p90, wait.p99, wait.max].map(|millis| brief_span(Span(millis))));
        let [p50, p90, p99, max] = waits.unwrap_or_default();
        let used: Vec<String> =
            queue.utilisation.iter().map(|(resource, used)| format!("{resource} {}%", (used + 5) / 10)).collect();
        [
            queue.cluster_queue.clone(),
            queue.admissions.to_string(),
            queue.evictions.to_string(),
            p50,
            p90,
            p99,
            max,
            used.join(", "),
        ]
    };
    screen.table(
        ["QUEUE", "ADMISSIONS", "EVICTIONS", "WAIT P50", "P90", "P99", "MAX", "UTILISATION"],
        queues.iter().map(row),
    )
}
