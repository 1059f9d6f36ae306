//! Lets usher decide on a copy of a state that another scheduler made.

use std::ops::Bound;
use std::sync::Arc;

use usher_engine::model::{Body, Change, EvictionReason, Finished, Key, Kind, Record, Settings};
use usher_engine::{Archive, Driver, Journal, Live, Request, State};

use crate::Scope;
use crate::size::stop_report;

const CYCLES: usize = 10_000;

pub(super) struct Fork {
    driver: Driver,
    /// Of whole workloads, and of some pods.
    pub(super) evictions: Vec<(Key, EvictionReason)>,
    pub(super) cut_short: bool,
}

#[derive(Default)]
struct Evictions(Vec<(Key, EvictionReason)>);

impl Fork {
    /// Applies the changes and runs cycles until there are none. usher's victims stop at once. Those that the other
    /// scheduler is evicting never do, or its wait for them would look like a difference.
    pub(super) fn settled(state: &State, mut changes: Vec<Change>) -> Fork {
        let mut fork = Fork { driver: Driver::resume(state.clone()), evictions: Vec::new(), cut_short: true };
        changes.push(Change::Settings(Settings { wait_for_stop: true, ..Settings::default() }));
        fork.request(changes);
        for _ in (0..CYCLES).take_while(|_| usher_store::check_interest().is_ok()) {
            let mut evicted = Evictions::default();
            if !fork.driver.cycle(&mut evicted) {
                fork.cut_short = false;
                break;
            }
            fork.request(evicted.0.iter().filter_map(|(key, _)| stop_report(fork.state(), key)).collect());
            fork.evictions.append(&mut evicted.0);
        }
        fork
    }

    pub(super) fn state(&self) -> &State {
        self.driver.state()
    }

    pub(super) fn victims_of<'a>(&'a self, preemptor: &'a Key) -> impl Iterator<Item = &'a Key> {
        let is_for = move |reason: &_| matches!(reason, EvictionReason::Preempted { by, .. } if by == preemptor);
        self.evictions.iter().filter(move |(_, reason)| is_for(reason)).map(|(victim, _)| victim)
    }

    fn request(&mut self, changes: Vec<Change>) {
        let request = Request { time: self.state().position().time, changes, ..Request::default() };
        self.driver.submit(request, &mut Evictions::default()).expect("the changes are made from the state itself");
    }
}

pub(super) fn visible<'a>(state: &'a State, scope: &'a Scope) -> impl Iterator<Item = Live<'a>> {
    state.workloads(Bound::Unbounded).filter(|live| scope.sees(Kind::Workload, &live.workload().key))
}

impl Archive for Evictions {
    fn finished(&self, _: &Key) -> Option<Arc<Finished>> {
        None
    }
}

impl Journal for Evictions {
    fn append(&mut self, record: Record, _: Vec<Finished>) {
        let Body::Cycle(cycle) = record.body else { return };
        for effect in cycle.effects {
            self.0.extend(effect.workload().cloned().zip(effect.eviction().map(|eviction| eviction.reason.clone())));
        }
    }
}
