//! Kubernetes' rules for names and labels.

use usher_engine::model::{Key, Name};

use super::ParseError;
use crate::limits::{LABEL_LENGTH, NAME_LENGTH};
use crate::vocabulary::DEFAULT;

/// Reads `namespace/name`. A bare name is in the namespace `default`.
pub fn parse_key(text: &str) -> Result<Key, ParseError> {
    let (namespace, object) = text.split_once('/').unwrap_or((DEFAULT, text));
    Ok(Key { namespace: short_name(namespace)?, name: name(object)? })
}

/// An object's name: a DNS subdomain.
pub(crate) fn name(text: &str) -> Result<Name, ParseError> {
    at_most(text, NAME_LENGTH)?;
    let rule = "use lower-case letters, digits, '-' and '.', with a letter or digit at each end";
    accept(text, is_subdomain(text), "is not a valid name", rule)
}

/// The name of a namespace or a PodSet: a DNS label.
pub(crate) fn short_name(text: &str) -> Result<Name, ParseError> {
    at_most(text, LABEL_LENGTH)?;
    let rule = "use lower-case letters, digits and '-', with a letter or digit at each end";
    accept(text, is_dns_label(text.as_bytes()), "is not a valid name", rule)
}

/// The name of a label, a taint or a resource.
pub(crate) fn label_key(text: &str) -> Result<Name, ParseError> {
    let (prefix, word) = text.split_once('/').map_or((None, text), |(prefix, word)| (Some(prefix), word));
    at_most(prefix.unwrap_or_default(), NAME_LENGTH)?;
    at_most(word, LABEL_LENGTH)?;
    let rule = "use letters, digits, '-', '_' and '.', after an optional prefix such as example.com/";
    accept(text, prefix.is_none_or(is_subdomain) && is_label_word(word), "is not a valid key", rule)
}

pub(crate) fn label_value(text: &str) -> Result<Name, ParseError> {
    at_most(text, LABEL_LENGTH)?;
    let rule = "use letters, digits, '-', '_' and '.', with a letter or digit at each end";
    accept(text, text.is_empty() || is_label_word(text), "is not a valid label value", rule)
}

/// Text with no syntax of its own that is kept, such as a UID.
pub(crate) fn phrase(text: &str) -> Result<Name, ParseError> {
    at_most(text, NAME_LENGTH)?;
    accept(text, !text.chars().any(char::is_control), "has a control character", "remove it")
}

fn accept(text: &str, is_valid: bool, complaint: &str, rule: &str) -> Result<Name, ParseError> {
    if is_valid { Ok(Name::new(text)) } else { Err(ParseError::new(text, complaint).with_hint(rule)) }
}

fn at_most(text: &str, length: usize) -> Result<(), ParseError> {
    if text.len() <= length {
        return Ok(());
    }
    Err(ParseError { is_limit: true, ..ParseError::new(text, &format!("is past the limit of {length} characters")) })
}

fn is_subdomain(text: &str) -> bool {
    text.as_bytes().split(|&byte| byte == b'.').all(is_dns_label)
}

fn is_dns_label(bytes: &[u8]) -> bool {
    has_solid_ends(bytes) && bytes.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
}

fn is_label_word(text: &str) -> bool {
    has_solid_ends(text.as_bytes())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || matches!(b, b'-' | b'_' | b'.'))
}

fn has_solid_ends(bytes: &[u8]) -> bool {
    [bytes.first(), bytes.last()].iter().all(|end| end.is_some_and(u8::is_ascii_alphanumeric))
}
