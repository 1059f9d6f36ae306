//! Partial admission: the largest pod counts at which a workload can start.

use std::collections::VecDeque;

use super::victim::Counts;
use super::working_copy::WorkingCopy;
use crate::demand::{PodShape, Shape};

/// What working out one PodSet's count counts as.
const STEPS_PER_COUNT: usize = 10;
/// With more elastic PodSets than this, the smallest take their pods back first, in ever longer stretches, and none is
/// tried that asks for as much as one that failed.
const FEW: usize = 32;

/// How removed pods are shared out among the elastic PodSets.
#[derive(Clone, Copy)]
enum Sharing {
    Proportional,
    /// This PodSet is cut last.
    Sparing(usize),
}

/// The result of `attempt` at the largest size that it accepts, found by bisecting on the pods removed.
pub(crate) fn largest<'w, 'a, T>(
    working: &mut WorkingCopy<'w, 'a>,
    shape: &Shape,
    mut attempt: impl FnMut(&mut WorkingCopy<'w, 'a>, Counts) -> Option<T>,
) -> Option<T> {
    let (most, mut elastic, mut sharings) = ways_to_cut(shape);
    let (is_several, is_many) = (elastic.len() > 1, working.state.rules.searches_are_bounded && elastic.len() > FEW);
    sharings.truncate(if is_many { FEW } else { usize::MAX });
    let mut probe = |counts: &dyn Fn() -> Counts| {
        if working.nodes.is_spent() {
            return None;
        }
        let counts = counts();
        working.nodes.spend(STEPS_PER_COUNT * counts.len());
        let result = (total(&counts) >= shape.min_total).then(|| attempt(working, counts.clone()))??;
        Some((counts, result))
    };

    let mut best =
        sharings.into_iter().find_map(|sharing| bisect(most, |removed| probe(&|| less(shape, removed, sharing))))?;

    // PodSets shrink together but run short of different things, so each then takes back what it can.
    elastic.retain(|&index| is_several && best.0[index] < shape.pod_sets[index].count);
    if is_many {
        elastic.sort_by_key(|&index| &shape.pod_sets[index].on_node);
    }
    let (mut left, mut stretch) = (VecDeque::from(elastic), 1);
    while let Some(&index) = left.front() {
        if stretch > 1 && left.len() > 1 {
            let whole = || with(&best.0, left.iter().take(stretch).map(|&index| (index, shape.pod_sets[index].count)));
            match probe(&whole) {
                Some(larger) => {
                    left.drain(..stretch.min(left.len()));
                    (best, stretch) = (larger, 2 * stretch);
                }
                None => stretch = 1,
            }
            continue;
        }
        left.pop_front();
        let own @ PodShape { count, step, .. } = &shape.pod_sets[index];
        let Some(fewer_than_now) = ((count - best.0[index]) / step).checked_sub(1) else { continue };
        let with_steps_removed = |steps: u64| with(&best.0, [(index, count - steps as u32 * step)]);
        best = bisect(fewer_than_now.into(), |steps| probe(&|| with_steps_removed(steps))).unwrap_or(best);
        if is_many && best.0[index] == *count {
            stretch = 2;
        } else if is_many {
            left.retain(|&other| !asks_for_as_much(&shape.pod_sets[other], own));
        }
    }
    Some(best.1)
}

/// The result of `attempt` at the first of the smallest sizes that it accepts.
pub(crate) fn smallest<'w, 'a, T>(
    working: &mut WorkingCopy<'w, 'a>,
    shape: &Shape,
    mut attempt: impl FnMut(&mut WorkingCopy<'w, 'a>, Counts) -> Option<T>,
) -> Option<T> {
    let (most, _, sharings) = ways_to_cut(shape);
    sharings
        .into_iter()
        .find_map(|sharing| (!working.nodes.is_spent()).then(|| attempt(working, less(shape, most, sharing)))?)
}

/// The most pods that may be removed, the PodSets that may lose some, and the ways to share the loss.
fn ways_to_cut(shape: &Shape) -> (u64, Vec<usize>, Vec<Sharing>) {
    let sum = |of: fn(&PodShape) -> u32| shape.pod_sets.iter().map(|pod_set| u64::from(of(pod_set))).sum::<u64>();
    let slack = sum(removable);
    let most = slack.min(sum(|pod_set| pod_set.count).saturating_sub(shape.min_total));
    let elastic: Vec<usize> =
        (0..shape.pod_sets.len()).filter(|&index| removable(&shape.pod_sets[index]) > 0).collect();
    // When the total binds before the floors do, which PodSets give way matters.
    let alternatives =
        elastic.iter().filter(|_| elastic.len() > 1 && most < slack).map(|&index| Sharing::Sparing(index));
    let sharings = std::iter::once(Sharing::Proportional).chain(alternatives).collect();
    (most, elastic, sharings)
}

/// Success is not always monotonic, so Kueue's outcomes depend on probing exactly these points.
fn bisect<T>(most: u64, mut probe: impl FnMut(u64) -> Option<T>) -> Option<T> {
    let (mut low, mut high, mut found) = (0, most + 1, None);
    while low < high {
        let middle = (low + high) / 2;
        match probe(middle) {
            Some(result) => (found, high) = (Some(result), middle),
            None => low = middle + 1,
        }
    }
    found
}

/// The counts with at most `removed` pods taken off, in whole steps.
fn less(shape: &Shape, removed: u64, sharing: Sharing) -> Counts {
    let slack: u64 = shape.pod_sets.iter().map(|pod_set| u64::from(removable(pod_set))).sum();
    let mut counts: Counts = shape.pod_sets.iter().map(|pod_set| pod_set.count).collect();
    let mut left = removed;
    let mut cut = |index: usize, up_to: u64, left: &mut u64| {
        let pod_set = &shape.pod_sets[index];
        let still_removable = removable(pod_set) - (pod_set.count - counts[index]);
        let pods = up_to.min(*left).min(still_removable.into()) as u32 / pod_set.step * pod_set.step;
        counts[index] -= pods;
        *left -= u64::from(pods);
    };
    let last_first = (0..shape.pod_sets.len()).rev();
    match sharing {
        Sharing::Proportional => {
            for (index, pod_set) in shape.pod_sets.iter().enumerate() {
                let part = u128::from(removable(pod_set)) * u128::from(removed) / u128::from(slack.max(1));
                cut(index, part as u64, &mut left);
            }
            last_first.for_each(|index| cut(index, u64::MAX, &mut left));
        }
        Sharing::Sparing(spared) => {
            last_first
                .filter(|&index| index != spared)
                .chain([spared])
                .for_each(|index| cut(index, u64::MAX, &mut left));
        }
    }
    counts
}

fn with(counts: &Counts, changes: impl IntoIterator<Item = (usize, u32)>) -> Counts {
    let mut counts = counts.clone();
    changes.into_iter().for_each(|(index, count)| counts[index] = count);
    counts
}

fn asks_for_as_much(one: &PodShape, other: &PodShape) -> bool {
    other.on_node.iter().all(|(name, amount)| one.on_node.get(name) >= Some(amount))
        && one.step >= other.step
        && (one.rules(), &one.topology) == (other.rules(), &other.topology)
}

fn removable(pod_set: &PodShape) -> u32 {
    (pod_set.count - pod_set.min_count) / pod_set.step * pod_set.step
}

fn total(counts: &[u32]) -> u64 {
    counts.iter().map(|&count| u64::from(count)).sum()
}
