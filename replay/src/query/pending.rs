use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound;

use usher_engine::model::Kind;
use usher_engine::{Phase, State};

use crate::Scope;
use crate::codes::ReasonCode;
use crate::view::{PendingReason, PendingView, Waiting};

const EXAMPLES: usize = 3;

/// Looks at every workload that has not finished.
pub fn pending(state: &State, scope: &Scope) -> PendingView {
    let mut groups: BTreeMap<ReasonCode, PendingReason> = BTreeMap::new();
    for live in state.workloads(Bound::Unbounded) {
        let key = &live.workload().key;
        if live.status().phase() != Phase::Pending || !scope.sees(Kind::Workload, key) {
            continue;
        }
        let Some(Waiting { reason, message, .. }) = Waiting::of(live) else { continue };
        let group = groups.entry(reason).or_insert_with_key(|reason| PendingReason {
            reason: reason.clone(),
            message,
            ..PendingReason::default()
        });
        group.count += 1;
        if group.examples.len() < EXAMPLES {
            group.examples.push(key.to_string());
        }
    }
    let mut reasons: Vec<_> = groups.into_values().collect();
    reasons.sort_by_key(|group| Reverse(group.count));
    PendingView { total: reasons.iter().map(|group| group.count).sum(), reasons, at: state.position().seq }
}
