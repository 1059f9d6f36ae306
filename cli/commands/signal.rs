//! What a runner, a check or an operator says of one workload.

use clap::{Args, Subcommand, ValueEnum};
use usher_api::wire::{self, Guard, Guarded};
use usher_api::{Client, ClientError};
use usher_engine::model::Key;
use usher_replay::view::WorkloadView;

use crate::error::Result;
use crate::output::Output;
use crate::source::{Connection, Namespace};
use crate::tables::status_line;

#[derive(Args)]
pub(crate) struct Target {
    #[arg(value_name = "NS/NAME")]
    workload: String,
    /// Only if this is the workload's UID
    #[arg(long)]
    uid: Option<String>,
    /// Only if the workload is on this attempt
    #[arg(long)]
    attempt: Option<u32>,
    /// The id of the claim that this runner holds on it
    #[arg(long, value_name = "ID")]
    claim: Option<String>,
    /// Only if it has a pod on this node
    #[arg(long)]
    node: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(crate) struct Finish {
    /// It ended without succeeding
    #[arg(long)]
    failed: bool,
    /// The status that its process exited with. Any but 0 is a failure
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// What history should say of its end
    #[arg(short, long)]
    message: Option<String>,
    #[command(flatten)]
    target: Target,
}

#[derive(Args)]
pub(crate) struct Report {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// All its pods are ready
    Ready(Target),
    /// Its pods are no longer all ready
    Unready(Target),
    /// It has stopped after an eviction, and its quota is free
    Stopped(Target),
    /// Its runner is gone for good, so its claim ends and its quota is free
    Lapsed(Target),
    /// The pods that it was told to give up have stopped, and their quota is free
    Shrunk {
        #[command(flatten)]
        target: Target,
        /// How many pods still run; refused if it has since been told to run fewer
        #[arg(long, help_heading = None)]
        pods: Option<u64>,
    },
    /// An admission check has an answer
    Check {
        #[command(flatten)]
        target: Target,
        /// The name of an AdmissionCheck
        #[arg(help_heading = None)]
        check: String,
        #[arg(value_enum, ignore_case = true, default_value = "ready", help_heading = None)]
        state: Answer,
        /// With `retry`, how long it waits before it queues again
        #[arg(long, value_name = "DURATION", help_heading = None)]
        retry_after: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Answer {
    Ready,
    Retry,
    Rejected,
}

impl Target {
    pub(super) fn send_signal(
        &self,
        send: impl FnOnce(&Client, &Key, &Guard) -> Result<WorkloadView, ClientError>,
    ) -> Result {
        let guard =
            Guard { uid: self.uid.clone(), attempt: self.attempt, claim: self.claim.clone(), node: self.node.clone() };
        let (client, key) = (self.connection.client()?, self.namespace.workload(&self.workload)?);
        let workload = send(&client, &key, &guard).map_err(|error| {
            // A read of an unknown name suggests the nearest ones.
            let read = error.has_status(404).then(|| client.workload(&key, None).err()).flatten();
            read.filter(|read| read.has_status(404) && read.hint().is_some()).unwrap_or(error)
        })?;
        self.output.print(&workload, |screen, workload| screen.line(status_line(workload)))
    }

    fn tell_ready(&self, ready: bool) -> Result {
        self.send_signal(|client, key, guard| {
            client.ready(key, &wire::Ready { ready: Some(ready), ..Guarded::of(guard.clone()) })
        })
    }
}

impl Finish {
    pub(crate) fn run(self) -> Result {
        let outcome = self.failed.then_some(wire::Outcome::Failed);
        self.target.send_signal(|client, key, guard| {
            client.finish(
                key,
                &wire::Finish {
                    outcome,
                    exit_code: self.exit_code,
                    message: self.message,
                    ..Guarded::of(guard.clone())
                },
            )
        })
    }
}

impl Report {
    pub(crate) fn run(self) -> Result {
        match self.what {
            What::Ready(target) => target.tell_ready(true),
            What::Unready(target) => target.tell_ready(false),
            What::Stopped(target) => target.send_signal(Client::stopped),
            What::Lapsed(target) => target.send_signal(Client::lapsed),
            What::Shrunk { target, pods } => target.send_signal(|client, key, guard| {
                client.shrunk(key, &wire::Shrunk { pods, ..Guarded::of(guard.clone()) })
            }),
            What::Check { target, check, state, retry_after } => {
                let state = Some(match state {
                    Answer::Ready => wire::CheckState::Ready,
                    Answer::Retry => wire::CheckState::Retry,
                    Answer::Rejected => wire::CheckState::Rejected,
                });
                let answer = |guard: &Guard| wire::Check { state, retry_after, ..Guarded::of(guard.clone()) };
                target.send_signal(|client, key, guard| client.check(key, &check, &answer(guard)))
            }
        }
    }
}
