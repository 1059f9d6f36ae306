//! Durations and instants.

use usher_engine::model::{Span, Timestamp};

use super::{ParseError, scale, split_decimal};

const NANOS_PER_MILLI: u64 = 1_000_000;
/// In milliseconds, longest first.
const UNITS: [(&str, u64); 5] = [("d", 86_400_000), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Reads a Go duration such as `1h30m` or `1.5s`, or days such as `7d`, rounding up to a millisecond.
pub fn parse_span(text: &str) -> Result<Span, ParseError> {
    let malformed = || {
        ParseError::new(text, "is not a duration")
            .with_hint("write numbers with units, such as 500ms, 90s, 1h30m or 7d")
    };
    let too_long = || ParseError::new(text, "is too long a duration");
    let mut rest = text.trim();
    if rest.starts_with('-') {
        return Err(ParseError::new(text, "is negative"));
    }
    rest = rest.strip_prefix('+').unwrap_or(rest);
    if rest == "0" {
        return Ok(Span(0));
    }
    let mut nanos = 0u128;
    loop {
        let (whole, fraction, after) = split_decimal(rest).ok_or_else(malformed)?;
        let (unit, after) = after.split_at(after.find(|c: char| c.is_ascii_digit() || c == '.').unwrap_or(after.len()));
        let part = scale(whole, fraction, 0, nanos_of(unit).ok_or_else(malformed)?);
        nanos = part.and_then(|part| nanos.checked_add(part)).ok_or_else(too_long)?;
        rest = after;
        if rest.is_empty() {
            return u64::try_from(nanos.div_ceil(NANOS_PER_MILLI.into())).map(Span).map_err(|_| too_long());
        }
    }
}

/// Writes `1h30m` or `2s500ms`. There are no days, so that Go reads it too.
pub fn format_span(span: Span) -> String {
    let mut left = span.0;
    let mut text = String::new();
    for (unit, millis) in &UNITS[1..] {
        if left >= *millis {
            text += &format!("{}{unit}", left / millis);
            left %= millis;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

/// Reads an RFC 3339 time, to the millisecond.
pub fn parse_time(text: &str) -> Result<Timestamp, ParseError> {
    match text.trim().parse::<jiff::Timestamp>() {
        Ok(time) => Ok(Timestamp(time.as_millisecond())),
        Err(_) => Err(ParseError::new(text, "is not an RFC 3339 time")
            .with_hint("write the date, the time and the offset, such as 2026-01-31T09:30:00Z")),
    }
}

/// Writes RFC 3339 in UTC, with milliseconds only if there are any. Years are held to four digits.
pub fn format_time(time: Timestamp) -> String {
    let bound = if time.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
    let instant = jiff::Timestamp::from_millisecond(time.0).unwrap_or(bound);
    if time.0 % 1000 == 0 { format!("{instant:.0}") } else { format!("{instant:.3}") }
}

fn nanos_of(unit: &str) -> Option<u64> {
    match unit {
        "ns" => Some(1),
        "us" | "\u{b5}s" | "\u{3bc}s" => Some(1000),
        _ => UNITS.iter().find(|(name, _)| *name == unit).map(|(_, millis)| millis * NANOS_PER_MILLI),
    }
}
