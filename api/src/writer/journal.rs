//! Where the driver's records go: the log, the catalogue and the next batch for the index.

use std::cell::RefCell;
use std::sync::Arc;

use usher_engine::model::{Amendment, Body, Effect, Finished, Input, Key, Kind, Record, Seq, Timestamp};
use usher_engine::{Archive, Journal};
use usher_store::{Append, Batch, Entry, Error, Receipt, Result};

use super::Catalogue;
use crate::metrics::CommitCounts;

pub(super) struct LogJournal {
    pub(super) log: Box<dyn Append>,
    pub(super) catalogue: Arc<Catalogue>,
    /// `None` if there is no index.
    pub(super) batch: Option<Batch>,
    /// The open commit's last record so far, which may turn out to end it.
    last: Option<(Entry, Vec<Finished>)>,
    counts: CommitCounts,
    /// The workloads that were named, and those that ended, since the tracker last looked.
    pub(super) touched: Vec<Key>,
    pub(super) finished: Vec<Finished>,
    /// Whether the last cycle admitted a workload, if it tried one.
    pub(super) attempt: Option<bool>,
    /// The driver takes no errors, so the first one waits here and fails the commit.
    failure: RefCell<Option<Error>>,
}

impl LogJournal {
    pub(super) fn new(log: Box<dyn Append>, catalogue: Arc<Catalogue>, batch: Option<Batch>) -> LogJournal {
        LogJournal {
            log,
            catalogue,
            batch,
            last: None,
            counts: CommitCounts::default(),
            touched: Vec::new(),
            finished: Vec::new(),
            attempt: None,
            failure: RefCell::default(),
        }
    }

    pub(super) fn receipt(&self, key: &[u8; 16], now: Timestamp) -> Option<Receipt> {
        self.keep_error(self.catalogue.receipt(key, now))?
    }

    pub(super) fn commit(&mut self) -> Result<CommitCounts> {
        self.failure.take().map_or(Ok(()), Err)?;
        if self.last.is_some() {
            self.log.commit()?;
            self.add_last_to_batch(true);
            self.catalogue.end_commit(self.log.end().seq());
        }
        Ok(std::mem::take(&mut self.counts))
    }

    fn add_last_to_batch(&mut self, ends_commit: bool) {
        if let (Some((entry, finished)), Some(batch)) = (self.last.take(), &mut self.batch) {
            batch.add(&Entry { ends_commit, ..entry }, finished);
        }
    }

    fn count(&mut self, record: &Record) {
        self.counts.records += 1;
        if let Body::Input { input, envelope } = &record.body
            && !envelope.creates
        {
            self.touched.extend(match input {
                Input::Submit(workload) => Some(workload.key.clone()),
                Input::Adopt { workload: key, .. }
                | Input::Signal { workload: key, .. }
                | Input::Delete { kind: Kind::Workload, key } => Some(key.clone()),
                _ => None,
            });
        }
        let Body::Cycle(cycle) = &record.body else { return };
        self.counts.cycles += 1;
        for effect in &cycle.effects {
            match effect {
                Effect::Wait { .. } | Effect::Scan { .. } => _ = self.attempt.get_or_insert(false),
                _ => self.touched.extend(effect.workload().cloned()),
            }
            self.attempt = matches!(effect, Effect::Admit { .. }).then_some(true).or(self.attempt);
            self.counts.admissions += u64::from(matches!(effect, Effect::Admit { .. }));
            self.counts.evictions += u64::from(matches!(effect, Effect::Evict { .. }));
            self.counts.shrinks += u64::from(matches!(effect, Effect::Shrink(_)));
            self.counts.scale_ups += u64::from(matches!(
                effect,
                Effect::Amend { why: Amendment::ScaledUp | Amendment::ScaledUpOnceChecked, .. }
            ));
        }
    }

    fn keep_error<T>(&self, result: Result<T>) -> Option<T> {
        result.map_err(|error| self.failure.replace_with(|first| first.take().or(Some(error)))).ok()
    }
}

impl Archive for LogJournal {
    fn finished(&self, key: &Key) -> Option<Arc<Finished>> {
        self.keep_error(self.catalogue.finished_at(key, Seq::MAX))?
    }
}

impl Journal for LogJournal {
    fn append(&mut self, record: Record, finished: Vec<Finished>) {
        let appended = self.log.append(&record);
        let Some(hash) = self.keep_error(appended) else { return };
        self.count(&record);
        self.finished.extend_from_slice(&finished);
        self.catalogue.note(&record, &finished);
        self.add_last_to_batch(false);
        self.last = Some((Entry { record, hash, ends_commit: false }, finished));
    }
}
