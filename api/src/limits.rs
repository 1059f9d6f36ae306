//! What the server takes on at once.

use std::time::Duration;

/// Past one of these, a request is refused at once with the limit's name. docs/access.md lists the defaults.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Bytes of an admin's body for `/v1/apply` or `/v1/delete`.
    pub manifest_bytes: usize,
    /// Bytes of any other body.
    pub body_bytes: usize,
    /// Bytes of all the bodies being handled, not counting the first 16 KiB of each.
    pub bytes_in_flight: usize,
    pub watchers: usize,
    /// Reads of the past and dry runs that run at once.
    pub replays: usize,
    /// Those that wait for their turn.
    pub waiting_replays: usize,
    /// Requests that wait for the writer.
    pub queue_depth: usize,
    /// Further connections wait to be accepted.
    pub connections: usize,
    /// A writer that has been at one piece of work for longer counts as stuck, and the server as not ready.
    pub stuck_after: Duration,
    /// The routes run in the asker's own process, so reruns go to their end.
    pub is_local: bool,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            manifest_bytes: 1536 << 20,
            body_bytes: 16 << 20,
            bytes_in_flight: 2047 << 20,
            watchers: 256,
            replays: 4,
            waiting_replays: 128,
            queue_depth: 4096,
            connections: 8192,
            stuck_after: Duration::from_secs(5),
            is_local: false,
        }
    }
}
