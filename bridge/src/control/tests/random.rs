//! Seeded runs in which pods come and go while the watch lags, writes fail and the bridge restarts.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Value, json};
use usher_engine::model::{HOSTNAME_LABEL, Key};
use usher_replay::query::WorkloadQuery;

use super::rig::*;
use super::world::Mishap;
use crate::cluster::{Resource, text};

const NODES: u32 = 6;
const QUOTA: u32 = 5;

#[test]
fn no_node_or_quota_is_ever_overdrawn_and_all_work_ends() {
    for seed in 0..12 {
        let (mut rig, mut rng) = (Rig::new(NODES, QUOTA), Rng::with_seed(seed));
        for turn in 0..120 {
            disturb(&mut rig, &mut rng, turn);
            rig.step(rng.usize(0..6));
            assert_within_bounds(&rig, seed);
        }
        rig.world().mishaps.clear();
        drain(&mut rig, seed);
    }
}

fn disturb(rig: &mut Rig, rng: &mut Rng, turn: u32) {
    let started = rng.choice(started(rig));
    match (rng.u32(0..16), started) {
        (0 | 1, _) => {
            let name = format!("w{turn}");
            let (pods, is_urgent) =
                (if rng.bool() { vec![lone(&name)] } else { group(&name, rng.usize(2..4)) }, rng.bool());
            pods.into_iter()
                .for_each(|pod| rig.world().create(Resource::Pod, if is_urgent { urgent(pod) } else { pod }));
        }
        (2, _) => rig.restart(),
        (3, _) => rig.world().mishaps.extend(rng.choice([Mishap::Throttled, Mishap::RequestLost, Mishap::AnswerLost])),
        (4..=9, Some((key, pod))) if is_deleted(&pod) => rig.world().remove(Resource::Pod, &key),
        (4 | 5, Some((key, _))) => rig.world().patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
        (6 | 7, Some((key, pod))) => {
            match rng.bool() {
                true => rig.world().patch(Resource::Pod, &key, &json!({"status": {"phase": "Failed"}})),
                false => rig.world().delete(Resource::Pod, &key),
            }
            if let Ok(total) = text(&pod["metadata"]["annotations"]["kueue.x-k8s.io/pod-group-total-count"]).parse() {
                rig.world().create(Resource::Pod, member(&format!("{}-{turn}", key.name), total));
            }
        }
        _ => {}
    }
}

/// Lets each pod end as soon as it starts, and then deletes what is left.
fn drain(rig: &mut Rig, seed: u64) {
    loop {
        rig.settle();
        assert_within_bounds(rig, seed);
        let Some((key, pod)) = started(rig).pop() else { break };
        match is_deleted(&pod) {
            true => rig.world().remove(Resource::Pod, &key),
            false => rig.world().patch(Resource::Pod, &key, &json!({"status": {"phase": "Succeeded"}})),
        }
    }
    let workloads = |rig: &Rig| rig.usher.workloads(&WorkloadQuery::default(), None).unwrap().items;
    for view in workloads(rig) {
        let is_incomplete = view.waiting.as_ref().is_some_and(|waiting| waiting.reason == "NotEnoughTasks");
        assert!(view.finished.is_some() || is_incomplete, "seed {seed}: {view:#?}");
    }
    let left: Vec<Key> = rig.world().all(Resource::Pod).map(|(key, _)| key.clone()).collect();
    left.iter().for_each(|key| rig.world().remove(Resource::Pod, key));
    rig.settle();
    assert_eq!(workloads(rig), [], "seed {seed}");
}

fn assert_within_bounds(rig: &Rig, seed: u64) {
    let started = started(rig);
    let nodes: BTreeSet<_> =
        started.iter().map(|(_, pod)| text(&pod["spec"]["nodeSelector"][HOSTNAME_LABEL])).collect();
    let told: Vec<_> = started
        .iter()
        .map(|(key, pod)| format!("{key} {} {}", pod["spec"]["nodeSelector"][HOSTNAME_LABEL], is_deleted(pod)))
        .collect();
    assert!(nodes.len() == started.len() && started.len() <= QUOTA as usize, "seed {seed}: {told:#?}");
}

/// The pods that were let through and have not ended.
fn started(rig: &Rig) -> Vec<(Key, Value)> {
    let runs = |pod: &Value| pod["spec"]["schedulingGates"].is_null() && pod["status"].is_null();
    rig.world().all(Resource::Pod).filter(|(_, pod)| runs(pod)).map(|(key, pod)| (key.clone(), pod.clone())).collect()
}

fn is_deleted(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}
