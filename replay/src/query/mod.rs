//! The questions that a reader can ask. Most do a bounded amount of work, so a server may answer between commits.
//! [`occupancy`], [`tenants`], [`pending`] and [`reservations`] look at the whole cluster.

mod assignments;
mod objects;
mod pending;
mod records;
mod reservations;
mod topology;
mod workloads;

pub use assignments::{Assigned, AssignedWorkload, Assignments, Mentions, assignments};
pub use objects::{ListQuery, object, objects, quotas};
pub use pending::pending;
pub use records::{LogQuery, cycle, records, replay_cycle};
pub use reservations::reservations;
pub use topology::{OccupancyQuery, occupancy, tenants};
pub use workloads::{WorkloadQuery, manifest, ranks, workload, workloads};

pub(crate) use records::logged_cycle;
pub(crate) use workloads::{Found, find};

use usher_engine::model::Key;

use crate::view::Page;
use crate::{Error, Result};

pub const DEFAULT_PAGE: usize = 500;
pub const PAGE_LIMIT: usize = 5000;
/// How many entries one page looks at before it gives up on filling itself.
const SCAN_LIMIT: usize = 50_000;

fn page_size(limit: Option<usize>) -> Result<usize> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        size @ 1..=PAGE_LIMIT => Ok(size),
        size => Err(Error::invalid("limit", format!("{size} is outside 1 to {PAGE_LIMIT}"), "follow `next` for more")),
    }
}

/// A cursor is the last key looked at.
fn cursor_key(cursor: &str) -> Key {
    cursor.split_once('/').map_or_else(|| Key::global(cursor), |(namespace, name)| Key::new(namespace, name))
}

/// Fills a page from entries in order. `view` gives `None` for one that the query leaves out.
fn fill<E, T>(
    entries: impl Iterator<Item = Result<E>>,
    (size, at): (usize, u64),
    cursor: impl Fn(&E) -> String,
    mut view: impl FnMut(&E) -> Option<T>,
) -> Result<Page<T>> {
    let (mut items, mut last) = (Vec::new(), None);
    for (looked_at, entry) in entries.enumerate() {
        let entry = entry?;
        let item = view(&entry);
        // A full page has a cursor only if more may match.
        if (item.is_some() && items.len() == size) || looked_at == SCAN_LIMIT {
            return Ok(Page { items, next: last.as_ref().map(cursor), at });
        }
        items.extend(item);
        last = Some(entry);
    }
    Ok(Page { items, next: None, at })
}

/// Whether a name passes a search box, in any case.
pub(crate) fn is_found(name: &str, search: Option<&String>) -> bool {
    search.is_none_or(|text| name.to_lowercase().contains(&text.to_lowercase()))
}
