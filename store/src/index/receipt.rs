use usher_engine::model::{Seq, Span, Timestamp};

/// How long an idempotency key lasts, in log time.
pub(super) const KEY_LIFETIME: Span = Span::seconds(24 * 60 * 60);

/// What is remembered of a request that had an idempotency key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub request: [u8; 16],
    /// The request's first record.
    pub first: Seq,
    /// The last record of its commit.
    pub last: Seq,
    pub time: Timestamp,
}

impl Receipt {
    pub fn has_expired(&self, now: Timestamp) -> bool {
        now.since(self.time) >= KEY_LIFETIME
    }
}
