use std::sync::Arc;

use usher_api::wire::{Action, Check, Finish, Guard, Ready, Settings};
use usher_engine::model::Kind;
use usher_replay::At;
use usher_replay::query::{ListQuery, LogQuery, WorkloadQuery};
use usher_store::{DataDir, History, Reader};

use super::*;

#[test]
fn a_raised_quota_admits_and_the_past_outlives_a_restart() {
    let dir = TempDir::new().unwrap();
    let start = || Site::start(Config::new(Log::directory(dir.path())), None);
    let site = start().with_cpus(4);
    let waiting = site.submit("a/big", 8);
    assert!(waiting.waiting.as_ref().unwrap().never_fits);
    site.with_cpus(8).server.stop().unwrap();
    let log = Arc::new(Reader::open(&DataDir::new(dir.path())).unwrap());
    assert_eq!(log.snapshots().unwrap(), [log.head().unwrap().seq]);

    let site = start();
    for client in [&site.client, &Client::offline(log)] {
        let cycle = client.workload(&key("a/big"), None).unwrap().admission.unwrap().cycle.unwrap();
        assert!(client.replay_cycle(cycle).unwrap().identical);
        assert_eq!(client.workload(&key("a/big"), waiting.at.map(At::Record)).unwrap(), waiting);
        assert_eq!(client.head(Some(At::Cycle(cycle))).unwrap().seq, client.cycle(cycle).unwrap().seq);
        assert_eq!(refusal(client.quotas(&ListQuery::default(), Some(At::Record(999)))).status, 404);
        let submits = LogQuery { object: Some("a/big".into()), ..LogQuery::default() };
        assert_eq!(client.log(&submits).unwrap().items[0].seq, waiting.submitted);
    }
}

#[test]
fn a_log_that_is_only_read_refuses_writes() {
    let dir = TempDir::new().unwrap();
    let live = Site::start(Config::new(Log::directory(dir.path())), None).with_cpus(4);
    let log = Arc::new(Reader::open(&DataDir::new(dir.path())).unwrap());
    let site = Site::start(Config::new(Log::ReadOnly(log)), None);
    live.submit("a/w", 1);
    assert_eq!(site.state("a/w"), "Admitted");
    assert_eq!(refusal(site.apply(&cluster(8))).status, 403);
}

#[test]
fn a_post_creates_and_never_edits() {
    let site = Site::new();
    let post = |cpus| site.call("POST /v1/workloads", &[], &submission("a/w", cpus));
    let created = post(9);
    assert_eq!((created.status, created.headers["location"].to_str().unwrap()), (201, "/v1/workloads/a/w"));
    let head = site.head();
    assert_eq!(post(9).status, 200);
    assert_eq!(post(2).problem(409).object.as_deref(), Some("Workload a/w"));
    assert_eq!(site.head(), head);
}

#[test]
fn a_runner_follows_a_workload_through_an_eviction() {
    let (site, workload) = (Site::new(), key("a/w"));
    site.submit("a/w", 4);
    site.client.ready(&workload, &Ready::default()).unwrap();
    site.submit("a/next", 4);
    site.client.deactivate(&workload, &Guard::default()).unwrap();
    assert_eq!([site.state("a/w"), site.state("a/next")], ["Evicting", "Pending"]);

    assert_eq!(refusal(site.client.stopped(&workload, &Guard { attempt: Some(7), ..Guard::default() })).status, 409);
    assert_eq!(site.call("POST /v1/workloads/a/w/stopped", &[], "").json()["state"], "Inactive");
    site.client.activate(&workload, &Guard::default()).unwrap();
    let finished = site.call("POST /v1/workloads/a/next/finish", &[], r#"{"outcome":"Failed"}"#);
    assert_eq!(finished.json()["state"], "Finished");
    assert!(finished.text.contains("Failed"));
    assert_eq!(site.state("a/w"), "Admitted");
}

#[test]
fn a_runner_follows_a_workload_that_shrinks_and_grows_back() {
    let site = Site::new();
    let elastic = submission("a/w", 1).replace("\"requests\"", "\"count\":4,\"minCount\":1,\"requests\"");
    let urgent = submission("a/urgent", 3).replace("\"queue\"", "\"priority\":1,\"queue\"");
    [elastic, urgent].iter().for_each(|body| assert_eq!(site.call("POST /v1/workloads", &[], body).status, 201));
    let shrinking = site.client.workload(&key("a/w"), None).unwrap().shrinking.unwrap();
    assert_eq!((shrinking.from, shrinking.to, shrinking.eviction.by.as_deref()), (4, 1, Some("a/urgent")));

    site.call("POST /v1/workloads/a/w/shrunk", &[], r#"{"pods":2}"#).problem(409);
    assert_eq!(site.call("POST /v1/workloads/a/w/shrunk", &[], r#"{"pods":1}"#).json()["state"], "Admitted");
    assert_eq!(site.state("a/urgent"), "Admitted");
    site.client.finish(&key("a/urgent"), &Finish::default()).unwrap();
    let metrics = site.client.metrics().unwrap();
    for line in ["usher_shrinks_total 1", "usher_scale_ups_total 1", "usher_evictions_total 0"] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
}

#[test]
fn a_grace_period_ends_with_no_request() {
    let site = Site::new();
    let brief = submission("a/w", 1).replace("\"requests\"", "\"terminationGracePeriodSeconds\":1,\"requests\"");
    assert_eq!(site.call("POST /v1/workloads", &[], &brief).status, 201);
    site.client.deactivate(&key("a/w"), &Guard::default()).unwrap();
    eventually(|| site.state("a/w") == "Inactive");
}

#[test]
fn a_passed_check_admits() {
    let site = Site::new();
    let checks = r#""admissionChecksStrategy":{"admissionChecks":[{"name":"budget"}]},"namespaceSelector""#;
    site.client
        .put(Kind::AdmissionCheck, &Key::global("budget"), &json!({"spec": {"controllerName": "example.com/c"}}))
        .unwrap();
    site.apply(&cluster(4).replace("\"namespaceSelector\"", checks)).unwrap();
    site.submit("a/w", 1);
    assert_eq!(site.state("a/w"), "QuotaReserved");
    site.client.check(&key("a/w"), "budget", &Check::default()).unwrap();
    assert_eq!(site.state("a/w"), "Admitted");
}

#[test]
fn finished_workloads_are_listed_from_the_index_and_from_memory_alike() {
    let dir = TempDir::new().unwrap();
    let start = || Site::start(Config::new(Log::directory(dir.path())), None);
    let run = |site: &Site, name| {
        site.client.finish(&key(&format!("a/{}", site.submit(name, 1).name)), &Finish::default()).unwrap()
    };
    let site = start().with_cpus(4);
    let before = ["a/w1", "a/w3", "a/w5"].map(|name| run(&site, name))[2].at;
    site.server.stop().unwrap();

    let site = start();
    assert_eq!(site.call("POST /v1/workloads", &[], &submission("a/w1", 2)).status, 409);
    site.client.delete(Kind::Workload, &key("a/w3"), false).unwrap();
    run(&site, "a/w2");
    site.submit("a/w4", 1);
    let names = |at: Option<u64>| {
        let (mut filter, mut names) = (WorkloadQuery { limit: Some(2), ..WorkloadQuery::default() }, Vec::new());
        loop {
            let page = site.client.workloads(&filter, at.map(At::Record)).unwrap();
            names.extend(page.items.into_iter().map(|item| item.name));
            let Some(next) = page.next else { return names };
            filter.cursor = Some(next);
        }
    };
    assert_eq!(names(None), ["w1", "w2", "w4", "w5"]);
    assert_eq!(names(before), ["w1", "w3", "w5"]);
}

#[test]
fn several_files_are_applied_whole_or_not_at_all() {
    let site = Site::start(Config::new(Log::memory()), None);
    let (good, bad) = (file("queues.yaml", &cluster(4)), manifest("name: w", "").replace("queueName", "queueNmae"));
    let problem = refusal(site.client.apply(&[good.clone(), file("my \"jobs\".yaml", &bad)], &ApplyOptions::default()));
    assert_eq!((problem.file.as_deref(), problem.line, site.head()), (Some("my \"jobs\".yaml"), Some(5), 1));

    let files = [good, file("jobs.yaml", &manifest("name: w", ""))];
    let rehearsed = site.client.apply(&files, &ApplyOptions { dry_run: true, ..ApplyOptions::default() }).unwrap();
    assert_eq!((rehearsed.seq, site.head()), (None, 1));
    assert_eq!(site.client.apply(&files, &ApplyOptions::default()).unwrap().items, rehearsed.items);
    let deleted = site.client.delete_manifests(&files, &ApplyOptions::default()).unwrap();
    assert_eq!(deleted.items.iter().map(|item| item.action).collect::<Vec<_>>(), [Action::Deleted; 5]);
}

#[test]
fn an_admission_is_taken_only_when_adopted() {
    let (site, running) = (Site::new(), manifest("name: w", ADMITTED));
    assert_eq!(refusal(site.apply(&running)).field.as_deref(), Some("status.admission"));
    assert_eq!(site.call("POST /v1/apply?adopt=true", &[], &running).status, 200);
    assert_eq!(site.client.workload(&key("a/w"), None).unwrap().admission.unwrap().cycle, None);
    assert_eq!(site.apply(&manifest("name: late", "requeueState: {count: 3}")).unwrap().notices[0].field, "status");
}

#[test]
fn a_report_on_real_pods_raises_the_charge_and_a_bad_one_changes_nothing() {
    let site = Site::new().with_cpus(4);
    site.submit("a/w", 1);
    let report =
        |pod_set: &str| site.call("POST /v1/workloads/a/w/pods", &[], &format!(r#"{{"podSets": [{pod_set}]}}"#));
    let head = site.head();
    for (pod_set, field) in [
        (r#"{"name": "main", "requests": {"cpu": "-1"}}"#, "podSets[0].requests.cpu"),
        (r#"{"name": "main", "blocked": [{"node": "n"}]}"#, "podSets[0].blocked[0].rank"),
        (r#"{"name": "main", "request": {}}"#, "podSets[0].request"),
    ] {
        assert_eq!(report(pod_set).problem(400).field.as_deref(), Some(field));
    }
    assert_eq!((report(r#"{"name": "main", "requests": {"cpu": 1}}"#).status, site.head()), (200, head));
    let raised = report(r#"{"name": "main", "requests": {"cpu": 3}}"#).json();
    assert_eq!(raised["admission"]["podSetAssignments"][0]["resourceUsage"]["cpu"], "3");
}

#[test]
fn objects_and_settings_are_read_and_put() {
    let (site, queue) = (Site::new(), Key::global("cq"));
    let manifest = site.client.object(Kind::ClusterQueue, &queue, None).unwrap();
    assert_eq!(manifest["at"], site.head());
    assert_eq!(site.client.put(Kind::ClusterQueue, &queue, &manifest).unwrap().items[0].action, Action::Unchanged);
    assert_eq!(site.call("PUT /v1/localqueues/c/q", &[], "spec: {clusterQueue: cq}").status, 201);
    assert_eq!(site.client.objects(Kind::LocalQueue, &ListQuery::default(), None).unwrap().items.len(), 3);

    site.client.set_settings(&Settings { observe: true, ..site.client.settings(None).unwrap() }).unwrap();
    assert_eq!(site.call("PUT /v1/settings", &[], "").problem(400).detail, "the body is empty");
    site.submit("a/w", 1);
    assert_eq!(site.state("a/w"), "Pending");
}

#[test]
fn every_error_is_a_problem_document() {
    let site = Site::new();
    let field = |line, body| site.call(line, &[], body).problem(400).field.clone().unwrap();
    assert_eq!(field("GET /v1/workloads?stat=Pending", ""), "stat");
    assert_eq!(field("GET /v1/quotas?at=yesterday", ""), "at");
    assert_eq!(field("POST /v1/workloads", r#"{"queue":"q","podSets":[{"count":-1}]}"#), "podSets[0].count");
    assert_eq!(field("POST /v1/workloads/a/w/finish", r#"{"result":"Failed"}"#), "result");
    site.call("GET /v1/workloads/a/%ff", &[], "").problem(400);
    site.call("GET /v2", &[], "").problem(404);
    site.call("DELETE /v1/pods/a/p", &[], "").problem(404);
    let wrong = site.call("DELETE /v1/head", &[], "");
    assert_eq!((wrong.problem(405).status, wrong.headers["allow"].to_str().unwrap()), (405, "GET,HEAD"));
}

#[test]
fn metrics_count_what_happened() {
    let site = Site::new();
    site.submit("a/running", 4);
    site.submit("a/waiting", 4);
    let metrics = site.client.metrics().unwrap();
    let requests = r#"usher_requests_total{method="POST",route="/v1/workloads",status="201"} 2"#;
    for line in ["usher_admissions_total 1", r#"usher_waiting_workloads{queue="cq"} 1"#, requests] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
}

#[test]
fn the_openapi_document_defines_all_that_it_refers_to() {
    let document = Site::new().client.openapi().unwrap();
    let text = document.to_string();
    let references: Vec<&str> = text.split("\"$ref\":\"#").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    assert!(references.contains(&"/components/schemas/WorkloadView"));
    references.iter().for_each(|reference| assert!(document.pointer(reference).is_some(), "{reference}"));
}

#[test]
fn files_given_at_the_start_are_applied_once() {
    let dir = TempDir::new().unwrap();
    let manifests = dir.path().join("cluster.yaml");
    std::fs::write(&manifests, format!("{}\n---\n{}", cluster(4), manifest("generateName: w-", ""))).unwrap();
    let start = || {
        Server::start(Config { apply: vec![manifests.clone()], ..Config::new(Log::directory(dir.path().join("data"))) })
    };
    assert_eq!(start().unwrap().applied().seq, Some(6));
    assert_eq!(start().unwrap().applied().seq, None);
}
