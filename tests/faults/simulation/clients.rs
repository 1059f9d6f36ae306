//! Clients that send each request until they hear an answer, and remember what they heard.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;
use std::sync::LazyLock;

use fastrand::Rng;
use usher_api::writer::{Outcome, Write};
use usher_engine::model::{Body, Change, Idempotency, Key, Kind, Seq, Signal};
use usher_engine::{Phase, State};
use usher_store::History;

use super::Event;
use super::runners::Runners;
use crate::build::{flavor, local_queue, queue, workload};
use crate::changes;

const CLIENTS: usize = 3;
/// Two queues share them. One request moves quota from one to the other, so half of it would show.
const GPUS: u32 = 3;

static SPLITS: LazyLock<Vec<Vec<Change>>> = LazyLock::new(|| {
    let member = |name, gpus| queue(name, gpus).within("lab").preempts("LowerPriority").reclaims("Any");
    (0..=GPUS).map(|gpus| changes([member("a", gpus), member("b", GPUS - gpus)])).collect()
});
static FIXTURES: LazyLock<Vec<Change>> =
    LazyLock::new(|| changes([flavor("default"), local_queue("a", "a"), local_queue("b", "b")]));
static WORKLOADS: LazyLock<Vec<Change>> = LazyLock::new(|| {
    let shapes = [("a", 1, 0), ("a", 2, 1), ("a", 1, 2), ("b", 1, 0), ("b", 2, 0), ("b", 1, 1)];
    shapes
        .iter()
        .flat_map(|&(queue, gpus, rank)| changes([workload("w", queue, gpus).priority(rank).grace(10)]))
        .collect()
});

pub(super) struct Clients {
    rng: Rng,
    pub(super) runners: Runners,
    unanswered: [Option<Write>; CLIENTS],
    made: u128,
    is_winding_down: bool,
    /// The first record of each request that was answered as logged.
    acknowledged: BTreeMap<[u8; 16], Seq>,
}

impl Clients {
    pub(super) fn new(mut rng: Rng) -> Clients {
        Clients {
            runners: Runners::new(rng.fork()),
            rng,
            unanswered: Default::default(),
            made: 0,
            is_winding_down: false,
            acknowledged: BTreeMap::new(),
        }
    }

    /// The writes of one commit, and who sent each. An impatient client has two tries in it.
    pub(super) fn send(&mut self, state: &State) -> (Vec<usize>, Vec<Write>) {
        let senders: Vec<usize> = (0..self.rng.usize(1..3)).map(|_| self.rng.usize(..CLIENTS)).collect();
        let mut sent = Vec::new();
        for client in senders {
            if self.unanswered[client].is_none() && !self.is_winding_down {
                self.unanswered[client] = Some(self.new_write(state));
            }
            sent.extend(self.unanswered[client].clone().map(|write| (client, write)));
        }
        sent.into_iter().unzip()
    }

    /// Some answers are lost on the way. What they said must hold all the same.
    pub(super) fn answer(&mut self, client: usize, outcome: Outcome) -> Option<Event> {
        let key = self.unanswered[client].as_ref()?.idempotency.as_ref()?.key;
        let (first, event) = match outcome {
            Outcome::Done(receipt) => (receipt.records.map(|records| *records.start()), None),
            Outcome::Retried { receipt, .. } => (Some(receipt.first), Some(Event::RetryOfALoggedRequest)),
            Outcome::Refused(_) => (None, None),
            Outcome::Unmet(_) | Outcome::KeyReused => panic!("{outcome:?}"),
        };
        let earlier = self.acknowledged.get(&key).copied();
        assert!(earlier.is_none() || earlier == first, "a retry got another answer");
        self.acknowledged.extend(first.map(|first| (key, first)));
        if self.rng.u8(..6) > 0 {
            self.unanswered[client] = None;
        }
        event
    }

    pub(super) fn wind_down(&mut self) {
        self.is_winding_down = true;
    }

    pub(super) fn are_waiting(&self) -> bool {
        self.unanswered.iter().any(Option::is_some)
    }

    /// The log holds each acknowledged request once, where its answer said, and no other.
    pub(super) fn check_against(&self, history: &dyn History) {
        let mut logged = BTreeMap::new();
        for record in history.records_after(0).unwrap().map(|entry| entry.unwrap().record) {
            if let Body::Input { envelope, .. } = record.body
                && let Some(used) = envelope.idempotency
            {
                assert_eq!(logged.insert(used.key, record.seq), None, "record {} repeats a request", record.seq);
            }
        }
        assert_eq!(logged, self.acknowledged);
    }

    fn new_write(&mut self, state: &State) -> Write {
        self.made += 1;
        let id = self.made.to_le_bytes();
        Write {
            idempotency: Some(Idempotency { key: id, request: id }),
            changes: self.changes(state),
            ..Write::default()
        }
    }

    fn changes(&mut self, state: &State) -> Vec<Change> {
        let split = &SPLITS[self.rng.usize(..SPLITS.len())];
        if state.objects(Kind::ClusterQueue, Unbounded).next().is_none() {
            return [&FIXTURES[..], split].concat();
        }
        let live = self.rng.choice(state.workloads(Unbounded).collect::<Vec<_>>());
        let holders = state.workloads(Unbounded).filter(|live| live.status().reservation.is_some());
        if let Some(live) = self.rng.choice(holders.collect::<Vec<_>>()).filter(|_| self.rng.u8(..5) < 2) {
            return vec![self.runners.act(live, live.status().phase() == Phase::Evicting)];
        }
        match (self.rng.u8(..10), live.map(|live| (live.workload().key.clone(), live.status().phase()))) {
            (0..2, _) => split.clone(),
            (2..5, Some((key, Phase::Evicting))) => vec![unclaimed(key, Signal::Stopped)],
            (2..4, Some((key, _))) => vec![unclaimed(key, Signal::Finish(Default::default()))],
            (4, Some((key, _))) => vec![Change::Delete { kind: Kind::Workload, key }],
            _ => {
                let mut change = WORKLOADS[self.rng.usize(..WORKLOADS.len())].clone();
                if let Change::Submit { workload, .. } = &mut change {
                    workload.key = Key::new("default", format!("w{}", self.made));
                }
                vec![change]
            }
        }
    }
}

/// As a runner that claims nothing sends it.
fn unclaimed(workload: Key, signal: Signal) -> Change {
    Change::Signal { workload, signal, uid: None, attempt: None, reporter: Some(Box::default()) }
}

/// No quota is made or lost, and no more runs than there is.
pub(super) fn check_quota(state: &State) {
    let queues = state.quota_holders().filter(|holder| !holder.is_cohort);
    let quota: i128 = queues.flat_map(|queue| queue.slots).map(|slot| slot.total).sum();
    assert!([0, GPUS.into()].contains(&quota), "half of a request was applied");
    let running = state.workloads(Unbounded).filter(|live| live.status().phase() == Phase::Admitted);
    let held = running.flat_map(|live| &live.status().reservation).flat_map(|held| &held.admission.pod_sets);
    let used: i128 = held.flat_map(|pod_set| &pod_set.charges).map(|charge| i128::from(charge.amount)).sum();
    assert!(used <= quota, "{used} GPUs are in use");
}
