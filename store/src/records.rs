//! Reading records out of frames, whatever stores them.

use std::ops::Range;

use usher_engine::model::{Digest, Record, Seq};
use usher_migrations::{Decoder, Format};

use crate::frame::{Frame, FrameLocation};
use crate::{Error, Point, Result, Target};

/// A record, as its log holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub record: Record,
    /// The chain hash after it.
    pub hash: Digest,
    pub ends_commit: bool,
}

/// Verified records, up to the head as it was when they were asked for. They end after the first error.
pub struct Records {
    frames: Frames,
    /// The frame being read, and its records that are still to come.
    current: Option<Frame>,
    waiting: std::vec::IntoIter<(Range<usize>, Point)>,
    /// Records up to this one are passed over.
    after: Seq,
    decoder: Decoder,
    /// Met while looking ahead, and still to be given out.
    failure: Option<Error>,
}

/// What a kind of storage gives [`crate::History`] to read from: its frames, from some point up to the head.
pub struct Frames {
    /// The checkpoint or the origin.
    pub(crate) first: Point,
    pub(crate) head: Point,
    /// Of the next frame.
    pub(crate) place: FrameLocation,
    pub(crate) source: Source,
}

/// Gives the next frame, or `None` if no more are stored.
pub(crate) type Source = Box<dyn FnMut() -> Result<Option<Frame>> + Send>;

pub(crate) struct Stored<'a> {
    pub format: Format,
    pub bytes: &'a [u8],
    pub point: Point,
    pub ends_commit: bool,
}

impl Frames {
    pub(crate) fn locate(self, target: Target) -> Result<Point> {
        let (first, head, mut found) = (self.first, self.head, self.place.before);
        if !target.is_reachable_from(&first) {
            return if first.seq() == 0 { Ok(first) } else { Err(Error::Gone { first: first.position }) };
        }
        match target {
            Target::Seq(seq) if seq == found.seq() => return Ok(found),
            Target::Seq(seq) if seq <= head.seq() => {}
            Target::Cycle(cycle) if cycle <= head.position.cycle => {}
            Target::Time(_) => {}
            _ => return Err(Error::PastHead { target, head: head.position }),
        }
        let mut records = Records::after(self, 0);
        while let Some(Stored { point, .. }) = records.next_stored()? {
            match target {
                Target::Seq(seq) if seq == point.seq() => return Ok(point),
                Target::Cycle(cycle) if cycle == point.position.cycle => return Ok(point),
                _ if target.is_reachable_from(&point) => found = point,
                _ => break,
            }
        }
        Ok(found)
    }

    fn read_frame(&mut self) -> Result<Option<Frame>> {
        if self.place.before.seq() >= self.head.seq() {
            let agrees = self.place.before == self.head;
            return if agrees { Ok(None) } else { Err(self.place.damaged("the log does not match its head")) };
        }
        let Some(frame) = (self.source)()? else {
            return Err(self.place.damaged(&format!("the log ends, but its head is record {}", self.head.seq())));
        };
        if frame.place.before != self.place.before {
            return Err(self.place.damaged("records are missing, or the next segment is from another history"));
        }
        self.place = frame.place.clone();
        self.place.pass(&frame.header);
        if frame.header.end.seq() >= self.head.seq() && frame.header.end != self.head {
            return Err(frame.place.damaged("the log does not match its head"));
        }
        Ok(Some(frame))
    }
}

impl Stored<'_> {
    fn of(Frame { header, body, .. }: &Frame, (range, point): (Range<usize>, Point)) -> Stored<'_> {
        let ends_commit = header.ends_commit && point.seq() == header.end.seq();
        Stored { format: header.format, bytes: &body[range], point, ends_commit }
    }
}

impl Records {
    pub(crate) fn after(frames: Frames, after: Seq) -> Records {
        Records {
            frames,
            current: None,
            waiting: Vec::new().into_iter(),
            after,
            decoder: Decoder::default(),
            failure: None,
        }
    }

    /// How many of the records before the first have to be read ahead of it, for the parts that it may repeat.
    pub(crate) fn needed_before(&mut self) -> Seq {
        self.failure = self.fill().err();
        let first = self.current.as_ref().zip(self.waiting.as_slice().first());
        // A record that cannot be decoded fails when its turn comes.
        let needed = first.and_then(|(frame, (range, _))| {
            Decoder::needed_before(frame.header.format, &frame.body[range.clone()]).ok()
        });
        needed.unwrap_or(0).into()
    }

    pub(crate) fn next_stored(&mut self) -> Result<Option<Stored<'_>>> {
        self.fill()?;
        Ok(self.current.as_ref().zip(self.waiting.next()).map(|(frame, record)| Stored::of(frame, record)))
    }

    /// Reads on until a record is waiting, or the log ends.
    fn fill(&mut self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        while self.waiting.len() == 0
            && let Some(frame) = self.frames.read_frame()?
        {
            let mut records = frame.verify()?;
            records.retain(|(_, point)| point.seq() > self.after);
            (self.waiting, self.current) = (records.into_iter(), Some(frame));
        }
        Ok(())
    }

    /// Checks the chain to the head, without decoding.
    pub(crate) fn verify(mut self) -> Result<Point> {
        while self.next_stored()?.is_some() {}
        Ok(self.frames.head)
    }

    fn next_entry(&mut self) -> Result<Option<Entry>> {
        crate::check_interest()?;
        self.fill()?;
        let Some((frame, record)) = self.current.as_ref().zip(self.waiting.next()) else { return Ok(None) };
        let Stored { format, bytes, point, ends_commit } = Stored::of(frame, record);
        Ok(Some(Entry { record: self.decoder.record(format, point.seq(), bytes)?, hash: point.hash, ends_commit }))
    }
}

impl Iterator for Records {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Result<Entry>> {
        let entry = self.next_entry();
        if entry.is_err() {
            self.waiting = Vec::new().into_iter();
            self.frames.place.before = self.frames.head;
        }
        entry.transpose()
    }
}
