//! When to take a snapshot, and which to keep.

use usher_engine::model::Seq;

/// Replaying less than this is quick enough without a snapshot.
const FEW_RECORDS: u64 = 10_000;
const FEW_BYTES: u64 = 4 << 20;
/// Snapshots may take this many times the size of the log.
const BUDGET: u64 = 3;

/// Whether a snapshot is due, given the records and their bytes since the last one, and that one's size (or 0).
///
/// It is due once the log has grown by half of that size. So snapshots cost a fixed share of the writing, and the
/// records to replay after a snapshot are of the same order as the snapshot itself.
pub fn snapshot_due(records: u64, bytes: u64, last_size: u64) -> bool {
    (records >= FEW_RECORDS || bytes >= FEW_BYTES) && bytes >= last_size / 2
}

/// The snapshots to remove, given each one's position and size in rising order. The newest two always stay.
pub(crate) fn surplus(mut snapshots: Vec<(Seq, u64)>, first: Seq, log_bytes: u64) -> Vec<Seq> {
    let mut total: u64 = snapshots.iter().map(|(_, size)| size).sum();
    let mut surplus = Vec::new();
    while total > BUDGET * log_bytes {
        let gap_left = |&at: &usize| {
            let previous = at.checked_sub(1).map_or(first, |previous| snapshots[previous].0);
            snapshots[at + 1].0.saturating_sub(previous)
        };
        let Some(least_missed) = (0..snapshots.len().saturating_sub(2)).min_by_key(gap_left) else { break };
        let (seq, size) = snapshots.remove(least_missed);
        total -= size;
        surplus.push(seq);
    }
    surplus
}
