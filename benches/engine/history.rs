//! Long runs with a steady set of live workloads.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use usher_engine::model::{CPU, Key};
use usher_replay::accounting::{AccountingQuery, accounting};
use usher_replay::{Past, Scope};
use usher_store::{Append, Chain, DataDir, History, Options, Reader, SaveSnapshot, StateAt, Writer, snapshot_due};

use crate::cluster::*;
use crate::measure::{memory, percentile};

const QUEUES: usize = 100;
const LIVE: usize = 50_000;

/// Half of the live workloads run and half wait. Each step finishes one and submits one, and so admits one.
struct Steady {
    cluster: Cluster,
    running: VecDeque<Key>,
    submitted: usize,
}

impl Steady {
    fn new(log: Box<dyn Append>) -> Steady {
        let quota = [(CPU, (LIVE / 2 / QUEUES) as i64 * 1000)];
        let queues =
            (0..QUEUES).flat_map(|index| queue(&format!("q{index}"), Some(format!("c{}", index / 5)), &quota, None));
        let mut steady = Steady {
            cluster: Cluster::new(Some(log), flavor(&[]).into_iter().chain(queues)),
            running: VecDeque::new(),
            submitted: 0,
        };
        (0..LIVE).for_each(|_| steady.submit());
        steady
    }

    fn submit(&mut self) {
        let number = self.submitted;
        self.submitted += 1;
        self.cluster.submit([workload(
            format!("workload-{number}"),
            &format!("q{}", number % QUEUES),
            0,
            vec![pods("main", 1, &[(CPU, 1000)])],
        )]);
        self.cluster.settle();
        self.running.extend(self.cluster.journal.admitted.drain(..));
    }

    fn step(&mut self) {
        self.cluster.finish(self.running.pop_front());
        self.submit();
        self.cluster.commit();
    }
}

pub(crate) fn steady_memory() {
    let mut steady = Steady::new(Box::new(Chain::default()));
    for million in 1..=5 {
        (0..1_000_000).for_each(|_| steady.step());
        println!("  {} MiB after {million} million finished", memory("VmRSS"));
    }
}

pub(crate) fn long_log() {
    const RECORDS: u64 = 10_000_000;
    let dir = tempfile::tempdir().expect("a scratch directory");
    let data = DataDir::new(dir.path());
    let mut steady = Steady::new(Box::new(
        Writer::open(&data, Options { deferred: true, ..Options::default() }).expect("a new log"),
    ));
    let mut last = (0, 0, 0);
    while steady.cluster.log().end().seq() < RECORDS {
        steady.step();
        let (end, bytes) = (steady.cluster.log().end(), steady.cluster.log().appended_bytes());
        if snapshot_due(end.seq() - last.0, bytes - last.1, last.2) {
            steady.cluster.log().sync().expect("the log syncs");
            let digest = steady.cluster.driver.digest();
            let snapshot = StateAt::new(end, digest, steady.cluster.state().facts());
            last = (
                end.seq(),
                bytes,
                Reader::open(&data).and_then(|reader| reader.save_snapshot(snapshot)).expect("the snapshot is saved"),
            );
        }
    }
    steady.cluster.log().sync().expect("the log syncs");
    let (end, reader) = (steady.cluster.log().end(), Arc::new(Reader::open(&data).expect("the log opens")));
    println!(
        "  {} records, {} cycles, {} snapshots",
        end.seq(),
        end.position.cycle,
        reader.snapshots().expect("snapshots are listed").len()
    );

    let mut random = fastrand::Rng::with_seed(1);
    let explain = |_| {
        let (start, past) = (Instant::now(), Past::offline(Arc::new(Reader::open(&data).expect("the log opens"))));
        let cycle = random.u64(1..=end.position.cycle);
        assert!(
            usher_replay::query::replay_cycle(&past, cycle, &Scope::default()).expect("the cycle is logged").identical
        );
        start.elapsed()
    };
    let mut times: Vec<_> = (0..40).map(explain).collect();
    println!(
        "  a random cycle, from a cold reader: p50 {:.0?}, slowest {:.0?}",
        percentile(&mut times, 50),
        percentile(&mut times, 100)
    );

    // A twelfth is a month, if the log covers a year.
    for (part, from, to) in [("a twelfth", RECORDS / 2, RECORDS / 2 + RECORDS / 12), ("all", 1, end.seq())] {
        let query = AccountingQuery { from: Some(from.to_string()), to: Some(to.to_string()), ..Default::default() };
        let (start, past) = (Instant::now(), Past::offline(Arc::new(Reader::open(&data).expect("the log opens"))));
        let report = accounting(&past, &query, end.position.time, &Scope::default(), &Default::default());
        let admissions: u64 = report.expect("the log is intact").rows.iter().map(|row| row.admissions).sum();
        println!("  accounting of {part} of the log, with {admissions} admissions: {:.1?}", start.elapsed());
    }

    for threads in [1, std::thread::available_parallelism().map_or(1, usize::from)] {
        let start = Instant::now();
        assert!(usher_replay::verify(&*reader, None, threads, &|_| {}).expect("the log is intact").verified);
        println!(
            "  verify on {threads} threads: {} records a second",
            u128::from(end.seq()) * 1000 / start.elapsed().as_millis()
        );
    }
}
