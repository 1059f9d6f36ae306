//! Blocking statements on shared connections, each with a time limit.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_postgres::Row;

use super::address::Address;
use super::connection::{Connection, Parameters};
use crate::{Error, Result};

/// The connections that readers share. Commits and the lease each take one more.
const READERS: usize = 8;
/// A database that is cut off never answers, so waiting has to end.
const STATEMENT_TIMEOUT: Duration = Duration::from_secs(10);

/// It is never dropped, because that must not happen inside another runtime.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("usher-postgres").enable_all().build();
    runtime.expect("the system has room for a thread")
});

pub(super) struct Pool {
    address: Address,
    idle: Mutex<Vec<Connection>>,
    readers: Arc<Semaphore>,
}

/// A connection on loan. Dropping it inside a transaction closes it, which rolls back.
pub(super) struct Session {
    pool: Arc<Pool>,
    /// `None` after an error.
    connection: Option<Connection>,
    in_transaction: bool,
    time_limit: Duration,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Pool {
    pub(super) fn new(address: Address) -> Arc<Pool> {
        Arc::new(Pool { address, idle: Mutex::default(), readers: Arc::new(Semaphore::new(READERS)) })
    }

    pub(super) fn name(&self) -> &str {
        &self.address.name
    }

    /// Waits its turn among the readers, so a thread holds one at a time.
    pub(super) fn session(self: &Arc<Pool>) -> Result<Session> {
        let permit = RUNTIME.block_on(self.readers.clone().acquire_owned());
        self.check_out(Some(permit.expect("the semaphore is never closed")))
    }

    /// Waits for no reader.
    pub(super) fn urgent_session(self: &Arc<Pool>) -> Result<Session> {
        self.check_out(None)
    }

    fn check_out(self: &Arc<Pool>, permit: Option<OwnedSemaphorePermit>) -> Result<Session> {
        let idle = std::iter::from_fn(|| self.idle().pop()).find(|idle| !idle.is_closed());
        let connection =
            Some(idle.map_or_else(|| self.await_within(STATEMENT_TIMEOUT, Connection::open(&self.address)), Ok)?);
        Ok(Session {
            pool: self.clone(),
            connection,
            in_transaction: false,
            time_limit: STATEMENT_TIMEOUT,
            _permit: permit,
        })
    }

    fn await_within<T>(&self, time_limit: Duration, work: impl Future<Output = Result<T, String>>) -> Result<T> {
        let cause = match RUNTIME.block_on(async { tokio::time::timeout(time_limit, work).await }) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(cause)) => cause,
            Err(_) => format!("no answer within {} s", time_limit.as_secs()),
        };
        // The others lead to the same host, which may be gone or no longer the primary.
        self.idle().clear();
        Err(Error::Database { name: self.name().to_owned(), cause })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    /// Gives each statement this much longer.
    pub(super) fn allow(&mut self, more: Duration) {
        self.time_limit = STATEMENT_TIMEOUT + more;
    }

    pub(super) fn query(&mut self, sql: &'static str, parameters: Parameters) -> Result<Vec<Row>> {
        self.run(async |connection| connection.query(sql, parameters).await)
    }

    pub(super) fn first_row(&mut self, sql: &'static str, parameters: Parameters) -> Result<Option<Row>> {
        Ok(self.query(sql, parameters)?.into_iter().next())
    }

    pub(super) fn script(&mut self, sql: &str) -> Result<()> {
        self.run(async |connection| connection.script(sql).await)
    }

    pub(super) fn transaction<T>(mut self, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
        self.in_transaction = true;
        self.script("BEGIN")?;
        let done = work(&mut self)?;
        self.script("COMMIT")?;
        self.in_transaction = false;
        Ok(done)
    }

    fn run<T>(&mut self, work: impl AsyncFnOnce(&mut Connection) -> Result<T, String>) -> Result<T> {
        let mut connection = self.connection.take().ok_or(Error::Stopped)?;
        let done = self.pool.await_within(self.time_limit, work(&mut connection))?;
        self.connection = Some(connection);
        Ok(done)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Some(connection) = self.connection.take().filter(|_| !self.in_transaction) {
            self.pool.idle().push(connection);
        }
    }
}
