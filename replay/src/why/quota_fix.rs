//! The smallest raise of a queue's quota that admits a workload.

use usher_engine::State;
use usher_engine::explain::{FlavorTrial, Queued, ResourceTrial};
use usher_engine::model::{Amount, Change, Key, Kind, Name, Object, Spec};
use usher_manifests::format_amount;

use super::fork::{BudgetSpent, Forks, boundary};
use super::proposal::{Proposal, WaitingWorkload, fix};
use super::{Fix, QuotaRaise, phrases, trial};
use crate::resources::scarcity;
use crate::volcano;

const FLAVORS_TRIED: usize = 3;
/// How often a raise is topped up because competitors took it.
const TOP_UPS: u32 = 12;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Nominal,
    BorrowingLimit,
    Capability,
}

#[derive(Clone)]
struct Raise {
    flavor: Name,
    resource: Name,
    field: Field,
    by: Amount,
    /// What the amounts in play are multiples of, so that a search need not go byte by byte.
    grain: Amount,
}

/// One fix for each flavor in which a raise helps.
pub(super) fn raise_quota(forks: &mut Forks, case: &WaitingWorkload) -> Result<Vec<Proposal>, BudgetSpent> {
    let (state, own) = (forks.state, &case.queued.cluster_queue);
    if let Some(queue) = state.object(Kind::ClusterQueue, &Key::global(own.clone())) {
        return raise_in(forks, case, queue);
    }
    // The capability that binds may be that of any Queue above its own.
    let mut found = Vec::new();
    for holder in state.quota_path(own) {
        if let Some(queue) = state.object(Kind::VolcanoQueue, &Key::global(volcano::queue_name(&holder.name))) {
            found.extend(raise_in(forks, case, queue)?);
        }
    }
    Ok(found)
}

fn raise_in(forks: &mut Forks, case: &WaitingWorkload, queue: &Object) -> Result<Vec<Proposal>, BudgetSpent> {
    let mut flavors: Vec<&Name> = Vec::new();
    for tried in case.queued.trial.flavors.iter().filter(|tried| !trial::shortfalls(tried).is_empty()) {
        let is_full = |placed: &usher_engine::explain::PlacementTrial| {
            placed.account.unplaceable.is_some() && placed.members.iter().all(|(_, flavor, _)| *flavor == tried.flavor)
        };
        if !flavors.contains(&&tried.flavor) && !case.queued.placements.iter().any(is_full) {
            flavors.push(&tried.flavor);
        }
    }
    let mut found: Vec<Proposal> = Vec::new();
    for flavor in flavors.into_iter().take(FLAVORS_TRIED) {
        let Some(mut raises) = enough(forks, queue, case.queued, flavor)? else { continue };
        trim(forks, queue, &mut raises)?;
        let changes = raised(queue, &raises);
        if found.iter().all(|(_, known)| *known != changes) {
            found.push((describe(queue, &raises), changes));
        }
    }
    Ok(found)
}

/// Raises by the shortfall, and then by what is still short once the competitors have had their turn.
fn enough(
    forks: &mut Forks,
    queue: &Object,
    queued: &Queued,
    flavor: &Name,
) -> Result<Option<Vec<Raise>>, BudgetSpent> {
    let mut raises = Vec::new();
    let mut grew = top_up(&mut raises, (forks.state, queue), queued, (flavor, 1));
    for round in 0..TOP_UPS {
        if !grew {
            break;
        }
        let (outcome, state) = forks.run(raised(queue, &raises))?;
        if outcome.admitted {
            return Ok(Some(raises));
        }
        let Some(queued) = state.diagnose(forks.key).and_then(|diagnosis| diagnosis.queued) else { break };
        grew = top_up(&mut raises, (&state, queue), &queued, (flavor, 1 << round));
    }
    Ok(None)
}

/// Adds the shortfalls, `times` over. Each search uses `flavor` if it can. Returns whether anything was short.
fn top_up(
    raises: &mut Vec<Raise>,
    (state, queue): (&State, &Object),
    queued: &Queued,
    (flavor, times): (&Name, i128),
) -> bool {
    let picked = trial::searches(&queued.trial).filter_map(|search| {
        let usable = search.iter().filter(|tried| tried.passed_over.is_none());
        usable.min_by_key(|tried| (tried.flavor != *flavor, !tried.chosen))
    });
    let mut grew = false;
    for (tried, short) in picked.flat_map(|tried| trial::shortfalls(tried).into_iter().map(move |short| (tried, short)))
    {
        let field = binding_field(state, queue, tried, short);
        let Ok(more) = Amount::try_from((short.needs - short.free) * times) else { continue };
        if value(&mut queue.clone(), &tried.flavor, &short.resource, field).is_none() {
            continue;
        }
        let same = |raise: &&mut Raise| {
            (&raise.flavor, &raise.resource, raise.field) == (&tried.flavor, &short.resource, field)
        };
        match raises.iter_mut().find(same) {
            Some(raise) => raise.by = raise.by.saturating_add(more),
            None => {
                let grain = [short.free, short.used, short.nominal].into_iter().fold(short.needs, common_divisor);
                let grain = Amount::try_from(grain).unwrap_or(1);
                raises.push(Raise {
                    flavor: tried.flavor.clone(),
                    resource: short.resource.clone(),
                    field,
                    by: more,
                    grain,
                });
            }
        }
        grew = true;
    }
    grew
}

/// The borrowing limit if that is all that stands between the queue and its cohort's unused quota.
fn binding_field(state: &State, queue: &Object, tried: &FlavorTrial, short: &ResourceTrial) -> Field {
    if queue.kind() == Kind::VolcanoQueue {
        return Field::Capability;
    }
    let path = state.quota_path(&queue.key.name);
    let slot = |depth: usize| {
        path.get(depth)?.slots.iter().find(|slot| (&slot.flavor, &slot.resource) == (&tried.flavor, &short.resource))
    };
    let binds = slot(0).zip(slot(1)).is_some_and(|(own, cohort)| {
        own.borrowing_limit.is_some() && cohort.free + (own.kept - own.used).max(0) >= short.needs
    });
    if binds { Field::BorrowingLimit } else { Field::Nominal }
}

/// Lowers each raise until none can lose a single unit.
fn trim(forks: &mut Forks, queue: &Object, raises: &mut Vec<Raise>) -> Result<(), BudgetSpent> {
    let (mut at, mut settled) = (0, 0);
    while settled < raises.len() {
        let Raise { by, grain, .. } = raises[at];
        let mut probe = |by: Amount| {
            let mut lower = raises.clone();
            lower[at].by = by;
            forks.admits(raised(queue, &lower))
        };
        if by == 0 || !probe(by - 1)? {
            settled += 1;
        } else {
            let grains = boundary((-1, (by - 1) / grain + 1), |grains| probe(grains * grain))?;
            let coarse = grains.saturating_mul(grain).min(by - 1);
            let is_least = coarse == 0 || !probe(coarse - 1)?;
            let least = if is_least {
                coarse
            } else {
                boundary(((coarse - grain).max(-1).min(coarse - 2), coarse - 1), &mut probe)?
            };
            (raises[at].by, settled) = (least, 0);
            continue;
        }
        at = (at + 1) % raises.len();
    }
    raises.retain(|raise| raise.by > 0);
    raises.sort_by_key(|raise| scarcity(&raise.resource));
    Ok(())
}

fn raised(queue: &Object, raises: &[Raise]) -> Vec<Change> {
    let mut queue = queue.clone();
    for raise in raises {
        if let Some(value) = value(&mut queue, &raise.flavor, &raise.resource, raise.field) {
            *value = value.saturating_add(raise.by);
        }
    }
    vec![Change::Apply(queue)]
}

fn value<'q>(queue: &'q mut Object, flavor: &Name, resource: &Name, field: Field) -> Option<&'q mut Amount> {
    match &mut queue.spec {
        Spec::ClusterQueue(spec) => spec.groups.iter_mut().find_map(|group| {
            let at = group.resources.iter().position(|covered| covered == resource)?;
            let quota = &mut group.flavors.iter_mut().find(|quotas| quotas.flavor == *flavor)?.quotas[at];
            if field == Field::Nominal { Some(&mut quota.nominal) } else { quota.borrowing_limit.as_mut() }
        }),
        Spec::VolcanoQueue(spec) => spec.capability.contains(resource).then(|| spec.capability.entry(resource)),
        _ => None,
    }
}

fn describe(queue: &Object, raises: &[Raise]) -> Fix {
    let view = |raise: &Raise| {
        let from = value(&mut queue.clone(), &raise.flavor, &raise.resource, raise.field).map_or(0, |from| *from);
        let field = match raise.field {
            Field::Nominal => "nominalQuota",
            Field::BorrowingLimit => "borrowingLimit",
            Field::Capability => "capability",
        };
        QuotaRaise {
            queue: queue.key.name.to_string(),
            flavor: raise.flavor.to_string(),
            resource: raise.resource.to_string(),
            field: field.to_owned(),
            from: format_amount(&raise.resource, from.into()),
            to: format_amount(&raise.resource, from.saturating_add(raise.by).into()),
        }
    };
    let quotas: Vec<QuotaRaise> = raises.iter().map(view).collect();
    let parts = raises.iter().zip(&quotas).enumerate().map(|(at, (raise, quota))| {
        let by = format!("by {} (to {})", phrases::amount(&raise.resource, raise.by.into()), quota.to);
        match at.checked_sub(1).map(|last| &raises[last]) {
            Some(last) if (&last.flavor, last.field) == (&raise.flavor, raise.field) => by,
            _ if raise.field == Field::Capability => format!("the capability of {} {by}", quota.queue),
            _ => format!("the {} of {} in flavor {} {by}", quota.field, quota.queue, quota.flavor),
        }
    });
    let message = format!("raise {}", phrases::joined(parts));
    Fix { quotas, ..fix("RaiseQuota", message) }
}

fn common_divisor(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { common_divisor(b, a % b) }
}
