//! Seeded runs in which work comes and goes while the watches lag, writes and nodes fail, and the bridge restarts.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::query::WorkloadQuery;

use super::jobs::{job, run_job_controller};
use super::rig::*;
use super::world::{Mishap, World};
use crate::cluster::{Resource, text};
use crate::vocabulary::VOLCANO_GROUP_NAME;

const NODES: u32 = 7;
const QUOTA: u32 = 5;

/// `USHER_SEEDS` asks for more runs.
#[test]
fn no_node_or_quota_is_ever_overdrawn_and_all_work_ends() {
    for seed in 0..std::env::var("USHER_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let (mut rig, mut rng) = (Rig::new(NODES, QUOTA), Rng::with_seed(seed));
        for turn in 0..120 {
            match rng.u32(0..24) {
                0 => rig.restart(),
                1..=3 => submit(&mut rig.world(), &mut rng, &format!("w{turn}")),
                4..=6 => run_job_controller(&mut rig.world()),
                7 | 8 => upset_cluster(&mut rig.world(), &mut rng),
                _ => upset_pod(&mut rig.world(), &mut rng, turn),
            }
            rig.world().shuffle_watches(&mut rng);
            rig.step(rng.usize(0..6));
            assert_within_bounds(&rig.world(), seed);
        }
        rig.world().mishaps.clear();
        drain(&mut rig, seed);
    }
}

fn submit(world: &mut World, rng: &mut Rng, name: &str) {
    let (resource, objects) = match rng.u32(0..4) {
        0 => (Resource::Pod, vec![lone(name)]),
        1 => (Resource::Pod, group(name, rng.usize(2..4))),
        2 => (Resource::Job, vec![job(name, rng.usize(1..4))]),
        _ => {
            world.create(Resource::PodGroup, pod_group(name, rng.usize(1..3)));
            (Resource::Pod, (0..rng.u32(2..5)).map(|index| volcano_member(&format!("{name}-{index}"))).collect())
        }
    };
    let is_urgent = rng.bool();
    objects.into_iter().for_each(|object| world.create(resource, if is_urgent { urgent(object) } else { object }));
}

fn upset_cluster(world: &mut World, rng: &mut Rng) {
    if rng.bool() {
        return world.mishaps.extend(rng.choice([Mishap::Throttled, Mishap::RequestLost, Mishap::AnswerLost]));
    }
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    world.patch(Resource::Node, &Key::global(format!("n{}", rng.u32(0..3))), &ready);
}

fn upset_pod(world: &mut World, rng: &mut Rng, turn: u32) {
    let Some((key, pod)) = rng.choice(started(world)) else { return };
    match rng.u32(0..12) {
        _ if is_deleted(&pod) => return world.remove(Resource::Pod, &key),
        0 => world.patch(Resource::Pod, &key, &json!({"status": {"phase": "Failed"}})),
        1 => world.delete(Resource::Pod, &key),
        2 | 3 => return world.patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
        _ => return world.patch(Resource::Pod, &key, &json!({"spec": {"nodeName": node_of(&pod)}})),
    }
    if let Ok(total) = text(&pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"]).parse() {
        let mut replacement = member(&format!("{}-{turn}", key.name), total);
        replacement["metadata"]["labels"] = pod["metadata"]["labels"].clone();
        world.create(Resource::Pod, replacement);
    } else if is_volcanos(&pod) {
        world.create(Resource::Pod, volcano_member(&format!("{}-{turn}", key.name)));
    }
}

/// Lets each pod end as soon as it starts, and then deletes what is left.
fn drain(rig: &mut Rig, seed: u64) {
    let mut version = 0;
    while std::mem::replace(&mut version, rig.world().version()) != version {
        rig.settle();
        let mut world = rig.world();
        assert_within_bounds(&world, seed);
        run_job_controller(&mut world);
        for (key, pod) in started(&world) {
            match is_deleted(&pod) {
                true => world.remove(Resource::Pod, &key),
                false => world.patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
            }
        }
    }
    let workloads = |rig: &Rig| rig.usher.workloads(&WorkloadQuery::default(), None).unwrap().items;
    for view in workloads(rig) {
        let is_incomplete = view.waiting.as_ref().is_some_and(|waiting| waiting.reason == "NotEnoughTasks");

        assert!(view.finished.is_some() || is_incomplete, "seed {seed}: {view:?}");
    }
    let left: Vec<_> = rig
        .world()
        .objects
        .keys()
        .filter(|id| [Resource::Pod, Resource::Job, Resource::PodGroup].contains(&id.0))
        .cloned()
        .collect();
    left.iter().for_each(|(resource, key)| rig.world().remove(*resource, key));
    rig.settle();
    assert_eq!(workloads(rig), [], "seed {seed}");
}

/// A pod that is stopping on a failed node has handed its quota to its replacement.
fn assert_within_bounds(world: &World, seed: u64) {
    let started = started(world);
    let nodes: BTreeSet<_> = started.iter().map(|(_, pod)| node_of(pod)).collect();
    let charged = started.iter().filter(|(_, pod)| !is_volcanos(pod) && !world.has_failed(node_of(pod))).count();
    let told: Vec<_> = started.iter().map(|(key, pod)| (key.to_string(), node_of(pod), is_deleted(pod))).collect();
    assert!(nodes.len() == started.len() && charged <= QUOTA as usize, "seed {seed}: {told:?}");
}

/// The pods that were let through and have not ended.
fn started(world: &World) -> Vec<(Key, Value)> {
    let runs = |pod: &Value| pod["spec"]["schedulingGates"].is_null() && pod["status"].is_null();
    world.all(Resource::Pod).filter(|(_, pod)| runs(pod)).map(|(key, pod)| (key.clone(), pod.clone())).collect()
}

fn node_of(pod: &Value) -> &str {
    text(&pod["spec"]["nodeSelector"][HOSTNAME_LABEL])
}

fn is_volcanos(pod: &Value) -> bool {
    !pod["metadata"]["annotations"][VOLCANO_GROUP_NAME].is_null()
}

fn is_deleted(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}
