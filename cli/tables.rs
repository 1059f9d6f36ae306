//! The tables that several commands print.

use usher_replay::codes::{QueueKind, ReasonCode};
use usher_replay::resources::scarcity;
use usher_replay::view::Ending;
use usher_replay::view::{
    EffectView, EvictionView, PodSetView, QuotaView, ReservationView, ResourceQuota, Shrinking, WorkloadView,
};

use crate::error::Result;
use crate::output::{Screen, between, counted};

/// `now` is what ages count up to.
pub(crate) fn workloads(screen: &mut Screen, workloads: &[WorkloadView], now: &str) -> Result {
    let row = |workload: &WorkloadView| {
        [
            workload.namespace.clone(),
            workload.name.clone(),
            workload.state.to_string(),
            workload.cluster_queue.clone().unwrap_or_else(|| workload.queue.clone()),
            workload.priority.to_string(),
            pods(workload),
            main_request(&workload.pod_sets),
            between(&workload.created, now),
            reason(workload),
        ]
    };
    screen.table(
        ["NAMESPACE", "NAME", "STATE", "QUEUE", "PRIORITY", "PODS", "EACH", "AGE", "REASON"],
        workloads.iter().map(row),
    )
}

/// Each cohort or queue is named on its first row, indented by its depth if `as_tree`.
pub(crate) fn quotas(screen: &mut Screen, indent: &str, quotas: &[QuotaView], as_tree: bool) -> Result {
    let rows = quotas.iter().flat_map(|quota| {
        let none = quota.resources.is_empty().then(ResourceQuota::default);
        quota.resources.iter().cloned().chain(none).enumerate().map(move |(index, slot)| {
            let first = |text: String| if index == 0 { text } else { " ".to_owned() };
            let count =
                |count: u64| first(if quota.kind == QueueKind::Cohort { String::new() } else { count.to_string() });
            let name = format!("{}{}", "  ".repeat(if as_tree { quota.depth as usize } else { 0 }), quota.name);
            let ResourceQuota { flavor, resource, nominal, used, borrowed, free, overdraft, .. } = slot;
            let used = overdraft.map_or(used.clone(), |over| format!("{used} ({over} over)"));
            [first(name), count(quota.running), count(quota.pending), flavor, resource, nominal, used, borrowed, free]
        })
    });
    screen.indented_table(
        indent,
        ["NAME", "RUNNING", "PENDING", "FLAVOR", "RESOURCE", "NOMINAL", "USED", "BORROWED", "FREE"],
        rows,
    )?;
    quotas
        .iter()
        .filter_map(|quota| quota.inactive.as_ref())
        .try_for_each(|why| screen.line(format!("{indent}{}.", why.message)))
}

pub(crate) fn effects(screen: &mut Screen, effects: &[EffectView]) -> Result {
    let row = |effect: &EffectView| {
        [effect.effect.to_string(), effect.workload.clone().unwrap_or_default(), effect.message.clone()]
    };
    screen.indented_table("  ", ["EFFECT", "WORKLOAD", "DETAIL"], effects.iter().map(row))
}

/// One line on where a workload stands after a write.
pub(crate) fn status_line(workload: &WorkloadView) -> String {
    let detail = match (&workload.eviction, &workload.waiting, &workload.admission) {
        (Some(eviction), ..) => format!(": {}", eviction.message),
        (None, Some(waiting), None) => format!(": {}", waiting.message),
        (None, _, Some(admission)) => format!(" in {}{}", admission.cluster_queue, resizing(workload)),
        (None, None, None) => workload.finished.as_ref().map(ending).unwrap_or_default(),
    };
    format!("{}/{} is {}{detail}", workload.namespace, workload.name, workload.state)
}

/// Nothing for a plain success.
fn ending(Ending { outcome, exit_code, message, .. }: &Ending) -> String {
    let (code, message) =
        (exit_code.map(|code| format!(", with exit code {code}")), message.as_ref().map(|it| format!(" ({it})")));
    let said = code.unwrap_or_default() + &message.unwrap_or_default();
    if said.is_empty() && outcome == "Succeeded" { said } else { format!(": {outcome}{said}") }
}

fn resizing(workload: &WorkloadView) -> String {
    match (&workload.shrinking, workload.unchecked_pods, &workload.waiting) {
        (Some(Shrinking { from, to, eviction }), ..) => {
            format!(", and shrinks from {from} to {}: {}", counted(*to, "pod"), eviction.message)
        }
        (None, pods @ 1.., _) => format!(", and waits for its admission checks to add {}", counted(pods, "pod")),
        (None, 0, Some(waiting)) => format!(", and waits to grow: {}", waiting.message),
        (None, 0, None) => String::new(),
    }
}

/// With those admitted first, if they are fewer.
fn pods(workload: &WorkloadView) -> String {
    let asked: u64 = workload.pod_sets.iter().map(|pod_set| u64::from(pod_set.count)).sum();
    let admitted = workload
        .admission
        .as_ref()
        .map(|held| held.pod_set_assignments.iter().map(|held| u64::from(held.count)).sum::<u64>());
    admitted
        .filter(|&admitted| admitted != asked)
        .map_or_else(|| asked.to_string(), |admitted| format!("{admitted}/{asked}"))
}

/// What a pod of the largest PodSet asks for: an accelerator if there is one, and otherwise cpu.
fn main_request(pod_sets: &[PodSetView]) -> String {
    let requests =
        pod_sets.iter().max_by_key(|pod_set| pod_set.count).into_iter().flat_map(|pod_set| &pod_set.requests);
    let main = requests.min_by_key(|(resource, amount)| (*amount == "0", scarcity(resource)));
    main.map_or_else(String::new, |(resource, amount)| {
        format!("{amount} {}", resource.rsplit('/').next().unwrap_or(resource))
    })
}

fn reason(workload: &WorkloadView) -> String {
    let cause = |eviction: &EvictionView| match &eviction.by {
        Some(by) => format!("{} by {by}", eviction.reason),
        None => eviction.reason.to_string(),
    };
    let shrinking = workload.shrinking.as_ref().map(|shrinking| format!("Shrinking: {}", cause(&shrinking.eviction)));
    let unchecked = (workload.unchecked_pods > 0).then(|| ReasonCode::AdmissionChecks.to_string());
    let eviction = workload.eviction.as_ref().map(cause).or(shrinking).or(unchecked);
    let waiting = workload.waiting.as_ref().map(|waiting| waiting.reason.to_string());
    let inactive = workload.inactive.as_ref().map(|why| why.reason.to_string());
    eviction
        .or(waiting)
        .or(inactive)
        .or(workload.finished.as_ref().map(|end| end.reason.as_ref().map_or(end.outcome.clone(), ToString::to_string)))
        .unwrap_or_default()
}

pub(crate) fn reservations(screen: &mut Screen, reservations: &[ReservationView]) -> Result {
    let first_of = |names: &[String], total: u64| match names.first() {
        Some(first) if total > 1 => format!("{first} and {} more", total - 1),
        first => first.cloned().unwrap_or_default(),
    };
    let row = |held: &ReservationView| {
        let scarcest = held.resources.iter().min_by_key(|(resource, _)| scarcity(resource));
        let waits_for: Vec<String> = held.waits_for.items.iter().map(|other| other.workload.clone()).collect();
        [
            held.workload.clone(),
            held.cluster_queue.clone(),
            scarcest.map(|(resource, amount)| format!("{amount} {resource}")).unwrap_or_default(),
            if held.nodes_may_change { "any".to_owned() } else { first_of(&held.nodes, held.nodes.len() as u64) },
            format!("{} {}", if held.is_estimate { "about" } else { "by" }, held.start),
            first_of(&waits_for, held.waits_for.total),
        ]
    };
    screen.table(["WORKLOAD", "QUEUE", "HOLDS", "NODES", "STARTS", "WAITS FOR"], reservations.iter().map(row))
}
