//! What a runner says of a workload's real pods.

use serde_json::Value;
use usher_engine::model::{ActualPod, BlockedRank, PodSetReport, Signal};

use crate::read::{Context, template};
use crate::text::syntax;
use crate::tree::{self, Field};
use crate::{Result, limits};

/// Reads the `podSets` of a report.
pub fn read_pod_reports(pod_sets: &Value) -> Result<Signal> {
    let text = serde_json::json!({"podSets": pod_sets}).to_string();
    tree::one_line(&"report".into(), 0, &text, |root| signal(root.get("podSets")))
}

pub(crate) fn signal(pod_sets: Field<'_>) -> Result<Signal> {
    let reports = pod_sets.list(limits::VOLCANO_POD_SETS, report)?;
    Field::distinct(pod_sets.contents().map(|report| report.get("name")))?;
    Ok(Signal::Pods(reports))
}

fn report(field: Field<'_>) -> Result<PodSetReport> {
    field.known("name requests nodeSelector affinity tolerations excess blocked")?;
    Ok(PodSetReport {
        name: field.get("name").require(syntax::phrase)?,
        actual: ActualPod {
            requests: template::pod_resources(field.get("requests"))?,
            node_rules: template::node_rules(field, &mut Context::new())?,
        },
        excess: template::pod_resources(field.get("excess"))?,
        blocked: field.get("blocked").list(limits::LIST_ENTRIES, blocked)?,
    })
}

fn blocked(field: Field<'_>) -> Result<BlockedRank> {
    let rank = field.known("rank node")?.get("rank").required()?.count(0)?.unwrap_or(0);
    Ok(BlockedRank { rank, node: field.get("node").require(syntax::name)? })
}
