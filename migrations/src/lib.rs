//! The stored encodings of usher: the bincode encoding of the model, as each format has it.
//!
//! Values are written in the newest format and read in any. Stored bytes are hashed, so they are never rewritten: a
//! field that an old value lacks is read as its default. Files, framing and hashing belong to `usher-store`.

mod apart;
mod codec;
mod parts;
mod runs;

use usher_engine::model::{FORMAT, Position, Timestamp};

pub use apart::{decode_apart, encode_apart};
pub use runs::{Decoder, Encoder};

/// The most bytes that one stored value may take.
pub const MAX_BYTES: usize = 64 << 20;

/// The steps that make the tables of a log in PostgreSQL. A schema's version is the number of steps that it has had.
/// A released step never changes.
pub const POSTGRES_SCHEMA: &[&str] = &[include_str!("postgres/1.sql")];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the data is in format {found}, and this build reads formats 1 to {newest}")]
    UnknownFormat { found: u16, newest: u16 },
    #[error("a value of {bytes} bytes is too large to store")]
    TooLarge { bytes: usize },
    #[error("a stored value is malformed: {0}")]
    Malformed(String),
}

/// A format that this build reads.
#[derive(Clone, Copy, Debug)]
pub struct Format(u16);

impl Format {
    /// The format in which everything is written.
    pub const CURRENT: Format = Format(FORMAT);

    pub fn from_number(found: u16) -> Result<Format, Error> {
        (1..=FORMAT).contains(&found).then_some(Format(found)).ok_or(Error::UnknownFormat { found, newest: FORMAT })
    }

    pub fn number(self) -> u16 {
        self.0
    }

    /// The position just after a record, found without decoding its body.
    pub fn advance(self, before: Position, record: &[u8]) -> Result<Position, Error> {
        /// The place of `Body::Cycle` among its variants.
        const CYCLE: u32 = 2;
        let (time, variant): (Timestamp, u32) = codec::decode_prefix(record)?;
        Ok(Position { seq: before.seq + 1, cycle: before.cycle + u64::from(variant == CYCLE), time })
    }
}
