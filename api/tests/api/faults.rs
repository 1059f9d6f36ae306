use std::cell::Cell;
use std::sync::{Arc, Mutex, mpsc};

use usher_api::Limits;
use usher_api::writer::{Core, Outcome, Stops, Write};
use usher_engine::model::{Change, Digest, Idempotency, Record, Timestamp};
use usher_manifests::{Names, Reader};
use usher_migrations::Format;
use usher_store::{Append, DataDir, Fault, History, MemoryLog, Point, SimulatedDisk};

use super::*;

fn directory(disk: &SimulatedDisk) -> DataDir {
    DataDir::on(Arc::new(disk.clone()), "/data")
}

fn open(disk: &SimulatedDisk) -> Core {
    Core::open(&mut directory(disk), None, [7; 16], Timestamp(0)).unwrap()
}

fn write(key: u8, manifests: &str) -> Write {
    let mut names = Names::new(0);
    let mut reader = Reader::new(&mut names);
    reader.read("in.yaml", manifests.as_bytes()).unwrap();
    let changes: Vec<Change> = usher_replay::changes(reader.finish().unwrap().items).0;
    Write { changes, idempotency: Some(Idempotency { key: [key; 16], request: [0; 16] }), ..Write::default() }
}

#[test]
fn a_full_disk_refuses_writes_until_there_is_space() {
    let disk = SimulatedDisk::new(1);
    let log = Log::Writable { storage: Box::new(directory(&disk)), index: None };
    let site = Site::start(Config::new(log), None).with_cpus(4);
    site.submit("a/before", 1);

    disk.set_free_space(Some(0));
    let refused = site.call("POST /v1/workloads", &[], &submission("a/lost", 1));
    assert_eq!((refused.problem(503).status, refused.headers["retry-after"].to_str().unwrap()), (503, "1"));
    assert_ne!(site.call("GET /v1/workloads/a/lost", &[], "").status, 200);

    disk.set_free_space(None);
    eventually(|| site.client.readyz().is_ok());
    site.submit("a/after", 1);
    assert_eq!([site.state("a/before"), site.state("a/after")], ["Admitted"; 2]);
    site.call("GET /v1/workloads/a/lost", &[], "").problem(404);
}

#[test]
fn a_write_retried_over_a_power_cut_happens_once() {
    let mut failures = 0;
    for seed in 0..40 {
        let disk = SimulatedDisk::new(seed);
        let (core, _) = open(&disk).commit(Timestamp(1), vec![write(1, &cluster(4))]).unwrap();
        let submit = || vec![write(2, &manifest("name: w", ""))];
        disk.inject(Fault::Crash, seed % 5);
        let acknowledged = core.commit(Timestamp(2), submit()).is_ok();
        failures += u32::from(!acknowledged);
        disk.restart();
        disk.inject(Fault::Crash, u64::MAX);

        let core = open(&disk);
        let survived = core.state().workload_count() == 1;
        assert!(survived || !acknowledged, "seed {seed}");
        let (core, commit) = core.commit(Timestamp(3), submit()).unwrap();
        assert_eq!(matches!(commit.outcomes[0], Outcome::Retried { .. }), survived, "seed {seed}");
        assert_eq!((core.state().workload_count(), core.history().verify().unwrap()), (1, core.head()));
    }
    assert!((1..40).contains(&failures));
}

#[test]
fn a_retry_in_the_same_commit_points_at_the_first_try() {
    let (core, commit) = open(&SimulatedDisk::new(1)).commit(Timestamp(1), vec![write(1, &cluster(4)); 2]).unwrap();
    let [Outcome::Done(_), Outcome::Retried { receipt, .. }] = &commit.outcomes[..] else { panic!("{commit:?}") };
    assert_eq!((receipt.first, receipt.last), (2, core.head().seq()));
}

#[test]
fn the_log_keeps_its_time_when_the_clock_steps_back() {
    let (core, _) = open(&SimulatedDisk::new(1)).commit(Timestamp(900), vec![write(1, &cluster(4))]).unwrap();
    let (core, commit) = core.commit(Timestamp(5), vec![write(2, &cluster(8))]).unwrap();
    assert_eq!((commit.counts.records, core.head().position.time), (1, Timestamp(900)));
}

#[test]
fn cycles_that_do_not_fit_a_commit_run_in_the_next() {
    let backlog = vec![manifest("generateName: w-", ""); 300].join("---\n");
    let writes = vec![write(1, &cluster(300)), write(2, &backlog)];
    let (core, first) = open(&SimulatedDisk::new(1)).commit(Timestamp(1), writes).unwrap();
    assert!(first.counts.admissions < 300 && core.next_work().is_some());
    let (core, second) = core.commit(Timestamp(2), Vec::new()).unwrap();
    assert_eq!((first.counts.admissions + second.counts.admissions, core.next_work()), (300, None));
}

#[test]
fn a_second_writer_is_refused() {
    let dir = TempDir::new().unwrap();
    let start = || Server::start(Config::new(Log::directory(dir.path())));
    let _first = start().unwrap();
    assert!(matches!(start(), Err(usher_api::Error::Store(usher_store::Error::Locked { .. }))));
}

#[test]
fn a_recovery_gives_up_when_the_server_is_told_to_stop() {
    let dir = TempDir::new().unwrap();
    let open =
        |stops: Stops| Core::open_until(stops, &mut DataDir::new(dir.path()), Some(dir.path()), [7; 16], Timestamp(0));
    let backlog = vec![manifest("generateName: w-", ""); 100].join("---\n");
    let head = open(&|| false).unwrap().commit(Timestamp(1), vec![write(1, &backlog)]).unwrap().0.head();
    std::fs::remove_dir_all(dir.path().join("index")).unwrap();

    let asked = Cell::new(0);
    let stopped = open(&|| asked.replace(asked.get() + 1) == 10);
    assert!(matches!(stopped, Err(usher_api::Error::Interrupted)) && asked.get() == 11);
    assert_eq!(open(&|| false).unwrap().head(), head);
}

#[test]
fn a_stuck_writer_shows_in_readiness_and_in_the_metrics() {
    let (log, gate) = (MemoryLog::default(), Arc::new(Mutex::new(())));
    let (history, (entered, enters)) = (log.history(), mpsc::channel());
    let config = Config::new(Log::opened(Gated { log, gate: gate.clone(), entered }, history));
    let site = Site::start(Config { limits: Limits { stuck_after: Duration::ZERO, ..config.limits }, ..config }, None);
    let busy_seconds = || -> f64 {
        let metrics = site.call("GET /metrics", &[], "").text;
        metrics.lines().find_map(|line| line.strip_prefix("usher_writer_busy_seconds ")).unwrap().parse().unwrap()
    };
    std::thread::scope(|scope| {
        let held = gate.lock().unwrap();
        enters.try_iter().for_each(drop);
        scope.spawn(|| site.submit("a/w", 1));
        enters.recv().unwrap();

        assert!(site.call("GET /readyz", &[], "").problem(503).detail.contains("stuck"));
        assert!(busy_seconds() > 0.0 && site.client.healthz().is_ok());
        drop(held);
    });
    eventually(|| site.client.readyz().is_ok() && busy_seconds() == 0.0);
}

/// A log whose commits wait for a lock, as they would for a disk that hangs.
struct Gated {
    log: MemoryLog,
    gate: Arc<Mutex<()>>,
    entered: mpsc::Sender<()>,
}

impl Append for Gated {
    fn end(&self) -> Point {
        self.log.end()
    }

    fn append(&mut self, record: &Record) -> usher_store::Result<Digest> {
        self.log.append(record)
    }

    fn append_stored(&mut self, format: Format, record: &[u8]) -> usher_store::Result<Digest> {
        self.log.append_stored(format, record)
    }

    fn commit(&mut self) -> usher_store::Result<()> {
        _ = self.entered.send(());
        drop(self.gate.lock());
        self.log.commit()
    }

    fn appended_bytes(&self) -> u64 {
        self.log.appended_bytes()
    }
}
