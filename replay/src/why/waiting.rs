//! Why a workload waits: every blocker of a fresh evaluation, and who holds the room.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;

use usher_engine::explain::{Diagnosis, FlavorTrial, PassedOver, Queued, RoomHolder, Trial};
use usher_engine::model::{Key, QueueRef, Timestamp, WaitReason};
use usher_engine::{Live, State};
use usher_manifests::{format_amount, format_time};

use super::{Blocker, Holder, Listed, WhyCurrent, elastic, limits, nodes, phrases, policy, trial};
use crate::codes::ReasonCode;
use crate::resources::scarcity;
use crate::words::{self, Words, counted};
use crate::{Scope, causes};

/// Blockers that no other workload's end would lift.
const PERMANENT: [ReasonCode; 8] = [
    ReasonCode::NoNodes,
    ReasonCode::TooLarge,
    ReasonCode::ResourceNotCovered,
    ReasonCode::NoMatchingFlavor,
    ReasonCode::ExceedsMaximumQuota,
    ReasonCode::ExceedsNodes,
    ReasonCode::OutsidePods,
    ReasonCode::Unplaceable,
];

/// All but the notes on its status, the fixes and the estimate.
pub(super) fn current(state: &State, live: Live, diagnosis: &Diagnosis, scope: &Scope) -> WhyCurrent {
    let not_queued = diagnosis.not_queued.iter().map(|why| causes::not_queued(state, &live.workload().key, why));
    let mut blockers: Vec<Blocker> = not_queued.map(plain).collect();
    let Some(queued) = &diagnosis.queued else { return WhyCurrent { blockers, ..WhyCurrent::default() } };
    let ahead = Listed { total: queued.ahead as u64, ..Listed::of(&queued.first_ahead, |key| scope.name(key)) };
    blockers.extend(at_the_door(live, queued).into_iter().map(plain));
    let no_nodes = queued.never_fits.and_then(|_| causes::volcano_without_nodes(state, live.workload()));
    blockers.extend(no_nodes.map(|message| plain((ReasonCode::NoNodes, message))));
    let smallest = elastic::at_its_minimum(state, live, queued);
    let sized = smallest.as_ref().unwrap_or(queued);
    let mut room = for_room(state, live, sized, scope);
    if let Some(smallest) = &smallest {
        let pods = counted(smallest.trial.counts.iter().map(|&(_, count)| u64::from(count)).sum::<u64>(), "pod");
        for blocker in room.iter_mut().filter(|blocker| blocker.quota.len() + blocker.nodes.len() > 0) {
            blocker.message = format!("even at its minimum of {pods}, {}", blocker.message);
        }
    }
    blockers.extend(room);
    blockers.extend(for_its_turn(live, queued, &ahead, blockers.is_empty()).into_iter().map(plain));
    let never_fits = queued.never_fits.is_some();
    let out_of_use = never_fits.then(|| nodes::out_of_use(state, &live.workload().key)).flatten();
    WhyCurrent {
        notes: out_of_use.into_iter().map(Into::into).collect(),
        never_fits,
        blockers,
        flavors: trial::flavors(&sized.trial),
        ahead,
        holders: Listed::of(holders(state, live, sized), |held| holder(state, &held, scope)),
        victims: Listed::of(&queued.trial.victims, |(key, cause)| {
            trial::victim(state, key, (*cause, trial::keeps(&queued.trial, key)), scope)
        }),
        spared: trial::spared(&sized.trial, scope),
        ..WhyCurrent::default()
    }
}

pub(super) fn is_permanent(blocker: &Blocker) -> bool {
    PERMANENT.contains(&blocker.reason)
}

/// Each workload that holds quota or nodes that this one lacks, with the scarcest thing that it holds.
pub(super) fn holders(state: &State, waiting: Live, queued: &Queued) -> Vec<RoomHolder> {
    // Nodes are shared between cohorts, so their users may be anywhere.
    let refused = queued.placements.iter().filter(|tried| tried.account.refusal.is_some() && queued.reason.is_some());
    let full: Vec<_> = refused.flat_map(|tried| &tried.members).map(|(_, flavor, _)| flavor).collect();
    let others = (!full.is_empty()).then(|| state.workloads(Bound::Unbounded)).into_iter().flatten();
    let on_nodes = others.filter(|live| live.workload().key != waiting.workload().key).filter_map(|live| {
        let holding = live.holding()?;
        let charges =
            holding.pod_sets.iter().flat_map(|held| &held.charges).filter(|charge| full.contains(&&charge.flavor));
        let charges = charges.filter(|charge| charge.amount > 0);
        let lead = charges.clone().min_by_key(|charge| scarcity(&charge.resource))?;
        let same = charges.filter(|charge| (&charge.flavor, &charge.resource) == (&lead.flavor, &lead.resource));
        Some(RoomHolder {
            workload: live.workload().key.clone(),
            flavor: lead.flavor.clone(),
            resource: lead.resource.clone(),
            amount: same.fold(0, |sum, charge| charge.amount.saturating_add(sum)),
        })
    });
    let order = |held: &RoomHolder| (scarcity(&held.resource), Reverse(held.amount));
    let mut scarcest: BTreeMap<Key, RoomHolder> = BTreeMap::new();
    for held in queued.holders.iter().cloned().chain(on_nodes) {
        if scarcest.get(&held.workload).is_none_or(|known| order(&held) < order(known)) {
            scarcest.insert(held.workload.clone(), held);
        }
    }
    let mut holders: Vec<_> = scarcest.into_values().collect();
    holders.sort_by_key(order);
    holders
}

pub(super) fn expected_end(live: Live) -> Option<Timestamp> {
    Some(live.status().reservation.as_ref()?.admitted_at? + live.workload().spec.terms.runtime?)
}

/// What keeps it from being evaluated at all.
fn at_the_door(live: Live, queued: &Queued) -> Vec<Words> {
    let (queue, namespace) = (&queued.cluster_queue, &live.workload().key.namespace);
    let inactive = queued.inactive.as_ref().map(|why| words::inactivity(queue, why));
    let unselected = (!queued.namespace_selected).then(|| {
        (
            ReasonCode::NamespaceNotSelected,
            format!("the namespaceSelector of ClusterQueue {queue} does not match {namespace}"),
        )
    });
    let invalid =
        queued.violation.as_ref().map(|(pod_set, how)| (ReasonCode::InvalidRequests, phrases::violation(pod_set, how)));
    let too_large = queued.overflow.as_ref().map(|_| words::wait_reason(WaitReason::TooLarge));
    [inactive, unselected, invalid, too_large].into_iter().flatten().collect()
}

/// Quota, nodes and preemption.
fn for_room(state: &State, live: Live, queued: &Queued, scope: &Scope) -> Vec<Blocker> {
    let (queue, trial, held) = (&queued.cluster_queue, &queued.trial, live.holding());
    if let Some(until) = queued.rests_until.filter(|_| queued.reason.is_none() || !trial.victims.is_empty()) {
        let then = match trial.victims.is_empty() {
            true => "finds room".to_owned(),
            false => format!("preempts {}", victims(trial, scope)),
        };
        let rest = format!("its last search was costly and failed, so it rests until {}", format_time(until));
        return vec![plain((ReasonCode::Resting, format!("{rest}; as things stand, it then {then}")))];
    }
    let Some(reason) = queued.reason else { return Vec::new() };
    if reason == WaitReason::Reserved && trial.reservations.iter().any(|met| met.passing.is_none()) {
        return policy::blockers(trial, scope);
    }
    let mut blockers = Vec::new();
    if reason == WaitReason::WaitingForVictims {
        blockers.push(plain(for_victims(state, trial, scope)));
    }
    blockers.extend(trial.uncovered.iter().map(|(pod_set, resource)| {
        let lack = if is_volcano(live) {
            "which no Node has".to_owned()
        } else {
            format!("for which ClusterQueue {queue} has no quota{}", causes::coverage(state, queue))
        };
        plain((ReasonCode::ResourceNotCovered, format!("PodSet {pod_set} requests {resource}, {lack}")))
    }));
    let has_quota = |tried: &FlavorTrial| tried.chosen && trial::shortfalls(tried).is_empty();
    let open = || trial::searches(trial).filter(|search| trial.unplaced.is_some() || !search.iter().any(has_quota));
    let short = trial::in_all(trial, open().flatten());
    let mut short: Vec<_> =
        short.iter().filter_map(|tried| limits::blocker(state, queue, tried, held.as_deref())).collect();
    short.sort_by_key(|blocker| scarcity(&blocker.quota[0].resource));
    blockers.extend(short);
    blockers.extend(queued.placements.iter().filter_map(|tried| nodes::blocker(state, tried, held.is_some(), scope)));
    blockers.extend(open().flat_map(mismatches));
    blockers.dedup();

    if let Some(never) = queued.never_fits {
        if !blockers.iter().any(is_permanent) {
            let (code, message) = words::wait_reason(never.reason);
            let code = if never.reason == WaitReason::NoPlacement { ReasonCode::ExceedsNodes } else { code };
            blockers.push(plain((code, format!("{message}, even with no other workload running"))));
        }
        // If some flavor has the quota, it is the nodes that rule it out for good.
        let by_nodes = never.reason == WaitReason::NoPlacement;
        blockers.sort_by_key(|blocker| (!is_permanent(blocker), blocker.nodes.is_empty() == by_nodes));
    } else if let Some(too_costly) = &trial.too_costly {
        blockers.insert(0, policy::put_off(too_costly, scope));
    } else if reason == WaitReason::PreemptionLoop {
        blockers.insert(0, plain(words::wait_reason(reason)));
    } else if blockers.is_empty() {
        blockers.push(plain(words::wait_reason(reason)));
    } else if reason != WaitReason::WaitingForVictims {
        // A flavor that could never serve it is not what it waits for.
        blockers.sort_by_key(|blocker| is_permanent(blocker) || blocker.quota.len() + blocker.nodes.len() == 0);
        blockers.extend(no_preemption(queued).map(plain));
    }
    blockers
}

fn victims(trial: &Trial, scope: &Scope) -> String {
    phrases::some_of(&Listed::of(&trial.victims, |(key, _)| {
        words::victim(key, trial::keeps(trial, key).is_some(), scope)
    }))
}

fn for_victims(state: &State, trial: &Trial, scope: &Scope) -> Words {
    let deadline = |(key, _): &(Key, _)| {
        let held = state.workload(key)?.status().reservation.as_ref()?;
        held.eviction.as_ref().or(held.shrinking())?.deadline
    };
    let deadlines: Option<Vec<Timestamp>> = trial.victims.iter().map(deadline).collect();
    let latest = deadlines.into_iter().flatten().max().map(|time| format!(", by {} at the latest", format_time(time)));
    let message = format!("it preempts {}, which must stop first{}", victims(trial, scope), latest.unwrap_or_default());
    (ReasonCode::WaitingForVictims, message)
}

fn is_volcano(live: Live) -> bool {
    matches!(live.workload().spec.terms.queue, QueueRef::Volcano(_))
}

fn mismatches(search: &[FlavorTrial]) -> impl Iterator<Item = Blocker> {
    let none_matches = search.iter().all(|tried| tried.passed_over.is_some());
    search.iter().filter_map(move |tried| {
        let Some(PassedOver::Mismatch(mismatch)) = &tried.passed_over else { return None };
        let (flavor, why) = (&tried.flavor, phrases::mismatch(mismatch, &tried.flavor).1);
        let message = phrases::flavor("flavor ", flavor, " is ruled out: ") + &why;
        let reason = if none_matches { ReasonCode::NoMatchingFlavor } else { ReasonCode::FlavorRuledOut };
        Some(Blocker { flavor: Some(tried.flavor.to_string()), ..plain((reason, message)) })
    })
}

fn no_preemption(queued: &Queued) -> Option<Words> {
    let (mut counts, is_volcano) = (BTreeMap::<_, u64>::new(), trial::is_volcano(&queued.trial));
    for (_, why) in &queued.trial.spared {
        *counts.entry(*why).or_default() += 1;
    }
    let parts: Vec<_> = counts
        .into_iter()
        .map(|(why, count)| format!("{} ({})", phrases::spared(why, is_volcano).1, counted(count, "workload")))
        .collect();
    if !parts.is_empty() {
        return Some((
            ReasonCode::NoVictims,
            format!("preempting those that hold the room cannot help: {}", parts.join("; ")),
        ));
    }
    // The search for victims never started.
    let tried = queued.trial.flavors.iter().flat_map(trial::shortfalls);
    let over = tried.filter(|short| short.needs > short.nominal && short.needs <= short.ceiling);
    let over = over.min_by_key(|short| scarcity(&short.resource))?;
    let (queue, nominal) = (&queued.cluster_queue, phrases::amount(&over.resource, over.nominal));
    let owns = if is_volcano { "deserves" } else { "owns" };
    let why = format!("it needs more than the {nominal} that {queue} {owns}, and {queue} does not preempt to borrow");
    Some((ReasonCode::MayNotPreempt, format!("it may not preempt: {why}")))
}

fn for_its_turn(live: Live, queued: &Queued, ahead: &Listed<String>, otherwise_clear: bool) -> Vec<Words> {
    let (queue, names) = (phrases::queue(&queued.cluster_queue, is_volcano(live)), phrases::some_of(ahead));
    let behind = if queued.strict && ahead.total > 0 {
        Some((ReasonCode::StrictFIFO, format!("{queue} is StrictFIFO, so {names} must start first")))
    } else {
        (otherwise_clear && queued.head.is_some() && ahead.total > 0)
            .then(|| (ReasonCode::Queued, format!("it fits, but {names} in {queue} will be tried first")))
    };
    let unready = (queued.unready > 0).then(|| {
        let unready = counted(queued.unready as u64, "admitted workload");
        (
            ReasonCode::WaitingForPodsReady,
            format!("waitForPodsReady blocks admissions until the pods of {unready} are ready"),
        )
    });
    let recorded = live.verdict().map(|verdict| verdict.reason).filter(|_| queued.reason.is_none());
    let lost =
        recorded.filter(|recorded| matches!(recorded, WaitReason::LostToEarlierHead | WaitReason::WaitingForVictims));
    [behind, unready, lost.map(words::wait_reason)].into_iter().flatten().collect()
}

fn holder(state: &State, held: &RoomHolder, scope: &Scope) -> Holder {
    let live = state.workload(&held.workload);
    Holder {
        workload: scope.name(&held.workload),
        cluster_queue: live.and_then(|live| live.cluster_queue()).map(ToString::to_string).unwrap_or_default(),
        priority: live.map_or(0, |live| live.status().priority),
        flavor: held.flavor.to_string(),
        resource: held.resource.to_string(),
        amount: format_amount(&held.resource, held.amount.into()),
        expected_end: live.and_then(expected_end).map(format_time),
    }
}

fn plain((reason, message): Words) -> Blocker {
    Blocker { reason, message, ..Blocker::default() }
}
