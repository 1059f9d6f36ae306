//! Workloads.

use serde_json::{Value, json};
use usher_engine::model::{Compactness, Kind, Level, Origin, PodSet, PriorityRef, QueueRef, TopologyRequest, Workload};

use super::terms::{annotate_offset, annotate_request, annotate_whole, topology_request};
use super::{Manifest, annotate, annotate_protection, flag, list, pod, seconds, separation, text};
use crate::text::{format_indexes, format_span, format_time};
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
    let mut spec = pod::spec(&pod_set.template, &mut metadata);
    separation::add(pod_set.separation.as_deref(), &mut metadata, &mut spec);
    annotate_protection(&mut metadata, pod_set.protected);
    annotate(&mut metadata, DONE_RANKS, text(&format_indexes(&pod_set.done_ranks)));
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
