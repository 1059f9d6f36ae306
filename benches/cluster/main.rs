//! `cargo bench --bench cluster` times Jobs on the control plane of tests/cluster, from being created to having their
//! pods released. It sees only the API server, so it can measure any admitter. docs/performance.md has the method.

#![allow(dead_code, reason = "the tests use more of the modules that they share")]

#[path = "../../tests/cluster/api.rs"]
mod api;
#[path = "../../tests/cluster/control_plane.rs"]
mod control_plane;
#[path = "../../tests/cluster/objects.rs"]
mod objects;
#[path = "../../tests/cluster/process.rs"]
mod process;

mod admitter;
mod load;

use std::path::PathBuf;

use clap::Parser;

use control_plane::ControlPlane;
use load::{Load, NAMESPACE};
use objects::{cluster_queue, flavor, local_queue, queues};
use process::until;

const NODES: u32 = 32;

#[derive(Parser)]
struct Options {
    /// The usher binary to measure
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_usher"))]
    usher: PathBuf,
    /// Measure this program instead. It runs beside the kubeconfig `admin`, and tls.crt, tls.key and ca.crt for 127.0.0.1
    #[arg(long, value_name = "FILE", conflicts_with = "usher")]
    admitter: Option<PathBuf>,
    /// Kueue's CRDs, instead of ones that take any fields
    #[arg(long, value_name = "PATH")]
    crds: Option<PathBuf>,
    /// Place the pods on nodes, within a rack
    #[arg(long)]
    topology: bool,
    /// How many Jobs to create one after another
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=400))]
    alone: u32,
    /// How many Jobs to create at once
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=3000))]
    burst: u32,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let options = Options::parse();
    let absolute = |path: &PathBuf| path.canonicalize().unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let names: Vec<_> = (0..NODES).map(|node| format!("r{}-n{node}", node / 8)).collect();
    let plane = ControlPlane::empty(&names.iter().map(|name| (name.as_str(), 110)).collect::<Vec<_>>());
    match options.crds.as_ref().map(absolute) {
        Some(crds) => {
            std::os::unix::fs::symlink(crds, plane.dir().join("crds")).unwrap();
            plane.kubectl("create -f crds");
            plane.kubectl("wait --for condition=Established --timeout 2m crd --all");
        }
        None => plane.define(&["Topology", "ResourceFlavor", "ClusterQueue", "LocalQueue", "Workload"]),
    }
    plane.add_namespace(NAMESPACE);
    let _processes = match options.admitter.as_ref().map(absolute) {
        Some(program) => admitter::start_other(&plane, &program),
        None => admitter::start_usher(&plane, &absolute(&options.usher)),
    };
    let load = Load::new(&plane.api, options.topology);
    load.wait_for_webhook();
    let [racks, ..] = queues(0);
    let flavor = flavor("h100", options.topology.then_some("racks"));
    for object in [racks, flavor, cluster_queue("gpus", "h100", NODES * 110), local_queue(NAMESPACE, "gpus")] {
        until("its queues to be taken", || plane.api.try_create(&object, "").ok());
    }

    load.one_at_a_time("warm", 3);
    let mut times = load.one_at_a_time("alone", options.alone);
    times.sort_unstable();
    let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    println!("one Job at a time: p50 {:.1?}, p90 {:.1?}, of {}", percentile(50), percentile(90), times.len());
    let (created, released) = load.at_once("burst", options.burst);
    let rate = f64::from(options.burst) / released.as_secs_f64();
    println!("{} Jobs: created in {created:.1?}, released in {released:.1?}, {rate:.1} a second", options.burst);
}
