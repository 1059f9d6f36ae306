//! Series that are gathered in any order, and written family by family.

use std::collections::BTreeMap;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use usher_engine::model::{Name, nanos_per_amount};

/// Each family with its help. A counter's name gets `_total`.
const HELP: [(&str, &str); 44] = [
    ("kueue_admission_attempts", "Cycles that tried a workload"),
    ("kueue_admission_attempt_duration_seconds", "Time to decide such a cycle"),
    ("kueue_pending_workloads", "Workloads that wait"),
    ("kueue_reserving_active_workloads", "Workloads that hold quota"),
    ("kueue_admitted_active_workloads", "Workloads that hold quota and have passed their checks"),
    ("kueue_quota_reserved_workloads", "Workloads given quota"),
    ("kueue_admitted_workloads", "Workloads admitted"),
    ("kueue_finished_workloads", "Workloads that finished"),
    ("kueue_evicted_workloads", "Evictions"),
    ("kueue_evicted_workloads_once", "First evictions of a workload"),
    ("kueue_preempted_workloads", "Victims, by the ClusterQueue of their preemptor"),
    ("kueue_quota_reserved_wait_time_seconds", "From submission or eviction to the reservation of quota"),
    ("kueue_admission_wait_time_seconds", "From submission or eviction to admission"),
    ("kueue_admission_checks_wait_time_seconds", "From the reservation of quota to admission"),
    ("kueue_ready_wait_time_seconds", "From submission or eviction until the pods were ready"),
    ("kueue_admitted_until_ready_wait_time_seconds", "From admission until the pods were ready"),
    ("kueue_execution_time_seconds", "Time that a finished workload was admitted for"),
    ("kueue_workload_eviction_latency_seconds", "From an eviction until the quota came back"),
    ("kueue_cluster_queue_info", "The cohorts above a ClusterQueue"),
    ("kueue_cluster_queue_status", "1 for the status that it has"),
    ("kueue_cluster_queue_nominal_quota", "Quota that it owns"),
    ("kueue_cluster_queue_borrowing_limit", "The most that it may borrow"),
    ("kueue_cluster_queue_lending_limit", "The most that it lends"),
    ("kueue_cluster_queue_resource_reservation", "Quota that its workloads hold"),
    ("kueue_cluster_queue_resource_usage", "Quota that its admitted workloads hold"),
    ("kueue_cluster_queue_resource_pending", "What its waiting workloads ask for"),
    ("kueue_cluster_queue_weighted_share", "Its share of what is borrowed, in thousandths"),
    ("kueue_local_queue_status", "1 for the status that it has"),
    ("kueue_local_queue_resource_reservation", "Quota that its workloads hold"),
    ("kueue_local_queue_resource_usage", "Quota that its admitted workloads hold"),
    ("kueue_cohort_info", "The cohorts above a cohort"),
    ("kueue_cohort_weighted_share", "Its share of what is borrowed, in thousandths"),
    ("kueue_cohort_subtree_quota", "Its own quota, and what those below it lend"),
    ("kueue_cohort_subtree_resource_reservations", "Quota that the workloads below it hold"),
    ("kueue_cohort_subtree_admitted_active_workloads", "Admitted workloads below it"),
    ("kueue_cohort_subtree_admitted_workloads", "Workloads admitted below it"),
    ("usher_oldest_pending_seconds", "The longest present wait, from submission or eviction"),
    ("usher_lost_resource_seconds", "What runs had held when an eviction ended them"),
    ("usher_waiting_workloads", "Workloads that wait in a ClusterQueue"),
    ("usher_running_workloads", "Workloads that hold a ClusterQueue's quota"),
    ("usher_head_seq", "The last record"),
    ("usher_head_cycle", "The last cycle"),
    ("usher_leads", "1 if this server writes the log"),
    ("kueue_build_info", "The version of usher"),
];

type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub(super) struct Series {
    /// The `replica_role` that each of Kueue's series has.
    role: &'static str,
    /// By name, and whether it is that family's twin for LocalQueues.
    families: BTreeMap<(&'static str, bool), Vec<(Labels, Value)>>,
}

#[derive(Debug)]
pub(super) enum Value {
    Gauge(f64),
    Count(u64),
    Sum(f64),
    Histogram(Histogram),
}

#[derive(Clone, Debug, Default)]
pub(super) struct Histogram {
    buckets: Vec<(f64, u64)>,
    sum: f64,
    pub(super) count: u64,
}

impl Series {
    pub(super) fn new(role: &'static str) -> Series {
        Series { role, families: BTreeMap::new() }
    }

    pub(super) fn add(&mut self, name: &'static str, labels: &[(&'static str, &str)], value: Value) {
        self.add_either(name, false, labels, value);
    }

    /// With `is_local`, the name has `local_queue_` after `kueue_`.
    pub(super) fn add_either(
        &mut self,
        name: &'static str,
        is_local: bool,
        labels: &[(&'static str, &str)],
        value: Value,
    ) {
        let role = (name.starts_with("kueue_") && name != "kueue_build_info").then_some(("replica_role", self.role));
        let labels = labels.iter().copied().chain(role).map(|(label, text)| (label, text.to_owned())).collect();
        self.families.entry((name, is_local)).or_default().push((labels, value));
    }
}

impl Collector for Series {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        for (&(name, is_local), series) in &self.families {
            let help = HELP.iter().find(|(known, _)| *known == name).map_or("", |(_, help)| help);
            let name = if is_local { name.replacen("kueue_", "kueue_local_queue_", 1) } else { name.to_owned() };
            let kind = match series[0].1 {
                Value::Gauge(_) => MetricType::Gauge,
                Value::Count(_) | Value::Sum(_) => MetricType::Counter,
                Value::Histogram(_) => MetricType::Histogram,
            };
            let mut family = encoder.encode_descriptor(&name, help, None, kind)?;
            for (labels, value) in series {
                if let (Value::Gauge(value), []) = (value, &labels[..]) {
                    family.encode_gauge(&(*value as i64))?;
                    continue;
                }
                let mut one = family.encode_family(labels)?;
                match value {
                    Value::Gauge(value) if value.fract() == 0.0 && value.abs() < 1e15 => {
                        one.encode_gauge(&(*value as i64))
                    }
                    Value::Gauge(value) => one.encode_gauge(value),
                    Value::Count(count) => one.encode_counter::<NoLabelSet, _, u64>(count, None),
                    Value::Sum(sum) => one.encode_counter::<NoLabelSet, _, u64>(sum, None),
                    Value::Histogram(it) => one.encode_histogram::<NoLabelSet>(it.sum, it.count, &it.buckets, None),
                }?;
            }
        }
        Ok(())
    }
}

impl Histogram {
    pub(super) fn observe(&mut self, bounds: impl Iterator<Item = f64>, seconds: f64) {
        if self.buckets.is_empty() {
            self.buckets = bounds.chain([f64::INFINITY]).map(|bound| (bound, 0)).collect();
        }
        let bucket = self.buckets.partition_point(|&(bound, _)| bound < seconds);
        (self.buckets[bucket].1, self.sum, self.count) =
            (self.buckets[bucket].1 + 1, self.sum + seconds, self.count + 1);
    }
}

/// In cores, bytes or devices.
pub(super) fn units(resource: &Name, amount: i128) -> f64 {
    amount as f64 / (1e9 / nanos_per_amount(resource) as f64)
}
