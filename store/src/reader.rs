//! Reading a data directory. It takes no lock, and writes nothing but the snapshots that it is given.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use usher_engine::model::{LogId, Seq};

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::head_file::Slots;
use crate::header::Header;
use crate::segment::Segment;
use crate::{DataDir, Error, Frames, History, Point, Result, SaveSnapshot, Snapshot, StateAt, Target};
use crate::{retention, snapshot};

/// How often to read `HEAD` before a bad slot counts as damage rather than as a write in progress.
const HEAD_READS: u32 = 6;

/// The history in a data directory. Keep one for long: it remembers where frames lie.
pub struct Reader {
    dir: DataDir,
    log: LogId,
    /// Stands in for `HEAD`.
    fixed_head: Option<Point>,
    segments: Mutex<BTreeMap<Seq, Arc<Segment>>>,
    /// Lets one thread at a time save and thin snapshots.
    saving: Mutex<()>,
}

impl Reader {
    pub fn open(dir: &DataDir) -> Result<Reader> {
        dir.check_whole()?;
        Ok(Reader::new(dir, read_head(dir)?.log, None))
    }

    pub(crate) fn new(dir: &DataDir, log: LogId, fixed_head: Option<Point>) -> Reader {
        Reader { dir: dir.clone(), log, fixed_head, segments: Mutex::default(), saving: Mutex::default() }
    }

    fn segment(&self, number: Seq) -> Result<Arc<Segment>> {
        let mut segments = self.segments.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(segment) = segments.get(&number) {
            return Ok(segment.clone());
        }
        let segment = Arc::new(open_segment(&self.dir, self.log, number)?);
        segments.insert(number, segment.clone());
        Ok(segment)
    }

    /// The index in `numbers` of the segment to start looking in.
    fn find_segment(&self, numbers: &[Seq], target: Target) -> Result<usize> {
        let (mut low, mut high) = (0, numbers.len());
        while high - low > 1 {
            let middle = low.midpoint(high);
            let reachable = match target {
                Target::Seq(seq) => numbers[middle].saturating_sub(1) <= seq,
                _ => target.is_reachable_from(&self.segment(numbers[middle])?.start.before),
            };
            if reachable { low = middle } else { high = middle }
        }
        Ok(low)
    }

    fn checkpoint_seq(&self) -> Result<Option<Seq>> {
        Ok(self.dir.numbers(Numbered::Checkpoint)?.pop())
    }

    pub(crate) fn thin_snapshots(&self) -> Result<()> {
        let sizes = |kind| -> Result<Vec<(Seq, u64)>> {
            self.dir.numbers(kind)?.into_iter().map(|seq| Ok((seq, self.dir.size(kind, seq)?))).collect()
        };
        let log_bytes = sizes(Numbered::Segment)?.iter().map(|(_, size)| size).sum();
        let surplus = retention::surplus(sizes(Numbered::Snapshot)?, self.checkpoint_seq()?.unwrap_or(0), log_bytes);
        surplus.into_iter().try_for_each(|seq| self.dir.remove(Numbered::Snapshot, seq))
    }
}

impl History for Reader {
    fn log_id(&self) -> LogId {
        self.log
    }

    fn first(&self) -> Result<Point> {
        let Some(seq) = self.checkpoint_seq()? else { return Ok(Point::ORIGIN) };
        let path = self.dir.file(Numbered::Checkpoint, seq);
        let mut file = self.dir.disk.open(&path).context("open", &path)?;
        Ok(Header::read(&mut file, snapshot::MAGIC, &path, 0)?.point)
    }

    fn last(&self) -> Result<Point> {
        self.fixed_head.map_or_else(|| Ok(read_head(&self.dir)?.point), Ok)
    }

    fn snapshots(&self) -> Result<Vec<Seq>> {
        let checkpoint = self.checkpoint_seq()?;
        let later = self.dir.numbers(Numbered::Snapshot)?.into_iter().filter(|&seq| Some(seq) > checkpoint);
        Ok(checkpoint.into_iter().chain(later).collect())
    }

    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot> {
        let kind = if self.checkpoint_seq()? == Some(seq) { Numbered::Checkpoint } else { Numbered::Snapshot };
        Snapshot::open_file(&*self.dir.disk, &self.dir.file(kind, seq))
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        // `HEAD` is read first, so that the listing has every segment that it covers.
        let (head, first) = (self.last()?, self.first()?);
        let mut numbers = list_segments(&self.dir, first.seq())?;
        numbers.truncate(numbers.partition_point(|&number| number <= head.seq()).max(1));
        let at = self.find_segment(&numbers, target)?;
        let mut cursor = self.segment(numbers[at])?.seek(target, head.seq())?;
        let place = cursor.place.clone();
        let (dir, log, mut later) = (self.dir.clone(), self.log, numbers.into_iter().skip(at + 1));
        let source = Box::new(move || {
            loop {
                if let Some(frame) = cursor.read_frame()? {
                    return Ok(Some(frame));
                }
                let Some(number) = later.next() else { return Ok(None) };
                cursor = open_segment(&dir, log, number)?.frames()?;
            }
        });
        Ok(Frames { first, head, place, source })
    }

    fn archive(&self) -> Result<Option<Reader>> {
        // A salvage leaves the archive where it is.
        if self.fixed_head.is_some() {
            return Ok(None);
        }
        match Reader::open(&self.dir.archive()) {
            Err(Error::NoLog { .. } | Error::Incomplete { .. }) => Ok(None),
            archive => Ok(Some(archive?).filter(|archive| archive.log == self.log)),
        }
    }

    fn verify(&self) -> Result<Point> {
        // Headers are read afresh, and a segment that has no record yet has one too.
        let fresh = Reader::new(&self.dir, self.log, self.fixed_head);
        let head = crate::history::verify(&fresh)?;
        if self.fixed_head.is_none() {
            self.dir.numbers(Numbered::Segment)?.into_iter().try_for_each(|number| fresh.segment(number).map(drop))?;
        }
        Ok(head)
    }
}

impl SaveSnapshot for Reader {
    fn save_snapshot(&self, state: StateAt<'_>) -> Result<u64> {
        let _saving = self.saving.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = self.dir.folder(Numbered::Snapshot);
        self.dir.disk.create_dir(&folder).context("create", &folder)?;
        let path = self.dir.file(Numbered::Snapshot, state.point().seq());
        let size = publish(&*self.dir.disk, &path, |out| state.write(self.log, out, &path))?;
        self.thin_snapshots()?;
        Ok(size)
    }

    fn replace_checkpoint(&self, state: StateAt<'_>) -> Result<()> {
        let path = self.dir.file(Numbered::Checkpoint, state.point().seq());
        publish(&*self.dir.disk, &path, |out| state.write(self.log, out, &path)).map(drop)
    }
}

/// The numbers of the segments, which reach back to position `first`.
pub(crate) fn list_segments(dir: &DataDir, first: Seq) -> Result<Vec<Seq>> {
    let numbers = dir.numbers(Numbered::Segment)?;
    if numbers.first().is_none_or(|number| number.saturating_sub(1) > first) {
        let problem = format!("the segment or the checkpoint that follows record {first} is missing");
        return Err(Error::damaged(&dir.folder(Numbered::Segment), 0, problem));
    }
    Ok(numbers)
}

pub(crate) fn open_segment(dir: &DataDir, log: LogId, number: Seq) -> Result<Segment> {
    let path = dir.file(Numbered::Segment, number);
    let segment = Segment::open(dir.disk.clone(), &path, 0)?;
    if segment.log != log || segment.start.before.seq().checked_add(1) != Some(number) {
        return Err(Error::damaged(&path, 0, "the segment belongs to another log, or was renamed"));
    }
    Ok(segment)
}

fn read_head(dir: &DataDir) -> Result<Header> {
    let mut reads = 1;
    loop {
        match Slots::read(dir)? {
            Some(Slots { damage: Some(Error::Damaged { path, offset, problem }), .. }) if reads == HEAD_READS => {
                let problem = format!("{problem} (starting the server mends this if the log itself is whole)");
                return Err(Error::Damaged { path, offset, problem });
            }
            Some(Slots { damage: Some(error), .. }) if reads == HEAD_READS => return Err(error),
            Some(Slots { damage: Some(_), .. }) => std::thread::sleep(Duration::from_micros(10 * 4u64.pow(reads))),
            Some(Slots { newest, .. }) if newest.point.seq() > 0 => return Ok(newest),
            _ => return Err(Error::NoLog { path: dir.path().to_owned() }),
        }
        reads += 1;
    }
}
