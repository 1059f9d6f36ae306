use std::io;
use std::path::{Path, PathBuf};

use usher_engine::model::{Position, Seq};

use crate::{Head, Target};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("there is no log in {}", path.display())]
    NoLog { path: PathBuf },
    #[error("the log of {} is gone, but its {remains} is still there", path.display())]
    LogLost { path: PathBuf, remains: &'static str },
    #[error("{} holds an unfinished copy of a log", path.display())]
    Incomplete { path: PathBuf },
    #[error("{} already holds a log", path.display())]
    NotEmpty { path: PathBuf },
    #[error("{} is not a bundle", path.display())]
    NotABundle { path: PathBuf },
    #[error("another process is writing to {}", path.display())]
    Locked { path: PathBuf },
    #[error("{} is damaged at byte {offset}: {problem}", path.display())]
    Damaged { path: PathBuf, offset: u64, problem: String },
    #[error(transparent)]
    Encoding(#[from] usher_migrations::Error),
    /// The position lies before the checkpoint that the log starts from.
    #[error("that position is no longer held: this log starts from a checkpoint at record {}", first.seq)]
    Gone { first: Position },
    #[error("there is no {target} yet: the log ends at record {}, with {} cycles", head.seq, head.cycle)]
    PastHead { target: Target, head: Position },
    #[error("record {seq} is out of order: {problem}")]
    OutOfOrder { seq: Seq, problem: &'static str },
    #[error("the two histories differ at record {seq}")]
    Diverged { seq: Seq },
    #[error("the earlier copy goes up to record {copy}, and the log that is being copied ends at record {source_end}")]
    CopyIsAhead { copy: Seq, source_end: Seq },
    #[error("the log takes no more writes, because an earlier one failed")]
    Stopped,
    #[error("the read was stopped, because nobody waits for it")]
    Abandoned,
    #[error("the index failed: {0}")]
    Index(String),
    #[error("{} holds {holds}", path.display())]
    OtherStore { path: PathBuf, holds: &'static str },
    #[error("cannot use the connection string: {0}")]
    ConnectionString(String),
    /// It may pass.
    #[error("{name}: {cause}")]
    Database { name: String, cause: String },
    #[error("the tables in {name} are of version {found}, and this build knows versions up to {newest}")]
    NewerSchema { name: String, found: i32, newest: usize },
    #[error("the commit was refused, because another server has taken the lead or the head has moved")]
    Deposed,
    #[error("{name} has lost records: it no longer holds {seen}, which was seen there, and now ends at record {found}")]
    Behind { name: String, seen: Head, found: Seq },
}

impl Error {
    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        use usher_migrations::Error::{Malformed, TooLarge, UnknownFormat};
        match self {
            Error::Io { cause, .. } if matches!(cause.kind(), StorageFull | QuotaExceeded) => {
                "free some disk space and try again; nothing that was acknowledged is lost"
            }
            Error::Io { .. } => "check the path, its permissions and the health of the disk",
            Error::NoLog { .. } => "name the --data or the --store that `usher serve` or `usher simulate` was given",
            Error::LogLost { .. } => {
                "put log/ back or use `usher restore`; to start a new log, name an empty directory"
            }
            Error::Incomplete { .. } => "run the backup, restore, import or salvage that was making it again",
            Error::NotEmpty { .. } => "name a directory or a database that holds none",
            Error::NotABundle { .. } => "name a file that `usher export` wrote",
            Error::Locked { .. } => "stop that process, or use another data directory",
            Error::Damaged { .. } => {
                "restore a backup or fetch the file again; `usher salvage` copies the intact part of a data directory"
            }
            Error::Encoding(UnknownFormat { .. } | Malformed(_)) => "upgrade usher to the release that wrote this data",
            Error::Encoding(TooLarge { .. }) => "split the object into smaller ones",
            Error::Gone { .. } => "ask for a later position, or read the archive or log that holds the earlier records",
            Error::PastHead { .. } => "ask for an earlier position",
            Error::OutOfOrder { .. } => "this is a bug in usher; please report it",
            Error::Diverged { .. } | Error::CopyIsAhead { .. } => {
                "use a new directory, or one that holds an earlier copy of this same log"
            }
            Error::Stopped => "mend the cause of the first failure, then restart",
            Error::Abandoned => "ask again, and wait for the answer",
            Error::Index(_) => "try again shortly; the server rebuilds the index from the log",
            Error::OtherStore { .. } => {
                "check --store and --data; `usher restore` moves a log into a database, and `usher backup` out of one"
            }
            Error::ConnectionString(_) => {
                "write it as postgres://USER@HOST:5432/DATABASE?sslmode=verify-full, and check the PG variables"
            }
            Error::Database { .. } => "check that the database runs, and the hosts, user and password in --store",
            Error::NewerSchema { .. } => "upgrade usher to the release that wrote these tables",
            Error::Deposed => "send the request again with the same Idempotency-Key",
            Error::Behind { .. } => {
                "bring back the database that has them; or accept the loss, and delete SEEN from each server's --data"
            }
        }
    }

    pub(crate) fn connection_string(problem: impl ToString) -> Error {
        Error::ConnectionString(problem.to_string())
    }

    pub(crate) fn damaged(path: &Path, offset: u64, problem: impl Into<String>) -> Error {
        Error::Damaged { path: path.to_owned(), offset, problem: problem.into() }
    }
}

/// Names the file and the action in an I/O error.
pub(crate) trait IoContext<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn context(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Io { action, path: path.to_owned(), cause })
    }
}
