//! How the queues and cohorts stand. It is read from the state in short turns, so that writes pass between them.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::explain::Inactivity;
use usher_engine::model::{Key, Kind, Name, Object, Position, Spec, StopPolicy, Timestamp};
use usher_engine::{Live, Phase, QuotaHolder, State};
use usher_replay::Scope;

use super::series::{Series, Value, units};
use super::totals::seconds;

/// The PodSets that are counted in one turn.
const TURN: usize = 2048;

#[derive(Default)]
pub(crate) struct Gauges {
    position: Position,
    cluster_queues: BTreeMap<Name, QuotaHolder>,
    cohorts: BTreeMap<Name, QuotaHolder>,
    local_queues: BTreeMap<Key, Arc<Object>>,
    /// Of the ClusterQueues that are not made from Volcano's.
    objects: BTreeMap<Name, Arc<Object>>,
    /// By LocalQueue, and by ClusterQueue if they are in one.
    tallies: HashMap<(Key, Option<Name>), Tally>,
    /// The last workload that was counted.
    counted: Option<Key>,
}

/// What is read of the queues on the writer's thread.
pub(crate) struct Queues(Position, Vec<QuotaHolder>, Vec<Arc<Object>>);

#[derive(Clone, Default)]
struct Tally {
    /// Those that will be tried, and those that wait for a change.
    pending: [u64; 2],
    oldest: Option<Timestamp>,
    asked: BTreeMap<Name, i128>,
    /// Those that hold quota, and of them the admitted.
    holding: [u64; 2],
    /// The same for each flavor and resource.
    held: BTreeMap<(Name, Name), [i128; 2]>,
}

impl Queues {
    pub(crate) fn of(state: &State) -> Queues {
        let objects =
            [Kind::ClusterQueue, Kind::LocalQueue].into_iter().flat_map(|kind| state.objects(kind, Bound::Unbounded));
        Queues(state.position(), state.quota_holders().collect(), objects.cloned().collect())
    }
}

impl Gauges {
    pub(crate) fn new(Queues(position, holders, objects): Queues) -> Gauges {
        let (cohorts, cluster_queues) =
            holders.into_iter().map(|it| (it.name.clone(), it)).partition(|(_, it)| it.is_cohort);
        let (local, own): (Vec<_>, Vec<_>) = objects.into_iter().partition(|it| it.kind() == Kind::LocalQueue);
        let local_queues = local.into_iter().map(|it| (it.key.clone(), it)).collect();
        let objects = own.into_iter().map(|it| (it.key.name.clone(), it)).collect();
        Gauges { position, cluster_queues, cohorts, local_queues, objects, ..Gauges::default() }
    }

    /// Counts the next few workloads. Returns whether any remain.
    pub(crate) fn count_some(&mut self, state: &State) -> bool {
        let mut pod_sets = 0;
        for live in state.workloads(self.counted.take().as_ref().map_or(Bound::Unbounded, Bound::Excluded)) {
            self.tallies
                .entry((live.workload().local_queue(), live.cluster_queue().cloned()))
                .or_default()
                .count(state, live);
            pod_sets += live.workload().spec.pod_sets.len().max(1);
            if pod_sets >= TURN {
                self.counted = Some(live.workload().key.clone());
                break;
            }
        }
        self.counted.is_some()
    }

    pub(super) fn has_queue(&self, queue: &Key) -> bool {
        if queue.namespace.is_empty() {
            self.cluster_queues.contains_key(&queue.name)
        } else {
            self.local_queues.contains_key(queue)
        }
    }

    pub(super) fn has_cohort(&self, name: &Name) -> bool {
        self.cohorts.contains_key(name)
    }

    pub(super) fn write(&self, scope: &Scope, now: Timestamp, series: &mut Series) {
        series.add("usher_head_seq", &[], Value::Gauge(self.position.seq as f64));
        series.add("usher_head_cycle", &[], Value::Gauge(self.position.cycle as f64));
        let (mut of_local, mut of_own, mut of_cohort) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
        for ((local, own), tally) in BTreeMap::from_iter(&self.tallies) {
            // One that backs off, or whose LocalQueue is stopped, waits all the same.
            let own = own
                .as_ref()
                .or_else(|| target(self.local_queues.get(local)?))
                .and_then(|own| self.cluster_queues.get(own));
            Tally::add(of_local.entry(local).or_default(), tally);
            Tally::add(of_own.entry(own.map_or("", |own| &own.name)).or_default(), tally);
            own.into_iter()
                .flat_map(|own| self.above(own))
                .for_each(|cohort| Tally::add(of_cohort.entry(cohort).or_default(), tally));
        }
        let none = Tally::default();
        for name in self.cluster_queues.keys().map(Name::as_str).chain([""]) {
            let waited =
                of_own.get(name).and_then(|tally| tally.oldest).map(|since| now.max(self.position.time).since(since));
            series.add(
                "usher_oldest_pending_seconds",
                &[("cluster_queue", name)],
                Value::Gauge(waited.map_or(0.0, seconds)),
            );
        }
        for (name, queue) in &self.cluster_queues {
            self.write_cluster_queue(queue, of_own.get(name.as_str()).unwrap_or(&none), series);
        }
        for (key, object) in self.local_queues.iter().filter(|(key, _)| scope.sees(Kind::LocalQueue, key)) {
            self.write_local_queue(object, of_local.get(key).unwrap_or(&none), series);
        }
        for (name, cohort) in &self.cohorts {
            self.write_cohort(cohort, of_cohort.get(name.as_str()).unwrap_or(&none), series);
        }
    }

    fn write_cluster_queue(&self, queue: &QuotaHolder, tally: &Tally, series: &mut Series) {
        let (own, parent) = (("cluster_queue", queue.name.as_str()), queue.parent.as_deref().unwrap_or_default());
        series.add("usher_waiting_workloads", &[("queue", &queue.name)], Value::Gauge(queue.waiting as f64));
        series.add("usher_running_workloads", &[("queue", &queue.name)], Value::Gauge(queue.holding as f64));
        tally.write_counts(&Key::global(queue.name.clone()), series);
        let root = self.above(queue).last().unwrap_or_default();
        series.add(
            "kueue_cluster_queue_info",
            &[own, ("parent_cohort", parent), ("root_cohort", root)],
            Value::Gauge(1.0),
        );
        let status = match queue.inactive {
            None => "active",
            Some(Inactivity::Terminating) => "terminating",
            Some(_) => "pending",
        };
        for each in ["pending", "active", "terminating"] {
            series.add("kueue_cluster_queue_status", &[own, ("status", each)], Value::Gauge((each == status).into()));
        }
        series.add("kueue_cluster_queue_weighted_share", &[own, ("cohort", parent)], share(queue));
        // A submitter names resources freely, so only those that have a quota become labels.
        let mut asked = BTreeMap::new();
        for slot in &queue.slots {
            asked.insert(&slot.resource, tally.asked.get(&slot.resource).copied().unwrap_or(0));
            let lends = self
                .objects
                .get(&queue.name)
                .map_or(Some(slot.nominal - slot.kept), |it| lending_limit(it, &slot.flavor, &slot.resource));
            let labels = [own, ("cohort", parent), ("flavor", &slot.flavor), ("resource", &slot.resource)];
            let [reserved, admitted] = tally.held(&slot.flavor, &slot.resource);
            for (name, amount) in [
                ("kueue_cluster_queue_nominal_quota", Some(slot.nominal)),
                ("kueue_cluster_queue_borrowing_limit", slot.borrowing_limit),
                ("kueue_cluster_queue_lending_limit", lends),
                ("kueue_cluster_queue_resource_reservation", Some(slot.used)),
                ("kueue_cluster_queue_resource_usage", Some((slot.used - (reserved - admitted)).max(0))),
            ] {
                series.add(
                    name,
                    &labels,
                    Value::Gauge(amount.map_or(f64::INFINITY, |amount| units(&slot.resource, amount))),
                );
            }
        }
        for (resource, amount) in asked {
            series.add(
                "kueue_cluster_queue_resource_pending",
                &[own, ("resource", resource)],
                Value::Gauge(units(resource, amount)),
            );
        }
    }

    fn write_local_queue(&self, object: &Object, tally: &Tally, series: &mut Series) {
        let (own, queue) = (labels(&object.key), target(object).and_then(|name| self.cluster_queues.get(name)));
        tally.write_counts(&object.key, series);
        let is_open = matches!(&object.spec, Spec::LocalQueue(local) if local.stop == StopPolicy::None);
        let is_active = is_open && queue.is_some_and(|queue| queue.inactive.is_none());
        for (status, holds) in [("True", is_active), ("False", !is_active), ("Unknown", false)] {
            series.add(
                "kueue_local_queue_status",
                &[&own[..], &[("active", status)]].concat(),
                Value::Gauge(holds.into()),
            );
        }
        for slot in queue.iter().flat_map(|queue| &queue.slots) {
            let labels = [&own[..], &[("flavor", slot.flavor.as_str()), ("resource", &slot.resource)]].concat();
            let names = ["kueue_local_queue_resource_reservation", "kueue_local_queue_resource_usage"];
            for (name, amount) in names.into_iter().zip(tally.held(&slot.flavor, &slot.resource)) {
                series.add(name, &labels, Value::Gauge(units(&slot.resource, amount)));
            }
        }
    }

    fn write_cohort(&self, cohort: &QuotaHolder, tally: &Tally, series: &mut Series) {
        let (own, root) = (("cohort", cohort.name.as_str()), self.above(cohort).last().unwrap_or(&cohort.name));
        let parent = ("parent_cohort", cohort.parent.as_deref().unwrap_or_default());
        series.add("kueue_cohort_info", &[own, parent, ("root_cohort", root)], Value::Gauge(1.0));
        series.add("kueue_cohort_weighted_share", &[own], share(cohort));
        series.add("kueue_cohort_subtree_admitted_active_workloads", &[own], Value::Gauge(tally.holding[1] as f64));
        for slot in &cohort.slots {
            let (labels, held) = (
                [own, ("flavor", &slot.flavor), ("resource", &slot.resource)],
                tally.held(&slot.flavor, &slot.resource)[0],
            );
            series.add("kueue_cohort_subtree_quota", &labels, Value::Gauge(units(&slot.resource, slot.total)));
            series.add(
                "kueue_cohort_subtree_resource_reservations",
                &labels,
                Value::Gauge(units(&slot.resource, held)),
            );
        }
    }

    fn above<'a>(&'a self, holder: &'a QuotaHolder) -> impl Iterator<Item = &'a str> {
        std::iter::successors(holder.parent.as_ref(), |name| self.cohorts.get(*name)?.parent.as_ref()).map(Name::as_str)
    }
}

impl Tally {
    fn count(&mut self, state: &State, live: Live) {
        let status = live.status();
        if status.phase() == Phase::Pending {
            self.pending[usize::from(live.is_parked() || !live.is_queued() || live.queue_inactivity().is_some())] += 1;
            self.oldest = self.oldest.into_iter().chain([status.waits_since()]).min();

            for (pod, pod_set) in state.pod_requests(live.workload()).iter().zip(&live.workload().spec.pod_sets) {
                pod.iter().for_each(|(it, &each)| {
                    *self.asked.entry(it.clone()).or_default() += i128::from(each) * i128::from(pod_set.wanted())
                });
            }
        }
        let Some(holding) = live.holding() else { return };
        let counts = [1, status.reservation.as_ref().is_some_and(|held| held.admitted_at.is_some()).into()];
        self.holding = [0, 1].map(|at| self.holding[at] + counts[at]);
        for charge in holding.pod_sets.iter().flat_map(|held| &held.charges) {
            let held = self.held.entry((charge.flavor.clone(), charge.resource.clone())).or_default();
            *held = [0, 1].map(|at| held[at] + i128::from(counts[at]) * i128::from(charge.amount));
        }
    }

    fn add(&mut self, other: &Tally) {
        self.pending = [0, 1].map(|at| self.pending[at] + other.pending[at]);
        self.holding = [0, 1].map(|at| self.holding[at] + other.holding[at]);
        self.oldest = self.oldest.into_iter().chain(other.oldest).min();
        other.asked.iter().for_each(|(resource, amount)| *self.asked.entry(resource.clone()).or_default() += amount);
        for (slot, more) in &other.held {
            let held = self.held.entry(slot.clone()).or_default();
            *held = [held[0] + more[0], held[1] + more[1]];
        }
    }

    fn held(&self, flavor: &Name, resource: &Name) -> [i128; 2] {
        self.held.get(&(flavor.clone(), resource.clone())).copied().unwrap_or_default()
    }

    fn write_counts(&self, queue: &Key, series: &mut Series) {
        let (own, is_local) = (labels(queue), !queue.namespace.is_empty());
        for (status, count) in ["active", "inadmissible"].into_iter().zip(self.pending) {
            series.add_either(
                "kueue_pending_workloads",
                is_local,
                &[&own[..], &[("status", status)]].concat(),
                Value::Gauge(count as f64),
            );
        }
        for (name, count) in
            ["kueue_reserving_active_workloads", "kueue_admitted_active_workloads"].into_iter().zip(self.holding)
        {
            series.add_either(name, is_local, &own, Value::Gauge(count as f64));
        }
    }
}

/// Of a LocalQueue, or of a ClusterQueue if the key has no namespace.
pub(super) fn labels(queue: &Key) -> Vec<(&'static str, &str)> {
    match queue.namespace.as_str() {
        "" => vec![("cluster_queue", &queue.name)],
        namespace => vec![("name", &queue.name), ("namespace", namespace)],
    }
}

pub(super) fn target(local_queue: &Object) -> Option<&Name> {
    if let Spec::LocalQueue(local) = &local_queue.spec { Some(&local.cluster_queue) } else { None }
}

fn lending_limit(queue: &Object, flavor: &Name, resource: &Name) -> Option<i128> {
    let Spec::ClusterQueue(queue) = &queue.spec else { return None };
    let (group, at) =
        queue.groups.iter().find_map(|group| Some((group, group.resources.iter().position(|it| it == resource)?)))?;
    group.flavors.iter().find(|it| it.flavor == *flavor)?.quotas.get(at)?.lending_limit.map(Into::into)
}

/// As in Kueue, a borrower of weight 0 has NaN.
fn share(holder: &QuotaHolder) -> Value {
    Value::Gauge(holder.share.thousandths().map_or(f64::NAN, |share| share as f64))
}
