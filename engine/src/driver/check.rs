//! What must hold of a new cycle before it is logged. It shares no reasoning with the code that decides.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use crate::model::{Admission, Amount, Assignment, Effect, Key, Name};
use crate::quota::{CellId, Ledger};
use crate::state::{Entry, Phase, State, WorkloadId};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Fault {
    #[error("{0} does not exist, or is not in a state for what is done to it")]
    WrongState(Key),
    #[error("{0} is given more {1} than the quota has")]
    Quota(Key, Name),
    #[error("{0} is given more than node {1} has")]
    Node(Key, Name),
}

/// A workload that is given room, with what it had before.
pub(super) type Grant = (WorkloadId, Option<Arc<Admission>>);

/// Takes the state before the cycle.
pub(super) fn subjects(state: &State, effects: &[Effect]) -> Result<SmallVec<[Grant; 2]>, Fault> {
    let (mut grants, mut evicted) = (SmallVec::<[Grant; 2]>::new(), Vec::new());
    for effect in effects {
        let Some(key) = effect.workload() else { continue };
        let id = state.workloads.find(key).filter(|&id| suits(effect, &state.workloads[id]));
        let id = id.ok_or_else(|| Fault::WrongState(key.clone()))?;
        match effect {
            Effect::Admit { .. } | Effect::Amend { .. } => {
                grants.push((id, state.workloads[id].status.reservation.as_ref().map(|held| held.admission.clone())));
            }
            Effect::Evict { .. } | Effect::Shrink(_) => evicted.push(id),
            _ => {}
        }
    }
    grants.sort_unstable_by_key(|(id, _)| *id);
    evicted.sort_unstable();
    let granted_twice = grants.windows(2).find(|pair| pair[0].0 == pair[1].0).map(|pair| pair[0].0);
    let twice = granted_twice.or(evicted.windows(2).find(|pair| pair[0] == pair[1]).map(|pair| pair[0]));
    twice.map_or(Ok(grants), |id| Err(Fault::WrongState(state.workloads[id].key().clone())))
}

/// Takes the state after the cycle. Only what a grant added to can be overdrawn by it.
pub(super) fn room(state: &State, grants: &[Grant]) -> Result<(), Fault> {
    for (id, before) in grants {
        let entry = &state.workloads[*id];
        let (Some(admission), Some(held)) = (entry.admission(), &entry.links.held) else { continue };
        let mut slots = held.charges.iter().map(|&(slot, _)| slot as usize);
        for (index, now) in admission.pod_sets.iter().enumerate() {
            let was = before.as_ref().and_then(|before| before.pod_set(index, &now.name));
            for (charge, slot) in now.charges.iter().zip(&mut slots) {
                let queue = state.queues[held.queue].in_tree.filter(|_| charge.amount > amount(was, &charge.resource));
                if queue.is_some_and(|queue| is_overdrawn(state, queue.tree, queue.first_cell + slot)) {
                    return Err(Fault::Quota(entry.key().clone(), charge.resource.clone()));
                }
            }
            if let Some(node) = overdrawn_node(state, now, was) {
                return Err(Fault::Node(entry.key().clone(), node.clone()));
            }
        }
    }
    Ok(())
}

fn suits(effect: &Effect, entry: &Entry) -> bool {
    let (phase, is_queued) = (entry.status.phase(), entry.links.class.is_some());
    match effect {
        Effect::Admit { .. } => phase == Phase::Pending && is_queued,
        Effect::Amend { .. } | Effect::Evict { .. } => matches!(phase, Phase::QuotaReserved | Phase::Admitted),
        Effect::Shrink(_) => phase == Phase::Admitted,
        Effect::Release { .. } => phase == Phase::Evicting || entry.resize().is_some(),
        Effect::Requeue { .. } => entry.status.not_before.is_some(),
        Effect::Wait { .. } | Effect::Scan { .. } | Effect::Retry(_) | Effect::Unreserve(_) => is_queued,
        Effect::Reserve(_) => phase == Phase::Pending && is_queued,
        Effect::Sample => true,
    }
}

fn amount(held: Option<&Assignment>, resource: &Name) -> Amount {
    held.iter()
        .flat_map(|held| &held.charges)
        .find(|charge| charge.resource == *resource)
        .map_or(0, |charge| charge.amount)
}

/// As in Kueue, a cycle may count on the quota of workloads that have been told to stop.
fn is_overdrawn(state: &State, tree: usize, cell: CellId) -> bool {
    let mut ledger = Ledger::over(&state.cohort_trees.all()[tree].quota);
    if !ledger.draws_past_a_limit(cell) {
        return false;
    }
    for member in &ledger.tree.members {
        let holders = member.queue.iter().flat_map(|&queue| &state.queues[queue].holders);
        for held in
            holders.take_while(|holder| !holder.running).flat_map(|holder| &state.workloads[holder.id].links.held)
        {
            for &(slot, amount) in &held.charges {
                ledger.charge(member.cells.start + slot as usize, -i128::from(amount));
            }
        }
        for entry in member
            .queue
            .iter()
            .flat_map(|&queue| &state.queues[queue].elastic)
            .map(|holder| &state.workloads[holder.id])
        {
            let stopping = entry.status.reservation.as_ref().and_then(|held| held.shrinking()).and(entry.resize());
            for (slot, amount) in stopping.map(|resize| entry.part_beyond(&resize.running).charges).unwrap_or_default()
            {
                ledger.charge(member.cells.start + slot as usize, -i128::from(amount));
            }
        }
    }
    ledger.draws_past_a_limit(cell)
}

fn overdrawn_node<'a>(state: &State, now: &'a Assignment, was: Option<&Assignment>) -> Option<&'a Name> {
    let placement = now.placement.placement()?;
    let mut had: HashMap<&Name, u32> = HashMap::default();
    for run in was
        .and_then(|was| was.placement.placement())
        .into_iter()
        .flat_map(|placement| &placement.runs)
        .filter(|run| !run.done)
    {
        *had.entry(&run.node).or_default() += run.pods;
    }
    let added = placement.runs.iter().filter(|run| !run.done).filter(|run| match had.get_mut(&run.node) {
        Some(left) => {
            let stayed = run.pods.min(*left);
            *left -= stayed;
            stayed < run.pods
        }
        None => true,
    });
    state.fleet.first_overdrawn(added.map(|run| &run.node), &placement.per_pod)
}
