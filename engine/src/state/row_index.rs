//! Finds a table's rows by key without keeping a second copy of each key.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// Each row number with 32 bits of its key's hash, so that growing never has to visit the rows.
#[derive(Clone, Default)]
pub(super) struct RowIndex(HashTable<(u32, u32)>, RandomState);

impl RowIndex {
    pub(super) fn find(&self, key: &impl Hash, has_key: impl Fn(u32) -> bool) -> Option<u32> {
        let hash = self.short_hash(key);
        self.0.find(spread(hash), |&(row, other)| other == hash && has_key(row)).map(|&(row, _)| row)
    }

    pub(super) fn insert(&mut self, key: &impl Hash, row: u32) {
        let hash = self.short_hash(key);
        self.0.insert_unique(spread(hash), (row, hash), |&(_, hash)| spread(hash));
    }

    pub(super) fn remove(&mut self, key: &impl Hash, row: u32) {
        let hash = self.short_hash(key);
        if let Ok(entry) = self.0.find_entry(spread(hash), |&(other, _)| other == row) {
            entry.remove();
        }
    }

    fn short_hash(&self, key: &impl Hash) -> u32 {
        (self.1.hash_one(key) >> 32) as u32
    }
}

/// The table reads both the lowest and the highest bits.
fn spread(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}
