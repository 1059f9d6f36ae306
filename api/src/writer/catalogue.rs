//! What the state does not hold: the index, and in memory whatever the index has yet to get.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use foldhash::HashMap;
use usher_engine::model::{Body, Finished, Input, Key, Kind, Record, Seq, Timestamp};
use usher_replay::{Lookup, mentioned};
use usher_store::{Batch, Carried, Error, History, Index, Point, Receipt, Result};

/// Finished workloads, idempotency keys and mentions, for the whole log. Any thread may read it.
///
/// An entry leaves memory only after the index has it, so a reader looks in memory first.
pub struct Catalogue {
    index: Option<Index>,
    history: Arc<dyn History>,
    recent: RwLock<Recent>,
}

#[derive(Default)]
struct Recent {
    /// For each name in log order, where a workload finished or, with `None`, was deleted.
    endings: BTreeMap<Key, Vec<(Seq, Ending)>>,
    receipts: HashMap<[u8; 16], Receipt>,
    /// The keys of the open commit. Their receipts end at `Seq::MAX` for now.
    open: Vec<[u8; 16]>,
}

type Ending = Option<Arc<Finished>>;

impl Catalogue {
    /// Moves a batch from [`Core::take_batch`](super::Core::take_batch) out of memory. Batches go in order.
    pub fn index(&self, batch: Batch) -> Result<()> {
        let Some(index) = &self.index else { return Ok(()) };
        let covered = batch.end().seq();
        index.write(batch)?;
        let mut recent = self.write();
        recent.receipts.retain(|_, receipt| receipt.last > covered);
        recent.endings.retain(|_, endings| {
            endings.retain(|&(seq, _)| seq > covered);
            !endings.is_empty()
        });
        Ok(())
    }

    pub(super) fn new(index: Option<Index>, history: Arc<dyn History>) -> Catalogue {
        Catalogue { index, history, recent: RwLock::default() }
    }

    pub(super) fn has_index(&self) -> bool {
        self.index.is_some()
    }

    /// Fails once any thread has met damage in the index, which the next opening wipes.
    pub(super) fn check_index(&self) -> Result<()> {
        match self.index.as_ref().is_some_and(Index::is_damaged) {
            true => Err(Error::Index("it is damaged".to_owned())),
            false => Ok(()),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.index.as_ref().is_none_or(|index| index.covered().seq() == 0)
    }

    pub(super) fn mark_lacking(&self) -> Result<()> {
        self.index.as_ref().map_or(Ok(()), Index::mark_lacking)
    }

    /// Takes in what the checkpoint at `first` carries, before any record.
    pub(super) fn start_from(&self, first: Point, carried: impl Iterator<Item = Result<Carried>>) -> Result<()> {
        if let Some(index) = &self.index {
            return index.start_from(first, carried);
        }
        let mut recent = self.write();
        for carried in carried {
            match carried? {
                Carried::Finished(finished) => {
                    recent.endings.insert(finished.workload.key.clone(), vec![(finished.seq, Some(finished.into()))]);
                }
                Carried::Receipt(key, receipt) => _ = recent.receipts.insert(key, receipt),
                Carried::Input(_) => {}
            }
        }
        Ok(())
    }

    /// Where the records that are not indexed start.
    pub(super) fn covered(&self) -> Result<Point> {
        let first = self.history.first()?;
        Ok(self.index.as_ref().map(Index::covered).filter(|covered| covered.seq() > 0).unwrap_or(first))
    }

    pub(super) fn note(&self, record: &Record, finished: &[Finished]) {
        let (seq, mut recent) = (record.seq, self.write());
        if let Body::Input { input, envelope } = &record.body {
            if let Input::Delete { kind: Kind::Workload, key } = input {
                recent.endings.entry(key.clone()).or_default().push((seq, None));
            }
            if let Some(used) = &envelope.idempotency {
                let receipt = Receipt { request: used.request, first: seq, last: Seq::MAX, time: record.time };
                recent.receipts.insert(used.key, receipt);
                recent.open.push(used.key);
            }
        }
        for finished in finished {
            let ending = (seq, Some(Arc::new(finished.clone())));
            recent.endings.entry(finished.workload.key.clone()).or_default().push(ending);
        }
    }

    pub(super) fn end_commit(&self, last: Seq) {
        let Recent { receipts, open, .. } = &mut *self.write();
        for key in open.drain(..) {
            receipts.entry(key).and_modify(|receipt| receipt.last = last);
        }
    }

    pub(super) fn receipt(&self, key: &[u8; 16], now: Timestamp) -> Result<Option<Receipt>> {
        let recent = self.read().receipts.get(key).copied();
        match (recent, &self.index) {
            (None, Some(index)) => index.receipt(key, now),
            _ => Ok(recent.filter(|receipt| !receipt.has_expired(now))),
        }
    }

    pub(super) fn finished_at(&self, key: &Key, at: Seq) -> Result<Ending> {
        let recent = self.read().endings.get(key).and_then(|endings| latest(endings, at));
        match (recent, &self.index) {
            (None, Some(index)) => Ok(index.finished(key, at)?.map(Arc::new)),
            (recent, _) => Ok(recent.flatten()),
        }
    }

    pub(super) fn close(self) -> Result<()> {
        self.index.map_or(Ok(()), Index::close)
    }

    fn read(&self) -> RwLockReadGuard<'_, Recent> {
        self.recent.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Recent> {
        self.recent.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lookup for Catalogue {
    fn finished(&self, key: &Key, at: Seq) -> usher_replay::Result<Option<Finished>> {
        Ok(self.finished_at(key, at)?.map(Arc::unwrap_or_clone))
    }

    fn list_finished<'a>(
        &'a self,
        after: Option<&Key>,
        at: Seq,
    ) -> Box<dyn Iterator<Item = usher_replay::Result<Finished>> + 'a> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let standing = |(key, endings): (&Key, &Vec<_>)| Some((key.clone(), latest(endings, at)?));
        let recent: Vec<(Key, Ending)> = self.read().endings.range(range).filter_map(standing).collect();
        let indexed = self.index.as_ref().map(|index| index.list_finished(after, at));
        let (mut recent, mut indexed) = (recent.into_iter().peekable(), indexed.into_iter().flatten().peekable());
        Box::new(std::iter::from_fn(move || {
            loop {
                let is_first = |(key, _): &(Key, Ending)| {
                    indexed.peek().is_none_or(|next| next.as_ref().is_ok_and(|next| *key <= next.workload.key))
                };
                let Some((key, ending)) = recent.next_if(is_first) else {
                    return indexed.next().map(|next| Ok(next?));
                };
                indexed.next_if(|next| next.as_ref().is_ok_and(|next| next.workload.key == key));
                if let Some(finished) = ending {
                    return Some(Ok(Arc::unwrap_or_clone(finished)));
                }
            }
        }))
    }

    fn mentions(&self, kind: Kind, key: &Key) -> usher_replay::Result<Vec<Seq>> {
        let covered = self.covered()?.seq();
        let mut seqs = self.index.as_ref().map_or(Ok(Vec::new()), |index| index.mentions(kind, key))?;
        seqs.retain(|&seq| seq <= covered);
        for entry in self.history.records_after(covered)? {
            let record = entry?.record;
            seqs.extend(mentioned(&record).contains(&(kind, key)).then_some(record.seq));
        }
        Ok(seqs)
    }
}

fn latest(endings: &[(Seq, Ending)], at: Seq) -> Option<Ending> {
    endings.iter().rfind(|&&(seq, _)| seq <= at).map(|(_, ending)| ending.clone())
}
