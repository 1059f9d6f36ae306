//! An episode as it is found: a period, and who was hurt in it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use usher_engine::model::{Eviction, Name, Seq, Span, Timestamp};
use usher_manifests::format_time;
use usher_store::Target;

use super::observed::Observed;
use super::{Episode, TeamHarm};
use crate::codes::EpisodeKind;
use crate::history::{Lifecycle, some_of};
use crate::resources::hours;
use crate::whatif::WhatIfRequest;
use crate::why::Listed;
use crate::{Past, Result};

const WORKLOADS_LISTED: usize = 100;
const TEAMS_LISTED: usize = 20;
/// Episodes are ranked by the resource-hours that they lose. This many that are only waited for count as one.
const WAITED_PER_LOST: i128 = 25;

pub(super) struct Found<'o> {
    pub(super) kind: EpisodeKind,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    /// The sentence that says what happened, without its period.
    pub(super) what: String,
    /// Workloads that were hurt by waiting.
    pub(super) waiters: Vec<&'o Lifecycle>,
    /// In order of time.
    pub(super) evictions: Vec<Evicted<'o>>,
    /// Those that sent its waiters back to the queue, and that no other episode has. They are told,
    /// and neither rank it nor prove anything.
    pub(super) requeues: Vec<Evicted<'o>>,
    /// The resource that was out of use or idle while it was waited for, times milliseconds.
    pub(super) unused: i128,
    pub(super) outage: Option<Outage>,
}

#[derive(Clone, Copy)]
pub(super) struct Evicted<'o> {
    pub(super) lifecycle: &'o Lifecycle,
    pub(super) eviction: &'o Eviction,
    pub(super) seq: Seq,
}

pub(super) struct Outage {
    pub(super) domain: String,
    /// The edits that lost the nodes.
    pub(super) records: Vec<Seq>,
}

#[derive(Default)]
struct Harm<'o> {
    evictions: u64,
    lost: BTreeMap<&'o Name, i128>,
    waited: Span,
    waited_area: i128,
}

impl<'o> Found<'o> {
    pub(super) fn new(kind: EpisodeKind, (start, end): (Timestamp, Timestamp), what: String) -> Found<'o> {
        Found {
            kind,
            start,
            end,
            what,
            waiters: Vec::new(),
            evictions: Vec::new(),
            requeues: Vec::new(),
            unused: 0,
            outage: None,
        }
    }

    /// Workloads that ask for none of the resource break ties by their waits.
    pub(super) fn severity(&self, observed: &Observed) -> (i128, Span) {
        let hurt = self.hurt(observed, &[]);
        let weight = hurt.iter().fold(self.unused, |sum, (_, harm)| sum.saturating_add(harm.weight(observed)));
        (weight, hurt.iter().fold(Span(0), |sum, (_, harm)| sum + harm.waited))
    }

    pub(super) fn worst_hit(&self, observed: &Observed) -> Option<&'o Lifecycle> {
        self.hurt(observed, &[]).first().map(|(lifecycle, _)| *lifecycle)
    }

    /// The worst hit first.
    pub(super) fn teams(&self, observed: &Observed) -> Vec<TeamHarm> {
        let mut teams: BTreeMap<String, (u64, Harm)> = BTreeMap::new();
        for (lifecycle, harm) in self.hurt(observed, &self.requeues) {
            let (workloads, sum) = teams.entry(lifecycle.team()).or_default();
            (*workloads, sum.evictions, sum.waited) =
                (*workloads + 1, sum.evictions + harm.evictions, sum.waited + harm.waited);
            sum.waited_area = sum.waited_area.saturating_add(harm.waited_area);
            harm.lost.into_iter().for_each(|(resource, area)| sum.lose(resource, area));
        }
        let mut teams = Vec::from_iter(teams);
        teams.sort_by_key(|(_, (_, harm))| Reverse((harm.weight(observed), harm.waited)));
        let view = |(team, (workloads, harm)): (String, (u64, Harm))| TeamHarm {
            team,
            workloads,
            evictions: harm.evictions,
            lost_resource_hours: harm.lost.iter().map(|(it, &area)| (it.to_string(), hours(it, area))).collect(),
            waited_ms: harm.waited.0,
            waited_resource_hours: hours(&observed.resource, harm.waited_area),
        };
        teams.into_iter().map(view).collect()
    }

    /// A what-if with no change that counts this episode's harm. Evictions that only move to a neighbour still count.
    pub(super) fn question(&self, observed: &Observed) -> WhatIfRequest {
        let teams: Vec<String> = self.teams(observed).into_iter().map(|harm| harm.team).collect();
        let (queues, workloads) = match self.kind {
            EpisodeKind::Starvation => (Vec::new(), self.waiters.iter().map(|it| it.key.to_string()).collect()),
            EpisodeKind::Evictions | EpisodeKind::LostCapacity => (observed.with_neighbours(&teams), Vec::new()),
            // A LocalQueue stays theirs even if an edit that is undone sent it to another ClusterQueue.
            _ => (Vec::from_iter(BTreeSet::from_iter(self.waiters.iter().map(|it| it.local_queue()))), Vec::new()),
        };
        let is_everyone =
            observed.lifecycles.iter().all(|it| queues.contains(&it.team()) || queues.contains(&it.local_queue()));
        let [since, until] = [self.start, self.end].map(|time| Some(format_time(time)));
        WhatIfRequest {
            since,
            until,
            queues: if is_everyone { Vec::new() } else { queues },
            workloads,
            ..Default::default()
        }
    }

    pub(super) fn view(&self, past: &Past, observed: &Observed) -> Result<Episode> {
        let (history, hurt) = (past.history(), self.hurt(observed, &[]));
        let first = history.first()?;
        let seq_at =
            |time: Timestamp| history.locate(Target::Time(time.max(first.position.time))).map(|point| point.seq());
        let to = seq_at(self.end)?.min(observed.last);
        let from = (seq_at(Timestamp(self.start.0.saturating_sub(1)))? + 1).min(to);
        let [start, end] = [self.start, self.end].map(format_time);
        let command = match (&self.kind, hurt.first()) {
            (EpisodeKind::Starvation | EpisodeKind::Waiting | EpisodeKind::IdleCapacity, Some((worst, _))) => {
                command(["history", &worst.key.to_string(), "--at", &to.to_string()])
            }
            (kind, _) => {
                let events = match kind {
                    EpisodeKind::Evictions => "Evict,Shrink",
                    EpisodeKind::LostCapacity => "Fail,Update,Delete,Evict",
                    _ => "Wait",
                };
                format!("usher replay --from {from} --to {to} --event {events}")
            }
        };
        Ok(Episode {
            kind: self.kind.clone(),
            summary: format!("{}.", self.what),
            from,
            to,
            start,
            end,
            ongoing: self.end == observed.end && self.kind != EpisodeKind::Evictions,
            domain: self.outage.as_ref().map(|outage| outage.domain.clone()),
            unused_resource_hours: hours(&observed.resource, self.unused),
            workloads: Listed::up_to(WORKLOADS_LISTED, &hurt, |(lifecycle, _)| lifecycle.key.to_string()),
            teams: self.teams(observed).into_iter().take(TEAMS_LISTED).collect(),
            command,
            ..Episode::default()
        })
    }

    /// The worst hit first.
    fn hurt(&self, observed: &Observed, requeues: &[Evicted<'o>]) -> Vec<(&'o Lifecycle, Harm<'o>)> {
        let mut hurt: BTreeMap<_, (&Lifecycle, Harm)> = BTreeMap::new();
        for lifecycle in self.waiters.iter().copied().chain(self.evictions.iter().map(|evicted| evicted.lifecycle)) {
            hurt.entry((lifecycle.submitted, &lifecycle.key)).or_insert_with(|| {
                // A victim's wait to run again is harm too, even after the last eviction.
                let restart = lifecycle.starts().map(|stage| stage.from.time).find(|&time| time >= self.end);
                let is_out = self.kind == EpisodeKind::Evictions
                    && lifecycle
                        .stages_until(self.end)
                        .last()
                        .is_some_and(|(stage, _)| stage.waits() || stage.eviction.is_some());
                let waited =
                    lifecycle.waited(self.start, if is_out { restart.unwrap_or(observed.end) } else { self.end });
                let waited_area = observed.size(lifecycle) * i128::from(waited.0);
                (lifecycle, Harm { waited, waited_area, ..Harm::default() })
            });
        }
        for &Evicted { lifecycle, eviction, .. } in self.evictions.iter().chain(requeues) {
            let Some((_, harm)) = hurt.get_mut(&(lifecycle.submitted, &lifecycle.key)) else { continue };
            harm.evictions += 1;
            for (charge, span) in lifecycle.lost(eviction.at, eviction.at) {
                harm.lose(&charge.resource, i128::from(charge.amount) * i128::from(span.0));
            }
        }
        let mut hurt: Vec<_> = hurt.into_values().collect();
        hurt.sort_by_key(|(_, harm)| Reverse((harm.weight(observed), harm.waited)));
        hurt
    }
}

impl<'o> Harm<'o> {
    fn lose(&mut self, resource: &'o Name, area: i128) {
        let sum = self.lost.entry(resource).or_default();
        *sum = sum.saturating_add(area);
    }

    fn weight(&self, observed: &Observed) -> i128 {
        self.lost.get(&observed.resource).unwrap_or(&0).saturating_add(self.waited_area / WAITED_PER_LOST)
    }
}

/// "llm and vision", of the teams of these workloads, the most frequent first.
pub(super) fn teams_of<'l>(lifecycles: impl IntoIterator<Item = &'l Lifecycle>) -> String {
    let mut counts: BTreeMap<String, u64> = BTreeMap::new();
    lifecycles.into_iter().for_each(|lifecycle| *counts.entry(lifecycle.team()).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    some_of(&counts.into_iter().map(|(team, _)| team).collect::<Vec<_>>())
}

/// Quoted for a POSIX shell.
pub(super) fn command<'w>(words: impl IntoIterator<Item = &'w str>) -> String {
    let quote = |word: &str| {
        let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:,=+".contains(c));
        let quoted = if is_plain { None } else { shlex::try_quote(word).ok() };
        quoted.map_or_else(|| word.to_owned(), Into::into)
    };
    ["usher"].into_iter().chain(words).map(quote).collect::<Vec<_>>().join(" ")
}

/// Sums changes of several levels, and gives each stretch of time in which they hold still.
pub(super) fn levels<const N: usize>(
    mut changes: Vec<(Timestamp, usize, i128)>,
    end: Timestamp,
) -> Vec<(Timestamp, Timestamp, [i128; N])> {
    changes.sort_by_key(|(time, ..)| *time);
    let (mut stretches, mut levels) = (Vec::new(), [0i128; N]);
    for (index, &(time, level, change)) in changes.iter().enumerate() {
        levels[level] = levels[level].saturating_add(change);
        let next = changes.get(index + 1).map_or(end, |(next, ..)| *next).min(end);
        stretches.extend((next > time).then_some((time, next, levels)));
    }
    stretches
}

/// Joins periods, which are in order, across gaps of at most `gap`.
pub(super) fn joined(
    periods: impl IntoIterator<Item = (Timestamp, Timestamp)>,
    gap: Span,
) -> Vec<(Timestamp, Timestamp)> {
    let mut joined: Vec<(Timestamp, Timestamp)> = Vec::new();
    for (start, end) in periods {
        match joined.last_mut().filter(|last| start <= last.1 + gap) {
            Some(last) => last.1 = last.1.max(end),
            None => joined.push((start, end)),
        }
    }
    joined
}
