//! Marks the ranks whose pods are done, which frees their room on the nodes.

use std::ops::Range;
use std::sync::Arc;

use crate::model::{Placing, Run};
use crate::state::{State, WorkloadId};

impl State {
    /// The workload must be detached.
    pub(super) fn mark_done_ranks(&mut self, id: WorkloadId) {
        let entry = &self.workloads[id];
        let Some(admission) = entry.admission().filter(|_| self.rules.done_pods_free_nodes) else { return };
        let mut marked = None;
        for ((index, held), live) in admission.pod_sets.iter().enumerate().zip(entry.live_pods()) {
            let Some(placement) = held.placement.placement() else { continue };
            if live == held.count && placement.runs.iter().all(|run| !run.done) {
                continue;
            }
            let known = entry.workload.spec.pod_set(index, &held.name).map_or(&[][..], |pod_set| &pod_set.done_ranks);
            let runs = with_done(&placement.runs, known, held.count, held.count - live);
            if let Placing::Placed(placement) =
                &mut marked.get_or_insert_with(|| admission.clone()).pod_sets[index].placement
            {
                placement.runs = runs;
            }
        }
        if let Some(marked) = marked.filter(|marked| marked != admission) {
            self.unsettled.wake_placing = true;
            self.amend(id, Arc::new(marked));
        }
    }
}

/// The runs of `count` ranks with `done` of them marked: those that are `known`, and then the highest.
pub(super) fn with_done(runs: &[Run], known: &[Range<u32>], count: u32, mut done: u32) -> Vec<Run> {
    let mut ranges: Vec<Range<u32>> = Vec::new();
    for range in known {
        let end = range.end.min(count).min(range.start.saturating_add(done));
        if range.start < end {
            done -= end - range.start;
            ranges.push(range.start..end);
        }
    }
    let mut highest = count - done;
    while let Some(overlapped) = ranges.pop_if(|range| range.end > highest) {
        highest -= overlapped.end - overlapped.start;
    }
    ranges.push(highest..count);

    let (mut marked, mut ranges, mut rank) = (Vec::<Run>::new(), ranges.iter().peekable(), 0);
    for run in runs {
        let end = rank + run.pods;
        while rank < end {
            while ranges.next_if(|range| range.end <= rank).is_some() {}
            let is_done = ranges.peek().is_some_and(|range| range.start <= rank);
            let stop = ranges.peek().map_or(end, |range| end.min(if is_done { range.end } else { range.start }));
            match marked.last_mut() {
                Some(last) if (&last.node, &last.values, last.done) == (&run.node, &run.values, is_done) => {
                    last.pods += stop - rank
                }
                _ => marked.push(Run { pods: stop - rank, done: is_done, ..run.clone() }),
            }
            rank = stop;
        }
    }
    marked
}
