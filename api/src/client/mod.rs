//! A blocking client, with one method for each route.

mod cluster;
mod exchange;
mod history;
mod runners;
mod servers;
mod shadow;
mod transport;
mod watch;
mod why;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum::http::Method;
pub use exchange::ClientError;
use exchange::{Payload, escape, query};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use servers::Servers;
pub(crate) use servers::server_url;
use transport::Transport;
use usher_engine::model::{Key, Kind, Seq};
use usher_manifests::{Submission, plural};
use usher_replay::At;
use usher_replay::query::{ListQuery, LogQuery, WorkloadQuery};
use usher_replay::view::{CycleView, HeadView, Page, QuotaView, RanksView, RecordView, ReplayView, WorkloadView};
use usher_store::History;
pub use watch::Watch;

use crate::access::Access;
use crate::app::{App, Source};
use crate::metrics::Metrics;
use crate::wire::{ApplyOptions, Check, Finish, Guard, Pods, Ready, Report, Settings, Shrunk};
use crate::{Error, Limits, routes};

type Result<T, E = ClientError> = std::result::Result<T, E>;

/// Clones share connections. Each write carries a new idempotency key, so trying it again is safe.
///
/// It blocks, so it is not for use inside an async runtime.
#[derive(Clone)]
pub struct Client {
    transport: Transport,
    servers: Arc<Servers>,
    token: Option<String>,
    retry_for: Duration,
    /// What its requests are called in `/v1/progress`.
    progress: Option<String>,
}

#[derive(Clone)]
pub struct ClientOptions {
    pub token: Option<String>,
    /// PEM certificates to trust instead of the public authorities.
    pub ca_file: Option<PathBuf>,
    /// How long to go on trying after a broken connection, a 429 or a 503, for each server.
    pub retry_for: Duration,
    /// How long one try may take, for a caller that asks nothing slow.
    pub timeout: Option<Duration>,
}

/// Manifests, and what messages should call them.
#[derive(Clone, Debug)]
pub struct ManifestFile {
    pub name: String,
    pub bytes: Vec<u8>,
}

impl Default for ClientOptions {
    fn default() -> ClientOptions {
        ClientOptions { token: None, ca_file: None, retry_for: Duration::from_secs(3), timeout: None }
    }
}

impl Client {
    /// Connects only when it is first used. A URL with no scheme is taken as `http://`.
    ///
    /// `urls` may name several servers of one log, with commas between them. It stays with one until that fails.
    pub fn new(urls: &str, options: ClientOptions) -> Result<Client, Error> {
        let urls: Vec<String> =
            urls.trim().trim_end_matches(',').split(',').map(server_url).collect::<Result<_, _>>()?;
        let transport = Transport::http(&urls, options.ca_file.as_deref(), options.timeout)?;
        let token = options.token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let retry_for = options.retry_for.saturating_mul(urls.len() as u32);
        Ok(Client { transport, servers: Arc::new(Servers::new(urls)), token, retry_for, progress: None })
    }

    /// Reads a log through the same routes, with no server or socket. Writes are refused.
    pub fn offline(history: Arc<dyn History>) -> Client {
        let limits = Limits { is_local: true, ..Limits::default() };
        let app = App::new(
            Source::read_only(history),
            Access::local(),
            limits,
            Arc::new(Metrics::new()),
            crate::WallClock::default(),
        );
        let transport = Transport::in_process(routes::router(app));
        Client {
            transport,
            servers: Arc::new(Servers::new(vec![String::new()])),
            token: None,
            retry_for: Duration::ZERO,
            progress: None,
        }
    }

    /// All the files as one atomic request.
    pub fn apply(&self, files: &[ManifestFile], options: &ApplyOptions) -> Result<Report> {
        self.send_files("/v1/apply", files, options)
    }

    /// Deletes the objects that the files name.
    pub fn delete_manifests(&self, files: &[ManifestFile], options: &ApplyOptions) -> Result<Report> {
        self.send_files("/v1/delete", files, options)
    }

    pub fn submit(&self, submission: &Submission) -> Result<WorkloadView> {
        self.send(Method::POST, "/v1/workloads", Payload::json(submission))
    }

    pub fn workloads(&self, filter: &WorkloadQuery, at: Option<At>) -> Result<Page<WorkloadView>> {
        self.get("/v1/workloads", filter, at)
    }

    pub fn workload(&self, key: &Key, at: Option<At>) -> Result<WorkloadView> {
        self.get(&path(Kind::Workload, key), &(), at)
    }

    pub fn ranks(&self, key: &Key, at: Option<At>) -> Result<RanksView> {
        self.get(&format!("{}/ranks", path(Kind::Workload, key)), &(), at)
    }

    pub fn manifest(&self, key: &Key, at: Option<At>) -> Result<Value> {
        self.get(&format!("{}/manifest", path(Kind::Workload, key)), &(), at)
    }

    pub fn finish(&self, key: &Key, finish: &Finish) -> Result<WorkloadView> {
        self.signal(key, "finish", finish)
    }

    pub fn stopped(&self, key: &Key, guard: &Guard) -> Result<WorkloadView> {
        self.signal(key, "stopped", guard)
    }

    pub fn shrunk(&self, key: &Key, shrunk: &Shrunk) -> Result<WorkloadView> {
        self.signal(key, "shrunk", shrunk)
    }

    pub fn ready(&self, key: &Key, ready: &Ready) -> Result<WorkloadView> {
        self.signal(key, "ready", ready)
    }

    pub fn pods(&self, key: &Key, pods: &Pods) -> Result<WorkloadView> {
        self.signal(key, "pods", pods)
    }

    pub fn deactivate(&self, key: &Key, guard: &Guard) -> Result<WorkloadView> {
        self.signal(key, "deactivate", guard)
    }

    pub fn activate(&self, key: &Key, guard: &Guard) -> Result<WorkloadView> {
        self.signal(key, "activate", guard)
    }

    pub fn check(&self, key: &Key, check: &str, answer: &Check) -> Result<WorkloadView> {
        self.signal(key, &format!("checks/{}", escape(check)), answer)
    }

    /// Manifests, for any kind but workloads.
    pub fn objects(&self, kind: Kind, filter: &ListQuery, at: Option<At>) -> Result<Page<Value>> {
        self.get(&format!("/v1/{}", plural(kind)), filter, at)
    }

    pub fn object(&self, kind: Kind, key: &Key, at: Option<At>) -> Result<Value> {
        self.get(&path(kind, key), &(), at)
    }

    pub fn put(&self, kind: Kind, key: &Key, manifest: &Value) -> Result<Report> {
        self.send(Method::PUT, &path(kind, key), Payload::json(manifest))
    }

    pub fn delete(&self, kind: Kind, key: &Key, dry_run: bool) -> Result<Report> {
        self.send(Method::DELETE, &format!("{}?dryRun={dry_run}", path(kind, key)), Payload::default())
    }

    /// Quotas have no namespace, so the filter's is not used.
    pub fn quotas(&self, filter: &ListQuery, at: Option<At>) -> Result<Page<QuotaView>> {
        self.get("/v1/quotas", &ListQuery { namespace: None, ..filter.clone() }, at)
    }

    pub fn settings(&self, at: Option<At>) -> Result<Settings> {
        self.get("/v1/settings", &(), at)
    }

    pub fn set_settings(&self, settings: &Settings) -> Result<Settings> {
        self.send(Method::PUT, "/v1/settings", Payload::json(settings))
    }

    /// With `at`, it resolves that position.
    pub fn head(&self, at: Option<At>) -> Result<HeadView> {
        self.get("/v1/head", &(), at)
    }

    pub fn log(&self, filter: &LogQuery) -> Result<Page<RecordView>> {
        self.get("/v1/log", filter, None)
    }

    /// The records after this one, or after the head, as they come.
    pub fn watch(&self, after: Option<Seq>) -> Result<Watch> {
        Watch::open(self.clone(), after)
    }

    pub fn cycle(&self, number: u64) -> Result<CycleView> {
        self.get(&format!("/v1/cycles/{number}"), &(), None)
    }

    pub fn replay_cycle(&self, number: u64) -> Result<ReplayView> {
        self.get(&format!("/v1/cycles/{number}/replay"), &(), None)
    }

    pub fn healthz(&self) -> Result<()> {
        self.text("/healthz").map(drop)
    }

    pub fn readyz(&self) -> Result<()> {
        self.text("/readyz").map(drop)
    }

    pub fn metrics(&self) -> Result<String> {
        self.text("/metrics")
    }

    pub fn openapi(&self) -> Result<Value> {
        self.get("/openapi.json", &(), None)
    }

    fn get<T: DeserializeOwned>(&self, path: &str, filter: &impl Serialize, at: Option<At>) -> Result<T> {
        self.send(Method::GET, &format!("{path}{}", query(filter, at)), Payload::default())
    }

    fn signal(&self, key: &Key, signal: &str, body: &impl Serialize) -> Result<WorkloadView> {
        self.send(Method::POST, &format!("{}/{signal}", path(Kind::Workload, key)), Payload::json(body))
    }

    fn send_files(&self, path: &str, files: &[ManifestFile], options: &ApplyOptions) -> Result<Report> {
        let (file, payload) = match files {
            [only] if !only.bytes.is_empty() => (Some(only.name.clone()), Payload::yaml(&only.bytes)),
            _ => (None, Payload::multipart(files)),
        };
        self.send(Method::POST, &format!("{path}{}", query(&ApplyOptions { file, ..options.clone() }, None)), payload)
    }
}

fn path(kind: Kind, key: &Key) -> String {
    match kind.is_namespaced() {
        true => format!("/v1/{}/{}/{}", plural(kind), escape(&key.namespace), escape(&key.name)),
        false => format!("/v1/{}/{}", plural(kind), escape(&key.name)),
    }
}
