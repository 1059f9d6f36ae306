//! The records that mention one workload, read backwards.

use std::cell::OnceCell;

use usher_engine::model::{Key, Kind, Record, Seq};

use super::cycle::unless_gone;
use crate::{Past, Result};

/// How many records one search reads.
const RECORDS_READ: usize = 1000;

pub(super) struct Mentions<'a> {
    pub(super) past: &'a Past,
    pub(super) key: &'a Key,
    /// Earlier records are about another workload of the same name.
    pub(super) submitted: Seq,
    mentions: OnceCell<Vec<Seq>>,
}

impl<'a> Mentions<'a> {
    pub(super) fn new(past: &'a Past, key: &'a Key, submitted: Seq) -> Self {
        Mentions { past, key, submitted, mentions: OnceCell::new() }
    }

    /// From record `seq` back to its submission, or to the start of the log.
    pub(super) fn back_from(&self, seq: Seq) -> Result<impl Iterator<Item = Result<Record>> + '_> {
        let mentions = match self.mentions.get() {
            Some(mentions) => mentions,
            None => {
                let mentions = self.past.lookup().mentions(Kind::Workload, self.key)?;
                self.mentions.get_or_init(|| mentions)
            }
        };
        let own = mentions.iter().rev().skip_while(move |&&at| at > seq).take_while(|&&at| at >= self.submitted);
        Ok(own.take(RECORDS_READ).map_while(|&at| self.record(at).transpose()))
    }

    /// `None` before the start of the log.
    pub(super) fn record(&self, seq: Seq) -> Result<Option<Record>> {
        if seq == 0 {
            return Ok(None);
        }
        Ok(unless_gone(self.past.history().record(seq).map_err(Into::into))?.map(|entry| entry.record))
    }
}
