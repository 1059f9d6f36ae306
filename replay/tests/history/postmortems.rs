//! Staged incidents on four queues of 16 GPUs, each under a steady load of 2-GPU jobs.

use serde_json::{Value, json};
use usher_replay::postmortem::{Episode, Postmortem, PostmortemQuery, postmortem};
use usher_replay::{Past, Scope};

use crate::scenario::*;
use crate::whatifs::ask;

const MINUTE: i64 = 60;
const TEAMS: [&str; 4] = ["llm", "rl", "speech", "vision"];

/// A job of half an hour comes every `gap` minutes for six hours. `events` are manifests by minute.
fn day(gap: i64, teams: &[&str], mut events: Vec<(i64, Value)>) -> Past {
    let mut scenario = Scenario::with_queues(&TEAMS.map(|team| (team, 16)));
    scenario.on_nodes(16);
    let job = |nth: i64| lasting(workload(&format!("{}/job-{nth}", teams[nth as usize % teams.len()]), 2), 1800);
    events.extend((0..360 / gap).map(|nth| (1 + nth * gap, job(nth))));
    events.sort_by_key(|(minute, _)| *minute);
    events.into_iter().for_each(|(minute, manifest)| _ = scenario.at(minute * MINUTE).apply(manifest));
    scenario.run()
}

fn with(mut manifest: Value, pointer: &str, value: impl Into<Value>) -> Value {
    let (parent, field) = pointer.rsplit_once('/').unwrap();
    manifest.pointer_mut(parent).unwrap()[field] = value.into();
    manifest
}

fn examine(past: &Past, query: Value, scope: &Scope) -> Postmortem {
    let query: PostmortemQuery = serde_json::from_value(query).unwrap();
    postmortem(past, &query, NOW, scope, &Default::default()).unwrap()
}

/// Each proof's own request gives its figures.
fn episodes(past: &Past) -> Vec<Episode> {
    let episodes = examine(past, json!({}), &all()).episodes;
    for proof in episodes.iter().flat_map(|it| it.causes.iter().chain(&it.cleared)).flat_map(|cause| &cause.proof) {
        let shown = ask(past, proof.request.clone()).unwrap();
        let figures = [shown.baseline, shown.what_if].map(|run| (run.evictions, run.waited_ms));
        assert_eq!(
            figures,
            [&proof.baseline, &proof.what_if].map(|it| (it.evictions, it.waited_ms)),
            "{}",
            proof.command
        );
    }
    episodes
}

fn blamed(episode: &Episode) -> Vec<(&str, &[u64])> {
    episode.causes.iter().map(|cause| (cause.kind.as_str(), &cause.records[..])).collect()
}

/// vision's quota goes to llm at minute 60, and llm takes it back at minute 200. The edit of rl is harmless.
fn storm() -> Past {
    let mut events = vec![(30, queue("rl", 17)), (60, queue("vision", 1)), (60, queue("llm", 31))];
    let long = |name: String| lasting(workload(&name, 2), 4 * 3600);
    events
        .extend((0..8).flat_map(|nth| ["rl", "speech", "vision"].map(|team| (5, long(format!("{team}/long-{nth}"))))));
    events.extend((0..15).map(|nth| (200, lasting(workload(&format!("llm/sweep-{nth}"), 2), 600))));
    day(60, &["llm"], events)
}

#[test]
fn a_quiet_day_has_no_episode() {
    assert_eq!(episodes(&day(4, &TEAMS, vec![(100, queue("rl", 15))])), []);
}

#[test]
fn a_storm_is_traced_to_a_quota_edit_and_a_harmless_edit_is_cleared() {
    let past = storm();
    let [worst, ..] = &episodes(&past)[..] else { panic!("no episode") };
    assert_eq!((worst.kind.as_str(), &*worst.teams[0].team, worst.workloads.total), ("Evictions", "vision", 7));
    assert!(
        worst.causes[0]
            .records
            .iter()
            .all(|seq| ["vision", "llm"].iter().any(|it| record(&past, "Update", it) == *seq))
    );
    assert_eq!(worst.causes[0].proof.as_ref().unwrap().what_if.evictions, 0);
    assert!(worst.cleared.iter().any(|cause| cause.records == [record(&past, "Update", "rl")]));
    assert_eq!(worst.teams[0].lost_resource_hours[GPU], 7.0 * 2.0 * 195.0 / 60.0);
}

#[test]
fn a_cause_before_the_window_is_still_found() {
    let past = storm();
    let report = examine(&past, json!({"from": time(190 * MINUTE)}), &all());
    assert_eq!(report.episodes[0].causes, episodes(&past)[0].causes);
    assert_eq!(examine(&past, json!({"to": time(190 * MINUTE)}), &all()).total, 0);
}

#[test]
fn a_later_update_that_restates_a_mistake_does_not_hide_it() {
    let held = with(queue("speech", 16), "/spec/stopPolicy", "Hold");
    let relabelled = with(held.clone(), "/metadata/labels", json!({"owner": "ann"}));
    let past = day(2, &TEAMS, vec![(60, held), (90, relabelled), (240, queue("speech", 16))]);
    let worst = &episodes(&past)[0];
    assert_eq!(
        (worst.kind.as_str(), blamed(worst)),
        ("IdleCapacity", vec![("Edit", &[record(&past, "Update", "speech")][..])])
    );
    assert!(worst.chain[1].message.contains("speech is stopped"), "{:?}", worst.chain);
}

#[test]
fn an_old_mistake_is_found_among_many_harmless_edits() {
    let mut events =
        vec![(2, with(queue("speech", 16), "/spec/namespaceSelector", json!({"matchLabels": {"a": "b"}})))];
    events.extend((1..14).map(|nth| (2 + 12 * nth, queue("rl", 16 + nth as u32))));
    events.extend((0..12).map(|nth| (170 + nth, lasting(workload(&format!("speech/late-{nth}"), 2), 600))));
    let past = day(10, &["llm"], events);
    assert_eq!(blamed(&episodes(&past)[0]), [("Edit", &[record(&past, "Update", "speech")][..])]);
}

#[test]
fn two_mistakes_that_are_each_enough_are_blamed_together() {
    let local = object(
        "kueue.x-k8s.io/v1beta2",
        "LocalQueue",
        "speech/main",
        json!({"clusterQueue": "speech", "stopPolicy": "Hold"}),
    );
    let mut events =
        vec![(20, with(queue("speech", 16), "/spec/stopPolicy", "Hold")), (50, local), (80, queue("rl", 15))];
    events.extend((0..12).map(|nth| (100 + nth, lasting(workload(&format!("speech/late-{nth}"), 2), 600))));
    let past = day(10, &["llm"], events);
    let both = [record(&past, "Update", "speech"), record(&past, "Update", "speech/main")];
    assert_eq!(blamed(&episodes(&past)[0]), [("Edit", &both[..])]);
}

#[test]
fn lost_nodes_are_named_by_their_domain_and_blamed_for_the_preemptions_that_follow() {
    let racked = |nth: u32, ready| {
        with(node(&format!("n{nth}"), ready), "/metadata/labels/rack", format!("r{}", nth.div_ceil(2)))
    };
    let mut scenario = Scenario::with_queues(&[("vision", 16)]);
    scenario.on_nodes(4);
    (1..=4).for_each(|nth| _ = scenario.apply(racked(nth, true)));
    scenario.at(10).apply(with(lasting(workload("vision/high", 8), 7200), "/spec/priority", 9));
    scenario.at(20).apply(lasting(workload("vision/low", 8), 7200));
    scenario.at(600).apply(racked(1, false)).at(601).apply(racked(2, false));
    let past = scenario.at(4000).apply(racked(1, true)).apply(racked(2, true)).run();
    let worst = &episodes(&past)[0];
    assert_eq!((worst.kind.as_str(), worst.domain.as_deref()), ("LostCapacity", Some("rack r1 (2 nodes)")));
    assert_eq!((worst.workloads.total, worst.causes[0].records.len()), (2, 2));
    assert!(worst.chain.iter().any(|step| step.message.contains("restarted and preempted")), "{:?}", worst.chain);
}

#[test]
fn a_starved_gang_is_put_down_to_the_want_of_a_policy() {
    let never = |team| with(queue(team, 16), "/spec/preemption", json!({}));
    let mut events: Vec<_> = TEAMS.map(|team| (0, never(team))).into();
    events.push((60, lasting(workload("llm/big", 40), 600)));
    let past = day(2, &TEAMS, events);
    let worst = &episodes(&past)[0];
    assert_eq!((worst.kind.as_str(), &worst.workloads.items[..]), ("Starvation", &["llm/big".to_owned()][..]));
    assert_eq!(blamed(worst), [("Policy", &[][..])]);
    assert!(
        worst.summary.contains("150 later workloads passed it") && worst.summary.contains("No edit"),
        "{}",
        worst.summary
    );
}

#[test]
fn a_flood_of_submissions_is_named_where_nothing_changed() {
    let flood = (0..150).map(|nth| (100, lasting(workload(&format!("rl/sweep-{nth}"), 2), 1800)));
    let past = day(4, &["llm", "speech"], flood.collect());
    let cause = &episodes(&past)[0].causes[0];
    assert_eq!((cause.kind.as_str(), cause.records.len()), ("Submissions", 150));
}

#[test]
fn a_reader_who_is_limited_to_a_namespace_learns_of_no_other_workload() {
    let report = examine(&storm(), json!({}), &Scope::of(["vision"]));
    let text = serde_json::to_string(&report).unwrap();
    assert!(text.contains("vision/long") && !text.contains("sweep") && !text.contains("llm/"), "{text}");
}

#[test]
fn a_drained_queue_has_its_evictions_counted() {
    let drained = with(queue("rl", 16), "/spec/stopPolicy", "HoldAndDrain");
    let episodes = episodes(&day(4, &TEAMS, vec![(100, drained), (300, queue("rl", 16))]));
    let evictions: u64 = episodes.iter().flat_map(|it| &it.teams).map(|team| team.evictions).sum();
    assert_eq!(evictions, 1, "only the job from minute 85 runs then");
}

#[test]
fn victims_wait_on_after_the_last_eviction() {
    assert!(episodes(&storm())[0].teams[0].waited_ms > 0);
}

#[test]
fn a_flood_is_tried_as_the_cause_of_the_evictions_that_it_brings() {
    let urgent = |nth| (200, with(lasting(workload(&format!("llm/urgent-{nth}"), 2), 1800), "/spec/priority", 1000));
    let preempting = with(queue("llm", 16), "/spec/preemption", json!({"withinClusterQueue": "LowerPriority"}));
    let episodes = episodes(&day(2, &["llm"], (0..60).map(urgent).chain([(0, preempting)]).collect()));
    let burst = episodes.iter().find(|it| it.kind.as_str() == "Evictions").unwrap();
    assert!(burst.causes.iter().any(|it| it.message.contains("far faster than usual")), "{:#?}", burst.causes);
}
