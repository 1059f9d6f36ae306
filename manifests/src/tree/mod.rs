//! YAML and JSON as one flat tree that remembers lines and the exact text of numbers.
//!
//! A document is a single vector that borrows from the input, and a path is worked out only for a message. So one
//! translation serves both syntaxes, says where each fault is, and is cheap enough for every line of a timeline.

mod field;
mod json;
mod scalar;
mod yaml;

use std::borrow::Cow;
use std::io::Read;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
pub(crate) use field::{Document, Field};

use crate::text::quoted;
use crate::{Error, Location, Result, limits};

/// A value, followed in the vector by all that it contains.
#[derive(Clone, Debug)]
pub(crate) struct Node<'t> {
    /// Empty unless the parent is a mapping.
    key: Cow<'t, str>,
    text: Cow<'t, str>,
    shape: Shape,
    line: u32,
    /// This node and its descendants.
    size: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Null,
    /// A scalar without quotes: a number, a boolean or, in YAML, also text.
    Bare,
    Quoted,
    /// YAML's `|`, whose lines are lines of the file.
    Block,
    List,
    Map,
}

/// The `apiVersion` and `kind` of an object that states neither.
pub(crate) type Implied<'a> = Option<(&'a str, &'a str)>;
type Sink<'s> = &'s mut dyn FnMut(&[Node<'_>], Implied<'_>) -> Result<()>;

/// Gives UTF-8 without a byte-order mark. Like kubectl, it follows a mark for UTF-16, which PowerShell writes.
pub(crate) fn decoded(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

/// `bytes` begin at `first_line` of the file.
pub(crate) fn utf8<'t>(file: &Arc<str>, first_line: u32, bytes: &'t [u8]) -> Result<&'t str> {
    std::str::from_utf8(bytes).map_err(|error| {
        let line = first_line.saturating_add(count_lines(&bytes[..error.valid_up_to()]));
        Error::new(Location::new(file, line), "the text is not UTF-8").with_hint("save the file as UTF-8")
    })
}

/// Visits each document of a file. A List's items come first, one at a time, so that a dump is never a whole tree.
pub(crate) fn each_document(
    file: &Arc<str>,
    text: &str,
    mut visit: impl FnMut(Field<'_>, Implied<'_>) -> Result<()>,
) -> Result<()> {
    // Files that were joined together have a byte-order mark at the start of each.
    let text = if text.contains('\u{feff}') { text.replace("\n\u{feff}", "\n").into() } else { Cow::from(text) };
    let mut is_refused = false;
    let mut sink = |nodes: &[Node<'_>], implied: Implied<'_>| {
        visit(Document::new(file, nodes).root(), implied).inspect_err(|_| is_refused = true)
    };
    parse(&text, Builder::new(file, true, &mut sink))
        .map_err(|error| if is_refused { error } else { blame_template(error, &text) })
}

/// Reads JSON that is wholly on one line of a file, or on none if `line` is 0. It must be a single value.
pub(crate) fn one_line<T>(
    file: &Arc<str>,
    line: u32,
    text: &str,
    mut read: impl FnMut(Field<'_>) -> Result<T>,
) -> Result<T> {
    let mut value = None;
    let mut sink = |nodes: &[Node<'_>], _: Implied<'_>| {
        let document = Document::new(file, nodes);
        match value.replace(read(document.root())?) {
            Some(_) => Err(document.root().error("the line holds more than one JSON value")),
            None => Ok(()),
        }
    };
    json::parse(text, Some(line), Builder::new(file, false, &mut sink))?;
    value.ok_or_else(|| Error::new(Location::new(file, line), "the line holds no JSON object"))
}

/// What a typed list such as `NodeList` says of its items.
pub(crate) fn implied_by<'a>(api_version: &'a str, kind: &'a str) -> Implied<'a> {
    kind.strip_suffix("List").filter(|kind| !kind.is_empty()).map(|kind| (api_version, kind))
}

fn parse<'t>(text: &'t str, builder: Builder<'t, '_>) -> Result<()> {
    // YAML has braces too, but seldom quotes its keys, and only YAML has a line of dashes.
    let start = text.trim_start();
    let inside = start.trim_start_matches(|c: char| matches!(c, '{' | '[') || c.is_whitespace());
    let is_json = start.starts_with(['{', '[']) && inside.starts_with('"') && !text.contains("\n---");
    if is_json { json::parse(text, None, builder) } else { yaml::parse(text, builder) }
}

/// Names the cause of a syntax error if the text is a template: the line has an action, or some line starts with one.
fn blame_template(error: Error, text: &str) -> Error {
    let is_action = |text: &str| text.starts_with("{{") || text.starts_with("{%");
    let at_fault = error.location().line.and_then(|line| text.lines().nth(line as usize - 1)).unwrap_or_default();
    if at_fault.split_whitespace().any(is_action) || text.lines().any(|line| is_action(line.trim_start())) {
        error.with_hint("this is a template; render it first, as with helm template")
    } else {
        error
    }
}

fn count_lines(bytes: &[u8]) -> u32 {
    bytes.iter().filter(|&&byte| byte == b'\n').count() as u32
}

/// The positions of the siblings that fill `from..to`.
fn siblings(nodes: &[Node<'_>], from: usize, to: usize) -> impl Iterator<Item = usize> + Clone {
    let within = move |at: usize| Some(at).filter(|&at| at < to);
    std::iter::successors(within(from), move |&at| within(at + nodes[at].size as usize))
}

fn children(nodes: &[Node<'_>], parent: usize) -> impl Iterator<Item = usize> + Clone {
    siblings(nodes, parent + 1, parent + nodes[parent].size as usize)
}

/// Grows the tree as either parser reports values.
struct Builder<'t, 's> {
    file: &'s Arc<str>,
    nodes: Vec<Node<'t>>,
    /// The lists and mappings that have begun and not ended, outermost first.
    open: Vec<usize>,
    splits_lists: bool,
    sink: Sink<'s>,
}

impl<'t, 's> Builder<'t, 's> {
    fn new(file: &'s Arc<str>, splits_lists: bool, sink: Sink<'s>) -> Self {
        Builder { file, nodes: Vec::with_capacity(48), open: Vec::with_capacity(16), splits_lists, sink }
    }

    fn error(&self, line: u32, message: impl Into<String>) -> Error {
        Error::new(Location::new(self.file, line), message)
    }

    fn too_deep(&self, line: u32) -> Error {
        self.error(line, format!("nesting is past the limit of {} levels", limits::NESTING)).past_limit()
    }

    /// Adds a scalar, or begins a list or a mapping.
    fn push(&mut self, key: Cow<'t, str>, shape: Shape, text: Cow<'t, str>, line: u32) -> Result<usize> {
        let at = self.nodes.len();
        if at >= limits::DOCUMENT_VALUES {
            let message = format!("the document is past the limit of {} values", limits::DOCUMENT_VALUES);
            return Err(self.error(line, message).past_limit());
        }
        if matches!(shape, Shape::List | Shape::Map) {
            if self.open.len() >= limits::NESTING {
                return Err(self.too_deep(line));
            }
            self.open.push(at);
        }
        self.nodes.push(Node { key, text, shape, line, size: 1 });
        Ok(at)
    }

    /// Ends the innermost list or mapping, which is at `at`.
    fn close(&mut self, at: usize) -> Result<()> {
        self.open.pop();
        self.nodes[at].size = (self.nodes.len() - at) as u32;
        match self.repeated_key(at) {
            Some((first, second)) => {
                let message = format!("{} is given twice, here and on line {}", quoted(&second.key), first.line);
                let hint = if self.open.is_empty() { "put a line of --- between objects" } else { "keep one" };
                Err(self.error(second.line, message).with_hint(hint))
            }
            None => Ok(()),
        }
    }

    fn repeated_key(&self, at: usize) -> Option<(&Node<'t>, &Node<'t>)> {
        if self.nodes[at].shape != Shape::Map {
            return None;
        }
        let entries = children(&self.nodes, at).map(|child| &self.nodes[child]);
        if entries.clone().nth(8).is_none() {
            let earlier = |(count, entry)| Some((entries.clone().take(count).find(|e| same_key(e, entry))?, entry));
            return entries.clone().enumerate().find_map(earlier);
        }
        let mut sorted: Vec<_> = entries.collect();
        sorted.sort_by_key(|entry| &entry.key);
        sorted.windows(2).find(|pair| same_key(pair[0], pair[1])).map(|pair| (pair[0], pair[1]))
    }

    /// Hands over the complete value at `at` and forgets it, if it is a document or a List's item.
    fn release(&mut self, at: usize) -> Result<()> {
        let text_of = |from, to, key| {
            siblings(&self.nodes, from, to).map(|at| &self.nodes[at]).find(|node| node.key == key).map(|n| &*n.text)
        };
        // An item that had to stay holds back those after it, to keep the order.
        let is_next_in = |list: usize| self.splits_lists && self.nodes[list].shape == Shape::List && at == list + 1;
        let implied = match self.open[..] {
            [] => None,
            [list] if is_next_in(list) => None,
            [_, list] if self.nodes[list].key == "items" && is_next_in(list) => {
                let header = text_of(1, list, "apiVersion").zip(text_of(1, list, "kind"));
                let is_typed =
                    ["apiVersion", "kind"].iter().all(|key| text_of(at + 1, self.nodes.len(), key).is_some());
                if !header.map_or(is_typed, |(_, kind)| kind.ends_with("List")) {
                    return Ok(());
                }
                header.and_then(|(api_version, kind)| implied_by(api_version, kind))
            }
            _ => return Ok(()),
        };
        if self.nodes[at].shape != Shape::Null {
            (self.sink)(&self.nodes[at..], implied)?;
        }
        self.nodes.truncate(at);
        Ok(())
    }
}

fn same_key(one: &Node<'_>, other: &Node<'_>) -> bool {
    one.key == other.key
}
