#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod analysis;
mod commands;
mod loading;
mod processes;
mod support;
