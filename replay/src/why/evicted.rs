//! Why a workload was evicted or shrunk, from the cycle that did it.

use usher_engine::State;
use usher_engine::explain::HeadAccount;
use usher_engine::model::{
    Admission, Body, Cycle, Effect, Eviction, EvictionReason, Key, PreemptionCause, Quantity, Record, Seq, Span,
    nanos_per_amount,
};
use usher_store::Target;

use super::cycle::{RedecidedCycle, unless_gone};
use super::mentions::Mentions;
use super::root_cause::root_causes;
use super::{Listed, LostWork, Preemptor, Victim, WhyEvicted, phrases, resized, trial};
use crate::view::EvictionView;
use crate::{Result, Scope, words};

const VICTIMS_LISTED: usize = 100;

/// `None` if no cycle in the log decided it.
pub(super) fn evicted(mentions: &Mentions, eviction: &Eviction, at: Seq, scope: &Scope) -> Result<Option<WhyEvicted>> {
    let then = mentions.past.history().locate(Target::Time(eviction.at)).map_err(Into::into);
    let Some(then) = unless_gone(then)? else { return Ok(None) };
    // Its deadline may have been brought forward since.
    let is_same = |logged: &Eviction| (&logged.reason, logged.at) == (&eviction.reason, eviction.at);
    let is_it = |effect: &Effect| matches!(effect, Effect::Evict { workload, eviction: logged } if workload == mentions.key && is_same(logged));
    for record in mentions.back_from(then.seq().min(at))? {
        let record = record?;
        if let Body::Cycle(cycle) = &record.body
            && cycle.effects.iter().any(is_it)
        {
            return explain(mentions, &record, scope);
        }
    }
    Ok(None)
}

pub(super) fn victims_of<'c>(
    cycle: &'c Cycle,
    preemptor: &'c Key,
) -> impl Iterator<Item = (&'c Effect, &'c Key, PreemptionCause)> {
    cycle.effects.iter().filter_map(move |effect| {
        let EvictionReason::Preempted { cause, by } = &effect.eviction()?.reason else { return None };
        (by == preemptor).then_some((effect, effect.workload()?, *cause))
    })
}

pub(super) fn victims(before: &State, cycle: &Cycle, preemptor: &Key, scope: &Scope) -> Listed<Victim> {
    Listed::up_to(VICTIMS_LISTED, victims_of(cycle, preemptor), |(effect, key, cause)| {
        let kept = before.workload(key).and_then(|live| staying(&*live.holding()?, effect));
        trial::victim(before, key, (cause, kept.map(|kept| kept.pods())), scope)
    })
}

/// `None` unless the record is a cycle that tells the workload to stop, or some of its pods.
pub(super) fn explain(mentions: &Mentions, record: &Record, scope: &Scope) -> Result<Option<WhyEvicted>> {
    let Body::Cycle(cycle) = &record.body else { return Ok(None) };
    let mut own = cycle.effects.iter().filter(|effect| effect.workload() == Some(mentions.key));
    let Some((effect, eviction)) = own.find_map(|effect| Some((effect, effect.eviction()?))) else { return Ok(None) };
    let EvictionView { reason, cause, message, time, .. } = EvictionView::of(eviction, scope);
    let mut why = WhyEvicted { cycle: cycle.number, time, reason, cause, message, ..WhyEvicted::default() };
    if matches!(effect, Effect::Shrink(_)) {
        why.message = took("some of its pods", &eviction.reason, scope);
    }
    let redecided = match RedecidedCycle::of(mentions.past, record, cycle)? {
        Ok(redecided) => redecided,
        Err(unexplained) => return Ok(Some(WhyEvicted { unexplained: Some(unexplained), ..why })),
    };
    if let Some(live) = redecided.before.workload(mentions.key)
        && let Some((held, holding)) = live.status().reservation.as_deref().zip(live.holding())
    {
        let kept = staying(&holding, effect);
        if let Some(kept) = &kept {
            why.message = took(&words::part(holding.pods() - kept.pods(), holding.pods()), &eviction.reason, scope);
        }
        let has_grown = resized::has_grown(mentions, held, record.seq - 1)?;
        why.lost = held.admitted_at.map(|since| lost((&holding, kept.as_ref()), eviction.at.since(since), has_grown));
    }
    why.root_causes = root_causes(mentions.past, &redecided.before, mentions.key, eviction, scope)?;
    if let EvictionReason::Preempted { by, .. } = &eviction.reason {
        why.victims = victims(&redecided.before, cycle, by, scope);
        why.preemptor = redecided.head(by).map(|head| preemptor(head, scope));
        why.spared = redecided.head(by).map(|head| trial::spared(&head.trial, scope)).unwrap_or_default();
    }
    Ok(Some(why))
}

/// `None` unless the effect is a shrink.
fn staying(holding: &Admission, effect: &Effect) -> Option<Admission> {
    if let Effect::Shrink(shrink) = effect { Some(holding.cut(&shrink.running)) } else { None }
}

fn took(pods: &str, reason: &EvictionReason, scope: &Scope) -> String {
    match reason {
        EvictionReason::Preempted { cause, by } => {
            format!("{} preempted {pods} {}", scope.name(by), words::preemption_cause(*cause).1)
        }
        EvictionReason::Replaced => format!("an edit replaced {pods}"),
        other => words::eviction(other, scope).1,
    }
}

fn preemptor(head: &HeadAccount, scope: &Scope) -> Preemptor {
    let (workload, queue, priority) = (scope.name(&head.workload), &head.cluster_queue, head.priority);
    let for_quota = head.trial.unplaced.is_none().then(|| trial::main_shortfall(&head.trial)).flatten();
    let lacked =
        for_quota.map_or_else(|| "had the quota, but no room on the nodes".to_owned(), |short| format!("was {short}"));
    let named = phrases::queue(queue, trial::is_volcano(&head.trial));
    let message = format!("{workload} ({named}, priority {priority}) {lacked}");
    Preemptor { workload, cluster_queue: queue.to_string(), priority, message }
}

/// Of a workload that has grown, not all the pods ran for the whole `span`.
fn lost((held, kept): (&Admission, Option<&Admission>), span: Span, has_grown: bool) -> LostWork {
    let seconds = |resource: &str, amount: i128| {
        let per_unit = Quantity::NANOS_PER_UNIT / nanos_per_amount(resource);
        u64::try_from(amount.unsigned_abs().saturating_mul(span.0.into()) / per_unit / 1000).unwrap_or(u64::MAX)
    };
    let (mut totals, stay) = (trial::totals(held), kept.map(trial::totals).unwrap_or_default());
    for (resource, sum) in &mut totals {
        *sum -= stay.iter().find(|(other, _)| other == resource).map_or(0, |(_, stays)| *stays);
    }
    totals.retain(|&(_, sum)| sum > 0);
    let at_most = if has_grown { "at most " } else { "" };
    let ran_for = phrases::duration(span);
    let mut message = match kept {
        Some(_) => format!("those pods had run for {at_most}{ran_for}"),
        None => format!("it had run for {ran_for}"),
    };
    if let Some(&(resource, amount)) = totals.first() {
        message += &format!(" on {}", phrases::amount(resource, amount));
        let tenths = seconds(resource, amount).saturating_add(180) / 360;
        if let Some(unit) = phrases::unit(resource).filter(|_| tenths > 0) {
            message += &format!(", which is {at_most}{}.{} {unit}-hours", tenths / 10, tenths % 10);
        }
    }
    let resource_seconds =
        totals.iter().map(|&(resource, sum)| (resource.to_string(), seconds(resource, sum))).collect();
    LostWork { ran_for, resource_seconds, message }
}
