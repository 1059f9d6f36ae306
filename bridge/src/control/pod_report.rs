//! Holds real pods against their admission: tells usher where they differ, and starts none that it does not cover.

use std::collections::BTreeMap;

use serde_json::json;
use usher_engine::model::{
    ActualPod, Amount, Amounts, BlockedRank, Name, NodeRules, OUTAGE_TAINTS, PODS, PodSetReport, PodTemplate, Quantity,
    Resources, Span, nanos_per_amount,
};
use usher_manifests::{parse_quantity, parse_time};
use usher_replay::view::{AssignmentView, RankView, WorkloadState};

use super::owner::{Member, OwnerKind};
use super::ranks::{RankMatching, Startable};
use super::snapshot::{Flavors, Snapshot};
use crate::cluster::{Footprint, items, template_of};

/// How long a pod waits for a node that may only be slow, before its rank is moved.
const PATIENCE: Span = Span::seconds(10);

#[derive(Default)]
pub(super) struct Review {
    /// Only of the PodSets of which there is something to say.
    pub(super) reports: Vec<PodSetReport>,
    /// A pod's patience has yet to run out.
    pub(super) look_again: bool,
}

/// What keeps a gated pod from its place.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Obstacle {
    /// Its own node selector or affinity.
    Rules,
    /// The node is gone, cordoned or tainted.
    Node,
    /// The node is not ready, which often passes.
    Outage,
}

/// Takes the pods that must not start out of `matching`.
pub(super) fn review(snapshot: &Snapshot, matching: &mut RankMatching, flavors: &Flavors) -> Review {
    let mut review = Review::default();
    let holder = snapshot.holder().filter(|holder| snapshot.is_controlled && holder.wants_to_run());
    let view = snapshot.view.as_ref().filter(|view| view.state == WorkloadState::Admitted);
    let Some((holder, view)) = holder.zip(view) else { return review };
    if view.undercharged {
        matching.startable.clear();
        return review;
    }
    let mut startable: BTreeMap<&str, Vec<Startable>> = BTreeMap::new();
    matching.startable.drain(..).for_each(|pod| startable.entry(&pod.assignment.name).or_default().push(pod));
    let mut excess = excess(snapshot, &holder.pods);
    for assignment in view.admission.iter().flat_map(|admission| &admission.pod_set_assignments) {
        let name = assignment.name.as_str();
        let mut pods = startable.remove(name).unwrap_or_default();
        let excess = excess.remove(name).unwrap_or_default();
        let mut report = PodSetReport { name: name.into(), excess: resources(&excess), ..PodSetReport::default() };
        report.actual.requests = larger_requests(assignment, &pods).unwrap_or_default();
        review.hold_back(snapshot, &mut pods, flavors, &mut report);
        matching.startable.append(&mut pods);
        for (rank, member) in matching.tables.get(name).into_iter().flat_map(|table| table.staying()) {
            // To move it is to delete it, and nothing would make a Pod that stands alone again.
            let can_move = holder.kind != OwnerKind::Pod || member.pod.needs.has_controller;
            let Some(since) = member.pod.needs.unschedulable_since.filter(|_| can_move) else { continue };
            match since + PATIENCE <= snapshot.now {
                true => report.blocked.push(blocked(rank)),
                false => review.look_again = true,
            }
        }
        let charged = view.pod_sets.iter().find(|pod_set| pod_set.name == name);
        let is_resized = charged.is_some_and(|pod_set| amounts(&pod_set.excess) != excess);
        if is_resized || report.actual != ActualPod::default() || !report.blocked.is_empty() {
            review.reports.push(report);
        }
    }
    review
}

/// What a pod has grown by since its gate was lifted.
pub(super) fn growth(member: &Member) -> Option<Footprint> {
    let started_with = Some(&member.pod.needs.started_with).filter(|amounts| !amounts.is_empty())?;
    member.object.footprint.as_ref()?.beyond(started_with)
}

impl Review {
    /// A pod's node selector is fixed once its gate is lifted, so one that could not bind stays gated.
    fn hold_back(
        &mut self,
        snapshot: &Snapshot,
        pods: &mut Vec<Startable>,
        flavors: &Flavors,
        report: &mut PodSetReport,
    ) {
        let Some(of_flavors) = pods.first().map(|pod| rules_of(pod.assignment, flavors)) else { return };
        let (common, mut are_rules_in_the_way) = (common_rules(pods), false);
        pods.retain(|pod| {
            let Some(obstacle) = obstacle(snapshot, pod, &of_flavors) else { return true };
            let is_new = parse_time(pod.member.object.created()).is_ok_and(|created| snapshot.now < created + PATIENCE);
            if obstacle == Obstacle::Outage && is_new {
                self.look_again = true;
            } else {
                are_rules_in_the_way |= obstacle == Obstacle::Rules;
                report.blocked.extend(pod.rank.map(blocked));
            }
            false
        });
        if are_rules_in_the_way {
            report.actual.node_rules = common;
        }
    }
}

fn obstacle(snapshot: &Snapshot, Startable { member, rank, .. }: &Startable, flavors: &NodeRules) -> Option<Obstacle> {
    let rules = &member.pod.needs.asks.as_ref()?.node_rules;
    if flavors.selector.iter().any(|(key, value)| rules.selector.get(key).is_some_and(|own| own != value)) {
        return Some(Obstacle::Rules);
    }
    let name = &rank.as_ref()?.node;
    let Some((node, labels)) = snapshot.cluster.node(name) else { return Some(Obstacle::Node) };
    let (outage, others): (Vec<_>, Vec<_>) =
        node.taints.iter().cloned().partition(|taint| OUTAGE_TAINTS.contains(&taint.key.as_str()));
    let is_repelled = |taints| rules.untolerated(taints, &flavors.tolerations).is_some();
    if !rules.selects(name, labels) {
        Some(Obstacle::Rules)
    } else if node.cordoned || is_repelled(&others) || !flavors.selects(name, labels) {
        Some(Obstacle::Node)
    } else {
        (!node.ready || is_repelled(&outage)).then_some(Obstacle::Outage)
    }
}

/// The node labels and tolerations that its flavors give a pod.
fn rules_of(assignment: &AssignmentView, flavors: &Flavors) -> NodeRules {
    let specs = || assignment.flavors.values().filter_map(|name| flavors.get(name));
    let labels = specs().filter_map(|spec| spec["nodeLabels"].as_object()).flatten();
    let selector: serde_json::Map<_, _> = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
    let tolerations: Vec<_> = specs().flat_map(|spec| items(&spec["tolerations"])).collect();
    let template = template_of(json!({"nodeSelector": selector, "tolerations": tolerations}));
    template.map(|template| template.node_rules.clone()).unwrap_or_default()
}

/// Those that were made from a template, which is all that usher knows of them.
fn from_template<'a>(pods: &'a [Startable]) -> impl Iterator<Item = &'a PodTemplate> {
    let made = pods.iter().filter(|pod| pod.member.object.reading.is_none());
    made.filter_map(|pod| pod.member.pod.needs.asks.as_deref())
}

/// What only some pods ask for must not bind the ranks of the others.
fn common_rules(pods: &[Startable]) -> NodeRules {
    let mut all = from_template(pods).map(|asks| &asks.node_rules);
    let mut common = NodeRules { tolerations: Vec::new(), ..all.next().cloned().unwrap_or_default() };
    for rules in all {
        common.selector.retain(|key, value| rules.selector.get(key) == Some(value));
        if common.affinity != rules.affinity {
            common.affinity.clear();
        }
    }
    common
}

/// The most that any of them requests, unless the admission plainly has that much for each. Only usher knows what
/// exclusions and transformations make of it.
fn larger_requests(assignment: &AssignmentView, pods: &[Startable]) -> Option<Resources> {
    let mut most = Amounts::new();
    for takes in from_template(pods).filter_map(PodTemplate::on_node) {
        for (resource, &amount) in takes.iter().filter(|&(resource, _)| resource != PODS) {
            let known = most.entry(resource);
            *known = amount.max(*known);
        }
    }
    let charged = amounts(&assignment.resource_usage);
    let is_short = |(resource, each): (&Name, &Amount)| {
        each.saturating_mul(assignment.count.into()) > charged.get(resource).copied().unwrap_or(0)
    };
    most.iter().any(is_short).then(|| resources(&most))
}

/// By PodSet.
fn excess<'a>(snapshot: &Snapshot, pods: &[Member<'a>]) -> BTreeMap<&'a str, Amounts> {
    let mut sums: BTreeMap<&str, Amounts> = BTreeMap::new();
    for member in pods.iter().filter(|member| snapshot.runs(member)) {
        let Some((pod_set, grown)) = member.pod.pod_set.as_deref().zip(growth(member)) else { continue };
        for (resource, &amount) in grown.takes.iter() {
            let sum = sums.entry(pod_set).or_default().entry(resource);
            *sum = sum.saturating_add(amount);
        }
    }
    sums
}

fn blocked(rank: &RankView) -> BlockedRank {
    BlockedRank { rank: rank.rank, node: rank.node.as_str().into() }
}

fn amounts(shown: &BTreeMap<String, String>) -> Amounts {
    let amount = |resource: &str, text: &str| parse_quantity(resource, text).ok()?.amount(resource);
    shown.iter().filter_map(|(resource, text)| Some((resource.as_str(), amount(resource, text)?))).collect()
}

fn resources(amounts: &Amounts) -> Resources {
    let exact =
        |resource, amount: Amount| Quantity::from_nanos(u128::from(amount.unsigned_abs()) * nanos_per_amount(resource));
    amounts
        .iter()
        .filter_map(|(resource, &amount)| Some((resource.clone(), exact(resource.as_str(), amount)?)))
        .collect()
}
