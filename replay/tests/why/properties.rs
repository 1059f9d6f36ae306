//! Seeded clusters. Fixes are applied as a user would, by editing manifests, and not by the code that proved them.

use std::collections::BTreeMap;
use std::ops::Bound;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_engine::model::Body;
use usher_engine::{Phase, State};
use usher_replay::Scope;
use usher_replay::why::Fix;

use crate::scenario::{Manifest, Scenario, job, key, queue};

const LEVELS: [&str; 3] = ["block", "rack", "kubernetes.io/hostname"];

fn random_story(seed: u64) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    let placed = rng.bool();
    let mut scenario =
        if placed { Scenario::new().racks(&[2, 2, rng.u32(1..4), rng.u32(..4)]) } else { Scenario::new() };
    if rng.u8(..4) == 0 {
        let fair = json!({"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]});
        scenario = scenario
            .now(json!({"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", "fairSharing": fair}));
    }
    let names = &["a", "b", "c"][..rng.usize(1..=3)];
    for name in names {
        let mut made = queue(
            name,
            &[("h100", rng.u32(4..20) * if placed { 3 } else { 1 }), ("a100", rng.u32(..8))][..rng.usize(1..=2)],
        );
        if rng.bool() {
            made = made.preempting();
        }
        if rng.u8(..4) == 0 {
            made = made.with("/spec/queueingStrategy", "StrictFIFO");
        }
        if rng.u8(..3) == 0 {
            made = made.with("/spec/resourceGroups/0/flavors/0/resources/0/borrowingLimit", rng.u32(..4));
        }
        scenario = scenario.queue(made);
    }
    for index in 0..rng.usize(6..12) {
        let name = format!("{}/secret-{index}", names[rng.usize(..names.len())]);
        let mut made = job(&name, rng.u32(1..6), 1 << (rng.u32(..3) + u32::from(placed))).priority(rng.i32(0..3) * 10);
        if placed && rng.bool() {
            made = made.within(LEVELS[rng.usize(1..3)]);
        }
        scenario = scenario.after(rng.u64(..2)).now(made);
    }
    scenario
}

#[test]
fn the_recorder_never_changes_a_decision() {
    let mut cycles = 0;
    for seed in 0..150 {
        let (played, mut state) = (random_story(seed).play(), State::default());
        for entry in played.past.history().records_after(0).unwrap() {
            let record = entry.unwrap().record;
            if let Body::Cycle(cycle) = &record.body {
                assert_eq!(state.decide_with_account().effects, cycle.effects, "seed {seed}, cycle {}", cycle.number);
                cycles += 1;
            }
            state.apply(&record);
        }
    }
    assert!(cycles > 1000, "{cycles}");
}

#[test]
fn each_fix_admits_the_workload_and_one_unit_less_does_not() {
    let mut tried = BTreeMap::<String, u32>::new();
    for seed in 0..60 {
        let scenario = random_story(seed);
        let played = scenario.play();
        let pending = played.state.workloads(Bound::Unbounded).filter(|live| live.status().phase() == Phase::Pending);
        for name in pending.take(3).map(|live| live.workload().key.to_string()) {
            let admits = |scenario: Scenario| {
                scenario.play().state.workload(&key(&name)).unwrap().status().phase() == Phase::Admitted
            };
            for fix in played.why(&name, &Scope::default()).current.fixes {
                assert!(admits(applied(&scenario, &name, &fix)), "seed {seed}, {name}: {fix:?}");
                for less in one_unit_less(&fix) {
                    assert!(!admits(applied(&scenario, &name, &less)), "seed {seed}, {name}: {less:?} would do");
                }
                *tried.entry(fix.action).or_default() += 1;
            }
        }
    }
    assert!(tried.len() == 5 && tried.values().all(|&count| count >= 5), "{tried:?}");
}

#[test]
fn every_wait_has_a_blocker_and_no_answer_names_a_hidden_workload() {
    for seed in 100..130 {
        let played = random_story(seed).play();
        for live in played.state.workloads(Bound::Unbounded).filter(|live| live.workload().key.namespace == "a") {
            let why = played.why(&live.workload().key.to_string(), &Scope::of(["a"]));
            let text = serde_json::to_string(&why).unwrap();
            assert!(!text.contains("b/secret") && !text.contains("c/secret"), "seed {seed}: {text}");
            assert_eq!(why.current.blockers.is_empty(), live.status().phase() != Phase::Pending, "seed {seed}: {text}");
        }
    }
}

fn applied(scenario: &Scenario, workload: &str, fix: &Fix) -> Scenario {
    let (mut scenario, mut manifest) = (scenario.clone().after(1), scenario.manifest("Workload", &key(workload).name));
    for raise in &fix.quotas {
        let mut queue = scenario.manifest("ClusterQueue", &raise.queue);
        let flavors = queue["spec"]["resourceGroups"][0]["flavors"].as_array_mut().unwrap();
        let flavor = flavors.iter_mut().find(|flavor| flavor["name"] == *raise.flavor).unwrap();
        flavor["resources"][0][&raise.field] = Value::from(&*raise.to);
        scenario = scenario.now(queue);
    }
    if let Some(pods) = &fix.pods {
        manifest = manifest.with("/spec/podSets/0/count", pods.to);
    }
    if let Some(level) = &fix.topology {
        let how = if level.required { "required" } else { "preferred" };
        manifest = manifest.with("/spec/podSets/0/topologyRequest", json!({how: level.to}));
    }
    if let Some(priority) = fix.priority {
        manifest = manifest.priority(priority);
    }
    fix.wait_for.iter().fold(scenario.now(manifest), |scenario, other| scenario.finish(other))
}

fn one_unit_less(fix: &Fix) -> Vec<Fix> {
    let mut less = Vec::new();
    let mut add = |edit: &dyn Fn(&mut Fix)| {
        let mut fix = fix.clone();
        edit(&mut fix);
        less.push(fix);
    };
    for (at, raise) in fix.quotas.iter().enumerate() {
        add(&|fix| fix.quotas[at].to = (raise.to.parse::<i64>().unwrap() - 1).to_string());
    }
    for at in 0..fix.wait_for.len() {
        add(&|fix| drop(fix.wait_for.remove(at)));
    }
    if fix.wait_for.is_empty() && fix.quotas.is_empty() {
        add(&|fix| {
            fix.priority = fix.priority.map(|priority| priority - 1);
            fix.pods.iter_mut().for_each(|pods| pods.to += 1);
            if let Some(level) = &mut fix.topology {
                let narrower =
                    LEVELS.iter().position(|known| level.required && *known == level.to).map_or(0, |at| at + 1);
                (level.to, level.required) = (LEVELS[narrower].to_owned(), true);
            }
        });
    }
    less
}
