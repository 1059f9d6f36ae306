//! What CONTRIBUTING.md promises. That page also gives the commands for the long runs.

mod access;
mod binary;
// The scenarios use the rest of it.
#[allow(dead_code)]
#[path = "../scenarios/harness/build.rs"]
mod build;
#[path = "../scenarios/random/coverage.rs"]
mod coverage;
mod damage;
mod fuzz;
mod golden;
mod kills;
mod large_requests;
mod operations;
mod policy;
mod simulation;
mod starts;
mod stories;
mod upgrades;

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use binary::list;
use build::Doc;
use usher_engine::model::Change;
use usher_manifests::{Names, Reader};

/// The seeds that a variable names as `N` or `A..B`.
fn seeds(variable: &str, default: u64) -> Range<u64> {
    let stated = std::env::var(variable).unwrap_or(default.to_string());
    let (first, end) = stated.split_once("..").unwrap_or(("0", &stated));
    first.parse().unwrap()..end.parse().unwrap()
}

#[track_caller]
fn try_each(seeds: Range<u64>, mut run: impl FnMut(u64)) {
    let failed: Vec<u64> = seeds.filter(|&seed| catch_unwind(AssertUnwindSafe(|| run(seed))).is_err()).collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}

fn changes(docs: impl IntoIterator<Item = Doc>) -> Vec<Change> {
    read(&list(docs).to_string())
}

fn read(manifests: &str) -> Vec<Change> {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("manifests", manifests.as_bytes()).unwrap();
    usher_replay::changes(reader.finish().unwrap().items).0
}
