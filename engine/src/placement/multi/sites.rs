//! The nodes that a search over several shapes may use, and the mixes of pods that each can take.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::search::MOST_PARTS;
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::nodes::{Resource, Slot};
use crate::placement::fleet::room::amount_of;
use crate::placement::fleet::table::round;
use crate::placement::fleet::tree::{Domain, Grains, NodeCounts, Tree};
use crate::placement::problem::{Layout, Part, resources};
use crate::placement::search_state::SearchState;

/// A number for each part.
pub(crate) type Counts = SmallVec<[u64; 4]>;

/// Lists the mixes of nodes. Nodes with equal room share one list.
pub(crate) struct MixTable {
    pub(crate) counts: Counts,
    grains: Vec<Grains>,
    resources: Vec<Resource>,
    /// By part and then resource.
    amounts: Vec<Vec<u64>>,
    /// By part, those that it may not share a node with.
    rivals: Vec<Vec<usize>>,
    /// By each part's fit and then each resource's free amount.
    known: HashMap<Vec<u64>, usize>,
    /// For each kind of node, every mix that has no room for more, one after another.
    kinds: Vec<Vec<u64>>,
}

pub(crate) struct Site {
    slot: Slot,
    pub(crate) kind: usize,
    /// How many pods of each part it can take, if it takes no others.
    pub(crate) fits: Counts,
    /// By part, the size of the largest slice whose domain ends with this site, or 1.
    pub(crate) closes: Counts,
}

pub(crate) struct Sites {
    pub(crate) sites: Vec<Site>,
    /// False if two topologies cut the same nodes so that no order keeps the slice domains of both together.
    /// A placement that is found is still valid, but failing proves nothing.
    pub(crate) is_complete: bool,
}

impl MixTable {
    pub(crate) fn new(search_state: &SearchState, grains: Vec<Grains>) -> MixTable {
        let (parts, marks) = (&search_state.problem.parts, &search_state.room.marks);
        let rivals = |part: &Part| {
            let others = parts.iter().take(MOST_PARTS).enumerate();
            others.filter(|(_, other)| marks.are_rivals(part.member, other.member)).map(|(at, _)| at).collect()
        };
        let rivals = parts.iter().map(rivals).collect();
        let resources = resources(parts.iter());
        let amounts = |part: &Part| resources.iter().map(|&resource| amount_of(&part.demand, resource)).collect();
        let (counts, amounts) = (parts.iter().map(|part| part.count).collect(), parts.iter().map(amounts).collect());
        MixTable { counts, grains, resources, amounts, rivals, known: HashMap::default(), kinds: Vec::new() }
    }

    pub(crate) fn mixes(&self, kind: usize) -> std::slice::ChunksExact<'_, u64> {
        self.kinds[kind].chunks_exact(self.counts.len())
    }

    /// The step in which a node takes a part's pods.
    pub(crate) fn step(&self, part: usize) -> u64 {
        self.grains[part].last().copied().unwrap_or(1)
    }

    /// The nodes that some part may use. The tables must be up to date.
    pub(crate) fn sites(
        &mut self,
        search_state: &SearchState,
        scopes: &[Domain],
        allows: &impl Fn(usize, usize) -> bool,
        budget: &mut Budget,
    ) -> Result<Sites, Spent> {
        let parts = &search_state.problem.parts;
        let mut sites: Vec<Site> = Vec::new();
        for slot in self.slots(parts, scopes, budget)? {
            let fit = |(at, part): (usize, &Part)| {
                let node = part.tree.position(slot).filter(|node| part.tree.nodes(scopes[at]).contains(node));
                let room = node
                    .filter(|&node| allows(at, node))
                    .map(|node| search_state.table(at).row(part.tree.node_depth())[node]);
                round(room.unwrap_or(0).min(part.count), self.step(at))
            };
            let fits: Counts = parts.iter().enumerate().map(fit).collect();
            if fits.iter().any(|&fit| fit > 0) {
                let kind = self.kind(&fits, search_state.room.free(slot), budget)?;
                sites.push(Site { slot, kind, fits, closes: Counts::from_elem(1, parts.len()) });
            }
        }
        let mut is_complete = true;
        for (at, part) in parts.iter().enumerate().filter(|(at, _)| self.has_wide_slices(*at)) {
            is_complete &= mark_ends(&mut sites, at, part.tree, &self.grains[at]);
        }
        Ok(Sites { sites, is_complete })
    }

    /// Turns a mix for each of the first sites into exactly the pods that were asked for.
    pub(crate) fn layout(&self, parts: &[Part], sites: &[Site], chosen: &[usize]) -> Layout {
        let spots = |(at, part): (usize, &Part)| {
            let offers = sites.iter().zip(chosen).filter_map(|(site, &mix)| {
                Some((part.tree.position(site.slot)?, self.kinds[site.kind][mix * parts.len() + at]))
            });
            let mut spots: NodeCounts = offers.collect();
            spots.sort_unstable();
            part.tree.trim(&mut spots, &self.grains[at], part.count);
            spots
        };
        parts.iter().enumerate().map(spots).collect()
    }

    fn has_wide_slices(&self, part: usize) -> bool {
        self.grains[part].iter().any(|&grain| grain > self.step(part))
    }

    /// In path order, by the topology of sliced parts first.
    fn slots(&self, parts: &[Part], scopes: &[Domain], budget: &mut Budget) -> Result<Vec<Slot>, Spent> {
        let mut order: Vec<usize> = (0..parts.len()).collect();
        order.sort_by_key(|&part| !self.has_wide_slices(part));
        let mut trees: Vec<(&Tree, Vec<usize>)> = Vec::new();
        let mut slots = Vec::new();
        for tree in order.iter().map(|&part| parts[part].tree) {
            if trees.iter().any(|(held, _)| std::ptr::eq(*held, tree)) {
                continue;
            }
            let own = parts.iter().zip(scopes).filter(|(part, _)| std::ptr::eq(part.tree, tree));
            let mut ranges: Vec<_> = own.map(|(_, &scope)| tree.nodes(scope)).collect();
            ranges.sort_by_key(|range| range.start);
            let mut nodes: Vec<usize> = Vec::new();
            for range in ranges {
                nodes.extend(range.start.max(nodes.last().map_or(0, |last| last + 1))..range.end);
            }
            budget.spend(10 * parts.len() * nodes.len())?;
            let is_listed = |&slot: &Slot| {
                trees.iter().any(|(tree, nodes)| tree.position(slot).is_some_and(|at| nodes.binary_search(&at).is_ok()))
            };
            slots.extend(nodes.iter().map(|&node| tree.slot(node)).filter(|slot| !is_listed(slot)));
            trees.push((tree, nodes));
        }
        Ok(slots)
    }

    fn kind(&mut self, fits: &[u64], free: impl Fn(Resource) -> u64, budget: &mut Budget) -> Result<usize, Spent> {
        budget.spend(60 + 5 * fits.len() * self.resources.len())?;
        // Room beyond what all the parts could use together makes no difference.
        let usable = self.resources.iter().enumerate().map(|(at, &resource)| {
            let wanted = fits.iter().zip(&self.amounts).map(|(fit, amounts)| fit.saturating_mul(amounts[at]));
            free(resource).min(wanted.fold(0, u64::saturating_add))
        });
        let key: Vec<u64> = fits.iter().copied().chain(usable).collect();
        if let Some(&kind) = self.known.get(&key) {
            return Ok(kind);
        }
        let mut order: Vec<usize> = (0..fits.len()).filter(|&part| fits[part] > 0).collect();
        order.sort_by_key(|&part| fits[part] / self.step(part));
        let mut list = MixList {
            mix_table: self,
            fits,
            free: key[fits.len()..].to_vec(),
            mix: vec![0; fits.len()],
            all: Vec::new(),
        };
        list.extend(&order, budget)?;
        self.kinds.push(list.all);
        self.known.insert(key, self.kinds.len() - 1);
        Ok(self.kinds.len() - 1)
    }
}

struct MixList<'a> {
    mix_table: &'a MixTable,
    fits: &'a [u64],
    /// What `mix` leaves.
    free: Vec<u64>,
    mix: Vec<u64>,
    all: Vec<u64>,
}

impl MixList<'_> {
    /// Tries every number of each of these parts. The last takes what is left.
    fn extend(&mut self, parts: &[usize], budget: &mut Budget) -> Result<(), Spent> {
        budget.spend(8 + 4 * self.free.len())?;
        let Some((&part, rest)) = parts.split_first() else {
            if !(0..self.mix.len()).any(|part| self.has_room_for_more(part)) {
                self.all.extend_from_slice(&self.mix);
            }
            return Ok(());
        };
        let (step, amounts) = (self.mix_table.step(part), &self.mix_table.amounts[part]);
        let limits = self.free.iter().zip(amounts).filter_map(|(free, amount)| free.checked_div(*amount));
        let most = if self.has_rival(part) { 0 } else { limits.fold(self.fits[part], u64::min) / step };
        for steps in if rest.is_empty() { most } else { 0 }..=most {
            self.set(part, steps * step);
            self.extend(rest, budget)?;
        }
        self.set(part, 0);
        Ok(())
    }

    fn set(&mut self, part: usize, pods: u64) {
        for (free, amount) in self.free.iter_mut().zip(&self.mix_table.amounts[part]) {
            *free = *free + self.mix[part] * amount - pods * amount;
        }
        self.mix[part] = pods;
    }

    fn has_rival(&self, part: usize) -> bool {
        self.mix_table.rivals[part].iter().any(|&rival| self.mix[rival] > 0)
    }

    fn has_room_for_more(&self, part: usize) -> bool {
        let step = self.mix_table.step(part);
        self.mix[part] < self.fits[part]
            && !self.has_rival(part)
            && self.free.iter().zip(&self.mix_table.amounts[part]).all(|(free, amount)| *free >= step * amount)
    }
}

/// Notes where each of a part's slice domains ends. Returns whether its sites come in its own path order.
fn mark_ends(sites: &mut [Site], part: usize, tree: &Tree, grains: &Grains) -> bool {
    let (mut next, mut in_order) = (None, true);
    for site in sites.iter_mut().rev().filter(|site| site.fits[part] > 0) {
        let Some(node) = tree.position(site.slot) else { continue };
        let ends = |&depth: &usize| next.is_none_or(|next| tree.around(next, depth) != tree.around(node, depth));
        site.closes[part] = (0..tree.node_depth()).filter(ends).map(|depth| grains[depth]).max().unwrap_or(1);
        in_order &= next.is_none_or(|next| node < next);
        next = Some(node);
    }
    in_order
}
