//! Finds losses of nodes that hurt somebody, with the evictions that followed from them.

use std::collections::{BTreeMap, BTreeSet};

use usher_engine::model::{EvictionReason, Key, Kind, Name, Object, Span, Spec, Timestamp};

use super::episode::{Evicted, Found, Outage, levels};
use super::observed::Observed;
use super::{bursts, waits};
use crate::codes::EpisodeKind;
use crate::history::{Edit, Loss, listed, name_nodes, tallied};
use crate::why::{amount, duration};
use crate::{Past, Result};

/// Nodes that are lost within this of one another are lost together.
pub(super) const TOGETHER: Span = Span::seconds(600);
/// Nodes that never return stop being news.
const LONGEST: Span = Span::hours(24);
/// Without evictions, workloads must have waited this long for all that was lost, and it must be this much of the whole.
const WAITED_FOR: Span = Span::seconds(900);
const PERCENT_OF_CAPACITY: i128 = 2;
/// Naming the nodes takes a state to be rebuilt.
const MOST_OUTAGES: usize = 200;

pub(super) fn find<'o>(past: &Past, observed: &'o Observed) -> Result<Vec<Found<'o>>> {
    let mut by_node: BTreeMap<&Key, Vec<&Edit>> = BTreeMap::new();
    let of_nodes = observed.edits.iter().filter(|edit| edit.kind == Kind::Node && edit.time >= observed.start);
    of_nodes.clone().for_each(|edit| by_node.entry(&edit.key).or_default().push(edit));
    let losses: Vec<&Edit> = of_nodes.filter(|edit| edit.loss().is_some()).collect();
    if losses.is_empty() {
        return Ok(Vec::new());
    }
    let (evictions, demand) = (bursts::evictions(observed), waits::demand(observed));
    let capacity =
        levels::<1>(observed.capacity.iter().map(|&(time, change)| (time, 0, change)).collect(), observed.end);
    let most = capacity.iter().map(|(.., [level])| *level).max().unwrap_or(0);
    let mut found = Vec::new();
    for group in losses.chunk_by(|a, b| b.time <= a.time + TOGETHER) {
        let latest = observed.end.min(group[group.len() - 1].time + LONGEST);
        // A node that is cordoned and then fails is lost once.
        let mut first_losses: BTreeMap<&Name, (&Edit, Timestamp)> = BTreeMap::new();
        for &edit in group {
            let back = by_node[&edit.key].iter().find(|later| later.seq > edit.seq && restores(edit, later));
            let back = back.map_or(latest, |later| later.time.min(latest));
            first_losses.entry(&edit.key.name).and_modify(|(_, end)| *end = back.max(*end)).or_insert((edit, back));
        }
        let (start, end) = (group[0].time, first_losses.values().map(|&(_, back)| back).fold(group[0].time, Ord::max));
        let nodes: BTreeSet<Name> = first_losses.keys().copied().cloned().collect();
        let lost = first_losses.values().map(|&(edit, back)| (edit.time, back, taken(edit, &observed.resource)));
        let size: i128 = lost.clone().map(|(.., amount)| amount).sum();
        let during = demand[demand.partition_point(|it| it.1 <= start)..].iter().take_while(|it| it.0 < end);
        let wanted = during.flat_map(|&(from, to, [level])| [(from, 0, level), (to, 0, -level)]);
        let changes =
            lost.flat_map(|(from, back, amount)| [(from, 1, amount), (back, 1, -amount)]).chain(wanted).collect();
        let area = |(from, to, [wanted, lost]): (Timestamp, Timestamp, [i128; 2])| {
            wanted.min(lost) * i128::from(to.since(from).0)
        };
        let unused: i128 = levels(changes, end).into_iter().map(area).sum();
        let evictions = consequences(&evictions, &nodes, (start, end));
        let is_missed =
            unused > 0 && unused >= size * i128::from(WAITED_FOR.0) && size * 100 >= most * PERCENT_OF_CAPACITY;
        if is_missed || !evictions.is_empty() {
            let end = evictions.last().map_or(end, |last| last.eviction.at.max(end));
            let mut episode =
                Found { evictions, unused, ..Found::new(EpisodeKind::LostCapacity, (start, end), String::new()) };
            if episode.evictions.is_empty() {
                episode.waiters = observed.lifecycles.iter().filter(|it| it.waited(start, end) > Span(0)).collect();
            }
            found.push((episode, group, nodes, size));
        }
    }
    found.sort_by_cached_key(|(episode, ..)| std::cmp::Reverse(episode.severity(observed)));
    found.truncate(MOST_OUTAGES);
    found.sort_by_key(|(episode, ..)| episode.start);
    let described = found.into_iter().map(|(episode, group, nodes, size)| {
        let (domain, lost) = describe(past, group, &nodes)?;
        let what = format!("Capacity was lost: {lost}{}", harm(observed, &episode, size));
        Ok(Found {
            what,
            outage: Some(Outage { domain, records: group.iter().map(|edit| edit.seq).collect() }),
            ..episode
        })
    });
    described.collect()
}

/// The nodes by their domains, and the clause "rack r3 (8 nodes) failed".
pub(super) fn describe(past: &Past, losses: &[&Edit], nodes: &BTreeSet<Name>) -> Result<(String, String)> {
    let (domain, is_one) = name_nodes(&*past.state_at(losses[0].seq - 1)?, nodes);
    let kinds: BTreeSet<Loss> = losses.iter().filter_map(|edit| edit.loss()).collect();
    let verbs: Vec<&str> = kinds.iter().map(|loss| loss.verb(if is_one { 1 } else { 2 })).collect();
    let clause = format!("{domain} {}", verbs.join(" or "));
    Ok((domain, clause))
}

fn harm(observed: &Observed, episode: &Found, size: i128) -> String {
    let (lasted, is_over) = (duration(episode.end.since(episode.start)), episode.end < observed.end);
    let so_far = if is_over && episode.end.since(episode.start) < LONGEST { "" } else { "at least " };
    let out = (size > 0).then(|| format!("took {} out of use for {so_far}{lasted}", amount(&observed.resource, size)));
    let counts = tallied(&[(episode.evictions.len() as u64, "eviction", "evictions")]);
    let parts: Vec<String> = out.into_iter().chain(counts.into_iter().map(|count| format!("led to {count}"))).collect();
    let waiting = tallied(&[(episode.waiters.len() as u64, "workload waited", "workloads waited")]);
    format!(", which {}{}", listed(&parts), waiting.first().map(|it| format!(" while {it}")).unwrap_or_default())
}

fn restores(loss: &Edit, later: &Edit) -> bool {
    loss.old.as_deref().zip(later.new.as_deref()).is_some_and(|(old, new)| Loss::between(old, Some(new)).is_none())
}

fn taken(edit: &Edit, resource: &str) -> i128 {
    let has = |version: &Option<std::sync::Arc<Object>>| match version.as_deref().map(|object| &object.spec) {
        Some(Spec::Node(node)) => node.allocatable.get(resource).map_or(0, |&amount| i128::from(amount)),
        _ => 0,
    };
    (has(&edit.old) - if edit.loss() == Some(Loss::Shrank) { has(&edit.new) } else { 0 }).max(0)
}

/// Those that lost one of the nodes, and those that were preempted by any of them before it ran again.
fn consequences<'o>(
    all: &[Evicted<'o>],
    nodes: &BTreeSet<Name>,
    (start, end): (Timestamp, Timestamp),
) -> Vec<Evicted<'o>> {
    let (mut restarting, mut found) = (BTreeMap::<&Key, u64>::new(), Vec::new());
    for evicted in all[all.partition_point(|it| it.eviction.at < start)..].iter().take_while(|it| it.eviction.at <= end)
    {
        let follows = match &evicted.eviction.reason {
            EvictionReason::NodeFailures { nodes: lost } => lost.iter().any(|node| nodes.contains(node)),
            EvictionReason::Preempted { by, .. } => restarting.get(by).is_some_and(|&restart| evicted.seq <= restart),
            EvictionReason::Adopted { reason, .. } => reason == "NodeFailures",
            _ => false,
        };
        if follows {
            let restart = evicted.lifecycle.starts().map(|stage| stage.from.seq).find(|&seq| seq > evicted.seq);
            restarting.insert(&evicted.lifecycle.key, restart.unwrap_or(u64::MAX));
            found.push(*evicted);
        }
    }
    found
}
