//! What `/metrics` shows.

mod events;
mod gauges;
mod series;
mod totals;

use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{Method, StatusCode};
use prometheus_client::encoding::{EncodeLabelSet, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use usher_engine::model::Timestamp;
use usher_replay::Scope;

pub(crate) use events::{Event, Tracker};
pub(crate) use gauges::{Gauges, Queues};
use series::{Series, Value};
use totals::Totals;

pub(crate) const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What one commit logged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CommitCounts {
    pub records: u64,
    pub cycles: u64,
    pub admissions: u64,
    pub evictions: u64,
    pub shrinks: u64,
    pub scale_ups: u64,
}

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<RequestLabels, Counter>,
    request_seconds: Histogram,
    commit_seconds: Histogram,
    commit_records: Histogram,
    cycles: Counter,
    shrinks: Counter,
    scale_ups: Counter,
    admissions: Counter,
    evictions: Counter,
    pub(crate) failures: Counter,
    pub(crate) clock_offset: Gauge,
    busy_seconds: Gauge<f64, AtomicU64>,
    /// When the writer took up its present jobs. `None` while it waits for some.
    busy_since: Mutex<Option<Instant>>,
    totals: Mutex<Totals>,
    /// What came while a scrape held `totals`, which the writer never waits for.
    uncounted: Mutex<Vec<Event>>,
}

impl Metrics {
    pub(crate) fn new() -> Metrics {
        fn add<M: prometheus_client::registry::Metric + Clone>(
            to: &mut Registry,
            name: &str,
            help: &str,
            metric: M,
        ) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("usher");
        let to = &mut registry;
        let seconds = || Histogram::new(exponential_buckets(0.000_125, 2.0, 18));
        let records = Histogram::new(exponential_buckets(1.0, 4.0, 10));
        Metrics {
            requests: add(to, "requests", "Requests answered", Family::default()),
            request_seconds: add(to, "request_seconds", "Time to answer a request", seconds()),
            commit_seconds: add(to, "commit_seconds", "Time to apply, decide and sync a commit", seconds()),
            commit_records: add(to, "commit_records", "Records in a commit", records),
            cycles: add(to, "cycles", "Cycles logged", Counter::default()),
            shrinks: add(to, "shrinks", "Workloads told to stop some of their pods", Counter::default()),
            scale_ups: add(to, "scale_ups", "Running workloads given more pods", Counter::default()),
            admissions: add(to, "admissions", "Workloads given quota", Counter::default()),
            evictions: add(to, "evictions", "Workloads told to stop", Counter::default()),
            failures: add(to, "writer_failures", "Times that the writer had to recover", Counter::default()),
            clock_offset: add(to, "clock_offset_seconds", "The log's time less the system clock's", Gauge::default()),
            busy_seconds: add(
                to,
                "writer_busy_seconds",
                "How long the writer has been at its present work",
                Gauge::default(),
            ),
            busy_since: Mutex::default(),
            totals: Mutex::default(),
            uncounted: Mutex::default(),
            registry,
        }
    }

    pub(crate) fn answered(&self, method: &Method, route: &str, status: StatusCode, took: Duration) {
        // A client chooses the method, and must not be able to mint labels.
        let method = ["GET", "POST", "PUT", "DELETE"].into_iter().find(|known| method == known).unwrap_or("other");
        self.requests.get_or_create(&RequestLabels { method, route: route.to_owned(), status: status.as_u16() }).inc();
        self.request_seconds.observe(took.as_secs_f64());
    }

    pub(crate) fn committed(&self, counts: CommitCounts, mut events: Vec<Event>, took: Duration) {
        match self.totals.try_lock() {
            Ok(mut totals) => events.into_iter().for_each(|event| totals.count(event)),
            Err(_) => self.uncounted.lock().unwrap_or_else(PoisonError::into_inner).append(&mut events),
        }
        self.commit_seconds.observe(took.as_secs_f64());
        self.commit_records.observe(counts.records as f64);
        self.cycles.inc_by(counts.cycles);
        self.shrinks.inc_by(counts.shrinks);
        self.scale_ups.inc_by(counts.scale_ups);
        self.admissions.inc_by(counts.admissions);
        self.evictions.inc_by(counts.evictions);
    }

    pub(crate) fn writer_works(&self) {
        *self.busy_since() = Some(Instant::now());
    }

    pub(crate) fn writer_waits(&self) {
        *self.busy_since() = None;
    }

    pub(crate) fn writer_busy_for(&self) -> Duration {
        self.busy_since().map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn busy_since(&self) -> MutexGuard<'_, Option<Instant>> {
        self.busy_since.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `role` is Kueue's `replica_role`.
    pub(crate) fn render(
        &self,
        gauges: Option<&Gauges>,
        scope: &Scope,
        (role, leads): (&'static str, bool),
        now: Timestamp,
    ) -> String {
        let mut series = Series::new(role);
        let mut totals = self.totals.lock().unwrap_or_else(PoisonError::into_inner);
        let uncounted = std::mem::take(&mut *self.uncounted.lock().unwrap_or_else(PoisonError::into_inner));
        uncounted.into_iter().for_each(|event| totals.count(event));
        gauges.into_iter().for_each(|gauges| totals.keep_only(gauges));
        totals.write(scope, &mut series);
        drop(totals);
        gauges.into_iter().for_each(|gauges| gauges.write(scope, now, &mut series));
        series.add("usher_leads", &[], Value::Gauge(leads.into()));
        series.add(
            "kueue_build_info",
            &[("git_version", concat!("usher-", env!("CARGO_PKG_VERSION")))],
            Value::Gauge(1.0),
        );
        let mut of_queues = Registry::default();
        of_queues.register_collector(Box::new(series));
        self.busy_seconds.set(self.writer_busy_for().as_secs_f64());
        let mut out = String::new();
        [&self.registry, &of_queues]
            .into_iter()
            .try_for_each(|registry| text::encode_registry(&mut out, registry))
            .and_then(|()| text::encode_eof(&mut out))
            .expect("writing to a string cannot fail");
        out
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct RequestLabels {
    method: &'static str,
    route: String,
    status: u16,
}
