#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod overload;
mod protocol;
mod safety;
mod support;
