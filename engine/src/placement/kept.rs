//! The ranks of a running PodSet that stay, and what that leaves to be placed.

use std::collections::BTreeMap;
use std::ops::Range;

use super::fleet::nodes::Nodes;

use super::fleet::tree::{Domain, Tree};
use super::{Kept, Member, Unplaceable};
use crate::model::Run;

/// Consecutive ranks that stay on their node.
pub(super) struct Survivor<'a> {
    pub(super) ranks: Range<u32>,
    pub(super) run: &'a Run,
    /// `None` if the topology does not have the node.
    pub(super) node: Option<usize>,
}

/// Ranks to be placed that are alike in their constraints.
pub(super) struct Gap {
    pub(super) ranks: Vec<Range<u32>>,
    /// Where the slices that they complete are.
    pub(super) scope: Domain,
    /// They are whole slices of this layer and those within it.
    pub(super) first_layer: usize,
}

/// In rank order.
pub(super) fn survivors<'a>(member: &Member<'a>, nodes: &Nodes, tree: &Tree) -> Vec<Survivor<'a>> {
    let Some(Kept { placement, failed }) = member.kept else { return Vec::new() };
    let (mut survivors, mut start) = (Vec::new(), 0u32);
    for run in &placement.runs {
        let end = start.saturating_add(run.pods).min(member.count);
        if start < end && (run.done || !failed.contains(&run.node)) {
            let node = nodes.slot(&run.node).and_then(|slot| tree.position(slot));
            survivors.push(Survivor { ranks: start..end, run, node });
        }
        start = end;
    }
    survivors
}

/// `layers` are the depths and sizes of the slices, outermost first.
pub(super) fn gaps(
    count: u32,
    survivors: &[Survivor],
    layers: &[(usize, u32)],
    tree: &Tree,
) -> Result<Vec<Gap>, Unplaceable> {
    let starts = [0].into_iter().chain(survivors.iter().map(|survivor| survivor.ranks.end));
    let ends = survivors.iter().map(|survivor| survivor.ranks.start).chain([count]);
    let mut gaps: Vec<Gap> = Vec::new();
    for (mut start, end) in starts.zip(ends) {
        while start < end {
            let is_whole = |&(_, size): &(usize, u32)| start % size == 0 && end - start >= size;
            let first_layer = layers.iter().position(is_whole).unwrap_or(layers.len());
            let size = layers.get(first_layer).map_or(1, |(_, size)| *size);
            let (mut stop, mut scope) = (end - (end - start) % size, Domain::ROOT);
            for &(depth, size) in &layers[..first_layer] {
                let slice = start - start % size..start - start % size + size;
                stop = stop.min(slice.end);
                let pin = pin(tree, depth, within(survivors, &slice).iter().map(|survivor| survivor.node))?;
                scope = tree.overlap(scope, pin).ok_or(Unplaceable::Unpinnable)?;
            }
            match gaps.iter_mut().find(|gap| gap.scope == scope && gap.first_layer == first_layer) {
                Some(gap) => gap.ranks.push(start..stop),
                None => gaps.push(Gap { ranks: std::iter::once(start..stop).collect(), scope, first_layer }),
            }
            start = stop;
        }
    }
    Ok(gaps)
}

/// The gaps cut where one exclusive Job ends, each with whether its Job has yet to be given a domain.
pub(super) fn by_job(
    gaps: Vec<Gap>,
    (depth, size): (usize, u32),
    survivors: &[Survivor],
    tree: &Tree,
) -> Result<Vec<(Gap, bool)>, Unplaceable> {
    let mut jobs = Vec::new();
    for Gap { ranks, scope, first_layer } in gaps {
        let mut by_job: BTreeMap<u32, Vec<Range<u32>>> = BTreeMap::new();
        for Range { mut start, end } in ranks {
            while start < end {
                let first = start - start % size;
                let stop = end.min(first.saturating_add(size));
                by_job.entry(first).or_default().push(start..stop);
                start = stop;
            }
        }
        for (first, ranks) in by_job {
            let staying = within(survivors, &(first..first.saturating_add(size)));
            let pinned = match staying {
                [] => Domain::ROOT,
                _ => pin(tree, depth, staying.iter().map(|survivor| survivor.node))?,
            };
            let scope = tree.overlap(scope, pinned).ok_or(Unplaceable::Unpinnable)?;
            jobs.push((Gap { ranks, scope, first_layer }, staying.is_empty()));
        }
    }
    Ok(jobs)
}

/// The one domain of this depth that the known ones among these nodes are in.
pub(super) fn pin(
    tree: &Tree,
    depth: usize,
    nodes: impl Iterator<Item = Option<usize>>,
) -> Result<Domain, Unplaceable> {
    let mut domains = nodes.flatten().map(|node| tree.around(node, depth));
    let first = domains.next().ok_or(Unplaceable::Unpinnable)?;
    if domains.all(|domain| domain == first) { Ok(first) } else { Err(Unplaceable::Unpinnable) }
}

/// The survivors' nodes, those nearest in rank first.
pub(super) fn nearest(survivors: &[Survivor], rank: u32) -> Vec<usize> {
    let distance = |survivor: &Survivor| survivor.ranks.start.abs_diff(rank).min(survivor.ranks.end.abs_diff(rank));
    let mut near: Vec<_> = survivors.iter().filter_map(|survivor| Some((distance(survivor), survivor.node?))).collect();
    near.sort_unstable();
    near.into_iter().map(|(_, node)| node).collect()
}

fn within<'s, 'a>(survivors: &'s [Survivor<'a>], ranks: &Range<u32>) -> &'s [Survivor<'a>] {
    let first = survivors.partition_point(|survivor| survivor.ranks.end <= ranks.start);
    &survivors[first..survivors.partition_point(|survivor| survivor.ranks.start < ranks.end)]
}
