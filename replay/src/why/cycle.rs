//! A logged cycle, decided again with the recorder on.

use std::sync::Arc;

use usher_engine::State;
use usher_engine::explain::{HeadAccount, HeadOutcome, OrderRule};
use usher_engine::model::{Cycle, Effect, Key, Record, WaitReason};
use usher_manifests::format_time;

use super::{CompetingHead, CycleHeads, Listed, Precedence, phrases, trial};
use crate::codes::ReasonCode;
use crate::query::logged_cycle;
use crate::view::Reason;
use crate::words::{self, counted};
use crate::{Error, Past, Result, Scope, volcano};

const HEADS_LISTED: usize = 200;

/// A cycle's competing heads in the order in which they were handled, with what each got and why.
pub fn cycle_account(past: &Past, number: u64, scope: &Scope) -> Result<CycleHeads> {
    let (record, cycle) = logged_cycle(past, number)?;
    let (before, heads, unexplained) = match RedecidedCycle::of(past, &record, &cycle)? {
        Ok(redecided) => (redecided.before, redecided.heads, None),
        Err(why) => (Arc::default(), Vec::new(), Some(why)),
    };
    let admitted = heads.iter().filter(|head| head.outcome == HeadOutcome::Admitted).count();
    let summary = match &unexplained {
        Some(why) => format!("Cycle {number} cannot be explained: {}.", why.message),
        None if cycle.effects.iter().all(|effect| matches!(effect, Effect::Reserve(_) | Effect::Unreserve(_)))
            && heads.is_empty() =>
        {
            format!("Cycle {number} settled who has a reservation.")
        }
        None if heads.is_empty() => format!("Cycle {number} was upkeep, in which no workloads compete."),
        None => format!("Cycle {number} tried {} and admitted {admitted}.", counted(heads.len() as u64, "workload")),
    };
    let heads = Listed::up_to(HEADS_LISTED, &heads, |account| head(&before, account, scope));
    Ok(CycleHeads { cycle: number, seq: record.seq, time: format_time(record.time), summary, unexplained, heads })
}

pub(super) struct RedecidedCycle {
    pub(super) seq: u64,
    pub(super) before: Arc<State>,
    pub(super) heads: Vec<HeadAccount>,
}

impl RedecidedCycle {
    /// The inner error says why there is no account to give.
    pub(super) fn numbered(past: &Past, number: u64) -> Result<Result<RedecidedCycle, Reason>> {
        match unless_gone(logged_cycle(past, number))? {
            Some((record, cycle)) => RedecidedCycle::of(past, &record, &cycle),
            None => Ok(Err(pruned())),
        }
    }

    pub(super) fn of(past: &Past, record: &Record, cycle: &Cycle) -> Result<Result<RedecidedCycle, Reason>> {
        let Some(before) = unless_gone(past.state_at(record.seq - 1))? else { return Ok(Err(pruned())) };
        let account = before.decide_with_account();
        Ok(if account.effects == cycle.effects {
            Ok(RedecidedCycle { seq: record.seq, before, heads: account.heads })
        } else {
            Err((ReasonCode::Diverged, "deciding it again gives another result; run `usher verify`".to_owned()).into())
        })
    }

    pub(super) fn head(&self, key: &Key) -> Option<&HeadAccount> {
        self.heads.iter().find(|head| head.workload == *key)
    }
}

/// `None` for what lies before the start of a pruned log or a bundle.
pub(super) fn unless_gone<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Store(usher_store::Error::Gone { .. })) => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn head(before: &State, account: &HeadAccount, scope: &Scope) -> CompetingHead {
    let tried = &account.trial;
    let (reason, message) = match account.outcome {
        HeadOutcome::Admitted => {
            let mut chosen: Vec<_> = tried.flavors.iter().filter(|f| f.chosen).map(|f| f.flavor.to_string()).collect();
            chosen.sort();
            chosen.dedup();
            chosen.retain(|flavor| !volcano::is_flavor(flavor));
            let on = if chosen.is_empty() { String::new() } else { format!(" on {}", phrases::joined(chosen)) };
            (ReasonCode::Admitted, format!("admitted{on}{}", if tried.borrow_level > 0 { ", borrowing" } else { "" }))
        }
        HeadOutcome::Waiting(reason) => {
            let (code, sentence) = words::wait_reason(reason);
            let exact = match reason {
                WaitReason::InsufficientQuota => trial::main_shortfall(tried),
                WaitReason::WaitingForVictims if !tried.victims.is_empty() => {
                    Some(format!("preempts {}", counted(tried.victims.len() as u64, "workload")))
                }
                _ => None,
            };
            (code, exact.unwrap_or(sentence))
        }
    };
    CompetingHead {
        workload: scope.name(&account.workload),
        cluster_queue: account.cluster_queue.to_string(),
        priority: account.priority,
        queued: format_time(account.queue_time),
        share: account.share.and_then(|share| share.thousandths()),
        reason,
        message,
        order: account
            .ahead_of
            .as_ref()
            .map(|ahead_of| precedence(before, &account.workload, ahead_of, "the cycle", scope)),
        // They would tell of its PodSets and selectors.
        flavors: if scope.sees(usher_engine::model::Kind::Workload, &account.workload) {
            trial::flavors(tried)
        } else {
            Vec::new()
        },
        victims: Listed::of(&tried.victims, |(key, _)| scope.name(key)),
    }
}

pub(super) fn precedence(
    state: &State,
    own: &Key,
    (other, rule): &(Key, OrderRule),
    within: &str,
    scope: &Scope,
) -> Precedence {
    let ((reason, mut because), before) = (phrases::order_rule(*rule), scope.name(other));
    let created = |key| state.workload(key).map(|live| live.status().created);
    if *rule == OrderRule::QueuedEarlier && created(own) >= created(other) {
        because = "an eviction had sent the other to the back of the queue";
    }
    Precedence { reason, message: format!("in {within} it went before {before}: {because}"), before }
}

fn pruned() -> Reason {
    (ReasonCode::Pruned, "that cycle is older than the start of this log".to_owned()).into()
}
