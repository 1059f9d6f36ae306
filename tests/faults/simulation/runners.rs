//! Runners that claim devices, renew their leases, and sometimes die. Their answers may be lost like any other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use usher_api::writer::{Core, Write};
use usher_engine::model::{Change, Key, Lease, Name, Reporter, Signal, Span};
use usher_engine::{Live, State};

use super::Event;
use crate::build::GPU;

const TERM: Span = Span::seconds(20);

pub(super) struct Runners {
    rng: Rng,
    now: Instant,
    /// The claims whose runners run their work, with their devices. A runner starts only once it has seen its claim.
    running: BTreeMap<Name, (Key, Vec<Name>)>,
    dead: BTreeSet<Name>,
}

impl Runners {
    pub(super) fn new(rng: Rng) -> Runners {
        Runners { rng, now: Instant::now(), running: BTreeMap::new(), dead: BTreeSet::new() }
    }

    /// Some seconds pass, and now and then the server is paused for longer than a lease. Gives the lapses.
    pub(super) fn pass_time(&mut self, core: &Core) -> Vec<Write> {
        if self.rng.u8(..4) == 0 {
            self.now += Duration::from_secs(100);
        }
        let mut lapses = Vec::new();
        for _ in 0..self.rng.u8(1..30) {
            self.now += Duration::from_secs(1);
            lapses = core.lapses(self.now);
            for (id, (key, _)) in &self.running {
                assert!(core.renew(key, id, self.now), "{key} lost its claim while it ran");
            }
        }
        lapses
    }

    /// Any runner may try to claim a workload, whether or not another has. Its holder stops or dies.
    pub(super) fn act(&mut self, live: Live, is_told_to_stop: bool) -> Change {
        let (workload, held) =
            (live.workload().key.clone(), live.status().lease.as_ref().map(|lease| lease.id.clone()));
        let own = held.filter(|id| self.rng.u8(..4) > 0 && self.running.remove(id).is_some());
        self.dead.extend(own.clone());
        let (signal, claim) = match own.filter(|_| self.rng.bool()) {
            Some(id) => (if is_told_to_stop { Signal::Stopped } else { Signal::Finish(Default::default()) }, Some(id)),
            None => {
                let (id, devices) = (self.rng.u64(..).to_string().into(), ["0", "1", "2"].map(Name::from).into());
                let lease = Lease {
                    id,
                    term: TERM,
                    node: Some("n1".into()),
                    trusted: true,
                    resource: GPU.into(),
                    devices,
                    attached: false,
                };
                (Signal::Claim(Box::new(lease)), None)
            }
        };
        let reporter = Some(Box::new(Reporter { claim, trusted: true, ..Reporter::default() }));
        Change::Signal { workload, signal, uid: None, attempt: None, reporter }
    }

    /// Starts the runners whose claims have been granted, and checks that no two of them have one device.
    pub(super) fn check(&mut self, state: &State) -> Option<Event> {
        for live in state.leased() {
            let lease = live.status().lease.as_ref().filter(|lease| !self.dead.contains(&lease.id));
            self.running
                .extend(lease.map(|lease| (lease.id.clone(), (live.workload().key.clone(), lease.devices.clone()))));
        }
        let mut used = BTreeSet::new();
        for (key, devices) in self.running.values() {
            assert!(
                state.workload(key).is_some_and(|live| live.status().has_claimed_room()),
                "{key} runs with no room"
            );
            assert!(
                !devices.is_empty() && devices.iter().all(|device| used.insert(device)),
                "a device is in two live claims"
            );
        }
        (self.running.len() > 1).then_some(Event::TwoLiveClaims)
    }
}
