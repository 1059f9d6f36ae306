//! Checks submissions and edits.

use std::sync::Arc;

use super::answer::{Action, Problem};
use super::draft::{Draft, Known, describe};
use super::{limits, policy};
use crate::apply::is_adopted;
use crate::model::{Input, Key, Kind, Observed, Origin, Signal, Status, Workload};

/// The kinds of job whose controllers replace running pods when their template changes.
const ROLLING_KINDS: [&str; 4] = ["Deployment", "StatefulSet", "LeaderWorkerSet", "RayService"];

impl Draft<'_> {
    pub(super) fn submit(
        &mut self,
        mut workload: Workload,
        mut observed: Option<Box<Observed>>,
    ) -> Result<(), Problem> {
        let key = workload.key.clone();
        self.check_unclaimed(&workload, observed.is_some())?;
        let known = self.workload(&key);
        let old = known.clone().into_workload();
        if self.is_submitter {
            policy::keep_done_pods(&mut workload, old.as_deref());
        }
        let (mut action, status) = match known {
            Known::Absent => (Action::Created, None),
            Known::Finished(old, _) => {
                self.inherit(&mut workload, &old, None).map_err(|_| Problem::AlreadyFinished)?;
                // A job that reports itself done also reports its pods as reclaimable.
                if !is_repeat(&old, &workload) && observed.is_none_or(|observed| observed.finished.is_none()) {
                    return Err(Problem::AlreadyFinished);
                }
                self.log(Kind::Workload, key, Action::Unchanged, None);
                return Ok(());
            }
            Known::Live(old, status) => {
                self.inherit(&mut workload, &old, status)?;
                if let Some(status) =
                    status.filter(|_| observed.as_ref().is_none_or(|observed| observed.admission.is_none()))
                {
                    check_edit(&old, &workload, status)?;
                }
                keep_unknown_ranks(&old, &mut workload);
                (if *old == workload { Action::Unchanged } else { Action::Configured }, status)
            }
        };
        if observed.is_none() && old.as_ref().is_none_or(|old| old.spec.terms.queue != workload.spec.terms.queue) {
            self.check_open(&workload.spec.terms.queue)?;
        }
        if action != Action::Unchanged {
            limits::check_templates(workload.spec.pod_sets.iter().map(|pod_set| &pod_set.template))?;
            if self.is_submitter {
                self.permit_workload(&workload, old.as_deref())?;
            }
        }
        observed = observed.filter(|observed| status.is_none_or(|status| !is_adopted(status, observed)));
        let workload = Arc::new(workload);
        let finishes = observed.as_ref().is_some_and(|observed| observed.finished.is_some());
        if action != Action::Unchanged {
            self.checked.inputs.push((Input::Submit(workload.clone()), action == Action::Created));
        } else if observed.is_some() {
            action = Action::Configured;
        }
        self.checked.inputs.extend(observed.map(|observed| (adoption(key.clone(), observed), false)));
        if action != Action::Unchanged {
            self.workloads.insert(
                key.clone(),
                if finishes { Known::Finished(workload, None) } else { Known::Live(workload, None) },
            );
        }
        self.log(Kind::Workload, key, action, None);
        Ok(())
    }

    /// An update need not repeat what identifies a workload, and cannot change it.
    fn inherit(&self, new: &mut Workload, old: &Workload, status: Option<&Status>) -> Result<(), Problem> {
        if new.origin != old.origin {
            return Err(Problem::NameTaken(describe(old)));
        }
        let uid = old.uid.clone().or_else(|| status.map(|status| old.uid_in(self.state.log, status)));
        if let Some(uid) = uid.filter(|uid| new.uid.as_ref().is_some_and(|new| new != uid)) {
            return Err(Problem::OtherUid(uid));
        }
        (new.uid, new.created) = (old.uid.clone(), old.created);
        Ok(())
    }
}

/// A status that says only that the workload ended must not take away the admission that usher gave it.
fn adoption(workload: Key, observed: Box<Observed>) -> Input {
    match observed.finished.filter(|_| observed.admission.is_none()) {
        Some(outcome) => Input::Signal { workload, signal: Signal::Finish(outcome) },
        None => Input::Adopt { workload, observed },
    }
}

/// Whether `new` is the submission that `old` was, which format 1 may have kept less of.
fn is_repeat(old: &Workload, new: &Workload) -> bool {
    old == new || {
        let mut kept = new.clone();
        kept.spec.terms.time_limit = None;
        for (at, pod_set) in kept.spec.pod_sets.iter_mut().enumerate() {
            (pod_set.protected, pod_set.done_ranks) = Default::default();
            // Earlier releases did not know where a LeaderWorkerSet's workers start.
            if let (Some(request), Some(known)) = (&mut pod_set.topology, old.spec.pod_sets.get(at)) {
                Arc::make_mut(request).ranks.offset = known.topology.as_ref().map_or(0, |known| known.ranks.offset);
            }
        }
        *old == kept
    }
}

/// Pods that gave their room back without naming their ranks have not changed by being named.
fn keep_unknown_ranks(old: &Workload, new: &mut Workload) {
    for (before, after) in old.spec.pod_sets.iter().zip(&mut new.spec.pod_sets) {
        if before.done_ranks.is_empty() && (&before.name, before.reclaimable) == (&after.name, after.reclaimable) {
            after.done_ranks = Box::default();
        }
    }
}

/// Counts and priority may change under a running workload, but not what its running pods are, unless it rolls
/// out new ones.
pub(super) fn check_edit(old: &Workload, new: &Workload, status: &Status) -> Result<(), Problem> {
    if status.reservation.is_none() {
        return Ok(());
    }
    let frozen = |field: String| Err(Problem::FrozenWhileRunning(field.into()));
    if old.spec.terms.queue != new.spec.terms.queue {
        return frozen("its queue".into());
    }
    if old.spec.topology != new.spec.topology {
        return frozen("its topology".into());
    }
    if matches!(&new.origin, Origin::Job(owner) if ROLLING_KINDS.contains(&owner.kind.as_str())) {
        return Ok(());
    }
    for (at, before) in old.spec.pod_sets.iter().enumerate() {
        let after =
            new.spec.pod_sets.get(at).into_iter().chain(&new.spec.pod_sets).find(|after| after.name == before.name);
        let placing = |pod_set: &'_ crate::model::PodSet| {
            pod_set
                .topology
                .as_ref()
                .map(|request| (request.compactness.clone(), request.slices.clone(), request.group.clone()))
                .unwrap_or_default()
        };
        if after.is_some_and(|after| after.template != before.template || placing(after) != placing(before)) {
            return frozen(format!("the pod template or topology request of PodSet {}", before.name));
        }
    }
    Ok(())
}
