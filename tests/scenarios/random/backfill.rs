//! Random clusters in which workloads really end, to check what a policy promises.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::harness::*;

const QUEUES: [&str; 3] = ["a", "b", "c"];
const MINUTE: u64 = 60;

/// A cluster that is kept busy with small workloads, among which come a few large ones.
struct Traffic {
    rng: Rng,
    cluster: Scenario,
    places: bool,
    /// How long each really runs.
    runtimes: BTreeMap<String, u64>,
    minute: u64,
}

#[test]
fn backfill_by_declared_limits_never_delays_a_reserved_start() {
    let (mut reserved, mut backfilled) = (0, 0);
    for seed in super::seeds() {
        let mut traffic = Traffic::new(seed, Some(policy()));
        for _ in 0..20 {
            traffic.step(true);
            let (before, records) = (traffic.cluster.state().reservations(), traffic.cluster.records().len());
            // Only the first reservation yields to no other.
            let Some(first) = before.first() else { continue };
            traffic.submit(true, false);
            let passings: Vec<_> =
                traffic.cluster.admitted_since(records).flat_map(|head| &head.trial.reservations).collect();
            let only_backfill = passings.iter().all(|met| met.passing == Some(Passing::EndsInTime));
            let after = traffic.cluster.state().reservations();
            if let Some(now) = after.first().filter(|now| now.workload == first.workload && only_backfill) {
                assert!(now.start <= first.start, "seed {seed}: {first:?} was put off until {:?}", now.start);
                (reserved, backfilled) = (reserved + 1, backfilled + passings.len());
            }
        }
    }
    assert!(reserved > 0 && backfilled > 0, "{reserved} reservations were checked, and {backfilled} backfills");
}

/// With one queue and one priority nobody has a better right, so the first promise is kept to the end.
#[test]
fn a_workload_starts_by_the_time_that_its_reservation_gave() {
    let mut kept = 0;
    for seed in super::seeds() {
        let mut traffic = Traffic::of_one_queue(seed);
        (0..30).for_each(|_| traffic.step(true));
        let mut promised: BTreeMap<&Key, Timestamp> = BTreeMap::new();
        for record in traffic.cluster.records() {
            let Body::Cycle(cycle) = &record.body else { continue };
            for effect in &cycle.effects {
                match effect {
                    Effect::Reserve(reserve) => _ = promised.insert(&reserve.workload, reserve.start),
                    Effect::Unreserve(unreserve) => _ = promised.remove(&unreserve.workload),
                    Effect::Admit { workload, .. } => kept += usize::from(promised.remove(workload).is_some()),
                    _ => {}
                }
            }
            let next = traffic.cluster.records().get(record.seq as usize).map_or(record.time, |next| next.time);
            assert!(promised.values().all(|&start| next <= start), "seed {seed}: at {next:?}, {promised:?}");
        }
    }
    assert!(kept > 0);
}

#[test]
fn every_workload_that_can_fit_starts_in_the_end() {
    for (seed, has_policy) in super::seeds().flat_map(|seed| [(seed, false), (seed, true)]) {
        let mut traffic = Traffic::new(seed, has_policy.then(|| policy().set("spec.longWait", "20m")));
        (0..20).for_each(|_| traffic.step(seed % 2 == 0));
        let pending = traffic.cluster.in_phase(Phase::Pending).into_iter().map(str::to_owned);
        let (waiting, hopeless): (Vec<_>, Vec<_>) =
            pending.partition(|name| traffic.cluster.state().never_fits(&key(name)).is_none());
        // They would block a strict queue for good.
        hopeless.iter().for_each(|name| traffic.cluster.delete(Kind::Workload, name));
        let has_started =
            |traffic: &Traffic| waiting.iter().all(|name| traffic.cluster.admissions().contains(&&**name));
        while !has_started(&traffic) {
            assert!(traffic.minute < 3000, "seed {seed}: of {waiting:?} some never start");
            traffic.pass();
            // Without a policy, only the end of the traffic lets a large one in.
            if has_policy && traffic.cluster.in_phase(Phase::Pending).len() < waiting.len() + 2 {
                traffic.submit(seed % 2 == 0, false);
            }
        }
    }
}

impl Traffic {
    fn new(seed: u64, policy: Option<Doc>) -> Traffic {
        let mut rng = Rng::with_seed(seed);
        // The cohort has all the quota, so that no queue has a claim of its own that could pass a reservation for good.
        let flavors = &[("default", 0), ("spot", 0)][..rng.usize(1..3)];
        let mut docs = vec![cohort("top", 0).flavors(&[("default", rng.u32(12..20)), ("spot", 4)]).covering("cpu", 40)];
        for name in QUEUES {
            let doc = queue(name, 0).flavors(flavors).covering("cpu", 0).within("top");
            docs.push(if rng.u32(..4) == 0 { doc.strict() } else { doc });
        }
        Traffic::with(rng, docs.into_iter().chain(policy))
    }

    fn of_one_queue(seed: u64) -> Traffic {
        let mut rng = Rng::with_seed(seed);
        let queue = queue("a", rng.u32(12..20)).covering("cpu", 40);
        Traffic::with(rng, [queue, local_queue("b", "a"), local_queue("c", "a"), policy()])
    }

    fn with(mut rng: Rng, docs: impl IntoIterator<Item = Doc>) -> Traffic {
        let places = rng.u32(..3) > 0;
        let nodes = (0..4)
            .map(|index| node(&format!("n{index}"), ["r1", "r2"][index % 2], 4).set("status.allocatable.cpu", 10));
        let cluster = match places {
            true => Scenario::on_racks(nodes.chain([placing_flavor("spot")]).chain(docs)),
            false => Scenario::with([flavor("spot")].into_iter().chain(docs)),
        };
        Traffic { rng, cluster, places, runtimes: BTreeMap::new(), minute: 0 }
    }

    fn step(&mut self, declares: bool) {
        self.pass();
        let is_large = self.rng.u32(..4) == 0;
        self.submit(declares, is_large);
    }

    fn pass(&mut self) {
        let minutes = self.rng.u64(1..8);
        self.cluster.pass(minutes * MINUTE);
        self.minute += minutes;
        let ran = |name: &str| Timestamp((self.minute * MINUTE * 1000) as i64).since(self.cluster.reservation(name).at);
        let is_done = |name: &&str| ran(name) >= Span::seconds(self.runtimes[*name]);
        let done: Vec<String> = self.cluster.running().into_iter().filter(is_done).map(str::to_owned).collect();
        done.iter().for_each(|name| self.cluster.finish(name));
    }

    fn submit(&mut self, declares: bool, is_large: bool) {
        let (name, runtime) = (format!("w{}", self.runtimes.len()), MINUTE * self.rng.u64(1..40));
        let (count, gpus) = if is_large { (self.rng.u32(2..5), self.rng.u32(2..5)) } else { (1, self.rng.u32(1..4)) };
        let main = pods("main", count, 0).requesting(json!({GPU: gpus, "cpu": self.rng.u32(1..4)}));
        let mut pod_sets = vec![if self.places && self.rng.bool() { main.required("rack") } else { main }];
        pod_sets.extend((is_large && self.rng.bool()).then(|| pods("launcher", 1, 1)));
        let doc = gang(&name, QUEUES[self.rng.usize(..3)], pod_sets).grace(self.rng.u32(..2) * 30);
        let limit = format!("{}s", runtime * self.rng.u64(1..4));
        self.runtimes.insert(name, runtime);
        self.cluster.apply(if declares { doc.limited_to(&limit) } else { doc });
    }
}
