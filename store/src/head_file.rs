//! `HEAD`: how far the log is known to be durable, in two slots that are written in turn.

use std::io::{ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use usher_engine::model::LogId;

use crate::data_dir::Numbered;
use crate::disk::publish;
use crate::error::IoContext;
use crate::header::{Header, Magic};
use crate::{DataDir, DiskFile, Error, Point, Result};

const MAGIC: Magic = *b"USHERHED";
const SLOT: usize = 4096;

/// What `HEAD` says.
pub(crate) struct Slots {
    pub newest: Header,
    /// What is wrong with the other slot, which may have been the newer.
    pub damage: Option<Error>,
    /// The slot that does not hold `newest`.
    spare: usize,
}

impl Slots {
    /// `None` if the directory has no log.
    pub(crate) fn read(dir: &DataDir) -> Result<Option<Slots>> {
        let path = dir.head_path();
        let file = match dir.disk.open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let empty = dir.numbers(Numbered::Segment)?.is_empty() && dir.numbers(Numbered::Checkpoint)?.is_empty();
                return if empty { Ok(None) } else { Err(Error::damaged(&path, 0, "the file is missing")) };
            }
            file => file.context("open", &path)?,
        };
        let mut bytes = Vec::with_capacity(2 * SLOT + 1);
        file.take(2 * SLOT as u64 + 1).read_to_end(&mut bytes).context("read", &path)?;
        if bytes.len() != 2 * SLOT {
            return Err(Error::damaged(&path, bytes.len() as u64, "the file has the wrong length"));
        }
        Ok(Some(match (read_slot(&bytes, 0, &path), read_slot(&bytes, 1, &path)) {
            (Err(newer @ Error::Encoding(_)), _) | (_, Err(newer @ Error::Encoding(_))) => return Err(newer),
            (Ok(a), Ok(b)) if a.point.seq() >= b.point.seq() => Slots { newest: a, damage: None, spare: 1 },
            (Ok(newest), Err(damage)) => Slots { newest, damage: Some(damage), spare: 1 },
            (other, Ok(newest)) => Slots { newest, damage: other.err(), spare: 0 },
            (Err(damage), Err(_)) => return Err(damage),
        }))
    }
}

pub(crate) struct HeadFile {
    file: Box<dyn DiskFile>,
    path: PathBuf,
    log: LogId,
    spare: usize,
}

impl HeadFile {
    /// Takes all of its space now, so that a full disk does not stop a later update.
    pub(crate) fn create(dir: &DataDir, log: LogId, point: Point) -> Result<HeadFile> {
        let (path, newest) = (dir.head_path(), Header::new(log, point));
        let mut slot = newest.encode(MAGIC);
        slot.resize(SLOT, 0);
        publish(&*dir.disk, &path, |out| out.write_all(&slot.repeat(2)).context("write", &path))?;
        HeadFile::open(dir, &Slots { newest, damage: None, spare: 0 })
    }

    pub(crate) fn open(dir: &DataDir, slots: &Slots) -> Result<HeadFile> {
        let path = dir.head_path();
        let file = dir.disk.open_to_write(&path).context("open", &path)?;
        Ok(HeadFile { file, path, log: slots.newest.log, spare: slots.spare })
    }

    /// The log must be durable up to `point` already.
    pub(crate) fn advance(&mut self, point: Point) -> Result<()> {
        let mut slot = Header::new(self.log, point).encode(MAGIC);
        slot.resize(SLOT, 0);
        self.file.seek(SeekFrom::Start((self.spare * SLOT) as u64)).context("write", &self.path)?;
        self.file.write_all(&slot).context("write", &self.path)?;
        self.file.sync().context("sync", &self.path)?;
        self.spare ^= 1;
        Ok(())
    }
}

fn read_slot(bytes: &[u8], slot: usize, path: &Path) -> Result<Header> {
    let offset = slot * SLOT;
    let mut rest = &bytes[offset..offset + SLOT];
    let header = Header::read(&mut rest, MAGIC, path, offset as u64)?;
    if rest != [0; SLOT - Header::BYTES] {
        return Err(Error::damaged(path, offset as u64, "the slot's padding is not zero"));
    }
    Ok(header)
}
