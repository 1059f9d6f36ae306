//! The test plays Kueue's part, and the bridge only watches.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use usher_engine::model::{Key, Kind};
use usher_manifests::format_time;

use super::api::{items, text};
use super::objects::*;
use super::process::{until, until_equal};
use super::testbed::{IN_STEP, Testbed};

/// Each workload's UID, state and nodes.
type Holdings = BTreeMap<String, Value>;

#[test]
#[ignore = "needs a Kubernetes control plane on PATH"]
fn an_incident_that_was_recorded_with_read_only_rights_can_be_read_as_it_was() {
    let mut testbed = Testbed::new(TWO_RACKS, 12);
    testbed.plane.add_namespace("a");
    testbed.api.create(&local_queue("a", "gpus"));
    // More than one page of a list.
    (0..520).for_each(|value| {
        drop(testbed.api.create(&object(&format!("WorkloadPriorityClass/p{value}"), json!({"value": value}))))
    });
    assert_may_only_read(&testbed);
    let mut bridge = testbed.bridge("record");
    assert!(testbed.usher.object(Kind::WorkloadPriorityClass, &Key::global("p99"), None).is_ok());
    let mut moments = Vec::new();
    let api = testbed.api.clone();
    let set = |name: &str, status: Value| api.set_status(&format!("Workload/a/{name}"), status);

    ["train", "sweep", "serve"].iter().for_each(|name| drop(api.create(&workload(&format!("a/{name}"), 2, 2))));
    moments.push(in_step(&testbed));
    set("train", status(&["r2-n1", "r2-n2"], &[("Admitted", "Admitted")]));
    set("sweep", status(&["r1-n1", "r1-n2"], &[("Admitted", "Admitted")]));
    moments.push(in_step(&testbed));
    assert_shadow_finds(&testbed, &[("a/serve", "WouldAdmit"), ("a/sweep", "Tighter"), ("a/train", "Tighter")]);
    let why = testbed.run("why a/train");
    assert!(why.lines().next().unwrap().contains("a reconstruction"), "{why}");

    assert_heartbeats_write_nothing(&testbed);

    api.set_status("Node/r1-n1", json!({"conditions": [{"type": "Ready", "status": "False"}]}));
    set("sweep", status(&["r1-n1", "r1-n2"], &[("Admitted", "Admitted"), ("Evicted", "NodeFailures")]));
    moments.push(in_step(&testbed));
    set("sweep", status(&[], &[("Evicted", "NodeFailures")]));
    set("serve", status(&["r2-n3", "r2-n3"], &[("Admitted", "Admitted")]));
    moments.push(in_step(&testbed));

    // What happens while the bridge is away, or its watches are broken, is recorded when they are back.
    bridge.kill();
    api.delete("Workload/a/sweep");
    api.create(&workload("a/sweep", 3, 1));
    bridge.start_again();
    moments.push(in_step(&testbed));
    // A restarted API server resumes a watch unless something was written since the watch's version.
    testbed.plane.kubectl("create secret generic unwatched --namespace a");
    testbed.plane.api_server.kill();
    testbed.plane.start_api_server_again();
    bridge.wait_for("too old resource version");
    set("train", status(&["r2-n1", "r2-n2"], &[("Admitted", "Admitted"), ("Finished", "Succeeded")]));
    api.delete("Workload/a/serve");
    moments.push(in_step(&testbed));

    api.create(&outsider("a/outsider", "r2-n3", 3));
    let usage = until("its usage", || testbed.usher.object(Kind::NodeUsage, &Key::global("r2-n3"), None).ok());
    assert_eq!(usage["spec"]["requests"][GPU], "3");

    let (head, starts) = (testbed.usher.head(None).unwrap(), bridge.output().matches(IN_STEP).count());
    bridge.kill();
    bridge.start_again();
    until_equal(|| bridge.output().matches(IN_STEP).count(), starts + 1);
    assert_eq!(testbed.usher.head(None).unwrap(), head, "a restart wrote something");

    for (time, held) in moments {
        assert_eq!(in_usher(&testbed, &format!("--at {time}")), held, "at {time}");
    }
    assert_eq!(head.cycle, 0);
    testbed.assert_log_verifies();
}

fn assert_may_only_read(testbed: &Testbed) {
    let rules =
        testbed.plane.kubectl("auth can-i --list --no-headers --as system:serviceaccount:usher-system:usher-record");
    // Every account may ask what it may do.
    for rule in rules.lines().filter(|rule| !rule.starts_with("selfsubject")) {
        let verbs = rule.trim_end().rsplit('[').next().unwrap().trim_end_matches(']');
        assert!(verbs.split(' ').all(|verb| ["get", "list", "watch"].contains(&verb)), "{rule}");
    }
    assert!(rules.contains("workloads.kueue.x-k8s.io"));
}

fn assert_shadow_finds(testbed: &Testbed, expected: &[(&str, &str)]) {
    let shadow: Value = serde_json::from_str(&testbed.run("shadow -o json")).unwrap();
    let mut found: Vec<_> =
        items(&shadow["differences"]).iter().map(|one| (text(&one["workload"]), text(&one["reason"]))).collect();
    found.sort();
    assert_eq!(found, expected);
    assert!(testbed.run("shadow").starts_with(text(&shadow["summary"]).split(" of ").next().unwrap()));
}

/// A watch keeps order, so once a label has arrived, so have the heartbeats before it.
fn assert_heartbeats_write_nothing(testbed: &Testbed) {
    let before = testbed.usher.head(None).unwrap().seq;
    for second in 10..30 {
        let beat =
            json!({"type": "Ready", "status": "True", "lastHeartbeatTime": format!("2026-01-01T00:00:{second}Z")});
        testbed
            .api
            .set_status("Node/r2-n1", json!({"conditions": [beat], "images": [{"names": [second.to_string()]}]}));
        testbed
            .api
            .patch("Workload/a/train", json!({"metadata": {"annotations": {"example.com/step": second.to_string()}}}));
    }
    testbed.api.patch("Node/r2-n1", json!({"metadata": {"labels": {"seen": "yes"}}}));
    testbed.api.patch("Workload/a/train", json!({"metadata": {"labels": {"seen": "yes"}}}));
    let node = || testbed.usher.object(Kind::Node, &Key::global("r2-n1"), None).unwrap();
    until_equal(|| node()["metadata"]["labels"]["seen"].take(), "yes");
    until_equal(|| testbed.workload("a/train").unwrap().labels.contains_key("seen"), true);
    assert_eq!(testbed.usher.head(None).unwrap().seq, before + 2);
}

/// Waits until usher holds what the cluster does, and says when that was.
fn in_step(testbed: &Testbed) -> (String, Holdings) {
    let held = in_cluster(testbed);
    until_equal(|| in_usher(testbed, ""), held.clone());
    let time = usher_api::now();
    until("the clock to move", || (usher_api::now() > time).then_some(()));
    (format_time(time), held)
}

fn in_cluster(testbed: &Testbed) -> Holdings {
    let holding = |workload: &Value| {
        let (metadata, status) = (&workload["metadata"], &workload["status"]);
        let has = |kind: &str| items(&status["conditions"]).iter().any(|condition| condition["type"] == kind);
        let state = match (has("Finished"), status["admission"].is_null(), has("Evicted")) {
            (true, ..) => "Finished",
            (_, true, _) => "Pending",
            (.., true) => "Evicting",
            _ => "Admitted",
        };
        let nodes = if has("Finished") { Vec::new() } else { nodes(&status["admission"]) };
        (text(&metadata["name"]).to_owned(), json!([metadata["uid"], state, nodes]))
    };
    testbed.api.list("Workload", "a").unwrap().iter().map(holding).collect()
}

fn in_usher(testbed: &Testbed, at: &str) -> Holdings {
    let list: Value = serde_json::from_str(&testbed.run(&format!("get workloads -o json {at}"))).unwrap();
    let holding =
        |view: &Value| (text(&view["name"]).to_owned(), json!([view["uid"], view["state"], nodes(&view["admission"])]));
    items(&list["items"]).iter().map(holding).collect()
}

/// One for each pod.
fn nodes(admission: &Value) -> Vec<&str> {
    let domains = items(&admission["podSetAssignments"][0]["topologyAssignment"]["domains"]).iter();
    domains.flat_map(|domain| vec![text(&domain["values"][0]); domain["count"].as_u64().unwrap() as usize]).collect()
}

/// With a node for each pod of two GPUs, and the conditions that hold with their reasons.
fn status(nodes: &[&str], conditions: &[(&str, &str)]) -> Value {
    let now = format_time(usher_api::now());
    let reserved = (!nodes.is_empty()).then_some(&("QuotaReserved", "QuotaReserved"));
    let condition =
        |(kind, reason): &(_, _)| json!({"type": kind, "status": "True", "reason": reason, "lastTransitionTime": now});
    let domains: Vec<_> =
        nodes.chunk_by(|a, b| a == b).map(|run| json!({"values": [run[0]], "count": run.len()})).collect();
    let assignment = json!({
        "name": "main", "count": nodes.len(), "flavors": {GPU: "h100"}, "resourceUsage": {GPU: 2 * nodes.len()},
        "topologyAssignment": {"levels": [HOST], "domains": domains},
    });
    json!({
        "admission": reserved.map(|_| json!({"clusterQueue": "gpus", "podSetAssignments": [assignment]})),
        "conditions": conditions.iter().chain(reserved).map(condition).collect::<Value>(),
    })
}

#[test]
#[ignore = "needs a Kubernetes control plane and chromedriver on PATH"]
fn the_console_follows_a_log_that_the_bridge_feeds() {
    let testbed = Testbed::new(TWO_RACKS, 12);
    testbed.plane.add_namespace("a");
    testbed.api.create(&local_queue("a", "gpus"));
    let _bridge = testbed.bridge("record");
    let browser = crate::browser::Browser::open(&format!("http://{}/workloads", testbed.url));
    testbed.api.create(&workload("a/train", 2, 2));
    browser.sees("tbody", "Pending");
    testbed.api.set_status("Workload/a/train", status(&["r2-n1", "r2-n2"], &[("Admitted", "Admitted")]));
    browser.sees("tbody", "Admitted");
    browser.follow("a/train");
    browser.sees(".lead", "a reconstruction");
    browser.follow("Show its ranks");
    browser.sees("[data-node=r2-n2]", "rank 1");
    for page in ["Overview", "Timeline", "Accounting", "Incidents"] {
        browser.follow(page);
        browser.sees("main .card", "");
    }
    assert_eq!(browser.errors(), [] as [Value; 0]);
}
