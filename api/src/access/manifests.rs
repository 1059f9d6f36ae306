//! What a sender's manifests may hold.

use usher_engine::State;
use usher_engine::model::{Change, Key, Kind, Object, Observed, Origin, Pod, PodPurpose, Spec, Workload};
use usher_manifests::{Batch, Item, Notice};

use super::{Principal, Role};
use crate::Problem;

/// Refuses what the sender may not do, and takes out, with a notice, what would let anyone jump a queue.
pub(crate) fn authorize(batch: &mut Batch, sender: &Principal, adopt: bool) -> Result<(), Problem> {
    // A job that names no queue is skipped where the sender could not queue it.
    batch.items.retain(|item| !item.change.needs_default_queue() || check_submitted(&item.change, sender).is_ok());
    for Item { change, location } in &mut batch.items {
        if sender.role != Role::Admin {
            check_submitted(change, sender).map_err(|problem| problem.at(location))?;
        }
        let Change::Submit { workload, observed } = change.stated_mut() else { continue };
        let mut notice = |workload: &Workload, field: &str, message: &str| {
            let (location, object) = (location.clone(), describe(workload));
            batch.notices.push(Notice { location, object, field: field.into(), message: message.into() });
        };
        if sender.role != Role::Admin && workload.created.take().is_some() {
            notice(workload, "metadata.creationTimestamp", "ignored, as only an admin may set a place in the queue");
        }
        let Some(status) = observed.take_if(|_| !adopt) else { continue };
        if status.admission.is_some() {
            let problem = Problem::forbidden("status.admission: another scheduler's admission would bypass quota")
                .with_field("status.admission")
                .with_hint("remove the status to queue it afresh, or as an admin adopt it with --adopt (?adopt=true)");
            return Err(problem.about(describe(workload)).at(location));
        }
        let kept = Observed { finished: status.finished, ..Observed::default() };
        if *status != kept {
            notice(workload, "status", "ignored, as it was not adopted");
        }
        *observed = kept.finished.map(|_| Box::new(kept));
    }
    Ok(())
}

/// Replacing or deleting a Pod that runs outside usher would free room that is in use.
pub(crate) fn keeps_outside_usage(state: &State, changes: &[Change]) -> Result<(), Problem> {
    let pods = changes.iter().filter_map(|change| match change.stated() {
        Change::Apply(object) if object.kind() == Kind::Pod => Some(&object.key),
        Change::Delete { kind: Kind::Pod, key } => Some(key),
        _ => None,
    });
    let mut stored = pods.filter_map(|key| state.object(Kind::Pod, key));
    stored.find(|pod| is_outside(pod)).map_or(Ok(()), |pod| Err(outside_usage(&pod.key)))
}

fn check_submitted(change: &Change, sender: &Principal) -> Result<(), Problem> {
    let (kind, key) = match change {
        Change::Apply(object) if is_outside(object) => return Err(outside_usage(&object.key)),
        Change::Apply(object) => (object.kind(), &object.key),
        Change::Submit { workload, .. } => (Kind::Workload, &workload.key),
        Change::Delete { kind, key } => (*kind, key),
        Change::DeleteOwned { namespace, .. } => return sender.require_namespace(namespace),
        Change::Signal { .. } | Change::Settings(_) => return sender.require(&[]),
        Change::Unresolved(change, _) => return check_submitted(change, sender),
    };
    let allowed = match kind {
        Kind::Workload | Kind::Pod | Kind::PodGroup => sender.require_namespace(&key.namespace),
        _ => sender.require(&[]),
    };
    allowed.map_err(|problem| problem.about(format!("{kind} {key}")))
}

fn is_outside(object: &Object) -> bool {
    matches!(object.spec, Spec::Pod(Pod { purpose: PodPurpose::Outside { .. }, .. }))
}

fn outside_usage(pod: &Key) -> Problem {
    Problem::forbidden("it is bound to a node, and only an admin may change what runs outside usher")
        .with_field("spec.nodeName")
        .about(format!("Pod {pod}"))
}

fn describe(workload: &Workload) -> String {
    match &workload.origin {
        Origin::Job(owner) if owner.name == workload.key.name => format!("{} {}", owner.kind, workload.key),
        _ => format!("Workload {}", workload.key),
    }
}
