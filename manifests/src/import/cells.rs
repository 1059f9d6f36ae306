//! Times, durations, resources and array ranges, as Slurm and spreadsheets write them.

use std::collections::BTreeSet;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use usher_engine::model::{Amount, Span, Timestamp};

use crate::{ParseError, parse_quantity, parse_span, parse_time};

/// Slurm's largest `MaxArraySize`.
const ARRAY_LIMIT: u64 = 4_000_001;

/// What a job holds in all.
#[derive(Clone, Default)]
pub(super) struct Resources {
    pub(super) gpus: Amount,
    pub(super) gpu_type: Option<String>,
    pub(super) has_mixed_types: bool,
    /// In thousandths.
    pub(super) cpu: Amount,
    pub(super) memory: Amount,
    /// Trackable resources that usher does not count.
    pub(super) others: BTreeSet<String>,
}

/// With an offset, in `zone`, or as seconds since 1970.
pub(super) fn time(text: &str, zone: &TimeZone) -> Result<Timestamp, ParseError> {
    if let Some(Span(millis)) = seconds(text) {
        return Ok(Timestamp(0) + Span(millis));
    }
    let local = || {
        let formats = [
            "%Y-%m-%d %H:%M:%S",
            "%Y-%m-%d %H:%M",
            "%Y/%m/%d %H:%M:%S",
            "%Y/%m/%d %H:%M",
            "%d.%m.%Y %H:%M:%S",
            "%d.%m.%Y %H:%M",
        ];
        let civil =
            text.parse().ok().or_else(|| formats.iter().find_map(|format| DateTime::strptime(format, text).ok()))?;
        Some(Timestamp(zone.to_timestamp(civil).ok()?.as_millisecond()))
    };
    parse_time(text).ok().or_else(local).ok_or_else(|| {
        let is_ambiguous = text.split('/').count() == 3;
        let problem = if is_ambiguous { "does not say which is the day and which the month" } else { "is not a time" };
        ParseError::new(text, problem)
            .with_hint("write times as 2026-01-31T09:30:00; for sacct, unset SLURM_TIME_FORMAT")
    })
}

/// Slurm's `[DD-[HH:]]MM:SS` or `HH:MM:SS`, a number of seconds, or a duration such as `90m`.
pub(super) fn duration(text: &str) -> Result<Span, ParseError> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let of_clock = || {
        let parts: Vec<Span> =
            clock.split(':').map(seconds).collect::<Option<_>>().filter(|parts: &Vec<_>| parts.len() <= 3)?;
        let within = parts.iter().fold(0u64, |sum, part| sum.saturating_mul(60).saturating_add(part.0));
        Some(Span::hours(days.parse::<u64>().ok()?.saturating_mul(24)) + Span(within))
    };
    of_clock().map_or_else(|| parse_span(text), Ok)
}

pub(super) fn whole(text: &str) -> Result<Amount, ParseError> {
    let digits =
        text.split_once(['.', ',']).filter(|(_, rest)| matches!(*rest, "0" | "00")).map_or(text, |(digits, _)| digits);
    digits.parse::<u32>().map(Into::into).map_err(|_| ParseError::new(text, "is not a whole number"))
}

pub(super) fn cpus(text: &str) -> Result<Amount, ParseError> {
    parse_quantity("cpu", text)?.amount("cpu").ok_or_else(|| ParseError::new(text, "is too large"))
}

/// Slurm's units are powers of 1024, and a bare number is in its M.
pub(super) fn memory(text: &str) -> Result<Amount, ParseError> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_alphabetic()).unwrap_or(text.len()));
    let unit = match unit.trim_end_matches(['B', 'b']).trim_end_matches('i').to_uppercase() {
        unit if unit.is_empty() => "M".to_owned(),
        unit => unit,
    };
    let bytes =
        parse_quantity("memory", &format!("{}{unit}i", number.trim())).ok().and_then(|bytes| bytes.amount("memory"));
    bytes.ok_or_else(|| ParseError::new(text, "is not an amount of memory").with_hint("write it as 500M, 64G or 64Gi"))
}

/// Such as `cpu=8,gres/gpu=4,gres/gpu:a100=4,mem=64G,node=1`. The untyped count of GPUs includes the typed ones.
pub(super) fn tres(text: &str) -> Result<Resources, ParseError> {
    let (mut resources, mut typed) = (Resources::default(), Vec::new());
    for entry in text.split([',', ';']).map(|entry| entry.trim().trim_matches('"')).filter(|entry| !entry.is_empty()) {
        let (name, count) = entry.split_once('=').ok_or_else(|| ParseError::new(entry, "is not NAME=COUNT"))?;
        match name {
            "cpu" => resources.cpu = cpus(count)?,
            "mem" => resources.memory = memory(count)?,
            "gres/gpu" => resources.gpus = whole(count)?,
            "node" | "billing" | "energy" => {}
            _ => match name.strip_prefix("gres/gpu:") {
                Some(model) => typed.push((whole(count)?, model)),
                None => _ = resources.others.insert(name.to_owned()),
            },
        }
    }
    resources.gpus = resources.gpus.max(typed.iter().map(|(count, _)| count).sum());
    (resources.gpu_type, resources.has_mixed_types) =
        (typed.iter().max().map(|(_, model)| (*model).to_owned()), typed.len() > 1);
    Ok(resources)
}

/// A count, or a GRES such as `gpu:4` or `gpu:a100:4`, with its type.
pub(super) fn gpus(text: &str) -> Result<(Amount, Option<String>), ParseError> {
    match text.split(':').collect::<Vec<_>>()[..] {
        ["gpu" | "gres/gpu", count] | [count] => Ok((whole(count)?, None)),
        ["gpu" | "gres/gpu", model, count] => Ok((whole(count)?, Some(model.to_owned()))),
        _ => Err(ParseError::new(text, "is not a number of GPUs")),
    }
}

/// The jobs that an id stands for: several for the waiting tasks of an array, such as `7_[1,4-10:2%3]`.
pub(super) fn tasks(id: &str) -> Result<Vec<String>, ParseError> {
    let Some((array, ranges)) = id.split_once("_[") else { return Ok(vec![id.to_owned()]) };
    let expand = || {
        let mut tasks = Vec::new();
        for range in ranges.strip_suffix(']')?.split('%').next()?.split(',') {
            let (range, step) = range.split_once(':').unwrap_or((range, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let (first, last): (u64, u64) =
                (first.parse().ok()?, last.parse().ok().filter(|&last| last < ARRAY_LIMIT)?);
            tasks.extend(
                (first..=last)
                    .step_by(step.parse().ok().filter(|&step| step > 0)?)
                    .map(|task| format!("{array}_{task}")),
            );
            (tasks.len() as u64 <= ARRAY_LIMIT).then_some(())?;
        }
        Some(tasks)
    };
    expand().ok_or_else(|| ParseError::new(id, "is not a whole list of array tasks").with_hint("give sacct --array"))
}

fn seconds(text: &str) -> Option<Span> {
    text.chars().all(|c| c.is_ascii_digit() || c == '.').then(|| parse_span(&format!("{text}s")).ok())?
}
