//! `replay --from --to`.

use clap::Args;
use usher_api::Client;
use usher_replay::At;
use usher_replay::history::IncidentQuery;

use crate::error::{Error, Result};
use crate::narrative;
use crate::output::Output;
use crate::source::position;

#[derive(Args)]
#[group(id = "window", conflicts_with = "cycle")]
pub(super) struct Window {
    /// Tell what happened from this position on, and decide each cycle again
    #[arg(long, visible_alias = "since", value_name = "POSITION", value_parser = position)]
    from: Option<At>,
    /// Up to this position [default: the head]
    #[arg(long, visible_alias = "at", value_name = "POSITION", value_parser = position)]
    to: Option<At>,
    /// Only these kinds of event, such as Evict,Update,Fail
    #[arg(long, visible_alias = "action", value_name = "KIND")]
    event: Vec<String>,
    /// At most this many events [default: 500]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Window {
    pub(super) fn print(self, client: &Client, output: Output) -> Result {
        let [from, to] = [self.from, self.to].map(|at| at.map(|at| at.to_string()));
        let event = (!self.event.is_empty()).then(|| self.event.join(","));
        let incident = client.incident(&IncidentQuery { from, to, event, limit: self.limit, cursor: None })?;
        output.print(&incident, |screen, incident| {
            narrative::paragraph(screen, "", &incident.summary)?;
            narrative::events(screen, &incident.events, None)?;
            narrative::more(screen, incident.total, incident.events.len(), "; raise --limit, or narrow the window")
        })?;
        if incident.identical { Ok(()) } else { Err(Error::AlreadyPrinted) }
    }
}
