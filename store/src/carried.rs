//! What a checkpoint keeps of the records before it, besides the state.

use usher_engine::model::{Finished, Record};
use usher_migrations::{Decoder, Encoder, Format};

use crate::Result;
use crate::index::Receipt;

/// Without these, a log that starts from a checkpoint would run finished work and retried requests again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Carried {
    /// A workload that has not been deleted.
    Finished(Box<Finished>),
    /// An idempotency key that has not expired.
    Receipt([u8; 16], Receipt),
    /// A record of a request with such a key, from which a retry gets its answer.
    Input(Box<Record>),
}

impl Carried {
    /// What an entry has besides its one encoded value.
    pub(crate) const OVERHEAD: usize = 9;

    pub(crate) fn write(&self, encoder: &mut Encoder, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Carried::Finished(finished) => {
                out.push(0);
                encoder.finished(finished, out)?;
            }
            Carried::Receipt(key, receipt) => out.extend([&[1][..], key, &receipt.to_bytes()].concat()),
            Carried::Input(record) => {
                out.push(2);
                out.extend(record.seq.to_le_bytes());
                encoder.record(record, out)?;
            }
        }
        Ok(())
    }

    pub(crate) fn read(decoder: &mut Decoder, format: Format, bytes: &[u8]) -> Result<Carried> {
        let malformed = || usher_migrations::Error::Malformed("an entry of a checkpoint".to_owned());
        Ok(match bytes.split_first().ok_or_else(malformed)? {
            (0, rest) => Carried::Finished(decoder.finished(format, rest)?.into()),
            (1, rest) => {
                let (key, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
                Carried::Receipt(*key, Receipt::from_bytes(rest).ok_or_else(malformed)?)
            }
            (2, rest) => {
                let (seq, rest) = rest.split_first_chunk().ok_or_else(malformed)?;
                Carried::Input(decoder.record(format, u64::from_le_bytes(*seq), rest)?.into())
            }
            _ => return Err(malformed().into()),
        })
    }
}
