//! Trees with more classes of waiting workloads than can all be tried after each release.

use usher_engine::rules::CROWD;

use crate::harness::*;

/// Workloads of which no two are equivalent.
fn distinct(prefix: &str, queue: &str, count: usize, gpus: u32) -> Vec<Doc> {
    let pod_set = |index: usize| pods(&format!("shape{index}"), 1, gpus);
    (0..count).map(|index| gang(&format!("{prefix}{index}"), queue, [pod_set(index)])).collect()
}

/// The effects that it takes to work off the first few of a backlog, one at a time.
fn effects_to_admit_five(backlog: usize) -> usize {
    let mut cluster = Scenario::with([queue("q", 4)]);
    cluster.apply_all(distinct("w", "q", backlog, 3));
    (0..4).for_each(|index| cluster.finish(&format!("w{index}")));
    assert_eq!(cluster.admissions(), ["w0", "w1", "w2", "w3", "w4"]);
    cluster.effects().count()
}

#[test]
fn the_log_does_not_grow_with_the_backlog() {
    assert_eq!([CROWD + 10, CROWD * 4].map(effects_to_admit_five), [5, 5]);
}

#[test]
fn what_fits_is_admitted_in_order_from_behind_a_crowd() {
    let mut cluster = Scenario::with([queue("q", 4), workload("runs", "q", 2)]);
    cluster.apply_all(distinct("large", "q", CROWD + 10, 3).into_iter().chain(distinct("small", "q", 3, 1)));
    assert_eq!(cluster.admissions(), ["runs", "small0", "small1"]);
    assert_eq!(cluster.why("large0").reason, Some(WaitReason::InsufficientQuota));
}

#[test]
fn a_crowd_does_not_keep_an_urgent_workload_from_preempting() {
    let mut cluster = Scenario::with([queue("q", 4).preempts("LowerPriority"), workload("runs", "q", 4)]);
    cluster.apply_all(distinct("w", "q", CROWD + 10, 3));
    cluster.apply(workload("urgent", "q", 4).priority(1));
    cluster.assert_preempting("runs", "urgent", PreemptionCause::InClusterQueue);
}

#[test]
fn an_admission_elsewhere_leaves_a_crowded_queue_as_a_restart_would_find_it() {
    let lender = queue("a", 0).within("lab").reclaims("LowerPriority");
    let mut cluster = Scenario::with([
        cohort("lab", 8).within("top"),
        lender,
        queue("b", 0).within("lab"),
        queue("c", 0).within("top"),
    ]);
    cluster.apply_all([workload("mighty", "c", 5).priority(9), workload("weak", "c", 2).priority(-1)]);
    let hopeless = distinct("huge", "b", CROWD, 99).into_iter().chain(distinct("large", "a", 20, 8));
    cluster.apply_all(hopeless.chain([workload("modest", "a", 2)]));
    cluster.apply(workload("neighbour", "b", 1));
    cluster.assert_preempting("weak", "modest", PreemptionCause::InCohortReclamation);
}
