//! Follows changes to ClusterQueues, and to the flavors, topologies and checks that they name.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use crate::gangs::volcano;
use crate::model::{ClusterQueue, Key, Kind, Name, ResourceGroup, StopPolicy};
use crate::state::{ClassId, Inactivity, Phase, Queue, QueueId, State, WorkloadId, spec};

impl State {
    pub(super) fn restore_terminating(&mut self, name: &Name, spec: Arc<ClusterQueue>) {
        let id = self.queues.find_or_add(name);
        self.queues[id].set_spec(Some(spec));
        self.set_terminating(id, true);
        self.unsettled.references = true;
    }

    pub(super) fn derive_volcano(&mut self) {
        let had_topology = self.volcano.flavor().cloned();
        let was_proportional = self.volcano.is_proportional();
        let changed = self.volcano.derive(self.catalog.volcano_objects(), self.rules);
        self.unsettled.wake_all |= was_proportional != self.volcano.is_proportional();
        let flavor = self.volcano.flavor();
        if flavor != had_topology.as_ref() {
            self.fleet.update(Kind::ResourceFlavor, &Name::new_static(volcano::FLAVOR), flavor);
            self.unsettled.references = true;
        }
        self.unsettled.rebuild_trees |= !changed.cohorts.is_empty();
        self.unsettled.wake_cohorts.extend(changed.cohorts);
        self.unsettled.specs.extend(changed.queues);
    }

    pub(super) fn settle_queues(&mut self) {
        if self.unsettled.specs.is_empty() && !self.unsettled.references {
            return;
        }
        let (mut to_refit, mut to_reattach) = (BTreeSet::new(), BTreeSet::new());
        for name in take(&mut self.unsettled.specs) {
            let id = self.queues.find_or_add(&name);
            let old = self.queues[id].live_spec().cloned();
            self.take_up_spec(id);
            let new = self.queues[id].live_spec();
            let both = old.as_deref().zip(new.map(|new| &**new));
            if both.is_none_or(|(old, new)| treats_workloads_otherwise(old, new)) {
                to_reattach.insert(id);
            }
            if both.is_none_or(|(old, new)| !offers_the_same(&old.groups, &new.groups)) {
                to_refit.insert(id);
            }
            self.review(id);
        }
        self.detach_from(&to_reattach);
        if take(&mut self.unsettled.references) {
            to_refit = self.queues.in_name_order().map(|(id, _)| id).collect();
            to_refit.iter().for_each(|&id| self.review(id));
            self.unsettled.wake_all = true;
        }
        self.refit(&to_refit);
        self.unsettled.rebuild_trees = true;
    }

    pub(super) fn settle_deleted_volcano_queues(&mut self) {
        for &id in self.terminating.iter().filter(|_| self.rules.volcano_uses_nodes) {
            if let Some(spec) = self.queues[id].spec.as_deref().filter(|spec| volcano::is_derived(spec)) {
                let spec = Arc::new(self.volcano.deleted(spec));
                self.queues[id].set_spec(Some(spec));
                self.queues.set_terminating(id, true);
            }
        }
    }

    pub(super) fn drop_drained_queues(&mut self) {
        let drained: Vec<QueueId> =
            self.terminating.iter().copied().filter(|&id| self.queues[id].holders.is_empty()).collect();
        for id in drained {
            self.wake_cohort_of(id);
            self.queues[id].set_spec(None);
            self.set_terminating(id, false);
            self.review(id);
            self.unsettled.rebuild_trees = true;
        }
    }

    fn take_up_spec(&mut self, id: QueueId) {
        let name = &self.queues[id].name;
        let declared = spec!(self.catalog, ClusterQueue, &Key::global(name.clone()));
        let new = declared.or(self.volcano.queue(name)).cloned().map(Arc::new);
        self.wake_cohort_of(id);
        self.unsettled.wake_queues.push(id);
        self.set_terminating(id, new.is_none() && self.queues[id].spec.is_some());
        if let Some(new) = new {
            self.forget_dropped_checks(id, &new);
            self.queues[id].set_spec(Some(new));
        }
    }

    fn set_terminating(&mut self, id: QueueId, terminating: bool) {
        self.queues.set_terminating(id, terminating);
        if terminating {
            self.terminating.insert(id);
        } else {
            self.terminating.remove(&id);
        }
    }

    fn wake_cohort_of(&mut self, id: QueueId) {
        self.unsettled.wake_cohorts.extend(self.queues[id].spec.as_ref().and_then(|spec| spec.cohort.clone()));
    }

    /// A workload must not wait for ever on a check that its queue no longer has.
    fn forget_dropped_checks(&mut self, id: QueueId, new: &ClusterQueue) {
        let old = self.queues[id].spec.iter().flat_map(|spec| &spec.checks);
        let dropped: Vec<Name> = old.filter(|rule| !new.checks.contains(rule)).map(|rule| rule.check.clone()).collect();
        if dropped.is_empty() {
            return;
        }
        for holder in self.queues[id].holders.iter().map(|holder| holder.id).collect::<Vec<_>>() {
            let entry = &self.workloads[holder];
            let unchecked = entry.status.reservation.as_ref().is_some_and(|held| held.has_unchecked_pods());
            let Some(admission) =
                entry.admission().filter(|_| unchecked || entry.status.phase() == Phase::QuotaReserved)
            else {
                continue;
            };
            let required: Vec<Name> = new.required_checks(|flavor| admission.uses(flavor)).cloned().collect();
            self.detach(holder);
            self.workloads
                .status_mut(holder)
                .checks
                .retain(|check, _| required.contains(check) || !dropped.contains(check));
        }
    }

    fn detach_from(&mut self, queues: &BTreeSet<QueueId>) {
        if queues.is_empty() {
            return;
        }
        let classes = self.classes.all().filter(|class| queues.contains(&class.key.queue));
        let waiting = classes.flat_map(|class| class.members()).map(|rank| rank.id);
        let holding = queues.iter().flat_map(|&queue| &self.queues[queue].holders).map(|holder| holder.id);
        let ids: Vec<WorkloadId> = waiting.chain(holding).chain(self.not_queued.iter().copied()).collect();
        ids.into_iter().for_each(|id| self.detach(id));
    }

    fn review(&mut self, id: QueueId) {
        let queue = &self.queues[id];
        let flavors = || queue.groups().iter().flat_map(|group| &group.flavors).map(|quotas| &quotas.flavor);
        let places = flavors().any(|flavor| self.fleet.has_topology(flavor));
        let always_places = places && flavors().all(|flavor| self.fleet.has_topology(flavor));
        let is_volcano = queue.spec.as_deref().is_some_and(volcano::is_derived);
        let inactive = self.inactivity(queue, is_volcano);
        let queue = &mut self.queues[id];
        queue.standing = if is_volcano { self.volcano.standing(&queue.name) } else { Default::default() };
        (queue.places, queue.always_places, queue.is_volcano, queue.inactive) =
            (places, always_places, is_volcano, inactive);
    }

    fn inactivity(&self, queue: &Queue, is_volcano: bool) -> Option<Inactivity> {
        let Some(spec) = queue.live_spec() else { return Some(Inactivity::Terminating) };
        if spec.stop != StopPolicy::None {
            return Some(Inactivity::Stopped(spec.stop));
        }
        let mut flavors = spec.groups.iter().flat_map(|group| &group.flavors).filter(|_| !is_volcano);
        let by_flavor = flavors.find_map(|quotas| {
            let name = quotas.flavor.clone();
            let Some(flavor) = self.catalog.flavor(&name) else { return Some(Inactivity::MissingFlavor(name)) };
            let topology = flavor.topology.clone()?;
            let exists = self.catalog.get(Kind::Topology, &Key::global(topology.clone())).is_some();
            (!exists).then_some(Inactivity::MissingTopology { flavor: name, topology })
        });
        by_flavor.or_else(|| {
            spec.checks.iter().find_map(|rule| match self.catalog.check(&rule.check) {
                None => Some(Inactivity::MissingCheck(rule.check.clone())),
                Some(check) => (!check.active).then(|| Inactivity::InactiveCheck(rule.check.clone())),
            })
        })
    }

    /// Sets each waiting class against its queue's new flavors and resources, also one that has left its lane.
    fn refit(&mut self, queues: &BTreeSet<QueueId>) {
        if queues.is_empty() {
            return;
        }
        let classes = self.classes.all().filter(|class| queues.contains(&class.key.queue));
        let classes: Vec<ClassId> = classes.filter_map(|class| self.workloads[class.first.id].links.class).collect();
        for id in classes {
            let class = &self.classes[id];
            let parts = self.flavor_matcher(&class.shape, class.key.queue, &self.workloads[class.first.id]).parts();
            self.classes.set_parts(id, parts);
        }
        queues.iter().for_each(|&id| self.classes.refresh_floors(&mut self.queues[id]));
    }
}

fn treats_workloads_otherwise(old: &ClusterQueue, new: &ClusterQueue) -> bool {
    (&old.namespaces, old.usage_based, old.stop, &old.checks, volcano::is_derived(old))
        != (&new.namespaces, new.usage_based, new.stop, &new.checks, volcano::is_derived(new))
}

/// The same flavors and resources, whatever the quotas.
fn offers_the_same(old: &[ResourceGroup], new: &[ResourceGroup]) -> bool {
    let same = |(old, new): (&ResourceGroup, &ResourceGroup)| {
        old.resources == new.resources
            && old.flavors.iter().map(|quotas| &quotas.flavor).eq(new.flavors.iter().map(|quotas| &quotas.flavor))
    };
    old.len() == new.len() && old.iter().zip(new).all(same)
}
