use std::cmp::Ordering;

use ethnum::U256;

use crate::model::Quantity;

/// A dominant share for fair sharing: what is borrowed, over what can be lent, over the weight. Compared exactly.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    borrowed: u128,
    lendable: u128,
    weight: u128,
}

impl Share {
    pub(crate) const ZERO: Share = Share { borrowed: 0, lendable: 1, weight: 1 };

    pub(super) fn new(borrowed: i128, lendable: i128, weight: u128) -> Share {
        if borrowed <= 0 || lendable <= 0 {
            return Share::ZERO;
        }
        Share { borrowed: borrowed.unsigned_abs(), lendable: lendable.unsigned_abs(), weight }
    }

    /// In thousandths, rounded up, as Kueue's `weightedShare` is. `None` for a borrower of weight 0.
    pub fn thousandths(self) -> Option<u64> {
        let numerator = U256::from(self.borrowed) * U256::from(1000 * Quantity::NANOS_PER_UNIT);
        let denominator = U256::from(self.lendable) * U256::from(self.weight);
        let rounded_up = (numerator + denominator).checked_sub(U256::ONE)?.checked_div(denominator)?;
        Some(u64::try_from(rounded_up).unwrap_or(u64::MAX))
    }
}

impl Ord for Share {
    fn cmp(&self, other: &Share) -> Ordering {
        if self.borrowed == 0 || other.borrowed == 0 {
            return self.borrowed.cmp(&other.borrowed);
        }
        // Weight 0 is above every other; two such compare as if both had weight 1.
        let cross = |a: &Share, b: &Share| {
            (U256::from(a.borrowed) * U256::from(b.lendable)).saturating_mul(U256::from(b.weight.max(1)))
        };
        (self.weight == 0).cmp(&(other.weight == 0)).then_with(|| cross(self, other).cmp(&cross(other, self)))
    }
}

impl PartialOrd for Share {
    fn partial_cmp(&self, other: &Share) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Share {
    fn eq(&self, other: &Share) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Share {}
