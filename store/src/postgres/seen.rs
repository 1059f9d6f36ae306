//! The furthest head that this server has seen, and the `SEEN` file that keeps it.

use std::io::{ErrorKind, Read, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};

use hex::FromHex;
use usher_engine::model::LogId;

use crate::disk::publish;
use crate::error::IoContext;
use crate::{DataDir, Error, Head, Point, Result};

#[derive(Default)]
pub(super) struct Seen(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    furthest: Option<(LogId, Head)>,
    /// Where it is kept, and what was last written there.
    kept: Option<(DataDir, Option<(LogId, Head)>)>,
}

impl Seen {
    pub(super) fn furthest(&self) -> Option<(LogId, Head)> {
        self.notes().furthest
    }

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
                read.context("read", &path)?;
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
        publish(&*dir.disk, &path, |out| writeln!(out, "{} {head}", hex::encode(log)).context("write", &path))?;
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
