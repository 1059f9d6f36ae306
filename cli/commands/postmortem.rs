use clap::Args;
use usher_engine::model::Span;
use usher_replay::postmortem::{self, Cause, Episode, PostmortemQuery, TeamHarm};

use crate::document::{Document, ReportOutput};
use crate::error::Result;
use crate::output::{between, brief_span, counted, hours};
use crate::progress;
use crate::source::{Period, Source};

/// To keep the report to a page, later episodes and further rows are only named or counted.
const TOLD_IN_FULL: usize = 2;
const ROWS: usize = 5;

#[derive(Args)]
pub(crate) struct Postmortem {
    #[command(flatten)]
    period: Period,
    /// Look into this many episodes, and tell each in full [default: 5, of which 2 in full]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    output: ReportOutput,
    #[command(flatten)]
    source: Source,
}

impl Postmortem {
    pub(crate) fn run(self) -> Result {
        let [from, to] = self.period.ends();
        let query = PostmortemQuery { from, to, limit: self.limit, causes: None };
        let mut report = progress::following(&self.source.client()?, |client| client.postmortem(&query))?;
        let flags = self.source.flags();
        for Episode { command, chain, causes, cleared, .. } in &mut report.episodes {
            let proofs =
                causes.iter_mut().chain(cleared).flat_map(|cause| &mut cause.proof).map(|proof| &mut proof.command);
            chain.iter_mut().map(|step| &mut step.command).chain(proofs).chain([command]).for_each(|it| *it += &flags);
        }
        self.output.print(&report, |out, report| show(out, report, self.limit.unwrap_or(TOLD_IN_FULL)))
    }
}

fn show(out: &mut Document, report: &postmortem::Postmortem, in_full: usize) -> Result {
    let lead = report.summary.split_inclusive("Z.").next().unwrap_or_default();
    out.title("Post-mortem", lead)?;
    for (nth, episode) in report.episodes.iter().enumerate() {
        let (lasted, so_far) = (between(&episode.start, &episode.end), if episode.ongoing { " so far" } else { "" });
        let (kind, start, from, to) = (&episode.kind, &episode.start, episode.from, episode.to);
        out.heading(&format!(
            "Episode {}: {kind} from {start}, for {lasted}{so_far} (records {from} to {to})",
            nth + 1
        ))?;
        out.paragraph(&episode.summary)?;
        match episode.causes.first().filter(|cause| cause.proof.is_some()) {
            _ if nth < in_full => in_detail(out, episode, &report.resource)?,
            Some(cause) => out.label("Proof").and_then(|()| proof(out, cause, false))?,
            None => {}
        }
    }
    match report.total - report.episodes.len() as u64 {
        0 => Ok(()),
        more => out.paragraph(&format!("Raise --limit to look into {}.", counted(more, "lesser episode"))),
    }
}

fn in_detail(out: &mut Document, episode: &Episode, resource: &str) -> Result {
    out.label(&format!("Who was hurt, in hours of {resource}"))?;
    let row = |team: &TeamHarm| {
        let lost = hours(team.lost_resource_hours.get(resource).copied().unwrap_or(0.0));
        let waited = brief_span(Span(team.waited_ms));
        [
            team.team.clone(),
            team.workloads.to_string(),
            team.evictions.to_string(),
            lost,
            hours(team.waited_resource_hours),
            waited,
        ]
    };
    out.table(
        ["TEAM", "WORKLOADS", "EVICTIONS", "LOST", "WAITED FOR", "TIME WAITED"],
        episode.teams.iter().take(ROWS).map(row),
    )?;
    let named = &episode.workloads.items[..episode.workloads.items.len().min(ROWS)];
    let more = Some(episode.workloads.total - named.len() as u64).filter(|&more| more > 0);
    let more = more.map(|more| format!(" and {more} more")).unwrap_or_default();
    let unused = Some(episode.unused_resource_hours).filter(|&unused| unused > 0.0);
    let unused = unused.map(|unused| format!("; {} hours went unused while workloads waited", hours(unused)));
    out.item(
        &format!("the worst hit: {}{more}{}", named.join(", "), unused.unwrap_or_default()),
        Some(&episode.command),
    )?;
    if !episode.chain.is_empty() {
        out.label("How it came about")?;
        episode.chain.iter().try_for_each(|step| out.item(&step.message, Some(&step.command)))?;
    }
    for (label, causes) in [("Proof", &episode.causes), ("Cleared", &episode.cleared)] {
        if causes.iter().any(|cause| cause.proof.is_some()) {
            out.label(label)?;
            // The summary has just named the strongest cause.
            causes.iter().take(ROWS).try_for_each(|cause| proof(out, cause, Some(cause) != episode.causes.first()))?;
        }
    }
    episode.notes.iter().try_for_each(|note| out.paragraph(note))
}

fn proof(out: &mut Document, cause: &Cause, is_named: bool) -> Result {
    let Some(proof) = &cause.proof else { return Ok(()) };
    let text = if is_named { format!("{}: {}", cause.message, proof.message) } else { proof.message.clone() };
    out.item(&text, Some(&proof.command))
}
