//! What each team held, borrowed and lost over a period, folded exactly from the log.

mod answer;
mod books;
mod ledger;
mod periods;
mod prices;
mod senders;

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use usher_engine::model::{Name, Record, Seq, Timestamp};
use usher_manifests::format_time;
use usher_store::Target;
use utoipa::IntoParams;

pub use answer::{Accounting, AccountingRow, WaitSeconds, shown_hours};

use crate::history::{Moment, Window, ends_request, position};
use crate::{Effort, Error, Past, Result, Scope};
use ledger::Ledger;
use prices::Prices;
use senders::Senders;

/// With more records than this after the window, it pays to ask the head which runs never end.
const WORTH_A_STATE: u64 = 200_000;
const BATCH: usize = 1024;

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct AccountingQuery {
    /// The first position; the start of the log if absent.
    pub from: Option<String>,
    /// The last; the present if absent. What happens at the very time that `to` names belongs to the next window.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// `clusterqueue`, the default; or `queue`, `namespace`, `flavor`, `sender` or `label:KEY`.
    pub by: Option<String>,
    /// `day`, `week` or `month`, in UTC, for a row in each.
    pub every: Option<String>,
    /// Prices for an hour, as `RESOURCE[:FLAVOR]=N` with commas between them. Memory is priced by the GiB.
    pub price: Option<String>,
}

#[derive(Clone, PartialEq)]
enum By {
    ClusterQueue,
    Queue,
    Namespace,
    Flavor,
    Sender,
    Label(Name),
}

/// Only reads the log. `now` is what `ago:` counts back from.
pub fn accounting(
    past: &Past,
    query: &AccountingQuery,
    now: Timestamp,
    scope: &Scope,
    effort: &Effort,
) -> Result<Accounting> {
    let cut = Cut::of(past, query, now, effort)?;
    let question = (query, cut.counted, cut.since, cut.until, past.history().last()?.seq(), scope);
    past.remembered(question, || sum(past, query, cut, scope, effort))
}

fn sum(past: &Past, query: &AccountingQuery, cut: Cut, scope: &Scope, effort: &Effort) -> Result<Accounting> {
    let Cut { window, counted, since, until } = cut;
    let by_name = query.by.as_deref().unwrap_or("clusterqueue");
    let (by, prices): (By, Prices) = (by_name.parse()?, query.price.as_deref().unwrap_or_default().parse()?);
    let cuts = periods::cuts(query.every.as_deref(), since, until)?;
    let mut state = window.state(past)?;
    let senders = if by == By::Sender { Senders::before(past, &state)? } else { Senders::default() };
    let mut ledger = Ledger::open(&state, (by, scope), senders, cuts.clone());
    let head = past.history().last()?;
    effort.progress.begin("reading the log", window.len());
    let mut fold = |ledger: &mut Ledger, record: Record| {
        effort.progress.advance();
        let is_counted = (counted.0..=counted.1).contains(&record.seq);
        ledger.apply(&mut state, &record, is_counted);
        !ends_request(&record) || ledger.awaits_fates()
    };
    read_ahead(past, window, |record| {
        fold(&mut ledger, record);
        true
    })?;
    ledger.close();
    // Work in the window is lost if its run is evicted later, so those runs are followed to their ends.
    let rest = Window { start: window.end, end: head };
    if ledger.awaits_fates() && rest.len() > WORTH_A_STATE {
        ledger.forget_runs_that_last(&*past.state_at(head.seq())?);
    }
    if ledger.awaits_fates() {
        effort.progress.begin("following the runs that go on", rest.len());
        read_ahead(past, rest, |record| fold(&mut ledger, record))?;
    }
    let (rows, unpriced) = answer::rows(ledger.into_books(), (&cuts, query.every.is_some()), &prices);
    let unused = |price: String| format!("Nothing was held that the price of {price} applies to.");
    let after_the_log = (since > head.position.time)
        .then(|| format!("The last record is from {}, before this window.", format_time(head.position.time)));
    Ok(Accounting {
        from: format_time(since),
        to: format_time(until),
        at: Moment::of(head.position),
        by: by_name.to_owned(),
        rows,
        notes: unpriced.into_iter().map(unused).chain(after_the_log).collect(),
    })
}

/// A window by its instants and by its records.
struct Cut {
    /// The records to fold.
    window: Window,
    /// The first and the last whose admissions and evictions count.
    counted: (Seq, Seq),
    since: Timestamp,
    until: Timestamp,
}

impl Cut {
    fn of(past: &Past, query: &AccountingQuery, now: Timestamp, effort: &Effort) -> Result<Cut> {
        let history = past.history();
        let (first, head) = (history.first()?, history.last()?);
        let begins = if first.seq() == 0 { history.record(1)?.record.time } else { first.position.time };
        let target = |text: &Option<String>| position(text.as_deref())?.map(|at| past.target(at, now)).transpose();
        // The last record before an instant.
        let before = |time: Timestamp| match time > first.position.time {
            true => history.locate(Target::Time(Timestamp(time.0 - 1))),
            false => history.locate(Target::Time(time)).map(|_| first),
        };
        let (start, since) = match target(&query.from)? {
            None => (first.seq(), begins),
            Some(Target::Time(time)) => (before(time)?.seq(), time),
            Some(target) => {
                let start =
                    history.locate(Target::Seq(history.locate(target)?.seq().saturating_sub(1).max(first.seq())))?;
                (start.seq(), start.position.time.max(begins))
            }
        };

        let (end, until) = match target(&query.to)? {
            None => {
                (head.seq(), past.present(head.position.time, if effort.is_local { head.position.time } else { now }))
            }
            Some(Target::Time(time)) if time < since => (start, time),
            Some(Target::Time(time)) => (before(time)?.seq(), time.min(now.max(head.position.time)).max(since)),
            Some(target) => history.locate(target).map(|end| (end.seq(), end.position.time))?,
        };
        if end < start || (until < since && query.to.is_some()) {
            return Err(Error::invalid(
                "from",
                "it comes after the end of the window",
                "give the earlier position first",
            ));
        }
        let window = Window::between(history, start, end)?;
        Ok(Cut { window, counted: (start + 1, end), since, until: until.max(since) })
    }
}

/// Gives `take` each record until it returns `false`. Reading takes as long as folding, so another thread does it.
fn read_ahead(past: &Past, window: Window, mut take: impl FnMut(Record) -> bool) -> Result<()> {
    let (sender, batches) = std::sync::mpsc::sync_channel(8);
    let read = move || {
        let mut records = window.records(past)?;
        loop {
            let batch = records.by_ref().take(BATCH).collect::<Result<Vec<_>>>()?;
            if batch.is_empty() || sender.send(batch).is_err() {
                return Ok(());
            }
        }
    };
    std::thread::scope(|scope| {
        let reader = scope.spawn(usher_store::with_same_interest(read));
        batches.into_iter().flatten().all(&mut take);
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

impl FromStr for By {
    type Err = Error;

    fn from_str(text: &str) -> Result<By> {
        let (name, label) = text.trim().split_once(':').unwrap_or((text.trim(), ""));
        Ok(match (name.to_lowercase().replace(['-', '_'], "").trim_end_matches('s'), label) {
            ("clusterqueue" | "cq", "") => By::ClusterQueue,
            ("queue" | "localqueue" | "lq", "") => By::Queue,
            ("namespace", "") => By::Namespace,
            ("flavor", "") => By::Flavor,
            ("sender", "") => By::Sender,
            ("label", key) if !key.is_empty() => By::Label(key.into()),
            _ => {
                let hint = "give clusterqueue, queue, namespace, flavor, sender or label:KEY";
                return Err(Error::invalid("by", format!("usage cannot be summed by {text:?}"), hint));
            }
        })
    }
}
