use std::fmt;
use std::path::{Path, PathBuf};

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
    #[error("{0} changed while it was being loaded; load it again once it is complete")]
    Changed(PathBuf),
    /// Something that keeps a whole file from being read.
    #[error("{place}: {problem}")]
    File { place: Place, problem: String },
    #[error("{0}. --rejects FILE sets such rows aside and loads the rest")]
    Row(Box<BadRow>),
    #[error("{file}: {cause}")]
    Schema { file: PathBuf, cause: SchemaError },
    #[error("{0} has no columns to load")]
    NoColumns(PathBuf),
    #[error("one input would settle the date order or decimal mark of another; load them apart")]
    SharedSpelling,
    /// What the caller's own batches failed with.
    #[error(transparent)]
    Batches(arrow::error::ArrowError),
    #[error("{option}: {cause}")]
    Option { option: &'static str, cause: SchemaError },
    #[error("the time column `{column}` is {kind} in the table, but must be datetime")]
    TimeColumnType { column: String, kind: ColumnType },
    #[error("--partition needs a partitioning policy; add --policy FILE or --key COLUMN")]
    NoPolicy,
    #[error("--rejects {0} is among the files to load; name a file outside them")]
    RejectsAmongInputs(PathBuf),
    #[error(
        "--upsert-on: several rows of this load have the key {0}; keep one of them, or name more columns"
    )]
    RepeatedKey(String),
    #[error(
        "--upsert-on: the keys of this load take over half of --memory; load it in parts, or raise --memory"
    )]
    UpsertTooLarge,
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Extent(#[from] ExtentError),
    #[error(transparent)]
    Store(#[from] windrow_store::StoreError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
}

impl From<arrow::error::ArrowError> for IngestError {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self::Extent(error.into())
    }
}

/// A file, or something in it.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub(crate) file: PathBuf,
    pub(crate) position: Position,
    pub(crate) column: Option<String>,
}

/// Both count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Position {
    Whole,
    Line(u64),
    Row(u64),
}

impl Place {
    pub(crate) fn of(file: &Path) -> Self {
        Self { file: file.to_owned(), position: Position::Whole, column: None }
    }

    pub(crate) fn at(self, position: Position) -> Self {
        Self { position, ..self }
    }

    pub(crate) fn in_column(self, column: &str) -> Self {
        Self { column: Some(column.to_owned()), ..self }
    }

    pub(crate) fn refuse(self, problem: impl ToString) -> IngestError {
        IngestError::File { place: self, problem: problem.to_string() }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        match self.position {
            Position::Whole => {}
            Position::Line(line) => write!(f, ", line {line}")?,
            Position::Row(row) => write!(f, ", row {row}")?,
        }
        self.column.iter().try_for_each(|column| write!(f, ", column `{column}`"))
    }
}

/// A row that cannot be kept.
#[derive(Debug)]
pub struct BadRow {
    pub(crate) place: Place,
    pub(crate) problem: String,
    /// The row as its file has it, or as JSON if the file is not text.
    pub(crate) record: String,
}

impl fmt::Display for BadRow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.problem)
    }
}

/// A value, quoted and cut short for a message.
pub(crate) fn shown(value: &str) -> String {
    let start = &value[..value.floor_char_boundary(60)];
    format!("{start:?}{}", if start.len() < value.len() { "..." } else { "" })
}
