//! How each workload's course differs between two runs.

use std::collections::{BTreeMap, BTreeSet};

use usher_engine::model::{Eviction, Key, Span, Timestamp};
use usher_manifests::{format_span, format_time};

use super::Focus;
use super::run::Run;
use crate::codes::Difference;
use crate::history::{Lifecycle, Stage, moved};
use crate::view::{EvictionView, WorkloadState, view};
use crate::{Scope, words};

view! {
    pub struct WorkloadDifference {
        pub workload: String,
        #[omit]
        pub cluster_queue: Option<String>,
        /// `Evicted` or `Spared`; `Starts` or `NeverStarts`, for a start that only one outcome has; `Earlier` or `Later`;
        /// `Smaller` or `Larger`, where its size first differs; `Added` or `Removed`, if only one outcome has the
        /// workload; `Moved`, to other flavors or nodes; or `Same`, for one that was asked about.
        pub difference: Difference as String,
        pub message: String,
        /// How much later the first start that differs comes; negative if it comes earlier.
        #[omit]
        pub shift_ms: Option<i64>,
        pub baseline: Option<RunOutcome>,
        pub what_if: Option<RunOutcome>,
    }
}

view! {
    /// What became of a workload in one run.
    #[schema(as = Course)]
    pub struct RunOutcome {
        /// At the end. A deleted workload counts as finished.
        pub state: WorkloadState,
        /// It held quota at the fork.
        #[omit]
        pub running_at_fork: bool,
        /// When it was first given quota after the fork, and when last.
        #[omit]
        pub started: Option<String>,
        #[omit]
        pub restarted: Option<String>,
        #[omit]
        pub finished: Option<String>,
        /// Time spent waiting after the fork, for quota or for its admission checks.
        pub waited_ms: u64,
        pub evictions: u64,
        /// The first after the fork.
        #[omit]
        pub eviction: Option<EvictionView>,
        /// How often it was told to give up some of its pods.
        #[omit]
        pub shrinks: u64,
        /// Its size when it last held quota.
        #[omit]
        pub pods: u64,
    }
}

view! {
    /// Workloads by their `difference`.
    pub struct DifferenceCounts {
        pub evicted: u64,
        pub spared: u64,
        pub starts: u64,
        pub never_starts: u64,
        pub earlier: u64,
        pub later: u64,
        #[omit]
        pub smaller: u64,
        #[omit]
        pub larger: u64,
        pub added: u64,
        pub removed: u64,
        pub moved: u64,
    }
}

impl DifferenceCounts {
    pub(super) fn of(differences: &[WorkloadDifference]) -> DifferenceCounts {
        let count = |code| differences.iter().filter(|found| found.difference == code).count() as u64;
        DifferenceCounts {
            evicted: count(Difference::Evicted),
            spared: count(Difference::Spared),
            starts: count(Difference::Starts),
            never_starts: count(Difference::NeverStarts),
            earlier: count(Difference::Earlier),
            later: count(Difference::Later),
            smaller: count(Difference::Smaller),
            larger: count(Difference::Larger),
            added: count(Difference::Added),
            removed: count(Difference::Removed),
            moved: count(Difference::Moved),
        }
    }
}

/// The gravest first. Both runs are compared up to `until`.
pub(super) fn differences(runs: [&Run; 2], until: Timestamp, focus: &Focus) -> Vec<WorkloadDifference> {
    let is_cut = runs.iter().any(|run| run.cut_after.is_some());
    let focus = &focus.ending(is_cut.then_some(until));
    let mut by_name: BTreeMap<&Key, [Vec<Seen>; 2]> = BTreeMap::new();
    for (side, run) in runs.iter().enumerate() {
        for lifecycle in run.lifecycles.iter().filter(|lifecycle| focus.holds(lifecycle)) {
            by_name.entry(&lifecycle.key).or_default()[side].extend(Seen::of(lifecycle, until));
        }
    }
    let pairs =
        by_name.values().flat_map(|[old, new]| (0..old.len().max(new.len())).map(|at| (old.get(at), new.get(at))));
    // One that ends before the period in only one run is still the same workload.
    let pairs = pairs.filter(|(old, new)| old.iter().chain(new).any(|seen| focus.reaches(seen.lifecycle)));
    let mut found: Vec<_> = pairs.filter_map(|(old, new)| difference(old, new, focus)).collect();
    found.sort_by_key(|found| (found.difference.clone(), -found.shift_ms.unwrap_or(0).saturating_abs()));
    found
}

/// A life as far as it is compared.
struct Seen<'a> {
    lifecycle: &'a Lifecycle,
    until: Timestamp,
    starts: Vec<&'a Stage>,
    evictions: Vec<&'a Eviction>,
}

impl<'a> Seen<'a> {
    fn of(lifecycle: &'a Lifecycle, until: Timestamp) -> Option<Seen<'a>> {
        let is_known = |stage: &&Stage| stage.inherited || stage.from.time <= until;
        lifecycle.stages.first().filter(is_known)?;
        let evictions = lifecycle.evictions().filter(|eviction| eviction.at <= until).collect();
        Some(Seen { lifecycle, until, starts: lifecycle.starts().filter(is_known).collect(), evictions })
    }

    /// The stage that it is in once the cycles of an instant are over.
    fn stage_at(&self, time: Timestamp) -> Option<&'a Stage> {
        let stages = &self.lifecycle.stages;
        let has_ended = self.lifecycle.end.is_some_and(|(end, _)| end.time <= time);
        stages[..stages.partition_point(|stage| stage.from.time <= time)].last().filter(|_| !has_ended)
    }

    fn run_outcome(&self, scope: &Scope) -> RunOutcome {
        let end = self.lifecycle.end.map(|(at, _)| at.time).filter(|&time| time <= self.until);
        let stages: Vec<_> = self.lifecycle.stages_until(self.until).map(|(stage, _)| stage).collect();
        let mut starts = self.starts.iter().filter(|stage| !stage.inherited).map(|stage| format_time(stage.from.time));
        RunOutcome {
            state: stages.last().filter(|_| end.is_none()).map_or(WorkloadState::Finished, |stage| stage.phase.into()),
            running_at_fork: self.starts.first().is_some_and(|stage| stage.inherited),
            started: starts.next(),
            restarted: starts.next_back(),
            finished: end.map(format_time),
            waited_ms: self.lifecycle.waited(Timestamp::MIN, self.until).0,
            evictions: self.evictions.len() as u64,
            shrinks: self.lifecycle.shrinks().filter(|shrink| shrink.at <= self.until).count() as u64,
            pods: stages.iter().rev().map(|stage| stage.pods()).find(|&pods| pods > 0).unwrap_or(0),
            eviction: self.evictions.first().map(|eviction| EvictionView::of(eviction, scope)),
        }
    }
}

fn difference(old: Option<&Seen>, new: Option<&Seen>, focus: &Focus) -> Option<WorkloadDifference> {
    let scope = &focus.scope;
    let (code, message, shift_ms) = match (old, new) {
        (Some(old), Some(new)) => match (in_evictions(old, new, scope), in_starts(old, new, focus)) {
            (Some((code, message)), start) => (code, message, start.and_then(|(.., shift)| shift)),
            (None, Some(start)) => start,
            (None, None) if focus.names(&new.lifecycle.key) => (Difference::Same, "fares the same".to_owned(), None),
            (None, None) => return None,
        },
        (None, Some(new)) => {
            let wait = new.starts.first().map(|start| start.from.time.since(new.lifecycle.stages[0].from.time));
            let fate = wait.map_or("never starts".to_owned(), |wait| format!("starts {}", after(wait)));
            (Difference::Added, format!("is submitted, and {fate}"), None)
        }
        (_, None) => (Difference::Removed, "is never submitted".to_owned(), None),
    };
    let lifecycle = new.or(old)?.lifecycle;
    Some(WorkloadDifference {
        workload: lifecycle.key.to_string(),
        cluster_queue: lifecycle.cluster_queue.as_ref().map(ToString::to_string),
        difference: code,
        message,
        shift_ms,
        baseline: old.map(|seen| seen.run_outcome(scope)),
        what_if: new.map(|seen| seen.run_outcome(scope)),
    })
}

fn in_evictions(old: &Seen, new: &Seen, scope: &Scope) -> Option<(Difference, String)> {
    let (was, is) = (old.evictions.len(), new.evictions.len());
    let why = |eviction: &Eviction| words::eviction(&eviction.reason, scope).1;
    let times = format!("is evicted {}, not {was}", words::counted(is as u64, "time"));
    Some(match (was, is) {
        _ if was == is => return None,
        (0, _) => (Difference::Evicted, format!("is evicted: {}", why(new.evictions[0]))),
        (_, 0) => {
            let shrinks = new.lifecycle.shrinks().any(|shrink| shrink.at == old.evictions[0].at);
            let fate = if shrinks { "loses only some of its pods" } else { "is spared" };
            (Difference::Spared, format!("{fate}; otherwise {}", why(old.evictions[0])))
        }
        _ => (if is > was { Difference::Evicted } else { Difference::Spared }, times),
    })
}

fn in_starts(old: &Seen, new: &Seen, focus: &Focus) -> Option<(Difference, String, Option<i64>)> {
    let time = |seen: &Seen, nth: usize| seen.starts.get(nth).map(|stage| stage.from.time);
    let Some(nth) = (0..old.starts.len().max(new.starts.len())).find(|&nth| time(old, nth) != time(new, nth)) else {
        if let Some((code, message)) = in_sizes(old, new, &focus.scope) {
            return Some((code, message, None));
        }
        let (old, new) = old.starts.iter().zip(&new.starts).find(|(old, new)| old.admission != new.admission)?;
        return Some((
            Difference::Moved,
            format!("runs elsewhere: {}", moved(old.admission.as_ref()?, new.admission.as_ref()?)),
            None,
        ));
    };
    let starts = if nth == 0 { "starts" } else { "restarts" };
    Some(match (time(old, nth), time(new, nth)) {
        (Some(was), Some(is)) => {
            let (code, shift) =
                if is < was { (Difference::Earlier, was.since(is)) } else { (Difference::Later, is.since(was)) };
            let message = format!("{starts} {} {}", format_span(shift), code.as_str().to_lowercase());
            (code, message, Some(is.0.saturating_sub(was.0)))
        }
        (None, _) if focus.until.is_some() => {
            (Difference::Starts, format!("{starts} by {}, and otherwise does not", format_time(new.until)), None)
        }
        (_, None) if focus.until.is_some() => {
            let started = if nth == 0 { "started" } else { "restarted" };
            (Difference::NeverStarts, format!("has not {started} by {}", format_time(new.until)), None)
        }
        (None, _) => (Difference::Starts, format!("{starts}, and otherwise does not"), None),
        (_, None) => (Difference::NeverStarts, format!("never {starts}"), None),
    })
}

/// The first instant at which it runs in both, with other numbers of pods.
fn in_sizes(old: &Seen, new: &Seen, scope: &Scope) -> Option<(Difference, String)> {
    let changes = old.lifecycle.stages.iter().chain(&new.lifecycle.stages).map(|stage| stage.from.time);
    let times: BTreeSet<Timestamp> = changes.filter(|&time| time <= old.until).collect();
    let (time, was, is) = times.into_iter().find_map(|time| {
        let (was, is) = (old.stage_at(time)?.pods(), new.stage_at(time)?.pods());
        (was != is && was.min(is) > 0).then_some((time, was, is))
    })?;
    let (code, smaller, joint) =
        if is < was { (Difference::Smaller, new, ":") } else { (Difference::Larger, old, "; otherwise") };
    let shrink = smaller.lifecycle.shrinks().find(|shrink| shrink.at == time);
    let why = shrink.map(|shrink| format!("{joint} {}", words::eviction(&shrink.reason, scope).1)).unwrap_or_default();
    Some((code, format!("runs {}, not {was}, from {}{why}", words::counted(is, "pod"), format_time(time))))
}

fn after(wait: Span) -> String {
    if wait == Span(0) { "at once".to_owned() } else { format!("after {}", format_span(wait)) }
}
