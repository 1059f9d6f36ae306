use std::sync::{PoisonError, RwLock};

/// 8 MiB, whatever it holds. Past some five million entries, more and more misses get through to sled.
const WORDS: usize = 1 << 20;

/// A Bloom filter that keeps each entry's bits in one word.
pub(super) struct BloomFilter(RwLock<Vec<u64>>);

impl BloomFilter {
    pub(super) fn new() -> BloomFilter {
        BloomFilter(RwLock::new(vec![0; WORDS]))
    }

    pub(super) fn extend(&self, hashes: impl Iterator<Item = u64>) {
        let mut words = self.0.write().unwrap_or_else(PoisonError::into_inner);
        hashes.map(locate).for_each(|(word, bits)| words[word] |= bits);
    }

    pub(super) fn may_hold(&self, hash: u64) -> bool {
        let (word, bits) = locate(hash);
        self.0.read().unwrap_or_else(PoisonError::into_inner)[word] & bits == bits
    }
}

fn locate(hash: u64) -> (usize, u64) {
    ((hash >> 32) as usize % WORDS, (0..5).fold(0, |bits, part| bits | 1 << ((hash >> (6 * part)) & 63)))
}
