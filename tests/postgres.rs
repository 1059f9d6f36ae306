//! The log on real PostgreSQL. Each test starts its own, on loopback, from the programs on PATH:
//!
//!     cargo test --test postgres -- --ignored --nocapture

// Other suites use the rest of these.
#[allow(dead_code)]
#[path = "faults/binary.rs"]
mod binary;
#[allow(dead_code)]
#[path = "console/browser.rs"]
mod browser;
#[allow(dead_code)]
#[path = "scenarios/harness/build.rs"]
mod build;
#[allow(dead_code)]
#[path = "../store/tests/store/fixtures.rs"]
mod fixtures;

#[path = "../store/tests/store/contract.rs"]
mod contract;

mod postgres {
    mod commands;
    mod connections;
    mod database;
    mod failover;
    mod followers;
    mod group;
    mod store;
}
