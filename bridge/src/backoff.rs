//! How long to wait before trying again.

use std::time::Duration;

/// Doubles from a tenth of a second to five seconds.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    pub(crate) fn next(&mut self) -> Duration {
        self.0 = (self.0 + 1).min(7);
        Duration::from_millis(50 << self.0).min(Duration::from_secs(5))
    }
}
