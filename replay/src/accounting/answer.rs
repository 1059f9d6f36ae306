//! The rows of an accounting, as JSON and as CSV.

use std::collections::{BTreeMap, BTreeSet};

use usher_engine::model::Timestamp;
use usher_manifests::format_time;

use super::Prices;
use super::books::{Books, Hours};
use crate::history::Moment;
use crate::resources::{hours, is_in_bytes, scarcity};
use crate::simulate::Waits;
use crate::view::view;

const GIB: f64 = (1u64 << 30) as f64;

view! {
    pub struct Accounting {
        pub from: String,
        pub to: String,
        /// The head of the log. A run that is evicted after it adds to the hours lost in this window.
        pub at: Moment,
        pub by: String,
        /// By period, and then by key.
        pub rows: Vec<AccountingRow>,
        #[omit]
        pub notes: Vec<String>,
    }
}

view! {
    /// Hours are by resource, of one core, byte or device.
    pub struct AccountingRow {
        /// `(none)` for workloads that lack the label or a sender.
        pub key: String,
        /// Of its period, in a series.
        #[omit]
        pub from: Option<String>,
        #[omit]
        pub to: Option<String>,
        /// All that was held, whether borrowed or lost.
        pub resource_hours: BTreeMap<String, f64>,
        /// Its share of what its ClusterQueues used above their nominal quotas.
        pub borrowed_resource_hours: BTreeMap<String, f64>,
        /// Held by runs that an eviction ended.
        pub lost_resource_hours: BTreeMap<String, f64>,
        pub admissions: u64,
        pub evictions: u64,
        /// From the submission, or the last eviction, to each of those admissions. All 0 if there was none.
        pub wait_seconds: WaitSeconds,
        /// Of `resourceHours`, if prices were given.
        #[omit]
        pub cost: Option<f64>,
    }
}

view! {
    pub struct WaitSeconds {
        pub p50: u64,
        pub p95: u64,
        pub p99: u64,
        pub max: u64,
    }
}

/// Also gives the prices that applied to nothing.
pub(super) fn rows(
    books: Books,
    (cuts, is_series): (&[Timestamp], bool),
    prices: &Prices,
) -> (Vec<AccountingRow>, Vec<String>) {
    type Sums<'a> = (AccountingRow, BTreeMap<&'a str, Hours>);
    let mut rows: BTreeMap<(usize, &str), Sums> = BTreeMap::new();
    let mut unused: BTreeSet<usize> = (0..prices.0.len()).collect();
    for ((period, row, slot), cell) in BTreeMap::from_iter(books.hours) {
        let (slot, (row, sums)) = (&books.slots[slot], rows.entry((period, &books.keys[row])).or_default());
        let sum = sums.entry(&slot.resource).or_default();
        (sum.held, sum.lost) = (sum.held.saturating_add(cell.held), sum.lost.saturating_add(cell.lost));
        sum.borrowed += cell.borrowed;
        if let Some(price) = prices.find(&slot.resource, &slot.flavor) {
            unused.remove(&price);
            *row.cost.get_or_insert(0.0) +=
                prices.0[price].2 * shown_hours(&slot.resource, hours(&slot.resource, cell.held)).0;
        }
    }
    for ((period, row), mut counts) in BTreeMap::from_iter(books.counts) {
        let (row, _) = rows.entry((period, &books.keys[row])).or_default();
        counts.waits.sort_unstable();
        let Waits { p50, p95, p99, max, .. } = Waits::of(&counts.waits).unwrap_or_default();
        let [p50, p95, p99, max] = [p50, p95, p99, max].map(|millis| millis.saturating_add(500) / 1000);
        (row.admissions, row.evictions, row.wait_seconds) =
            (counts.waits.len() as u64, counts.evictions, WaitSeconds { p50, p95, p99, max });
    }
    let rows = rows.into_iter().map(|((period, key), (row, sums))| {
        let each =
            |area: fn(&Hours) -> i128| sums.iter().map(|(&it, sum)| (it.to_owned(), hours(it, area(sum)))).collect();
        let [from, to] = [period, period + 1].map(|cut| is_series.then(|| format_time(cuts[cut])));
        AccountingRow {
            key: key.to_owned(),
            from,
            to,
            resource_hours: each(|sum| sum.held),
            borrowed_resource_hours: each(|sum| (sum.borrowed.round() as i128).min(sum.held)),
            lost_resource_hours: each(|sum| sum.lost),
            cost: (!prices.0.is_empty()).then(|| (row.cost.unwrap_or(0.0) * 1e6).round() / 1e6),
            ..row
        }
    });
    let name = |(resource, flavor, _): &(String, Option<String>, f64)| {
        flavor.iter().fold(resource.clone(), |name, it| name + ":" + it)
    };
    (rows.collect(), unused.into_iter().map(|price| name(&prices.0[price])).collect())
}

/// As people count them, with the unit: hours of a GiB where the JSON has those of a byte.
pub fn shown_hours(resource: &str, hours: f64) -> (f64, &'static str) {
    if is_in_bytes(resource) { (hours / GIB, "GiB-hours") } else { (hours, "hours") }
}

impl Accounting {
    /// All that any row held, the scarcest first.
    pub fn resources(&self) -> Vec<&str> {
        let all: BTreeSet<_> =
            self.rows.iter().flat_map(|row| row.resource_hours.keys()).map(|it| (scarcity(it), it.as_str())).collect();
        all.into_iter().map(|(_, resource)| resource).collect()
    }

    /// With three columns for each resource.
    pub fn to_csv(&self) -> Vec<u8> {
        let (resources, is_priced) = (self.resources(), self.rows.iter().any(|row| row.cost.is_some()));
        let of_resources = resources
            .iter()
            .flat_map(|it| ["", " borrowed", " lost"].map(|which| format!("{it}{which} {}", shown_hours(it, 0.0).1)));
        let counts =
            ["admissions", "evictions", "wait p50 seconds", "wait p95 seconds", "wait p99 seconds", "wait max seconds"];
        let header =
            ["key", "from", "to"].map(str::to_owned).into_iter().chain(of_resources).chain(counts.map(str::to_owned));
        let header = header.chain(is_priced.then(|| "cost".to_owned())).map(|name| as_text(&name)).collect::<Vec<_>>();
        let line = |row: &AccountingRow| {
            let ends =
                [row.from.as_ref().unwrap_or(&self.from), row.to.as_ref().unwrap_or(&self.to)].map(String::clone);
            let sums = [&row.resource_hours, &row.borrowed_resource_hours, &row.lost_resource_hours];
            let held = resources
                .iter()
                .flat_map(|&it| sums.map(|sum| decimal(shown_hours(it, sum.get(it).copied().unwrap_or(0.0)).0)));
            let WaitSeconds { p50, p95, p99, max } = row.wait_seconds;
            let counts = [row.admissions, row.evictions, p50, p95, p99, max].map(|count| count.to_string());
            [as_text(&row.key)]
                .into_iter()
                .chain(ends)
                .chain(held)
                .chain(counts)
                .chain(row.cost.map(decimal))
                .collect::<Vec<_>>()
        };
        let mut out = csv::Writer::from_writer(Vec::new());
        let written =
            [header].into_iter().chain(self.rows.iter().map(line)).try_for_each(|line| out.write_record(line));
        written.ok().and(out.into_inner().ok()).expect("equal rows can be written to memory")
    }
}

fn decimal(number: f64) -> String {
    ((number * 1e6).round() / 1e6).to_string()
}

/// A spreadsheet would run a formula, and rewrite what looks like a number, a date or a truth value. An apostrophe
/// marks it as text.
fn as_text(text: &str) -> String {
    const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    let (text, lower) = (text.replace(char::is_control, " "), text.to_lowercase());
    let is_calendar = |word: &str| word.is_empty() || word == "e" || word == "sept" || MONTHS.contains(&word);
    let is_value = (lower.contains(|c: char| c.is_ascii_digit())
        && lower.split(|c: char| !c.is_alphabetic()).all(is_calendar))
        || matches!(&*lower, "true" | "false");
    if is_value || text.trim_start().starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_would_run_or_rewrite_is_marked_as_text() {
        for text in ["=1+1", " @SUM(A1)", "-x", "007", "1e5", "2026-01", "mar-1", "TRUE"] {
            assert_eq!(as_text(text), format!("'{text}"));
        }
        ["vision", "p1", "team-a/2", "may"].iter().for_each(|text| assert_eq!(as_text(text), *text));
    }
}
