//! The 128 bytes that open a segment, a slot of `HEAD`, a snapshot and a bundle.

use std::io::Read;
use std::path::Path;

use usher_engine::model::LogId;
use usher_migrations::Format;

use crate::disk::read_up_to;
use crate::error::IoContext;
use crate::point::take;
use crate::{Error, Point, Result};

pub(crate) type Magic = [u8; 8];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Header {
    pub format: Format,
    pub log: LogId,
    pub point: Point,
    /// Each kind of file gives this its own meaning.
    pub detail: [u8; 32],
}

impl Header {
    pub(crate) const BYTES: usize = 128;
    const CHECKSUM_BYTES: usize = 14;

    pub(crate) fn new(log: LogId, point: Point) -> Header {
        Header { format: Format::CURRENT, log, point, detail: [0; 32] }
    }

    pub(crate) fn encode(&self, magic: Magic) -> Vec<u8> {
        let mut out = magic.to_vec();
        out.extend(self.format.number().to_le_bytes());
        out.extend(self.log);
        self.point.write(&mut out);
        out.extend(self.detail);
        out.extend_from_slice(&blake3::hash(&out).as_bytes()[..Header::CHECKSUM_BYTES]);
        out
    }

    /// `path` and `offset` say where `input` stands, for errors.
    pub(crate) fn read(input: &mut impl Read, magic: Magic, path: &Path, offset: u64) -> Result<Header> {
        let mut bytes = [0; Header::BYTES];
        if read_up_to(input, &mut bytes).context("read", path)? < Header::BYTES {
            return Err(Error::damaged(path, offset, "the header is cut short"));
        }
        let (mut fields, checksum) = bytes.split_at(Header::BYTES - Header::CHECKSUM_BYTES);
        // The checksum comes first, so that a flipped bit is not taken for a newer format.
        if !blake3::hash(fields).as_bytes().starts_with(checksum) || take(&mut fields) != magic {
            return Err(Error::damaged(path, offset, "the header fails its checksum"));
        }
        let format = Format::from_number(u16::from_le_bytes(take(&mut fields)))?;
        let header =
            Header { format, log: take(&mut fields), point: Point::read(&mut fields), detail: take(&mut fields) };
        // So that counting on from it cannot overflow.
        if header.point.seq().max(header.point.position.cycle) > u64::MAX / 2 {
            return Err(Error::damaged(path, offset, "the header names a position that no log reaches"));
        }
        Ok(header)
    }
}
