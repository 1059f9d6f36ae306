//! How many pods of one shape each domain can take, kept up to date node by node.

use super::tree::{Domain, Grains, Tree};

pub(crate) struct Table {
    /// By depth.
    rows: Vec<Row>,
    /// Depths and chunks whose summaries are out of date.
    unsettled: Vec<(usize, usize)>,
}

/// Orders domains that hold a gang, best first: the least room, then in the fullest surroundings, then by path.
pub(crate) type FitOrder = (u64, u64, u64, usize);

struct Row {
    grain: u64,
    /// In whole slices.
    room: Vec<u64>,
    /// The children's room before rounding. Empty for nodes.
    sums: Vec<u64>,
    /// Per chunk, a bit for each class of room that occurs in it.
    summaries: Vec<u128>,
    /// How many domains there are of each class.
    tally: [u32; LARGE + 1],
}

/// A domain's class is its room, up to this one, which stands for all the rest.
const LARGE: usize = 127;

impl Table {
    pub(crate) fn new(tree: &Tree, grains: &Grains, node_room: Vec<u64>) -> Table {
        let mut rows = vec![Row::new(tree, tree.node_depth(), grains, node_room)];
        for depth in (0..tree.node_depth()).rev() {
            let below = &rows[rows.len() - 1].room;
            let sum = |index| below[tree.children(Domain { depth, index })].iter().sum();
            let sums: Vec<u64> = (0..tree.width(depth)).map(sum).collect();
            rows.push(Row { sums: sums.clone(), ..Row::new(tree, depth, grains, sums) });
        }
        rows.reverse();
        Table { rows, unsettled: Vec::new() }
    }

    /// Call [`Table::settle`] before reading again.
    pub(crate) fn set(&mut self, tree: &Tree, node: usize, pods: u64) {
        let (mut index, mut sum) = (node, pods);
        for depth in (0..self.rows.len()).rev() {
            let row = &mut self.rows[depth];
            let (old, new) = (row.room[index], round(sum, row.grain));
            if old == new {
                return;
            }
            row.room[index] = new;
            if class(old) != class(new) {
                row.tally[class(old)] -= 1;
                row.tally[class(new)] += 1;
                self.unsettled.push((depth, tree.chunk_of(depth, index)));
            }
            if depth > 0 {
                index = tree.parent(depth, index);
                sum = self.rows[depth - 1].sums[index] - old + new;
                self.rows[depth - 1].sums[index] = sum;
            }
        }
    }

    pub(crate) fn settle(&mut self, tree: &Tree) {
        self.unsettled.sort_unstable();
        self.unsettled.dedup();
        for (depth, chunk) in self.unsettled.drain(..) {
            let row = &mut self.rows[depth];
            row.summaries[chunk] = summary(&row.room[tree.chunk(depth, chunk)]);
        }
    }

    #[inline]
    pub(crate) fn room(&self, domain: Domain) -> u64 {
        self.rows[domain.depth].room[domain.index]
    }

    pub(crate) fn row(&self, depth: usize) -> &[u64] {
        &self.rows[depth].room
    }

    /// The domain's room if one of its children had `loss` less.
    pub(crate) fn room_less(&self, domain: Domain, loss: u64) -> u64 {
        let row = &self.rows[domain.depth];
        round(row.sums[domain.index] - loss, row.grain)
    }

    /// The most that one domain of this depth within `scope` can take.
    pub(crate) fn most(&self, tree: &Tree, scope: Domain, depth: usize) -> u64 {
        let row = &self.rows[depth];
        if scope == Domain::ROOT && row.tally[LARGE] == 0 {
            return row.tally.iter().rposition(|&domains| domains > 0).unwrap_or(0) as u64;
        }
        row.room[tree.below(scope, depth)].iter().copied().max().unwrap_or(0)
    }

    pub(crate) fn fit_order(&self, tree: &Tree, domain: Domain) -> FitOrder {
        let (parent, grandparent) = self.surroundings(tree, domain);
        (self.room(domain), parent, grandparent, domain.index)
    }

    /// Every domain of this depth within `scope` that can take `need` pods, in path order.
    pub(crate) fn holding(&self, tree: &Tree, scope: Domain, depth: usize, need: u64) -> impl Iterator<Item = Domain> {
        let room = self.row(depth);
        tree.below(scope, depth).filter(move |&index| room[index] >= need).map(move |index| Domain { depth, index })
    }

    /// The best of [`Table::holding`].
    pub(crate) fn best_fitting(&self, tree: &Tree, scope: Domain, depth: usize, need: u64) -> Option<Domain> {
        let row = &self.rows[depth];
        let is_summarised = scope == Domain::ROOT && depth > 0;
        let least = if is_summarised { (class(need)..=LARGE).find(|&at| row.tally[at] > 0)? } else { LARGE };
        if least == LARGE {
            let holding = || self.holding(tree, scope, depth, need);
            let room = holding().map(|domain| self.room(domain)).min()?;
            let equals = holding().filter(|&domain| self.room(domain) == room);
            return equals.min_by_key(|&domain| self.surroundings(tree, domain));
        }
        self.best_fitting_with(tree, depth, least, need)
    }

    /// The domains of this depth within `scope` that have any room, those with the least first.
    pub(crate) fn fullest(&self, tree: &Tree, scope: Domain, depth: usize) -> impl Iterator<Item = usize> {
        let row = &self.rows[depth];
        let sorted_from = if scope == Domain::ROOT { LARGE } else { 1 };
        let small = (1..sorted_from).filter(|&at| row.tally[at] > 0).flat_map(move |at| {
            let chunks = row.chunks_with(at).flat_map(move |chunk| tree.chunk(depth, chunk));
            chunks.filter(move |&index| row.room[index] == at as u64)
        });
        let large = std::iter::once_with(move || {
            let mut rest: Vec<_> = self.holding(tree, scope, depth, sorted_from as u64).map(|at| at.index).collect();
            rest.sort_by_key(|&index| row.room[index]);
            rest
        });
        small.chain(large.flatten())
    }

    /// Shares `need` pods among the domains with the least room.
    pub(crate) fn fullest_first(&self, tree: &Tree, scope: Domain, depth: usize, need: u64) -> Vec<(usize, u64)> {
        let (mut shares, mut left) = (Vec::new(), need);
        for index in self.fullest(tree, scope, depth) {
            let pods = left.min(self.rows[depth].room[index]);
            shares.push((index, pods));
            left -= pods;
            if left == 0 {
                break;
            }
        }
        shares
    }

    /// The best domain with exactly this room. Skips the chunks of parents that cannot beat the best so far.
    fn best_fitting_with(&self, tree: &Tree, depth: usize, room: usize, need: u64) -> Option<Domain> {
        let (row, above) = (&self.rows[depth], &self.rows[depth - 1]);
        let child_with_room = |parent: usize| {
            let children = tree.children(Domain { depth: depth - 1, index: parent });
            let mut chunks = tree.chunk_of(depth, children.start)..=tree.chunk_of(depth, children.end - 1);
            let chunk = chunks.find(|&chunk| row.summaries[chunk] >> room & 1 == 1)?;
            tree.chunk(depth, chunk).find(|&index| row.room[index] == room as u64)
        };
        let (mut best, mut to_beat) = (None, (u64::MAX, u64::MAX));
        for (chunk, summary) in above.summaries.iter().map(|summary| summary >> need).enumerate() {
            let fullest = need + u64::from(summary.trailing_zeros());
            if summary == 0 || fullest > to_beat.0 {
                continue;
            }
            let parents = tree.chunk(depth - 1, chunk);
            let outer = if depth < 2 { 0 } else { self.rows[depth - 2].room[tree.parent(depth - 1, parents.start)] };
            for parent in parents {
                if (fullest, outer) >= to_beat {
                    break;
                }
                let around = (above.room[parent], outer);
                if around.0 >= need
                    && around < to_beat
                    && let Some(index) = child_with_room(parent)
                {
                    (best, to_beat) = (Some(Domain { depth, index }), around);
                }
            }
        }
        best
    }

    #[inline]
    fn surroundings(&self, tree: &Tree, Domain { depth, index }: Domain) -> (u64, u64) {
        if depth < 2 {
            return (0, 0);
        }
        let parent = tree.parent(depth, index);
        (self.rows[depth - 1].room[parent], self.rows[depth - 2].room[tree.parent(depth - 1, parent)])
    }
}

impl Row {
    fn new(tree: &Tree, depth: usize, grains: &Grains, mut room: Vec<u64>) -> Row {
        let (grain, mut tally) = (grains[depth], [0; LARGE + 1]);
        if grain > 1 {
            room.iter_mut().for_each(|pods| *pods = round(*pods, grain));
        }
        for equals in room.chunk_by(|a, b| a == b) {
            tally[class(equals[0])] += equals.len() as u32;
        }
        let summaries = (0..tree.chunk_count(depth)).map(|chunk| summary(&room[tree.chunk(depth, chunk)])).collect();
        Row { grain, room, sums: Vec::new(), summaries, tally }
    }

    fn chunks_with(&self, class: usize) -> impl Iterator<Item = usize> {
        let bit = 1 << class;
        self.summaries.iter().enumerate().filter(move |(_, summary)| *summary & bit != 0).map(|(chunk, _)| chunk)
    }
}

#[inline]
pub(crate) fn round(pods: u64, grain: u64) -> u64 {
    if grain == 1 { pods } else { pods - pods % grain }
}

fn class(room: u64) -> usize {
    room.min(LARGE as u64) as usize
}

fn summary(room: &[u64]) -> u128 {
    room.chunk_by(|a, b| a == b).fold(0, |summary, equals| summary | 1 << class(equals[0]))
}
