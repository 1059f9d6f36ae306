use std::io::Write;
use std::net::TcpStream;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, RwLock, TryLockError};

use usher_api::Limits;
use usher_engine::model::{Digest, LogId, Record};
use usher_store::{Append, Frames, History, MemoryHistory, MemoryLog, Point, Result, Snapshot, Target};

use super::*;

fn limited(limits: Limits, log: Log) -> Site {
    Site::start(Config { limits, ..Config::new(log) }, None)
}

fn padded(text: &str, length: usize) -> String {
    text.to_owned() + &" ".repeat(length - text.len())
}

#[track_caller]
fn assert_busy(answer: &Answer, limit: &str) {
    assert_eq!(answer.problem(429).limit.as_deref(), Some(limit));
    assert_eq!(answer.headers["retry-after"], "1");
}

#[test]
fn bodies() {
    let site = limited(Limits { body_bytes: 200, manifest_bytes: 2000, ..Limits::default() }, Log::memory());
    let cases = [
        ("POST /v1/apply", cluster(4), 2000, "manifestBytes"),
        ("POST /v1/workloads", submission("a/w", 1), 200, "bodyBytes"),
    ];
    for (line, body, limit, name) in cases {
        assert!(site.call(line, &[], &padded(&body, limit)).status < 300);
        for headers in [&[][..], &[("Transfer-Encoding", "chunked")]] {
            assert_eq!(site.call(line, headers, &padded(&body, limit + 1)).problem(413).limit.as_deref(), Some(name));
        }
    }
    assert_eq!(refusal(site.apply(&padded("", 8 << 20))).status, 413);
}

#[test]
fn bytes_in_flight() {
    const FREE: usize = 16 << 10;
    let site = limited(Limits { bytes_in_flight: 1000, ..Limits::default() }, Log::memory());
    let post = |length| site.call("POST /v1/apply", &[], &padded(&cluster(4), FREE + length));
    assert_eq!(post(1000).status, 200);
    assert_busy(&post(1001), "bytesInFlight");

    let mut slow = TcpStream::connect(site.server.url().trim_start_matches("http://")).unwrap();
    write!(
        slow,
        "POST /v1/apply HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n{}",
        padded("", FREE + 400)
    )
    .unwrap();
    std::thread::sleep(Duration::from_millis(200));
    eventually(|| post(1000).status == 429);
    drop(slow);
    eventually(|| post(1000).status == 200);
}

#[test]
fn page_size() {
    let (site, most) = (Site::new(), usher_replay::query::PAGE_LIMIT);
    for list in ["workloads", "nodes", "quotas", "log"] {
        let get = |limit| site.call(&format!("GET /v1/{list}?limit={limit}"), &[], "");
        assert_eq!((get(most).status, get(most + 1).problem(400).field.as_deref()), (200, Some("limit")));
    }
}

#[test]
fn watchers() {
    let site = limited(Limits { watchers: 2, ..Limits::default() }, Log::memory());
    let open = [site.client.watch(None).unwrap(), site.client.watch(None).unwrap()];
    assert_busy(&site.call("GET /v1/watch", &[], ""), "watchers");
    drop(open);
    eventually(|| site.call("GET /v1/watch", &[], "").status == 200);
}

#[test]
fn queue_depth() {
    let (log, gate) = (MemoryLog::default(), Gate::default());
    let history = log.history();
    let site = limited(Limits { queue_depth: 2, ..Limits::default() }, Log::opened(Gated(log, gate.clone()), history));
    let post = |index| site.call("POST /v1/workloads", &[], &submission(&format!("a/w{index}"), 1));
    assert_eq!(gate.crowd(3, "queueDepth", post), [201, 201, 201, 429]);
}

#[test]
fn replays() {
    let gate = Gate::default();
    let site = limited(Limits { replays: 1, waiting_replays: 1, ..Limits::default() }, gated_log(&gate));
    assert_eq!(gate.crowd(2, "replays", |_| site.call("GET /v1/head?at=1", &[], "")), [200, 200, 429]);
}

#[test]
fn one_token_does_not_take_every_place() {
    let (keys, gate) = (Keys::new(), Gate::default());
    let [greedy, other] = ["greedy", "other"].map(|name| format!("Bearer {}", keys.create(name, Role::Viewer, &[])));
    let limits = Limits { replays: 2, waiting_replays: 0, watchers: 2, ..Limits::default() };
    let site = Site::start(Config { limits, tokens: Some(keys.file()), ..Config::new(gated_log(&gate)) }, None);
    let get = |line, token: &str| site.call(line, &[("Authorization", token)], "");
    std::thread::scope(|scope| {
        let (closed, arrived) = (gate.0.0.write().unwrap(), gate.0.1.load(SeqCst));
        let first = scope.spawn(|| get("GET /v1/head?at=1", &greedy));
        eventually(|| gate.0.1.load(SeqCst) == arrived + 1);
        assert_busy(&get("GET /v1/head?at=1", &greedy), "replays");
        let second = scope.spawn(|| get("GET /v1/head?at=1", &other));
        eventually(|| gate.0.1.load(SeqCst) == arrived + 2);
        drop(closed);
        assert_eq!([first, second].map(|thread| thread.join().unwrap().status), [200; 2]);
    });

    let _open = site.open("GET /v1/watch", &[("Authorization", &greedy)], "");
    assert_busy(&get("GET /v1/watch", &greedy), "watchers");
    assert_eq!(get("GET /v1/watch", &other).status, 200);
}

#[test]
fn a_read_loses_its_interest_when_its_client_hangs_up() {
    let gate = Gate::default();
    let site = limited(Limits { replays: 1, ..Limits::default() }, gated_log(&gate));
    let (closed, arrived) = (gate.0.0.write().unwrap(), gate.0.1.load(SeqCst));
    let mut client = TcpStream::connect(site.server.url().trim_start_matches("http://")).unwrap();
    write!(client, "POST /v1/whatif HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{{}}").unwrap();
    eventually(|| gate.0.1.load(SeqCst) > arrived);
    client.shutdown(std::net::Shutdown::Write).unwrap();
    eventually(|| gate.0.2.load(SeqCst) > 0);
    drop(closed);
    eventually(|| site.call("POST /v1/whatif", &[], "{}").status == 200);
}

/// A log of one record, whose reads go through the gate.
fn gated_log(gate: &Gate) -> Log {
    let log = MemoryLog::default();
    let history = log.history();
    Site::start(Config::new(Log::opened(log, history.clone())), None).server.stop().unwrap();
    Log::ReadOnly(Arc::new(Gated(history, gate.clone())))
}

/// Holds up a log's commits or reads. It counts those that arrive, and notes any that nobody waits for.
#[derive(Clone, Default)]
struct Gate(Arc<(RwLock<()>, AtomicUsize, AtomicUsize)>);

struct Gated<T>(T, Gate);

impl Gate {
    fn pass(&self) {
        self.0.1.fetch_add(1, SeqCst);
        while matches!(self.0.0.try_read(), Err(TryLockError::WouldBlock)) {
            self.0.2.fetch_add(usher_store::check_interest().is_err().into(), SeqCst);
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Lets one request reach the closed gate, sends `more`, and opens once one is refused. Gives all the statuses.
    fn crowd(&self, more: usize, limit: &str, send: impl Fn(usize) -> Answer + Sync) -> Vec<u16> {
        std::thread::scope(|scope| {
            let (closed, arrived, send) = (self.0.0.write().unwrap(), self.0.1.load(SeqCst), &send);
            let mut threads = vec![scope.spawn(|| send(0))];
            eventually(|| self.0.1.load(SeqCst) > arrived);
            threads.extend((1..=more).map(|index| scope.spawn(move || send(index))));
            eventually(|| threads.iter().any(|thread| thread.is_finished()));
            drop(closed);
            let mut answers: Vec<Answer> = threads.into_iter().map(|thread| thread.join().unwrap()).collect();
            answers.sort_by_key(|answer| answer.status);
            assert_busy(&answers[more], limit);
            answers.iter().map(|answer| answer.status).collect()
        })
    }
}

impl Append for Gated<MemoryLog> {
    fn end(&self) -> Point {
        self.0.end()
    }

    fn append(&mut self, record: &Record) -> Result<Digest> {
        self.0.append(record)
    }

    fn append_stored(&mut self, format: usher_migrations::Format, record: &[u8]) -> Result<Digest> {
        self.0.append_stored(format, record)
    }

    fn commit(&mut self) -> Result<()> {
        self.1.pass();
        self.0.commit()
    }

    fn appended_bytes(&self) -> u64 {
        self.0.appended_bytes()
    }
}

impl History for Gated<MemoryHistory> {
    fn log_id(&self) -> LogId {
        self.0.log_id()
    }

    fn first(&self) -> Result<Point> {
        self.0.first()
    }

    fn last(&self) -> Result<Point> {
        self.0.last()
    }

    fn snapshots(&self) -> Result<Vec<u64>> {
        self.0.snapshots()
    }

    fn open_snapshot(&self, seq: u64) -> Result<Snapshot> {
        self.0.open_snapshot(seq)
    }

    fn frames(&self, target: Target) -> Result<Frames> {
        self.1.pass();
        self.0.frames(target)
    }
}
