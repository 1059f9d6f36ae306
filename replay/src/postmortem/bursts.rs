//! Finds bursts of evictions, in each cohort tree.

use std::collections::{BTreeMap, BTreeSet};

use usher_engine::Phase;
use usher_engine::model::{Deactivation, EvictionReason, Span, Timestamp};

use super::episode::{Evicted, Found, joined, teams_of};
use super::observed::Observed;
use crate::codes::EpisodeKind;
use crate::history::{Lifecycle, Stage};
use crate::words::counted;

const HOUR: Span = Span::hours(1);
/// A victim begins to wait at most so long after its eviction, under the default limit on grace periods.
const WIND_DOWN: Span = Span::seconds(600);
/// A burst evicts this share of the workloads that run while it lasts, for up to an hour, within these bounds.
const PERCENT_OF_RUNNING: usize = 15;
const FEWEST: usize = 3;
const ALWAYS_ENOUGH: usize = 25;
/// And so many times what the median hour does.
const TIMES_THE_USUAL: usize = 3;

/// Every eviction and shrink that the workload's owner did not bring about, in order.
pub(super) fn evictions(observed: &Observed) -> Vec<Evicted<'_>> {
    use EvictionReason::{Deactivated, Replaced, TimeLimitExceeded};
    let mut all = Vec::new();
    for lifecycle in &observed.lifecycles {
        let told = lifecycle.evictions().chain(lifecycle.shrinks()).filter(|eviction| {
            let is_own = matches!(
                eviction.reason,
                Deactivated(Deactivation::Requested | Deactivation::MaximumExecutionTimeExceeded)
            );
            !is_own && !matches!(eviction.reason, Replaced | TimeLimitExceeded)
        });
        for eviction in told {
            let is_it = |stage: &&Stage| stage.eviction.as_deref().or(stage.shrink.as_deref()) == Some(eviction);
            all.extend(lifecycle.stages.iter().find(is_it).map(|stage| Evicted {
                lifecycle,
                eviction,
                seq: stage.from.seq,
            }));
        }
    }
    all.sort_by_key(|evicted| (evicted.eviction.at, evicted.seq));
    all
}

/// Evictions that one of the `known` episodes has are left to it.
pub(super) fn find<'o>(observed: &'o Observed, known: &[Found]) -> Vec<Found<'o>> {
    let mut trees: BTreeMap<String, (Vec<Evicted>, Vec<&Lifecycle>)> = BTreeMap::new();
    for evicted in untold(observed, known) {
        trees.entry(observed.tree(&evicted.lifecycle.team())).or_default().0.push(evicted);
    }
    for lifecycle in &observed.lifecycles {
        trees.entry(observed.tree(&lifecycle.team())).and_modify(|(_, members)| members.push(lifecycle));
    }
    let mut found = Vec::new();
    for (evictions, members) in trees.into_values() {
        let times: Vec<Timestamp> = evictions.iter().map(|evicted| evicted.eviction.at).collect();
        for (start, end) in periods(observed, &times, &members) {
            let evictions =
                evictions[times.partition_point(|&at| at < start)..times.partition_point(|&at| at <= end)].to_vec();
            let teams = teams_of(evictions.iter().map(|evicted| evicted.lifecycle));
            let what = format!("{} hit {teams}", counted(evictions.len() as u64, "eviction"));
            found.push(Found { evictions, ..Found::new(EpisodeKind::Evictions, (start, end), what) });
        }
    }
    found
}

/// Gives each episode of waiting the evictions of its waiters that the `known` episodes lack.
pub(super) fn with_requeues<'o>(observed: &'o Observed, mut waits: Vec<Found<'o>>, known: &[Found]) -> Vec<Found<'o>> {
    let mut untold = untold(observed, known);
    for episode in &mut waits {
        let waiters: BTreeSet<_> = episode.waiters.iter().map(|it| (it.submitted, &it.key)).collect();
        let is_its = |it: &mut Evicted| {
            let begins = episode.start - WIND_DOWN;
            (begins..=episode.end).contains(&it.eviction.at)
                && waiters.contains(&(it.lifecycle.submitted, &it.lifecycle.key))
        };
        episode.requeues = untold.extract_if(.., is_its).collect();
    }
    waits
}

fn untold<'o>(observed: &'o Observed, known: &[Found]) -> Vec<Evicted<'o>> {
    let taken: BTreeSet<_> = known.iter().flat_map(|it| &it.evictions).map(|it| (it.seq, &it.lifecycle.key)).collect();
    evictions(observed).into_iter().filter(|it| !taken.contains(&(it.seq, &it.lifecycle.key))).collect()
}

/// A burst needs one hour that is far above the usual, and lasts while the rate stays at half of that.
fn periods(observed: &Observed, times: &[Timestamp], members: &[&Lifecycle]) -> Vec<(Timestamp, Timestamp)> {
    let runs =
        members.iter().flat_map(|it| it.stages_until(observed.end)).filter(|(stage, _)| stage.phase == Phase::Admitted);
    let (mut starts, mut ends): (Vec<_>, Vec<_>) = runs.map(|(stage, end)| (stage.from.time, end)).unzip();
    starts.sort_unstable();
    ends.sort_unstable();
    let mut hourly: BTreeMap<u64, usize> = BTreeMap::new();
    times.iter().for_each(|at| *hourly.entry(at.since(observed.start).0 / HOUR.0).or_default() += 1);
    let mut hourly: Vec<usize> = hourly.into_values().collect();
    hourly.sort_unstable();
    let hours = (observed.end.since(observed.start).0 / HOUR.0 + 1) as usize;
    let usual = (hours / 2 + hourly.len()).checked_sub(hours).map_or(0, |at| hourly[at]);
    // For the hour from each eviction on: how many it has, the last of them, and how many make a burst.
    let ahead = times.iter().enumerate().map(|(index, &from)| {
        let past = times.partition_point(|&at| at < from + HOUR);
        let running = starts.partition_point(|&at| at <= times[past - 1]) - ends.partition_point(|&at| at < from);
        (from, times[past - 1], past - index, (running * PERCENT_OF_RUNNING / 100).clamp(FEWEST, ALWAYS_ENOUGH))
    });
    let ahead: Vec<_> = ahead.collect();
    let above = |floor: usize| {
        let warm = ahead.iter().filter(|&&(.., count, enough)| count >= (enough.max(floor) / 2).max(FEWEST));
        let mut periods = joined(warm.map(|&(from, last, ..)| (from, last)), Span(HOUR.0 / 2));
        periods.retain(|&(start, end)| {
            let within = ahead[ahead.partition_point(|it| it.0 < start)..].iter().take_while(|it| it.0 <= end);
            within.into_iter().any(|&(.., count, enough)| count >= enough.max(floor))
        });
        periods
    };
    // Where no hour stands out, the storm may be all that there is.
    Some(above(TIMES_THE_USUAL * usual)).filter(|periods| !periods.is_empty()).unwrap_or_else(|| above(0))
}
