//! A checkpoint of format 1 carries nothing. An index of that format may know what it should, and a newer one may not.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use usher_migrations::Format;

use super::keys::{self, Space};
use super::lifecycle::{FOLDER, STATE, title};
use super::{Index, Receipt};
use crate::{Carried, History, Result, SaveSnapshot, StateAt};

impl Index {
    /// If `dir` has an index of format 1, adds to the checkpoint of `log` the finished workloads and the idempotency
    /// keys that the index has from before it. [`Index::open`] would lose them. The caller must be the writer of `dir`.
    pub fn upgrade_checkpoint(dir: &Path, log: &dyn SaveSnapshot) -> Result<()> {
        let (folder, format) = (dir.join(FOLDER), Format::from_number(1)?);
        let state = fs::read_to_string(folder.join(STATE)).unwrap_or_default();
        if state.lines().next() != Some(&title(log.log_id(), format)) {
            return Ok(());
        }
        let (Some(mut checkpoint), Some(earlier)) = (log.checkpoint()?, log.checkpoint()?) else { return Ok(()) };
        let Some(index) = Index::load_sound(&folder, log, format, true)? else { return Ok(()) };

        let (mut names, mut keys) = (BTreeSet::new(), BTreeSet::new());
        for carried in earlier.carried() {
            match carried? {
                Carried::Finished(finished) => _ = names.insert(finished.workload.key.clone()),
                Carried::Receipt(key, _) => _ = keys.insert(key),
                Carried::Input(_) => {}
            }
        }
        let first = checkpoint.point();
        let finished = index.list_finished(None, first.seq()).map(|finished| Ok(Carried::Finished(finished?.into())));
        let is_missing = |carried: &Result<Carried>| match carried {
            Ok(Carried::Finished(finished)) => !names.contains(&finished.workload.key),
            Ok(Carried::Receipt(key, receipt)) => receipt.first <= first.seq() && !keys.contains(key),
            _ => true,
        };
        let mut missing = finished.chain(index.receipts()).filter(is_missing).peekable();
        if missing.peek().is_none() {
            return Ok(());
        }
        let facts = checkpoint.by_ref().collect::<Result<Vec<_>>>()?;
        let state = StateAt::new(first, checkpoint.digest(), facts);
        log.replace_checkpoint(state.carrying(checkpoint.carried().chain(missing)))
    }

    /// For an index that is about to start from a checkpoint of format 1.
    pub fn mark_lacking(&self) -> Result<()> {
        self.checked(self.db.insert([Space::Lacking as u8], &[][..])).map(drop)
    }

    /// Whether the checkpoint has gained what this index lacks, so that a rebuild would know more.
    pub(super) fn is_outdated_by(&self, log: &dyn History) -> Result<bool> {
        let is_lacking = self.checked(self.db.contains_key([Space::Lacking as u8]))?;
        Ok(is_lacking && log.checkpoint()?.is_some_and(|checkpoint| checkpoint.can_carry()))
    }

    fn receipts(&self) -> impl Iterator<Item = Result<Carried>> {
        self.db.scan_prefix([Space::Receipts as u8]).map(|row| {
            let (key, value) = self.checked(row)?;
            let read = key[1..].try_into().ok().zip(Receipt::from_bytes(&value));
            read.map(|(key, receipt)| Carried::Receipt(key, receipt)).ok_or_else(keys::malformed)
        })
    }
}
