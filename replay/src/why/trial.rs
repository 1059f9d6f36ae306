//! One evaluation's flavors, victims and spared candidates, as views.

use std::collections::BTreeMap;

use usher_engine::State;
use usher_engine::explain::{FlavorTrial, Grade, PassedOver, ResourceTrial, Trial};
use usher_engine::model::{Admission, Key, Name, PreemptionCause};
use usher_manifests::format_amount;

use super::{FlavorVerdict, Listed, QuotaNeed, SparedGroup, Victim, phrases};
use crate::codes::ReasonCode;
use crate::resources::scarcity;
use crate::view::strings;
use crate::words::{self, Words};
use crate::{Scope, volcano};

/// The flavors that were tried for one resource group of some PodSets, search by search.
pub(super) fn searches(trial: &Trial) -> impl Iterator<Item = &[FlavorTrial]> {
    trial.flavors.chunk_by(|a, b| (&a.pod_sets, a.group) == (&b.pod_sets, b.group))
}

pub(super) fn flavors(trial: &Trial) -> Vec<FlavorVerdict> {
    let view = |(tried, search): (&FlavorTrial, &[FlavorTrial])| {
        let (reason, mut message) = verdict(tried);
        let could_serve = !tried.resources.is_empty() && tried.resources.iter().all(|r| r.grade >= Grade::Preempt);
        if let Some(winner) = search.iter().find(|other| other.chosen && could_serve && !tried.chosen) {
            message += &format!("; flavorFungibility prefers {}", winner.flavor);
        }
        FlavorVerdict {
            flavor: tried.flavor.to_string(),
            pod_sets: strings(&tried.pod_sets),
            chosen: tried.chosen,
            reason,
            message,
            resources: by_scarcity(tried).into_iter().map(need).collect(),
        }
    };
    searches(trial).flat_map(|search| search.iter().map(move |tried| (tried, search))).map(view).collect()
}

/// One trial for each flavor among `short`, with what all the PodSets that would use the flavor need of it.
pub(super) fn in_all<'t>(trial: &Trial, short: impl Iterator<Item = &'t FlavorTrial>) -> Vec<FlavorTrial> {
    let totals = total_needs(trial);
    let mut merged: Vec<FlavorTrial> = Vec::new();
    for tried in short {
        let known = merged.iter().position(|known| (known.group, &known.flavor) == (tried.group, &tried.flavor));
        let at = known.unwrap_or(merged.len());
        merged.extend(known.is_none().then(|| FlavorTrial { resources: Vec::new(), ..tried.clone() }));
        let resources = &mut merged[at].resources;
        for asked in &tried.resources {
            let needs = totals.get(&(&tried.flavor, &asked.resource)).map_or(asked.needs, |&all| all.max(asked.needs));
            match resources.iter_mut().find(|known| known.resource == asked.resource) {
                Some(known) => known.needs = known.needs.max(needs),
                None => resources.push(ResourceTrial { needs, ..asked.clone() }),
            }
        }
    }
    merged
}

/// By flavor and resource. A trial's own `needs` counts earlier PodSets only up to the first that found no flavor.
fn total_needs(trial: &Trial) -> BTreeMap<(&Name, &Name), i128> {
    let (mut totals, mut counted, mut refused) = (BTreeMap::new(), BTreeMap::new(), false);
    for part in trial.flavors.chunk_by(|a, b| a.pod_sets == b.pod_sets) {
        let has_flavor = |group| part.iter().any(|tried| tried.group == group && tried.chosen);
        refused |= part.iter().any(|tried| !has_flavor(tried.group))
            || trial.uncovered.iter().any(|(pod_set, _)| part[0].pod_sets.contains(pod_set));
        for tried in part.iter().filter(|tried| tried.chosen || !has_flavor(tried.group)) {
            for asked in &tried.resources {
                let cell = (&tried.flavor, &asked.resource);
                *totals.entry(cell).or_insert(0) += asked.needs - counted.get(&cell).copied().unwrap_or(0);
                counted.extend((!refused).then_some((cell, asked.needs)));
            }
        }
    }
    totals
}

/// Accelerators first.
pub(super) fn shortfalls(tried: &FlavorTrial) -> Vec<&ResourceTrial> {
    by_scarcity(tried).into_iter().filter(|resource| resource.needs > resource.free).collect()
}

/// "95 GPUs short in flavor h100", of the flavor that it chose or else the first that it could use.
pub(super) fn main_shortfall(trial: &Trial) -> Option<String> {
    let short = trial.flavors.iter().filter_map(|tried| Some((tried, *shortfalls(tried).first()?)));
    let (tried, lead) = short.min_by_key(|(tried, lead)| (!tried.chosen, scarcity(&lead.resource)))?;
    let lacks = phrases::amount(&lead.resource, lead.needs - lead.free);
    Some(format!("{lacks} short{}", phrases::flavor(" in flavor ", &tried.flavor, "")))
}

pub(super) fn need(tried: &ResourceTrial) -> QuotaNeed {
    let text = |amount: i128| format_amount(&tried.resource, amount.max(0));
    QuotaNeed {
        resource: tried.resource.to_string(),
        needs: text(tried.needs),
        free: text(tried.free),
        short: (tried.needs > tried.free).then(|| text(tried.needs - tried.free)),
        used: text(tried.used),
        nominal: text(tried.nominal),
        maximum: text(tried.ceiling),
    }
}

/// `state` is one in which it still runs. It keeps some pods if it only shrinks.
pub(super) fn victim(
    state: &State,
    key: &Key,
    (cause, keeps_pods): (PreemptionCause, Option<u64>),
    scope: &Scope,
) -> Victim {
    let cause = words::preemption_cause(cause).0.to_owned();
    let named = Victim { workload: scope.name(key), cause, keeps_pods, ..Victim::default() };
    let Some(live) = state.workload(key) else { return named };
    let Some((reservation, holding)) = live.status().reservation.as_ref().zip(live.holding()) else { return named };
    let held = totals(&holding);
    let most = held.first().map(|(resource, sum)| phrases::amount(resource, *sum));
    let kept = keeps_pods.map(|pods| format!("keeps {}", words::part(pods, holding.pods())));
    Victim {
        cluster_queue: holding.cluster_queue.to_string(),
        priority: live.status().priority,
        held: held.iter().map(|(resource, sum)| (resource.to_string(), format_amount(resource, *sum))).collect(),
        message: Vec::from_iter(most.into_iter().chain(kept)).join("; "),
        ran_for: reservation.admitted_at.map(|since| phrases::duration(state.position().time.since(since))),
        ..named
    }
}

/// The pods that a victim keeps, if it only shrinks.
pub(super) fn keeps(trial: &Trial, victim: &Key) -> Option<u64> {
    trial.shrunk.iter().find(|(key, _)| key == victim).map(|&(_, pods)| pods)
}

pub(super) fn is_volcano(trial: &Trial) -> bool {
    trial.flavors.iter().any(|tried| volcano::is_flavor(&tried.flavor))
}

pub(super) fn spared(trial: &Trial, scope: &Scope) -> Vec<SparedGroup> {
    let mut groups: BTreeMap<_, Vec<&Key>> = BTreeMap::new();
    for (key, why) in &trial.spared {
        groups.entry(*why).or_default().push(key);
    }
    let view = |(why, keys)| {
        let (reason, message) = phrases::spared(why, is_volcano(trial));
        let workloads = Listed::of(keys, |key| scope.name(key));
        SparedGroup { reason, message: message.to_owned(), workloads }
    };
    groups.into_iter().map(view).collect()
}

/// What an admission holds of each resource, accelerators first.
pub(crate) fn totals(admission: &Admission) -> Vec<(&Name, i128)> {
    let mut sums: BTreeMap<(u8, &Name), i128> = BTreeMap::new();
    for charge in admission.pod_sets.iter().flat_map(|held| &held.charges).filter(|charge| charge.amount > 0) {
        *sums.entry((scarcity(&charge.resource), &charge.resource)).or_default() += i128::from(charge.amount);
    }
    sums.into_iter().map(|((_, resource), sum)| (resource, sum)).collect()
}

pub(super) fn by_scarcity(tried: &FlavorTrial) -> Vec<&ResourceTrial> {
    let mut resources: Vec<_> = tried.resources.iter().collect();
    resources.sort_by_key(|resource| scarcity(&resource.resource));
    resources
}

fn verdict(tried: &FlavorTrial) -> Words {
    match &tried.passed_over {
        Some(PassedOver::Mismatch(mismatch)) => return phrases::mismatch(mismatch, &tried.flavor),
        Some(PassedOver::TriedBefore) => {
            return (ReasonCode::TriedBefore, "an earlier try had passed over it".to_owned());
        }
        None => {}
    }
    let short = shortfalls(tried);
    let lender = by_scarcity(tried).into_iter().find_map(|resource| resource.borrows_from.as_ref());
    if let Some(over) = short.iter().find(|resource| resource.needs > resource.ceiling) {
        let (needs, most) =
            (phrases::amount(&over.resource, over.needs), format_amount(&over.resource, over.ceiling.max(0)));
        (ReasonCode::ExceedsMaximumQuota, format!("needs {needs}, and the queue can have at most {most}"))
    } else if let Some(lead) = short.first() {
        let lacks = phrases::amount(&lead.resource, lead.needs - lead.free);
        if short.iter().all(|resource| resource.grade >= Grade::Preempt) {
            (ReasonCode::Preempts, format!("{lacks} short, which preemption can free"))
        } else {
            (ReasonCode::InsufficientQuota, format!("{lacks} short"))
        }
    } else if let Some(cohort) = lender {
        (ReasonCode::Borrows, format!("fits by borrowing from {}", phrases::lender(cohort, &tried.flavor)))
    } else {
        (ReasonCode::Fits, "fits within the queue's own quota".to_owned())
    }
}
