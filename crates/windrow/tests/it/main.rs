#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod cases;
mod damage;
mod drift;
mod embedding;
mod faults;
mod kusto;
mod loading;
mod maintenance;
mod model;
mod once;
mod pitfalls;
mod policies;
mod publishing;
mod removal;
mod storage;
mod store;
mod support;
mod text;
mod upkeep;
mod workers;
