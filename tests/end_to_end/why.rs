//! What `usher why` prints for the example incident.

use serde_json::json;

use crate::usher::Usher;

const WIDTH: usize = 100;

fn why(arguments: &str) -> String {
    let told = Usher::after_the_morning().ok(&format!("why {arguments} --data log"));
    assert!(told.lines().skip(1).all(|line| line.len() <= WIDTH), "{told}");
    told
}

#[test]
fn a_gang_that_can_never_fit() {
    insta::assert_snapshot!(why("research/moe-probe"));
}

#[test]
fn a_victim_that_waits_again() {
    insta::assert_snapshot!(why("research/sweep-4"));
}

#[test]
fn a_victim_while_it_stops() {
    insta::assert_snapshot!(why("sweep-4 -n research --at 2026-03-02T10:00:10Z"));
}

#[test]
fn a_preemptor_that_runs() {
    insta::assert_snapshot!(why("pretrain/lm-70b"));
}

#[test]
fn a_misspelt_name() {
    insta::assert_snapshot!(Usher::after_the_morning().transcript(&["why research/moe-prob --data log"]));
}

#[test]
fn json_can_leave_out_the_fixes() {
    let why = Usher::after_the_morning().json("why research/sweep-4 --no-fixes --data log");
    assert_eq!(why["current"]["fixesNote"]["reason"], "NotAsked");
    assert_eq!(why["recorded"]["eviction"]["preemptor"]["workload"], "pretrain/lm-70b");
}

#[test]
fn a_replayed_cycle_lists_its_heads() {
    let morning = Usher::after_the_morning();
    let why = morning.json("why research/sweep-4 --data log");
    let told = morning.ok(&format!("replay --data log --cycle {}", why["recorded"]["eviction"]["cycle"]));
    insta::assert_snapshot!(told.split("\n\n").find(|section| section.starts_with("Who competed")).unwrap());
}

#[test]
fn a_preemptor_starts_when_the_grace_of_its_victims_ends() {
    let why = Usher::after_the_morning().json("why pretrain/lm-70b --at 66 --data log");
    assert_eq!(why["current"]["estimate"]["after"], "30s");
}

#[test]
fn a_gang_that_a_failed_node_evicts_is_not_told_that_its_pods_may_move() {
    let told = why("research/vision --at 58");
    assert!(told.contains("is being evicted") && !told.contains("unless its pods can move"), "{told}");
}

#[test]
fn a_volcano_gang_that_shrinks_and_grows_back() {
    let usher = Usher::new();
    let volcano = |kind: &str, name: &str, spec| {
        let (group, version) = if kind == "Job" { ("batch", "v1alpha1") } else { ("scheduling", "v1beta1") };
        json!({"apiVersion": format!("{group}.volcano.sh/{version}"), "kind": kind, "metadata": {"name": name}, "spec": spec})
    };
    let job = |name, queue, least: u32, pods: u32| {
        let template = json!({"spec": {"containers": [{"name": "c", "resources": {"limits": {"nvidia.com/gpu": 2}}}]}});
        let tasks = json!([{"name": "w", "replicas": pods, "template": template}]);
        volcano("Job", name, json!({"queue": queue, "minAvailable": least, "tasks": tasks}))
    };
    let status =
        json!({"allocatable": {"nvidia.com/gpu": 8, "pods": 9}, "conditions": [{"type": "Ready", "status": "True"}]});
    let configuration = json!({"volcano-scheduler.conf": "actions: enqueue, allocate, reclaim"});
    let steps = [
        (
            0,
            "apply",
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "volcano-scheduler-configmap"}, "data": configuration}),
        ),
        (0, "apply", json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}, "status": status})),
        (0, "apply", volcano("Queue", "red", json!({"deserved": {"nvidia.com/gpu": 4}}))),
        (0, "apply", volcano("Queue", "blue", json!({"deserved": {"nvidia.com/gpu": 4}}))),
        (1, "apply", job("big", "red", 1, 4)),
        (2, "apply", job("urgent", "blue", 2, 2)),
        (5, "finish", json!("default/urgent")),
    ];
    let line = |(hour, action, what): (u32, &str, serde_json::Value)| {
        format!("{}\n", json!({"at": format!("2026-03-02T0{hour}:00:00Z"), action: what}))
    };
    usher.write("day.jsonl", &steps.map(line).concat());
    let stopping = "--data log --at 2026-03-02T02:00:10Z";
    let summary = usher.ok("simulate -f day.jsonl --evictions grace --data log");
    assert!(summary.contains("Running workloads had 1 shrink and 1 scale-up."), "{summary}");
    let told = usher.transcript(&[
        &format!("get workloads {stopping}"),
        &format!("get ranks big {stopping}"),
        &format!("why urgent {stopping}"),
        "why big --data log --at 2026-03-02T03:00:00Z",
        "history big --data log",
        "diff 2026-03-02T01:00:00Z 2026-03-02T03:00:00Z --data log",
    ]);
    insta::assert_snapshot!(told);
}
