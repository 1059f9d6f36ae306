use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use usher_engine::State;
use usher_replay::export::{ExportQuery, export};
use usher_replay::history::{SpansQuery, spans};
use usher_replay::simulate::Evictions;
use usher_replay::whatif::{WhatIfRequest, whatif};
use usher_replay::{Past, verify};
use usher_store::Bundle;

use crate::exports::timeline;
use crate::scenario::*;

const SEEDS: u64 = 16;
const QUEUES: [&str; 3] = ["a", "b", "c"];

/// Submissions with priorities and runtimes, quota edits, and nodes that fail and return.
pub(crate) fn busy_cluster(rng: &mut Rng) -> Scenario {
    let mut scenario = Scenario::with_queues(&QUEUES.map(|name| (name, rng.u32(2..8))));
    scenario.evictions = if rng.bool() { Evictions::Instant } else { Evictions::Grace };
    scenario.on_nodes(4);
    let mut second = 0;
    for step in 0..40 {
        second += rng.i64(0..20);
        let name = QUEUES[rng.usize(..QUEUES.len())];
        let mut submission = lasting(workload(&format!("{name}/w{step}"), rng.u32(1..7)), rng.u32(5..120));
        submission["spec"]["priority"] = json!(rng.u32(0..3));
        scenario.at(second).apply(match rng.u32(0..10) {
            0 => queue(name, rng.u32(2..8)),
            1 => node(&format!("n{}", rng.u32(1..=4)), rng.bool()),
            _ => submission,
        });
    }
    scenario
}

fn head(past: &Past) -> u64 {
    past.history().last().unwrap().seq()
}

/// Each workload's states, with the time at which each began.
fn courses(past: &Past) -> Vec<String> {
    let workloads = spans(past, &SpansQuery::default(), NOW, &all()).unwrap().items;
    let intervals = workloads.iter().flat_map(|workload| workload.intervals.iter().map(move |at| (workload, at)));
    intervals
        .map(|(workload, at)| format!("{} {} {:?} {:?}", workload.name, at.state, at.from.time, at.message))
        .collect()
}

#[test]
fn a_what_if_with_no_change_reports_no_difference() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let past = busy_cluster(&mut rng).run();
        let request = WhatIfRequest { at: Some(rng.u64(0..=head(&past)).to_string()), ..WhatIfRequest::default() };
        let report = whatif(&past, &request, NOW, &all(), &Default::default()).unwrap();
        assert_eq!((report.total, report.baseline.skipped_inputs), (0, 0), "seed {seed}");
        assert!(report.queues.iter().all(|queue| !queue.differs) && report.baseline == report.what_if, "seed {seed}");
    }
}

#[test]
fn the_unchanged_rerun_decides_as_the_log_did() {
    for seed in 0..SEEDS {
        let past = busy_cluster(&mut Rng::with_seed(seed)).run();
        let request = WhatIfRequest { at: Some("1".into()), ..WhatIfRequest::default() };
        let report = whatif(&past, &request, NOW, &all(), &Default::default()).unwrap();
        let real = usher_replay::history::incident(&past, &Default::default(), NOW, &all()).unwrap();
        let rerun = report.queues.iter().map(|queue| (queue.baseline.admissions, queue.baseline.evictions));
        let rerun = rerun.fold((0, 0), |sum, queue| (sum.0 + queue.0, sum.1 + queue.1));
        assert_eq!(rerun, (real.counts.admissions, real.counts.evictions), "seed {seed}");
        assert_eq!(report.baseline.cycles, real.cycles, "seed {seed}");
    }
}

#[test]
fn a_bundles_states_equal_the_sources() {
    let dir = tempfile::tempdir().unwrap();
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (past, path) = (busy_cluster(&mut rng).run(), dir.path().join(format!("{seed}.usher")));
        let from = rng.u64(1..=head(&past));
        let to = rng.u64(from..=head(&past));
        let query = ExportQuery { from: Some(from.to_string()), to: Some(to.to_string()), timeline: None };
        export(&past, &query, NOW, &path).unwrap();
        let bundle = Past::offline(Arc::new(Bundle::open(&path).unwrap()));
        assert!(verify(bundle.history(), None, 1, &|_| ()).unwrap().verified, "seed {seed}");
        for seq in from..=to {
            let [copy, source] = [&bundle, &past].map(|past| State::clone(&past.state_at(seq).unwrap()).digest());
            assert_eq!(copy, source, "seed {seed}, record {seq}");
        }
    }
}

#[test]
fn a_whole_log_as_a_timeline_simulates_to_the_same_courses() {
    for seed in 0..SEEDS {
        let scenario = busy_cluster(&mut Rng::with_seed(seed));
        let past = scenario.run();
        assert_eq!(courses(&simulated(&timeline(&past, None), scenario.evictions)), courses(&past), "seed {seed}");
    }
}
