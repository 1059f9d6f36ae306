//! What a runner has reported of a workload's real pods, and the nodes under them.

use std::collections::BTreeSet;

use usher_engine::model::{Key, Kind, Name, NodeRules, Readiness, Reservation, Resources, Spec};
use usher_engine::{Live, Phase, State};
use usher_manifests::format_time;

use super::{Listed, phrases};
use crate::codes::ReasonCode;
use crate::words::Words;

pub(super) fn notes(state: &State, live: Live) -> Vec<Words> {
    let status = live.status();
    let mut notes = Vec::new();
    for (pod_set, actual) in status.actual.iter().flat_map(|actual| actual.iter()) {
        let asks = (!actual.requests.is_empty()).then(|| format!("ask for {} each", amounts(&actual.requests)));
        let selects = (actual.node_rules != NodeRules::default()).then(|| "can use fewer nodes".to_owned());
        let differences = phrases::joined(asks.into_iter().chain(selects));
        notes.push((ReasonCode::PodsDiffer, format!("unlike their template, the pods of {pod_set} {differences}")));
    }
    let Some(held) = status.reservation.as_deref().filter(|_| status.phase() == Phase::Admitted) else { return notes };
    for (pod_set, excess) in held.reported.iter().flat_map(|reported| reported.excess.iter()) {
        let message = format!("the pods of {pod_set} have been resized, and are charged {} more", amounts(excess));
        notes.push((ReasonCode::PodsGrown, message));
    }
    if let Some(reported) = held.reported.as_ref().filter(|reported| !reported.avoided.is_empty()) {
        let message = format!("pods could not start on {}, so their ranks move", names(&reported.avoided));
        notes.push((ReasonCode::RanksMoved, message));
    }
    if live.has_tracked_pods() {
        notes.extend(unready(live, held).into_iter().chain(nodes_out_of_use(state, held)));
    }
    notes
}

fn unready(live: Live, held: &Reservation) -> Option<Words> {
    let how = match held.readiness {
        Readiness::Ready => return None,
        Readiness::Starting => "its pods are not all ready yet".to_owned(),
        Readiness::LostAt(since) => format!("its pods have not all been ready since {}", format_time(since)),
    };
    let deadline = live.pods_ready_deadline().map(format_time);
    let then = deadline.map(|deadline| format!(", and it is evicted unless they are by {deadline}"));
    Some((ReasonCode::PodsNotReady, how + &then.unwrap_or_default()))
}

fn nodes_out_of_use(state: &State, held: &Reservation) -> Vec<Words> {
    let runs = held.admission.placements().flat_map(|placement| &placement.runs).filter(|run| run.takes_room());
    let (mut unready, mut cordoned) = (Vec::new(), Vec::new());
    for name in runs.map(|run| &run.node).collect::<BTreeSet<_>>() {
        match state.object(Kind::Node, &Key::global(name.clone())).map(|object| &object.spec) {
            Some(Spec::Node(node)) if !node.ready => unready.push(name.clone()),
            Some(Spec::Node(node)) if node.cordoned => cordoned.push(name.clone()),
            _ => {}
        }
    }
    let all = [(ReasonCode::NotReady, "not ready", unready), (ReasonCode::Cordoned, "cordoned", cordoned)];
    let notes = all.into_iter().filter(|(.., nodes)| !nodes.is_empty()).map(|(code, what, nodes)| {
        let is = if nodes.len() == 1 { "is" } else { "are" };
        (code, format!("{} {is} {what}; its pods there stay, and any that replace them go elsewhere", names(&nodes)))
    });
    notes.collect()
}

fn amounts(resources: &Resources) -> String {
    let amounts = resources.iter().filter_map(|(resource, quantity)| Some((resource, quantity.amount(resource)?)));
    phrases::joined(amounts.map(|(resource, amount)| phrases::amount(resource, amount.into())))
}

fn names(nodes: &[Name]) -> String {
    phrases::some_of(&Listed::of(nodes, ToString::to_string))
}
