//! Each workload's waiting, running and evicting intervals in a window.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use usher_engine::model::{EvictionReason, Key, Kind, Position, Timestamp};
use usher_engine::{Phase, State};
use usher_manifests::format_time;
use utoipa::IntoParams;

use super::{Lifecycle, Lifecycles, Moment, Pager, Stage, Window};
use crate::query::WorkloadQuery;
use crate::view::{EvictionView, WorkloadState, grant, outcome, view};
use crate::{Past, Result, Scope};

const DEFAULT_WORKLOADS: usize = 200;
const INTERVALS_LISTED: usize = 200;
const VICTIMS_LISTED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct SpansQuery {
    /// The position of the first record; the start of the log if absent.
    pub from: Option<String>,
    /// The position of the last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    pub namespace: Option<String>,
    /// A LocalQueue, a ClusterQueue or a Volcano Queue.
    pub queue: Option<String>,
    /// Text that `namespace/name` contains, in any case.
    pub search: Option<String>,
    /// Text that the namespace contains.
    pub namespace_search: Option<String>,
    /// Text that the name of its LocalQueue or its ClusterQueue contains.
    pub queue_search: Option<String>,
    /// A ClusterQueue or a Volcano Queue, and no LocalQueue of that name.
    pub cluster_queue: Option<String>,
    /// A workload as `namespace/name`. Keeps it, its victims, its preemptors and their other victims.
    pub around: Option<String>,
    pub limit: Option<usize>,
    pub cursor: Option<String>,
}

view! {
    pub struct Spans {
        pub from: Moment,
        pub to: Moment,
        /// In order of submission.
        pub items: Vec<WorkloadSpans>,
        pub total: u64,
        pub next: Option<String>,
    }
}

view! {
    pub struct WorkloadSpans {
        pub namespace: String,
        pub name: String,
        pub queue: String,
        #[omit]
        pub cluster_queue: Option<String>,
        pub priority: i32,
        /// The latest, oldest first.
        pub intervals: Vec<Interval>,
        /// How many earlier intervals are left out.
        #[omit]
        pub omitted: u64,
        /// `Succeeded`, `Failed` or `Deleted`, if it ended in the window.
        #[omit]
        pub ended: Option<String>,
        /// The first workloads that it preempted, as `namespace/name`.
        #[omit]
        pub victims: Vec<String>,
    }
}

view! {
    pub struct Interval {
        pub state: WorkloadState,
        /// The start of the window, if it was under way by then.
        pub from: Moment,
        /// It was under way when the window began.
        #[omit]
        pub began_earlier: bool,
        /// When it began in that case, if the state at the start of the window tells.
        #[omit]
        pub began: Option<String>,
        /// Absent if it lasts to the end of the window.
        #[omit]
        pub to: Option<Moment>,
        /// What it holds.
        #[omit]
        pub message: Option<String>,
        /// While it is Evicting. `by` names the preemptor.
        #[omit]
        pub eviction: Option<EvictionView>,
        /// The pods that are to run. A change of size starts a new interval.
        #[omit]
        pub pods: u64,
        /// While its other pods have been told to stop.
        #[omit]
        pub shrink: Option<EvictionView>,
    }
}

/// `now` is what `ago:` counts back from.
pub fn spans(past: &Past, query: &SpansQuery, now: Timestamp, scope: &Scope) -> Result<Spans> {
    let pager = Pager::new(query.cursor.as_deref(), query.limit, DEFAULT_WORKLOADS)?;
    let window = Window::bounded(past, query.from.as_deref(), query.to.as_deref(), now)?;
    let start = past.state_at(window.start.seq())?;
    let mut lifecycles = Lifecycles::new(State::clone(&start));
    for record in window.records(past)? {
        lifecycles.apply(&record?);
    }
    let seen = lifecycles.all.iter().filter(|lifecycle| scope.sees(Kind::Workload, &lifecycle.key));
    let mut victims: BTreeMap<&Key, Vec<(Timestamp, &Key)>> = BTreeMap::new();
    for (lifecycle, eviction) in seen.clone().flat_map(|lifecycle| {
        lifecycle.evictions().chain(lifecycle.shrinks()).map(move |eviction| (lifecycle, eviction))
    }) {
        if let EvictionReason::Preempted { by, .. } = &eviction.reason {
            victims.entry(by).or_default().push((eviction.at, &lifecycle.key));
        }
    }
    let circle = query.around.as_deref().map(|name| circle(name, &victims, scope));
    let is_near =
        |lifecycle: &Lifecycle| circle.as_ref().is_none_or(|names| names.contains(&lifecycle.key.to_string()));
    let SpansQuery { namespace, queue, search, namespace_search, queue_search, cluster_queue, .. } = query.clone();
    let wanted =
        WorkloadQuery { namespace, queue, search, namespace_search, queue_search, cluster_queue, ..Default::default() };
    let matching: Vec<&Lifecycle> = seen
        .filter(|lifecycle| {
            wanted.names(&lifecycle.key, &lifecycle.queue, lifecycle.cluster_queue.as_ref()) && is_near(lifecycle)
        })
        .collect();
    let page = matching.iter().skip(pager.skipped).take(pager.size);
    let items = page.map(|lifecycle| {
        WorkloadSpans::of(lifecycle, &start, victims.get(&lifecycle.key).map_or(&[], Vec::as_slice), scope)
    });
    let (from, to) = window.moments();
    Ok(Spans { from, to, items: items.collect(), total: matching.len() as u64, next: pager.next(matching.len()) })
}

/// A workload, and both sides of each preemption that it had a part in.
fn circle(name: &str, victims: &BTreeMap<&Key, Vec<(Timestamp, &Key)>>, scope: &Scope) -> BTreeSet<String> {
    // Its victims would confirm a guess at the name of a hidden preemptor.
    if !name.split_once('/').is_some_and(|(namespace, name)| scope.sees(Kind::Workload, &Key::new(namespace, name))) {
        return BTreeSet::new();
    }
    let parties = victims.iter().map(|(&by, victims)| {
        victims.iter().map(|&(_, victim)| victim).chain([by]).map(Key::to_string).collect::<Vec<_>>()
    });
    parties.filter(|names| names.iter().any(|party| party == name)).flatten().chain([name.to_owned()]).collect()
}

impl WorkloadSpans {
    /// `victims` are those of every workload that bore its name.
    fn of(lifecycle: &Lifecycle, start: &State, victims: &[(Timestamp, &Key)], scope: &Scope) -> WorkloadSpans {
        let end = lifecycle.end.map(|(at, _)| at);
        let ends = lifecycle.stages.iter().skip(1).map(|next| Some(next.from)).chain([end]);
        let omitted = lifecycle.stages.len().saturating_sub(INTERVALS_LISTED);
        let began = phase_began(start, &lifecycle.key);
        let intervals =
            lifecycle.stages.iter().zip(ends).skip(omitted).map(|(stage, to)| Interval::of(stage, began, to, scope));
        let own = victims
            .iter()
            .filter(|(at, _)| lifecycle.stages[0].from.time <= *at && end.is_none_or(|end| *at <= end.time));
        let mut victims: Vec<String> = own.map(|(_, victim)| victim.to_string()).collect();
        victims.dedup();
        victims.truncate(VICTIMS_LISTED);
        WorkloadSpans {
            namespace: lifecycle.key.namespace.to_string(),
            name: lifecycle.key.name.to_string(),
            queue: lifecycle.queue.to_string(),
            cluster_queue: lifecycle.cluster_queue.as_ref().map(ToString::to_string),
            priority: lifecycle.priority,
            intervals: intervals.collect(),
            omitted: omitted as u64,
            ended: lifecycle.end.map(|(_, how)| how.map_or("Deleted", outcome).to_owned()),
            victims,
        }
    }
}

impl Interval {
    fn of(stage: &Stage, began: Option<Timestamp>, to: Option<Position>, scope: &Scope) -> Interval {
        Interval {
            state: stage.phase.into(),
            from: Moment::of(stage.from),
            began_earlier: stage.inherited,
            began: began.filter(|_| stage.inherited).map(format_time),
            to: to.map(Moment::of),
            message: stage.admission.as_deref().map(grant),
            pods: stage.pods(),
            shrink: stage.shrink.as_deref().map(|shrink| EvictionView::of(shrink, scope)),
            eviction: stage.eviction.as_deref().map(|eviction| EvictionView::of(eviction, scope)),
        }
    }
}

/// The state does not keep when a workload last went back to its queue, or became inactive.
fn phase_began(state: &State, key: &Key) -> Option<Timestamp> {
    let status = state.workload(key)?.status();
    match status.reservation.as_deref() {
        Some(held) => Some(held.eviction.as_ref().map_or(held.admitted_at.unwrap_or(held.at), |eviction| eviction.at)),
        None => (status.phase() == Phase::Pending && status.attempt == 0).then_some(status.created),
    }
}
