//! Builds the tree from JSON values that follow one another.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Builder, Shape, count_lines};
use crate::{Error, Result};

/// With `only_line`, all of `text` is taken to be on that line.
pub(super) fn parse<'t>(text: &'t str, only_line: Option<u32>, builder: Builder<'t, '_>) -> Result<()> {
    let line = only_line.unwrap_or(1);
    let counts_lines = only_line.is_none();
    let mut json =
        Json { builder, text, counts_lines, line, seen: 0, key: "".into(), key_is_seen: false, failure: None };
    let mut parser = serde_json::Deserializer::from_str(text);
    let error = loop {
        match json.deserialize(&mut parser) {
            // Looking for the end scans all the text when it fails, so a file's end is found by reading past it.
            Ok(()) if only_line.is_some() && parser.end().is_ok() => return Ok(()),
            Ok(()) => {}
            Err(error) => break error,
        }
    };
    if let Some(failure) = json.failure {
        return Err(failure);
    }
    if error.is_eof() && json.builder.open.is_empty() && text.trim_end().ends_with(['}', ']']) {
        return Ok(());
    }
    let message = error.to_string();
    let cause = message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause);
    let line = only_line.unwrap_or(error.line() as u32);
    Err(json.builder.error(line, format!("invalid JSON at column {}: {cause}", error.column())))
}

/// serde_json tells no positions, but a key that it lends is a slice of the text, and so shows where it is.
struct Json<'t, 's> {
    builder: Builder<'t, 's>,
    text: &'t str,
    counts_lines: bool,
    line: u32,
    /// The end of the last key that was lent.
    seen: usize,
    /// Of the value that comes next.
    key: Cow<'t, str>,
    key_is_seen: bool,
    failure: Option<Error>,
}

impl<'t> Json<'t, '_> {
    fn note_key(&mut self, key: Cow<'t, str>) {
        if let Cow::Borrowed(lent) = key {
            let end = lent.as_ptr().addr() - self.text.as_ptr().addr() + lent.len();
            if self.counts_lines {
                self.line += count_lines(&self.text.as_bytes()[self.seen..end]);
            }
            self.seen = end;
            self.key_is_seen = true;
        }
        self.key = key;
    }

    fn checked<T, E: de::Error>(&mut self, result: Result<T>) -> Result<T, E> {
        result.map_err(|failure| {
            self.failure = Some(failure);
            E::custom("refused")
        })
    }

    fn push<E: de::Error>(&mut self, shape: Shape, text: Cow<'t, str>) -> Result<usize, E> {
        self.key_is_seen = false;
        let pushed = self.builder.push(std::mem::take(&mut self.key), shape, text, self.line);
        self.checked(pushed)
    }

    fn scalar<E: de::Error>(&mut self, shape: Shape, text: Cow<'t, str>) -> Result<(), E> {
        let at = self.push(shape, text)?;
        let released = self.builder.release(at);
        self.checked(released)
    }

    /// Takes the digits as they were written, which a float may not hold.
    fn number<E: de::Error>(&mut self, parsed: impl ToString) -> Result<(), E> {
        if !self.key_is_seen {
            return self.scalar(Shape::Bare, parsed.to_string().into());
        }
        let rest = self.text[self.seen..].trim_start_matches(['"', ':', ' ', '\t', '\r', '\n']);
        let length = rest.bytes().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
        self.scalar(Shape::Bare, rest[..length].into())
    }

    fn close<E: de::Error>(&mut self, at: usize) -> Result<(), E> {
        let closed = self.builder.close(at).and_then(|()| self.builder.release(at));
        self.checked(closed)
    }
}

impl<'t> DeserializeSeed<'t> for &mut Json<'t, '_> {
    type Value = ();

    fn deserialize<D: Deserializer<'t>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'t> Visitor<'t> for &mut Json<'t, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        self.scalar(Shape::Null, "".into())
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.scalar(Shape::Bare, if value { "true" } else { "false" }.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.number(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.number(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.number(value)
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'t str) -> Result<(), E> {
        self.scalar(Shape::Quoted, value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.scalar(Shape::Quoted, value.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'t>>(self, mut items: A) -> Result<(), A::Error> {
        let at = self.push(Shape::List, "".into())?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close(at)
    }

    fn visit_map<A: MapAccess<'t>>(self, mut entries: A) -> Result<(), A::Error> {
        let mut line_is_known = self.key_is_seen;
        let at = self.push(Shape::Map, "".into())?;
        while let Some(key) = entries.next_key_seed(KeyText)? {
            self.note_key(key);
            if !std::mem::replace(&mut line_is_known, true) {
                self.builder.nodes[at].line = self.line;
            }
            entries.next_value_seed(&mut *self)?;
        }
        self.close(at)
    }
}

struct KeyText;

impl<'t> DeserializeSeed<'t> for KeyText {
    type Value = Cow<'t, str>;

    fn deserialize<D: Deserializer<'t>>(self, parser: D) -> Result<Self::Value, D::Error> {
        parser.deserialize_str(self)
    }
}

impl<'t> Visitor<'t> for KeyText {
    type Value = Cow<'t, str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_borrowed_str<E>(self, key: &'t str) -> Result<Self::Value, E> {
        Ok(key.into())
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok(key.to_owned().into())
    }
}
