//! Free capacity as one search sees it: the fleet's, under the working copy's changes, under the search's own.

use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::nodes::{Demand, Nodes, Resource, Slot, entry, locate};
use crate::model::Amount;
use crate::placement::separation::{Marks, Moves};

/// No node counts as holding more, which keeps every sum of pods small.
pub(crate) const MOST_PODS: u64 = u32::MAX as u64;

/// Amounts taken from nodes, or given back if negative.
#[derive(Default)]
pub(crate) struct Overlay {
    /// Lets a cache tell whether it has followed this overlay before; 0 while nothing has changed.
    pub(crate) id: u64,
    /// Every change, in order.
    pub(crate) journal: Vec<Slot>,
    /// Its length when it was last compacted.
    settled: usize,
    taken: HashMap<Slot, Vec<(Resource, i128)>>,
    /// Whose pods those are. Only a working copy has any.
    pub(crate) moves: Moves,
}

pub(crate) struct Room<'a> {
    pub(crate) nodes: &'a Nodes,
    /// `None` to see the nodes with no admitted workload on them.
    pub(crate) working: Option<&'a Overlay>,
    pub(crate) own: Overlay,
    pub(crate) marks: Marks,
    /// Sorted.
    barred: Vec<Slot>,
}

impl Overlay {
    pub(crate) fn take(&mut self, slot: Slot, demand: &Demand, pods: i64) {
        self.touch(slot);
        let amounts = demand.iter().map(|&(resource, amount)| (resource, i128::from(pods) * i128::from(amount)));
        let row = self.taken.entry(slot).or_default();
        if row.is_empty() && demand.is_sorted_by(|a, b| a.0 < b.0) {
            row.extend(amounts);
        } else {
            amounts.for_each(|(resource, amount)| *entry(row, resource) += amount);
        }
    }

    /// Forgets changes that were undone, so that no table has to follow them.
    pub(crate) fn compact(&mut self) {
        if self.journal.len() > 64 + 2 * self.settled {
            self.taken.retain(|_, row| row.iter().any(|&(_, amount)| amount != 0));
            self.journal.retain(|slot| self.taken.contains_key(slot));
            self.journal.sort_unstable();
            self.journal.dedup();
            (self.id, self.settled) = (fresh_id(), self.journal.len());
        }
    }

    /// Has the tables look at the node again.
    pub(crate) fn touch(&mut self, slot: Slot) {
        if self.id == 0 {
            self.id = fresh_id();
        }
        self.journal.push(slot);
    }

    pub(crate) fn taken(&self, slot: Slot, resource: Resource) -> i128 {
        let row = self.row(slot);
        locate(row, resource).map_or(0, |at| row[at].1)
    }

    fn row(&self, slot: Slot) -> &[(Resource, i128)] {
        self.taken.get(&slot).map_or(&[], Vec::as_slice)
    }
}

impl Clone for Overlay {
    fn clone(&self) -> Overlay {
        let id = if self.id == 0 { 0 } else { fresh_id() };
        Overlay {
            id,
            journal: self.journal.clone(),
            settled: self.settled,
            taken: self.taken.clone(),
            moves: self.moves.clone(),
        }
    }
}

impl<'a> Room<'a> {
    pub(crate) fn new(nodes: &'a Nodes, working: Option<&'a Overlay>) -> Room<'a> {
        Room { nodes, working, own: Overlay::default(), marks: Marks::default(), barred: Vec::new() }
    }

    pub(crate) fn bar(&mut self, slot: Slot) {
        if let Err(at) = self.barred.binary_search(&slot) {
            self.barred.insert(at, slot);
            self.own.touch(slot);
        }
    }

    /// Gives the node's free amount of any resource, or 0 if it is overdrawn.
    pub(crate) fn free(&self, slot: Slot) -> impl Fn(Resource) -> u64 {
        let rows = [self.working.map_or(&[][..], |working| working.row(slot)), self.own.row(slot)];
        move |resource| {
            let taken = |row: &[(Resource, i128)], resource| locate(row, resource).map_or(0, |at| row[at].1);
            if self.marks.capacity(resource).is_some() {
                return self.marks.free(resource, slot, |mark| clamp(taken(rows[1], mark)));
            }
            clamp(self.base(slot, resource) - taken(rows[0], resource) - taken(rows[1], resource))
        }
    }

    /// How many such pods the node can take.
    pub(crate) fn fit(&self, slot: Slot, demand: &Demand) -> u64 {
        if self.barred.binary_search(&slot).is_ok() { 0 } else { pods_in(demand, self.free(slot)) }
    }

    /// The same with neither overlay, for many nodes at once. Lowers each of `fits` to what its node can take.
    pub(crate) fn base_fits(&self, slots: &[Slot], demand: &Demand, fits: &mut [u64]) {
        for &(resource, amount) in demand {
            if let Some(capacity) = self.marks.capacity(resource) {
                lower(fits, slots, amount, |_| capacity);
                continue;
            }
            match self.working.and(self.nodes.column(resource)) {
                Some(column) => {
                    lower(fits, slots, amount, |slot| column.get(slot).map_or(0, |&free| clamp(free.into())))
                }
                None => lower(fits, slots, amount, |slot| clamp(self.base(slot, resource))),
            }
        }
    }

    /// How many such pods the node can take beside one `other`, which is known to fit.
    pub(crate) fn fit_beside(&self, slot: Slot, demand: &Demand, other: &Demand) -> u64 {
        let free = self.free(slot);
        pods_in(demand, |resource| match self.marks.capacity(resource) {
            Some(_) => free(resource).min(self.marks.free(resource, slot, |mark| amount_of(other, mark))),
            None => free(resource).saturating_sub(amount_of(other, resource)),
        })
    }

    #[inline]
    fn base(&self, slot: Slot, resource: Resource) -> i128 {
        if self.working.is_some() {
            self.nodes.free(slot, resource)
        } else {
            self.nodes.free_when_empty(slot, resource)
        }
    }
}

pub(crate) fn amount_of(demand: &Demand, resource: Resource) -> u64 {
    demand.iter().find(|(held, _)| *held == resource).map_or(0, |(_, amount)| amount.unsigned_abs())
}

#[inline]
fn pods_in(demand: &Demand, free: impl Fn(Resource) -> u64) -> u64 {
    let mut pods = MOST_PODS;
    for &(resource, amount) in demand {
        let (free, amount) = (free(resource), amount.unsigned_abs());
        if free < amount {
            return 0;
        }
        // Dividing is slow, and only the scarcest resource needs it.
        if free < pods.saturating_mul(amount) {
            pods = free / amount;
        }
    }
    pods
}

fn lower(fits: &mut [u64], slots: &[Slot], amount: Amount, free: impl Fn(Slot) -> u64) {
    // Neighbours are often alike, which saves the division.
    let (mut last_free, mut pods) = (0, 0);
    for (fit, &slot) in fits.iter_mut().zip(slots).filter(|(fit, _)| **fit > 0) {
        let free = free(slot);
        if free != last_free {
            (last_free, pods) = (free, free / amount.unsigned_abs());
        }
        *fit = pods.min(*fit);
    }
}

#[inline]
fn clamp(free: i128) -> u64 {
    free.clamp(0, Amount::MAX.into()) as u64
}

fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
