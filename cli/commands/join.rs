//! Registers this machine as a Node.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use clap::Args;
use serde_json::{Value, json};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};
use usher_api::wire::{Action, GPU, JOINED_LABEL};
use usher_api::{Client, ClientError};
use usher_engine::model::{HOSTNAME_LABEL, Key, Kind};
use usher_replay::query::ListQuery;

use super::submit::pair;
use crate::error::{Error, Result};
use crate::output::{Screen, counted, note};
use crate::source::Connection;

/// The indexes of the GPUs that a Node offers, with dots between them, if those are not the first so many.
const DEVICES_LABEL: &str = "usher/gpu-indexes";

#[derive(Args)]
pub(crate) struct Join {
    #[command(flatten)]
    machine: Machine,
    /// [default: all that this process may use]
    #[arg(long, value_name = "CORES")]
    cpus: Option<String>,
    /// Such as 480Gi [default: all]
    #[arg(long, value_name = "BYTES")]
    memory: Option<String>,
    /// How many GPUs, counting from index 0 [default: those that nvidia-smi lists]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1024))]
    gpus: Option<u32>,
    /// Offer only these GPUs, by nvidia-smi's indexes, such as 1,2,3
    #[arg(long, value_name = "INDEX", value_delimiter = ',', conflicts_with = "gpus")]
    devices: Vec<u32>,
    /// Labels of the Node
    #[arg(short, long, value_name = "LABEL=VALUE", value_delimiter = ',', value_parser = pair)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub(super) struct Machine {
    /// The name of this machine's Node [default: its host name]
    #[arg(long, value_name = "NAME", env = "USHER_NODE")]
    node: Option<String>,
}

impl Join {
    pub(crate) fn run(self) -> Result {
        let (client, name) = (self.connection.client()?, self.machine.name()?);
        let mut gpus = match self.gpus {
            Some(count) => (0..count).collect(),
            None if self.devices.is_empty() => installed_gpus()?.unwrap_or_else(|| {
                note("note", "there is no nvidia-smi, so no GPU is offered; --gpus says otherwise");
                Vec::new()
            }),
            None => self.devices.clone(),
        };
        if !self.devices.is_empty()
            && let Ok(Some(installed)) = installed_gpus()
            && let Some(absent) = gpus.iter().find(|index| !installed.contains(index))
        {
            return Err(Error::usage(format!("nvidia-smi lists no GPU {absent}"), "`nvidia-smi -L` shows the indexes"));
        }
        gpus.sort_unstable();
        gpus.dedup();
        let cpus = self.cpus.map_or_else(|| std::thread::available_parallelism().map(|cores| cores.to_string()), Ok)?;
        let memory = self.memory.unwrap_or_else(|| format!("{}Mi", installed_memory() >> 20));
        // An admin's labels, taints and cordon stay.
        let mut node = registered(&client, &name)?.unwrap_or_else(|| json!({ "metadata": { "name": name } }));
        let labels = &mut node["metadata"]["labels"];
        (labels[JOINED_LABEL], labels[HOSTNAME_LABEL]) = ("true".into(), name.as_str().into());
        labels.as_object_mut().and_then(|labels| labels.remove(DEVICES_LABEL));
        if !gpus.iter().copied().eq(0..gpus.len() as u32) {
            labels[DEVICES_LABEL] = gpus.iter().map(u32::to_string).collect::<Vec<_>>().join(".").into();
        }
        self.label.into_iter().for_each(|(label, value)| labels[label] = value.into());
        let amounts = [
            ("cpu", cpus.clone()),
            ("memory", memory.clone()),
            (GPU, gpus.len().to_string()),
            ("pods", "1000".to_owned()),
        ];
        amounts.into_iter().for_each(|(resource, amount)| node["status"]["allocatable"][resource] = amount.into());
        node["status"]["conditions"] = json!([{ "type": "Ready", "status": "True" }]);
        let report = client.put(Kind::Node, &Key::global(&name), &node)?;

        let mut screen = Screen::new();
        let did = match report.items.first().map(|item| item.action) {
            Some(Action::Created) => "has joined",
            Some(Action::Unchanged) => "had joined already",
            _ => "is updated",
        };
        screen.line(format!(
            "{name} {did}, with {cpus} CPUs, {memory} of memory and {}.",
            counted(gpus.len() as u64, "GPU")
        ))?;
        if report.items.iter().any(|item| item.kind == "ClusterQueue" && item.action == Action::Created) {
            screen.line("The new queue default owns the joined machines, and preempts by priority. Try `usher run -- hostname`.")?;
        }
        screen.flush()?;
        if !client
            .objects(Kind::ResourceFlavor, &ListQuery::default(), None)?
            .items
            .iter()
            .any(|it| places_on(it, &node))
        {
            note(
                "note",
                format!("no ResourceFlavor with a topology selects {name}; give it a flavor's labels with --label"),
            );
        }
        Ok(())
    }
}

impl Machine {
    pub(super) fn name(&self) -> Result<String> {
        let own = || {
            let host =
                System::host_name()?.to_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
            // It is also the value of a label, which has at most 63 characters.
            Some(host[..host.len().min(63)].trim_matches(['-', '.']).to_owned()).filter(|name| !name.is_empty())
        };
        self.node.clone().or_else(own).ok_or_else(|| Error::failed("this machine has no host name", "give --node NAME"))
    }
}

/// The Node's manifest.
pub(super) fn registered(client: &Client, name: &str) -> Result<Option<Value>, ClientError> {
    match client.object(Kind::Node, &Key::global(name), None) {
        Err(error) if error.has_status(404) => Ok(None),
        found => found.map(Some),
    }
}

/// The GPUs that a Node offers, as `CUDA_VISIBLE_DEVICES` names them.
#[cfg(unix)]
pub(super) fn devices(node: &Value) -> Vec<String> {
    let count = node["status"]["allocatable"][GPU].as_str().and_then(|count| count.parse().ok()).unwrap_or(0u32);
    let listed =
        node["metadata"]["labels"][DEVICES_LABEL].as_str().map(|list| list.split('.').map(str::to_owned).collect());
    listed.unwrap_or_else(|| (0..count.min(1024)).map(|index| index.to_string()).collect())
}

fn places_on(flavor: &Value, node: &Value) -> bool {
    let mut labels = flavor["spec"]["nodeLabels"].as_object().into_iter().flatten();
    flavor["spec"]["topologyName"].is_string()
        && labels.all(|(label, value)| node["metadata"]["labels"][label] == *value)
}

fn installed_memory() -> u64 {
    let system =
        System::new_with_specifics(RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()));
    system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory)
}

/// A driver that fails is an error, or its machine would lose its GPUs in silence.
/// `None` if there is no driver.
fn installed_gpus() -> Result<Option<Vec<u32>>> {
    let failed = |cause: &str| {
        Error::failed(format!("nvidia-smi lists no GPUs: {}", cause.trim()), "mend the driver, or give --gpus N")
    };
    let output = match Command::new("nvidia-smi")
        .args(["--query-gpu=index", "--format=csv,noheader"])
        .stdin(Stdio::null())
        .output()
    {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        output => output.map_err(|cause| failed(&cause.to_string()))?,
    };
    let text = String::from_utf8_lossy(&output.stdout);
    let indexes =
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| line.split(',').next()?.trim().parse().ok());
    match indexes.collect::<Option<Vec<u32>>>().filter(|_| output.status.success()) {
        None if text.trim() == "No devices were found" => Ok(Some(Vec::new())),
        indexes => {
            indexes.map(Some).ok_or_else(|| failed(&format!("{text} {}", String::from_utf8_lossy(&output.stderr))))
        }
    }
}
