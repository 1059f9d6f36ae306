//! Single values as people write them.

mod indexes;
mod kind;
mod quantity;
pub(crate) mod syntax;
mod time;

use std::fmt;

pub(crate) use indexes::{count_indexes, format_indexes, parse_indexes};
pub use kind::{parse_kind, plural};
pub use quantity::{format_amount, format_quantity, parse_bound, parse_quantity};
pub use syntax::parse_key;
pub use time::{format_span, format_time, parse_span, parse_time};

/// Why a piece of text is not the value that was wanted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    pub(crate) message: String,
    pub(crate) hint: Option<String>,
    pub(crate) is_limit: bool,
}

impl ParseError {
    pub(crate) fn new(text: &str, complaint: &str) -> ParseError {
        ParseError { message: format!("{} {complaint}", quoted(text)), hint: None, is_limit: false }
    }

    pub(crate) fn with_hint(self, hint: impl Into<String>) -> ParseError {
        ParseError { hint: Some(hint.into()), ..self }
    }
}

impl std::error::Error for ParseError {}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.hint.as_ref().map_or(Ok(()), |hint| write!(f, "; {hint}"))
    }
}

/// A user's text, made short and safe to print.
pub(crate) fn printable(text: &str) -> String {
    let mut characters = text.chars();
    let shown: String = characters.by_ref().take(100).collect();
    format!("{}{}", shown.escape_debug(), if characters.next().is_some() { "..." } else { "" })
}

pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

/// The word that `text` is a slip of the fingers away from, in any case.
pub fn near_miss<'w>(text: &str, words: impl IntoIterator<Item = &'w str>) -> Option<&'w str> {
    closest(text, words, |word| if word.len() <= 6 { 1 } else { 2 })
}

/// What to try instead of `text`: the most similar word, or failing that all of them.
pub(crate) fn suggest<'w>(text: &str, words: impl Iterator<Item = &'w str> + Clone) -> String {
    let lower = text.to_lowercase();
    let overlaps = |word: &&str| {
        let word = word.to_lowercase();
        lower.len().min(word.len()) >= 4 && (word.starts_with(&lower) || lower.starts_with(&word))
    };
    match closest(text, words.clone(), |word| word.len().div_ceil(3)).or_else(|| words.clone().find(overlaps)) {
        Some(word) => format!("did you mean \"{word}\"?"),
        None => format!("expected one of {}", words.collect::<Vec<_>>().join(", ")),
    }
}

fn closest<'w>(text: &str, words: impl IntoIterator<Item = &'w str>, slack: fn(&str) -> usize) -> Option<&'w str> {
    let text = text.to_lowercase();
    let distances = words
        .into_iter()
        .filter(|word| word.len().abs_diff(text.len()) <= slack(word))
        .map(|word| (strsim::osa_distance(&text, &word.to_lowercase()), word));
    distances
        .filter(|(distance, word)| *distance <= slack(word))
        .min_by_key(|(distance, _)| *distance)
        .map(|best| best.1)
}

/// Splits `12.5rest` into `12`, `5` and `rest`. `None` if it starts with no digit on either side of the point.
fn split_decimal(text: &str) -> Option<(&str, &str, &str)> {
    fn digits(text: &str) -> (&str, &str) {
        text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
    }
    let (whole, rest) = digits(text);
    let (fraction, rest) = rest.strip_prefix('.').map_or(("", rest), digits);
    (!whole.is_empty() || !fraction.is_empty()).then_some((whole, fraction, rest))
}

/// `whole.fraction` times `10^exponent` times `factor`, rounded up. `None` if that is too large.
fn scale(whole: &str, fraction: &str, exponent: i64, factor: u64) -> Option<u128> {
    let digits = whole.bytes().chain(fraction.bytes()).map(|digit| u128::from(digit - b'0'));
    let length = (whole.len() + fraction.len()) as i64;
    let point = whole.len() as i64 + exponent;
    let before_point = point.clamp(0, length) as usize;

    let mut integer =
        digits.clone().take(before_point).try_fold(0u128, |sum, d| sum.checked_mul(10)?.checked_add(d))?;
    if integer > 0 && point > length {
        integer = integer.checked_mul(10u128.checked_pow(u32::try_from(point - length).ok()?)?)?;
    }
    // Long multiplication from the last digit. Rounding up at each step equals rounding up once.
    let leading_zeros = std::iter::repeat_n(0, (-point).clamp(0, 40) as usize);
    let after_point = digits.rev().take(length as usize - before_point).chain(leading_zeros);
    let carry = after_point.fold(0, |carry, digit| (digit * u128::from(factor) + carry).div_ceil(10));
    integer.checked_mul(u128::from(factor))?.checked_add(carry)
}
