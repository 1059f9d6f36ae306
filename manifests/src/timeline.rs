//! Timelines: JSON Lines of what happens when.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use serde_json::{Value, json};
use usher_engine::model::{Change, Input, Name, Outcome, Settings, Signal, Timestamp};

use crate::entry::{self, Entry, Reading};
use crate::read::{self, Context};
use crate::reader::unreadable;
use crate::text::{format_span, format_time, parse_key, parse_span, parse_time, syntax};
use crate::tree::{self, Field};
use crate::vocabulary::{CHECK_STATES, OUTCOMES, word};
use crate::{
    Batch, Error, Location, Names, Result, limits, pod_reports, render_object, render_pod_reports, render_workload,
};

const ACTIONS: &str = "apply finish delete stopped lapsed shrunk ready unready activate deactivate check pods observe";
const DETAILS: &str = "at outcome sender";

/// Neighbouring lines that have one instant and one sender, in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub at: Timestamp,
    /// Empty if the lines name none.
    pub sender: Name,
    pub batch: Batch,
}

/// Reads a timeline as a stream of [`Step`]s. It ends after the first error.
pub struct Timeline<'r> {
    file: Arc<str>,
    input: Box<dyn BufRead + 'r>,
    line: u32,
    buffer: Vec<u8>,
    names: Names,
    context: Context,
    /// What the line that was read last came to, until its step takes it.
    entries: Vec<Entry>,
    /// The time and sender of that line, if it opens the next step.
    ahead: Option<(Timestamp, Name)>,
    has_failed: bool,
}

/// Whether input that starts with these bytes is a timeline, as opposed to manifests. A few hundred are enough.
pub fn is_timeline(first_bytes: &[u8]) -> bool {
    let mut bytes = Vec::new();
    let is_decoded = tree::decoded(first_bytes).take(4096).read_to_end(&mut bytes).is_ok();
    let text = String::from_utf8_lossy(&bytes);
    let first_key = || text.trim_start().strip_prefix('{')?.trim_start().strip_prefix('"')?.split('"').next();
    is_decoded && first_key().is_some_and(|key| ACTIONS.split(' ').chain(DETAILS.split(' ')).any(|name| name == key))
}

/// The line that brings `input` about. Ticks, settings, rules, adoptions, claims and exits have none.
pub fn timeline_line(at: Timestamp, input: &Input) -> Option<Value> {
    let mut line = json!({ "at": format_time(at) });
    match input {
        Input::Apply(object) => line["apply"] = render_object(object),
        Input::Submit(workload) => line["apply"] = render_workload(workload),
        Input::Delete { kind, key } => {
            line["delete"] = json!({ "kind": kind.name(), "name": key.name });
            if kind.is_namespaced() {
                line["delete"]["namespace"] = json!(key.namespace);
            }
        }
        Input::Signal { signal: Signal::Claim(_) | Signal::Exited(_), .. } => return None,
        Input::Signal { workload, signal } => write_signal(&mut line, workload.to_string(), signal),
        Input::Adopt { .. } | Input::Tick | Input::Settings(_) | Input::Rules(_) | Input::StartupFiles(_) => {
            return None;
        }
    }
    Some(line)
}

impl<'r> Timeline<'r> {
    pub fn new(file_name: &str, input: impl BufRead + 'r, names: Names) -> Self {
        Timeline {
            file: file_name.into(),
            input: Box::new(BufReader::with_capacity(64 << 10, tree::decoded(input))),
            line: 0,
            buffer: Vec::new(),
            names,
            context: Context::new(),
            entries: Vec::new(),
            ahead: None,
            has_failed: false,
        }
    }

    fn step(&mut self) -> Result<Option<Step>> {
        let first = if self.ahead.is_some() { self.ahead.take() } else { self.read_line()? };
        let Some((at, sender)) = first else { return Ok(None) };
        let mut batch = Batch::default();
        loop {
            entry::settle(&mut self.entries, &mut batch);
            self.ahead = self.read_line()?;
            match self.ahead {
                Some((next, ref by)) if (next, by) == (at, &sender) => {}
                Some((next, _)) if next < at => {
                    let message = format!("{} is before the previous line's {}", format_time(next), format_time(at));
                    return Err(self.error(message).in_field("at".into()).with_hint("sort the lines by time"));
                }
                _ => return Ok(Some(Step { at, sender, batch })),
            }
        }
    }

    /// Translates the next line that is not blank, and gives its time and sender.
    fn read_line(&mut self) -> Result<Option<(Timestamp, Name)>> {
        loop {
            self.buffer.clear();
            self.line = self.line.saturating_add(1);
            let mut input = self.input.by_ref().take(limits::LINE_BYTES as u64 + 1);
            match input.read_until(b'\n', &mut self.buffer).map_err(|cause| unreadable(&self.file, &cause))? {
                0 => return Ok(None),
                length if length > limits::LINE_BYTES => {
                    return Err(self
                        .error(format!("the line is past the limit of {} bytes", limits::LINE_BYTES))
                        .past_limit());
                }
                _ => {}
            }
            // Files that were joined together have a byte-order mark at the start of each.
            let text = tree::utf8(&self.file, self.line, &self.buffer)?.trim_start_matches('\u{feff}').trim_end();
            if !text.is_empty() {
                self.context.replicas = 0;
                let read = |line: Field<'_>| {
                    let at = translate(line, &mut self.names, &mut self.context, &mut self.entries)?;
                    Ok((at, line.get("sender").parse(syntax::name)?.unwrap_or_default()))
                };
                return tree::one_line(&self.file, self.line, text, read).map(Some).map_err(with_format_hint);
            }
        }
    }

    fn error(&self, message: String) -> Error {
        Error::new(Location::new(&self.file, self.line), message)
    }
}

impl Iterator for Timeline<'_> {
    type Item = Result<Step>;

    fn next(&mut self) -> Option<Result<Step>> {
        if self.has_failed {
            return None;
        }
        self.step().inspect_err(|_| self.has_failed = true).transpose()
    }
}

fn with_format_hint(error: Error) -> Error {
    let is_about_the_line = error.field().is_none() && error.object().is_none() && error.hint().is_none();
    if is_about_the_line && !error.is_limit() {
        error.with_hint("a timeline has one JSON object on each line")
    } else {
        error
    }
}

fn translate(line: Field<'_>, names: &mut Names, context: &mut Context, entries: &mut Vec<Entry>) -> Result<Timestamp> {
    let at = line.known_in(&[DETAILS, ACTIONS])?.get("at").require(parse_time)?;
    let mut actions =
        line.contents().filter(|field| field.is_present() && !matches!(field.key(), "at" | "outcome" | "sender"));
    let action = actions.next().ok_or_else(|| {
        line.error("the line has no action").with_hint(format!("add one of {}", ACTIONS.replace(' ', ", ")))
    })?;
    if let Some(second) = actions.next() {
        return Err(second.error(format!("cannot be set with {}", action.key())).with_hint("give each its own line"));
    }
    let outcome = line.get("outcome");
    if outcome.is_present() && action.key() != "finish" {
        return Err(outcome.error("goes only with finish"));
    }
    let signal = |signal| Ok(vec![Change::signal(action.require(parse_key)?, signal)]);
    let changes = match action.key() {
        "apply" => return read::document(action.as_document().root(), None, names, context, entries).map(|()| at),
        "delete" => read::deletion(action, context),
        "check" => check(action).map(|change| vec![change]),
        "pods" => pods(action).map(|change| vec![change]),
        "observe" => {
            action.is_true().map(|observe| vec![Change::Settings(Settings { observe, ..Settings::default() })])
        }
        "finish" => signal(Signal::Finish(outcome.choice(OUTCOMES)?.unwrap_or_default())),
        "stopped" => signal(Signal::Stopped),
        "lapsed" => signal(Signal::Lapsed),
        "shrunk" => signal(Signal::Shrunk(0)),
        "ready" => signal(Signal::Ready(true)),
        "unready" => signal(Signal::Ready(false)),
        "activate" => signal(Signal::Activate),
        _ => signal(Signal::Deactivate),
    }?;
    let (location, reading) = (line.location(), Reading::Plain(changes));
    entries.push(Entry { identity: Default::default(), location, owners: Vec::new(), reading, notices: Vec::new() });
    Ok(at)
}

fn check(field: Field<'_>) -> Result<Change> {
    field.known("workload name state retryAfter")?;
    let signal = Signal::Check {
        check: field.get("name").require(syntax::name)?,
        state: field.get("state").required_choice(CHECK_STATES)?,
        retry_after: field.get("retryAfter").parse(parse_span)?,
    };
    Ok(Change::signal(field.get("workload").require(parse_key)?, signal))
}

fn pods(field: Field<'_>) -> Result<Change> {
    let signal = pod_reports::signal(field.known("workload podSets")?.get("podSets"))?;
    Ok(Change::signal(field.get("workload").require(parse_key)?, signal))
}

fn write_signal(line: &mut Value, workload: String, signal: &Signal) {
    match signal {
        Signal::Finish(outcome) => {
            line["finish"] = workload.into();
            if *outcome != Outcome::default() {
                line["outcome"] = word(OUTCOMES, *outcome).into();
            }
        }
        Signal::Stopped => line["stopped"] = workload.into(),
        Signal::Lapsed => line["lapsed"] = workload.into(),
        Signal::Claim(_) | Signal::Exited(_) => {}
        Signal::Shrunk(_) => line["shrunk"] = workload.into(),
        Signal::Ready(true) => line["ready"] = workload.into(),
        Signal::Ready(false) => line["unready"] = workload.into(),
        Signal::Pods(reports) => line["pods"] = json!({ "workload": workload, "podSets": render_pod_reports(reports) }),
        Signal::Activate => line["activate"] = workload.into(),
        Signal::Deactivate => line["deactivate"] = workload.into(),
        Signal::Check { check, state, retry_after } => {
            line["check"] = json!({ "workload": workload, "name": check, "state": word(CHECK_STATES, *state) });
            if let Some(delay) = retry_after {
                line["check"]["retryAfter"] = format_span(*delay).into();
            }
        }
    }
}
