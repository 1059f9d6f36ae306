//! The cohort trees, with what outlives a cycle in each and a cache of which ones need no look.

use std::collections::{BTreeMap, BTreeSet};

use ethnum::U256;

use super::{Queues, Seat};
use crate::digest::{Hasher, RowHashes, Sort};
use crate::model::{Seq, Status, TreeRoot, TreeStatus};
use crate::quota::{MemberId, Tree};

/// A tree with more classes than this is crowded: its heads are only those that could be admitted.
pub const CROWD: usize = 128;

#[derive(Clone, Default)]
pub(crate) struct Forest {
    trees: Vec<Grove>,
    /// The trees that place pods. They share nodes, so what stirs one stirs all.
    placing: Vec<usize>,
    /// Cache: the trees in which a cycle may have something to do.
    restless: BTreeSet<usize>,
    hashes: RowHashes,
}

/// A tree and its scheduling state.
#[derive(Clone, Debug)]
pub(crate) struct Grove {
    pub(crate) tree: Tree,
    pub(crate) status: TreeStatus,
    pub(crate) is_volcano: bool,
    pub(crate) places: bool,
    classes: usize,
    /// Cache, by member: the queue has been found to have no head, and nothing has happened since that could give it one.
    headless: Vec<bool>,
    /// Cache, by member: the queue may have parked a class since the tree last woke.
    parking: Vec<bool>,
}

/// What a cycle learnt about where the next need not look. Heeding it never changes a decision.
#[derive(Debug, Default)]
pub(crate) struct Rest {
    pub(crate) trees: Vec<usize>,
    pub(crate) headless: Vec<Seat>,
}

impl Grove {
    pub(crate) fn is_crowded(&self) -> bool {
        self.classes > CROWD
    }

    /// How many preemptions a workload has started since the last outside change to this tree.
    pub(crate) fn preemptions_by(&self, status: &Status) -> u32 {
        if status.preempted_at > self.status.disturbed_at { status.preemptions } else { 0 }
    }

    pub(crate) fn may_have_parked(&self, member: MemberId) -> bool {
        self.parking[member]
    }

    /// The members that may have a head.
    pub(crate) fn roused(&self) -> impl Iterator<Item = MemberId> + '_ {
        self.headless.iter().enumerate().filter(|&(_, &headless)| !headless).map(|(member, _)| member)
    }
}

impl Forest {
    pub(crate) fn trees(&self) -> &[Grove] {
        &self.trees
    }

    pub(crate) fn placing(&self) -> &[usize] {
        &self.placing
    }

    /// In root order.
    pub(crate) fn restless(&self) -> Vec<usize> {
        let mut trees: Vec<usize> = self.restless.iter().copied().collect();
        if trees.iter().any(|&tree| self.trees[tree].places) {
            trees.extend(&self.placing);
            trees.sort_unstable();
            trees.dedup();
        }
        trees
    }

    /// Takes over newly built trees. Each keeps the status of the old tree with its root.
    pub(crate) fn replant(&mut self, trees: Vec<Tree>, queues: &mut Queues) {
        (0..trees.len().max(self.trees.len())).for_each(|row| self.hashes.changed(row));
        let mut statuses: BTreeMap<TreeRoot, TreeStatus> = BTreeMap::new();
        for old in self.trees.drain(..) {
            old.tree.members.iter().filter_map(|member| member.queue).for_each(|queue| queues[queue].seat = None);
            statuses.insert(old.tree.root, old.status);
        }
        for (index, tree) in trees.into_iter().enumerate() {
            let (mut classes, mut places, mut is_volcano) = (0, false, false);
            for (member, seated) in tree.members.iter().enumerate() {
                let Some(queue) = seated.queue.map(|queue| &mut queues[queue]) else { continue };
                queue.seat = Some(Seat { tree: index, member, first_cell: seated.cells.start });
                classes += queue.classes;
                places |= queue.places;
                is_volcano |= queue.is_volcano;
            }
            let status = statuses.remove(&tree.root).unwrap_or_default();
            let (headless, parking) = (vec![false; tree.members.len()], vec![true; tree.members.len()]);
            self.trees.push(Grove { tree, status, is_volcano, places, classes, headless, parking });
        }
        self.placing = (0..self.trees.len()).filter(|&tree| self.trees[tree].places).collect();
        self.restless = (0..self.trees.len()).collect();
    }

    pub(crate) fn tree_mut(&mut self, tree: usize) -> &mut Tree {
        &mut self.trees[tree].tree
    }

    pub(crate) fn status_mut(&mut self, tree: usize) -> &mut TreeStatus {
        self.hashes.changed(tree);
        &mut self.trees[tree].status
    }

    /// Keeps count as a queue goes from `before` to `after` classes.
    pub(crate) fn count_classes(&mut self, seat: Seat, before: usize, after: usize) {
        let grove = &mut self.trees[seat.tree];
        let was_crowded = grove.is_crowded();
        grove.classes = grove.classes + after - before;
        if was_crowded != grove.is_crowded() {
            self.rouse_all(seat.tree);
        }
    }

    /// Makes the next cycle look at a queue.
    pub(crate) fn rouse(&mut self, seat: Seat) {
        self.trees[seat.tree].headless[seat.member] = false;
        self.restless.insert(seat.tree);
    }

    pub(crate) fn rouse_all(&mut self, tree: usize) {
        self.trees[tree].headless.fill(false);
        self.restless.insert(tree);
    }

    pub(crate) fn note_parking(&mut self, seat: Seat) {
        self.trees[seat.tree].parking[seat.member] = true;
    }

    /// Unparks every class of a tree. That gives a head only to a queue that had parked one.
    pub(crate) fn wake(&mut self, tree: usize, at: Seq) {
        self.status_mut(tree).woken_at = at;
        let Grove { headless, parking, .. } = &mut self.trees[tree];
        headless.iter_mut().zip(parking).for_each(|(headless, parking)| *headless &= !std::mem::take(parking));
        self.restless.insert(tree);
    }

    pub(crate) fn rouse_placing(&mut self) {
        self.restless.extend(self.placing.first());
    }

    pub(crate) fn rest(&mut self, rest: &Rest) {
        for seat in &rest.headless {
            self.trees[seat.tree].headless[seat.member] = true;
        }
        for tree in &rest.trees {
            self.restless.remove(tree);
        }
    }

    pub(crate) fn digest(&mut self, hasher: &mut Hasher) -> U256 {
        self.hashes
            .sum(|row| self.trees.get(row).map(|grove| hasher.hash(Sort::Tree, &(&grove.tree.root, &grove.status))))
    }
}
