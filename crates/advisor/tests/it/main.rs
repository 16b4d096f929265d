#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod advise;
mod measuring;
mod report;
mod support;
