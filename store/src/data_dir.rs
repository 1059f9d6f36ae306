//! Where each file of a data directory lives.

use std::any::Any;
use std::io::{ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use usher_engine::model::Seq;

use crate::disk::{PARTIAL, RealDisk};
use crate::error::IoContext;
use crate::{Disk, Error, Result};

/// A data directory on some disk. Making one touches nothing.
#[derive(Clone)]
pub struct DataDir {
    pub(crate) disk: Arc<dyn Disk>,
    path: PathBuf,
}

impl DataDir {
    pub fn new(path: impl Into<PathBuf>) -> DataDir {
        DataDir::on(Arc::new(RealDisk), path)
    }

    pub fn on(disk: Arc<dyn Disk>, path: impl Into<PathBuf>) -> DataDir {
        DataDir { disk, path: path.into() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Fails if this is the directory of a server whose log is in PostgreSQL.
    pub fn check_embedded(&self) -> Result<()> {
        if self.disk.open(&self.seen_path()).is_ok() && !self.holds_log()? {
            let holds = "the index of a log in PostgreSQL";
            return Err(Error::OtherStore { path: self.path.clone(), holds });
        }
        Ok(())
    }

    pub(crate) fn holds_log(&self) -> Result<bool> {
        Ok(!self.numbers(Numbered::Segment)?.is_empty())
    }

    pub(crate) fn seen_path(&self) -> PathBuf {
        self.path.join("SEEN")
    }

    pub(crate) fn head_path(&self) -> PathBuf {
        self.folder(Numbered::Segment).join("HEAD")
    }

    pub(crate) fn folder(&self, kind: Numbered) -> PathBuf {
        self.path.join(if kind == Numbered::Snapshot { "snapshots" } else { "log" })
    }

    pub(crate) fn file(&self, kind: Numbered, seq: Seq) -> PathBuf {
        self.folder(kind).join(format!("{seq:020}{}", kind.suffix()))
    }

    /// In rising order.
    pub(crate) fn numbers(&self, kind: Numbered) -> Result<Vec<Seq>> {
        let number = |name: &String| name.strip_suffix(kind.suffix()).filter(|stem| stem.len() == 20)?.parse().ok();
        let mut numbers: Vec<Seq> = self.names(kind)?.iter().filter_map(number).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    pub(crate) fn size(&self, kind: Numbered, seq: Seq) -> Result<u64> {
        let path = self.file(kind, seq);
        self.disk.open(&path).and_then(|mut file| file.seek(SeekFrom::End(0))).context("read", &path)
    }

    pub(crate) fn remove(&self, kind: Numbered, seq: Seq) -> Result<()> {
        let path = self.file(kind, seq);
        self.disk.remove(&path).context("remove", &path)
    }

    pub(crate) fn sync_log_folder(&self) -> Result<()> {
        let folder = self.folder(Numbered::Segment);
        self.disk.sync_dir(&folder).context("sync", &folder)
    }

    /// Removes the files that a crash left half written.
    pub(crate) fn remove_partial_files(&self) -> Result<()> {
        for kind in [Numbered::Segment, Numbered::Snapshot] {
            for name in self.names(kind)?.iter().filter(|name| name.ends_with(PARTIAL)) {
                let path = self.folder(kind).join(name);
                self.disk.remove(&path).context("remove", &path)?;
            }
        }
        Ok(())
    }

    /// Makes the directory if need be, and takes the writer's lock.
    pub(crate) fn lock(&self) -> Result<Box<dyn Any + Send>> {
        self.disk.create_dir(&self.folder(Numbered::Segment)).context("create", &self.path)?;
        match self.disk.lock(&self.path.join("LOCK")) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Locked { path: self.path.clone() }),
            lock => lock.context("lock", &self.path),
        }
    }

    fn names(&self, kind: Numbered) -> Result<Vec<String>> {
        let folder = self.folder(kind);
        match self.disk.list(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            names => names.context("list", &folder),
        }
    }
}

/// The kinds of file that are named by a record's number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Numbered {
    Segment,
    Checkpoint,
    Snapshot,
    Torn,
}

impl Numbered {
    fn suffix(self) -> &'static str {
        match self {
            Numbered::Segment => ".segment",
            Numbered::Checkpoint => ".checkpoint",
            Numbered::Snapshot => ".snapshot",
            Numbered::Torn => ".torn",
        }
    }
}
