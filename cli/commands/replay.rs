use clap::Args;
use usher_replay::view::ReplayView;
use usher_replay::why::{CompetingHead, Listed};

use crate::error::{Error, Result};
use crate::output::{Output, Screen, counted};
use crate::source::Source;
use crate::tables;

#[derive(Args)]
#[command(override_usage = "usher replay [OPTIONS] <--cycle N | --from POSITION [--to POSITION]>")]
pub(crate) struct Replay {
    /// Show the state before this cycle, what it decided, and whether deciding again gives the same
    #[arg(long, value_name = "N", required_unless_present = "window")]
    cycle: Option<u64>,
    #[command(flatten)]
    window: super::incident::Window,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    source: Source,
}

#[derive(serde::Serialize)]
struct Explained {
    #[serde(flatten)]
    replay: ReplayView,
    heads: Listed<CompetingHead>,
}

impl Replay {
    pub(crate) fn run(self) -> Result {
        let client = self.source.client()?;
        let Some(number) = self.cycle else { return self.window.print(&client, self.output) };
        let explained = Explained { replay: client.replay_cycle(number)?, heads: client.why_cycle(number)?.heads };
        self.output.print(&explained, cycle)?;
        if explained.replay.identical { Ok(()) } else { Err(Error::AlreadyPrinted) }
    }
}

fn cycle(screen: &mut Screen, Explained { replay, heads }: &Explained) -> Result {
    let ReplayView { identical, recorded, replayed, before } = replay;
    let verdict = if *identical { "identical" } else { "DIFFERENT" };
    screen.line(format!(
        "Cycle {} (record {}, {}) decided again: {verdict}.",
        recorded.number, recorded.seq, recorded.time
    ))?;
    screen.section(format!("Before, with {} not finished", counted(before.workloads, "workload")))?;
    tables::quotas(screen, "  ", &before.quotas, true)?;
    crate::explanation::heads(screen, "Who competed, in order", heads)?;
    screen.section("Decided")?;
    tables::effects(screen, &recorded.effects)?;
    if replayed.effects != recorded.effects {
        screen.section("Decided again")?;
        tables::effects(screen, &replayed.effects)?;
    }
    screen.section("Digest of the state after")?;
    screen.line(format!("  recorded   {}", recorded.digest))?;
    screen.line(format!("  replayed   {}", replayed.digest))
}
