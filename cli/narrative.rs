//! Sentences and events, wrapped to be read at 100 columns.

use comfy_table::{ColumnConstraint, ContentArrangement, Table, presets};
use usher_engine::model::Kind;
use usher_manifests::plural;
use usher_replay::codes::EventKind;
use usher_replay::history::Event;
use usher_replay::whatif::Preview;

use crate::error::Result;
use crate::escape::printable;
use crate::output::Screen;

const WIDTH: u16 = 100;
const GAP: u16 = 2;
/// Long names push a table past the width rather than squeeze its sentences below this.
const NARROWEST: u16 = 36;

pub(crate) fn paragraph(screen: &mut Screen, indent: &str, text: &str) -> Result {
    wrapped(screen, indent, [[text.to_owned()]])
}

pub(crate) fn point(screen: &mut Screen, text: &str) -> Result {
    filled(screen, ("  - ", "    "), text)
}

/// Names have hyphens, and stay whole so that they can be copied.
pub(crate) fn filled(screen: &mut Screen, (first, later): (&str, &str), text: &str) -> Result {
    let options =
        textwrap::Options::new(WIDTH.into()).initial_indent(first).subsequent_indent(later).break_words(false);
    let text = printable(text);
    textwrap::wrap(&text, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
        .iter()
        .try_for_each(|line| screen.line(line))
}

/// An indented table whose last column wraps.
pub(crate) fn table<const N: usize>(
    screen: &mut Screen,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    wrapped(screen, "  ", std::iter::once(header.map(str::to_owned)).chain(rows))
}

/// A table for each day. The name of `subject` is left out, as the reader knows it.
pub(crate) fn events(screen: &mut Screen, events: &[Event], subject: Option<&str>) -> Result {
    for of_day in events.chunk_by(|a, b| day(&a.time) == day(&b.time)) {
        screen.section(format!("{} (UTC)", day(&of_day[0].time)))?;
        let row = |event: &Event| {
            let by = event.cycle.map(|cycle| format!("cycle {cycle}")).or(event.sender.clone()).unwrap_or("-".into());
            [clock(&event.time).to_owned(), event.seq.to_string(), by, sentence(event, subject)]
        };
        table(screen, ["TIME", "RECORD", "BY", "WHAT"], of_day.iter().map(row))?;
    }
    Ok(())
}

/// What a dry run would lead to.
pub(crate) fn preview(screen: &mut Screen, preview: &Preview) -> Result {
    screen.blank()?;
    paragraph(screen, "", &preview.summary)?;
    // The summary tells all of a single workload.
    if preview.total > 1 || !preview.overdrafts.is_empty() {
        let workloads = preview.workloads.iter().map(|it| [it.workload.clone(), it.message.clone()]);
        if preview.total > 0 {
            screen.blank()?;
            table(screen, ["WORKLOAD", "OUTCOME"], workloads)?;
            more(screen, preview.total, preview.workloads.len(), "")?;
        }
        if !preview.overdrafts.is_empty() {
            screen.blank()?;
            preview.overdrafts.iter().try_for_each(|it| paragraph(screen, "  ", &format!("{}.", it.message)))?;
        }
    }
    if preview.truncated {
        screen.section("The preview reached its limit of cycles, so more may follow.")
    } else {
        Ok(())
    }
}

/// Says so if a list was cut.
pub(crate) fn more(screen: &mut Screen, total: u64, shown: usize, advice: &str) -> Result {
    match total.saturating_sub(shown as u64) {
        0 => Ok(()),
        rest => screen.line(format!("  and {rest} more{advice}")),
    }
}

/// `4 -> 8`, or just `4` if it is the same.
pub(crate) fn shift<T: ToString>([old, new]: [T; 2]) -> String {
    let (old, new) = (old.to_string(), new.to_string());
    if old == new { old } else { format!("{old} -> {new}") }
}

/// Of an RFC 3339 time.
pub(crate) fn day(time: &str) -> &str {
    time.split_once('T').map_or(time, |(day, _)| day)
}

pub(crate) fn clock(time: &str) -> &str {
    time.split_once('T').and_then(|(_, clock)| clock.get(..8)).unwrap_or(time)
}

fn sentence(event: &Event, subject: Option<&str>) -> String {
    let (kind, message) = (event.kind.map_or("", Kind::name), &event.message);
    let text = match (event.object.as_deref(), event.count) {
        (None, Some(count)) => {
            return format!("{count} {} {message}", event.kind.map_or("", plural));
        }
        (None, None) => message.clone(),
        (object, _) if object == subject => message.clone(),
        (Some(object), _) => {
            let colon = if event.fields.is_empty() || event.event == EventKind::Fail { "" } else { ":" };
            format!("{} {object}{colon} {message}", if event.kind == Some(Kind::Workload) { "" } else { kind })
                .trim_start()
                .to_owned()
        }
    };
    match event.count.zip(event.until.as_deref()) {
        Some((count, until)) if day(until) == day(&event.time) => {
            format!("{text} ({count} times, until {})", clock(until))
        }
        Some((count, until)) => format!("{text} ({count} times, until {until})"),
        None => text,
    }
}

fn wrapped<const N: usize>(screen: &mut Screen, indent: &str, rows: impl IntoIterator<Item = [String; N]>) -> Result {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell).into_owned())));
    let widths = table.column_max_content_widths();
    let fixed = widths.iter().take(N - 1).fold(0, |sum: u16, width| sum.saturating_add(width.saturating_add(GAP)));
    table.set_width((WIDTH - indent.len() as u16).max(fixed.saturating_add(NARROWEST)));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, if index + 1 < N { GAP } else { 0 }));
        if index + 1 < N {
            column.set_constraint(ColumnConstraint::ContentWidth);
        }
    }
    table.lines().try_for_each(|line| screen.line(format!("{indent}{}", line.trim_end())))
}
