//! Cuts golden logs from random histories. `tests/faults/golden.rs` verifies them.

use std::collections::BTreeSet;
use std::path::Path;

use fastrand::Rng;
use usher_migrations::Format;
use usher_store::{Append, Bundle};

use super::coverage::shown_by;
use super::dice::{Dice, Features};
use crate::harness::*;

type Draw = fn(&mut Rng) -> Features;

const STEPS: usize = 200;
/// Each with the number of seeds that are kept whatever they show.
const HISTORIES: [(&str, u64, Draw); 8] = [
    ("quota", 1, |_| Features::default()),
    ("fair", 2, |_| Features { fair: true, ..Features::default() }),
    ("nodes", 2, |rng| Features { topology: true, fair: rng.bool(), ..Features::default() }),
    ("timers", 2, |rng| Features { timers: true, topology: rng.bool(), ..Features::default() }),
    ("gangs", 2, |rng| Features {
        gangs: true,
        topology: rng.bool(),
        fair: rng.bool(),
        timers: rng.bool(),
        ..Features::default()
    }),
    ("apart", 2, |rng| Features { separation: true, topology: true, fair: rng.bool(), ..Features::default() }),
    ("policy", 3, |rng| Features { policy: true, topology: rng.bool(), fair: rng.bool(), ..Features::default() }),
    ("crowd", 1, |rng| Features { crowd: true, topology: rng.bool(), ..Features::default() }),
];
/// Of these, a history is kept if it shows something new.
const SEEDS: u64 = 40;
const SEARCHES: u64 = 4;

#[test]
#[ignore = "writes into the source tree, once for each pair of format and rules"]
fn cut_golden_logs() {
    let name = format!("tests/golden/format-{}-rules-{RULES}-random", Format::CURRENT.number());
    let set = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
    std::fs::create_dir(&set).expect("golden logs are never overwritten");
    let mut seen = BTreeSet::new();
    for seed in 0..SEEDS {
        for (name, kept, features) in HISTORIES.into_iter().filter(|(name, kept, _)| seed < *kept || *name != "crowd") {
            let (history, before) = (Dice::history(seed, features, STEPS), seen.len());
            seen.extend(history.records().iter().flat_map(|record| shown_by(&record.body)));
            if seed < kept || seen.len() > before {
                export(&history, &set.join(format!("{name}-{seed}.usher")));
            }
        }
    }
    for seed in 0..SEARCHES {
        export(&hard_searches(seed), &set.join(format!("searches-{seed}.usher")));
    }
    export(&tight_gang(6, 19), &set.join("searches-found.usher"));
    export(&tight_gang(9, 13), &set.join("searches-spent.usher"));
}

/// Gangs of several shapes on uneven nodes. Tightening them spends its budget, so each step charge shows in the result.
fn hard_searches(seed: u64) -> Scenario {
    let mut rng = Rng::with_seed(seed);
    let mut cluster = uneven_cluster(96);
    for index in 0..3 {
        let pod_set = |shape| {
            let doc = pods(&format!("p{shape}"), rng.u32(6..20), 0).set("topologyRequest.preferred", "rack");
            doc.requesting(json!({GPU: rng.u32(1..6), "cpu": rng.u32(4..40)}))
        };
        cluster.apply(gang(&format!("g{index}"), "q", (0..2 + seed % 4).map(pod_set).collect::<Vec<_>>()));
    }
    cluster
}

/// A gang that so nearly fills the nodes that the search needs most or all of its steps.
fn tight_gang(shapes: u32, count: u32) -> Scenario {
    let mut cluster = uneven_cluster(24);
    let pod_set = |shape: u32| {
        pods(&format!("p{shape}"), count, 0).requesting(json!({GPU: 1 + shape % 2, "cpu": 5 + shape * 7 % 16}))
    };
    cluster.apply(gang("tight", "q", (0..shapes).map(pod_set)));
    cluster
}

fn uneven_cluster(nodes: u32) -> Scenario {
    let node = |index: u32| {
        let node = node(&format!("n{index}"), &format!("r{}", index / 8), 5 + index * 3 % 7);
        node.set("status.allocatable.cpu", 40 + index * 11 % 40)
    };
    Scenario::on_racks((0..nodes).map(node).chain([queue("q", 10_000).covering("cpu", 100_000)]))
}

fn export(cluster: &Scenario, path: &Path) {
    let log = cluster.stored();
    Bundle::export(&log.history(), None, usher_store::Target::Seq(log.end().seq()), path).unwrap();
}
