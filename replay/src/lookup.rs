//! What a state does not hold: finished workloads, and the records that mention an object.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::{Arc, Mutex, PoisonError};

use usher_engine::State;
use usher_engine::model::{Body, Effect, EvictionReason, Finished, Input, Key, Kind, Record, Seq};
use usher_store::{Carried, History};

use crate::Result;
use crate::restore::{check_rules, restore};

/// A server answers from its index, and an offline reader by reading the log.
pub trait Lookup: Send + Sync {
    /// The workload that had finished under this name at position `at`, unless it had been deleted by then.
    fn finished(&self, key: &Key, at: Seq) -> Result<Option<Finished>>;

    /// All that [`Lookup::finished`] would find after the key `after`, in key order.
    fn list_finished<'a>(&'a self, after: Option<&Key>, at: Seq) -> Box<dyn Iterator<Item = Result<Finished>> + 'a>;

    /// The records in which [`mentioned`] finds this object, in rising order.
    fn mentions(&self, kind: Kind, key: &Key) -> Result<Vec<Seq>>;
}

/// The objects that a record is about. A cycle is about its workloads and their preemptors, but not their scans.
pub fn mentioned(record: &Record) -> Vec<(Kind, &Key)> {
    match &record.body {
        Body::Genesis { .. } => Vec::new(),
        Body::Input { input, .. } => subject(input).into_iter().collect(),
        Body::Cycle(cycle) => {
            let effects = cycle.effects.iter().filter(|effect| !matches!(effect, Effect::Scan { .. }));
            effects
                .flat_map(|effect| effect.workload().into_iter().chain(preemptor(effect)))
                .map(|key| (Kind::Workload, key))
                .collect()
        }
    }
}

pub(crate) fn subject(input: &Input) -> Option<(Kind, &Key)> {
    match input {
        Input::Apply(object) => Some((object.kind(), &object.key)),
        Input::Submit(workload) => Some((Kind::Workload, &workload.key)),
        Input::Adopt { workload, .. } | Input::Signal { workload, .. } => Some((Kind::Workload, workload)),
        Input::Delete { kind, key } => Some((*kind, key)),
        Input::Tick | Input::Settings(_) | Input::Rules(_) | Input::StartupFiles(_) => None,
    }
}

pub(crate) fn preemptor(effect: &Effect) -> Option<&Key> {
    if let EvictionReason::Preempted { by, .. } = &effect.eviction()?.reason { Some(by) } else { None }
}

/// Answers by reading the log, as far as it is asked to.
pub(crate) struct LogScan {
    history: Arc<dyn History>,
    folded: Mutex<Option<Folded>>,
    /// Up to a record, the mentions of all but workloads and Pods. They are few, and an answer asks for many of them.
    of_objects: Mutex<(Seq, Mentions)>,
}

type Mentions = BTreeMap<(Kind, Key), Vec<Seq>>;

struct Folded {
    state: State,
    /// Each name's finished workloads, with the record that deleted each.
    ends: BTreeMap<Key, Vec<(Finished, Option<Seq>)>>,
}

impl LogScan {
    pub(crate) fn new(history: Arc<dyn History>) -> LogScan {
        LogScan { history, folded: Mutex::new(None), of_objects: Mutex::default() }
    }

    /// The first workload from `start` on that stands finished at `at`, looking no further than `end`.
    fn first_finished(&self, range: (Bound<&Key>, Bound<&Key>), at: Seq) -> Result<Option<Finished>> {
        let mut guard = self.folded.lock().unwrap_or_else(PoisonError::into_inner);
        let mut folded = match guard.take() {
            Some(folded) => folded,
            None => Folded::at_start(&*self.history)?,
        };
        folded.extend(&*self.history, at)?;
        let stands =
            |(finished, deleted): &&(Finished, Option<Seq>)| finished.seq <= at && deleted.is_none_or(|seq| seq > at);
        let found =
            folded.ends.range(range).flat_map(|(_, ends)| ends).find(stands).map(|(finished, _)| finished.clone());
        *guard = Some(folded);
        Ok(found)
    }
}

impl Folded {
    fn at_start(history: &dyn History) -> Result<Folded> {
        let mut ends = BTreeMap::new();
        for carried in crate::carried(history)? {
            if let Carried::Finished(finished) = carried? {
                ends.insert(finished.workload.key.clone(), vec![(*finished, None)]);
            }
        }
        Ok(Folded { state: restore(history, history.first()?.seq())?, ends })
    }

    fn extend(&mut self, history: &dyn History, until: Seq) -> Result<()> {
        let from = self.state.position().seq;
        if from >= until {
            return Ok(());
        }
        for (_, entry) in (from..until).zip(history.records_after(from)?) {
            let record = entry?.record;
            check_rules(&record)?;
            if let Body::Input { input: Input::Delete { kind: Kind::Workload, key }, .. } = &record.body
                && let Some((_, deleted @ None)) = self.ends.get_mut(key).and_then(|ends| ends.last_mut())
            {
                *deleted = Some(record.seq);
            }
            for finished in self.state.apply(&record) {
                self.ends.entry(finished.workload.key.clone()).or_default().push((finished, None));
            }
        }
        Ok(())
    }
}

impl Lookup for LogScan {
    fn finished(&self, key: &Key, at: Seq) -> Result<Option<Finished>> {
        self.first_finished((Bound::Included(key), Bound::Included(key)), at)
    }

    fn list_finished<'a>(&'a self, after: Option<&Key>, at: Seq) -> Box<dyn Iterator<Item = Result<Finished>> + 'a> {
        let mut after = after.cloned();
        Box::new(std::iter::from_fn(move || {
            let start = after.as_ref().map_or(Bound::Unbounded, Bound::Excluded);
            let next = self.first_finished((start, Bound::Unbounded), at).transpose()?;
            after = next.as_ref().ok().map(|finished| finished.workload.key.clone());
            Some(next)
        }))
    }

    fn mentions(&self, kind: Kind, key: &Key) -> Result<Vec<Seq>> {
        let is_kept = |kind| !matches!(kind, Kind::Workload | Kind::Pod | Kind::PodGroup | Kind::NodeUsage);
        let (scanned, of_objects) = &mut *self.of_objects.lock().unwrap_or_else(PoisonError::into_inner);
        let (first, mut seqs) = (self.history.first()?.seq(), Vec::new());
        for entry in self.history.records_after(if is_kept(kind) { first.max(*scanned) } else { first })? {
            let record = entry?.record;
            let mentioned = mentioned(&record);
            seqs.extend(mentioned.contains(&(kind, key)).then_some(record.seq));
            for (kind, key) in mentioned.into_iter().filter(|(kind, _)| is_kept(*kind) && record.seq > *scanned) {
                of_objects.entry((kind, key.clone())).or_default().push(record.seq);
            }
            *scanned = record.seq.max(*scanned);
        }
        Ok(if is_kept(kind) { of_objects.get(&(kind, key.clone())).cloned().unwrap_or_default() } else { seqs })
    }
}
