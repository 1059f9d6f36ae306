//! Kubernetes quantities, on integers.

use usher_engine::model::{CPU, MEMORY, Quantity, nanos_per_amount};

use super::{ParseError, scale, split_decimal};

const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 6] = ["k", "M", "G", "T", "P", "E"];
const FRACTIONAL: [&str; 3] = ["m", "u", "n"];

/// Reads a quantity of `resource`, rounding up to a billionth. It always has an [`amount`](Quantity::amount).
pub fn parse_quantity(resource: &str, text: &str) -> Result<Quantity, ParseError> {
    countable(resource, text)?.ok_or_else(|| {
        let most = format_amount(resource, i64::MAX.into());
        ParseError::new(text, "is too large").with_hint(format!("the most is {most}"))
    })
}

/// Reads a quota or a limit. One that is too large to count is how people write no limit, and reads as the most.
pub fn parse_bound(resource: &str, text: &str) -> Result<Quantity, ParseError> {
    let most = || Quantity::from_nanos(u128::from(i64::MAX.unsigned_abs()) * nanos_per_amount(resource));
    Ok(countable(resource, text)?.or_else(most).expect("the largest amount is a quantity"))
}

/// `None` if it is too large to have an amount.
fn countable(resource: &str, text: &str) -> Result<Option<Quantity>, ParseError> {
    let malformed = || {
        ParseError::new(text, "is not a quantity")
            .with_hint("write a number with an optional suffix, such as 8, 0.5, 500m, 16Gi or 2G")
    };
    let trimmed = text.trim();
    let (whole, fraction, suffix) =
        split_decimal(trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed)).ok_or_else(malformed)?;
    let (exponent, factor) = meaning_of(suffix).ok_or_else(malformed)?;
    let nanos = scale(whole, fraction, exponent + 9, factor);
    if trimmed.starts_with('-') && nanos != Some(0) {
        return Err(ParseError::new(text, "is negative"));
    }
    Ok(nanos.and_then(Quantity::from_nanos).filter(|quantity| quantity.amount(resource).is_some()))
}

/// An amount as people write it, without rounding: `500m`, `8`, `1536Gi`.
pub fn format_amount(resource: &str, amount: i128) -> String {
    let per_unit = Quantity::NANOS_PER_UNIT / nanos_per_amount(resource);
    let (sign, size) = (if amount < 0 { "-" } else { "" }, amount.unsigned_abs());
    if size.is_multiple_of(per_unit) {
        format!("{sign}{}", format_units(resource, size / per_unit))
    } else {
        format!("{sign}{size}m")
    }
}

/// A quantity of `resource` as people write it, without rounding.
pub fn format_quantity(resource: &str, quantity: Quantity) -> String {
    let nanos = quantity.as_nanos();
    if nanos.is_multiple_of(Quantity::NANOS_PER_UNIT) {
        return format_units(resource, nanos / Quantity::NANOS_PER_UNIT);
    }
    let (step, suffix) =
        [(1_000_000, "m"), (1000, "u")].into_iter().find(|(step, _)| nanos.is_multiple_of(*step)).unwrap_or((1, "n"));
    format!("{}{suffix}", nanos / step)
}

/// The power of ten and the further factor that a suffix stands for.
fn meaning_of(suffix: &str) -> Option<(i64, u64)> {
    let rank = |suffixes: &[&str]| suffixes.iter().position(|known| *known == suffix).map(|at| at as i64 + 1);
    let exponent = || suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok().map(i64::from);
    if suffix.is_empty() {
        Some((0, 1))
    } else if let Some(rank) = rank(&BINARY) {
        Some((0, 1 << (10 * rank)))
    } else {
        let power = rank(&FRACTIONAL).map(|rank| -3 * rank).or(rank(&DECIMAL).map(|rank| 3 * rank));
        Some((power.or_else(exponent)?, 1))
    }
}

fn format_units(resource: &str, units: u128) -> String {
    let is_bytes = resource == MEMORY || resource.ends_with("storage") || resource.starts_with("hugepages-");
    // 2048 GPUs are not 2Ki. A resource that we do not know is taken for bytes from a mebibyte up.
    if units == 0 || resource == CPU || (!is_bytes && units < 1 << 20) {
        return units.to_string();
    }
    let steps = |base: u128, suffixes: [&'static str; 6]| (1..).map(move |power| base.pow(power)).zip(suffixes);
    let exact = steps(1024, BINARY).chain(steps(1000, DECIMAL)).filter(|(step, _)| units.is_multiple_of(*step));
    exact.max().map_or_else(|| units.to_string(), |(step, suffix)| format!("{}{suffix}", units / step))
}
