//! Whose limits stand between a queue and the quota of its tree.

use std::cmp::Reverse;

use crate::model::Name;
use crate::quota::Ledger;
use crate::state::State;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// The queue, and the cohorts above it, that may not borrow so much. Each has its borrowing limit.
    pub borrowing: Vec<Limit>,
    /// Others that do not lend unused quota which would count for it. Each has that amount, the largest first.
    pub lending: Vec<Limit>,
    /// The tree as a whole has too little left.
    pub is_exhausted: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limit {
    pub owner: Name,
    pub is_cohort: bool,
    pub amount: i128,
}

impl State {
    /// What keeps a ClusterQueue from taking `amount` more of a resource now.
    pub fn limits(&self, queue: &str, (flavor, resource): (&Name, &Name), mut amount: i128) -> Limits {
        let mut limits = Limits::default();
        let Some(in_tree) = self.queues.find(queue).and_then(|queue| self.queues[queue].in_tree) else { return limits };
        let tree = &self.cohort_trees.all()[in_tree.tree].quota;
        let slot = tree.slots.iter().position(|slot| (&slot.flavor, &slot.resource) == (flavor, resource));
        let in_slot = |&cell: &usize| Some(tree.cells[cell].slot) == slot;
        let upwards = |cell: Option<usize>| std::iter::successors(cell, |&cell| tree.cells[cell].parent);
        let limit = |cell: usize, amount| {
            let member = &tree.members[tree.cells[cell].member];
            Limit { owner: member.name.clone(), is_cohort: member.queue.is_none(), amount }
        };

        let path: Vec<usize> = upwards(tree.members[in_tree.member].cells.clone().find(in_slot)).collect();
        let (ledger, mut highest_short) = (Ledger::over(tree), None);
        for &id in &path {
            let cell = &tree.cells[id];
            let beyond_own = amount - (cell.total - ledger.used(id));
            if cell.parent.is_none() && beyond_own > 0 {
                (limits.is_exhausted, highest_short) = (true, Some(id));
            } else if cell.parent.is_some() && beyond_own > cell.borrowing_limit {
                limits.borrowing.push(limit(id, cell.borrowing_limit));
                highest_short = Some(id);
            }
            amount -= ledger.kept_free(id);
            if amount <= 0 {
                break;
            }
        }

        let withholds = |&cell: &usize| {
            ledger.kept_free(cell) > 0
                && !path.contains(&cell)
                && upwards(Some(cell)).any(|above| Some(above) == highest_short)
        };
        let others = (0..tree.cells.len()).filter(in_slot).filter(withholds);
        limits.lending = others.map(|cell| limit(cell, ledger.kept_free(cell))).collect();
        limits.lending.sort_by_key(|limit| Reverse(limit.amount));
        limits
    }
}
