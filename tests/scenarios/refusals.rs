//! Requests that are refused, and requests that are too large to count.

use usher_engine::rules::DEPTH_LIMIT;

use crate::harness::*;

#[track_caller]
fn assert_unreadable(doc: Doc, words: &[&str]) {
    let error = read([doc]).unwrap_err().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn a_count_must_be_whole_slices_of_some_size() {
    assert_unreadable(gang("w", "q", [pods("main", 5, 1).sliced("rack", 2)]), &["spec.podSets[0]", "multiple"]);
    assert_unreadable(gang("w", "q", [pods("main", 4, 1).sliced("rack", 0)]), &["podSetSliceSize"]);
}

#[test]
fn a_quantity_must_be_representable_and_not_negative() {
    for cpus in ["1e16", "-5"] {
        assert_unreadable(
            gang("w", "q", [pods("main", 1, 0).requesting(json!({"cpu": cpus}))]),
            &["requests.cpu", cpus],
        );
    }
}

#[test]
fn totals_that_overflow_wait_as_too_large_and_move_no_usage() {
    let mut cluster =
        Scenario::with([queue("q", 4).covering("cpu", 8).covering("memory", "7Ei"), workload("w", "q", 1)]);
    let before = cluster.state().quota_path("q").remove(0).slots;
    let half = |name| pods(name, 1, 0).requesting(json!({"memory": "5Ei"}));
    cluster.apply(gang("memory", "q", [half("a"), half("b")]));
    cluster.apply(gang("cpus", "q", [pods("main", 1000, 0).requesting(json!({"cpu": "1e13"}))]));
    cluster.assert_waiting("memory", WaitReason::TooLarge);
    cluster.assert_waiting("cpus", WaitReason::TooLarge);
    assert_eq!(cluster.state().quota_path("q")[0].slots, before);
}

#[test]
fn two_things_of_one_name_are_refused_naming_both() {
    assert_unreadable(gang("w", "q", [pods("twin", 1, 1), pods("twin", 1, 2)]), &["podSets[0]", "podSets[1]"]);
    assert_unreadable(queue("q", 0).flavors(&[("twin", 1), ("twin", 2)]), &["flavors[0]", "flavors[1]"]);
    assert_unreadable(topology(&["twin", "twin"]), &["levels[0]", "levels[1]"]);
}

#[test]
fn a_cohort_cannot_become_its_own_ancestor() {
    let mut cluster = Scenario::with([cohort("a", 1), cohort("b", 1).within("a")]);
    let problem = cluster.refusal_of([queue("innocent", 1), cohort("a", 1).within("b")]);
    assert_eq!(problem, Problem::Loop(["a", "b", "a"].map(Name::from).into()));
}

#[test]
fn a_very_long_chain_of_cohorts_is_refused() {
    let link = |index: u32| {
        let spec = Spec::Cohort(Cohort { parent: Some(format!("c{}", index + 1).into()), ..Cohort::default() });
        Change::Apply(Object { key: Key::global(format!("c{index}")), labels: Labels::new(), spec })
    };
    assert_eq!(Scenario::with([]).request((0..100_000).map(link).collect()), Err(Problem::TooDeep(DEPTH_LIMIT)));
}

#[test]
fn a_hyper_node_has_one_parent() {
    let mut cluster = Scenario::with([hyper_node("leaf", 1, &["n1"]), hyper_node("east", 2, &["leaf"])]);
    let problem = cluster.refusal_of([hyper_node("west", 2, &["leaf"])]);
    assert_eq!(problem, Problem::SecondParent { child: "leaf".into(), parent: "east".into() });
}

#[test]
fn a_finished_name_stays_taken_until_it_is_deleted() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 1)]);
    cluster.finish("w");
    cluster.apply(workload("w", "q", 1));
    assert_eq!(cluster.phase("w"), Phase::Finished);
    assert_eq!(cluster.refusal_of([workload("w", "q", 2)]), Problem::AlreadyFinished);

    cluster.delete(Kind::Workload, "w");
    cluster.apply(workload("w", "q", 2));
    cluster.assert_running("w");
}

#[test]
fn a_running_workload_keeps_its_queue_and_its_pods() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 1)]);
    assert_eq!(cluster.refusal_of([workload("w", "other", 1)]), Problem::FrozenWhileRunning("its queue".into()));
    assert!(matches!(cluster.refusal_of([workload("w", "q", 2)]), Problem::FrozenWhileRunning(_)));
}

#[test]
fn a_runner_that_is_out_of_date_is_refused() {
    let mut cluster = Scenario::with([queue("q", 4), workload("w", "q", 1).set("metadata.uid", "u1")]);
    let mut send = |signal, uid: &str, attempt| {
        let change = Change::Signal {
            reporter: None,
            workload: key("w"),
            signal,
            uid: Some(uid.into()),
            attempt: Some(attempt),
        };
        cluster.request(vec![change])
    };
    assert_eq!(send(Signal::Ready(true), "u0", 1), Err(Problem::OtherUid("u1".into())));
    assert_eq!(send(Signal::Ready(true), "u1", 0), Err(Problem::OtherAttempt(1)));
    assert_eq!(
        send(Signal::Stopped, "u1", 1),
        Err(Problem::WrongPhase { is: Phase::Admitted, needs: Phase::Evicting })
    );
    assert_eq!(send(Signal::Ready(true), "u1", 1), Ok(()));
}

#[test]
fn an_unchanged_object_writes_nothing() {
    let objects = || [queue("q", 4), workload("w", "q", 1), workload("waits", "q", 4)];
    let mut cluster = Scenario::with(objects());
    let position = cluster.state().position();
    cluster.apply_all(objects());
    assert_eq!(cluster.state().position(), position);
}
