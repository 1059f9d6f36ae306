//! Counts what each queue did over a run.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use usher_engine::model::{Admission, Key, Name, NameMap, Span, Timestamp};
use usher_engine::{Live, Phase, State};

use crate::view::{thousandths, view};

view! {
    pub struct QueueSummary {
        pub cluster_queue: String,
        pub admissions: u64,
        pub evictions: u64,
        /// How often a workload was told to give up some of its pods, and how often one started more.
        #[omit]
        pub shrinks: u64,
        #[omit]
        pub scale_ups: u64,
        /// From submission, or from the last eviction, to each admission.
        #[omit]
        pub wait: Option<Waits>,
        /// By resource, usage over nominal quota across the run, in thousandths. Borrowing takes it above 1000.
        pub utilisation: BTreeMap<String, u64>,
    }
}

view! {
    /// In milliseconds.
    pub struct Waits {
        pub p50: u64,
        pub p90: u64,
        #[omit]
        pub p95: u64,
        pub p99: u64,
        pub max: u64,
    }
}

#[derive(Default)]
pub(crate) struct Tally {
    queues: BTreeMap<Name, QueueTally>,
    /// Workloads that hold quota.
    open: HashMap<Key, Holding>,
}

#[derive(Default)]
struct QueueTally {
    evictions: u64,
    shrinks: u64,
    scale_ups: u64,
    waits: Vec<Span>,
    used: Integral,
    nominal: Integral,
}

struct Holding {
    admission: Arc<Admission>,
    attempt: u32,
    evicting: bool,
    /// The pods that are to run, and whether others have been told to stop.
    running: u64,
    shrinking: bool,
}

/// Amounts by resource, summed over time.
#[derive(Default)]
struct Integral {
    since: Timestamp,
    /// The present level and the area so far.
    by_resource: NameMap<(i128, i128)>,
}

impl Tally {
    /// Takes the admissions of a state that a run starts from as given.
    pub(super) fn inherit(&mut self, state: &State) {
        for live in state.workloads(std::ops::Bound::Unbounded) {
            self.note(&live.workload().key, Some(live), state.position().time);
        }
        self.queues.values_mut().for_each(|queue| (queue.evictions, queue.waits) = (0, Vec::new()));
    }

    /// Looks at a workload that may have changed; `None` if it is gone.
    pub(super) fn note(&mut self, key: &Key, live: Option<Live>, now: Timestamp) {
        let before = self.open.remove(key);
        if let Some(before) = &before {
            self.queue(&before.admission.cluster_queue).used.charge(&before.admission, -1, now);
        }
        let Some((status, admission)) = live.and_then(|live| Some((live.status(), live.holding()?))) else { return };
        let Some(held) = &status.reservation else { return };
        let queue = self.queue(&held.admission.cluster_queue);
        let (same, evicting) =
            (before.filter(|before| before.attempt == status.attempt), status.phase() == Phase::Evicting);
        if same.is_none() && held.cycle.is_some() {
            queue.waits.push(held.at.since(status.waits_since()));
        }
        let (running, shrinking) = (held.running().pods(), held.shrinking().is_some());
        if let Some(before) = same {
            queue.evictions += u64::from(evicting && !before.evicting);
            queue.shrinks += u64::from(shrinking && (!before.shrinking || running < before.running));
            queue.scale_ups += u64::from(!evicting && running > before.running);
        }
        queue.used.charge(&admission, 1, now);
        self.open.insert(key.clone(), Holding { admission, attempt: status.attempt, evicting, running, shrinking });
    }

    pub(super) fn note_quotas(&mut self, state: &State, now: Timestamp) {
        for queue in self.queues.values_mut() {
            queue.nominal.advance(now);
            queue.nominal.by_resource.values_mut().for_each(|(level, _)| *level = 0);
        }
        for holder in state.quota_holders().filter(|holder| !holder.is_cohort) {
            let nominal = &mut self.queue(&holder.name).nominal;
            nominal.advance(now);
            holder.slots.iter().for_each(|slot| nominal.by_resource.entry(&slot.resource).0 += slot.nominal);
        }
    }

    pub(super) fn close(&mut self, now: Timestamp) {
        for queue in self.queues.values_mut() {
            queue.used.advance(now);
            queue.nominal.advance(now);
            queue.waits.sort_unstable();
        }
    }

    /// In name order.
    pub(crate) fn summaries(&self) -> Vec<QueueSummary> {
        self.queues.iter().map(|(name, queue)| queue.summary(name)).collect()
    }

    fn queue(&mut self, name: &Name) -> &mut QueueTally {
        self.queues.entry(name.clone()).or_default()
    }
}

impl QueueTally {
    fn summary(&self, name: &Name) -> QueueSummary {
        let utilisation = self.nominal.by_resource.iter().filter_map(|(resource, &(nominal, nominal_area))| {
            let (used, used_area) = self.used.by_resource.get(resource).copied().unwrap_or_default();
            // A run in which no time passes is judged by how it ends.
            Some((resource.to_string(), thousandths(used_area, nominal_area).or(thousandths(used, nominal))?))
        });
        QueueSummary {
            cluster_queue: name.to_string(),
            admissions: self.waits.len() as u64,
            evictions: self.evictions,
            shrinks: self.shrinks,
            scale_ups: self.scale_ups,
            wait: Waits::of(&self.waits),
            utilisation: utilisation.collect(),
        }
    }
}

impl Waits {
    /// Each percentile is the wait of that rank, rounded up. `sorted` rises.
    pub(crate) fn of(sorted: &[Span]) -> Option<Waits> {
        let max = sorted.last()?.0;
        let [p50, p90, p95, p99] = [50, 90, 95, 99].map(|percent| sorted[(sorted.len() * percent).div_ceil(100) - 1].0);
        Some(Waits { p50, p90, p95, p99, max })
    }
}

impl Integral {
    fn advance(&mut self, now: Timestamp) {
        let elapsed = i128::from(now.since(std::mem::replace(&mut self.since, now)).0);
        for (level, area) in self.by_resource.values_mut() {
            *area = area.saturating_add(level.saturating_mul(elapsed));
        }
    }

    fn charge(&mut self, admission: &Admission, sign: i128, now: Timestamp) {
        self.advance(now);
        for charge in admission.pod_sets.iter().flat_map(|held| &held.charges) {
            self.by_resource.entry(&charge.resource).0 += sign * i128::from(charge.amount);
        }
    }
}
