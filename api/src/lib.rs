//! The REST server of usher, and its client. docs/api.md describes the routes, and docs/access.md who may use them.
//!
//! Nothing here decides or explains. The engine decides, `usher-replay` makes the views, and this crate makes
//! requests durable and carries them.

pub mod wire;
pub mod writer;

mod access;
mod app;
mod client;
mod error;
mod limits;
mod listen;
mod metrics;
mod peers;
mod pool;
mod problem;
mod routes;
mod server;
mod signal;

use std::time::{SystemTime, UNIX_EPOCH};

use usher_engine::model::Timestamp;

pub use access::{Principal, Role, tokens};
pub use client::{Client, ClientError, ClientOptions, ManifestFile, Watch};
pub use error::Error;
pub use limits::Limits;
pub use listen::Tls;
pub use metrics::CommitCounts;
pub use problem::{Problem, ProblemDocument};
pub use server::{Background, Config, Log, Server, Shared};
pub use signal::stop_signal;
pub use usher_store::cryptography;

pub fn now() -> Timestamp {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    Timestamp(i64::try_from(elapsed.as_millis()).unwrap_or(i64::MAX))
}

/// The time of day as one server tells it: the system's, or that of a demo which goes on from its story.
#[derive(Clone, Copy, Debug, Default)]
pub struct WallClock {
    ahead_ms: i64,
}

impl WallClock {
    pub fn starting_at(time: Timestamp) -> WallClock {
        WallClock { ahead_ms: time.0 - now().0 }
    }

    fn now(self) -> Timestamp {
        Timestamp(now().0.saturating_add(self.ahead_ms))
    }
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
