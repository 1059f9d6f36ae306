//! Kueue's scalability shape, with everything queued at the start: 30 queues in 5 cohorts, and 500 workloads each.

use usher_engine::model::{CPU, Change};
use usher_store::{Chain, DataDir, Options, Writer};

use crate::cluster::{Cluster, flavor, pods, queue, workload};
use crate::measure::{cpu, median};

/// Name, count, priority and millicores.
const SIZES: [(&str, usize, i32, i64); 3] =
    [("small", 350, 50, 1000), ("medium", 100, 100, 5000), ("large", 50, 200, 20_000)];

pub(crate) fn admissions() {
    for (what, scale, distinct) in [
        ("15,000 workloads", 1, false),
        ("150,000", 10, false),
        ("15,000, all shapes distinct", 1, true),
        ("150,000 distinct", 10, true),
    ] {
        for chained in [false, true] {
            let mut admissions = 0;
            let took = median(if scale == 1 { 15 } else { 3 }, || {
                let mut cluster =
                    Cluster::new(chained.then(|| Box::new(Chain::default()) as _), shape(scale, distinct));
                cluster.driver.digest();
                let took;
                (took, admissions) = cpu(|| drain(&mut cluster));
                took
            });
            let with = if chained { "digests and the chain" } else { "digests" };
            println!(
                "  {what}, with {with}: {} admissions per CPU-second",
                admissions as u128 * 1_000_000 / took.as_micros()
            );
        }
    }
}

pub(crate) fn log_bytes() {
    for (scale, distinct) in [(1, false), (10, false), (1, true), (10, true)] {
        let dir = tempfile::tempdir().expect("a scratch directory");
        let writer = Writer::open(&DataDir::new(dir.path()), Options { deferred: true, ..Options::default() })
            .expect("a new log");
        let changes = shape(scale, distinct);
        let workloads = changes.iter().filter(|change| matches!(change, Change::Submit { .. })).count() as u64;
        let mut cluster = Cluster::new(Some(Box::new(writer)), changes);
        drain(&mut cluster);
        cluster.commit();
        cluster.log().sync().expect("the log syncs");
        let files = std::fs::read_dir(dir.path().join("log")).expect("the log's directory");
        let bytes: u64 = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).sum();
        println!(
            "  {workloads} workloads, {} shapes: {} bytes each",
            if distinct { "all distinct" } else { "3" },
            bytes / workloads
        );
    }
}

/// Each workload runs for one second. Returns how many were admitted.
fn drain(cluster: &mut Cluster) -> usize {
    let mut admissions = 0;
    while cluster.state().workload_count() > 0 {
        cluster.settle();
        let admitted = std::mem::take(&mut cluster.journal.admitted);
        assert!(!admitted.is_empty(), "the backlog is stuck");
        admissions += admitted.len();
        cluster.finish(admitted);
    }
    admissions
}

fn shape(scale: usize, distinct: bool) -> Vec<Change> {
    let mut changes = flavor(&[]);
    for index in 0..30 {
        let name = format!("cq-{}-{}", index / 6, index % 6);
        changes.extend(queue(&name, Some(format!("cohort-{}", index / 6)), &[(CPU, 20_000)], Some(100_000)));
        for (size, count, priority, millicores) in SIZES {
            let shared = pods("main", 1, &[(CPU, millicores)]);
            changes.extend((0..count * scale).map(|number| {
                // The PodSet's name parts the classes, once the millicores run out.
                let own = || pods(&format!("p{}", number / 500), 1, &[(CPU, millicores - number as i64 % 500)]);
                workload(
                    format!("{name}-{size}-{number}"),
                    &name,
                    priority,
                    vec![if distinct { own() } else { shared.clone() }],
                )
            }));
        }
    }
    changes
}
