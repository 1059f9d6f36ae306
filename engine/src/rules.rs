//! The numbers that are part of the rules.

/// A tree with more classes than this is crowded: its heads are only those that could be admitted.
pub const CROWD: usize = 128;

/// A workload that has started this many preemptions with no outside change to its tree starts no more.
pub const PREEMPTION_LOOP_LIMIT: u32 = 16;

/// How deep cohorts, Volcano Queues and HyperNodes may nest.
pub const DEPTH_LIMIT: usize = 32;
