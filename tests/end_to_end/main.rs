//! The binary, as its users run it.

mod bridge;
mod commands;
mod history;
mod import;
mod manual;
mod monitoring;
mod planning;
mod reference;
#[cfg(unix)]
mod running;
mod server;
mod simulation;
mod usher;
mod why;
