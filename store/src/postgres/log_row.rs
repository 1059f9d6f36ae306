//! Reading the one row of `usher_log`. Its head is checked against the furthest one seen before, because writing
//! after a head that went back would fork history.

use std::path::Path;

use usher_engine::model::LogId;

use super::pool::Session;
use super::{Postgres, rows};
use crate::{Error, Point, Result};

/// A head is the end of a commit, so once the log has moved on, a frame follows it.
const HEAD: &str = "
    SELECT id, first_seq, first_cycle, first_time, first_hash, seq, cycle, time, hash, bytes, epoch, beat, leader,
           (SELECT hash FROM usher_frames WHERE seq = $1)
    FROM usher_log";

pub(super) struct LogRow {
    pub log: LogId,
    pub first: Point,
    pub bytes: u64,
    pub lease: Lease,
}

/// What the database says of its leader.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Its URL. `None` before the first leader, and after one has resigned.
    pub leader: Option<String>,
    pub epoch: i64,
    pub(super) beat: i64,
    pub head: Point,
}

impl Postgres {
    /// `None` if there is no log yet.
    pub(super) fn head(&self, session: &mut Session) -> Result<Option<LogRow>> {
        // Taken before the query, because another thread may see a later head meanwhile.
        let seen = self.seen.furthest();
        let behind = |seen, found| Error::Behind { name: self.to_string(), seen, found };
        let Some(row) = session.first_row(HEAD, &[&seen.map(|(_, head)| rows::signed(head.seq))])? else {
            return seen.map_or(Ok(None), |(_, seen)| Err(behind(seen, 0)));
        };
        let table = Path::new("usher_log");
        let (log, first, head) =
            (rows::log_id(&row, 0, table)?, rows::point(&row, 1, table)?, rows::point(&row, 5, table)?);
        if let Some((seen_log, seen)) = seen {
            let is_followed = seen.seq < head.seq() && row.get::<_, Option<&[u8]>>(13) == Some(&seen.hash[..]);
            if seen_log != log || !(seen == head.head() || is_followed || seen.seq < first.seq()) {
                return Err(behind(seen, head.seq()));
            }
        }
        self.seen.note(log, head);
        let lease = Lease { head, epoch: row.get(10), beat: row.get(11), leader: row.get(12) };
        Ok(Some(LogRow { log, first, bytes: row.get::<_, i64>(9).unsigned_abs(), lease }))
    }
}
