//! Runs the real binary in a directory of its own.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use usher_engine::model::{Body, Input};
use usher_store::History;

use crate::build::{Doc, flavor, local_queue, queue};

pub(crate) const SEGMENT: &str = "data/log/00000000000000000001.segment";
/// Only a hang takes this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Site(TempDir);

/// Dropping it sends SIGKILL.
#[derive(Debug)]
pub(crate) struct Server {
    process: Child,
    pub(crate) url: String,
}

impl Site {
    pub(crate) fn new() -> Site {
        Site(TempDir::new().unwrap())
    }

    /// `data` holds a stopped server's log, in which `w0` has finished, `w1` and `w2` run, and `w3` waits.
    pub(crate) fn with_history() -> Site {
        let site = Site::new();
        let server = site.serve("--data data");
        server.add_queue();
        (0..4).for_each(|index| drop(server.submit(&format!("w{index}"))));
        assert_eq!(server.post("/v1/workloads/default/w0/finish", &json!({})).0, 200);
        server.stop();
        site
    }

    pub(crate) fn path(&self, file: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(file)
    }

    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// What a command that succeeds prints on standard error.
    #[track_caller]
    pub(crate) fn warnings(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert!(output.status.success(), "{line}: {output:?}");
        String::from_utf8(output.stderr).unwrap()
    }

    /// All that a command prints as it exits with 1.
    #[track_caller]
    pub(crate) fn refusal(&self, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{line}: {output:?}");
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    }

    /// The head of a log that verifies, as `SEQ:HASH`.
    #[track_caller]
    pub(crate) fn verified_head(&self, dir: &str) -> String {
        self.ok(&format!("verify --data {dir}")).split_whitespace().last().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn serve(&self, options: &str) -> Server {
        self.try_serve(options).unwrap()
    }

    /// The error is what a server printed as it refused to start.
    pub(crate) fn try_serve(&self, options: &str) -> Result<Server, String> {
        let mut server = self.launch(options);
        server.url = eventually("the server starts", || {
            if let Some(status) = server.process.try_wait().unwrap() {
                assert_eq!(status.code(), Some(1), "{}", self.traces());
                return Some(Err(self.traces()));
            }
            Some(Ok(self.traces().split_once("listening url=")?.1.split_once('\n')?.0.to_owned()))
        })?;
        Ok(server)
    }

    /// Does not wait for it to start.
    pub(crate) fn launch(&self, options: &str) -> Server {
        let listen = if options.contains("--listen") { "" } else { "--listen 127.0.0.1:0 " };
        let mut command = self.command(&format!("serve {listen}{options}"));
        command
            .env("RUST_LOG", "trace,sled=warn,tokio_postgres::query=warn")
            .stderr(File::create(self.path("traces")).unwrap());
        Server { process: command.spawn().unwrap(), url: String::new() }
    }

    /// Of the latest server.
    pub(crate) fn traces(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("traces")).unwrap()).into_owned()
    }

    pub(crate) fn files(&self, dir: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
        let paths = fs::read_dir(self.path(dir)).unwrap().map(|entry| entry.unwrap().path());
        let of = |path: PathBuf| match path.is_dir() {
            true => self.files(path),
            false => [(path.clone(), fs::read(path).unwrap())].into(),
        };
        paths.flat_map(of).collect()
    }

    pub(crate) fn edit(&self, file: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = fs::read(self.path(&file)).unwrap();
        change(&mut bytes);
        fs::write(self.path(file), bytes).unwrap();
    }

    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_usher"));
        command.args(line.split(' ')).current_dir(&self.0).env_clear();
        command
    }
}

impl Server {
    /// The queue `q`, with two GPUs.
    pub(crate) fn add_queue(&self) {
        assert_eq!(self.post("/v1/apply", &list([flavor("default"), queue("q", 2), local_queue("q", "q")])).0, 200);
    }

    /// The name is also the idempotency key.
    pub(crate) fn submit(&self, name: &str) -> (u16, String) {
        let answer = call(&self.url, "/v1/workloads", &[("Idempotency-Key", name)], Some(&submission("name", name)));
        answer.inspect(|(status, body)| assert_eq!(*status, 201, "{body}")).unwrap()
    }

    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        call(&self.url, path, &[], None).unwrap()
    }

    pub(crate) fn post(&self, path: &str, body: &Value) -> (u16, String) {
        call(&self.url, path, &[], Some(body)).unwrap()
    }

    pub(crate) fn stop(mut self) {
        self.signal(Signal::TERM);
        assert_eq!(self.exit_code(), Some(0));
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub(crate) fn exit_code(&mut self) -> Option<i32> {
        eventually("the server exits", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

/// `field` is `name` or `generateName`.
pub(crate) fn submission(field: &str, name: &str) -> Value {
    json!({field: name, "queue": "q", "podSets": [{"count": 1, "requests": {"nvidia.com/gpu": "1"}}]})
}

/// A POST if there is a body, and otherwise a GET.
pub(crate) fn call(
    url: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: Option<&Value>,
) -> Result<(u16, String), ureq::Error> {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
    let request = ureq::http::Request::builder().method(if body.is_some() { "POST" } else { "GET" });
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let (agent, request) = (config.build().new_agent(), request.uri(format!("{url}{path}")));
    let mut response = match body {
        Some(body) => agent.run(request.body(body.to_string())?)?,
        None => agent.run(request.body(())?)?,
    };
    Ok((response.status().as_u16(), response.body_mut().read_to_string()?))
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "it never happens that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in: {text}"));
}

pub(crate) fn list(docs: impl IntoIterator<Item = Doc>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": docs.into_iter().map(|doc| doc.0).collect::<Value>()})
}

/// The names of the workloads in a log, once for each submission, sorted.
pub(crate) fn submitted(history: &dyn History) -> Vec<String> {
    let name = |body| match body {
        Body::Input { input: Input::Submit(workload), .. } => Some(workload.key.name.to_string()),
        _ => None,
    };
    let records = history.records_after(0).unwrap();
    let mut names: Vec<String> = records.filter_map(|entry| name(entry.unwrap().record.body)).collect();
    names.sort();
    names
}
