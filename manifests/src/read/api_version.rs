//! API groups and versions, which tell kinds of one name apart.

use usher_engine::model::Kind;

use crate::vocabulary::VOLCANO_JOB;

pub(super) const KUEUE_CONFIG: &[&str] = &["config.kueue.x-k8s.io/v1beta2", "config.kueue.x-k8s.io/v1beta1"];

/// Tells Volcano's kinds from others of the same name.
pub(super) fn own_name<'k>(api_version: &str, kind: &'k str) -> &'k str {
    match (split(api_version).0, kind) {
        ("batch.volcano.sh", "Job") => VOLCANO_JOB,
        ("scheduling.volcano.sh", "Queue") => Kind::VolcanoQueue.name(),
        _ => kind,
    }
}

pub(super) fn split(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}
