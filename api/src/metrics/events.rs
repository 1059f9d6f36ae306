//! Notes each step in a workload's life as the writer logs it.

use std::ops::Bound;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use usher_engine::State;
use usher_engine::model::{
    Admission, AfterEviction, EvictionReason, Finished, Key, Kind, Name, PreemptionCause, PriorityRef, Readiness, Seq,
    Span, Status, Timestamp, Workload,
};
use usher_replay::codes::ReasonCode;
use usher_replay::eviction_codes;

#[derive(Debug)]
pub(crate) enum Event {
    Of(Owners, Step),
    /// A cycle that tried a workload, and whether it admitted one.
    Attempt(bool, Duration),
}

/// Whose series a step counts in.
#[derive(Clone, Debug)]
pub(crate) struct Owners {
    pub(super) cluster_queue: Name,
    pub(super) local_queue: Key,
    pub(super) priority_class: Name,
}

#[derive(Debug)]
pub(crate) enum Step {
    Reserved {
        waited: Span,
    },
    Admitted {
        waited: Span,
        for_checks: Option<Span>,
        cohorts: Vec<Name>,
    },
    Ready {
        waited: Span,
        since_admission: Span,
    },
    Evicted {
        codes: (ReasonCode, &'static str),
        is_first: bool,
    },
    /// Of the preemptor.
    Preempted(PreemptionCause),
    Stopped {
        reason: ReasonCode,
        after: Span,
    },
    Lost {
        admission: Arc<Admission>,
        held_for: Span,
    },
    Finished {
        ran_for: Option<Span>,
    },
}

/// Remembers what it last saw of each workload that holds quota.
pub(crate) struct Tracker {
    runs: HashMap<Key, Run>,
    pub(crate) events: Vec<Event>,
}

struct Run {
    /// Its workload's first record, and its attempt.
    id: (Seq, u32),
    owners: Owners,
    admission: Arc<Admission>,
    since: Timestamp,
    is_admitted: bool,
    was_ready: bool,
    /// Its reason and time, and whether the work is to be done again.
    eviction: Option<(ReasonCode, Timestamp, bool)>,
}

impl Tracker {
    /// What has happened in `state` so far gives no events.
    pub(crate) fn after(state: &State) -> Tracker {
        let mut tracker = Tracker { runs: HashMap::default(), events: Vec::new() };
        state.workloads(Bound::Unbounded).for_each(|live| tracker.follow(state, live.workload(), live.status()));
        Tracker { events: Vec::new(), ..tracker }
    }

    /// After a request or a cycle that named `touched` and ended `finished`.
    pub(crate) fn look(
        &mut self,
        state: &State,
        touched: impl Iterator<Item = Key>,
        finished: impl Iterator<Item = Finished>,
    ) {
        for Finished { workload, status, time, .. } in finished {
            self.follow(state, &workload, &status);
            let local =
                state.object(Kind::LocalQueue, &workload.local_queue()).and_then(|it| super::gauges::target(it));
            let owners = self.runs.remove(&workload.key).map(|run| run.owners);
            let owners = owners.or_else(|| Some(Owners::of(state, &workload, local?)));
            let ran_for =
                status.reservation.as_ref().and_then(|held| held.admitted_at).map(|at| status.ran_for + time.since(at));
            self.events.extend(owners.map(|owners| Event::Of(owners, Step::Finished { ran_for })));
        }
        for key in touched {
            match state.workload(&key) {
                Some(live) => self.follow(state, live.workload(), live.status()),
                None => drop(self.runs.remove(&key)),
            }
        }
        // A gang goes with its last Pod, and no record names it.
        if self.runs.len() > 2 * state.workload_count() {
            self.runs.retain(|key, _| state.workload(key).is_some());
        }
    }

    fn follow(&mut self, state: &State, workload: &Workload, status: &Status) {
        let (id, now) = ((status.submitted, status.attempt), state.position().time);
        if self.runs.get(&workload.key).is_some_and(|run| run.id != id || status.reservation.is_none()) {
            let mut run = self.runs.remove(&workload.key).expect("it was just seen");
            if run.id.0 == id.0 {
                self.evict(state, &mut run, status);
                self.release(run, now);
            }
        }
        let Some(held) = &status.reservation else { return };
        let queued = status.waits_since();
        let mut run = self.runs.remove(&workload.key).unwrap_or_else(|| {
            let owners = Owners::of(state, workload, &held.admission.cluster_queue);
            self.events.push(Event::Of(owners.clone(), Step::Reserved { waited: held.at.since(queued) }));
            Run {
                id,
                owners,
                admission: held.admission.clone(),
                since: held.at,
                is_admitted: false,
                was_ready: false,
                eviction: None,
            }
        });
        run.admission = held.admission.clone();
        if let Some(at) = held.admitted_at.filter(|_| !run.is_admitted) {
            let cohorts = state.cohorts_above(&run.owners.cluster_queue).cloned().collect();
            let for_checks = (!status.checks.is_empty()).then(|| at.since(held.at));
            self.events
                .push(Event::Of(run.owners.clone(), Step::Admitted { waited: at.since(queued), for_checks, cohorts }));
            run.is_admitted = true;
        }
        if let Some(at) = held.admitted_at.filter(|_| !run.was_ready && held.readiness != Readiness::Starting) {
            self.events.push(Event::Of(
                run.owners.clone(),
                Step::Ready { waited: now.since(queued), since_admission: now.since(at) },
            ));
            run.was_ready = true;
        }
        if held.eviction.is_some() {
            self.evict(state, &mut run, status);
        }
        self.runs.insert(workload.key.clone(), run);
    }

    /// Another scheduler's eviction may be over by the time that it is recorded.
    fn evict(&mut self, state: &State, run: &mut Run, status: &Status) {
        let eviction = status.eviction().or(status.last_eviction.as_deref()).filter(|it| it.at >= run.since);
        let Some(eviction) = eviction.filter(|_| run.eviction.is_none()) else { return };
        let codes = eviction_codes(&eviction.reason, run.was_ready);
        run.eviction = Some((codes.0.clone(), eviction.at, eviction.then != AfterEviction::Fail));
        self.events.push(Event::Of(
            run.owners.clone(),
            Step::Evicted { codes, is_first: status.evictions.max(run.id.1) <= 1 },
        ));
        if let EvictionReason::Preempted { cause, by } = &eviction.reason
            && let Some((by, queue)) = state.workload(by).and_then(|by| Some((by, by.cluster_queue()?)))
        {
            self.events.push(Event::Of(Owners::of(state, by.workload(), queue), Step::Preempted(*cause)));
        }
    }

    fn release(&mut self, Run { owners, admission, since, eviction, .. }: Run, now: Timestamp) {
        let Some((reason, at, is_lost)) = eviction else { return };
        self.events
            .extend(is_lost.then(|| Event::Of(owners.clone(), Step::Lost { admission, held_for: now.since(since) })));
        self.events.push(Event::Of(owners, Step::Stopped { reason, after: now.since(at) }));
    }
}

impl Owners {
    /// A class that does not exist gives no label, or any submitter could mint them.
    fn of(state: &State, workload: &Workload, cluster_queue: &Name) -> Owners {
        let class = match &workload.spec.terms.priority_class {
            Some(PriorityRef::WorkloadPriorityClass(name)) => {
                state.object(Kind::WorkloadPriorityClass, &Key::global(name.clone()))
            }
            Some(PriorityRef::PriorityClass(name)) => state.object(Kind::PriorityClass, &Key::global(name.clone())),
            Some(PriorityRef::GlobalDefault) | None => None,
        };
        let priority_class = class.map(|class| class.key.name.clone()).unwrap_or_default();
        Owners { cluster_queue: cluster_queue.clone(), local_queue: workload.local_queue(), priority_class }
    }
}
