//! A log with no files, in the same frames as any other.

use std::collections::BTreeMap;
use std::io::{Cursor, ErrorKind};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use usher_engine::model::{Digest, LogId, Record, Seq};
use usher_migrations::Format;

use crate::error::IoContext;
use crate::frame::{FrameLocation, Framer};
use crate::retention;
use crate::{Append, Chain, Frames, History, Point, Result, SaveSnapshot, Snapshot, StateAt, Target};

/// The writing end of a log in memory.
pub struct MemoryLog {
    framer: Framer,
    history: MemoryHistory,
}

/// The reading end of a [`MemoryLog`]. Clones share the log.
#[derive(Clone)]
pub struct MemoryHistory(Arc<RwLock<Contents>>);

struct Contents {
    log: LogId,
    first: Point,
    frames: Vec<u8>,
    /// Where each frame starts, and where the next will.
    places: Vec<FrameLocation>,
    checkpoint: Option<Arc<[u8]>>,
    snapshots: BTreeMap<Seq, Arc<[u8]>>,
}

impl MemoryLog {
    /// A log that goes on from a state of log `log`.
    pub fn from_checkpoint(log: LogId, state: StateAt<'_>) -> Result<MemoryLog> {
        let memory = MemoryLog::continuing(Chain::after(log, state.point()));
        memory.history.write().checkpoint = Some(encode(log, state)?);
        Ok(memory)
    }

    pub fn history(&self) -> MemoryHistory {
        self.history.clone()
    }

    fn continuing(chain: Chain) -> MemoryLog {
        let contents = Contents {
            log: chain.log.unwrap_or_default(),
            first: chain.end(),
            frames: Vec::new(),
            places: vec![FrameLocation { path: name().into(), offset: 0, before: chain.end() }],
            checkpoint: None,
            snapshots: BTreeMap::new(),
        };
        MemoryLog { framer: Framer::new(chain), history: MemoryHistory(Arc::new(RwLock::new(contents))) }
    }
}

/// An empty log, which awaits its genesis record.
impl Default for MemoryLog {
    fn default() -> MemoryLog {
        MemoryLog::continuing(Chain::default())
    }
}

impl Append for MemoryLog {
    fn end(&self) -> Point {
        self.framer.end()
    }

    fn append(&mut self, record: &Record) -> Result<Digest> {
        self.framer.append(record)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> Result<Digest> {
        self.framer.append_stored(format, record)
    }

    fn commit(&mut self) -> Result<()> {
        self.framer.commit()?;
        let mut contents = self.history.write();
        contents.log = self.framer.log().unwrap_or_default();
        contents.frames.append(&mut self.framer.take_committed());
        let mut end = contents.end().clone();
        while let Some(header) = end.read_header(&mut &contents.frames[end.offset as usize..])? {
            end.pass(&header);
            contents.places.push(end.clone());
        }
        Ok(())
    }

    fn appended_bytes(&self) -> u64 {
        self.framer.appended_bytes()
    }
}

impl MemoryHistory {
    fn read(&self) -> RwLockReadGuard<'_, Contents> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Contents> {
        self.0.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl History for MemoryHistory {
    fn log_id(&self) -> LogId {
        self.read().log
    }

    fn first(&self) -> Result<Point> {
        Ok(self.read().first)
    }

    fn last(&self) -> Result<Point> {
        Ok(self.read().end().before)
    }

    fn snapshots(&self) -> Result<Vec<Seq>> {
        let contents = self.read();
        let first = contents.first.seq();
        let later = contents.snapshots.range(first + 1..).map(|(seq, _)| *seq);
        Ok(contents.checkpoint.iter().map(|_| first).chain(later).collect())
    }

    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot> {
        let bytes = {
            let contents = self.read();
            if seq == contents.first.seq() {
                contents.checkpoint.clone()
            } else {
                contents.snapshots.get(&seq).cloned()
            }
        };
        let bytes = bytes.ok_or(ErrorKind::NotFound.into()).context("find a snapshot in", name())?;
        let extent = 0..bytes.len() as u64;
        Snapshot::open(Box::new(Cursor::new(bytes)), extent, name())
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        let contents = self.read();
        let reachable = contents.places.partition_point(|place| target.is_reachable_from(&place.before));
        let place = contents.places[reachable.saturating_sub(1)].clone();
        let (history, mut next) = (self.clone(), place.clone());
        let source = Box::new(move || next.read_frame(&mut &history.read().frames[next.offset as usize..]));
        Ok(Frames { first: contents.first, head: contents.end().before, place, source })
    }
}

impl SaveSnapshot for MemoryHistory {
    fn save_snapshot(&self, state: StateAt<'_>) -> Result<u64> {
        let seq = state.point().seq();
        let bytes = encode(self.log_id(), state)?;
        let size = bytes.len() as u64;
        let mut contents = self.write();
        contents.snapshots.insert(seq, bytes);
        let sizes = contents.snapshots.iter().map(|(seq, bytes)| (*seq, bytes.len() as u64)).collect();
        for seq in retention::surplus(sizes, contents.first.seq(), contents.frames.len() as u64) {
            contents.snapshots.remove(&seq);
        }
        Ok(size)
    }

    fn replace_checkpoint(&self, state: StateAt<'_>) -> Result<()> {
        let bytes = encode(self.log_id(), state)?;
        self.write().checkpoint = Some(bytes);
        Ok(())
    }
}

impl Contents {
    fn end(&self) -> &FrameLocation {
        &self.places[self.places.len() - 1]
    }
}

fn encode(log: LogId, state: StateAt<'_>) -> Result<Arc<[u8]>> {
    let mut bytes = Vec::new();
    state.write(log, &mut bytes, name())?;
    Ok(bytes.into())
}

/// What errors call this log.
fn name() -> &'static Path {
    Path::new("the log in memory")
}
