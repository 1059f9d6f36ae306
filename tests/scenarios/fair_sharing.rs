//! Shares between queues, and recent usage between the LocalQueues of one.

use usher_engine::rules::PREEMPTION_LOOP_LIMIT;

use crate::harness::*;

fn sharer(name: &str) -> Doc {
    queue(name, 0).within("all").reclaims("Any").preempts("LowerPriority")
}

fn ones(queue: &str, count: u32) -> impl Iterator<Item = Doc> {
    (0..count).map(move |index| workload(&format!("{queue}{index}"), queue, 1).grace(0))
}

fn by_usage(half_life: &str) -> Doc {
    configuration().set("admissionFairSharing", json!({"usageHalfLifeTime": half_life, "usageSamplingInterval": "5m"}))
}

#[test]
fn a_pool_is_shared_by_weight() {
    let mut cluster = Scenario::with([fair_sharing(), cohort("all", 8), sharer("a").weight(3), sharer("b")]);
    cluster.apply_all(ones("b", 8));
    cluster.apply_all(ones("a", 8));
    assert_eq!((cluster.used("a"), cluster.used("b")), (6, 2));
    cluster
        .assert_evicted("b0", EvictionReason::Preempted { cause: PreemptionCause::InCohortFairSharing, by: key("a0") });
}

#[test]
fn the_lower_share_goes_before_the_higher_priority() {
    let mut cluster = Scenario::with([
        fair_sharing(),
        cohort("all", 4),
        sharer("a"),
        sharer("b"),
        workload("old", "a", 2).priority(9),
    ]);
    cluster.apply_all([workload("more", "a", 2).priority(9), workload("modest", "b", 2)]);
    assert_eq!(cluster.running(), ["modest", "old"]);
    assert_eq!(cluster.rule_between("modest", "more"), Some(OrderRule::LowerShare));
}

#[test]
fn a_head_within_its_quota_goes_first() {
    let mut cluster = Scenario::with([fair_sharing(), sharer("a"), queue("b", 2).within("all")]);
    cluster.apply_all([workload("guest", "a", 2).priority(9), workload("owner", "b", 2)]);
    assert_eq!(cluster.rule_between("owner", "guest"), Some(OrderRule::WithinQuota));
}

#[test]
fn only_the_initial_share_strategy_takes_one_large_victim() {
    let strategy = |name| configuration().set("fairSharing.preemptionStrategies", [name]);
    let mut cluster =
        Scenario::with([strategy("LessThanOrEqualToFinalShare"), cohort("all", 8), sharer("a"), sharer("b")]);
    cluster.apply(workload("whole", "b", 8));
    cluster.apply(workload("small", "a", 2));
    assert_eq!(cluster.why("small").trial.spared, [(key("whole"), Spared::ShareTooLow)]);

    cluster.apply(strategy("LessThanInitialShare"));
    cluster.assert_preempting("whole", "small", PreemptionCause::InCohortFairSharing);
}

#[test]
fn two_queues_that_each_want_everything_settle() {
    let half = |name| queue(name, 5).within("all").reclaims("Any");
    let mut cluster = Scenario::with([fair_sharing(), cohort("all", 1), half("a"), half("b")]);
    cluster.apply_all(ones("a", 10));
    cluster.apply_all(ones("b", 10));
    cluster.pass(3600);
    assert_eq!((cluster.used("a"), cluster.used("b"), cluster.evictions().len()), (6, 5, 4));
    cluster.assert_waiting("b9", WaitReason::InsufficientQuota);
}

#[test]
fn a_victim_does_not_strike_back_at_a_queue_whose_small_workload_was_spared() {
    let mut cluster = Scenario::with([fair_sharing(), cohort("all", 10), sharer("p"), sharer("t")]);
    cluster.apply_all([workload("two", "p", 2).priority(-1), workload("seven", "t", 7)]);
    cluster.apply(workload("six", "p", 6));
    cluster.pass(3600);
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["six", "two"], vec!["seven"]));
    assert!(cluster.why("seven").trial.spared.contains(&(key("six"), Spared::ShareTooLow)));
}

#[test]
fn workloads_that_would_evict_each_other_for_ever_are_stopped() {
    let mut cluster = Scenario::with([fair_sharing(), cohort("all", 10), sharer("t")]);
    cluster.apply(sharer("p").preempts("LowerOrNewerEqualPriority"));
    cluster.pass(1);
    cluster.apply_all([workload("two", "p", 2), workload("seven", "t", 7)]);
    cluster.apply(workload("six", "p", 6).set("metadata.creationTimestamp", "1970-01-01T00:00:00Z"));
    cluster.pass(86_400);
    assert_eq!(cluster.evictions().len(), 2 * PREEMPTION_LOOP_LIMIT as usize);
    cluster.assert_waiting("six", WaitReason::PreemptionLoop);
}

#[test]
fn the_local_queue_that_used_less_of_late_goes_first() {
    let mut cluster = Scenario::with([by_usage("1h"), queue("q", 4).usage_based(), local_queue("light", "q")]);
    cluster.apply(workload("long", "q", 4));
    cluster.apply(workload("again", "q", 4).priority(9));
    cluster.pass(1800);
    cluster.apply(workload("newcomer", "light", 4));
    cluster.finish("long");
    assert_eq!(cluster.running(), ["newcomer"]);
}

#[test]
fn a_burst_from_one_local_queue_takes_turns_with_another() {
    let mut cluster = Scenario::with([by_usage("1h"), queue("a", 4).usage_based(), local_queue("b", "a")]);
    cluster.apply_all(ones("a", 4).chain(ones("b", 4)));
    assert_eq!(cluster.admissions(), ["a0", "b0", "a1", "b1"]);
}

#[test]
fn one_gpu_held_for_a_half_life_counts_as_half() {
    let mut cluster = Scenario::with([by_usage("168h"), queue("q", 1).usage_based(), workload("w", "q", 1)]);
    cluster.pass(7 * 86_400);
    assert_eq!(cluster.state().recent_usage(&key("q")).get(GPU), Some(&500));
}
