//! Workloads.

use serde_json::{Value, json};
use usher_engine::model::{
    Compactness, Kind, Level, Origin, PodSet, PriorityRef, QueueRef, Slice, Terms, TopologyRequest, Workload,
};

use super::{Manifest, annotate, drop_nulls, flag, list, pod, seconds, text};
use crate::text::{format_span, format_time};
use crate::vocabulary::*;

/// The workload as a Kueue v1beta2 Workload. Its `status` holds only reclaimable pods.
pub fn render_workload(workload: &Workload) -> Value {
    let mut manifest = Manifest::new(Kind::Workload, &workload.key, &workload.labels);
    let (metadata, spec, terms) = (manifest.metadata(), &workload.spec, &workload.spec.terms);
    metadata["uid"] = json!(workload.uid);
    metadata["creationTimestamp"] = json!(workload.created.map(format_time));
    annotate_origin(metadata, &workload.origin);
    annotate_whole(metadata, spec.topology.as_ref());
    annotate(metadata, MIN_TOTAL, spec.min_total);
    annotate(metadata, RUNTIME, terms.runtime.map(format_span));
    annotate(metadata, TIME_LIMIT, terms.time_limit.map(format_span));
    annotate(metadata, GLOBAL_DEFAULT, flag(terms.priority_class == Some(PriorityRef::GlobalDefault)));
    let whole_seconds = terms.max_execution.filter(|span| span.0.is_multiple_of(1000));
    annotate(metadata, MAX_EXECUTION, terms.max_execution.filter(|_| whole_seconds.is_none()).map(format_span));
    let (local, volcano) = match &terms.queue {
        QueueRef::Local(name) => (text(name), None),
        QueueRef::Volcano(name) => (None, Some(name)),
    };
    annotate(metadata, VOLCANO_QUEUE, volcano);

    let done: Vec<_> = spec.pod_sets.iter().filter(|pod_set| pod_set.reclaimable > 0).collect();
    let done = list(&done, |pod_set| json!({ "name": pod_set.name, "count": pod_set.reclaimable }));
    manifest.with(json!({
        "spec": {
            "queueName": local,
            "priority": terms.priority,
            "priorityClassRef": terms.priority_class.as_ref().map(priority_class),
            "active": spec.active,
            "maximumExecutionTimeSeconds": whole_seconds.map(seconds),
            "podSets": spec.pod_sets.iter().map(pod_set).collect::<Value>(),
        },
        "status": (!done.is_null()).then(|| json!({ "reclaimablePods": done })),
    }))
}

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

fn annotate_offset(metadata: &mut Value, request: &TopologyRequest) {
    annotate(metadata, INDEX_OFFSET, Some(request.ranks.offset).filter(|&offset| offset > 0));
}

fn annotate_origin(metadata: &mut Value, origin: &Origin) {
    match origin {
        Origin::Direct => {}
        Origin::Job(owner) => annotate(metadata, OWNER, Some(format!("{}/{}", owner.kind, owner.name))),
        Origin::Pods { gap } => annotate(metadata, ASSEMBLED, Some(gap.as_ref().map_or(json!(true), |gap| json!(gap)))),
    }
}

fn priority_class(class: &PriorityRef) -> Value {
    match class {
        PriorityRef::WorkloadPriorityClass(name) => {
            json!({ "group": KUEUE_GROUP, "kind": "WorkloadPriorityClass", "name": name })
        }
        PriorityRef::PriorityClass(name) => json!({ "group": SCHEDULING_GROUP, "kind": "PriorityClass", "name": name }),
        PriorityRef::GlobalDefault => Value::Null,
    }
}

fn pod_set(pod_set: &PodSet) -> Value {
    let mut metadata = Value::Null;
    let spec = pod::spec(&pod_set.template, &mut metadata);
    let mut request = Value::Null;
    match pod_set.topology.as_deref() {
        Some(asked) if names_tiers(asked) => annotate_request(&mut metadata, asked),
        Some(asked) => {
            annotate_offset(&mut metadata, asked);
            request = topology_request(asked);
        }
        None => {}
    }
    json!({
        "name": pod_set.name,
        "count": pod_set.count,
        "minCount": pod_set.min_count,
        "template": { "metadata": metadata, "spec": spec },
        "topologyRequest": request,
    })
}

fn names_tiers(request: &TopologyRequest) -> bool {
    let slice_levels = request.slices.iter().map(|slice| &slice.level);
    request
        .compactness
        .iter()
        .filter_map(Compactness::level)
        .chain(slice_levels)
        .any(|at| !matches!(at, Level::Label(_)))
}

fn topology_request(request: &TopologyRequest) -> Value {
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
