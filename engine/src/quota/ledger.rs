//! A tree's usage, as a cycle tries things out on it.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Cell, CellId, MemberId, Share, Tree};

#[derive(Clone)]
pub(crate) struct Ledger<'a> {
    pub(crate) tree: &'a Tree,
    /// The tree's own until the first charge.
    used: Cow<'a, [i128]>,
}

/// How far up a tree an amount has to borrow.
#[derive(Clone, Copy)]
pub(crate) struct Borrowing {
    pub(crate) level: u32,
    /// The member whose quota covers it, or the root if none does.
    pub(crate) from: MemberId,
    pub(crate) fits_below_root: bool,
}

impl<'a> Ledger<'a> {
    pub(crate) fn over(tree: &'a Tree) -> Ledger<'a> {
        Ledger { tree, used: Cow::Borrowed(&tree.used) }
    }

    /// As if nothing ran.
    pub(crate) fn idle(tree: &'a Tree) -> Ledger<'a> {
        Ledger { tree, used: Cow::Owned(vec![0; tree.cells.len()]) }
    }

    pub(crate) fn charge(&mut self, cell: CellId, amount: i128) {
        super::tree::charge(&self.tree.cells, self.used.to_mut(), cell, amount);
    }

    /// Adds the amounts, or with a `sign` of -1 takes them off.
    pub(crate) fn charge_all(&mut self, amounts: &[(CellId, i128)], sign: i128) {
        for &(cell, amount) in amounts {
            self.charge(cell, amount * sign);
        }
    }

    pub(crate) fn used(&self, cell: CellId) -> i128 {
        self.used[cell]
    }

    pub(crate) fn kept_free(&self, cell: CellId) -> i128 {
        (self.tree.cells[cell].kept - self.used[cell]).max(0)
    }

    /// Negative if the cell or an ancestor is overdrawn.
    pub(crate) fn room(&self, cell: CellId) -> i128 {
        let Cell { total, borrowing_limit, parent, .. } = self.tree.cells[cell];
        let unused = total - self.used[cell];
        parent.map_or(unused, |parent| (self.kept_free(cell) + self.room(parent)).min(unused + borrowing_limit))
    }

    pub(crate) fn free(&self, cell: CellId) -> i128 {
        self.room(cell).max(0)
    }

    pub(crate) fn fits(&self, amounts: &[(CellId, i128)]) -> bool {
        amounts.iter().all(|&(cell, amount)| amount <= self.free(cell))
    }

    pub(crate) fn is_over(&self, cell: CellId) -> bool {
        self.used[cell] > self.tree.cells[cell].total
    }

    /// Whether a cell, or an ancestor that it draws on, uses more than it owns and may borrow.
    pub(crate) fn draws_past_a_limit(&self, id: CellId) -> bool {
        let Cell { total, kept, borrowing_limit, parent, .. } = self.tree.cells[id];
        let used = self.used[id];
        parent.map_or(used > total, |parent| {
            used > total + borrowing_limit || (used > kept && self.draws_past_a_limit(parent))
        })
    }

    /// Whether a member uses more than its total in a cell that passes `filter`.
    pub(crate) fn is_over_in(&self, member: MemberId, filter: impl Fn(&Cell) -> bool) -> bool {
        self.tree.members[member].cells.clone().any(|cell| self.is_over(cell) && filter(&self.tree.cells[cell]))
    }

    pub(crate) fn borrowing(&self, mut cell: CellId, mut amount: i128) -> Borrowing {
        loop {
            let Cell { member, total, parent, .. } = self.tree.cells[cell];
            match parent {
                Some(parent) if self.used[cell] + amount > total => {
                    amount -= self.kept_free(cell);
                    cell = parent;
                }
                _ => {
                    let level = self.tree.members[member].height;
                    return Borrowing { level, from: member, fits_below_root: parent.is_some() };
                }
            }
        }
    }

    /// The largest amount that fits below the root, which is the most that reclaiming is entitled to.
    pub(crate) fn entitlement(&self, mut cell: CellId) -> i128 {
        let (mut most, mut kept_free) = (-super::UNLIMITED, 0);
        while let Some(parent) = self.tree.cells[cell].parent {
            most = most.max(kept_free + self.tree.cells[cell].total - self.used[cell]);
            kept_free += self.kept_free(cell);
            cell = parent;
        }
        most
    }

    pub(crate) fn share(&self, member: MemberId) -> Share {
        let member = &self.tree.members[member];
        let Some(parent) = member.parent else { return Share::ZERO };
        let mut borrowed = SmallVec::<[(usize, i128); 4]>::new();
        for cell in member.cells.clone().filter(|&cell| self.is_over(cell)) {
            let Cell { resource, total, .. } = self.tree.cells[cell];
            match borrowed.iter_mut().find(|(known, _)| *known == resource) {
                Some((_, sum)) => *sum += self.used[cell] - total,
                None => borrowed.push((resource, self.used[cell] - total)),
            }
        }
        let lendable = &self.tree.members[parent].lendable;
        let shares = borrowed.into_iter().map(|(resource, sum)| Share::new(sum, lendable[resource], member.weight));
        shares.max().unwrap_or(Share::ZERO)
    }
}
