use std::fmt;
use std::str::FromStr;

use usher_engine::model::{Seq, Span, Timestamp};
use usher_manifests::{format_span, format_time, parse_span, parse_time};
use usher_store::Target;

use crate::Error;

/// A position in a log, as people write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum At {
    Record(Seq),
    /// Just after that cycle.
    Cycle(u64),
    /// The last record at or before that time.
    Time(Timestamp),
    Ago(Span),
}

impl At {
    pub fn target(self, now: Timestamp) -> Target {
        match self {
            At::Record(seq) => Target::Seq(seq),
            At::Cycle(cycle) => Target::Cycle(cycle),
            At::Time(time) => Target::Time(time),
            At::Ago(span) => Target::Time(now - span),
        }
    }
}

impl FromStr for At {
    type Err = Error;

    fn from_str(text: &str) -> Result<At, Error> {
        let text = text.trim();
        let parsed = match text.split_once(':') {
            Some(("cycle", number)) => number.parse().ok().map(At::Cycle),
            Some(("ago", span)) => parse_span(span).ok().map(At::Ago),
            // A query string turns the `+` of a time zone into a space.
            Some(_) => parse_time(text).or_else(|_| parse_time(&text.replace(' ', "+"))).ok().map(At::Time),
            // A day, or a month, begins at midnight UTC.
            None if text.contains('-') => {
                ["", "-01"].iter().find_map(|day| parse_time(&format!("{text}{day}T00:00:00Z")).ok()).map(At::Time)
            }
            None => text.parse().ok().map(At::Record),
        };
        parsed.ok_or_else(|| {
            let hint = "give a record number, `cycle:41`, a time such as `2026-01-31T09:30:00Z`, a day, or `ago:10m`";
            Error::invalid("position", format!("{text:?} is not a position"), hint)
        })
    }
}

impl fmt::Display for At {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            At::Record(seq) => write!(f, "{seq}"),
            At::Cycle(cycle) => write!(f, "cycle:{cycle}"),
            At::Time(time) => f.write_str(&format_time(time)),
            At::Ago(span) => write!(f, "ago:{}", format_span(span)),
        }
    }
}
