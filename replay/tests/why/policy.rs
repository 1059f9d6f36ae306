use serde_json::{Value, json};
use usher_replay::Scope;
use usher_replay::query::reservations;

use crate::scenario::{Manifest, Scenario, assert_says, blockers, job, queue};

fn limited(job: Value, limit: &str) -> Value {
    job.with("/metadata/annotations", json!({"usher/time-limit": limit}))
}

fn policy() -> Value {
    json!({"apiVersion": "usher/v1", "kind": "SchedulingPolicy", "metadata": {"name": "default"}})
}

/// `a/big` needs all the quota, of which `a/old` has half for two hours.
fn draining() -> Scenario {
    let cluster = Scenario::new().now(policy()).queue(queue("a", &[("h100", 8)]));
    cluster.then(limited(job("a/old", 1, 4), "2h")).then(job("a/big", 2, 4))
}

#[test]
fn a_gang_is_told_what_is_held_for_it_and_until_when() {
    let why = draining().why("a/big");
    let held = why.current.reservation.as_ref().unwrap();
    assert_eq!((&*held.resources["nvidia.com/gpu"], held.is_estimate), ("8", false));
    assert_eq!((&*held.waits_for.items[0].workload, &held.waits_for.items[0].end), ("a/old", &held.start));
    assert_says(&why.summary, &format!("room is held for it, and it should start by {}", held.start));
}

#[test]
fn another_is_told_whose_room_it_is_and_the_longest_limit_that_lets_it_in() {
    let asking = |limit| draining().then(limited(job("a/mine", 1, 1), limit)).why("a/mine");
    let why = asking("3h");
    assert_eq!((blockers(&why), why.current.blockers[0].held_for.as_deref()), (vec!["Reserved"], Some("a/big")));
    let limit = why.current.fixes.iter().find_map(|fix| fix.time_limit.as_deref());
    assert_eq!(limit, Some("1h58m"));
    assert_eq!(blockers(&asking("1h59m")), ["Reserved"]);

    let passed = &asking("1h58m").recorded.unwrap().admission.unwrap().order[0];
    assert_eq!((passed.reason.as_str(), &*passed.before), ("EndsInTime", "a/big"));
}

#[test]
fn a_reader_of_other_namespaces_learns_no_name_from_a_reservation() {
    let played = draining().play();
    let listed = |scope: &Scope| json!(reservations(&played.state, scope)).to_string();
    assert_says(&listed(&Scope::default()), "a/big");
    let hidden = listed(&Scope::of(["b"]));
    assert!(!hidden.contains("big") && !hidden.contains("old") && hidden.contains("start"), "{hidden}");
}

#[test]
fn a_preemptor_is_told_what_it_would_lose_and_how_long_it_waits() {
    let queues = [queue("a", &[("h100", 0)]), queue("b", &[("h100", 8)]).preempting()];
    let cluster = queues.into_iter().fold(Scenario::new().now(policy()), Scenario::queue);
    let cluster = cluster.then(job("a/long", 2, 4)).after(36_000).now(job("b/mine", 1, 4)).play();
    let submitted =
        cluster.past.lookup().mentions(usher_engine::model::Kind::Workload, &crate::scenario::key("b/mine"));
    let state = cluster.past.state_at(submitted.unwrap()[1]).unwrap();
    let why = crate::scenario::Simulated { state, ..cluster }.why("b/mine", &Scope::default());
    assert_eq!(blockers(&why)[0], "WaitingForCheaperVictims");
    assert_says(&why.summary, "it could preempt a/long, but that would lose as much work as it does itself in 20h");
}
