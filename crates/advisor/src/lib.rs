//! Which key, partition count and assignment mode to choose, and proof of what they gain.
//!
//! [`advise`] judges candidate keys from one pass over the data. [`tune`] builds candidate layouts
//! and times them. [`bench()`] measures the present layout, and [`report`] shows its skew and hot
//! partitions. None of them changes the user's table, and each gives [`Findings`].

mod advise;
mod bench;
mod error;
mod findings;
mod measure;
mod page;
mod plot;
mod report;
mod scratch;
mod survey;
mod tune;
mod workload;

pub use advise::{Advice, Subject, advise};
pub use bench::{BenchOptions, bench, bench_generated};
pub use error::AdvisorError;
pub use findings::{Chart, Findings, Section};
pub use plot::Plot;
pub use report::report;
pub use tune::{TuneOptions, tune};
pub use workload::Workload;

type Result<T> = std::result::Result<T, AdvisorError>;
