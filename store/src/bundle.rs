//! A window of history in one file: a header, the checkpoint if there is one, and a segment.

use std::io::{ErrorKind, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Arc;

use usher_engine::model::{LogId, Seq, Span, Timestamp};

use crate::disk::{Output, RealDisk, publish, read_up_to};
use crate::error::IoContext;
use crate::frame::Framer;
use crate::header::{Header, Magic};
use crate::history::{self, check_point};
use crate::operations::copy_with;
use crate::point::take;
use crate::segment::Segment;
use crate::{Chain, Disk, Error, Frames, History, Point, Result, Snapshot, StateAt, Target};

const MAGIC: Magic = *b"USHERBDL";
const CHECKPOINT_AT: u64 = Header::BYTES as u64;

pub struct Bundle {
    head: Point,
    /// How long the window goes on after the head, with no record.
    quiet: Span,
    /// Where the checkpoint ends.
    segment_at: u64,
    segment: Segment,
}

impl Bundle {
    /// Writes the records of `source` up to `until`, with their hashes, and returns the bundle's head. They follow
    /// `start`, or without it wherever `source` starts.
    pub fn export(source: &dyn History, start: Option<StateAt<'_>>, until: Target, path: &Path) -> Result<Point> {
        let (log, head) = (source.log_id(), source.locate(until)?);
        let quiet = if let Target::Time(end) = until { end.since(head.position.time) } else { Span(0) };
        let until = head.seq();
        let first = start.as_ref().map_or_else(|| source.first(), |state| Ok(state.point()))?;
        check_point(source, first)?;
        if until < first.seq() {
            return Err(Error::Gone { first: first.position });
        }
        publish(&RealDisk, path, |out| {
            out.seek(SeekFrom::Start(CHECKPOINT_AT)).context("write", path)?;
            // The source's own checkpoint also has what it carries.
            let is_later = first != source.first()?;
            let checkpoint_bytes = match start.filter(|_| is_later) {
                Some(state) => state.write(log, out, path)?,
                None => source.best_snapshot(first.seq())?.map_or(Ok(0), |stored| stored.copy_to(out, path))?,
            };
            write_segment(source, first, until, out, path)?;
            let mut header = Header::new(log, head);
            header.detail[..8].copy_from_slice(&checkpoint_bytes.to_le_bytes());
            header.detail[8..16].copy_from_slice(&quiet.0.to_le_bytes());
            out.rewind().and_then(|()| out.write_all(&header.encode(MAGIC))).context("write", path)?;
            Ok(head)
        })
    }

    pub fn open(path: &Path) -> Result<Bundle> {
        let mut file = RealDisk.open(path).context("open", path)?;
        let mut magic = Magic::default();
        read_up_to(&mut file, &mut magic).and_then(|_| file.rewind()).context("read", path)?;
        if magic != MAGIC {
            return Err(Error::NotABundle { path: path.to_owned() });
        }
        let header = Header::read(&mut file, MAGIC, path, 0)?;
        let segment_at = CHECKPOINT_AT.saturating_add(u64::from_le_bytes(take(&mut &header.detail[..])));
        let segment = Segment::open(Arc::new(RealDisk), path, segment_at)?;
        if segment.log != header.log {
            return Err(Error::damaged(path, segment_at, "the records belong to another log"));
        }
        let quiet = Span(u64::from_le_bytes(take(&mut &header.detail[8..])));
        Ok(Bundle { head: header.point, quiet, segment_at, segment })
    }
}

impl History for Bundle {
    fn log_id(&self) -> LogId {
        self.segment.log
    }

    fn first(&self) -> Result<Point> {
        Ok(self.segment.start.before)
    }

    fn last(&self) -> Result<Point> {
        Ok(self.head)
    }

    fn window_end(&self) -> Option<Timestamp> {
        Some(self.head.position.time + self.quiet)
    }

    fn snapshots(&self) -> Result<Vec<Seq>> {
        Ok(Some(self.first()?.seq()).filter(|&seq| seq > 0).into_iter().collect())
    }

    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot> {
        let path = &self.segment.start.path;
        if !self.snapshots()?.contains(&seq) {
            return Err(ErrorKind::NotFound.into()).context("find a snapshot in", path);
        }
        Snapshot::open(Box::new(RealDisk.open(path).context("open", path)?), CHECKPOINT_AT..self.segment_at, path)
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        let mut cursor = self.segment.seek(target, self.head.seq())?;
        let place = cursor.place.clone();
        Ok(Frames { first: self.first()?, head: self.head, place, source: Box::new(move || cursor.read_frame()) })
    }

    fn verify(&self) -> Result<Point> {
        let head = history::verify(self)?;
        let mut end = self.segment.seek(Target::Seq(head.seq()), head.seq())?;
        let place = end.place.clone();
        end.read_frame()?.map_or(Ok(head), |_| Err(place.damaged("the bundle goes on past its head")))
    }
}

fn write_segment(source: &dyn History, first: Point, until: Seq, out: &mut Output, path: &Path) -> Result<()> {
    Segment::write_header(out, source.log_id(), first, path)?;
    let mut framer = Framer::new(Chain::after(source.log_id(), first));
    copy_with(source, &mut framer, until, |framer| out.write_all(&framer.take_committed()).context("write", path))
}
