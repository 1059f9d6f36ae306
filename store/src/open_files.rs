//! The files that a data directory's writer holds open.

use std::io::{Seek, SeekFrom};

use usher_engine::model::{LogId, Seq};

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::frame::FrameLocation;
use crate::head_file::HeadFile;
use crate::segment::Segment;
use crate::{DataDir, DiskFile, Point, Result};

/// `HEAD` and the last segment, open for writing.
pub(crate) struct Files {
    pub log: LogId,
    pub head: HeadFile,
    pub segment: Box<dyn DiskFile>,
    /// Where the next frame goes.
    pub end: FrameLocation,
    pub synced: Seq,
}

impl Files {
    pub(crate) fn create(dir: &DataDir, log: LogId, start: Point) -> Result<Files> {
        let head = HeadFile::create(dir, log, start)?;
        let (segment, end) = start_segment(dir, log, start)?;
        Ok(Files { log, head, segment, end, synced: start.seq() })
    }

    pub(crate) fn sync(&mut self) -> Result<()> {
        if self.synced < self.end.before.seq() {
            self.segment.sync().context("sync", &self.end.path)?;
            self.head.advance(self.end.before)?;
            self.synced = self.end.before.seq();
        }
        Ok(())
    }
}

pub(crate) fn start_segment(dir: &DataDir, log: LogId, before: Point) -> Result<(Box<dyn DiskFile>, FrameLocation)> {
    let path = dir.file(Numbered::Segment, before.seq() + 1);
    publish(&*dir.disk, &path, |out| Segment::write_header(out, log, before, &path))?;
    let mut file = dir.disk.open_to_write(&path).context("open", &path)?;
    let offset = file.seek(SeekFrom::End(0)).context("open", &path)?;
    Ok((file, FrameLocation { path: path.into(), offset, before }))
}
