//! Folding what another server commits, and changing between following and leading.

use usher_engine::model::Timestamp;
use usher_store::{Append, Chain, Entry, History, Point};

use super::Core;
use super::recovery::fold;
use crate::Error;
use usher_engine::rules::RULES;

impl Core {
    pub(crate) fn is_leading(&self) -> bool {
        self.is_leading
    }

    /// Folds the commits that follow its head. If the log cannot be read, the core is still at the end of one.
    pub(super) fn follow(&mut self) -> Result<(), Error> {
        let mut commit = Vec::new();
        for entry in self.history.whole().records_after(self.head().seq())? {
            let entry = entry?;
            let ends_commit = entry.ends_commit;
            commit.push(entry);
            if ends_commit {
                commit.drain(..).try_for_each(|entry| self.fold_entry(entry))?;
            }
        }
        Ok(())
    }

    /// Goes on as the writer of the log, which must end at its head.
    pub(super) fn lead(mut self, log: Box<dyn Append>, now: Timestamp) -> Result<Core, Error> {
        let head = self.head();
        if log.end() != head {
            return Err(usher_store::Error::Deposed.into());
        }
        // A damaged snapshot does not count, so that another takes its place.
        let snapshot = self.history.best_snapshot(head.seq())?.map_or(0, |snapshot| snapshot.point().seq());
        self.snapshot_mark = (snapshot, log.appended_bytes());
        (self.journal.log, self.is_leading, self.cycles_remain) = (log, true, true);
        if self.state().rules() < RULES {
            self.driver.switch_rules(RULES, now, &mut self.journal);
            self.journal.commit()?;
            self.history.extend_to(self.journal.log.end());
        }
        Ok(self)
    }

    pub(super) fn step_down(&mut self) {
        (self.tracker, self.leases) = Default::default();
        (self.journal.log, self.is_leading) = (Box::new(Chain::after(self.history.log_id(), self.head())), false);
    }

    fn fold_entry(&mut self, entry: Entry) -> Result<(), Error> {
        let finished = fold(&mut self.driver, &entry.record)?;
        let catalogue = &self.journal.catalogue;
        catalogue.note(&entry.record, &finished);
        if let Some(batch) = &mut self.journal.batch {
            batch.add(&entry, finished);
        }
        if entry.ends_commit {
            catalogue.end_commit(entry.record.seq);
            self.history.extend_to(Point { position: self.state().position(), hash: entry.hash });
        }
        Ok(())
    }
}
