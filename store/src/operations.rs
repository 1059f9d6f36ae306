//! Copying records, with their hashes, from one log to another, and the prune and salvage that are built on it.

use usher_engine::model::Seq;

use crate::backup::{archive_up_to, import};
use crate::data_dir::Numbered;
use crate::disk::publish;

use crate::head_file::Slots;
use crate::history::check_point;
use crate::segment::Segment;
use crate::{Append, DataDir, Error, Head, History, Options, Point, Reader, Result, StateAt, Target, Writer};

/// What [`salvage`] could save.
#[derive(Debug)]
pub struct Salvaged {
    /// Of the new log.
    pub head: Point,
    /// How far the damaged log claimed to reach, if `HEAD` could be read.
    pub claimed: Option<Head>,
    /// What is wrong with the source, if anything is.
    pub damage: Option<Error>,
}

/// Appends what `target` lacks of `source`, up to record `until`, in the same commits. Returns its new end.
pub fn copy(source: &dyn History, target: &mut dyn Append, until: Seq) -> Result<Point> {
    copy_with(source, target, until, |_| Ok(()))?;
    target.sync()?;
    Ok(target.end())
}

/// Makes the log start from `checkpoint`. The records up to it first go to `archive`, a log of its own that later
/// prunes extend. The server must be stopped. If interrupted, it loses nothing.
pub fn prune(dir: &DataDir, checkpoint: StateAt<'_>, archive: &DataDir) -> Result<()> {
    Reader::open(dir)?;
    let _lock = Writer::open(dir, Options::default())?;
    let (log, seq) = (Reader::open(dir)?, checkpoint.point().seq());
    check_point(&log, checkpoint.point())?;
    if seq == 0 {
        return Ok(());
    }
    archive_up_to(&log, seq, archive)?;

    let path = dir.file(Numbered::Checkpoint, seq);
    publish(&*dir.disk, &path, |out| checkpoint.write(log.log_id(), out, &path))?;
    for pair in dir.numbers(Numbered::Segment)?.windows(2).take_while(|pair| pair[1] <= seq + 1) {
        dir.remove(Numbered::Segment, pair[0])?;
        // One at a time, so that a crash leaves no hole among the segments.
        dir.sync_log_folder()?;
    }
    for kind in [Numbered::Checkpoint, Numbered::Snapshot] {
        dir.numbers(kind)?.into_iter().filter(|&old| old < seq).try_for_each(|old| dir.remove(kind, old))?;
    }
    Ok(())
}

/// Copies the whole commits that come before the first damage to a new directory. `dir` is only read.
pub fn salvage(dir: &DataDir, target: &DataDir) -> Result<Salvaged> {
    if dir.is_incomplete()? {
        return Err(Error::Incomplete { path: dir.path().to_owned() });
    }
    let no_log = || Error::NoLog { path: dir.path().to_owned() };
    let oldest = *dir.numbers(Numbered::Segment)?.first().ok_or_else(no_log)?;
    let log = Segment::open(dir.disk.clone(), &dir.file(Numbered::Segment, oldest), 0)?.log;

    // `HEAD` may be what is damaged, so read towards a head that is never reached.
    let mut endless = Point::ORIGIN;
    endless.position.seq = Seq::MAX;
    let intact = intact_end(&Reader::new(dir, log, Some(endless)))?;
    Ok(Salvaged {
        head: import(&Reader::new(dir, log, Some(intact)), target)?,
        claimed: Slots::read(dir).ok().flatten().map(|slots| slots.newest.point.head()),
        damage: Reader::open(dir).and_then(|reader| reader.verify()).err(),
    })
}

/// The end of the last commit before any damage.
pub(crate) fn intact_end(log: &dyn History) -> Result<Point> {
    let mut intact = log.first()?;
    let mut records = log.records_after(intact.seq())?;
    loop {
        match records.next_stored() {
            Ok(Some(stored)) if stored.ends_commit => intact = stored.point,
            Ok(Some(_)) => {}
            Err(error) if intact.seq() == 0 || matches!(error, Error::Encoding(_) | Error::Database { .. }) => {
                return Err(error);
            }
            Ok(None) | Err(_) => return Ok(intact),
        }
    }
}

/// As [`copy`], calling `committed` after each commit.
pub(crate) fn copy_with<A: Append + ?Sized>(
    source: &dyn History,
    target: &mut A,
    until: Seq,
    mut committed: impl FnMut(&mut A) -> Result<()>,
) -> Result<()> {
    source.locate(Target::Seq(until))?;
    check_point(source, target.end())?;
    let mut records = source.records_after(target.end().seq())?;
    while target.end().seq() < until
        && let Some(stored) = records.next_stored()?
    {
        target.append_stored(stored.format, stored.bytes)?;
        if stored.ends_commit || stored.point.seq() == until {
            target.commit()?;
            committed(target)?;
        }
    }
    Ok(())
}
