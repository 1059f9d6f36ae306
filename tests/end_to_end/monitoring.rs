//! The metrics, the dashboard and the alerts, and what a real Prometheus makes of them.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::usher::Usher;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// `urgent` has preempted `low`, which waits again beside `huge`, and `done` has finished.
fn busy_server() -> Usher {
    let mut usher = Usher::new();
    usher.start("serve -f incident/queues.yaml -f incident/nodes.json");
    for line in [
        "submit research/done -q gpu -r nvidia.com/gpu=1",
        "report ready research/done",
        "finish research/done",
        "submit research/low -q gpu -c 16 -r nvidia.com/gpu=8 --priority-class standard --node-selector gpu=h100",
        "submit pretrain/urgent -q gpu -c 2 -r nvidia.com/gpu=8,cpu=500m --node-selector gpu=h100",
        "report stopped research/low",
        "submit research/huge -q gpu -c 100 -r nvidia.com/gpu=8",
    ] {
        usher.ok(line);
    }
    usher
}

fn scrape(usher: &Usher) -> String {
    ureq::get(format!("{}/metrics", usher.url())).call().unwrap().body_mut().read_to_string().unwrap()
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(include_str!("../../install/monitoring/dashboard.json")).unwrap();
    let targets = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn kueues_series_have_its_names_and_labels() {
    let usher = busy_server();
    let metrics = scrape(&usher).replace(",replica_role=\"standalone\"", "").replace('"', "");
    let gpus = "cohort=gpu-pool,flavor=h100,resource=nvidia.com/gpu";
    for line in [
        "kueue_pending_workloads{cluster_queue=research,status=inadmissible} 2",
        "kueue_local_queue_pending_workloads{name=gpu,namespace=research,status=inadmissible} 2",
        "kueue_admitted_active_workloads{cluster_queue=pretrain} 1",
        "kueue_admitted_workloads_total{cluster_queue=research,priority_class=standard} 1",
        "kueue_admission_wait_time_seconds_bucket{le=+Inf,cluster_queue=pretrain,priority_class=} 1",
        "kueue_ready_wait_time_seconds_count{cluster_queue=research,priority_class=} 1",
        "kueue_finished_workloads_total{cluster_queue=research,priority_class=} 1",
        "kueue_evicted_workloads_total{cluster_queue=research,priority_class=standard,reason=Preempted,underlying_cause=} 1",
        "kueue_preempted_workloads_total{preempting_cluster_queue=pretrain,reason=InCohortReclamation} 1",
        "kueue_workload_eviction_latency_seconds_count{cluster_queue=research,reason=Preempted} 1",
        &format!("kueue_cluster_queue_resource_usage{{cluster_queue=pretrain,{gpus}}} 16"),
        &format!("kueue_cluster_queue_nominal_quota{{cluster_queue=research,{gpus}}} 64"),
        &format!("kueue_cluster_queue_lending_limit{{cluster_queue=research,{gpus}}} inf"),
        "kueue_local_queue_resource_usage{name=gpu,namespace=pretrain,flavor=h100,resource=cpu} 1",
        "kueue_cluster_queue_resource_pending{cluster_queue=research,resource=nvidia.com/gpu} 928",
        "kueue_cluster_queue_status{cluster_queue=research,status=active} 1",
        &format!("kueue_cohort_subtree_quota{{{gpus}}} 128"),
        &format!("kueue_cohort_subtree_resource_reservations{{{gpus}}} 16"),
        "kueue_cohort_subtree_admitted_workloads_total{cohort=gpu-pool,priority_class=} 2",
        "usher_oldest_pending_seconds{cluster_queue=pretrain} 0",
    ] {
        assert!(metrics.lines().any(|found| found == line), "{line} is not in {metrics}");
    }
    assert!(
        !metrics.lines().any(|line| line.starts_with("# HELP") && line.split_whitespace().count() < 4),
        "{metrics}"
    );
    usher.ok("delete localqueue research/gpu");
    assert!(!scrape(&usher).contains("namespace=\"research\""), "a deleted queue leaves no series");
}

#[test]
fn the_dashboard_and_the_alerts_name_only_metrics_that_exist() {
    let metrics = scrape(&busy_server());
    let text = dashboard_queries().join(" ") + include_str!("../../install/monitoring/alerts.yaml");
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let names: Vec<&str> = words.filter(|word| word.starts_with("kueue_") || word.starts_with("usher_")).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(metrics.lines().any(|line| line.split(['{', ' ']).next() == Some(name)), "there is no {name}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn each_alert_fires_when_it_should() {
    let tested =
        Command::new("promtool").args(["test", "rules", &format!("{ROOT}/tests/monitoring/alerts.yaml")]).status();
    assert!(tested.unwrap().success());
}

#[test]
#[ignore = "needs prometheus"]
fn prometheus_scrapes_the_server_and_answers_the_dashboards_queries() {
    struct Running(std::process::Child);
    impl Drop for Running {
        fn drop(&mut self) {
            drop(self.0.kill().and_then(|()| self.0.wait()));
        }
    }
    let usher = busy_server();
    let (target, rules) = (usher.url().trim_start_matches("http://"), format!("{ROOT}/install/monitoring/alerts.yaml"));
    let job = format!("{{job_name: usher, scrape_interval: 1s, static_configs: [{{targets: ['{target}']}}]}}");
    usher.write("prometheus.yml", &format!("{{rule_files: ['{rules}'], scrape_configs: [{job}]}}"));
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("prometheus");
    command.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        &format!("--web.listen-address={address}"),
    ]);
    let _prometheus = Running(command.current_dir(usher.path("")).stderr(Stdio::null()).spawn().unwrap());
    let ask = |query: &str| {
        let answers = (0..240).filter_map(|_| {
            let answer = ureq::get(format!("http://{address}/api/v1/query")).query("query", query).call();
            let value = answer.and_then(|mut it| it.body_mut().read_json::<Value>()).ok();
            let value = value.and_then(|it| it["data"]["result"][0]["value"][1].as_str().map(str::to_owned));
            value.is_none().then(|| std::thread::sleep(Duration::from_millis(250)));
            value
        });
        answers.into_iter().next().unwrap_or_else(|| panic!("{query} has no answer"))
    };
    assert_eq!(ask("up"), "1");
    assert_eq!(ask(r#"sum(kueue_pending_workloads{cluster_queue="research"})"#), "2");
    assert_eq!(ask("max(kueue_cluster_queue_borrowing_limit)"), "+Inf");
    for query in dashboard_queries() {
        ask(&query.replace("$queue", ".*").replace("$resource", "nvidia.com/gpu").replace("$__rate_interval", "1m"));
    }
}
