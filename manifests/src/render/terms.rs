//! The times and the topology requests that both workloads and Pods state.

use serde_json::{Value, json};
use usher_engine::model::{Compactness, Level, Slice, Terms, TopologyRequest};

use super::{annotate, drop_nulls, list};
use crate::text::format_span;
use crate::vocabulary::*;

/// For an object that has no field for them. Kueue's label, if it is there, has said the longest execution.
pub(super) fn annotate_times(metadata: &mut Value, terms: &Terms) {
    let is_labelled = metadata["labels"].get(MAX_EXEC_SECONDS).is_some_and(|seconds| seconds != "");
    annotate(metadata, MAX_EXECUTION, terms.max_execution.filter(|_| !is_labelled).map(format_span));
    annotate(metadata, RUNTIME, terms.runtime.map(format_span));
    annotate(metadata, TIME_LIMIT, terms.time_limit.map(format_span));
}

pub(super) fn annotate_whole(metadata: &mut Value, compactness: Option<&Compactness>) {
    match compactness {
        Some(Compactness::Required(at)) => annotate(metadata, REQUIRED_TOPOLOGY, Some(level(at))),
        Some(Compactness::Preferred(at)) => annotate(metadata, PREFERRED_TOPOLOGY, Some(level(at))),
        Some(Compactness::Unconstrained) => annotate(metadata, UNCONSTRAINED_TOPOLOGY, Some(true)),
        None => {}
    }
}

pub(super) fn annotate_request(metadata: &mut Value, request: &TopologyRequest) {
    annotate(metadata, TOPOLOGY_REQUEST, Some(topology_request(request)));
    annotate_offset(metadata, request);
}

pub(super) fn annotate_offset(metadata: &mut Value, request: &TopologyRequest) {
    annotate(metadata, INDEX_OFFSET, Some(request.ranks.offset).filter(|&offset| offset > 0));
}

pub(super) fn topology_request(request: &TopologyRequest) -> Value {
    let mut fields = match &request.compactness {
        Some(Compactness::Required(at)) => json!({ "required": level(at) }),
        Some(Compactness::Preferred(at)) => json!({ "preferred": level(at) }),
        Some(Compactness::Unconstrained) => json!({ "unconstrained": true }),
        None => json!({}),
    };
    if let [slice] = &request.slices[..] {
        fields["podSetSliceRequiredTopology"] = level(&slice.level).into();
        fields["podSetSliceSize"] = slice.size.into();
    } else {
        let layer = |slice: &Slice| json!({ "topology": level(&slice.level), "size": slice.size });
        fields["podsetSliceRequiredTopologyConstraints"] = list(&request.slices, layer);
    }
    fields["podSetGroupName"] = json!(request.group);
    fields["podIndexLabel"] = json!(request.ranks.index);
    fields["subGroupIndexLabel"] = json!(request.ranks.sub_group_index);
    fields["subGroupCount"] = json!(request.ranks.sub_group_count);
    drop_nulls(&mut fields);
    fields
}

fn level(level: &Level) -> String {
    match level {
        Level::Label(label) => label.to_string(),
        Level::Tier(tier) => format!("{TIER_PREFIX}{tier}"),
        Level::TierName(name) => format!("{TIER_NAME_PREFIX}{name}"),
        Level::LowestTier => LOWEST_TIER.to_owned(),
        Level::Anywhere => crate::vocabulary::ANYWHERE.to_owned(),
    }
}
