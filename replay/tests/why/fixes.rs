use serde_json::json;
use usher_replay::Scope;
use usher_replay::why::{Fixes, Why, why};

use crate::scenario::{GPU, Manifest, Scenario, job, key, queue};

fn fixes(why: &Why) -> Vec<&str> {
    why.current.fixes.iter().map(|fix| fix.message.as_str()).collect()
}

fn crowded() -> Scenario {
    Scenario::new()
        .queue(queue("a", &[("h100", 8)]).preempting())
        .then(job("a/long", 2, 1).priority(10).runtime("2h"))
        .then(job("a/short", 4, 1).priority(20).runtime("1h"))
        .then(job("a/mine", 5, 1))
}

#[test]
fn each_kind_of_fix_is_the_smallest_of_its_kind() {
    assert_eq!(
        fixes(&crowded().why("a/mine")),
        [
            "ask for 2 pods instead of 5",
            "raise the nominalQuota of a in flavor h100 by 3 GPUs (to 11)",
            "wait for a/short to finish",
            "raise its priority from 0 to 21; this evicts a/short",
        ]
    );
}

#[test]
fn a_raise_allows_for_the_competitor_that_would_take_it_first() {
    let why = crowded().then(job("a/rival", 3, 1).priority(1)).why("a/mine");
    assert_eq!(why.current.fixes.iter().find_map(|fix| fix.quotas.first()).unwrap().to, "14");
}

#[test]
fn the_borrowing_limit_is_raised_where_that_binds() {
    let limited = queue("a", &[("h100", 2)]).with("/spec/resourceGroups/0/flavors/0/resources/0/borrowingLimit", 1);
    let why = Scenario::new().queue(limited).queue(queue("b", &[("h100", 8)])).then(job("a/mine", 1, 5)).why("a/mine");
    assert_eq!(fixes(&why), ["raise the borrowingLimit of a in flavor h100 by 2 GPUs (to 3)"]);
}

#[test]
fn every_short_resource_is_raised_together() {
    let quotas = json!([{"name": "memory", "nominalQuota": "8Gi"}, {"name": GPU, "nominalQuota": 2}]);
    let groups = json!([{"coveredResources": ["memory", GPU], "flavors": [{"name": "h100", "resources": quotas}]}]);
    let large =
        |name| job(name, 1, 2).with("/spec/podSets/0/template/spec/containers/0/resources/requests/memory", "6Gi");
    let scenario = Scenario::new().queue(queue("a", &[]).with("/spec/resourceGroups", groups));
    let why = scenario.then(large("a/running")).then(large("a/rival")).then(large("a/mine")).why("a/mine");

    let raise = "raise the nominalQuota of a in flavor h100 by 4 GPUs (to 6) and by 10Gi of memory (to 18Gi)";
    assert_eq!(fixes(&why)[0], raise);
}

#[test]
fn a_gang_too_wide_for_a_rack_is_offered_the_block_and_no_quota() {
    let scenario =
        Scenario::new().racks(&[4, 4]).queue(queue("a", &[("h100", 64)])).then(job("a/wide", 5, 8).within("rack"));
    assert_eq!(
        fixes(&scenario.why("a/wide")),
        ["require one block instead of one rack", "ask for 4 pods instead of 5"]
    );
}

#[test]
fn stated_runtimes_give_a_start_time() {
    let estimate = crowded().why("a/mine").current.estimate.unwrap();
    assert_eq!((&*estimate.time, &*estimate.after), ("1970-01-01T01:02:00Z", "59m"));
}

#[test]
fn an_estimate_tells_a_time_limit_from_a_run_with_no_end() {
    let limited = job("a/limited", 1, 3).with("/metadata/annotations", serde_json::json!({"usher/time-limit": "10m"}));
    let scenario = Scenario::new().racks(&[1]).queue(queue("a", &[("h100", 8)])).then(limited);
    let scenario = scenario.then(job("a/timed", 1, 4).runtime("9h")).then(job("a/endless", 1, 1));
    let estimate = scenario.then(job("a/mine", 1, 3)).why("a/mine").current.estimate.unwrap();
    let wanted = [
        "workloads with no runtime run until their time limit",
        "the 1 running workload with no stated runtime never finishes",
    ];
    assert_eq!(estimate.assumptions[2..], wanted);
}

#[test]
fn fixes_can_be_left_out() {
    let played = crowded().play();
    let current = why(&played.past, &played.state, &key("a/mine"), Fixes::Skip, &Scope::default()).unwrap().current;
    assert_eq!((current.fixes.len(), current.fixes_note.unwrap().reason.as_str()), (0, "NotAsked"));
}

#[test]
fn a_gang_that_no_change_admits_now_is_told_what_would_give_it_a_chance() {
    let scenario = Scenario::new().racks(&[4, 4]).queue(queue("a", &[("h100", 64)])).then(job("a/running", 8, 8));
    let note = scenario.then(job("a/wide", 5, 8).within("rack")).why("a/wide").current.fixes_note.unwrap();
    assert!(
        note.message.ends_with("require one block instead of one rack, or ask for 4 pods instead of 5"),
        "{note:?}"
    );
}

#[test]
fn a_stopped_queue_is_fixed_by_resuming_it() {
    let held = Scenario::new().queue(queue("a", &[("h100", 8)]).with("/spec/stopPolicy", json!("Hold")));
    assert_eq!(fixes(&held.then(job("a/mine", 1, 1)).why("a/mine")), ["set the stopPolicy of ClusterQueue a to None"]);
}
