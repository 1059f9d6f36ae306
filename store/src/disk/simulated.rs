//! A disk in memory that fails as real ones do, under the control of a seed.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fastrand::Rng;

use super::{Disk, DiskFile};

/// Clones share the disk.
#[derive(Clone)]
pub struct SimulatedDisk(Arc<Mutex<Machine>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// This operation and all later ones fail, until [`SimulatedDisk::restart`].
    Crash,
    /// The next sync fails. As on Linux, the writes stay readable but a later sync does not save them.
    FailedSync,
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> SimulatedDisk {
        SimulatedDisk(Arc::new(Mutex::new(Machine { rng: Rng::with_seed(seed), ..Machine::default() })))
    }

    /// Lets `operations` more changes or syncs succeed, then strikes. It replaces a fault that is still waiting.
    pub fn inject(&self, fault: Fault, operations: u64) {
        self.machine().fault = Some((fault, operations));
    }

    /// Leaves room for so many more bytes, or for any number.
    pub fn set_free_space(&self, bytes: Option<u64>) {
        let mut machine = self.machine();
        machine.capacity = bytes.map(|bytes| machine.used() + bytes);
    }

    /// Makes syncs of the files or directories whose path ends so do nothing, to show that a test notices.
    pub fn ignore_syncs_of(&self, suffix: &str) {
        self.machine().ignored = Some(suffix.to_owned());
    }

    /// Cuts the power and boots. Each unsynced write is kept, torn or lost, and each unsynced name kept or lost.
    pub fn restart(&self) {
        self.machine().restart();
    }

    /// Flips a random bit of a file for good, and returns its byte's offset. `None` if the file is absent or empty.
    pub fn flip_bit(&self, path: &Path) -> Option<usize> {
        let machine = &mut *self.machine();
        let file = &mut machine.files[*machine.names.get(path)?];
        let (offset, bit) = (machine.rng.choice(0..file.cached.len())?, 1 << machine.rng.u8(..8));
        [&mut file.cached, &mut file.durable]
            .into_iter()
            .flat_map(|bytes| bytes.get_mut(offset))
            .for_each(|b| *b ^= bit);
        Some(offset)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.machine().names.keys().cloned().collect()
    }

    fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn running(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.machine()).filter(|machine| !machine.down).ok_or_else(power_is_off)
    }
}

impl Disk for SimulatedDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        {
            let mut machine = self.running()?;
            machine.operate(false)?;
            let file = machine.files.len();
            machine.files.push(Contents::default());
            machine.relink(Relink { remove: None, add: Some((path.to_owned(), file)) });
        }
        self.open(path)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let machine = self.running()?;
        let file = machine.find(path)?;
        Ok(Box::new(Handle { disk: self.clone(), boot: machine.boot, path: path.to_owned(), file, offset: 0 }))
    }

    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        self.open(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut machine = self.running()?;
        machine.operate(false)?;
        let file = machine.find(from)?;
        machine.relink(Relink { remove: Some(from.to_owned()), add: Some((to.to_owned(), file)) });
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let mut machine = self.running()?;
        machine.operate(false)?;
        machine.find(path)?;
        machine.relink(Relink { remove: Some(path.to_owned()), add: None });
        Ok(())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        let machine = self.running()?;
        let inside = machine.names.keys().filter(|path| path.parent() == Some(dir));
        Ok(inside.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned())).collect())
    }

    fn create_dir(&self, _: &Path) -> io::Result<()> {
        self.running()?.operate(false)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        let machine = &mut *self.running()?;
        machine.operate(true)?;
        if !machine.ignores(dir) {
            for relink in machine.unsynced_names.extract_if(.., |relink| relink.is_in(dir)) {
                relink.apply(&mut machine.durable_names);
            }
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>> {
        let mut machine = self.running()?;
        let held = (machine.boot, path.to_owned());
        if !machine.locks.insert(held.clone()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(Lock { disk: self.clone(), held }))
    }
}

#[derive(Default)]
struct Machine {
    rng: Rng,
    boot: u64,
    down: bool,
    fault: Option<(Fault, u64)>,
    capacity: Option<u64>,
    ignored: Option<String>,
    files: Vec<Contents>,
    names: Names,
    durable_names: Names,
    unsynced_names: Vec<Relink>,
    /// Each with the boot in which it was taken.
    locks: BTreeSet<(u64, PathBuf)>,
}

/// Paths, with indexes into `files`.
type Names = BTreeMap<PathBuf, usize>;

impl Machine {
    /// Counts an operation, and fails it if a fault is due.
    fn operate(&mut self, is_sync: bool) -> io::Result<()> {
        match &mut self.fault {
            Some((Fault::Crash, 0)) => {
                (self.fault, self.down) = (None, true);
                return Err(power_is_off());
            }
            Some((Fault::FailedSync, 0)) if is_sync => {
                self.fault = None;
                return Err(io::Error::other("simulated failure of a sync"));
            }
            Some((_, operations)) => *operations = operations.saturating_sub(1),
            None => {}
        }
        Ok(())
    }

    fn find(&self, path: &Path) -> io::Result<usize> {
        self.names.get(path).copied().ok_or(ErrorKind::NotFound.into())
    }

    fn ignores(&self, path: &Path) -> bool {
        self.ignored.as_ref().is_some_and(|suffix| path.to_string_lossy().ends_with(suffix))
    }

    fn used(&self) -> u64 {
        self.names.values().map(|&file| self.files[file].cached.len() as u64).sum()
    }

    fn relink(&mut self, relink: Relink) {
        relink.apply(&mut self.names);
        self.unsynced_names.push(relink);
    }

    fn restart(&mut self) {
        for relink in self.unsynced_names.drain(..).filter(|_| self.rng.bool()) {
            relink.apply(&mut self.durable_names);
        }
        for file in &mut self.files {
            for edit in file.unsynced.drain(..) {
                match self.rng.u8(..3) {
                    0 => edit.apply(&mut file.durable),
                    1 => edit.tear(&mut self.rng, &mut file.durable),
                    _ => {}
                }
            }
            file.cached.clone_from(&file.durable);
        }
        self.names.clone_from(&self.durable_names);
        (self.boot, self.down, self.fault) = (self.boot + 1, false, None);
    }
}

/// One atomic change to a directory.
struct Relink {
    remove: Option<PathBuf>,
    add: Option<(PathBuf, usize)>,
}

impl Relink {
    fn apply(&self, names: &mut Names) {
        if let Some(path) = &self.remove {
            names.remove(path);
        }
        names.extend(self.add.clone());
    }

    fn is_in(&self, dir: &Path) -> bool {
        self.remove.iter().chain(self.add.iter().map(|(path, _)| path)).any(|path| path.parent() == Some(dir))
    }
}

#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Edit>,
}

impl Contents {
    fn edit(&mut self, edit: Edit) {
        edit.apply(&mut self.cached);
        self.unsynced.push(edit);
    }
}

enum Edit {
    Write { offset: usize, bytes: Vec<u8> },
    Resize(usize),
}

impl Edit {
    fn apply(&self, file: &mut Vec<u8>) {
        match self {
            Edit::Write { offset, bytes } => {
                file.resize(file.len().max(offset + bytes.len()), 0);
                file[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
            Edit::Resize(len) => file.resize(*len, 0),
        }
    }

    /// Applies a write's start or its end. The cut falls early more often than late, because headers lie there.
    fn tear(self, rng: &mut Rng, file: &mut Vec<u8>) {
        let Edit::Write { offset, mut bytes } = self else { return };
        let reach = if rng.bool() { bytes.len() } else { bytes.len().min(128) };
        let cut = rng.usize(..=reach);
        let end = Edit::Write { offset: offset + cut, bytes: bytes.split_off(cut) };
        if rng.bool() { end } else { Edit::Write { offset, bytes } }.apply(file);
    }
}

struct Handle {
    disk: SimulatedDisk,
    boot: u64,
    path: PathBuf,
    file: usize,
    offset: usize,
}

impl Handle {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        Some(self.disk.running()?).filter(|machine| machine.boot == self.boot).ok_or_else(power_is_off)
    }
}

impl Read for Handle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.machine()?.files[self.file].cached.get(self.offset..).unwrap_or_default().read(buffer)?;
        self.offset += count;
        Ok(count)
    }
}

impl Write for Handle {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut machine = self.machine()?;
        machine.operate(false)?;
        let allocated = machine.files[self.file].cached.len().saturating_sub(self.offset);
        let room = machine.capacity.map(|capacity| allocated + capacity.saturating_sub(machine.used()) as usize);
        let count = room.map_or(bytes.len(), |room| room.min(bytes.len()));
        if count == 0 && !bytes.is_empty() {
            return Err(ErrorKind::StorageFull.into());
        }
        machine.files[self.file].edit(Edit::Write { offset: self.offset, bytes: bytes[..count].to_vec() });
        drop(machine);
        self.offset += count;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let (base, distance) = match to {
            SeekFrom::Start(offset) => (offset as usize, 0),
            SeekFrom::Current(distance) => (self.offset, distance),
            SeekFrom::End(distance) => (self.machine()?.files[self.file].cached.len(), distance),
        };
        self.offset = base.checked_add_signed(distance as isize).ok_or(ErrorKind::InvalidInput)?;
        Ok(self.offset as u64)
    }
}

impl DiskFile for Handle {
    fn sync(&mut self) -> io::Result<()> {
        let machine = &mut *self.machine()?;
        let outcome = machine.operate(true);
        if !machine.down && !machine.ignores(&self.path) {
            let file = &mut machine.files[self.file];
            for edit in file.unsynced.drain(..) {
                // A length is metadata, which the journal keeps.
                if outcome.is_ok() || matches!(edit, Edit::Resize(_)) || machine.rng.bool() {
                    edit.apply(&mut file.durable);
                }
            }
        }
        outcome
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.operate(false)?;
        machine.files[self.file].edit(Edit::Resize(len as usize));
        Ok(())
    }
}

struct Lock {
    disk: SimulatedDisk,
    held: (u64, PathBuf),
}

impl Drop for Lock {
    fn drop(&mut self) {
        self.disk.machine().locks.remove(&self.held);
    }
}

fn power_is_off() -> io::Error {
    io::Error::other("simulated power cut")
}
