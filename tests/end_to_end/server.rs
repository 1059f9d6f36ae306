use serde_json::json;

use crate::usher::Usher;

fn queue_with(gpus: u32) -> String {
    let queues = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/queues.yaml")).unwrap();
    queues.replacen("nvidia.com/gpu, nominalQuota: 8", &format!("nvidia.com/gpu, nominalQuota: {gpus}"), 1)
}

#[test]
fn a_raised_quota_admits_a_workload_and_its_past_outlives_sigkill() {
    let mut usher = Usher::new();
    usher.start("serve --data data");
    assert_eq!(usher.post("/v1/apply", &queue_with(8)).0, 200);
    let submission =
        json!({"name": "big", "queue": "vision", "podSets": [{"count": 5, "requests": {"nvidia.com/gpu": "4"}}]});
    let (status, waiting) = usher.post("/v1/workloads", &submission.to_string());
    assert_eq!((status, &waiting["state"]), (201, &json!("Pending")));
    assert_eq!(waiting["waiting"]["reason"], "ExceedsMaximumQuota");
    let while_waiting = usher.get("/v1/head")["seq"].clone();

    usher.post("/v1/apply", &queue_with(20));
    let admitted = usher.get("/v1/workloads/default/big");
    assert_eq!(admitted["state"], "Admitted");
    let head = usher.get("/v1/head");

    usher.kill();
    usher.start("serve --data data");
    assert_eq!(usher.get("/v1/head"), head);
    assert_eq!(usher.get("/v1/workloads/default/big"), admitted);
    let earlier = usher.get(&format!("/v1/workloads/default/big?at={while_waiting}"));
    assert_eq!((&earlier["state"], &earlier["at"]), (&json!("Pending"), &while_waiting));

    let replay = usher.get(&format!("/v1/cycles/{}/replay", admitted["admission"]["cycle"]));
    assert_eq!(replay["identical"], true);
    assert_eq!(replay["replayed"]["effects"][0]["effect"], "Admit");
}

#[test]
fn a_directory_is_read_and_verified_beside_its_server() {
    let mut usher = Usher::new();
    usher.start("serve --data data -f queues.yaml job.yaml");
    usher.ok("wait segment --timeout 30s");
    usher.ok("finish segment");
    assert_eq!(usher.json("get workloads --data data"), usher.json("get workloads"));
    assert_eq!(usher.json("get workloads --data data")["items"][0]["state"], "Finished");
    assert_eq!(usher.json("verify --data data"), usher.json("verify"));
}

#[cfg(unix)]
#[test]
fn sigterm_stops_a_server_cleanly_and_it_starts_where_it_stopped() {
    let mut usher = Usher::new();
    usher.start("serve --data data -f queues.yaml job.yaml");
    usher.ok("wait segment --timeout 30s");
    let head = usher.ok("get head");
    assert!(usher.terminate());
    usher.start("serve --data data -f queues.yaml job.yaml");
    assert_eq!(usher.ok("get head"), head);
}

#[test]
fn a_victim_that_is_never_reported_stopped_loses_its_quota_when_its_grace_ends() {
    let mut usher = Usher::new();
    usher.start("serve --data data -f queues.yaml");
    let borrower = json!({"name": "borrower", "queue": "vision",
        "podSets": [{"requests": {"nvidia.com/gpu": "16"}, "terminationGracePeriodSeconds": 1}]});
    usher.post("/v1/workloads", &borrower.to_string());
    assert_eq!(usher.json("submit lender -q speech -r nvidia.com/gpu=8")["waiting"]["reason"], "WaitingForVictims");
    usher.ok("wait lender --timeout 60s");
    assert_eq!(usher.json("get workload borrower")["lastEviction"]["by"], "default/lender");
    assert_eq!(usher.json("verify")["verified"], true);
}

#[test]
fn ages_go_on_while_a_server_is_idle() {
    let mut usher = Usher::new();
    usher.start("serve --data data -f queues.yaml job.yaml");
    std::thread::sleep(std::time::Duration::from_secs(1));
    assert!(!usher.ok("get workloads").contains(" 0s "));
}

#[test]
fn a_volcano_job_is_told_that_there_are_no_nodes() {
    let mut usher = Usher::new();
    usher.start("serve");
    let pod = json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]}});
    let job = json!({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "gang"},
        "spec": {"tasks": [{"name": "worker", "replicas": 2, "template": pod}]}});
    usher.post("/v1/apply", &job.to_string());
    assert_eq!(usher.json("why gang")["current"]["blockers"][0]["reason"], "NoNodes");
    assert!(usher.json("get job/gang")["waiting"]["message"].as_str().unwrap().contains("there are no Nodes"));
}

#[test]
fn yaml_that_curl_joined_into_one_line_is_refused_with_the_right_flag() {
    let mut usher = Usher::new();
    usher.start("serve");
    for body in ["# A comment.apiVersion: v1kind: Namespace", "apiVersion: v1kind: Namespace"] {
        let request = ureq::post(format!("{}/v1/apply", usher.url())).config().http_status_as_error(false).build();
        let mut response = request.content_type("application/x-www-form-urlencoded").send(body).unwrap();
        assert_eq!(response.status(), 400);
        assert!(response.body_mut().read_to_string().unwrap().contains("--data-binary"));
    }
}
