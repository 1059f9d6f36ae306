//! Places in a log.

use std::fmt;
use std::str::FromStr;

use hex::FromHex;
use usher_engine::model::{Digest, Position, Seq, Timestamp};

/// A record's number and chain hash, which vouch for the whole log up to it. As text it is `SEQ:HASH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    pub seq: Seq,
    pub hash: Digest,
}

/// A position with its chain hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub position: Position,
    pub hash: Digest,
}

/// A way to name a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Seq(Seq),
    /// Just after that cycle.
    Cycle(u64),
    /// The last record at or before that time.
    Time(Timestamp),
}

impl fmt::Display for Head {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.seq, hex::encode(self.hash))
    }
}

impl FromStr for Head {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Head, &'static str> {
        let read =
            |(seq, hash): (&str, &str)| Some(Head { seq: seq.parse().ok()?, hash: Digest::from_hex(hash).ok()? });
        let head = text.trim().split_once(':').and_then(read);
        head.ok_or("expected a record number, a colon and 64 hex digits, as `usher get head` prints")
    }
}

impl Point {
    /// Before the genesis record.
    pub const ORIGIN: Point = Point { position: Position { seq: 0, cycle: 0, time: Timestamp::MIN }, hash: [0; 32] };

    pub fn seq(&self) -> Seq {
        self.position.seq
    }

    pub fn head(&self) -> Head {
        Head { seq: self.seq(), hash: self.hash }
    }

    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend(self.position.seq.to_le_bytes());
        out.extend(self.position.cycle.to_le_bytes());
        out.extend(self.position.time.0.to_le_bytes());
        out.extend(self.hash);
    }

    pub(crate) fn read(bytes: &mut &[u8]) -> Point {
        let (seq, cycle) = (u64::from_le_bytes(take(bytes)), u64::from_le_bytes(take(bytes)));
        let time = Timestamp(i64::from_le_bytes(take(bytes)));
        Point { position: Position { seq, cycle, time }, hash: take(bytes) }
    }
}

impl Target {
    /// Whether a search may start at `point` without missing the target. It holds for a prefix of any log.
    pub(crate) fn is_reachable_from(self, point: &Point) -> bool {
        match self {
            Target::Seq(seq) => point.seq() <= seq,
            Target::Cycle(cycle) => point.position.cycle < cycle,
            Target::Time(time) => point.position.time <= time,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Target::Seq(seq) => write!(f, "record {seq}"),
            Target::Cycle(cycle) => write!(f, "cycle {cycle}"),
            Target::Time(time) => write!(f, "time {} ms", time.0),
        }
    }
}

/// Splits the next field off a layout whose length the caller has checked.
pub(crate) fn take<const N: usize>(bytes: &mut &[u8]) -> [u8; N] {
    let (field, rest) = bytes.split_first_chunk().expect("a fixed layout holds all of its fields");
    *bytes = rest;
    *field
}
