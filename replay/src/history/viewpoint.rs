//! A position as a person means it, with the ends of its log.

use usher_engine::model::{Body, Span, Timestamp};
use usher_manifests::format_time;
use usher_store::Target;

use super::{Moment, window::request_end};
use crate::view::view;
use crate::{At, Error, Past, Result};

view! {
    pub struct Viewpoint {
        /// It never lies within a request.
        pub at: Moment,
        /// The time that was asked for. Otherwise that of the record, or `present` if no position was given.
        pub time: String,
        /// The record at `at` is a cycle.
        pub is_cycle: bool,
        /// The earliest position that can be read.
        pub first: Moment,
        pub head: Moment,
        /// The server's clock, or the end of a log that grows no more.
        pub present: String,
        /// The log is a bundle, whose window runs from `first` to `present`.
        pub is_bundle: bool,
    }
}

/// Pages show times in whole seconds, so a time with no fraction takes in every record of its second.
pub fn viewpoint(past: &Past, at: Option<At>, present: Timestamp) -> Result<Viewpoint> {
    let history = past.history();
    let head = history.last()?;
    let present = present.max(head.position.time);
    let asked = match at.map(|at| past.target(at, present)).transpose()? {
        Some(Target::Time(time)) if time > present => {
            let problem = format!("{} has not come yet: it is {}", format_time(time), format_time(present));
            return Err(Error::invalid("position", problem, "ask for an earlier time"));
        }
        Some(Target::Time(time)) => Some(time),
        _ => None,
    };
    let inclusive = asked.map(|time| At::Time(if time.0 % 1000 == 0 { (time + Span(999)).min(present) } else { time }));
    let named = if at.is_some() { past.resolve(inclusive.or(at), present)? } else { head };

    let start = history.first()?;
    let first = if start.seq() == 0 && head.seq() > 0 { history.locate(Target::Seq(1))? } else { start };
    let point = history.locate(Target::Seq(request_end(history, named.seq().max(first.seq()))?))?;
    Ok(Viewpoint {
        at: Moment::of(point.position),
        time: format_time(at.map_or(present, |_| asked.unwrap_or(point.position.time).max(point.position.time))),
        is_cycle: point.seq() > start.seq() && matches!(history.record(point.seq())?.record.body, Body::Cycle(_)),
        first: Moment::of(first.position),
        head: Moment::of(head.position),
        present: format_time(present),
        is_bundle: history.window_end().is_some(),
    })
}
