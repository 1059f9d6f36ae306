//! Keeps users' text from acting on the terminal.

use std::borrow::Cow;
use std::io::{self, Write};

/// Control characters, and those that reorder text or break its lines.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub(crate) fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Escapes what JSON allows raw in a string, and a terminal would act on. serde_json writes only whole characters.
pub(crate) struct PrintableJson<W>(pub(crate) W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // Below the space, serde_json has escaped all but its own line breaks.
        if bytes.iter().all(|&byte| byte < 0x7f) {
            return self.0.write(bytes);
        }
        for c in std::str::from_utf8(bytes).map_err(io::Error::other)?.chars() {
            if c > ' ' && is_active(c) { write!(self.0, "\\u{:04x}", u32::from(c))? } else { write!(self.0, "{c}")? }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn an_escape_sequence_in_a_name_is_shown_and_not_obeyed() {
        assert_eq!(printable("a\u{1b}[2Jb\n\u{202e}é"), "a\\u{1b}[2Jb\\n\\u{202e}é");
    }

    #[test]
    fn json_keeps_its_value_and_holds_nothing_active() {
        let active: String = ('\0'..=char::MAX).filter(|&c| is_active(c)).collect();
        let (value, mut out) = (json!({ "\u{9b}2J": [format!("é\\{active}\u{1f680}")] }), Vec::new());
        serde_json::to_writer_pretty(PrintableJson(&mut out), &value).unwrap();
        let text = String::from_utf8(out).unwrap();
        assert!(!text.replace('\n', "").contains(is_active) && text.contains('é'), "{text:?}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
