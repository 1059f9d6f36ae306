//! Stores an object and notes everything that depends on it.

use std::sync::Arc;

use crate::model::digest::Sort;
use crate::model::{Key, Kind, Object, PriorityRef, Spec};
use crate::state::{Entry, State};

impl State {
    /// `None` deletes it.
    pub(super) fn set_object(&mut self, kind: Kind, key: &Key, new: Option<Arc<Object>>) {
        let old = self.store_object(kind, key, new.clone());
        let (old, new) = (old.as_ref(), new.as_ref());
        // An admin who changes the rules of preemption expects to see it at once.
        if matches!(kind, Kind::ClusterQueue | Kind::Cohort | Kind::VolcanoQueue | Kind::VolcanoActions) {
            self.resting.clone().into_iter().for_each(|(.., id)| self.set_rest(id, None));
        }
        self.unsettled.capacity |= matches!(
            kind,
            Kind::Node
                | Kind::HyperNode
                | Kind::Topology
                | Kind::ResourceFlavor
                | Kind::ClusterQueue
                | Kind::Cohort
                | Kind::VolcanoQueue
        );
        match kind {
            Kind::Workload | Kind::TrainingRuntime | Kind::ClusterTrainingRuntime => {}
            Kind::Configuration => {
                self.detach_where(|_| true);
                self.unsettled.wake_all = true;
            }
            Kind::SchedulingPolicy => self.policy_changed(),
            Kind::Namespace => {
                self.unsettled.wake_placing |= self.fleet.update_namespace(&key.name, new);
                self.detach_in_namespace(&Key::new(key.name.clone(), ""), is_queued);
            }
            Kind::LimitRange => {
                self.forget_actual_pods(|entry| entry.key().namespace == key.namespace);
                self.detach_in_namespace(key, is_queued)
            }
            Kind::LocalQueue => {
                self.detach_in_namespace(key, |entry| *entry.workload.spec.terms.queue.name() == key.name)
            }
            Kind::RuntimeClass => {
                let names_it = |entry: &Entry| {
                    let mut pod_sets = entry.workload.spec.pod_sets.iter();
                    pod_sets.any(|pod_set| pod_set.template.runtime_class.as_ref() == Some(&key.name))
                };
                self.forget_actual_pods(names_it);
                self.detach_where(names_it)
            }
            Kind::WorkloadPriorityClass | Kind::PriorityClass => {
                let restrains = old
                    .into_iter()
                    .chain(new)
                    .any(|class| matches!(class.spec, Spec::PriorityClass(class) if class.never_preempts));
                self.detach_where(|entry| {
                    (restrains || entry.workload.spec.terms.priority.is_none()) && names_class(entry, key)
                })
            }
            Kind::Node => self.node_changed(&key.name, old, new),
            Kind::NodeUsage => self.outside_usage_changed(old, new),
            Kind::Pod => {
                self.outside_usage_changed(old, new);
                self.member_changed(old, new);
            }
            Kind::PodGroup => self.touch_gang(key.clone()),
            Kind::Topology | Kind::ResourceFlavor | Kind::HyperNode | Kind::AdmissionCheck => {
                if kind != Kind::AdmissionCheck {
                    self.fleet.update(kind, &key.name, new);
                }
                self.unsettled.references = true;
                self.unsettled.volcano |= kind == Kind::HyperNode;
            }
            Kind::Cohort => {
                let parents = old.into_iter().chain(new).filter_map(|object| match &object.spec {
                    Spec::Cohort(cohort) => cohort.parent.clone(),
                    _ => None,
                });
                self.unsettled.wake_cohorts.extend(parents.chain([key.name.clone()]));
                self.unsettled.rebuild_trees = true;
            }
            Kind::ClusterQueue => {
                self.unsettled.specs.insert(key.name.clone());
                let is_first_or_last = self.catalog.all(kind).len() <= 1;
                self.unsettled.volcano |= is_first_or_last || key.name == crate::gangs::volcano::DEFAULT_QUEUE;
            }
            Kind::VolcanoQueue | Kind::VolcanoActions => self.unsettled.volcano = true,
        }
    }

    /// Changes the catalog and its digest alone.
    pub(super) fn store_object(&mut self, kind: Kind, key: &Key, new: Option<Arc<Object>>) -> Option<Arc<Object>> {
        if let Some(new) = &new {
            self.objects_digest = self.objects_digest.wrapping_add(self.hasher.hash(Sort::Object, new));
        }
        let old = self.catalog.set(kind, key, new)?;
        self.objects_digest = self.objects_digest.wrapping_sub(self.hasher.hash(Sort::Object, &old));
        Some(old)
    }

    fn detach_in_namespace(&mut self, of: &Key, concerned: impl Fn(&Entry) -> bool) {
        let concerned = self.workloads.in_namespace(&of.namespace).filter(|(_, entry)| concerned(entry));
        let ids: Vec<_> = concerned.map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.detach(id));
    }
}

fn is_queued(entry: &Entry) -> bool {
    entry.links.class.is_some()
}

fn names_class(entry: &Entry, class: &Key) -> bool {
    entry.workload.spec.terms.priority_class.as_ref().is_some_and(|named| match named {
        PriorityRef::WorkloadPriorityClass(name) | PriorityRef::PriorityClass(name) => *name == class.name,
        PriorityRef::GlobalDefault => true,
    })
}
