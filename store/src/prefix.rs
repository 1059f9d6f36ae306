//! A log as far as some commit.

use std::sync::{Arc, PoisonError, RwLock};

use usher_engine::model::{LogId, Seq};

use crate::{Frames, History, Point, Reader, Result, SaveSnapshot, Snapshot, Target};

/// Hides what follows its end, so that a server shows no record that it has yet to fold.
pub struct Prefix {
    whole: Arc<dyn SaveSnapshot>,
    end: RwLock<Point>,
}

impl Prefix {
    /// `end` is the end of a commit of `whole`.
    pub fn new(whole: Arc<dyn SaveSnapshot>, end: Point) -> Prefix {
        Prefix { whole, end: RwLock::new(end) }
    }

    pub fn whole(&self) -> &Arc<dyn SaveSnapshot> {
        &self.whole
    }

    pub fn end(&self) -> Point {
        *self.end.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn extend_to(&self, end: Point) {
        *self.end.write().unwrap_or_else(PoisonError::into_inner) = end;
    }
}

impl History for Prefix {
    fn log_id(&self) -> LogId {
        self.whole.log_id()
    }

    fn first(&self) -> Result<Point> {
        self.whole.first()
    }

    fn last(&self) -> Result<Point> {
        Ok(self.end())
    }

    fn snapshots(&self) -> Result<Vec<Seq>> {
        let end = self.end().seq();
        Ok(self.whole.snapshots()?.into_iter().filter(|&seq| seq <= end).collect())
    }

    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot> {
        self.whole.open_snapshot(seq)
    }

    fn archive(&self) -> Result<Option<Reader>> {
        self.whole.archive()
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        let head = self.end();
        let target = if target.is_reachable_from(&head) { Target::Seq(head.seq()) } else { target };
        Ok(Frames { head, ..self.whole.frames(target)? })
    }
}
