//! Writing a batch.

use std::sync::PoisonError;

use usher_engine::model::{Finished, Key, Kind, Seq, Timestamp};
use usher_migrations::encode_apart;

use super::keys::{self, Event, EventKind, Space};
use super::{Batch, Index, Receipt};
use crate::{Carried, Error, Point, Result};

/// Values stay small, because sled moves a page of large ones to a file of its own.
const CHUNK_BYTES: usize = 4 << 10;
const CHUNK_ITEMS: usize = 256;
/// How much of what a checkpoint carries is in memory at once.
const CARRIED_AT_ONCE: usize = 10_000;

impl Index {
    /// Adds the records that follow [`Index::covered`]. They must be durable in the log already.
    pub fn write(&self, mut batch: Batch) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let (covered, seq) = (self.covered(), batch.start.seq() + 1);
        if !batch.consecutive || (covered.seq() > 0 && covered != batch.start) {
            return Err(Error::OutOfOrder { seq, problem: "its batch does not follow what the index covers" });
        }
        if !batch.ends_commit {
            return Err(Error::OutOfOrder { seq, problem: "its batch ends inside a commit" });
        }
        self.write_finished(&batch.finished, &mut batch.events)?;
        self.write_events(batch.events)?;
        self.write_receipts(&batch.receipts)?;
        self.expire_receipts(batch.end.position.time)?;
        self.cover(batch.end)
    }

    /// Fills an index that covers nothing with what the checkpoint at `first` carries.
    pub fn start_from(&self, first: Point, mut carried: impl Iterator<Item = Result<Carried>>) -> Result<()> {
        let _writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        let mut receipts = Vec::new();
        loop {
            let (mut finished, mut events) = (Vec::new(), Vec::new());
            while finished.len() < CARRIED_AT_ONCE
                && let Some(carried) = carried.next()
            {
                match carried? {
                    Carried::Finished(workload) => finished.push((workload.seq, *workload)),
                    Carried::Receipt(key, receipt) => receipts.push((key, receipt)),
                    Carried::Input(_) => {}
                }
            }
            self.write_finished(&finished, &mut events)?;
            self.write_events(events)?;
            if finished.len() < CARRIED_AT_ONCE {
                break;
            }
        }
        receipts.sort_unstable_by_key(|(_, receipt)| receipt.first);
        self.write_receipts(&receipts)?;
        self.cover(first)
    }

    fn cover(&self, end: Point) -> Result<()> {
        let mut point = Vec::new();
        end.write(&mut point);
        self.insert(vec![Space::Covered as u8], &point)?;
        *self.covered.write().unwrap_or_else(PoisonError::into_inner) = end;
        Ok(())
    }

    /// Stores the workloads, and adds the events that point to them.
    fn write_finished(&self, finished: &[(Seq, Finished)], events: &mut Vec<(Kind, Key, Event)>) -> Result<()> {
        let mut rest = finished;
        while !rest.is_empty() {
            let (chunk, mut bytes) = (self.checked(self.db.generate_id())?, Vec::new());
            while bytes.len() < CHUNK_BYTES
                && let Some((seq, finished)) = rest.split_off_first()
            {
                let start = bytes.len() as u64;
                encode_apart(finished, &mut bytes, |part| self.keep_part(part))?;
                let what = EventKind::Finished { chunk, bytes: (start, bytes.len() as u64) };
                events.push((Kind::Workload, finished.workload.key.clone(), Event { seq: *seq, what }));
            }
            self.insert(keys::numbered(vec![Space::Finished as u8], chunk), &bytes)?;
        }
        for chunk in finished.chunks(CHUNK_ITEMS) {
            let hashes: Vec<u64> = chunk.iter().map(|(_, finished)| keys::hash_name(&finished.workload.key)).collect();
            let bytes: Vec<u8> = hashes.iter().flat_map(|hash| hash.to_le_bytes()).collect();
            let number = self.checked(self.db.generate_id())?;
            self.insert(keys::numbered(vec![Space::FinishedNames as u8], number), &bytes)?;
            self.finished_names.extend(hashes.into_iter());
        }
        Ok(())
    }

    fn keep_part(&self, bytes: &[u8]) -> Result<[u8; 32]> {
        let hash = blake3::hash(bytes).into();
        if !self.checked(self.db.contains_key(keys::part(&hash)))? {
            self.insert(keys::part(&hash), bytes)?;
        }
        Ok(hash)
    }

    fn write_events(&self, mut events: Vec<(Kind, Key, Event)>) -> Result<()> {
        events.sort_unstable();
        events.dedup();
        let mut value = Vec::new();
        for of_name in events.chunk_by(|a, b| (a.0, &a.1) == (b.0, &b.1)) {
            let (kind, key, first) = &of_name[0];
            let ends = of_name.iter().any(|(.., event)| event.what != EventKind::Mentioned);
            let space = if ends { Space::Endings } else { Space::Mentions };
            value.clear();
            of_name.iter().for_each(|(.., event)| event.write(&mut value));
            self.insert(keys::numbered(keys::name(space, *kind, key), first.seq), &value)?;
        }
        Ok(())
    }

    fn write_receipts(&self, receipts: &[([u8; 16], Receipt)]) -> Result<()> {
        for chunk in receipts.chunks(CHUNK_ITEMS) {
            let (_, newest) = chunk[chunk.len() - 1];
            let listed: Vec<u8> = chunk.iter().flat_map(|(key, _)| *key).collect();
            self.insert(keys::ordered(Space::Expiry, keys::ordinal(newest.time), newest.first), &listed)?;
            self.request_keys.extend(chunk.iter().map(|(key, _)| keys::hash(key)));
            chunk.iter().try_for_each(|(key, receipt)| self.insert(keys::receipt(key), &receipt.to_bytes()))?;
        }
        Ok(())
    }

    fn expire_receipts(&self, now: Timestamp) -> Result<()> {
        let cutoff = keys::ordinal(now).saturating_sub(Receipt::LIFETIME.0);
        for row in self.db.range(vec![Space::Expiry as u8]..=keys::ordered(Space::Expiry, cutoff, Seq::MAX)) {
            let (chunk, listed) = self.checked(row)?;
            for key in listed.as_chunks().0 {
                // The key may have been used again since.
                if self.stored_receipt(key)?.is_some_and(|receipt| receipt.has_expired(now)) {
                    self.checked(self.db.remove(keys::receipt(key)))?;
                }
            }
            self.checked(self.db.remove(chunk))?;
        }
        Ok(())
    }

    fn insert(&self, key: Vec<u8>, value: &[u8]) -> Result<()> {
        self.checked(self.db.insert(key, value)).map(drop)
    }
}
