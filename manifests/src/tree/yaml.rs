//! Builds the tree from the events of serde-saphyr's parser, and expands aliases and merge keys.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, options};

use super::{Builder, Node, Shape, children};
use crate::{Error, Result, limits};

const MERGE_KEY: &str = "<<";

pub(super) fn parse<'t>(text: &'t str, builder: Builder<'t, '_>) -> Result<()> {
    let mut yaml = Yaml { builder, key: None, open_anchors: Vec::new(), anchors: HashMap::default(), copied: 0 };
    for event in Parser::new_from_str_with_options(text, options! { emit_comments: false }) {
        let (event, span) = event.map_err(|error| yaml.syntax_error(&error))?;
        yaml.take(event, span.start.line() as u32)?;
    }
    Ok(())
}

struct Yaml<'t, 's> {
    builder: Builder<'t, 's>,
    /// A key, and its line, whose value comes next.
    key: Option<(Cow<'t, str>, u32)>,
    /// For each open list or mapping its anchor, or 0.
    open_anchors: Vec<usize>,
    anchors: HashMap<usize, Vec<Node<'t>>>,
    copied: usize,
}

impl<'t> Yaml<'t, '_> {
    fn take(&mut self, event: Event<'t>, line: u32) -> Result<()> {
        let in_map = self.builder.open.last().is_some_and(|&at| self.builder.nodes[at].shape == Shape::Map);
        let wants_key = in_map && self.key.is_none();
        match event {
            Event::Scalar { value, .. } if wants_key => self.key = Some((value, line)),
            _ if wants_key && event.is_node() => {
                let error = self.builder.error(line, "invalid YAML: a key must be plain text");
                return Err(error.with_hint("if the file is a template, render it first"));
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let at = self.push(shape_of(&value, style), value, line)?;
                self.complete(at, anchor_id)?;
            }
            Event::SequenceStart { anchor_id, .. } => self.open(Shape::List, anchor_id, line)?,
            Event::MappingStart { anchor_id, .. } => self.open(Shape::Map, anchor_id, line)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.close()?,
            Event::Alias { anchor_id, .. } => self.expand(anchor_id, line)?,
            _ => {}
        }
        Ok(())
    }

    fn push(&mut self, shape: Shape, text: Cow<'t, str>, line: u32) -> Result<usize> {
        let (key, line) = self.key.take().unwrap_or(("".into(), line));
        self.builder.push(key, shape, text, line)
    }

    fn open(&mut self, shape: Shape, anchor: usize, line: u32) -> Result<()> {
        self.open_anchors.push(anchor);
        self.push(shape, "".into(), line).map(drop)
    }

    fn close(&mut self) -> Result<()> {
        let Some((&at, anchor)) = self.builder.open.last().zip(self.open_anchors.pop()) else { return Ok(()) };
        self.builder.nodes[at].size = (self.builder.nodes.len() - at) as u32;
        self.merge(at)?;
        self.builder.close(at)?;
        self.complete(at, anchor)
    }

    fn complete(&mut self, at: usize, anchor: usize) -> Result<()> {
        if anchor != 0 {
            self.charge(at)?;
            self.anchors.insert(anchor, self.builder.nodes[at..].to_vec());
        }
        self.builder.release(at)
    }

    fn expand(&mut self, anchor: usize, line: u32) -> Result<()> {
        let Some(nodes) = self.anchors.get(&anchor) else {
            return Err(self.builder.error(line, "invalid YAML: an alias must follow the whole value of its anchor"));
        };
        let at = self.builder.nodes.len();
        self.builder.nodes.extend_from_slice(nodes);
        let copy = &mut self.builder.nodes[at];
        (copy.key, copy.line) = self.key.take().unwrap_or(("".into(), line));
        self.charge(at)?;
        self.builder.release(at)
    }

    /// Counts a copy of the last value, at `at`. Long text counts as several values.
    fn charge(&mut self, at: usize) -> Result<()> {
        let nodes = &self.builder.nodes[at..];
        self.copied += nodes.iter().map(|node| 1 + (node.key.len() + node.text.len()) / 64).sum::<usize>();
        if self.copied <= limits::ALIASED_VALUES {
            return Ok(());
        }
        let message = format!("anchors and aliases are past the limit of {} copied values", limits::ALIASED_VALUES);
        Err(self.builder.error(nodes[0].line, message).past_limit())
    }

    /// Replaces `<<` with the entries that it brings. The mapping's own entries win, and then the earlier source.
    fn merge(&mut self, map: usize) -> Result<()> {
        let nodes = &self.builder.nodes;
        let is_merge = |at: &usize| nodes[*at].key == MERGE_KEY;
        if !children(nodes, map).any(|at| is_merge(&at)) {
            return Ok(());
        }
        let (merges, mut entries): (Vec<_>, Vec<_>) = children(nodes, map).partition(is_merge);
        let mut keys: HashSet<&str> = entries.iter().map(|&at| &*nodes[at].key).collect();
        for merge in merges {
            let sources =
                if nodes[merge].shape == Shape::List { children(nodes, merge).collect() } else { vec![merge] };
            for source in sources {
                if nodes[source].shape != Shape::Map {
                    return Err(self.builder.error(nodes[merge].line, "invalid YAML: << takes only mappings"));
                }
                entries.extend(children(nodes, source).filter(|&at| keys.insert(&nodes[at].key)));
            }
        }
        let merged: Vec<_> = entries.iter().flat_map(|&at| &nodes[at..at + nodes[at].size as usize]).cloned().collect();
        self.builder.nodes.truncate(map + 1);
        self.builder.nodes.extend(merged);
        Ok(())
    }

    fn syntax_error(&self, error: &ScanError) -> Error {
        let line = error.marker().line() as u32;
        if matches!(error.kind(), ErrorKind::RecursionLimitExceeded) {
            return self.builder.too_deep(line);
        }
        let cause = error.info().replace(char::is_control, " ");
        self.builder.error(line, format!("invalid YAML at column {}: {cause}", error.marker().col() + 1))
    }
}

fn shape_of(text: &str, style: ScalarStyle) -> Shape {
    match style {
        ScalarStyle::Plain { .. } if matches!(text, "" | "~" | "null" | "Null" | "NULL") => Shape::Null,
        ScalarStyle::Plain { .. } => Shape::Bare,
        ScalarStyle::Literal { .. } => Shape::Block,
        _ => Shape::Quoted,
    }
}
