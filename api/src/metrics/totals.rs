//! Counters and histograms of queues and cohorts, since this server started.

use std::collections::BTreeMap;

use foldhash::HashMap;
use usher_engine::model::{Key, Kind, Name, Span};
use usher_replay::Scope;
use usher_replay::codes::ReasonCode;

use super::events::{Event, Owners, Step};
use super::gauges::Gauges;
use super::series::{Histogram, Series, Value, units};

/// Each with Kueue's number of buckets, and the counter of its observations.
const TIMES: [(&str, usize, Option<&str>); 6] = [
    ("kueue_quota_reserved_wait_time_seconds", 14, Some("kueue_quota_reserved_workloads")),
    ("kueue_admission_wait_time_seconds", 16, Some("kueue_admitted_workloads")),
    ("kueue_admission_checks_wait_time_seconds", 14, None),
    ("kueue_ready_wait_time_seconds", 14, None),
    ("kueue_admitted_until_ready_wait_time_seconds", 14, None),
    ("kueue_execution_time_seconds", 16, None),
];
/// Prometheus's default buckets.
const BRIEF: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

#[derive(Default)]
pub(super) struct Totals {
    /// By queue and priority class. A ClusterQueue's key has no namespace.
    queues: HashMap<(Key, Name), OfQueue>,
    cluster_queues: HashMap<Name, OfClusterQueue>,
    /// Admissions by cohort and priority class.
    cohorts: HashMap<(Name, Name), u64>,
    /// Those that admitted nothing, and the others.
    attempts: [Histogram; 2],
}

#[derive(Default)]
struct OfQueue {
    /// As in [`TIMES`].
    times: [Histogram; TIMES.len()],
    finished: u64,
    /// All, and those that were a workload's first.
    evictions: BTreeMap<(ReasonCode, &'static str), (u64, u64)>,
}

#[derive(Default)]
struct OfClusterQueue {
    victims: BTreeMap<String, u64>,
    stops: BTreeMap<ReasonCode, Histogram>,
    lost: BTreeMap<Name, f64>,
}

impl Totals {
    pub(super) fn count(&mut self, event: Event) {
        let (Owners { cluster_queue, local_queue, priority_class }, step) = match event {
            Event::Of(owners, step) => (owners, step),
            Event::Attempt(admits, took) => {
                return self.attempts[usize::from(admits)].observe(BRIEF.into_iter(), took.as_secs_f64());
            }
        };
        let own = self.cluster_queues.entry(cluster_queue.clone()).or_default();
        match &step {
            Step::Preempted(cause) => return *own.victims.entry(format!("{cause:?}")).or_default() += 1,
            Step::Stopped { reason, after } => {
                return observe(own.stops.entry(reason.clone()).or_default(), 14, *after);
            }
            Step::Lost { admission, held_for } => {
                let lost = &mut own.lost;
                for charge in admission.pod_sets.iter().flat_map(|held| &held.charges).filter(|it| it.amount > 0) {
                    *lost.entry(charge.resource.clone()).or_default() +=
                        units(&charge.resource, charge.amount.into()) * seconds(*held_for);
                }
                return;
            }
            Step::Admitted { cohorts, .. } => cohorts
                .iter()
                .for_each(|cohort| *self.cohorts.entry((cohort.clone(), priority_class.clone())).or_default() += 1),
            _ => {}
        }
        for queue in [Key::global(cluster_queue), local_queue] {
            self.queues.entry((queue, priority_class.clone())).or_default().count(&step);
        }
    }

    /// A deleted queue leaves no series behind.
    pub(super) fn keep_only(&mut self, present: &Gauges) {
        self.queues.retain(|(queue, _), _| present.has_queue(queue));
        self.cluster_queues.retain(|name, _| present.has_queue(&Key::global(name.clone())));
        self.cohorts.retain(|(name, _), _| present.has_cohort(name));
    }

    pub(super) fn write(&self, scope: &Scope, series: &mut Series) {
        for ((queue, class), of) in
            BTreeMap::from_iter(&self.queues).into_iter().filter(|((it, _), _)| scope.sees(Kind::LocalQueue, it))
        {
            of.write(queue, class, series);
        }
        for (name, of) in BTreeMap::from_iter(&self.cluster_queues) {
            for (reason, &count) in &of.victims {
                series.add(
                    "kueue_preempted_workloads",
                    &[("preempting_cluster_queue", name), ("reason", reason)],
                    Value::Count(count),
                );
            }
            for (reason, times) in &of.stops {
                let labels = [("cluster_queue", name.as_str()), ("reason", reason.as_str())];
                series.add("kueue_workload_eviction_latency_seconds", &labels, Value::Histogram(times.clone()));
            }
            for (resource, &sum) in &of.lost {
                series.add(
                    "usher_lost_resource_seconds",
                    &[("cluster_queue", name), ("resource", resource)],
                    Value::Sum(sum),
                );
            }
        }
        for ((cohort, class), &count) in BTreeMap::from_iter(&self.cohorts) {
            series.add(
                "kueue_cohort_subtree_admitted_workloads",
                &[("cohort", cohort), ("priority_class", class)],
                Value::Count(count),
            );
        }
        for (result, times) in
            ["inadmissible", "success"].into_iter().zip(&self.attempts).filter(|(_, it)| it.count > 0)
        {
            series.add("kueue_admission_attempts", &[("result", result)], Value::Count(times.count));
            series.add(
                "kueue_admission_attempt_duration_seconds",
                &[("result", result)],
                Value::Histogram(times.clone()),
            );
        }
    }
}

impl OfQueue {
    fn count(&mut self, step: &Step) {
        let times = match *step {
            Step::Reserved { waited } => [(0, Some(waited)), (0, None)],
            Step::Admitted { waited, for_checks, .. } => [(1, Some(waited)), (2, for_checks)],
            Step::Ready { waited, since_admission } => [(3, Some(waited)), (4, Some(since_admission))],
            Step::Finished { ran_for } => {
                self.finished += 1;
                [(5, ran_for), (5, None)]
            }
            Step::Evicted { ref codes, is_first } => {
                let (all, first) = self.evictions.entry(codes.clone()).or_default();
                return (*all, *first) = (*all + 1, *first + u64::from(is_first));
            }
            Step::Preempted(_) | Step::Stopped { .. } | Step::Lost { .. } => return,
        };
        for (which, time) in times {
            time.into_iter().for_each(|time| observe(&mut self.times[which], TIMES[which].1, time));
        }
    }

    fn write(&self, queue: &Key, class: &str, series: &mut Series) {
        let is_local = !queue.namespace.is_empty();
        let labels = [&super::gauges::labels(queue)[..], &[("priority_class", class)]].concat();
        for ((name, _, counter), times) in TIMES.into_iter().zip(&self.times).filter(|(_, times)| times.count > 0) {
            series.add_either(name, is_local, &labels, Value::Histogram(times.clone()));
            counter.into_iter().for_each(|name| series.add_either(name, is_local, &labels, Value::Count(times.count)));
        }
        series.add_either("kueue_finished_workloads", is_local, &labels, Value::Count(self.finished));
        for ((reason, cause), &(all, first)) in &self.evictions {
            let labels = [&labels[..], &[("reason", reason.as_str()), ("underlying_cause", cause)]].concat();
            series.add_either("kueue_evicted_workloads", is_local, &labels, Value::Count(all));
            if !is_local {
                series.add("kueue_evicted_workloads_once", &labels, Value::Count(first));
            }
        }
    }
}

/// Kueue's buckets are 1, 2.5, 5, 10 and so on.
fn observe(histogram: &mut Histogram, buckets: usize, time: Span) {
    let doubling = std::iter::successors(Some(2.5), |bound| Some(bound * 2.0));
    histogram.observe([1.0].into_iter().chain(doubling).take(buckets), seconds(time));
}

pub(super) fn seconds(span: Span) -> f64 {
    span.0 as f64 / 1000.0
}
