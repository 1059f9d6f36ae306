//! What holds of every state, worked out from its admissions without the engine's own sums.

use std::collections::BTreeMap;
use std::ops::Bound::Unbounded;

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
    let staying = of_quotas(state, |live| live.status().phase() != Phase::Evicting);
    for (what, overdraft) in staying.overdrafts.into_iter().chain(of_nodes(state)) {
        assert!(overdraft <= before.get(&what).map_or(0, |&was| was.max(0)), "a cycle overdrew {what} by {overdraft}");
    }
}

pub(super) fn overdrafts(state: &State) -> Overdrafts {
    let Quotas { mut overdrafts, miscounted } = of_quotas(state, |_| true);
    assert!(miscounted.is_empty(), "the usage of {miscounted:?} is not that of the admissions");
    overdrafts.extend(of_nodes(state));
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

fn assignments(state: &State, counts: fn(&Live) -> bool) -> impl Iterator<Item = (&Workload, &Name, &Assignment)> {
    state.workloads(Unbounded).filter(counts).flat_map(|live| {
        let admissions = live.status().reservation.iter().map(|reservation| &reservation.admission);
        admissions.flat_map(move |of| of.pod_sets.iter().map(move |held| (&**live.workload(), &of.cluster_queue, held)))
    })
}

fn of_quotas(state: &State, counts: fn(&Live) -> bool) -> Quotas {
    let mut used: BTreeMap<(bool, Name), BTreeMap<(Name, Name), i128>> = BTreeMap::new();
    for (workload, queue, held) in assignments(state, counts).filter(|(.., held)| held.count > 0) {
        let asked = workload.spec.pod_sets.iter().find(|asked| asked.name == held.name);
        let running = asked.map_or(held.count, |asked| held.count.min(asked.count - asked.reclaimable));
        for charge in &held.charges {
            let of_queue = used.entry((false, queue.clone())).or_default();
            *of_queue.entry((charge.flavor.clone(), charge.resource.clone())).or_default() +=
                i128::from(charge.amount) * i128::from(running) / i128::from(held.count);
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
    let mut overdrafts = Overdrafts::new();
    for (workload, _, held) in assignments(state, |_| true) {
        let Some(placement) = held.placement.placement() else { continue };
        let placed: u32 = placement.runs.iter().map(|run| run.pods).sum();
        assert_eq!(placed, held.count, "{} has other pods placed than charged", workload.key);
        for run in &placement.runs {
            for (resource, &per_pod) in placement.per_pod.iter().filter(|&(_, &per_pod)| per_pod > 0) {
                let idle = amount(Kind::NodeUsage, &run.node, resource) - amount(Kind::Node, &run.node, resource);
                *overdrafts.entry(format!("{resource} of node {}", run.node)).or_insert(idle) +=
                    i128::from(per_pod) * i128::from(run.pods);
            }
        }
    }
    overdrafts
}
