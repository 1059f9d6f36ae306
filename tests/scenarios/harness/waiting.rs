//! Once cycles have stopped, nothing waits that a fresh evaluation would admit, unless a stated rule blocks it.

use std::ops::Bound::Unbounded;

use usher_engine::explain::{HeadAccount, HeadOutcome, Queued};
use usher_engine::model::{Effect, Fact, WaitReason};
use usher_engine::{Live, State};

use super::Log;

pub(super) fn check(state: &State, log: &Log) {
    for live in state.workloads(Unbounded).filter(|live| live.is_queued() && !state.settings().observe) {
        let key = &live.workload().key;
        let queued = state.diagnose(key).and_then(|diagnosis| diagnosis.queued).expect("it waits in a ClusterQueue");
        let never_fits = state.never_fits(key);
        assert_eq!(never_fits, queued.never_fits, "of {key}");
        if queued.reason.is_none() {
            assert_eq!(never_fits, None, "{key} fits now");
            let blocked = is_barred(&queued)
                || is_behind_a_head(state, live, &queued)
                || stays_parked(state, log, live)
                || waits_under_a_policy(state, live, &queued);
            assert!(blocked, "{key} fits but waits, with {:?} and {queued:#?}", live.verdict());
        }
    }
}

fn is_barred(queued: &Queued) -> bool {
    queued.inactive.is_some()
        || !queued.namespace_selected
        || queued.violation.is_some()
        || queued.overflow.is_some()
        || queued.unready > 0
}

/// A head that stays in the running holds back its own queue, and keeps the room that it reserves from others.
fn is_behind_a_head(state: &State, live: Live, queued: &Queued) -> bool {
    let competes =
        |other: Live| other.workload().key != live.workload().key && other.verdict().is_some() && !other.is_parked();
    let is_asleep = || state.facts().any(|fact| matches!(fact, Fact::Tree(_, status) if status.asleep));
    let as_head = match live.verdict().map(|verdict| verdict.reason) {
        Some(WaitReason::WaitingForVictims) => any_is_evicting(state),
        Some(WaitReason::LostToEarlierHead) => state.workloads(Unbounded).any(competes),
        Some(WaitReason::WaitingForPodsReady) | None => false,
        // Its flavor search went round in a circle, or its nodes are held for a preemptor.
        Some(_) => is_asleep() || any_is_evicting(state),
    };
    !live.is_parked() && (queued.head.is_some() || as_head)
}

/// It was parked while victims were still to stop, by a flavor search that resumed after a lost flavor, or over nodes
/// that an earlier head of its tree reserved.
fn stays_parked(state: &State, log: &Log, live: Live) -> bool {
    let Some(verdict) = live.verdict().filter(|_| live.is_parked()) else { return false };
    let mut effects = log.cycles().filter(|cycle| cycle.number == verdict.cycle).flat_map(|cycle| &cycle.effects);
    let heads = &log.heads[verdict.cycle as usize - 1];
    let own = heads.iter().position(|head| Some(&head.cluster_queue) == live.cluster_queue()).unwrap_or(0);
    let reserved = |head: &HeadAccount| {
        head.tree == heads[own].tree && head.outcome != HeadOutcome::Admitted && head.trial.nodes.is_some()
    };
    any_is_evicting(state)
        || effects.any(|effect| matches!(effect, Effect::Scan { .. }))
        || heads[..own].iter().any(reserved)
}

/// It is to be tried again for a cause that time removes, or the head of its strict queue is parked.
fn waits_under_a_policy(state: &State, live: Live, queued: &Queued) -> bool {
    let has_timer = |other: Live| other.status().retry_at.is_some() && other.verdict() == live.verdict();
    (live.is_parked() && state.workloads(Unbounded).any(has_timer))
        || (state.has_policy() && queued.strict && queued.ahead > 0)
}

fn any_is_evicting(state: &State) -> bool {
    state.workloads(Unbounded).any(|live| {
        live.status().reservation.as_ref().is_some_and(|held| held.eviction.is_some() || held.shrinking().is_some())
    })
}
