//! One module for each command.

mod simulate;

use clap::Subcommand;

use crate::error::Result;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the engine on a virtual clock over manifests and timelines
    Simulate(simulate::Simulate),
}

impl Command {
    pub(crate) fn run(self) -> Result {
        match self {
            Command::Simulate(command) => command.run(),
        }
    }
}
