//! The seam between the store and the file system.

#[cfg(feature = "simulation")]
mod simulated;

use std::any::Any;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Read, Seek, Write};
use std::path::{Path, PathBuf};

#[cfg(feature = "simulation")]
pub use simulated::{Fault, SimulatedDisk};

use crate::Result;
use crate::error::IoContext;

/// A file system. File contents are durable only after [`DiskFile::sync`], and names after [`Disk::sync_dir`].
pub trait Disk: Send + Sync {
    /// Opens a new or emptied file for writing.
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<String>>;
    /// Makes a directory and its parents, durably.
    fn create_dir(&self, dir: &Path) -> io::Result<()>;
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Shuts out those who are neither a directory's owner nor in its group.
    fn restrict(&self, _dir: &Path) -> io::Result<()> {
        Ok(())
    }
    /// Holds a lock until the result is dropped. Fails with `WouldBlock` if another holds it.
    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>>;
}

pub trait DiskFile: Read + Write + Seek + Send {
    fn sync(&mut self) -> io::Result<()>;
    fn truncate(&mut self, len: u64) -> io::Result<()>;
}

pub(crate) struct RealDisk;

impl Disk for RealDisk {
    fn create(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        let mut options = OpenOptions::new();
        // A bundle holds the whole state, and lies outside the closed directory.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o660);
        Ok(Box::new(options.write(true).create(true).truncate(true).open(path)?))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(File::open(path)?))
    }

    fn open_to_write(&self, path: &Path) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().read(true).write(true).open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
        let missing: Vec<&Path> = dir.ancestors().take_while(is_missing).collect();
        fs::create_dir_all(dir)?;
        missing.into_iter().try_for_each(|made| self.sync_dir(parent(made)))
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        // Only Unix opens a directory as a file.
        if cfg!(unix) { File::open(dir)?.sync_all() } else { Ok(()) }
    }

    #[cfg(unix)]
    fn restrict(&self, dir: &Path) -> io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        fs::set_permissions(dir, fs::Permissions::from_mode(fs::metadata(dir)?.permissions().mode() & !0o007))
    }

    fn lock(&self, path: &Path) -> io::Result<Box<dyn Any + Send>> {
        let file = OpenOptions::new().create(true).append(true).open(path)?;
        file.try_lock()?;
        Ok(Box::new(file))
    }
}

impl DiskFile for File {
    fn sync(&mut self) -> io::Result<()> {
        self.sync_data()
    }

    fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }
}

pub(crate) type Output = BufWriter<Box<dyn DiskFile>>;

/// Ends the name of a file that is still being written.
pub(crate) const PARTIAL: &str = ".partial";

/// Writes a file that appears whole and durable, or not at all.
pub(crate) fn publish<T>(disk: &dyn Disk, path: &Path, fill: impl FnOnce(&mut Output) -> Result<T>) -> Result<T> {
    let mut partial = PathBuf::from(path);
    partial.as_mut_os_string().push(PARTIAL);
    let mut out = BufWriter::with_capacity(1 << 18, disk.create(&partial).context("create", path)?);
    let written = fill(&mut out).and_then(|value| {
        out.flush().and_then(|()| out.get_mut().sync()).context("write", path)?;
        disk.rename(&partial, path).context("create", path)?;
        disk.sync_dir(parent(path)).context("sync", parent(path))?;
        Ok(value)
    });
    // The disk may be full, so give the space back. The first error is the one to report.
    written.inspect_err(|_| drop(disk.remove(&partial)))
}

/// Fills as much of `buffer` as the input allows.
pub(crate) fn read_up_to(input: &mut impl Read, mut buffer: &mut [u8]) -> io::Result<usize> {
    let wanted = buffer.len();
    while !buffer.is_empty() {
        match input.read(buffer) {
            Ok(0) => break,
            Ok(count) => buffer = &mut buffer[count..],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(wanted - buffer.len())
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
