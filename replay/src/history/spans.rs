//! Each workload's waiting, running and evicting intervals in a window.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use usher_engine::model::{EvictionReason, Key, Kind, Position, Timestamp};
use utoipa::IntoParams;

use super::{Lifecycle, Lifecycles, Moment, Pager, Stage, Window};
use crate::view::{EvictionView, WorkloadState, grant, outcome, view};
use crate::{Past, Result, Scope};

const DEFAULT_WORKLOADS: usize = 200;
const INTERVALS_LISTED: usize = 200;
const VICTIMS_LISTED: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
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
    /// Text that `namespace/name` contains.
    pub search: Option<String>,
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
    let mut lifecycles = Lifecycles::new(window.state(past)?);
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
    let matching: Vec<&Lifecycle> = seen.filter(|lifecycle| query.matches(lifecycle) && is_near(lifecycle)).collect();
    let page = matching.iter().skip(pager.skipped).take(pager.size);
    let items = page
        .map(|lifecycle| WorkloadSpans::of(lifecycle, victims.get(&lifecycle.key).map_or(&[], Vec::as_slice), scope));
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

impl SpansQuery {
    fn matches(&self, lifecycle: &Lifecycle) -> bool {
        let in_queue = |queue: &String| lifecycle.queue == queue || lifecycle.cluster_queue.as_deref() == Some(queue);
        self.namespace.as_ref().is_none_or(|namespace| lifecycle.key.namespace == namespace)
            && self.queue.as_ref().is_none_or(in_queue)
            && self.search.as_ref().is_none_or(|text| lifecycle.key.to_string().contains(text.as_str()))
    }
}

impl WorkloadSpans {
    /// `victims` are those of every workload that bore its name.
    fn of(lifecycle: &Lifecycle, victims: &[(Timestamp, &Key)], scope: &Scope) -> WorkloadSpans {
        let end = lifecycle.end.map(|(at, _)| at);
        let ends = lifecycle.stages.iter().skip(1).map(|next| Some(next.from)).chain([end]);
        let omitted = lifecycle.stages.len().saturating_sub(INTERVALS_LISTED);
        let intervals =
            lifecycle.stages.iter().zip(ends).skip(omitted).map(|(stage, to)| Interval::of(stage, to, scope));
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
    fn of(stage: &Stage, to: Option<Position>, scope: &Scope) -> Interval {
        Interval {
            state: stage.phase.into(),
            from: Moment::of(stage.from),
            to: to.map(Moment::of),
            message: stage.admission.as_deref().map(grant),
            pods: stage.pods(),
            shrink: stage.shrink.as_deref().map(|shrink| EvictionView::of(shrink, scope)),
            eviction: stage.eviction.as_deref().map(|eviction| EvictionView::of(eviction, scope)),
        }
    }
}
