//! Values that are stored one after another, and hold each large part once.
//!
//! A value that repeats a part leaves it empty, and is followed by a trailer that says where in its run the part is.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Fact, Finished, Record, Seq, Timestamp};

use crate::codec::{self, malformed};
use crate::parts::{Holder, Part, Slot, Stored};
use crate::{Error, Format};

/// Whoever starts to read within a run has to decode it from its start.
const RUN_LENGTH: u32 = 4096;
/// A smaller part takes little more than a reference to it.
const LEAST_SHARED: usize = 16;

/// Each method appends bytes that are sure to decode again. After an error `out` is as it was.
#[derive(Clone, Debug, Default)]
pub struct Encoder {
    length: u32,
    /// Each with its value's place in the run.
    seen: HashMap<Part, (u32, Slot)>,
}

/// Reads what an [`Encoder`] wrote, in the same order.
#[derive(Clone, Debug, Default)]
pub struct Decoder {
    run: Vec<Option<Holder>>,
}

/// Left out if it is the default.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Trailer {
    /// The value's place in its run.
    place: u32,
    /// Each empty slot, with the place and the slot of its part.
    repeats: Vec<(Slot, (u32, Slot))>,
}

impl Encoder {
    /// A run ends with its request, so the bytes do not depend on how requests fall into commits.
    pub fn record(&mut self, record: &Record, out: &mut Vec<u8>) -> Result<(), Error> {
        let (body, trailer) = self.strip(&record.body);
        if !matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0) {
            self.end_run();
        }
        codec::encode::<(Timestamp, Body)>(&(record.time, body), &trailer, out)
    }

    pub fn fact(&mut self, fact: &Fact, out: &mut Vec<u8>) -> Result<(), Error> {
        let (fact, trailer) = self.strip(fact);
        codec::encode::<Fact>(&fact, &trailer, out)
    }

    pub fn finished(&mut self, finished: &Finished, out: &mut Vec<u8>) -> Result<(), Error> {
        let (finished, trailer) = self.strip(finished);
        codec::encode::<Finished>(&finished, &trailer, out)
    }

    fn strip<'v, T: Stored>(&mut self, value: &'v T) -> (Cow<'v, T>, Trailer) {
        if self.seen.is_empty() || self.length == RUN_LENGTH {
            self.end_run();
        }
        let (mut stripped, mut trailer) = (Cow::Borrowed(value), Trailer { place: self.length, repeats: Vec::new() });
        self.length += 1;
        for (slot, part) in value.large_parts(LEAST_SHARED) {
            match self.seen.entry(part) {
                Entry::Vacant(first) => _ = first.insert((trailer.place, slot)),
                Entry::Occupied(first) => {
                    trailer.repeats.push((slot, *first.get()));
                    stripped.to_mut().clear_part(slot);
                }
            }
        }
        (stripped, trailer)
    }

    fn end_run(&mut self) {
        self.length = 0;
        self.seen.clear();
    }
}

impl Decoder {
    /// A record is its time and then its body. Its number is not among its bytes.
    pub fn record(&mut self, format: Format, seq: Seq, bytes: &[u8]) -> Result<Record, Error> {
        let ((time, body), trailer) = codec::decode(format, bytes)?;
        Ok(Record { seq, time, body: self.fill(body, trailer)? })
    }

    pub fn fact(&mut self, format: Format, bytes: &[u8]) -> Result<Fact, Error> {
        self.value(format, bytes)
    }

    pub fn finished(&mut self, format: Format, bytes: &[u8]) -> Result<Finished, Error> {
        self.value(format, bytes)
    }

    /// How many of the records before this one have to be decoded first.
    pub fn needed_before(format: Format, record: &[u8]) -> Result<u32, Error> {
        codec::decode::<(Timestamp, Body), Trailer>(format, record).map(|(_, trailer)| trailer.place)
    }

    fn value<T: Stored + DeserializeOwned>(&mut self, format: Format, bytes: &[u8]) -> Result<T, Error> {
        let (value, trailer) = codec::decode(format, bytes)?;
        self.fill(value, trailer)
    }

    fn fill<T: Stored>(&mut self, mut value: T, Trailer { place, repeats }: Trailer) -> Result<T, Error> {
        if place == 0 {
            self.run.clear();
        } else if place as usize != self.run.len() {
            return Err(malformed(format!("it follows {place} values, and {} were read", self.run.len())));
        }
        for (slot, (first, there)) in repeats {
            let holder = if first == place { value.holder() } else { self.run.get(first as usize).cloned().flatten() };
            let part = holder.and_then(|holder| holder.part(there));
            part.and_then(|part| value.set_part(slot, part))
                .ok_or_else(|| malformed("it repeats a part that is not there"))?;
        }
        self.run.push(value.holder());
        Ok(value)
    }
}
