//! A header and the frames that follow it, with a sparse map of their offsets.

use std::io::{BufReader, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use usher_engine::model::{LogId, Seq};

use crate::error::IoContext;
use crate::frame::{Frame, FrameHeader, FrameLocation};
use crate::header::{Header, Magic};
use crate::{Disk, DiskFile, Point, Result, Target};

const MAGIC: Magic = *b"USHERSEG";
const BYTES_PER_MARK: u64 = 16 << 10;

pub(crate) struct Segment {
    pub log: LogId,
    /// Of its first frame.
    pub start: FrameLocation,
    disk: Arc<dyn Disk>,
    /// The offsets of some frames, each with the point before it, as far as any search has gone.
    marks: Mutex<Vec<(u64, Point)>>,
}

impl Segment {
    pub(crate) fn write_header(out: &mut impl Write, log: LogId, start: Point, path: &Path) -> Result<()> {
        out.write_all(&Header::new(log, start).encode(MAGIC)).context("write", path)
    }

    /// Opens the segment that starts `offset` bytes into a file and runs to its end.
    pub(crate) fn open(disk: Arc<dyn Disk>, path: &Path, offset: u64) -> Result<Segment> {
        let mut file = disk.open(path).context("open", path)?;
        file.seek(SeekFrom::Start(offset)).context("read", path)?;
        let Header { log, point, .. } = Header::read(&mut file, MAGIC, path, offset)?;
        let start = FrameLocation { path: path.into(), offset: offset + Header::BYTES as u64, before: point };
        Ok(Segment { log, disk, marks: Mutex::new(vec![(start.offset, point)]), start })
    }

    pub(crate) fn frames(&self) -> Result<Cursor> {
        self.cursor(self.start.clone())
    }

    /// Skips the frames that end before `target`. Looks no further than `head`, where a writer may be at work.
    pub(crate) fn seek(&self, target: Target, head: Seq) -> Result<Cursor> {
        let mut marks = self.marks.lock().unwrap_or_else(PoisonError::into_inner);
        let usable = marks.partition_point(|(_, point)| target.is_reachable_from(point) && point.seq() <= head);
        let (offset, before) = marks[usable.saturating_sub(1)];
        let mut cursor = self.cursor(FrameLocation { offset, before, ..self.start.clone() })?;
        while cursor.place.before.seq() < head && cursor.skip_towards(target)? {
            if cursor.place.offset >= marks[marks.len() - 1].0 + BYTES_PER_MARK {
                marks.push((cursor.place.offset, cursor.place.before));
            }
        }
        Ok(cursor)
    }

    fn cursor(&self, place: FrameLocation) -> Result<Cursor> {
        let mut file = self.disk.open(&place.path).context("open", &place.path)?;
        file.seek(SeekFrom::Start(place.offset)).context("read", &place.path)?;
        Ok(Cursor { input: BufReader::with_capacity(32 << 10, file), place })
    }
}

/// Stands between two frames of a segment.
pub(crate) struct Cursor {
    pub place: FrameLocation,
    input: BufReader<Box<dyn DiskFile>>,
}

impl Cursor {
    /// `None` at the end of the file.
    pub(crate) fn read_frame(&mut self) -> Result<Option<Frame>> {
        self.place.read_frame(&mut self.input)
    }

    fn skip_towards(&mut self, target: Target) -> Result<bool> {
        let Some(header) = self.place.read_header(&mut self.input)? else { return Ok(false) };
        let skips = target.is_reachable_from(&header.end);
        let distance = if skips { header.length.into() } else { -(FrameHeader::BYTES as i64) };
        self.input.seek_relative(distance).context("read", &self.place.path)?;
        if skips {
            self.place.pass(&header);
        }
        Ok(skips)
    }
}
