//! Rows with named columns, as a program wrote them or a spreadsheet saved them.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use crate::reader::unreadable;
use crate::{Error, Location, ParseError, Result, tree};

/// Each column, with the names that it goes by once case and punctuation are dropped. An earlier name wins.
const COLUMNS: [(&str, &str); 20] = [
    ("id", "jobid id job jobidraw name jobname"),
    ("account", "account team queue project group"),
    ("user", "user username"),
    ("partition", "partition"),
    ("qos", "qos"),
    ("cluster", "cluster"),
    ("state", "state status"),
    ("submit", "submit submitted submittime submittedat submits created creationtime arrival"),
    ("eligible", "eligible"),
    ("start", "start started starttime startedat starts"),
    ("end", "end ended endtime endedat ends finish finished finishtime"),
    ("duration", "elapsedraw elapsed duration durations runtime"),
    ("timelimit", "timelimit"),
    ("timelimitraw", "timelimitraw"),
    ("alloctres", "alloctres"),
    ("reqtres", "reqtres"),
    ("gpus", "gpus gpu numgpus numgpu gpunum allocgres reqgres gres"),
    ("cpus", "cpus cpu alloccpus ncpus reqcpus cpunum"),
    ("memory", "memory mem"),
    ("priority", "priority"),
];
const BYTE_LIMIT: u64 = 1 << 30;
const TITLE_LINES: usize = 20;

pub(super) struct Table {
    pub(super) file: Arc<str>,
    pub(super) header: Vec<String>,
    columns: BTreeMap<&'static str, usize>,
    /// Each with its line.
    rows: Vec<(u32, csv::StringRecord)>,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'t> {
    table: &'t Table,
    line: u32,
    cells: &'t csv::StringRecord,
}

impl Table {
    pub(super) fn read(file: &str, input: impl Read) -> Result<Table> {
        let (file, mut bytes): (Arc<str>, _) = (file.into(), Vec::new());
        let error = |line, message: String| Error::new(Location::new(&file, line), message);
        tree::decoded(input).take(BYTE_LIMIT + 1).read_to_end(&mut bytes).map_err(|cause| unreadable(&file, &cause))?;
        if bytes.len() as u64 > BYTE_LIMIT {
            return Err(error(1, format!("the file is past the limit of {BYTE_LIMIT} bytes")).past_limit());
        }
        let text = tree::utf8(&file, 1, &bytes)?;
        let is_filler = |line: &str| {
            line.trim_matches([',', ';', '|', '"', ' ', '\t', '\u{feff}']).is_empty() || line.starts_with("sep=")
        };
        // A title may stand above the header.
        let titles = text.lines().take(TITLE_LINES).position(is_header).unwrap_or(0);
        let text = text.splitn(titles + 1, '\n').last().unwrap_or_default();
        let first = text.split(['\n', '\r']).find(|line| !is_filler(line)).unwrap_or_default();
        let delimiter = ['|', '\t', ';', ','].into_iter().find(|&mark| first.contains(mark)).unwrap_or(',');
        let mut rows = Vec::new();
        // sacct quotes nothing. A spreadsheet that took its lines for CSV has split them at their commas, or quoted them whole.
        if delimiter == '|' {
            for (line, text) in (1..).zip(text.lines()).filter(|(_, line)| !is_filler(line)) {
                let whole = text.trim_end().trim_end_matches([',', ';']);
                let whole = unquoted(whole).filter(|inner| !inner.contains("\"|")).unwrap_or(whole);
                rows.push((line, whole.split('|').map(|cell| unquoted(cell).unwrap_or(cell)).collect()));
            }
        } else {
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .delimiter(delimiter as u8)
                .from_reader(text.as_bytes());
            for record in reader.records() {
                let record = record.map_err(|cause| error(0, cause.to_string()))?;
                let line = record.position().map_or(0, |position| position.line() as u32);
                rows.extend((!record.iter().all(is_filler)).then_some((line, record)));
            }
        }
        rows.iter_mut().for_each(|(line, _)| *line += titles as u32);
        let clean = |cell: &str| cell.trim_start_matches('\u{feff}').trim().to_owned();
        let header: Vec<String> = rows
            .first()
            .map(|(_, cells): &(_, csv::StringRecord)| cells.iter().map(clean).collect())
            .unwrap_or_default();
        // Files that were joined together repeat it.
        rows.retain(|(_, cells)| !cells.iter().map(clean).eq(header.iter().cloned()));
        let plain: Vec<String> = header.iter().map(|name| plain_name(name)).collect();
        let place = |names: &str| names.split(' ').find_map(|name| plain.iter().position(|known| known == name));
        let columns = COLUMNS.iter().filter_map(|&(column, names)| Some((column, place(names)?))).collect();
        for (line, cells) in &mut rows {
            let filled = cells.len()
                - cells
                    .iter()
                    .rev()
                    .take(cells.len().saturating_sub(header.len()))
                    .take_while(|it| it.is_empty())
                    .count();
            let surplus = cells.len().saturating_sub(header.len());
            match place("jobname").filter(|_| delimiter == '|' && surplus > 0) {
                // A job's name may hold the delimiter.
                Some(name) => {
                    *cells = cells.iter().take(name + 1).chain(cells.iter().skip(name + 1 + surplus)).collect()
                }
                None if filled > header.len() || (delimiter == '|' && filled < header.len()) => {
                    let message = format!("the row has {filled} fields, and the header {}", header.len());
                    return Err(error(*line, message)
                        .with_hint("quote a field that holds the delimiter, or leave its column out"));
                }
                None => {}
            }
        }
        Ok(Table { file, header, columns, rows })
    }

    pub(super) fn has(&self, column: &str) -> bool {
        self.columns.contains_key(column)
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().map(|(line, cells)| Row { table: self, line: *line, cells })
    }

    /// The names of the columns that are not read.
    pub(super) fn unread(&self) -> impl Iterator<Item = &str> {
        let unread = self
            .header
            .iter()
            .enumerate()
            .filter(|(at, name)| !name.is_empty() && self.columns.values().all(|read| read != at));
        unread.map(|(_, name)| name.as_str())
    }
}

impl<'t> Row<'t> {
    /// Empty if there is no such column.
    pub(super) fn text(self, column: &str) -> &'t str {
        self.table.columns.get(column).and_then(|&at| self.cells.get(at)).unwrap_or_default().trim()
    }

    pub(super) fn line(self) -> u32 {
        self.line
    }

    /// `None` for a cell that is empty, or has one of Slurm's words for that.
    pub(super) fn parse<T>(
        self,
        column: &str,
        parse: impl FnOnce(&'t str) -> Result<T, ParseError>,
    ) -> Result<Option<T>> {
        const NOTHING: [&str; 8] = ["", "unknown", "none", "n/a", "unlimited", "partition_limit", "invalid", "(null)"];
        let text = Some(self.text(column)).filter(|text| !NOTHING.iter().any(|word| word.eq_ignore_ascii_case(text)));
        text.map(parse).transpose().map_err(|cause| {
            let error = self.error(column, cause.message);
            cause.hint.into_iter().fold(error, Error::with_hint)
        })
    }

    pub(super) fn error(self, column: &str, message: impl Into<String>) -> Error {
        let field = self.table.columns.get(column).map_or(column, |&at| &self.table.header[at]);
        let error = Error::new(Location::new(&self.table.file, self.line), message).in_field(field.to_owned());
        if self.text("id").is_empty() { error } else { error.in_object(format!("job {}", self.text("id"))) }
    }
}

fn unquoted(text: &str) -> Option<&str> {
    text.strip_prefix('"')?.strip_suffix('"')
}

/// It names several columns, and the time of submission among them.
fn is_header(line: &str) -> bool {
    let cells: Vec<String> = line.split(['|', '\t', ';', ',']).map(plain_name).collect();
    let named = COLUMNS.iter().filter(|(_, names)| names.split(' ').any(|name| cells.iter().any(|cell| cell == name)));
    named.clone().count() > 2 && named.into_iter().any(|(column, _)| *column == "submit")
}

fn plain_name(name: &str) -> String {
    name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "")
}
