use usher_engine::model::{LogId, Seq, Timestamp};

use crate::{Entry, Error, Frames, Head, Point, Reader, Records, Result, Snapshot, StateAt, Target};

/// The reading end of a log: a directory, a database, a bundle or memory. It shows whole commits only, and follows a
/// live writer.
pub trait History: Send + Sync {
    fn log_id(&self) -> LogId;

    /// The checkpoint that the log starts from, or [`Point::ORIGIN`]. Only later records can be read.
    fn first(&self) -> Result<Point>;

    /// The end of the last commit.
    fn last(&self) -> Result<Point>;

    /// The positions that have a snapshot, the checkpoint included, in rising order. Some may prove damaged.
    fn snapshots(&self) -> Result<Vec<Seq>>;

    /// Opens one of [`History::snapshots`] and checks its own hash. [`History::best_snapshot`] also checks the chain.
    fn open_snapshot(&self, seq: Seq) -> Result<Snapshot>;

    /// The frames from shortly before `target`, which the methods below are built on.
    fn frames(&self, target: Target) -> Result<Frames>;

    /// The pruned records, if they are in the data directory's own archive.
    fn archive(&self) -> Result<Option<Reader>> {
        Ok(None)
    }

    /// The time after which a bundle knows nothing. `None` for a log, in which nothing has happened since its head.
    fn window_end(&self) -> Option<Timestamp> {
        None
    }

    /// `None` if the log starts with its genesis record.
    fn checkpoint(&self) -> Result<Option<Snapshot>> {
        self.best_snapshot(self.first()?.seq())
    }

    fn head(&self) -> Result<Head> {
        Ok(self.last()?.head())
    }

    /// Fails with [`Error::Gone`] or [`Error::PastHead`] outside the log. A time after the head gives the head.
    /// Cycle 0 and a time before the genesis record give [`Point::ORIGIN`].
    fn locate(&self, target: Target) -> Result<Point> {
        self.frames(target)?.locate(target)
    }

    /// The records that follow position `seq`.
    fn records_after(&self, seq: Seq) -> Result<Records> {
        let frames = self.frames(Target::Seq(seq))?;
        if seq < frames.first.seq() {
            Err(Error::Gone { first: frames.first.position })
        } else if seq > frames.head.seq() {
            Err(Error::PastHead { target: Target::Seq(seq), head: frames.head.position })
        } else {
            let mut records = Records::after(frames, seq);
            let start = seq.saturating_sub(records.needed_before());
            if start < seq {
                records = Records::after(self.frames(Target::Seq(start))?, start);
                (start..seq).zip(&mut records).try_for_each(|(_, entry)| entry.map(drop))?;
            }
            Ok(records)
        }
    }

    /// One record. They count from 1.
    fn record(&self, seq: Seq) -> Result<Entry> {
        let found = if (1..=self.last()?.seq()).contains(&seq) { self.records_after(seq - 1)?.next() } else { None };
        found.unwrap_or_else(|| Err(Error::PastHead { target: Target::Seq(seq), head: self.last()?.position }))
    }

    /// The latest sound snapshot at or before `seq`. `None` means that replay starts from the genesis record.
    fn best_snapshot(&self, seq: Seq) -> Result<Option<Snapshot>> {
        let first = self.first()?;
        if seq < first.seq() {
            return Err(Error::Gone { first: first.position });
        }
        let usable = first.seq() + 1..=seq.min(self.last()?.seq());
        for at in self.snapshots()?.into_iter().rev().filter(|at| usable.contains(at)) {
            match open_matching(self, at) {
                Ok(snapshot) => return Ok(Some(snapshot)),
                Err(error @ (Error::Database { .. } | Error::Behind { .. })) => return Err(error),
                Err(error) => tracing::warn!(seq = at, %error, "passing over a snapshot"),
            }
        }
        // Nothing can stand in for a checkpoint.
        (first.seq() > 0).then(|| open_matching(self, first.seq())).transpose()
    }

    /// Checks every byte of the checkpoint and the records against the chain, and returns the head that it reached.
    fn verify(&self) -> Result<Point> {
        verify(self)
    }
}

/// A history that keeps snapshots. Any thread may save one while the writer goes on.
pub trait SaveSnapshot: History {
    /// Stores a snapshot, thins the older ones, and returns its size for [`crate::snapshot_due`].
    fn save_snapshot(&self, state: StateAt<'_>) -> Result<u64>;

    /// Stores the checkpoint again, to change what it carries. `state` is at [`History::first`].
    fn replace_checkpoint(&self, state: StateAt<'_>) -> Result<()>;
}

pub(crate) fn verify(history: &(impl History + ?Sized)) -> Result<Point> {
    history.checkpoint()?;
    Records::after(history.frames(Target::Seq(0))?, 0).verify()
}

/// Makes sure that `point` is on this log's chain.
pub(crate) fn check_point(history: &(impl History + ?Sized), point: Point) -> Result<()> {
    if history.locate(Target::Seq(point.seq()))? == point { Ok(()) } else { Err(Error::Diverged { seq: point.seq() }) }
}

fn open_matching(history: &(impl History + ?Sized), seq: Seq) -> Result<Snapshot> {
    let snapshot = history.open_snapshot(seq)?;
    if snapshot.log_id() != history.log_id() || snapshot.point().seq() != seq {
        return Err(Error::Diverged { seq });
    }
    check_point(history, snapshot.point())?;
    Ok(snapshot)
}
