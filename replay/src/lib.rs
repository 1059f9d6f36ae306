//! Any past state of an usher log: views, verification, explanations and simulation.
//!
//! Everything here only reads a log, or writes a new one. It knows nothing of HTTP or terminals.

pub mod accounting;
pub mod codes;
pub mod export;
pub mod history;
pub mod postmortem;
pub mod query;
pub mod resources;
pub mod shadow;
pub mod simulate;
pub mod view;
pub mod volcano;
pub mod whatif;
pub mod why;

mod at;
mod causes;
mod changes;
mod checkpoint;
mod effort;
mod error;
mod lookup;
mod past;
mod restore;
mod rivals;
mod scope;
mod size;
mod verify;
mod words;

pub use at::At;
pub use changes::{Rejection, changes};
pub use checkpoint::{carried, carry_until, keyed_request, upgrade_checkpoint};
pub use effort::{Effort, Progress, ProgressView};
pub use error::{Error, Result};
pub use lookup::{Lookup, mentioned};
pub use past::Past;
pub use restore::{check_rules, restore};
pub use scope::Scope;
pub use verify::{Verification, verify};
pub use words::eviction_codes;
