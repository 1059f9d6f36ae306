//! Carries out what a cycle decided.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::model::digest::Sort;
use crate::model::{
    Admission, AfterEviction, Amendment, Cycle, Effect, Eviction, EvictionReason, Key, Name, NameMap, Readiness,
    Reservation, Reserving, Rest, Scan, ScanPosition, Status, Verdict, WaitMode, WaitReason,
};
use crate::rules::CROWD;
use crate::state::{ClassId, QueueId, State, WorkloadId};

/// The most cycles in a row that a tree may spend only moving scan positions.
const IDLE_CYCLE_LIMIT: usize = 128;

impl State {
    pub(super) fn apply_cycle(&mut self, cycle: &Cycle) {
        self.position.cycle = cycle.number;
        let mut scans = BTreeMap::new();
        for effect in &cycle.effects {
            match effect.workload().map(|key| self.workloads.find(key)) {
                Some(Some(id)) => self.apply_effect(id, effect, &mut scans),
                Some(None) => {}
                None => self.sample_usage(),
            }
        }
        // Settling ends the idle run of every tree in which anything else happened.
        for (tree, fingerprint) in scans {
            let status = self.cohort_trees.status_mut(tree);
            status.asleep = status.idle_scans.contains(&fingerprint) || status.idle_scans.len() >= IDLE_CYCLE_LIMIT;
            status.idle_scans.push(fingerprint);
        }
        self.settle();
    }

    pub(super) fn set_scan(&mut self, id: WorkloadId, queue: QueueId, scan: Option<Scan>) {
        let was_current = self.workloads[id].status.scan.as_ref().is_some_and(|scan| !scan.outdated);
        let scanning = &mut self.queues[queue].scanning;
        match (was_current, scan.is_some()) {
            (true, false) => scanning.retain(|&other| other != id),
            (false, true) => scanning.push(id),
            _ => {}
        }
        self.workloads.status_mut(id).scan = scan.map(Box::new);
    }

    pub(super) fn set_rest(&mut self, id: WorkloadId, rest: Option<Rest>) {
        let Status { submitted, rest: old, .. } = &self.workloads[id].status;
        if old.is_some() || rest.is_some() {
            old.iter().for_each(|old| _ = self.resting.remove(&(old.until, *submitted, id)));
            self.resting.extend(rest.as_ref().map(|rest| (rest.until, *submitted, id)));
            self.workloads.status_mut(id).rest = rest.map(Box::new);
        }
    }

    /// The workload must be detached.
    pub(super) fn amend(&mut self, id: WorkloadId, admission: Arc<Admission>) {
        let Some(reservation) = &mut self.workloads.status_mut(id).reservation else { return };
        let runs = || admission.placements().flat_map(|placed| &placed.runs);
        reservation.failed_nodes.retain(|node, _| runs().any(|run| run.node == *node && !run.done));
        // Ranks may now be numbered otherwise. The runner names again any that is still blocked.
        reservation.edit_reported(|reported| reported.blocked = NameMap::new());
        reservation.admission = admission;
    }

    fn apply_effect(&mut self, id: WorkloadId, effect: &Effect, scans: &mut BTreeMap<usize, u64>) {
        match effect {
            Effect::Admit { admission, checks, .. } => self.admit(id, admission, checks),
            Effect::Amend { admission, why, .. } => {
                self.detach(id);
                if *why == Amendment::ScaledUpOnceChecked {
                    self.check_added_pods(id, admission);
                }
                if *why == Amendment::Recharged
                    && let Some(reservation) = &mut self.workloads.status_mut(id).reservation
                {
                    reservation.edit_reported(|reported| reported.undercharged = false);
                }
                self.amend(id, admission.clone());
                self.time_earlier_taints(id);
                // A node that is only tainted against these pods may suit others.
                self.unsettled.wake_placing |= *why == Amendment::NodesReplaced;
            }
            Effect::Evict { eviction, .. } => self.evict(id, eviction),
            Effect::Shrink(shrink) => self.shrink(id, shrink),
            Effect::Release { .. } if self.workloads[id].is_evicting() => self.release(id),
            Effect::Release { .. } => self.end_resize(id),
            Effect::Requeue { .. } => {
                self.detach(id);
                self.workloads.status_mut(id).not_before = None;
            }
            Effect::Wait { reason, wait_mode, .. } => self.keep_waiting(id, *reason, *wait_mode),
            Effect::Scan { workload, positions } => {
                if let Some(tree) = self.move_scan(id, positions) {
                    let fingerprint: &mut u64 = scans.entry(tree).or_default();
                    if !positions.is_empty() {
                        *fingerprint =
                            fingerprint.wrapping_add(self.hasher.hash(Sort::Scans, &(workload, positions)).as_u64());
                    }
                }
            }
            Effect::Retry(_) => {
                self.set_rest(id, None);
                self.set_retry(id, None);
                self.unsettled
                    .wake_queues
                    .extend(self.workloads[id].links.class.map(|class| self.classes[class].key.queue));
            }
            Effect::Reserve(_) => self.set_reserving(id, Some(Reserving::Since(self.now()))),
            Effect::Unreserve(unreserve) => self.set_reserving(id, unreserve.not_before.map(Reserving::NotBefore)),
            Effect::Sample => {}
        }
    }

    fn admit(&mut self, id: WorkloadId, admission: &Arc<Admission>, checks: &[Name]) {
        self.detach(id);
        let queue = self.queues.find_or_add(&admission.cluster_queue);
        self.unsettled.moved.push(queue);
        if let Some(sharing) =
            self.catalog.configuration().usage_sharing.as_ref().filter(|_| self.orders_by_usage(queue))
        {
            let mut amounts = NameMap::new();
            for charge in admission.pod_sets.iter().flat_map(|held| &held.charges) {
                *amounts.entry(&charge.resource) += u128::from(charge.amount.unsigned_abs());
            }
            let local_queue = self.workloads[id].local_queue();
            self.recent_usage.penalise(local_queue, &amounts, (sharing, self.position.time), &mut self.hasher);
        }
        let status = self.workloads.status_mut(id);
        status.attempt += 1;
        status.queue_time = status.created;
        for check in checks {
            status.checks.entry(check);
        }
        status.reservation = Some(Box::new(Reservation {
            admission: admission.clone(),
            cycle: Some(self.position.cycle),
            at: self.position.time,
            admitted_at: None,
            retry_after: None,
            readiness: Readiness::Starting,
            failed_nodes: NameMap::new(),
            eviction: None,
            resize: None,
            reported: None,
        }));
        self.time_earlier_taints(id);
    }

    fn evict(&mut self, id: WorkloadId, eviction: &Eviction) {
        self.unsettled.moved.extend(self.workloads[id].links.held.as_ref().map(|held| held.queue));
        self.detach(id);
        let status = self.workloads.status_mut(id);
        let Some(reservation) = &mut status.reservation else { return };
        reservation.eviction = Some(eviction.clone());
        status.evictions += 1;
        status.requeues += u32::from(eviction.reason == EvictionReason::PodsReadyTimeout);
        if let AfterEviction::Deactivate(why) = &eviction.then {
            status.inactive = Some(Box::new(why.clone()));
        }
        if let EvictionReason::Preempted { by, .. } = &eviction.reason {
            self.count_preemption(by);
        }
    }

    pub(super) fn count_preemption(&mut self, preemptor: &Key) -> Option<()> {
        let id = self.workloads.find(preemptor)?;
        let entry = &self.workloads[id];
        if entry.status.preempted_at != self.position.seq {
            let in_tree = self.queues[self.classes[entry.links.class?].key.queue].in_tree?;
            let so_far = self.cohort_trees.all()[in_tree.tree].preemptions_by(&entry.status);
            let status = self.workloads.status_mut(id);
            (status.preemptions, status.preempted_at) = (so_far + 1, self.position.seq);
        }
        Some(())
    }

    fn keep_waiting(&mut self, id: WorkloadId, reason: WaitReason, mut wait_mode: WaitMode) {
        let Some(class) = self.workloads[id].links.class else { return };
        let queue = self.classes[class].key.queue;
        if wait_mode == WaitMode::Shunned {
            self.detach(id);
            self.workloads.status_mut(id).shunned = true;
            return;
        }
        if let WaitMode::Resting(span) = wait_mode {
            self.set_rest(id, Some(Rest { since: self.position.seq, until: self.now() + span }));
            wait_mode = if self.stays_head(id, queue) { WaitMode::Competing } else { WaitMode::Parked };
        }
        self.set_retry(id, if let WaitMode::ParkedUntil(time) = wait_mode { Some(time) } else { None });
        let wait_mode = if wait_mode.parks() { WaitMode::Parked } else { wait_mode };
        // Only a workload of one size that searched in full can be sure that quota alone stopped it.
        let is_sure = !self.classes[class].shape.is_elastic() && self.workloads[id].status.rest.is_none();
        if !(is_sure && matches!(reason, WaitReason::InsufficientQuota | WaitReason::ExceedsMaximumQuota)) {
            self.note_want_of_nodes(queue);
        }
        let parked_at = (wait_mode == WaitMode::Parked).then_some(self.position.seq);
        let verdict = Verdict { reason, cycle: self.position.cycle, parked_at };
        if wait_mode == WaitMode::Parked {
            for twin in self.refused_twins(class) {
                self.with_classes(queue, |classes, queue| classes.set_verdict(twin, verdict, queue));
            }
        }
        self.set_verdict(id, verdict);
        if self.workloads[id].status.claim && !reason.keeps_claim() {
            self.workloads.status_mut(id).claim = false;
            if self.queues[queue].is_strict() {
                self.queues.set_sticky(queue, None);
            }
            self.unsettled.changed_queues.push(queue);
        }
        let becomes_sticky = wait_mode == WaitMode::Sticky && self.queues[queue].sticky != Some(id);
        if becomes_sticky {
            self.queues.set_sticky(queue, Some(id));
        }
        if becomes_sticky || wait_mode == WaitMode::Parked {
            self.unsettled.changed_queues.push(queue);
        }
    }

    fn note_want_of_nodes(&mut self, queue: QueueId) {
        let in_tree = self.queues[queue].in_tree.filter(|_| self.rules.nodes_wake_who_waits_for_them);
        if let Some(in_tree) = in_tree.filter(|in_tree| self.cohort_trees.all()[in_tree.tree].places) {
            self.cohort_trees.status_mut(in_tree.tree).waits_for_nodes = true;
        }
    }

    /// Workloads equivalent to a class that are kept out of it by their namespace or limits. They park with it.
    fn refused_twins(&self, id: ClassId) -> Vec<ClassId> {
        let class = &self.classes[id];
        let queue = &self.queues[class.key.queue];
        if queue.refused == 0 || queue.classes > CROWD || class.alone().is_some() {
            return Vec::new();
        }
        let is_twin = |&other: &ClassId| {
            let other = &self.classes[other];
            other.is_refused()
                && (other.key.priority, other.key.fingerprint) == (class.key.priority, class.key.fingerprint)
        };
        queue.lanes.values().flat_map(|lane| lane.places()).map(|place| place.class).filter(is_twin).collect()
    }

    /// Returns the workload's tree.
    fn move_scan(&mut self, id: WorkloadId, positions: &[ScanPosition]) -> Option<usize> {
        let queue = self.classes[self.workloads[id].links.class?].key.queue;
        let (cycle, at) = (self.position.cycle, self.position.seq);
        let scan = (!positions.is_empty()).then(|| Scan { positions: positions.to_vec(), cycle, at, outdated: false });
        self.set_scan(id, queue, scan);
        self.note_want_of_nodes(queue);
        Some(self.queues[queue].in_tree?.tree)
    }

    fn sample_usage(&mut self) {
        let Some(sharing) = &self.catalog.configuration().usage_sharing else { return };
        let mut present: BTreeMap<Key, NameMap<u128>> = BTreeMap::new();
        for (id, queue) in self.queues.in_name_order() {
            if !self.orders_by_usage(id) {
                continue;
            }
            self.unsettled.changed_queues.push(id);
            for entry in queue.holders.iter().map(|holder| &self.workloads[holder.id]) {
                let amounts = present.entry(entry.local_queue()).or_default();
                for &(slot, amount) in entry.links.held.iter().flat_map(|held| &held.charges) {
                    *amounts.entry(&queue.slots[slot as usize].resource) += u128::from(amount.unsigned_abs());
                }
            }
        }
        self.recent_usage.sample(&present, (sharing, self.position.time), &mut self.hasher);
    }
}
