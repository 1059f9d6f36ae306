//! Checks, timers, holds, edits, deletions and adoption.

use crate::harness::*;
use EvictionReason::*;

fn checked() -> Scenario {
    Scenario::with([check("budget"), queue("q", 4).checked_by("budget"), workload("w", "q", 4)])
}

fn waiting_for_pods(block: bool) -> Doc {
    let requeuing = json!({"backoffBaseSeconds": 10, "backoffLimitCount": 2});
    let settings =
        json!({"timeout": "60s", "recoveryTimeout": "20s", "blockAdmission": block, "requeuingStrategy": requeuing});
    configuration().set("waitForPodsReady", settings)
}

#[test]
fn quota_is_reserved_until_the_checks_are_ready() {
    let mut cluster = checked();
    assert_eq!((cluster.phase("w"), cluster.used("q")), (Phase::QuotaReserved, 4));
    let stranger = Signal::Check { check: "other".into(), state: CheckState::Ready, retry_after: None };
    assert_eq!(cluster.request(vec![Change::signal(key("w"), stranger)]), Err(Problem::UnknownCheck("other".into())));
    cluster.answer("w", "budget", CheckState::Ready);
    cluster.assert_running("w");
}

#[test]
fn a_retry_gives_the_quota_back_for_as_long_as_the_check_asks() {
    let mut cluster = checked();
    let retry_after = Some(Span::seconds(10));
    cluster.signal("w", Signal::Check { check: "budget".into(), state: CheckState::Retry, retry_after });
    cluster.assert_evicted("w", EvictionReason::AdmissionCheck { check: "budget".into() });
    cluster.assert_not_queued("w", NotQueued::BackingOff(Timestamp(10_000)));
    cluster.pass(10);
    assert_eq!((cluster.phase("w"), cluster.live("w").status().attempt), (Phase::QuotaReserved, 2));
}

#[test]
fn a_rejection_deactivates() {
    let mut cluster = checked();
    cluster.answer("w", "budget", CheckState::Rejected);
    cluster.assert_evicted("w", Deactivated(Deactivation::CheckRejected { check: "budget".into() }));
    assert_eq!((cluster.phase("w"), cluster.used("q")), (Phase::Inactive, 0));
}

#[test]
fn a_check_that_the_queue_drops_is_no_longer_waited_for() {
    let mut cluster = checked();
    cluster.apply(queue("q", 4));
    cluster.assert_running("w");
}

#[test]
fn pods_that_never_get_ready_back_off_twice_as_long_and_then_give_up() {
    let mut cluster = Scenario::with([waiting_for_pods(false), queue("q", 4), workload("w", "q", 4).grace(0)]);
    cluster.pass(60);
    cluster.assert_evicted("w", PodsReadyTimeout);
    cluster.assert_not_queued("w", NotQueued::BackingOff(Timestamp(70_000)));
    cluster.pass(70);
    cluster.assert_not_queued("w", NotQueued::BackingOff(Timestamp(150_000)));
    cluster.pass(80);
    assert_eq!(cluster.live("w").status().inactive.as_deref(), Some(&Deactivation::RequeuingLimitExceeded));
}

#[test]
fn pods_that_were_ready_get_the_recovery_timeout() {
    let mut cluster = Scenario::with([waiting_for_pods(false), queue("q", 4), workload("w", "q", 4)]);
    cluster.signal("w", Signal::Ready(true));
    cluster.pass(500);
    cluster.signal("w", Signal::Ready(false));
    cluster.pass(19);
    cluster.assert_running("w");
    cluster.pass(1);
    cluster.assert_evicting("w", PodsReadyTimeout);
}

#[test]
fn blocking_admits_one_workload_at_a_time_across_queues() {
    let mut cluster = Scenario::with([waiting_for_pods(true), queue("a", 4), queue("b", 4)]);
    cluster.apply_all([workload("first", "a", 1), workload("second", "b", 1)]);
    cluster.assert_waiting("second", WaitReason::WaitingForPodsReady);
    cluster.signal("first", Signal::Ready(true));
    cluster.assert_running("second");
}

#[test]
fn readiness_unblocks_a_tree_in_which_another_head_goes_round_its_flavors() {
    let circling = queue("c", 0).within("all").strict().flavors(&[("default", 1), ("spot", 1)]);
    let mut cluster =
        Scenario::with([waiting_for_pods(true), flavor("spot"), queue("a", 4), workload("first", "a", 1)]);
    cluster.apply_all([circling, gang("hopeless", "c", [pods("fits", 1, 1), pods("huge", 1, 99)])]);
    cluster.apply_all([queue("b", 4).within("all"), workload("second", "b", 1)]);
    cluster.signal("first", Signal::Ready(true));
    cluster.assert_running("second");
}

#[test]
fn execution_time_adds_up_over_admissions() {
    let limited = workload("w", "q", 4).grace(0).set("spec.maximumExecutionTimeSeconds", 100);
    let mut cluster = Scenario::with([queue("q", 4).preempts("LowerPriority"), limited]);
    cluster.pass(60);
    cluster.apply(workload("high", "q", 4).priority(1));
    cluster.pass(500);
    cluster.finish("high");
    cluster.pass(39);
    cluster.assert_running("w");
    cluster.pass(1);
    cluster.assert_evicted("w", Deactivated(Deactivation::MaximumExecutionTimeExceeded));
}

#[test]
fn a_workload_that_is_activated_while_it_stops_gets_its_time_afresh() {
    let mut cluster =
        Scenario::with([queue("q", 4), workload("w", "q", 4).set("spec.maximumExecutionTimeSeconds", 100)]);
    cluster.pass(110);
    cluster.signal("w", Signal::Activate);
    cluster.pass(119);
    cluster.assert_running("w");
}

#[test]
fn a_deactivated_workload_stops_and_stays_out_until_it_is_activated() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 4)]);
    cluster.apply(workload("w", "q", 4).set("spec.active", false));
    cluster.assert_evicting("w", Deactivated(Deactivation::Requested));
    cluster.pass(30);
    assert_eq!((cluster.phase("w"), cluster.used("q")), (Phase::Inactive, 0));
    cluster.apply(workload("w", "q", 4));
    cluster.assert_running("w");
}

#[test]
fn a_runner_can_be_waited_for_past_the_grace_period() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 4), workload("next", "q", 4)]);
    cluster.switch_to(Settings { wait_for_stop: true, observe: false, ..Settings::default() });
    cluster.signal("w", Signal::Deactivate);
    cluster.pass(3600);
    assert_eq!(cluster.phase("w"), Phase::Evicting);
    cluster.confirm_stopped("w");
    cluster.assert_running("next");
}

#[test]
fn a_hold_admits_nothing_and_a_drain_also_evicts() {
    let mut cluster = Scenario::with([queue("q", 4), workload("old", "q", 1)]);
    cluster.apply_all([queue("q", 4).stop("Hold"), workload("new", "q", 1)]);
    assert_eq!(cluster.running(), ["old"]);
    assert_eq!(cluster.why("new").inactive, Some(Inactivity::Stopped(StopPolicy::Hold)));
    cluster.apply(queue("q", 4).stop("HoldAndDrain"));
    cluster.assert_evicting("old", ClusterQueueStopped);
    cluster.pass(30);
    cluster.apply(queue("q", 4));
    assert_eq!(cluster.running(), ["new", "old"]);
}

#[test]
fn draining_a_local_queue_leaves_its_neighbours_alone() {
    let mut cluster =
        Scenario::with([queue("q", 4), local_queue("team", "q"), workload("a", "team", 1), workload("b", "q", 1)]);
    cluster.apply(local_queue("team", "q").stop("HoldAndDrain"));
    cluster.assert_evicting("a", LocalQueueStopped);
    cluster.pass(30);
    cluster.assert_not_queued("a", NotQueued::LocalQueueStopped("team".into()));
    cluster.assert_running("b");
}

#[test]
fn an_edited_workload_keeps_its_place_in_the_queue() {
    let mut cluster = Scenario::with([queue("q", 4), workload("first", "q", 4), workload("edited", "q", 9)]);
    cluster.pass(5);
    cluster.apply(workload("later", "q", 4));
    cluster.apply(workload("edited", "q", 4));
    cluster.finish("first");
    assert_eq!(cluster.running(), ["edited"]);
}

#[test]
fn a_change_of_priority_on_either_side_starts_a_preemption() {
    for edit in [workload("waits", "q", 4).priority(1), workload("runs", "q", 4).priority(-1)] {
        let mut cluster = Scenario::with([
            queue("q", 4).preempts("LowerPriority"),
            workload("runs", "q", 4),
            workload("waits", "q", 4),
        ]);
        cluster.apply(edit);
        cluster.assert_preempting("runs", "waits", PreemptionCause::InClusterQueue);
    }
}

#[test]
fn a_deleted_queue_counts_in_its_cohort_while_anything_runs_in_it() {
    let mut cluster =
        Scenario::with([queue("a", 2).within("all"), queue("b", 4).within("all"), workload("runs", "a", 5)]);
    cluster.delete(Kind::ClusterQueue, "a");
    cluster.apply_all([workload("orphan", "a", 1), workload("owner", "b", 4)]);
    cluster.assert_not_queued("orphan", NotQueued::MissingClusterQueue("a".into()));
    cluster.assert_waiting("owner", WaitReason::InsufficientQuota);

    cluster.finish("runs");
    cluster.assert_running("owner");
    assert!(cluster.state().quota_path("a").is_empty());
}

#[test]
fn a_flavor_that_is_deleted_and_made_again_is_as_full_as_it_was() {
    let mut cluster = Scenario::with([queue("q", 4), workload("runs", "q", 4)]);
    cluster.delete(Kind::ResourceFlavor, "default");
    cluster.apply(workload("next", "q", 1));
    assert_eq!(cluster.why("next").inactive, Some(Inactivity::MissingFlavor("default".into())));
    cluster.apply(flavor("default"));
    cluster.assert_waiting("next", WaitReason::InsufficientQuota);
}

#[test]
fn an_observer_decides_nothing_and_then_schedules_around_what_it_adopted() {
    let mut cluster = Scenario::with([queue("q", 4)]);
    cluster.switch_to(Settings { observe: true, wait_for_stop: false, ..Settings::default() });
    cluster.apply_all([workload("large", "q", 2), workload("small", "q", 1), workload("theirs", "q", 3)]);
    cluster.apply(workload("theirs", "q", 3).admitted_in("q", &[]));
    assert_eq!(
        (cluster.state().position().cycle, cluster.reservation("theirs").cycle, cluster.used("q")),
        (0, None, 3)
    );

    cluster.switch_to(Settings::default());
    assert_eq!(cluster.running(), ["small", "theirs"]);
    cluster.assert_waiting("large", WaitReason::InsufficientQuota);
}

#[test]
fn an_admission_adopted_before_its_queue_is_charged_when_the_queue_comes() {
    let mut cluster = Scenario::with([workload("theirs", "q", 6).admitted_in("q", &[])]);
    cluster.apply_all([queue("q", 4), workload("ours", "q", 1)]);
    assert_eq!(cluster.used("q"), 6);
    cluster.assert_waiting("ours", WaitReason::InsufficientQuota);
}

#[test]
fn a_run_that_passes_its_time_limit_is_stopped_and_fails() {
    let limited = workload("w", "q", 4).annotate("usher/time-limit", "100s");
    let mut cluster = Scenario::with([queue("q", 4), limited, workload("next", "q", 4)]);
    cluster.pass(99);
    cluster.assert_running("w");
    cluster.pass(1);
    cluster.assert_evicting("w", EvictionReason::TimeLimitExceeded);
    cluster.assert_waiting("next", WaitReason::InsufficientQuota);

    cluster.pass(30);
    assert_eq!(cluster.outcome("w"), Some(Outcome::Failed));
    cluster.assert_running("next");
}

#[test]
fn a_time_limit_starts_again_with_each_run() {
    let limited = job("w", "q", 4).set("spec.activeDeadlineSeconds", 100);
    let mut cluster = Scenario::with([queue("q", 4).preempts("LowerPriority"), limited]);
    cluster.pass(90);
    cluster.apply(workload("urgent", "q", 4).priority(1));
    cluster.confirm_stopped("w");
    cluster.finish("urgent");
    cluster.pass(99);
    cluster.assert_running("w");

    cluster.pass(1);
    cluster.finish("w");
    assert_eq!(cluster.outcome("w"), Some(Outcome::Failed), "it exited well only because it was told to stop");
}

#[test]
fn a_reservation_ends_with_its_queue() {
    for kind in [Kind::ClusterQueue, Kind::LocalQueue] {
        let mut cluster = Scenario::with([check("budget"), queue("q", 4).checked_by("budget"), workload("w", "q", 4)]);
        cluster.delete(kind, "q");
        cluster.assert_evicted("w", EvictionReason::QueueDeleted);
    }
}

#[test]
fn a_workload_that_waits_for_a_check_blocks_admission() {
    let blocking = configuration().set("waitForPodsReady", json!({"timeout": "60s", "blockAdmission": true}));
    let mut cluster =
        Scenario::with([blocking, check("budget"), queue("q", 4).checked_by("budget"), workload("one", "q", 1)]);
    cluster.apply(workload("two", "q", 1));
    cluster.assert_waiting("two", WaitReason::WaitingForPodsReady);
}
