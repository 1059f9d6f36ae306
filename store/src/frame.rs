//! Frames: bounded runs of records. A commit is one or more, and the last says so.

use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use usher_engine::model::{Digest, LogId, Record};
use usher_migrations::{Format, MAX_BYTES};

use crate::chain::link;
use crate::disk::read_up_to;
use crate::error::IoContext;
use crate::point::take;
use crate::{Append, Chain, Error, Point, Result};

/// A frame this full takes no more records, so reaching any record means hashing little more than this.
const FULL_BYTES: usize = 16 << 10;
const MAX_BODY: usize = FULL_BYTES + 4 + MAX_BYTES;

#[derive(Clone, Copy)]
pub(crate) struct FrameHeader {
    pub length: u32,
    pub format: Format,
    pub ends_commit: bool,
    /// Just after its last record.
    pub end: Point,
}

impl FrameHeader {
    pub(crate) const BYTES: usize = 67;
    const CHECKED: usize = 63;

    fn write(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend(self.length.to_le_bytes());
        out.extend(self.format.number().to_le_bytes());
        out.push(self.ends_commit.into());
        self.end.write(out);
        let checksum = blake3::hash(&out[start..]);
        out.extend(&checksum.as_bytes()[..FrameHeader::BYTES - FrameHeader::CHECKED]);
    }
}

/// Where a frame starts, in its file and in the log.
#[derive(Clone)]
pub(crate) struct FrameLocation {
    pub path: Arc<Path>,
    pub offset: u64,
    pub before: Point,
}

impl FrameLocation {
    /// Reads the header of the frame here. `None` at the end of the input.
    pub(crate) fn read_header(&self, input: &mut impl Read) -> Result<Option<FrameHeader>> {
        let mut bytes = [0; FrameHeader::BYTES];
        match read_up_to(input, &mut bytes).context("read", &self.path)? {
            0 => return Ok(None),
            FrameHeader::BYTES => {}
            _ => return Err(self.damaged("a frame's header is cut short")),
        }
        let (mut fields, checksum) = bytes.split_at(FrameHeader::CHECKED);
        if !blake3::hash(fields).as_bytes().starts_with(checksum) {
            return Err(self.damaged("a frame's header fails its checksum"));
        }
        let length = u32::from_le_bytes(take(&mut fields));
        let format = Format::from_number(u16::from_le_bytes(take(&mut fields)))?;
        let ends_commit = take(&mut fields) == [1];
        let end = Point::read(&mut fields);
        if length as usize > MAX_BODY || end.seq() <= self.before.seq() {
            return Err(self.damaged("a frame is out of place or too long"));
        }
        Ok(Some(FrameHeader { length, format, ends_commit, end }))
    }

    /// Reads the frame here, and moves past it.
    pub(crate) fn read_frame(&mut self, input: &mut impl Read) -> Result<Option<Frame>> {
        let Some(header) = self.read_header(input)? else { return Ok(None) };
        let mut body = Vec::with_capacity((header.length as usize).min(2 * FULL_BYTES));
        input.take(header.length.into()).read_to_end(&mut body).context("read", &self.path)?;
        if body.len() < header.length as usize {
            return Err(self.damaged("a frame is cut short"));
        }
        let frame = Frame { place: self.clone(), header, body };
        self.pass(&header);
        Ok(Some(frame))
    }

    pub(crate) fn pass(&mut self, header: &FrameHeader) {
        self.offset += FrameHeader::BYTES as u64 + u64::from(header.length);
        self.before = header.end;
    }

    pub(crate) fn damaged(&self, problem: &str) -> Error {
        Error::damaged(&self.path, self.offset, format!("after record {}, {problem}", self.before.seq()))
    }
}

pub(crate) struct Frame {
    pub place: FrameLocation,
    pub header: FrameHeader,
    pub body: Vec<u8>,
}

impl Frame {
    /// Checks the chain, and gives each record's bytes in `body` with the point after it.
    pub(crate) fn verify(&self) -> Result<Vec<(Range<usize>, Point)>> {
        let records = self.split().filter(|records| records.last().is_some_and(|last| last.1 == self.header.end));
        records.ok_or_else(|| {
            self.place.damaged(&format!("the records up to {} do not match their hash", self.header.end.seq()))
        })
    }

    fn split(&self) -> Option<Vec<(Range<usize>, Point)>> {
        let (format, mut point) = (self.header.format, self.place.before);
        let (mut records, mut rest) = (Vec::new(), &self.body[..]);
        while !rest.is_empty() {
            let length = usize::try_from(read_varint(&mut rest)?).ok()?;
            let start = self.body.len() - rest.len();
            let record = rest.split_off(..length)?;
            point.position.seq.checked_add(1).and(point.position.cycle.checked_add(1))?;
            let position = format.advance(point.position, record).ok()?;
            point = Point { position, hash: link(&point.hash, format, record) };
            records.push((start..start + length, point));
        }
        Some(records)
    }
}

/// Turns records into frames, for whatever stores them.
pub(crate) struct Framer {
    chain: Chain,
    /// The body of the open frame, which ends at `end`.
    body: Vec<u8>,
    format: Format,
    end: Point,
    /// Closed frames that nobody has taken yet. The first `committed` bytes are whole commits.
    frames: Vec<u8>,
    committed: usize,
    stopped: bool,
}

impl Framer {
    pub(crate) fn new(chain: Chain) -> Framer {
        let (format, end) = (Format::CURRENT, chain.end());
        Framer { chain, body: Vec::new(), format, end, frames: Vec::new(), committed: 0, stopped: false }
    }

    pub(crate) fn log(&self) -> Option<LogId> {
        self.chain.log
    }

    pub(crate) fn committed_bytes(&self) -> usize {
        self.committed
    }

    /// The frames of the commits since the last call.
    pub(crate) fn take_committed(&mut self) -> Vec<u8> {
        let open = self.frames.split_off(std::mem::take(&mut self.committed));
        std::mem::replace(&mut self.frames, open)
    }

    /// Passes a result on, and refuses all later work if it is an error.
    pub(crate) fn stop_on_error<T>(&mut self, result: Result<T>) -> Result<T> {
        result.inspect_err(|_| self.stopped = true)
    }

    fn check_running(&self) -> Result<()> {
        if self.stopped { Err(Error::Stopped) } else { Ok(()) }
    }

    fn add(&mut self, format: Format, record: &[u8]) {
        if self.body.len() >= FULL_BYTES || format.number() != self.format.number() {
            self.close_frame(false);
        }
        write_varint(record.len() as u64, &mut self.body);
        self.body.extend_from_slice(record);
        (self.format, self.end) = (format, self.chain.end());
    }

    fn close_frame(&mut self, ends_commit: bool) {
        if !self.body.is_empty() {
            let header =
                FrameHeader { length: self.body.len() as u32, format: self.format, ends_commit, end: self.end };
            header.write(&mut self.frames);
            self.frames.append(&mut self.body);
        }
    }
}

impl Append for Framer {
    fn end(&self) -> Point {
        self.end
    }

    fn append(&mut self, record: &Record) -> Result<Digest> {
        let hash = self.check_running().and_then(|()| self.chain.append(record));
        let hash = self.stop_on_error(hash)?;
        let encoded = std::mem::take(&mut self.chain.encoded);
        self.add(Format::CURRENT, &encoded);
        self.chain.encoded = encoded;
        Ok(hash)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> Result<Digest> {
        let hash = self.check_running().and_then(|()| self.chain.append_stored(format, record));
        let hash = self.stop_on_error(hash)?;
        self.add(format, record);
        Ok(hash)
    }

    fn commit(&mut self) -> Result<()> {
        self.check_running()?;
        self.close_frame(true);
        self.committed = self.frames.len();
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.check_running()
    }

    fn appended_bytes(&self) -> u64 {
        self.chain.appended_bytes()
    }
}

/// LEB128.
pub(crate) fn write_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn read_varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
