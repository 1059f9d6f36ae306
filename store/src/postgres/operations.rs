//! Starting a log, and what [`crate::import`], [`crate::prune`] and [`crate::salvage`] do for a data directory.

use std::sync::Arc;
use std::time::Duration;

use usher_engine::model::Record;

use super::pool::Session;
use super::writer::append;
use super::{Postgres, rows};
use crate::backup::archive_up_to;
use crate::frame::Framer;
use crate::history::check_point;
use crate::operations::{copy_with, intact_end};
use crate::{Append, Chain, DataDir, Error, History, MemoryLog, Point, Prefix, Result, Salvaged, Snapshot, StateAt};

/// How much of an import goes into one statement.
const IMPORT_BYTES: usize = 4 << 20;
const PRUNE_TIMEOUT: Duration = Duration::from_secs(3600);

impl Postgres {
    /// Starts a log with this genesis record, unless there is one.
    pub fn start_log(&self, genesis: &Record) -> Result<()> {
        if self.head(&mut self.pool.session()?)?.is_some() {
            return Ok(());
        }
        let mut log = MemoryLog::default();
        log.append(genesis).and_then(|_| log.commit())?;
        match self.import(&log.history()) {
            Err(Error::NotEmpty { .. }) => Ok(()),
            imported => imported.map(drop),
        }
    }

    /// Copies a history with its latest snapshot, whole or not at all, to a database that has no log.
    pub fn import(&self, source: &dyn History) -> Result<Point> {
        let (log, first, head) = (source.log_id(), source.first()?, source.verify()?);
        let checkpoint = source.checkpoint()?;
        let latest = source.best_snapshot(head.seq())?.filter(|snapshot| snapshot.point() != first);
        self.pool.urgent_session()?.transaction(|session| {
            let sql = "
                INSERT INTO usher_log (id, first_seq, first_cycle, first_time, first_hash, seq, cycle, time, hash)
                VALUES ($1, $2, $3, $4, $5, $2, $3, $4, $5) ON CONFLICT DO NOTHING RETURNING epoch";
            let (seq, cycle, time, hash) = rows::columns(first);
            let created = session.first_row(sql, &[&&log[..], &seq, &cycle, &time, &hash])?;
            let epoch = created.ok_or_else(|| Error::NotEmpty { path: self.to_string().into() })?.get(0);
            let (mut framer, mut stored) = (Framer::new(Chain::after(log, first)), first);
            copy_with(source, &mut framer, head.seq(), |framer| {
                if framer.committed_bytes() >= IMPORT_BYTES || framer.end() == head {
                    stored = append(session, epoch, stored, &framer.take_committed())?;
                }
                Ok(())
            })?;
            checkpoint.into_iter().chain(latest).try_for_each(|snapshot| copy_snapshot(session, snapshot))?;
            Ok(stored)
        })
    }

    /// Makes the log start from `checkpoint`, once the records up to it are in `archive`. Servers may be running.
    pub fn prune(&self, checkpoint: StateAt<'_>, archive: &DataDir) -> Result<()> {
        let (log, point, mut bytes) = (self.history()?, checkpoint.point(), Vec::new());
        check_point(&log, point)?;
        if point == log.first()? {
            return Ok(());
        }
        archive_up_to(&log, point.seq(), archive)?;
        checkpoint.write(log.log_id(), &mut bytes, &rows::snapshot_name(point.seq()))?;
        let mut session = self.pool.session()?;
        session.allow(PRUNE_TIMEOUT);
        session.transaction(|session| {
            let (seq, cycle, time, hash) = rows::columns(point);
            rows::write_snapshot(session, point.seq(), &bytes)?;
            session.query("DELETE FROM usher_snapshots WHERE seq < $1", &[&seq])?;
            let sql = "
                WITH gone AS (
                    DELETE FROM usher_frames WHERE seq < (SELECT max(seq) FROM usher_frames WHERE seq <= $1)
                    RETURNING octet_length(frame) AS size
                )
                SELECT coalesce(sum(size), 0) FROM gone";
            let freed: i64 = session.first_row(sql, &[&seq])?.map_or(0, |row| row.get(0));
            // Last, because commits wait for this row.
            let sql = "
                UPDATE usher_log SET first_seq = $1, first_cycle = $2, first_time = $3, first_hash = $4, bytes = bytes - $5
                WHERE first_seq < $1 RETURNING first_seq";
            let moved = session.first_row(sql, &[&seq, &cycle, &time, &hash, &freed])?;
            moved.map(drop).ok_or_else(|| Error::Locked { path: self.to_string().into() })
        })
    }

    /// Copies the whole commits that come before the first damage to a new directory. The database is only read.
    pub fn salvage(&self, target: &DataDir) -> Result<Salvaged> {
        let log = Arc::new(self.history()?);
        Ok(Salvaged {
            head: crate::import(&Prefix::new(log.clone(), intact_end(&*log)?), target)?,
            claimed: Some(log.head()?),
            damage: log.verify().err(),
        })
    }
}

fn copy_snapshot(session: &mut Session, snapshot: Snapshot) -> Result<()> {
    let (seq, mut bytes) = (snapshot.point().seq(), Vec::new());
    snapshot.copy_to(&mut bytes, &rows::snapshot_name(seq))?;
    rows::write_snapshot(session, seq, &bytes)
}
