//! The `usher` command: argument parsing and terminal output. All else is in the crates below it.

mod commands;
mod document;
mod error;
mod escape;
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
    let ran = refuse_stray_connection_string().and_then(|()| Cli::parse().command.run());
    ran.map_or_else(|error| error.report(), |()| ExitCode::SUCCESS)
}

/// Anywhere but after `--store`, it would end up in a message or in a file's name, with its password.
fn refuse_stray_connection_string() -> error::Result {
    let words: Vec<String> =
        std::env::args_os().map(|word| word.to_string_lossy().into_owned()).take_while(|word| word != "--").collect();
    let is_stray = |[before, word]: &[String; 2]| {
        let (flag, value) = word.split_once('=').filter(|_| word.starts_with('-')).unwrap_or((before, word));
        let holds_url = ["postgres://", "postgresql://"].iter().any(|scheme| value.contains(scheme));
        flag != "--store" && (holds_url || word.starts_with("password="))
    };
    if words.array_windows().any(is_stray) {
        return Err(error::Error::usage(
            "a connection string is out of place",
            "it goes after --store, as one postgres:// URL",
        ));
    }
    Ok(())
}
