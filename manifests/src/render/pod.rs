//! Pods, their templates, and the rules that match them to nodes.

use serde_json::{Value, json};
use usher_engine::model::{
    Container, DeclaredGroup, Expression, Membership, NodeRules, NodeTerm, Pod, PodPhase, PodPurpose, PodTemplate,
    PriorityRef, Requirements, Selector, Taint, Toleration,
};

use super::{Manifest, annotate, annotate_protection, labels, list, resources, seconds, separation, terms, text};
use crate::vocabulary::*;

pub(super) fn pod(pod: &Pod, manifest: &mut Manifest) -> Value {
    let mut spec = spec(&pod.template, manifest.metadata());
    separation::add(pod.separation.as_deref(), manifest.metadata(), &mut spec);
    let phase = match (pod.phase, &pod.purpose) {
        (PodPhase::Live, PodPurpose::Outside { .. }) => "Running",
        (PodPhase::Live, PodPurpose::Member(_)) => "Pending",
        (PodPhase::Succeeded, _) => "Succeeded",
        (PodPhase::Lost, _) => "Failed",
    };
    match &pod.purpose {
        PodPurpose::Outside { node } => {
            spec["nodeName"] = json!(node);
            // Its labels may name a queue, if a Workload stood for it when it was read.
            let names_queue = !manifest.metadata()["labels"][QUEUE_NAME].is_null();
            annotate(manifest.metadata(), OUTSIDE, names_queue.then_some(true));
        }
        PodPurpose::Member(member) => membership(member, manifest.metadata(), &mut spec),
    }
    json!({ "spec": spec, "status": { "phase": phase } })
}

/// The pod's `spec`. What that cannot say goes to `metadata`.
pub(super) fn spec(template: &PodTemplate, metadata: &mut Value) -> Value {
    annotate(metadata, DISTINCTION, Some(template.distinction).filter(|&hash| hash != 0));
    let rules = &template.node_rules;
    let affinity = (!rules.affinity.is_empty()).then(|| {
        let required = json!({ "nodeSelectorTerms": list(&rules.affinity, node_term) });
        json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": required } })
    });
    json!({
        "containers": template.containers.iter().map(container).collect::<Value>(),
        "initContainers": list(&template.init_containers, container),
        "resources": requirements(&template.resources),
        "overhead": resources(&template.overhead),
        "runtimeClassName": template.runtime_class,
        "nodeSelector": labels(&rules.selector),
        "affinity": affinity,
        "tolerations": list(&rules.tolerations, toleration),
        "terminationGracePeriodSeconds": template.grace.map(seconds),
    })
}

pub(super) fn node_rules(rules: &NodeRules) -> Value {
    json!({
        "nodeSelector": labels(&rules.selector),
        "affinity": spec(&PodTemplate { node_rules: rules.clone(), ..PodTemplate::default() }, &mut json!({}))["affinity"],
        "tolerations": list(&rules.tolerations, toleration),
    })
}

pub(super) fn selector(selector: &Selector) -> Value {
    json!({ "matchLabels": labels(&selector.labels), "matchExpressions": list(&selector.expressions, expression) })
}

pub(super) fn taint(taint: &Taint) -> Value {
    json!({ "key": taint.key, "value": text(&taint.value), "effect": word(EFFECTS, taint.effect) })
}

pub(super) fn toleration(toleration: &Toleration) -> Value {
    json!({
        "key": text(&toleration.key),
        "operator": if toleration.value.is_some() { "Equal" } else { "Exists" },
        "value": toleration.value,
        "effect": toleration.effect.and_then(|effect| word(EFFECTS, effect)),
        "tolerationSeconds": toleration.limit.map(seconds),
    })
}

fn membership(member: &Membership, metadata: &mut Value, spec: &mut Value) {
    let (group, role) =
        if member.declared.is_some() { (POD_GROUP_NAME, ROLE_HASH) } else { (VOLCANO_GROUP_NAME, VOLCANO_TASK) };
    annotate(metadata, group, Some(&member.group));
    annotate(metadata, role, text(&member.role));
    annotate(metadata, POD_INDEX, member.index.as_ref());
    annotate(metadata, DONE_RANKS, member.done_rank);
    if member.declared.is_none() {
        annotate_protection(metadata, member.protected);
    }
    if let Some(request) = &member.topology {
        terms::annotate_request(metadata, request);
    }
    if let Some(DeclaredGroup { terms, total }) = &member.declared {
        annotate(metadata, POD_GROUP_TOTAL, Some(total));
        metadata["labels"][QUEUE_NAME] = json!(terms.queue.name());
        match &terms.priority_class {
            Some(PriorityRef::WorkloadPriorityClass(name)) => metadata["labels"][PRIORITY_CLASS] = json!(name),
            Some(PriorityRef::PriorityClass(name)) => spec["priorityClassName"] = json!(name),
            Some(PriorityRef::GlobalDefault) | None => {}
        }
        terms::annotate_times(metadata, terms);
    }
}

fn container(container: &Container) -> Value {
    json!({
        "name": container.name,
        "resources": requirements(&container.resources),
        "restartPolicy": container.sidecar.then_some("Always"),
    })
}

pub(super) fn requirements(needs: &Requirements) -> Option<Value> {
    let is_stated = *needs != Requirements::default();
    is_stated.then(|| json!({ "requests": resources(&needs.requests), "limits": resources(&needs.limits) }))
}

fn node_term(term: &NodeTerm) -> Value {
    json!({ "matchExpressions": list(&term.labels, expression), "matchFields": list(&term.fields, expression) })
}

fn expression(expression: &Expression) -> Value {
    let values = list(&expression.values, |value| json!(value));
    json!({ "key": expression.key, "operator": word(OPERATORS, expression.operator), "values": values })
}
