//! The server as its users meet it, on loopback.

mod access;
mod claims;
mod faults;
mod flows;
mod idempotency;
mod limits;
mod shadow;
mod watch;
mod why;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;
use usher_api::wire::{ApplyOptions, Report};
use usher_api::{
    Background, Client, ClientError, ClientOptions, Config, Log, ManifestFile, Principal, Problem, Role, Server, tokens,
};
use usher_engine::model::Key;
use usher_replay::view::WorkloadView;

/// A running server, and a client of it.
struct Site {
    server: Background,
    client: Client,
}

#[derive(Debug)]
struct Answer {
    status: u16,
    headers: ureq::http::HeaderMap,
    text: String,
}

/// A file of tokens.
struct Keys(TempDir);

impl Site {
    /// With 4 CPUs for the namespaces `a` and `b`.
    fn new() -> Site {
        Site::start(Config::new(Log::memory()), None).with_cpus(4)
    }

    fn start(config: Config, token: Option<String>) -> Site {
        let server = Server::start(config).unwrap().spawn();
        let client = Client::new(server.url(), ClientOptions { token, ..ClientOptions::default() }).unwrap();
        Site { server, client }
    }

    fn with_cpus(self, cpus: u32) -> Site {
        self.apply(&cluster(cpus)).unwrap();
        self
    }

    fn apply(&self, text: &str) -> Result<Report, ClientError> {
        self.client.apply(&[file("in.yaml", text)], &ApplyOptions::default())
    }

    fn submit(&self, name: &str, cpus: u32) -> WorkloadView {
        self.client.submit(&serde_json::from_str(&submission(name, cpus)).unwrap()).unwrap()
    }

    fn state(&self, name: &str) -> String {
        format!("{:?}", self.client.workload(&key(name), None).unwrap().state)
    }

    fn head(&self) -> u64 {
        self.client.head(None).unwrap().seq
    }

    /// A bare request, given as `METHOD /path`.
    fn call(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let (head, mut body) = self.open(line, headers, body).into_parts();
        let is_stream = head.headers.get("content-type").is_some_and(|media| media == "text/event-stream");
        let bytes = if is_stream { Vec::new() } else { body.read_to_vec().unwrap() };
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Answer { status: head.status.as_u16(), headers: head.headers, text }
    }

    fn open(&self, line: &str, headers: &[(&str, &str)], body: &str) -> ureq::http::Response<ureq::Body> {
        let (method, path) = line.split_once(' ').unwrap();
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.server.url()));
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
        let agent = config.timeout_global(Some(Duration::from_secs(30))).build().new_agent();
        if body.is_empty() { agent.run(request.body(()).unwrap()) } else { agent.run(request.body(body).unwrap()) }
            .unwrap()
    }
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap()
    }

    #[track_caller]
    fn problem(&self, status: u16) -> Problem {
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(self.headers["content-type"], "application/problem+json");
        serde_json::from_str(&self.text).unwrap()
    }
}

impl Keys {
    fn new() -> Keys {
        Keys(TempDir::new().unwrap())
    }

    fn file(&self) -> PathBuf {
        self.0.path().join("tokens.json")
    }

    fn create(&self, name: &str, role: Role, namespaces: &[&str]) -> String {
        let namespaces = namespaces.iter().map(ToString::to_string).collect();
        tokens::create(&self.file(), &Principal { name: name.into(), role, namespaces }).unwrap()
    }

    /// Its own client is an admin's.
    fn site(&self) -> Site {
        let admin = self.create("root", Role::Admin, &[]);
        Site::start(Config { tokens: Some(self.file()), ..Config::new(Log::memory()) }, Some(admin)).with_cpus(4)
    }
}

fn cluster(cpus: u32) -> String {
    let object = |kind: &str, metadata: Value, spec: Value| {
        json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec}).to_string()
    };
    let flavors = json!([{"name": "default", "resources": [{"name": "cpu", "nominalQuota": cpus}]}]);
    let queue = json!({
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority"},
        "resourceGroups": [{"coveredResources": ["cpu"], "flavors": flavors}],
    });
    let local =
        |namespace| object("LocalQueue", json!({"name": "q", "namespace": namespace}), json!({"clusterQueue": "cq"}));
    let flavor = object("ResourceFlavor", json!({"name": "default"}), json!({}));
    [flavor, object("ClusterQueue", json!({"name": "cq"}), queue), local("a"), local("b")].join("\n---\n")
}

fn submission(name: &str, cpus: u32) -> String {
    let Key { namespace, name } = key(name);
    json!({"namespace": namespace, "name": name, "queue": "q", "podSets": [{"requests": {"cpu": cpus}}]}).to_string()
}

/// A Kueue Workload in namespace `a`. `metadata` and `status` are the insides of flow mappings.
fn manifest(metadata: &str, status: &str) -> String {
    format!(
        "apiVersion: kueue.x-k8s.io/v1beta2\nkind: Workload\nmetadata: {{namespace: a, {metadata}}}\nspec:\n  queueName: q\n  \
         podSets: [{{name: main, count: 1, template: {{spec: {{containers: [{{name: c, resources: {{requests: {{cpu: 1}}}}}}]}}}}}}]\n\
         status: {{{status}}}\n"
    )
}

const ADMITTED: &str = "admission: {clusterQueue: cq, podSetAssignments: \
                        [{name: main, count: 1, flavors: {cpu: default}, resourceUsage: {cpu: 1}}]}";

fn key(name: &str) -> Key {
    usher_manifests::parse_key(name).unwrap()
}

fn file(name: &str, text: &str) -> ManifestFile {
    ManifestFile { name: name.into(), bytes: text.into() }
}

#[track_caller]
fn refusal<T: std::fmt::Debug>(result: Result<T, ClientError>) -> Problem {
    result.unwrap_err().problem().expect("the server answered").clone()
}

#[track_caller]
fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(10));
    }
}
