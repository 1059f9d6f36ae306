//! Goes through the sites in order, keeping the different numbers of pods that can be left to place.
//!
//! States that the remaining sites cannot serve, or that another state beats, are dropped. If that leaves more than
//! the beam's width, the most promising are kept. A pass that never had to choose is a proof.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;

use super::sites::{Counts, MixTable, Site};
use super::weights::weigh;
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::table::round;

pub(crate) enum Outcome {
    /// A mix for each of the first sites.
    Found(Vec<usize>),
    Impossible,
    TooNarrow,
}

pub(crate) struct Beam<'a> {
    mix_table: &'a MixTable,
    sites: &'a [Site],
    /// The best first.
    weights: Vec<Counts>,
    /// By site: the most that the later sites can take, by each of the weights and then of each part alone.
    limits: Vec<Vec<u64>>,
    /// By kind: its mixes with what they weigh by the best weights, heaviest first.
    mixes: BTreeMap<usize, Vec<WeighedMix<'a>>>,
    /// The part with the most steps. States that differ only in it are merged.
    longest: usize,
}

/// Its weight, its place in its kind's list, and its pods.
type WeighedMix<'a> = (u64, usize, &'a [u64]);
/// How much of the later sites a state needs: by the tightest bound, and then by all together. Less is more promising.
type Load = (u64, u64);

/// The states after one site.
#[derive(Default)]
struct Layer {
    /// Pods left of each part, one state after another.
    left: Vec<u64>,
    /// The earlier state and the mix that led to each.
    origins: Vec<(u32, u32)>,
    by_key: HashMap<u64, usize>,
}

/// The load of a state that needs all that the later sites can give.
const FULL: u64 = 1 << 30;

/// What the sites can take of one part alone.
pub(crate) fn solo_room(sites: &[Site], part: usize) -> u64 {
    sites.iter().rev().fold(0, |later, site| round(later, site.closes[part]) + site.fits[part])
}

impl<'a> Beam<'a> {
    pub(crate) fn new(
        mix_table: &'a MixTable,
        sites: &'a [Site],
        mut weights: Vec<Counts>,
        budget: &mut Budget,
    ) -> Result<Self, Spent> {
        let parts = mix_table.counts.len();
        weights.reverse();
        let (mut mixes, mut heaviest) = (BTreeMap::new(), BTreeMap::new());
        let (mut limits, mut later) = (vec![Vec::new(); sites.len()], vec![0; weights.len() + parts]);
        for (site, limit) in sites.iter().zip(&mut limits).rev() {
            let of_kind = || mix_table.mixes(site.kind);
            budget.spend(
                40 + later.len()
                    + if mixes.contains_key(&site.kind) { 0 } else { of_kind().len() * (20 + parts * weights.len()) },
            )?;
            mixes.entry(site.kind).or_insert_with(|| {
                let mut sorted: Vec<_> =
                    of_kind().enumerate().map(|(at, mix)| (weigh(&weights[0], mix), at, mix)).collect();
                sorted.sort_by_key(|&(weight, ..)| Reverse(weight));
                sorted
            });
            let most = |weights: &Counts| of_kind().map(|mix| weigh(weights, mix)).max().unwrap_or(0);
            let adds: &Vec<u64> = heaviest.entry(site.kind).or_insert_with(|| weights.iter().map(most).collect());
            later[weights.len()..].iter_mut().zip(&site.closes).for_each(|(room, &grain)| *room = round(*room, grain));
            limit.clone_from(&later);
            later.iter_mut().zip(adds.iter().chain(&site.fits)).for_each(|(sum, add)| *sum = add.saturating_add(*sum));
        }
        let longest = (0..parts).max_by_key(|&part| mix_table.counts[part] / mix_table.step(part)).unwrap_or(0);
        Ok(Beam { mix_table, sites, weights, limits, mixes, longest })
    }

    pub(crate) fn pass(&self, width: usize, budget: &mut Budget) -> Result<Outcome, Spent> {
        let parts = self.mix_table.counts.len();
        let (mut states, mut layer) = (self.mix_table.counts.to_vec(), Layer::default());
        let (mut trail, mut was_cut) = (Vec::new(), false);
        for at in 0..self.sites.len() {
            self.expand(at, &states, &mut layer, budget)?;
            let mut kept = self.rank(at, &layer, budget)?;
            if kept.len() > width {
                kept.select_nth_unstable(width);
                kept.truncate(width);
                was_cut = true;
            }
            kept.sort_unstable();
            states.clear();
            kept.iter().for_each(|&(_, state)| states.extend_from_slice(&layer.left[state * parts..][..parts]));
            trail.push(kept.iter().map(|&(_, state)| layer.origins[state]).collect::<Vec<_>>());
            if let Some(done) = states.chunks_exact(parts).position(|left| left.iter().all(|&pods| pods == 0)) {
                return Ok(Outcome::Found(retrace(&trail, done)));
            }
            if states.is_empty() {
                break;
            }
        }
        Ok(if was_cut { Outcome::TooNarrow } else { Outcome::Impossible })
    }

    fn expand(&self, at: usize, states: &[u64], layer: &mut Layer, budget: &mut Budget) -> Result<(), Spent> {
        let (site, parts) = (&self.sites[at], self.mix_table.counts.len());
        layer.left.clear();
        layer.origins.clear();
        layer.by_key.clear();
        let (mixes, mut next) = (&self.mixes[&site.kind], Counts::from_elem(0, parts));
        let (next, closes) = (next.as_mut_slice(), site.closes.as_slice());
        for (state, left) in states.chunks_exact(parts).enumerate() {
            let least = weigh(&self.weights[0], left).saturating_sub(self.limits[at][0]);
            let enough = &mixes[..mixes.partition_point(|&(weight, ..)| weight >= least)];
            budget.spend(20 + enough.len() * (6 + 2 * parts))?;
            for &(_, index, mix) in enough {
                for part in 0..parts {
                    // Pods of a slice that is incomplete when its domain ends have to be placed again.
                    let pods = left[part].saturating_sub(mix[part]);
                    next[part] = if closes[part] == 1 { pods } else { pods.next_multiple_of(closes[part]) };
                }
                let origin = (state as u32, index as u32);
                match self.twin(layer, next) {
                    Some(twin) if layer.left[twin * parts + self.longest] <= next[self.longest] => {}
                    Some(twin) => {
                        (layer.left[twin * parts + self.longest], layer.origins[twin]) = (next[self.longest], origin);
                    }
                    None => {
                        layer.by_key.insert(self.key(next), layer.origins.len());
                        layer.left.extend_from_slice(next);
                        layer.origins.push(origin);
                    }
                }
            }
        }
        Ok(())
    }

    /// The states that may still succeed and that no neighbour beats, each with its load.
    fn rank(&self, at: usize, layer: &Layer, budget: &mut Budget) -> Result<Vec<(Load, usize)>, Spent> {
        let parts = self.mix_table.counts.len();
        let (weighed, alone) = self.limits[at].split_at(self.weights.len());
        budget.spend(100 + (layer.origins.len() + 8) * (20 + parts * (self.weights.len() + 8)))?;
        // Rounding down only ever understates a load, so nothing that could succeed is dropped.
        let share =
            |weight: u64, limit: u64| (weight * FULL).checked_div(limit).unwrap_or(weight * 2 * FULL).min(2 * FULL);
        let shares = self
            .weights
            .iter()
            .zip(weighed)
            .flat_map(|(weights, &limit)| weights.iter().map(move |&w| share(w, limit)));
        let (shares, solo): (Vec<u64>, Counts) =
            (shares.collect(), alone.iter().map(|&limit| share(1, limit)).collect());
        let load = |left: &[u64]| {
            let solo = left.iter().zip(&solo).map(|(pods, share)| pods * share);
            let mut loads = shares.chunks_exact(parts).map(|shares| weigh(shares, left)).chain(solo);
            loads.try_fold((0, 0), |(most, sum), load| (load <= FULL).then(|| (load.max(most), sum + load)))
        };
        let states = layer.left.chunks_exact(parts).enumerate();
        let hopeful = states.filter_map(|(state, left)| Some((load(left)?, state, left)));
        Ok(hopeful.filter(|(.., left)| !self.is_beaten(layer, left)).map(|(load, state, _)| (load, state)).collect())
    }

    fn is_beaten(&self, layer: &Layer, left: &[u64]) -> bool {
        let mut neighbour = Counts::from_slice(left);
        (0..left.len()).filter(|&part| part != self.longest && left[part] > 0).any(|part| {
            neighbour[part] -= self.mix_table.step(part);
            let twin = self.twin(layer, &neighbour);
            neighbour[part] = left[part];
            twin.is_some_and(|twin| layer.left[twin * left.len() + self.longest] <= left[self.longest])
        })
    }

    /// The state that is the same in all but the longest part.
    #[inline]
    fn twin(&self, layer: &Layer, left: &[u64]) -> Option<usize> {
        let twin = *layer.by_key.get(&self.key(left))?;
        let held = &layer.left[twin * left.len()..][..left.len()];
        (0..left.len()).all(|part| part == self.longest || held[part] == left[part]).then_some(twin)
    }

    /// Two states that collide are merely not merged, the same way on every run.
    #[inline]
    fn key(&self, left: &[u64]) -> u64 {
        let others = left.iter().enumerate().filter(|(part, _)| *part != self.longest);
        others.fold(0, |key, (_, &pods)| key.wrapping_mul(0x9E37_79B9_7F4A_7C15).wrapping_add(pods))
    }
}

fn retrace(trail: &[Vec<(u32, u32)>], mut state: usize) -> Vec<usize> {
    let mut chosen = vec![0; trail.len()];
    for (origins, mix) in trail.iter().zip(&mut chosen).rev() {
        (state, *mix) = (origins[state].0 as usize, origins[state].1 as usize);
    }
    chosen
}
