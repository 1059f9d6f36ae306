//! Compares layouts by their spread.

use crate::placement::fleet::tree::Spread;
use crate::placement::problem::{Layout, Problem};

/// The tightest layout so far.
pub(crate) struct Best {
    pub(crate) layout: Layout,
    /// Summed over the compact units.
    pub(crate) spread: Spread,
}

impl Best {
    /// Returns whether the layout is tighter.
    pub(crate) fn offer(&mut self, problem: &Problem, layout: Layout) -> bool {
        let spread = total_spread(problem, &layout);
        let is_tighter = spread < self.spread;
        if is_tighter {
            *self = Best { layout, spread };
        }
        is_tighter
    }
}

pub(crate) fn add(one: &Spread, other: &Spread) -> Spread {
    (0..one.len().max(other.len())).map(|at| one.get(at).unwrap_or(&0) + other.get(at).unwrap_or(&0)).collect()
}

pub(crate) fn total_spread(problem: &Problem, layout: &Layout) -> Spread {
    problem.units.iter().filter(|unit| unit.compact).fold(Spread::new(), |sum, unit| {
        let mut nodes: Vec<usize> = unit.parts().flat_map(|part| &layout[part]).map(|(node, _)| *node).collect();
        nodes.sort_unstable();
        add(&sum, &problem.parts[unit.main].tree.spread(nodes.into_iter()))
    })
}
