//! Several PodSets that compete for the same nodes. The search is bounded by steps.

mod beam;
mod best;
pub(super) mod exclusive;
pub(super) mod search;
pub(super) mod sequence;
mod sites;
pub(super) mod ties;
pub(super) mod tighten;
mod weights;
