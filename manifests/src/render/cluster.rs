//! Nodes and the settings that hold across a cluster.

use serde_json::{Value, json};
use usher_engine::model::{Bounds, Configuration, LimitRange, Node, PriorityClass, Quantity, Span, WaitForPodsReady};

use super::{amounts, flag, list, map, pod, resources, seconds};
use crate::text::{format_quantity, format_span, parse_quantity};
use crate::vocabulary::{FAIR_STRATEGIES, KEEP_QUEUE_TIME, NEVER_PREEMPTS, NO_PODS_READY, REPLACE, word};

pub(super) fn node(node: &Node) -> Value {
    json!({
        "spec": { "unschedulable": flag(node.cordoned), "taints": list(&node.taints, pod::taint) },
        "status": { "allocatable": amounts(&node.allocatable), "conditions": [condition("Ready", node.ready)] },
    })
}

pub(super) fn condition(name: &str, holds: bool) -> Value {
    json!({ "type": name, "status": if holds { "True" } else { "False" } })
}

pub(super) fn priority_class(class: &PriorityClass) -> Value {
    let policy = word(NEVER_PREEMPTS, true).filter(|_| class.never_preempts);
    json!({ "value": class.value, "globalDefault": flag(class.global_default), "preemptionPolicy": policy })
}

pub(super) fn limit_range(range: &LimitRange) -> Value {
    let item = |subject, bounds: &Bounds| json!({ "type": subject, "min": resources(&bounds.min), "max": resources(&bounds.max) });
    let mut items = vec![item("Container", &range.container)];
    items[0]["default"] = resources(&range.default_limits);
    items[0]["defaultRequest"] = resources(&range.default_requests);
    if range.pod != Bounds::default() {
        items.push(item("Pod", &range.pod));
    }
    json!({ "spec": { "limits": items } })
}

pub(super) fn configuration(settings: &Configuration) -> Value {
    let strategies = list(&settings.fair_strategies, |strategy| word(FAIR_STRATEGIES, *strategy).into());
    let transformations = list(&settings.transformations, |transformation| {
        json!({
            "input": transformation.input,
            "strategy": word(REPLACE, transformation.replace),
            "multiplyBy": transformation.multiply_by,
            "outputs": resources(&transformation.outputs),
        })
    });
    json!({
        "fairSharing": (!strategies.is_null()).then(|| json!({ "preemptionStrategies": strategies })),
        "resources": {
            "excludeResourcePrefixes": list(&settings.excluded_prefixes, |prefix| json!(prefix)),
            "transformations": transformations,
        },
        "waitForPodsReady": settings.pods_ready.map(pods_ready),
        "featureGates": settings.pods_ready_disabled.then(|| json!({ NO_PODS_READY: true })),
        "admissionFairSharing": settings.usage_sharing.as_ref().map(|sharing| json!({
            "usageHalfLifeTime": format_span(sharing.half_life),
            "usageSamplingInterval": format_span(sharing.sampling_interval),
            "resourceWeights": map(&sharing.weights, |_, weight| number(*weight)),
        })),
    })
}

fn pods_ready(wait: WaitForPodsReady) -> Value {
    json!({
        "timeout": format_span(wait.timeout),
        "recoveryTimeout": format_span(wait.recovery_timeout.unwrap_or(Span(0))),
        "blockAdmission": wait.block_admission,
        "requeuingStrategy": {
            "timestamp": word(KEEP_QUEUE_TIME, wait.keep_queue_time),
            "backoffLimitCount": wait.backoff_limit,
            "backoffBaseSeconds": seconds(wait.backoff_base),
            "backoffMaxSeconds": seconds(wait.backoff_max),
        },
    })
}

/// Kueue takes a weight only as a number. One with more digits than a float holds has to be text.
fn number(weight: Quantity) -> Value {
    let number = format!("{}e-9", weight.as_nanos()).parse::<Value>().ok();
    let is_exact = |number: &Value| parse_quantity("", &number.to_string()) == Ok(weight);
    number.filter(is_exact).unwrap_or_else(|| format_quantity("", weight).into())
}
