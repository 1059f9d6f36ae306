//! The hash-chained log, snapshots and indexes of usher.
