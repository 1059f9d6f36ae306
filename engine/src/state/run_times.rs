//! How long like workloads have lately run. It is kept only while there is a SchedulingPolicy.

use std::collections::BTreeSet;

use ethnum::U256;
use foldhash::HashMap;

use crate::model::digest::{Hasher, Sort};
use crate::model::{RecentRuns, Seq, Span};

const RUNS_KEPT: usize = 20;
/// Past this many likenesses, the one that has gone longest without a run is forgotten.
const LIKENESSES_KEPT: usize = 8192;

#[derive(Clone, Default)]
pub(crate) struct RunTimes {
    /// Each with its runs in rising order.
    by_likeness: HashMap<u64, (RecentRuns, Vec<Span>)>,
    by_last_run: BTreeSet<(Seq, u64)>,
    digest: U256,
}

impl RunTimes {
    pub(crate) fn all(&self) -> impl Iterator<Item = &RecentRuns> {
        self.by_last_run.iter().map(|(_, likeness)| &self.by_likeness[likeness].0)
    }

    pub(crate) fn digest(&self) -> U256 {
        self.digest
    }

    /// In rising order, and never empty.
    pub(crate) fn sorted(&self, likeness: u64) -> Option<&[Span]> {
        self.by_likeness.get(&likeness).map(|(_, sorted)| &sorted[..])
    }

    pub(crate) fn add(&mut self, likeness: u64, run: Span, last: Seq, hasher: &mut Hasher) {
        let mut runs = self.remove(likeness, hasher);
        runs.push(run);
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT));
        self.insert(RecentRuns { likeness, last, runs }, hasher);
        if let Some(&(_, oldest)) = self.by_last_run.first().filter(|_| self.by_last_run.len() > LIKENESSES_KEPT) {
            self.remove(oldest, hasher);
        }
    }

    pub(crate) fn insert(&mut self, recent: RecentRuns, hasher: &mut Hasher) {
        self.digest = self.digest.wrapping_add(hasher.hash(Sort::Runs, &recent));
        self.by_last_run.insert((recent.last, recent.likeness));
        let mut sorted = recent.runs.clone();
        sorted.sort_unstable();
        self.by_likeness.insert(recent.likeness, (recent, sorted));
    }

    fn remove(&mut self, likeness: u64, hasher: &mut Hasher) -> Vec<Span> {
        let Some((recent, _)) = self.by_likeness.remove(&likeness) else { return Vec::new() };
        self.digest = self.digest.wrapping_sub(hasher.hash(Sort::Runs, &recent));
        self.by_last_run.remove(&(recent.last, likeness));
        recent.runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_kept_is_bounded_and_its_digest_follows() {
        let (mut times, mut hasher) = (RunTimes::default(), Hasher::default());
        (1..=30).for_each(|seq| times.add(0, Span(100 - seq), seq, &mut hasher));
        assert_eq!(times.sorted(0).unwrap(), Vec::from_iter((70..90).map(Span)));

        (1..=LIKENESSES_KEPT as u64).for_each(|likeness| times.add(likeness, Span(1), 30 + likeness, &mut hasher));
        assert_eq!((times.sorted(0), times.all().count()), (None, LIKENESSES_KEPT));
        let mut restored = RunTimes::default();
        times.all().for_each(|recent| restored.insert(recent.clone(), &mut hasher));
        assert_eq!(restored.digest(), times.digest());
    }
}
