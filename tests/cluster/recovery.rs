//! Whatever is killed, and whenever, the cluster ends as it would have.

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::Finished;

use super::objects::*;
use super::process::{Process, until, until_equal};
use super::testbed::{Testbed, is_terminating};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Nothing,
    Bridge,
    Usher,
    ApiServer,
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn killing_the_bridge_usher_or_the_api_server_midway_ends_in_the_same_state() {
    let mut testbed = Testbed::new(TWO_RACKS, 10).with_webhook();
    let mut bridge = testbed.bridge("control");
    let undisturbed = preemption(&mut testbed, &mut bridge, Victim::Nothing);
    // Created, resumed, suspended and resumed.
    assert_eq!(undisturbed["low"]["generation"], 4);
    assert_eq!(undisturbed["podsStarted"], 2 + 4 + 2 + 4);
    for victim in [Victim::Bridge, Victim::Usher, Victim::ApiServer] {
        assert_eq!(preemption(&mut testbed, &mut bridge, victim), undisturbed, "{victim:?}");
    }
    testbed.assert_log_verifies();
}

/// Runs a story in a namespace of its own, with kills as it goes, and says how it ended.
fn preemption(testbed: &mut Testbed, bridge: &mut Process, victim: Victim) -> Value {
    let namespace = &format!("{victim:?}").to_lowercase();
    let [group, low, high] = ["group", "low", "high"].map(|name| format!("{namespace}/{name}"));
    let mut kill = |testbed: &mut Testbed| match victim {
        Victim::Nothing => {}
        Victim::Bridge => (bridge.kill(), bridge.start_again()).1,
        Victim::Usher => (testbed.server.kill(), testbed.server.start_again()).1,
        Victim::ApiServer => (testbed.plane.api_server.kill(), testbed.plane.start_api_server_again()).1,
    };
    testbed.hand_over(namespace);
    (0..2).for_each(|index| drop(testbed.api.create(&urgent(member(&format!("{group}-{index}"), index, 2, 1)))));
    testbed.wait_until_running(&group);

    testbed.api.create(&job(&low, 4, 2));
    until("the first pod", || testbed.pods(&low).pop());
    kill(testbed);
    testbed.wait_until_running(&low);

    testbed.kubelet.slow_to_stop(true);
    testbed.api.create(&urgent(job(&high, 2, 4)));
    until_equal(|| testbed.is_suspended(&low), true);
    kill(testbed);
    testbed.kubelet.slow_to_stop(false);
    testbed.wait_until_running(&high);

    testbed.end_pods(&high, "Succeeded");
    // The controllers take long to come back to an API server, so it is spared this one.
    if victim != Victim::ApiServer {
        kill(testbed);
    }
    testbed.wait_for_state(&high, Finished);
    testbed.wait_until_running(&low);
    testbed.let_bridge_catch_up(namespace);

    let mut end = json!({"podsStarted": testbed.kubelet.pods_started(namespace)});
    for name in [&group, &low, &high] {
        let view = testbed.workload(name).unwrap();
        let job = (*name != group).then(|| testbed.api.get(&format!("Job/{name}")));
        end[&view.name] = json!({
            "state": view.state, "attempt": view.attempt, "evictions": view.evictions,
            "ranks": testbed.ranks(name), "bindings": testbed.bindings(name),
            "generation": job.map(|mut job| job["metadata"]["generation"].take()),
        });
    }
    (0..2).for_each(|index| testbed.api.delete(&format!("Pod/{group}-{index}")));
    [&low, &high].iter().for_each(|name| testbed.api.delete(&format!("Job/{name}")));
    until_equal(|| [&group, &low, &high].iter().filter_map(|name| testbed.workload(name)).count(), 0);
    end
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_absence_starts_and_stops_nothing_and_is_made_up_for() {
    let mut testbed = Testbed::new(TWO_RACKS, 100).with_webhook();
    testbed.hand_over("a");
    let mut bridge = testbed.bridge("control");
    testbed.api.create(&job("a/old", 2, 2));
    testbed.wait_until_running("a/old");
    testbed.let_bridge_catch_up("a");
    let pods = testbed.pods("a/old");

    testbed.server.kill();
    testbed.api.create(&job("a/new", 1, 2));
    bridge.wait_for("waiting for usher");
    assert!(testbed.is_suspended("a/new") && !testbed.is_suspended("a/old"));
    assert_eq!(testbed.pods("a/old"), pods);
    testbed.server.start_again();
    let first = testbed.wait_until_running("a/new");

    // While the bridge is away, a Job is made again under its name.
    assert!(bridge.terminate().success());
    testbed.api.delete("Job/a/new");
    let again = testbed.api.create(&job("a/new", 2, 1));
    bridge.start_again();
    let second =
        until("the new Job", || testbed.workload("a/new").filter(|view| view.uid != first.uid && view.pods_ready));
    assert_eq!((json!(second.uid), second.attempt), (again["metadata"]["uid"].clone(), 1));
    assert_eq!(testbed.bindings("a/new"), testbed.ranks("a/new"));

    // A workload that is deleted in usher is stopped, and then queues afresh.
    testbed.run("delete workload a/new");
    until("a new admission", || testbed.workload("a/new").filter(|view| view.pods_ready));
    assert_eq!(testbed.kubelet.pods_started("a"), 2 + 1 + 2 + 2);
    testbed.assert_log_verifies();

    // A server that has lost its log stops nothing, and places around what runs.
    testbed.server.kill();
    std::fs::remove_dir_all(testbed.plane.dir().join("data")).unwrap();
    testbed.server.start_again();
    testbed.wait_for_standing("Job/a/old", "Unmanaged UnknownToUsher");
    testbed.api.create(&job("a/third", 2, 4));
    testbed.wait_until_running("a/third");
    assert_eq!(testbed.pods("a/old"), pods);
    assert!(!testbed.api.list("Pod", "a").unwrap().iter().any(is_terminating));
    testbed.assert_log_verifies();
}
