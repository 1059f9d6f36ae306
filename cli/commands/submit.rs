use clap::Args;
use usher_engine::model::Span;
use usher_manifests::{Submission, SubmittedPodSet, SubmittedTopologyRequest, parse_span};

use crate::error::Result;
use crate::output::Output;
use crate::source::{Connection, Namespace};
use crate::tables::status_line;

#[derive(Args)]
#[command(after_help = "Example: usher submit vision/train -q gpu -c 4 -r cpu=8,nvidia.com/gpu=8 --require rack\n\
                        For several PodSets, use `usher apply`.")]
pub(crate) struct Submit {
    #[command(flatten)]
    work: Work,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

/// A workload of one PodSet.
#[derive(Args)]
pub(super) struct Work {
    /// [default: a generated name]
    #[arg(value_name = "NS/NAME")]
    name: Option<String>,
    /// A LocalQueue of its namespace
    #[arg(short, long, default_value = "default")]
    queue: String,
    /// What each pod needs
    #[arg(short, long, visible_alias = "requests", value_name = "RESOURCE=QUANTITY", value_delimiter = ',', value_parser = pair, default_value = "cpu=1")]
    request: Vec<(String, String)>,
    /// How many pods, admitted all or nothing
    #[arg(short, long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// The fewest pods that it may start with
    #[arg(long, value_name = "COUNT")]
    min_count: Option<u32>,
    /// Higher goes first. It wins over --priority-class
    #[arg(short, long, allow_negative_numbers = true)]
    priority: Option<i32>,
    /// A WorkloadPriorityClass
    #[arg(long, value_name = "NAME")]
    priority_class: Option<String>,
    /// How long it expects to run, such as 90m
    #[arg(long, value_name = "DURATION")]
    runtime: Option<String>,
    /// How long each run may last, such as 4h. A run that passes it is stopped, and the workload fails
    #[arg(long, value_name = "DURATION")]
    time_limit: Option<String>,
    /// How long it gets to stop after an eviction [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_span)]
    grace: Option<Span>,
    /// Keep all pods in one domain of this topology level
    #[arg(long, value_name = "LEVEL", conflicts_with = "prefer")]
    require: Option<String>,
    /// Keep the pods in as few domains of this topology level as can be
    #[arg(long, value_name = "LEVEL")]
    prefer: Option<String>,
    /// Use only nodes and flavors with these labels
    #[arg(long, value_name = "LABEL=VALUE", value_delimiter = ',', value_parser = pair)]
    node_selector: Vec<(String, String)>,
    /// Labels of the workload
    #[arg(short, long, value_name = "LABEL=VALUE", value_delimiter = ',', value_parser = pair)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    namespace: Namespace,
}

impl Submit {
    pub(crate) fn run(self) -> Result {
        let workload = self.connection.client()?.submit(&self.work.submission("workload-")?)?;
        self.output.print(&workload, |screen, workload| screen.line(status_line(workload)))
    }
}

impl Work {
    /// A name that is generated starts with `prefix`.
    pub(super) fn submission(self, prefix: &str) -> Result<Submission> {
        let key = self.name.as_ref().map(|name| self.namespace.workload(name)).transpose()?;
        let placed = self.require.is_some() || self.prefer.is_some();
        let pod_set = SubmittedPodSet {
            count: Some(self.count),
            min_count: self.min_count,
            requests: self.request.into_iter().collect(),
            node_selector: self.node_selector.into_iter().collect(),
            topology_request: placed.then(|| SubmittedTopologyRequest {
                required: self.require,
                preferred: self.prefer,
                ..Default::default()
            }),
            termination_grace_period_seconds: self
                .grace
                .map(|grace| u32::try_from(grace.0.div_ceil(1000)).unwrap_or(u32::MAX)),
            ..SubmittedPodSet::default()
        };
        Ok(Submission {
            namespace: key.as_ref().map(|key| key.namespace.to_string()).or(self.namespace.namespace),
            generate_name: key.is_none().then(|| prefix.to_owned()),
            name: key.map(|key| key.name.to_string()),
            queue: self.queue,
            priority: self.priority,
            priority_class: self.priority_class,
            labels: self.label.into_iter().collect(),
            runtime: self.runtime,
            time_limit: self.time_limit,
            pod_sets: vec![pod_set],
            ..Submission::default()
        })
    }
}

pub(super) fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()))
        .ok_or("expected NAME=VALUE")
}
