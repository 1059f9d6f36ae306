//! The runners' API: claims, stale reports, the long poll and a runner's own node.

use std::io::{BufRead, BufReader};

use super::*;

const GPU: &str = "nvidia.com/gpu";

fn node(name: &str, is_ready: bool) -> String {
    let labels = json!({ "usher/joined": "true", "kubernetes.io/hostname": name });
    let conditions = json!([{ "type": "Ready", "status": if is_ready { "True" } else { "False" } }]);
    json!({ "metadata": { "labels": labels }, "status": { "allocatable": { GPU: 2, "pods": 9 }, "conditions": conditions } }).to_string()
}

fn lab(nodes: &[&str]) -> Site {
    let site = Site::start(Config::new(Log::memory()), None);
    nodes
        .iter()
        .for_each(|name| assert_eq!(site.call(&format!("PUT /v1/nodes/{name}"), &[], &node(name, true)).status, 201));
    site
}

/// With no grace period, so that only a claim can keep its room.
fn work(name: &str, gpus: u32, priority: i32) -> Value {
    let pods = json!([{ "requests": { GPU: gpus }, "terminationGracePeriodSeconds": 0 }]);
    json!({ "name": name, "queue": "default", "priority": priority, "podSets": pods })
}

impl Site {
    fn queue(&self, work: Value) -> Value {
        self.call("POST /v1/workloads", &[], &work.to_string()).json()
    }

    fn say(&self, name: &str, what: &str, body: Value) -> Answer {
        self.call(&format!("POST /v1/workloads/default/{name}/{what}"), &[], &body.to_string())
    }

    fn claim(&self, name: &str, body: Value) -> Value {
        self.say(name, "claim", body).json()["claim"].clone()
    }
}

#[test]
fn one_of_two_racing_runners_wins_and_no_device_is_given_twice() {
    let (site, offer) = (lab(&["n1"]), json!({ "node": "n1", "devices": ["0", "1"] }));
    ["a", "b"].into_iter().for_each(|name| drop(site.queue(work(name, 1, 0))));
    let answers = std::thread::scope(|scope| {
        let (site, offer) = (&site, &offer);
        ["a", "a", "b", "b"]
            .map(|name| scope.spawn(move || site.say(name, "claim", offer.clone())))
            .map(|it| it.join().unwrap())
    });
    let (won, lost): (Vec<_>, Vec<_>) = answers.iter().partition(|answer| answer.status == 200);
    let mut devices: Vec<String> = won.iter().map(|answer| answer.json()["claim"]["devices"].to_string()).collect();
    devices.sort();
    assert_eq!(devices, [r#"["0"]"#, r#"["1"]"#]);
    assert!(lost.iter().all(|answer| answer.problem(409).detail.contains("a runner has claimed it")));
}

#[test]
fn claimed_room_returns_only_when_its_runner_says_so_and_a_told_stop_is_no_finish() {
    let site = lab(&["n1"]);
    site.queue(work("low", 2, 0));
    let claim = site.claim("low", json!({}))["id"].clone();
    site.queue(work("high", 2, 9));
    let head = site.head();
    assert_eq!(site.say("low", "renew", json!({ "claim": claim })).status, 204);
    ["finish", "stopped"].into_iter().for_each(|what| drop(site.say("low", what, json!({})).problem(409)));
    assert_eq!((site.state("low"), site.state("high"), site.head()), ("Evicting".into(), "Pending".into(), head));
    site.say("low", "finish", json!({ "claim": claim, "exitCode": 0 }));
    assert_eq!([site.state("low"), site.state("high")], ["Pending", "Admitted"]);
    ["finish", "renew"]
        .into_iter()
        .for_each(|what| drop(site.say("low", what, json!({ "claim": claim })).problem(409)));

    let ended =
        site.say("high", "finish", json!({ "exitCode": 3, "message": "out of memory" })).json()["finished"].clone();
    assert_eq!(json!([ended["outcome"], ended["exitCode"], ended["message"]]), json!(["Failed", 3, "out of memory"]));
    assert!(site.call("GET /v1/workloads/default/high/history", &[], "").text.contains("exited with 3: out of memory"));
}

#[test]
fn a_deleted_workload_keeps_its_claimed_room_until_it_has_stopped() {
    let site = lab(&["n1"]);
    site.queue(work("w", 2, 0));
    let claim = site.claim("w", json!({}))["id"].clone();
    site.queue(work("next", 2, 0));
    assert_eq!(site.call("DELETE /v1/workloads/default/w", &[], "").status, 200);
    assert_eq!([site.state("w"), site.state("next")], ["Evicting", "Pending"]);
    assert_eq!(
        (site.queue(work("w", 2, 0))["status"].as_u64(), site.say("w", "activate", json!({})).status),
        (Some(409), 409)
    );
    assert_eq!(site.say("w", "stopped", json!({ "claim": claim })).status, 200);
    site.call("GET /v1/workloads/default/w", &[], "").problem(404);
    assert_eq!([site.state("next"), site.queue(work("w", 2, 0))["state"].to_string()], ["Admitted", "\"Pending\""]);
}

#[test]
fn a_lapsed_claim_gives_its_room_to_the_next_and_an_attached_one_ends_its_workload() {
    let site = lab(&["n1"]);
    site.queue(work("w", 2, 0));
    site.claim("w", json!({ "leaseSeconds": 1 }));
    site.queue(work("next", 2, 0));
    let mut own = work("own", 2, 0);
    own["claim"] = json!({ "leaseSeconds": 1 });
    site.queue(own);
    eventually(|| [site.state("next"), site.state("own")] == ["Admitted", "Finished"]);
    let lost = site.client.workload(&key("w"), None).unwrap().last_eviction.unwrap();
    assert_eq!(lost.reason.as_str(), "RunnerLost");
    let rerun = site.call("POST /v1/whatif", &[], "{}").json();
    assert_eq!((&rerun["total"], &rerun["baseline"]["evictions"]), (&json!(0), &json!(1)), "{rerun}");
}

#[test]
fn the_old_nodes_report_is_stale_once_its_pod_has_moved() {
    let site = lab(&["n1", "n2"]);
    ["moved", "claimed"].into_iter().for_each(|name| drop(site.queue(work(name, 1, 0))));
    site.claim("claimed", json!({ "node": "n1" }));
    site.call("PUT /v1/nodes/n1", &[], &node("n1", false));
    site.say("moved", "finish", json!({ "node": "n1" })).problem(409);
    assert_eq!([site.state("moved"), site.state("claimed")], ["Admitted", "Evicting"]);
    assert_eq!(site.say("moved", "finish", json!({ "node": "n2" })).json()["state"], "Finished");
}

#[test]
fn a_long_poll_returns_when_the_nodes_work_changes() {
    let site = lab(&["n1"]);
    let poll = |after: &Value| {
        site.call(&format!("GET /v1/assignments?node=n1&wait=5m&after={}", after.as_str().unwrap()), &[], "").json()
    };
    let mut known = poll(&json!("none"));
    let steps: [(&(dyn Fn() + Sync), _); 2] = [
        (&|| drop(site.queue(work("w", 2, 0))), json!(1)),
        (&|| drop(site.say("w", "finish", json!({}))), Value::Null),
    ];
    for (step, attempt) in steps {
        known = std::thread::scope(|scope| {
            let waiting = scope.spawn(|| poll(&known["version"]));
            std::thread::sleep(Duration::from_millis(50));
            step();
            waiting.join().unwrap()
        });
        assert_eq!(known["items"][0]["workload"]["attempt"], attempt);
    }
}

#[test]
fn a_filtered_watch_names_each_admissions_uid_and_attempt() {
    let site = lab(&["n1"]);
    let uid = site.queue(work("low", 2, 0))["uid"].clone();
    site.queue(work("high", 2, 9));
    site.say("high", "finish", json!({}));
    let stream =
        site.open("GET /v1/watch?after=0&action=Admit&object=low&namespace=default", &[], "").into_body().into_reader();
    let records = BufReader::new(stream)
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line.unwrap().strip_prefix("data:")?).ok());
    let named =
        records.take(2).map(|it| json!([it["cycle"]["effects"][0]["uid"], it["cycle"]["effects"][0]["attempt"]]));
    assert_eq!(named.collect::<Vec<_>>(), [json!([uid, 1]), json!([uid, 2])]);
    site.call("GET /v1/watch?action=Admitt", &[], "").problem(400);
}

#[test]
fn a_runner_registers_only_its_own_node_and_a_submitter_runs_only_its_own_work() {
    let keys = Keys::new();
    let admin = keys.create("root", Role::Admin, &[]);
    let site = Site::start(Config { tokens: Some(keys.file()), ..Config::new(Log::memory()) }, Some(admin.clone()));
    let [n1, n2, user] =
        [("n1", Role::Runner, &[][..]), ("n2", Role::Runner, &[]), ("ann", Role::Submitter, &["default"])]
            .map(|(name, role, namespaces)| format!("Bearer {}", keys.create(name, role, namespaces)));
    let call = |token: &str, line: &str, body: &str| site.call(line, &[("Authorization", token)], body);
    let statuses = [(&n1, "n2"), (&n1, "n1"), (&n1, "n1"), (&n2, "n2")]
        .map(|(token, name)| call(token, &format!("PUT /v1/nodes/{name}"), &node(name, true)).status);
    assert_eq!(statuses, [403, 201, 200, 201]);
    assert!(
        call(&user, "GET /v1/clusterqueues/default", "")
            .text
            .contains(&format!(r#"{{"name":"{GPU}","nominalQuota":"4"}}"#))
    );

    call(&user, "POST /v1/workloads", &work("w", 2, 0).to_string());
    call(&n2, "POST /v1/workloads/default/w/finish", "").problem(409);
    let claim = call(&n1, "POST /v1/workloads/default/w/claim", "").json()["claim"]["id"].clone();
    call(&user, "POST /v1/workloads/default/w/finish", &json!({ "claim": claim }).to_string()).problem(403);

    let gone = format!("Bearer {}", keys.create("n0", Role::Runner, &[]));
    assert_eq!(call(&gone, "PUT /v1/nodes/n0", &node("n0", false)).status, 201);
    assert_eq!(call(&format!("Bearer {admin}"), "DELETE /v1/nodes/n0", "").status, 200);
    call(&user, "POST /v1/workloads", &work("elsewhere", 1, 0).to_string());
    call(&gone, "POST /v1/workloads/default/elsewhere/finish", "").problem(409);
    call(&n2, "POST /v1/workloads/default/elsewhere/finish", "");

    call(&user, "POST /v1/workloads", &work("own", 2, 0).to_string());
    let claim = call(&user, "POST /v1/workloads/default/own/claim", "").json()["claim"]["id"].clone();
    assert!(call(&user, "POST /v1/workloads/default/own/deactivate", "").json()["eviction"]["deadline"].is_string());
    assert_eq!(
        call(&user, "POST /v1/workloads/default/own/stopped", &json!({ "claim": claim }).to_string()).json()["state"],
        "Inactive"
    );
}
