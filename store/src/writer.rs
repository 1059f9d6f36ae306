//! Appending to a data directory.

use std::any::Any;
use std::io::Write;

use usher_engine::model::{Digest, Record};
use usher_migrations::Format;

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::frame::Framer;
use crate::open_files::{Files, start_segment};
use crate::recovery::recover;
use crate::{Append, Chain, DataDir, Point, Reader, Result, Snapshot};

/// How much deferred commits gather before they are written.
const DEFERRED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Commits become durable and visible only at [`Append::sync`], or when a segment fills. For simulations.
    pub deferred: bool,
    /// A segment of this size takes no further commit.
    pub segment_bytes: u64,
}

impl Default for Options {
    fn default() -> Options {
        Options { deferred: false, segment_bytes: 16 << 20 }
    }
}

/// The one writer of a data directory. Dropping it releases the lock and discards what was not yet durable.
pub struct Writer {
    dir: DataDir,
    options: Options,
    framer: Framer,
    /// The end of the last commit.
    committed: Point,
    /// `None` until a new log's first commit.
    files: Option<Files>,
    _lock: Box<dyn Any + Send>,
}

impl Writer {
    /// Locks the directory, which is made if need be, and recovers its log. If it has never had one, [`Append::end`]
    /// is [`Point::ORIGIN`], and the caller commits a genesis record.
    pub fn open(dir: &DataDir, options: Options) -> Result<Writer> {
        // Before the lock too, because taking it makes files.
        dir.check_whole()?;
        let lock = dir.lock()?;
        dir.check_whole()?;
        Writer::recover(dir, options, lock)
    }

    /// For copying another log into `dir`. An unfinished copy counts as no log.
    pub(crate) fn open_copy(dir: &DataDir) -> Result<Writer> {
        let lock = dir.lock()?;
        if dir.is_incomplete()? {
            dir.begin_copy()?;
        }
        Writer::recover(dir, Options { deferred: true, ..Options::default() }, lock)
    }

    /// A reader of this log. `None` before the genesis record.
    pub fn reader(&self) -> Option<Reader> {
        self.framer.log().map(|log| Reader::new(&self.dir, log, None))
    }

    /// Replaces any log by an unfinished copy, which starts from `checkpoint` or else awaits its genesis record.
    pub(crate) fn begin_copy(&mut self, checkpoint: Option<Snapshot>) -> Result<()> {
        (self.files, self.framer, self.committed) = (None, Framer::new(Chain::default()), Point::ORIGIN);
        self.dir.begin_copy()?;
        let Some(checkpoint) = checkpoint else { return Ok(()) };
        let (log, point) = (checkpoint.log_id(), checkpoint.point());
        let path = self.dir.file(Numbered::Checkpoint, point.seq());
        publish(&*self.dir.disk, &path, |out| checkpoint.copy_to(out, &path))?;
        self.files = Some(Files::create(&self.dir, log, point)?);
        (self.framer, self.committed) = (Framer::new(Chain::after(log, point)), point);
        Ok(())
    }

    fn recover(dir: &DataDir, options: Options, lock: Box<dyn Any + Send>) -> Result<Writer> {
        let files = recover(dir)?;
        let chain = files.as_ref().map_or_else(Chain::default, |files| Chain::after(files.log, files.end.before));
        Ok(Writer { dir: dir.clone(), options, committed: chain.end(), framer: Framer::new(chain), files, _lock: lock })
    }

    fn write_commits(&mut self) -> Result<()> {
        let frames = self.framer.take_committed();
        let Some(log) = self.framer.log().filter(|_| !frames.is_empty()) else { return Ok(()) };
        let files = match &mut self.files {
            Some(files) => files,
            none => none.insert(Files::create(&self.dir, log, Point::ORIGIN)?),
        };
        if files.end.offset >= self.options.segment_bytes {
            // So recovery never has to look behind the last segment.
            files.sync()?;
            (files.segment, files.end) = start_segment(&self.dir, log, files.end.before)?;
        }
        files.segment.write_all(&frames).context("write", &files.end.path)?;
        files.end.offset += frames.len() as u64;
        files.end.before = self.committed;
        Ok(())
    }
}

impl Append for Writer {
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
        self.committed = self.framer.end();
        if !self.options.deferred {
            self.sync()
        } else if self.framer.committed_bytes() >= DEFERRED_BYTES {
            let written = self.write_commits();
            self.framer.stop_on_error(written)
        } else {
            Ok(())
        }
    }

    fn sync(&mut self) -> Result<()> {
        self.framer.sync()?;
        let synced = self.write_commits().and_then(|()| self.files.as_mut().map_or(Ok(()), Files::sync));
        self.framer.stop_on_error(synced)
    }

    fn appended_bytes(&self) -> u64 {
        self.framer.appended_bytes()
    }
}
