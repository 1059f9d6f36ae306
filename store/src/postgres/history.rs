//! Reading the log, and the snapshots that its servers share.

use std::collections::VecDeque;
use std::path::Path;

use tokio_postgres::Row;
use usher_engine::model::{LogId, Seq};

use super::Postgres;
use super::log_row::LogRow;
use super::pool::Session;
use super::rows::{self, signed};
use crate::frame::Frame;
use crate::{Frames, History, Point, Result, SaveSnapshot, Snapshot, StateAt, Target, retention};

/// Most reads want one frame, and some want all, so pages start small and grow.
const FIRST_PAGE: i64 = 4;
const LARGEST_PAGE: i64 = 1024;

/// The reading end of a log in PostgreSQL.
pub struct PostgresHistory {
    store: Postgres,
    log: LogId,
}

impl PostgresHistory {
    pub(super) fn new(store: Postgres, log: LogId) -> PostgresHistory {
        PostgresHistory { store, log }
    }

    fn row(&self, session: &mut Session) -> Result<LogRow> {
        self.store.head(session)?.ok_or_else(|| self.store.no_log())
    }

    /// The snapshots after the checkpoint, with their sizes.
    fn sizes(session: &mut Session, first: Seq) -> Result<Vec<(Seq, u64)>> {
        let sql = "SELECT seq, sum(octet_length(bytes)) FROM usher_snapshots WHERE seq > $1 GROUP BY seq ORDER BY seq";
        let of = |row: &Row| (row.get::<_, i64>(0).unsigned_abs(), row.get::<_, i64>(1).unsigned_abs());
        Ok(session.query(sql, &[&signed(first)])?.iter().map(of).collect())
    }
}

impl History for PostgresHistory {
    fn log_id(&self) -> LogId {
        self.log
    }

    fn first(&self) -> Result<Point> {
        Ok(self.row(&mut self.store.pool.session()?)?.first)
    }

    fn last(&self) -> Result<Point> {
        Ok(self.row(&mut self.store.pool.session()?)?.lease.head)
    }

    fn snapshots(&self) -> Result<Vec<Seq>> {
        let mut session = self.store.pool.session()?;
        let first = self.row(&mut session)?.first.seq();
        let later = PostgresHistory::sizes(&mut session, first)?.into_iter().map(|(seq, _)| seq);
        Ok((first > 0).then_some(first).into_iter().chain(later).collect())
    }

    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot> {
        rows::read_snapshot(&mut self.store.pool.session()?, seq)
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        let mut session = self.store.pool.session()?;
        let LogRow { first, lease, .. } = self.row(&mut session)?;
        let start = match target {
            _ if target.is_reachable_from(&lease.head) => lease.head,
            _ if target.is_reachable_from(&first) => start_of_frame(&mut session, target)?.unwrap_or(first),
            _ => start_of_frame(&mut session, Target::Seq(first.seq()))?.unwrap_or(first),
        };
        let store = self.store.clone();
        let mut pages = Pages { store, from: signed(start.seq()), size: FIRST_PAGE, rows: VecDeque::new() };
        Ok(Frames { first, head: lease.head, place: rows::place(start), source: Box::new(move || pages.next_frame()) })
    }
}

impl SaveSnapshot for PostgresHistory {
    fn save_snapshot(&self, state: StateAt<'_>) -> Result<u64> {
        let (seq, mut bytes) = (state.point().seq(), Vec::new());
        let size = state.write(self.log, &mut bytes, &rows::snapshot_name(seq))?;
        self.store.pool.session()?.transaction(|session| {
            let row = self.row(session)?;
            rows::write_snapshot(session, seq, &bytes)?;
            let surplus =
                retention::surplus(PostgresHistory::sizes(session, row.first.seq())?, row.first.seq(), row.bytes);
            // A prune may have made one of them the checkpoint since.
            let sql = "DELETE FROM usher_snapshots WHERE seq = ANY($1) AND seq <> (SELECT first_seq FROM usher_log)";
            session.query(sql, &[&surplus.into_iter().map(signed).collect::<Vec<_>>()])?;
            Ok(size)
        })
    }

    fn replace_checkpoint(&self, state: StateAt<'_>) -> Result<()> {
        let (seq, mut bytes) = (state.point().seq(), Vec::new());
        state.write(self.log, &mut bytes, &rows::snapshot_name(seq))?;
        self.store.pool.session()?.transaction(|session| rows::write_snapshot(session, seq, &bytes))
    }
}

/// The last frame that a search for `target` may start from.
fn start_of_frame(session: &mut Session, target: Target) -> Result<Option<Point>> {
    let (sql, bound) = match target {
        Target::Seq(seq) => {
            ("SELECT seq, cycle, time, hash FROM usher_frames WHERE seq <= $1 ORDER BY seq DESC LIMIT 1", signed(seq))
        }
        Target::Cycle(cycle) => (
            "SELECT seq, cycle, time, hash FROM usher_frames WHERE cycle < $1 ORDER BY cycle DESC, seq DESC LIMIT 1",
            signed(cycle),
        ),
        Target::Time(time) => (
            "SELECT seq, cycle, time, hash FROM usher_frames WHERE time <= $1 ORDER BY time DESC, seq DESC LIMIT 1",
            time.0,
        ),
    };
    session.first_row(sql, &[&bound])?.map(|row| rows::point(&row, 0, Path::new("usher_frames"))).transpose()
}

struct Pages {
    store: Postgres,
    from: i64,
    size: i64,
    rows: VecDeque<Row>,
}

impl Pages {
    fn next_frame(&mut self) -> Result<Option<Frame>> {
        if self.rows.is_empty() {
            let sql = "SELECT seq, cycle, time, hash, frame FROM usher_frames WHERE seq >= $1 ORDER BY seq LIMIT $2";
            self.rows = self.store.pool.session()?.query(sql, &[&self.from, &self.size])?.into();
            self.from = self.rows.back().map_or(self.from, |last| last.get::<_, i64>(0).saturating_add(1));
            self.size = LARGEST_PAGE.min(self.size * 4);
        }
        self.rows.pop_front().as_ref().map(rows::frame).transpose()
    }
}
