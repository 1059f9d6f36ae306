//! Writes answers to the terminal. Users' text is data here: no control character in it reaches the screen.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use clap::{Args, ValueEnum};
use comfy_table::{Table, presets};
use serde::Serialize;
use usher_engine::model::Span;
use usher_manifests::parse_time;

use crate::error::{Error, Result};
use crate::escape::{PrintableJson, is_active, printable};

#[derive(Args, Clone, Copy)]
pub(crate) struct Output {
    #[arg(short, long = "output", value_enum, default_value_t)]
    pub(crate) output: Format,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    #[default]
    #[value(alias = "wide")]
    Table,
    Json,
    Yaml,
}

/// Standard output, buffered until it is flushed or dropped.
pub(crate) struct Screen(BufWriter<StdoutLock<'static>>);

impl Output {
    /// Prints `value` as JSON or YAML, or else lets `for_people` lay it out.
    pub(crate) fn print<T: Serialize>(self, value: &T, for_people: impl FnOnce(&mut Screen, &T) -> Result) -> Result {
        let mut screen = Screen::new();
        match self.output {
            Format::Table => for_people(&mut screen, value)?,
            Format::Json if io::IsTerminal::is_terminal(&io::stdout()) => screen.json_lines(value)?,
            Format::Json => screen.json_line(value)?,
            Format::Yaml => screen.yaml(value)?,
        }
        screen.flush()
    }
}

impl Screen {
    pub(crate) fn new() -> Screen {
        Screen(BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    }

    pub(crate) fn line(&mut self, text: impl Display) -> Result {
        Ok(writeln!(self.0, "{}", printable(&text.to_string()))?)
    }

    pub(crate) fn blank(&mut self) -> Result {
        self.line("")
    }

    /// A blank line and a title.
    pub(crate) fn section(&mut self, title: impl Display) -> Result {
        self.blank()?;
        self.line(title)
    }

    /// Aligned columns with no borders, as kubectl prints them. An empty cell shows as a dash.
    pub(crate) fn table<'h>(
        &mut self,
        header: impl IntoIterator<Item = &'h str>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
    ) -> Result {
        self.indented_table("", header, rows)
    }

    pub(crate) fn indented_table<'h>(
        &mut self,
        indent: &str,
        header: impl IntoIterator<Item = &'h str>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
    ) -> Result {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_header(header);
        for row in rows {
            table.add_row(
                row.into_iter()
                    .map(|cell| if cell.is_empty() { "-".to_owned() } else { printable(&cell).into_owned() }),
            );
        }
        table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 3)));
        table.lines().try_for_each(|line| Ok(writeln!(self.0, "{indent}{}", line.trim_end())?))
    }

    pub(crate) fn json_line(&mut self, value: &impl Serialize) -> Result {
        serde_json::to_writer(PrintableJson(&mut self.0), value)?;
        self.blank()
    }

    fn json_lines(&mut self, value: &impl Serialize) -> Result {
        serde_json::to_writer_pretty(PrintableJson(&mut self.0), value)?;
        self.blank()
    }

    pub(crate) fn yaml(&mut self, value: &impl Serialize) -> Result {
        let text = serde_saphyr::to_string(value).map_err(|error| Error::failed(error, "use `-o json`"))?;
        // JSON is YAML too, and can escape what a plain or a block scalar cannot.
        if text.contains(|c| c != '\n' && is_active(c)) { self.json_lines(value) } else { self.raw(text.as_bytes()) }
    }

    pub(crate) fn raw(&mut self, bytes: &[u8]) -> Result {
        Ok(self.0.write_all(bytes)?)
    }

    pub(crate) fn flush(&mut self) -> Result {
        Ok(self.0.flush()?)
    }
}

/// To standard error, so that it never mixes with JSON.
pub(crate) fn note(label: &str, text: impl Display) {
    // A reader that has gone must not end `usher run`, and its command with it.
    drop(writeln!(std::io::stderr(), "{label}: {}", printable(&text.to_string())));
}

/// The first few of a list of notes.
pub(crate) fn note_some(label: &str, notes: impl ExactSizeIterator<Item = impl Display>) {
    const SHOWN: usize = 20;
    let more = notes.len().saturating_sub(SHOWN);
    notes.take(SHOWN).for_each(|text| note(label, text));
    if more > 0 {
        note(label, format!("and {more} more"));
    }
}

/// In its two largest units: `3d4h`, `12m5s`, `800ms`.
pub(crate) fn brief_span(Span(millis): Span) -> String {
    const UNITS: [(u64, &str); 4] = [(86_400_000, "d"), (3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let Some(largest) = UNITS.iter().position(|&(size, _)| millis >= size) else {
        return if millis == 0 { "0s".to_owned() } else { format!("{millis}ms") };
    };
    let (size, unit) = UNITS[largest];
    let rest =
        UNITS.get(largest + 1).map(|&(smaller, unit)| (millis % size / smaller, unit)).filter(|&(count, _)| count > 0);
    format!("{}{unit}{}", millis / size, rest.map_or(String::new(), |(count, unit)| format!("{count}{unit}")))
}

/// The time between two RFC 3339 times, in whole seconds.
pub(crate) fn between(from: &str, to: &str) -> String {
    let times = parse_time(to).ok().zip(parse_time(from).ok());
    times.map_or_else(String::new, |(to, from)| brief_span(Span::seconds(to.since(from).0 / 1000)))
}

pub(crate) fn hours(hours: f64) -> String {
    format!("{hours:.1}")
}

/// "1 cycle", "2 cycles".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_is_cut_to_two_units() {
        let shown = [0, 800, 61_500, 7_200_000, 273_900_000].map(|millis| brief_span(Span(millis)));
        assert_eq!(shown, ["0s", "800ms", "1m1s", "2h", "3d4h"]);
    }
}
