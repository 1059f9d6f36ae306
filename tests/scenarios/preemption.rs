//! Who is preempted, for what cause, and who gets the room.

use crate::harness::*;
use PreemptionCause::*;
use WaitReason::*;

#[test]
fn by_default_nobody_is_preempted() {
    let mut cluster = Scenario::with([queue("q", 4), workload("low", "q", 4)]);
    cluster.apply(workload("high", "q", 4).priority(9));
    cluster.assert_waiting("high", InsufficientQuota);
    assert_eq!(cluster.why("high").trial.spared, [(key("low"), Spared::PolicyIsNever)]);
}

#[test]
fn only_the_lower_priorities_that_are_needed_give_way() {
    let mut cluster = Scenario::with([queue("q", 6).preempts("LowerPriority")]);
    cluster.apply_all([
        workload("tiny", "q", 1),
        workload("low", "q", 3).priority(1),
        workload("peer", "q", 2).priority(5),
    ]);
    cluster.apply(workload("high", "q", 3).priority(5));
    cluster.assert_preempting("low", "high", InClusterQueue);
    assert_eq!(cluster.running(), ["peer", "tiny"]);
}

#[test]
fn an_equal_gives_way_only_if_it_is_newer() {
    let mut cluster = Scenario::with([queue("q", 4).preempts("LowerOrNewerEqualPriority"), workload("first", "q", 2)]);
    for (name, gpus) in [("large", 4), ("late", 2)] {
        cluster.pass(1);
        cluster.apply(workload(name, "q", gpus));
    }
    cluster.assert_waiting("large", InsufficientQuota);
    cluster.finish("first");
    cluster.assert_preempting("late", "large", InClusterQueue);
}

#[test]
fn a_lender_gets_its_gpus_back() {
    let lender = |policy| queue("speech", 4).within("all").reclaims(policy);
    let mut cluster = Scenario::with([queue("vision", 4).within("all"), lender("LowerPriority")]);
    cluster.apply(workload("borrower", "vision", 8));
    cluster.apply(workload("lender", "speech", 4));
    assert_eq!(cluster.why("lender").trial.spared, [(key("borrower"), Spared::PriorityNotLower)]);

    cluster.apply(lender("Any"));
    cluster.assert_preempting("borrower", "lender", InCohortReclamation);
    cluster.confirm_stopped("borrower");
    cluster.assert_running("lender");
    cluster.assert_waiting("borrower", InsufficientQuota);
}

#[test]
fn a_branch_reclaims_its_quota_from_another_branch() {
    let mut cluster = Scenario::with([cohort("east", 4).within("top"), cohort("west", 0).within("top")]);
    cluster.apply_all([queue("e", 0).within("east").reclaims("Any"), queue("w", 0).within("west")]);
    cluster.apply(workload("guest", "w", 4).priority(9));
    cluster.apply(workload("local", "e", 4));
    cluster.assert_preempting("guest", "local", InCohortReclamation);
}

#[test]
fn a_borrower_preempts_only_up_to_its_threshold() {
    let own = |most: i32| {
        queue("a", 0)
            .within("all")
            .preempts_to_borrow()
            .set("spec.preemption.borrowWithinCohort.maxPriorityThreshold", most)
    };
    let mut cluster = Scenario::with([cohort("all", 4), own(1), queue("b", 0).within("all")]);
    cluster.apply(workload("middle", "b", 4).priority(2));
    cluster.apply(workload("high", "a", 4).priority(9));
    cluster.assert_waiting("high", InsufficientQuota);

    cluster.apply(own(2));
    cluster.assert_preempting("middle", "high", InCohortReclaimWhileBorrowing);
}

#[test]
fn freed_room_is_held_until_the_slowest_victim_has_stopped() {
    let mut cluster =
        Scenario::with([queue("q", 8).preempts("LowerPriority"), workload("quick", "q", 4), workload("slow", "q", 4)]);
    cluster.apply(workload("large", "q", 8).priority(1));
    cluster.pass(1);
    cluster.confirm_stopped("quick");
    cluster.pass(28);
    cluster.assert_preempting("slow", "large", InClusterQueue);
    assert_eq!(cluster.phase("quick"), Phase::Pending);

    cluster.pass(1);
    assert_eq!(cluster.reservation("large").at, Timestamp(30_000));
    assert_eq!(cluster.evictions().len(), 2);
}

#[test]
fn room_is_held_for_a_borrower_against_the_queue_of_its_victims() {
    let mut cluster = Scenario::with([cohort("all", 8), queue("a", 0).within("all").preempts_to_borrow()]);
    cluster.apply_all([queue("b", 0).within("all"), workload("quick", "b", 4).grace(1), workload("slow", "b", 4)]);
    cluster.apply(workload("large", "a", 8).priority(1));
    cluster.pass(2);
    cluster.apply(workload("urgent", "b", 4).priority(9));
    assert_eq!(cluster.rule_between("large", "urgent"), Some(OrderRule::RoomHeldForIt));
    cluster.assert_waiting("urgent", LostToEarlierHead);

    cluster.pass(28);
    assert_eq!(cluster.running(), ["large"]);
    assert_eq!(cluster.evictions().len(), 2);
}

#[test]
fn room_stays_held_when_the_preemptor_is_relabelled() {
    let mut cluster = Scenario::with([cohort("all", 8), queue("a", 0).within("all").preempts_to_borrow()]);
    cluster.apply_all([queue("b", 0).within("all"), workload("quick", "b", 4).grace(1), workload("slow", "b", 4)]);
    cluster.apply(workload("large", "a", 8).priority(1));
    cluster.pass(2);
    cluster.apply(workload("urgent", "b", 4).priority(9));
    cluster.apply(object("v1", "Namespace", "default").label("team", "red"));
    cluster.apply(workload("large", "a", 8).priority(1).label("team", "red"));
    cluster.pass(28);
    assert_eq!(cluster.running(), ["large"]);
}

#[test]
fn held_room_is_let_go_when_the_preemptor_is_deleted() {
    let mut cluster = Scenario::with([queue("q", 8).preempts("LowerPriority")]);
    cluster.apply_all([workload("quick", "q", 4).grace(1), workload("slow", "q", 4)]);
    cluster.apply(workload("large", "q", 8).priority(1));
    cluster.pass(2);
    cluster.delete(Kind::Workload, "large");
    cluster.assert_running("quick");
}

#[test]
fn of_two_equal_borrowers_one_goes_however_long_it_takes() {
    let mut cluster = Scenario::with([queue("own", 4).within("all").reclaims("Any")]);
    cluster.apply_all(["a", "b"].into_iter().flat_map(|name| [queue(name, 0).within("all"), workload(name, name, 2)]));
    cluster.apply(workload("owner", "own", 2));
    for name in ["x", "y", "z"] {
        cluster.pass(5);
        cluster.apply(workload(name, "b", 4));
    }
    cluster.assert_preempting("a", "owner", InCohortReclamation);
    cluster.pass(15);
    assert_eq!((cluster.running(), cluster.evictions()), (vec!["b", "owner"], vec!["a"]));
}

#[test]
fn a_preemptor_whose_victims_are_taken_chooses_again_in_that_cycle() {
    let mut cluster =
        Scenario::with([queue("s", 2).within("all").reclaims("Any"), queue("l", 6).within("all").reclaims("Any")]);
    cluster.apply(queue("guest", 0).within("all"));
    cluster.apply_all(["g1", "g2", "g3", "g4"].map(|name| workload(name, "guest", 2)));
    let before = cluster.state().position().cycle;
    cluster.apply_all([workload("small", "s", 2).priority(1), workload("large", "l", 6)]);
    assert_eq!(cluster.state().position().cycle, before + 1);
    cluster.assert_preempting("g1", "small", InCohortReclamation);
    cluster.assert_preempting("g4", "large", InCohortReclamation);

    cluster.pass(30);
    assert_eq!(cluster.running(), ["large", "small"]);
}

#[test]
fn a_resource_that_fits_by_borrowing_does_not_hide_one_that_needs_victims() {
    let own = queue("q", 4).covering("cpu", 0).within("all").preempts("LowerPriority");
    let fungibility = json!({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"});
    let mut cluster =
        Scenario::with([cohort("all", 0).covering("cpu", 8), own.set("spec.flavorFungibility", fungibility)]);
    cluster.apply(workload("low", "q", 4));
    cluster.apply(gang("high", "q", [pods("main", 1, 0).requesting(json!({GPU: 4, "cpu": 2}))]).priority(1));
    cluster.assert_preempting("low", "high", InClusterQueue);
}

#[test]
fn victims_also_make_room_in_the_quota_of_pods() {
    let mut cluster = Scenario::with([queue("q", 8).covering("pods", 3).preempts("LowerPriority")]);
    cluster.apply_all(["a", "b", "c"].map(|name| workload(name, "q", 1).grace(0)));
    cluster.apply(gang("high", "q", [pods("main", 2, 1)]).priority(1));
    assert_eq!(cluster.running(), ["c", "high"]);
}

#[test]
fn a_borrower_is_shielded_by_a_hold_and_not_by_a_slip_in_its_queue() {
    let (lender, borrower) = (queue("a", 4).within("pool").reclaims("Any"), queue("b", 0).within("pool"));
    let mut cluster = Scenario::with([lender, borrower.clone(), workload("guest", "b", 4)]);
    cluster.apply_all([borrower.clone().stop("Hold"), workload("owner", "a", 4)]);
    assert_eq!(cluster.why("owner").trial.spared, [(key("guest"), Spared::QueueInactive)]);

    cluster.apply(borrower.checked_by("misspelt"));
    cluster.assert_preempting("guest", "owner", PreemptionCause::InCohortReclamation);
}

#[test]
fn a_grace_period_is_cut_to_the_longest_that_is_set() {
    let lent = |rules| {
        let queues = [queue("a", 0).within("all"), queue("b", 8).within("all").reclaims("Any")];
        let mut cluster = Scenario::under_rules(rules, queues);
        cluster.apply(workload("borrower", "a", 8).grace(2_000_000_000));
        cluster.apply(workload("owner", "b", 8));
        cluster
    };
    let mut cluster = lent(RULES);
    cluster.pass(599);
    cluster.assert_waiting("owner", WaitReason::WaitingForVictims);
    cluster.pass(1);
    cluster.assert_running("owner");

    let mut cluster = lent(RULES);
    cluster.switch_to(Settings { max_grace: Some(Span::seconds(60)), ..Settings::default() });
    cluster.pass(60);
    cluster.assert_running("owner");

    let mut cluster = lent(1);
    cluster.pass(3600);
    assert_eq!(cluster.phase("borrower"), Phase::Evicting);
    cluster.upgrade();
    cluster.assert_running("owner");
}
