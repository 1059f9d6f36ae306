//! The state at one position, as a stream of facts. A checkpoint has the same bytes, and then what it carries.

use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use usher_engine::model::{Digest, Fact, LogId};
use usher_migrations::{Decoder, Encoder, MAX_BYTES};

use crate::error::IoContext;
use crate::header::{Header, Magic};
use crate::{Carried, Disk, Error, Point, Result};

pub(crate) const MAGIC: Magic = *b"USHERSNP";
const HASH_BYTES: u64 = 32;
const CHUNK: usize = 64 << 10;

/// A state to store.
pub struct StateAt<'a> {
    point: Point,
    digest: Digest,
    facts: Box<dyn Iterator<Item = Fact> + 'a>,
    carried: Box<dyn Iterator<Item = Result<Carried>> + 'a>,
}

impl<'a> StateAt<'a> {
    /// `digest` is the engine's digest of the state, which the store hands back unread.
    pub fn new(point: Point, digest: Digest, facts: impl IntoIterator<Item = Fact> + 'a) -> StateAt<'a> {
        StateAt { point, digest, facts: Box::new(facts.into_iter()), carried: Box::new(std::iter::empty()) }
    }

    /// For a checkpoint.
    pub fn carrying(self, carried: impl Iterator<Item = Result<Carried>> + 'a) -> StateAt<'a> {
        StateAt { carried: Box::new(carried), ..self }
    }

    pub(crate) fn point(&self) -> Point {
        self.point
    }

    /// Returns the number of bytes written.
    pub(crate) fn write(self, log: LogId, out: &mut impl Write, path: &Path) -> Result<u64> {
        let mut hasher = blake3::Hasher::new();
        let mut chunk = Header { detail: self.digest, ..Header::new(log, self.point) }.encode(MAGIC);
        let mut add = |encode: &mut dyn FnMut(&mut Vec<u8>) -> Result<()>| -> Result<()> {
            let start = chunk.len();
            chunk.extend([0; 4]);
            encode(&mut chunk)?;
            let length = (chunk.len() - start - 4) as u32;
            chunk[start..start + 4].copy_from_slice(&length.to_le_bytes());
            if chunk.len() >= CHUNK {
                hasher.update(&chunk);
                out.write_all(&chunk).context("write", path)?;
                chunk.clear();
            }
            Ok(())
        };
        let mut encoder = Encoder::default();
        for fact in self.facts {
            add(&mut |out| Ok(encoder.fact(&fact, out)?))?;
        }
        // What is carried is read without the facts.
        let mut encoder = Encoder::default();
        for (index, carried) in self.carried.enumerate() {
            if index == 0 {
                // An empty entry ends the facts.
                add(&mut |_| Ok(()))?;
            }
            let carried = carried?;
            add(&mut |out| carried.write(&mut encoder, out))?;
        }
        chunk.extend(hasher.update(&chunk).finalize().as_bytes());
        out.write_all(&chunk).context("write", path)?;
        Ok(hasher.count() + HASH_BYTES)
    }
}

/// A stored state whose hash has been checked. It yields its facts in the order in which they were saved.
pub struct Snapshot {
    header: Header,
    input: BufReader<Box<dyn Input>>,
    path: PathBuf,
    /// Where it lies in `input`.
    extent: Range<u64>,
    /// The bytes of the entries that are still to come.
    unread: u64,
    has_facts_left: bool,
    buffer: Vec<u8>,
    decoder: Decoder,
}

pub(crate) trait Input: Read + Seek + Send {}

impl<T: Read + Seek + Send> Input for T {}

impl Snapshot {
    pub fn point(&self) -> Point {
        self.header.point
    }

    pub fn digest(&self) -> Digest {
        self.header.detail
    }

    /// In bytes.
    pub fn size(&self) -> u64 {
        self.extent.end - self.extent.start
    }

    /// Format 1 had no place for what a checkpoint carries.
    pub fn can_carry(&self) -> bool {
        self.header.format.number() > 1
    }

    /// What a checkpoint carries, in the order in which it was saved.
    pub fn carried(mut self) -> impl Iterator<Item = Result<Carried>> {
        let mut read = move || {
            while self.next_fact()? {}
            self.next_entry()?.then(|| Carried::read(&mut self.decoder, self.header.format, &self.buffer)).transpose()
        };
        std::iter::from_fn(move || read().transpose())
    }

    pub(crate) fn log_id(&self) -> LogId {
        self.header.log
    }

    pub(crate) fn open_file(disk: &dyn Disk, path: &Path) -> Result<Snapshot> {
        let mut file = disk.open(path).context("open", path)?;
        let size = file.seek(SeekFrom::End(0)).context("read", path)?;
        Snapshot::open(Box::new(file), 0..size, path)
    }

    pub(crate) fn open(input: Box<dyn Input>, extent: Range<u64>, path: &Path) -> Result<Snapshot> {
        let mut input = BufReader::with_capacity(CHUNK, input);
        let damaged = |problem| Error::damaged(path, extent.start, problem);
        let unread = (extent.end - extent.start).checked_sub(Header::BYTES as u64 + HASH_BYTES);
        let unread = unread.ok_or_else(|| damaged("the stored state is cut short"))?;
        let sound = matches_hash(&mut input, &extent).context("read", path)?;
        let header = Header::read(&mut input, MAGIC, path, extent.start)?;
        if !sound {
            return Err(damaged("the stored state does not match its hash"));
        }
        Ok(Snapshot {
            header,
            input,
            path: path.to_owned(),
            extent,
            unread,
            has_facts_left: true,
            buffer: Vec::new(),
            decoder: Decoder::default(),
        })
    }

    pub(crate) fn copy_to(mut self, out: &mut impl Write, path: &Path) -> Result<u64> {
        self.input.seek(SeekFrom::Start(self.extent.start)).context("read", &self.path)?;
        let size = self.size();
        io::copy(&mut self.input.take(size), out).context("write", path)
    }

    /// Whether there was one. It is then in `buffer`.
    fn next_fact(&mut self) -> Result<bool> {
        self.has_facts_left = self.has_facts_left && self.next_entry()? && !self.buffer.is_empty();
        Ok(self.has_facts_left)
    }

    /// Whether there was one. It is then in `buffer`. None follows an error.
    fn next_entry(&mut self) -> Result<bool> {
        let (mut length, unread) = ([0; 4], std::mem::take(&mut self.unread));
        if unread == 0 {
            return Ok(false);
        }
        self.input.read_exact(&mut length).context("read", &self.path)?;
        let length = u32::from_le_bytes(length) as usize;
        let offset = self.extent.end - HASH_BYTES - unread;
        let rest = unread.checked_sub(4 + length as u64).filter(|_| length <= MAX_BYTES + Carried::OVERHEAD);
        let rest = rest.ok_or_else(|| Error::damaged(&self.path, offset, "an entry is too long"))?;
        self.buffer.resize(length, 0);
        self.input.read_exact(&mut self.buffer).context("read", &self.path)?;
        self.unread = rest;
        Ok(true)
    }
}

impl Iterator for Snapshot {
    type Item = Result<Fact>;

    fn next(&mut self) -> Option<Result<Fact>> {
        let fact = match self.next_fact() {
            Ok(found) => found.then(|| Ok(self.decoder.fact(self.header.format, &self.buffer)?))?,
            Err(error) => Err(error),
        };
        Some(fact.inspect_err(|_| self.unread = 0))
    }
}

/// Leaves `input` at the start of `extent`.
fn matches_hash(input: &mut (impl Read + Seek), extent: &Range<u64>) -> io::Result<bool> {
    input.seek(SeekFrom::Start(extent.start))?;
    let (mut hasher, mut stored) = (blake3::Hasher::new(), Vec::new());
    hasher.update_reader(input.take(extent.end - extent.start - HASH_BYTES))?;
    input.take(HASH_BYTES).read_to_end(&mut stored)?;
    input.seek(SeekFrom::Start(extent.start))?;
    Ok(hasher.finalize().as_bytes()[..] == stored)
}
