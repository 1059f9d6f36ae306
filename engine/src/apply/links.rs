//! Takes a workload out of the indexes, and puts it back as its facts and the objects now have it.
//!
//! Every change to a workload is: detach, change its facts, attach. A restored state is built by the same attach.

use std::collections::BTreeSet;

use crate::demand;
use crate::model::{CheckState, Origin, Placing, QueueRef, Readiness, Verdict, Workload};
use crate::state::{
    Claim, Class, ClassKey, Classes, Entry, Held, Links, NotQueued, OwnClass, Phase, Queue, QueueId, Rank, State,
    Timing, WorkloadId,
};

impl State {
    pub(super) fn detach(&mut self, id: WorkloadId) {
        let Links { attached, held, class, not_queued, due, wants_surplus, timing } =
            std::mem::take(self.workloads.links_mut(id));
        if !attached {
            return;
        }
        self.unsettled.detached.push(id);
        self.fleet.count_workload(&self.workloads[id].workload, false);
        let submitted = self.workloads[id].status.submitted;
        if let Some(due) = due {
            self.due.remove(&(due, submitted, id));
        }
        if let Some(node) = self.workloads[id].lease_node()
            && self.leased.get_mut(&node).is_some_and(|ids| ids.remove(&id) && ids.is_empty())
        {
            self.leased.remove(&node);
        }
        if not_queued.is_some() {
            self.not_queued.remove(&id);
        }
        if let Some(held) = held {
            self.charge(id, &held, false);
            if timing.is_some() {
                self.list_resident(id, false);
            }
        }
        if let Some(class) = class {
            let (queue, rank) = (self.classes[class].key.queue, Rank { wants_surplus, ..self.workloads[id].rank(id) });
            self.with_classes(queue, |classes, queue| classes.leave(class, &rank, queue));
            self.queues[queue].waiting -= 1;
            self.unsettled.changed_queues.push(queue);
            let sticky = self.queues[queue].sticky == Some(id);
            if sticky {
                self.queues.set_sticky(queue, None);
            }
            self.set_scan(id, queue, None);
            self.set_rest(id, None);
            self.unlist_reserved(id, queue);
            // Its class would otherwise stay parked past that time.
            if self.set_retry(id, None) {
                self.unsettled.wake_queues.push(queue);
            }
            if std::mem::take(&mut self.workloads.status_mut(id).claim) {
                self.unsettled.claims.push(Claim { id, submitted, queue, sticky });
            }
        }
    }

    /// Room stays held for a preemptor that is back in the same queue after an edit to it or to its surroundings.
    pub(super) fn renew_claims(&mut self) {
        while let Some(Claim { id, submitted, queue, sticky }) = self.unsettled.claims.pop() {
            let entry = self.workloads.get(id).filter(|entry| entry.status.submitted == submitted);
            if entry.and_then(|entry| entry.links.class).is_some_and(|class| self.classes[class].key.queue == queue) {
                self.workloads.status_mut(id).claim = true;
                if sticky && self.queues[queue].sticky.is_none() {
                    self.queues.set_sticky(queue, Some(id));
                }
            }
        }
    }

    pub(super) fn detach_where(&mut self, concerned: impl Fn(&Entry) -> bool) {
        let ids: Vec<_> = self.workloads.all().filter(|(_, entry)| concerned(entry)).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.detach(id));
    }

    pub(super) fn attach(&mut self, id: WorkloadId) {
        if self.workloads.get(id).is_none_or(|entry| entry.links.attached) {
            return;
        }
        let missing_priority = self.resolve_priority(id).err();
        self.fleet.count_workload(&self.workloads[id].workload, true);
        let timing = self.has_policy().then(|| Box::new(self.timing_of(&self.workloads[id])));
        let mut links = Links { attached: true, timing, ..Links::default() };
        if self.workloads[id].status.reservation.is_some() {
            links.held = Some(Box::new(self.attach_holder(id)));
            if links.timing.is_some() {
                self.list_resident(id, true);
            }
        }
        let queue = self.queue_to_wait_in(&self.workloads[id], links.held.as_deref(), missing_priority);
        let may_reserve = matches!(queue, Ok(Some(_))) && links.held.is_none() && links.timing.is_some();
        if !may_reserve && self.workloads[id].status.reserving.is_some() {
            self.workloads.status_mut(id).reserving = None;
        }
        match queue {
            Ok(Some(queue)) => {
                let entry = &self.workloads[id];
                let admission = entry.admission().filter(|_| self.rules.elastic_workloads_shrink);
                links.wants_surplus =
                    admission.is_some_and(|admission| demand::surplus(&entry.workload, admission).is_some());
                let rank = Rank { wants_surplus: links.wants_surplus, ..entry.rank(id) };
                links.class = Some(self.enqueue(rank, queue, links.timing.as_deref()));
            }
            Ok(None) => {}
            Err(why) => {
                links.not_queued = Some(Box::new(why));
                self.not_queued.insert(id);
            }
        }
        let entry = &self.workloads[id];
        entry.lease_node().into_iter().for_each(|node| _ = self.leased.entry(node).or_default().insert(id));
        links.due = self.next_upkeep(entry).map(|(time, _)| time);
        self.due.extend(links.due.map(|due| (due, entry.status.submitted, id)));
        *self.workloads.links_mut(id) = links;
    }

    pub(super) fn set_verdict(&mut self, id: WorkloadId, verdict: Verdict) {
        if let Some(class) = self.workloads[id].links.class {
            if let Some(in_tree) =
                self.queues[self.classes[class].key.queue].in_tree.filter(|_| verdict.parked_at.is_some())
            {
                self.cohort_trees.note_parking(in_tree);
            }
            self.with_classes(self.classes[class].key.queue, |classes, queue| {
                classes.set_verdict(class, verdict, queue)
            });
        }
    }

    pub(super) fn resolve_priority(&mut self, id: WorkloadId) -> Result<(), NotQueued> {
        let entry = &self.workloads[id];
        let terms = &entry.workload.spec.terms;
        let priority = match (terms.priority, &terms.priority_class) {
            (None, Some(class)) => self
                .catalog
                .priority(class, self.rules)
                .ok_or_else(|| NotQueued::MissingPriorityClass(class.clone()))?,
            (stated, _) => stated.unwrap_or(0),
        };
        if priority != entry.status.priority {
            // Someone may now be able to preempt it.
            self.unsettled.wake_queues.extend(entry.admission().and_then(|held| self.queues.find(&held.cluster_queue)));
            self.workloads.status_mut(id).priority = priority;
        }
        Ok(())
    }

    fn attach_holder(&mut self, id: WorkloadId) -> Held {
        self.complete_adopted(id);
        self.mark_done_ranks(id);
        let entry = &self.workloads[id];
        let admission = entry.admission().expect("only holders are attached as such");
        let queue = self.queues.find_or_add(&admission.cluster_queue);
        let mut held = Held { queue, charges: Default::default(), is_elastic: false };
        let known_slots = self.queues[queue].slots.len();
        for (assignment, pods) in admission.pod_sets.iter().zip(entry.live_pods()) {
            for charge in &assignment.charges {
                let slot = self.queues[queue].slot(&charge.flavor, &charge.resource) as u32;
                held.charges.push((slot, assignment.share_of(charge.amount, pods)));
            }
        }
        for charge in self.excess_charges(entry) {
            held.charges.push((self.queues[queue].slot(&charge.flavor, &charge.resource) as u32, charge.amount));
        }
        self.unsettled.rebuild_trees |= self.queues[queue].slots.len() > known_slots;
        if self.orders_by_usage(queue) {
            self.recent_usage.track(entry.local_queue(), self.position.time, &mut self.hasher);
        }
        let unchecked = entry.status.reservation.as_ref().is_some_and(|held| held.has_unchecked_pods());
        if (unchecked || entry.status.phase() == Phase::QuotaReserved) && !self.settings.observe {
            self.admit_if_checked(id, queue);
        }
        let entry = &self.workloads[id];
        let has_surplus = |admission| demand::surplus(&entry.workload, admission).is_some_and(|pods| pods > 0);
        held.is_elastic = self.rules.elastic_workloads_shrink
            && entry.status.phase() == Phase::Admitted
            && (entry.resize().is_some() || entry.admission().is_some_and(has_surplus));
        self.charge(id, &held, true);
        held
    }

    fn admit_if_checked(&mut self, id: WorkloadId, queue: QueueId) {
        let status = self.workloads.status_mut(id);
        let Some(reservation) = &mut status.reservation else { return };
        for check in self.queues[queue]
            .spec
            .iter()
            .flat_map(|spec| spec.required_checks(|flavor| reservation.admission.uses(flavor)))
        {
            status.checks.entry(check);
        }
        if status.checks.values().all(|&state| state == CheckState::Ready) && !reservation.admission.is_delayed() {
            reservation.admitted_at.get_or_insert(self.position.time);
            reservation.resize = None;
        }
    }

    /// Counts a holder in, or out of, its queue, its tree and its nodes.
    fn charge(&mut self, id: WorkloadId, held: &Held, taking: bool) {
        let entry = &self.workloads[id];
        let (Some(holder), Some(reservation)) = (entry.holder(id), &entry.status.reservation) else { return };
        let queue = &mut self.queues[held.queue];
        if let Some(in_tree) = queue.in_tree {
            let tree = self.cohort_trees.tree_mut(in_tree.tree);
            let cells = tree.members[in_tree.member].cells.len();
            // A slot that the tree lacks is new, and is charged when the trees are built again.
            for &(slot, amount) in held.charges.iter().filter(|&&(slot, _)| (slot as usize) < cells) {
                tree.charge(
                    in_tree.first_cell + slot as usize,
                    if taking { amount.into() } else { -i128::from(amount) },
                );
            }
        }
        let phase = entry.status.phase();
        let counts =
            phase == Phase::Admitted || (phase == Phase::QuotaReserved && self.rules.reservations_block_admission);
        let unready = usize::from(counts && reservation.readiness != Readiness::Ready);
        if taking {
            queue.hold(holder, held);
            entry.placements().for_each(|placement| self.fleet.charge(placement));
            self.unready += unready;
            let checked = entry.status.checks.values().all(|&state| state == CheckState::Ready);
            if phase == Phase::QuotaReserved && checked && reservation.admission.is_delayed() {
                self.awaiting_nodes.insert((entry.status.submitted, id));
            }
        } else {
            queue.release(&holder, held);
            entry.placements().for_each(|placement| self.fleet.release(placement));
            self.unready -= unready;
            self.unsettled.fewer_unready |= unready > 0;
            self.awaiting_nodes.remove(&(entry.status.submitted, id));
        }
        if reservation.admission.pod_sets.iter().any(|held| held.placement != Placing::None) {
            self.fleet.list_placed(&entry.workload, &reservation.admission, taking);
            self.cohort_trees.mark_nodes();
        }
        self.unsettled.changed_queues.push(held.queue);
    }

    /// `None` if it wants nothing more than it has.
    fn queue_to_wait_in(
        &self,
        entry: &Entry,
        held: Option<&Held>,
        missing_priority: Option<NotQueued>,
    ) -> Result<Option<QueueId>, NotQueued> {
        let Workload { origin, spec, .. } = &*entry.workload;
        let grows = |admission| {
            entry.resize().is_none() && demand::lacking(&entry.workload, admission, self.rules).any(|pods| pods > 0)
        };
        let phase = entry.status.phase();
        if phase != Phase::Pending && !(phase == Phase::Admitted && entry.admission().is_some_and(grows)) {
            return Ok(None);
        }
        if let Origin::Pods { gap: Some(gap) } = origin {
            return Err(NotQueued::IncompleteGang((**gap).clone()));
        }
        let queue = match held {
            Some(held) => {
                // It grows in the ClusterQueue that admitted it, wherever its LocalQueue points now.
                if let (QueueRef::Local(name), true) = (&spec.terms.queue, self.rules.added_pods_pass_gates) {
                    self.open_local_queue(entry, name)?;
                }
                self.live_queue(&self.queues[held.queue].name)?
            }
            None => self.route(entry)?,
        };
        let mut runtime_classes = spec.pod_sets.iter().filter(|pod_set| pod_set.template.overhead.is_empty());
        let missing_runtime = runtime_classes
            .find_map(|pod_set| {
                pod_set.template.runtime_class.as_ref().filter(|class| self.catalog.overhead(class).is_none())
            })
            .map(|class| NotQueued::MissingRuntimeClass(class.clone()));
        let backing_off = entry.status.not_before.map(NotQueued::BackingOff);
        missing_priority.or(missing_runtime).or(backing_off).map_or(Ok(Some(queue)), Err)
    }

    fn enqueue(&mut self, first: Rank, queue: QueueId, timing: Option<&Timing>) -> crate::state::ClassId {
        let id = first.id;
        let entry = &self.workloads[id];
        let mut shape = self.wanted_shape(entry);
        timing.into_iter().for_each(|timing| shape.tell_apart(timing));
        let growing = entry.admission().map(|_| OwnClass::Growing);
        let alone = if growing.is_some() && !self.rules.added_pods_pass_gates {
            growing
        } else if !self.selects_namespace(&self.queues[queue], &entry.key().namespace) {
            Some(OwnClass::NamespaceNotSelected)
        } else {
            shape
                .violation()
                .map(|_| OwnClass::InvalidRequests)
                .or(growing)
                .or(entry.status.shunned.then_some(OwnClass::Shunned))
        };
        let key = ClassKey {
            queue,
            lane: self.orders_by_usage(queue).then(|| Box::new(entry.local_queue())),
            priority: entry.status.priority,
            fingerprint: shape.fingerprint.to_le_bytes(),
            alone: alone.map(|why| (why, entry.status.submitted)),
        };

        if entry.status.scan.as_ref().is_some_and(|scan| !scan.outdated) {
            self.queues[queue].scanning.push(id);
        }
        self.resting.extend(entry.status.rest.as_ref().map(|rest| (rest.until, entry.status.submitted, id)));
        self.retries.extend(entry.status.retry_at.as_ref().map(|time| (**time, entry.status.submitted, id)));
        self.list_reserved(id, queue);
        self.queues[queue].waiting += 1;
        self.unsettled.changed_queues.push(queue);
        if let Some(class) = self.classes.find(&key) {
            self.classes.join(class, first, &mut self.queues[queue]);
            return class;
        }
        let parts = self.flavor_matcher(&shape, queue, &self.workloads[id]).parts();
        let class = Class { key, shape, parts, first, rest: BTreeSet::new(), verdict: None };
        self.with_classes(queue, |classes, queue| classes.found(class, queue))
    }

    /// Changes a queue's classes and keeps its tree's count of them.
    pub(super) fn with_classes<T>(&mut self, id: QueueId, change: impl FnOnce(&mut Classes, &mut Queue) -> T) -> T {
        let queue = &mut self.queues[id];
        let before = queue.classes;
        let result = change(&mut self.classes, queue);
        if let Some(in_tree) = queue.in_tree {
            self.cohort_trees.count_classes(in_tree, before, queue.classes);
        }
        result
    }
}
