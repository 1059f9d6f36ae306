//! Bounds for the search over several shapes.
//!
//! Give each part's pods any weight. If the gang weighs more than the heaviest mixes of all nodes together, it cannot
//! fit. The most telling weights are the duals of the linear relaxation, found here by an exact integer simplex.

use std::collections::BTreeMap;

use super::sites::{Counts, MixTable, Site};
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::table::round;

/// Weights are scaled down to this many bits, so that weighing any gang fits in a `u64`.
const WEIGHT_BITS: u32 = 24;

/// Minimises the sum of `x`, where `x` mixes supplies of all the sites so as to cover the counts.
struct Simplex {
    /// The basis inverse with `x` as one more column, all times `scale`.
    rows: Vec<Vec<i128>>,
    scale: i128,
    /// By row: whether its variable is a supply, and not a surplus.
    is_supply: Vec<bool>,
}

/// Weights worth pruning by, the best last. `None` if some prove that the parts do not fit.
pub(crate) fn pruning_weights(
    mix_table: &MixTable,
    sites: &[Site],
    budget: &mut Budget,
) -> Result<Option<Vec<Counts>>, Spent> {
    let mut kinds: BTreeMap<usize, u64> = BTreeMap::new();
    sites.iter().for_each(|site| *kinds.entry(site.kind).or_default() += 1);
    let mut found: Vec<Counts> = Vec::new();
    let mut simplex = Simplex::new(&mix_table.counts);
    for _ in 0..12 * mix_table.counts.len() {
        budget.spend(20 * mix_table.counts.len().pow(2))?;
        let Some(duals) = simplex.feasible_duals() else { break };
        let weights = scaled_down(&duals);
        let mut supply = Counts::from_elem(0, weights.len());
        for (&kind, &sites) in &kinds {
            budget.spend(10 + mix_table.mixes(kind).len() * weights.len())?;
            let heaviest = mix_table.mixes(kind).max_by_key(|mix| weigh(&weights, mix)).unwrap_or_default();
            supply.iter_mut().zip(heaviest).for_each(|(supply, pods)| *supply += sites * pods);
        }
        if weigh(&weights, &mix_table.counts) > weigh(&weights, &supply) {
            return Ok(None);
        }
        let is_new = !found.contains(&weights);
        found.extend(is_new.then_some(weights));
        let column: Vec<i128> = supply.iter().map(|&pods| pods.into()).collect();
        if !is_new
            || dot(&duals, &column).is_none_or(|worth| worth <= simplex.scale)
            || simplex.enter(&column, true).is_none()
        {
            break;
        }
    }
    Ok(Some(found))
}

/// Whether the gang outweighs the sites once pods of incomplete slices count for nothing, which the relaxation misses.
pub(crate) fn outweighs_whole_slices(
    mix_table: &MixTable,
    sites: &[Site],
    weights: &[u64],
    budget: &mut Budget,
) -> Result<bool, Spent> {
    let size = |part: usize| sites.iter().map(|site| site.closes[part]).max().unwrap_or(1);
    let sizes: Counts = (0..weights.len()).map(size).collect();
    // The most weight so far, by the pods that each part has beyond whole slices.
    let mut heaviest = BTreeMap::from([(Counts::from_elem(0, weights.len()), 0u64)]);
    for site in sites {
        budget.spend(heaviest.len() * mix_table.mixes(site.kind).len() * 10 * weights.len())?;
        for (spare, weight) in std::mem::take(&mut heaviest) {
            for mix in mix_table.mixes(site.kind) {
                let kept: Counts =
                    (0..mix.len()).map(|part| round(spare[part] + mix[part], site.closes[part])).collect();
                let weight = weight.saturating_add(weigh(weights, &kept)) - weigh(weights, &spare);
                let most =
                    heaviest.entry(kept.iter().zip(&sizes).map(|(pods, size)| pods % size).collect()).or_insert(0);
                *most = weight.max(*most);
            }
        }
    }
    Ok(heaviest.values().all(|&weight| weight < weigh(weights, &mix_table.counts)))
}

#[inline]
pub(crate) fn weigh(weights: &[u64], pods: &[u64]) -> u64 {
    weights.iter().zip(pods).fold(0, |sum, (weight, pods)| weight.saturating_mul(*pods).saturating_add(sum))
}

impl Simplex {
    /// Starts from supplies of one pod each.
    fn new(counts: &[u64]) -> Simplex {
        let row =
            |at: usize| (0..counts.len()).map(|column| (column == at).into()).chain([counts[at].into()]).collect();
        Simplex { rows: (0..counts.len()).map(row).collect(), scale: 1, is_supply: vec![true; counts.len()] }
    }

    /// Lets surpluses in until no dual is negative. `None` on overflow, or if that takes too long.
    fn feasible_duals(&mut self) -> Option<Vec<i128>> {
        let parts = self.rows.len();
        for _ in 0..2 * parts {
            let supplies = || self.rows.iter().zip(&self.is_supply).filter(|(_, is_supply)| **is_supply);
            let dual = |part: usize| supplies().try_fold(0i128, |sum, (row, _)| sum.checked_add(row[part]));
            let duals: Vec<i128> = (0..parts).map(dual).collect::<Option<_>>()?;
            let Some(negative) = duals.iter().position(|&dual| dual < 0) else { return Some(duals) };
            self.enter(&(0..parts).map(|part| -i128::from(part == negative)).collect::<Vec<_>>(), false)?;
        }
        None
    }

    /// One pivot without fractions: every division is exact. `None` on overflow.
    fn enter(&mut self, column: &[i128], is_supply: bool) -> Option<()> {
        let parts = self.rows.len();
        let rates: Vec<i128> = self.rows.iter().map(|row| dot(row, column)).collect::<Option<_>>()?;
        let mut rising = (0..parts).filter(|&row| rates[row] > 0);
        let mut leaves = rising.next()?;
        for row in rising {
            if self.rows[row][parts].checked_mul(rates[leaves])? < self.rows[leaves][parts].checked_mul(rates[row])? {
                leaves = row;
            }
        }
        let pivot = self.rows[leaves].clone();
        for (at, row) in self.rows.iter_mut().enumerate().filter(|(at, _)| *at != leaves) {
            for (entry, pivot) in row.iter_mut().zip(&pivot) {
                *entry = entry.checked_mul(rates[leaves])?.checked_sub(pivot.checked_mul(rates[at])?)? / self.scale;
            }
        }
        (self.scale, self.is_supply[leaves]) = (rates[leaves], is_supply);
        Some(())
    }
}

fn dot(one: &[i128], other: &[i128]) -> Option<i128> {
    one.iter().zip(other).try_fold(0i128, |sum, (a, b)| sum.checked_add(a.checked_mul(*b)?))
}

fn scaled_down(duals: &[i128]) -> Counts {
    let bits = duals.iter().map(|dual| i128::BITS - dual.leading_zeros()).max().unwrap_or(0);
    duals.iter().map(|dual| (dual >> bits.saturating_sub(WEIGHT_BITS)) as u64).collect()
}
