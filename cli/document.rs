//! A report that is laid out for a terminal or as Markdown. In both, users' text stays text.

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::error::Result;
use crate::escape::printable;
use crate::narrative;
use crate::output::{Format, Output, Screen};

#[derive(Args, Clone, Copy)]
pub(crate) struct ReportOutput {
    #[arg(short, long = "output", value_enum, default_value_t)]
    output: ReportFormat,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum ReportFormat {
    #[default]
    #[value(alias = "wide")]
    Table,
    #[value(alias = "md")]
    Markdown,
    Json,
    Yaml,
}

pub(crate) struct Document<'s> {
    screen: &'s mut Screen,
    pub(crate) is_markdown: bool,
}

impl ReportOutput {
    pub(crate) fn print<T: Serialize>(self, value: &T, lay_out: impl FnOnce(&mut Document, &T) -> Result) -> Result {
        let output = match self.output {
            ReportFormat::Table | ReportFormat::Markdown => Format::Table,
            ReportFormat::Json => Format::Json,
            ReportFormat::Yaml => Format::Yaml,
        };
        let is_markdown = self.output == ReportFormat::Markdown;
        Output { output }.print(value, |screen, value| lay_out(&mut Document { screen, is_markdown }, value))
    }
}

impl Document<'_> {
    /// The first thing in a report. A terminal shows only its summary.
    pub(crate) fn title(&mut self, title: &str, summary: &str) -> Result {
        match self.is_markdown {
            true => self.screen.line(format!("# {}", escaped(title))).and_then(|()| self.paragraph(summary)),
            false => narrative::paragraph(self.screen, "", summary),
        }
    }

    pub(crate) fn heading(&mut self, text: &str) -> Result {
        self.screen.section(if self.is_markdown { format!("## {}", escaped(text)) } else { text.to_owned() })
    }

    /// Names the list or the table that follows.
    pub(crate) fn label(&mut self, text: &str) -> Result {
        match self.is_markdown {
            true => self.screen.section(format!("**{}**", escaped(text))).and_then(|()| self.screen.blank()),
            false => self.screen.section(text),
        }
    }

    pub(crate) fn paragraph(&mut self, text: &str) -> Result {
        self.screen.blank()?;
        if self.is_markdown { self.screen.line(escaped(text)) } else { narrative::paragraph(self.screen, "", text) }
    }

    /// A line of a list, with the command that shows it. The command is never wrapped, so that it can be copied.
    pub(crate) fn item(&mut self, text: &str, command: Option<&str>) -> Result {
        match (self.is_markdown, command) {
            (true, Some(command)) => self.screen.line(format!("- {}: {}", escaped(text), code(command))),
            (true, None) => self.screen.line(format!("- {}", escaped(text))),
            (false, None) => narrative::paragraph(self.screen, "  ", text),
            (false, Some(command)) => {
                narrative::point(self.screen, text).and_then(|()| self.screen.line(format!("      {command}")))
            }
        }
    }

    pub(crate) fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Result {
        if !self.is_markdown {
            return narrative::table(self.screen, header, rows);
        }
        let line = |cells: [String; N]| format!("| {} |", cells.map(|cell| escaped(&cell)).join(" | "));
        self.screen.line(line(header.map(str::to_owned)))?;
        self.screen.line(format!("|{}", "---|".repeat(N)))?;
        rows.into_iter().try_for_each(|row| self.screen.line(line(row)))?;
        self.screen.blank()
    }
}

/// Markdown lets a backslash escape any punctuation. That also keeps a URL from becoming a link. A mention or an
/// issue's number is found after escapes are read, so an invisible character breaks it.
fn escaped(text: &str) -> String {
    let text: Vec<char> = printable(text).chars().collect();
    let mut out = String::new();
    for (at, &c) in text.iter().enumerate() {
        let opens_a_list = (at == 0 && "-+=".contains(c))
            || (".)".contains(c) && at > 0 && text[..at].iter().all(char::is_ascii_digit));
        let opens_a_link = text[at..].starts_with(&[':', '/']) || (c == '.' && text[..at].ends_with(&['w'; 3]));
        if r"\`*_[]<>&|~#!$@".contains(c) || opens_a_list || opens_a_link {
            out.push('\\');
        }
        out.push(c);
        out.extend("@#".contains(c).then_some('\u{2060}'));
    }
    out
}

/// Its fence is longer than any run of backticks in it.
fn code(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let space = if text.contains('`') { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_a_name_stays_text() {
        assert_eq!(escaped("<b>[x](http://e.org)|*_`\n"), r"\<b\>\[x\](http\://e.org)\|\*\_\`\\n");
        assert_eq!([escaped("1. a"), escaped("- a-b"), escaped("@all")], [r"1\. a", r"\- a-b", "\\@\u{2060}all"]);
        assert_eq!(code("a `b` c"), "`` a `b` c ``");
    }
}
