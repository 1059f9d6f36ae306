//! Format 1, frozen: the bincode encoding of the model's types. A record is its time, then its body.
//!
//! Before a model type changes shape, its old definition is copied here and converted on reading.

use usher_engine::model::{Body, Position, Record, Seq, Timestamp};

use crate::{Decoders, Error, codec};

pub(crate) const DECODERS: Decoders =
    Decoders { number: 1, record: decode_record, advance, fact: codec::decode, finished: codec::decode };

/// The place of `Body::Cycle` among its variants.
const CYCLE: u32 = 2;

pub(crate) fn encode_record(record: &Record, out: &mut Vec<u8>) -> Result<(), Error> {
    codec::encode::<(Timestamp, Body)>(&(record.time, &record.body), out)
}

fn decode_record(seq: Seq, bytes: &[u8]) -> Result<Record, Error> {
    codec::decode(bytes).map(|(time, body)| Record { seq, time, body })
}

fn advance(before: Position, record: &[u8]) -> Result<Position, Error> {
    let (time, variant): (Timestamp, u32) = codec::decode_prefix(record)?;
    Ok(Position { seq: before.seq + 1, cycle: before.cycle + u64::from(variant == CYCLE), time })
}
