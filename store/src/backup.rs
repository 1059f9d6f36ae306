//! Copying a log to a data directory. A first copy is marked as unfinished until it has been verified.

use std::path::PathBuf;

use usher_engine::model::Seq;

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::history::check_point;
use crate::{Append, DataDir, Error, History, Point, Reader, Result, Snapshot, Writer, copy};

/// What [`backup`] did.
#[derive(Debug)]
pub struct BackedUp {
    pub head: Point,
    /// Where the earlier backup went, if the records that follow it had been pruned and were not to be had.
    pub set_aside: Option<PathBuf>,
}

/// Copies a log, which may be live, with its latest snapshot and its own archive, then verifies the copy. An earlier
/// backup of the same log in `target` is brought up to date. A backup is a data directory, so restoring is a backup
/// the other way.
pub fn backup(source: &dyn History, target: &DataDir) -> Result<BackedUp> {
    back_up_with(source, source.archive()?.as_ref(), target)
}

/// Makes a new data directory of a history, such as a bundle. A damaged source leaves nothing behind.
pub fn import(source: &dyn History, target: &DataDir) -> Result<Point> {
    if target.holds_log()? && !target.is_incomplete()? {
        return Err(Error::NotEmpty { path: target.path().to_owned() });
    }
    source.verify()?;
    Ok(backup(source, target)?.head)
}

pub(crate) fn archive_up_to(log: &dyn History, seq: Seq, archive: &DataDir) -> Result<()> {
    let mut writer = open_copy(log, archive)?;
    copy(log, &mut writer, seq)?;
    end_copy(log, archive).map(drop)
}

fn back_up_with(source: &dyn History, archive: Option<&Reader>, target: &DataDir) -> Result<BackedUp> {
    let mut writer = open_copy(source, target)?;
    let (copy_end, source_end) = (writer.end().seq(), source.last()?.seq());
    if copy_end > source_end {
        return Err(Error::CopyIsAhead { copy: copy_end, source_end });
    }
    let set_aside = reach_checkpoint(source, archive, &mut writer, target)?;
    let head = copy(source, &mut writer, source.last()?.seq())?;
    if let Some(snapshot) = source.best_snapshot(head.seq())? {
        let first = source.first()?;
        if snapshot.point() != first {
            copy_snapshot(snapshot, Numbered::Snapshot, target)?;
        }
        let copied = Reader::new(target, source.log_id(), None);
        copied.thin_snapshots()?;
        // An upgrade may have added to what the checkpoint carries.
        if copied.first()? == first
            && let (Some(own), Some(checkpoint)) = (copied.checkpoint()?, source.checkpoint()?)
            && own.size() < checkpoint.size()
        {
            copy_snapshot(checkpoint, Numbered::Checkpoint, target)?;
        }
    }
    if let Some(archive) = archive {
        let (end, place) = (archive.last()?, target.archive());
        if Reader::open(&place).and_then(|copied| check_point(&copied, end)).is_err() {
            back_up_with(archive, None, &place)?;
        }
    }
    Ok(BackedUp { head: end_copy(source, target)?, set_aside })
}

/// Opens a directory to copy `source` into. A new one starts where `source` does.
fn open_copy(source: &dyn History, target: &DataDir) -> Result<Writer> {
    let mut writer = Writer::open_copy(target)?;
    match writer.reader() {
        Some(earlier) if earlier.log_id() != source.log_id() => {
            return Err(Error::NotEmpty { path: target.path().to_owned() });
        }
        Some(_) => {}
        None => writer.begin_copy(source.checkpoint()?)?,
    }
    Ok(writer)
}

/// Brings an earlier backup that a prune has passed up to where `source` starts. Says where it went, if it had to go.
fn reach_checkpoint(
    source: &dyn History,
    archive: Option<&Reader>,
    writer: &mut Writer,
    target: &DataDir,
) -> Result<Option<PathBuf>> {
    let (end, first) = (writer.end().seq(), source.first()?.seq());
    if end >= first {
        return Ok(None);
    }
    if let Some(archive) = archive
        && archive.first()?.seq() <= end
        && archive.last()?.seq() >= first
    {
        return copy(archive, writer, first).map(|_| None);
    }
    let aside = target.inner(&format!("until-{end}"));
    back_up_with(&Reader::new(target, source.log_id(), None), None, &aside)?;
    writer.begin_copy(source.checkpoint()?)?;
    Ok(Some(aside.path().to_owned()))
}

fn copy_snapshot(snapshot: Snapshot, kind: Numbered, target: &DataDir) -> Result<()> {
    let (folder, path) = (target.folder(kind), target.file(kind, snapshot.point().seq()));
    target.disk.create_dir(&folder).context("create", &folder)?;
    publish(&*target.disk, &path, |out| snapshot.copy_to(out, &path)).map(drop)
}

fn end_copy(source: &dyn History, target: &DataDir) -> Result<Point> {
    let head = Reader::new(target, source.log_id(), None).verify()?;
    target.end_copy().map(|()| head)
}
