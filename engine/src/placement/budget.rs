//! Searches stop after a count of steps. These numbers are part of the rules: changing one changes decisions.

/// For all that one cycle does to find placements and victims.
pub(super) const CYCLE: u64 = 80_000_000;
/// What a head is given when earlier ones have left it less.
pub(super) const LEAST_FOR_A_HEAD: u64 = 2_000_000;
/// For what a view of one workload works out. No decision depends on it.
pub(super) const VIEW: u64 = 10_000_000;
/// In place of [`FINDING`], for trying out a size or a set of victims.
pub(super) const PROBE: u64 = 1_000_000;
/// For finding a placement of several shapes, or proving that there is none.
pub(super) const FINDING: u64 = 60_000_000;
/// The part of that for placing them one after another, before the complete search.
pub(super) const SEQUENCING: u64 = 1_000_000;
/// For making a valid placement of several shapes tighter.
pub(super) const TIGHTENING: u64 = 6_000_000;
/// For making the placement of one shape tighter.
pub(super) const PACKING: u64 = 200_000;
/// What putting pods on one node, or taking them off, counts as.
pub(super) const STEPS_PER_RUN: usize = 100;

/// A gang is not searched for if it has more shapes to place than this, or if those times the nodes come to more than
/// the second: each shape needs a table of every node.
pub(super) const MOST_SHAPES: usize = 1024;
pub(super) const MOST_CELLS: usize = 16 << 20;
/// Nor if setting its ports and anti-affinity against all other pods takes more comparisons than this.
pub(super) const MOST_COMPARISONS: usize = 64 << 20;

#[derive(Debug)]
pub(super) struct Budget {
    left: u64,
    /// With the work that went on once nothing was left.
    used: u64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Spent;

impl Budget {
    pub(super) fn new(steps: u64) -> Budget {
        Budget { left: steps, used: 0 }
    }

    pub(super) fn left(&self) -> u64 {
        self.left
    }

    pub(super) fn used(&self) -> u64 {
        self.used
    }

    /// Counts work that goes on whether or not there is budget for it.
    pub(super) fn note(&mut self, steps: usize) {
        self.left = self.left.saturating_sub(steps as u64);
        self.used += steps as u64;
    }

    pub(super) fn spend(&mut self, steps: usize) -> Result<(), Spent> {
        self.note(steps);
        if self.left == 0 { Err(Spent) } else { Ok(()) }
    }

    /// Runs `work` on at most `steps` of what is left.
    pub(super) fn lend<T>(&mut self, steps: u64, work: impl FnOnce(&mut Budget) -> T) -> T {
        let lent = steps.min(self.left);
        let mut share = Budget::new(lent);
        let result = work(&mut share);
        self.left -= lent - share.left;
        self.used += share.used;
        result
    }
}
