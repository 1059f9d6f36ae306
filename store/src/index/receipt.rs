use usher_engine::model::{Seq, Span, Timestamp};

use crate::point::take;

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
    /// How long an idempotency key lasts, in log time.
    pub const LIFETIME: Span = Span::seconds(24 * 60 * 60);

    pub fn has_expired(&self, now: Timestamp) -> bool {
        now.since(self.time) >= Receipt::LIFETIME
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let numbers = [self.first.to_le_bytes(), self.last.to_le_bytes(), self.time.0.to_le_bytes()];
        [&self.request[..], numbers.as_flattened()].concat()
    }

    pub(crate) fn from_bytes(mut bytes: &[u8]) -> Option<Receipt> {
        (bytes.len() == 40).then(|| Receipt {
            request: take(&mut bytes),
            first: u64::from_le_bytes(take(&mut bytes)),
            last: u64::from_le_bytes(take(&mut bytes)),
            time: Timestamp(i64::from_le_bytes(take(&mut bytes))),
        })
    }
}
