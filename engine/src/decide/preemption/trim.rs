//! Puts back the victims that turn out not to be needed.

use std::collections::BTreeSet;

use super::search::{Removed, Search};
use crate::decide::victim::Victim;
use crate::placement::Effort;

/// Up to this many victims, each is simply tried in turn.
const FEW: usize = 64;

impl Search<'_, '_, '_> {
    pub(super) fn keep_the_fewest(&mut self, borrowing: bool) {
        let workloads = &self.working.state.workloads;
        let is_many = self.head.is_bounded && self.removed.len() > FEW;
        if is_many && !self.removed.iter().any(|removed| removed.victim.is_untold(&workloads[removed.victim.id])) {
            return;
        }
        // The last one made the head fit, unless the test was put off.
        let mut end = self.removed.len().saturating_sub(usize::from(!self.has_skipped_tests));
        if is_many && self.tests_are_costly() {
            self.trim_to_a_placement(borrowing);
            end = self.removed.len();
        }
        self.trim(end, borrowing);
        self.lessen(borrowing);
    }

    /// Of the victims before `end`, puts back each that later ones made needless. Most of a long list often are, so
    /// where tests are costly they go back in ever longer stretches.
    pub(super) fn trim(&mut self, mut end: usize, borrowing: bool) {
        let mut stretch = 1;
        while end > 0 && !self.is_spent() {
            let start = end.saturating_sub(stretch);
            let back: Vec<Removed> = self.removed.drain(start..end).collect();
            let back: Vec<Victim> = back.into_iter().map(|removed| self.restore(removed)).collect();
            if self.fits(borrowing) {
                end = start;
                stretch *= if self.tests_are_costly() { 2 } else { 1 };
            } else {
                (end, stretch) = (if back.len() == 1 { start } else { end }, 1);
                let again: Vec<Removed> = back.into_iter().map(|victim| self.lift(victim)).collect();
                self.removed.splice(start..start, again);
            }
        }
    }

    /// Each test of several PodSets is a search, so the victims on nodes that one placement leaves alone go back together.
    fn trim_to_a_placement(&mut self, borrowing: bool) -> Option<()> {
        self.lift_pods();
        let placements = self.working.nodes.place(self.need.gang?, Effort::Probe).ok()?;
        let used: BTreeSet<_> = placements.iter().flat_map(|placement| &placement.runs).map(|run| &run.node).collect();
        let (all, mut needed) = (self.victims(), Vec::new());
        for removed in std::mem::take(&mut self.removed).into_iter().rev() {
            let mut runs =
                self.working.state.workloads[removed.victim.id].placements().flat_map(|placement| &placement.runs);
            if runs.any(|run| used.contains(&run.node)) {
                needed.push(removed);
                continue;
            }
            let victim = self.restore(removed);
            if !self.quota_fits(borrowing) {
                needed.push(self.lift(victim));
            }
        }
        self.removed = needed.into_iter().rev().collect();
        // Once they have stopped, the search has to find the placement again without them.
        if !self.fits(borrowing) {
            self.put_all_back();
            self.removed = all.into_iter().map(|victim| self.lift(victim)).collect();
        }
        Some(())
    }
}
