//! Stories and seeded properties of histories, diffs, what-ifs and exports.

mod accounting;
mod exports;
mod past;
mod postmortems;
mod properties;
mod resized;
mod scenario;
mod truths;
mod verification;
mod whatifs;
