//! `cargo bench --bench engine [NAME]...` measures the engine and the log. docs/performance.md has the figures.
//!
//! Each benchmark runs in a process of its own, so that its peak memory is its own.

mod backlog;
mod cluster;
mod history;
mod measure;
mod placement;
mod restart;
mod scale;
mod served;

use std::process::Command;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BENCHMARKS: [(&str, fn()); 13] = [
    ("backlog", backlog::admissions),
    ("log-bytes", backlog::log_bytes),
    ("large-gang", placement::large_gang),
    ("preempting-cycle", placement::preempting_cycle),
    ("pod-sets", placement::several_pod_sets),
    ("new-shapes", placement::new_shapes),
    ("million-few-shapes", scale::few_shapes),
    ("million-distinct-shapes", scale::distinct_shapes),
    ("million-placed", scale::few_shapes_on_nodes),
    ("steady-memory", history::steady_memory),
    ("long-log", history::long_log),
    ("scrape", served::scrape),
    ("run", served::run_true),
];

fn main() -> std::io::Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let chosen: Vec<_> =
        BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name)).collect();
    match chosen[..] {
        [] => println!("the benchmarks are: {}", BENCHMARKS.map(|(name, _)| name).join(", ")),
        [(name, run)] => {
            println!("{name}");
            run();
        }
        _ => {
            for (name, _) in chosen {
                assert!(Command::new(std::env::current_exe()?).arg(name).status()?.success(), "{name} failed");
            }
        }
    }
    Ok(())
}
