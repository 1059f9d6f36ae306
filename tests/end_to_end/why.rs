//! What `usher why` prints for the example incident.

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
