//! The log in PostgreSQL, for several servers. It holds the same frames and snapshots as a data directory.
//!
//! Nothing here replicates or votes. A commit is one statement that is conditional on the leader's epoch and on the
//! head, so the database alone decides who may write.

mod address;
mod connection;
mod history;
mod lease;
mod log_row;
mod operations;
mod parameters;
mod password_file;
mod pool;
mod rows;
mod schema;
mod seen;
mod tls;
mod writer;

use std::any::Any;
use std::fmt;
use std::sync::Arc;

pub use history::PostgresHistory;
pub use log_row::Lease;
pub use tls::cryptography;
pub use writer::PostgresWriter;

use address::Address;
use pool::Pool;
use seen::Seen;

use crate::{DataDir, Error, Result};

/// A database that holds a log, or is to. Clones share connections. It shows as its hosts and its name.
///
/// It blocks, so it is not for use inside an async runtime.
#[derive(Clone)]
pub struct Postgres {
    pool: Arc<Pool>,
    seen: Arc<Seen>,
}

impl Postgres {
    /// For reading. Of several hosts it takes the primary, but one alone may be a standby. It connects when it is first used.
    pub fn to_read(url: &str) -> Result<Postgres> {
        Ok(Postgres { pool: Pool::new(Address::parse(url, &variable)?.for_reading()?), seen: Arc::default() })
    }

    /// Connects to the primary among the hosts, and makes or upgrades the tables.
    pub fn to_write(url: &str) -> Result<Postgres> {
        let pool = Pool::new(Address::parse(url, &variable)?.of_primary()?);
        schema::migrate(&pool)?;
        Ok(Postgres { pool, seen: Arc::default() })
    }

    /// Locks a server's own directory, and keeps there the furthest head that it sees. So a database that has lost
    /// records is refused after a restart too.
    pub fn keep_seen_in(&self, dir: &DataDir) -> Result<Box<dyn Any + Send>> {
        let lock = dir.lock()?;
        if dir.holds_log()? {
            return Err(Error::OtherStore { path: dir.path().to_owned(), holds: "a log of its own" });
        }
        self.seen.keep_in(dir).map(|()| lock)
    }

    /// Brings the note of [`Postgres::keep_seen_in`] up to date.
    pub fn save_seen(&self) -> Result<()> {
        self.seen.save()
    }

    /// Fails with [`Error::NoLog`] before the genesis record.
    pub fn history(&self) -> Result<PostgresHistory> {
        let head = if schema::is_present(&self.pool)? { self.head(&mut self.pool.session()?)? } else { None };
        Ok(PostgresHistory::new(self.clone(), head.ok_or_else(|| self.no_log())?.log))
    }

    fn no_log(&self) -> Error {
        Error::NoLog { path: self.to_string().into() }
    }
}

impl fmt::Display for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.pool.name())
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}
