//! One cohort tree as flat tables.

use std::ops::Range;

use crate::model::{Name, TreeRoot};

/// Numbered in the order first seen, so no decision may depend on their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct QueueId(pub(crate) usize);

/// Indexes [`Tree::members`].
pub(crate) type MemberId = usize;
/// Indexes [`Tree::cells`].
pub(crate) type CellId = usize;

/// Stands for no limit, and is small enough to add to.
pub(crate) const UNLIMITED: i128 = i128::MAX / 4;

/// A cohort with all that is below it, or a queue that has no cohort.
#[derive(Clone, Debug)]
pub(crate) struct Tree {
    pub(crate) root: TreeRoot,
    /// Parents before their children, and siblings in name order.
    pub(crate) members: Vec<Member>,
    pub(crate) cells: Vec<Cell>,
    /// Every flavor and resource pair that the tree has, as [`Cell::slot`] numbers them.
    pub(crate) slots: Vec<Slot>,
    pub(crate) used: Vec<i128>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Slot {
    pub(crate) flavor: Name,
    pub(crate) resource: Name,
}

/// A queue or a cohort.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) name: Name,
    pub(crate) queue: Option<QueueId>,
    pub(crate) parent: Option<MemberId>,
    pub(crate) children: Vec<MemberId>,
    pub(crate) depth: u32,
    /// A queue's follow the order of its own slots.
    pub(crate) cells: Range<CellId>,
    pub(super) height: u32,
    /// In billionths.
    pub(super) weight: u128,
    /// For a cohort, per resource: the most that its children could use between them, over all flavors.
    pub(super) lendable: Vec<i128>,
}

/// One member's quota in one slot.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub(crate) member: MemberId,
    pub(crate) parent: Option<CellId>,
    pub(crate) slot: usize,
    pub(super) resource: usize,
    pub(crate) nominal: i128,
    /// Its own quota and all that its children lend.
    pub(crate) total: i128,
    /// The part of `total` that it never lends.
    pub(crate) kept: i128,
    pub(crate) borrowing_limit: i128,
    /// The most that it could use with the rest of the tree idle.
    pub(crate) ceiling: i128,
}

impl Tree {
    /// `member` and its ancestors, upwards.
    pub(crate) fn path(&self, member: MemberId) -> impl Iterator<Item = MemberId> + '_ {
        std::iter::successors(Some(member), |&member| self.members[member].parent)
    }

    /// The two children of the lowest common ancestor that lead to two different queues.
    pub(crate) fn fork(&self, mut a: MemberId, mut b: MemberId) -> (MemberId, MemberId) {
        loop {
            let (left, right) = (&self.members[a], &self.members[b]);
            match (left.parent, right.parent) {
                (Some(parent), Some(other)) if parent != other && left.depth >= right.depth => a = parent,
                (Some(parent), Some(other)) if parent != other => b = other,
                _ => return (a, b),
            }
        }
    }

    pub(crate) fn charge(&mut self, cell: CellId, amount: i128) {
        charge(&self.cells, &mut self.used, cell, amount);
    }
}

/// Adds to a cell's usage, and to each ancestor's the part that is not covered by kept quota.
pub(super) fn charge(cells: &[Cell], used: &mut [i128], mut cell: CellId, mut amount: i128) {
    while amount != 0 {
        let Cell { kept, parent, .. } = cells[cell];
        let before = (used[cell] - kept).max(0);
        used[cell] += amount;
        amount = (used[cell] - kept).max(0) - before;
        let Some(parent) = parent else { return };
        cell = parent;
    }
}
