use std::time::{Duration, Instant};

use clap::Args;
use usher_engine::model::Span;
use usher_manifests::{format_span, parse_span};
use usher_replay::view::WorkloadState;

use crate::error::{Error, Result};
use crate::output::Output;
use crate::source::{Connection, Namespace};
use crate::tables::status_line;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Args)]
pub(crate) struct Wait {
    #[arg(value_name = "NS/NAME")]
    workload: String,
    /// The state to wait for, Succeeded or Failed, or any of several
    #[arg(long = "for", value_name = "STATE", value_delimiter = ',', default_value = "Admitted", value_parser = state)]
    states: Vec<String>,
    /// Fail after this long, such as 30s [default: never]
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    timeout: Option<Span>,
    #[command(flatten)]
    namespace: Namespace,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

impl Wait {
    /// It polls, since a busy cluster's watch stream is mostly about other workloads.
    pub(crate) fn run(self) -> Result {
        let (client, key, start) =
            (self.connection.client()?, self.namespace.workload(&self.workload)?, Instant::now());
        let mut pause = FIRST_PAUSE;
        loop {
            let workload = client.workload(&key, None)?;
            // It may be admitted and finish between two looks.
            let ran = workload
                .finished
                .as_ref()
                .and_then(|end| end.admission.as_ref())
                .is_some_and(|held| held.admitted_at.is_some());
            let outcome = workload.finished.as_ref().map(|end| end.outcome.clone());
            let reached = [Some(workload.state.to_string()), outcome, ran.then(|| WorkloadState::Admitted.to_string())];
            if reached.iter().flatten().any(|state| self.states.contains(state)) {
                return self.output.print(&workload, |screen, workload| screen.line(status_line(workload)));
            }
            if workload.state == WorkloadState::Finished {
                return Err(Error::failed(
                    status_line(&workload),
                    format!("`usher history {key}` shows what became of it"),
                ));
            }
            if let Some(timeout) = self.timeout.filter(|timeout| start.elapsed() >= Duration::from_millis(timeout.0)) {
                let message = format!("after {}, {}", format_span(timeout), status_line(&workload));
                return Err(Error::failed(message, format!("`usher why {key}` tells more")));
            }
            std::thread::sleep(pause);
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

/// kubectl's `condition=Admitted` is understood too.
fn state(text: &str) -> Result<String, String> {
    let text = text.trim_start_matches("condition=");
    let outcome = ["Succeeded", "Failed"].into_iter().find(|outcome| outcome.eq_ignore_ascii_case(text.trim()));
    let hint = |error: usher_replay::Error| error.hint().unwrap_or_default() + ", Succeeded, Failed";
    outcome.map_or_else(
        || text.parse().map(|state: WorkloadState| state.to_string()).map_err(hint),
        |it| Ok(it.to_owned()),
    )
}
