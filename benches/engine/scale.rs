//! A million pending workloads, 100,000 nodes, and 5,000 queues in 50 cohorts.

use usher_engine::model::{CPU, Change, Compactness, MEMORY};
use usher_store::{DataDir, Options, Reader, SaveSnapshot, StateAt, Writer};

use crate::cluster::*;
use crate::measure::{cpu, memory, spread};

const QUEUES: usize = 5000;
const PENDING: usize = 1_000_000;
const SAMPLES: usize = 2000;

pub(crate) fn few_shapes() {
    run(false, false);
}

pub(crate) fn distinct_shapes() {
    run(true, false);
}

pub(crate) fn few_shapes_on_nodes() {
    run(false, true);
}

fn run(distinct: bool, on_nodes: bool) {
    let dir = tempfile::tempdir().expect("a scratch directory");
    let data = DataDir::new(dir.path());
    let writer = Writer::open(&data, Options { deferred: true, ..Options::default() }).expect("a new log");
    let mut cluster = Cluster::new(Some(Box::new(writer)), flavor(if on_nodes { &["block", "rack"] } else { &[] }));
    cluster.submit(racked_nodes(100_000, &[(CPU, 96_000), (MEMORY, 768 * GI), (GPU, 8)]));
    let quota = [(CPU, 192_000), (MEMORY, 1536 * GI), (GPU, 16)];
    cluster.submit(
        (0..QUEUES).flat_map(|index| queue(&format!("q{index}"), Some(format!("c{}", index / 100)), &quota, None)),
    );

    let submission = |number: usize| -> Change {
        let gpus = 1 << (number / QUEUES % 4);
        let requests =
            [(CPU, 8000 * gpus), (MEMORY, 64 * GI * gpus - if distinct { number as i64 } else { 0 }), (GPU, gpus)];
        let mut pod_set = pods("main", 1, &requests);
        if on_nodes {
            pod_set = placed(pod_set, Compactness::Required(level("rack")), None);
        }
        workload(
            format!("workload-{number}"),
            &format!("q{}", number % QUEUES),
            (number / QUEUES % 3) as i32,
            vec![pod_set],
        )
    };
    let pending = |cluster: &Cluster| cluster.state().quota_holders().map(|holder| holder.waiting).sum::<usize>();
    let mut submitted = 0;
    while pending(&cluster) < PENDING {
        cluster.submit((submitted..submitted + 10_000).map(submission));
        cluster.settle();
        cluster.commit();
        submitted += 10_000;
    }
    let pending = pending(&cluster);
    println!(
        "  {pending} pending and {} running in {} MiB",
        cluster.state().workload_count() - pending,
        memory("VmHWM")
    );

    let mut random = fastrand::Rng::with_seed(1);
    let (mut submitting, mut finishing) = (Vec::new(), Vec::new());
    while finishing.len() < SAMPLES {
        let admitted = &mut cluster.journal.admitted;
        let chosen = admitted.swap_remove(random.usize(..admitted.len()));
        if cluster.state().workload(&chosen).is_none_or(|live| live.status().reservation.is_none()) {
            continue;
        }
        let change = submission(submitted + random.usize(..QUEUES));
        submitted += QUEUES;
        submitting.push(cpu(|| (cluster.submit([change]), cluster.settle())).0);
        finishing.push(cpu(|| (cluster.finish([chosen]), cluster.settle())).0);
    }
    println!("  a submission, with its cycles: {}", spread(&mut submitting));
    println!("  a finish, with its cycles: {}", spread(&mut finishing));

    cluster.commit();
    cluster.log().sync().expect("the log syncs");
    let (end, digest, reader) =
        (cluster.log().end(), cluster.driver.digest(), Reader::open(&data).expect("the log opens"));
    reader.save_snapshot(StateAt::new(end, digest, cluster.state().facts())).expect("the snapshot is saved");
    drop(cluster);
    crate::restart::starts(dir.path());
}
