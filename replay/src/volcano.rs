//! Volcano's words for what the engine keeps as a flavor, ClusterQueues and cohorts.

use usher_engine::explain::VOLCANO_FLAVOR;
use usher_engine::model::Admission;

/// The Queue above all others.
pub(crate) const ROOT: &str = "root";

pub fn is_flavor(flavor: &str) -> bool {
    flavor == VOLCANO_FLAVOR
}

/// "cpu on h100", or just "cpu" under Volcano, which has no flavors.
pub fn on_flavor(what: &str, flavor: &str) -> String {
    if is_flavor(flavor) { what.to_owned() } else { format!("{what} on {flavor}") }
}

/// "ClusterQueue research", "Cohort lab" or "Queue physics", for a holder of quota in this flavor.
pub fn holder(kind: impl std::fmt::Display, name: &str, flavor: &str) -> String {
    if is_flavor(flavor) { format!("Queue {}", queue_name(name)) } else { format!("{kind} {name}") }
}

/// The Queue that a ClusterQueue or a cohort of Volcano's stands for.
pub(crate) fn queue_name(holder: &str) -> &str {
    holder.strip_prefix(VOLCANO_FLAVOR).and_then(|rest| rest.strip_prefix('.')).unwrap_or(holder)
}

pub(crate) fn gave(admission: &Admission) -> bool {
    admission.pod_sets.iter().flat_map(|held| &held.charges).any(|charge| is_flavor(&charge.flavor))
}
