//! Stories and seeded properties of histories, diffs, what-ifs and exports.

mod exports;
mod past;
mod properties;
mod resized;
mod scenario;
mod verification;
mod whatifs;
