//! The head, checked against the furthest one seen before. Writing after a head that went back would fork history.

use std::io::{ErrorKind, Read, Write};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hex::FromHex;
use usher_engine::model::LogId;

use super::pool::Session;
use super::{Lease, Postgres, rows};
use crate::disk::publish;
use crate::error::Doing;
use crate::{DataDir, Error, Head, Point, Result};

/// A head is the end of a commit, so once the log has moved on, a frame follows it.
const HEAD: &str = "
    SELECT id, first_seq, first_cycle, first_time, first_hash, seq, cycle, time, hash, bytes, epoch, beat, leader,
           (SELECT hash FROM usher_frames WHERE seq = $1)
    FROM usher_log";

/// The row of `usher_log`.
pub(super) struct LogRow {
    pub log: LogId,
    pub first: Point,
    pub bytes: u64,
    pub lease: Lease,
}

#[derive(Default)]
pub(super) struct Seen(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    furthest: Option<(LogId, Head)>,
    /// Where it is kept, and what was last written there.
    kept: Option<(DataDir, Option<(LogId, Head)>)>,
}

impl Postgres {
    /// `None` if there is no log yet.
    pub(super) fn head(&self, session: &mut Session) -> Result<Option<LogRow>> {
        // Taken before the query, because another thread may see a later head meanwhile.
        let seen = self.seen.notes().furthest;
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

impl Seen {
    pub(super) fn note(&self, log: LogId, head: Point) {
        let mut notes = self.notes();
        if notes.furthest.is_none_or(|(_, furthest)| furthest.seq < head.seq()) {
            notes.furthest = Some((log, head.head()));
        }
    }

    pub(super) fn keep_in(&self, dir: &DataDir) -> Result<()> {
        let (path, mut text) = (dir.seen_path(), String::new());
        let furthest = match dir.disk.open(&path).and_then(|mut file| file.read_to_string(&mut text)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => {
                read.doing("read", &path)?;
                Some(parse(&text).ok_or_else(|| Error::damaged(&path, 0, "it does not hold a log's id and head"))?)
            }
        };
        *self.notes() = Notes { furthest, kept: Some((dir.clone(), furthest)) };
        Ok(())
    }

    pub(super) fn save(&self) -> Result<()> {
        // The lock is not held over the sync, since commits take it too.
        let (dir, (log, head)) = match &*self.notes() {
            Notes { furthest: Some(seen), kept: Some((dir, saved)) } if *saved != Some(*seen) => (dir.clone(), *seen),
            _ => return Ok(()),
        };
        let path = dir.seen_path();
        publish(&*dir.disk, &path, |out| writeln!(out, "{} {head}", hex::encode(log)).doing("write", &path))?;
        self.notes().kept = Some((dir, Some((log, head))));
        Ok(())
    }

    fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn parse(text: &str) -> Option<(LogId, Head)> {
    let (log, head) = text.split_once(' ')?;
    Some((LogId::from_hex(log).ok()?, head.parse().ok()?))
}
