//! Large and awkward gangs cost a bounded count of steps, and those that fit still start.

use fastrand::Rng;
use usher_engine::{Driver, Request};

use crate::harness::*;

/// The cycle's budget, and the searches that are let finish once it is spent.
const STEPS_PER_CYCLE: u64 = 100_000_000;

/// A driver with none of a scenario's checks, which cost too much at this size.
struct Large {
    driver: Driver,
    log: Log,
    now: Timestamp,
}

impl Large {
    /// Racks of 16 nodes of 8 GPUs, and a queue that preempts.
    fn of(nodes: u32) -> Large {
        let (mut log, now) = (Log::default(), Timestamp(0));
        let mut cluster = Large { driver: Driver::start([7; 16], RULES, now, &mut log), log, now };
        let node =
            |index: u32| node(&format!("n{index}"), &format!("r{}", index / 16), 8).set("status.allocatable.cpu", 192);
        let queue = queue("q", 1_000_000).covering("cpu", 10_000_000).preempts("LowerPriority");
        cluster.apply((0..nodes).map(node).chain([topology(&["rack", HOST]), placing_flavor("default"), queue]));
        cluster
    }

    /// A gang needs a rack, and may not preempt one node's workload in each. With the steps that it took to tell.
    fn with_a_blocked_gang() -> (Large, u64) {
        let mut cluster = Large::of(800);
        cluster.apply((0..800).map(|index| pinned(index, 8).priority(if index % 16 == 0 { 2 } else { 0 })));
        let steps = cluster.apply([gang("gang", "q", [pods("main", 16, 8).required("rack")]).priority(1)]);
        (cluster, steps)
    }

    fn apply(&mut self, docs: impl IntoIterator<Item = Doc>) -> u64 {
        self.request(changes(docs))
    }

    /// Returns the steps of the cycles that follow.
    fn request(&mut self, changes: Vec<Change>) -> u64 {
        let start = self.driver.steps();
        self.driver.submit(Request { time: self.now, changes, ..Request::default() }, &mut self.log).unwrap();
        self.driver.tick(self.now, &mut self.log);
        loop {
            let (before, ran) = (self.driver.steps(), self.driver.cycle(&mut self.log));
            assert!(
                self.driver.steps() - before < STEPS_PER_CYCLE,
                "a cycle took {} steps",
                self.driver.steps() - before
            );
            if !ran {
                return self.driver.steps() - start;
            }
        }
    }

    fn pass(&mut self, seconds: u64) -> u64 {
        self.now = self.now + Span::seconds(seconds);
        self.request(Vec::new())
    }

    fn phase(&self, name: &str) -> Phase {
        self.driver.state().workload(&key(name)).unwrap().status().phase()
    }

    fn evictions(&self) -> usize {
        self.log.cycles().flat_map(|cycle| &cycle.effects).filter(|effect| effect.eviction().is_some()).count()
    }
}

fn awkward(rng: &mut Rng, pod_sets: u32, count: u32) -> Vec<Doc> {
    let pod_set =
        |index| pods(&format!("p{index}"), count, 0).requesting(json!({GPU: rng.u32(1..6), "cpu": rng.u32(20..110)}));
    (0..pod_sets).map(pod_set).collect()
}

fn pinned(index: u32, gpus: u32) -> Doc {
    workload(&format!("w{index}"), "q", gpus)
        .set("spec.podSets.0.template.spec.nodeSelector", json!({HOST: format!("n{index}")}))
}

#[test]
fn gangs_of_any_shape_stay_within_the_budget() {
    for seed in 0..4 {
        let mut rng = Rng::with_seed(seed);
        let mut cluster = Large::of(rng.u32(16..96));
        let (pod_sets, count) = (rng.u32(2..=18), rng.u32(20..200));
        let elastic = awkward(&mut rng, pod_sets, count).into_iter().map(|pod_set| pod_set.at_least(1));
        cluster.apply([gang("elastic", "q", elastic)]);
        assert_eq!(cluster.phase("elastic"), Phase::Admitted, "seed {seed}");
    }
}

#[test]
fn a_gang_of_many_different_roles_reaches_its_size_in_a_few_cycles() {
    let mut cluster = Large::of(16);
    let task = |index: u32| {
        let mut template = template(0);
        template["spec"]["containers"][0]["resources"]["requests"] =
            json!({"cpu": format!("{}m", 1000 + index), GPU: index % 2});
        json!({"name": format!("t{index}"), "replicas": 2, "template": template})
    };
    let job = volcano_job("gang", "v", 1, 1).set("spec.tasks", (0..400).map(task).collect::<Vec<_>>());
    cluster.apply([volcano_queue("v"), job.set("spec.minAvailable", 200)]);
    let pods = cluster.driver.state().workload(&key("gang")).unwrap().holding().unwrap().pods();
    assert_eq!(pods, 400 + 16 * 8);
    assert!(cluster.log.cycles().count() < 8);
}

#[test]
fn a_gang_of_several_shapes_preempts_once_and_starts() {
    let mut cluster = Large::of(256);
    cluster.apply((0..512).map(|index| workload(&format!("w{index}"), "q", 4)));
    cluster.apply([gang("gang", "q", awkward(&mut Rng::with_seed(1), 4, 40)).priority(1)]);
    let victims = cluster.evictions();
    cluster.pass(30);
    assert_eq!((cluster.phase("gang"), cluster.evictions()), (Phase::Admitted, victims));
    assert!(victims < 256, "{victims} victims for 160 pods");
}

#[test]
fn a_gang_that_needs_one_rack_takes_victims_in_one() {
    let mut cluster = Large::of(320);
    // The latest admitted, which go first, are spread over all the racks.
    cluster.apply((0..320).map(|index| pinned(index % 20 * 16 + index / 20, 8)));
    cluster.apply([gang("gang", "q", [pods("main", 12, 8).required("rack")]).priority(1)]);
    cluster.pass(30);
    assert_eq!((cluster.phase("gang"), cluster.evictions()), (Phase::Admitted, 12));
}

#[test]
fn a_costly_search_that_failed_is_made_again_only_after_a_rest() {
    let (mut cluster, first) = Large::with_a_blocked_gang();
    assert_eq!(cluster.pass(1000), 0, "nothing has changed, so nothing is searched");

    let again = cluster.request(vec![Change::finish(key("w1"))]);
    let resting = cluster.request(vec![Change::finish(key("w0"))]);
    assert!(again > first / 2 && resting < first / 50, "{first}, {again} and {resting} steps");
    assert_eq!(cluster.evictions(), 0);
    let diagnosis = cluster.driver.state().diagnose(&key("gang")).unwrap();
    assert!(diagnosis.queued.unwrap().rests_until > Some(cluster.now));
    cluster.pass(300);
    assert_eq!(cluster.evictions(), 14);
}

#[test]
fn the_first_change_after_a_costly_search_is_not_kept_waiting() {
    let mut cluster = Large::with_a_blocked_gang().0;
    cluster.request(vec![Change::finish(key("w0"))]);
    assert_eq!(cluster.evictions(), 15);
}
