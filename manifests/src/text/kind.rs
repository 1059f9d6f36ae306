//! Kinds as kubectl's users type them.

use usher_engine::model::Kind;

use super::{ParseError, suggest};

/// Reads a kind, its plural or its short name, in any case and with or without its API group.
pub fn parse_kind(text: &str) -> Result<Kind, ParseError> {
    let lower = text.to_lowercase();
    let (word, group) = lower.split_once('.').unwrap_or((&lower, ""));
    // Kueue and Volcano both claim this word.
    if group.ends_with("volcano.sh") && matches!(word, "queue" | "queues") {
        return Ok(Kind::VolcanoQueue);
    }
    let is_named = |kind: &Kind| kind.name().eq_ignore_ascii_case(word) || spellings(*kind).contains(&word);
    Kind::ALL.iter().copied().find(is_named).ok_or_else(|| {
        ParseError::new(text, "is not a kind").with_hint(suggest(word, Kind::ALL.iter().map(|kind| plural(*kind))))
    })
}

/// The kind's name in a URL.
pub fn plural(kind: Kind) -> &'static str {
    spellings(kind)[0]
}

/// The plural, then the short names.
fn spellings(kind: Kind) -> &'static [&'static str] {
    match kind {
        Kind::Workload => &["workloads", "wl", "kwl", "kueueworkload", "kueueworkloads"],
        Kind::Configuration => &["configurations", "config"],
        Kind::Namespace => &["namespaces", "ns"],
        Kind::Node => &["nodes", "no"],
        Kind::NodeUsage => &["nodeusages"],
        Kind::Topology => &["topologies", "topo"],
        Kind::ResourceFlavor => &["resourceflavors", "rf", "flavor", "flavors"],
        Kind::Cohort => &["cohorts", "co"],
        Kind::ClusterQueue => &["clusterqueues", "cq"],
        Kind::LocalQueue => &["localqueues", "lq", "queue", "queues"],
        Kind::AdmissionCheck => &["admissionchecks", "ac"],
        Kind::WorkloadPriorityClass => &["workloadpriorityclasses", "wpc"],
        Kind::PriorityClass => &["priorityclasses", "pc"],
        Kind::RuntimeClass => &["runtimeclasses"],
        Kind::LimitRange => &["limitranges", "limits"],
        Kind::Pod => &["pods", "po"],
        Kind::PodGroup => &["podgroups", "pg"],
        Kind::VolcanoQueue => &["volcanoqueues", "q"],
        Kind::VolcanoActions => &["volcanoactions"],
        Kind::HyperNode => &["hypernodes", "hn"],
        Kind::TrainingRuntime => &["trainingruntimes"],
        Kind::ClusterTrainingRuntime => &["clustertrainingruntimes"],
        Kind::SchedulingPolicy => &["schedulingpolicies", "policy", "policies"],
    }
}
