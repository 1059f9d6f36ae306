//! Places pods of one shape, and a leader with them. Whether they fit is exact, and takes no search.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::cover::{Pick, cover, totals};
use super::least_spread;
use crate::model::Amount;
use crate::placement::budget::Budget;
use crate::placement::fleet::nodes::Demand;
use crate::placement::fleet::room::{Room, amount_of};
use crate::placement::fleet::table::{Table, round};
use crate::placement::fleet::tree::{Domain, NodeCounts, Spread, Tree};
use crate::placement::problem::{Part, Unit};

pub(crate) struct Packer<'a> {
    pub(crate) part: &'a Part<'a>,
    pub(crate) tree: &'a Tree,
    pub(crate) table: &'a Table,
    pub(crate) leader: Option<Leader<'a>>,
    room: &'a Room<'a>,
    unit: Unit,
    steps: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Leader<'a> {
    pub(crate) demand: &'a Demand,
    pub(crate) table: &'a Table,
    /// Whether it is eligible for the same nodes as the workers.
    pub(crate) has_same_nodes: bool,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Packing {
    /// In path order.
    pub(crate) spots: NodeCounts,
    pub(crate) leader: Option<usize>,
}

/// The domain that takes the leader, what else it then holds, and how many domains that needs in all.
struct Lead {
    index: usize,
    room: u64,
    domains: usize,
}

impl Packing {
    pub(crate) fn spread(&self, tree: &Tree) -> Spread {
        let (before, after) = self.spots.split_at(self.spots.partition_point(|&(node, _)| Some(node) < self.leader));
        tree.spread(before.iter().map(|spot| spot.0).chain(self.leader).chain(after.iter().map(|spot| spot.0)))
    }
}

impl<'a> Packer<'a> {
    pub(crate) fn new(
        part: &'a Part,
        table: &'a Table,
        room: &'a Room,
        leader: Option<Leader<'a>>,
        unit: Unit,
    ) -> Self {
        Packer { part, tree: part.tree, table, leader, room, unit, steps: Cell::new(0) }
    }

    pub(crate) fn steps(&self) -> usize {
        self.steps.get()
    }

    pub(crate) fn fits(&self, scope: Domain) -> bool {
        let (depth, count) = (self.unit.required.max(scope.depth), self.least_room());
        self.table.most(self.tree, scope, depth) >= count
            && (self.leader.is_none() || self.table.holding(self.tree, scope, depth, count).any(|at| self.holds(at)))
    }

    pub(crate) fn holds(&self, domain: Domain) -> bool {
        self.table.room(domain) >= self.part.count && self.room_in(domain).is_some_and(|room| room >= self.part.count)
    }

    /// `None` only if it does not fit. `effort` limits the steps spent on making it tighter.
    pub(crate) fn pack(&self, scope: Domain, effort: u64) -> Option<Packing> {
        let near = self.near(scope);
        let scope = near.unwrap_or(scope);
        if !self.unit.compact && self.leader.is_none() {
            return self.scatter(scope);
        }
        let limit = self.steps() + effort as usize;
        let depths = self.unit.required.max(scope.depth)..=self.tree.node_depth();
        depths.rev().find_map(|depth| self.tightest_at(scope, depth, limit))
    }

    /// Plain best fit from the `wanted` depth, filling the roomiest domains of each level. It may be looser than
    /// [`Packer::pack`], but leaves few domains half used, which often suits the units that follow.
    pub(crate) fn best_fit(&self, scope: Domain, wanted: usize) -> Option<Packing> {
        let (tree, count) = (self.tree, self.part.count);
        if !self.unit.compact {
            return self.pack(scope, 0);
        }
        let domain = (self.unit.required.max(scope.depth)..=wanted.max(scope.depth)).rev().find_map(|depth| {
            self.count(tree.below(scope, depth).len());
            let mut holding: Vec<Domain> = self.table.holding(tree, scope, depth, count).collect();
            holding.sort_by_cached_key(|&domain| (self.table.room(domain), self.unsliced_room(domain)));
            holding.into_iter().find(|&domain| self.holds(domain))
        })?;
        if self.leader.is_some() {
            return Some(self.greedy(domain, Pick::Roomy));
        }
        // Down to the outermost slices, pods may move between the domains that were chosen a level up.
        let (mut depth, mut shares) = (domain.depth, vec![(domain.index, count)]);
        while depth < tree.node_depth() && self.part.grains[depth] == 1 {
            let children = shares.iter().flat_map(|&(index, _)| tree.children(Domain { depth, index }));
            let mut sorted = self.roomiest_first(depth + 1, children);
            depth += 1;
            sorted.sort_by_cached_key(|&(index, room)| (Reverse(room), self.unsliced_room(Domain { depth, index })));
            shares = cover(sorted, count, Pick::Roomy);
            shares.sort_unstable();
        }
        Some(self.descend_all(depth, shares, Pick::Roomy))
    }

    /// The pods that a domain can take, beside the leader if there is one. `None` if the leader does not fit.
    pub(crate) fn room_in(&self, domain: Domain) -> Option<u64> {
        let room = self.table.room(domain);
        let Some(leader) = self.leader else { return Some(room) };
        self.count(4);
        if leader.table.room(domain) == 0 {
            return None;
        }
        if room == 0 {
            return Some(0);
        }
        if domain.depth == self.tree.node_depth() {
            let fit = self.room.fit_beside(self.tree.slot(domain.index), &self.part.demand, leader.demand);
            return Some(round(fit, self.part.grains[domain.depth]));
        }
        let mut best = None;
        for child in self.tree.children(domain).map(|index| Domain { depth: domain.depth + 1, index }) {
            let beside = self.room_in(child).map(|left| self.table.room_less(domain, self.table.room(child) - left));
            best = best.max(beside);
            if best == Some(room) {
                break;
            }
        }
        best
    }

    /// No domain with less room holds the unit. A leader that is as large as a worker takes the place of one.
    fn least_room(&self) -> u64 {
        let displaces = |leader: Leader| {
            let is_as_large =
                |&(resource, amount): &_| amount_of(leader.demand, resource) >= Amount::unsigned_abs(amount);
            leader.has_same_nodes && !self.is_sliced() && self.part.demand.iter().all(is_as_large)
        };
        self.part.count + u64::from(self.leader.is_some_and(displaces))
    }

    fn is_sliced(&self) -> bool {
        self.part.grains.iter().any(|&grain| grain > 1)
    }

    /// Tells apart domains that hold equally many slices; 0 if there are no slices.
    fn unsliced_room(&self, domain: Domain) -> u64 {
        if !self.is_sliced() {
            return 0;
        }
        let (nodes, room) = (self.tree.nodes(domain), self.table.row(self.tree.node_depth()));
        self.count(2 * nodes.len());
        nodes.filter(|&node| room[node] > 0).map(|node| self.room.fit(self.tree.slot(node), &self.part.demand)).sum()
    }

    fn count(&self, steps: usize) {
        self.steps.set(self.steps.get() + steps);
    }

    /// The narrowest domain around a pod that stays which has room for all the new ones.
    fn near(&self, scope: Domain) -> Option<Domain> {
        (scope.depth + 1..=self.tree.node_depth()).rev().find_map(|depth| {
            self.count(self.part.near.len());
            let mut around = self.part.near.iter().map(|&node| self.tree.around(node, depth));
            around.find(|&domain| self.tree.above(domain, scope.depth) == scope && self.fits(domain))
        })
    }

    /// Pods that need not be close use up the scraps: the fullest leaf that holds them all, or the fullest leaves.
    fn scatter(&self, scope: Domain) -> Option<Packing> {
        let (tree, count) = (self.tree, self.part.count);
        if self.table.room(scope) < count {
            return None;
        }
        let leaves = tree.labels.len().max(scope.depth);
        let depth = (scope.depth..leaves).find(|&depth| self.part.grains[depth] > 1).unwrap_or(leaves);
        self.count(tree.below(scope, depth).len() / 8);
        let mut shares = match self.table.best_fitting(tree, scope, depth, count) {
            Some(domain) => vec![(domain.index, count)],
            None => self.table.fullest_first(tree, scope, depth, count),
        };
        shares.sort_unstable();
        Some(self.descend_all(depth, shares, Pick::BestFit))
    }

    /// The tightest packing inside one domain of this depth, given that no narrower domain holds it.
    fn tightest_at(&self, scope: Domain, depth: usize, limit: usize) -> Option<Packing> {
        let (tree, table, count) = (self.tree, self.table, self.least_room());
        self.count(tree.below(scope, depth).len() / 8);
        let first = table.best_fitting(tree, scope, depth, count)?;
        let at_least = |at| if at <= depth { 1 } else { count.div_ceil(table.most(tree, scope, at).max(1)).max(2) };
        let floor: Spread = (1..=tree.node_depth()).map(at_least).collect();

        let others = std::iter::once_with(|| {
            let others = table.holding(tree, scope, depth, count).filter(|&domain| domain != first);
            let mut heap: BinaryHeap<_> = others.map(|domain| Reverse(table.fit_order(tree, domain))).collect();
            self.count(heap.len());
            std::iter::from_fn(move || heap.pop().map(|Reverse((.., index))| Domain { depth, index }))
        });
        let mut best: Option<(Spread, Packing)> = None;
        for domain in [first].into_iter().chain(others.flatten()) {
            self.try_domain(domain, &floor, limit, &mut best);
            if best.as_ref().is_some_and(|(spread, _)| *spread <= floor || self.steps() >= limit) {
                break;
            }
        }
        best.map(|(_, packing)| packing)
    }

    /// Replaces `best` if this domain allows something tighter. Cheap ways come first; a bound says when to stop.
    fn try_domain(&self, domain: Domain, floor: &Spread, limit: usize, best: &mut Option<(Spread, Packing)>) {
        let offer = |best: &mut Option<(Spread, Packing)>, packing: Packing| {
            let spread = packing.spread(self.tree);
            self.count(packing.spots.len());
            if best.as_ref().is_none_or(|(held, _)| spread < *held) {
                *best = Some((spread, packing));
            }
        };
        let meets =
            |best: &Option<(Spread, Packing)>, bound: &Spread| best.as_ref().is_some_and(|best| best.0 <= *bound);
        let is_first = best.is_none();
        if !self.holds(domain) {
            return;
        }
        if is_first {
            offer(best, self.greedy(domain, Pick::BestFit));
        }
        let mut bound = floor.clone();
        for depth in domain.depth + 1..=self.tree.node_depth() {
            if meets(best, &bound) || self.steps() >= limit {
                return;
            }
            bound[depth - 1] = bound[depth - 1].max(self.fewest(depth, self.tree.below(domain, depth)) as u64);
        }
        for pick in [Pick::BestFit, Pick::Roomy].into_iter().skip(is_first.into()) {
            if !meets(best, &bound) {
                offer(best, self.greedy(domain, pick));
            }
        }
        if let Some((spread, _)) = best.as_ref().filter(|(spread, _)| *spread > bound) {
            let allowed = limit.saturating_sub(self.steps()) as u64;
            let mut budget = Budget::new(allowed);
            let tighter = least_spread::tighter_than(self, domain, spread, &mut budget);
            self.count((allowed - budget.left()) as usize);
            tighter.into_iter().for_each(|packing| offer(best, packing));
        }
    }

    fn greedy(&self, domain: Domain, pick: Pick) -> Packing {
        let mut packing = Packing::default();
        self.descend(domain, self.part.count, self.leader.is_some(), pick, &mut packing);
        packing
    }

    fn descend_all(&self, depth: usize, shares: Vec<(usize, u64)>, pick: Pick) -> Packing {
        let mut packing = Packing::default();
        for (index, pods) in shares {
            self.descend(Domain { depth, index }, pods, false, pick, &mut packing);
        }
        packing
    }

    /// Shares pods that are known to fit among as few children as possible, and so on down.
    fn descend(&self, domain: Domain, pods: u64, with_leader: bool, pick: Pick, packing: &mut Packing) {
        if domain.depth == self.tree.node_depth() {
            packing.spots.extend((pods > 0).then_some((domain.index, pods)));
            packing.leader = packing.leader.or(with_leader.then_some(domain.index));
            return;
        }
        let (depth, children) = (domain.depth + 1, self.tree.children(domain));
        let lead = with_leader.then(|| self.lead(depth, children.clone(), pods)).flatten();
        let led = lead.map(|lead| (lead.index, lead.room.min(pods)));
        let mut others = self.roomiest_first(depth, children);
        others.retain(|&(index, _)| led.is_none_or(|(leads, _)| leads != index));
        let mut shares = cover(others, pods - led.map_or(0, |(_, pods)| pods), pick);
        shares.extend(led);
        shares.sort_unstable();
        for (index, pods) in shares {
            self.descend(Domain { depth, index }, pods, led.is_some_and(|(leads, _)| leads == index), pick, packing);
        }
    }

    /// No packing uses fewer of these domains.
    fn fewest(&self, depth: usize, domains: Range<usize>) -> usize {
        match self.leader {
            Some(_) => self.lead(depth, domains, self.part.count).map_or(0, |lead| lead.domains),
            None => totals(&self.roomiest_first(depth, domains)).partition_point(|&total| total < self.part.count),
        }
    }

    /// Puts the leader where the fewest domains are needed, and then where it displaces the fewest pods.
    fn lead(&self, depth: usize, domains: Range<usize>, pods: u64) -> Option<Lead> {
        let sorted = self.roomiest_first(depth, domains.clone());
        let totals = totals(&sorted);
        let covering = |pods: u64| Some(totals.partition_point(|&total| total < pods)).filter(|&n| n < totals.len());
        let option = |index: usize| {
            let (alone, room) = (self.table.row(depth)[index], self.room_in(Domain { depth, index })?);
            let rest = pods.saturating_sub(room);
            let others = covering(rest)?;
            let is_among_them =
                others > 0 && (alone, Reverse(index)) >= (sorted[others - 1].1, Reverse(sorted[others - 1].0));
            let domains = if is_among_them { covering(rest + alone)? } else { others + 1 };
            Some((
                (domains, if domains == 1 { alone } else { alone - room }, Reverse(room)),
                Lead { index, room, domains },
            ))
        };
        domains.filter_map(option).min_by_key(|(key, _)| *key).map(|(_, lead)| lead)
    }

    /// Domains with their room. Equals stay in path order.
    fn roomiest_first(&self, depth: usize, domains: impl Iterator<Item = usize>) -> Vec<(usize, u64)> {
        let room = self.table.row(depth);
        let mut sorted: Vec<_> = domains.map(|index| (index, room[index])).collect();
        self.count(8 + 2 * sorted.len());
        sorted.retain(|(_, room)| *room > 0);
        sorted.sort_by_key(|&(_, room)| Reverse(room));
        sorted
    }
}
