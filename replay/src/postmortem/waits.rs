//! Finds surges in waiting, starved workloads, and idle capacity beside waiting work.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use usher_engine::model::{Span, Timestamp};

use super::episode::{Found, joined, levels, teams_of};
use super::observed::Observed;
use crate::codes::EpisodeKind;
use crate::history::{Lifecycle, Stage, median, some_of};
use crate::why::{amount, duration};
use crate::words::counted;

type Period = (Timestamp, Timestamp);

/// A shorter wait is no harm.
const LONG: Span = Span::seconds(1800);
/// A shorter pause does not end an episode.
const PAUSE: Span = Span::seconds(900);
/// In a surge, at least this many wait long, and at least this share of the queue's workloads of that time.
const SURGE: usize = 5;
const SURGE_PERCENT: usize = 20;
/// A starved workload waits this long, and this many times as long as is usual around it, while this many pass it.
const STARVED: Span = Span::hours(2);
const TIMES_THE_USUAL: u64 = 4;
const PASSED_BY: usize = 10;
/// Only so many of the longest waits are looked at.
const LONGEST_WAITS: usize = 500;
/// Capacity is idle beside waiting work if this share of it is free, and workloads that would fit ask for as much.
const IDLE_PERCENT: i128 = 15;

pub(super) fn find(observed: &Observed) -> Vec<Found<'_>> {
    let (mut surges, mut idle) = (surges(observed), idle(observed));
    let starved = starved(observed, &surges);
    // Each wait is told once, by the episode that says the most of it.
    idle.retain(|episode| !is_told_by(observed, episode, &starved));
    for surge in surges.extract_if(.., |episode| is_told_by(observed, episode, &idle)).collect::<Vec<_>>() {
        // Waits take a while to become long, so the surge may have begun well before.
        if let Some(first) = idle.iter_mut().find(|it| it.start < surge.end && surge.start < it.end) {
            first.start = first.start.min(surge.start);
        }
    }
    [starved, idle, surges].into_iter().flatten().collect()
}

/// What waiting workloads ask for, over time.
pub(super) fn demand(observed: &Observed) -> Vec<(Timestamp, Timestamp, [i128; 1])> {
    let changes = observed.lifecycles.iter().flat_map(|lifecycle| {
        let size = observed.size(lifecycle);
        waits(observed, lifecycle).flat_map(move |(from, to)| [(from, 0, size), (to, 0, -size)])
    });
    levels(changes.collect(), observed.end)
}

/// The waits of those that came after a wait began, and took room that it could have had before it ended.
fn passers(observed: &Observed, starts: &[(&Stage, &Lifecycle)], of: &Lifecycle, (from, to): Period) -> Vec<Span> {
    let Some(rivals) = observed.rivals.get(&of.team()) else { return Vec::new() };
    let during = starts[starts.partition_point(|(stage, _)| stage.from.time < from)..].iter();
    let later = during.take_while(|(stage, _)| stage.from.time < to).filter(|(stage, lifecycle)| {
        lifecycle.stages[0].from.time > from && stage.admission.as_ref().is_some_and(|held| rivals.include(held))
    });
    later.map(|(stage, lifecycle)| stage.from.time.since(lifecycle.stages[0].from.time)).collect()
}

fn waits<'a>(observed: &Observed, lifecycle: &'a Lifecycle) -> impl Iterator<Item = Period> + use<'a> {
    let waiting = lifecycle.stages_until(observed.end).filter(|(stage, _)| stage.waits());
    joined(waiting.map(|(stage, end)| (stage.from.time, end)), Span(0)).into_iter().filter(|(from, to)| from < to)
}

/// Whether most of what it waited for is in those episodes.
fn is_told_by(observed: &Observed, episode: &Found, others: &[Found]) -> bool {
    let area = |it: &Lifecycle, from, to| observed.size(it).max(1).saturating_mul(it.waited(from, to).0.into());
    let own: BTreeMap<_, _> =
        episode.waiters.iter().map(|it| ((it.submitted, &it.key), area(it, episode.start, episode.end))).collect();
    let shared = others.iter().flat_map(|other| {
        let (from, to) = (other.start.max(episode.start), other.end.min(episode.end));
        other.waiters.iter().filter(|it| own.contains_key(&(it.submitted, &it.key))).map(move |it| area(it, from, to))
    });
    shared.fold(0, i128::saturating_add) > own.values().copied().fold(0, i128::saturating_add) / 2
}

fn surges(observed: &Observed) -> Vec<Found<'_>> {
    let mut teams: BTreeMap<String, Vec<&Lifecycle>> = BTreeMap::new();
    observed.lifecycles.iter().for_each(|lifecycle| teams.entry(lifecycle.team()).or_default().push(lifecycle));
    let mut trees: BTreeMap<String, Vec<(Period, Vec<&Lifecycle>)>> = BTreeMap::new();
    for (team, members) in &teams {
        trees.entry(observed.tree(team)).or_default().extend(surges_of(observed, members));
    }
    let mut found = Vec::new();
    for mut surges in trees.into_values() {
        surges.sort_by_key(|(period, _)| *period);
        for (start, end) in joined(surges.iter().map(|(period, _)| *period), Span(0)) {
            let within = surges.iter().filter(|((from, _), _)| (start..=end).contains(from));
            let mut waiters: Vec<&Lifecycle> = within.flat_map(|(_, waiters)| waiters).copied().collect();
            waiters.sort_by_key(|it| (it.submitted, &it.key));
            waiters.dedup_by_key(|it| (it.submitted, &it.key));
            let longest = duration(waiters.iter().map(|it| it.waited(start, end)).max().unwrap_or_default());
            let (count, teams) = (counted(waiters.len() as u64, "workload"), teams_of(waiters.iter().copied()));
            let what = format!("Waiting surged in {teams}: {count} waited from {} to {longest} each", duration(LONG));
            found.push(Found { waiters, ..Found::new(EpisodeKind::Waiting, (start, end), what) });
        }
    }
    found
}

/// The periods in which a team's backlog is well above what it is a quarter of the time, each with who waited long.
fn surges_of<'o>(observed: &Observed, members: &[&'o Lifecycle]) -> Vec<(Period, Vec<&'o Lifecycle>)> {
    let changes = members.iter().flat_map(|it| waits(observed, it)).flat_map(|(from, to)| [(from, 0, 1), (to, 0, -1)]);
    let backlog = levels::<1>(changes.chain([(observed.start, 0, 0)]).collect(), observed.end);
    let mut rising = backlog.clone();
    rising.sort_by_key(|(.., level)| *level);
    let mut quarter = observed.end.since(observed.start).0 / 4;
    let usual = rising.into_iter().find_map(|(from, to, [level])| {
        quarter = quarter.saturating_sub(to.since(from).0);
        (quarter == 0).then_some(level)
    });
    let usual = usual.unwrap_or(0);
    let raised = backlog.iter().filter(|(.., [level])| *level > usual + usual / 2).map(|&(from, to, _)| (from, to));
    let surge = |(start, end): Period| {
        let came = members
            .iter()
            .filter(|it| (start..=end).contains(&it.stages[0].from.time) || it.waited(start, end) > Span(0));
        let waiters: Vec<_> = came.clone().copied().filter(|it| it.waited(start, end) >= LONG).collect();
        let enough = (SURGE + 2 * usual as usize).max(came.count() * SURGE_PERCENT / 100);
        (waiters.len() >= enough).then_some(((start, end), waiters))
    };
    joined(raised, PAUSE).into_iter().filter(|(start, end)| end.since(*start) >= LONG).filter_map(surge).collect()
}

fn starved<'o>(observed: &'o Observed, surges: &[Found]) -> Vec<Found<'o>> {
    let all = observed.lifecycles.iter().flat_map(|it| waits(observed, it).map(move |period| (period, it)));
    let mut longest: Vec<_> = all.filter(|((from, to), _)| to.since(*from) >= STARVED).collect();
    longest.sort_by_key(|((from, to), it)| {
        Reverse((observed.size(it).max(1).saturating_mul(to.since(*from).0.into()), it.submitted))
    });
    longest.truncate(LONGEST_WAITS);
    let mut starts: Vec<_> = observed.lifecycles.iter().filter_map(|it| Some((it.starts().next()?, it))).collect();
    starts.sort_by_key(|(stage, _)| stage.from.seq);
    let mut found: Vec<(Found, Span, usize)> = Vec::new();
    for ((from, to), lifecycle) in longest {
        let (wait, passers) = (to.since(from), passers(observed, &starts, lifecycle, (from, to)));
        let around = surges.iter().filter(|surge| surge.start < to && from < surge.end);
        let around = around.filter(|surge| surge.waiters.iter().any(|it| std::ptr::eq(*it, lifecycle)));
        let mut usual =
            around.map(|surge| median(surge.waiters.iter().map(|it| it.waited(surge.start, surge.end)).collect()));
        let (passed, is_near) =
            (passers.len(), |usual: Option<Span>| usual.is_some_and(|usual| wait.0 / TIMES_THE_USUAL < usual.0));
        if passed < PASSED_BY || is_near(median(passers)) || usual.any(is_near) {
            continue;
        }
        let tree = observed.tree(&lifecycle.team());
        let is_alike = |(known, longest, _): &&mut (Found, Span, usize)| {
            known.start < to
                && from < known.end
                && wait.0 >= longest.0 / 2
                && observed.tree(&known.waiters[0].team()) == tree
        };
        match found.iter_mut().find(is_alike) {
            Some((known, ..)) => {
                (known.start, known.end) = (known.start.min(from), known.end.max(to));
                known
                    .waiters
                    .extend(Some(lifecycle).filter(|_| known.waiters.iter().all(|it| it.key != lifecycle.key)));
            }
            None => {
                let episode = Found::new(EpisodeKind::Starvation, (from, to), String::new());
                found.push((Found { waiters: vec![lifecycle], ..episode }, wait, passed));
            }
        }
    }
    let describe = |(episode, wait, passed): (Found<'o>, Span, usize)| {
        let (first, others) = (episode.waiters[0], episode.waiters[1..].iter().map(|it| it.key.to_string()));
        let size = Some(observed.size(first))
            .filter(|&size| size > 0)
            .map(|size| format!(" for {}", amount(&observed.resource, size)));
        let others = Some(some_of(&others.collect::<Vec<_>>())).filter(|names| !names.is_empty());
        let what = format!(
            "{} was starved: it waited {}{} while {} passed it{}",
            first.key,
            duration(wait),
            size.unwrap_or_default(),
            counted(passed as u64, "later workload"),
            others.map(|names| format!("; {names} fared much the same")).unwrap_or_default()
        );
        Found { what, ..episode }
    };
    found.into_iter().map(describe).collect()
}

fn idle(observed: &Observed) -> Vec<Found<'_>> {
    let mut changes: Vec<_> = observed.capacity.iter().map(|&(time, change)| (time, 0, change)).collect();
    changes.extend(observed.lifecycles.iter().flat_map(|it| observed.held(it)).map(|(time, change)| (time, 1, change)));
    let mut turns: Vec<(Timestamp, i128, i128)> = Vec::new();
    for lifecycle in observed.lifecycles.iter().filter(|it| observed.size(it) > 0) {
        let (size, long) =
            (observed.size(lifecycle), waits(observed, lifecycle).filter(|(from, to)| to.since(*from) >= LONG));
        turns.extend(long.flat_map(|(from, to)| [(from, size, 1), (to, size, -1)]));
    }
    changes.extend(turns.iter().map(|&(time, ..)| (time, 0, 0)));
    turns.sort_unstable();
    // How many wait, by size.
    let (mut turns, mut waiting) = (turns.into_iter().peekable(), BTreeMap::<i128, i128>::new());
    let mut wasted: Vec<(Timestamp, Timestamp, i128, i128)> = Vec::new();
    for (from, to, [capacity, held]) in levels::<2>(changes, observed.end) {
        while let Some((_, size, change)) = turns.next_if(|(time, ..)| *time <= from) {
            *waiting.entry(size).or_default() += change;
        }
        let (free, enough) = (capacity - held, (capacity * IDLE_PERCENT / 100).max(1));
        let fitting = (free >= enough).then(|| waiting.range(..=free).map(|(size, count)| size * count).sum::<i128>());
        wasted.extend(fitting.filter(|&fitting| fitting >= enough).map(|fitting| (from, to, free.min(fitting), free)));
    }
    let episode = |(start, end): Period| {
        let within = wasted[wasted.partition_point(|it| it.0 < start)..].iter().take_while(|it| it.1 <= end);
        let sum = |of: fn(i128, i128) -> i128| {
            within.clone().map(|it| of(it.2, it.3) * i128::from(it.1.since(it.0).0)).sum::<i128>()
        };
        let lasted = Some(sum(|_, _| 1)).filter(|&lasted| lasted >= i128::from(LONG.0))?;
        let is_waiter =
            |it: &&Lifecycle| waits(observed, it).any(|(from, to)| to.since(from) >= LONG && from < end && start < to);
        let waiters: Vec<_> = observed.lifecycles.iter().filter(is_waiter).collect();
        let what = format!(
            "{} stood idle on average for {}, while {} of {} waited",
            amount(&observed.resource, sum(|_, free| free) / lasted),
            duration(Span(lasted as u64)),
            counted(waiters.len() as u64, "workload"),
            teams_of(waiters.iter().copied())
        );
        Some(Found {
            waiters,
            unused: sum(|wasted, _| wasted),
            ..Found::new(EpisodeKind::IdleCapacity, (start, end), what)
        })
    };
    joined(wasted.iter().map(|it| (it.0, it.1)), PAUSE).into_iter().filter_map(episode).collect()
}
