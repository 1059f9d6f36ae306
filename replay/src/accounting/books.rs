//! The sums that a ledger keeps, and the runs whose holdings it has yet to book.

use foldhash::HashMap;
use usher_engine::model::{Name, Seq, Span, Timestamp};

#[derive(Default)]
pub(super) struct Books {
    /// By row.
    pub(super) keys: Vec<Name>,
    pub(super) slots: Vec<Slot>,
    /// By period, row and slot.
    pub(super) hours: HashMap<Cell, Hours>,
    /// By period and row.
    pub(super) counts: HashMap<(usize, usize), Counts>,
}

pub(super) type Cell = (usize, usize, usize);

/// One resource of one flavor of a ClusterQueue.
pub(super) struct Slot {
    pub(super) flavor: Name,
    pub(super) resource: Name,
    pub(super) nominal: i128,
    used: i128,
    /// The part of `used` that was borrowed, summed over the milliseconds up to `since`.
    borrowed: f64,
    since: Timestamp,
}

/// Amounts times milliseconds.
#[derive(Default)]
pub(super) struct Hours {
    pub(super) held: i128,
    pub(super) lost: i128,
    pub(super) borrowed: f64,
}

#[derive(Default)]
pub(super) struct Counts {
    pub(super) evictions: u64,
    /// One for each admission.
    pub(super) waits: Vec<Span>,
}

/// One admission of a workload, until it gives its quota back.
pub(super) struct Run {
    /// Its workload's first record, and its attempt.
    pub(super) id: (Seq, u32),
    pub(super) is_evicting: bool,
    /// Since when `holdings` have not been booked.
    since: Timestamp,
    pub(super) holdings: Vec<Holding>,
    /// What it has held so far, which is lost if it is evicted.
    pub(super) at_risk: Vec<(Cell, i128)>,
}

pub(super) struct Holding {
    /// `None` if the reader may not see it. It still counts for what its queue borrows.
    pub(super) row: Option<usize>,
    pub(super) slot: usize,
    pub(super) amount: i128,
    /// That of its slot, at the run's `since`.
    pub(super) borrowed: f64,
}

impl Books {
    pub(super) fn book(&mut self, run: &mut Run, period: usize, now: Timestamp) {
        let span = i128::from(now.since(std::mem::replace(&mut run.since, now)).0);
        for holding in run.holdings.iter_mut().filter(|_| span > 0) {
            let so_far = self.slots[holding.slot].charge(0, now);
            let borrowed = so_far - std::mem::replace(&mut holding.borrowed, so_far);
            let Some(row) = holding.row else { continue };
            let (cell, area) = ((period, row, holding.slot), holding.amount.saturating_mul(span));
            let hours = self.hours.entry(cell).or_default();
            (hours.held, hours.borrowed) =
                (hours.held.saturating_add(area), hours.borrowed + holding.amount as f64 * borrowed);
            match run
                .at_risk
                .iter_mut()
                .rev()
                .take_while(|((of, ..), _)| *of == period)
                .find(|(known, _)| *known == cell)
            {
                Some((_, sum)) => *sum = sum.saturating_add(area),
                None => run.at_risk.push((cell, area)),
            }
        }
    }

    pub(super) fn give_back(&mut self, run: &mut Run, period: usize, now: Timestamp) {
        self.book(run, period, now);
        run.holdings.drain(..).for_each(|holding| _ = self.slots[holding.slot].charge(-holding.amount, now));
    }
}

impl Run {
    pub(super) fn new(id: (Seq, u32), since: Timestamp) -> Run {
        Run { id, is_evicting: false, since, holdings: Vec::new(), at_risk: Vec::new() }
    }
}

impl Slot {
    pub(super) fn new(flavor: Name, resource: Name, since: Timestamp) -> Slot {
        Slot { flavor, resource, nominal: 0, used: 0, borrowed: 0.0, since }
    }

    /// Returns how much has been borrowed so far.
    pub(super) fn charge(&mut self, amount: i128, now: Timestamp) -> f64 {
        let span = now.since(std::mem::replace(&mut self.since, now));
        if self.used > self.nominal && span > Span(0) {
            self.borrowed += span.0 as f64 * (self.used - self.nominal) as f64 / self.used as f64;
        }
        self.used += amount;
        self.borrowed
    }
}
