//! Cuts a window into calendar days, weeks or months.

use jiff::ToSpan;
use jiff::tz::Offset;
use usher_engine::model::Timestamp;

use crate::{Error, Result};

/// Ten years of days.
const PERIOD_LIMIT: usize = 3660;

/// The start of each period, and the end of the last.
pub(super) fn cuts(every: Option<&str>, since: Timestamp, until: Timestamp) -> Result<Vec<Timestamp>> {
    let Some(every) = every else { return Ok(vec![since, until]) };
    let instant = jiff::Timestamp::from_millisecond(since.0).unwrap_or(jiff::Timestamp::MIN);
    let day = Offset::UTC.to_datetime(instant).date();
    let (first, step) = match every.trim().to_lowercase().as_str() {
        "day" => (day, 1.day()),
        "week" => (day.saturating_sub(day.weekday().to_monday_zero_offset().days()), 1.week()),
        "month" => (day.first_of_month(), 1.month()),
        _ => return Err(Error::invalid("every", format!("{every:?} is not a period"), "give day, week or month")),
    };
    let starts = first.series(step).skip(1).map_while(|day| Offset::UTC.to_timestamp(day.into()).ok());
    let starts = starts.map(|start| Timestamp(start.as_millisecond())).take_while(|&start| start < until);
    let cuts: Vec<_> = [since].into_iter().chain(starts.take(PERIOD_LIMIT)).chain([until]).collect();
    if cuts.len() > PERIOD_LIMIT + 1 {
        return Err(Error::invalid(
            "every",
            format!("that is more than {PERIOD_LIMIT} periods"),
            "ask for longer ones",
        ));
    }
    Ok(cuts)
}
