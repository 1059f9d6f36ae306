//! Charges what each run holds to a row, while records are folded.

use std::ops::Bound;

use foldhash::HashMap;
use usher_engine::State;
use usher_engine::model::{
    Admission, AfterEviction, Body, Effect, Finished, Input, Key, Kind, Name, Outcome, Record, Reservation, Seq,
    Status, Timestamp, Workload,
};

use super::books::{Books, Holding, Run, Slot};
use super::{By, Senders};
use crate::Scope;
use crate::history::{ends_request, touch};
use crate::lookup::subject;

/// The key of workloads that lack the label or a sender.
const NONE: &str = "(none)";
const PRUNED: &str = "(pruned)";

pub(super) struct Ledger<'a> {
    by: By,
    scope: &'a Scope,
    senders: Senders,
    /// The start of each period, and the end of the last.
    cuts: Vec<Timestamp>,
    /// The period under way. Past the last, runs are followed only to learn whether they are lost.
    period: usize,
    runs: HashMap<Key, Run>,
    /// Those that the request under way may have changed.
    touched: Vec<Key>,
    ended: Vec<Finished>,
    have_quotas_changed: bool,
    has_volcano: bool,
    row_ids: HashMap<Name, usize>,
    /// By ClusterQueue.
    slot_ids: HashMap<Name, Vec<usize>>,
    books: Books,
}

impl<'a> Ledger<'a> {
    pub(super) fn open(state: &State, (by, scope): (By, &'a Scope), senders: Senders, cuts: Vec<Timestamp>) -> Self {
        let (runs, touched, ended, row_ids, slot_ids, books) = Default::default();
        let (period, have_quotas_changed, has_volcano) = (0, true, false);
        let mut ledger = Ledger {
            by,
            scope,
            senders,
            cuts,
            period,
            runs,
            touched,
            ended,
            have_quotas_changed,
            has_volcano,
            row_ids,
            slot_ids,
            books,
        };
        let running = state.workloads(Bound::Unbounded).filter(|live| live.status().reservation.is_some());
        ledger.touched.extend(running.map(|live| live.workload().key.clone()));
        ledger.settle(state, false);
        ledger
    }

    /// Admissions and evictions are counted only if `is_counted`.
    pub(super) fn apply(&mut self, state: &mut State, record: &Record, is_counted: bool) {
        while self.period + 2 < self.cuts.len() && self.cuts[self.period + 1] <= record.time {
            self.end_period();
        }
        match &record.body {
            Body::Input { input, .. } => {
                self.have_quotas_changed |= match subject(input) {
                    Some((Kind::ClusterQueue | Kind::VolcanoQueue, _)) => true,
                    Some((Kind::Node, _)) => self.has_volcano,
                    _ => matches!(input, Input::Rules(_)),
                };
                touch(&mut self.touched, record, state);
            }
            Body::Cycle(cycle) => {
                let moving =
                    cycle.effects.iter().filter(|effect| !matches!(effect, Effect::Wait { .. } | Effect::Scan { .. }));
                self.touched.extend(moving.filter_map(Effect::workload).cloned());
            }
            Body::Genesis { .. } => {}
        }
        if self.by == By::Sender {
            self.senders.note(record);
        }
        self.ended.append(&mut state.apply(record));
        if ends_request(record) {
            self.settle(state, is_counted);
        }
    }

    /// Books everything up to the end of the window.
    pub(super) fn close(&mut self) {
        while !self.is_closed() {
            self.end_period();
        }
        self.runs.retain(|_, run| !run.at_risk.is_empty());
    }

    pub(super) fn awaits_fates(&self) -> bool {
        !self.runs.is_empty()
    }

    pub(super) fn forget_runs_that_last(&mut self, head: &State) {
        self.runs.retain(|key, run| head.workload(key).is_none_or(|live| run_id(live.status()) != Some(run.id)));
    }

    pub(super) fn into_books(self) -> Books {
        self.books
    }

    fn is_closed(&self) -> bool {
        self.period + 1 == self.cuts.len()
    }

    fn end_period(&mut self) {
        let end = self.cuts[self.period + 1];
        #[expect(clippy::iter_over_hash_type, reason = "only sums come of it, and they are rounded")]
        for run in self.runs.values_mut() {
            self.books.book(run, self.period, end);
        }
        self.period += 1;
    }

    /// Looks at what a whole request has changed.
    fn settle(&mut self, state: &State, is_counted: bool) {
        let now = state.position().time.clamp(self.cuts[0], self.cuts[self.cuts.len() - 1]);
        if std::mem::take(&mut self.have_quotas_changed) && !self.is_closed() {
            self.note_quotas(state, now);
        }
        while let Some(Finished { workload, status, outcome, .. }) = self.ended.pop() {
            let held = status.reservation.as_deref();
            let is_known = |held: &Reservation| {
                self.runs
                    .get(&workload.key)
                    .is_some_and(|run| Some(run.id) == run_id(&status) && run.is_evicting == held.eviction.is_some())
            };
            if !held.is_some_and(is_known) {
                self.look_at(
                    &workload.key,
                    Some((&workload, &status, held.map(|held| &*held.admission))),
                    now,
                    is_counted,
                );
            }
            let is_lost =
                outcome == Outcome::Failed && status.eviction().is_some_and(|it| it.then != AfterEviction::Fail);
            self.end_run(&workload.key, now, is_lost);
        }
        let mut touched = std::mem::take(&mut self.touched);
        for key in touched.drain(..) {
            let live = state.workload(&key);
            let holding = live.and_then(|live| live.holding());
            // Volcano's implicit Queue comes with its first workload.
            if holding.as_ref().is_some_and(|held| !self.slot_ids.contains_key(&held.cluster_queue))
                && !self.is_closed()
            {
                self.note_quotas(state, now);
            }
            self.look_at(
                &key,
                live.map(|live| (&**live.workload(), live.status(), holding.as_deref())),
                now,
                is_counted,
            );
        }
        self.touched = touched;
    }

    /// `seen` is the workload with what it holds, unless it is gone.
    fn look_at(
        &mut self,
        key: &Key,
        seen: Option<(&Workload, &Status, Option<&Admission>)>,
        now: Timestamp,
        is_counted: bool,
    ) {
        let id = seen.and_then(|(_, status, _)| run_id(status));
        if let Some(run) = self.runs.get(key).filter(|run| Some(run.id) != id) {
            // Only an eviction ends a run whose workload lives on. Another scheduler's may never have been seen under way.
            let is_released = seen.is_some_and(|(_, status, _)| status.submitted == run.id.0);
            let is_lost = is_released || run.is_evicting;
            if is_released && !run.is_evicting && is_counted {
                rows(&run.holdings)
                    .for_each(|row| self.books.counts.entry((self.period, row)).or_default().evictions += 1);
            }
            self.end_run(key, now, is_lost);
        }
        let (Some(id), Some((workload, status, Some(holding))), false) = (id, seen, self.is_closed()) else {
            if let Some((run, (_, status, _))) = self.runs.get_mut(key).zip(seen) {
                run.is_evicting = status.eviction().is_some();
            }
            return;
        };
        let mut holdings = self.holdings(workload, status, holding);
        let own_row = holdings.is_empty().then(|| self.row(workload, status, (holding, NONE))).flatten();
        let is_new = !self.runs.contains_key(key);
        let run = self.runs.entry(key.clone()).or_insert_with(|| Run::new(id, now));
        self.books.give_back(run, self.period, now);
        for holding in &mut holdings {
            holding.borrowed = self.books.slots[holding.slot].charge(holding.amount, now);
        }
        let is_evicted = !std::mem::replace(&mut run.is_evicting, status.eviction().is_some()) && run.is_evicting;
        for row in rows(&holdings).chain(own_row).filter(|_| is_counted && (is_new || is_evicted)) {
            let counts = self.books.counts.entry((self.period, row)).or_default();
            let queued = status.waits_since();
            counts.waits.extend(status.reservation.as_ref().filter(|_| is_new).map(|held| held.at.since(queued)));
            counts.evictions += u64::from(is_evicted);
        }
        run.holdings = holdings;
    }

    fn end_run(&mut self, key: &Key, now: Timestamp, is_lost: bool) {
        let Some(mut run) = self.runs.remove(key) else { return };
        if !self.is_closed() {
            self.books.give_back(&mut run, self.period, now);
        }
        for (cell, area) in run.at_risk.into_iter().filter(|_| is_lost) {
            let lost = &mut self.books.hours.entry(cell).or_default().lost;
            *lost = lost.saturating_add(area);
        }
    }

    fn holdings(&mut self, workload: &Workload, status: &Status, holding: &Admission) -> Vec<Holding> {
        let mut holdings: Vec<Holding> = Vec::new();
        for held in &holding.pod_sets {
            let excess = status.reported().and_then(|reported| reported.excess.get(&held.name));
            for charge in &held.charges {
                let grown = excess.and_then(|excess| excess.get(&charge.resource)?.amount(&charge.resource));
                let amount = i128::from(charge.amount) + i128::from(grown.unwrap_or(0));
                if amount > 0 {
                    let slot = self.slot(&holding.cluster_queue, &charge.flavor, &charge.resource);
                    let known = holdings.first().filter(|_| self.by != By::Flavor).map(|first| first.row);
                    let row = known.unwrap_or_else(|| self.row(workload, status, (holding, &charge.flavor)));
                    holdings.push(Holding { row, slot, amount, borrowed: 0.0 });
                }
            }
        }
        holdings
    }

    fn row(&mut self, workload: &Workload, status: &Status, (holding, flavor): (&Admission, &str)) -> Option<usize> {
        let queue;
        let key = match &self.by {
            By::ClusterQueue => &holding.cluster_queue,
            By::Queue => {
                queue = workload.local_queue().to_string();
                queue.as_str()
            }
            By::Namespace => &workload.key.namespace,
            By::Flavor => flavor,
            By::Sender => self.senders.of(status.submitted).map_or(PRUNED, Name::as_str),
            By::Label(label) => workload.labels.get(label).map_or(NONE, Name::as_str),
        };
        let key = if key.is_empty() { NONE } else { key };
        let add = |ids: &mut HashMap<Name, usize>, keys: &mut Vec<Name>| {
            keys.push(key.into());
            *ids.entry(key.into()).or_insert(keys.len() - 1)
        };
        let known = self.row_ids.get(key).copied();
        self.scope
            .sees(Kind::Workload, &workload.key)
            .then(|| known.unwrap_or_else(|| add(&mut self.row_ids, &mut self.books.keys)))
    }

    fn slot(&mut self, queue: &Name, flavor: &Name, resource: &Name) -> usize {
        let slots = &mut self.books.slots;
        let is_it = |&&id: &&usize| slots[id].resource == *resource && slots[id].flavor == *flavor;
        if let Some(&id) = self.slot_ids.get(queue).and_then(|ids| ids.iter().find(is_it)) {
            return id;
        }
        slots.push(Slot::new(flavor.clone(), resource.clone(), self.cuts[0]));
        self.slot_ids.entry(queue.clone()).or_default().push(slots.len() - 1);
        slots.len() - 1
    }

    fn note_quotas(&mut self, state: &State, now: Timestamp) {
        for slot in &mut self.books.slots {
            slot.charge(0, now);
            slot.nominal = 0;
        }
        for queue in state.quota_holders().filter(|holder| !holder.is_cohort) {
            self.slot_ids.entry(queue.name.clone()).or_default();
            for quota in &queue.slots {
                let slot = self.slot(&queue.name, &quota.flavor, &quota.resource);
                self.books.slots[slot].nominal = quota.nominal;
            }
            self.has_volcano |= state.object(Kind::ClusterQueue, &Key::global(queue.name)).is_none();
        }
    }
}

fn run_id(status: &Status) -> Option<(Seq, u32)> {
    status.reservation.as_ref().map(|_| (status.submitted, status.attempt))
}

/// Each once.
fn rows(holdings: &[Holding]) -> impl Iterator<Item = usize> {
    let firsts =
        holdings.iter().enumerate().filter(|&(at, holding)| holdings[..at].iter().all(|it| it.row != holding.row));
    firsts.filter_map(|(_, holding)| holding.row)
}
