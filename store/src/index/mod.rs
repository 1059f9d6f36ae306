//! What the server looks up without reading the log, kept in sled. All of it can be rebuilt.
//!
//! An insert is what costs, so a batch makes one for each name and each idempotency key, and packs all else into
//! chunks under rising keys. The point covered is written last, and reads ignore whatever lies past it. So a batch
//! is atomic without sled's own batches, which lock readers out, and writing one again does no harm.

mod batch;
mod filter;
mod keys;
mod lifecycle;
mod receipt;
mod upgrade;
mod write;

use std::ops::Bound;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, RwLock};

use usher_engine::model::{Finished, Key, Kind, Seq, Timestamp};
use usher_migrations::{Format, decode_apart};

pub use batch::Batch;
use filter::BloomFilter;
use keys::{Event, EventKind, Space};
pub use receipt::Receipt;

use crate::{Error, Point, Result};

/// Answers for the records up to [`Index::covered`]. Any thread may read while another writes.
pub struct Index {
    db: sled::Db,
    folder: PathBuf,
    /// Of the finished workloads.
    format: Format,
    is_damaged: AtomicBool,
    covered: RwLock<Point>,
    /// The workloads that have ever finished, and the idempotency keys. They keep a miss away from sled.
    finished_names: BloomFilter,
    request_keys: BloomFilter,
    writing: Mutex<()>,
}

impl Index {
    /// [`Point::ORIGIN`] if it covers nothing. The next batch starts here.
    pub fn covered(&self) -> Point {
        *self.covered.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a read or a write has failed. The next opening then wipes it.
    pub fn is_damaged(&self) -> bool {
        self.is_damaged.load(Relaxed)
    }

    /// The records that mention an object or a workload, in rising order.
    pub fn mentions(&self, kind: Kind, key: &Key) -> Result<Vec<Seq>> {
        let covered = self.covered().seq();
        let mut events = self.guarded(|| self.events(Space::Mentions, kind, key))?;
        events.extend(self.guarded(|| self.events(Space::Endings, kind, key))?);
        let mut seqs: Vec<Seq> = events.iter().map(|event| event.seq).filter(|&seq| seq <= covered).collect();
        seqs.sort_unstable();
        seqs.dedup();
        Ok(seqs)
    }

    /// The workload that had finished under this name at position `at`, unless it had been deleted by then.
    pub fn finished(&self, key: &Key, at: Seq) -> Result<Option<Finished>> {
        let at = at.min(self.covered().seq());
        if !self.finished_names.may_hold(keys::hash_name(key)) {
            return Ok(None);
        }
        self.guarded(|| self.finished_at(&self.events(Space::Endings, Kind::Workload, key)?, at))
    }

    /// All that [`Index::finished`] would find, in key order, after the key `after`. It reads as it is consumed.
    pub fn list_finished(&self, after: Option<&Key>, at: Seq) -> impl Iterator<Item = Result<Finished>> + use<'_> {
        let at = at.min(self.covered().seq());
        let start = match after {
            Some(key) => Bound::Excluded(keys::numbered(keys::name(Space::Endings, Kind::Workload, key), Seq::MAX)),
            None => Bound::Included(vec![Space::Endings as u8]),
        };
        let mut rows = self.db.range((start, Bound::Excluded(vec![Space::Endings as u8 + 1]))).peekable();
        let mut next_name = move || {
            let first = rows.next()?;
            Some(self.checked(first).and_then(|(name, value)| {
                let mut events = Event::read_all(&value)?;
                let same_name = |row: &Row| row.as_ref().is_ok_and(|(key, _)| keys::stem(key) == keys::stem(&name));
                while let Some(Ok((_, value))) = rows.next_if(same_name) {
                    events.extend(Event::read_all(&value)?);
                }
                self.finished_at(&events, at)
            }))
        };
        std::iter::from_fn(move || self.guarded(|| next_name().transpose()).transpose()).filter_map(Result::transpose)
    }

    /// The request that used this idempotency key in the 24 hours before `now`.
    pub fn receipt(&self, key: &[u8; 16], now: Timestamp) -> Result<Option<Receipt>> {
        let covered = self.covered().seq();
        if !self.request_keys.may_hold(keys::hash(key)) {
            return Ok(None);
        }
        Ok(self
            .guarded(|| self.stored_receipt(key))?
            .filter(|receipt| receipt.last <= covered && !receipt.has_expired(now)))
    }

    fn events(&self, space: Space, kind: Kind, key: &Key) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for row in self.db.scan_prefix(keys::name(space, kind, key)) {
            events.extend(Event::read_all(&self.checked(row)?.1)?);
        }
        Ok(events)
    }

    /// The finished workload that a name's events leave standing at `at`.
    fn finished_at(&self, events: &[Event], at: Seq) -> Result<Option<Finished>> {
        let last = events.iter().filter(|event| event.seq <= at && event.what != EventKind::Mentioned).max();
        let Some(&Event { what: EventKind::Finished { chunk, bytes: (start, end) }, .. }) = last else {
            return Ok(None);
        };
        let chunk = self.checked(self.db.get(keys::numbered(vec![Space::Finished as u8], chunk)))?;
        let bytes = chunk.as_ref().and_then(|chunk| chunk.get(start as usize..end as usize));
        let part = |hash: &_| self.checked(self.db.get(keys::part(hash)))?.ok_or_else(keys::malformed);
        decode_apart(self.format, bytes.ok_or_else(keys::malformed)?, part).map(Some)
    }

    fn stored_receipt(&self, key: &[u8; 16]) -> Result<Option<Receipt>> {
        let value = self.checked(self.db.get(keys::receipt(key)))?;
        value.map(|value| Receipt::from_bytes(&value).ok_or_else(keys::malformed)).transpose()
    }

    /// sled meets damage with an error, a panic or a value that makes no sense.
    fn guarded<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let cause = match catch_unwind(AssertUnwindSafe(read)) {
            Ok(Ok(found)) => return Ok(found),
            Ok(Err(Error::Index(cause))) => cause,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "sled panicked".to_owned(),
        };
        self.mark_damaged();
        Err(Error::Index(cause))
    }

    /// Once sled has failed, the next opening wipes the index.
    fn checked<T>(&self, result: sled::Result<T>) -> Result<T> {
        result.map_err(|error| {
            self.mark_damaged();
            Error::Index(error.to_string())
        })
    }
}

type Row = sled::Result<(sled::IVec, sled::IVec)>;
