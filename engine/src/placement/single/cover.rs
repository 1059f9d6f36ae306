//! Shares pods among the fewest of some domains.

/// Which domains to use, of the sets that are as small as can be.
#[derive(Clone, Copy)]
pub(crate) enum Pick {
    /// Leaves the roomiest whole.
    BestFit,
    /// Tends to need fewer domains further down.
    Roomy,
}

/// Shares `pods` among as few of these domains, which are roomiest first, as can hold them.
pub(crate) fn cover(mut sorted: Vec<(usize, u64)>, pods: u64, pick: Pick) -> Vec<(usize, u64)> {
    let totals = totals(&sorted);
    let needed = totals.partition_point(|&total| total < pods);
    let (mut at, mut left) = (0, pods);
    for taken in 0..needed {
        let still = needed - taken;
        if still == 1 || matches!(pick, Pick::BestFit) {
            // The least roomy domain that still leaves enough after it, and the first of its equals.
            let (mut enough, mut short) = (at, sorted.len() - still + 1);
            while short - enough > 1 {
                let middle = enough.midpoint(short);
                let covers = totals[middle + still] - totals[middle] >= left;
                (enough, short) = if covers { (middle, short) } else { (enough, middle) };
            }
            at += sorted[at..enough].partition_point(|&(_, room)| room > sorted[enough].1);
        }
        left = left.saturating_sub(sorted[at].1);
        sorted[taken] = sorted[at];
        at += 1;
    }
    sorted.truncate(needed);
    left = pods;
    for (_, share) in &mut sorted {
        *share = left.min(*share);
        left -= *share;
    }
    sorted
}

/// The room of the first 0, 1, 2, ... domains.
pub(crate) fn totals(domains: &[(usize, u64)]) -> Vec<u64> {
    let mut totals = Vec::with_capacity(domains.len() + 1);
    totals.push(0);
    domains.iter().for_each(|(_, room)| totals.push(totals[totals.len() - 1] + room));
    totals
}
