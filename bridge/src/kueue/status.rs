//! A Workload's status, as Kueue would state what usher has decided.

use serde_json::{Map, Value, json};
use usher_engine::model::Timestamp;
use usher_manifests::{format_amount, parse_quantity};
use usher_replay::codes::ReasonCode;
use usher_replay::view::{
    AdmissionView, AssignmentView, DomainCount, PodSetView, Quantities, TopologyAssignment, WorkloadView,
};

use super::checks;
use super::conditions::{Conditions, holding};
use super::spec::pod_set_name;
use crate::cluster::{items, text};

/// What a status is worked out from.
pub(super) struct Standing<'a> {
    pub(super) view: &'a WorkloadView,
    /// The Workload's `spec.podSets`, which its lists must match.
    pub(super) pod_sets: &'a Value,
    /// The checks whose objections usher has just acted on.
    pub(super) spent_checks: &'a [String],
    pub(super) is_v1beta1: bool,
    pub(super) now: Timestamp,
}

impl Standing<'_> {
    /// The fields that the bridge keeps, given the `stated` ones. A null stands for one that should be absent.
    pub(super) fn status(&self, stated: &Value) -> Value {
        let held = held(self.view);
        let done = self.listed().filter(|(_, pod_set)| pod_set.reclaimable > 0);
        let done = done.map(|(name, pod_set)| json!({"name": name, "count": pod_set.reclaimable}));
        let wanted = self.listed().filter(|_| held.is_none());
        let wanted = wanted.map(|(name, pod_set)| json!({"name": name, "resources": total_requests(pod_set)}));
        json!({
            "conditions": self.conditions(stated),
            "admission": held.map(|held| self.admission(held)),
            "admissionChecks": list(checks::entries(stated, self.view, self.spent_checks, self.now)),
            "reclaimablePods": list(done.collect()),
            "resourceRequests": list(wanted.collect()),
            // Kueue's, from before a hand-over.
            "requeueState": null,
            "unhealthyNodes": null,
        })
    }

    fn listed(&self) -> impl Iterator<Item = (String, &PodSetView)> {
        let named = self.view.pod_sets.iter().map(|pod_set| (pod_set_name(&pod_set.name), pod_set));
        named.filter(|(name, _)| items(self.pod_sets).iter().any(|listed| listed["name"] == *name))
    }

    fn conditions(&self, stated: &Value) -> Value {
        let (view, mut conditions) = (self.view, Conditions::of(stated, self.now));
        match held(view) {
            Some(held) => set_reserved(&mut conditions, view, held),
            None => {
                let (reason, message) = why_unreserved(view);
                conditions.set("QuotaReserved", false, reason, message, None);
                conditions.set("Admitted", false, "NoReservation", "it holds no quota", None);
            }
        }
        let was_ready = items(&stated["conditions"]).iter().any(|it| it["reason"] == "WaitForRecovery")
            || holding(stated, "PodsReady").is_some();
        match view.admission.as_ref().and_then(|held| held.admitted_at.as_ref()) {
            _ if view.finished.is_some() => {}
            _ if view.pods_ready => conditions.set("PodsReady", true, "Started", "all its pods are ready", None),
            Some(_) if was_ready => {
                conditions.set("PodsReady", false, "WaitForRecovery", "a pod is no longer ready", None)
            }
            Some(_) => conditions.set("PodsReady", false, "WaitForStart", "not all its pods are ready", None),
            None => conditions.remove("PodsReady"),
        }
        set_evicted(&mut conditions, view);
        match &view.finished {
            Some(ending) => {
                let why = ending.reason.as_ref().map_or(String::new(), |reason| format!("{reason}: "));
                let message = format!("{why}its quota is free again");
                conditions.set("Finished", true, &ending.outcome, &message, Some(&ending.time));
            }
            None => conditions.remove("Finished"),
        }
        conditions.into_json()
    }

    /// The schema wants one assignment for each PodSet, even for one that has no pods.
    fn admission(&self, held: &AdmissionView) -> Value {
        let assignment = |listed: &Value| {
            let name = text(&listed["name"]);
            match held.pod_set_assignments.iter().find(|assignment| pod_set_name(&assignment.name) == name) {
                Some(assignment) => self.assignment(name, assignment),
                None => json!({"name": name, "count": 0}),
            }
        };
        // What usher derives from Volcano's Queues has capitals in its names, and Kueue's may have none.
        json!({
            "clusterQueue": held.cluster_queue.to_lowercase(),
            "podSetAssignments": items(self.pod_sets).iter().map(assignment).collect::<Value>(),
        })
    }

    fn assignment(&self, name: &str, held: &AssignmentView) -> Value {
        let mut assignment = json!({"name": name, "count": held.count});
        if !held.flavors.is_empty() {
            let flavors =
                held.flavors.iter().map(|(resource, flavor)| (resource.clone(), json!(flavor.to_lowercase())));
            assignment["flavors"] = flavors.collect::<Map<_, _>>().into();
            assignment["resourceUsage"] = json!(held.resource_usage);
        }
        if let Some(placed) = held.topology_assignment.as_ref().filter(|placed| fits_schema(placed)) {
            assignment["topologyAssignment"] = topology_assignment(placed, self.is_v1beta1);
        }
        if held.placement_delayed {
            assignment["delayedTopologyRequest"] = "Pending".into();
        }
        assignment
    }
}

/// It tells one reservation from any other, and one question to the admission checks from the next.
pub(super) fn reservation_message(view: &WorkloadView) -> String {
    let running: u64 = held(view).iter().flat_map(|held| &held.pod_set_assignments).map(|it| u64::from(it.count)).sum();
    match view.unchecked_pods {
        0 => attempt_message(view),
        added => format!("{}, and for {added} more pods beside {running}", attempt_message(view)),
    }
}

pub(super) fn attempt_message(view: &WorkloadView) -> String {
    let Some(held) = held(view) else { return "it holds no quota".to_owned() };
    let since = held.reserved_at.as_deref().unwrap_or(&view.created);
    format!("it holds quota in ClusterQueue {}, on attempt {}, since {since}", held.cluster_queue, view.attempt)
}

pub(super) fn amount(resource: &str, quantity: &str) -> i128 {
    parse_quantity(resource, quantity).ok().and_then(|quantity| quantity.amount(resource)).map_or(0, i128::from)
}

/// As in Kueue, one that has finished still shows what it held.
fn held(view: &WorkloadView) -> Option<&AdmissionView> {
    view.admission.as_ref().or_else(|| view.finished.as_ref()?.admission.as_ref())
}

fn set_reserved(conditions: &mut Conditions, view: &WorkloadView, held: &AdmissionView) {
    conditions.set("QuotaReserved", true, "QuotaReserved", &reservation_message(view), held.reserved_at.as_deref());
    if let Some(since) = &held.admitted_at {
        let message = match (&view.shrinking, &view.waiting) {
            (Some(it), _) => format!("it shrinks from {} pods to {}: {}", it.from, it.to, it.eviction.message),
            (_, Some(waiting)) => format!("it may run, and waits for more pods: {}", waiting.message),
            _ => "it may run".to_owned(),
        };
        return conditions.set("Admitted", true, "Admitted", &message, Some(since));
    }
    let open = view.admission_checks.iter().filter(|(_, state)| *state != "Ready");
    let (reason, message) = match open.map(|(check, _)| check.as_str()).collect::<Vec<_>>().join(", ") {
        checks if !checks.is_empty() => ("UnsatisfiedAdmissionChecks", format!("it waits for {checks}")),
        _ if view.admission.is_none() => ("UnsatisfiedAdmissionChecks", "it ended before it could run".to_owned()),
        _ => ("PendingDelayedTopologyRequests", "its pods have yet to be placed on nodes".to_owned()),
    };
    conditions.set("Admitted", false, reason, &message, None);
}

fn why_unreserved(view: &WorkloadView) -> (&str, &str) {
    match (&view.inactive, &view.waiting) {
        (Some(why), _) => (why.reason.as_str(), &why.message),
        (_, Some(waiting)) => (waiting.reason.as_str(), &waiting.message),
        _ => ("Pending", "it holds no quota"),
    }
}

/// An eviction shows until the workload is given quota again.
fn set_evicted(conditions: &mut Conditions, view: &WorkloadView) {
    let Some(eviction) = view.eviction.as_ref().or(view.last_eviction.as_ref()) else {
        return ["Evicted", "Preempted", "Requeued"].into_iter().for_each(|name| conditions.remove(name));
    };
    let over = held(view).filter(|_| view.eviction.is_none());
    let mut set = |name, reason: &ReasonCode| match over {
        Some(held) => {
            let message = format!("before that: {}", eviction.message);
            conditions.set(name, false, "QuotaReserved", &message, held.reserved_at.as_deref());
        }
        None => conditions.set(name, true, reason.as_str(), &eviction.message, Some(&eviction.time)),
    };
    set("Evicted", &eviction.reason);
    match eviction.cause.as_ref().filter(|_| eviction.reason == ReasonCode::Preempted) {
        Some(cause) => set("Preempted", cause),
        None => conditions.remove("Preempted"),
    }
    let backs_off = view.waiting.as_ref().is_some_and(|waiting| waiting.reason == ReasonCode::BackingOff);
    let is_requeued = view.eviction.is_none() && view.inactive.is_none() && !backs_off;
    conditions.set("Requeued", is_requeued, eviction.reason.as_str(), &eviction.message, None);
}

fn total_requests(pod_set: &PodSetView) -> Quantities {
    let pods = i128::from(pod_set.count.saturating_sub(pod_set.reclaimable));
    let total = |(resource, each): (&String, &String)| {
        (resource.clone(), format_amount(resource, amount(resource, each) * pods))
    };
    pod_set.requests.iter().map(total).collect()
}

/// A node that has no hostname label is listed by its name, which may be longer than a label's value.
fn fits_schema(placed: &TopologyAssignment) -> bool {
    let fits = |domain: &DomainCount| {
        domain.values.len() == placed.levels.len() && domain.values.iter().all(|value| value.len() <= 63)
    };
    (1..=16).contains(&placed.levels.len()) && placed.domains.iter().all(fits)
}

fn topology_assignment(placed: &TopologyAssignment, is_v1beta1: bool) -> Value {
    const DOMAINS_PER_SLICE: usize = 100_000;
    if is_v1beta1 {
        return json!(placed);
    }
    let slice = |domains: &[DomainCount]| {
        let level =
            |at: usize| json!({"individual": {"roots": domains.iter().map(|it| &it.values[at]).collect::<Vec<_>>()}});
        json!({
            "domainCount": domains.len(),
            "valuesPerLevel": (0..placed.levels.len()).map(level).collect::<Value>(),
            "podCounts": {"individual": domains.iter().map(|domain| domain.count).collect::<Value>()},
        })
    };
    json!({"levels": placed.levels, "slices": placed.domains.chunks(DOMAINS_PER_SLICE).map(slice).collect::<Value>()})
}

pub(super) fn list(items: Vec<Value>) -> Value {
    if items.is_empty() { Value::Null } else { items.into() }
}
