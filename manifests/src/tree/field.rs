//! A place in a document, present or not, that can name itself in a message.

use std::sync::Arc;

use super::{Builder, Implied, Node, Shape, children, parse};
use crate::text::{printable, quoted, suggest};
use crate::{Error, Location, Result};

/// The tree that paths are relative to.
pub(crate) struct Document<'a> {
    file: &'a Arc<str>,
    nodes: &'a [Node<'a>],
    /// The field whose text this document is.
    within: Option<Field<'a>>,
}

/// A null reads as absent, and an absent list or mapping as empty.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    document: &'a Document<'a>,
    at: usize,
    /// If set, the field is this key of the node at `at`, which lacks it.
    missing: Option<&'a str>,
}

impl<'a> Document<'a> {
    pub(super) fn new(file: &'a Arc<str>, nodes: &'a [Node<'a>]) -> Self {
        Document { file, nodes, within: None }
    }

    pub(crate) fn root(&self) -> Field<'_> {
        Field { document: self, at: 0, missing: None }
    }
}

impl<'a> Field<'a> {
    pub(crate) fn get(self, key: &'a str) -> Field<'a> {
        if self.missing.is_some() {
            return self;
        }
        let nodes = self.document.nodes;
        match children(nodes, self.at).find(|&at| nodes[at].key == key) {
            Some(at) => Field { at, ..self },
            None => Field { missing: Some(key), ..self },
        }
    }

    /// Follows keys with dots between them.
    pub(crate) fn at(self, path: &'a str) -> Field<'a> {
        path.split('.').fold(self, Field::get)
    }

    pub(crate) fn is_present(self) -> bool {
        self.shape() != Shape::Null
    }

    /// Present, and more than an empty text, list or mapping.
    pub(crate) fn has_content(self) -> bool {
        self.is_present() && (self.node().size > 1 || !self.node().text.is_empty())
    }

    pub(crate) fn is_list(self) -> bool {
        self.shape() == Shape::List
    }

    pub(crate) fn is_map(self) -> bool {
        self.shape() == Shape::Map
    }

    /// This field, or `other` if this has no content.
    pub(crate) fn or(self, other: Field<'a>) -> Field<'a> {
        if self.has_content() || !other.has_content() { self } else { other }
    }

    pub(crate) fn required(self) -> Result<Field<'a>> {
        if self.is_present() { Ok(self) } else { Err(self.error("is required")) }
    }

    pub(crate) fn optional<T>(self, read: impl FnOnce(Field<'a>) -> Result<T>) -> Result<Option<T>> {
        self.is_present().then(|| read(self)).transpose()
    }

    /// Checks that this is a mapping of only the fields in `names`, which spaces separate.
    pub(crate) fn known(self, names: &'static str) -> Result<Field<'a>> {
        self.known_in(&[names])
    }

    pub(crate) fn known_in(self, lists: &[&'static str]) -> Result<Field<'a>> {
        let names = lists.iter().flat_map(|names| names.split_ascii_whitespace());
        match self.entries()?.find(|entry| !names.clone().any(|name| name == entry.key())) {
            Some(entry) if entry.key().starts_with('$') => Err(entry
                .error("is a directive of a patch")
                .with_hint("apply the whole object, as kustomize build renders it")),
            Some(entry) => Err(entry.error("unknown field").with_hint(suggest(entry.key(), names))),
            None => Ok(self),
        }
    }

    pub(crate) fn entries(self) -> Result<impl Iterator<Item = Field<'a>> + Clone> {
        self.expect(Shape::Map, "a mapping").map(Field::contents)
    }

    pub(crate) fn items(self) -> Result<impl Iterator<Item = Field<'a>> + Clone> {
        self.expect(Shape::List, "a list").map(Field::contents)
    }

    /// Reads each item of a list of at most `limit`.
    pub(crate) fn list<T>(self, limit: usize, mut read: impl FnMut(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
        let items = self.items()?;
        let mut list = Vec::with_capacity(self.at_most(limit)?);
        for item in items {
            list.push(read(item)?);
        }
        Ok(list)
    }

    /// As [`Field::list`], of at least one item.
    pub(crate) fn filled_list<T>(self, limit: usize, read: impl FnMut(Field<'a>) -> Result<T>) -> Result<Vec<T>> {
        let list = self.required()?.list(limit, read)?;
        if list.is_empty() { Err(self.error("needs at least one entry")) } else { Ok(list) }
    }

    /// The number of items or entries, unless it is past `limit`.
    pub(crate) fn at_most(self, limit: usize) -> Result<usize> {
        match self.contents().count() {
            count if count > limit => {
                Err(self.error(format!("has {count} entries; the limit is {limit}")).past_limit())
            }
            count => Ok(count),
        }
    }

    /// The items or entries, whichever this has. For a `status`, which is never refused for its shape.
    pub(crate) fn contents(self) -> impl Iterator<Item = Field<'a>> + Clone {
        let count = if self.missing.is_some() { 0 } else { usize::MAX };
        children(self.document.nodes, self.at).take(count).map(move |at| Field { at, ..self })
    }

    /// Refuses two fields with the same text, naming both. Only for lists that are known to be short.
    pub(crate) fn distinct(fields: impl Iterator<Item = Field<'a>> + Clone) -> Result<()> {
        for (count, field) in fields.clone().enumerate() {
            if let Some(first) = fields.clone().take(count).find(|first| first.lenient() == field.lenient()) {
                return Err(field.repeats(field.lenient(), first));
            }
        }
        Ok(())
    }

    pub(crate) fn repeats(self, name: &str, first: Field<'_>) -> Error {
        self.error(format!("{} is already used by {}", quoted(name), first.path())).with_hint("rename or remove one")
    }

    /// Refuses more than one of `fields` being set.
    pub(crate) fn exclusive(fields: &[Field<'a>]) -> Result<()> {
        let mut set = fields.iter().filter(|field| field.has_content());
        match set.next().zip(set.next()) {
            Some((one, other)) => Err(other.error(format!("cannot be set with {}", one.key())).with_hint("keep one")),
            None => Ok(()),
        }
    }

    /// Reads this field's text as a document of YAML or JSON.
    pub(crate) fn embedded<T>(self, mut read: impl FnMut(Field<'_>) -> Result<T>) -> Result<T> {
        let file = self.document.file;
        let mut result = None;
        let mut sink = |nodes: &[Node<'_>], _: Implied<'_>| {
            result = Some(match result {
                None => read(Document { file, nodes, within: Some(self) }.root()),
                Some(_) => Err(self.error("holds more than one document")),
            });
            Ok(())
        };
        parse(self.text()?, Builder::new(file, false, &mut sink)).map_err(|cause| {
            let line = self.embedded_line(cause.location().line.unwrap_or(0));
            let error = Error::new(Location::new(file, line), cause.message()).in_field(self.path());
            if cause.is_limit() { error.past_limit() } else { error }
        })?;
        result.unwrap_or_else(|| Err(self.error("is empty")))
    }

    /// A present field as a document of its own, where paths start afresh.
    pub(crate) fn as_document(self) -> Document<'a> {
        Document { nodes: &self.document.nodes[self.at..self.at + self.values()], ..*self.document }
    }

    /// How many values this is, with all that it contains.
    pub(crate) fn values(self) -> usize {
        self.node().size as usize
    }

    /// Hashes the content, whatever the syntax and the order of keys.
    pub(crate) fn hash_into(self, hasher: &mut blake3::Hasher) {
        let mut contents: Vec<_> = self.contents().filter(|field| field.has_content()).collect();
        contents.sort_by_key(|field| field.key());
        for text in [self.key(), self.lenient()] {
            hasher.update(&(text.len() as u64).to_le_bytes()).update(text.as_bytes());
        }
        hasher.update(&(contents.len() as u64).to_le_bytes());
        contents.into_iter().for_each(|field| field.hash_into(hasher));
    }

    pub(crate) fn key(self) -> &'a str {
        self.missing.unwrap_or(&self.node().key)
    }

    pub(crate) fn location(self) -> Location {
        Location::new(self.document.file, self.line())
    }

    pub(crate) fn error(self, message: impl Into<String>) -> Error {
        Error::new(self.location(), message).in_field(self.path())
    }

    pub(crate) fn path(self) -> String {
        let mut path = self.document.within.map(Field::path).unwrap_or_default();
        for (key, position) in self.descent() {
            match key {
                Some(key) => push_key(&mut path, key),
                None => path += &format!("[{position}]"),
            }
        }
        path
    }

    /// The keys and positions that lead to it from the root.
    pub(crate) fn steps(self) -> Vec<String> {
        let step = |(key, position): (Option<&str>, usize)| key.map_or_else(|| position.to_string(), str::to_owned);
        self.descent().map(step).collect()
    }

    /// Each step down from the root: a key, or else a position in a list.
    fn descent(self) -> impl Iterator<Item = (Option<&'a str>, usize)> {
        let (nodes, mut parent) = (self.document.nodes, 0);
        let holds_this = move |&(_, at): &(usize, usize)| (at..at + nodes[at].size as usize).contains(&self.at);
        let steps = std::iter::from_fn(move || {
            let (position, child) = children(nodes, parent).enumerate().find(holds_this)?;
            let is_item = nodes[std::mem::replace(&mut parent, child)].shape == Shape::List;
            Some(((!is_item).then_some(&*nodes[child].key), position))
        });
        steps.chain(self.missing.map(|key| (Some(key), 0)))
    }

    pub(super) fn shape(self) -> Shape {
        if self.missing.is_some() { Shape::Null } else { self.node().shape }
    }

    pub(super) fn node(self) -> &'a Node<'a> {
        &self.document.nodes[self.at]
    }

    /// Names the cause of `error` if the value is one that a template was to fill in.
    pub(super) fn blame_placeholder(self, error: Error) -> Error {
        let text = self.lenient();
        let is_placeholder = ["{{", "${", "$("].iter().any(|mark| text.contains(mark))
            || text.strip_prefix('$').is_some_and(|name| name.starts_with(|c: char| c.is_ascii_alphabetic()))
            || (text.starts_with('<') && text.ends_with('>'));
        if is_placeholder {
            error.with_hint("this is a placeholder; fill it in, or render the template first")
        } else {
            error
        }
    }

    pub(super) fn wrong_shape(self, wanted: &str) -> Error {
        let found = match self.shape() {
            Shape::List => "a list".to_owned(),
            Shape::Map => "a mapping".to_owned(),
            _ => quoted(self.lenient()),
        };
        self.blame_placeholder(self.error(format!("expected {wanted}, found {found}")))
    }

    fn expect(self, shape: Shape, wanted: &str) -> Result<Field<'a>> {
        if self.shape() == shape || !self.is_present() { Ok(self) } else { Err(self.wrong_shape(wanted)) }
    }

    fn line(self) -> u32 {
        self.document.within.map_or(self.node().line, |outer| outer.embedded_line(self.node().line))
    }

    fn embedded_line(self, inner: u32) -> u32 {
        self.line().saturating_add(if self.shape() == Shape::Block { inner } else { 0 })
    }
}

fn push_key(path: &mut String, key: &str) {
    if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        *path += &format!("[{}]", printable(key));
    } else {
        *path += &format!("{}{}", if path.is_empty() { "" } else { "." }, printable(key));
    }
}
