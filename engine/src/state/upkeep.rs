//! What a workload needs next apart from admission, and when.

use super::{Entry, State, WorkloadId};
use crate::model::{
    Assignment, CheckState, Deactivation, EvictionReason, Name, OtherPods, QueueRef, Reservation, Span, StopPolicy,
    Timestamp, Workload,
};

/// Kubernetes' default for `terminationGracePeriodSeconds`.
const DEFAULT_GRACE: Span = Span::seconds(30);
const DEFAULT_MAX_GRACE: Span = Span::seconds(600);
/// After its runner was lost, a workload keeps a new admission for this long unless another takes it up.
const WAIT_FOR_A_RUNNER: Span = Span::seconds(60);

pub(crate) enum Upkeep {
    Release,
    Requeue,
    Evict(EvictionReason),
    /// Tells the pods that an edit has replaced to stop.
    Shrink,
    ReplaceNodes,
    /// Raises its admission to what its pods really need.
    Recharge,
}

impl State {
    /// The next thing that a workload needs, and from when. [`Timestamp::MIN`] is at once.
    pub(crate) fn next_upkeep(&self, entry: &Entry) -> Option<(Timestamp, Upkeep)> {
        let Some(reservation) = &entry.status.reservation else {
            return entry.status.not_before.map(|time| (time, Upkeep::Requeue));
        };
        if let Some(eviction) = &reservation.eviction {
            return eviction.deadline.map(|time| (time, Upkeep::Release));
        }
        if let Some(reason) = self.reason_to_evict(entry, reservation) {
            return Some((Timestamp::MIN, Upkeep::Evict(reason)));
        }
        let reported = reservation.reported.as_deref();
        if reported.is_some_and(|reported| reported.undercharged) {
            return Some((Timestamp::MIN, Upkeep::Recharge));
        }
        let blocked = reported.filter(|reported| !reported.blocked.is_empty()).map(|_| Timestamp::MIN);
        let replace = blocked.or(reservation.failed_nodes.values().min().copied());
        let replace = replace.map(|time| (time, Upkeep::ReplaceNodes));
        let (resize, replace) = match entry.resize().map(|resize| &resize.others) {
            None => (
                entry
                    .status
                    .not_before
                    .filter(|_| self.rules.added_pods_pass_gates)
                    .map(|time| (time, Upkeep::Requeue)),
                replace,
            ),
            Some(OtherPods::Unchecked) => {
                let refused = self.objection_to(entry, reservation, false);
                (refused.map(|_| (Timestamp::MIN, Upkeep::Release)), replace)
            }
            Some(OtherPods::Replaced) if reservation.running().pods() == 0 => {
                (Some((Timestamp::MIN, Upkeep::Evict(EvictionReason::Replaced))), None)
            }
            Some(OtherPods::Replaced) => (Some((Timestamp::MIN, Upkeep::Shrink)), None),
            // Which pods need another node is known only once the others have gone.
            Some(OtherPods::Stopping(eviction)) => (eviction.deadline.map(|time| (time, Upkeep::Release)), None),
        };
        let out_of_time = reservation.admitted_at.zip(entry.workload.spec.terms.max_execution).map(|(since, most)| {
            let reason = EvictionReason::Deactivated(Deactivation::MaximumExecutionTimeExceeded);
            (since + most.saturating_sub(entry.status.ran_for), Upkeep::Evict(reason))
        });
        let unready = self.pods_ready_deadline(entry);
        let unready = unready.map(|time| (time, Upkeep::Evict(EvictionReason::PodsReadyTimeout)));
        let limit = reservation.admitted_at.zip(entry.workload.spec.terms.time_limit);
        let past_limit = limit.map(|(since, limit)| (since + limit, Upkeep::Evict(EvictionReason::TimeLimitExceeded)));
        let unclaimed = reservation.admitted_at.filter(|_| entry.status.lacks_a_runner());
        let unclaimed = unclaimed.map(|since| (since + WAIT_FOR_A_RUNNER, Upkeep::Evict(EvictionReason::RunnerLost)));
        [past_limit, out_of_time, unclaimed, unready, resize, replace]
            .into_iter()
            .flatten()
            .min_by_key(|(time, _)| *time)
    }

    /// The resting workloads whose trees have woken since they last searched, by when they may again.
    pub(crate) fn owed_searches(&self) -> impl Iterator<Item = (Timestamp, WorkloadId)> + '_ {
        self.resting.iter().filter_map(|&(until, _, id)| {
            let entry = &self.workloads[id];
            let in_tree = self.queues[self.classes[entry.links.class?].key.queue].in_tree?;
            (self.cohort_trees.all()[in_tree.tree].status.woken_at > entry.status.rest.as_ref()?.since)
                .then_some((until, id))
        })
    }

    /// When a workload evicted `at` loses its quota. One that never started has nothing to stop.
    pub(crate) fn grace_deadline(&self, workload: &Workload, started: bool, at: Timestamp) -> Option<Timestamp> {
        (!self.settings.wait_for_stop).then(|| if started { at + self.grace_period(workload) } else { at })
    }

    /// How long a workload's pods get to stop.
    pub fn grace_period(&self, workload: &Workload) -> Span {
        let asked = workload.spec.pod_sets.iter().map(|pod_set| pod_set.template.grace.unwrap_or(DEFAULT_GRACE));
        let longest = asked.max().unwrap_or_default();
        self.max_grace().map_or(longest, |most| longest.min(most))
    }

    pub(crate) fn waits_for_victims(&self) -> bool {
        self.settings.track_pods || !self.leased.is_empty()
    }

    pub(crate) fn max_grace(&self) -> Option<Span> {
        self.rules.grace_is_capped.then(|| self.settings.max_grace.unwrap_or(DEFAULT_MAX_GRACE))
    }

    /// The flavor whose nodes a PodSet is on. Pods that request nothing are charged to none, and take their queue's first.
    pub(crate) fn placing_flavor<'a>(&'a self, queue: &Name, held: &'a Assignment) -> Option<&'a Name> {
        let groups = self
            .queues
            .find(queue)
            .filter(|_| held.charges.is_empty())
            .map_or(&[][..], |queue| self.queues[queue].groups());
        let offered = groups.iter().flat_map(|group| &group.flavors).map(|quotas| &quotas.flavor);
        held.charges.iter().map(|charge| &charge.flavor).chain(offered).find(|flavor| self.fleet.has_topology(flavor))
    }

    fn reason_to_evict(&self, entry: &Entry, reservation: &Reservation) -> Option<EvictionReason> {
        if let Some(why) = &entry.status.inactive {
            return Some(EvictionReason::Deactivated((**why).clone()));
        }
        self.objection_to(entry, reservation, reservation.admitted_at.is_some())
    }

    /// What its checks and its queues have against pods that have `started`, or against those that have not.
    fn objection_to(&self, entry: &Entry, reservation: &Reservation, started: bool) -> Option<EvictionReason> {
        // While added pods wait, the checks speak of them alone.
        let checks = || entry.status.checks.iter().filter(|_| !(started && reservation.has_unchecked_pods()));
        let check_in = |wanted| checks().find(|&(_, &state)| state == wanted).map(|(check, _)| check.clone());
        if let Some(check) = check_in(CheckState::Rejected) {
            return Some(EvictionReason::Deactivated(Deactivation::CheckRejected { check }));
        }
        if let Some(check) = check_in(CheckState::Retry) {
            return Some(EvictionReason::AdmissionCheck { check });
        }
        // A hold lets what runs go on, but cancels a reservation that has not started.
        let evicts = |stop| stop == StopPolicy::HoldAndDrain || (stop == StopPolicy::Hold && !started);
        let queue =
            self.queues.find(&reservation.admission.cluster_queue).and_then(|queue| self.queues[queue].live_spec());
        if queue.is_some_and(|queue| evicts(queue.stop)) {
            return Some(EvictionReason::ClusterQueueStopped);
        }
        let is_local = matches!(entry.workload.spec.terms.queue, QueueRef::Local(_));
        let local = is_local.then(|| self.catalog.local_queue(&entry.local_queue()));
        if local.flatten().is_some_and(|local| evicts(local.stop)) {
            return Some(EvictionReason::LocalQueueStopped);
        }
        let deleted = queue.is_none() || local == Some(None);
        (deleted && !started && self.rules.deleted_queues_drop_reservations).then_some(EvictionReason::QueueDeleted)
    }
}
