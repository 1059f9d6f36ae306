//! Drives the engine on a virtual clock. Every step checks the invariants, and a scenario ends by replaying its log.

mod build;
mod invariants;
mod journal;
mod outcomes;
mod separation;
mod waiting;

pub(crate) use build::*;
pub(crate) use journal::Log;
pub(crate) use serde_json::json;
pub(crate) use usher_engine::explain::*;
pub(crate) use usher_engine::model::*;
pub(crate) use usher_engine::rules::RULES;
use usher_engine::{Driver, Request, State};
pub(crate) use usher_engine::{Phase, Problem};
use usher_manifests::{Names, Reader};
use usher_store::{Append, MemoryLog};

/// More cycles than this with no input mean that they never stop.
const CYCLE_LIMIT: usize = 3000;

pub(crate) struct Scenario {
    driver: Driver,
    log: Log,
    now: Timestamp,
    /// Restored from the facts at the last check, to see that it folds the next records alike.
    restored: State,
}

pub(crate) fn key(name: &str) -> Key {
    Key::new("default", name)
}

pub(crate) fn deletion(kind: Kind, name: &str) -> Change {
    Change::Delete { kind, key: if kind.is_namespaced() { key(name) } else { Key::global(name) } }
}

pub(crate) fn read(docs: impl IntoIterator<Item = Doc>) -> Result<Vec<Change>, usher_manifests::Error> {
    let mut items = Vec::new();
    for Doc(doc) in docs {
        let name = doc["metadata"]["name"].as_str().filter(|_| doc["kind"] == "ClusterQueue");
        items.extend(name.map(|name| local_queue(name, name).0));
        items.push(doc);
    }
    let text = json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("scenario.json", text.as_bytes())?;
    let batch = reader.finish()?;
    assert_eq!(batch.skipped, []);
    Ok(batch.items.into_iter().map(|item| item.change).collect())
}

pub(crate) fn changes(docs: impl IntoIterator<Item = Doc>) -> Vec<Change> {
    read(docs).unwrap_or_else(|error| panic!("{error}"))
}

impl Scenario {
    /// These objects, and the flavor `default`.
    pub(crate) fn with(docs: impl IntoIterator<Item = Doc>) -> Scenario {
        Scenario::under_rules(RULES, docs)
    }

    pub(crate) fn under_rules(rules: u32, docs: impl IntoIterator<Item = Doc>) -> Scenario {
        let (mut log, now) = (Log::default(), Timestamp(0));
        let driver = Driver::start([7; 16], rules, now, &mut log);
        let mut scenario = Scenario { restored: driver.state().clone(), driver, log, now };
        scenario.apply_all([flavor("default")].into_iter().chain(docs));
        scenario
    }

    /// The same, but `default` places pods on racks and hosts.
    pub(crate) fn on_racks(docs: impl IntoIterator<Item = Doc>) -> Scenario {
        Scenario::with([topology(&["rack", HOST]), placing_flavor("default")].into_iter().chain(docs))
    }

    pub(crate) fn state(&self) -> &State {
        self.driver.state()
    }

    pub(crate) fn stored(&self) -> MemoryLog {
        let mut log = MemoryLog::default();
        self.log.records.iter().for_each(|record| _ = log.append(record).unwrap());
        log.commit().unwrap();
        log
    }

    pub(crate) fn apply(&mut self, doc: Doc) {
        self.apply_all([doc]);
    }

    /// As one request, so with no cycle in between.
    pub(crate) fn apply_all(&mut self, docs: impl IntoIterator<Item = Doc>) {
        self.request(changes(docs)).unwrap();
    }

    pub(crate) fn refusal_of(&mut self, docs: impl IntoIterator<Item = Doc>) -> Problem {
        self.request(changes(docs)).unwrap_err()
    }

    pub(crate) fn delete(&mut self, kind: Kind, name: &str) {
        self.request(vec![deletion(kind, name)]).unwrap();
    }

    pub(crate) fn signal(&mut self, name: &str, signal: Signal) {
        self.request(vec![Change::signal(key(name), signal)]).unwrap();
    }

    pub(crate) fn finish(&mut self, name: &str) {
        self.signal(name, Signal::Finish(Outcome::Succeeded));
    }

    pub(crate) fn confirm_stopped(&mut self, name: &str) {
        self.signal(name, Signal::Stopped);
    }

    pub(crate) fn confirm_shrunk(&mut self, name: &str) {
        self.signal(name, Signal::Shrunk(0));
    }

    pub(crate) fn answer(&mut self, name: &str, check: &str, state: CheckState) {
        self.signal(name, Signal::Check { check: check.into(), state, retry_after: None });
    }

    pub(crate) fn switch_to(&mut self, settings: Settings) {
        self.request(vec![Change::Settings(settings)]).unwrap();
    }

    pub(crate) fn upgrade(&mut self) {
        self.driver.switch_rules(RULES, self.now, &mut self.log);
        self.settle();
    }

    /// Logs a request, and runs cycles until they stop.
    pub(crate) fn request(&mut self, changes: Vec<Change>) -> Result<(), Problem> {
        let before = (self.driver.digest(), self.log.records.len());
        let request = Request { time: self.now, changes, ..Request::default() };
        if let Err(refused) = self.driver.submit(request, &mut self.log) {
            assert_eq!((self.driver.digest(), self.log.records.len()), before, "a refused request changed something");
            return Err(refused.problem);
        }
        self.settle();
        Ok(())
    }

    /// Moves the clock, stopping at each deadline on the way.
    pub(crate) fn pass(&mut self, seconds: u64) {
        let end = self.now + Span::seconds(seconds);
        while let Some(deadline) = self.state().next_deadline().filter(|&deadline| deadline <= end) {
            assert!(self.driver.tick(deadline, &mut self.log), "the deadline {deadline:?} was left behind");
            self.settle();
        }
        self.now = end;
    }

    /// With no input but time, every preemption is for the better: none is undone by another, so they soon stop.
    pub(crate) fn assert_preemptions_stop(&mut self) {
        let preemptions = |cluster: &Scenario| {
            let reasons = cluster.effects().filter_map(Effect::eviction).map(|eviction| &eviction.reason);
            reasons
                .filter(|reason| {
                    matches!(reason, EvictionReason::Preempted { .. } | EvictionReason::NodeFailures { .. })
                })
                .count()
        };
        self.switch_to(Settings::default());
        self.pass(1000);
        let settled = preemptions(self);
        self.pass(300);
        assert_eq!(preemptions(self), settled, "workloads go on being evicted");
    }

    fn settle(&mut self) {
        for _ in 0..CYCLE_LIMIT {
            let account = self.state().decide_with_account();
            assert_eq!(account.effects, self.state().decide(), "keeping an account changed the decision");
            self.check_restore(&account.effects);
            let (before, queues) = (invariants::overdrafts(self.state()), self.state().quota_holders().count());
            if !self.driver.cycle(&mut self.log) {
                return waiting::check(self.state(), &self.log);
            }
            // A deleted queue takes its quota out of its cohort when its last workload is released.
            if self.state().quota_holders().count() == queues {
                invariants::check_no_deeper(&before, self.state());
            }
            self.log.heads.push(account.heads);
        }
        panic!("cycles do not stop: {:#?}", self.log.cycles().rev().take(4).collect::<Vec<_>>());
    }

    fn check_restore(&mut self, effects: &[Effect]) {
        let digest = self.driver.digest();
        for record in &self.log.records[self.restored.position().seq as usize..] {
            self.restored.apply(record);
        }
        invariants::check_same_facts(self.driver.state(), &self.restored, "a restored state folded records otherwise");
        self.restored = State::restore(self.state().facts());
        invariants::check_same(self.driver.state(), &self.restored);
        assert_eq!(self.restored.digest(), digest, "a restored state has another digest");
        assert_eq!(self.restored.decide(), effects, "a restored state decides otherwise");
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.log.check_replay(self.driver.digest());
        } else if std::env::var_os("USHER_SHOW_LOG").is_some() {
            self.log.records.iter().for_each(|record| eprintln!("{record:?}"));
        }
    }
}
