//! From a stored log to a core that is ready to write.

use std::path::Path;
use std::sync::Arc;

use usher_engine::model::{Body, Envelope, Input, LogId, RULES, Record, Timestamp};
use usher_engine::{Driver, Journal, State};
use usher_store::{Batch, History, Index};

use super::journal::LogJournal;
use super::{Catalogue, Core, Storage};
use crate::Error;

/// Records in each batch while the index catches up.
const CATCH_UP: u64 = 100_000;

impl Core {
    /// Recovers the log, or starts one with this id at this time if there is none.
    ///
    /// `index` is the data directory to keep the index in. Without one, all that it would hold stays in memory.
    pub fn open(storage: &mut dyn Storage, index: Option<&Path>, id: LogId, now: Timestamp) -> Result<Core, Error> {
        let mut log = storage.open()?;
        if log.end().seq() == 0 {
            log.append(&Record { seq: 1, time: now, body: Body::Genesis { log: id, rules: RULES } })?;
            log.commit()?;
        }
        let history = storage.history()?;
        let index = index.map(|dir| Index::open(dir, &*history)).transpose()?;
        let catalogue = Arc::new(Catalogue::new(index, history.clone()));
        let mut state = catch_up(&*history, &catalogue)?;
        let head = log.end();
        if state.position().seq != head.seq() {
            return Err(usher_store::Error::Diverged { seq: head.seq() }.into());
        }
        // A damaged snapshot does not count, so that another takes its place.
        let snapshot = history.best_snapshot(head.seq())?.map_or(0, |snapshot| snapshot.point().seq());
        let (snapshot_mark, batch) =
            ((snapshot, log.appended_bytes()), catalogue.has_index().then(|| Batch::after(head)));
        let mut journal = LogJournal::new(log, catalogue, batch);
        if state.rules() < RULES {
            switch_rules(&mut state, &mut journal, now)?;
        }
        Ok(Core { driver: Driver::resume(state), journal, history, cycles_remain: true, snapshot_mark })
    }
}

/// Later cycles are decided by the newest rules. Earlier ones still replay by theirs.
fn switch_rules(state: &mut State, journal: &mut LogJournal, now: Timestamp) -> Result<(), Error> {
    let (last, body) = (state.position(), Body::Input { input: Input::Rules(RULES), envelope: Envelope::default() });
    let record = Record { seq: last.seq + 1, time: now.max(last.time), body };
    let finished = state.apply(&record);
    journal.append(record, finished);
    Ok(journal.commit().map(drop)?)
}

/// Only the fold yields finished workloads, so it starts from where the index ends.
fn catch_up(history: &dyn History, catalogue: &Catalogue) -> Result<State, Error> {
    let start = catalogue.covered()?;
    let mut state = usher_replay::restore(history, start.seq())?;
    let mut batch = catalogue.has_index().then(|| Batch::after(start));
    for entry in history.records_after(start.seq())? {
        let entry = entry?;
        usher_replay::check_rules(&entry.record)?;
        let (seq, finished) = (entry.record.seq, state.apply(&entry.record));
        if matches!(&entry.record.body, Body::Cycle(cycle) if cycle.digest != state.digest()) {
            return Err(Error::Digest { seq });
        }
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
    Ok(state)
}
