//! The pairs of pods that kube-scheduler would not bind as they are placed, worked out pod by pod.

use std::collections::BTreeSet;
use std::ops::Bound::Unbounded;

use usher_engine::State;
use usher_engine::model::*;

use super::invariants::Overdrafts;

struct BoundPod<'a> {
    /// Its workload and PodSet, or its own name.
    name: String,
    key: &'a Key,
    labels: &'a Labels,
    rules: &'a Separation,
    node: &'a Name,
    /// The exclusive Job or group that it is of.
    unit: Option<String>,
}

pub(super) fn conflicts(state: &State) -> Overdrafts {
    let pods = bound_pods(state);
    let domain = |pod: &BoundPod, level: &Name| match state.object(Kind::Node, &Key::global(pod.node.clone())) {
        _ if level == HOSTNAME_LABEL => Some(pod.node.clone()),
        node => node?.labels.get(level).cloned(),
    };
    let (mut conflicts, mut spans) = (Overdrafts::new(), BTreeSet::new());
    for (at, pod) in pods.iter().enumerate().filter(|(_, pod)| pod.rules.binds()) {
        for (_, other) in pods.iter().enumerate().filter(|&(other, _)| other != at) {
            let shared = |level| domain(pod, level).filter(|value| domain(other, level).as_ref() == Some(value));
            let terms = pod
                .rules
                .anti_affinity
                .iter()
                .filter(|term| is_plain(term) && pod.key.namespace == other.key.namespace);
            // Only a term by hostname binds the pods of one workload.
            let mut terms = terms.filter(|term| term.topology_key == HOSTNAME_LABEL || pod.key != other.key);
            let by_term =
                terms.find_map(|term| shared(&term.topology_key).filter(|_| term.selector.matches(other.labels)));
            let by_port = (pod.node == other.node && share_a_port(pod.rules, other.rules)).then(|| pod.node.clone());
            if let Some(place) = by_term.or(by_port) {
                *conflicts.entry(format!("what keeps {} from {} in {place}", pod.name, other.name)).or_default() += 1;
            }
            let (Some((own, unit)), Some(theirs)) =
                (pod.rules.exclusive.as_ref().zip(pod.unit.as_ref()), &other.rules.exclusive)
            else {
                continue;
            };
            let meet =
                own.label() == theirs.label() && (own.job_size.is_some() || pod.key.namespace == other.key.namespace);
            if let Some(place) = shared(&own.level).filter(|_| meet && pod.unit != other.unit) {
                conflicts.insert(format!("{place}, which {unit} shares with {:?}", other.unit), 1);
            }
        }
        if let Some((own, unit)) = pod.rules.exclusive.as_ref().zip(pod.unit.as_ref())
            && domain(pod, &own.level).is_some_and(|value| spans.insert((unit, value)))
        {
            *conflicts.entry(format!("the one domain of {unit}")).or_insert(-1) += 1;
        }
    }
    conflicts
}

fn is_plain(term: &AntiAffinity) -> bool {
    term.namespaces.is_empty()
        && term.namespace_selector.is_none()
        && term.match_label_keys.is_empty()
        && term.mismatch_label_keys.is_empty()
}

fn share_a_port(one: &Separation, other: &Separation) -> bool {
    let clash = |a: &HostPort, b: &HostPort| {
        (a.port, a.protocol) == (b.port, b.protocol)
            && (a.address.is_none() || b.address.is_none() || a.address == b.address)
    };
    one.host_ports.iter().any(|a| other.host_ports.iter().any(|b| clash(a, b)))
}

fn bound_pods(state: &State) -> Vec<BoundPod<'_>> {
    let mut pods = Vec::new();
    for live in state.workloads(Unbounded) {
        let (key, spec) = (&live.workload().key, &live.workload().spec);
        for held in live.status().reservation.iter().flat_map(|reservation| &reservation.admission.pod_sets) {
            let pod_set = spec.pod_sets.iter().find(|pod_set| pod_set.name == held.name);
            let Some(rules) = pod_set.and_then(|pod_set| pod_set.separation.as_deref()) else { continue };
            let runs = held.placement.placement().into_iter().flat_map(|placement| &placement.runs);
            let ranks = (0..).zip(runs.flat_map(|run| std::iter::repeat_n(run, run.pods as usize)));
            pods.extend(ranks.filter(|(_, run)| run.takes_room()).map(|(rank, run): (u32, _)| {
                let name = format!("{key}/{}", held.name);
                let job = |size| format!("{name}/{}", rank / size);
                let unit = rules.exclusive.as_ref().map(|own| own.job_size.map_or(key.to_string(), job));
                BoundPod { name, key, labels: &rules.labels, rules, node: &run.node, unit }
            }));
        }
    }
    for object in state.objects(Kind::Pod, Unbounded) {
        if let Spec::Pod(Pod { phase: PodPhase::Live, purpose: PodPurpose::Outside { node }, separation, .. }) =
            &object.spec
        {
            let (key, rules) = (&object.key, separation.as_deref().unwrap_or(Separation::NONE));
            pods.push(BoundPod { name: format!("Pod {key}"), key, labels: &object.labels, rules, node, unit: None });
        }
    }
    pods
}
