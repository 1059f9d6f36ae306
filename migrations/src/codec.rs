//! The one place that configures bincode.

use bincode::config::{self, Config};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, MAX_BYTES};

/// bincode charges this limit with the memory of what it decodes, and ignores it when encoding.
const DECODE_LIMIT: usize = 128 << 20;
/// The widest value, a `u128`, is charged 16 for as little as one byte.
const SURE_TO_DECODE: usize = DECODE_LIMIT / 16;

/// Appends `value`, provided that it can be read back as a `Stored`.
pub(crate) fn encode<Stored: DeserializeOwned>(value: &impl Serialize, out: &mut Vec<u8>) -> Result<(), Error> {
    let start = out.len();
    let written = bincode::serde::encode_into_std_write(value, out, settings()).map_err(malformed).and_then(|bytes| {
        let readable = bytes <= SURE_TO_DECODE || (bytes <= MAX_BYTES && decode::<Stored>(&out[start..]).is_ok());
        if readable { Ok(()) } else { Err(Error::TooLarge { bytes }) }
    });
    written.inspect_err(|_| out.truncate(start))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    let (value, used) = bincode::serde::decode_from_slice(bytes, settings()).map_err(malformed)?;
    if used == bytes.len() { Ok(value) } else { Err(malformed(format!("{} bytes are left over", bytes.len() - used))) }
}

pub(crate) fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    bincode::serde::decode_from_slice(bytes, settings()).map(|(value, _)| value).map_err(malformed)
}

fn settings() -> impl Config {
    config::standard().with_limit::<DECODE_LIMIT>()
}

fn malformed(cause: impl ToString) -> Error {
    Error::Malformed(cause.to_string())
}
