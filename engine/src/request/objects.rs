//! Checks objects and deletions.

use std::sync::Arc;

use super::answer::{Action, FLAVOR_LIMIT, Problem};
use super::draft::{Draft, Known, describe};
use super::limits::check_templates;
use crate::gangs::volcano::ROOT_QUEUE;
use crate::model::{Input, Key, Kind, Object, Origin, QueueRef, SchedulingPolicy, Spec};
use crate::state::spec;

impl Draft<'_> {
    pub(super) fn apply(&mut self, object: Object) -> Result<(), Problem> {
        let (kind, key) = (object.kind(), object.key.clone());
        let action = match self.get(kind, &key) {
            Some(old) if **old == object => Action::Unchanged,
            Some(_) => Action::Configured,
            None => Action::Created,
        };
        if action == Action::Unchanged || !self.admits_object(&object)? {
            self.log(kind, key, Action::Unchanged, None);
            return Ok(());
        }
        if self.is_submitter {
            self.permit_object(&object)?;
        }
        if action == Action::Created {
            self.count_object(kind, &key)?;
        }
        self.note_gang_edit(&object);
        let object = Arc::new(object);
        self.objects.insert((kind, key.clone()), Some(object.clone()));
        self.log(kind, key, action, Some(Input::Apply(object)));
        Ok(())
    }

    pub(super) fn delete(&mut self, kind: Kind, key: Key) -> Result<(), Problem> {
        let existed = match kind {
            Kind::Workload => !matches!(self.workload(&key), Known::Absent),
            _ => self.get(kind, &key).is_some(),
        };
        // Most Pods are never stored, or are stored as a workload.
        if !existed && kind == Kind::Pod {
            return Ok(());
        }
        if !existed {
            // A finished gang's PodGroup has gone with it, but deleting it should still free the name.
            let is_finished_gang = matches!(self.workload(&key), Known::Finished(workload, _) if matches!(workload.origin, Origin::Pods { .. }));
            return if kind == Kind::PodGroup && is_finished_gang {
                self.delete(Kind::Workload, key)
            } else {
                Err(Problem::NotFound)
            };
        }
        if self.is_submitter {
            self.permit_removal(kind, &key)?;
        }
        self.discount_object(kind, &key);
        match kind {
            Kind::Workload => drop(self.workloads.insert(key.clone(), Known::Absent)),
            _ => drop(self.objects.insert((kind, key.clone()), None)),
        }
        self.log(kind, key.clone(), Action::Deleted, Some(Input::Delete { kind, key }));
        Ok(())
    }

    pub(super) fn check_open(&self, queue: &QueueRef) -> Result<(), Problem> {
        let QueueRef::Volcano(name) = queue else { return Ok(()) };
        let has_children = || {
            crate::state::specs!(self.state.catalog, VolcanoQueue).any(|(_, queue)| queue.parent.as_ref() == Some(name))
        };
        let is_leaf = self.state.volcano.queue(name).is_some();
        match spec!(self, VolcanoQueue, &Key::global(name.clone())) {
            Some(queue) if queue.closed => Err(Problem::QueueClosed(name.clone())),
            _ if name == ROOT_QUEUE || (!is_leaf && has_children()) => Err(Problem::QueueNotLeaf(name.clone())),
            _ => Ok(()),
        }
    }

    /// `false` for a Pod or PodGroup of a gang that has finished, which is of no more interest.
    fn admits_object(&mut self, object: &Object) -> Result<bool, Problem> {
        let taken_by = |kind: Kind| {
            self.get(kind, &object.key).map_or(Ok(true), |_| Err(Problem::NameTaken(format!("a {kind}").into())))
        };

        let is_whole = |group: &crate::model::ResourceGroup| {
            group.flavors.len() <= FLAVOR_LIMIT
                && group.flavors.iter().all(|flavor| flavor.quotas.len() == group.resources.len())
        };
        match &object.spec {
            _ if !object.resource_groups().iter().all(is_whole) => Err(Problem::MalformedGroup),
            Spec::ClusterQueue(_) => taken_by(Kind::VolcanoQueue),
            Spec::VolcanoQueue(_) => taken_by(Kind::ClusterQueue),
            Spec::SchedulingPolicy(policy) => self.check_scope(&object.key, policy).map(|()| true),
            Spec::PodGroup(group) => {
                if spec!(self, PodGroup, &object.key).is_none_or(|old| old.terms.queue != group.terms.queue) {
                    self.check_open(&group.terms.queue)?;
                }
                self.gang_is_live(&object.key)
            }
            Spec::Pod(pod) if crate::gangs::of(object).is_none() => {
                check_templates([&pod.template].into_iter()).map(|()| true)
            }
            _ => crate::gangs::of(object).map_or(Ok(true), |gang| self.gang_is_live(&gang)),
        }
    }

    fn check_scope(&self, key: &Key, policy: &SchedulingPolicy) -> Result<(), Problem> {
        let stored = self.state.catalog.all(Kind::SchedulingPolicy).map(|object| &object.key);
        let drafted = self.objects.keys().filter(|(kind, _)| *kind == Kind::SchedulingPolicy).map(|(_, key)| key);
        let is_rival = |other: &&Key| {
            *other != key && spec!(self, SchedulingPolicy, other).is_some_and(|other| other.cohort == policy.cohort)
        };
        stored
            .chain(drafted)
            .filter(is_rival)
            .min()
            .map_or(Ok(()), |other| Err(Problem::SecondPolicy(other.name.clone())))
    }

    fn gang_is_live(&self, gang: &Key) -> Result<bool, Problem> {
        match self.workload(gang) {
            Known::Live(workload, _) | Known::Finished(workload, _)
                if !matches!(workload.origin, Origin::Pods { .. }) =>
            {
                Err(Problem::NameTaken(describe(&workload)))
            }
            known => Ok(!matches!(known, Known::Finished(..))),
        }
    }
}
