#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod cases;
mod loading;
mod maintenance;
mod model;
mod pitfalls;
mod policies;
mod storage;
mod support;
