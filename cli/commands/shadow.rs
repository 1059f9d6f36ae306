use clap::Args;
use usher_replay::shadow::{self, Disagreement};

use crate::error::Result;
use crate::narrative::paragraph;
use crate::output::{Output, Screen, counted};
use crate::source::{Moment, Source};

#[derive(Args)]
pub(crate) struct Shadow {
    /// Decide this many of the latest admissions again [default: 50]
    #[arg(long, value_name = "N")]
    admissions: Option<usize>,
    #[command(flatten)]
    moment: Moment,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

impl Shadow {
    pub(crate) fn run(self) -> Result {
        self.output.print(&self.source.client()?.shadow(self.moment.at, self.admissions)?, show)
    }
}

fn show(screen: &mut Screen, shadow: &shadow::Shadow) -> Result {
    paragraph(screen, "", &shadow.summary)?;
    for Disagreement { workload, reason, message, pods, since, evicts, .. } in &shadow.differences {
        screen.section(format!("{workload}: {reason} ({}, since {since})", counted(*pods, "pod")))?;
        paragraph(screen, "  ", message)?;
        if !evicts.is_empty() {
            paragraph(screen, "  ", &format!("victims: {}", evicts.join(", ")))?;
        }
    }
    if shadow.cut_short {
        screen.section("The engine was stopped before it had settled, so it may admit more.")?;
    }
    screen.section(format!("A reconstruction from the log at record {} ({}).", shadow.at, shadow.time))
}
