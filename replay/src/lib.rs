//! Any past state of an usher log: views, verification, explanations and simulation.
