//! Why a workload was evicted, from the cycle that did it.

use usher_engine::State;
use usher_engine::explain::HeadAccount;
use usher_engine::model::{
    Body, Cycle, Effect, Eviction, EvictionReason, Key, PreemptionCause, Quantity, Reservation, Seq, Timestamp,
    nanos_per_amount,
};
use usher_store::Target;

use super::cycle::{RedecidedCycle, unless_gone};
use super::mentions::Mentions;
use super::{Listed, LostWork, Preemptor, Victim, WhyEvicted, phrases, trial};
use crate::view::EvictionView;
use crate::{Result, Scope};

const VICTIMS_LISTED: usize = 100;

/// `None` if no cycle in the log decided it.
pub(super) fn evicted(mentions: &Mentions, eviction: &Eviction, at: Seq, scope: &Scope) -> Result<Option<WhyEvicted>> {
    let then = mentions.past.history().locate(Target::Time(eviction.at)).map_err(Into::into);
    let Some(then) = unless_gone(then)? else { return Ok(None) };
    let is_it = |effect: &Effect| matches!(effect, Effect::Evict { workload, eviction: logged } if workload == mentions.key && **logged == *eviction);
    for record in mentions.back_from(then.seq().min(at))? {
        let record = record?;
        if let Body::Cycle(cycle) = &record.body
            && cycle.effects.iter().any(is_it)
        {
            let redecided = RedecidedCycle::of(mentions.past, &record, cycle)?;
            return Ok(Some(explain(mentions.key, eviction, cycle, redecided, scope)));
        }
    }
    Ok(None)
}

pub(super) fn victims_of<'c>(cycle: &'c Cycle, preemptor: &'c Key) -> impl Iterator<Item = (&'c Key, PreemptionCause)> {
    cycle.effects.iter().filter_map(move |effect| {
        let Effect::Evict { workload, eviction } = effect else { return None };
        let EvictionReason::Preempted { cause, by } = &eviction.reason else { return None };
        (by == preemptor).then_some((workload, *cause))
    })
}

pub(super) fn victims(before: &State, cycle: &Cycle, preemptor: &Key, scope: &Scope) -> Listed<Victim> {
    Listed::up_to(VICTIMS_LISTED, victims_of(cycle, preemptor), |(key, cause)| trial::victim(before, key, cause, scope))
}

fn explain(
    key: &Key,
    eviction: &Eviction,
    cycle: &Cycle,
    redecided: Result<RedecidedCycle, crate::view::Reason>,
    scope: &Scope,
) -> WhyEvicted {
    let EvictionView { reason, cause, message, time, .. } = EvictionView::of(eviction, scope);
    let mut why = WhyEvicted { cycle: cycle.number, time, reason, cause, message, ..WhyEvicted::default() };
    let redecided = match redecided {
        Ok(redecided) => redecided,
        Err(unexplained) => return WhyEvicted { unexplained: Some(unexplained), ..why },
    };
    let held = redecided.before.workload(key).and_then(|live| live.status().reservation.as_deref());
    why.lost = held.and_then(|held| lost(held, eviction.at));
    if let EvictionReason::Preempted { by, .. } = &eviction.reason {
        why.victims = victims(&redecided.before, cycle, by, scope);
        why.preemptor = redecided.head(by).map(|head| preemptor(head, scope));
        why.spared = redecided.head(by).map(|head| trial::spared(&head.trial, scope)).unwrap_or_default();
    }
    why
}

fn preemptor(head: &HeadAccount, scope: &Scope) -> Preemptor {
    let (workload, queue, priority) = (scope.name(&head.workload), &head.cluster_queue, head.priority);
    let for_quota = head.trial.unplaced.is_none().then(|| trial::main_shortfall(&head.trial)).flatten();
    let lacked =
        for_quota.map_or_else(|| "had the quota, but no room on the nodes".to_owned(), |short| format!("was {short}"));
    let message = format!("{workload} (ClusterQueue {queue}, priority {priority}) {lacked}");
    Preemptor { workload, cluster_queue: queue.to_string(), priority, message }
}

fn lost(held: &Reservation, until: Timestamp) -> Option<LostWork> {
    let span = until.since(held.admitted_at?);
    let seconds = |resource: &str, amount: i128| {
        let per_unit = Quantity::NANOS_PER_UNIT / nanos_per_amount(resource);
        u64::try_from(amount.unsigned_abs().saturating_mul(span.0.into()) / per_unit / 1000).unwrap_or(u64::MAX)
    };
    let totals = trial::totals(&held.admission);
    let ran_for = phrases::duration(span);
    let mut message = format!("it had run for {ran_for}");
    if let Some(&(resource, amount)) = totals.first() {
        message += &format!(" on {}", phrases::amount(resource, amount));
        let tenths = seconds(resource, amount).saturating_add(180) / 360;
        if let Some(unit) = phrases::unit(resource).filter(|_| tenths > 0) {
            message += &format!(", which is {}.{} {unit}-hours", tenths / 10, tenths % 10);
        }
    }
    let resource_seconds =
        totals.iter().map(|&(resource, sum)| (resource.to_string(), seconds(resource, sum))).collect();
    Some(LostWork { ran_for, resource_seconds, message })
}
