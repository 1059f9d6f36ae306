//! The REST server and client of usher.
