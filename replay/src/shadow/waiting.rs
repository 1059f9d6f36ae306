//! What usher would do next, if it took over.

use std::cmp::Reverse;

use usher_engine::model::EvictionReason;
use usher_engine::{Live, Phase, State};
use usher_manifests::format_time;

use super::Disagreement;
use super::fork::{Fork, visible};
use crate::codes::DisagreementKind;
use crate::view::AdmissionView;
use crate::why::grant;
use crate::{Scope, words};

/// With whether the engine was stopped before it had settled.
pub(super) fn differences(state: &State, scope: &Scope) -> (Vec<Disagreement>, bool) {
    let fork = Fork::settled(state, Vec::new());
    let compare = |live: Live| match live.status().phase() {
        Phase::Pending => admitted(live, &fork, scope),
        Phase::Admitted | Phase::QuotaReserved => disturbed(live, &fork, scope),
        Phase::Evicting | Phase::Finished | Phase::Inactive => None,
    };
    let at = state.position().seq;
    let mut found: Vec<_> = visible(state, scope).filter_map(compare).map(|one| Disagreement { at, ..one }).collect();
    found.sort_by_key(|one| (one.reason != DisagreementKind::WouldAdmit, Reverse(one.pods)));
    (found, fork.cut_short)
}

fn admitted(live: Live, fork: &Fork, scope: &Scope) -> Option<Disagreement> {
    let (workload, status) = (live.workload(), live.status());
    let admission = &fork.state().workload(&workload.key)?.status().reservation.as_ref()?.admission;
    let evicts: Vec<String> = fork.victims_of(&workload.key).map(|victim| scope.name(victim)).collect();
    let how = if admission.placements().next().is_some() { "place it, with" } else { "give it" };
    let after = match evicts.len() as u64 {
        0 => String::new(),
        victims => format!(", after preempting {}", words::counted(victims, "workload")),
    };
    let message = format!("it waits, and usher would {how} {}{after}", grant(admission));
    Some(Disagreement {
        since: format_time(status.waits_since()),
        proposed: Some(AdmissionView::of(admission)),
        evicts,
        ..Disagreement::about(workload, (DisagreementKind::WouldAdmit, message))
    })
}

fn disturbed(live: Live, fork: &Fork, scope: &Scope) -> Option<Disagreement> {
    let (workload, held) = (live.workload(), live.status().reservation.as_ref()?);
    let after = fork.state().workload(&workload.key)?.status().reservation.as_ref().map(|held| &held.admission);
    let words = match fork.evictions.iter().find(|(key, _)| *key == workload.key) {
        // Its preemptor's entry names it.
        Some((_, EvictionReason::Preempted { .. })) => return None,
        Some((_, reason)) => {
            (DisagreementKind::WouldEvict, format!("usher would evict it: {}", words::eviction(reason, scope).1))
        }
        None if after.is_some_and(|after| after.pods() > held.admission.pods()) => {
            let (runs, would) = (words::counted(held.admission.pods(), "pod"), grant(after?));
            (DisagreementKind::WouldGrow, format!("it runs {runs}, and usher would give it {would}"))
        }
        None if !held.failed_nodes.is_empty() && after != Some(&held.admission) => {
            (DisagreementKind::WouldMove, "usher would move its pods off the nodes that failed".to_owned())
        }
        None => return None,
    };
    Some(Disagreement {
        since: format_time(held.at),
        observed: Some(AdmissionView::held(held)),
        proposed: after.map(|admission| AdmissionView::of(admission)),
        evicts: fork.victims_of(&workload.key).map(|victim| scope.name(victim)).collect(),
        ..Disagreement::about(workload, words)
    })
}
