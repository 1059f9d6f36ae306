//! What a checkpoint carries: the finished workloads and idempotency keys of the records before it.

use std::collections::BTreeMap;
use std::iter::empty;

use usher_engine::State;
use usher_engine::model::{Body, Input, Key, Kind, Record, Seq};
use usher_store::{Carried, Entry, History, Reader, Receipt, SaveSnapshot, StateAt, Target};

use crate::{Result, restore};

/// It reads as it is consumed, so that it need not fit in memory.
type Stream = Box<dyn Iterator<Item = usher_store::Result<Carried>>>;

/// What the log's own checkpoint carries. For one of format 1, the archive in its directory stands in.
pub fn carried(history: &dyn History) -> Result<Stream> {
    carried_with(history, None)
}

/// Stores in a checkpoint of format 1 what `source`, which is that log or the one that it copies, has for it.
pub fn upgrade_checkpoint(log: &dyn SaveSnapshot, source: &dyn History) -> Result<()> {
    let Some(checkpoint) = log.checkpoint()?.filter(|checkpoint| !checkpoint.can_carry()) else { return Ok(()) };
    let mut carried = carried(source)?.peekable();
    if carried.peek().is_none() {
        return Ok(());
    }
    let (point, digest) = (checkpoint.point(), checkpoint.digest());
    let facts = checkpoint.collect::<usher_store::Result<Vec<_>>>()?;
    Ok(log.replace_checkpoint(StateAt::new(point, digest, facts).carrying(carried))?)
}

/// The records of the request that starts at record `first`, which had an idempotency key.
pub fn keyed_request(history: &dyn History, first: Seq) -> Result<Vec<Record>> {
    let start = history.first()?.position;
    let records: Box<dyn Iterator<Item = usher_store::Result<Record>>> = if first > start.seq {
        Box::new(history.records_after(first - 1)?.map(|entry| Ok(entry?.record)))
    } else {
        Box::new(carried(history)?.filter_map(move |carried| match carried {
            Ok(Carried::Input(record)) if record.seq >= first => Some(Ok(*record)),
            other => other.err().map(Err),
        }))
    };
    let mut request = Vec::new();
    for (seq, record) in (first..).zip(records) {
        let record = record?;
        if record.seq != seq {
            break;
        }
        let goes_on = matches!(&record.body, Body::Input { envelope, .. } if envelope.remaining > 0);
        request.push(record);
        if !goes_on {
            return Ok(request);
        }
    }
    Err(usher_store::Error::Gone { first: start }.into())
}

/// What a checkpoint at `until`, the end of a commit, has to carry. `archive` may hold the records already pruned.
pub fn carry_until(history: &dyn History, until: Seq, archive: Option<Reader>) -> Result<Stream> {
    let (first, now) = (history.first()?.seq(), history.last()?.position.time);
    let entries = || history.records_after(first).map(|records| (first..until).zip(records).map(|(_, entry)| entry));
    let mut deleted: BTreeMap<Key, Seq> = BTreeMap::new();
    for entry in entries()? {
        let record = entry?.record;
        if let Body::Input { input: Input::Delete { kind: Kind::Workload, key }, .. } = record.body {
            deleted.insert(key, record.seq);
        }
    }
    let still_counts = move |carried: &usher_store::Result<Carried>| match carried {
        Ok(Carried::Finished(finished)) => deleted.get(&finished.workload.key).is_none_or(|&seq| seq < finished.seq),
        Ok(Carried::Receipt(_, receipt)) => !receipt.has_expired(now),
        Ok(Carried::Input(record)) => now.since(record.time) < Receipt::LIFETIME,
        Err(_) => true,
    };
    let mut fold = Fold { state: restore(history, first)?, commit: Vec::new(), is_in_keyed_request: false };
    let later = entries()?.flat_map(move |entry| match entry {
        Ok(entry) => fold.add(entry).into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    });
    Ok(Box::new(carried_with(history, archive)?.chain(later).filter(still_counts)))
}

fn carried_with(history: &dyn History, archive: Option<Reader>) -> Result<Stream> {
    let Some(checkpoint) = history.checkpoint()? else { return Ok(Box::new(empty())) };
    let first = checkpoint.point();
    let reaches = |archive: &Reader| archive.locate(Target::Seq(first.seq())).is_ok_and(|point| point == first);
    if !checkpoint.can_carry()
        && let Some(archive) = archive.into_iter().chain(history.archive()?).find(reaches)
    {
        return carry_until(&archive, first.seq(), None);
    }
    Ok(Box::new(checkpoint.carried()))
}

struct Fold {
    state: State,
    /// Held back, because a receipt says where its commit ends.
    commit: Vec<Carried>,
    is_in_keyed_request: bool,
}

impl Fold {
    /// Gives what a whole commit leaves, once it ends.
    fn add(&mut self, Entry { record, ends_commit, .. }: Entry) -> Vec<Carried> {
        let (seq, time) = (record.seq, record.time);
        self.commit.extend(self.state.apply(&record).into_iter().map(|finished| Carried::Finished(finished.into())));
        if let Body::Input { envelope, .. } = &record.body {
            if let Some(used) = &envelope.idempotency {
                let receipt = Receipt { request: used.request, first: seq, last: seq, time };
                self.commit.push(Carried::Receipt(used.key, receipt));
            }
            let is_keyed = self.is_in_keyed_request || envelope.idempotency.is_some();
            self.is_in_keyed_request = is_keyed && envelope.remaining > 0;
            self.commit.extend(is_keyed.then(|| Carried::Input(record.into())));
        }
        if !ends_commit {
            return Vec::new();
        }
        for carried in &mut self.commit {
            if let Carried::Receipt(_, receipt) = carried {
                receipt.last = seq;
            }
        }
        std::mem::take(&mut self.commit)
    }
}
