//! Volcano's objects.

use serde_json::{Value, json};
use usher_engine::model::{
    Compactness, HyperNode, HyperNodeMember, Level, PodGroup, PriorityRef, SubGroupPolicy, VolcanoActions, VolcanoQueue,
};

use super::{Manifest, amounts, annotate, annotate_protection, list, map, pod, terms};
use crate::vocabulary::{HIERARCHY, HIERARCHY_WEIGHTS, VOLCANO_CONFIG_KEY};

pub(super) fn queue(queue: &VolcanoQueue, manifest: &mut Manifest) -> Value {
    if !queue.hierarchy.is_empty() {
        let steps = queue.hierarchy.iter();
        let path = steps.clone().fold("root".to_owned(), |path, (name, _)| format!("{path}/{name}"));
        let fractions = queue.hierarchy_fractions.iter().chain(std::iter::repeat(&0));
        let weights = steps.zip(fractions).fold("1".to_owned(), |weights, ((_, units), billionths)| {
            let weight = format!("{units}.{billionths:09}");
            format!("{weights}/{}", weight.trim_end_matches('0').trim_end_matches('.'))
        });
        annotate(manifest.metadata(), HIERARCHY, Some(path));
        annotate(manifest.metadata(), HIERARCHY_WEIGHTS, Some(weights));
    }
    json!({
        "spec": {
            "parent": queue.parent,
            "weight": queue.weight,
            "priority": Some(queue.priority).filter(|&priority| priority != 0),
            "reclaimable": queue.unreclaimable.then_some(false),
            "guarantee": (!queue.guarantee.is_empty()).then(|| json!({ "resource": amounts(&queue.guarantee) })),
            "deserved": amounts(&queue.deserved),
            "capability": amounts(&queue.capability),
        },
        "status": { "state": if queue.closed { "Closed" } else { "Open" } },
    })
}

pub(super) fn pod_group(group: &PodGroup, manifest: &mut Manifest) -> Value {
    terms::annotate_times(manifest.metadata(), &group.terms);
    annotate_protection(manifest.metadata(), group.protected);
    let topology = group.topology.as_ref().and_then(network_topology);
    terms::annotate_whole(manifest.metadata(), group.topology.as_ref().filter(|_| topology.is_none()));
    let class = match &group.terms.priority_class {
        Some(PriorityRef::PriorityClass(name)) => Some(name),
        _ => None,
    };
    json!({ "spec": {
        "queue": group.terms.queue.name(),
        "priorityClassName": class,
        "minMember": group.min_member,
        "minTaskMember": map(&group.min_per_role, |_, floor| json!(floor)),
        "networkTopology": topology,
        "subGroupPolicy": list(&group.sub_groups, sub_group),
    }})
}

pub(super) fn actions(actions: VolcanoActions) -> Value {
    let preempt = if actions.preempt { "preempt, " } else { "" };
    let reclaim = if actions.reclaim { "reclaim, " } else { "" };
    json!({ "data": { VOLCANO_CONFIG_KEY: format!("actions: \"enqueue, allocate, {preempt}{reclaim}backfill\"\n") } })
}

pub(super) fn hyper_node(node: &HyperNode) -> Value {
    json!({ "spec": { "tier": node.tier, "tierName": node.tier_name, "members": list(&node.members, member) } })
}

fn member(member: &HyperNodeMember) -> Value {
    let (kind, selector) = match member {
        HyperNodeMember::Node(name) => ("Node", json!({ "exactMatch": { "name": name } })),
        HyperNodeMember::NodesMatching(pattern) => ("Node", json!({ "regexMatch": { "pattern": pattern } })),
        HyperNodeMember::NodesLabelled(selector) => ("Node", json!({ "labelMatch": pod::selector(selector) })),
        HyperNodeMember::HyperNode(name) => ("HyperNode", json!({ "exactMatch": { "name": name } })),
    };
    json!({ "type": kind, "selector": selector })
}

fn sub_group(policy: &SubGroupPolicy) -> Value {
    json!({
        "name": policy.name,
        "labelSelector": pod::selector(&policy.selector),
        "matchLabelKeys": list(&policy.label_keys, |key| json!(key)),
        "subGroupSize": policy.size,
        "minSubGroups": policy.min_sub_groups,
        "networkTopology": policy.topology.as_ref().and_then(network_topology),
    })
}

/// `None` if Volcano has no words for it.
pub(super) fn network_topology(compactness: &Compactness) -> Option<Value> {
    match compactness {
        Compactness::Required(Level::Tier(tier)) => Some(json!({ "mode": "hard", "highestTierAllowed": tier })),
        Compactness::Required(Level::TierName(name)) => Some(json!({ "mode": "hard", "highestTierName": name })),
        Compactness::Preferred(Level::LowestTier) => Some(json!({ "mode": "soft" })),
        _ => None,
    }
}
