//! A Delta Lake log over a table's extents: its types, its actions and its files.
//!
//! This crate decides nothing about when a version is written. It follows Delta's `PROTOCOL.md` for
//! reader version 1.

mod actions;
mod log;
mod types;

pub use actions::{add, commit_info, head, remove};
pub use log::Log;
pub use types::check_stored;

type Result<T> = std::result::Result<T, DeltaError>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DeltaError {
    #[error("a published table cannot have the column `{column}`, because Delta Lake {problem}")]
    Column { column: String, problem: String },
    #[error(
        "{0} was written by something else; run `windrow publish --stop`, and publish the table again"
    )]
    ForeignVersion(std::path::PathBuf),
    #[error(transparent)]
    Store(#[from] windrow_store::StoreError),
    #[error("cannot make a Delta checkpoint: {0}")]
    Checkpoint(#[from] parquet::errors::ParquetError),
}
