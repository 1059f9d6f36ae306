//! A shortfall of quota, and whose limit it comes from.

use std::ops::Bound;

use usher_engine::State;
use usher_engine::explain::{FlavorTrial, Limit, Limits, ResourceTrial};
use usher_engine::model::{Admission, Key, Kind, Name, Spec};
use usher_manifests::format_amount;

use super::{Blocker, Listed, phrases, trial};
use crate::codes::ReasonCode;
use crate::volcano;
use crate::words::counted;

/// `None` if the flavor is not short. `held` is what the workload has already.
pub(super) fn blocker(state: &State, queue: &str, tried: &FlavorTrial, held: Option<&Admission>) -> Option<Blocker> {
    let short = trial::shortfalls(tried);
    let (lead, flavor) = (*short.first()?, &tried.flavor);
    let lacks = phrases::amount(&lead.resource, lead.needs - lead.free);
    let [needs, free] = [lead.needs, lead.free].map(|amount| format_amount(&lead.resource, amount));
    let of = phrases::flavor(" of quota in flavor ", flavor, "");
    let mut message = format!("it is {lacks} short{of} (needs {needs}, {free} free)");

    let has = |resource: &Name| -> i128 {
        let charges = held.iter().flat_map(|held| &held.pod_sets).flat_map(|held| &held.charges);
        charges.filter(|it| (&it.flavor, &it.resource) == (flavor, resource)).map(|it| i128::from(it.amount)).sum()
    };
    let over = short.iter().find(|short| has(&short.resource) + short.needs > short.ceiling);
    let (mut clauses, mut may_not_borrow) = (Vec::new(), false);
    if let Some(over) = over.filter(|_| !volcano::is_flavor(flavor)) {
        clauses.push(format!("{queue} can have at most {}", phrases::amount(&over.resource, over.ceiling)));
    }
    for short in &short {
        let limits = state.limits(queue, (flavor, &short.resource), short.needs);
        may_not_borrow |= !limits.borrowing.is_empty();
        clauses.extend(if volcano::is_flavor(flavor) {
            in_volcano(state, short, &limits)
        } else {
            in_kueue(short, &limits)
        });
    }
    if !clauses.is_empty() {
        message += &format!(", and {}", clauses.join("; "));
    }

    let reason = match over {
        Some(_) => ReasonCode::ExceedsMaximumQuota,
        None if may_not_borrow => ReasonCode::BorrowingLimit,
        None => ReasonCode::InsufficientQuota,
    };
    let quota = short.into_iter().map(trial::need).collect();
    Some(Blocker { reason, message, flavor: Some(flavor.to_string()), quota, ..Blocker::default() })
}

fn in_kueue(short: &ResourceTrial, limits: &Limits) -> Vec<String> {
    let owner = |limit: &Limit| format!("{}{}", if limit.is_cohort { "cohort " } else { "" }, limit.owner);
    let borrowing = limits.borrowing.iter().map(|limit| {
        let most = phrases::amount(&short.resource, limit.amount);
        format!("{} may borrow at most {most} (its borrowingLimit)", owner(limit))
    });
    borrowing.chain(withheld("lendingLimit", short, limits, owner)).collect()
}

fn in_volcano(state: &State, short: &ResourceTrial, limits: &Limits) -> Vec<String> {
    let resource = &short.resource;
    let capability = |queue: &str| {
        let Spec::VolcanoQueue(spec) = &state.object(Kind::VolcanoQueue, &Key::global(queue))?.spec else {
            return None;
        };
        spec.capability.get(resource).map(|&most| i128::from(most))
    };
    let capped = |queue: &str, most| format!("Queue {queue} has a capability of {}", phrases::amount(resource, most));
    let owners = limits.borrowing.iter().map(|limit| volcano::queue_name(&limit.owner));
    let mut clauses: Vec<_> = owners.filter_map(|queue| Some(capped(queue, capability(queue)?))).collect();
    if let Some((total, of_nodes)) = limits.is_exhausted.then(|| capacity(state, resource)).flatten() {
        let of_root = capability(volcano::ROOT).filter(|most| (1..total).contains(most));
        clauses.push(of_root.map_or(of_nodes, |most| capped(volcano::ROOT, most)));
    }
    let owner = |limit: &Limit| format!("Queue {}", volcano::queue_name(&limit.owner));
    clauses.extend(withheld("guarantee", short, limits, owner));
    clauses
}

fn withheld(field: &str, short: &ResourceTrial, limits: &Limits, owner: impl Fn(&Limit) -> String) -> Option<String> {
    let idle: i128 = limits.lending.iter().map(|limit| limit.amount).sum();
    let owners = phrases::some_of(&Listed::of(&limits.lending, owner));
    (idle > 0).then(|| format!("the {field} of {owners} keeps {} idle", phrases::amount(&short.resource, idle)))
}

/// What the Nodes have in all, and that in words. `None` if there are none.
fn capacity(state: &State, resource: &str) -> Option<(i128, String)> {
    let (mut total, mut not_ready, mut cordoned) = (None, 0u64, 0u64);
    for object in state.objects(Kind::Node, Bound::Unbounded) {
        let Spec::Node(node) = &object.spec else { continue };
        let has = node.allocatable.get(resource).copied().unwrap_or(0);
        *total.get_or_insert(0) += i128::from(has);
        not_ready += u64::from(has > 0 && !node.ready);
        cordoned += u64::from(has > 0 && node.ready && node.cordoned);
    }
    let out = [(not_ready, "not ready"), (cordoned, "cordoned")].into_iter().filter(|&(nodes, _)| nodes > 0);
    let out: Vec<_> = out.map(|(nodes, how)| format!("{} {how}", counted(nodes, "node"))).collect();
    let out = if out.is_empty() { String::new() } else { format!(" ({})", out.join(", ")) };
    total.map(|total| (total, format!("the Nodes have {} in all{out}", phrases::amount(resource, total))))
}
