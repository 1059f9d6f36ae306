//! Whatever is killed, and whenever, the cluster ends as it would have.

use serde_json::{Value, json};
use usher_replay::view::WorkloadState::Finished;

use super::objects::*;
use super::process::{Process, until, until_equal};
use super::site::{Site, is_terminating};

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
    let mut site = Site::new(TWO_RACKS, 10).with_webhook();
    let mut bridge = site.bridge("control");
    let undisturbed = preemption(&mut site, &mut bridge, Victim::Nothing);
    // Created, resumed, suspended and resumed.
    assert_eq!(undisturbed["low"]["generation"], 4);
    assert_eq!(undisturbed["podsStarted"], 2 + 4 + 2 + 4);
    for victim in [Victim::Bridge, Victim::Usher, Victim::ApiServer] {
        assert_eq!(preemption(&mut site, &mut bridge, victim), undisturbed, "{victim:?}");
    }
    site.assert_log_verifies();
}

/// Runs a story in a namespace of its own, with kills as it goes, and says how it ended.
fn preemption(site: &mut Site, bridge: &mut Process, victim: Victim) -> Value {
    let namespace = &format!("{victim:?}").to_lowercase();
    let [group, low, high] = ["group", "low", "high"].map(|name| format!("{namespace}/{name}"));
    let mut kill = |site: &mut Site| match victim {
        Victim::Nothing => {}
        Victim::Bridge => (bridge.kill(), bridge.start_again()).1,
        Victim::Usher => (site.server.kill(), site.server.start_again()).1,
        Victim::ApiServer => (site.plane.api_server.kill(), site.plane.start_api_server_again()).1,
    };
    site.hand_over(namespace);
    (0..2).for_each(|index| drop(site.api.create(&urgent(member(&format!("{group}-{index}"), index, 2, 1)))));
    site.wait_until_running(&group);

    site.api.create(&job(&low, 4, 2));
    until("the first pod", || site.pods(&low).pop());
    kill(site);
    site.wait_until_running(&low);

    site.kubelet.slow_to_stop(true);
    site.api.create(&urgent(job(&high, 2, 4)));
    until_equal(|| site.is_suspended(&low), true);
    kill(site);
    site.kubelet.slow_to_stop(false);
    site.wait_until_running(&high);

    site.end_pods(&high, "Succeeded");
    // The controllers take long to come back to an API server, so it is spared this one.
    if victim != Victim::ApiServer {
        kill(site);
    }
    site.wait_for_state(&high, Finished);
    site.wait_until_running(&low);
    site.let_bridge_catch_up(namespace);

    let mut end = json!({"podsStarted": site.kubelet.pods_started(namespace)});
    for name in [&group, &low, &high] {
        let view = site.workload(name).unwrap();
        let job = (*name != group).then(|| site.api.get(&format!("Job/{name}")));
        end[&view.name] = json!({
            "state": view.state, "attempt": view.attempt, "evictions": view.evictions,
            "ranks": site.ranks(name), "bindings": site.bindings(name),
            "generation": job.map(|mut job| job["metadata"]["generation"].take()),
        });
    }
    (0..2).for_each(|index| site.api.delete(&format!("Pod/{group}-{index}")));
    [&low, &high].iter().for_each(|name| site.api.delete(&format!("Job/{name}")));
    until_equal(|| [&group, &low, &high].iter().filter_map(|name| site.workload(name)).count(), 0);
    end
}

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_absence_starts_and_stops_nothing_and_is_made_up_for() {
    let mut site = Site::new(TWO_RACKS, 100).with_webhook();
    site.hand_over("a");
    let mut bridge = site.bridge("control");
    site.api.create(&job("a/old", 2, 2));
    site.wait_until_running("a/old");
    site.let_bridge_catch_up("a");
    let pods = site.pods("a/old");

    site.server.kill();
    site.api.create(&job("a/new", 1, 2));
    bridge.wait_for("waiting for usher");
    assert!(site.is_suspended("a/new") && !site.is_suspended("a/old"));
    assert_eq!(site.pods("a/old"), pods);
    site.server.start_again();
    let first = site.wait_until_running("a/new");

    // While the bridge is away, a Job is made again under its name.
    assert!(bridge.terminate().success());
    site.api.delete("Job/a/new");
    let again = site.api.create(&job("a/new", 2, 1));
    bridge.start_again();
    let second =
        until("the new Job", || site.workload("a/new").filter(|view| view.uid != first.uid && view.pods_ready));
    assert_eq!((json!(second.uid), second.attempt), (again["metadata"]["uid"].clone(), 1));
    assert_eq!(site.bindings("a/new"), site.ranks("a/new"));

    // A workload that is deleted in usher is stopped, and then queues afresh.
    site.run("delete workload a/new");
    until("a new admission", || site.workload("a/new").filter(|view| view.pods_ready));
    assert_eq!(site.kubelet.pods_started("a"), 2 + 1 + 2 + 2);
    site.assert_log_verifies();

    // A server that has lost its log stops nothing, and places around what runs.
    site.server.kill();
    std::fs::remove_dir_all(site.plane.dir().join("data")).unwrap();
    site.server.start_again();
    site.wait_for_standing("Job/a/old", "Unmanaged UnknownToUsher");
    site.api.create(&job("a/third", 2, 4));
    site.wait_until_running("a/third");
    assert_eq!(site.pods("a/old"), pods);
    assert!(!site.api.list("Pod", "a").unwrap().iter().any(is_terminating));
    site.assert_log_verifies();
}
