//! The shapes of Kueue's two topology benchmarks, and gangs of several PodSets.

use std::sync::Arc;

use usher_engine::model::{Amount, CPU, Change, Compactness, Effect, Key, Kind, MEMORY, WaitReason};

use crate::cluster::*;
use crate::measure::{cpu, median, spread};

const AMPLE: Amount = 1 << 60;

pub(crate) fn large_gang() {
    let rack = || Compactness::Preferred(level("rack"));
    let workers = |group| placed(pods("workers", 2304, &[(CPU, 8000)]), rack(), group);
    let leader = placed(pods("leader", 1, &[(CPU, 72_000)]), rack(), Some("group"));
    for (what, pod_sets) in
        [("2,304 pods on 2,500 nodes", vec![workers(None)]), ("with a leader", vec![leader, workers(Some("group"))])]
    {
        let nodes = racked_nodes(2500, &[(CPU, 96_000), (MEMORY, 384 * GI)]);
        let mut cluster = Cluster::new(
            None,
            flavor(&["block", "rack"]).into_iter().chain(nodes).chain(queue("q", None, &[(CPU, AMPLE)], None)),
        );
        let key = Key::new("default", "gang");
        let (mut deciding, mut whole) = (Vec::new(), Vec::new());
        for _ in 0..301 {
            cluster.submit([workload("gang", "q", 0, pod_sets.clone())]);
            cluster.driver.digest();
            deciding.push(cpu(|| assert!(matches!(cluster.state().decide()[..], [Effect::Admit { .. }]))).0);
            whole.push(cpu(|| cluster.driver.cycle(&mut cluster.journal)).0);
            cluster.submit([Change::Delete { kind: Kind::Workload, key: key.clone() }]);
        }
        println!("  {what}: the first decision {:.1?}", deciding[0]);
        println!("    deciding {}; with applying and the digest {}", spread(&mut deciding), spread(&mut whole));
    }
}

pub(crate) fn preempting_cycle() {
    let extended: Vec<String> = (0..28).map(|index| format!("example.com/device-{index}")).collect();
    let amounts = |units: Amount, gibibytes: Amount| -> Vec<(&str, Amount)> {
        extended
            .iter()
            .map(|name| (name.as_str(), units))
            .chain([(CPU, units * 1000), (MEMORY, gibibytes * GI)])
            .collect()
    };
    let nodes = (0..1000).map(|index| {
        node(index, &[("block", (index + 1) / 31), ("group", (index + 1) / 31 % 8 + 1)], &amounts(10, 100))
    });
    let quota: Vec<_> = amounts(0, 0).into_iter().map(|(name, _)| (name, AMPLE)).collect();
    let mut cluster =
        Cluster::new(None, flavor(&["block"]).into_iter().chain(nodes).chain(queue("q", None, &quota, None)));

    // Packed first-fit and adopted, until one does not fit.
    let mut free = vec![(10, 100); 1000];
    for number in 1.. {
        let (count, units, gibibytes) = (10 * number % 31 + 1, number % 10 + 1, number % 100 + 1);
        let first_fit = |_| {
            let index = free.iter().position(|&(cpus, memory)| cpus >= units && memory >= gibibytes)?;
            free[index] = (free[index].0 - units, free[index].1 - gibibytes);
            Some(index)
        };
        let Some(hosts) = (0..count).map(first_fit).collect::<Option<Vec<usize>>>() else { break };
        let requests = amounts(units, gibibytes);
        let pod_set = placed(pods("main", count as u32, &requests), Compactness::Unconstrained, None);
        cluster.submit([adopted(workload(format!("w{number}"), "q", number as i32, vec![pod_set]), &requests, &hosts)]);
    }
    let running = cluster.state().workload_count();
    let mut urgent = placed(pods("main", 200, &amounts(5, 50)), Compactness::Unconstrained, None);
    Arc::make_mut(&mut urgent.template).node_rules.selector.insert("group".into(), "group-0001".into());
    cluster.submit([workload("urgent", "q", i32::MAX, vec![urgent])]);

    let (first, effects) = cpu(|| cluster.state().decide());
    let victims = effects.iter().filter(|effect| matches!(effect, Effect::Evict { .. })).count();
    let deciding = median(101, || cpu(|| cluster.state().decide()).0);
    let whole = median(21, || {
        let mut driver = cluster.driver.clone();
        driver.digest();
        driver.state().decide();
        cpu(|| driver.cycle(&mut Counter::default())).0
    });
    println!(
        "  {victims} of {running} workloads evicted: the first decision {first:.1?}, then {deciding:.1?}; with applying and the digest {whole:.1?}"
    );
}

/// Random gangs of 2 to 4 PodSets, from a few nodes to several racks, on 5,000 nodes that are about half used.
pub(crate) fn several_pod_sets() {
    let mut random = fastrand::Rng::with_seed(1);
    let nodes = racked_nodes(5000, &[(CPU, 96_000), (GPU, 8)]);
    let used: Vec<_> = (0..5000)
        .map(|index| outside_usage(index, &[(CPU, 4000 * random.i64(0..20)), (GPU, random.i64(0..=8))]))
        .collect();
    let queue = queue("q", None, &[(CPU, AMPLE), (GPU, AMPLE)], None);
    let mut cluster = Cluster::new(None, flavor(&["block", "rack"]).into_iter().chain(nodes).chain(used).chain(queue));
    let (mut times, mut admitted, mut spent) = (Vec::new(), 0, 0);
    for _ in 0..1000 {
        let pod_set = |index| {
            let (compactness, most) = match random.u8(0..3) {
                0 => (Compactness::Required(level("rack")), 16),
                1 => (Compactness::Required(level("block")), 128),
                _ => (Compactness::Preferred(level("rack")), 128),
            };
            let requests = [(CPU, 4000 * random.i64(1..8)), (GPU, 1 << random.u8(0..4))];
            placed(pods(&format!("role-{index}"), random.u32(1..=most), &requests), compactness, None)
        };
        cluster.submit([workload("gang", "q", 0, (0..2 + times.len() % 3).map(pod_set).collect())]);
        let (took, effects) = cpu(|| cluster.state().decide());
        times.push(took);
        admitted += usize::from(matches!(effects[..], [Effect::Admit { .. }]));
        spent += usize::from(matches!(effects[..], [Effect::Wait { reason: WaitReason::PlacementBudgetSpent, .. }]));
        cluster.submit([Change::Delete { kind: Kind::Workload, key: Key::new("default", "gang") }]);
    }
    println!("  {} gangs, {admitted} placed, the budget spent on {spent}: {}", times.len(), spread(&mut times));
}

/// The first workload of each pod shape has to count what every node can take of it.
pub(crate) fn new_shapes() {
    let nodes = racked_nodes(100_000, &[(CPU, 96_000), (GPU, 8)]);
    let queue = queue("q", None, &[(CPU, AMPLE), (GPU, AMPLE)], None);
    let mut cluster = Cluster::new(None, flavor(&["block", "rack"]).into_iter().chain(nodes).chain(queue));
    let admit = |number: i64| {
        let pod_set =
            placed(pods("main", 4, &[(CPU, 8000 + number), (GPU, 2)]), Compactness::Required(level("rack")), None);
        cpu(|| (cluster.submit([workload(format!("w{number}"), "q", 0, vec![pod_set])]), cluster.settle())).0
    };
    println!(
        "  a submission of a new shape on 100,000 nodes: {}",
        spread(&mut (0..300).map(admit).collect::<Vec<_>>())
    );
}

fn adopted(submission: Change, requests: &[(&str, Amount)], hosts: &[usize]) -> Change {
    use usher_engine::model::{Admission, Assignment, Charge, HOSTNAME_LABEL, Observed, Placement, Placing, Run};
    let Change::Submit { workload, .. } = submission else { return submission };
    let run = |same: &[usize]| Run {
        done: false,
        node: "".into(),
        pods: same.len() as u32,
        values: vec![format!("node-{:06}", same[0]).into()],
    };
    let placement = Placement {
        levels: vec![HOSTNAME_LABEL.into()],
        runs: hosts.chunk_by(|a, b| a == b).map(run).collect(),
        ..Placement::default()
    };
    let charge = |&(resource, each): &(&str, Amount)| Charge {
        resource: resource.into(),
        flavor: "default".into(),
        amount: each * hosts.len() as Amount,
    };
    let (count, charges) = (hosts.len() as u32, requests.iter().map(charge).collect());
    let pod_sets =
        vec![Assignment { name: "main".into(), count, forgone: 0, charges, placement: Placing::Placed(placement) }];
    let observed = Observed {
        admission: Some(Admission { cluster_queue: "q".into(), pod_sets }),
        admitted: true,
        ..Observed::default()
    };
    Change::Submit { workload, observed: Some(Box::new(observed)) }
}
