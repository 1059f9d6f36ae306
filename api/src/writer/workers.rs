//! The two threads that keep the index and save snapshots for the writer.

use std::sync::Arc;
use std::sync::mpsc::{self, SyncSender};
use std::thread::JoinHandle;

use usher_store::Batch;

use super::{Catalogue, Core, spawn};
use crate::Error;

/// Dropping them waits for the work in hand, so that none overlaps a recovery.
pub(super) struct Workers {
    indexer: Option<(SyncSender<Batch>, JoinHandle<usher_store::Result<()>>)>,
    saver: Option<JoinHandle<usher_store::Result<u64>>>,
    snapshot_size: u64,
}

impl Workers {
    pub(super) fn start(catalogue: Arc<Catalogue>) -> Workers {
        let (batches, inbox) = mpsc::sync_channel(4);
        let indexer = spawn("indexer", move || inbox.iter().try_for_each(|batch| catalogue.index(batch)));
        Workers { indexer: Some((batches, indexer)), saver: None, snapshot_size: 0 }
    }

    /// Waits if the index is far behind, which bounds the memory that unindexed records take.
    pub(super) fn index(&mut self, batch: Option<Batch>) -> Result<(), Error> {
        let Some((batches, indexer)) = &self.indexer else { return Ok(()) };
        let has_failed = indexer.is_finished() || batch.is_some_and(|batch| batches.send(batch).is_err());
        if has_failed { self.await_index() } else { Ok(()) }
    }

    pub(super) fn await_index(&mut self) -> Result<(), Error> {
        let Some((batches, indexer)) = self.indexer.take() else { return Ok(()) };
        drop(batches);
        Ok(indexer.join().map_err(|_| Error::Panicked)??)
    }

    pub(super) fn snapshot_if_due(&mut self, core: &mut Core) {
        if self.saver.as_ref().is_some_and(JoinHandle::is_finished) {
            self.await_snapshot();
        }
        if self.saver.is_none() && core.is_leading() && core.is_snapshot_due(self.snapshot_size) {
            self.saver = core.snapshot().map(|snapshot| spawn("snapshot", move || snapshot.save()));
        }
    }

    pub(super) fn await_snapshot(&mut self) {
        match self.saver.take().and_then(|saver| saver.join().ok()) {
            Some(Ok(size)) => self.snapshot_size = size,
            Some(Err(error)) => tracing::warn!(%error, "cannot save a snapshot; restarts will take longer"),
            None => {}
        }
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.await_snapshot();
        drop(self.await_index());
    }
}
