//! What a sender's manifests may hold.

use std::collections::HashSet;
use std::mem::take;

use usher_engine::model::{Change, Key, Kind, Object, Observed, Origin, Pod, PodPurpose, References, Spec, Workload};
use usher_manifests::{Batch, Item, Notice};

use super::{Principal, Role};
use crate::Problem;

/// Refuses what the sender may not do, and takes out, with a notice, what would override an admin. Whatever depends
/// on the state is the engine's to refuse.
pub(crate) fn authorize(batch: &mut Batch, sender: &Principal, adopt: bool) -> Result<(), Problem> {
    // A job that names no queue is skipped where the sender could not queue it.
    batch.items.retain(|item| !item.change.needs_default_queue() || check_submitted(&item.change, sender).is_ok());
    let mut noticed = HashSet::new();
    for Item { change, location } in &mut batch.items {
        let mut ignored = Vec::new();
        if sender.role != Role::Admin {
            check_submitted(change, sender).map_err(|problem| problem.at(location))?;
            ignored = strip_privileges(change);
        }
        if !adopt && strip_status(change).map_err(|problem| problem.at(location))? {
            ignored.push(("status", "ignored, as it was not adopted"));
        }
        for (field, message) in ignored {
            // The replicas of a job get one notice between them.
            if noticed.insert((owner(change), field, message)) {
                let (location, object) = (location.clone(), describe(change));
                batch.notices.push(Notice { location, object, field: field.into(), message: message.into() });
            }
        }
    }
    Ok(())
}

/// Gives each field that is ignored, with the reason.
fn strip_privileges(change: &mut Change) -> Vec<(&'static str, &'static str)> {
    let mut is_done = matches!(change, Change::Unresolved(_, References { train_job: Some(job), .. })
        if job.succeeded.values().any(|&jobs| jobs > 0));
    let (mut is_dated, mut is_protected) = (false, false);
    match change.stated_mut() {
        Change::Submit { workload, observed } => {
            is_dated = workload.created.take().is_some();
            for pod_set in &mut workload.spec.pod_sets {
                is_protected |= take(&mut pod_set.protected);
                is_done |= pod_set.reclaimable > 0;
            }
            is_done &= observed.as_ref().is_none_or(|status| status.finished.is_none());
        }
        Change::Apply(Object { spec: Spec::PodGroup(group), .. }) => is_protected = take(&mut group.protected),
        Change::Apply(Object { spec: Spec::Pod(Pod { purpose: PodPurpose::Member(member), .. }), .. }) => {
            is_protected = take(&mut member.protected);
        }
        _ => {}
    }
    let fields = [
        (is_dated, "metadata.creationTimestamp", "ignored, as only an admin may set a place in the queue"),
        (is_protected, "volcano.sh/preemptable", "ignored, as only an admin may keep pods from being victims"),
        (is_done, "status", "pods that are done keep their quota, as only an admin may report them; lower the count"),
    ];
    fields.into_iter().filter_map(|(is_set, field, message)| is_set.then_some((field, message))).collect()
}

/// Keeps only whether the workload has ended. Returns whether the status said more.
fn strip_status(change: &mut Change) -> Result<bool, Problem> {
    let Change::Submit { observed, .. } = change.stated_mut() else { return Ok(false) };
    let Some(status) = observed.take() else { return Ok(false) };
    let kept = Observed { finished: status.finished, ..Observed::default() };
    let says_more = *status != kept;
    *observed = kept.finished.map(|_| Box::new(kept));
    if status.admission.is_some() {
        return Err(Problem::forbidden("status.admission: another scheduler's admission would bypass quota")
            .with_field("status.admission")
            .with_hint("remove the status to queue it afresh, or as an admin adopt it with --adopt (?adopt=true)")
            .about(describe(change)));
    }
    Ok(says_more)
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
        Kind::Node => sender.require_node(&key.name),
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

fn describe(change: &Change) -> String {
    match change.stated() {
        Change::Submit { workload: Workload { key, origin: Origin::Job(owner), .. }, .. } if owner.name == key.name => {
            format!("{} {key}", owner.kind)
        }
        Change::Submit { workload, .. } => format!("Workload {}", workload.key),
        Change::Apply(object) => format!("{} {}", object.kind(), object.key),
        _ => String::new(),
    }
}

/// The job that the change is part of, or else its own object.
fn owner(change: &Change) -> String {
    match change.stated() {
        Change::Submit { workload: Workload { key, origin: Origin::Job(owner), .. }, .. } => {
            format!("{} {}/{}", owner.kind, key.namespace, owner.name)
        }
        _ => describe(change),
    }
}
