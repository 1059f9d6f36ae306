//! A window of history as a file: a bundle that replays it exactly, or a timeline to simulate it afresh.

mod timeline;

use std::path::Path;

use serde::{Deserialize, Serialize};
use usher_engine::model::Timestamp;
use usher_store::{Bundle, StateAt, Target};
use utoipa::IntoParams;

use crate::history::{Moment, Window, position};
use crate::view::{HeadView, view};
use crate::{Past, Result};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// The first position to include; the start of the log if absent.
    pub from: Option<String>,
    /// The last; the head if absent.
    #[serde(alias = "at")]
    pub to: Option<String>,
    /// Asks for a timeline instead of a bundle.
    pub timeline: Option<bool>,
}

view! {
    pub struct Exported {
        /// The position whose state the file starts from.
        pub from: Moment,
        pub head: HeadView,
    }
}

/// Writes a bundle or a timeline, whole or not at all. `now` is what `ago:` counts back from.
pub fn export(past: &Past, query: &ExportQuery, now: Timestamp, path: &Path) -> Result<Exported> {
    let window = Window::of(past, query.from.as_deref(), query.to.as_deref(), now)?;
    if query.timeline == Some(true) {
        timeline::write(past, window, path)?;
    } else {
        let mut state = window.state(past)?;
        let start = StateAt::new(window.start, state.digest(), state.facts());
        // A window that was given by a time goes on to that time, unless it is still to come.
        let asked = position(query.to.as_deref())?.map(|to| past.target(to, now)).transpose()?;
        let is_same_end = |time| past.history().locate(Target::Time(time)).is_ok_and(|point| point == window.end);
        let end = match asked {
            Some(Target::Time(time)) if is_same_end(time.min(now)) => Target::Time(time.min(now)),
            _ => Target::Seq(window.end.seq()),
        };
        Bundle::export(past.history(), Some(start), end, path)?;
    }
    Ok(Exported { from: Moment::of(window.start.position), head: HeadView::of(window.end) })
}
