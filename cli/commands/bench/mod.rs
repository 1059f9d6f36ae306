//! A load generator: submissions that all fit, each timed until its reply says that it is admitted and durable.

mod load;

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;
use serde_json::json;
use usher_api::wire::ApplyOptions;
use usher_api::{Client, ClientOptions, Config, Log, ManifestFile, Server, Shared};
use usher_store::Postgres;

use crate::error::{Error, Result};
use crate::output::{Output, Screen};
use load::Load;

const QUEUES: usize = 30;
const NAMESPACE: &str = "usher-bench";
/// How many requests, or syncs, an idle figure is the median of.
const IDLE_SAMPLES: usize = 300;

#[derive(Args)]
pub(crate) struct Bench {
    /// Load this http server, whose log keeps the queues and workloads for ever [default: start a private one]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    /// Put the private server's log in this PostgreSQL database, which keeps it
    #[arg(long, value_name = "URL", conflicts_with = "server")]
    store: Option<String>,
    /// An admin's token for that server
    #[arg(long, env = "USHER_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Put the private server's log, and time the syncs, on this directory's disk
    #[arg(long, value_name = "DIR", default_value = ".")]
    disk: PathBuf,
    /// A run for each of these numbers of connections
    #[arg(short, long, value_delimiter = ',', default_value = "16,64", value_parser = clap::value_parser!(u16).range(1..=4096))]
    connections: Vec<u16>,
    /// Submissions in each run
    #[arg(short = 'n', long, default_value_t = 50_000, value_parser = clap::value_parser!(u32).range(1..))]
    workloads: u32,
    /// During the runs, keep one more connection reading past states
    #[arg(long)]
    historical_reads: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Figures {
    two_syncs_micros: u128,
    round_trip_micros: u128,
    /// The first is the idle one.
    runs: Vec<Run>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run {
    connections: usize,
    submissions: usize,
    per_second: u128,
    p50_micros: u128,
    p99_micros: u128,
}

impl Bench {
    pub(crate) fn run(self) -> Result {
        let scratch = tempfile::Builder::new().prefix("usher-bench-").tempdir_in(&self.disk);
        let scratch = scratch.map_err(|cause| Error::file("write to", &self.disk, &cause))?;
        let start = || {
            let (data, store) =
                (scratch.path().join("data"), self.store.as_deref().map(Postgres::to_write).transpose()?);
            let log = store.map_or_else(|| Log::directory(&data), |store| Log::Shared(Shared::new(store, &data)));
            Server::start(Config::new(log)).map(Server::spawn)
        };
        let private = self.server.is_none().then(start).transpose()?;
        let url = self.server.as_deref().or(private.as_ref().map(|server| server.url())).unwrap_or_default();
        let client = Client::new(url, ClientOptions { token: self.token.clone(), ..ClientOptions::default() })?;
        client.apply(&[queues()], &ApplyOptions::default())?;
        let load = Load::new(url, self.token.as_deref())?;

        let two_syncs_micros = two_syncs(scratch.path())?.as_micros();
        let round_trip_micros = percentile(&mut load.health_checks(IDLE_SAMPLES)?, 50).as_micros();
        let mut runs = vec![timed(&load, &client, 1, IDLE_SAMPLES)?];
        for &connections in &self.connections {
            let run = || timed(&load, &client, connections.into(), self.workloads as usize);
            runs.push(if self.historical_reads { while_reading_the_past(&client, run) } else { run() }?);
        }
        self.output.print(&Figures { two_syncs_micros, round_trip_micros, runs }, show)
    }
}

fn timed(load: &Load, client: &Client, connections: usize, submissions: usize) -> Result<Run> {
    // The head makes names that no earlier run has used.
    let first = client.head(None)?.seq;
    let body = move |number: usize| {
        let (name, queue) = (format!("w{first}-{number}"), number % QUEUES);
        format!(
            r#"{{"namespace":"{NAMESPACE}","name":"{name}","queue":"q{queue}","podSets":[{{"requests":{{"cpu":"1"}}}}]}}"#
        )
    };
    let start = Instant::now();
    let mut times = load.submissions(connections, submissions, body)?;
    let per_second = submissions as u128 * 1_000_000 / start.elapsed().as_micros().max(1);
    let [p50_micros, p99_micros] = [50, 99].map(|percent| percentile(&mut times, percent).as_micros());
    Ok(Run { connections, submissions, per_second, p50_micros, p99_micros })
}

fn while_reading_the_past(client: &Client, run: impl FnOnce() -> Result<Run>) -> Result<Run> {
    let done = std::sync::atomic::AtomicBool::new(false);
    let read = || -> Result {
        for tenths in (1..10).cycle().take_while(|_| !done.load(std::sync::atomic::Ordering::Relaxed)) {
            let at = usher_replay::At::Record(client.head(None)?.seq * tenths / 10);
            client.quotas(&Default::default(), Some(at))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(read);
        let result = run();
        done.store(true, std::sync::atomic::Ordering::Relaxed);
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(result)
    })
}

fn queues() -> ManifestFile {
    let object = |kind: &str, metadata, spec| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind, "metadata": metadata, "spec": spec});
    let mut items = vec![object("ResourceFlavor", json!({"name": NAMESPACE}), json!({}))];
    for index in 0..QUEUES {
        let name = format!("{NAMESPACE}-{index}");
        let flavor = json!({"name": NAMESPACE, "resources": [{"name": "cpu", "nominalQuota": "1G"}]});
        let groups = json!([{"coveredResources": ["cpu"], "flavors": [flavor]}]);
        let spec = json!({"cohortName": format!("{NAMESPACE}-{}", index / 6), "namespaceSelector": {}, "resourceGroups": groups});
        items.push(object("ClusterQueue", json!({"name": name}), spec));
        items.push(object(
            "LocalQueue",
            json!({"namespace": NAMESPACE, "name": format!("q{index}")}),
            json!({"clusterQueue": name}),
        ));
    }
    ManifestFile {
        name: "queues".to_owned(),
        bytes: json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string().into(),
    }
}

/// What a commit costs the disk: an append and its sync, then an overwrite and its sync.
fn two_syncs(dir: &Path) -> std::io::Result<Duration> {
    let (mut log, mut head) = (tempfile::tempfile_in(dir)?, tempfile::tempfile_in(dir)?);
    let commit = |_| {
        let start = Instant::now();
        log.write_all(&[1; 300]).and_then(|()| log.sync_data())?;
        head.rewind().and_then(|()| head.write_all(&[1; 4096])).and_then(|()| head.sync_data())?;
        Ok(start.elapsed())
    };
    Ok(percentile(&mut (0..IDLE_SAMPLES).map(commit).collect::<std::io::Result<Vec<_>>>()?, 50))
}

fn percentile(times: &mut [Duration], percent: usize) -> Duration {
    times.sort_unstable();
    times[(times.len() * percent).div_ceil(100) - 1]
}

fn show(screen: &mut Screen, figures: &Figures) -> Result {
    let millis = |micros: u128| format!("{}.{:02} ms", micros / 1000, micros % 1000 / 10);
    let row = |run: &Run| {
        [
            run.connections.to_string(),
            run.submissions.to_string(),
            run.per_second.to_string(),
            millis(run.p50_micros),
            millis(run.p99_micros),
        ]
    };
    screen.table(["CONNECTIONS", "SUBMISSIONS", "PER SECOND", "P50", "P99"], figures.runs.iter().map(row))?;
    let (syncs, round_trip) = (millis(figures.two_syncs_micros), millis(figures.round_trip_micros));
    screen.section(format!("The floor for one submission: two syncs take {syncs}, and a bare round trip {round_trip}."))
}
