//! Queues' usage, borrowing, share and backlog over time.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Key, Kind, Name, Quantity, Timestamp, nanos_per_amount};
use usher_engine::{QuotaHolder, State};
use utoipa::IntoParams;

use super::{Moment, Pager, Window, bounded};
use crate::codes::QueueKind;
use crate::view::view;
use crate::words::counted;
use crate::{Error, Past, Result};

const DEFAULT_POINTS: usize = 120;
const POINT_LIMIT: usize = 1000;
const DEFAULT_QUEUES: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// The position of the first record; the start of the log if absent.
    pub from: Option<String>,
    /// The position of the last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// ClusterQueues or cohorts, with commas between; otherwise all of them.
    pub queue: Option<String>,
    pub points: Option<usize>,
    /// Pages the queues.
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

view! {
    pub struct Usage {
        /// The start, and the last record of each equal slice of time that has one. Each series has a value for each.
        pub points: Vec<Moment>,
        /// Those that exist at the end, each tree depth first. Before one existed its values are 0.
        pub queues: Vec<QueueSeries>,
        pub total: u64,
        pub next: Option<String>,
    }
}

view! {
    pub struct QueueSeries {
        /// `ClusterQueue` or `Cohort`.
        pub kind: QueueKind as String,
        pub name: String,
        /// The fair-sharing share in thousandths. `null` for a borrower of weight 0.
        pub share: Vec<Option<u64>>,
        /// Workloads; 0 for a cohort.
        pub running: Vec<u64>,
        pub pending: Vec<u64>,
        pub resources: Vec<ResourceSeries>,
    }
}

view! {
    pub struct ResourceSeries {
        pub flavor: String,
        pub resource: String,
        /// Divide the values by this for whole units: 1000 for cpu, and otherwise 1.
        pub per_unit: u64,
        pub nominal: Vec<u64>,
        pub used: Vec<u64>,
        pub borrowed: Vec<u64>,
    }
}

/// `now` is what `ago:` counts back from.
pub fn usage(past: &Past, query: &UsageQuery, now: Timestamp) -> Result<Usage> {
    let usage = series(past, query, now, |_| true)?;
    let Some(name) = query.queue.as_deref().filter(|_| usage.total == 0) else { return Ok(usage) };
    let at = usage.points.last().map_or(0, |point| point.seq);
    let state = past.state_at(at)?;
    let known = state.quota_holders().map(|holder| Key::global(holder.name));
    Err(Error::not_found(Kind::ClusterQueue, &Key::global(name), at, known))
}

/// `wanted` is told whether a holder of quota is a cohort.
pub(super) fn series(past: &Past, query: &UsageQuery, now: Timestamp, wanted: impl Fn(bool) -> bool) -> Result<Usage> {
    let pager = Pager::new(query.cursor.as_deref(), query.limit, DEFAULT_QUEUES)?;
    let slices = bounded("points", query.points, DEFAULT_POINTS, POINT_LIMIT)? - 1;
    let window = Window::bounded(past, query.from.as_deref(), query.to.as_deref(), now)?;
    let last = past.state_at(window.end.seq())?;
    let names: Option<Vec<&str>> = query.queue.as_ref().map(|names| names.split(',').collect());
    let is_named = |holder: &QuotaHolder| names.as_ref().is_none_or(|names| names.contains(&holder.name.as_str()));
    let holders: Vec<_> = last.quota_holders().filter(|holder| wanted(holder.is_cohort) && is_named(holder)).collect();
    let mut chart = Chart::default();
    holders.iter().skip(pager.skipped).take(pager.size).for_each(|holder| chart.add(holder));

    if slices > 0 && window.len() > 0 {
        let (slice_of, mut state, mut open) = (window.slicer(past, slices)?, window.state(past)?, None);
        for record in window.records(past)? {
            let record = record?;
            // A request has one time, so a slice never ends inside it.
            let slice = Some(slice_of(record.time));
            if std::mem::replace(&mut open, slice) != slice && state.position().seq > 0 {
                chart.sample(&state);
            }
            state.apply(&record);
        }
    }
    chart.sample(&last);
    Ok(Usage { total: holders.len() as u64, next: pager.next(holders.len()), ..chart.usage })
}

/// `None` unless it holds quota.
pub(super) fn current_status(state: &State, kind: Kind, name: &str) -> Option<String> {
    match kind {
        Kind::ClusterQueue | Kind::VolcanoQueue => {
            let queue = state.quota_path(name).into_iter().next()?;
            Some(format!("has {} running and {} waiting", counted(queue.holding as u64, "workload"), queue.waiting))
        }
        Kind::Cohort => state.cohort(name).map(|_| {
            let members = state.quota_holders().filter(|holder| holder.parent.as_deref() == Some(name));
            format!("has {}", counted(members.count() as u64, "member"))
        }),
        _ => None,
    }
}

#[derive(Default)]
struct Chart {
    usage: Usage,
    rows: BTreeMap<(bool, Name), usize>,
}

impl Chart {
    fn add(&mut self, holder: &QuotaHolder) {
        self.rows.insert((holder.is_cohort, holder.name.clone()), self.usage.queues.len());
        self.usage.queues.push(QueueSeries {
            kind: QueueKind::of(holder.is_cohort),
            name: holder.name.to_string(),
            ..Default::default()
        });
    }

    fn sample(&mut self, state: &State) {
        let earlier = self.usage.points.len();
        self.usage.points.push(Moment::of(state.position()));
        self.usage.queues.iter_mut().for_each(|queue| queue.pad(earlier + 1));
        for holder in state.quota_holders() {
            if let Some(&row) = self.rows.get(&(holder.is_cohort, holder.name.clone())) {
                self.usage.queues[row].set(earlier, &holder);
            }
        }
    }
}

impl QueueSeries {
    fn pad(&mut self, length: usize) {
        self.share.resize(length, Some(0));
        let amounts = self.resources.iter_mut().flat_map(|row| [&mut row.nominal, &mut row.used, &mut row.borrowed]);
        amounts.chain([&mut self.running, &mut self.pending]).for_each(|values| values.resize(length, 0));
    }

    fn set(&mut self, point: usize, holder: &QuotaHolder) {
        self.share[point] = holder.share.thousandths();
        (self.running[point], self.pending[point]) = (holder.holding as u64, holder.waiting as u64);
        for slot in &holder.slots {
            let name = (slot.flavor.as_str(), slot.resource.as_str());
            let found = self.resources.binary_search_by(|row| (row.flavor.as_str(), row.resource.as_str()).cmp(&name));
            if let Err(at) = found {
                let per_unit = (Quantity::NANOS_PER_UNIT / nanos_per_amount(name.1)) as u64;
                let (flavor, resource) = (name.0.to_owned(), name.1.to_owned());
                self.resources.insert(at, ResourceSeries { flavor, resource, per_unit, ..Default::default() });
                self.pad(point + 1);
            }
            let row = &mut self.resources[found.unwrap_or_else(|at| at)];
            [row.nominal[point], row.used[point], row.borrowed[point]] =
                [slot.total, slot.used, slot.used - slot.total]
                    .map(|amount| u64::try_from(amount.max(0)).unwrap_or(u64::MAX));
        }
    }
}
