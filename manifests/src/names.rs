//! Suffixes for `generateName`.

use usher_engine::model::Name;

use crate::limits;

/// Kubernetes leaves out vowels and look-alike digits, so that a suffix spells no word.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const BASE: u64 = ALPHABET.len() as u64;
const HALF_LENGTH: usize = 4;
const HALF: u64 = BASE.pow(HALF_LENGTH as u32);

/// Mints names. Equal seeds give equal names, and one seed gives 27^8 of them before it repeats.
#[derive(Clone, Debug)]
pub struct Names {
    seed: u64,
    minted: u64,
}

impl Names {
    pub fn new(seed: u64) -> Names {
        Names { seed, minted: 0 }
    }

    /// As in Kubernetes, a long prefix is cut so that the name could be a label's value.
    pub(crate) fn mint(&mut self, prefix: &str) -> Name {
        let (mut left, mut right) = (self.minted / HALF % HALF, self.minted % HALF);
        self.minted += 1;
        // A Feistel network is a permutation whatever its round function.
        for round in 0..4 {
            (left, right) = (right, (left + mix(mix(self.seed) ^ (round << 32) ^ right) % HALF) % HALF);
        }
        let letters = |half: u64| {
            (0..HALF_LENGTH as u32).map(move |at| char::from(ALPHABET[(half / BASE.pow(at) % BASE) as usize]))
        };
        let prefix = prefix.chars().take(limits::LABEL_LENGTH - 2 * HALF_LENGTH);
        prefix.chain(letters(left)).chain(letters(right)).collect()
    }
}

/// The finaliser of SplitMix64.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
