//! The stored encodings of usher, one frozen module per format version.
//!
//! Values are written in the newest format and read in any. Stored bytes are hashed, so they are never rewritten: an
//! old value is upgraded as it is read. Files, framing and hashing belong to `usher-store`.

mod codec;
#[cfg(test)]
mod upgrade_test;
mod v1;

use usher_engine::model::{Fact, Finished, Position, Record, Seq};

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
pub struct Format(&'static Decoders);

impl Format {
    /// The format that the `encode` functions write.
    pub const CURRENT: Format = Format(FORMATS[FORMATS.len() - 1]);

    pub fn from_number(number: u16) -> Result<Format, Error> {
        Format::among(FORMATS, number)
    }

    pub fn number(self) -> u16 {
        self.0.number
    }

    /// A record's number is not among its bytes.
    pub fn decode_record(self, seq: Seq, bytes: &[u8]) -> Result<Record, Error> {
        (self.0.record)(seq, bytes)
    }

    /// The position just after a record, found without decoding its body.
    pub fn advance(self, before: Position, record: &[u8]) -> Result<Position, Error> {
        (self.0.advance)(before, record)
    }

    pub fn decode_fact(self, bytes: &[u8]) -> Result<Fact, Error> {
        (self.0.fact)(bytes)
    }

    pub fn decode_finished(self, bytes: &[u8]) -> Result<Finished, Error> {
        (self.0.finished)(bytes)
    }

    fn among(formats: &[&'static Decoders], number: u16) -> Result<Format, Error> {
        let known = formats.iter().find(|format| format.number == number);
        known.map(|format| Format(format)).ok_or(Error::UnknownFormat { found: number, newest: formats.len() as u16 })
    }
}

/// Appends bytes that are sure to decode again. After an error `out` is as it was.
pub fn encode_record(record: &Record, out: &mut Vec<u8>) -> Result<(), Error> {
    v1::encode_record(record, out)
}

/// As [`encode_record`].
pub fn encode_fact(fact: &Fact, out: &mut Vec<u8>) -> Result<(), Error> {
    codec::encode::<Fact>(fact, out)
}

/// As [`encode_record`].
pub fn encode_finished(finished: &Finished, out: &mut Vec<u8>) -> Result<(), Error> {
    codec::encode::<Finished>(finished, out)
}

/// Numbered from 1, without gaps.
const FORMATS: &[&Decoders] = &[&v1::DECODERS];

/// How one format's bytes become today's model.
#[derive(Debug)]
struct Decoders {
    number: u16,
    record: fn(Seq, &[u8]) -> Result<Record, Error>,
    advance: fn(Position, &[u8]) -> Result<Position, Error>,
    fact: fn(&[u8]) -> Result<Fact, Error>,
    finished: fn(&[u8]) -> Result<Finished, Error>,
}
