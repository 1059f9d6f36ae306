//! What a running server's clients wait for.

use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use usher_api::{Client, ClientOptions, Config, Log, ManifestFile, Server};

use crate::measure::percentile;

/// Times single submissions with and without a scraper that never pauses. The log is in memory, so no sync hides a stall.
pub(crate) fn scrape() {
    const QUEUES: usize = 5000;

    let server = Server::start(Config::new(Log::memory())).expect("the server starts").spawn();
    let client = Client::new(server.url(), ClientOptions::default()).expect("the URL is plain");
    let object = |kind: &str, name: String, spec: Value| {
        json!({ "apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": { "name": name }, "spec": spec })
            .to_string()
            + "\n"
    };
    let mut manifests = object("ResourceFlavor", "plain".into(), json!({}));
    for index in 0..QUEUES {
        let groups = json!([{ "coveredResources": ["cpu"], "flavors": [{ "name": "plain", "resources": [{ "name": "cpu", "nominalQuota": 5 }] }] }]);
        let (queue, pod) = (
            format!("q{index}"),
            json!({ "containers": [{ "name": "main", "resources": { "requests": { "cpu": 1 } } }] }),
        );
        manifests += &object(
            "ClusterQueue",
            queue.clone(),
            json!({ "cohortName": format!("c{}", index / 5), "namespaceSelector": {}, "resourceGroups": groups }),
        );
        manifests += &object("LocalQueue", queue.clone(), json!({ "clusterQueue": queue }));
        let spec =
            json!({ "queueName": queue, "podSets": [{ "name": "main", "count": 1, "template": { "spec": pod } }] });
        (0..20).for_each(|nth| manifests += &object("Workload", format!("w{index}-{nth}"), spec.clone()));
    }
    client
        .apply(&[ManifestFile { name: "queues".into(), bytes: manifests.into() }], &Default::default())
        .expect("they are valid");
    let submission = json!({ "generateName": "w-", "queue": "q0", "podSets": [{ "requests": { "cpu": "1" } }] });
    let submission = serde_json::from_value(submission).expect("it is valid");
    let submit = |what: &str| {
        let one = |_| {
            std::thread::sleep(Duration::from_millis(1));
            let start = Instant::now();
            client.submit(&submission).expect("it is queued");
            start.elapsed()
        };
        let mut times: Vec<_> = (0..5000).map(one).collect();
        let [p50, p99, slowest] = [50, 99, 100].map(|nth| percentile(&mut times, nth));
        println!("  a submission {what}: p50 {p50:.1?}, p99 {p99:.1?}, slowest {slowest:.1?}");
    };
    submit("while the backlog is admitted");
    submit("alone");
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (start, mut sizes) = (Instant::now(), Vec::new());
            while !is_done.load(Relaxed) {
                sizes.push(client.metrics().expect("the server answers").lines().count());
            }
            println!(
                "  a scrape of {QUEUES} queues, with {} lines: {:.0?}",
                sizes[0],
                start.elapsed() / sizes.len() as u32
            );
        });
        submit("beside scrapes");
        is_done.store(true, Relaxed);
    });
}

/// From the start of `usher run -- true` to its end, against a server with its log on this disk.
pub(crate) fn run_true() {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch directory");
    let server = Server::start(Config::new(Log::directory(dir.path()))).expect("the server starts").spawn();
    let time = |line: &str| {
        let (start, mut command) = (Instant::now(), Command::new(env!("CARGO_BIN_EXE_usher")));
        assert!(
            command
                .args(line.split(' '))
                .env("USHER_SERVER", server.url())
                .output()
                .expect("it starts")
                .status
                .success()
        );
        start.elapsed()
    };
    time("join --gpus 8");
    for line in ["run -- true", "run -r nvidia.com/gpu=2 -- true"] {
        let mut times: Vec<_> = (0..200).map(|_| time(line)).collect();
        println!("  usher {line}: p50 {:.1?}, slowest {:.1?}", percentile(&mut times, 50), percentile(&mut times, 100));
    }
}
