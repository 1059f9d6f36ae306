//! The binary, as its users run it.

mod bridge;
mod commands;
mod history;
mod import;
mod manual;
mod monitoring;
mod planning;
mod server;
mod simulation;
mod usher;
mod why;
