//! Kueue's queues, cohorts, flavors and admission checks.

use serde_json::{Value, json};
use usher_engine::model::{
    AdmissionCheck, Amount, BorrowingPreemption, ClusterQueue, Cohort, LocalQueue, Name, Preemption, Quantity, Quota,
    ResourceFlavor, ResourceGroup, SchedulingPolicy,
};

use super::{cluster, labels, list, pod};
use crate::text::{format_amount, format_quantity, format_span};
use crate::vocabulary::*;

pub(super) fn flavor(flavor: &ResourceFlavor) -> Value {
    json!({ "spec": {
        "nodeLabels": labels(&flavor.node_labels),
        "nodeTaints": list(&flavor.node_taints, pod::taint),
        "tolerations": list(&flavor.tolerations, pod::toleration),
        "topologyName": flavor.topology,
    }})
}

pub(super) fn scheduling_policy(policy: &SchedulingPolicy) -> Value {
    json!({ "spec": {
        "cohortName": policy.cohort,
        "longWait": format_span(policy.long_wait),
        "defaultRunTime": format_span(policy.default_run_time),
        "minRunTime": format_span(policy.min_run_time),
        "maxPreemptionDelay": format_span(policy.max_preemption_delay),
    }})
}

pub(super) fn cluster_queue(queue: &ClusterQueue) -> Value {
    let checks =
        list(&queue.checks, |rule| json!({ "name": rule.check, "onFlavors": list(&rule.flavors, |name| json!(name)) }));
    let fungibility = queue.fungibility;
    json!({ "spec": {
        "cohortName": queue.cohort,
        "namespaceSelector": queue.namespaces.as_ref().map(pod::selector),
        "queueingStrategy": word(STRATEGIES, queue.strategy),
        "resourceGroups": list(&queue.groups, resource_group),
        "flavorFungibility": {
            "whenCanBorrow": word(TRY_NEXT, fungibility.try_next_before_borrowing),
            "whenCanPreempt": word(TRY_NEXT, !fungibility.stop_when_preempting),
            "preference": word(PREFER_PREEMPTION, true).filter(|_| fungibility.prefer_preemption),
        },
        "preemption": preemption(queue.preemption),
        "admissionChecksStrategy": (!checks.is_null()).then(|| json!({ "admissionChecks": checks })),
        "stopPolicy": word(STOP_POLICIES, queue.stop),
        "fairSharing": queue.weight.map(fair_sharing),
        "admissionScope": queue.usage_based.then(|| json!({ "admissionMode": word(USAGE_BASED, true) })),
    }})
}

pub(super) fn cohort(cohort: &Cohort) -> Value {
    json!({ "spec": {
        "parentName": cohort.parent,
        "resourceGroups": list(&cohort.groups, resource_group),
        "fairSharing": cohort.weight.map(fair_sharing),
    }})
}

pub(super) fn local_queue(queue: &LocalQueue) -> Value {
    json!({ "spec": {
        "clusterQueue": queue.cluster_queue,
        "stopPolicy": word(STOP_POLICIES, queue.stop),
        "fairSharing": queue.weight.map(fair_sharing),
    }})
}

pub(super) fn admission_check(check: &AdmissionCheck) -> Value {
    json!({
        "spec": { "controllerName": check.controller },
        "status": { "conditions": [cluster::condition("Active", check.active)] },
    })
}

fn resource_group(group: &ResourceGroup) -> Value {
    let flavors = list(&group.flavors, |flavor| {
        let quotas: Value = group.resources.iter().zip(&flavor.quotas).map(quota).collect();
        json!({ "name": flavor.flavor, "resources": quotas })
    });
    json!({ "coveredResources": group.resources, "flavors": flavors })
}

fn quota((resource, quota): (&Name, &Quota)) -> Value {
    let amount = |amount: Amount| format_amount(resource, amount.into());
    json!({
        "name": resource,
        "nominalQuota": amount(quota.nominal),
        "borrowingLimit": quota.borrowing_limit.map(amount),
        "lendingLimit": quota.lending_limit.map(amount),
    })
}

fn preemption(preemption: Preemption) -> Value {
    let while_borrowing = match preemption.while_borrowing {
        BorrowingPreemption::Never => json!({ "policy": "Never" }),
        BorrowingPreemption::LowerPriority { max_priority } => {
            json!({ "policy": "LowerPriority", "maxPriorityThreshold": max_priority })
        }
    };
    json!({
        "withinClusterQueue": word(WITHIN_QUEUE, preemption.within_queue),
        "reclaimWithinCohort": word(RECLAIM, preemption.reclaim),
        "borrowWithinCohort": while_borrowing,
    })
}

fn fair_sharing(weight: Quantity) -> Value {
    json!({ "weight": format_quantity("", weight) })
}
