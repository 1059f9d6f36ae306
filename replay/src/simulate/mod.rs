//! Runs the real engine on a virtual clock. Equal input gives an equal log.

mod simulator;
mod tally;

use std::iter::Peekable;
use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Change, Finished, Key, LogId, Name, Settings, Span, Status, Timestamp, Workload};
use usher_manifests::{Batch, Item, Location, Notice, Skipped, Step, Timeline, format_time};
use usher_store::{Append, DataDir, Point};

pub(crate) use simulator::{Runners, Simulator, asks_checks};
pub use tally::{QueueSummary, Waits};

use crate::view::WorkloadView;
use crate::{Result, Scope};

#[derive(Clone, Default)]
pub struct Options {
    /// Where the clock starts; otherwise at the first line, or at the manifests' newest timestamp.
    pub now: Option<Timestamp>,
    /// Where it stops; otherwise once no line or runtime is left.
    pub until: Option<Timestamp>,
    pub cycles: Option<u64>,
    pub evictions: Evictions,
    /// Of the manifests that are loaded first.
    pub sender: Name,
    /// The directory that the log is written to, so that snapshots can go beside it.
    pub data: Option<DataDir>,
}

/// When a victim gives its quota back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Evictions {
    /// Before the next cycle.
    #[default]
    Instant,
    /// When its grace period ends, or a line reports it stopped.
    Grace,
    /// Only when a line reports it stopped.
    Hold,
}

pub struct Simulation {
    pub head: Point,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub queues: Vec<QueueSummary>,
    pub notices: Vec<Notice>,
    pub skipped: Vec<Skipped>,
    state: State,
    /// In key order.
    finished: Vec<std::sync::Arc<Finished>>,
}

impl Simulation {
    pub fn state(&self) -> &State {
        &self.state
    }

    pub fn finished_count(&self) -> usize {
        self.finished.len()
    }

    /// Those that have not finished in key order, and then those that have.
    pub fn workloads(&self) -> impl Iterator<Item = WorkloadView> + '_ {
        let (state, all) = (&self.state, Scope::default());
        let live = state.workloads(Bound::Unbounded).map(move |live| WorkloadView::live(state, live, &all));
        live.chain(self.finished.iter().map(move |finished| WorkloadView::finished(state, finished, &Scope::default())))
    }
}

/// Loads the manifests before the first cycle, then follows the timelines. `log` must be empty.
pub fn simulate(
    options: &Options,
    manifests: Batch,
    timelines: Vec<Timeline>,
    log: &mut dyn Append,
) -> Result<Simulation> {
    let mut lines = Lines(timelines.into_iter().map(Iterator::peekable).collect());
    let first = lines.next_instant()?;
    let newest = || manifests.items.iter().filter_map(|item| newest_timestamp(&item.change)).max();
    let started = options.now.or(first.as_ref().map(|step| step.at)).or_else(newest).unwrap_or_default();
    let id = log_id(started, manifests.items.iter().chain(first.iter().flat_map(|step| &step.batch.items)));
    let runners = AnnotatedRunners { evictions: options.evictions };
    let mut simulator = Simulator::start(id, started, log, &runners, options.data.clone());
    simulator.limit_cycles(options.cycles);
    if options.evictions == Evictions::Hold {
        simulator.request(vec![Change::Settings(Settings { wait_for_stop: true, ..Settings::default() })])?;
    }

    let (mut notices, mut skipped) = (Vec::new(), Vec::new());
    let mut apply = |simulator: &mut Simulator, sender: Name, mut batch: Batch| -> Result<()> {
        for item in &mut batch.items {
            // A line says only who decides.
            if let Change::Settings(settings) = &mut item.change {
                *settings = Settings { observe: settings.observe, ..simulator.state().settings() };
            }
        }
        let stated: Vec<_> = batch.items.iter().filter_map(stated_admission).collect();
        let applied = simulator.apply(sender, std::mem::take(&mut batch.items))?;
        notices.extend(stated.into_iter().filter_map(|stated| unheeded(simulator, stated)));
        batch.conclude(&applied);
        notices.extend(batch.notices);
        skipped.extend(batch.skipped);
        Ok(())
    };
    apply(&mut simulator, options.sender.clone(), manifests)?;
    let mut next = first;
    while let Some(Step { at, sender, batch }) = next.filter(|step| options.until.is_none_or(|until| step.at <= until))
    {
        simulator.advance_to(at)?;
        if simulator.is_out_of_cycles() {
            break;
        }
        apply(&mut simulator, sender, batch)?;
        next = lines.next_instant()?;
    }
    simulator.run_out(options.until)?;
    let end = simulator.close()?;
    let mut finished: Vec<_> = end.finished.into_values().collect();
    finished.sort_unstable_by(|a, b| a.workload.key.cmp(&b.workload.key));
    let queues = end.tally.summaries();
    Ok(Simulation { head: end.head, started, ended: end.time, queues, notices, skipped, state: end.state, finished })
}

/// Workloads behave as their annotations say.
struct AnnotatedRunners {
    evictions: Evictions,
}

impl Runners for AnnotatedRunners {
    fn runtime(&self, workload: &Workload, _: &Status) -> Option<Span> {
        workload.spec.terms.runtime
    }

    /// One that is known to run is taken to start at once. Any other waits for a `ready` line.
    fn start_up(&self, workload: &Workload, _: &Status) -> Option<Span> {
        workload.spec.terms.runtime.map(|_| Span(0))
    }

    fn wind_down(&self, _: &Workload, _: &Status) -> Option<Span> {
        (self.evictions == Evictions::Instant).then_some(Span(0))
    }
}

/// Several timelines as one. Of lines at one instant, those of the earlier file come first.
struct Lines<'a>(Vec<Peekable<Timeline<'a>>>);

impl Lines<'_> {
    fn next_instant(&mut self) -> Result<Option<Step>> {
        // An error has no time, and so comes first.
        let time = |timeline: &mut Peekable<Timeline>| {
            timeline.peek().map(|step| step.as_ref().map_or(Timestamp::MIN, |step| step.at))
        };
        let Some(at) = self.0.iter_mut().filter_map(time).min() else { return Ok(None) };
        let mut due = self.0.iter_mut().filter_map(|timeline| (time(timeline) == Some(at)).then_some(timeline));
        let Some(mut merged) = due.next().and_then(Iterator::next).transpose()? else { return Ok(None) };
        for timeline in due {
            let Some(step) = timeline.next_if(|step| step.as_ref().is_ok_and(|step| step.sender == merged.sender))
            else {
                break;
            };
            let Batch { items, notices, skipped, unlabelled } = step?.batch;
            merged.batch.items.extend(items);
            merged.batch.notices.extend(notices);
            merged.batch.skipped.extend(skipped);
            merged.batch.unlabelled.extend(unlabelled);
        }
        Ok(Some(merged))
    }
}

/// Where a workload's status says that it holds quota, and since when if it says that too.
type StatedAdmission = (Location, Key, Option<Timestamp>);

fn stated_admission(Item { change, location }: &Item) -> Option<StatedAdmission> {
    let Change::Submit { workload, observed: Some(observed) } = change.stated() else { return None };
    let is_running = observed.admission.is_some() && observed.finished.is_none();
    is_running.then(|| (location.clone(), workload.key.clone(), observed.reserved_at.or(observed.admitted_at)))
}

/// Tells of a stated admission that the run does not follow.
fn unheeded(simulator: &Simulator, (location, key, since): StatedAdmission) -> Option<Notice> {
    let (now, held) =
        (simulator.now(), simulator.state().workload(&key).map(|live| live.status().reservation.as_ref()));
    let (stated, advice) =
        (since.unwrap_or(now), "to keep a recorded schedule, begin with the line {\"at\": ..., \"observe\": true}");
    let why = match held {
        None => format!("usher had already run the workload to its end; {advice}"),
        Some(Some(held)) if held.cycle.is_some() && held.at != stated => {
            format!("usher had already admitted the workload at {}; {advice}", format_time(held.at))
        }
        _ if stated > now => format!(
            "the workload holds its quota from {}, when it is applied; give the status a later line of its own",
            format_time(now)
        ),
        _ => return None,
    };
    let message = format!("the admission at {} is not followed, since {why}", format_time(stated));
    Some(Notice { location, object: format!("Workload {key}"), field: "status.admission".to_owned(), message })
}

fn newest_timestamp(change: &Change) -> Option<Timestamp> {
    let Change::Submit { workload, observed } = change.stated() else { return None };
    let of_status = observed
        .iter()
        .flat_map(|seen| [seen.reserved_at, seen.admitted_at, seen.eviction.as_ref().map(|eviction| eviction.at)]);
    of_status.chain([workload.created]).flatten().max()
}

/// From the start and the first names, which is all that is known before the input has been read to its end.
fn log_id<'a>(started: Timestamp, first: impl Iterator<Item = &'a Item>) -> LogId {
    const NAMES_HASHED: usize = 256;
    let mut hasher = blake3::Hasher::new();
    hasher.update(&started.0.to_le_bytes());
    for item in first.take(NAMES_HASHED) {
        match item.change.stated() {
            Change::Apply(object) => hasher.update(object.key.name.as_bytes()),
            Change::Submit { workload, .. } => hasher.update(workload.key.name.as_bytes()),
            _ => continue,
        };
    }
    let mut id = LogId::default();
    hasher.finalize_xof().fill(&mut id);
    id
}
