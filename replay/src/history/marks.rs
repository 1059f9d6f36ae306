//! The few moments of a window that are worth a mark on a time slider.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Body, Effect, Input, Key, Kind, Object, Record, Spec, Timestamp};
use utoipa::IntoParams;

use super::event::{Event, Version, fails, victim};
use super::{Edits, Moment, Window, bounded, some_of};
use crate::codes::EventKind;
use crate::lookup::preemptor;
use crate::view::view;
use crate::{Past, Result, Scope};

const DEFAULT_SLICES: usize = 200;
const SLICE_LIMIT: usize = 2000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct MarksQuery {
    /// The position of the first record; the start of the log if absent.
    pub from: Option<String>,
    /// The position of the last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// The most marks of each sort. Past it, those that share a slice of the window's time become one.
    pub limit: Option<usize>,
}

view! {
    pub struct Marks {
        pub from: Moment,
        pub to: Moment,
        /// In order.
        pub items: Vec<Mark>,
        /// The sum of their counts.
        pub total: u64,
    }
}

view! {
    pub struct Mark {
        /// `QuotaChange`, `NodeFailure` or `Preemption`.
        pub mark: String,
        pub seq: u64,
        pub time: String,
        #[omit]
        pub cycle: Option<u64>,
        pub kind: String,
        /// The queue, the node or the preemptor.
        pub object: String,
        pub message: String,
        /// How many it stands for. The other fields tell of the first.
        pub count: u64,
    }
}

/// `now` is what `ago:` counts back from.
pub fn marks(past: &Past, query: &MarksQuery, now: Timestamp, scope: &Scope) -> Result<Marks> {
    let limit = bounded("limit", query.limit, DEFAULT_SLICES, SLICE_LIMIT)?;
    let window = Window::bounded(past, query.from.as_deref(), query.to.as_deref(), now)?;
    past.remembered((window.moments(), limit, scope), || find(past, window, limit, scope))
}

fn find(past: &Past, window: Window, limit: usize, scope: &Scope) -> Result<Marks> {
    let (start, slice_of) = (past.state_at(window.start.seq())?, window.slicer(past, limit)?);
    let mut edits = Edits::after(start);
    let mut sorts: BTreeMap<&str, Vec<(u64, Mark)>> = BTreeMap::new();
    for record in window.records(past)? {
        let record = record?;
        let found = match &record.body {
            Body::Cycle(cycle) => preemptions(&record, &cycle.effects, scope),
            Body::Input { input, .. } => {
                let is_followed =
                    |kind| matches!(kind, Kind::Node | Kind::ClusterQueue | Kind::Cohort | Kind::VolcanoQueue);
                let Some(edit) = edits.note(&record).filter(|edit| is_followed(edit.kind)) else { continue };
                edit.old.and_then(|old| change(&record, input, old)).into_iter().collect()
            }
            Body::Genesis { .. } => continue,
        };
        for (sort, event) in found {
            let marks = sorts.entry(sort).or_default();
            marks.push((slice_of(record.time), Mark::of(sort, event)));
            if marks.len() > limit {
                merge(marks);
            }
        }
    }
    let mut items: Vec<Mark> = sorts.into_values().flatten().map(|(_, mark)| mark).collect();
    items.sort_by_key(|mark| mark.seq);
    let (from, to) = window.moments();
    Ok(Marks { from, to, total: items.iter().map(|mark| mark.count).sum(), items })
}

impl Mark {
    fn of(sort: &str, event: Event) -> Mark {
        let Event { seq, time, cycle, message, .. } = event;
        let (kind, object) = (event.kind.map_or("", Kind::name).to_owned(), event.object.unwrap_or_default());
        Mark { mark: sort.to_owned(), seq, time, cycle, message: format!("{object} {message}"), kind, object, count: 1 }
    }
}

fn merge(marks: &mut Vec<(u64, Mark)>) {
    marks.dedup_by(|(slice, mark), (kept_slice, kept)| {
        kept.count += if slice == kept_slice { mark.count } else { 0 };
        slice == kept_slice
    });
}

fn change(record: &Record, input: &Input, old: Arc<Object>) -> Option<(&'static str, Event)> {
    let sort = match (&old.spec, input) {
        (Spec::Node(_), _) => fails(&old, input).then_some("NodeFailure")?,
        (_, Input::Apply(new)) if same_quota(&old.spec, &new.spec) => return None,
        _ => "QuotaChange",
    };
    Some((sort, Event::of_input(record, Some(&Version::Object(old)))?))
}

fn same_quota(old: &Spec, new: &Spec) -> bool {
    match (old, new) {
        (Spec::ClusterQueue(old), Spec::ClusterQueue(new)) => (&old.groups, &old.cohort) == (&new.groups, &new.cohort),
        (Spec::Cohort(old), Spec::Cohort(new)) => (&old.groups, &old.parent) == (&new.groups, &new.parent),
        _ => old == new,
    }
}

/// One for each preemptor of which the reader may see either side.
fn preemptions(record: &Record, effects: &[Effect], scope: &Scope) -> Vec<(&'static str, Event)> {
    let mut victims: BTreeMap<&Key, Vec<String>> = BTreeMap::new();
    for effect in effects {
        if let Some((by, key)) = preemptor(effect).zip(effect.workload())
            && (scope.sees(Kind::Workload, by) || scope.sees(Kind::Workload, key))
        {
            victims.entry(by).or_default().extend(victim(effect, scope));
        }
    }
    let mark = |(by, victims): (&Key, Vec<String>)| {
        let event = Event::new(
            record,
            EventKind::Preempt,
            Some((Kind::Workload, by)),
            format!("preempted {}", some_of(&victims)),
        );
        ("Preemption", Event { object: Some(scope.name(by)), ..event })
    };
    victims.into_iter().map(mark).collect()
}
