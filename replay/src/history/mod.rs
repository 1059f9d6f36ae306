//! What happened over a stretch of a log: to one object, to the queues, or to everything.

mod diff;
mod domains;
mod edits;
mod event;
mod fields;
mod incident;
mod lifecycles;
mod marks;
mod node;
mod object;
mod spans;
mod standing;
mod usage;
mod viewpoint;
mod window;

pub use diff::{AdmissionChange, Diff, DiffQuery, DiffTotals, ObjectChange, QueueChange, UsageChange, diff};
pub use event::Event;
pub use fields::FieldChange;
pub use incident::{Incident, IncidentCounts, IncidentQuery, incident};
pub use marks::{Mark, Marks, MarksQuery, marks};
pub use object::{HistoryQuery, ObjectHistory, history};
pub use spans::{Interval, Spans, SpansQuery, WorkloadSpans, spans};
pub use usage::{QueueSeries, ResourceSeries, Usage, UsageQuery, usage};
pub use viewpoint::{Viewpoint, viewpoint};
pub use window::{Moment, WINDOW_LIMIT};

pub(crate) use diff::moved;
pub(crate) use domains::{name_nodes, topologies};
pub(crate) use edits::{Edit, Edits, Loss, undone};
pub(crate) use event::{describe_input, edit, gang_of};
pub(crate) use fields::object_changes;
pub(crate) use lifecycles::{Lifecycle, Lifecycles, Stage, touch};
pub(crate) use window::{Window, ends_request, position, request_start};

use crate::{Error, Result};
use usher_engine::model::Span;

/// A count that the asker may choose, up to `most`.
pub(crate) fn bounded(field: &'static str, asked: Option<usize>, default: usize, most: usize) -> Result<usize> {
    match asked.unwrap_or(default) {
        count if (1..=most).contains(&count) => Ok(count),
        count => {
            Err(Error::invalid(field, format!("{count} is outside 1 to {most}"), "ask for a number in that range"))
        }
    }
}

/// "a", "a and b", "a, b and c".
pub(crate) fn listed(parts: &[String]) -> String {
    match parts {
        [rest @ .., last] if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => parts.concat(),
    }
}

/// As [`listed`], but past three names only their number.
pub(crate) fn some_of(names: &[String]) -> String {
    const NAMED: usize = 3;
    match names.len().saturating_sub(NAMED) {
        0 => listed(names),
        more => format!("{} and {more} more", names[..NAMED].join(", ")),
    }
}

/// Counts that are not zero, each with its words for one and for several.
pub(crate) fn tallied(counts: &[(u64, &str, &str)]) -> Vec<String> {
    let words =
        |&(count, one, several): &(u64, &str, &str)| format!("{count} {}", if count == 1 { one } else { several });
    counts.iter().filter(|(count, ..)| *count > 0).map(words).collect()
}

/// Pages a list that is worked out afresh for each page. The cursor is the number of entries before it.
struct Pager {
    skipped: usize,
    size: usize,
}

impl Pager {
    fn new(cursor: Option<&str>, limit: Option<usize>, default: usize) -> Result<Pager> {
        let skipped = cursor.map_or(Ok(0), str::parse).map_err(|_| {
            Error::invalid("cursor", "it is not one that this list gave", "use the `next` of the page before")
        })?;
        Ok(Pager { skipped, size: bounded("limit", limit, default, crate::query::PAGE_LIMIT)? })
    }

    fn holds(&self, index: usize) -> bool {
        index >= self.skipped && index - self.skipped < self.size
    }

    fn next(&self, total: usize) -> Option<String> {
        Some(self.skipped.saturating_add(self.size)).filter(|&end| end < total).map(|end| end.to_string())
    }
}

pub(crate) fn median(mut spans: Vec<Span>) -> Option<Span> {
    spans.sort_unstable();
    spans.get(spans.len() / 2).copied()
}
