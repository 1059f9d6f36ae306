//! Finished workloads that are read one at a time, with their large parts stored apart and once.

use std::borrow::Cow;

use usher_engine::model::{Digest, Finished};

use crate::codec::{self, malformed};
use crate::parts::{Part, Slot, Stored};
use crate::{Error, Format};

/// A smaller part is not worth a second look-up.
const LEAST_APART: usize = 64;

/// `keep` stores the bytes of a part, and gives their hash.
pub fn encode_apart<E: From<Error>>(
    finished: &Finished,
    out: &mut Vec<u8>,
    mut keep: impl FnMut(&[u8]) -> Result<Digest, E>,
) -> Result<(), E> {
    let (mut stripped, mut hashes) = (Cow::Borrowed(finished), Vec::new());
    for (slot, part) in finished.large_parts(LEAST_APART) {
        let mut bytes = Vec::new();
        codec::encode::<Part>(&part, &(), &mut bytes)?;
        hashes.push((slot, keep(&bytes)?));
        stripped.to_mut().clear_part(slot);
    }
    Ok(codec::encode::<Finished>(&stripped, &hashes, out)?)
}

/// `fetch` gives the bytes that were kept under a hash.
pub fn decode_apart<E: From<Error>, B: AsRef<[u8]>>(
    format: Format,
    bytes: &[u8],
    fetch: impl Fn(&Digest) -> Result<B, E>,
) -> Result<Finished, E> {
    let (mut finished, hashes): (Finished, Vec<(Slot, Digest)>) = codec::decode(format, bytes)?;
    for (slot, hash) in hashes {
        let (part, ()) = codec::decode(format, fetch(&hash)?.as_ref())?;
        finished.set_part(slot, part).ok_or_else(|| malformed("it has no place for one of its parts"))?;
    }
    Ok(finished)
}
