//! Why a workload was given quota, from the account of the cycle that gave it.

use usher_engine::State;
use usher_engine::explain::{FlavorTrial, HeadAccount, Trial};
use usher_engine::model::{Admission, Body, Effect, Reservation, Seq};
use usher_manifests::{format_amount, format_time};

use super::cycle::{self, RedecidedCycle};
use super::mentions::Mentions;
use super::trigger::trigger;
use super::{Listed, Loan, Precedence, QuotaMove, Victim, WhyAdmitted, evicted, nodes, phrases, policy, trial};
use crate::codes::{QueueKind, ReasonCode};
use crate::resources::scarcity;
use crate::view::AdmissionView;
use crate::words::counted;
use crate::{Result, Scope, volcano};

/// `None` if the admission was adopted.
pub(super) fn admitted(mentions: &Mentions, held: &Reservation, scope: &Scope) -> Result<Option<WhyAdmitted>> {
    let Some(number) = held.cycle else { return Ok(None) };
    let bare = WhyAdmitted {
        cycle: number,
        time: format_time(held.at),
        message: format!("cycle {number} admitted it, and its admission is now {}", grant(&held.running())),
        admission: AdmissionView::held(held),
        ..WhyAdmitted::default()
    };
    let redecided = match RedecidedCycle::numbered(mentions.past, number)? {
        Ok(redecided) => redecided,
        Err(why) => return Ok(Some(WhyAdmitted { unexplained: Some(why), ..bare })),
    };
    let Some(own) = redecided.head(mentions.key) else { return Ok(Some(bare)) };
    let after = mentions.past.state_at(redecided.seq)?;
    let given = after.workload(mentions.key).and_then(|live| live.status().reservation.as_deref()).unwrap_or(held);
    Ok(Some(WhyAdmitted {
        message: format!("cycle {number} gave it {}", grant(&given.admission)),
        trigger: trigger(mentions, &redecided.before, &own.cluster_queue, scope)?,
        order: order(&redecided.before, own, scope),
        heads: Listed::of(redecided.heads.iter().filter(|head| head.tree == own.tree), |head| {
            cycle::head(&redecided.before, head, scope)
        }),
        flavors: trial::flavors(&own.trial),
        quota: quota_moves(&redecided.before, &after, &given.admission),
        borrowed: loans(&own.trial),
        placement: nodes::choices(&own.trial),
        preempted: preempted(mentions, redecided.seq, scope)?,
        ..bare
    }))
}

/// "32 GPUs (h100) in ClusterQueue research".
pub(crate) fn grant(admission: &Admission) -> String {
    let pods: u64 = admission.pod_sets.iter().map(|held| u64::from(held.count)).sum();
    let forgone: u64 = admission.pod_sets.iter().map(|held| u64::from(held.forgone)).sum();
    let is_volcano = volcano::gave(admission);
    let queue = phrases::queue(&admission.cluster_queue, is_volcano);
    let Some(&(resource, sum)) = trial::totals(admission).first() else {
        return format!("{} in queue {}", counted(pods, "pod"), admission.cluster_queue);
    };
    let charges = admission.pod_sets.iter().flat_map(|held| &held.charges);
    let mut flavors: Vec<_> = charges.filter(|c| c.resource == *resource).map(|c| c.flavor.to_string()).collect();
    flavors.sort();
    flavors.dedup();
    let part = if forgone > 0 { format!(", for {pods} of its {} pods", pods + forgone) } else { String::new() };
    let flavors = if is_volcano { String::new() } else { format!(" ({})", flavors.join(", ")) };
    format!("{}{flavors} in {queue}{part}", phrases::amount(resource, sum))
}

fn order(before: &State, own: &HeadAccount, scope: &Scope) -> Vec<Precedence> {
    let mut order: Vec<_> = policy::passed(&own.trial, scope).collect();
    if let Some(queued) = before.diagnose(&own.workload).and_then(|diagnosis| diagnosis.queued) {
        if let Some(first) = queued.first_ahead.first() {
            let ahead = Listed { total: queued.ahead as u64, ..Listed::of(&queued.first_ahead, |key| scope.name(key)) };
            let has_claim = before.workload(&own.workload).is_some_and(|live| live.status().claim);
            let (reason, why) = if has_claim {
                (ReasonCode::RoomHeldForIt, "since its victims had stopped for it")
            } else {
                (ReasonCode::OthersSetAside, "which had been set aside")
            };
            let message = format!("in its queue it passed {}, {why}", phrases::some_of(&ahead));
            order.push(Precedence { reason, message, before: scope.name(first) });
        }
        order.extend(
            queued.behind.as_ref().map(|behind| cycle::precedence(before, &own.workload, behind, "its queue", scope)),
        );
    }
    order.extend(own.ahead_of.as_ref().map(|next| cycle::precedence(before, &own.workload, next, "the cycle", scope)));
    order
}

fn quota_moves(before: &State, after: &State, admission: &Admission) -> Vec<QuotaMove> {
    let queue = &admission.cluster_queue;
    let charges = || admission.pod_sets.iter().flat_map(|held| &held.charges).filter(|charge| charge.amount > 0);
    let mut moves = Vec::new();
    for (was, is) in before.quota_path(queue).into_iter().zip(after.quota_path(queue)) {
        for slot in &is.slots {
            let same = |flavor, resource| (flavor, resource) == (&slot.flavor, &slot.resource);
            if !charges().any(|charge| same(&charge.flavor, &charge.resource)) {
                continue;
            }
            let old = was.slots.iter().find(|old| (&old.flavor, &old.resource) == (&slot.flavor, &slot.resource));
            moves.push(QuotaMove {
                kind: QueueKind::of(is.is_cohort),
                name: is.name.to_string(),
                flavor: slot.flavor.to_string(),
                resource: slot.resource.to_string(),
                nominal: format_amount(&slot.resource, slot.total.max(0)),
                used_before: format_amount(&slot.resource, old.map_or(0, |old| old.used)),
                used_after: format_amount(&slot.resource, slot.used),
            });
        }
    }
    moves.sort_by_key(|moved| scarcity(&moved.resource));
    moves
}

fn loans(tried: &Trial) -> Vec<Loan> {
    // A later PodSet's needs include what earlier ones take of the same flavor.
    let chosen: Vec<&FlavorTrial> = tried.flavors.iter().filter(|flavor| flavor.chosen).collect();
    let mut borrowed: Vec<(_, _, _, i128)> = Vec::new();
    for flavor in chosen {
        for resource in &flavor.resources {
            let amount = resource.needs.min(resource.used + resource.needs - resource.nominal);
            let Some(cohort) = resource.borrows_from.as_ref().filter(|_| amount > 0) else { continue };
            borrowed.retain(|&(known, _, of, _)| (known, of) != (&flavor.flavor, &resource.resource));
            borrowed.push((&flavor.flavor, cohort, &resource.resource, amount));
        }
    }
    borrowed.sort_by_key(|&(flavor, cohort, resource, _)| (flavor, cohort, scarcity(resource)));
    let loans = borrowed.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).map(|parts| {
        let (flavor, cohort) = (parts[0].0, parts[0].1);
        let what = phrases::joined(parts.iter().map(|&(.., resource, amount)| phrases::amount(resource, amount)));
        let of = if volcano::is_flavor(flavor) { String::new() } else { format!(" ({flavor})") };
        Loan {
            cohort: cohort.to_string(),
            flavor: flavor.to_string(),
            amounts: parts
                .iter()
                .map(|&(.., resource, sum)| (resource.to_string(), format_amount(resource, sum)))
                .collect(),
            message: format!("it borrowed {what}{of} from {}", phrases::lender(cohort, flavor)),
        }
    });
    loans.collect()
}

/// Its victims since it last held quota.
fn preempted(mentions: &Mentions, admitted_at: Seq, scope: &Scope) -> Result<Listed<Victim>> {
    /// Each takes a state to be rebuilt, so the victims of earlier cycles are only counted.
    const CYCLES_DETAILED: usize = 3;
    let (mut all, mut detailed) = (Listed::default(), 0);
    for record in mentions.back_from(admitted_at - 1)? {
        let record = record?;
        let Body::Cycle(cycle) = &record.body else { continue };
        if cycle
            .effects
            .iter()
            .any(|effect| matches!(effect, Effect::Admit { workload, .. } if workload == mentions.key))
        {
            break;
        }
        let count = evicted::victims_of(cycle, mentions.key).count() as u64;
        all.total += count;
        if count > 0 && detailed < CYCLES_DETAILED {
            detailed += 1;
            let Some(before) = cycle::unless_gone(mentions.past.state_at(record.seq - 1))? else { continue };
            all.items.extend(evicted::victims(&before, cycle, mentions.key, scope).items);
        }
    }
    Ok(all)
}
