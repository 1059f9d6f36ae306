//! The binary, as its users run it.

mod commands;
mod manual;
mod server;
mod simulation;
mod usher;
