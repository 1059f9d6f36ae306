//! Appending, for the leader of one epoch.

use std::time::Duration;

use usher_engine::model::{Digest, LogId, Record};
use usher_migrations::Format;

use super::Postgres;
use super::pool::Session;
use super::rows::{self, FrameRows};
use crate::frame::Framer;
use crate::{Append, Chain, Error, Point, Result};

/// One statement, so that a leader that is paused holds no lock between two of them.
const APPEND: &str = "
    WITH advanced AS (
        UPDATE usher_log SET seq = $3, cycle = $4, time = $5, hash = $6, bytes = bytes + $7, beat = beat + 1
        WHERE epoch = $1 AND hash = $2
        RETURNING seq
    ), added AS (
        INSERT INTO usher_frames
        SELECT frames.* FROM advanced, unnest($8::bigint[], $9::bigint[], $10::bigint[], $11::bytea[], $12::bytea[]) frames
    )
    SELECT seq FROM advanced";

/// The writing end of a log in PostgreSQL. After an error, whether its last commit was logged is unknown.
pub struct PostgresWriter {
    store: Postgres,
    epoch: i64,
    log: LogId,
    framer: Framer,
    /// The head in the database.
    stored: Point,
}

impl PostgresWriter {
    pub fn epoch(&self) -> i64 {
        self.epoch
    }

    pub(super) fn new(store: Postgres, epoch: i64, log: LogId, head: Point) -> PostgresWriter {
        PostgresWriter { store, epoch, log, framer: Framer::new(Chain::after(log, head)), stored: head }
    }

    fn store_commits(&mut self) -> Result<()> {
        let frames = self.framer.take_committed();
        if !frames.is_empty() {
            self.stored = append(&mut self.store.pool.urgent_session()?, self.epoch, self.stored, &frames)?;
            self.store.seen.note(self.log, self.stored);
        }
        Ok(())
    }
}

impl Append for PostgresWriter {
    fn end(&self) -> Point {
        self.framer.end()
    }

    fn append(&mut self, record: &Record) -> Result<Digest> {
        self.framer.append(record)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> Result<Digest> {
        self.framer.append_stored(format, record)
    }

    fn commit(&mut self) -> Result<()> {
        self.framer.commit()?;
        let stored = self.store_commits();
        self.framer.stop_on_error(stored)
    }

    fn appended_bytes(&self) -> u64 {
        self.framer.appended_bytes()
    }
}

/// Adds whole commits if the log is still in `epoch` and ends at `head`. Returns the new head.
pub(super) fn append(session: &mut Session, epoch: i64, head: Point, frames: &[u8]) -> Result<Point> {
    let (rows, end) = FrameRows::split(head, frames)?;
    let (seq, cycle, time, hash) = rows::columns(end);
    let (old_hash, size) = (&head.hash[..], frames.len() as i64);
    // A second more for each MiB.
    session.allow(Duration::from_secs(frames.len() as u64 >> 20));
    let FrameRows { seqs, cycles, times, hashes, frames } = &rows;
    let advanced = session.first_row(
        APPEND,
        &[&epoch, &old_hash, &seq, &cycle, &time, &hash, &size, seqs, cycles, times, hashes, frames],
    )?;
    advanced.map(|_| end).ok_or(Error::Deposed)
}
