//! Making and upgrading the tables, whose definitions are in `usher-migrations`.

use std::sync::Arc;
use std::time::Duration;

use usher_migrations::POSTGRES_SCHEMA;

use super::pool::{Pool, Session};
use crate::{Error, Result};

/// Servers that start together take turns under this advisory lock, whose key spells "usher".
const MIGRATION_LOCK: &str = "SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(504447395186)";
const MIGRATION_TIMEOUT: Duration = Duration::from_secs(600);

pub(super) fn migrate(pool: &Arc<Pool>) -> Result<()> {
    let mut session = pool.session()?;
    if session.first_row("SELECT WHERE current_setting('fsync') = 'off'", &[])?.is_some() {
        tracing::warn!("the database has fsync off, so a power cut can lose acknowledged requests");
    }
    if version(pool, &mut session)? == POSTGRES_SCHEMA.len() {
        return Ok(());
    }
    session.allow(MIGRATION_TIMEOUT);
    session.transaction(|session| {
        session.script(MIGRATION_LOCK)?;
        let done = version(pool, session)?;
        POSTGRES_SCHEMA[done..].iter().try_for_each(|step| session.script(step))?;
        session.query("UPDATE usher_schema SET version = $1", &[&(POSTGRES_SCHEMA.len() as i32)]).map(drop)
    })
}

pub(super) fn is_present(pool: &Arc<Pool>) -> Result<bool> {
    Ok(version(pool, &mut pool.session()?)? > 0)
}

/// How many steps have been run.
fn version(pool: &Pool, session: &mut Session) -> Result<usize> {
    // `to_regclass` could answer from a cache that predates the wait for the lock.
    let exists = "SELECT FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'usher_schema'";
    if session.first_row(exists, &[])?.is_none() {
        return Ok(0);
    }
    let found = session.first_row("SELECT version FROM usher_schema", &[])?.map_or(0, |row| row.get::<_, i32>(0));
    let known = usize::try_from(found).ok().filter(|&found| found <= POSTGRES_SCHEMA.len());
    known.ok_or_else(|| Error::NewerSchema { name: pool.name().to_owned(), found, newest: POSTGRES_SCHEMA.len() })
}
