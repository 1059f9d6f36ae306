use std::sync::Arc;

use usher_engine::State;
use usher_replay::simulate::Evictions;
use usher_replay::view::WorkloadState;
use usher_replay::why::cycle_account;
use usher_replay::{Past, Scope};
use usher_store::{MemoryLog, StateAt};

use crate::scenario::{GPU, Manifest, Scenario, Simulated, blockers, job, queue};

/// `b/owner` takes its quota back from two of three borrowers.
fn reclaim() -> Scenario {
    Scenario::new()
        .queue(queue("a", &[("h100", 2)]))
        .queue(queue("b", &[("h100", 4)]).preempting())
        .then(job("a/precious", 2, 1).priority(5))
        .then(job("a/one", 2, 1))
        .now(job("a/two", 2, 1))
        .after(5400)
        .now(job("b/owner", 4, 1))
}

#[test]
fn a_victim_hears_of_the_preemptor_the_other_victims_and_the_spared() {
    let why = reclaim().why("a/one");
    assert!(why.summary.ends_with("earlier, b/owner preempted it to take back borrowed quota."), "{}", why.summary);

    let eviction = why.recorded.unwrap().eviction.unwrap();
    assert_eq!(
        eviction.preemptor.unwrap().message,
        "b/owner (ClusterQueue b, priority 0) was 4 GPUs short in flavor h100"
    );
    assert_eq!(eviction.victims.total, 2);
    assert_eq!(eviction.spared[0].workloads.items, ["a/precious"]);
    let lost = eviction.lost.unwrap();
    assert_eq!(
        (lost.resource_seconds[GPU], &*lost.message),
        (10_800, "it had run for 1h30m on 2 GPUs, which is 3.0 GPU-hours")
    );
}

#[test]
fn a_preemptor_lists_its_victims() {
    let preempted = reclaim().why("b/owner").recorded.unwrap().admission.unwrap().preempted;
    assert_eq!(preempted.items.iter().map(|victim| &victim.workload).collect::<Vec<_>>(), ["a/one", "a/two"]);
}

#[test]
fn both_sides_are_explained_while_the_victims_stop() {
    let mut scenario = reclaim();
    scenario.evictions = Evictions::Hold;

    assert_eq!(scenario.why("a/one").state, WorkloadState::Evicting);
    let preemptor = scenario.why("b/owner");
    assert_eq!(blockers(&preemptor)[0], "WaitingForVictims");
    assert_eq!(preemptor.current.fixes_note.unwrap().reason.as_str(), "NoneNeeded");
}

#[test]
fn a_workload_that_runs_again_explains_both_decisions() {
    let recorded = reclaim().after(60).finish("b/owner").why("a/one").recorded.unwrap();
    assert_eq!(recorded.admission.unwrap().trigger.unwrap().message, "b/owner finished");
    assert_eq!(recorded.eviction.unwrap().cause.unwrap().as_str(), "InCohortReclamation");
}

#[test]
fn a_drained_queue_is_a_reason_too() {
    let stopped = queue("a", &[("h100", 2)]).with("/spec/stopPolicy", "HoldAndDrain");
    let why = Scenario::new().queue(queue("a", &[("h100", 2)])).then(job("a/one", 2, 1)).then(stopped).why("a/one");

    assert_eq!(blockers(&why), ["ClusterQueueInactive"]);
    assert_eq!(why.recorded.unwrap().eviction.unwrap().reason.as_str(), "ClusterQueueStopped");
}

#[test]
fn a_reader_of_one_namespace_learns_no_name_from_another() {
    let (played, scope) = (reclaim().play(), Scope::of(["a"]));
    let whys = ["a/precious", "a/one", "a/two"].map(|name| serde_json::to_string(&played.why(name, &scope)).unwrap());
    let cycles = (1..=played.state.position().cycle).map(|number| cycle_account(&played.past, number, &scope).unwrap());
    let all = whys.concat() + &serde_json::to_string(&cycles.collect::<Vec<_>>()).unwrap();

    assert!(all.contains(Scope::HIDDEN) && !all.contains("owner"), "{all}");
}

#[test]
fn decisions_before_the_start_of_the_log_are_named_but_not_explained() {
    let Simulated { past, state } = reclaim().play();
    let (head, digest) = (past.history().last().unwrap(), State::clone(&state).digest());
    let log = MemoryLog::from_checkpoint(state.log(), StateAt::new(head, digest, state.facts())).unwrap();
    let pruned = Simulated { past: Past::offline(Arc::new(log.history())), state };

    let admission = pruned.why("b/owner", &Scope::default()).recorded.unwrap().admission.unwrap();
    assert_eq!(admission.unexplained.unwrap().reason.as_str(), "Pruned");
    assert_eq!(pruned.why("a/one", &Scope::default()).current.notes[0].reason.as_str(), "Evicted");
}
