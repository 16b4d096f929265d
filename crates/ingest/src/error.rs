use std::path::PathBuf;

use windrow_catalog::CatalogError;
use windrow_extent::ExtentError;
use windrow_model::{ColumnType, PolicyError, SchemaError};

/// Why a load failed. The table is always as it was before.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum IngestError {
    #[error("{path} does not exist; {hint}")]
    NotFound { path: PathBuf, hint: String },
    #[error("{0} has no files to load; hidden files and names that start with `_` are left out")]
    NoFiles(PathBuf),
    #[error("{0} is not a regular file; save it as a Parquet file and load that")]
    NotAFile(PathBuf),
    #[error("{0} changed while it was being loaded; load it again once it is complete")]
    Changed(PathBuf),
    #[error("{file}: {cause}")]
    Schema { file: PathBuf, cause: SchemaError },
    #[error("{file}, column `{column}`: {problem}")]
    Column { file: PathBuf, column: String, problem: String },
    #[error("{0} has no columns to load")]
    NoColumns(PathBuf),
    #[error("a table's name must have 1 to 1,024 characters, none of them a control character")]
    TableName,
    #[error("the time column: {0}")]
    UnknownTimeColumn(SchemaError),
    #[error("the time column `{column}` is {kind}, but must be datetime")]
    TimeColumnType { column: String, kind: ColumnType },
    #[error("--partition needs a partitioning policy; add --policy FILE or --key COLUMN")]
    NoPolicy,
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Extent(#[from] ExtentError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}
