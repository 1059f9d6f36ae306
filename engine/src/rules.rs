//! What differs between revisions of the rules, and the numbers that are part of every one.
//!
//! The steps that the searches in `placement` charge, and their budgets, are rules too: a search that spends its
//! budget at another point decides differently.

/// The newest revision, on which new logs start.
pub const RULES: u32 = 2;

/// A tree with more classes than this is crowded: its heads are only those that could be admitted.
pub const CROWD: usize = 128;

/// A workload that has started this many preemptions with no outside change to its tree starts no more.
pub const PREEMPTION_LOOP_LIMIT: u32 = 16;

/// How deep cohorts, Volcano Queues and HyperNodes may nest.
pub const DEPTH_LIMIT: usize = 32;

/// The engine asks this, and never compares revision numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rules {
    /// A container that states only a limit requests that much, whatever a LimitRange's `defaultRequest` says.
    pub(crate) limits_come_before_default_requests: bool,
}

impl Rules {
    pub(crate) const fn of(revision: u32) -> Rules {
        Rules { limits_come_before_default_requests: revision >= 2 }
    }
}
