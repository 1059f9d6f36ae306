//! What a SchedulingPolicy changes.

use crate::harness::*;

const HOUR: u64 = 3600;

/// Four nodes of 4 GPUs in two racks. `old` has n1 for two hours, and `big` needs all four.
fn draining() -> Scenario {
    let mut cluster = racks([queue("q", 16)]);
    cluster.apply(workload("old", "q", 4).limited_to("2h").grace(0));
    cluster.apply(gang("big", "q", [pods("main", 4, 4)]).limited_to("24h"));
    cluster
}

fn racks(docs: impl IntoIterator<Item = Doc>) -> Scenario {
    let nodes = [node("n1", "r1", 4), node("n2", "r1", 4), node("n3", "r2", 4), node("n4", "r2", 4)];
    Scenario::on_racks(nodes.into_iter().chain([policy()]).chain(docs))
}

/// Each workload that has a reservation, with the second of its start and its nodes.
fn reserved(cluster: &Scenario) -> Vec<(String, i64, String)> {
    let brief = |held: HeldRoom| {
        let nodes: Vec<_> = held.admission.placements().flat_map(|it| &it.runs).map(|run| run.node.as_str()).collect();
        (held.workload.name.to_string(), held.start.0 / 1000, nodes.join(" "))
    };
    cluster.state().reservations().into_iter().map(brief).collect()
}

fn held(name: &str, start: u64, nodes: &str) -> (String, i64, String) {
    (name.to_owned(), start as i64, nodes.to_owned())
}

#[test]
fn only_what_ends_in_time_runs_on_held_nodes() {
    let mut cluster = draining();
    assert_eq!(reserved(&cluster), [held("big", 2 * HOUR, "n1 n2 n3 n4")]);
    cluster.apply(workload("long", "q", 1).limited_to("3h"));
    cluster.apply(workload("graceful", "q", 1).limited_to("2h").grace(30));
    cluster.apply(workload("short", "q", 1).limited_to("2h").grace(0));
    cluster.assert_waiting("long", WaitReason::Reserved);
    cluster.assert_waiting("graceful", WaitReason::Reserved);
    assert_eq!(cluster.running(), ["old", "short"]);

    cluster.pass(2 * HOUR);
    assert_eq!(cluster.running(), ["big"]);
}

#[test]
fn a_runtime_annotation_is_not_a_limit() {
    let mut cluster = draining();
    cluster.apply(workload("quick", "q", 1).annotate("usher/runtime", "1m"));
    cluster.assert_waiting("quick", WaitReason::Reserved);
}

#[test]
fn nodes_are_held_inside_the_required_rack_and_follow_early_ends_and_failures() {
    let mut cluster = racks([queue("q", 16)]);
    let on = |node: &str| json!({HOST: node});
    let pinned = |name, node, limit| {
        gang(name, "q", [pods("main", 1, 4).set("template.spec.nodeSelector", on(node))]).limited_to(limit).grace(0)
    };
    cluster.apply_all([pinned("first", "n1", "1h"), pinned("second", "n3", "5h")]);
    cluster.apply(gang("big", "q", [pods("main", 2, 4).required("rack")]));
    assert_eq!(reserved(&cluster), [held("big", HOUR, "n1 n2")]);

    cluster.apply(node("n2", "r1", 4).ready(false));
    assert_eq!(reserved(&cluster), [held("big", 5 * HOUR, "n3 n4")]);
    cluster.apply(node("n2", "r1", 4));
    cluster.apply(workload("long", "q", 4).limited_to("9h"));
    assert_eq!(cluster.nodes("long"), ["n4"]);
    cluster.finish("first");
    assert_eq!(cluster.nodes("big"), ["n1", "n2"]);
}

#[test]
fn quota_is_held_where_there_are_no_nodes_and_what_is_spare_is_not() {
    let mut cluster =
        Scenario::with([policy(), queue("q", 10).flavors(&[("default", 10), ("spot", 2)]), flavor("spot")]);
    cluster.apply(workload("old", "q", 6).limited_to("1h").grace(0));
    cluster.apply(workload("big", "q", 8));
    assert_eq!(reserved(&cluster), [held("big", HOUR, "")]);
    ["spare", "elsewhere", "late"].iter().for_each(|name| cluster.apply(workload(name, "q", 2).limited_to("9h")));
    assert_eq!([cluster.flavor_of("spare"), cluster.flavor_of("elsewhere")], ["default", "spot"]);
    cluster.assert_waiting("late", WaitReason::Reserved);
}

#[test]
fn a_workload_that_can_never_fit_holds_nothing_and_hides_no_other() {
    let mut cluster = racks([queue("q", 16)]);
    cluster.apply(workload("old", "q", 4).limited_to("2h").grace(0));
    cluster.apply_all([workload("wide", "q", 5), workload("vast", "q", 17)]);
    cluster.apply(gang("tall", "q", [pods("main", 4, 4).required("rack")]));
    assert_eq!(reserved(&cluster), []);
    cluster.apply(gang("big", "q", [pods("main", 4, 4)]));
    assert_eq!(reserved(&cluster), [held("big", 2 * HOUR, "n1 n2 n3 n4")]);
}

#[test]
fn nothing_is_held_for_the_room_of_a_service() {
    let mut cluster = racks([queue("q", 16)]);
    cluster.apply(workload("service", "q", 4));
    cluster.apply_all([gang("big", "q", [pods("main", 4, 4)]), workload("long", "q", 1).limited_to("2400h")]);
    cluster.assert_waiting("long", WaitReason::Reserved);
    cluster.pass(2 * SERVICE_AGE.0 / 1000);
    assert_eq!((cluster.running(), reserved(&cluster)), (vec!["long", "service"], vec![]));
}

#[test]
fn run_times_are_learned_and_an_estimate_stops_nothing() {
    let mut cluster = racks([queue("q", 16)]);
    for (name, gpus, seconds) in [("quick-0", 1, 600), ("slow-0", 2, 5 * HOUR)] {
        cluster.apply(workload(name, "q", gpus));
        cluster.pass(seconds);
        cluster.finish(name);
    }
    cluster.apply(workload("old", "q", 4).limited_to("2h"));
    cluster.apply(gang("big", "q", [pods("main", 4, 4)]));
    cluster.apply_all([workload("quick-1", "q", 1), workload("slow-1", "q", 2)]);
    cluster.assert_waiting("slow-1", WaitReason::Reserved);
    assert_eq!(cluster.why("slow-1").trial.reservations[0].expected.basis, Basis::LikeRuns(1));
    cluster.pass(10 * HOUR);
    cluster.assert_running("quick-1");
}

#[test]
fn short_and_wide_workloads_go_first_until_age_outweighs_that() {
    let order_after = |wait: u64| {
        let mut cluster = Scenario::with([policy(), queue("q", 4).stop("Hold")]);
        cluster.apply(workload("first", "q", 3).limited_to("8h"));
        cluster.pass(wait);
        cluster.apply_all([workload("short", "q", 3).limited_to("1h"), workload("wide", "q", 4).limited_to("8h")]);
        cluster.apply(workload("high", "q", 3).limited_to("99h").priority(1));
        cluster
            .why("short")
            .first_ahead
            .into_iter()
            .chain(cluster.why("first").first_ahead)
            .map(|key| key.name)
            .collect::<Vec<_>>()
    };
    assert_eq!(order_after(60), ["high", "high", "short", "wide"]);
    assert_eq!(order_after(24 * HOUR), ["high", "first", "high"]);
}

#[test]
fn a_higher_priority_passes_a_reservation() {
    let mut cluster = draining();
    cluster.apply(workload("urgent", "q", 1).limited_to("9h").priority(1));
    cluster.assert_running("urgent");
}

#[test]
fn a_queue_gets_its_own_quota_before_a_borrowers_reservation() {
    let mut cluster = Scenario::with([policy(), queue("a", 4).within("lab"), queue("b", 4).within("lab")]);
    cluster.apply(workload("old", "a", 4).limited_to("1h"));
    cluster.apply(workload("big", "a", 8).priority(5));
    cluster.apply_all([workload("borrower", "a", 1).limited_to("24h"), workload("owner", "b", 2).limited_to("9h")]);
    assert_eq!(cluster.running(), ["old", "owner"]);
}

#[test]
fn a_lower_share_passes_a_reservation() {
    let docs = [policy(), fair_sharing(), cohort("lab", 8), queue("a", 0).within("lab"), queue("b", 0).within("lab")];
    let mut cluster = Scenario::with(docs);
    cluster.apply_all([workload("old", "a", 4).limited_to("9h"), workload("brief", "a", 2).limited_to("1h")]);
    cluster.apply(workload("big", "a", 4));
    cluster.apply(workload("light", "b", 2).limited_to("9h"));
    cluster.assert_running("light");
}

#[test]
fn a_pod_joins_those_that_end_when_it_does() {
    let mut cluster = racks([queue("q", 16)]);
    cluster.apply(workload("day", "q", 3).limited_to("24h"));
    cluster.apply(workload("hour", "q", 2).limited_to("1h"));
    cluster.apply(workload("another-hour", "q", 1).limited_to("1h"));
    cluster.apply(workload("another-day", "q", 1).limited_to("24h"));
    assert_eq!(cluster.nodes("another-hour"), cluster.nodes("hour"));
    assert_eq!(cluster.nodes("another-day"), cluster.nodes("day"));
}

/// `b` owns all the quota, and may take it back from `a`.
fn lending(policy: Doc) -> Scenario {
    Scenario::with([policy, queue("a", 0).within("lab"), queue("b", 8).within("lab").reclaims("Any")])
}

#[test]
fn the_victim_is_the_one_that_loses_the_least_work() {
    let mut cluster = lending(policy());
    cluster.apply(workload("small", "a", 1));
    cluster.pass(60);
    cluster.apply(workload("large", "a", 7));
    cluster.pass(60);
    cluster.apply(workload("owner", "b", 1));
    assert_eq!(cluster.evictions(), ["small"]);
}

#[test]
fn a_preemptor_waits_for_cheaper_victims_but_not_past_the_limit() {
    let mut cluster = lending(policy().set("spec.maxPreemptionDelay", "2h"));
    cluster.apply(workload("long", "a", 8));
    cluster.pass(10 * HOUR);
    cluster.apply(workload("owner", "b", 8));
    cluster.pass(2 * HOUR - 1);
    cluster.assert_waiting("owner", WaitReason::WaitingForCheaperVictims);
    cluster.pass(1);
    cluster.assert_preempting("long", "owner", PreemptionCause::InCohortReclamation);
}

#[test]
fn work_of_a_lower_priority_holds_no_preemptor_up() {
    let mut cluster = lending(policy());
    cluster.apply(workload("long", "a", 8));
    cluster.pass(10 * HOUR);
    cluster.apply(workload("owner", "b", 8).priority(1));
    assert_eq!(cluster.evictions(), ["long"]);
}

#[test]
fn the_first_stretch_of_a_run_is_protected() {
    let mut cluster = lending(policy().set("spec.minRunTime", "5m"));
    cluster.apply(workload("young", "a", 8));
    cluster.apply(workload("owner", "b", 8).priority(1));
    cluster.pass(299);
    assert_eq!(cluster.why("owner").trial.spared, [(key("young"), Spared::TooYoung)]);
    cluster.pass(1);
    assert_eq!(cluster.evictions(), ["young"]);
}

#[test]
fn a_policy_for_a_cohort_leaves_other_trees_alone_and_deleting_it_frees_the_room() {
    let mut cluster =
        Scenario::with([policy().set("spec.cohortName", "lab"), queue("a", 8).within("lab"), queue("b", 8)]);
    for queue in ["a", "b"] {
        for (name, gpus) in [("old", 4), ("big", 8), ("long", 4)] {
            cluster.apply(workload(&format!("{queue}-{name}"), queue, gpus));
        }
    }
    assert_eq!(cluster.running(), ["a-old", "b-long", "b-old"]);
    let second = object("usher/v1", "SchedulingPolicy", "second").set("spec.cohortName", "lab");
    assert_eq!(cluster.refusal_of([second]), Problem::SecondPolicy("default".into()));

    cluster.delete(Kind::SchedulingPolicy, "default");
    cluster.assert_running("a-long");
}

#[test]
fn a_reservation_counts_on_what_its_workload_may_preempt() {
    let mut cluster = racks([queue("q", 16).preempts("LowerPriority")]);
    cluster.apply_all([
        workload("equal", "q", 4).limited_to("1h").grace(0).priority(5),
        workload("low", "q", 4).limited_to("80h"),
    ]);
    cluster.apply(gang("big", "q", [pods("main", 4, 4)]).priority(5));
    cluster.apply(workload("passing", "q", 4).limited_to("90m").priority(5));
    assert_eq!(reserved(&cluster), [held("big", HOUR, "n1 n2 n3 n4")]);
    cluster.pass(HOUR + 30);
    assert_eq!(cluster.running(), ["big"]);
}

#[test]
fn a_reservation_is_made_again_when_a_failed_node_returns() {
    let mut cluster = draining();
    cluster.apply(node("n4", "r2", 4).ready(false));
    cluster.apply(workload("short", "q", 1).limited_to("10m"));
    assert_eq!(reserved(&cluster), []);
    cluster.apply(node("n4", "r2", 4));
    assert_eq!(reserved(&cluster), [held("big", 2 * HOUR, "n1 n2 n3 n4")]);
}

#[test]
fn of_like_runs_that_all_take_as_long_the_oldest_is_expected_to_end_first() {
    let mut cluster = racks([queue("q", 16)]);
    for index in 0..5 {
        cluster.apply(workload(&format!("done-{index}"), "q", 4));
        cluster.pass(HOUR);
        cluster.finish(&format!("done-{index}"));
    }
    cluster.apply(workload("old", "q", 4));
    cluster.pass(50 * 60);
    cluster.apply_all([workload("new", "q", 4), workload("newer", "q", 4), workload("newest", "q", 4)]);
    cluster.apply(workload("next", "q", 4));
    assert_eq!(reserved(&cluster), [held("next", 6 * HOUR, &cluster.nodes("old")[0])]);
}
