//! Sets of pod indexes, as a Job's status writes them: `1,3-5`.

use std::ops::Range;

use super::ParseError;

/// The indexes below `end` that are in any of `texts`, as ranges that are ascending and apart.
pub(crate) fn parse_indexes(texts: &[&str], end: u32) -> Result<Vec<Range<u32>>, ParseError> {
    let parse = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let bounds = first.trim().parse::<u32>().ok().zip(last.trim().parse::<u32>().ok());
        let range =
            bounds.filter(|(first, last)| first <= last).map(|(first, last)| first..last.saturating_add(1).min(end));
        range.ok_or_else(|| ParseError::new(part, "is not a range of indexes").with_hint("write them as 1,3-5"))
    };
    let parts = texts.iter().flat_map(|text| text.split(',')).filter(|part| !part.is_empty());
    let mut ranges = parts.map(parse).collect::<Result<Vec<_>, _>>()?;
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
    Ok(ranges)
}

pub(crate) fn format_indexes(ranges: &[Range<u32>]) -> String {
    let format = |range: &Range<u32>| match range.len() {
        1 => range.start.to_string(),
        _ => format!("{}-{}", range.start, range.end - 1),
    };
    ranges.iter().map(format).collect::<Vec<_>>().join(",")
}

pub(crate) fn count_indexes(ranges: &[Range<u32>]) -> u32 {
    ranges.iter().map(|range| range.end - range.start).sum()
}
