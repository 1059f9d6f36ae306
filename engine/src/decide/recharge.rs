//! Raises the admission of a workload whose pods have turned out larger than their templates.

use std::sync::Arc;

use crate::demand::PodShape;
use crate::model::{Admission, Amount, Assignment, Charge, Name, Placing};
use crate::placement::{Pods, WorkingNodes};
use crate::quota::Ledger;
use crate::state::{Entry, State};

/// In the same flavors and on the same nodes, which it charges. `None` if those lack the room.
pub(super) fn raised(state: &State, entry: &Entry, nodes: &mut WorkingNodes) -> Option<Arc<Admission>> {
    let (old, shape) = (entry.admission()?, state.shape_of(entry));
    let queue = &state.queues[entry.links.held.as_ref()?.queue];
    let in_tree = queue.in_tree?;
    let mut ledger = Ledger::over(&state.cohort_trees.all()[in_tree.tree].quota);
    let (mut new, mut trial) = (old.clone(), nodes.clone());
    for held in new.pod_sets.iter_mut().filter(|held| entry.status.actual_pod(&held.name).is_some()) {
        let Some(pod) = shape.pod_sets.iter().find(|pod| pod.name == held.name) else { continue };
        if state.covers(held, pod) {
            continue;
        }
        for Charge { resource, flavor, amount } in lacking(state, &old.cluster_queue, held, pod)? {
            let slot = queue.slots.iter().position(|slot| slot.resource == resource && slot.flavor == flavor)?;
            let cell = in_tree.first_cell + slot;
            ledger.fits(&[(cell, amount.into())]).then(|| ledger.charge(cell, amount.into()))?;
            match held.charges.iter_mut().find(|charge| charge.resource == resource) {
                Some(charge) => charge.amount += amount,
                None => held.charges.push(Charge { resource, flavor, amount }),
            }
        }
        held.charges.sort_by(|a, b| a.resource.cmp(&b.resource));
        if let Placing::Placed(placement) = &mut held.placement {
            let pods = Pods::named(&entry.workload, 0, &held.name);
            trial.remove(pods, placement);
            for (resource, &amount) in pod.on_node.iter() {
                let most = placement.per_pod.entry(resource);
                *most = amount.max(*most);
            }
            trial.fits([(pods, &*placement)].into_iter()).then(|| trial.add(pods, placement))?;
        }
    }
    *nodes = trial;
    Some(Arc::new(new))
}

/// `None` if such pods need another flavor.
fn lacking(state: &State, queue: &Name, held: &Assignment, pod: &PodShape) -> Option<Vec<Charge>> {
    let mut lacking = Vec::new();
    for (resource, &each) in pod.of_quota() {
        let has = held.charges.iter().find(|charge| charge.resource == *resource).map_or(0, |charge| charge.amount);
        let amount = each.checked_mul(Amount::from(held.count))? - has;
        if amount > 0 {
            let flavor = state.flavor_of(queue, held, resource)?.clone();
            lacking.push(Charge { resource: resource.clone(), flavor, amount });
        }
    }
    state.flavors_suit(held, pod).then_some(lacking)
}
