use std::path::PathBuf;

/// Why a call failed. Whatever the cause, the database is as its last commit left it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(transparent)]
    Catalog(#[from] windrow_catalog::CatalogError),
    #[error(transparent)]
    Extent(#[from] windrow_extent::ExtentError),
    #[error(transparent)]
    Ingest(#[from] windrow_ingest::IngestError),
    #[error(transparent)]
    Policy(#[from] windrow_model::PolicyError),
    #[error(transparent)]
    Partition(#[from] windrow_partitioner::PartitionError),
    #[error(transparent)]
    Merge(#[from] windrow_merge::MergeError),
    #[error(transparent)]
    Query(#[from] windrow_query::QueryError),
    #[error(transparent)]
    Arrow(#[from] arrow::error::ArrowError),
    #[error("{setting} must be {valid}")]
    Setting { setting: &'static str, valid: &'static str },
    #[error("{0}")]
    Cursor(String),
    #[error(
        "OverrideCreationTime would age stored rows by `{column}`, past the retention of {period}, and they would be dropped; give EffectiveDateTime: now to spare them, or an earlier time to include them"
    )]
    WouldExpire { column: String, period: crate::Timespan },
    #[error("cannot remove the query history in {0}: {1}")]
    History(PathBuf, std::io::Error),
    #[error("{0} already has generated files; remove them, or name another folder")]
    SampleExists(PathBuf),
    #[error("cannot start threads: {0}")]
    Threads(#[from] rayon::ThreadPoolBuildError),
}

impl Error {
    /// Refuses a `setting` that is not valid.
    pub fn unless(is_valid: bool, setting: &'static str, valid: &'static str) -> Result<(), Self> {
        if is_valid { Ok(()) } else { Err(Self::Setting { setting, valid }) }
    }
}
