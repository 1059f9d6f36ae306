//! Each LocalQueue's decaying average of usage, for queues that admit the lightest user first.

use std::collections::BTreeMap;

use ethnum::U256;

use crate::model::digest::{Hasher, Sort};
use crate::model::{DecayedUsage, Key, NameMap, Quantity, Span, Timestamp, UsageSharing, nanos_per_amount};

const FRACTION_BITS: u32 = 32;
/// An idle queue is forgotten once it is down to a thousandth of an amount.
const NEGLIGIBLE: u128 = 1 << (FRACTION_BITS - 10);
/// Decay factors have 62 fractional bits.
const FACTOR_ONE: u128 = 1 << 62;

#[derive(Clone, Default)]
pub(crate) struct RecentUsage {
    by_queue: BTreeMap<Key, DecayedUsage>,
    /// How many queues were last sampled at each time.
    sampled: BTreeMap<Timestamp, usize>,
    digest: U256,
}

impl RecentUsage {
    pub(crate) fn all(&self) -> impl Iterator<Item = (&Key, &DecayedUsage)> {
        self.by_queue.iter()
    }

    pub(crate) fn digest(&self) -> U256 {
        self.digest
    }

    /// The average in thousandths of an amount, per resource.
    pub(crate) fn thousandths(&self, queue: &Key) -> NameMap<u128> {
        let consumed = self.by_queue.get(queue).into_iter().flat_map(|usage| usage.consumed.iter());
        consumed.map(|(resource, &fixed)| (resource.clone(), fixed.saturating_mul(1000) >> FRACTION_BITS)).collect()
    }

    pub(crate) fn next_sample(&self, sharing: &UsageSharing) -> Option<Timestamp> {
        self.sampled.keys().next().map(|&oldest| oldest + sharing.sampling_interval.max(Span(1)))
    }

    /// The weighted sum over resources, divided by the queue's weight. The lowest goes first.
    pub(crate) fn score(&self, queue: &Key, weight: Option<Quantity>, sharing: &UsageSharing) -> U256 {
        let consumed = self.by_queue.get(queue).into_iter().flat_map(|usage| usage.consumed.iter());
        let sum = consumed.fold(U256::ZERO, |sum, (resource, &fixed)| {
            let weight = sharing.weights.get(resource).unwrap_or(&Quantity::ONE).as_nanos();
            sum.saturating_add(
                (U256::from(fixed) * U256::from(nanos_per_amount(resource))).saturating_mul(weight.into()),
            )
        });
        sum.checked_div(weight.unwrap_or(Quantity::ONE).as_nanos().into()).unwrap_or(U256::MAX)
    }

    pub(crate) fn track(&mut self, queue: Key, now: Timestamp, hasher: &mut Hasher) {
        if !self.by_queue.contains_key(&queue) {
            self.set(queue, Some(DecayedUsage { consumed: NameMap::new(), sampled_at: now }), hasher);
        }
    }

    /// Charges one sample's worth at once, so that a burst from one queue does not all go ahead of the others.
    pub(crate) fn penalise(
        &mut self,
        queue: Key,
        amounts: &NameMap<u128>,
        (sharing, now): (&UsageSharing, Timestamp),
        hasher: &mut Hasher,
    ) {
        let fresh = DecayedUsage { consumed: NameMap::new(), sampled_at: now };
        let mut usage = self.by_queue.get(&queue).cloned().unwrap_or(fresh);
        let gain = FACTOR_ONE - decay(sharing.sampling_interval, sharing.half_life);
        for (resource, &amount) in amounts.iter() {
            let consumed = usage.consumed.entry(resource);
            *consumed = consumed.saturating_add(scale(amount << FRACTION_BITS, gain));
        }
        self.set(queue, Some(usage), hasher);
    }

    /// Moves each average towards the queue's present usage.
    pub(crate) fn sample(
        &mut self,
        present: &BTreeMap<Key, NameMap<u128>>,
        (sharing, now): (&UsageSharing, Timestamp),
        hasher: &mut Hasher,
    ) {
        for (queue, DecayedUsage { mut consumed, sampled_at }) in self.by_queue.clone() {
            let keep = decay(now.since(sampled_at), sharing.half_life);
            consumed.values_mut().for_each(|fixed| *fixed = scale(*fixed, keep));
            for (resource, &amount) in present.get(&queue).into_iter().flat_map(NameMap::iter) {
                let fixed = consumed.entry(resource);
                *fixed = fixed.saturating_add(scale(amount << FRACTION_BITS, FACTOR_ONE - keep));
            }
            let matters = present.contains_key(&queue) || consumed.values().any(|&fixed| fixed >= NEGLIGIBLE);
            self.set(queue, matters.then_some(DecayedUsage { consumed, sampled_at: now }), hasher);
        }
    }

    pub(crate) fn set(&mut self, queue: Key, usage: Option<DecayedUsage>, hasher: &mut Hasher) {
        if let Some(old) = self.by_queue.remove(&queue) {
            self.digest = self.digest.wrapping_sub(hasher.hash(Sort::Usage, &(&queue, &old)));
            match self.sampled.get_mut(&old.sampled_at) {
                Some(count) if *count > 1 => *count -= 1,
                _ => drop(self.sampled.remove(&old.sampled_at)),
            }
        }
        if let Some(usage) = usage {
            self.digest = self.digest.wrapping_add(hasher.hash(Sort::Usage, &(&queue, &usage)));
            *self.sampled.entry(usage.sampled_at).or_default() += 1;
            self.by_queue.insert(queue, usage);
        }
    }
}

/// One half to the power `elapsed / half_life`, by a square root for each bit of the fraction.
fn decay(elapsed: Span, half_life: Span) -> u128 {
    let Some(halvings) = elapsed.0.checked_div(half_life.0).filter(|&halvings| halvings < 62) else { return 0 };
    let (mut remainder, whole) = (u128::from(elapsed.0 % half_life.0), u128::from(half_life.0));
    let (mut factor, mut root) = (FACTOR_ONE >> halvings, FACTOR_ONE / 2);
    for _ in 0..48 {
        root = (root * FACTOR_ONE).isqrt();
        remainder *= 2;
        if remainder >= whole {
            remainder -= whole;
            factor = factor * root / FACTOR_ONE;
        }
    }
    factor
}

fn scale(value: u128, factor: u128) -> u128 {
    (U256::from(value) * U256::from(factor) / U256::from(FACTOR_ONE)).as_u128()
}
