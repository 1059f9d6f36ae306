//! What a change does to workloads of each size, and to the work that evictions lose.

use std::collections::BTreeMap;

use usher_engine::model::Name;

use super::Focus;
use super::run::Run;
use crate::history::Lifecycle;
use crate::resources::hours;
use crate::view::view;

/// The most accelerators of each size, and its name.
const SIZES: [(u64, &str); 5] = [(0, "0"), (1, "1"), (8, "2-8"), (63, "9-63"), (u64::MAX, "64+")];

view! {
    pub struct SizeOutcomes {
        /// The GPUs, or other accelerators, that each asks for: `0`, `1`, `2-8`, `9-63` or `64+`.
        pub size: String,
        pub baseline: SizeWaits,
        pub what_if: SizeWaits,
        /// What really happened, if another scheduler decided.
        #[omit]
        pub recorded: Option<SizeWaits>,
    }
}

view! {
    /// Time spent waiting after the fork. One that still waits counts up to the end.
    pub struct SizeWaits {
        pub workloads: u64,
        pub mean_ms: u64,
        pub max_ms: u64,
    }
}

pub(super) fn waits_by_size(runs: &[Run; 2], recorded: Option<&[Lifecycle]>, focus: &Focus) -> Vec<SizeOutcomes> {
    let by_size = |lifecycles| {
        let mut waits: [Vec<u64>; SIZES.len()] = Default::default();
        for lifecycle in focus.among(lifecycles) {
            let size = SIZES.partition_point(|&(most, _)| most < lifecycle.accelerators());
            waits[size].push(lifecycle.waited(focus.since, runs[0].ended).0);
        }
        waits.map(|waits| SizeWaits {
            workloads: waits.len() as u64,
            mean_ms: (waits.iter().map(|&wait| u128::from(wait)).sum::<u128>() / waits.len().max(1) as u128) as u64,
            max_ms: waits.into_iter().max().unwrap_or(0),
        })
    };
    let ([baseline, what_if], recorded) = (runs.each_ref().map(|run| by_size(&run.lifecycles)), recorded.map(by_size));
    let all = SIZES.iter().enumerate().map(|(nth, (_, size))| SizeOutcomes {
        size: (*size).to_owned(),
        baseline: baseline[nth].clone(),
        what_if: what_if[nth].clone(),
        recorded: recorded.as_ref().map(|recorded| recorded[nth].clone()),
    });
    all.filter(|size| size.baseline.workloads + size.what_if.workloads > 0).collect()
}

/// By resource, what runs held after the fork that were then evicted to run again.
pub(super) fn lost_resource_hours(run: &Run, focus: &Focus) -> BTreeMap<String, f64> {
    let mut lost: BTreeMap<&Name, i128> = BTreeMap::new();
    for (charge, span) in focus.among(&run.lifecycles).flat_map(|lifecycle| lifecycle.lost(focus.since, run.ended)) {
        let area = lost.entry(&charge.resource).or_default();
        *area = area.saturating_add(i128::from(charge.amount) * i128::from(span.0));
    }
    lost.retain(|_, area| *area > 0);
    lost.into_iter().map(|(resource, area)| (resource.to_string(), hours(resource, area))).collect()
}
