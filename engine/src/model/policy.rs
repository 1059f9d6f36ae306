//! The scheduling policy, and what it keeps from one cycle to the next.

use serde::{Deserialize, Serialize};

use super::{Key, Name, Seq, Span, Timestamp};

/// Switches on reservations, backfill, aging, packing by end time and preemption that loses the least work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SchedulingPolicy {
    /// It governs the tree that has this cohort, or with `None` every tree that has no policy of its own.
    pub cohort: Option<Name>,
    /// From this wait on, age soon outweighs size and run time.
    pub long_wait: Span,
    /// Of a workload that declares no limit, while nothing of its queue has finished.
    pub default_run_time: Span,
    /// No workload is preempted before it has run this long.
    pub min_run_time: Span,
    /// The longest that a preemptor waits for victims that would lose less work.
    pub max_preemption_delay: Span,
}

impl SchedulingPolicy {
    /// What an empty spec means.
    pub const RECOMMENDED: SchedulingPolicy = SchedulingPolicy {
        cohort: None,
        long_wait: Span::hours(12),
        default_run_time: Span::hours(1),
        min_run_time: Span(0),
        max_preemption_delay: Span::hours(12),
    };
}

/// Where a waiting workload stands with reservations. What is held for it is worked out from the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reserving {
    /// Room is held for it.
    Since(Timestamp),
    /// Nothing that was expected to end would have made room for it, so it is not considered again before this,
    /// unless nodes or quotas change.
    NotBefore(Timestamp),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reserve {
    pub workload: Key,
    /// As expected when the reservation was made.
    pub start: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unreserve {
    pub workload: Key,
    /// As for [`Reserving::NotBefore`]. `None` if it gives way to another workload.
    pub not_before: Option<Timestamp>,
}

/// How long the last few runs of like workloads took.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentRuns {
    /// A hash of what those workloads have in common.
    pub likeness: u64,
    /// The record that finished the last of them.
    pub last: Seq,
    /// The oldest first.
    pub runs: Vec<Span>,
}
