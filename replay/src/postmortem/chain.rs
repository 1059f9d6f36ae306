//! The steps from an episode's strongest cause to its harm.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use usher_engine::model::{EvictionReason, Key, PreemptionCause};
use usher_manifests::format_time;

use super::episode::{Evicted, Found, command, teams_of};
use super::observed::Observed;
use super::{ChainStep, Episode, remedies};
use crate::codes::{CauseKind, EpisodeKind};
use crate::history::Lifecycle;
use crate::why::{self, Fixes, amount};
use crate::words::{self, counted};
use crate::{Past, Result, Scope};

/// Evictions are told in so many groups, the largest of them.
const GROUPS: usize = 3;

pub(super) fn chain(
    past: &Past,
    observed: &Observed,
    (episode, view): (&Found, &Episode),
    scope: &Scope,
) -> Result<Vec<ChainStep>> {
    let mut steps = Vec::new();
    if let Some((cause, [first, .., last] | [first @ last])) =
        view.causes.first().map(|cause| (cause, &cause.records[..]))
    {
        let events = if cause.kind == CauseKind::Submissions { "Create" } else { "Create,Update,Delete,Fail,Rules" };
        let events = if cause.kind == CauseKind::NodeLoss { "Fail,Update,Delete" } else { events };
        steps.push(ChainStep {
            message: cause.message.clone(),
            command: format!("usher replay --from {first} --to {last} --event {events}"),
        });
    }
    if episode.evictions.is_empty() {
        steps.extend(blocked(past, observed, episode, scope)?);
    } else {
        steps.extend(borrowing(past, observed, episode)?);
        steps.extend(evictions(observed, episode));
    }
    Ok(steps)
}

/// What `why` says of the worst hit, in the middle of its wait.
fn blocked(past: &Past, observed: &Observed, episode: &Found, scope: &Scope) -> Result<Option<ChainStep>> {
    let Some(worst) = episode.worst_hit(observed) else { return Ok(None) };
    let state = remedies::midway(past, observed, episode, Some(worst))?;
    if state.workload(&worst.key).is_none() {
        return Ok(None);
    }
    let (at, answer) = (state.position(), why::why(past, &state, &worst.key, Fixes::Skip, scope)?);
    let message = format!("as of {}, {}", format_time(at.time), answer.summary.trim_end_matches('.'));
    Ok(Some(ChainStep { message, command: why_command(&worst.key, at.seq) }))
}

/// How far above its own quota the worst hit team was, when it was first made to give some back.
fn borrowing(past: &Past, observed: &Observed, episode: &Found) -> Result<Option<ChainStep>> {
    let team = episode.teams(observed).into_iter().next().filter(|_| episode.kind == EpisodeKind::Evictions);
    let Some(team) = team.map(|harm| harm.team) else { return Ok(None) };
    let is_reclaimed = |it: &&Evicted| {
        matches!(it.eviction.reason, EvictionReason::Preempted { cause, .. } if cause != PreemptionCause::InClusterQueue)
            && it.lifecycle.team() == team
    };
    let Some(first) = episode.evictions.iter().find(is_reclaimed) else { return Ok(None) };
    let slots = past.state_at(first.seq - 1)?.quota_path(&team).into_iter().take(1).flat_map(|queue| queue.slots);
    let slot = slots.filter(|slot| slot.resource == observed.resource).max_by_key(|slot| slot.used - slot.nominal);
    Ok(slot.filter(|slot| slot.used > slot.nominal).map(|slot| {
        let [used, owned] = [slot.used, slot.nominal].map(|sum| amount(&slot.resource, sum));
        let message = format!(
            "at {}, {team} used {used} and owned {owned}, so others could take the rest back",
            format_time(first.eviction.at)
        );
        ChainStep { message, command: format!("usher get quotas --at {}", first.seq - 1) }
    }))
}

/// By their reason, in the order in which each began.
fn evictions(observed: &Observed, episode: &Found) -> Vec<ChainStep> {
    let seen = observed.lifecycles.iter();
    let by_name: BTreeMap<&Key, &Lifecycle> = seen.map(|lifecycle| (&lifecycle.key, lifecycle)).collect();
    let mut groups: BTreeMap<String, Vec<&Evicted>> = BTreeMap::new();
    for evicted in &episode.evictions {
        let why = match &evicted.eviction.reason {
            EvictionReason::Preempted { .. } if episode.outage.is_some() => {
                "as the evicted workloads restarted and preempted others".to_owned()
            }
            EvictionReason::Preempted { cause, by } => {
                let team = by_name.get(by).map_or_else(|| Scope::HIDDEN.to_owned(), |it| it.team());
                format!("as workloads of {team} preempted them {}", words::preemption_cause(*cause).1)
            }
            EvictionReason::NodeFailures { .. } => "as they lost nodes, and no others could take their pods".to_owned(),
            other => format!("for this reason: {}", words::eviction(other, &Scope::default()).1),
        };
        groups.entry(why).or_default().push(evicted);
    }
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|(_, members)| Reverse(members.len()));
    groups.truncate(GROUPS);
    groups.sort_by_key(|(_, members)| members[0].seq);
    let step = |(why, members): (String, Vec<&Evicted>)| {
        let (first, teams) = (members[0], teams_of(members.iter().map(|it| it.lifecycle)));
        let (count, from) = (counted(members.len() as u64, "eviction"), format_time(first.eviction.at));
        ChainStep {
            message: format!("from {from}, {count} hit {teams}, {why}"),
            command: why_command(&first.lifecycle.key, first.seq),
        }
    };
    groups.into_iter().map(step).collect()
}

fn why_command(workload: &Key, at: u64) -> String {
    command(["why", &workload.to_string(), "--at", &at.to_string()])
}
