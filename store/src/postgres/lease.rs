//! Who leads. No clock is involved: a leader shows life by raising a counter, and the others time its silence.

use super::{Lease, Postgres, PostgresWriter};
use crate::Result;

impl Postgres {
    pub fn lease(&self) -> Result<Lease> {
        Ok(self.head(&mut self.pool.urgent_session()?)?.ok_or_else(|| self.no_log())?.lease)
    }

    /// Starts a new epoch under the server at `url`, after which no earlier writer can commit. Gives `None` if there
    /// was a sign of life since `silent`. Without `silent`, it deposes whoever leads.
    pub fn take_over(&self, silent: Option<&Lease>, url: &str) -> Result<Option<PostgresWriter>> {
        let sql = "
            UPDATE usher_log SET epoch = epoch + 1, beat = beat + 1, leader = $1
            WHERE $2::bigint IS NULL OR (epoch = $2 AND beat = $3)
            RETURNING epoch";
        let (epoch, beat) = silent.map(|lease| (lease.epoch, lease.beat)).unzip();
        let mut session = self.pool.urgent_session()?;
        let Some(taken) = session.first_row(sql, &[&url, &epoch, &beat])? else { return Ok(None) };
        let row = self.head(&mut session)?.ok_or_else(|| self.no_log())?;
        Ok(Some(PostgresWriter::new(self.clone(), taken.get(0), row.log, row.lease.head)))
    }

    /// Shows life. Returns whether `epoch` still leads.
    pub fn renew(&self, epoch: i64) -> Result<bool> {
        let sql = "UPDATE usher_log SET beat = beat + 1 WHERE epoch = $1 AND leader IS NOT NULL RETURNING beat";
        Ok(self.pool.urgent_session()?.first_row(sql, &[&epoch])?.is_some())
    }

    /// Lets another server lead at once, if `epoch` still leads.
    pub fn resign(&self, epoch: i64) -> Result<()> {
        let sql = "UPDATE usher_log SET beat = beat + 1, leader = NULL WHERE epoch = $1";
        self.pool.urgent_session()?.query(sql, &[&epoch]).map(drop)
    }
}
