//! Reads a field as a value. What the field is for decides, not how it is quoted, so `name: no` is a name.

use std::fmt::Display;
use std::ops::RangeInclusive;

use usher_engine::model::{Amount, Amounts, Labels, Name, NameMap, Quantity, Resources, Span};

use super::{Field, Shape};
use crate::text::{ParseError, parse_bound, parse_quantity, quoted, suggest, syntax};
use crate::vocabulary::Words;
use crate::{Error, Result, limits};

impl<'a> Field<'a> {
    /// Empty if the field is absent.
    pub(crate) fn text(self) -> Result<&'a str> {
        if self.is_list() || self.is_map() { Err(self.wrong_shape("a single value")) } else { Ok(self.lenient()) }
    }

    /// Empty unless the field is a scalar.
    pub(crate) fn lenient(self) -> &'a str {
        if self.is_present() { &self.node().text } else { "" }
    }

    /// `None` if the field is absent or empty, which Kubernetes does not tell apart.
    pub(crate) fn parse<T>(self, parse: impl FnOnce(&str) -> Result<T, ParseError>) -> Result<Option<T>> {
        let text = self.text()?;
        (!text.is_empty()).then(|| parse(text).map_err(|cause| self.invalid(cause))).transpose()
    }

    pub(crate) fn require<T>(self, parse: impl FnOnce(&str) -> Result<T, ParseError>) -> Result<T> {
        self.parse(parse)?.ok_or_else(|| self.error("is required"))
    }

    pub(crate) fn invalid(self, cause: ParseError) -> Error {
        let error = self.error(cause.message);
        let error = if cause.is_limit { error.past_limit() } else { error };
        self.blame_placeholder(cause.hint.into_iter().fold(error, Error::with_hint))
    }

    pub(crate) fn choice<T: Copy>(self, words: Words<T>) -> Result<Option<T>> {
        self.parse(|text| match words.iter().find(|(word, _)| *word == text) {
            Some((_, value)) => Ok(*value),
            None => Err(ParseError::new(text, "is not supported").with_hint(suggest(text, words.iter().map(|w| w.0)))),
        })
    }

    pub(crate) fn required_choice<T: Copy>(self, words: Words<T>) -> Result<T> {
        self.choice(words)?.ok_or_else(|| self.error("is required"))
    }

    /// Takes the spellings of YAML 1.1, which kubectl reads, and those of Go, which annotations use.
    pub(crate) fn flag(self) -> Result<Option<bool>> {
        self.parse(|text| match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "y" | "t" | "1" => Ok(true),
            "false" | "no" | "off" | "n" | "f" | "0" => Ok(false),
            _ => Err(ParseError::new(text, "is neither true nor false")),
        })
    }

    pub(crate) fn is_true(self) -> Result<bool> {
        Ok(self.flag()? == Some(true))
    }

    pub(crate) fn integer<T>(self, range: RangeInclusive<T>) -> Result<Option<T>>
    where
        T: TryFrom<i128> + PartialOrd + Display,
    {
        self.refuse_octal()?;
        self.parse(|text| {
            let number = whole_number(text).ok_or_else(|| ParseError::new(text, "is not a whole number"))?;
            T::try_from(number).ok().filter(|number| range.contains(number)).ok_or_else(|| {
                ParseError::new(text, "is out of range").with_hint(format!("use {} to {}", range.start(), range.end()))
            })
        })
    }

    /// A number from `least` up to what Kubernetes' 32 signed bits hold.
    pub(crate) fn count(self, least: u32) -> Result<Option<u32>> {
        self.integer(least..=i32::MAX.unsigned_abs())
    }

    /// A number of pods.
    pub(crate) fn pods(self, least: u32) -> Result<Option<u32>> {
        self.count(least)?.map(|count| self.pods_within_limit(count.into())).transpose()
    }

    pub(crate) fn pods_within_limit(self, pods: u64) -> Result<u32> {
        let too_many = || self.error(format!("gives {pods} pods; the limit is {}", limits::PODS)).past_limit();
        u32::try_from(pods).ok().filter(|&pods| pods <= limits::PODS).ok_or_else(too_many)
    }

    pub(crate) fn priority(self) -> Result<Option<i32>> {
        self.integer(i32::MIN..=i32::MAX)
    }

    pub(crate) fn seconds(self, least: u64) -> Result<Option<Span>> {
        Ok(self.integer(least..=u64::MAX / 1000)?.map(Span::seconds))
    }

    pub(crate) fn quantity(self, resource: &str) -> Result<Quantity> {
        self.refuse_octal()?;
        self.require(|text| parse_quantity(resource, text))
    }

    pub(crate) fn amount(self, resource: &str) -> Result<Amount> {
        self.quantity(resource)?.amount(resource).ok_or_else(|| self.error("is too large"))
    }

    pub(crate) fn resources(self) -> Result<Resources> {
        self.name_map(|entry| entry.quantity(entry.key()))
    }

    pub(crate) fn amounts(self) -> Result<Amounts> {
        self.name_map(|entry| entry.amount(entry.key()))
    }

    /// A quota or a limit, which may be too large to count.
    pub(crate) fn bound(self, resource: &str) -> Result<Quantity> {
        self.refuse_octal()?;
        self.require(|text| parse_bound(resource, text))
    }

    pub(crate) fn bounds(self) -> Result<Resources> {
        self.name_map(|entry| entry.bound(entry.key()))
    }

    pub(crate) fn quota(self, resource: &str) -> Result<Amount> {
        Ok(self.bound(resource)?.amount(resource).unwrap_or(Amount::MAX))
    }

    pub(crate) fn quotas(self) -> Result<Amounts> {
        self.name_map(|entry| entry.quota(entry.key()))
    }

    pub(crate) fn labels(self) -> Result<Labels> {
        self.name_map(|entry| Ok(entry.parse(syntax::label_value)?.unwrap_or_default()))
    }

    /// Reads a mapping whose keys are written as those of labels.
    pub(crate) fn name_map<T>(self, read: impl Fn(Field<'a>) -> Result<T>) -> Result<NameMap<T>> {
        let entries = self.entries()?;
        if self.at_most(limits::LABELS)? == 0 {
            return Ok(NameMap::new());
        }
        let key = |entry: Field<'_>| syntax::label_key(entry.key()).map_err(|cause| entry.invalid(cause));
        entries.map(|entry| Ok::<(Name, T), Error>((key(entry)?, read(entry)?))).collect()
    }

    /// kubectl reads a bare `010` as 8, and YAML 1.2 as 10.
    fn refuse_octal(self) -> Result<()> {
        let digits = self.lenient().trim_start_matches(['+', '-']);
        let is_octal = digits.starts_with('0') && digits.bytes().all(|digit| matches!(digit, b'0'..=b'7'));
        if self.shape() == Shape::Bare && is_octal && digits.trim_start_matches('0').len() > 1 {
            let error = self.error(format!("{} could be octal or decimal", quoted(self.lenient())));
            return Err(error.with_hint("leave out the leading zero"));
        }
        Ok(())
    }
}

/// Also takes `4.0` and `1e3`, as programs write whole numbers that passed through a float.
fn whole_number(text: &str) -> Option<i128> {
    let text = text.trim();
    text.parse().ok().or_else(|| {
        let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
        let nanos =
            parse_quantity("", digits).ok().filter(|_| digits.ends_with(|c: char| c.is_ascii_digit()))?.as_nanos();
        let units = i128::try_from(nanos / Quantity::NANOS_PER_UNIT).ok()?;
        nanos.is_multiple_of(Quantity::NANOS_PER_UNIT).then_some(sign * units)
    })
}
