//! The real writer and store over a disk that fails, under clients that retry. A seed decides everything.

mod clients;
mod machine;
mod runners;

use std::collections::BTreeMap;
use std::panic::catch_unwind;

use clients::Clients;
use fastrand::Rng;
use machine::Machine;
use usher_api::writer::Core;
use usher_engine::model::{Digest, Timestamp};
use usher_store::{History, Point};

use crate::{seeds, try_each};

const STEPS: usize = 20;

#[test]
fn acknowledged_requests_happen_exactly_once_whatever_fails() {
    let (seeds, mut seen) = (seeds("USHER_SEEDS", 200), BTreeMap::<_, u64>::new());
    try_each(seeds.clone(), |seed| {
        World::new(seed, None).run().0.into_iter().for_each(|event| *seen.entry(event).or_default() += 1);
    });
    println!("seeds {seeds:?}: {seen:#?}");
    if seeds.count() >= 200 {
        let missed: Vec<_> = Event::ALL.iter().filter(|event| !seen.contains_key(event)).collect();
        assert!(missed.is_empty(), "no seed met {missed:?}");
    }
}

#[test]
fn a_seed_gives_the_same_history_each_time() {
    assert_eq!(World::new(3, None).run(), World::new(3, None).run());
}

#[test]
fn the_simulation_fails_without_the_sync_before_the_reply() {
    let fails = |seed, ignored| catch_unwind(|| World::new(seed, ignored).run()).is_err();
    for ignored in [".segment", "HEAD", "log"] {
        let seed = (0..100).find(|&seed| fails(seed, Some(ignored)));
        assert!(!fails(seed.unwrap_or_else(|| panic!("nothing misses the sync of {ignored}")), None));
    }
}

/// What the seeds must meet between them, or they prove little.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    FailedCommit,
    FailedRecovery,
    FailedSnapshot,
    FullDisk,
    RetryOfALoggedRequest,
    Eviction,
    RefusedStart,
    HarmlessFlip,
    Lapse,
    TwoLiveClaims,
}

impl Event {
    const ALL: [Event; 10] = {
        use Event::*;
        [
            FailedCommit,
            FailedRecovery,
            FailedSnapshot,
            FullDisk,
            RetryOfALoggedRequest,
            Eviction,
            RefusedStart,
            HarmlessFlip,
            Lapse,
            TwoLiveClaims,
        ]
    };
}

struct World {
    rng: Rng,
    machine: Machine,
    clients: Clients,
    core: Option<Core>,
    now: Timestamp,
    /// The last head that anyone was shown, with the digest of its state.
    shown: Option<(Point, Digest)>,
    events: Vec<Event>,
}

impl World {
    fn new(seed: u64, ignored_syncs: Option<&'static str>) -> World {
        let mut rng = Rng::with_seed(seed);
        let (machine, clients) = (Machine::new(rng.fork(), ignored_syncs), Clients::new(rng.fork()));
        World { rng, machine, clients, core: None, now: Timestamp(1_000_000), shown: None, events: Vec::new() }
    }

    fn run(mut self) -> (Vec<Event>, Point) {
        for _ in 0..STEPS {
            self.now.0 += self.rng.i64(-5_000..15_000);
            self.disturb();
            self.step();
        }
        self.machine.heal();
        self.clients.wind_down();
        while self.clients.are_waiting() {
            self.step();
        }
        self.cut_power();
        self.recover();
        let history = self.machine.history().unwrap();
        let verification = usher_replay::verify(&history, None, 1, &|_| ()).unwrap();
        assert!(verification.verified, "{verification:?}");
        self.clients.check_against(&history);
        (self.events, history.last().unwrap())
    }

    fn disturb(&mut self) {
        match self.rng.u8(..40) {
            0..8 => self.machine.arm_fault(),
            8 => self.cut_power(),
            // The process dies, and the kernel's cache lives on.
            9 => self.core = None,
            10 => self.flip_a_bit(),
            _ => {}
        }
    }

    fn step(&mut self) {
        let Some(core) = self.core.take().or_else(|| self.open()) else { return };
        self.events.extend(self.clients.runners.check(core.state()));
        let lapses = self.clients.runners.pass_time(&core);
        self.events.extend(lapses.first().map(|_| Event::Lapse));
        let (senders, mut writes) = self.clients.send(core.state());
        writes.extend(lapses);
        let (mut core, commit) = match core.commit(self.now, writes) {
            Ok(done) => done,
            Err(error) => return self.fail(Event::FailedCommit, &error),
        };
        self.events.extend((commit.counts.evictions > 0).then_some(Event::Eviction));
        for (client, outcome) in senders.into_iter().zip(commit.outcomes) {
            self.events.extend(self.clients.answer(client, outcome));
        }
        clients::check_quota(core.state());
        self.shown = Some((core.head(), core.state().clone().digest()));
        let snapshot = (self.rng.u8(..8) == 0).then(|| core.snapshot()).flatten();
        match snapshot.map(|snapshot| snapshot.save()) {
            Some(Err(error)) => self.fail(Event::FailedSnapshot, &error),
            _ => self.core = Some(core),
        }
    }

    fn open(&mut self) -> Option<Core> {
        let opened = Core::open(&mut self.machine, None, [7; 16], self.now);
        let core = opened.map_err(|error| self.fail(Event::FailedRecovery, &error)).ok()?;
        if let Some((head, digest)) = self.shown {
            let found = core.history().locate(usher_store::Target::Seq(head.seq()));
            assert_eq!(found.ok(), Some(head), "an acknowledged commit is lost");
            assert!(core.head() != head || core.state().clone().digest() == digest, "recovery gave another state");
        }
        clients::check_quota(core.state());
        Some(core)
    }

    /// Only what was injected may fail. A crash must never look like damage.
    fn fail(&mut self, event: Event, error: &dyn std::error::Error) {
        let is_full = error.to_string().contains(&std::io::ErrorKind::StorageFull.to_string());
        assert!(is_full || error.to_string().contains("simulated"), "{error}");
        self.events.push(if is_full { Event::FullDisk } else { event });
        self.machine.after_failure();
    }

    fn cut_power(&mut self) {
        self.core = None;
        self.machine.reboot();
    }

    /// Starts with no fault in the way, and stops again.
    fn recover(&mut self) {
        self.core = None;
        self.machine.heal();
        self.open().expect("a sound disk recovers");
    }

    /// Damage to the log is reported, and the operator goes over to a backup. Other files are dispensable.
    fn flip_a_bit(&mut self) {
        self.recover();
        let backup = self.machine.backup();
        let file = self.machine.flip_a_bit();
        let is_segment = file.ends_with(".segment");
        let verified = self.machine.history().and_then(|history| history.verify());
        assert_eq!(verified.is_err(), is_segment || file.ends_with("HEAD"), "after a flip in {file}: {verified:?}");
        if is_segment {
            let before = self.machine.contents();
            let error = Core::open(&mut self.machine, None, [7; 16], self.now).err().expect("damage stops a start");
            assert!(error.to_string().contains(&format!("{file} is damaged at byte")), "{error}");
            assert!(before == self.machine.contents(), "a refused start changed the files");
            self.machine = backup;
        }
        self.events.push(if is_segment { Event::RefusedStart } else { Event::HarmlessFlip });
    }
}
