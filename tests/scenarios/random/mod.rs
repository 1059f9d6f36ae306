//! Random clusters and random histories. The harness holds the invariants at every step.
//!
//! `USHER_SEEDS=2000` runs more seeds, `USHER_SEEDS=17..18` just one, and `USHER_SHOW_LOG=1` prints a failing log.

mod backfill;
mod coverage;
mod dice;
mod explanations;
mod golden;

use std::ops::Range;
use std::panic::catch_unwind;

use fastrand::Rng;

use dice::{Dice, Features};

const STEPS: usize = 60;

#[test]
fn invariants_hold_under_quota() {
    run(|_| Features::default());
}

#[test]
fn invariants_hold_under_fair_sharing() {
    run(|_| Features { fair: true, ..Features::default() });
}

#[test]
fn invariants_hold_on_a_topology() {
    run(|rng| Features { topology: true, fair: rng.bool(), ..Features::default() });
}

#[test]
fn invariants_hold_with_checks_and_timers() {
    run(|rng| Features { timers: true, topology: rng.bool(), ..Features::default() });
}

#[test]
fn invariants_hold_with_gangs_and_everything_else() {
    run(|rng| Features {
        gangs: true,
        topology: rng.bool(),
        fair: rng.bool(),
        timers: rng.bool(),
        ..Features::default()
    });
}

#[test]
fn invariants_hold_where_pods_are_kept_apart() {
    run(|rng| Features {
        separation: true,
        topology: true,
        fair: rng.bool(),
        timers: rng.bool(),
        ..Features::default()
    });
}

#[test]
fn invariants_hold_in_a_crowd() {
    // Each history costs as much as ten others.
    let with = |rng: &mut Rng| Features { crowd: true, topology: rng.bool(), fair: rng.bool(), ..Features::default() };
    run_seeds(seeds().step_by(10), with);
}

fn seeds() -> Range<u64> {
    let stated = std::env::var("USHER_SEEDS").unwrap_or("6".into());
    let (first, end) = stated.split_once("..").unwrap_or(("0", &stated));
    first.parse().unwrap()..end.parse().unwrap()
}

fn run(features: fn(&mut Rng) -> Features) {
    run_seeds(seeds(), features);
}

fn run_seeds(seeds: impl Iterator<Item = u64>, features: fn(&mut Rng) -> Features) {
    let admissions_of = |(seed, policy)| {
        let mut cluster = Dice::history(seed, |rng| Features { policy, ..features(rng) }, STEPS);
        cluster.assert_preemptions_stop();
        cluster.admissions().len()
    };
    let runs = seeds.flat_map(|seed| [(seed, false), (seed, true)]);
    let outcomes: Vec<_> = runs.map(|run| catch_unwind(|| admissions_of(run)).map_err(|_| run)).collect();
    let failed: Vec<_> = outcomes.iter().filter_map(|outcome| outcome.err()).collect();
    assert!(failed.is_empty(), "these seeds fail, with a policy or without: {failed:?}");
    assert!(outcomes.iter().flatten().sum::<usize>() >= outcomes.len(), "the histories admit next to nothing");
}
