//! Fills in what a manifest leaves to the state: its default queue and priority class, its runtime, and the workload
//! that it resizes. Only the outcome is logged.

use super::answer::Problem;
use super::draft::{Draft, Known};
use super::training;
use crate::model::{
    Change, Key, Kind, Name, Object, Observed, Pod, PodPurpose, PriorityRef, QueueRef, References, Spec, Terms,
    TrainJob, TrainingRuntime, Workload,
};

const DEFAULT: Name = Name::new_static(References::DEFAULT);

impl Draft<'_> {
    pub(super) fn note_referable(&mut self, changes: &[Change]) {
        for change in changes {
            let Change::Apply(object) = change else { continue };
            let is_referable = match object.kind() {
                Kind::LocalQueue | Kind::WorkloadPriorityClass => object.key.name == DEFAULT,
                kind => matches!(kind, Kind::TrainingRuntime | Kind::ClusterTrainingRuntime),
            };
            if is_referable {
                self.referable.insert((object.kind(), object.key.clone()), object.clone());
            }
        }
    }

    pub(super) fn resolve(&mut self, change: Change, references: &References) -> Result<(), Problem> {
        match change {
            Change::Submit { workload, observed } => self.resolve_workload(workload, observed, references),
            Change::Apply(pod) => self.resolve_member(pod, references),
            other => self.take(other),
        }
    }

    fn resolve_workload(
        &mut self,
        mut workload: Workload,
        observed: Option<Box<Observed>>,
        references: &References,
    ) -> Result<(), Problem> {
        if let Some(resized) = references.replaces.as_ref().and_then(|name| self.resized(name, &workload)) {
            let is_waiting = observed.as_ref().is_none_or(|seen| seen.admission.is_none() && seen.finished.is_none());
            if is_waiting && matches!(self.workload(&workload.key), Known::Absent) {
                return self.submit(resized, None);
            }
            if observed.as_ref().is_some_and(|seen| seen.admission.is_some() && seen.finished.is_none()) {
                self.take(Change::finish(resized.key))?;
            }
        }
        let known = self.workload(&workload.key);
        let old = known.clone().into_workload().filter(|old| old.origin == workload.origin);
        let old_terms = old.as_ref().map(|old| &old.spec.terms);
        if let Some(job) = &references.train_job {
            training::choose_queue(&mut workload.spec, self.runtime(job), job, old.as_deref(), references);
        }
        if !self.take_defaults(&workload.key, &mut workload.spec.terms, old_terms, references) {
            return Ok(());
        }
        if let Some(job) = &references.train_job {
            // A runtime that has been edited or deleted since does nothing to pods that have started.
            let has_started = !matches!(known, Known::Live(_, Some(status)) if status.reservation.is_none());
            match (old.filter(|_| has_started), self.runtime(job)) {
                (Some(old), runtime) => training::keep(&mut workload.spec, &old.spec, runtime, job)?,
                (None, Some(runtime)) => training::expand(&mut workload.spec, runtime, job)?,
                (None, None) => return Err(Problem::MissingRuntime(job.runtime.0, job.runtime.1.name.clone())),
            }
            self.share_copies(&mut workload.spec.pod_sets)?;
        }
        self.submit(workload, observed)
    }

    fn resolve_member(&mut self, mut pod: Object, references: &References) -> Result<(), Problem> {
        let old = self.get(Kind::Pod, &pod.key).and_then(|old| match &old.spec {
            Spec::Pod(Pod { purpose: PodPurpose::Member(member), .. }) => Some(&member.declared.as_ref()?.terms),
            _ => None,
        });
        if let Spec::Pod(Pod { purpose: PodPurpose::Member(member), .. }) = &mut pod.spec
            && let Some(declared) = &mut member.declared
            && !self.take_defaults(&pod.key, &mut declared.terms, old, references)
        {
            return Ok(());
        }
        self.apply(pod)
    }

    /// Returns whether it is queued. As in Kueue, a default counts when a job is created, and then stays with it.
    fn take_defaults(&self, key: &Key, terms: &mut Terms, old: Option<&Terms>, references: &References) -> bool {
        if matches!(terms.queue, QueueRef::Volcano(_)) {
            return true;
        }
        let class = Some(PriorityRef::WorkloadPriorityClass(DEFAULT));
        let has_class = || self.referred(Kind::WorkloadPriorityClass, &Key::global(DEFAULT)).is_some();
        if references.default_priority && old.map_or_else(has_class, |old| old.priority_class == class) {
            terms.priority_class = class;
        }
        let has_queue = || self.referred(Kind::LocalQueue, &Key::new(key.namespace.clone(), DEFAULT)).is_some();
        !references.default_queue || old.map_or_else(has_queue, |old| old.queue == terms.queue)
    }

    /// The workload `name` with the PodSets of its slice. A log that observes another scheduler keeps the two apart.
    fn resized(&self, name: &Name, slice: &Workload) -> Option<Workload> {
        let key = Key::new(slice.key.namespace.clone(), name.clone());
        let Known::Live(old, _) = self.workload(&key) else { return None };
        let mut resized = Workload::clone(&old);
        resized.spec.pod_sets.clone_from(&slice.spec.pod_sets);
        (!self.state.settings.observe && key != slice.key).then_some(resized)
    }

    fn runtime(&self, job: &TrainJob) -> Option<&TrainingRuntime> {
        match &self.referred(job.runtime.0, &job.runtime.1)?.spec {
            Spec::TrainingRuntime(runtime) | Spec::ClusterTrainingRuntime(runtime) => Some(runtime),
            _ => None,
        }
    }

    fn referred(&self, kind: Kind, key: &Key) -> Option<&Object> {
        let id = (kind, key.clone());
        match self.objects.get(&id) {
            Some(taken) => taken.as_deref(),
            None => self.referable.get(&id).or_else(|| self.state.object(kind, key).map(|object| &**object)),
        }
    }
}
