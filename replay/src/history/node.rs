//! What a node's failures did to the workloads on it.

use std::collections::BTreeSet;
use std::ops::Bound;

use usher_engine::model::{
    Admission, Amendment, Body, Effect, EvictionReason, Input, Key, Kind, Name, Object, Seq, Signal, Spec,
};

use super::standing::Standing;
use super::{Event, some_of};
use crate::{Past, Result, Scope};

/// Each costs a state, so only the latest are followed.
const FAILURES_FOLLOWED: usize = 16;
/// How many records after a failure are searched for what it did.
const AFTERMATH_LIMIT: u64 = 200_000;

/// `failures` are the records in which the node failed, and `until` is where the history ends.
pub(super) fn add_consequences(
    past: &Past,
    node: &Key,
    (failures, until): (&[Seq], Seq),
    scope: &Scope,
    events: &mut Vec<Event>,
) -> Result<()> {
    for (index, &failure) in failures.iter().enumerate().skip(failures.len().saturating_sub(FAILURES_FOLLOWED)) {
        let stranded = workloads_on(past, &node.name, failure - 1, scope)?;
        if let Some(event) = events.iter_mut().find(|event| event.seq == failure).filter(|_| !stranded.is_empty()) {
            event.related = stranded.iter().map(Key::to_string).collect();
            event.message += &format!(" while running {}", some_of(&event.related));
        }
        let end = failures.get(index + 1).copied().unwrap_or(until).min(failure + AFTERMATH_LIMIT);
        events.extend(aftermath(past, &node.name, stranded, (failure, end), scope)?);
    }
    events.sort_by_key(|event| event.seq);
    Ok(())
}

pub(super) fn current_status(object: &Object) -> Option<String> {
    let Spec::Node(node) = &object.spec else { return None };
    let cordon = if node.cordoned { " and cordoned" } else { "" };
    Some(format!("is {}{cordon}", if node.ready { "ready" } else { "not ready" }))
}

fn workloads_on(past: &Past, node: &Name, at: Seq, scope: &Scope) -> Result<BTreeSet<Key>> {
    let state = past.state_at(at)?;
    let placed = state
        .workloads(Bound::Unbounded)
        .filter(|live| live.status().reservation.as_ref().is_some_and(|held| uses(&held.admission, node)));
    Ok(placed.map(|live| live.workload().key.clone()).filter(|key| scope.sees(Kind::Workload, key)).collect())
}

fn aftermath(
    past: &Past,
    node: &Name,
    mut stranded: BTreeSet<Key>,
    (failure, end): (Seq, Seq),
    scope: &Scope,
) -> Result<Vec<Event>> {
    let mut events = Vec::new();
    for (_, entry) in (failure..end).zip(past.history().records_after(failure)?) {
        if stranded.is_empty() {
            break;
        }
        let record = entry?.record;
        match &record.body {
            Body::Cycle(cycle) => {
                for effect in &cycle.effects {
                    let (workload, by_the_failure) = match effect {
                        Effect::Amend { workload, admission, why } if !uses(admission, node) => {
                            (workload, *why == Amendment::NodesReplaced)
                        }
                        Effect::Evict { workload, eviction } => (
                            workload,
                            matches!(&eviction.reason, EvictionReason::NodeFailures { nodes } if nodes.contains(node)),
                        ),
                        _ => continue,
                    };
                    if stranded.remove(workload) && by_the_failure {
                        events.extend(Event::of_effect(&record, effect, Standing::Running, scope));
                    }
                }
            }
            Body::Input { input: Input::Signal { workload, signal: Signal::Finish(_) }, .. }
            | Body::Input { input: Input::Delete { kind: Kind::Workload, key: workload }, .. } => {
                stranded.remove(workload);
            }
            _ => {}
        }
    }
    Ok(events)
}

fn uses(admission: &Admission, node: &Name) -> bool {
    let placements = admission.pod_sets.iter().filter_map(|held| held.placement.placement());
    placements.flat_map(|placement| &placement.runs).any(|run| run.node == *node && !run.done)
}
