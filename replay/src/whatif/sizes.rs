//! What a change does to workloads of each size, and to the work that evictions lose.

use std::collections::BTreeMap;

use usher_engine::Phase;
use usher_engine::model::{AfterEviction, Kind, Span, Timestamp, nanos_per_amount};

use super::run::Run;
use crate::Scope;
use crate::history::{Lifecycle, Stage};
use crate::view::view;

/// The most accelerators of each size, and its name.
const SIZES: [(u64, &str); 5] = [(0, "0"), (1, "1"), (8, "2-8"), (63, "9-63"), (u64::MAX, "64+")];

view! {
    pub struct SizeOutcomes {
        /// The GPUs, or other accelerators, that each asks for: `0`, `1`, `2-8`, `9-63` or `64+`.
        pub size: String,
        pub baseline: SizeWaits,
        pub what_if: SizeWaits,
    }
}

view! {
    /// Time spent pending after the fork. One that still waits counts up to the end.
    pub struct SizeWaits {
        pub workloads: u64,
        pub mean_ms: u64,
        pub max_ms: u64,
    }
}

pub(super) fn waits_by_size(runs: &[Run; 2], until: Timestamp, scope: &Scope) -> Vec<SizeOutcomes> {
    let [baseline, what_if] = runs.each_ref().map(|run| {
        let mut waits: [Vec<u64>; SIZES.len()] = Default::default();
        for lifecycle in seen(run, scope) {
            let pending = stages(lifecycle, until).filter(|(stage, _)| stage.phase == Phase::Pending);
            let size = SIZES.partition_point(|&(most, _)| most < lifecycle.accelerators);
            waits[size].push(pending.map(|(_, span)| span.0).sum());
        }
        waits.map(|waits| SizeWaits {
            workloads: waits.len() as u64,
            mean_ms: (waits.iter().map(|&wait| u128::from(wait)).sum::<u128>() / waits.len().max(1) as u128) as u64,
            max_ms: waits.into_iter().max().unwrap_or(0),
        })
    });
    let sizes = SIZES.iter().zip(baseline.into_iter().zip(what_if));
    let all =
        sizes.map(|((_, size), (baseline, what_if))| SizeOutcomes { size: (*size).to_owned(), baseline, what_if });
    all.filter(|size| size.baseline.workloads + size.what_if.workloads > 0).collect()
}

/// By resource, what runs held after the fork that were then evicted to run again.
pub(super) fn lost_resource_hours(run: &Run, until: Timestamp, scope: &Scope) -> BTreeMap<String, f64> {
    let mut lost: BTreeMap<String, f64> = BTreeMap::new();
    for lifecycle in seen(run, scope) {
        let is_cut_short = |stage: &Stage| stage.eviction.as_ref().is_some_and(|it| it.then != AfterEviction::Fail);
        let evicted = stages(lifecycle, until).filter(|(stage, _)| is_cut_short(stage));
        let attempts: Vec<u32> = evicted.map(|(stage, _)| stage.attempt).collect();
        let was_lost = |stage: &Stage| stage.phase == Phase::Admitted && attempts.binary_search(&stage.attempt).is_ok();
        for (stage, span) in stages(lifecycle, until).filter(|(stage, _)| was_lost(stage)) {
            for charge in stage.admission.iter().flat_map(|held| &held.pod_sets).flat_map(|held| &held.charges) {
                let units = charge.amount as f64 * nanos_per_amount(&charge.resource) as f64 / 1e9;
                *lost.entry(charge.resource.to_string()).or_default() += units * span.0 as f64 / 3_600_000.0;
            }
        }
    }
    lost.retain(|_, hours| *hours > 0.0);
    lost
}

fn seen<'a>(run: &'a Run, scope: &Scope) -> impl Iterator<Item = &'a Lifecycle> {
    run.lifecycles.iter().filter(|lifecycle| scope.sees(Kind::Workload, &lifecycle.key))
}

/// Each with how long it lasted, up to `until`.
pub(super) fn stages(lifecycle: &Lifecycle, until: Timestamp) -> impl Iterator<Item = (&Stage, Span)> {
    let last_end = lifecycle.end.map_or(until, |(at, _)| at.time);
    let ends = lifecycle.stages.iter().skip(1).map(|next| next.from.time).chain([last_end]);
    let known = lifecycle.stages.iter().zip(ends).filter(move |(stage, _)| stage.inherited || stage.from.time <= until);
    known.map(move |(stage, end)| (stage, end.min(until).since(stage.from.time)))
}
