//! The binary, as its users run it.

mod bridge;
mod commands;
mod history;
mod manual;
mod server;
mod simulation;
mod usher;
mod why;
