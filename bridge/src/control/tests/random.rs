//! Seeded runs in which work comes and goes while the watches lag, writes and nodes fail, and the bridge restarts.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::query::WorkloadQuery;

use super::fake_cluster::{FakeCluster, Fault};
use super::harness::*;
use super::jobs::{elastic, job, run_job_controller, unindexed};
use crate::cluster::{Resource, text};
use crate::vocabulary::VOLCANO_GROUP_NAME;

const NODES: u32 = 7;
const QUOTA: u32 = 5;

/// `USHER_SEEDS` asks for more runs.
#[test]
fn no_node_or_quota_is_ever_overdrawn_and_all_work_ends() {
    let mut shrinks = 0;
    for seed in 0..std::env::var("USHER_SEEDS").map_or(4, |seeds| seeds.parse().unwrap()) {
        let (mut harness, mut rng) = (Harness::new(NODES, QUOTA), Rng::with_seed(seed));
        // Half the runs start on a full cluster, where what is urgent must take pods from what is elastic.
        if seed % 2 == 1 {
            fill(&mut harness, &mut rng);
        }
        for turn in 0..120 {
            match rng.u32(0..24) {
                0 => harness.restart(),
                1..=3 => submit(&mut harness.fake_cluster(), &mut rng, &format!("w{turn}")),
                4..=6 => run_job_controller(&mut harness.fake_cluster()),
                7 | 8 => upset_cluster(&mut harness.fake_cluster(), &mut rng),
                _ => upset_pod(&mut harness.fake_cluster(), &mut rng, turn),
            }
            harness.fake_cluster().shuffle_watches(&mut rng);
            harness.step(rng.usize(0..6));
            assert_within_bounds(&harness.fake_cluster(), seed);
        }
        harness.fake_cluster().faults.clear();
        drain(&mut harness, seed);
        shrinks += harness.shrinks;
    }
    assert!(shrinks > 0);
}

fn fill(harness: &mut Harness, rng: &mut Rng) {
    let mut job = elastic(job("job", QUOTA as usize - 1), 1);
    job["spec"]["completions"] = rng.u32(QUOTA - 1..QUOTA + 3).into();
    harness.create(batch_jobs(), if rng.bool() { job } else { unindexed(job) });
    harness.create(Resource::PodGroup, pod_group("gang", 1));
    harness.add((0..rng.u32(3..7)).map(|index| volcano_member(&format!("gang-{index}"))));
    harness.fake_cluster().create(Resource::Pod, urgent(lone("first")));
    harness.fake_cluster().create(Resource::PodGroup, urgent_pod_group("second", 1));
    harness.fake_cluster().create(Resource::Pod, volcano_member("second-0"));
}

fn submit(fake_cluster: &mut FakeCluster, rng: &mut Rng, name: &str) {
    let is_urgent = rng.bool();
    let (resource, objects) = match rng.u32(0..6) {
        0 => (Resource::Pod, vec![lone(name)]),
        1 => (Resource::Pod, group(name, rng.usize(2..4))),
        2 | 3 => (batch_jobs(), vec![any_job(rng, name)]),
        _ => {
            let pod_group = if is_urgent { urgent_pod_group } else { pod_group };
            fake_cluster.create(Resource::PodGroup, pod_group(name, rng.usize(1..3)));
            (Resource::Pod, (0..rng.u32(2..5)).map(|index| volcano_member(&format!("{name}-{index}"))).collect())
        }
    };
    objects
        .into_iter()
        .for_each(|object| fake_cluster.create(resource, if is_urgent { urgent(object) } else { object }));
}

fn any_job(rng: &mut Rng, name: &str) -> Value {
    let pods = rng.usize(1..5);
    let mut job = elastic(job(name, pods), rng.usize(1..=pods));
    job["spec"]["completions"] = (pods + rng.usize(0..2)).into();
    if rng.bool() { job } else { unindexed(job) }
}

fn upset_cluster(fake_cluster: &mut FakeCluster, rng: &mut Rng) {
    if rng.bool() {
        return fake_cluster.faults.extend(rng.choice([Fault::Throttled, Fault::RequestLost, Fault::AnswerLost]));
    }
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "False"}]}});
    fake_cluster.patch(Resource::Node, &Key::global(format!("n{}", rng.u32(0..3))), &ready);
}

fn upset_pod(fake_cluster: &mut FakeCluster, rng: &mut Rng, turn: u32) {
    let Some((key, pod)) = rng.choice(started(fake_cluster)) else { return };
    match rng.u32(0..12) {
        _ if is_deleted(&pod) => return fake_cluster.remove(Resource::Pod, &key),
        0 => fake_cluster.patch(Resource::Pod, &key, &json!({"status": {"phase": "Failed"}})),
        1 => fake_cluster.delete(Resource::Pod, &key),
        2 | 3 => return fake_cluster.patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
        _ => return fake_cluster.patch(Resource::Pod, &key, &json!({"spec": {"nodeName": node_of(&pod)}})),
    }
    if let Ok(total) = text(&pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"]).parse() {
        let mut replacement = member(&format!("{}-{turn}", key.name), total);
        replacement["metadata"]["labels"] = pod["metadata"]["labels"].clone();
        fake_cluster.create(Resource::Pod, replacement);
    } else if is_volcanos(&pod) {
        fake_cluster.create(Resource::Pod, volcano_member(&format!("{}-{turn}", key.name)));
    }
}

/// Lets each pod end as soon as it starts, and then deletes what is left.
fn drain(harness: &mut Harness, seed: u64) {
    let mut version = 0;
    while std::mem::replace(&mut version, harness.fake_cluster().version()) != version {
        harness.settle();
        let mut fake_cluster = harness.fake_cluster();
        assert_within_bounds(&fake_cluster, seed);
        run_job_controller(&mut fake_cluster);
        for (key, pod) in started(&fake_cluster) {
            match is_deleted(&pod) {
                true => fake_cluster.remove(Resource::Pod, &key),
                false => fake_cluster.patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
            }
        }
    }
    let workloads = |harness: &Harness| harness.usher.workloads(&WorkloadQuery::default(), None).unwrap().items;
    for view in workloads(harness) {
        let is_incomplete = view.waiting.as_ref().is_some_and(|waiting| waiting.reason.as_str() == "NotEnoughTasks");

        assert!(view.finished.is_some() || is_incomplete, "seed {seed}: {view:?}");
    }
    let left: Vec<_> = harness
        .fake_cluster()
        .objects
        .keys()
        .filter(|id| [Resource::Pod, batch_jobs(), Resource::PodGroup].contains(&id.0))
        .cloned()
        .collect();
    left.iter().for_each(|(resource, key)| harness.fake_cluster().remove(*resource, key));
    harness.settle();
    assert_eq!(workloads(harness), [], "seed {seed}");
}

/// A pod that is stopping on a failed node has handed its quota to its replacement.
fn assert_within_bounds(fake_cluster: &FakeCluster, seed: u64) {
    let started = started(fake_cluster);
    let nodes: BTreeSet<_> = started.iter().map(|(_, pod)| node_of(pod)).collect();
    let charged = started.iter().filter(|(_, pod)| !is_volcanos(pod) && !fake_cluster.has_failed(node_of(pod))).count();
    let told: Vec<_> = started.iter().map(|(key, pod)| (key.to_string(), node_of(pod), is_deleted(pod))).collect();
    assert!(nodes.len() == started.len() && charged <= QUOTA as usize, "seed {seed}: {told:?}");
}

/// The pods that were let through and have not ended.
fn started(fake_cluster: &FakeCluster) -> Vec<(Key, Value)> {
    let runs = |pod: &Value| pod["spec"]["schedulingGates"].is_null() && pod["status"].is_null();
    fake_cluster.all(Resource::Pod).filter(|(_, pod)| runs(pod)).map(|(key, pod)| (key.clone(), pod.clone())).collect()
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
