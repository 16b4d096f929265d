use std::io;
use std::path::{Path, PathBuf};

use arrow::error::ArrowError;
use parquet::errors::ParquetError;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExtentError {
    #[error("cannot {action} {path}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error(
        "{path} is not a readable Parquet file ({problem}); name its format with --format, or check that it was copied whole"
    )]
    Unreadable { path: PathBuf, problem: String },
    #[error("{path}, column `{column}`: {problem}; convert the column and load the file again")]
    Unconvertible { path: PathBuf, column: String, problem: String },
    #[error("extent {path} is damaged ({problem}); restore it from a copy of the database")]
    Damaged { path: PathBuf, problem: String },
    #[error(transparent)]
    Catalog(#[from] windrow_catalog::CatalogError),
    #[error(transparent)]
    Store(#[from] windrow_store::StoreError),
    /// A request to the store that failed inside the Parquet decoder, which passes on only its text.
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Crew(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot encode an extent: {0}")]
    Encode(#[from] ParquetError),
    #[error("cannot arrange rows: {0}")]
    Arrange(#[from] ArrowError),
}

impl ExtentError {
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.to_owned(), cause }
    }

    pub(crate) fn damaged(path: &Path, problem: impl ToString) -> Self {
        let mut problem = problem.to_string();
        match problem.find(windrow_store::REQUEST_FAILED) {
            Some(start) => Self::Unreachable(problem.split_off(start)),
            None => Self::Damaged { path: path.to_owned(), problem },
        }
    }
}
