use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use itertools::Itertools;
use windrow_catalog::CatalogError;
use windrow_kql::KqlError;
use windrow_model::text::suggest;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum QueryError {
    #[error(transparent)]
    Kql(#[from] KqlError),
    #[error(
        "SQL is read-only here, and only queries run; see `windrow ingest` and `windrow explain`"
    )]
    ReadOnly,
    #[error(
        "the query needs more memory than it may use; raise --memory, or narrow the query ({0})"
    )]
    Memory(String),
    #[error("{}", describe(.0))]
    Engine(DataFusionError),
    #[error(transparent)]
    Catalog(#[from] CatalogError),
    #[error("cannot start the query threads: {0}")]
    Threads(std::io::Error),
    #[error("the query was cancelled")]
    Cancelled,
    #[error(
        "the worker {0} was lost after some rows had been delivered, so the result is not whole; run the query again"
    )]
    Incomplete(String),
}

impl QueryError {
    /// Whether the query is at fault, and not storage or Windrow.
    pub fn is_callers(&self) -> bool {
        use DataFusionError::{External, Internal, IoError};
        match self {
            Self::Engine(error) => {
                !matches!(error.find_root(), External(_) | Internal(_) | IoError(_))
            }
            Self::Catalog(error) => error.is_callers(),
            Self::Threads(_) | Self::Incomplete(_) => false,
            Self::Kql(_) | Self::ReadOnly | Self::Memory(_) | Self::Cancelled => true,
        }
    }
}

fn describe(error: &DataFusionError) -> String {
    match error.find_root() {
        // Our own errors, on their way back out of a plan.
        DataFusionError::External(cause) => cause.to_string(),
        DataFusionError::Plan(message) | DataFusionError::Execution(message) => message.clone(),
        DataFusionError::SQL(cause, _) => cause.to_string(),
        DataFusionError::SchemaError(cause, _) => match &**cause {
            SchemaError::FieldNotFound { field, valid_fields } => {
                let names = valid_fields.iter().map(|valid| valid.name.as_str()).unique();
                format!(
                    "there is no column `{}`; {}",
                    field.flat_name(),
                    suggest(&field.name, "columns", names)
                )
            }
            other => other.to_string(),
        },
        other => other.to_string(),
    }
}

impl From<DataFusionError> for QueryError {
    fn from(error: DataFusionError) -> Self {
        match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => Self::Memory(detail.clone()),
            DataFusionError::External(cause)
                if matches!(cause.downcast_ref(), Some(Self::Cancelled)) =>
            {
                Self::Cancelled
            }
            _ => Self::Engine(error),
        }
    }
}

impl From<ArrowError> for QueryError {
    fn from(error: ArrowError) -> Self {
        Self::Engine(error.into())
    }
}

/// Carries an error of ours through DataFusion.
pub(crate) fn external(error: impl std::error::Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}
