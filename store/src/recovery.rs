//! Finding the end of the log after any kind of stop. Nothing is written until the log is known to be sound.

use std::io::{self, Seek, SeekFrom};

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::frame::FrameLocation;
use crate::head_file::{HeadFile, Slots};
use crate::open_files::Files;
use crate::reader::{list_segments, open_segment};
use crate::segment::Segment;
use crate::{DataDir, DiskFile, Error, Point, Result};

/// Opens the last segment and `HEAD` for writing. `None` if no commit has ever been made.
pub(crate) fn recover(dir: &DataDir) -> Result<Option<Files>> {
    let Some(mut slots) = Slots::read(dir)? else { return Ok(None) };
    let (log, head) = (slots.newest.log, slots.newest.point);
    if head.seq() == 0 && slots.damage.is_none() && dir.numbers(Numbered::Segment)?.is_empty() {
        return Ok(None);
    }
    let numbers = list_segments(dir, dir.numbers(Numbered::Checkpoint)?.pop().unwrap_or(0))?;
    let segment = open_segment(dir, log, numbers[numbers.len() - 1])?;
    let tail = Tail::scan(&segment, head)?;
    // A torn commit is known never to have been acknowledged only if `HEAD` is known to be the latest.
    let head_is_sure = slots.damage.take().is_none() && segment.start.before.seq() <= head.seq();
    if tail.torn && !head_is_sure {
        return Err(tail.end.damaged("a commit is torn, and HEAD is too damaged to say whether it was acknowledged"));
    }

    dir.remove_partial_files()?;
    if tail.end.before.seq() == 0 {
        dir.remove(Numbered::Segment, 1)?;
        return dir.sync_log_folder().map(|()| None);
    }
    let file = tail.truncate_and_sync(dir)?;
    dir.sync_log_folder()?;
    let mut head_file = HeadFile::open(dir, &slots)?;
    for _slot in 0..2 {
        head_file.advance(tail.end.before)?;
    }
    Ok(Some(Files { log, head: head_file, segment: file, synced: tail.end.before.seq(), end: tail.end }))
}

/// The last segment's end.
struct Tail {
    /// The offset up to which `HEAD` vouches for the segment.
    durable: u64,
    /// After the last whole commit.
    end: FrameLocation,
    /// Whether anything follows `end`.
    torn: bool,
}

impl Tail {
    fn scan(segment: &Segment, head: Point) -> Result<Tail> {
        let mut cursor = segment.frames()?;
        let mut tail = Tail { durable: cursor.place.offset, end: cursor.place.clone(), torn: false };
        let mut met_head = tail.end.before == head || tail.end.before.seq() > head.seq();
        loop {
            let frame = cursor.read_frame().and_then(|frame| frame.map(|f| f.verify().map(|_| f.header)).transpose());
            match frame {
                Ok(Some(header)) if header.ends_commit => (tail.end, tail.torn) = (cursor.place.clone(), false),
                Ok(Some(_)) => tail.torn = true,
                Ok(None) if met_head => return Ok(tail),
                Ok(None) => {
                    let problem = format!("the log ends without reaching its head, record {}", head.seq());
                    return Err(tail.end.damaged(&problem));
                }
                Err(Error::Damaged { .. }) if met_head => return Ok(Tail { torn: true, ..tail }),
                Err(error) => return Err(error),
            }
            if tail.end.before == head {
                (met_head, tail.durable) = (true, tail.end.offset);
            }
        }
    }

    /// Makes the segment end, durably, at `self.end`, and leaves the file there.
    fn truncate_and_sync(&self, dir: &DataDir) -> Result<Box<dyn DiskFile>> {
        let path = &*self.end.path;
        let mut file = dir.disk.open_to_write(path).context("open", path)?;
        if self.torn {
            let aside = dir.file(Numbered::Torn, self.end.before.seq() + 1);
            file.seek(SeekFrom::Start(self.end.offset)).context("read", path)?;
            let bytes = publish(&*dir.disk, &aside, |out| io::copy(&mut file, out).context("write", &aside))?;
            file.truncate(self.end.offset).context("truncate", path)?;
            tracing::warn!(bytes, file = %aside.display(), "set aside a torn commit that was never acknowledged");
        }
        rewrite(&mut *file, self.durable, self.end.offset).context("write", path)?;
        file.sync().context("sync", path)?;
        Ok(file)
    }
}

/// After a failed sync the kernel may keep pages that it will never write. Writing them again makes a sync count.
fn rewrite(file: &mut dyn DiskFile, from: u64, to: u64) -> io::Result<()> {
    const STEP: u64 = 1 << 20;
    file.seek(SeekFrom::Start(from))?;
    for offset in (from..to).step_by(STEP as usize) {
        let mut bytes = vec![0; STEP.min(to - offset) as usize];
        file.read_exact(&mut bytes)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(&bytes)?;
    }
    Ok(())
}
