//! The bytes of the index's keys and values. A change here raises `lifecycle::LAYOUT`.

use usher_engine::model::{Key, Kind, Seq, Timestamp};

use crate::frame::{read_varint, write_varint};
use crate::point::take;
use crate::{Error, Result};

/// The first byte of a key. An index of format 1 may also hold other rows under 7 and 8, which nothing reads.
#[derive(Clone, Copy)]
pub(super) enum Space {
    /// -> the point covered
    Covered,
    /// kind, name, first seq -> the name's events in one batch
    Mentions,
    /// As `Mentions`, for a batch in which a workload finishes or is deleted.
    Endings,
    /// chunk number -> encoded finished workloads
    Finished,
    /// chunk number -> the hashes of their names, which fill the filter on opening
    FinishedNames,
    /// idempotency key -> receipt
    Receipts,
    /// last time, last seq -> idempotency keys, in the order in which they expire
    Expiry,
    /// -> nothing. The index started from a checkpoint of format 1, and lacks what came before.
    Lacking,
    /// hash -> a template or labels that finished workloads have
    Parts,
}

/// What a record did to a name. Of a finish and a deletion in one record, the deletion sorts last and so stands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Event {
    pub seq: Seq,
    pub what: EventKind,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum EventKind {
    Mentioned,
    Finished { chunk: u64, bytes: (u64, u64) },
    Deleted,
}

impl Event {
    pub(super) fn write(&self, out: &mut Vec<u8>) {
        let fields: &[u64] = match self.what {
            EventKind::Mentioned => &[self.seq, 0],
            EventKind::Finished { chunk, bytes: (start, end) } => &[self.seq, 1, chunk, start, end],
            EventKind::Deleted => &[self.seq, 2],
        };
        fields.iter().for_each(|&field| write_varint(field, out));
    }

    pub(super) fn read_all(mut bytes: &[u8]) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        while !bytes.is_empty() {
            let mut field = || read_varint(&mut bytes).ok_or_else(malformed);
            let seq = field()?;
            let what = match field()? {
                0 => EventKind::Mentioned,
                1 => EventKind::Finished { chunk: field()?, bytes: (field()?, field()?) },
                _ => EventKind::Deleted,
            };
            events.push(Event { seq, what });
        }
        Ok(events)
    }
}

/// Sorts as [`Key`] does, and is the prefix of no other name's.
pub(super) fn name(space: Space, kind: Kind, key: &Key) -> Vec<u8> {
    let mut out = Vec::with_capacity(key.namespace.len() + key.name.len() + 12);
    out.extend([space as u8, kind as u8]);
    for part in [&key.namespace, &key.name] {
        // UTF-8 has no byte 0xff, so adding one frees 0 to end the part.
        out.extend(part.bytes().map(|byte| byte + 1));
        out.push(0);
    }
    out
}

pub(super) fn numbered(mut stem: Vec<u8>, number: u64) -> Vec<u8> {
    stem.extend(number.to_be_bytes());
    stem
}

/// Undoes [`numbered`].
pub(super) fn stem(key: &[u8]) -> &[u8] {
    &key[..key.len().saturating_sub(8)]
}

pub(super) fn ordered(space: Space, ordinal: u64, seq: Seq) -> Vec<u8> {
    numbered(numbered(vec![space as u8], ordinal), seq)
}

/// A time as a number that sorts the same way.
pub(super) fn ordinal(time: Timestamp) -> u64 {
    time.0.abs_diff(i64::MIN)
}

pub(super) fn part(hash: &[u8; 32]) -> Vec<u8> {
    [&[Space::Parts as u8][..], hash].concat()
}

pub(super) fn receipt(key: &[u8; 16]) -> Vec<u8> {
    [&[Space::Receipts as u8][..], key].concat()
}

pub(super) fn hash(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(take(&mut &blake3::hash(bytes).as_bytes()[..]))
}

pub(super) fn hash_name(key: &Key) -> u64 {
    hash(&name(Space::Endings, Kind::Workload, key))
}

pub(super) fn malformed() -> Error {
    Error::Index("an entry is malformed".to_owned())
}
