//! Where each file of a data directory lives.

use std::any::Any;
use std::io::{ErrorKind, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use usher_engine::model::Seq;

use crate::disk::{PARTIAL, RealDisk, publish};
use crate::error::IoContext;
use crate::{Disk, Error, Result};

/// A data directory on some disk. Making one touches nothing.
#[derive(Clone)]
pub struct DataDir {
    pub(crate) disk: Arc<dyn Disk>,
    path: PathBuf,
    /// It lies in another, whose permissions cover it.
    is_inner: bool,
}

impl DataDir {
    pub fn new(path: impl Into<PathBuf>) -> DataDir {
        DataDir::on(Arc::new(RealDisk), path)
    }

    pub fn on(disk: Arc<dyn Disk>, path: impl Into<PathBuf>) -> DataDir {
        DataDir { disk, path: path.into(), is_inner: false }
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

    /// Where pruned records go unless another place is named.
    pub fn archive(&self) -> DataDir {
        self.inner("archive")
    }

    pub(crate) fn inner(&self, name: &str) -> DataDir {
        DataDir { disk: self.disk.clone(), path: self.path.join(name), is_inner: true }
    }

    /// Fails where a part of a log, or the absence of one, would pass for all that there ever was.
    pub(crate) fn check_whole(&self) -> Result<()> {
        if self.is_incomplete()? {
            return Err(Error::Incomplete { path: self.path.clone() });
        }
        if self.exists(&self.head_path())? || self.holds_log()? {
            return Ok(());
        }
        let remains = [
            ("snapshots/", !self.numbers(Numbered::Snapshot)?.is_empty()),
            ("index/", self.exists(&self.path.join("index/STATE"))?),
            ("archive/", self.exists(&self.archive().head_path())?),
        ];
        let found = remains.into_iter().find(|&(_, is_there)| is_there);
        found.map_or(Ok(()), |(remains, _)| Err(Error::LogLost { path: self.path.clone(), remains }))
    }

    pub(crate) fn is_incomplete(&self) -> Result<bool> {
        self.exists(&self.incomplete_path())
    }

    /// Removes any log. Until [`DataDir::end_copy`], nothing but another copy opens the directory.
    pub(crate) fn begin_copy(&self) -> Result<()> {
        publish(&*self.disk, &self.incomplete_path(), |_| Ok(()))?;
        for kind in [Numbered::Segment, Numbered::Checkpoint] {
            self.numbers(kind)?.into_iter().try_for_each(|seq| self.remove(kind, seq))?;
        }
        self.remove_if_there(&self.head_path())
    }

    pub(crate) fn end_copy(&self) -> Result<()> {
        self.remove_if_there(&self.incomplete_path())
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
        let is_new = !self.is_inner && self.disk.list(&self.path).is_err();
        self.disk.create_dir(&self.folder(Numbered::Segment)).context("create", &self.path)?;
        // Reading the files needs no token. A file system that has no permissions refuses, and must still serve.
        if is_new && let Err(error) = self.disk.restrict(&self.path) {
            tracing::warn!(%error, path = %self.path.display(), "cannot close the directory to other users");
        }
        match self.disk.lock(&self.path.join("LOCK")) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Error::Locked { path: self.path.clone() }),
            lock => lock.context("lock", &self.path),
        }
    }

    fn incomplete_path(&self) -> PathBuf {
        self.folder(Numbered::Segment).join("INCOMPLETE")
    }

    fn exists(&self, path: &Path) -> Result<bool> {
        match self.disk.open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            opened => opened.map(|_| true).context("open", path),
        }
    }

    /// `path` is in the log's folder.
    fn remove_if_there(&self, path: &Path) -> Result<()> {
        if self.exists(path)? {
            self.disk.remove(path).context("remove", path)?;
        }
        self.sync_log_folder()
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
