//! The model, `apply`, `decide`, and the driver that the server, the simulator and what-ifs share.
//!
//! There is no I/O, clock, thread, randomness, float or async here, and no YAML or JSON.

pub mod model;
mod placement;
