//! Aging: short and wide workloads go first, until a long wait outweighs both.
//!
//! Urgency is a product of powers, so it is kept as a sum of logarithms, in whole numbers.

use smallvec::SmallVec;

use crate::demand::Shape;
use crate::model::Span;
use crate::state::{Basis, CohortTree, Entry, Part, Queue, State, Want, amounts};

/// What a doubling adds to a logarithm.
pub(crate) const DOUBLE: i64 = 1 << FRACTION_BITS;
const FRACTION_BITS: u32 = 16;
/// The size of a workload that asks for all the quota that its tree has of a resource.
const WHOLE: u128 = 1 << 32;

/// The greater comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Importance {
    /// Of its Volcano Queue, and its own.
    pub(crate) priority: (i32, i32),
    pub(crate) urgency: i64,
}

impl Importance {
    /// What another must pass to take over its reservation: four times its urgency.
    pub(crate) fn when_reserved(self) -> Importance {
        Importance { urgency: self.urgency.saturating_add(2 * DOUBLE), ..self }
    }
}

/// The logarithm of `(wait + 1h) * (1 + (wait / long_wait)^3) * size^1.5 / hours^1.5`. An estimate of the hours counts
/// for less than a limit: its power is 1.
pub(crate) fn of(state: &State, entry: &Entry, queue: &Queue, wanted: (&Shape, &[Part])) -> i64 {
    let tree = queue.in_tree.map(|in_tree| &state.cohort_trees.all()[in_tree.tree]);
    let Some((tree, policy)) = tree.and_then(|tree| Some((tree, tree.policy.as_deref()?))) else { return i64::MIN };
    let seconds = |span: Span| u128::from(span.0 / 1000).clamp(1, u32::MAX.into());
    let (wait, long_wait) = (seconds(state.now().since(entry.status.queue_time)), seconds(policy.long_wait));
    let age = log2(wait + 3600) + log2(long_wait.pow(3) + wait.pow(3)) - log2(long_wait.pow(3));
    let expected = state.expected(entry, policy);
    let time = log2(seconds(expected.long).max(60)) - log2(3600);
    let time = if expected.basis == Basis::Limit { time * 3 / 2 } else { time };
    age + log2(size(tree, queue, wanted)) * 3 / 2 - time
}

/// Its largest part of any resource of the tree, at its fewest pods.
pub(crate) fn size(tree: &CohortTree, queue: &Queue, (shape, parts): (&Shape, &[Part])) -> u128 {
    size_of(tree, queue, shape, parts.iter().flat_map(Part::groups))
}

pub(super) fn size_of<'w>(
    tree: &CohortTree,
    queue: &Queue,
    shape: &'w Shape,
    groups: impl Iterator<Item = &'w [Want]>,
) -> u128 {
    let wants = groups.flat_map(|wants| {
        let slots = queue.layout[usize::from(wants[0].group)].first();
        let fewest = amounts(wants, |member| shape.pod_sets[member].min_count.max(1));
        fewest.filter_map(move |(resource, amount)| Some((slots?[resource], amount)))
    });
    largest_part(tree, queue, wants)
}

/// The same for amounts by slot of a queue. It is never 0.
pub(crate) fn largest_part(tree: &CohortTree, queue: &Queue, amounts: impl Iterator<Item = (usize, i128)>) -> u128 {
    let mut sums = SmallVec::<[(usize, i128); 4]>::new();
    for (slot, amount) in amounts {
        match sums.iter_mut().find(|(known, _)| *known == slot) {
            Some((_, sum)) => *sum += amount,
            None => sums.push((slot, amount)),
        }
    }
    let part = |(slot, amount): (usize, i128)| {
        let capacity = tree.capacity[tree.quota.cells[queue.in_tree?.first_cell + slot].slot];
        (amount.clamp(0, capacity).unsigned_abs() * WHOLE).checked_div(capacity.unsigned_abs())
    };
    sums.into_iter().filter_map(part).fold(1, u128::max)
}

/// Exact at each power of two, and a straight line between them.
pub(crate) fn log2(value: u128) -> i64 {
    let value = value.max(1);
    let fraction = value << value.leading_zeros() << 1 >> (u128::BITS - FRACTION_BITS);
    i64::from(value.ilog2()) * DOUBLE + fraction as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_logarithm_rises_and_is_exact_at_powers_of_two() {
        assert_eq!([1, 2, 3, 1 << 127].map(log2), [0, DOUBLE, DOUBLE * 3 / 2, 127 * DOUBLE]);
        assert!((1..10_000).map(log2).is_sorted_by(|a, b| a < b));
    }
}
