//! Which ClusterQueue a workload belongs in, and how that queue treats it.

use super::{Entry, FlavorMatcher, NotQueued, Queue, QueueId, State, WorkloadId};
use crate::demand::{Restraints, Shape};
use crate::model::{EvictionReason, LocalQueue, Name, QueueRef, SchedulingPolicy, StopPolicy};

impl State {
    pub(crate) fn shape_of(&self, entry: &Entry) -> Shape {
        let defaults = self.catalog.pod_defaults(&entry.key().namespace, self.rules);
        Shape::of(&entry.workload, entry.status.actual.as_deref(), &defaults)
    }

    /// What a workload waits for: all its pods, or if it runs those that it lacks.
    pub(crate) fn wanted_shape(&self, entry: &Entry) -> Shape {
        let mut shape = self.shape_of(entry);
        let terms = &entry.workload.spec.terms;
        let class = terms.priority_class.as_ref().filter(|_| matches!(terms.queue, QueueRef::Volcano(_)));
        let last_eviction = entry.status.last_eviction.as_ref().map(|eviction| &eviction.reason);
        shape.restrain(Restraints {
            never_preempts: class
                .and_then(|class| self.catalog.priority_class(class))
                .is_some_and(|class| class.never_preempts),
            needs_lasting_nodes: self.rules.earlier_taints_expire
                && matches!(last_eviction, Some(EvictionReason::NodeFailures { .. })),
        });
        match entry.admission() {
            Some(admission) => shape.less(&entry.workload, admission, self.rules),
            None => shape,
        }
    }

    pub(crate) fn route(&self, entry: &Entry) -> Result<QueueId, NotQueued> {
        let target = &entry.workload.spec.terms.queue;
        let missing = || NotQueued::MissingQueue(target.clone());
        match target {
            QueueRef::Volcano(name) => {
                self.live_queue(name).ok().filter(|&queue| self.queues[queue].is_volcano).ok_or_else(missing)
            }
            QueueRef::Local(name) => self.live_queue(&self.open_local_queue(entry, name)?.cluster_queue),
        }
    }

    pub(crate) fn open_local_queue(&self, entry: &Entry, name: &Name) -> Result<&LocalQueue, NotQueued> {
        match self.catalog.local_queue(&entry.local_queue()) {
            None => Err(NotQueued::MissingQueue(QueueRef::Local(name.clone()))),
            Some(local) if local.stop != StopPolicy::None => Err(NotQueued::LocalQueueStopped(name.clone())),
            Some(local) => Ok(local),
        }
    }

    pub(crate) fn live_queue(&self, name: &Name) -> Result<QueueId, NotQueued> {
        let queue = self.queues.find(name).filter(|&queue| self.queues[queue].live_spec().is_some());
        queue.ok_or_else(|| NotQueued::MissingClusterQueue(name.clone()))
    }

    /// Whether a head that fails is left unparked, to block its strict queue. Under a policy it blocks while parked.
    pub(crate) fn stays_head(&self, id: WorkloadId, queue: QueueId) -> bool {
        self.queues[queue].is_strict() && !self.workloads[id].links.wants_surplus && self.policy_of(queue).is_none()
    }

    pub(crate) fn policy_of(&self, queue: QueueId) -> Option<&SchedulingPolicy> {
        self.cohort_trees.all()[self.queues[queue].in_tree?.tree].policy.as_deref()
    }

    pub(crate) fn orders_by_usage(&self, queue: QueueId) -> bool {
        self.queues[queue].spec.as_ref().is_some_and(|spec| spec.usage_based)
            && self.catalog.configuration().usage_sharing.is_some()
    }

    pub(crate) fn selects_namespace(&self, queue: &Queue, namespace: &Name) -> bool {
        let selector = queue.spec.as_ref().and_then(|spec| spec.namespaces.as_ref());
        selector.is_some_and(|selector| {
            (selector.labels.is_empty() && selector.expressions.is_empty())
                || selector.matches(&self.catalog.namespace_labels(namespace))
        })
    }

    pub(crate) fn flavor_matcher<'a>(
        &'a self,
        shape: &'a Shape,
        queue: QueueId,
        entry: &'a Entry,
    ) -> FlavorMatcher<'a> {
        FlavorMatcher {
            shape,
            queue: &self.queues[queue],
            held: entry.admission(),
            catalog: &self.catalog,
            fleet: &self.fleet,
            rules: self.rules,
        }
    }
}
