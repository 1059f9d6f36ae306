//! A module for each command, or for a few that belong together.

mod accounting;
mod apply;
mod bench;
mod bridge;
mod bundle;
mod demo;
mod diff;
mod get;
mod history;
mod import;
mod incident;
mod join;
mod log;
mod maintenance;
mod postmortem;
mod replay;
#[cfg(unix)]
mod run;
mod serve;
mod shadow;
mod signal;
mod simulate;
mod submit;
mod token;
mod verify;
mod wait;
mod whatif;
mod why;

use clap::{CommandFactory, Subcommand};

use crate::error::Result;
use crate::output::Screen;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Serve a small GPU cluster with an incident to look into
    Demo(demo::Demo),
    /// Run a server
    Serve(serve::Serve),
    /// Register this machine as a Node, with its CPUs, memory and GPUs
    Join(join::Join),
    /// Run a command on this machine once it is admitted
    #[cfg(unix)]
    Run(Box<run::Run>),
    #[cfg(unix)]
    #[command(hide = true)]
    Keep(run::Keep),
    /// Create or update objects and workloads from manifests
    Apply(apply::Apply),
    /// Submit a workload of one PodSet
    Submit(submit::Submit),
    /// List workloads, quotas, ranks, or objects of any kind
    Get(get::Get),
    /// Explain why a workload runs, waits or was evicted, and what would admit it
    #[command(visible_alias = "describe")]
    Why(why::Why),
    /// Delete objects or workloads
    Delete(apply::Delete),
    /// Report that a workload has ended, which frees its quota
    Finish(signal::Finish),
    /// Report that a workload is ready or has stopped, or answer an admission check
    Report(signal::Report),
    /// Take a workload out of its queue, and evict it if it runs
    Deactivate(signal::Target),
    /// Queue a deactivated workload again
    Activate(signal::Target),
    /// Wait until a workload is in some state
    Wait(wait::Wait),
    /// Find what went wrong, and prove its cause
    Postmortem(postmortem::Postmortem),
    /// Tell what has happened to a workload, a queue, a node or any other object
    History(history::History),
    /// Compare the objects, usage and admissions at two positions
    Diff(diff::Diff),
    /// Rerun history without some records or with other quotas, and compare
    Whatif(Box<whatif::WhatIf>),
    /// Sum what each team held, borrowed and lost, and what it cost
    Accounting(accounting::Accounting),
    /// Record a Kubernetes cluster, or run its admissions
    Bridge(bridge::Bridge),
    /// Show where usher would decide otherwise than the scheduler that it records
    Shadow(shadow::Shadow),
    /// Show the records of the log
    Log(log::Log),
    /// Decide past cycles again, and show them
    Replay(replay::Replay),
    /// Check a log's hash chain and decide every cycle again
    Verify(verify::Verify),
    /// Run the engine on a virtual clock over manifests and timelines
    Simulate(simulate::Simulate),
    /// Write a window of history to one file, as a bundle or a timeline
    Export(bundle::Export),
    /// Make a log of a bundle, of Slurm's accounting, or of a CSV of jobs
    Import(import::Import),
    /// Copy a data directory, which a server may be using
    Backup(maintenance::Backup),
    /// Make a data directory from a backup
    Restore(maintenance::Restore),
    /// Move the records before a position to an archive
    Prune(maintenance::Prune),
    /// Copy the intact start of a damaged log
    Salvage(maintenance::Salvage),
    /// Create, list and revoke the tokens that a server accepts
    Token(token::Token),
    /// Measure durable submissions over REST
    Bench(bench::Bench),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {
            Command::Demo(command) => command.run(),
            Command::Serve(command) => command.run(),
            Command::Join(command) => command.run(),
            #[cfg(unix)]
            Command::Run(command) => command.run(),
            #[cfg(unix)]
            Command::Keep(command) => command.run(),
            Command::Apply(command) => command.run(),
            Command::Submit(command) => command.run(),
            Command::Get(command) => command.run(),
            Command::Why(command) => command.run(),
            Command::Delete(command) => command.run(),
            Command::Finish(command) => command.run(),
            Command::Report(command) => command.run(),
            Command::Deactivate(target) => target.send_signal(usher_api::Client::deactivate),
            Command::Activate(target) => target.send_signal(usher_api::Client::activate),
            Command::Wait(command) => command.run(),
            Command::Postmortem(command) => command.run(),
            Command::History(command) => command.run(),
            Command::Diff(command) => command.run(),
            Command::Whatif(command) => command.run(),
            Command::Accounting(command) => command.run(),
            Command::Bridge(command) => command.run(),
            Command::Shadow(command) => command.run(),
            Command::Log(command) => command.run(),
            Command::Replay(command) => command.run(),
            Command::Verify(command) => command.run(),
            Command::Simulate(command) => command.run(),
            Command::Export(command) => command.run(),
            Command::Import(command) => command.run(),
            Command::Backup(command) => command.run(),
            Command::Restore(command) => command.run(),
            Command::Prune(command) => command.run(),
            Command::Salvage(command) => command.run(),
            Command::Token(command) => command.run(),
            Command::Bench(command) => command.run(),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut crate::Cli::command(), "usher", &mut script);
                Screen::new().raw(&script)
            }
        }
    }
}
