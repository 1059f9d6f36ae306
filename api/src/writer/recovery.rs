//! From a stored log to a core.

use std::path::Path;
use std::sync::Arc;

use usher_engine::Driver;
use usher_engine::model::{Body, Finished, LogId, Record, Timestamp};
use usher_store::{Batch, Chain, History, Index, Point, Prefix, SaveSnapshot};

use super::journal::LogJournal;
use super::{Catalogue, Core, Storage};
use crate::Error;
use usher_engine::rules::RULES;

/// Records in each batch while the index catches up.
const CATCH_UP: u64 = 100_000;

/// Says whether the server has been told to stop.
pub type Stops<'a> = &'a dyn Fn() -> bool;

impl Core {
    /// Recovers the log, or starts one with this id at this time if there is none.
    ///
    /// `index` is the data directory to keep the index in. Without one, all that it would hold stays in memory.
    pub fn open(storage: &mut dyn Storage, index: Option<&Path>, id: LogId, now: Timestamp) -> Result<Core, Error> {
        Core::open_until(&|| false, storage, index, id, now)
    }

    /// Gives up once `stops` says so. What the index has got by then is kept.
    pub fn open_until(
        stops: Stops,
        storage: &mut dyn Storage,
        index: Option<&Path>,
        id: LogId,
        now: Timestamp,
    ) -> Result<Core, Error> {
        let mut log = storage.open()?;
        if log.end().seq() == 0 {
            log.append(&genesis(id, now))?;
            log.commit()?;
        }
        Core::recover(stops, storage.history()?, log.end(), index)?.lead(log, now)
    }

    /// A core that has folded the log as far as `head`, and follows it.
    pub(super) fn recover(
        stops: Stops,
        log: Arc<dyn SaveSnapshot>,
        head: Point,
        index: Option<&Path>,
    ) -> Result<Core, Error> {
        usher_replay::upgrade_checkpoint(&*log, &*log)?;
        index.map_or(Ok(()), |dir| Index::upgrade_checkpoint(dir, &*log))?;
        let history = Arc::new(Prefix::new(log, head));
        let index = index.map(|dir| Index::open(dir, &*history)).transpose()?;
        let catalogue = Arc::new(Catalogue::new(index, history.clone()));
        take_carried(stops, &*history, &catalogue)?;
        let driver = catch_up(stops, &*history, &catalogue)?;
        let batch = catalogue.has_index().then(|| Batch::after(head));
        let journal = LogJournal::new(Box::new(Chain::after(history.log_id(), head)), catalogue, batch);
        Ok(Core {
            driver,
            journal,
            history,
            is_leading: false,
            tracker: None,
            leases: Default::default(),
            cycles_remain: true,
            snapshot_mark: (0, 0),
        })
    }
}

pub(super) fn genesis(log: LogId, time: Timestamp) -> Record {
    Record { seq: 1, time, body: Body::Genesis { log, rules: RULES } }
}

/// Applies a logged record, and gives the workloads that it ended.
pub(super) fn fold(driver: &mut Driver, record: &Record) -> Result<Vec<Finished>, Error> {
    usher_replay::check_rules(record)?;
    let finished = driver.apply(record);
    if matches!(&record.body, Body::Cycle(cycle) if cycle.digest != driver.digest()) {
        return Err(Error::Digest { seq: record.seq });
    }
    Ok(finished)
}

fn take_carried(stops: Stops, history: &dyn History, catalogue: &Catalogue) -> Result<(), Error> {
    if !catalogue.is_empty() {
        return Ok(());
    }
    let Some(checkpoint) = history.checkpoint()? else { return Ok(()) };
    if !checkpoint.can_carry() {
        catalogue.mark_lacking()?;
        tracing::warn!(
            "an earlier release pruned this log, and what finished before then is known only to its archive; \
             `usher prune --before POSITION --archive DIR`, at a position past its checkpoint, brings it back"
        );
    }
    let first = checkpoint.point();
    let carried = checkpoint.carried().map(|carried| if stops() { Err(usher_store::Error::Stopped) } else { carried });
    catalogue.start_from(first, carried).map_err(|error| if stops() { Error::Interrupted } else { error.into() })
}

/// Only the fold yields finished workloads, so it starts from where the index ends.
fn catch_up(stops: Stops, history: &dyn History, catalogue: &Catalogue) -> Result<Driver, Error> {
    let start = catalogue.covered()?;
    let mut driver = Driver::resume(usher_replay::restore(history, start.seq())?);
    let mut batch = catalogue.has_index().then(|| Batch::after(start));
    for entry in history.records_after(start.seq())? {
        if stops() {
            return Err(Error::Interrupted);
        }
        let entry = entry?;
        let (seq, finished) = (entry.record.seq, fold(&mut driver, &entry.record)?);
        match &mut batch {
            Some(batch) => {
                batch.add(&entry, finished);
                if entry.ends_commit && batch.records() >= CATCH_UP {
                    catalogue.index(std::mem::replace(batch, Batch::after(batch.end())))?;
                }
            }
            None => {
                catalogue.note(&entry.record, &finished);
                if entry.ends_commit {
                    catalogue.end_commit(seq);
                }
            }
        }
    }
    batch.filter(|batch| batch.records() > 0).map_or(Ok(()), |batch| catalogue.index(batch))?;
    Ok(driver)
}
