//! What a run of records adds to the index.

use usher_engine::model::{Body, Effect, Eviction, EvictionReason, Finished, Input, Key, Kind, Position, Seq};

use super::Receipt;
use super::keys::{Event, EventKind};
use crate::{Entry, Point};

/// Consecutive records, in whole commits. The larger a batch is, the less each record costs.
pub struct Batch {
    pub(super) start: Point,
    pub(super) end: Point,
    /// False once a record was skipped or repeated.
    pub(super) consecutive: bool,
    pub(super) ends_commit: bool,
    pub(super) events: Vec<(Kind, Key, Event)>,
    pub(super) finished: Vec<(Seq, Finished)>,
    pub(super) receipts: Vec<([u8; 16], Receipt)>,
    /// How many of `receipts` know where their commit ends.
    closed_receipts: usize,
}

impl Batch {
    /// `start` is where the batch before it ends, or [`super::Index::covered`]. An index that covers nothing may
    /// start anywhere, as it must for a log that starts from a checkpoint.
    pub fn after(start: Point) -> Batch {
        Batch {
            start,
            end: start,
            consecutive: true,
            ends_commit: true,
            events: Vec::new(),
            finished: Vec::new(),
            receipts: Vec::new(),
            closed_receipts: 0,
        }
    }

    pub fn end(&self) -> Point {
        self.end
    }

    pub fn records(&self) -> u64 {
        self.end.seq().saturating_sub(self.start.seq())
    }

    /// Adds the next record, with the workloads that it retired.
    pub fn add(&mut self, entry: &Entry, finished: impl IntoIterator<Item = Finished>) {
        let Entry { record, hash, ends_commit } = entry;
        let (seq, time) = (record.seq, record.time);
        self.consecutive &= seq == self.end.seq() + 1;
        self.end = Point { position: Position { seq, time, ..self.end.position }, hash: *hash };
        match &record.body {
            Body::Genesis { .. } => {}
            Body::Input { input, envelope } => {
                self.add_input(input);
                let receipt = |request| Receipt { request, first: seq, last: seq, time };
                self.receipts.extend(envelope.idempotency.iter().map(|used| (used.key, receipt(used.request))));
            }
            Body::Cycle(cycle) => {
                self.end.position.cycle = cycle.number;
                cycle.effects.iter().for_each(|effect| self.add_effect(effect));
            }
        }
        self.finished.extend(finished.into_iter().map(|finished| (seq, finished)));
        self.ends_commit = *ends_commit;
        if *ends_commit {
            self.receipts[self.closed_receipts..].iter_mut().for_each(|(_, receipt)| receipt.last = seq);
            self.closed_receipts = self.receipts.len();
        }
    }

    fn add_input(&mut self, input: &Input) {
        match input {
            Input::Apply(object) => self.note(object.kind(), &object.key, EventKind::Mentioned),
            Input::Submit(workload) => self.mention(&workload.key),
            Input::Adopt { workload, observed } => {
                self.mention(workload);
                observed.eviction.iter().for_each(|eviction| self.mention_preemptor(eviction));
            }
            Input::Delete { kind: Kind::Workload, key } => self.note(Kind::Workload, key, EventKind::Deleted),
            Input::Delete { kind, key } => self.note(*kind, key, EventKind::Mentioned),
            Input::Signal { workload, .. } => self.mention(workload),
            Input::Tick | Input::Settings(_) | Input::Rules(_) | Input::StartupFiles(_) => {}
        }
    }

    fn add_effect(&mut self, effect: &Effect) {
        match effect {
            Effect::Scan { .. } => return,
            Effect::Evict { eviction, .. } => self.mention_preemptor(eviction),
            Effect::Shrink(shrink) => self.mention_preemptor(&shrink.eviction),
            _ => {}
        }
        effect.workload().into_iter().for_each(|workload| self.mention(workload));
    }

    fn mention_preemptor(&mut self, eviction: &Eviction) {
        if let EvictionReason::Preempted { by, .. } = &eviction.reason {
            self.mention(by);
        }
    }

    fn mention(&mut self, workload: &Key) {
        self.note(Kind::Workload, workload, EventKind::Mentioned);
    }

    fn note(&mut self, kind: Kind, key: &Key, what: EventKind) {
        self.events.push((kind, key.clone(), Event { seq: self.end.seq(), what }));
    }
}
