//! Opening and closing, and deciding whether what is on disk can be trusted.
//!
//! sled does not survive a power cut, so a `STATE` file says either that all was synced and what its hash is, or
//! in which boot of the machine the index was last open. sled finds damage only when it reads a page, so all of it is
//! checked on opening: by that hash, or else by reading every row.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, RwLock};
use std::time::Duration;

use usher_engine::model::LogId;
use usher_migrations::Format;

use super::Index;
use super::filter::BloomFilter;
use super::keys::{self, Space};
use crate::disk::{RealDisk, publish};
use crate::error::IoContext;
use crate::history::check_point;
use crate::{Disk, Error, History, Point, Result};

const LAYOUT: u32 = 1;
pub(super) const FOLDER: &str = "index";
pub(super) const STATE: &str = "STATE";
const CLOSED: &str = "closed";
const CACHE_BYTES: u64 = 32 << 20;
const POINT_BYTES: usize = 56;

impl Index {
    /// Opens the index of `log` in the data directory `dir`, whose writer the caller must be. An index that cannot
    /// be trusted, or that does not match the log, is wiped and then covers nothing.
    pub fn open(dir: &Path, log: &dyn History) -> Result<Index> {
        let (folder, title) = (dir.join(FOLDER), title(log.log_id(), Format::CURRENT));
        let found = fs::read_to_string(folder.join(STATE)).unwrap_or_default();
        let open = format!("{title}\nopen in boot {}\n", boot_id().as_deref().unwrap_or("unknown"));
        let is_unclean = found == open && boot_id().is_some();
        let is_closed = found.starts_with(&format!("{title}\n{CLOSED}"))
            && closed_state(&folder, &title).is_ok_and(|closed| closed == found);
        if is_closed || is_unclean {
            write_state(&folder, &open)?;
            // Half a first batch may lie in one that covers nothing, and a prune may have passed it since.
            let loaded = Index::load_sound(&folder, log, Format::CURRENT, is_unclean)?;
            if let Some(index) = loaded.filter(|index| index.covered().seq() > 0)
                && !index.is_outdated_by(log)?
            {
                return Ok(index);
            }
        }
        await_release(&folder);
        wipe(&folder).context("empty", &folder)?;
        write_state(&folder, &open)?;
        Index::load(&folder, log, Format::CURRENT)
    }

    /// Makes the index durable, so that it outlasts a reboot. Merely dropping it counts as an unclean stop.
    pub fn close(self) -> Result<()> {
        self.checked(self.db.flush())?;
        let Index { db, folder, .. } = self;
        drop(db);
        await_release(&folder);
        // With no state, the index has failed, and must not be marked as sound.
        let Ok(open) = fs::read_to_string(folder.join(STATE)) else { return Ok(()) };
        sync_tree(&folder).context("sync", &folder)?;
        let closed = closed_state(&folder, open.lines().next().unwrap_or_default()).context("read", &folder)?;
        write_state(&folder, &closed)
    }

    pub(super) fn mark_damaged(&self) {
        self.is_damaged.store(true, Relaxed);
        // If this fails too, the next opening still has its own checks.
        let _ = fs::remove_file(self.folder.join(STATE));
    }

    /// `None` if the index is damaged or does not match the log. `scan` has every row read.
    pub(super) fn load_sound(folder: &Path, log: &dyn History, format: Format, scan: bool) -> Result<Option<Index>> {
        let load = || {
            let index = Index::load(folder, log, format)?;
            index.db.iter().take_while(|_| scan).try_for_each(|row| index.checked(row).map(drop))?;
            Ok(index)
        };
        match catch_unwind(AssertUnwindSafe(load)) {
            Ok(Ok(index)) => return Ok(Some(index)),
            // That says nothing of the index.
            Ok(Err(error @ (Error::Database { .. } | Error::Behind { .. }))) => return Err(error),
            Ok(Err(error)) => tracing::warn!(%error, "wiping the index"),
            Err(_) => tracing::warn!("wiping the index, on which sled panicked"),
        }
        Ok(None)
    }

    fn load(folder: &Path, log: &dyn History, format: Format) -> Result<Index> {
        await_release(folder);
        let db = sled::Config::new().path(folder.join("sled")).cache_capacity(CACHE_BYTES).open();
        let db = db.map_err(|error| Error::Index(error.to_string()))?;
        let covered = match db.get([Space::Covered as u8]).map_err(|error| Error::Index(error.to_string()))? {
            Some(bytes) if bytes.len() == POINT_BYTES => Point::read(&mut &bytes[..]),
            Some(_) => return Err(keys::malformed()),
            None => Point::ORIGIN,
        };
        if covered.seq() > 0 {
            check_point(log, covered)?;
        }
        let index = Index {
            db,
            folder: folder.to_owned(),
            format,
            is_damaged: AtomicBool::new(false),
            covered: RwLock::new(covered),
            finished_names: BloomFilter::new(),
            request_keys: BloomFilter::new(),
            writing: Mutex::default(),
        };
        index.fill_filters()?;
        Ok(index)
    }

    fn fill_filters(&self) -> Result<()> {
        for row in self.db.scan_prefix([Space::FinishedNames as u8]) {
            self.finished_names.extend(self.checked(row)?.1.as_chunks().0.iter().copied().map(u64::from_le_bytes));
        }
        for row in self.db.scan_prefix([Space::Expiry as u8]) {
            self.request_keys.extend(self.checked(row)?.1.as_chunks::<16>().0.iter().map(|key| keys::hash(key)));
        }
        Ok(())
    }
}

/// The first line of `STATE`.
pub(super) fn title(log: LogId, format: Format) -> String {
    format!("layout {LAYOUT}, format {}, log {}", format.number(), hex::encode(log))
}

fn closed_state(folder: &Path, title: &str) -> io::Result<String> {
    let mut hasher = blake3::Hasher::new();
    hash_tree(&folder.join("sled"), &mut hasher)?;
    Ok(format!("{title}\n{CLOSED} with hash {}\n", hasher.finalize()))
}

fn hash_tree(path: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    hasher.update(path.file_name().unwrap_or_default().as_encoded_bytes());
    if !path.is_dir() {
        return hasher.update_reader(File::open(path)?).map(drop);
    }
    let mut paths = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    paths.iter().try_for_each(|path| hash_tree(path, hasher))
}

fn write_state(folder: &Path, state: &str) -> Result<()> {
    let path = folder.join(STATE);
    publish(&RealDisk, &path, |out| out.write_all(state.as_bytes()).context("write", &path))
}

/// Only Linux has one.
fn boot_id() -> Option<String> {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().to_owned())
}

/// The state goes first, so that a half-wiped index is never trusted.
fn wipe(folder: &Path) -> io::Result<()> {
    let unless_absent = |error: io::Error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) };
    fs::remove_file(folder.join(STATE)).or_else(unless_absent)?;
    fs::remove_dir_all(folder).or_else(unless_absent)?;
    RealDisk.create_dir(folder)
}

/// sled's own threads may hold its file, and the lock on it, for a moment after it is dropped.
fn await_release(folder: &Path) {
    let Ok(file) = File::open(folder.join("sled/db")) else { return };
    for _ in 0..200 {
        if file.try_lock().is_ok() {
            return;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// sled's `flush` is no fsync, and it never syncs its blobs or directories.
fn sync_tree(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return File::options().write(true).open(path)?.sync_all();
    }
    fs::read_dir(path)?.try_for_each(|entry| sync_tree(&entry?.path()))?;
    RealDisk.sync_dir(path)
}
