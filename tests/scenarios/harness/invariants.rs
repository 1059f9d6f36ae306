//! What holds of every state, worked out from its admissions without the engine's own sums.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;

use super::{GPU, PODS};
use usher_engine::model::{Assignment, Fact, Key, Kind, Name, Spec, Workload};
use usher_engine::{Live, Phase, State};

/// By how much a queue, cohort or node is past its limit in a resource.
pub(super) type Overdrafts = BTreeMap<String, i128>;

pub(super) fn check_same_facts(kept: &State, restored: &State, message: &str) {
    let (kept, restored) = (facts(kept), facts(restored));
    kept.iter().zip(&restored).for_each(|(kept, restored)| assert_eq!(kept, restored, "{message}"));
    assert_eq!(kept.len(), restored.len(), "{message}");
}

pub(super) fn check_same(kept: &State, restored: &State) {
    check_same_facts(kept, restored, "a restored state has other facts");
    assert_eq!(kept.next_deadline(), restored.next_deadline());
    let quotas = |state: &State| -> Vec<_> {
        let holders = state.quota_holders();
        holders.map(|of| (of.name, of.parent, of.inactive, of.share, of.slots, of.holding, of.waiting)).collect()
    };
    assert_eq!(quotas(kept), quotas(restored));
    for node in kept.objects(Kind::Node, Unbounded) {
        assert_eq!(kept.node_usage(&node.key.name), restored.node_usage(&node.key.name));
    }
    for (kept, restored) in kept.workloads(Unbounded).zip(restored.workloads(Unbounded)) {
        let standing = [kept, restored].map(|live| (live.not_queued(), live.cluster_queue(), live.verdict()));
        assert_eq!(standing[0], standing[1], "of {}", kept.workload().key);
    }
}

/// As in Kueue, a cycle may count on the quota of its victims. It may never count on their nodes.
pub(super) fn check_no_deeper(before: &Overdrafts, state: &State) {
    let staying = of_quotas(state, Stopping::LeftOut);
    for (what, overdraft) in staying.overdrafts.into_iter().chain(of_nodes(state)).chain(of_capabilities(state)) {
        assert!(overdraft <= before.get(&what).map_or(0, |&was| was.max(0)), "a cycle overdrew {what} by {overdraft}");
    }
}

pub(super) fn overdrafts(state: &State) -> Overdrafts {
    let Quotas { mut overdrafts, miscounted } = of_quotas(state, Stopping::Counted);
    assert!(miscounted.is_empty(), "the usage of {miscounted:?} is not that of the admissions");
    overdrafts.extend(of_nodes(state).into_iter().chain(of_capabilities(state)));
    overdrafts
}

#[derive(Default)]
struct Quotas {
    overdrafts: Overdrafts,
    /// Where the engine's own sum differs.
    miscounted: Vec<String>,
}

/// Only the verdicts of classes come in no fixed order.
fn facts(state: &State) -> Vec<Fact> {
    let mut facts: Vec<Fact> = state.facts().collect();
    facts.sort_by_key(|fact| if let Fact::Class(key, _) = fact { Some(key.clone()) } else { None });
    facts
}

/// Whether to count the pods that have been told to stop.
#[derive(Clone, Copy, PartialEq)]
enum Stopping {
    Counted,
    LeftOut,
}

/// Each PodSet that holds room, with its ClusterQueue and the pods that it should be charged for.
fn assignments(state: &State, stopping: Stopping) -> impl Iterator<Item = (&Workload, &Name, &Assignment, u32)> {
    let counts = move |live: &Live| stopping == Stopping::Counted || live.status().phase() != Phase::Evicting;
    let holders = state
        .workloads(Unbounded)
        .filter(counts)
        .filter_map(|live| Some((&**live.workload(), live.status().reservation.as_ref()?)));
    holders.flat_map(move |(workload, reservation)| {
        reservation.admission.pod_sets.iter().map(move |held| {
            let to_run = reservation.resize.as_ref().and_then(|resize| resize.running.get(&held.name).copied());
            let asked =
                workload.spec.pod_sets.iter().find(|asked| asked.name == held.name).filter(|_| to_run != Some(0));
            let live = asked.map_or(held.count, |asked| held.count.min(asked.count - asked.reclaimable));
            let staying = to_run.filter(|_| stopping == Stopping::LeftOut && reservation.shrinking().is_some());
            (workload, &reservation.admission.cluster_queue, held, live.min(staying.unwrap_or(live)))
        })
    })
}

fn of_quotas(state: &State, stopping: Stopping) -> Quotas {
    let mut used: BTreeMap<(bool, Name), BTreeMap<(Name, Name), i128>> = BTreeMap::new();
    for (_, queue, held, running) in assignments(state, stopping).filter(|(_, _, held, _)| held.count > 0) {
        for charge in &held.charges {
            let of_queue = used.entry((false, queue.clone())).or_default();
            *of_queue.entry((charge.flavor.clone(), charge.resource.clone())).or_default() +=
                i128::from(charge.amount) * i128::from(running) / i128::from(held.count);
        }
    }
    for live in state.workloads(Unbounded) {
        let Some((reported, held)) = live.status().reported().zip(live.status().reservation.as_ref()) else { continue };
        if stopping == Stopping::LeftOut && held.eviction.is_some() {
            continue;
        }
        for pod_set in &held.admission.pod_sets {
            let gpus = reported.excess.get(&pod_set.name).and_then(|excess| excess.get(GPU)?.amount(GPU));
            let Some((gpus, charge)) =
                gpus.zip(pod_set.charges.iter().find(|it| it.resource == GPU).or(pod_set.charges.first()))
            else {
                continue;
            };
            let of_queue = used.entry((false, held.admission.cluster_queue.clone())).or_default();
            *of_queue.entry((charge.flavor.clone(), GPU.into())).or_default() += i128::from(gpus);
        }
    }
    let mut quotas = Quotas::default();
    // Backwards, children come before their parents.
    for holder in state.quota_holders().collect::<Vec<_>>().into_iter().rev() {
        let mut own = used.remove(&(holder.is_cohort, holder.name.clone())).unwrap_or_default();
        for slot in holder.slots {
            let what = format!("{} of {} in {}", slot.resource, slot.flavor, holder.name);
            let name = (slot.flavor, slot.resource);
            let amount = own.remove(&name).unwrap_or(0);
            quotas.miscounted.extend((slot.used != amount).then(|| what.clone()));
            let may_borrow = if holder.parent.is_some() { slot.borrowing_limit } else { Some(0) };
            quotas.overdrafts.extend(may_borrow.map(|limit| (what, amount - slot.total - limit)));
            if let Some(parent) = &holder.parent {
                *used.entry((true, parent.clone())).or_default().entry(name).or_default() +=
                    (amount - slot.kept).max(0);
            }
        }
        assert!(own.values().all(|&amount| amount == 0), "{} does not count {own:?}", holder.name);
    }
    quotas
}

fn of_nodes(state: &State) -> Overdrafts {
    let amount = |kind, node: &Name, resource: &Name| {
        let amounts = match state.object(kind, &Key::global(node.clone())).map(|object| &object.spec) {
            Some(Spec::Node(node)) => node.allocatable.get(resource),
            Some(Spec::NodeUsage(amounts)) => amounts.get(resource),
            _ => None,
        };
        i128::from(amounts.copied().unwrap_or(0))
    };
    let mut overdrafts = super::separation::conflicts(state);
    let mut taken: BTreeMap<&Name, i128> = BTreeMap::new();
    for (workload, _, held, live) in assignments(state, Stopping::Counted) {
        let Some(placement) = held.placement.placement() else { continue };
        let placed: u32 = placement.runs.iter().map(|run| run.pods).sum();
        assert_eq!(placed, held.count, "{} has other pods placed than charged", workload.key);
        let running = || placement.runs.iter().filter(|run| !run.done);
        let on_nodes: u32 = running().map(|run| run.pods).sum();
        assert!(state.rules() == 1 || on_nodes == live, "{} has {live} pods, and room for {on_nodes}", workload.key);
        for run in running() {
            *taken.entry(&run.node).or_default() += i128::from(run.pods);
            for (resource, &per_pod) in placement.per_pod.iter().filter(|&(_, &per_pod)| per_pod > 0) {
                let idle = amount(Kind::NodeUsage, &run.node, resource) - amount(Kind::Node, &run.node, resource);
                *overdrafts.entry(format!("{resource} of node {}", run.node)).or_insert(idle) +=
                    i128::from(per_pod) * i128::from(run.pods);
            }
        }
    }
    for node in state.objects(Kind::Node, Unbounded).map(|node| &node.key.name) {
        let charged = state.node_usage(node).placed.get(PODS).copied().unwrap_or(0);
        assert_eq!(i128::from(charged), taken.get(node).copied().unwrap_or(0), "the pods that {node} is charged for");
    }
    overdrafts
}

/// No Volcano Queue, with all below it, is given more than its capability.
fn of_capabilities(state: &State) -> Overdrafts {
    let queue = |name: &Name| match &state.object(Kind::VolcanoQueue, &Key::global(name.clone()))?.spec {
        Spec::VolcanoQueue(queue) => Some(queue),
        _ => None,
    };
    let mut overdrafts = Overdrafts::new();
    for (_, leaf, held, pods) in assignments(state, Stopping::LeftOut).filter(|_| state.rules() > 1) {
        let gpus = held.charges.iter().find(|charge| charge.resource == GPU && held.count > 0);
        let gpus = gpus.map_or(0, |charge| charge.amount / i64::from(held.count) * i64::from(pods));
        for name in std::iter::successors(Some(leaf), |name| queue(name)?.parent.as_ref()) {
            if let Some(&most) = queue(name).and_then(|queue| queue.capability.get(GPU)) {
                *overdrafts.entry(format!("the capability of {name}")).or_insert(-i128::from(most)) += i128::from(gpus);
            }
        }
    }
    overdrafts
}
