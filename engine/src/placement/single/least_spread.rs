//! The least spread for one shape, by dynamic programming over the tree.
//!
//! A domain's front lists, for each spread, the most pods that it can hold, where that beats every smaller spread.

use super::pack::{Packer, Packing};
use crate::placement::budget::{Budget, Spent};
use crate::placement::fleet::table::round;
use crate::placement::fleet::tree::{Domain, Spread};

/// Ascending in both cost and pods. Without the leader, and with it.
type BestBySpread = [Vec<Point>; 2];

#[derive(Clone, Copy)]
struct Point {
    /// A spread as one number, in which a domain outweighs everything below it.
    cost: u128,
    pods: u64,
    /// The two choices that it joins.
    choices: [u32; 2],
}

enum Choice {
    Nothing,
    Node { node: usize, pods: u64, leads: bool },
    Both([u32; 2]),
}

struct Solver<'a> {
    packer: &'a Packer<'a>,
    /// What a domain of each depth costs.
    weights: Vec<u128>,
    limit: u128,
    choices: Vec<Choice>,
}

const NOTHING: u32 = 0;

/// The tightest packing in `domain`, if it beats `spread` and is found within the budget.
pub(crate) fn tighter_than(packer: &Packer, domain: Domain, spread: &Spread, budget: &mut Budget) -> Option<Packing> {
    let (tree, part) = (packer.tree, packer.part);
    let mut weights = vec![0; tree.node_depth() + 1];
    let (mut weight, mut limit) = (1u128, 0);
    for depth in (domain.depth + 1..=tree.node_depth()).rev() {
        weights[depth] = weight;
        let radix = spread[depth - 1].max(tree.below(domain, depth).len() as u64) + 1;
        weight = weight.checked_mul(radix.into())?;
        limit += weights[depth] * u128::from(spread[depth - 1]);
    }
    let mut solver = Solver { packer, weights, limit, choices: vec![Choice::Nothing] };
    let fronts = solver.fronts(domain, budget).ok()?;
    let best = fronts[usize::from(packer.leader.is_some())].last().filter(|point| point.pods == part.count)?;
    let mut packing = solver.unfold(best);
    tree.trim(&mut packing.spots, &part.grains, part.count);
    Some(packing)
}

impl Solver<'_> {
    /// The ways to use this domain, its own cost included.
    fn fronts(&mut self, domain: Domain, budget: &mut Budget) -> Result<BestBySpread, Spent> {
        let Packer { tree, table, part, leader, .. } = self.packer;
        budget.spend(8)?;
        if table.room(domain) == 0 && leader.is_none_or(|leader| leader.table.room(domain) == 0) {
            return Ok(BestBySpread::default());
        }
        if domain.depth == tree.node_depth() {
            let alone = Some(table.room(domain)).filter(|&pods| pods > 0);
            let led = leader.and_then(|_| self.packer.room_in(domain));
            return Ok([self.node(domain, alone, false), self.node(domain, led, true)]);
        }
        let mut all = [vec![Point { cost: self.weights[domain.depth], pods: 0, choices: [NOTHING; 2] }], Vec::new()];
        for index in tree.children(domain) {
            let [plain, led] = self.fronts(Domain { depth: domain.depth + 1, index }, budget)?;
            let mut next = all.clone();
            self.join(&mut next[0], &all[0], &plain, budget)?;
            self.join(&mut next[1], &all[1], &plain, budget)?;
            self.join(&mut next[1], &all[0], &led, budget)?;
            next.iter_mut().flatten().for_each(|point| self.seal(point));
            all = next;
        }
        for front in &mut all {
            front.iter_mut().for_each(|point| point.pods = round(point.pods, part.grains[domain.depth]));
            front.dedup_by_key(|point| point.pods);
        }
        all[0].retain(|point| point.pods > 0);
        Ok(all)
    }

    fn node(&mut self, domain: Domain, pods: Option<u64>, leads: bool) -> Vec<Point> {
        let Some(pods) = pods.map(|pods| pods.min(self.packer.part.count)) else { return Vec::new() };
        self.choices.push(Choice::Node { node: domain.index, pods, leads });
        vec![Point { cost: self.weights[domain.depth], pods, choices: [self.choices.len() as u32 - 1, NOTHING] }]
    }

    /// Merges every sum of a point of `left` and a point of `right` into `front`.
    fn join(&self, front: &mut Vec<Point>, left: &[Point], right: &[Point], budget: &mut Budget) -> Result<(), Spent> {
        let mut merged: Vec<Point> = Vec::new();
        for other in right {
            budget.spend(1 + (front.len() + left.len()) / 2)?;
            let sum = |point: &Point| Point {
                cost: point.cost + other.cost,
                pods: self.packer.part.count.min(point.pods + other.pods),
                choices: [point.choices[0], other.choices[0]],
            };
            let mut keep = |point: Point| match merged.last_mut() {
                Some(last) if last.pods >= point.pods => {}
                Some(last) if last.cost == point.cost => *last = point,
                _ => merged.push(point),
            };
            let mut held = front.iter().copied().peekable();
            for point in left.iter().map(sum).take_while(|point| point.cost < self.limit) {
                std::iter::from_fn(|| held.next_if(|held| held.cost <= point.cost)).for_each(&mut keep);
                keep(point);
            }
            held.for_each(keep);
            std::mem::swap(front, &mut merged);
            merged.clear();
        }
        Ok(())
    }

    /// Stores a point's two choices as one, so that it can be joined again.
    fn seal(&mut self, point: &mut Point) {
        if point.choices[1] != NOTHING {
            self.choices.push(Choice::Both(point.choices));
            point.choices = [self.choices.len() as u32 - 1, NOTHING];
        }
    }

    fn unfold(&self, point: &Point) -> Packing {
        let (mut packing, mut open) = (Packing::default(), point.choices.to_vec());
        while let Some(choice) = open.pop() {
            match self.choices[choice as usize] {
                Choice::Nothing => {}
                Choice::Both(both) => open.extend(both),
                Choice::Node { node, pods, leads } => {
                    packing.spots.push((node, pods));
                    packing.leader = packing.leader.or(leads.then_some(node));
                }
            }
        }
        packing.spots.sort_unstable();
        packing
    }
}
