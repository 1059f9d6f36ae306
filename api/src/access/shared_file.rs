//! Editing a file that a server reads, which may run as another user.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// Other edits wait until it is dropped.
pub(super) struct SharedFile {
    /// With links followed, so that the file is replaced and not a link to it.
    path: PathBuf,
    _lock: File,
}

impl SharedFile {
    pub(super) fn lock(path: &Path) -> io::Result<SharedFile> {
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        // The file itself is replaced, so the lock is on another.
        let lock_path = path.with_added_extension("lock");
        let lock = match create_like(&path, &lock_path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => File::open(&lock_path)?,
            created => created?,
        };
        lock.lock()?;
        Ok(SharedFile { path, _lock: lock })
    }

    /// Whoever could read the file still can, and nobody else.
    pub(super) fn replace(self, text: &str) -> io::Result<()> {
        let partial = self.path.with_added_extension("partial");
        // If one is left and cannot be removed, creating it says so.
        drop(fs::remove_file(&partial));
        let mut out = create_like(&self.path, &partial)?;
        out.write_all(text.as_bytes())?;
        // The file system's own clock is too coarse to tell two quick edits apart.
        out.set_modified(SystemTime::now())?;
        out.sync_all()?;
        fs::rename(partial, &self.path)?;
        // A revoked token must not come back after a power cut.
        File::open(self.path.with_file_name(""))?.sync_all()
    }
}

/// Makes a new file with the owner and permissions of `model`. Without one it is private to its directory's owner, or
/// failing that to the caller.
#[cfg(unix)]
fn create_like(model: &Path, path: &Path) -> io::Result<File> {
    use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};

    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let Ok(old) = fs::metadata(model) else {
        let directory = fs::metadata(path.with_file_name(""))?;
        drop(fchown(&file, Some(directory.uid()), Some(directory.gid())));
        return Ok(file);
    };
    let copy_access = || {
        fchown(&file, Some(old.uid()), Some(old.gid()))?;
        file.set_permissions(old.permissions())?;
        #[cfg(target_os = "linux")]
        copy_access_list(model, &file)?;
        io::Result::Ok(())
    };
    if let Err(cause) = copy_access() {
        drop(fs::remove_file(path));
        let owner = format!("{}:{}", old.uid(), old.gid());
        return Err(io::Error::other(format!(
            "cannot keep its owner {owner}, so run this as that user or root: {cause}"
        )));
    }
    Ok(file)
}

#[cfg(not(unix))]
fn create_like(_model: &Path, path: &Path) -> io::Result<File> {
    File::create_new(path)
}

/// What `setfacl` granted.
#[cfg(target_os = "linux")]
fn copy_access_list(from: &Path, to: &File) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fsetxattr, getxattr};
    use rustix::io::Errno;

    const NAME: &str = "system.posix_acl_access";
    let mut list = vec![0; 1 << 16];
    match getxattr(from, NAME, &mut list[..]) {
        Err(Errno::NODATA | Errno::NOTSUP) => Ok(()),
        length => Ok(fsetxattr(to, NAME, &list[..length?], XattrFlags::empty())?),
    }
}
