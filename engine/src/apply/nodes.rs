//! Follows nodes, what outsiders use of them, and their failures under placed pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::model::{
    Amounts, Key, Kind, Name, NameMap, Node, OUTAGE_TAINTS, Object, Pod, PodPhase, PodPurpose, Spec, Timestamp,
    Toleration,
};
use crate::state::{Entry, State, WorkloadId, spec};

/// The API server gives these to each pod that lacks them, for a time that only it knows. Kubernetes then evicts the
/// pod, and the runner reports that its rank is blocked.
static DEFAULT_TOLERATIONS: [Toleration; 2] = [for_ever(OUTAGE_TAINTS[0]), for_ever(OUTAGE_TAINTS[1])];

impl State {
    pub(super) fn node_changed(&mut self, name: &Name, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        self.fleet.update(Kind::Node, name, new);
        // Even a node that is out of use takes its pods out of the domain that they kept others from.
        self.unsettled.wake_placing |=
            self.rules.nodes_wake_who_waits_for_them && old.zip(new).is_some_and(|(old, new)| old.labels != new.labels);
        let (old, new) = (old.and_then(node_of), new.and_then(node_of));
        let evicts =
            |node: Option<&Node>| usize::from(node.is_some_and(|node| node.evicting_taints().next().is_some()));
        self.evicting_nodes = self.evicting_nodes + evicts(new) - evicts(old);
        self.unsettled.volcano |= self.volcano.count_node(old, new, self.rules);
        self.unsettled.wake_placing |= new.is_some_and(|node| node.ready && !node.cordoned);
        self.cohort_trees.mark_nodes();
        if old.is_some_and(|old| {
            new.is_none_or(|new| old.ready != new.ready || !old.evicting_taints().eq(new.evicting_taints()))
        }) {
            self.unsettled.nodes.insert(name.clone());
        }
    }

    pub(super) fn outside_usage_changed(&mut self, old: Option<&Arc<Object>>, new: Option<&Arc<Object>>) {
        for (object, comes) in [(old, false), (new, true)] {
            if let Some(pod) = object.filter(|object| bound_pod(object).is_some()) {
                self.fleet.list_outside(pod, comes);
            }
        }
        if let Some((node, amounts)) = old.and_then(outside_usage) {
            self.fleet.remove_outside(node, &amounts);
            self.unsettled.wake_placing = true;
        }
        if let Some((node, amounts)) = new.and_then(outside_usage) {
            self.fleet.add_outside(node, &amounts);
            self.cohort_trees.mark_nodes();
        }
    }

    pub(super) fn settle_node_health(&mut self) {
        if self.unsettled.nodes.is_empty() {
            return;
        }
        let changed = std::mem::take(&mut self.unsettled.nodes);
        // A holder that this request has detached is missing from its queue's list.
        let attached = self.queues.in_name_order().flat_map(|(_, queue)| &queue.holders).map(|holder| holder.id);
        let holders: BTreeSet<_> = attached.chain(self.unsettled.detached.iter().copied()).collect();
        for id in holders {
            let Some(failed) = self.workloads.get(id).and_then(|entry| self.failed_nodes(entry, &changed)) else {
                continue;
            };
            self.detach(id);
            if let Some(reservation) = &mut self.workloads.status_mut(id).reservation {
                reservation.failed_nodes = failed;
            }
        }
    }

    /// Starts the clock of each taint that a newly placed pod tolerates only for a time. The workload must be detached.
    pub(super) fn time_earlier_taints(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        if !self.rules.earlier_taints_expire || self.evicting_nodes == 0 {
            return;
        }
        let runs = entry.placements().flat_map(|placement| &placement.runs);
        let nodes = runs.filter(|run| run.takes_room()).map(|run| run.node.clone()).collect();
        if let Some(failed) = self.failed_nodes(entry, &nodes)
            && let Some(reservation) = &mut self.workloads.status_mut(id).reservation
        {
            reservation.failed_nodes = failed;
        }
    }

    /// `None` if they are as they were.
    fn failed_nodes(&self, entry: &Entry, changed: &BTreeSet<Name>) -> Option<NameMap<Timestamp>> {
        let reservation = entry.status.reservation.as_ref()?;
        let mut failed = reservation.failed_nodes.clone();
        failed.retain(|node, _| !changed.contains(node));
        let is_tracked = self.tracks_pods_of(entry);
        let by_default = if is_tracked { &DEFAULT_TOLERATIONS[..] } else { &[] };
        for assignment in &reservation.admission.pod_sets {
            let runs = assignment.placement.placement().into_iter().flat_map(|placement| &placement.runs);
            for run in runs.filter(|run| !run.done && changed.contains(&run.node)) {
                let pod_set = entry.workload.spec.pod_sets.iter().find(|pod_set| pod_set.name == assignment.name);
                let defaults = self.catalog.pod_defaults(&entry.key().namespace, self.rules);
                let template = pod_set.map(|pod_set| defaults.with_node_rules(&pod_set.template, None));
                let own = template.iter().flat_map(|template| &template.node_rules.tolerations);
                let flavors = assignment.charges.iter().filter_map(|charge| self.catalog.flavor(&charge.flavor));
                let tolerations: Vec<_> =
                    own.chain(by_default).chain(flavors.flat_map(|flavor| &flavor.tolerations)).collect();
                let Some(from) = self.must_leave_from(&run.node, &tolerations, is_tracked) else { continue };
                let known = failed.get(&run.node).or(reservation.failed_nodes.get(&run.node));
                failed.insert(run.node.clone(), known.map_or(from, |&known| from.min(known)));
            }
        }
        (failed != reservation.failed_nodes).then_some(failed)
    }

    /// Kubernetes stops no pod for a node that is not ready, only for the taints that then follow.
    fn must_leave_from(&self, node: &Name, tolerations: &[&Toleration], is_tracked: bool) -> Option<Timestamp> {
        let node = spec!(self.catalog, Node, &Key::global(node.clone()));
        let Some(node) = node.filter(|node| node.ready || is_tracked) else { return Some(self.now()) };
        node.tolerated_for(tolerations.iter().copied()).map(|limit| self.now() + limit)
    }
}

const fn for_ever(key: &'static str) -> Toleration {
    Toleration { key: Name::new_static(key), value: None, effect: None, limit: None }
}

fn node_of(object: &Arc<Object>) -> Option<&Node> {
    if let Spec::Node(node) = &object.spec { Some(node) } else { None }
}

/// A bound Pod has been through the API server, so its defaults and overhead are already in it.
fn outside_usage(object: &Arc<Object>) -> Option<(&Name, Amounts)> {
    match &object.spec {
        Spec::NodeUsage(amounts) => Some((&object.key.name, amounts.clone())),
        _ => bound_pod(object).and_then(|(node, pod)| Some((node, pod.template.on_node()?))),
    }
}

fn bound_pod(object: &Object) -> Option<(&Name, &Pod)> {
    match &object.spec {
        Spec::Pod(pod @ Pod { phase: PodPhase::Live, purpose: PodPurpose::Outside { node }, .. }) => Some((node, pod)),
        _ => None,
    }
}
