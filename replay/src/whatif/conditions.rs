//! Conditions on a what-if's figures, such as `neverStarts>0,wait.p95>1h`.

use usher_engine::model::Span;
use usher_manifests::{format_span, near_miss, parse_span};

use super::{DifferenceCounts, RunSummary};
use crate::resources::scarcity;
use crate::view::view;
use crate::{Error, Result};

type Compare = fn(&u64, &u64) -> bool;
type Read = fn(&DifferenceCounts, &RunSummary) -> u64;

/// Those that start with `wait.` are times.
const FIGURES: [(&str, Read); 19] = [
    ("evicted", |counts, _| counts.evicted),
    ("spared", |counts, _| counts.spared),
    ("starts", |counts, _| counts.starts),
    ("neverStarts", |counts, _| counts.never_starts),
    ("earlier", |counts, _| counts.earlier),
    ("later", |counts, _| counts.later),
    ("smaller", |counts, _| counts.smaller),
    ("larger", |counts, _| counts.larger),
    ("added", |counts, _| counts.added),
    ("removed", |counts, _| counts.removed),
    ("moved", |counts, _| counts.moved),
    ("stillWaiting", |_, run| run.still_waiting),
    ("evictions", |_, run| run.evictions),
    ("lostHours", |_, run| {
        run.lost_resource_hours.iter().min_by_key(|(it, _)| scarcity(it)).map_or(0, |(_, it)| it.round() as u64)
    }),
    ("wait.p50", |_, run| run.wait.as_ref().map_or(0, |wait| wait.p50)),
    ("wait.p90", |_, run| run.wait.as_ref().map_or(0, |wait| wait.p90)),
    ("wait.p95", |_, run| run.wait.as_ref().map_or(0, |wait| wait.p95)),
    ("wait.p99", |_, run| run.wait.as_ref().map_or(0, |wait| wait.p99)),
    ("wait.max", |_, run| run.wait.as_ref().map_or(0, |wait| wait.max)),
];

/// The longer spellings come first.
const OPERATORS: [(&str, Compare); 7] = [
    (">=", u64::ge),
    ("<=", u64::le),
    ("==", u64::eq),
    ("!=", u64::ne),
    (">", u64::gt),
    ("<", u64::lt),
    ("=", u64::eq),
];

view! {
    pub struct CheckedCondition {
        /// As it was written.
        pub condition: String,
        pub holds: bool,
        /// The figure with the change. A wait is in milliseconds.
        pub value: u64,
        pub message: String,
    }
}

pub(super) struct Condition {
    text: String,
    figure: (&'static str, Read),
    compare: Compare,
    bound: u64,
}

impl Condition {
    /// `field` is what errors call the list.
    pub(super) fn list(field: &'static str, text: Option<&str>) -> Result<Vec<Condition>> {
        text.iter().flat_map(|text| text.split(',')).map(|text| Condition::read(field, text.trim())).collect()
    }

    pub(super) fn check(&self, counts: &DifferenceCounts, run: &RunSummary) -> CheckedCondition {
        let (name, value) = (self.figure.0, self.figure.1(counts, run));
        let shown = if name.starts_with("wait.") { format_span(Span(value)) } else { value.to_string() };
        let (condition, holds) = (self.text.clone(), (self.compare)(&value, &self.bound));
        CheckedCondition { condition, holds, value, message: format!("{name} is {shown}") }
    }

    fn read(field: &'static str, text: &str) -> Result<Condition> {
        let refuse = |problem: String, hint: &str| Error::invalid(field, problem, hint);
        let split = OPERATORS.iter().find_map(|&(sign, compare)| Some((text.split_once(sign)?, compare)));
        let example = "write a figure, a comparison and a bound in quotes, such as 'neverStarts>0,wait.p95>1h'";
        let ((name, bound), compare) = split.ok_or_else(|| refuse(format!("{text:?} is not a condition"), example))?;
        let (name, bound, names) = (name.trim(), bound.trim(), FIGURES.map(|(name, _)| name));
        let figure = FIGURES.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let near = near_miss(name, names).map(|near| format!("did you mean {near}?"));
            refuse(
                format!("there is no figure {name:?}"),
                &near.unwrap_or_else(|| format!("give one of {}", names.join(", "))),
            )
        })?;
        let bound = match figure.0.starts_with("wait.") {
            true => parse_span(bound)
                .map(|span| span.0)
                .map_err(|error| refuse(error.to_string(), "write a time, such as 90m"))?,
            false => bound.parse().map_err(|_| refuse(format!("{bound:?} is not a whole number"), example))?,
        };
        Ok(Condition { text: text.to_owned(), figure, compare, bound })
    }
}
