//! The web console, on the example incident. The tests that need `chromedriver` on PATH are ignored by default:
//! `cargo test --test console -- --include-ignored`.

mod browser;
mod dead_ends;
mod figures;
mod pages;
mod reports;
mod routes;
mod time;
mod types;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use usher_api::{Background, Client, ClientOptions, Config, Log, Server, WallClock};
use usher_engine::model::Change;
use usher_manifests::{Names, Reader, Timeline, parse_time};
use usher_replay::simulate::{Evictions, Options, simulate};
use usher_store::MemoryLog;

const END: &str = "2026-03-02T10:30:00Z";
const NO_ERRORS: [Value; 0] = [];

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The demo's log. `edit` sees each manifest after it has been checked, and `more` adds to them.
fn morning_log(more: &str, edit: impl Fn(&mut Change)) -> MemoryLog {
    let read = |name| std::fs::read(in_repository("examples/incident").join(name)).unwrap();
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    ["queues.yaml", "nodes.json"].into_iter().for_each(|name| reader.read(name, &*read(name)).unwrap());
    if !more.is_empty() {
        reader.read("more.yaml", more.as_bytes()).unwrap();
    }
    let mut batch = reader.finish().unwrap();
    batch.items.iter_mut().for_each(|item| edit(&mut item.change));
    let timeline = Timeline::new("morning.jsonl", std::io::Cursor::new(read("morning.jsonl")), Names::new(1));
    let until = parse_time(END).ok();
    let mut log = MemoryLog::default();
    simulate(&Options { until, evictions: Evictions::Grace, ..Options::default() }, batch, vec![timeline], &mut log)
        .unwrap();
    log
}

fn morning_with(more: &str, edit: impl Fn(&mut Change)) -> Config {
    let log = morning_log(more, edit);
    let history = log.history();
    Config { clock: WallClock::starting_at(parse_time(END).unwrap()), ..Config::new(Log::opened(log, history)) }
}

fn morning() -> Config {
    morning_with("", |_| {})
}

fn serve(config: Config) -> Background {
    Server::start(config).unwrap().spawn()
}

fn client(server: &Background, token: Option<String>) -> Client {
    Client::new(server.url(), ClientOptions { token, ..ClientOptions::default() }).unwrap()
}

/// The morning behind tokens, and that of a viewer of the namespace `research`.
fn guarded_morning(dir: &Path) -> (Background, String) {
    let namespaces = ["research".to_owned()].into_iter().collect();
    let viewer = usher_api::Principal { name: "viewer".into(), role: usher_api::Role::Viewer, namespaces };
    let token = usher_api::tokens::create(&dir.join("tokens"), &viewer).unwrap();
    (serve(Config { tokens: Some(dir.join("tokens")), ..morning() }), token)
}

fn open(server: &Background, path: &str) -> browser::Browser {
    browser::Browser::open(&format!("{}{path}", server.url()))
}

fn submit(server: &Background, name: &str, gpus: u32) {
    let (namespace, name) = name.split_once('/').unwrap();
    let work = json!({"namespace": namespace, "name": name, "queue": "gpu", "podSets": [{"requests": {"nvidia.com/gpu": gpus}}]});
    client(server, None).submit(&serde_json::from_str(&work.to_string()).unwrap()).unwrap();
}

/// `line` is a method and a path.
fn write(server: &Background, line: &str, body: &str) {
    let (method, path) = line.split_once(' ').unwrap();
    let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", server.url()));
    ureq::Agent::config_builder().proxy(None).build().new_agent().run(request.body(body).unwrap()).unwrap();
}
