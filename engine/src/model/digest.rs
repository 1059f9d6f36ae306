//! The digest of a state: the sum mod 2^256 of a hash of each fact, kept up as facts change.

use bincode::config::standard;
use ethnum::U256;
use serde::Serialize;

use super::format::{FORMAT, in_format};

/// Hashes values as they are stored, reusing one buffer.
#[derive(Clone, Default)]
pub(crate) struct Hasher(Vec<u8>);

/// Keeps facts of different sorts apart. The numbers are frozen.
#[derive(Clone, Copy)]
pub(crate) enum Sort {
    Object = 1,
    Workload = 2,
    Status = 3,
    Class = 4,
    Queue = 5,
    Tree = 6,
    Usage = 7,
    Settings = 8,
    Shape = 9,
    Scans = 10,
    Uid = 11,
    StartupFiles = 20,
    Change = 21,
    Likeness = 22,
    Runs = 23,
}

impl Hasher {
    pub(crate) fn with_capacity(bytes: usize) -> Hasher {
        Hasher(Vec::with_capacity(bytes))
    }

    /// Uses the oldest format that holds the value, so that a new field changes no hash that does without it.
    pub(crate) fn hash(&mut self, sort: Sort, value: &impl Serialize) -> U256 {
        let encodes = |format: u16| {
            self.0.clear();
            // No sort is 0, so two formats never give the same bytes.
            if format > 1 {
                self.0.push(0);
                self.0.extend(format.to_le_bytes());
            }
            self.0.push(sort as u8);
            in_format(format, || bincode::serde::encode_into_std_write(value, &mut self.0, standard())).is_ok()
        };
        assert!((1..=FORMAT).any(encodes), "the newest format holds every value");
        U256::from_le_bytes(*blake3::hash(&self.0).as_bytes())
    }
}

/// The hashes of the rows of one table. A row is hashed when a digest is next needed, however often it changed.
#[derive(Clone, Default)]
pub(crate) struct RowHashes {
    hashes: Vec<U256>,
    is_stale: Vec<bool>,
    stale: Vec<usize>,
    sum: U256,
}

impl RowHashes {
    pub(crate) fn changed(&mut self, row: usize) {
        if row >= self.is_stale.len() {
            self.is_stale.resize(row + 1, false);
        }
        if !std::mem::replace(&mut self.is_stale[row], true) {
            self.stale.push(row);
        }
    }

    /// `hash_row` gives `None` for a row that holds no fact.
    pub(crate) fn sum(&mut self, mut hash_row: impl FnMut(usize) -> Option<U256>) -> U256 {
        self.hashes.resize(self.is_stale.len(), U256::ZERO);
        for row in self.stale.drain(..) {
            self.is_stale[row] = false;
            let hash = hash_row(row).unwrap_or_default();
            self.sum = self.sum.wrapping_sub(std::mem::replace(&mut self.hashes[row], hash)).wrapping_add(hash);
        }
        self.sum
    }
}
