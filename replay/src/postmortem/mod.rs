//! Finds what went wrong in a stretch of a log, and proves why by rerunning it without each suspect.

mod answer;
mod bursts;
mod chain;
mod episode;
mod observed;
mod outages;
mod proof;
mod remedies;
mod suspects;
mod waits;

use serde::{Deserialize, Serialize};
use usher_engine::model::Timestamp;
use usher_manifests::format_time;
use utoipa::IntoParams;

pub use answer::*;

use crate::history::{Window, bounded};
use crate::words::counted;
use crate::{Effort, Past, Result, Scope};
use observed::Observed;
use proof::Prover;

const DEFAULT_EPISODES: usize = 5;
const EPISODE_LIMIT: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PostmortemQuery {
    /// The position of the first record; the start of the log if absent. Causes are sought before it too.
    pub from: Option<String>,
    /// The position of the last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// The most episodes, up to 100; 5 if absent.
    pub limit: Option<usize>,
    /// Whether to look for causes, which takes most of the time; true if absent.
    pub causes: Option<bool>,
}

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn postmortem(
    past: &Past,
    query: &PostmortemQuery,
    now: Timestamp,
    scope: &Scope,
    effort: &Effort,
) -> Result<Postmortem> {
    let limit = bounded("limit", query.limit, DEFAULT_EPISODES, EPISODE_LIMIT)?;
    let (from, to) = (query.from.as_deref(), query.to.as_deref());
    let window = if effort.is_local { Window::of(past, from, to, now)? } else { Window::bounded(past, from, to, now)? };
    let (period, proves) = (window.period(past, from, to, now)?, query.causes != Some(false));
    // A proof learns runtimes from the records after the window too.
    let head = proves.then(|| past.history().last().map(|head| head.seq())).transpose()?;
    past.remembered((window.moments(), period, limit, head, scope), || {
        examine(past, (window, period), (limit, proves), scope, effort)
    })
}

fn examine(
    past: &Past,
    (window, (since, until)): (Window, (Timestamp, Timestamp)),
    (limit, proves): (usize, bool),
    scope: &Scope,
    effort: &Effort,
) -> Result<Postmortem> {
    let observed = Observed::read(past, window, (since, until), scope, effort)?;
    let mut found = outages::find(past, &observed)?;
    found.extend(bursts::find(&observed, &found));
    let waits = bursts::with_requeues(&observed, waits::find(&observed), &found);
    found.extend(waits);
    found.retain(|episode| episode.end >= since);
    let mut found: Vec<_> = found.into_iter().map(|episode| (episode.severity(&observed), episode)).collect();
    found.sort_by_key(|(severity, episode)| (std::cmp::Reverse(*severity), episode.start));
    let (total, prover) = (found.len() as u64, Prover::new(past, &observed, scope, effort));
    let mut episodes = Vec::new();
    for (nth, (_, episode)) in found.iter().take(limit).enumerate() {
        let mut view = episode.view(past, &observed)?;
        if proves {
            prover.explain(episode, &mut view, &format!("episode {} of {}", nth + 1, found.len().min(limit)))?;
            view.chain = chain::chain(past, &observed, (episode, &view), scope)?;
        }
        episodes.push(view);
    }
    let (from, to) = window.moments();
    let period = format!("from {} to {}", format_time(since), format_time(until));
    let summary = match &episodes[..] {
        [] => format!("Nothing went wrong {period}: no burst of evictions, lost capacity, or long waits."),
        [only] if total == 1 => format!("There is 1 episode {period}. {}", only.summary),
        [worst, ..] => format!("There are {} {period}. The worst: {}", counted(total, "episode"), worst.summary),
    };
    Ok(Postmortem { summary, from, to, resource: observed.resource.to_string(), episodes, total })
}
