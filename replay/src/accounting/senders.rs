//! Who sent the record that created each workload.

use std::ops::Bound;

use usher_engine::State;
use usher_engine::model::{Body, Name, Record, Seq};

use crate::{Past, Result};

/// Each sender, from the first record on which it created something.
#[derive(Default)]
pub(super) struct Senders(Vec<(Seq, Name)>);

impl Senders {
    /// Of the workloads that `state` holds.
    pub(super) fn before(past: &Past, state: &State) -> Result<Senders> {
        let (mut senders, end) = (Senders::default(), state.position().seq);
        let oldest = state.workloads(Bound::Unbounded).map(|live| live.status().submitted - 1).min();
        let start = oldest.unwrap_or(end).max(past.history().first()?.seq());
        for (_, entry) in (start..end).zip(past.history().records_after(start)?) {
            senders.note(&entry?.record);
        }
        Ok(senders)
    }

    pub(super) fn note(&mut self, record: &Record) {
        if let Body::Input { envelope, .. } = &record.body
            && envelope.creates
            && self.0.last().is_none_or(|(_, last)| *last != envelope.sender)
        {
            self.0.push((record.seq, envelope.sender.clone()));
        }
    }

    /// `None` if the record has been pruned.
    pub(super) fn of(&self, submitted: Seq) -> Option<&Name> {
        Some(&self.0[..self.0.partition_point(|(seq, _)| *seq <= submitted)].last()?.1)
    }
}
