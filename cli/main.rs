//! The `usher` command: argument parsing and terminal output. All else is in the crates below it.

mod commands;
mod error;
mod explanation;
mod input;
mod narrative;
mod object_tables;
mod output;
mod progress;
mod source;
mod tables;

use std::process::ExitCode;

use clap::Parser;

/// Most of the engine's time outside hashing goes to small allocations.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Admission for batch and GPU clusters that can replay and explain every decision.
#[derive(Parser)]
#[command(
    name = "usher",
    version,
    after_help = "Start with `usher demo`. Exit status: 0 done, 1 refused or a check failed, 2 wrong usage."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    Cli::parse().command.run().map_or_else(|error| error.report(), |()| ExitCode::SUCCESS)
}
