//! The one place that configures bincode.

use bincode::config::{self, Config};
use serde::{Serialize, de::DeserializeOwned};
use usher_engine::model::in_format;

use crate::{Error, Format, MAX_BYTES};

/// bincode charges this limit with the memory of what it decodes, and ignores it when encoding.
const DECODE_LIMIT: usize = 128 << 20;
/// The widest value, a `u128`, is charged 16 for as little as one byte.
const SURE_TO_DECODE: usize = DECODE_LIMIT / 16;

/// Appends `value`, provided that it can be read back as a `Stored`, and then `trailer` unless that is the default.
pub(crate) fn encode<Stored: DeserializeOwned>(
    value: &impl Serialize,
    trailer: &(impl Serialize + Default + PartialEq),
    out: &mut Vec<u8>,
) -> Result<(), Error> {
    let start = out.len();
    let mut write = || {
        bincode::serde::encode_into_std_write(value, out, settings()).map_err(malformed)?;
        if *trailer != Default::default() {
            bincode::serde::encode_into_std_write(trailer, out, settings()).map_err(malformed)?;
        }
        let bytes = out.len() - start;
        let readable =
            bytes <= SURE_TO_DECODE || (bytes <= MAX_BYTES && decode_prefix::<Stored>(&out[start..]).is_ok());
        if readable { Ok(()) } else { Err(Error::TooLarge { bytes }) }
    };
    write().inspect_err(|_| out.truncate(start))
}

/// Gives the value and its trailer. Format 1 has no trailers.
pub(crate) fn decode<T: DeserializeOwned, Trailer: DeserializeOwned + Default + PartialEq>(
    format: Format,
    bytes: &[u8],
) -> Result<(T, Trailer), Error> {
    let decoded = in_format(format.number(), || bincode::serde::decode_from_slice(bytes, settings()));
    let (value, used) = decoded.map_err(malformed)?;
    let rest = &bytes[used..];
    if rest.is_empty() {
        return Ok((value, Trailer::default()));
    }
    match bincode::serde::decode_from_slice(rest, settings()) {
        Ok((trailer, used)) if format.number() > 1 && used == rest.len() && trailer != Trailer::default() => {
            Ok((value, trailer))
        }
        _ => Err(malformed(format!("{} bytes are left over", rest.len()))),
    }
}

pub(crate) fn decode_prefix<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    bincode::serde::decode_from_slice(bytes, settings()).map(|(value, _)| value).map_err(malformed)
}

fn settings() -> impl Config {
    config::standard().with_limit::<DECODE_LIMIT>()
}

pub(crate) fn malformed(cause: impl ToString) -> Error {
    Error::Malformed(cause.to_string())
}
