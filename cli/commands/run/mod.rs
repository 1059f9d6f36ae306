//! Runs a command on this machine, under a claim on its workload.

mod keeper;
mod link;
mod supervisor;
mod terminal;

use std::ffi::OsString;
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH};
use signal_hook::iterator::Signals;
use usher_api::ClientOptions;
use usher_api::wire::Claim;
use usher_engine::model::{HOSTNAME_LABEL, Span};
use usher_manifests::{SubmittedClaim, parse_span};

pub(crate) use keeper::Keep;

use super::join::{self, Machine};
use super::submit::Work;
use crate::error::{Error, Result};
use crate::output::note;
use crate::source::Connection;
use link::Link;
use supervisor::{Event, Supervisor};

#[derive(Args)]
#[command(after_help = "Example: usher run -r nvidia.com/gpu=2 -- python train.py\n\
    The exit status is the command's. The command and its environment never reach the server.")]
pub(crate) struct Run {
    #[command(flatten)]
    work: Work,
    /// After an eviction, fail instead of queueing and starting again
    #[arg(long)]
    no_requeue: bool,
    /// How long this process may be out of touch before its quota is taken back
    #[arg(long, value_name = "DURATION", value_parser = parse_span, default_value = "45s")]
    lease: Span,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    connection: Connection,
    #[arg(last = true, required = true, help_heading = None)]
    command: Vec<OsString>,
}

impl Run {
    pub(crate) fn run(self) -> Result {
        let (mut submission, node) = (self.work.submission("run-")?, self.machine.name()?);
        if submission.pod_sets[0].count != Some(1) {
            let hint =
                "ask for all that it needs with -r; a gang across machines needs Kubernetes or a runner of your own";
            return Err(Error::usage("usher run starts one process, so --count must be 1", hint));
        }
        // Better now than after hours in the queue.
        if which::which(&self.command[0]).is_err() {
            let exists =
                std::path::Path::new(&self.command[0]).exists() && self.command[0].as_encoded_bytes().contains(&b'/');
            let (cause, status) =
                if exists { ("it is not an executable file", 126) } else { ("there is no such command", 127) };
            note("error", format!("cannot run {}: {cause}", self.command[0].display()));
            return Err(Error::Exited(status));
        }
        let client =
            self.connection.client_with(ClientOptions { timeout: Some(link::TIMEOUT), ..ClientOptions::default() })?;
        let unknown = || Error::failed(format!("there is no Node {node}"), "run `usher join` on this machine first");
        let manifest = join::registered(&client, &node)?.ok_or_else(unknown)?;
        let host = manifest["metadata"]["labels"][HOSTNAME_LABEL].as_str().unwrap_or(&node).to_owned();
        if submission.pod_sets[0]
            .node_selector
            .insert(HOSTNAME_LABEL.to_owned(), host.clone())
            .is_some_and(|asked| asked != host)
        {
            return Err(Error::usage(
                "usher run starts its command on this machine only",
                "run it on the other machine",
            ));
        }
        let lease_seconds = Some(self.lease.0.div_ceil(1000));
        submission.claim = Some(SubmittedClaim { lease_seconds, node: Some(node.clone()) });

        let (sender, events) = mpsc::channel();
        let caught = [SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGWINCH].into_iter();
        let (mut signals, of_signals) =
            (Signals::new(caught.chain(terminal::heeds_hangups().then_some(SIGHUP)))?, sender.clone());
        std::thread::spawn(move || signals.forever().try_for_each(|signal| of_signals.send(Event::Signal(signal))));
        keeper::adopt_orphans()?;
        let link = Link::to(client.clone(), &client.submit(&submission)?)?;
        link.follow(Duration::from_millis(self.lease.0), sender.clone());
        let offer = Claim { node: Some(node), lease_seconds, ..Claim::default() };
        Supervisor { link, offer, command: self.command, requeues: !self.no_requeue, sender, events }.run()
    }
}
