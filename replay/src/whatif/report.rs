//! The answer to a what-if, with all that it assumed.

use std::collections::BTreeMap;

use usher_engine::Phase;
use usher_engine::model::Kind;

use super::run::Run;
use super::{CheckedCondition, DifferenceCounts, Focus, Plan, RECORD_LIMIT, SizeOutcomes, WorkloadDifference, sizes};

use crate::history::{Moment, listed, tallied};
use crate::simulate::{QueueSummary, Waits};
use crate::view::view;
use crate::words::counted;

const SKIPPED_LISTED: usize = 5;
pub(super) const NO_HISTORY: &str = "There is no history after the fork, so only the workloads that exist there are run; \
    fork earlier to try the change on real submissions.";

view! {
    pub struct WhatIf {
        pub summary: String,
        /// The fork.
        pub at: Moment,
        /// The last record whose input was rerun.
        pub to: Moment,
        /// The time that both runs reach. It is past `to` if known runtimes carry them on.
        pub until: String,
        /// What was changed, a clause each.
        pub changes: Vec<String>,
        pub counts: DifferenceCounts,
        /// Those that fare differently, the gravest first.
        pub workloads: Vec<WorkloadDifference>,
        pub total: u64,
        /// Those that differ first.
        pub queues: Vec<QueueOutcomes>,
        /// The smallest first.
        #[omit]
        pub sizes: Vec<SizeOutcomes>,
        /// The rerun with nothing changed.
        pub baseline: RunSummary,
        pub what_if: RunSummary,
        /// A limit on records or cycles cut the runs short.
        pub truncated: bool,
        /// Those of `failIf`.
        #[omit]
        pub conditions: Vec<CheckedCondition>,
        /// One of them holds, or they could not be checked to the end, or there is no history to check them on.
        #[omit]
        pub failed: bool,
        /// The assumptions and limits that bear on this answer, a sentence each.
        pub notes: Vec<String>,
    }
}

view! {
    pub struct QueueOutcomes {
        pub cluster_queue: String,
        pub differs: bool,
        pub baseline: QueueSummary,
        pub what_if: QueueSummary,
    }
}

view! {
    pub struct RunSummary {
        pub cycles: u64,
        #[omit]
        pub out_of_cycles: bool,
        /// Workloads that are pending at the end.
        pub still_waiting: u64,
        /// With shrinks.
        #[omit]
        pub evictions: u64,
        /// The sum of all waits, for quota or for admission checks.
        #[omit]
        pub waited_ms: u64,
        /// Of each workload's waits together. One that still waits counts up to the end.
        #[omit]
        pub wait: Option<Waits>,
        /// By resource, what evicted runs had held since the fork, in hours of one core, byte or device.
        #[omit]
        pub lost_resource_hours: BTreeMap<String, f64>,
        /// Workloads that never finish, because their runtime is unknown.
        pub unknown_runtimes: u64,
        /// Later edits that an override masked.
        pub masked_inputs: u64,
        /// The first of their records.
        #[omit]
        pub masked: Vec<u64>,
        /// Inputs that the fork refused.
        pub skipped_inputs: u64,
        /// The first of them, with the reason.
        #[omit]
        pub skipped: Vec<String>,
    }
}

impl RunSummary {
    pub(super) fn of(run: &Run, focus: &Focus) -> RunSummary {
        let scope = &focus.scope;
        let open = focus.among(&run.lifecycles).filter(|lifecycle| lifecycle.end.is_none());
        let waiting =
            open.filter(|lifecycle| lifecycle.stages.last().is_some_and(|stage| stage.phase == Phase::Pending));
        let harm = focus.harm(&run.lifecycles, run.ended);
        let waited = focus
            .among(&run.lifecycles)
            .filter(|lifecycle| lifecycle.stages.iter().any(|stage| !stage.inherited || stage.waits()));
        let mut waits: Vec<_> = waited.map(|lifecycle| lifecycle.waited(focus.since, run.ended)).collect();
        waits.sort_unstable();
        let refused = run.refused.iter().filter(|(_, refused)| scope.sees(refused.kind, &refused.key));
        RunSummary {
            cycles: run.cycles,
            out_of_cycles: run.cut_after.is_some(),
            still_waiting: waiting.count() as u64,
            lost_resource_hours: sizes::lost_resource_hours(run, focus),
            evictions: harm.evictions,
            waited_ms: harm.waited.0,
            wait: Waits::of(&waits),
            unknown_runtimes: run.endless.iter().filter(|key| scope.sees(Kind::Workload, key)).count() as u64,
            masked_inputs: run.masked.len() as u64,
            masked: run.masked.iter().copied().take(SKIPPED_LISTED).collect(),
            skipped_inputs: refused.clone().count() as u64,
            skipped: refused.take(SKIPPED_LISTED).map(|(seq, refused)| format!("record {seq}, {refused}")).collect(),
        }
    }
}

impl QueueOutcomes {
    pub(super) fn of(runs: &[Run; 2]) -> Vec<QueueOutcomes> {
        let mut pairs: BTreeMap<&String, [QueueSummary; 2]> = BTreeMap::new();
        for (side, run) in runs.iter().enumerate() {
            for queue in &run.queues {
                let idle = || QueueSummary { cluster_queue: queue.cluster_queue.clone(), ..QueueSummary::default() };
                pairs.entry(&queue.cluster_queue).or_insert_with(|| [idle(), idle()])[side] = queue.clone();
            }
        }
        let outcomes = pairs.into_iter().map(|(name, [baseline, what_if])| QueueOutcomes {
            cluster_queue: name.clone(),
            differs: baseline != what_if,
            baseline,
            what_if,
        });
        let mut outcomes: Vec<_> = outcomes.collect();
        outcomes.sort_by_key(|queue| !queue.differs);
        outcomes
    }
}

impl WhatIf {
    /// Writes the summary and the notes.
    pub(super) fn explain(&mut self, Plan { script, is_cut, focus, .. }: &Plan, runs: &[Run; 2]) {
        self.summary = self.summary(script.requests.is_empty(), focus);
        let (baseline, what_if) = (&self.baseline, &self.what_if);
        let notes = [
            is_cut.then(|| format!("Inputs after record {} are left out: the limit is {RECORD_LIMIT}.", self.to.seq)),
            runs.iter().filter_map(|run| run.cut_after).max().map(|cycles| {
                let cycles = counted(cycles, "cycle");
                format!("A run reached its limit of {cycles}, so both runs stop at {}.", self.until)
            }),
            (script.requests.is_empty() && self.total > 0).then(|| NO_HISTORY.to_owned()),
            Some(what_if.unknown_runtimes.max(baseline.unknown_runtimes)).filter(|&count| count > 0).map(|count| {
                format!("The runtime of {} is unknown, and taken to be endless.", counted(count, "workload"))
            }),
            script.observed.then(|| "Another scheduler made the real decisions; both runs are usher's.".to_owned()),
            (script.adoptions > 0).then(|| format!("Both runs leave out {}.", counted(script.adoptions, "adoption"))),
            what_if.masked.first().map(|first| {
                let edits = counted(what_if.masked_inputs, "later edit");
                format!("The change masks {edits} of what it touches, from record {first}.")
            }),
            skipped("what-if", what_if),
            skipped("baseline", baseline),
        ];
        self.notes.extend(notes.into_iter().flatten());
    }

    fn summary(&self, has_no_history: bool, focus: &Focus) -> String {
        let has_end = focus.until.is_some() || self.truncated;
        let DifferenceCounts {
            evicted,
            spared,
            starts,
            never_starts,
            earlier,
            later,
            smaller,
            larger,
            added,
            removed,
            moved,
        } = self.counts;
        let counts = tallied(&[
            (evicted, "is evicted", "are evicted"),
            (spared, "is spared an eviction", "are spared an eviction"),
            (if has_end { starts } else { 0 }, "starts in time", "start in time"),
            (if has_end { never_starts } else { 0 }, "does not start in time", "do not start in time"),
            (if has_end { 0 } else { starts }, "gets to start", "get to start"),
            (if has_end { 0 } else { never_starts }, "never starts", "never start"),
            (earlier, "starts earlier", "start earlier"),
            (later, "starts later", "start later"),
            (smaller, "runs with fewer pods", "run with fewer pods"),
            (larger, "runs with more pods", "run with more pods"),
            (added, "is new", "are new"),
            (removed, "is never submitted", "are never submitted"),
            (moved, "runs elsewhere", "run elsewhere"),
        ]);
        let so_far = match (self.truncated, has_end) {
            (true, _) => " as far as the runs go".to_owned(),
            (false, true) => format!(" by {}", self.until),
            (false, false) => String::new(),
        };
        match &self.workloads[..self.workloads.len().min(self.total as usize)] {
            [] if has_no_history && !self.changes.is_empty() => {
                format!("The change was not put to the test. {NO_HISTORY}")
            }
            [] if self.changes.is_empty() => format!("Nothing was changed, and no workload fares differently{so_far}."),
            [] if self.workloads.len() == 1 => format!("{} would fare the same{so_far}.", self.workloads[0].workload),
            [] => format!("No workload would fare differently{so_far}."),
            [only] if self.total == 1 && focus.is_narrow() => {
                format!("{} would fare differently{so_far}: it {}.", only.workload, only.message)
            }
            [only] if self.total == 1 => {
                format!("Only {} would fare differently{so_far}: it {}.", only.workload, only.message)
            }
            _ => format!("{} workloads would fare differently{so_far}: {}.", self.total, listed(&counts)),
        }
    }
}

fn skipped(name: &str, run: &RunSummary) -> Option<String> {
    let first = run.skipped.first()?;
    Some(format!("The {name} skips {} that it refuses, such as {first}.", counted(run.skipped_inputs, "input")))
}
